"""Creating, reading, refreshing and dropping continuous aggregates."""

import time
from datetime import date, timedelta
from decimal import Decimal

import pytest

import splicepy
from splicepy.maintenance.restore import restore
from splicepy.session.upkeep import backup, check
from tests.support.errors import fails_with

TOTALS = "CREATE CONTINUOUS AGGREGATE totals AS SELECT shop, sum(n) AS n FROM sale GROUP BY shop"


@pytest.fixture
def shop(no_background, db):
    db.execute("CREATE TABLE sale (id int PRIMARY KEY, shop text, n int, at timestamptz)")
    db.execute("INSERT INTO sale VALUES (1, 'a', 1), (2, 'a', 2), (3, 'b', 4)")
    db.execute(TOTALS)
    return db


def rows(db, query, *parameters):
    return db.execute(query, parameters or None).fetchall()


def source_of(db, query, *parameters):
    """What EXPLAIN says of the aggregate that it reads, if any."""
    lines = (line for (line,) in rows(db, f"EXPLAIN {query}", *parameters))
    found = [line.split(": ")[1] for line in lines if "Continuous Aggregate: " in line]
    return found[0] if found else None


def totals(db):
    return dict(rows(db, "TABLE totals"))


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_read_applies_only_the_changes(shop):
    assert source_of(shop, "TABLE totals") == "totals, changed rows=0"
    shop.execute("INSERT INTO sale VALUES (4, NULL, 8); DELETE FROM sale WHERE id = 3")
    assert totals(shop) == {"a": 3, None: 8}
    assert source_of(shop, "TABLE totals") == "totals, changed rows=2"
    assert rows(shop, "SELECT changed_rows, lag > '0' FROM splicepy.aggregates") == [(2, True)]
    shop.execute("REFRESH CONTINUOUS AGGREGATE totals")
    assert rows(shop, "SELECT changed_rows, lag FROM splicepy.aggregates") == [(0, timedelta(0))]
    assert rows(shop, "SELECT shop FROM totals ORDER BY shop NULLS FIRST") == [(None,), ("a",)]
    assert rows(shop, "SELECT n FROM totals WHERE shop IS NULL") == [(8,)]
    assert "Key Lookup on totals" in str(
        rows(shop, "EXPLAIN SELECT * FROM totals WHERE shop = 'a'")
    )


def test_the_background_catches_up_and_keeps_the_log(db):
    db.execute("CREATE TABLE sale (shop text, n int)")
    db.execute(f"{TOTALS} WITH NO DATA")
    db.execute("INSERT INTO sale VALUES ('a', 1)")
    assert totals(db) == {"a": 1}
    wait_until(lambda: source_of(db, "TABLE totals") == "totals, changed rows=0")
    wait_until(lambda: rows(db, "SELECT name FROM splicepy.log_followers"))
    db.execute("DROP CONTINUOUS AGGREGATE totals")
    wait_until(lambda: not rows(db, "SELECT name FROM splicepy.log_followers"))


def test_an_old_snapshot_and_the_past_see_their_own_rows(shop, tmp_path):
    with splicepy.connect(tmp_path / "db") as reader:
        assert totals(reader) == {"a": 3, "b": 4}
        ((then,),) = rows(shop, "SELECT clock_timestamp()")
        shop.execute("UPDATE sale SET n = n * 10")
        shop.execute("REFRESH CONTINUOUS AGGREGATE totals")
        reader.execute("INSERT INTO sale VALUES (9, 'b', 100)")
        assert totals(reader) == {"a": 3, "b": 104}
        past = rows(shop, "SELECT * FROM totals AS OF SYSTEM TIME %s ORDER BY 1", then)
        assert past == [("a", 3), ("b", 4)]
    assert totals(shop) == {"a": 30, "b": 140}


def test_serializable_readers_conflict_with_writers_but_not_with_refreshes(shop, tmp_path):
    with splicepy.connect(tmp_path / "db", autocommit=True) as other:
        shop.execute("CREATE TABLE note (n int); UPDATE sale SET n = 5 WHERE id = 1")
        read_then_write = (
            "BEGIN ISOLATION LEVEL SERIALIZABLE; INSERT INTO note SELECT n FROM totals"
        )
        other.execute(read_then_write)
        shop.execute("REFRESH CONTINUOUS AGGREGATE totals")
        other.execute("COMMIT")
        other.execute(read_then_write)
        shop.execute("INSERT INTO sale VALUES (9, 'z', 1)")
        with fails_with("40001"):
            other.execute("COMMIT")


