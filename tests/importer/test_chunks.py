"""Where a file is cut must never change what is read."""

import random
from contextlib import closing

import pytest

from splicepy.importer import reading
from splicepy.importer.options import Dialect
from splicepy.importer.records import split_records

REMARKS = 'id,body\n1,"top\n2,decoy\nend"\n3,"a ""b"", c"\n4,plain\n5,\n6,""\n7,é€\n8,a"b,"c\n'


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_every_chunk_size_gives_the_same_rows(loader, ending):
    loader.sql("CREATE TABLE t (id int, body text)")
    text = REMARKS.replace("\n", ending)
    first = ending.join(["top", "2,decoy", "end"])
    expected = [(1, first), (3, 'a "b", c'), (4, "plain"), (5, None), (6, ""), (7, "é€")]
    for size in range(1, len(text) + 2):
        assert loader.load(text, chunk_size=size) == 7
        assert loader.sql("DELETE FROM t RETURNING *") == [*expected, (8, "ab,c")], size


@pytest.mark.parametrize(
    "dialect",
    [Dialect(), Dialect(escape="\\"), Dialect(",", r"\N", "", "", backslashes=True)],
    ids=["csv", "escape", "text"],
)
def test_chunks_of_any_text_split_as_the_whole_does(tmp_path, dialect):
    chance = random.Random(1)
    for _ in range(150):
        text = "".join(chance.choices('aé€ ,,""\\\r\n\n', k=chance.randrange(25)))
        whole = split_records(text, dialect, 1)
        with reading.spooled_source("test", [text.encode()], tmp_path) as source:
            for size in range(1, len(text) + 2):
                with closing(reading.ChunkReader(source, "utf-8")) as reader:
                    chunks = list(reader.chunks(dialect, size))
                found = []
                for chunk in chunks:
                    part = split_records(chunk.text, dialect, chunk.first_line)
                    assert len(part.fields) <= chunk.most_rows
                    found += zip(part.lines, part.fields, strict=True)
                assert found == list(zip(whole.lines, whole.fields, strict=True)), (text, size)


@pytest.mark.parametrize("key", ["n serial PRIMARY KEY", "n int DEFAULT 0"])
def test_workers_keep_the_order_of_files_and_rows(loader, key):
    loader.sql(f"CREATE TABLE t (id int, body text, {key})")
    first = "id,body\r\n" + "".join(f'{n},"line\r\n{n},"""\r\n' for n in range(300))
    second = "body;id\n" + "".join(f"x;{n}\n" for n in range(300, 600))
    assert loader.load(first, second, jobs=2, chunk_size=50) == 600
    assert loader.sql("SELECT * FROM t") == [
        (n, f'line\r\n{n},"' if n < 300 else "x", n + 1 if "serial" in key else 0)
        for n in range(600)
    ]


def test_workers_report_the_first_bad_row_before_a_later_bad_header(loader):
    loader.sql("CREATE TABLE t (id int PRIMARY KEY)")
    lines = ["id", *map(str, range(300)), "x", "7", "y"]
    error = loader.refusal("\n".join(lines), "nonsense\n", jobs=2, chunk_size=16)
    assert (error.sqlstate, error.column) == ("22P02", "id")
    assert error.context.endswith('1.csv", line 302, column id: "x"')


def test_a_record_that_never_ends_is_refused_without_reading_it_all(loader, monkeypatch):
    monkeypatch.setattr(reading, "MAX_RECORD_CHARACTERS", 10_000)
    loader.sql("CREATE TABLE t (body text)")
    error = loader.refusal('body\na\n"b\n' + "c\n" * 10_000, chunk_size=100)
    assert error.sqlstate == "54000"
    assert error.context.endswith("line 3")
