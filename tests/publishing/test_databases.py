"""Publishing to real servers. Whatever happens on the way, a round ends with equal tables."""

import datetime
import random
import signal
import socket
import threading
from decimal import Decimal

import pytest
import sqlalchemy as sa

import splicepy
from splicepy.publishing import changes, courier, databases
from splicepy.publishing.columns import remote_form
from splicepy.values import types
from tests.support.errors import fails_with
from tests.support.external import EVERYTHING, error_of, rows
from tests.support.processes import Peer
from tests.support.publishing import POSTGRES, bag, only, publish, state

WORDS = ["ann", "Ann", "ANN", "ann ", "änn", "", "x'; --", "50% :a", "😀"]
ALL = "SELECT * FROM t"


def numbers(db, remote, count=100):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, n int)")
    db.execute(f"INSERT INTO t SELECT i, i FROM generate_series(1, {count}) i")
    db.execute(f"PUBLISH t AS p TO {remote.clause}")
    assert publish(db) == count


def test_aggregates_with_null_and_alike_keys(db, remote):
    db.execute(f"""
        CREATE TABLE t (id int PRIMARY KEY, word text, size int, n int);
        CREATE CONTINUOUS AGGREGATE fine AS
            SELECT word, size, count(*) AS rows, sum(n) AS n FROM t GROUP BY word, size;
        CREATE CONTINUOUS AGGREGATE coarse AS
            SELECT max(n) AS most, word, size > 0 AS big FROM fine GROUP BY 2, 3 HAVING max(n) > 0;
        PUBLISH coarse AS p TO {remote.clause}
    """)
    publish(db)
    chance = random.Random(seed := 2)
    query = """SELECT max(n), word, size > 0 FROM (SELECT word, size, sum(n) AS n
        FROM t WHERE random() < 2 GROUP BY 1, 2) s GROUP BY 2, 3 HAVING max(n) > 0"""
    for _ in range(5):
        before = {row[1:]: row for row in bag(db, query)}
        for _ in range(8):
            row = chance.randrange(15), chance.choice([None, *WORDS[:4]]), chance.choice([None, 1])
            db.execute("DELETE FROM t WHERE id = %s", row[:1])
            db.execute("INSERT INTO t VALUES (%s, %s, %s, %s)", (*row, chance.randrange(-1, 4)))
        after = {row[1:]: row for row in bag(db, query)}
        assert publish(db) == sum(before.get(k) != after.get(k) for k in before | after), seed
        assert remote.rows() == bag(db, query), seed


def test_a_round_sends_only_what_differs(db, remote):
    db.execute("CREATE TABLE t (word text, id int, n int, unsent int, PRIMARY KEY (word, id))")
    db.execute(f'PUBLISH t AS p TO {remote.clause} (n AS "Sum %(x)s", id, word AS select)')
    assert publish(db) == 0
    chance, query = random.Random(seed := 1), "SELECT n, id, word FROM t"
    for _ in range(4):
        before = {row[1:]: row for row in bag(db, query)}
        for _ in range(24):
            key = [chance.choice(WORDS), chance.randrange(2)]
            statement = chance.choice(
                [
                    "INSERT INTO t VALUES (%s, %s, 0, 0) ON CONFLICT DO NOTHING",
                    "INSERT INTO t VALUES (%s, %s) ON CONFLICT DO NOTHING",
                    "UPDATE t SET n = n + 1 WHERE word = %s AND id = %s",
                    "UPDATE t SET unsent = unsent + 1 WHERE word = %s AND id = %s",
                    "DELETE FROM t WHERE word = %s AND id = %s",
                ]
            )
            db.execute(statement, key)
        after = {row[1:]: row for row in bag(db, query)}
        assert publish(db) == sum(before.get(k) != after.get(k) for k in before | after), seed
        assert remote.rows() == bag(db, query), seed


