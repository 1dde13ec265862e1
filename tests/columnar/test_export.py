"""`fetch_arrow` and `fetch_df`."""

from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import pandas
import pyarrow as pa
import pytest

import splicepy
from splicepy.executor.columnar.export import Exporter
from tests.support.engines import engine, watch_engine

KEY = UUID(int=7)
# A column's declaration, a value, and what Arrow has of it.
COLUMNS = [
    ("boolean", "t", pa.bool_(), True),
    ("smallint", "-3", pa.int16(), -3),
    ("bigint", "9007199254740993", pa.int64(), 9007199254740993),
    ("real", "1.5", pa.float32(), 1.5),
    ("float8", "-Infinity", pa.float64(), float("-inf")),
    ("numeric(6,2)", "-1.5", pa.decimal128(6, 2), Decimal("-1.50")),
    ("numeric(30,4)", "1e25", pa.decimal128(30, 4), Decimal("1e25")),
    ("numeric", "0.125", pa.decimal128(38, 3), Decimal("0.125")),
    ("char(3)", "é", pa.string(), "é  "),
    ("varchar(9)", "ab", pa.string(), "ab"),
    ("bytea", "\\x00ff", pa.binary(), b"\0\xff"),
    ("uuid", str(KEY), pa.uuid(), KEY),
    ("date", "1969-12-31", pa.date32(), date(1969, 12, 31)),
    ("time", "01:02:03", pa.time64("us"), time(1, 2, 3)),
    ("timestamp", "2024-02-29 01:00", pa.timestamp("us"), datetime(2024, 2, 29, 1)),
    (
        "timestamptz",
        "2024-01-01 1:00+1",
        pa.timestamp("us", "UTC"),
        datetime(2024, 1, 1, tzinfo=UTC),
    ),
    ("interval", "1 mon 2 days 1 s", pa.month_day_nano_interval(), (1, 2, 10**9)),
    ("jsonb", '{"a":1}', pa.string(), '{"a": 1}'),
    ("mood", "high", pa.string(), "high"),
    ("int[]", "{1,NULL}", pa.list_(pa.int32()), [1, None]),
    ("numeric[]", "{1.5,2}", pa.list_(pa.decimal128(38, 1)), [Decimal("1.5"), 2]),
]


@pytest.fixture
def no_python_rows(monkeypatch):
    monkeypatch.delattr(Exporter, "of_rows")


def test_every_type_comes_out_alike_from_both_engines(db):
    columns = ", ".join(f"c{n} {each[0]}" for n, each in enumerate(COLUMNS))
    values = ", ".join(f"'{each[1]}'" for each in COLUMNS)
    db.execute(f"""
        CREATE TYPE mood AS ENUM ('low', 'high'); CREATE TABLE t ({columns});
        INSERT INTO t DEFAULT VALUES; INSERT INTO t SELECT {values} FROM generate_series(1, 1500)
    """)
    tables = []
    for name in ("row", "columnar"):
        with engine(db, name), watch_engine() as outcomes:
            tables.append(db.execute("SELECT * FROM t").fetch_arrow())
        assert outcomes == ["columnar"] * (name == "columnar")
    assert tables[0].equals(tables[1]) and tables[0].num_rows == 1501
    assert tables[0].schema.types == [each[2] for each in COLUMNS]
    nulls, full = (list(row.values()) for row in tables[0][:2].to_pylist())
    assert (nulls, full) == ([None] * len(COLUMNS), [each[3] for each in COLUMNS])


def test_a_streaming_scan_is_run_again_at_its_own_snapshot(sales, no_python_rows, tmp_path):
    cursor = sales.execute("SELECT id, id, amount * 2 AS twice FROM sale WHERE shop < %s", [9])
    with splicepy.connect(tmp_path / "db") as other:
        other.execute("DELETE FROM sale WHERE id > 5000")
    table = cursor.fetch_arrow()
    assert table.column_names == ["id", "id", "twice"] and table[2][-1].as_py() == 400
    assert table[0].to_pylist() == list(range(1, 20001))
    assert (cursor.rowcount, cursor.fetchall()) == (20000, [])


def test_a_columnar_result_is_not_computed_twice(sales, no_python_rows):
    with watch_engine() as outcomes:
        table = sales.execute("SELECT note, sum(amount) FROM sale GROUP BY 1").fetch_arrow()
    assert (table.num_rows, outcomes) == (20000, ["columnar"])


@pytest.mark.parametrize("fetched", [1, 1000, 1001, 20000])
def test_only_the_remaining_rows_are_given(sales, fetched):
    cursor = sales.execute("SELECT id FROM sale")
    cursor.fetchmany(fetched)
    assert cursor.fetch_arrow()[0].to_pylist() == list(range(fetched + 1, 20001))


def test_a_statement_with_effects_runs_once(sales):
    sales.execute("CREATE SEQUENCE s")
    assert sales.execute("SELECT nextval('s') FROM sale").fetch_arrow()[0][-1].as_py() == 20000
    assert (
        sales.execute("DELETE FROM sale WHERE id < 2000 RETURNING id").fetch_arrow().num_rows
        == 1999
    )


def test_numerics_take_the_scale_and_width_that_they_need(db):
    query = "SELECT CASE WHEN n < 3000 THEN 0.5 ELSE 1e40 END FROM generate_series(1, 3000) n"
    column = db.execute(query).fetch_arrow()[0]
    assert (column.type, column[-1].as_py()) == (pa.decimal256(76, 1), Decimal("1e40"))


@pytest.mark.parametrize(
    "value", ["'NaN'::numeric", "1e80", "'infinity'::date", "'24:00'::time", "'{{1}}'::int[]"]
)
def test_a_value_that_arrow_lacks_is_an_error_that_names_its_column(db, value):
    with pytest.raises(splicepy.DataError, match='column "odd"'):
        db.execute(f"SELECT {value} AS odd").fetch_arrow()


def test_a_statement_without_rows_has_none_to_fetch(db):
    assert db.execute("SELECT 1 AS n WHERE false").fetch_arrow().schema == pa.schema(
        {"n": pa.int32()}
    )
    with pytest.raises(splicepy.ProgrammingError):
        db.execute("CREATE TABLE t ()").fetch_df()


def test_a_frame_keeps_integers_with_nulls_and_decimals_exact(db):
    frame = db.execute("VALUES (9007199254740993, 0.1), (NULL, NULL)").fetch_df()
    assert frame.iloc[0].tolist() == [9007199254740993, Decimal("0.1")]
    assert frame.iloc[1].tolist() == [pandas.NA] * 2
