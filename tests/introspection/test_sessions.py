"""What no comparison with PostgreSQL shows: other sessions, sizes, oids and the work done."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import splicepy
from splicepy.introspection.rows import filling
from tests.support.wire import eventually


def one(connection, query, *parameters):
    return connection.execute(query, parameters or None).fetchone()[0]


def state_of(db, pid):
    return db.execute("SELECT state FROM pg_stat_activity WHERE pid = %s", [pid]).fetchall()


def test_activity_cancel_and_terminate(db, tmp_path):
    db.execute("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    other = splicepy.connect(tmp_path / "db", autocommit=True)
    pid = one(other, "SELECT pg_backend_pid()")
    assert state_of(db, pid) == [("idle",)]
    with ThreadPoolExecutor(1) as pool:
        db.execute("BEGIN; DELETE FROM t")
        waiting = pool.submit(other.execute, "DELETE FROM t")
        eventually(lambda: one(db, "SELECT pg_blocking_pids(%s)", pid))
        assert one(db, "SELECT pg_blocking_pids(%s) = ARRAY[pg_backend_pid()]", pid)
        assert state_of(db, pid) == [("active",)]
        assert one(db, "SELECT relation::regclass FROM pg_locks WHERE NOT granted") == "t"
        assert one(db, "SELECT pg_cancel_backend(%s)", pid)
        assert waiting.exception().sqlstate == "57014"
        db.execute("ROLLBACK")

    other.execute("BEGIN; DELETE FROM t")
    assert state_of(db, pid) == [("idle in transaction",)]
    assert one(db, "SELECT pg_terminate_backend(%s)", pid)
    assert db.execute("DELETE FROM t").rowcount == 1  # It waits until the lock is released.
    assert state_of(db, pid) == []
    with pytest.raises(splicepy.InterfaceError):
        other.execute("SELECT 1")


def test_a_role_neither_sees_nor_stops_the_sessions_of_others(db, tmp_path):
    db.execute("CREATE ROLE ann LOGIN PASSWORD 'secret'")
    shown = "SELECT query FROM pg_stat_activity WHERE usename = 'splicepy'"
    with splicepy.connect(tmp_path / "db", autocommit=True) as admin:
        assert not any("secret" in text for (text,) in admin.execute(shown))
    with splicepy.connect(tmp_path / "db", autocommit=True, user="ann") as ann:
        assert one(ann, shown) == "<insufficient privilege>"
        for function in ("pg_cancel_backend", "pg_terminate_backend"):
            with pytest.raises(splicepy.Error) as refused:
                one(ann, f"SELECT {function}(%s)", one(db, "SELECT pg_backend_pid()"))
            assert refused.value.sqlstate == "42501"
    assert one(db, "SELECT rolpassword FROM pg_authid WHERE rolname = 'ann'") == "********"


def test_sizes_and_row_counts_follow_the_data(db):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, pad text); CREATE INDEX t_pad ON t (pad)")
    estimate = "SELECT reltuples FROM pg_class WHERE relname = 't'"
    assert (one(db, "SELECT pg_total_relation_size('t')"), one(db, estimate)) == (0, -1)
    db.execute("INSERT INTO t SELECT n, repeat('x', 100) FROM generate_series(1, 30000) n")
    exact = one(db, "SELECT pg_table_size('t')")
    db.execute("ANALYZE t")
    assert one(db, estimate) == 30_000
    assert 3_000_000 < exact < 4_000_000
    assert one(db, "SELECT pg_table_size('t')") == pytest.approx(exact, rel=0.05)
    assert one(db, "SELECT pg_indexes_size('t') = pg_relation_size('t_pad')")
    assert one(db, "SELECT pg_database_size('splicepy') = pg_total_relation_size('t')")


def test_oids_are_distinct_and_outlast_changes_and_reopening(tmp_path):
    catalogs = "class type constraint attrdef enum proc namespace rewrite operator cast opclass"
    listing = " UNION ALL ".join(f"SELECT oid FROM pg_{name}" for name in catalogs.split())
    with splicepy.connect(tmp_path, autocommit=True) as db:
        db.execute("""
            CREATE TYPE e AS ENUM ('a', 'b');
            CREATE TABLE t (id serial PRIMARY KEY, n int UNIQUE CHECK (n > 0) REFERENCES t);
            CREATE VIEW v AS TABLE t""")
        before = db.execute(listing).fetchall()
        assert len(set(before)) == len(before)
        db.execute("""
            ALTER TYPE e ADD VALUE 'c' BEFORE 'a'; ALTER TABLE t RENAME TO u; TRUNCATE u;
            ALTER TABLE u ADD x int DEFAULT 1 CHECK (x > 0)""")
    with splicepy.connect(tmp_path, autocommit=True) as db:
        assert set(before) < set(db.execute(listing).fetchall())


def test_rows_are_derived_once_for_a_catalog_and_lookups_do_not_scan(db, monkeypatch):
    filler, dependence = filling._FILLERS["pg_catalog.pg_attribute"]
    fillings = []

    def counted(viewer):
        fillings.append(viewer)
        return filler(viewer)

    monkeypatch.setitem(filling._FILLERS, "pg_catalog.pg_attribute", (counted, dependence))
    query = """SELECT (SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum = 1)
        FROM pg_class c WHERE relname = %s"""
    db.execute("CREATE TABLE a (x int); CREATE TABLE b (y int)")
    assert ([one(db, query, name) for name in "ab"], len(fillings)) == (["x", "y"], 1)
    db.execute("ALTER TABLE a RENAME x TO z")
    assert (one(db, query, "a"), len(fillings)) == ("z", 2)
    plan = "\n".join(line for (line,) in db.execute(f"EXPLAIN {query}", ["a"]))
    assert "Index Cond: (pg_attribute.attrelid = c.oid)" in plan and "Filter" not in plan


def test_plain_statements_do_not_load_the_package():
    program = """if True:
        import sys, splicepy
        db = splicepy.connect(":memory:", autocommit=True)
        db.execute("CREATE TABLE t (id serial PRIMARY KEY); INSERT INTO t DEFAULT VALUES; TABLE t")
        assert "splicepy.introspection" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", program], check=True)