@only("sqlite")
def test_changes_that_the_log_has_only_as_ranges(db, remote, monkeypatch):
    numbers(db, remote, 3000)
    db.execute("SET write_buffer = '64kB'")
    db.execute("UPDATE t SET n = 0 WHERE id = 2")
    db.execute("UPDATE t SET n = -n WHERE id % 2 = 0; DELETE FROM t WHERE id % 10 = 1")
    assert publish(db) == 1800
    monkeypatch.setattr(changes, "_MOST_KEYS", 2)
    db.execute("DELETE FROM t WHERE id < 6; INSERT INTO t VALUES (9000)")
    assert publish(db) == 5
    assert remote.rows() == bag(db, ALL)


@only(POSTGRES)
def test_postgres_gets_every_type_as_it_is(db, remote):
    db.execute(EVERYTHING)
    db.execute("CREATE TYPE mood AS ENUM ('up'); ALTER TABLE source ADD mood mood DEFAULT 'up'")
    db.execute("UPDATE source SET day = 'infinity' WHERE id = 2; SET TIME ZONE 'UTC'")
    db.execute(f"PUBLISH source AS p TO {remote.clause}")
    publish(db)
    query = "SELECT s::text FROM {} s ORDER BY id"
    assert remote.run("SET TIME ZONE 'UTC'", query) == rows(db, query.format("source"))


@only("mariadb")
def test_mariadb_gets_the_nearest_types(db, remote):
    db.execute(EVERYTHING + "; SET TIME ZONE 'Asia/Kolkata'")
    db.execute("ALTER TABLE source ADD PRIMARY KEY (id)")
    db.execute(f"PUBLISH source AS p TO {remote.clause}")
    assert error_of(db, "PUBLISH p NOW").sqlstate == "22003"  # NaN
    db.execute("DELETE FROM source WHERE id = 2")
    assert publish(db) == 2
    alike = "yes, big, money, free, single, wide, words, code, raw, day, at"
    assert remote.rows(alike) == bag(db, f"SELECT {alike} FROM source")
    assert remote.run("SELECT zoned, span, numbers FROM {} WHERE id = 1") == [
        (datetime.datetime(2024, 6, 1, 10), "1 mon -2 days +03:00:00", "{1,NULL}")
    ]


def test_keys_of_other_types_find_their_rows(db, remote):
    names = "at, day, amount, ratio, raw, yes, name, code"
    db.execute(f"""
        CREATE TABLE t AS SELECT i AS n, '2024-01-01 00:00:00.000001+05'::timestamptz AS at,
            '2024-01-01'::date + i AS day, 1.50 AS amount, 0.1::real AS ratio, true AS yes,
            '\\x00ff'::bytea AS raw, gen_random_uuid() AS name, 'a'::char(3) AS code
        FROM generate_series(1, 3) i;
        ALTER TABLE t ADD PRIMARY KEY ({names}); PUBLISH t AS p TO {remote.clause}
    """)
    publish(db)
    db.execute("UPDATE t SET n = 7 WHERE n = 2")
    assert publish(db) == 1
    assert remote.rows("n") == bag(db, "SELECT n FROM t")


@only("mariadb")
def test_a_table_that_ignores_case_loses_no_rows(db, remote):
    remote.run("CREATE TABLE {} (word varchar(9) COLLATE utf8mb4_general_ci, n int, KEY (word))")
    db.execute("CREATE TABLE t (word text PRIMARY KEY, n int DEFAULT 0)")
    db.cursor().executemany("INSERT INTO t VALUES (%s)", [[word] for word in WORDS])
    db.execute(f"PUBLISH t AS p TO {remote.clause}")
    publish(db)
    db.execute("UPDATE t SET n = 1 WHERE word = 'Ann'; DELETE FROM t WHERE word = 'ann '")
    assert publish(db) == 2
    assert remote.rows() == bag(db, ALL)

    db.execute("DELETE FROM t WHERE word IN ('ANN', 'Ann', 'änn')")
    publish(db)
    remote.run("ALTER TABLE {} ADD UNIQUE (word)")
    db.execute("UPDATE t SET word = 'ANN' WHERE word = 'ann'")
    assert publish(db) == 2
    good = bag(db, ALL)
    for word, reason in ("Ann", "Duplicate"), ("far too long", "too long"):
        db.execute("INSERT INTO t VALUES (%s)", [word])
        assert error_of(db, "PUBLISH p NOW").sqlstate == "HV000"
        assert reason in state(db, "error")[0]
        assert remote.rows() == good
        db.execute("DELETE FROM t WHERE word = %s", [word])
    remote.run("ALTER TABLE {} ENGINE MyISAM")
    assert error_of(db, "PUBLISH p NOW").sqlstate == "0A000"


