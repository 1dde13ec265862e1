"""Where a file is cut must never change what is read."""

import random
from contextlib import closing
from datetime import UTC
from itertools import combinations

import pytest

from splicepy.errors import Error
from splicepy.executor.write.row_format import RowFormat
from splicepy.importer import reading
from splicepy.importer.batches import BatchMaker, Recipe
from splicepy.importer.cells import CellReader, Clock
from splicepy.importer.copy_options import TEXT_DIALECT
from splicepy.importer.layout import Layout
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
                with closing(reading.ChunkReader(source)) as reader:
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


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("jobs", [1, 2])
def test_copy_at_every_chunk_size(loader, ending, jobs):
    """Quoted line ends, doubled quotes, and empty text beside NULL."""
    loader.sql("CREATE TABLE t (id int, body text)")
    text = '1,"top\n2,decoy\nend"\n3,"a ""b"", c"\n4,plain\n10,\n20,""\n'.replace("\n", ending)
    lengths = [(1, 13 + 2 * len(ending)), (3, 8), (4, 5), (10, None), (20, 0)]
    if jobs > 1:
        assert loader.load(f"id,body{ending}" + text * 40, jobs=jobs, chunk_size=7) == 200
        assert loader.sql("SELECT id, length(body) FROM t") == lengths * 40
        return
    for size in range(1, len(text) + 5):
        loader.copy("COPY t FROM stdin (FORMAT csv)", f"{text}\\.{ending}", chunk_size=size)
        assert loader.sql("DELETE FROM t RETURNING id, length(body)") == lengths, size


CELLS = {
    "int2": ["0", "-7", "32768", "1.0", "x"],
    "numeric(5,2)": ["1", "-0.0", "999.99", "999.995", "1000", "1e2", "NaN"],
    "numeric": ["1.50", "-0", "007", "123456789012345678", "1234567890123456789.5"],
    "float8": ["0.1", "-0", "1e22", "1e999", "inf"],
    "char(3)": ["a", "é€ ", "abcd", "abc  ", " ", 'a"b'],
    "varchar(3)": ["é€😀", "a,b", "a\nb", "a\r\n", "\\", "\\N"],
    "date": ["2024-02-29", "2023-02-29", "Jan 8 1999"],
    "timestamptz": ["2024-02-29 23:59:59.5-03", "2024-02-29T00:00:00"],
    "bool": ["t", "no"],
}


@pytest.mark.parametrize("form", ["csv", "text"])
def test_short_cuts_give_the_bytes_that_rows_would(loader, form):
    chance, taken = random.Random(3), 0
    dialect = Dialect() if form == "csv" else TEXT_DIALECT
    for first, second in combinations(CELLS, 2):
        loader.sql(f"DROP TABLE IF EXISTS t; CREATE TABLE t (a {first}, b {second}, UNIQUE (b, a))")
        (table,) = (catalog := loader.session.catalog()).tables()
        recipe = Recipe((table,), Layout("test", dialect, (0, 1)), Clock(UTC, "MDY", 0))
        maker, environment = BatchMaker(recipe), recipe.clock.environment
        readers = [CellReader(column.type, recipe.clock, None) for column in table.columns]

        def field(type):
            text = chance.choice([*CELLS[type], dialect.null])
            return chance.choice([text, text, '"' + text.replace('"', '""') + '"'])

        for _ in range(25):
            line = field(first) + dialect.delimiter + field(second)
            chunk = reading.Chunk(line + chance.choice(["\n", "\r\n", ""]), 1, 9)
            batch, records = maker.make(chunk), split_records(chunk.text, dialect, 1)
            try:
                pairs = (zip(readers, fields, strict=True) for fields in records.fields)
                rows = [(*(r[text] for r, text in each), n) for n, each in enumerate(pairs)]
            except (Error, ValueError):
                assert batch.faults, chunk
                continue
            if not (records.unterminated or records.end_marker >= 0):
                assert batch.encoded == RowFormat(catalog, table).encode(environment, rows), chunk
                taken += isinstance(batch.lines, range)
    assert taken > 100
