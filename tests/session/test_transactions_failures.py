"""Full disks, failed syncs, damaged files and interrupts, as a user of SQL meets them."""

import inspect
import itertools
import random
import shutil
import subprocess
import sys
from contextlib import closing

import pytest

import splicepy
from splicepy.storage.rocks import RocksStore
from tests.stress.crowd import assert_check_is_clean
from tests.support import connections
from tests.support.connections import in_background, rows
from tests.support.errors import fails_with
from tests.support.processes import copy_database

connect = connections.connect

FILLER = """
import os, pathlib, resource, sys
import splicepy

root, limit, batch, buffer = pathlib.Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]), sys.argv[4]
db = splicepy.connect(root / "db", autocommit=True)
db.execute(f"CREATE TABLE heap (id int PRIMARY KEY, junk bytea); SET write_buffer = '{buffer}'")
_, ceiling = resource.getrlimit(resource.RLIMIT_FSIZE)
if limit == "file size":
    resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, ceiling))
else:
    (root / "ballast").write_bytes(bytes(20 << 20))
acknowledged = 0
try:
    while acknowledged < 100_000:
        new = [(acknowledged + n, os.urandom(5000)) for n in range(batch)]
        db.cursor().executemany("INSERT INTO heap VALUES (%s, %s)", new)
        acknowledged += batch
except splicepy.Error as error:
    print(error.sqlstate)
count = "SELECT count(junk) FROM heap"
print(db.execute(count).fetchone()[0] - acknowledged)
db.close()
resource.setrlimit(resource.RLIMIT_FSIZE, (ceiling, ceiling))
(root / "ballast").unlink(missing_ok=True)
db = splicepy.connect(root / "db", autocommit=True)
print(db.execute(count).fetchone()[0] - acknowledged in (0, batch))
print(db.execute("INSERT INTO heap VALUES (-1, '')").rowcount)
"""


def on_a_small_disk(directory):
    """A command's prefix that mounts 24 MB there, for that command alone."""
    mount = 'mount -t tmpfs -o size=24m tmpfs "$0" && exec "$@"'
    prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, directory]
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"]).returncode:
        pytest.skip("this system does not let a process mount a private tmpfs")
    return prefix


@pytest.mark.parametrize("limit", ["file size", "small disk"])
@pytest.mark.parametrize(("batch", "buffer"), [("3", "64MB"), ("300", "1MB")])
def test_a_full_disk_fails_the_commit_and_loses_nothing(tmp_path, limit, batch, buffer):
    prefix = on_a_small_disk(tmp_path) if limit == "small disk" else []
    command = [*prefix, sys.executable, "-c", FILLER, tmp_path, limit, batch, buffer]
    child = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert child.stdout.split() == ["53100", "0", "True", "1"], child.stderr


@pytest.fixture
def db(connect):
    connection = connect()
    connection.execute("CREATE TABLE pairs (id int PRIMARY KEY, n int); CREATE INDEX ON pairs (n)")
    connection.execute("INSERT INTO pairs VALUES (1, 0), (2, 0)")
    return connection


def fail_next_sync(monkeypatch, error):
    """Have the next commit's sync raise, once its write is made."""
    fill_slot = RocksStore._fill_slot

    def fill_and_fail(store, slot, batch, sync):
        monkeypatch.undo()
        fill_slot(store, slot, batch, False)
        raise error

    monkeypatch.setattr(RocksStore, "_fill_slot", fill_and_fail)


def test_after_a_failed_sync_reads_go_on_and_no_write_is_acknowledged(db, connect, monkeypatch):
    fail_next_sync(monkeypatch, Exception("IO error: While fdatasync: Input/output error"))
    for write in (
        "UPDATE pairs SET n = 1",
        "BEGIN; DELETE FROM pairs; COMMIT",
        "SET synchronous_commit = off; INSERT INTO pairs VALUES (3, 3)",
        "CREATE TABLE more (n int)",
        "VACUUM",
    ):
        with fails_with("58030"):
            db.execute(write)
        assert rows(db, "SELECT n FROM pairs") == [(0,), (0,)]
    db.close()
    db = connect()
    db.execute("UPDATE pairs SET n = n + 10")
    assert rows(db, "SELECT n FROM pairs") in ([(10,), (10,)], [(11,), (11,)])


