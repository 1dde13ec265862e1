"""Other formats, compression, and the ways to name files: in, and out again."""

import csv
import gzip
import io
from datetime import UTC, datetime
from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest
from pyarrow import parquet

from splicepy.cli.main import main
from splicepy.errors import Error
from tests.support.external import EVERYTHING

NAMES = ["a.csv", "a.tsv.gz", "a.jsonl", "a.jsonl.zst", "a.parquet", "a.parquet.gz"]


def failure(action, *arguments, **options):
    with pytest.raises(Error) as caught:
        action(*arguments, **options)
    return caught.value


@pytest.mark.parametrize("name", NAMES)
def test_export_then_import_changes_nothing(loader, tmp_path, name):
    loader.sql(EVERYTHING)
    assert main(["export", str(tmp_path / "db"), "source", str(tmp_path / name)]) == 0
    assert loader.load_files(tmp_path / name) == 3
    assert loader.sql("SELECT t::text FROM t") == loader.sql("SELECT source::text FROM source")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.parquet", ""),
        ("a", "(FORMAT parquet, COMPRESSION zstd)"),
        ("a.gz", "(FORMAT jsonl)"),
        ("a.zst", "(FORMAT binary)"),
        ("a", "(FORMAT tsv, HEADER, COMPRESSION gzip)"),
    ],
)
def test_copy_out_then_in_changes_nothing(loader, tmp_path, name, options):
    loader.sql(EVERYTHING)
    loader.sql(f"COPY source TO '{tmp_path / name}' {options}")
    options = options.replace(", COMPRESSION zstd", "")
    loader.sql(f"COPY t FROM '{tmp_path}/a*' {options or '(FORMAT parquet)'}")
    assert loader.sql("SELECT t::text FROM t") == loader.sql("SELECT source::text FROM source")


def test_a_failed_export_leaves_the_older_file(loader, tmp_path, capsys):
    (path := tmp_path / "out.csv").write_text("older")
    query = "SELECT 1 / (5000 - n) FROM generate_series(1, 9000) n"
    assert main(["export", str(tmp_path / "db"), query, str(path)]) == 1
    assert "22012" in capsys.readouterr().err
    assert failure(loader.sql, f"COPY ({query}) TO '{path}'").sqlstate == "22012"
    assert path.read_text() == "older"
    assert sorted(each.name for each in tmp_path.iterdir()) == ["db", "out.csv"]


def test_a_spreadsheet_takes_no_text_as_a_formula(loader, tmp_path):
    texts = ["=1+1", "+1", "-x", "@a", "\t=1", "  =1", "a;=1", "plain"]
    loader.sql('CREATE TABLE t ("=name" text, n int)')
    loader.session.execute("INSERT INTO t SELECT unnest($1::text[]), -1", [texts])
    assert main(["export", str(tmp_path / "db"), "t", f"{tmp_path}/a.csv", "--spreadsheet"]) == 0
    content = (tmp_path / "a.csv").read_text()
    assert content.startswith("\ufeff") and '"a;=1"' in content
    guarded = [["'" * (text not in texts[-2:]) + text, "-1"] for text in texts]
    assert list(csv.reader(io.StringIO(content[1:]))) == [["'=name", "n"], *guarded]


def test_json_lines_into_a_new_table(loader):
    loader.load(
        '\ufeff{"Id": 1, "zip": "02134", "n": 1e2, "on": "2024-01-31"}\r\n\r\n'
        '{"Id": 2, "zip": 7, "n": 0.10000000000000000001, "late": {"a": [1]}, "on": null}',
        suffix=".jsonl",
        chunk_size=16,
    )
    assert loader.sql("SELECT id, zip, n::text, \"on\" - date '2024-01-01', late->>'a' FROM t") == [
        (1, "02134", "100", 30, None),
        (2, "7", "0.10000000000000000001", None, "[1]"),
    ]


@pytest.mark.parametrize(
    ("content", "sqlstate", "words"),
    [
        ('{"a": 1}\n{"a": \n', "22P04", "line 2"),
        ('[\n{"a": 1}]', "22P04", "no array around"),
        ('{"a": 1}\n{"a": "x"}', "22P02", "line 2, column a"),
        ('{"a": 1}\n{"b": 1}', "42703", '"b"'),
        ('{"a": 1, "": 2}', "42703", '""'),
        (b'{"a": 1}\n{"a": "\xe9"}', "22021", "--encoding"),
    ],
)
def test_bad_json_lines(loader, content, sqlstate, words):
    loader.sql("CREATE TABLE t (a int)")
    error = loader.refusal(content, suffix=".jsonl")
    assert error.sqlstate == sqlstate and words in str(error)


def test_parquet_from_other_programs(loader, tmp_path):
    moment = datetime(2024, 1, 1, 12, tzinfo=UTC)
    columns = {
        "Huge": pa.array([2**64 - 1], pa.uint64()),
        "tiny": pa.array([Decimal("1E-9")], pa.decimal128(12, 9)),
        "kind": pa.array(["x"]).dictionary_encode(),
        "whole": pa.array([moment], pa.timestamp("ns", "Asia/Tokyo")),
        "fine": pa.array([1], pa.timestamp("ns")),
        "span": pa.array([-90_500], pa.duration("ms")),
        "nest": pa.array([{"a": [1, None]}]),
        "none": pa.nulls(1),
    }
    parquet.write_table(pa.table(columns), tmp_path / "a.parquet")
    loader.sql("SET TIME ZONE 'UTC'")
    loader.load_files(tmp_path / "a.parquet")
    assert loader.sql("SELECT value FROM t, json_each_text(row_to_json(t))") == [
        (each,)
        for each in (
            *("18446744073709551615", "0.000000001", "x", "2024-01-01T12:00:00+00:00"),
            *("1970-01-01 00:00:00.000000001", "-00:01:30.5", '{"a": [1, null]}', None),
        )
    ]
    assert "nanoseconds" in loader.notices()


