"""Several processes on one directory. Here the test's own process is mostly a guest."""

import os
import shutil
import signal
import socket
import stat
import subprocess
import sys
import threading
from contextlib import closing

import pytest

import splicepy
from splicepy.session import upkeep
from splicepy.txn.sharing import guest as guest_module
from splicepy.txn.sharing.lobby import Lobby
from tests.support.connections import in_background, rows, start_waiting
from tests.support.errors import fails_with
from tests.support.processes import Peer, owns
from tests.support.shell import splicepy as run_splicepy
from tests.support.transactions import eventually
from tests.support.wire import serving

SCHEMA = "CREATE TABLE t (id serial PRIMARY KEY, n int); INSERT INTO t (n) VALUES (10), (20)"
# Kills the owner at its next commit, just before or just after the log record is written.
DIES_COMMITTING = """
store = db._session.database.manager._store
def commit(*arguments, real=store.commit):
    if {written}:
        real(*arguments)
    os.kill(os.getpid(), signal.SIGKILL)
store.commit = commit
"""
# Has the background sweep fall just after the guests have been let go.
SWEEPS_WHILE_CLOSING = """
manager = db._session.database.manager
manager._reception.close = manager.vacuum
db.close()
"""


@pytest.fixture
def place(tmp_path):
    return tmp_path / ("long" * 30) / "db"  # Longer than a socket's address may be.


@pytest.fixture
def owner(place):
    with Peer(place) as peer:
        peer.execute(SCHEMA)
        yield peer


@pytest.fixture
def guest(owner, place):
    with closing(splicepy.connect(place, autocommit=True)) as connection:
        yield connection


@pytest.fixture
def other(guest, place):
    with closing(splicepy.connect(place, autocommit=True)) as connection:
        yield connection


def test_a_guest_can_do_what_the_owner_can(owner, guest, place, tmp_path):
    guest.execute("SET write_buffer = '64kB'")
    guest.cursor().executemany("INSERT INTO t (n) VALUES (%s)", [(n,) for n in range(5000)])
    guest.execute("CREATE INDEX ON t (n)")
    streamed = guest.execute("SELECT id FROM t")
    owner.execute("DELETE FROM t WHERE id > 2; ALTER TABLE t ADD tag text DEFAULT 'x'")
    owner.execute("SET version_retention = 0")
    guest.execute("VACUUM")
    assert len(streamed.fetchall()) == 5002
    assert rows(guest, "SELECT * FROM t ORDER BY id") == [(1, 10, "x"), (2, 20, "x")]
    assert guest.backup(tmp_path / "backups").full
    owner.execute("UPDATE t SET n = 0")
    assert not guest.backup(tmp_path / "backups").full
    assert upkeep.check(place).faults == []
    assert owns(owner.pid, place)


def test_an_import_runs_beside_the_owner(db, tmp_path):
    db.execute(SCHEMA)
    (tmp_path / "a.csv").write_text("n\n" + "1\n" * 3000)
    assert run_splicepy("import", tmp_path / "db", "t", tmp_path / "a.csv").returncode == 0
    assert rows(db, "SELECT sum(n), max(id) FROM t") == [(3030, 3002)]


def test_a_server_runs_beside_the_owner_and_outlives_it(owner, place):
    with serving(place) as server, server.connect() as client:
        client.execute("INSERT INTO t (n) VALUES (%s)", [30])
        owner.run("assert db.execute('SELECT sum(n) FROM t').fetchone() == (60,)")
        owner.die()
        assert rows(client, "DELETE FROM t WHERE n > %s RETURNING id", 20) == [(3,)]


def test_locks_are_waited_for_across_processes(owner, guest, other):
    owner.execute("BEGIN; UPDATE t SET n = n + 1")
    cancelled = start_waiting(guest, "UPDATE t SET n = 0", other)
    waits = "SELECT statement FROM splicepy.transactions WHERE waiting_for IS NOT NULL"
    assert rows(other, waits) == [("UPDATE t SET n = 0",)]
    guest.cancel()
    with fails_with("57014"):
        cancelled.result()
    granted = start_waiting(guest, "UPDATE t SET n = n * 2", other)
    owner.execute("COMMIT")
    granted.result()
    assert rows(other, "SELECT n FROM t ORDER BY id") == [(22,), (42,)]


