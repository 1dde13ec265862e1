"""What SQL scripts cannot show: notices, limits, cancelling, and the ways of writing in bulk."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from splicepy.procedures.calls import MAX_DEPTH
from splicepy.session.session import Session
from tests.support import connections
from tests.support.connections import rows, start_waiting
from tests.support.errors import fails_with
from tests.support.loader import Loader

connect = connections.connect

TRIGGERS = """
    CREATE TABLE t (id int PRIMARY KEY, name text, seen bigint);
    CREATE TABLE log (n serial, line text);
    CREATE FUNCTION prepare() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        IF NEW.name = 'skip' THEN RETURN NULL; END IF;
        NEW.seen := count(*) FROM t; RETURN NEW; END $$;
    CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO log (line) SELECT concat(TG_LEVEL, NEW.id, ' of ', count(*)) FROM t;
        RETURN NULL; END $$;
    CREATE TRIGGER a BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION prepare();
    CREATE TRIGGER b AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION tell();
    CREATE TRIGGER c AFTER INSERT ON t EXECUTE FUNCTION tell()
"""


def log(db):
    return [line for (line,) in rows(db, "SELECT line FROM log ORDER BY n")]


def test_executemany_fires_triggers_as_single_statements_do(db):
    db.execute(TRIGGERS)
    cursor = db.cursor()
    cursor.executemany("INSERT INTO t VALUES (%s, %s)", [(1, "a"), (2, "skip"), (3, "c")])
    assert cursor.rowcount == 2
    assert rows(db, "SELECT * FROM t") == [(1, "a", 0), (3, "c", 1)]
    assert log(db) == ["ROW1 of 1", *["STATEMENT of 1"] * 2, "ROW3 of 2", "STATEMENT of 2"]


def test_executemany_may_upsert_one_row_again_and_again(db):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, n int)")
    upsert = "INSERT INTO t VALUES (%s, 1) ON CONFLICT (id) DO UPDATE SET n = t.n + 1"
    db.cursor().executemany(upsert, [(1,)] * 20)
    assert rows(db, "SELECT * FROM t") == [(1, 20)]


def test_an_import_fires_triggers_as_one_statement_does(db, tmp_path):
    db.execute(TRIGGERS)
    (path := tmp_path / "rows.csv").write_text("id,name\n1,a\n2,skip\n3,c\n")
    with closing(Session(tmp_path / "db", autocommit=True)) as session:
        assert Loader(session, tmp_path).load_files(path, chunk_size=5) == 2
        path.write_text("id,name\n4,d\n1,again\n")
        with fails_with("23505") as caught:
            Loader(session, tmp_path).load_files(path)
    assert "line 3" in caught.value.context
    assert rows(db, "SELECT * FROM t") == [(1, "a", 0), (3, "c", 1)]
    assert log(db) == ["ROW1 of 2", "ROW3 of 2", "STATEMENT of 2"]


def test_notices_follow_client_min_messages(db):
    raising = """DO $$ BEGIN RAISE DEBUG 'd'; RAISE INFO 'i'; RAISE NOTICE '% and %%', NULL;
        RAISE WARNING 'w' USING HINT = 'h'; END $$"""
    db.execute(raising)
    info, warning = ("INFO", "i"), ("WARNING", "w\nHINT:  h")
    assert list(db.notices) == [info, ("NOTICE", "<NULL> and %"), warning]
    db.notices.clear()
    db.execute(f"SET client_min_messages = warning; {raising}")
    assert list(db.notices) == [info, warning]


def test_a_routine_outside_a_block_keeps_one_snapshot_and_loses_no_update(connect):
    ann, bob, monitor = connect(), connect(), connect()
    ann.execute("CREATE TABLE t (n int); INSERT INTO t VALUES (0)")
    ann.execute("BEGIN; UPDATE t SET n = 10")
    code = "DO $$ DECLARE seen int := n FROM t; BEGIN UPDATE t SET n = seen + 1; END $$"
    waiting = start_waiting(bob, code, monitor)
    ann.commit()
    waiting.result()
    assert rows(ann, "SELECT n FROM t") == [(11,)]


@pytest.mark.parametrize(
    "step",
    [
        "RETURN 1 + down(n - 1);",
        "FOR n IN EXECUTE 'SELECT 1 + down($1) ORDER BY 1' USING n - 1 LOOP RETURN n; END LOOP;",
    ],
)
def test_calls_nest_to_the_stated_limit_in_any_thread(db, step):
    db.execute(f"""CREATE FUNCTION down(n int) RETURNS int LANGUAGE plpgsql AS $$
        BEGIN IF n = 1 THEN RETURN 1; END IF; {step} END $$""")
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(rows, db, "SELECT down(%s)", MAX_DEPTH).result() == [(MAX_DEPTH,)]
        with fails_with("54001"):
            pool.submit(rows, db, "SELECT down(%s)", MAX_DEPTH + 1).result()
    assert rows(db, "SELECT down(2)") == [(2,)]


def test_a_timeout_stops_a_loop_that_catches_all_errors(db):
    db.execute("SET statement_timeout = 50")
    with fails_with("57014"):
        db.execute("DO $$ BEGIN LOOP BEGIN NULL; EXCEPTION WHEN others THEN END; END LOOP; END $$")


def test_a_definer_lends_its_rights_only_for_the_call(db):
    db.execute("""
        CREATE ROLE visitor;
        CREATE TABLE secret (n int); INSERT INTO secret VALUES (0);
        CREATE FUNCTION peek(add int) RETURNS text LANGUAGE sql SECURITY DEFINER
            AS 'SELECT current_user || '' '' || 1 / (n + add) FROM secret';
        CREATE FUNCTION plain() RETURNS int LANGUAGE sql AS 'SELECT n FROM secret';
        CREATE SCHEMA hidden; CREATE PROCEDURE hidden.p() LANGUAGE sql AS 'SELECT 1';
        CREATE FUNCTION hidden.f() RETURNS int RETURN 1
    """)
    db.execute("DO 'BEGIN CALL hidden.p(); PERFORM plain(); END'")
    db.execute("SET ROLE visitor")
    assert rows(db, "SELECT peek(1), current_user::text") == [("splicepy 1", "visitor")]
    for refused in (
        "SELECT plain()",
        "CALL hidden.p()",
        "DO 'BEGIN CALL hidden.p(); END'",
        "DO 'DECLARE n int := hidden.f(); BEGIN END'",
        "DO 'BEGIN PERFORM peek(0); EXCEPTION WHEN division_by_zero THEN PERFORM FROM secret; END'",
    ):
        with fails_with("42501"):
            db.execute(refused)
