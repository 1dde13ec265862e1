"""Rounds that nobody asks for."""

import socket
import threading

import pytest

import splicepy
from splicepy.maintenance.restore import restore
from splicepy.publishing.status import Schedule
from splicepy.session import background, upkeep
from splicepy.txn import Control
from tests.support.backups import manager_of
from tests.support.external import error_of
from tests.support.processes import Peer
from tests.support.publishing import bag, only, publish, state
from tests.support.wire import eventually


@pytest.fixture(autouse=True)
def quick_ticks(monkeypatch):
    monkeypatch.setattr(background, "TICK_SECONDS", 0.02)


def is_due_in(db, minutes):
    manager, catalog = manager_of(db), db._session.catalog()
    schedule = Schedule(manager, catalog, manager.read_view(Control(0)))
    schedule.now += minutes * 60_000_000
    return schedule.is_due(catalog.transfers[0])


def test_when_a_round_is_due(monkeypatch, db, tmp_path):
    monkeypatch.setattr(background, "CHORES", {})
    db.execute("CREATE TABLE t (id int PRIMARY KEY)")
    db.execute(f"PUBLISH t AS p TO '{tmp_path}/later/t.csv' EVERY INTERVAL '5 minutes'")
    assert is_due_in(db, 0)
    error_of(db, "PUBLISH p NOW")
    assert [is_due_in(db, minutes) for minutes in (0, 1)] == [False, True]
    (tmp_path / "later").mkdir()
    publish(db)
    assert [is_due_in(db, minutes) for minutes in (5, 10)] == [False, True]
    db.execute("INSERT INTO t VALUES (1)")
    assert [is_due_in(db, minutes) for minutes in (2, 5)] == [False, True]
    upkeep.backup(tmp_path / "db", tmp_path / "backup")
    restore(tmp_path / "backup", tmp_path / "copy")
    with splicepy.connect(tmp_path / "copy", autocommit=True) as copy:
        assert not is_due_in(copy, 60)
        publish(copy)
        assert is_due_in(copy, 60)


@only("sqlite")
def test_a_dead_destination_holds_up_neither_other_work_nor_closing(tmp_path, remote):
    (names := tmp_path / "names.csv").write_text("id,name\n1,ann\n")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        with splicepy.connect(tmp_path / "db", autocommit=True) as db:
            db.execute(f"""
                CREATE FOREIGN TABLE f LOCATION '{names}';
                CREATE TABLE shop (id int PRIMARY KEY, name text);
                CREATE TABLE sale AS SELECT 1 AS id, 5 AS n;
                CREATE CONTINUOUS AGGREGATE totals AS
                    SELECT name, sum(n) FROM sale JOIN shop USING (id) GROUP BY name;
                PUBLISH totals AS dead TO 'mysql://u@127.0.0.1:{silent.getsockname()[1]}/d'
                    EVERY '10ms'
            """)
            waiting, _ = silent.accept()
            db.execute(f"PUBLISH totals AS p TO {remote.clause} EVERY '10ms'")
            db.execute("SYNC shop AS s FROM f EVERY '10ms'")
            eventually(lambda: state(db, "rows_written") == (1,))
            assert remote.rows() == bag(db, "TABLE totals") == {("ann", 5): 1}
            (tmp_path / "next.csv").write_text("id,name\n1,bo\n")
            (tmp_path / "next.csv").replace(names)
            eventually(lambda: remote.rows() == {("bo", 5): 1})
            assert state(db, "attempted_at", name="dead") == (None,)
        assert "splicepy-errand" not in {each.name for each in threading.enumerate()}
        waiting.close()


def test_what_another_process_declares_is_taken_up(db, tmp_path):
    db._session.database.background.keep_watch()  # As a server does.
    with Peer(tmp_path / "db") as peer:
        peer.run("from splicepy.session import background; background.CHORES.clear()")
        peer.execute("CREATE TABLE t AS SELECT 1 AS n")
        peer.execute(f"PUBLISH t AS p TO '{tmp_path}/t.csv' EVERY '1 hour'")
    eventually((tmp_path / "t.csv").exists)
    assert (tmp_path / "t.csv").read_text() == "n\n1\n"


def test_a_round_that_got_no_thread_is_tried_again(db, tmp_path, monkeypatch):
    def start(thread, real=threading.Thread.start):
        if thread.name == "splicepy-errand" and not refused:
            refused.append(thread)
            raise RuntimeError("can't start new thread")
        real(thread)

    refused = []
    monkeypatch.setattr(threading.Thread, "start", start)
    db.execute("CREATE TABLE t AS SELECT 1 AS n")
    db.execute(f"PUBLISH t AS p TO '{tmp_path}/t.csv' EVERY '1 hour'")
    eventually((tmp_path / "t.csv").exists)
    assert refused