def test_folders_and_patterns(loader, tmp_path):
    for name, content in {
        "day=2024-01-01/a.csv": b"n\n1\n",
        "day=2024-01-02/b.csv.gz": gzip.compress(b"n\n2\n") + gzip.compress(b"3\n"),
        "day=__HIVE_DEFAULT_PARTITION__/c[1].jsonl": b'{"n": 4}',
        "_temporary/d.csv": b"n\n5\n",
        "README.md": b"# Not data",
    }.items():
        (path := tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    assert loader.load_files(tmp_path / "in") == 4
    assert "README.md" in loader.notices()
    rows = [(1, "2024-01-01"), (2, "2024-01-02"), (3, "2024-01-02"), (4, None)]
    assert loader.sql("DELETE FROM t RETURNING n, day::text") == rows
    assert loader.load_files(f"file://{tmp_path}/in/*/*.csv*", *tmp_path.rglob("*.jsonl")) == 4
    assert loader.sql("SELECT n, day::text FROM t") == rows
    assert loader.load_files(f"{tmp_path}/in/[!R]*") == 4
    assert loader.load_files(f"{tmp_path}/in/_*/*.csv") == 1


@pytest.mark.parametrize("name", ["a.csv.gz", "a.csv.zst", "a.parquet"])
def test_a_damaged_file_imports_nothing(loader, tmp_path, name):
    loader.sql("CREATE TABLE t (n int)")
    query, path = "SELECT n FROM generate_series(1, 50000) n", tmp_path / name
    assert main(["export", str(tmp_path / "db"), query, str(path)]) == 0
    whole = path.read_bytes()
    for content in (whole[: len(whole) // 2], whole[:-3], b"n\n1\n"):
        path.write_bytes(content)
        error = failure(loader.load_files, path, chunk_size=4096)
        assert error.sqlstate == "22P04" and name in error.message
    assert loader.sql("SELECT count(*) FROM t") == [(0,)]


def test_urls_in_and_out(loader, tmp_path, bucket):
    url = f"{bucket.url}/in/a.csv.gz"
    assert main(["export", str(tmp_path / "db"), "VALUES (1), (2)", url]) == 0
    loader.sql(f"COPY (VALUES (3)) TO '{bucket.url}/in/b.parquet'")
    assert loader.load_files(f"{bucket.url}/in") == 3
    loader.sql(f"COPY t FROM '{bucket.url}/in/*.gz' (FORMAT csv, HEADER names)")
    assert loader.sql("SELECT sum(column1) FROM t") == [(9,)]
    assert failure(loader.load_files, f"{bucket.url}/none.csv").sqlstate == "58P01"
    assert failure(loader.load_files, "nonsense://a/b").sqlstate == "0A000"


def test_parquet_values_that_arrow_spells_differently(loader, tmp_path):
    path = tmp_path / "a.parquet"
    far = pa.table({"at": [datetime(9999, 12, 31)]})
    parquet.write_table(far, path, use_deprecated_int96_timestamps=True)
    loader.load_files(path)
    assert loader.sql("SELECT at::text FROM t") == [("9999-12-31 00:00:00",)]
    duckdb.sql(
        "SELECT date '0044-03-15 (BC)' AS a, 'infinity'::date AS b, '-infinity'::timestamp AS c,"
        " timestamptz '0044-03-15 (BC) 10:00:00+00' AS d, interval 3 day AS e, map {[1]: 2} AS f,"
        " {'x': 'nan'::double} AS g"
    ).write_parquet(str(path))
    loader.sql("DROP TABLE t; SET TIME ZONE 'UTC'")
    loader.load_files(path)
    assert loader.sql(
        "SELECT a::text, b::text, c::text, d::text, e::text, f::text, g::text FROM t"
    ) == [
        (
            *("0044-03-15 BC", "infinity", "-infinity", "0044-03-15 10:00:00+00 BC", "3 days"),
            *("[[[1], 2]]", '{"x": "NaN"}'),
        )
    ]
    loader.sql("DROP TABLE t; CREATE TABLE t (n bigint, s text)")
    parquet.write_table(
        pa.table({"n": [12345678901.0, None, 1.5], "s": [b"a", b"\xff", b""]}), path
    )
    assert loader.load_files(path, max_bad=2) == 1
    assert loader.sql("TABLE t") == [(12345678901, "a")]


def test_an_export_that_fails_undoes_its_query(loader, tmp_path):
    loader.sql("CREATE TABLE t AS SELECT 1 AS n")
    for file, status, left in (("/dev/full", 1, [(1,)]), (f"{tmp_path}/a.csv", 0, [])):
        assert main(["export", str(tmp_path / "db"), "DELETE FROM t RETURNING *", file]) == status
        assert loader.sql("TABLE t") == left
