"""Time travel, reclaiming, large transactions and counters."""

import random
import shutil

import pytest

from splicepy.errors import SqlState
from splicepy.txn import Control, Isolation
from splicepy.txn.embedded import EmbeddedManager
from tests.support.errors import fails_with
from tests.support.transactions import (
    TABLE,
    begin,
    commit_rows,
    committed_rows,
    control,
    eventually,
    new_table,
    scanned,
    stored_versions,
    update,
)


def test_time_travel_reaches_back_as_far_as_retention(manager, reopen, clock):
    start = clock()
    for value in (b"1", b"2", None, b"4"):
        commit_rows(manager, {b"k": value})
        clock.advance(1000)

    def value_at(manager, seconds):
        return manager.view_at(control(), start + seconds * 10**6).get(TABLE, b"k")

    assert manager.retention_seconds == 3600
    values = [value_at(manager, seconds) for seconds in (0, 999, 1000, 2500, 4000)]
    assert values == [b"1", b"1", b"2", None, b"4"]
    with fails_with("22023"):
        value_at(manager, 4001)
    manager.retention_seconds = 2500
    manager.vacuum()
    manager, store = reopen()
    assert manager.retention_seconds == 2500
    assert [value for _, value in stored_versions(store)] == [b"4", b"", b"2"]
    assert value_at(manager, 1000) == b"2"
    with fails_with("72000"):
        value_at(manager, 999)


def test_a_run_that_only_reads_adds_no_data_file(manager, reopen, tmp_path):
    commit_rows(manager, {b"k": b"1"})
    manager, _ = reopen()
    files = set(tmp_path.rglob("*.sst"))
    assert committed_rows(manager) == {b"k": b"1"}
    manager.close()
    assert set(tmp_path.rglob("*.sst")) == files


def test_before_the_first_commit_the_database_is_empty(manager, clock):
    commit_rows(manager, {b"k": b"1"})
    assert scanned(manager.view_at(control(), clock() - 1)) == []


def test_a_clock_that_steps_back_does_not_reorder_history(manager, clock):
    commit_rows(manager, {b"k": b"1"})
    clock.advance(-10)
    commit_rows(manager, {b"k": b"2"})
    assert manager.view_at(control(), clock() + 1).get(TABLE, b"k") is None


@pytest.mark.parametrize("seconds", [-1, float("nan"), float("inf")])
def test_retention_must_be_a_duration(manager, seconds):
    with fails_with("22023"):
        manager.retention_seconds = seconds


def test_a_view_holds_back_reclaiming_until_it_is_closed(manager, store):
    manager.retention_seconds = 0
    commit_rows(manager, {b"k": b"1", b"gone": b"1"})
    view = manager.read_view(control())
    commit_rows(manager, {b"k": b"2", b"gone": None})
    manager.vacuum()
    assert scanned(view) == [(b"gone", b"1"), (b"k", b"1")]
    view.close()
    eventually(lambda: stored_versions(store) == [(b"k", b"2")])
    eventually(lambda: len(store.read_log(1, 10)) == 1)


def test_tables_go_when_abandoned_or_when_their_drop_passes_the_horizon(manager, store, clock):
    kept, dropped = new_table(manager), new_table(manager)
    commit_rows(manager, {b"k": b"1"}, dropped, buffer_bytes=0)
    before = clock()
    clock.advance(1)
    transaction = begin(manager)
    transaction.drop_storage(dropped)
    mark = transaction.savepoint()
    transaction.drop_storage(kept)
    transaction.create_storage()
    transaction.rollback_to(mark)
    transaction.commit()
    begin(manager).create_storage()
    manager.vacuum()
    assert [table for table in store.tables() if table >= 16384] == [kept, dropped]
    assert manager.view_at(control(), before).get(dropped, b"k") == b"1"
    clock.advance(3600)
    manager.vacuum()
    assert [table for table in store.tables() if table >= 16384] == [kept]
    assert stored_versions(store, dropped) == stored_versions(store, 18) == []


def test_what_an_unfinished_transaction_left_is_removed_after_reopening(manager, reopen):
    commit_rows(manager, {b"k": b"1"})
    transaction = begin(manager, buffer_bytes=0)
    table = transaction.create_storage()
    update(transaction, b"k", b"2")
    manager, store = reopen()
    assert committed_rows(manager) == {b"k": b"1"}
    with fails_with("08003"):
        transaction.commit()
    manager.vacuum()
    assert (stored_versions(store), table in store.tables()) == ([(b"k", b"1")], False)
    assert manager.new_id() > table