def test_created_amid_uncommitted_writes(shop):
    shop.execute("BEGIN; DROP CONTINUOUS AGGREGATE totals; DELETE FROM sale WHERE id = 1")
    shop.execute(f"CREATE INDEX ON sale (shop); {TOTALS}; INSERT INTO sale VALUES (5, 'b', 1)")
    assert totals(shop) == {"a": 2, "b": 5}
    shop.execute("COMMIT")
    assert (totals(shop), source_of(shop, "TABLE totals")) == (
        {"a": 2, "b": 5},
        "totals, changed rows=2",
    )


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("TRUNCATE sale", {}),
        ("TRUNCATE sale; INSERT INTO sale VALUES (1, 'c', 7)", {"c": 7}),
        ("ALTER TABLE sale DROP id; DELETE FROM sale WHERE n = 1", {"a": 2, "b": 4}),
        ("ALTER TABLE sale ADD x int DEFAULT 1, DROP at; UPDATE sale SET n = x", {"a": 2, "b": 1}),
        ("ALTER TABLE sale RENAME n TO m; UPDATE sale SET m = 0", {"a": 0, "b": 0}),
        ("SET version_retention = 0; DELETE FROM sale WHERE id = 1", {"a": 2, "b": 4}),
        (
            "SET write_buffer = '256kB';"
            "INSERT INTO sale SELECT n, 'c', 1 FROM generate_series(10, 30009) n",
            {"a": 3, "b": 4, "c": 30_000},
        ),
    ],
)
def test_changes_beneath_it(shop, tmp_path, change, expected):
    shop.execute("CREATE CONTINUOUS AGGREGATE whole AS SELECT count(*), sum(n) FROM totals")
    shop.execute(change)
    shop.execute("VACUUM")
    for _ in range(2):
        assert totals(shop) == expected
        assert rows(shop, "TABLE whole") == [
            (len(expected), sum(expected.values()) if expected else None)
        ]
        shop.execute("REFRESH CONTINUOUS AGGREGATE whole")
    assert source_of(shop, "TABLE whole") == "whole, changed rows=0"
    assert check(tmp_path / "db").faults == []


def test_an_index_made_since_the_refresh_is_not_read_in_the_past(shop):
    shop.execute("CREATE TABLE owner (shop text, name text); INSERT INTO owner VALUES ('a', 'x')")
    shop.execute(
        "CREATE CONTINUOUS AGGREGATE owned AS"
        " SELECT name, sum(n) FROM sale JOIN owner USING (shop) GROUP BY 1"
    )
    shop.execute("CREATE INDEX ON owner (shop); SET enable_seqscan = off")
    shop.execute("UPDATE owner SET name = 'y'; INSERT INTO sale VALUES (7, 'a', 10)")
    assert rows(shop, "TABLE owned") == [("y", 13)]
    assert source_of(shop, "TABLE owned") == "owned, changed rows=2"


def test_a_restored_database_computes_it_again(shop, tmp_path):
    shop.execute("DELETE FROM sale WHERE id = 1")
    backup(tmp_path / "db", tmp_path / "backup")
    restore(tmp_path / "backup", tmp_path / "copy")
    with splicepy.connect(tmp_path / "copy", autocommit=True) as copy:
        assert totals(copy) == {"a": 2, "b": 4}
        copy.execute("REFRESH CONTINUOUS AGGREGATE totals")
        assert source_of(copy, "TABLE totals") == "totals, changed rows=0"
        assert totals(copy) == {"a": 2, "b": 4}


def test_a_row_that_fails_fails_only_the_aggregate_and_only_while_it_lasts(db):
    db.execute("CREATE TABLE sale (shop text, n int); INSERT INTO sale VALUES ('a', 2)")
    db.execute("CREATE CONTINUOUS AGGREGATE shares AS SELECT count(*), sum(8 / n) FROM sale")
    db.execute("INSERT INTO sale VALUES ('a', 0)")
    with fails_with("22012"):
        db.execute("TABLE shares")
    assert rows(db, "SELECT count(*) FROM sale") == [(2,)]
    status = "SELECT error FROM splicepy.aggregates"
    wait_until(lambda: rows(db, status) == [("division by zero",)])
    db.execute("UPDATE sale SET n = 4 WHERE n = 0")
    assert rows(db, "TABLE shares") == [(2, 6)]
    wait_until(lambda: rows(db, status) == [(None,)])