@only("sqlite")
def test_a_collation_that_cannot_be_overridden_costs_a_whole_round(db, remote):
    remote.run("CREATE TABLE {} (word text COLLATE NOCASE, n numeric)")
    db.execute("CREATE TABLE t (word text PRIMARY KEY, n numeric)")
    db.execute("INSERT INTO t VALUES ('a', 1), ('A', 9007199254740993), ('b', 3)")
    db.execute(f"PUBLISH t AS p TO {remote.clause}")
    publish(db)
    db.execute("DELETE FROM t WHERE word = 'a'")
    assert publish(db) == 2
    assert set(remote.rows()) == {("A", Decimal(9007199254740993)), ("b", 3)}


@only("sqlite")
def test_all_rows_are_sent_when_the_log_does_not_lead_from_the_target(db, remote):
    numbers(db, remote)

    def sent_after(statement):
        db.execute(statement)
        count = publish(db)
        assert remote.rows() == bag(db, "SELECT id, n FROM t")
        return count

    touch = "UPDATE t SET n = n + 1 WHERE id = 1"
    db.execute(f"{touch}; SET version_retention = 0")
    db.execute("VACUUM")
    assert (
        sent_after(
            "ALTER TABLE t ADD more int; ALTER TABLE t RENAME TO t2;" + "ALTER TABLE t2 RENAME TO t"
        )
        == 1
    )
    db.execute(touch)
    feed = db._session.host.manager.feed
    assert feed.release(feed.followers()[0].name)
    assert sent_after("VACUUM") == 100
    assert sent_after("ALTER TABLE t ALTER more TYPE text") == 100
    remote.run("DROP TABLE {}")
    assert sent_after("SELECT") == 100
    remote.run("DELETE FROM {} WHERE id < 10")
    assert sent_after(touch) == 100
    remote.run("UPDATE splicepy_positions SET position = '99999999-x'")
    assert sent_after("SELECT") == 100
    remote.run("UPDATE {} SET n = 0")
    assert db.execute("PUBLISH p NOW IN FULL").rowcount == 100
    assert sent_after("SELECT") == 0
    assert sent_after("TRUNCATE t") == 0


@only(POSTGRES, "mariadb")
def test_readers_never_see_half_a_round(db, remote, monkeypatch):
    numbers(db, remote)
    seen, call = [], databases.TableTarget._call

    def call_and_look(self, work):
        outcome = call(self, work)
        seen.append(remote.rows())
        return outcome

    monkeypatch.setattr(databases.TableTarget, "_call", call_and_look)
    for statement in "PUBLISH p NOW", "PUBLISH p NOW IN FULL":
        before = bag(db, ALL)
        db.execute("UPDATE t SET n = n + 1 WHERE id > 9; DELETE FROM t WHERE n < 3")
        seen.clear()
        db.execute(statement)
        assert len(seen) > 5
        assert seen == [before] * (len(seen) - 1) + [bag(db, ALL)]


# The process dies after its nth call to the destination, or once the round is committed there.
DYING = """
from splicepy.publishing.databases import TableTarget
call, calls = TableTarget._call, []
def call_and_die(self, work):
    outcome = call(self, work)
    calls.append(work)
    if len(calls) == {} or work == self._connection.commit:
        os.kill(os.getpid(), signal.SIGKILL)
    return outcome
TableTarget._call = call_and_die
db.execute("PUBLISH p NOW")
"""


