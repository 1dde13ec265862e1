"""Golden bytes. Changing any of them needs a new format version."""

import pytest
from rocksdict import AccessType, Options, Rdict

from splicepy.storage.contract import Put
from splicepy.txn import records
from splicepy.txn.records import (
    Change,
    CounterState,
    Flush,
    LogRecord,
    Progress,
    Retention,
    Storage,
)
from tests.support.errors import fails_with
from tests.support.transactions import begin

GOLDEN_RECORDS = [
    (
        LogRecord(6, 1000, [Change(20, [b"k"], [(b"a", b"")])], [5], [21]),
        "01 95 06 cd03e8 91 93 14 91c4016b 9192c40161c400 9105 9115",
    ),
    (Flush(5, 20, b"a", b"z\0"), "01 94 05 14 c40161 c4027a00"),
    (Storage(16384), "01 91 cd4000"),
    (CounterState("-12"), "01 91 a32d3132"),
    (Retention(3600.0), "01 91 cb40ac200000000000"),
    (Progress(9, 7, 20, b"k"), "01 94 09 07 14 c4016b"),
]


@pytest.mark.parametrize(("record", "stored"), GOLDEN_RECORDS)
def test_records(record, stored):
    assert records.encode(record) == bytes.fromhex(stored)
    assert records.decode(bytes.fromhex(stored), type(record)) == record


@pytest.mark.parametrize(("stored", "sqlstate"), [("029101", "55000"), ("0191a0", "XX001")])
def test_a_record_that_cannot_be_read_is_refused(stored, sqlstate):
    with fails_with(sqlstate):
        records.decode(bytes.fromhex(stored), Storage)


def test_every_byte_of_a_small_database(manager, store, tmp_path):
    transaction = begin(manager, buffer_bytes=0)
    table = transaction.create_storage()
    transaction.insert(table, b"a\0", b"row")
    transaction.control.buffer_bytes = 1 << 20
    transaction.delete(table, b"b")
    transaction.commit()
    store.stamp(Put(table, 3, [b"a\0"], [b"s"]))
    manager.close()
    rocks = Rdict(str(tmp_path / "db" / "store"), Options(True), None, AccessType.read_only(False))
    stored = dict(rocks.items())
    golden = {
        # Log slot 1.
        "0000000000000000 00ff00ff00ff00ff00ff00ff00ff01 0001 ffffffffffffffff": (
            "01 95 04 cf00060a24181e4000 92 93cd4000 91c40162 90"
            " 93cd4000 90 9192c4026100c403610000 9103 90"
        ),
        # The counters of timestamps and of ids.
        "0000000000000011 00ff00ff00ff00ff00ff00ff00ff10 0001 ffffffffffffffff": "01 91 a133",
        "0000000000000011 00ff00ff00ff00ff00ff00ff00ff11 0001 ffffffffffffffff": (
            "01 91 a53136333835"
        ),
        # The ledger's rows for the flush and the table: announced at 0, committed at 4.
        **{
            f"0000000000000012 {'00ff' * 6}4000ff {'00ff' * 7}03 0001 {version}": (
                "01 94 03 cd4000 c4026100 c403610000"
            )
            for version in ("ffffffffffffffff", "fffffffffffffff7")
        },
        **{
            f"0000000000000013 {'00ff' * 6}4000ff 0001 {version}": "01 91 cd4000"
            for version in ("ffffffffffffffff", "fffffffffffffff7")
        },
        # A stamp and a pending version at 3, and a tombstone at 4.
        "0000000000004000 6100ff 0001 fffffffffffffff8": "73",
        "0000000000004000 6100ff 0001 fffffffffffffff9": "726f77",
        "0000000000004000 62 0001 fffffffffffffff7": "",
        # The tables' markers.
        **{f"{number:016x}": "" for number in (*range(1, 20), 16384)},
    }
    assert stored == {bytes.fromhex(key): bytes.fromhex(value) for key, value in golden.items()}
    assert (tmp_path / "db" / "acknowledged").read_bytes().hex() == "00000000000000011225efff"
