"""Golden bytes. Changing any of them needs a new backup format."""

import gzip
import hashlib
import json
from decimal import Decimal
from pathlib import Path

import splicepy
from splicepy.maintenance.backup import back_up
from splicepy.storage.codec import KEY_FORMAT, ROW_FORMAT
from splicepy.storage.rocks import RocksStore
from splicepy.txn import Control
from splicepy.txn.embedded import EmbeddedManager
from tests.support.transactions import commit_rows

START = 1_700_000_000_000_000
# Each piece's messages: the retention and the counters, and then the writes.
GOLDEN = {
    "000001-full.gz": (
        "00000013 92 cb40ac200000000000 91 94 cd4e20 a132 00 90"
        "00000019 94 cf00060a24181e4000 03 92c40161c40162 92c40131c40132"
    ),
    "000002-incremental.gz": (
        "00000018 92 cb40ac200000000000 91 94 cd4e20 a22d37 01 92a132a132"
        "00000012 94 cf00060a24181e4001 03 91c40161 91c400"
    ),
}


def test_every_byte_of_a_small_backup(tmp_path):
    backups, now = tmp_path / "backups", [START]
    manager = EmbeddedManager(RocksStore(tmp_path / "db"), lambda: now[0])
    commit_rows(manager, {b"a": b"1", b"b": b"2"})
    manager.counters.take(20000)
    back_up(manager, Control(0), backups, False, 1)
    now[0] += 1
    commit_rows(manager, {b"a": None})
    manager.counters.set(20000, -7)
    now[0] += 1
    back_up(manager, Control(0), backups, False, 1)
    manager.close()

    stored = {path.name: path.read_bytes() for path in backups.iterdir()}
    format_line, checksum, body = stored.pop("splicepy-backup").split(b"\n", 2)
    assert {name: gzip.decompress(data) for name, data in stored.items()} == {
        name: b"splicepy backup 1\n" + bytes.fromhex(text) for name, text in GOLDEN.items()
    }
    assert format_line == b"splicepy backup 1"
    assert checksum.decode() == f"sha256 {hashlib.sha256(body).hexdigest()}"
    listed = [
        {"number": 1, "full": True, "unix_microseconds": START, "slot": 1},
        {"number": 2, "full": False, "unix_microseconds": START + 2, "slot": 2},
    ]
    for piece, name, mark in zip(listed, GOLDEN, [f"2@{START}", f"4@{START + 1}"], strict=True):
        data = stored[name]
        piece.update(mark=mark, size_bytes=len(data), sha256=hashlib.sha256(data).hexdigest())
    assert json.loads(body) == {"database": manager.feed.identity.hex(), "pieces": listed}


def test_the_format_covers_the_encodings_inside_it():
    assert (KEY_FORMAT, ROW_FORMAT) == (1, 1)


def test_a_backup_that_format_1_wrote_is_restored(command, tmp_path):
    assert command("restore", Path(__file__).parent / "format_1", tmp_path / "db")[0] == 0
    assert command("check", tmp_path / "db") == (0, "ok: 1 table, 1 row, 1 index, 1 entry\n")
    with splicepy.connect(tmp_path / "db") as db:
        db.execute("INSERT INTO t (s) VALUES ('c')")
        rows = db.execute("SELECT * FROM t ORDER BY id").fetchall()
        assert rows == [(1, "a", Decimal("1.50")), (3, "c", None)]
        assert db.execute("SELECT * FROM v ORDER BY 1").fetchall() == [("A",), ("C",)]