def test_when_the_owner_dies_only_writers_fail(owner, guest, other, place):
    guest.execute("SET version_retention = 0")
    with closing(splicepy.connect(place)) as reader:
        assert rows(reader, "SELECT sum(n) FROM t") == [(30,)]
        owner.execute("UPDATE t SET n = n + 1")
        guest.execute("BEGIN; INSERT INTO t (n) VALUES (0)")
        owner.die()
        other.execute("VACUUM")
        with fails_with("40001") as caught:
            guest.commit()
        assert "again" in caught.value.hint
        assert rows(reader, "SELECT sum(n) FROM t") == [(30,)]
    assert rows(guest, "INSERT INTO t (n) VALUES (5) RETURNING id > 3") == [(True,)]
    assert rows(other, "SELECT sum(n) FROM t") == [(37,)]
    assert owns(os.getpid(), place)


def test_a_session_keeps_its_own_things_across_a_hand_over(owner, guest, place):
    owner.execute("CREATE TEMP TABLE theirs ()")
    guest.execute("CREATE TEMP TABLE ours AS SELECT 4 AS n; SET work_mem = '9MB'")
    guest.create_function("twice", lambda n: 2 * n, ["int"], "int")
    owner.die()
    assert rows(guest, "SELECT twice(n), current_setting('work_mem') FROM ours") == [(8, "9MB")]
    with Peer(place):  # Opening the database removes what dead processes left.
        pass
    temporary = "SELECT relname FROM pg_class WHERE relpersistence = 't'"
    assert rows(guest, temporary) == [("ours",)]


def test_an_advisory_lock_is_shared_and_its_loss_is_told(owner, guest):
    guest.execute("SELECT pg_advisory_lock(7)")
    owner.run("assert db.execute('SELECT pg_try_advisory_lock(7)').fetchone() == (False,)")
    owner.die()
    with fails_with("40001"):
        guest.execute("UPDATE t SET n = 0")
    assert rows(guest, "SELECT sum(n) FROM t") == [(30,)]


def test_a_transaction_that_only_locked_rows_is_told_of_their_loss(owner, guest):
    guest.execute("BEGIN; SELECT * FROM t FOR UPDATE")
    owner.die()
    with fails_with("40001"):
        guest.commit()


@pytest.mark.parametrize("written", [True, False])
def test_a_commit_whose_reply_was_lost_is_looked_up_in_the_log(owner, guest, written):
    guest.execute("BEGIN; UPDATE t SET n = n + 1")
    owner.run(DIES_COMMITTING.format(written=written))
    if written:
        guest.commit()
    else:
        with fails_with("40001"):
            guest.commit()
    assert rows(guest, "SELECT sum(n) FROM t") == [(32 if written else 30,)]


def test_a_stopped_owner_is_given_up_on_and_its_commit_is_in_doubt(owner, place, monkeypatch):
    monkeypatch.setattr(guest_module, "ANSWER_SECONDS", 0.5)
    with closing(splicepy.connect(place)) as guest:
        guest.execute("UPDATE t SET n = n + 1")
        owner.send_signal(signal.SIGSTOP)
        os.waitpid(owner.pid, os.WUNTRACED)
        with fails_with("08007"):
            guest.commit()
        with fails_with("08006"):
            guest.execute("SELECT 1")
        guest.rollback()
        owner.die()
        assert rows(guest, "SELECT sum(n) FROM t") == [(30,)]


def test_a_closing_owner_lets_a_transaction_finish(owner, guest, other, place):
    guest.execute("BEGIN; INSERT INTO t (n) VALUES (30)")
    owner.run("import threading; reception = db._session.database.manager._reception")
    owner.run("threading.Thread(target=db.close).start()\nwhile not reception.draining: pass")
    later = in_background(other, "INSERT INTO t (n) VALUES (40)")
    guest.commit()
    later.result()
    assert rows(guest, "SELECT * FROM t ORDER BY id") == [(1, 10), (2, 20), (3, 30), (4, 40)]
    assert owns(os.getpid(), place)


