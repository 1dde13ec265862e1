"""The promises of `Store`, for every implementation, and then those of `OwnedStore`."""

import random
from functools import partial
from itertools import pairwise

import pytest

from splicepy.cluster.address import parse_address
from splicepy.errors import Error
from splicepy.storage.contract import (
    END_OF_TIME,
    FIRST_LARGE_TABLE,
    MAX_KEY_BYTES,
    MAX_VALUE_BYTES,
    Put,
)
from splicepy.storage.hbase import LONGEST_KEY_BYTES, HBaseStore
from splicepy.storage.rocks import RocksStore


def rocksdb(request):
    return partial(RocksStore, request.getfixturevalue("tmp_path"))


def hbase(request):
    return partial(HBaseStore, parse_address(request.getfixturevalue("hbase_url")))


# Registering a store enrols it here. Each gives a function that opens one new database.
EMBEDDED_STORES = [rocksdb]
STORES = [*EMBEDDED_STORES, pytest.param(hbase, marks=pytest.mark.hbase)]

TABLE = FIRST_LARGE_TABLE + 7
SMALL_TABLE = 7
AWKWARD_KEYS = [b"\0", b"\0\0", b"\0\1", b"\0\xff", b"m", b"m\0", b"m\0\1", b"m\1", b"\xff" * 9]


def opened(opener):
    store = opener()
    for table in (SMALL_TABLE, TABLE - 1, TABLE, TABLE + 1):
        store.create_table(table)
    for neighbour in (TABLE - 1, TABLE + 1):
        store.put(Put(neighbour, 1, AWKWARD_KEYS, [b"neighbour"] * len(AWKWARD_KEYS)))
    yield store
    store.close()


@pytest.fixture(params=STORES)
def opener(request):
    return request.param(request)


@pytest.fixture
def store(opener):
    yield from opened(opener)


@pytest.fixture(params=EMBEDDED_STORES)
def embedded(request):
    yield from opened(request.param(request))


def scan(store, start=b"", stop=b"", below=END_OF_TIME, limit=100, reverse=False, table=TABLE):
    rows = []
    while True:
        cells = store.scan(table, start, stop, below, limit, reverse)
        assert len(cells.keys) <= limit
        stamps = map(cells.stamps.get, cells.keys)
        rows += zip(cells.keys, cells.timestamps, cells.values, stamps, strict=True)
        if cells.resume is None:
            return rows
        start, stop = (start, cells.resume) if reverse else (cells.resume, stop)


def large_tables(store):
    return [table for table in store.tables() if table >= FIRST_LARGE_TABLE]


def test_get_returns_the_newest_cell_strictly_below(store):
    for timestamp in (5, 9, 7):
        store.put(Put(TABLE, timestamp, [b"k"], [b"at %d" % timestamp]))
    assert store.get(TABLE, b"k", 10) == (9, b"at 9", None)
    assert store.get(TABLE, b"k", 9) == (7, b"at 7", None)
    assert store.get(TABLE, b"k", 5) is None
    assert store.get_many(TABLE, [b"x", b"k", b"k"], 6) == [None, *[(5, b"at 5", None)] * 2]


def test_a_put_replaces_the_cell_at_its_timestamp_and_may_be_empty(store):
    store.put(Put(TABLE, 4, [b"k"], [b"first"]))
    store.put(Put(TABLE, 4, [b"k"], [b""]))
    assert scan(store) == [(b"k", 4, b"", None)]


@pytest.mark.parametrize("reverse", [False, True])
def test_keys_sort_as_unsigned_bytes_within_their_table(store, reverse):
    assert scan(store, reverse=reverse) == []
    store.put(Put(TABLE, 1, AWKWARD_KEYS, AWKWARD_KEYS))
    keys = [row[0] for row in scan(store, limit=2, reverse=reverse)]
    assert keys == sorted(AWKWARD_KEYS, reverse=reverse)
    keys = [row[0] for row in scan(store, b"m", b"m\1", reverse=reverse)]
    assert keys == sorted([b"m", b"m\0", b"m\0\1"], reverse=reverse)


