"""Damaged backups are refused, and a backup or restore that dies loses nothing."""

import signal
import subprocess
import sys

import pytest

import splicepy
from splicepy.errors import SqlState
from splicepy.maintenance import pieces
from splicepy.maintenance.files import owning
from splicepy.txn import Transaction
from tests.support.backups import checked_contents, contents, files, flip_a_bit, manager_of
from tests.support.errors import fails_with


@pytest.fixture
def backups(db, tmp_path):
    """A full backup and two incremental ones."""
    db.execute("CREATE TABLE t (id serial PRIMARY KEY, s text)")
    for _ in range(3):
        db.execute("INSERT INTO t (s) SELECT md5(g::text) FROM generate_series(1, 50) g")
        db.backup(tmp_path / "backups")
    return tmp_path / "backups"


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-1])


def make_newer(path):
    path.write_bytes(path.read_bytes().replace(b"splicepy backup 1", b"splicepy backup 2"))


@pytest.mark.parametrize(
    ("name", "damage", "sqlstate", "backup_notices"),
    [
        ("000001-full.gz", flip_a_bit, "XX001", False),
        ("000002-incremental.gz", cut_short, "XX001", True),
        ("000001-full.gz", lambda path: path.unlink(), "58P01", True),
        ("000003-incremental.gz", lambda path: path.unlink(), "58P01", True),
        ("splicepy-backup", flip_a_bit, "XX001", True),
        ("splicepy-backup", lambda path: path.unlink(), "58P01", True),
        ("splicepy-backup", make_newer, "55000", True),
    ],
)
def test_damage_is_refused(name, damage, sqlstate, backup_notices, backups, command, tmp_path):
    damage(backups / name)
    before = files(backups)
    status, output = command("restore", backups, tmp_path / "new")
    assert status == 1 and sqlstate in output and name in output
    assert command("check", backups)[0] == 1
    if backup_notices:
        assert command("backup", tmp_path / "db", backups)[0] == 1
    assert files(backups) == before and not (tmp_path / "new").exists()


def test_what_precedes_a_damaged_piece_is_usable_and_a_full_backup_starts_afresh(
    backups, db, command, tmp_path
):
    flip_a_bit(backups / "000003-incremental.gz")
    fault, covers, _ = command("check", backups)[1].splitlines()
    assert "000003-incremental.gz" in fault
    command("restore", backups, tmp_path / "old", "--at", covers.partition(" to ")[2])
    assert len(checked_contents(tmp_path / "old")[1]['"public"."t"']) == 100
    db.backup(backups, full=True)
    command("restore", backups, tmp_path / "new")
    assert checked_contents(tmp_path / "new") == contents(db)


def test_a_piece_of_a_newer_format_is_refused(backups, db, command, monkeypatch, tmp_path):
    monkeypatch.setattr(pieces, "FORMAT_LINE", b"splicepy backup 2\n")
    db.backup(backups)
    assert "has format 2" in command("restore", backups, tmp_path / "new")[1]
    assert not (tmp_path / "new").exists()


def test_a_target_that_is_not_empty_is_refused(backups, db, command, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "notes").write_text("keep")
    before = contents(db), files(tmp_path / "mine"), files(backups)
    for target in (tmp_path / "db", tmp_path / "mine", tmp_path / "mine" / "notes", backups):
        status, output = command("restore", backups, target)
        assert status == 1 and "55000" in output
    assert (contents(db), files(tmp_path / "mine"), files(backups)) == before


def test_one_backup_at_a_time_writes_to_a_directory(backups, db):
    with owning(backups), fails_with("55006"):
        db.backup(backups)


@pytest.mark.parametrize("existed", [False, True])
def test_a_failed_restore_leaves_nothing(existed, backups, command, monkeypatch, tmp_path):
    def fail(transaction):
        raise SqlState.DISK_FULL.error("the disk is full")

    if existed:
        (tmp_path / "new").mkdir()
    monkeypatch.setattr(Transaction, "commit", fail)
    assert "53100" in command("restore", backups, tmp_path / "new")[1]
    assert (tmp_path / "new").exists() == existed and not list((tmp_path / "new").glob("*"))


def test_a_database_that_takes_no_writes_is_still_backed_up(backups, db, command, tmp_path):
    db.execute("DELETE FROM t WHERE id > 10")
    expected = contents(db)
    manager_of(db)._store._failure = SqlState.DISK_FULL.error("the disk is full")
    assert "takes no writes" in db.backup(backups).notes[0]
    command("restore", backups, tmp_path / "new")
    assert checked_contents(tmp_path / "new") == expected


# Runs the command, and dies just before the given call of a function of `os`.
KILLED = """
import itertools, os, signal, sys
from splicepy.cli.main import main

name, fatal_call, *words = sys.argv[1:]
real, calls = getattr(os, name), itertools.count(1)

def die(*arguments):
    if next(calls) == int(fatal_call):
        os.kill(os.getpid(), signal.SIGKILL)
    return real(*arguments)

setattr(os, name, die)
main(words)
"""


def kill(function, call, *words):
    ran = subprocess.run([sys.executable, "-c", KILLED, function, str(call), *map(str, words)])
    assert ran.returncode == -signal.SIGKILL


@pytest.mark.parametrize("call", [1, 3, 4])
def test_a_killed_backup_leaves_the_earlier_ones(call, backups, db, command, tmp_path):
    earlier = contents(db)
    db.execute("SET version_retention = 0; DELETE FROM t WHERE id > 10")
    later = contents(db)
    db.close()
    kill("fsync", call, "backup", tmp_path / "db", backups)
    command("restore", backups, tmp_path / "first")
    assert checked_contents(tmp_path / "first") == (later if call == 4 else earlier)
    assert command("backup", tmp_path / "db", backups)[1].startswith("incremental")
    command("restore", backups, tmp_path / "second")
    assert checked_contents(tmp_path / "second") == later


@pytest.mark.parametrize("call", [1, 2])
def test_a_killed_first_backup_is_no_backup_and_no_obstacle(call, command, tmp_path):
    splicepy.connect(tmp_path / "db").close()
    kill("replace", call, "backup", tmp_path / "db", tmp_path / "backups")
    assert "58P01" in command("restore", tmp_path / "backups", tmp_path / "new")[1]
    assert command("backup", tmp_path / "db", tmp_path / "backups")[1].startswith("full")


@pytest.mark.parametrize("call", [1, 4])
def test_a_killed_restore_does_not_open(call, backups, db, command, tmp_path):
    kill("rename", call, "restore", backups, tmp_path / "new")
    with fails_with("55000"):
        splicepy.connect(tmp_path / "new")
    if call == 1:
        assert command("restore", backups, tmp_path / "new")[0] == 0
        assert checked_contents(tmp_path / "new") == contents(db)