def test_a_closing_owner_reclaims_nothing_that_its_guests_need(owner, guest):
    guest.execute("SET version_retention = 0")
    guest.execute("BEGIN; SELECT * FROM t")
    owner.execute("UPDATE t SET n = 0")
    owner.run(SWEEPS_WHILE_CLOSING)
    assert rows(guest, "SELECT sum(n) FROM t") == [(30,)]


def test_a_stopped_guest_blocks_no_reader_and_a_dead_one_nobody(db, tmp_path):
    db.execute(f"{SCHEMA}; SET version_retention = 0")
    [(before,)] = db.execute("SELECT clock_timestamp()")
    with Peer(tmp_path / "db") as guest:
        guest.execute("BEGIN; UPDATE t SET n = 0 WHERE id = 1")
        guest.send_signal(signal.SIGSTOP)
        db.execute("UPDATE t SET n = 21 WHERE id = 2")
        assert rows(db, "SELECT sum(n) FROM t") == [(31,)]
        with fails_with("55P03"):
            db.execute("SELECT * FROM t FOR UPDATE NOWAIT")
    assert rows(db, "UPDATE t SET n = n + 1 WHERE id = 1 RETURNING n") == [(11,)]
    eventually(lambda: not db._session.database.manager._reception.attachments())
    db.execute("VACUUM")
    with fails_with("72000"):
        db.execute("SELECT * FROM t AS OF SYSTEM TIME %s", [before])


def test_a_directory_that_was_removed_is_not_made_again(owner, guest, place):
    shutil.rmtree(place)
    owner.die()
    with fails_with("55006"):
        guest.execute("SELECT * FROM t")
    assert not place.exists()


FORKS = """
import os, signal, sys, splicepy
inherited = splicepy.connect(sys.argv[1], autocommit=True)
inherited.execute("INSERT INTO t (n) VALUES (1)")
reader, writer = os.pipe()
if os.fork():
    os.read(reader, 1)
    os.kill(os.getpid(), signal.SIGKILL)
signal.alarm(60)
try:
    inherited.execute("SELECT * FROM t")
except splicepy.Error as error:
    print(error.sqlstate)
with splicepy.connect(sys.argv[1], autocommit=True) as own:
    own.execute("INSERT INTO t (n) VALUES (2)")
    parent = os.getppid()
    os.write(writer, b"!")
    while os.getppid() == parent:
        pass
    own.execute("INSERT INTO t (n) VALUES (3)")
    print(*own.execute("SELECT sum(n) FROM t").fetchone())
with splicepy.connect(":memory:") as another:
    print(*another.execute("SELECT 'memory'").fetchone())
"""


@pytest.mark.parametrize("parent_owns", [True, False])
def test_a_forked_child_connects_anew_and_outlives_its_parent(owner, place, parent_owns):
    if parent_owns:
        owner.run("db.close()")
    done = subprocess.run([sys.executable, "-c", FORKS, place], capture_output=True, text=True)
    assert (done.stdout.split(), done.stderr) == (["55006", "36", "memory"], "")


@pytest.mark.parametrize(("store", "lobby"), [(0o755, 0o700), (0o775, 0o770), (0o777, 0o777)])
def test_only_those_who_may_write_the_files_may_reach_the_socket(tmp_path, store, lobby):
    splicepy.connect(tmp_path).close()
    (tmp_path / "store").chmod(store)
    with splicepy.connect(tmp_path):
        assert stat.S_IMODE(Lobby(tmp_path).path.stat().st_mode) == lobby


def test_a_message_that_is_not_understood_ends_nothing(db, tmp_path):
    with socket.socket(socket.AF_UNIX) as peer, Lobby(tmp_path / "db").address() as address:
        peer.connect(address)
        peer.sendall((8).to_bytes(8) + b"nonsense")
        assert b"08P01" in peer.recv(1000)
    assert rows(db, "SELECT 1") == [(1,)]


def test_closing_leaves_nothing_behind(tmp_path):
    before = set(threading.enumerate())
    with splicepy.connect(tmp_path), Peer(tmp_path) as guest:
        guest.run("db.close()")
    eventually(lambda: set(threading.enumerate()) <= before)
    assert not Lobby(tmp_path).path.exists()