@pytest.mark.parametrize(
    ("type", "kept", "passing", "expected"),
    [
        ("numeric", "2", "1.50", "2"),
        ("numeric", "2", "'NaN'", "2"),
        ("numeric", "2", "'Infinity'", "2"),
        ("numeric(6, 2)", "2", "'NaN'", "2.00"),
        ("float8", "0.1", "1e20", "0.1"),
        ("float8", "0.1", "'-Infinity'", "0.1"),
        ("real", "0.1", "1e20", "0.1"),
        ("interval", "'1 day'", "'1 mon -3 hours'", "1 day"),
        ("bigint", "5", "9223372036854775807", "5"),
    ],
)
def test_a_value_that_leaves_a_sum_leaves_no_trace(
    no_background, db, type, kept, passing, expected
):
    query = "SELECT sum(v)::text AS all, sum(DISTINCT v)::text AS once, avg(v)::text FROM amount"
    db.execute(f"CREATE TABLE amount (id int, v {type}); INSERT INTO amount VALUES (1, {kept})")
    db.execute(f"CREATE CONTINUOUS AGGREGATE total AS {query.replace('::text', '')}")
    stored = 'SELECT "all"::text, once::text, avg::text FROM total'
    for change in (f"INSERT INTO amount VALUES (2, {passing})", "DELETE FROM amount WHERE id = 2"):
        db.execute(change)
        db.execute("REFRESH CONTINUOUS AGGREGATE total")
        found = rows(db, stored)
        db.execute("SET enable_aggregates = off")
        assert found == rows(db, query)
        db.execute("RESET enable_aggregates")
    assert found[0][:2] == (expected, expected)


def test_sketches_equal_the_querys_and_merge(no_background, db):
    db.execute("CREATE TABLE visit (day int, visitor int)")
    db.execute("INSERT INTO visit SELECT n % 2, n / 3 FROM generate_series(1, 15000) n")
    db.execute(
        "CREATE CONTINUOUS AGGREGATE daily AS SELECT day, distinct_sketch(visitor) AS visitors,"
        " approx_count_distinct(visitor) FROM visit GROUP BY 1;"
        "CREATE CONTINUOUS AGGREGATE ever AS SELECT sketch_union(visitors) FROM daily"
    )
    queries = (
        "TABLE daily ORDER BY 1",
        "TABLE ever",
        "SELECT approx_count_distinct(visitor) FROM visit",
    )
    for change in ("DELETE FROM visit WHERE visitor % 50 = 0", "INSERT INTO visit VALUES (1, -1)"):
        db.execute(change)
        found = [rows(db, each) for each in queries]
        assert all(source_of(db, each) for each in queries)
        db.execute("SET enable_aggregates = off")
        assert found == [rows(db, each) for each in queries]
        db.execute("RESET enable_aggregates")
        db.execute("REFRESH CONTINUOUS AGGREGATE ever")


def test_over_a_dataset(no_background, db, tmp_path):
    db.execute(f"CREATE DATASET sale (shop text, n int) LOCATION '{tmp_path / 'sale'}'")
    db.execute("INSERT INTO sale VALUES ('a', 1), ('b', 4)")
    db.execute(TOTALS)
    db.execute("BEGIN; INSERT INTO sale VALUES ('a', 2)")
    assert totals(db) == {"a": 3, "b": 4}
    db.execute("COMMIT")
    assert source_of(db, "TABLE totals") == "totals, changed rows=1"
    for step in ("REFRESH CONTINUOUS AGGREGATE totals", "CONSOLIDATE sale") * 2:
        db.execute(step)
        assert totals(db) == {"a": 3, "b": 4}
    assert source_of(db, "TABLE totals") == "totals, changed rows=0"


