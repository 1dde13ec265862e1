"""The commands work while another process has the database open."""

import json
import os
import subprocess
import sys
import threading
import time

import pytest

import splicepy
from splicepy.errors import Error
from splicepy.session import listener, upkeep
from tests.support.backups import checked_contents, contents, manager_of
from tests.support.transactions import eventually

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the listener needs Linux")


def start(*words, cwd=None):
    return subprocess.Popen(
        [sys.executable, "-m", "splicepy", *map(str, words)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        cwd=cwd,
    )


def finish(process):
    output = process.communicate(timeout=60)[0]
    return process.returncode, output


def test_the_owner_does_the_work(command, tmp_path):
    target = tmp_path / ("long" * 40) / "db"
    with splicepy.connect(target, autocommit=True) as db:
        db.execute("CREATE TABLE t AS SELECT 1 AS n")
        assert finish(start("check", target)) == (0, "ok: 1 table, 1 row, 0 indexes, 0 entries\n")
        assert finish(start("backup", target, "backups", cwd=tmp_path))[0] == 0
        assert [each.name for each in manager_of(db).feed.followers()] == [f"{tmp_path}/backups"]
        status, output = finish(start("backup", target, tmp_path))
        assert status == 1 and "55000" in output and "HINT" in output
        command("restore", tmp_path / "backups", tmp_path / "new")
        assert checked_contents(tmp_path / "new") == contents(db)


@pytest.fixture
def endless_check(monkeypatch):
    """Makes this process's checks run until cancelled. Gives the events of start and end."""
    started, cancelled = threading.Event(), threading.Event()

    def check_database(manager, control, environment):
        started.set()
        try:
            while True:
                control.check()
                time.sleep(0.005)
        except Error:
            cancelled.set()
            raise

    monkeypatch.setattr(upkeep, "check_database", check_database)
    return started, cancelled


def test_work_stops_when_its_sender_dies(db, endless_check, tmp_path):
    started, cancelled = endless_check
    sender = start("check", tmp_path / "db")
    assert started.wait(30)
    sender.kill()
    finish(sender)
    assert cancelled.wait(30)


def test_the_sender_takes_over_when_the_owner_closes(db, endless_check, tmp_path):
    started, cancelled = endless_check
    sender = start("check", tmp_path / "db")
    assert started.wait(30)
    db.close()
    assert cancelled.is_set()
    assert finish(sender) == (0, "ok: 0 tables, 0 rows, 0 indexes, 0 entries\n")


@pytest.mark.parametrize("line", [b"nonsense", b"\xff", b'{"type": "vacuum"}'])
def test_a_request_that_is_not_understood_gets_an_error(line, db, tmp_path):
    assert json.loads(listener.ask(tmp_path / "db", line))["failure"]["sqlstate"] == "0A000"


def test_another_user_is_neither_answered_nor_asked(db, endless_check, monkeypatch, tmp_path):
    stranger, real = os.geteuid() + 1, listener._user_of

    def as_the_owner_sees(peer):
        return real(peer) if threading.current_thread() is threading.main_thread() else stranger

    monkeypatch.setattr(listener, "_user_of", as_the_owner_sees)
    assert listener.ask(tmp_path / "db", b'{"type": "check"}') is None
    monkeypatch.setattr(listener, "_user_of", lambda peer: stranger)
    with pytest.raises(Error, match="another user"):
        listener.ask(tmp_path / "db", b'{"type": "check"}')
    assert not endless_check[0].is_set()


FORKS_AND_REOPENS = """
import os, sys, splicepy
db = splicepy.connect(sys.argv[1])
reader, writer = os.pipe()
if os.fork() == 0:
    os.write(writer, b"!")
    sys.stdin.read()
    os._exit(0)
os.read(reader, 1)
db.close()
db = splicepy.connect(sys.argv[1])
print("open", flush=True)
sys.stdin.read()
os.wait()
"""


def test_a_forked_child_does_not_keep_the_socket(command, tmp_path):
    words = [sys.executable, "-c", FORKS_AND_REOPENS, tmp_path / "db"]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as owner:
        assert owner.stdout.readline() == b"open\n"
        assert command("check", tmp_path / "db")[0] == 0


def test_closing_ends_the_listener(tmp_path):
    before = set(threading.enumerate())
    with splicepy.connect(tmp_path / "db"):
        assert listener.ask(tmp_path / "db", b'{"type": "check"}')
    eventually(lambda: set(threading.enumerate()) <= before)
    assert listener.ask(tmp_path / "db", b'{"type": "check"}') is None