def test_aborted_versions_are_removed_from_among_committed_ones(manager, store):
    commit_rows(manager, {b"k": b"1"})
    aborted = begin(manager, Isolation.READ_COMMITTED, buffer_bytes=0)
    mark = aborted.savepoint()
    for value in (b"2", b"3"):
        aborted.start_statement()
        update(aborted, b"k", b"aborted")
        aborted.rollback_to(mark)
        commit_rows(manager, {b"k": value}, buffer_bytes=0)
    aborted.rollback()
    manager.vacuum()
    assert [value for _, value in stored_versions(store)] == [b"3", b"2", b"1"]


@pytest.mark.parametrize("buffer_bytes", [2 << 20, 64 << 20])
def test_a_bulk_load_and_a_bulk_update(manager, reopen, buffer_bytes):
    table = new_table(manager)
    keys = [b"%020d" % number for number in range(60_000)]
    shuffled = random.Random(0).sample(keys, len(keys))
    load = begin(manager, buffer_bytes=buffer_bytes)
    for offset in range(0, len(keys), 5000):
        batch = shuffled[offset : offset + 5000]
        assert load.insert_many(table, batch, [key * 4 for key in batch]) == -1
    assert load.insert_many(table, [b"fresh", shuffled[0]], [b"v", b"v"]) == 1
    reader = begin(manager, Isolation.SERIALIZABLE)
    assert reader.current().get(table, keys[7]) is None
    update(reader, b"k", b"v")
    load.commit()
    with fails_with("40001"):
        reader.commit()
    change = begin(manager, buffer_bytes=buffer_bytes)
    for batch, _ in change.start_statement().scan(table, b"", keys[20_000]):
        change.put_many(table, batch, batch)
    change.commit()
    manager, store = reopen()
    expected = [(key, key if key < keys[20_000] else key * 4) for key in keys]
    assert scanned(manager.read_view(control()), table) == expected
    manager.retention_seconds = 0
    manager.vacuum()
    assert stored_versions(store, table) == expected


def test_an_interrupted_sweep_is_finished_after_reopening(manager, reopen, clock):
    keys = [b"%05d" % number for number in range(3000)]
    for value in (b"old", b"new"):
        transaction = begin(manager, buffer_bytes=0)
        for table in (TABLE, TABLE + 1):
            transaction.put_many(table, keys, [value] * len(keys))
        transaction.commit()

    class Impatient(Control):
        batches = 0

        def check(self):
            self.batches += 1
            if self.batches == 15:
                raise SqlState.QUERY_CANCELED.error("cancelled")

    clock.advance(3600)
    with fails_with("57014"):
        manager.vacuum(Impatient(0))
    manager, store = reopen()
    manager.vacuum()
    for table in (TABLE, TABLE + 1):
        assert stored_versions(store, table) == [(key, b"new") for key in keys]


def test_counters_step_and_survive_a_clean_close_without_a_gap(manager, reopen):
    counters = manager.counters
    assert counters.peek(20_000) is None
    assert [counters.take(20_000, first=10, step=5) for _ in range(100)] == list(range(10, 510, 5))
    assert counters.take(20_000, count=1000, step=-1) == 510
    counters.set(20_001, 2**63 - 1)
    assert counters.take(20_001, step=2**62) == 2**63 - 1
    first_id = manager.new_id()
    manager, _ = reopen()
    assert manager.counters.peek(20_000) == manager.counters.take(20_000) == -490
    assert manager.counters.peek(20_001) == 2**63 - 1 + 2**62
    assert (first_id, manager.new_id()) == (16384, 16385)


@pytest.mark.parametrize("step", [3, -3])
def test_counters_never_repeat_after_a_crash(manager, tmp_path, step):
    manager.counters.take(20_000, step=-step)
    last = [manager.counters.take(20_000, count=2, step=step) for _ in range(100)][-1] + step
    shutil.copytree(tmp_path / "db", tmp_path / "crashed")
    recovered = EmbeddedManager.open(tmp_path / "crashed")
    assert (recovered.counters.take(20_000, step=step) - last) * step > 0
    recovered.close()


def test_reclaiming_goes_on_after_any_failure(manager, store, monkeypatch):
    def tidy():
        calls.append(None)
        raise RuntimeError("can't start new thread")

    calls = []
    monkeypatch.setattr("splicepy.txn.reclaimer._RETRY_SECONDS", 0)
    monkeypatch.setattr(store, "tidy", tidy)
    eventually(lambda: len(calls) > 1)