@pytest.mark.parametrize(
    ("query", "reason"),
    [
        ("SELECT shop FROM sale", "no GROUP BY"),
        ("SELECT shop FROM sale GROUP BY 1 ORDER BY 1", "ORDER BY"),
        ("SELECT count(*) FROM (TABLE sale LIMIT 1) few", "LIMIT"),
        ("SELECT rank() OVER (ORDER BY shop) FROM sale GROUP BY shop", "window function"),
        ("SELECT string_agg(shop, ',') FROM sale", "string_agg cannot"),
        ("SELECT date_trunc('day', at) FROM sale GROUP BY 1", "date_trunc depends"),
        ("SELECT count(*) FROM sale WHERE at > now()", "now depends"),
        ("SELECT sum(twice(n)) FROM sale", "a user has defined"),
        ("SELECT max(n) FROM (SELECT count(*) AS n FROM sale GROUP BY shop) s", "groups twice"),
        ("SELECT count(*) FROM sale a FULL JOIN sale b USING (id)", "FULL JOIN"),
        ("SELECT count(*) FROM sale WHERE n > (SELECT avg(n) FROM sale)", "subquery"),
        ("SELECT count(*) FROM pg_class", "system view"),
    ],
)
def test_refusals_give_the_reason(shop, query, reason):
    shop.execute("CREATE FUNCTION twice(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 2 * $1'")
    with fails_with("0A000") as caught:
        shop.execute(f"CREATE CONTINUOUS AGGREGATE refused AS {query}")
    assert reason in caught.value.message
    assert rows(shop, "SELECT name FROM splicepy.aggregates") == [("totals",)]


def test_it_is_a_view_in_all_else(shop, tmp_path):
    for statement, state in [
        ("DROP TABLE sale", "2BP01"),
        ("DELETE FROM totals", "55000"),
        (TOTALS, "42P07"),
        ("CREATE OR REPLACE VIEW totals AS SELECT 'a' AS shop, 1::bigint AS n", "42809"),
        ("DROP CONTINUOUS AGGREGATE sale", "42809"),
        ("REFRESH CONTINUOUS AGGREGATE sale", "42809"),
    ]:
        with fails_with(state):
            shop.execute(statement)
    shop.execute("ALTER CONTINUOUS AGGREGATE totals RENAME TO sums")
    assert source_of(shop, "TABLE sums") == "sums, changed rows=0"
    shop.execute("CREATE ROLE clerk; GRANT CREATE ON SCHEMA public TO clerk; SET ROLE clerk")
    for statement in ("TABLE sums", "REFRESH CONTINUOUS AGGREGATE sums", TOTALS):
        with fails_with("42501"):
            shop.execute(statement)
    shop.execute("RESET ROLE; GRANT SELECT ON sums TO clerk; SET ROLE clerk")
    assert len(rows(shop, "TABLE sums")) == 2
    shop.execute("RESET ROLE; DROP TABLE sale CASCADE")
    assert rows(shop, "TABLE splicepy.aggregates") == []
    assert check(tmp_path / "db").faults == []


ANSWERED = [
    "SELECT shop, time_bucket('1 day', at, 'Asia/Kolkata'), count(DISTINCT n)"
    " FROM sale GROUP BY 2, 1",
    "SELECT time_bucket('1 month', at, 'Asia/Kolkata'), avg(n), max(n) FROM sale GROUP BY 1",
    "SELECT upper(shop), count(*) FROM sale WHERE shop <> 's1' GROUP BY 1 HAVING sum(n) > 3",
    "SELECT count(*), sum(n), avg(n) FROM sale WHERE shop = 'none'",
    "SELECT count(DISTINCT shop), min(shop) FROM sale WHERE at < '2024-01-09 18:30+00'",
]
NOT_ANSWERED = [
    "SELECT shop, count(DISTINCT n) FROM sale GROUP BY 1",
    "SELECT time_bucket('1 month', at, 'UTC'), count(*) FROM sale GROUP BY 1",
    "SELECT time_bucket('1 hour', at, 'Asia/Kolkata'), count(*) FROM sale GROUP BY 1",
    "SELECT count(*) FROM sale WHERE at < '2024-01-09 00:00+00'",
    "SELECT count(*) FROM sale WHERE at <= '2024-01-09 18:30+00'",
    "SELECT count(*) FROM sale WHERE n > 1",
    "SELECT min(n) FROM sale",
    "SELECT sum(n * 0.1::real) FROM sale",
    "SELECT n, count(*) FROM sale GROUP BY 1",
    "SELECT count(*) FROM sale a JOIN sale b USING (shop)",
]