def test_a_stamp_counts_only_at_its_data_cells_timestamp(store):
    store.put(Put(TABLE, 3, [b"k"], [b"old"]))
    store.stamp(Put(TABLE, 3, [b"k"], [b"committed"]))
    store.put(Put(TABLE, 5, [b"k"], [b"new"]))
    store.put(Put(TABLE, 3, [b"k"], [b"old"]))  # A late duplicate leaves the stamp alone.
    assert store.get(TABLE, b"k", 6) == (5, b"new", None)
    assert store.get(TABLE, b"k", 5) == (3, b"old", b"committed")


@pytest.mark.parametrize("versions", [3, 1000])
def test_delete_removes_both_columns_at_or_below(store, versions):
    for timestamp in range(1, versions + 1):
        store.put(Put(TABLE, timestamp, [b"k", b"k\0"], [b"v", b"v"]))
        store.stamp(Put(TABLE, timestamp, [b"k"], [b"s"]))
    store.delete(TABLE, [b"k", b"missing"], [versions - 1, versions])
    assert store.get(TABLE, b"k", END_OF_TIME) == (versions, b"v", b"s")
    assert scan(store, below=versions) == [(b"k\0", versions - 1, b"v", None)]


@pytest.mark.parametrize("seed", range(4))
def test_reads_agree_with_a_model(store, seed):
    chance = random.Random(seed)
    cells = {}
    for timestamp in chance.sample(range(1, 40), 25):
        for key in chance.sample(AWKWARD_KEYS, chance.choice([1, 2, 7])):
            value, stamp = chance.randbytes(chance.randrange(3)), chance.choice([None, b"s"])
            cells[key, timestamp] = (value, stamp)
            store.put(Put(TABLE, timestamp, [key], [value]))
            if stamp:
                store.stamp(Put(TABLE, timestamp, [key], [stamp]))
    for _ in range(300):
        below = chance.randrange(42)
        start, stop = chance.choices([b"", b"", b"g", *AWKWARD_KEYS], k=2)
        newest = {key: (at, *cell) for (key, at), cell in sorted(cells.items()) if at < below}
        assert store.get_many(TABLE, AWKWARD_KEYS, below) == list(map(newest.get, AWKWARD_KEYS))
        rows = [(key, *newest[key]) for key in newest if start <= key and (not stop or key < stop)]
        limit = chance.randint(1, 5)
        assert scan(store, start, stop, below, limit) == rows
        assert scan(store, start, stop, below, limit, reverse=True) == rows[::-1]


@pytest.mark.parametrize("reverse", [False, True])
def test_a_scan_gets_past_many_rows_that_are_too_new(store, reverse):
    store.put(Put(TABLE, 9, [b"m%05d" % number for number in range(10_000)], [b"v"] * 10_000))
    store.put(Put(TABLE, 1, [b"a", b"z"], [b"v", b"v"]))
    assert {row[0] for row in scan(store, below=9, reverse=reverse)} == {b"a", b"z"}


def test_the_largest_key_and_value_fit(store):
    longest = LONGEST_KEY_BYTES if isinstance(store, HBaseStore) else MAX_KEY_BYTES
    key, value = b"\0" * longest, b"v" * MAX_VALUE_BYTES
    store.put(Put(TABLE, 1, [key], [value]))
    assert scan(store) == [(key, 1, value, None)]
    for reverse in (False, True):
        assert scan(store, key + b"\0", reverse=reverse) == []
        assert len(scan(store, key, key + b"\0", reverse=reverse)) == 1


@pytest.mark.parametrize("reverse", [False, True])
def test_small_tables_and_the_log_keep_apart(store, reverse):
    for table in (SMALL_TABLE - 1, SMALL_TABLE, SMALL_TABLE + 1):
        store.create_table(table)
        store.put(Put(table, 1, AWKWARD_KEYS, [b"%d" % table] * len(AWKWARD_KEYS)))
    store.append(1, b"record")
    rows = scan(store, limit=2, reverse=reverse, table=SMALL_TABLE)
    assert rows == [(key, 1, b"7", None) for key in sorted(AWKWARD_KEYS, reverse=reverse)]
    assert (store.read_log(1, 5), store.last_slot()) == ([(1, b"record")], 1)