def test_what_a_signal_handler_raises_in_a_sync_is_not_a_failed_disk(db, monkeypatch):
    fail_next_sync(monkeypatch, TimeoutError("the program's own alarm"))
    with pytest.raises(splicepy.Error, match="own alarm"):
        db.execute("UPDATE pairs SET n = 1")
    db.execute("UPDATE pairs SET n = n + 10")
    assert rows(db, "SELECT n FROM pairs") == [(11,), (11,)]


def test_damage_to_any_file_gives_an_error_or_the_right_answer(db, tmp_path):
    db.execute("INSERT INTO pairs SELECT n, n * 7919 % 3001 FROM generate_series(3, 3000) n")
    db.execute("VACUUM")
    db.execute("DELETE FROM pairs WHERE id % 7 = 0")
    queries = ["SELECT * FROM pairs ORDER BY id", "SELECT n FROM pairs WHERE n < 50 ORDER BY n"]
    answers = [rows(db, query) for query in queries]
    copy_database(tmp_path / "db", tmp_path / "crashed")  # Its last commit is only in the log.
    db.close()
    chance, refusals = random.Random(0), 0
    for original in (tmp_path / "db", tmp_path / "crashed"):
        files = [path for path in sorted(original.rglob("*")) if path.is_file()]
        for path, damage in itertools.product(files, ["flip", "flip", "cut", "remove"]):
            if content := bytearray(path.read_bytes()):
                copy = shutil.copytree(original, tmp_path / "copy")
                damaged, place = copy / path.relative_to(original), chance.randrange(len(content))
                content[place] ^= 0x10
                damaged.write_bytes(content[: place if damage == "cut" else None])
                if damage == "remove":
                    damaged.unlink()
                try:
                    with closing(splicepy.connect(copy)) as connection:
                        assert [rows(connection, query) for query in queries] == answers, damaged
                except splicepy.Error as error:
                    assert error.sqlstate in ("XX001", "55000", "58030"), (damaged, error)
                    refusals += 1
                shutil.rmtree(copy)
    assert refusals > 10


# An interrupt that falls in a finalizer is only reported.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize(("explicit", "buffer"), [(False, "64MB"), (True, "1kB")])
def test_an_interrupt_anywhere_leaves_all_or_nothing_and_no_lock(
    db, connect, tmp_path, explicit, buffer
):
    def work():
        if explicit:
            db.execute("BEGIN")
        db.execute(
            "UPDATE pairs SET n = n + 1 WHERE id = 1; UPDATE pairs SET n = n + 1 WHERE id = 2"
        )
        db.commit()

    def interrupt(frame, event, argument):
        # Python runs signal handlers on entering a function and on returning from a built-in.
        in_generator = frame.f_code.co_flags & inspect.CO_GENERATOR
        if event in ("call", "c_return") and not in_generator and next(countdown) == 0:
            raise KeyboardInterrupt

    other = connect()
    other.execute("SET conflict_mode = fail; SET synchronous_commit = off")
    db.execute(f"SET write_buffer = '{buffer}'; SET synchronous_commit = off")
    work()
    for point in itertools.count():
        countdown = itertools.count(point, -1)
        try:
            sys.setprofile(interrupt)
            work()
        except KeyboardInterrupt:
            # Checked while the traceback lives, as it does at Python's prompt.
            db.rollback()
            first, second = (rows(other, "SELECT n FROM pairs WHERE id = %s", n) for n in (1, 2))
            assert first == second, point
            # In another thread, since mutexes are re-entrant.
            in_background(other, "UPDATE pairs SET n = n WHERE id = 1").result(30)
        finally:
            sys.setprofile(None)
        if next(countdown) >= 0:
            break
    assert point > 100
    assert_check_is_clean(tmp_path / "db")
