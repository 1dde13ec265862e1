"""Transactions through the DB-API: its helpers, cancelling, idling, and concurrent index builds."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import splicepy
from splicepy.session import concurrent_index
from splicepy.session.host import SessionHost
from tests.stress.crowd import LEVELS, MODES, assert_check_is_clean
from tests.support import connections
from tests.support.connections import in_background, rows, start_waiting
from tests.support.errors import fails_with
from tests.support.transactions import eventually

connect = connections.connect


@pytest.fixture
def db(connect):
    connection = connect()
    connection.execute("CREATE TABLE jars (id int PRIMARY KEY, beans int)")
    connection.execute("INSERT INTO jars VALUES (1, 0), (2, 0)")
    return connection


def beans(connection):
    return [count for (count,) in connection.execute("SELECT beans FROM jars ORDER BY id")]


def add(connection, jar, count):
    connection.execute("UPDATE jars SET beans = beans + %s WHERE id = %s", (count, jar))


@pytest.mark.parametrize("autocommit", [True, False])
def test_transaction_blocks_nest_as_savepoints(db, connect, autocommit):
    ann = connect(autocommit)
    with ann.transaction():
        add(ann, 1, 1)
        with pytest.raises(KeyError), ann.transaction():
            add(ann, 1, 10)
            raise KeyError
        with fails_with("23505"), ann.transaction():
            ann.execute("INSERT INTO jars VALUES (3, 0), (1, 0)")
        with ann.transaction():
            add(ann, 2, 1)
        assert beans(db) == [0, 0]
    assert beans(db) == [1, 1]
    with pytest.raises(KeyError), ann.transaction():
        add(ann, 1, 10)
        raise KeyError
    assert beans(ann) == [1, 1]


def test_a_block_that_swallowed_an_error_does_not_seem_to_commit(db):
    with fails_with("25P02"), db.transaction():
        add(db, 1, 1)
        with fails_with("22012"):
            db.execute("SELECT 1 / 0")
    assert beans(db) == [0, 0]


@pytest.mark.parametrize("mode", MODES)
def test_run_transaction_starts_over_after_a_conflict(db, connect, mode):
    ann, seen = connect(autocommit=False), []
    ann.execute(f"SET conflict_mode = {mode}")
    ann.commit()

    def double(connection):
        seen.append(beans(connection)[0])
        connection.execute("INSERT INTO jars VALUES (3, 5)")
        if len(seen) < 3:
            add(db, 1, 1)
        add(connection, 1, seen[-1])
        return "done"

    assert ann.run_transaction(double) == "done"
    assert (seen, beans(db)) == ([0, 1, 2], [4, 0, 5])


def test_run_transaction_gives_up_and_retries_only_conflicts(db, connect):
    ann, calls = connect(), []

    def lose(connection):
        calls.append(beans(connection))
        add(db, 1, 1)
        add(connection, 1, 100)

    def repeat_a_key(connection):
        calls.append(beans(connection))
        connection.execute("INSERT INTO jars VALUES (1)")

    with fails_with("40001"):
        ann.run_transaction(lose, attempts=3)
    with fails_with("23505"):
        ann.run_transaction(repeat_a_key)
    assert (len(calls), beans(ann)) == (4, [3, 0])
    with fails_with("25001"), ann.transaction():
        ann.run_transaction(lose)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("level", LEVELS)
def test_retried_transactions_that_deadlock_all_get_through(db, connect, level, mode):
    def work(connection, order):
        connection.execute(f"SET conflict_mode = {mode}")
        connection.execute(f"SET default_transaction_isolation = '{level}'")
        for _ in range(15):
            connection.run_transaction(lambda c: [add(c, jar, 1) for jar in order], attempts=200)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, [connect() for _ in range(4)], [(1, 2), (2, 1)] * 2))
    assert beans(db) == [60, 60]


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE jars SET beans = 9",
        "SELECT pg_sleep(600)",
        "INSERT INTO jars SELECT n, 0 FROM generate_series(3, 2000000000) n",
        "CREATE INDEX CONCURRENTLY ON jars (beans)",
    ],
)
def test_cancel_stops_the_running_statement_and_no_later_one(db, connect, statement):
    ann, bob = connect(), connect()
    ann.execute("BEGIN")
    add(ann, 2, 1)
    running = in_background(bob, statement)
    eventually(
        lambda: rows(db, "SELECT 1 FROM splicepy.transactions WHERE statement = %s", statement)
    )
    bob.cancel()
    with fails_with("57014"):
        running.result(30)
    ann.commit()
    bob.cancel()
    add(bob, 1, 1)
    assert (beans(bob), rows(db, "SELECT * FROM splicepy.locks")) == ([1, 1], [])


@pytest.mark.parametrize("next_step", ["commit", "statement", "rollback"])
def test_an_idle_transaction_is_rolled_back_and_told_so(db, connect, next_step):
    ann = connect()
    ann.execute("BEGIN")
    add(ann, 1, 10)
    ann.execute("SET idle_in_transaction_session_timeout = '20ms'")
    add(db, 1, 1)  # Waits until ann's lock is taken from her.
    if next_step != "rollback":
        with fails_with("25P03"):
            ann.commit() if next_step == "commit" else add(ann, 2, 10)
    ann.rollback()
    assert beans(ann) == [1, 0]


def test_a_running_statement_is_not_idle(db):
    db.execute(
        "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '10ms'; UPDATE jars SET beans = 1;"
        " SELECT pg_sleep(0.05); COMMIT"
    )
    assert beans(db) == [1, 1]


def test_a_statement_that_keeps_meeting_new_rows_gets_through(db, connect, monkeypatch):
    ann, bob, rival, newest = connect(), connect(), connect(), [2]
    rival.execute("SET conflict_mode = fail")
    db.execute("INSERT INTO jars VALUES (-1, 0)")
    bob.execute("BEGIN; UPDATE jars SET beans = 7 WHERE id = -1")

    def overtake(host, seconds):
        """In the midst of each run, change a row that it has yet to reach, and add the next."""
        with suppress(splicepy.OperationalError):
            add(rival, newest[-1], 1)
            rival.execute("INSERT INTO jars VALUES (%s, 0)", (newest[-1] + 1,))
            newest.append(newest[-1] + 1)

    monkeypatch.setattr(SessionHost, "sleep", overtake)
    ann.execute("SET statement_timeout = '30s'; BEGIN ISOLATION LEVEL READ COMMITTED")
    ann.execute("UPDATE jars SET beans = 100 WHERE id > 0 AND (id > 1 OR pg_sleep(id) IS NOT NULL)")
    add(bob, -1, 1)  # A lock that was held already is left to its holder.
    bob.commit()
    ann.commit()
    assert len(newest) > 2
    assert beans(db) == [8] + [100] * newest[-1]
    rival.execute("INSERT INTO jars VALUES (0, 0)")


@pytest.fixture
def midway(db, monkeypatch):
    """Give 1,200 jars distinct counts, and take a function to call once 500 are indexed."""
    db.execute("TRUNCATE jars; INSERT INTO jars SELECT n, n FROM generate_series(1, 1200) n")
    fill_batch, actions = concurrent_index._fill_batch, []

    def fill_after_action(table, index, start, run, catalog):
        if start and actions:
            actions.pop()()  # The batch has its snapshot, so it must notice that it is stale.
        return fill_batch(table, index, start, run, catalog)

    monkeypatch.setattr(concurrent_index, "_fill_batch", fill_after_action)
    return actions.append


@pytest.mark.parametrize("kind", ["INDEX", "UNIQUE INDEX"])
@pytest.mark.parametrize(
    "change",
    [
        "UPDATE jars SET beans = -beans WHERE id % 2 = 1",
        "UPDATE jars SET id = -id WHERE id > 400",
        "UPDATE jars SET id = id + 5000 WHERE id < 600",
        "DELETE FROM jars WHERE id % 3 = 0; INSERT INTO jars VALUES (0, 900), (2000, 3)",
        "INSERT INTO jars VALUES (0, 900); DELETE FROM jars WHERE id = 900",
        "TRUNCATE jars; INSERT INTO jars VALUES (7, 7)",
        "ALTER TABLE jars ADD COLUMN lid serial",
    ],
)
def test_writers_go_on_while_an_index_is_built(db, connect, midway, tmp_path, kind, change):
    expected = []

    @midway
    def meddle():
        db.execute(change)
        expected.extend(rows(db, "SELECT beans FROM jars"))

    connect().execute(f"CREATE {kind} CONCURRENTLY by_beans ON jars (beans)")
    db.execute("SET enable_seqscan = off")
    query = "SELECT beans FROM jars WHERE beans > -9999"
    assert "by_beans" in str(rows(db, f"EXPLAIN {query}"))
    assert sorted(rows(db, query)) == sorted(expected)
    assert_check_is_clean(tmp_path / "db")


@pytest.mark.parametrize(
    ("change", "sqlstate"),
    [
        ("INSERT INTO jars VALUES (0, 900)", "23505"),
        ("DROP TABLE jars; CREATE TABLE jars (id int, beans int)", "42704"),
        ("DROP INDEX by_beans", "42704"),
    ],
)
def test_a_build_that_fails_midway_leaves_no_index(db, connect, midway, change, sqlstate):
    midway(lambda: db.execute(change))
    with fails_with(sqlstate):
        connect().execute("CREATE UNIQUE INDEX CONCURRENTLY by_beans ON jars (beans)")
    db.execute("INSERT INTO jars VALUES (-1, 1), (-2, 1); CREATE INDEX by_beans ON jars (id)")


def test_an_unfinished_index_refuses_duplicates_but_is_not_read(db, connect, midway):
    def meddle():
        with fails_with("23505"):
            db.execute("INSERT INTO jars VALUES (0, 5)")
        db.execute("SET enable_seqscan = off")
        assert rows(db, "SELECT id FROM jars WHERE beans = 900") == [(900,)]

    midway(meddle)
    connect().execute("CREATE UNIQUE INDEX CONCURRENTLY ON jars (beans)")


def test_a_build_that_is_stopped_behind_a_writer_does_not_wait_for_it(db, connect, midway):
    ann, bob = connect(), connect()
    midway(lambda: ann.execute("BEGIN; UPDATE jars SET beans = 0 WHERE id = 900"))
    building = start_waiting(bob, "CREATE INDEX CONCURRENTLY by_beans ON jars (beans)", db)
    bob.cancel()
    try:
        with fails_with("57014"):
            building.result(20)
    finally:
        ann.commit()
    db.execute("SET enable_seqscan = off")
    assert rows(db, "SELECT id FROM jars WHERE beans = 1000") == [(1000,)]
    db.execute("DROP INDEX by_beans")