def test_tables_are_created_listed_and_dropped(store):
    store.put(Put(TABLE, 1, [b"k"], [b"v"]))
    store.create_table(TABLE)
    assert large_tables(store) == [TABLE - 1, TABLE, TABLE + 1]
    assert len(scan(store)) == 1
    store.drop_table(TABLE)
    store.drop_table(TABLE)
    assert large_tables(store) == [TABLE - 1, TABLE + 1]
    for neighbour in large_tables(store):
        assert len(scan(store, table=neighbour)) == len(AWKWARD_KEYS)


def test_regions_cover_every_key(store):
    regions = store.regions(TABLE)
    assert (regions[0].start, regions[-1].stop) == (b"", b"")
    assert all(left.stop == right.start for left, right in pairwise(regions))


def test_a_log_slot_is_filled_once(store):
    assert store.last_slot() == 0
    assert store.append(1, b"mine")
    assert not store.append(1, b"theirs")
    assert store.read_log(1, 10) == [(1, b"mine")]


def test_the_log_is_read_in_order_and_truncated_from_the_front(store):
    for slot in range(1, 6):
        store.append(slot, b"%d" % slot)
    store.truncate_log(1, 3)
    assert store.read_log(1, 2) == [(3, b"3"), (4, b"4")]
    assert store.read_log(6, 2) == []
    assert store.last_slot() == 5


def test_a_closed_store_refuses_and_its_contents_stay(store, opener):
    store.put(Put(TABLE, 1, [b"k"], [b"v"]))
    store.append(1, b"record")
    store.close()
    for call in (store.check, lambda: store.get(TABLE, b"k", 2), lambda: store.create_table(9)):
        with pytest.raises(Error, match="closed"):
            call()
    again = opener()
    assert (scan(again), again.read_log(1, 1)) == ([(b"k", 1, b"v", None)], [(1, b"record")])
    again.close()


def test_commit_writes_cells_and_record_together_or_not_at_all(embedded):
    good = Put(TABLE, 2, [b"k"], [b"v"])
    with pytest.raises(TypeError):
        embedded.commit(1, b"record", [good, Put(TABLE, 2, [None], [b"v"])], sync=True)
    assert (scan(embedded), embedded.last_slot()) == ([], 0)
    for _ in range(2):
        embedded.commit(1, b"record", [good], sync=True)
    assert (scan(embedded), embedded.last_slot()) == ([(b"k", 2, b"v", None)], 1)


@pytest.mark.parametrize("count", [10, 20_000])
def test_ingested_cells_mingle_with_others_and_can_be_erased_exactly(embedded, count):
    keys = [number.to_bytes(4) for number in range(count)]
    embedded.put(Put(TABLE, 2, keys[:1], [b"older"]))
    embedded.put(Put(TABLE, 4, keys[1:2], [b"newer"]))
    embedded.ingest(Put(TABLE, 3, keys, [b"x" * 50] * count))
    assert [row[1] for row in scan(embedded)] == [3, 4] + [3] * (count - 2)
    embedded.erase(TABLE, keys, 3)
    assert [row[2] for row in scan(embedded)] == [b"older", b"newer"]


def test_compaction_gives_back_the_space_of_a_dropped_table(embedded, tmp_path):
    def size():
        return sum(path.stat().st_size for path in tmp_path.rglob("*") if path.is_file())

    chance = random.Random(0)
    keys = [number.to_bytes(4) for number in range(4000)]
    embedded.ingest(Put(TABLE, 1, keys, [chance.randbytes(1000) for _ in keys]))
    assert size() > 4_000_000
    embedded.drop_table(TABLE)
    embedded.compact()
    assert size() < 400_000