@only(POSTGRES, "mariadb")
def test_killed_midway(tmp_path, remote):
    def kill_after(calls):
        with Peer(tmp_path / "db") as peer:
            print(repr(DYING.format(calls)), file=peer.stdin, flush=True)
            assert peer.wait() == -signal.SIGKILL

    totals = "TABLE totals"
    with splicepy.connect(tmp_path / "db", autocommit=True) as db:
        db.execute(f"""
            CREATE TABLE t AS SELECT i AS id, i AS n FROM generate_series(1, 500) i;
            CREATE CONTINUOUS AGGREGATE totals AS SELECT id, sum(n) FROM t GROUP BY id;
            PUBLISH totals AS p TO {remote.clause}
        """)
        publish(db)
        before = bag(db, totals)
        db.execute("UPDATE t SET n = -n WHERE id > 300; INSERT INTO t VALUES (NULL, 0)")
        after = bag(db, totals)
        kill_after(5)  # Among the inserts, and holding the turn in this process's lock table.
        assert remote.rows() == before
    kill_after(0)
    assert remote.rows() == after
    with splicepy.connect(tmp_path / "db", autocommit=True) as db:
        # Back to what this database last recorded as sent, which is not what the target has.
        db.execute("DELETE FROM t WHERE id IS NULL; UPDATE t SET n = id WHERE id = 400")
        assert publish(db) == 2
        assert remote.rows() == bag(db, totals)


@only(POSTGRES)
def test_two_processes_take_turns(db, tmp_path, remote):
    numbers(db, remote)
    work = "for n in range(5): db.execute(f'UPDATE t SET n = n + 1 WHERE id % 7 = {n}')"
    work += "; db.execute('PUBLISH p NOW')"
    with Peer(tmp_path / "db") as peer:
        peer.execute("PUBLISH p NOW")
        other = threading.Thread(target=peer.run, args=[work])
        other.start()
        exec(work, {"db": db})
        other.join()
        assert peer.poll() is None
    assert remote.rows() == bag(db, ALL)
    assert publish(db) == 0


def test_a_silent_destination_is_given_up_on_and_shows_no_credential(db, monkeypatch):
    db.execute("CREATE TABLE t (id int PRIMARY KEY)")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        place = f"127.0.0.1:{silent.getsockname()[1]}/shop"
        db.execute(f"PUBLISH t AS p TO 'postgresql://reports:hunter2@{place}?sslmode=disable'")
        db.execute("SET statement_timeout = 100")
        with fails_with("57014"):
            publish(db)
        db.execute("RESET statement_timeout")
        with monkeypatch.context() as patch, fails_with("08006"):
            patch.setattr(courier, "PATIENCE_SECONDS", 0)
            publish(db)
    error = error_of(db, "PUBLISH p NOW")
    assert error.sqlstate == "08001"
    assert state(db, "destination, published_at, lag, error") == (
        f"postgresql://{place} table t",
        None,
        None,
        error.message,
    )
    mistyped = error_of(db, "PUBLISH t AS q TO E'mysql://u:hunter2@h/d' 'mysql://u:hunter2@h/d'")
    running = "SELECT query FROM pg_stat_activity -- PUBLISH t AS q TO $$mysql://u:hunter2@h$$"
    assert "hunter2" not in f"{error} {mistyped} {rows(db, running)} {state(db, '*')}"


@pytest.mark.parametrize("dialect", ["mssql", "oracle"])
def test_tables_are_valid_for_databases_whose_index_needs_a_length(dialect):
    spelling = sa.make_url(f"{dialect}://").get_dialect()()
    key, moment = (remote_form(t, dialect, True)[0] for t in (types.TEXT, types.TIMESTAMPTZ))
    assert "(255" in key.compile(spelling)
    assert moment.compile(spelling) == {"mssql": "DATETIME2", "oracle": "TIMESTAMP"}[dialect]