def test_queries_on_the_table_are_answered_where_that_is_exact(no_background, db):
    db.execute("CREATE TABLE sale (shop text, n int, at timestamptz)")
    db.execute(
        "INSERT INTO sale SELECT 's' || i % 2, i % 5, timestamptz '2024-01-01 00:00+00'"
        " + i * interval '90 minutes' FROM generate_series(1, 600) i;"
        "CREATE CONTINUOUS AGGREGATE daily AS SELECT time_bucket('1 day', at, 'Asia/Kolkata'),"
        " shop, count(*) AS sales, count(DISTINCT n), avg(n), max(n) FROM sale GROUP BY 1, 2;"
        "CREATE CONTINUOUS AGGREGATE large AS SELECT n, count(*) FROM sale GROUP BY 1 HAVING n > 2;"
        "CREATE CONTINUOUS AGGREGATE tenths AS SELECT sum(n * 0.1::real) FROM sale;"
        "CREATE CONTINUOUS AGGREGATE common AS SELECT n FROM sale GROUP BY 1 HAVING count(*) > 500"
    )
    db.execute("REFRESH CONTINUOUS AGGREGATE daily")
    db.execute("DELETE FROM sale WHERE n = 4 AND shop = 's0'")
    for query in (*ANSWERED, *NOT_ANSWERED):
        assert bool(source_of(db, query)) == (query in ANSWERED), query
        found = sorted(map(repr, rows(db, query)))
        db.execute("SET enable_aggregates = off")
        assert found == sorted(map(repr, rows(db, query))), query
        db.execute("RESET enable_aggregates")


def test_the_repeated_hour_is_two_buckets(no_background, db):
    db.execute("SET TIME ZONE 'America/Chicago'; CREATE TABLE meter (at timestamptz, kwh numeric)")
    for unit in ("hour", "day"):
        db.execute(
            f"CREATE CONTINUOUS AGGREGATE by_{unit} AS SELECT"
            f" time_bucket('1 {unit}', at, 'America/Chicago') AS at, sum(kwh) FROM meter GROUP BY 1"
        )
    db.execute(
        "INSERT INTO meter VALUES ('2024-11-03 06:40+00', 1), ('2024-11-03 07:40+00', 10),"
        " ('2024-11-04 05:30+00', 100)"
    )
    for _ in range(2):
        assert rows(
            db, "SELECT at::text, sum FROM by_hour WHERE sum < 100 ORDER BY by_hour.at"
        ) == [
            ("2024-11-03 01:00:00-05", Decimal(1)),
            ("2024-11-03 01:00:00-06", Decimal(10)),
        ]
        assert rows(db, "SELECT at::text, sum FROM by_day") == [("2024-11-03 00:00:00-05", 111)]
        db.execute("REFRESH CONTINUOUS AGGREGATE by_hour")
        db.execute("REFRESH CONTINUOUS AGGREGATE by_day")


def test_a_bulk_write_reaches_every_local_day(no_background, db):
    db.execute("CREATE TABLE sale (at timestamptz PRIMARY KEY, n int); SET write_buffer = '1kB'")
    db.execute(
        "CREATE CONTINUOUS AGGREGATE daily AS SELECT (at AT TIME ZONE 'Asia/Kolkata')::date AS d,"
        " sum(n) AS n FROM sale GROUP BY 1"
    )
    for change in (
        "INSERT INTO sale VALUES ('2024-01-01 06:00+00', 1)",
        "INSERT INTO sale VALUES ('2024-01-03 20:00+00', 2), ('2024-01-04 03:00+00', 4),"
        " ('2024-01-10 20:00+00', 8)",
        "UPDATE sale SET n = n * 10 WHERE n > 1",
    ):
        db.execute(change)
        db.execute("REFRESH CONTINUOUS AGGREGATE daily")
    days = [date(2024, 1, day) for day in (1, 4, 11)]
    assert rows(db, "TABLE daily ORDER BY d") == list(zip(days, (1, 60, 80), strict=True))


def test_late_rows_show_without_a_refresh(no_background, db):
    db.execute("CREATE TABLE play (at timestamp, viewer int)")
    db.execute("INSERT INTO play VALUES ('2024-02-10', 1), ('2024-03-02', 1)")
    db.execute(
        "CREATE CONTINUOUS AGGREGATE monthly AS SELECT date_trunc('month', at)::date AS m,"
        " count(*) AS plays, count(DISTINCT viewer) AS uniques FROM play GROUP BY 1"
    )
    db.execute("INSERT INTO play VALUES ('2024-03-20', 1), ('2024-02-11', 2)")
    expected = [(date(2024, 2, 1), 2, 2), (date(2024, 3, 1), 2, 1)]
    assert rows(db, "TABLE monthly ORDER BY m") == expected
