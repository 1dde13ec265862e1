"""Which plan cost picks. That plans give the right rows is for the scripts to show."""

import re
from pathlib import Path

import pytest

import splicepy

CASES = Path(__file__).with_name("plans.txt").read_text().split("\n\n")
JOINED = "SELECT c.city, p.total FROM customer c JOIN purchase p ON p.customer = c.id"


@pytest.fixture(scope="module")
def shop():
    with splicepy.connect(":memory:", autocommit=True) as connection:
        connection.execute("""
            CREATE TABLE customer (id int PRIMARY KEY, name text UNIQUE, city int);
            CREATE TABLE purchase (id int PRIMARY KEY, customer int, total int, open boolean);
            CREATE TABLE line (purchase int, number int, cost int, PRIMARY KEY (purchase, number));
            INSERT INTO customer SELECT n, 'c' || n, n % 10 FROM generate_series(1, 500) n;
            INSERT INTO purchase SELECT n, n % 500, n % 97, n < 9 FROM generate_series(1, 5000) n;
            INSERT INTO line SELECT n / 2, n % 2, n FROM generate_series(2, 10001) n;
            CREATE INDEX by_customer ON purchase (customer) INCLUDE (total);
            CREATE INDEX still_open ON purchase (total) WHERE open;
            CREATE INDEX by_lower_name ON customer (lower(name));
            CREATE VIEW spending AS SELECT customer, sum(total) FROM purchase GROUP BY customer;
        """)
        yield connection


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.partition("\n")[0])
def test_plan(shop, case):
    statement, *expected = case.splitlines()
    assert [line for (line,) in shop.execute(f"EXPLAIN (COSTS OFF) {statement}")] == expected


@pytest.mark.parametrize("kind", ["date", "timestamp"])
def test_a_key_serves_a_comparison_with_a_wider_type(db, kind):
    db.execute(f"CREATE TABLE t (at {kind} PRIMARY KEY)")
    plan = db.execute("EXPLAIN SELECT * FROM t WHERE at > now() - interval '1 hour'").fetchall()
    assert "Key Range Scan" in str(plan)


def test_explain_analyze_counts_rows_and_loops(shop):
    lines = shop.execute(f"EXPLAIN (ANALYZE, COSTS OFF, TIMING OFF) {JOINED} WHERE c.id IN (1, 2)")
    assert [line for (line,) in lines] == [
        "Index Lookup Join (actual rows=20 loops=1)",
        "  ->  Key Lookup on customer c (actual rows=2 loops=1)",
        "        Key Cond: (c.id IN (1, 2))",
        "  ->  Index Only Scan using by_customer on purchase p (actual rows=10 loops=2)",
        "        Key Cond: (p.customer = c.id)",
    ]


def test_only_explain_analyze_runs_the_statement(db):
    db.execute("CREATE TABLE t (n int)")
    db.execute("EXPLAIN INSERT INTO t VALUES (1)")
    db.execute("EXPLAIN ANALYZE INSERT INTO t VALUES (2)")
    assert db.execute("SELECT n FROM t").fetchall() == [(2,)]


def estimate(connection):
    return re.search(r"rows=(\d+)", connection.execute("EXPLAIN TABLE t").fetchone()[0])[1]


def test_statistics_follow_growth_and_survive_reopening(tmp_path):
    with splicepy.connect(tmp_path) as connection:
        connection.execute("CREATE TABLE t (n int); INSERT INTO t VALUES (1), (2)")
        assert estimate(connection) == "2"
        connection.execute("INSERT INTO t SELECT * FROM generate_series(1, 1998)")
        assert estimate(connection) == "2000"
        connection.execute("INSERT INTO t SELECT * FROM generate_series(1, 600)")
    with splicepy.connect(tmp_path) as connection:
        assert estimate(connection) == "2000"
        connection.execute("INSERT INTO t SELECT * FROM generate_series(1, 600)")
        assert estimate(connection) == "3200"
        connection.execute("INSERT INTO t VALUES (0); ANALYZE t")
        assert estimate(connection) == "3201"


def test_statistics_recover_from_writes_that_ended_the_other_way(db, tmp_path):
    db.execute("CREATE TABLE t (n int)")
    with splicepy.connect(tmp_path / "db") as loader:
        loader.execute("INSERT INTO t SELECT generate_series(1, 2000)")
        assert estimate(db) == "1"
    assert estimate(db) == "2000"
    db.execute("BEGIN; DELETE FROM t")
    assert estimate(db) == "1"
    db.execute("ROLLBACK")
    assert estimate(db) == "2000"
