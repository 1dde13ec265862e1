"""What the scripts cannot show of the session's commands: tags, parameters and other processes."""

from contextlib import closing

import pytest

import splicepy
from splicepy.session import advisory
from splicepy.session.session import Session
from tests.support.errors import fails_with
from tests.support.processes import Peer

TAGGED = """
    CREATE TABLE t (n int); PREPARE p AS INSERT INTO t VALUES (1), (2); EXECUTE p; DEALLOCATE p;
    PREPARE q AS TABLE t; EXECUTE q; EXPLAIN EXECUTE q; DEALLOCATE ALL; START TRANSACTION;
    DECLARE c SCROLL CURSOR FOR SELECT generate_series(1, 2500); FETCH 3 c; MOVE 2 c; FETCH ALL c;
    FETCH c; MOVE FIRST c; MOVE 0 c; CLOSE c; CLOSE ALL; SET CONSTRAINTS ALL DEFERRED; LOCK t;
    SET LOCAL ROLE NONE; SET TRANSACTION READ ONLY; SAVEPOINT s; ROLLBACK TO s; RELEASE s; END;
    DISCARD ALL; DISCARD PLANS; DISCARD SEQUENCES; DISCARD TEMPORARY; UNLISTEN *; RESET ALL;
    RESET ROLE; SET SESSION AUTHORIZATION DEFAULT; RESET SESSION AUTHORIZATION; SHOW jit;
    CHECKPOINT; CREATE USER tagged_user; CREATE GROUP tagged_group; ALTER USER tagged_user LOGIN;
    ALTER ROLE tagged_user SET jit = on; GRANT tagged_group TO tagged_user;
    REVOKE tagged_group FROM tagged_user; GRANT SELECT ON t TO tagged_user;
    REVOKE ALL ON t FROM tagged_user; ALTER DEFAULT PRIVILEGES REVOKE ALL ON TABLES FROM PUBLIC;
    ALTER TABLE t OWNER TO tagged_user; COMMENT ON ROLE tagged_user IS 'x';
    REASSIGN OWNED BY tagged_user TO tagged_group; DROP OWNED BY tagged_group;
    DROP USER tagged_user, tagged_group; ABORT
"""


def one(connection, sql):
    return connection.execute(sql).fetchone()[0]


def test_command_tags_are_those_of_postgres(oracle, tmp_path):
    with closing(Session(tmp_path, True)) as session:
        for sql in TAGGED.split(";"):
            assert session.execute(sql)[0].tag == oracle.execute(sql).statusmessage, sql


def test_declare_and_execute_take_parameters(db):
    db.execute("DECLARE c CURSOR WITH HOLD FOR SELECT generate_series(%s, %s)", (1, 2500))
    assert db.execute("FETCH 2400 FROM c").fetchone() == (1,)
    assert one(db, "FETCH c") == 2401
    db.execute("PREPARE twice (numeric) AS SELECT $1 * 2")
    assert db.execute("EXECUTE twice(%s + 1)", (20,)).fetchone() == (42,)
    assert "actual" in str(db.execute("EXPLAIN ANALYZE EXECUTE twice(1)").fetchall())


def test_a_cursor_computes_only_what_is_fetched(db):
    db.execute("BEGIN; DECLARE c SCROLL CURSOR FOR SELECT * FROM generate_series(1, 1e15::bigint)")
    assert db.execute("FETCH ABSOLUTE 2000 FROM c").fetchall() == [(2000,)]
    db.execute("COMMIT")


def test_a_mistake_in_prepare_is_pointed_at(db):
    sql = "SELECT 1; PREPARE p AS SELECT nothing"
    with fails_with("42703") as caught:
        db.execute(sql)
    assert caught.value.position == sql.index("nothing") + 1


def test_the_number_of_advisory_locks_is_limited(db, monkeypatch):
    monkeypatch.setattr(advisory, "MOST_ADVISORY_LOCKS", 50)
    with fails_with("54000"):
        db.execute("SELECT pg_advisory_xact_lock(n) FROM generate_series(1, 51) n")
    assert one(db, "SELECT count(*) FROM splicepy.locks") == 0


def test_advisory_locks_go_with_their_session_or_process(db, tmp_path):
    with splicepy.connect(tmp_path / "db") as other:
        other.execute("SELECT pg_advisory_lock(1)")
    with Peer(tmp_path / "db") as guest:
        guest.execute("SELECT pg_advisory_lock(2), pg_advisory_lock(3), pg_advisory_unlock(3)")
        tries = "SELECT array_agg(pg_try_advisory_lock(n)) FROM generate_series(1, 3) n"
        assert one(db, tries) == [True, False, True]
        guest.die()
        db.execute("SET lock_timeout = '20s'; SELECT pg_advisory_lock(2)")


@pytest.mark.parametrize("use", ["INSERT INTO t VALUES (1)", "SELECT pg_advisory_unlock(1)"])
def test_a_session_hears_that_its_advisory_locks_were_lost(tmp_path, use):
    with Peer(tmp_path) as owner, splicepy.connect(tmp_path, autocommit=True) as guest:
        guest.execute("CREATE TABLE t (n int); SELECT pg_advisory_lock(1)")
        owner.die()
        assert one(guest, "SELECT count(*) FROM t") == 0
        with fails_with("40001"):
            guest.execute(use)
        guest.execute("SELECT pg_advisory_lock(1); INSERT INTO t VALUES (2)")
        assert guest.execute("TABLE t").fetchall() == [(2,)]


@pytest.mark.parametrize("change", ["DELETE FROM t", "TRUNCATE t", "DROP TABLE t"])
def test_a_cursor_keeps_its_rows_whatever_its_transaction_goes_on_to_do(db, change):
    db.execute("""
        SET write_buffer = '8kB'; BEGIN; CREATE TABLE t (n int PRIMARY KEY);
        INSERT INTO t SELECT generate_series(1, 3000);
        DECLARE c CURSOR WITH HOLD FOR SELECT n FROM t ORDER BY n; MOVE 10 c;
        SAVEPOINT s; UPDATE t SET n = -n; MOVE 1500 c; ROLLBACK TO s
    """)
    db.execute(f"{change}; COMMIT")
    assert one(db, "FETCH c") == 1511
    db.execute("MOVE ABSOLUTE 0 c")
    assert db.execute("FETCH ALL c").fetchall() == [(n,) for n in range(1, 3001)]
