"""Commits under threads, failing disks, interrupts and kill -9."""

import inspect
import itertools
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from splicepy.errors import Error
from splicepy.txn import ConflictMode, Isolation, RestartStatement
from splicepy.txn.embedded import EmbeddedManager
from tests.support.errors import fails_with
from tests.support.transactions import (
    TABLE,
    begin,
    commit_rows,
    committed_rows,
    control,
    eventually,
    scanned,
    stored_versions,
    update,
)


class Intercepted:
    """RocksDB, with something done before each call of one method."""

    def __init__(self, store, method, before):
        self.database, self.method, self.before = store._database, method, before
        store._database = self

    def __getattr__(self, name):
        def call(*arguments):
            if name == self.method:
                self.before()
            return getattr(self.database, name)(*arguments)

        return call


def reserve_timestamps(manager):
    """Get past the first commit's extra sync."""
    commit_rows(manager, {b"k": b"1"}, TABLE + 1)


def commit_as_one_group(manager, store, transactions, on_sync=lambda: None):
    """Commit the transactions while another commit is held up in its sync."""
    entered, proceed = threading.Event(), threading.Event()

    def hold():
        if entered.is_set():
            on_sync()
        entered.set()
        assert proceed.wait(30)

    reserve_timestamps(manager)
    Intercepted(store, "flush_wal", hold)
    with ThreadPoolExecutor(len(transactions) + 1) as pool:
        pool.submit(commit_rows, manager, {b"first": b"1"})
        assert entered.wait(30)
        futures = [pool.submit(transaction.commit) for transaction in transactions]
        eventually(lambda: len(manager._oracle._queue) == len(transactions) + 1)
        assert committed_rows(manager) == {}  # Nothing shows before it is durable.
        proceed.set()
    return sorted(getattr(future.exception(), "sqlstate", "done") for future in futures)


def writers(manager, count, isolation=Isolation.REPEATABLE_READ):
    transactions = [begin(manager, isolation) for _ in range(count)]
    for number, transaction in enumerate(transactions):
        scanned(transaction.start_statement(), start=b"w")
        update(transaction, b"w%d" % number, b"1")
    return transactions


def test_waiting_commits_share_one_log_record(manager, store):
    assert commit_as_one_group(manager, store, writers(manager, 5)) == ["done"] * 5
    assert (store.last_slot(), len(committed_rows(manager))) == (3, 6)


def test_serializable_is_checked_within_a_group(manager, store):
    outcomes = commit_as_one_group(manager, store, writers(manager, 3, Isolation.SERIALIZABLE))
    assert outcomes == ["40001", "40001", "done"]


def test_a_failed_sync_fails_its_whole_group(manager, store):
    def fail():
        raise Exception("IO error: While fdatasync: Input/output error")

    assert commit_as_one_group(manager, store, writers(manager, 3), fail) == ["58030"] * 3
    assert committed_rows(manager) == {b"first": b"1"}


@pytest.mark.parametrize("method", ["write", "flush_wal", "ingest_external_file"])
@pytest.mark.parametrize(
    ("reason", "sqlstate"), [("No space left on device", "53100"), ("Input/output error", "58030")]
)
def test_after_a_failure_nothing_is_acknowledged_until_reopening(
    manager, store, reopen, method, reason, sqlstate
):
    commit_rows(manager, {b"a": b"1", b"b": b"1"})
    failures = [Exception(f"IO error: {reason}")]

    def fail_once():
        if failures:
            raise failures.pop()

    Intercepted(store, method, fail_once)
    large = bytes(9 << 20) if method == "ingest_external_file" else b"2"
    for rows in ({b"a": large, b"b": large}, {b"c": b"3"}):
        with fails_with(sqlstate):
            commit_rows(manager, rows)
        assert (committed_rows(manager), manager.locks()) == ({b"a": b"1", b"b": b"1"}, [])
    manager, _ = reopen()
    commit_rows(manager, {b"d": b"4"})
    rows = committed_rows(manager)
    assert (sorted(rows), rows[b"a"]) == ([b"a", b"b", b"d"], rows[b"b"])


def test_a_commit_that_does_not_wait_is_synced_soon(manager, store):
    synced_by = []
    reserve_timestamps(manager)
    Intercepted(store, "flush_wal", lambda: synced_by.append(threading.current_thread()))
    commit_rows(manager, {b"k": b"1"}, synchronous_commit=False)
    eventually(lambda: synced_by)
    assert threading.current_thread() not in synced_by


def test_a_value_that_cannot_be_stored_does_not_block_later_commits(manager):
    with fails_with("XX000"):
        commit_rows(manager, {b"k": "text"})
    commit_rows(manager, {b"k": b"1"})
    assert committed_rows(manager) == {b"k": b"1"}


def transfer(manager, chance, accounts):
    transaction = manager.begin(
        control(
            conflict_mode=chance.choice(list(ConflictMode)),
            buffer_bytes=chance.choice([0, 1 << 20, 1 << 20]),
        ),
        chance.choice(list(Isolation)),
    )
    try:
        for key, amount in zip(chance.sample(accounts, 2), (-1, 1), strict=True):
            while True:
                balance = int(transaction.start_statement().get(TABLE, key))
                try:
                    update(transaction, key, b"%d" % (balance + amount))
                    break
                except RestartStatement:
                    transaction.undo_statement()
        transaction.commit()
    except Error as error:
        assert error.sqlstate in ("40001", "40P01"), error
        transaction.rollback()
    return transaction.committed


def test_concurrent_transfers_keep_the_total(manager):
    accounts = [b"%d" % number for number in range(6)]
    commit_rows(manager, dict.fromkeys(accounts, b"0"))
    manager.retention_seconds = 0

    def work(seed):
        chance, commits = random.Random(seed), 0
        while commits < 100:
            commits += transfer(manager, chance, accounts)
            balances = committed_rows(manager).values()
            assert (len(balances), sum(map(int, balances))) == (len(accounts), 0)

    with ThreadPoolExecutor(6) as pool:
        futures = [pool.submit(work, seed) for seed in range(6)]
        while not all(future.done() for future in futures):
            manager.vacuum()
    for future in futures:
        future.result()
    assert (manager.locks(), manager.activity()) == ([], [])


@pytest.mark.parametrize("buffer_bytes", [1 << 20, 500])
def test_an_interrupt_at_any_point_leaves_nothing_held(manager, store, buffer_bytes):
    def work(transaction, value):
        transaction.start_statement()
        update(transaction, b"a", value)
        mark = transaction.savepoint()
        transaction.insert_many(TABLE, [b"undone"], [value])
        scanned(transaction.current())
        transaction.rollback_to(mark)
        update(transaction, b"b", value)
        manager.counters.take(20_000, count=100_000)
        transaction.commit()

    def interrupt(frame, event, argument):
        # Python runs signal handlers on entering a function and on returning from a built-in.
        # Generators are left out, since an error raised while closing one is ignored.
        in_generator = frame.f_code.co_flags & inspect.CO_GENERATOR
        if event in ("call", "c_return") and not in_generator and next(countdown) == 0:
            raise KeyboardInterrupt

    manager.retention_seconds = 0
    for point in itertools.count():
        commit_rows(manager, {b"a": b"before", b"b": b"before"}, synchronous_commit=False)
        transaction = manager.begin(control(buffer_bytes=buffer_bytes), Isolation.SERIALIZABLE)
        countdown = itertools.count(point, -1)
        try:
            sys.setprofile(interrupt)
            work(transaction, b"after")
            sys.setprofile(None)
            break
        except KeyboardInterrupt:
            transaction.rollback()
        value = b"after" if transaction.committed else b"before"
        with ThreadPoolExecutor(1) as pool:  # Another thread, as the mutexes are re-entrant.
            pool.submit(commit_rows, manager, {b"c": b"1"}, synchronous_commit=False).result(30)
        assert committed_rows(manager) == {b"a": value, b"b": value, b"c": b"1"}, point
        assert manager.locks() == [], point
        if point % 100 == 0:
            manager.vacuum()
    assert point > 100
    manager.vacuum()
    assert stored_versions(store) == [(b"a", b"after"), (b"b", b"after"), (b"c", b"1")]


VICTIM = """
import pathlib, random, sys, threading
from splicepy.txn import Control, Isolation, LockMode
from splicepy.txn.embedded import EmbeddedManager

manager = EmbeddedManager.open(pathlib.Path(sys.argv[1]))
manager.retention_seconds = 0

def write(table):
    control, chance = Control(table), random.Random(sys.argv[2])
    keys = [b"%03d" % number for number in range(200)]
    while True:
        control.buffer_bytes = chance.choice([20_000, 1 << 20])
        transaction = manager.begin(control, Isolation.REPEATABLE_READ)
        number = manager.counters.take(table)
        value = (b"%d" % number).ljust(chance.choice([10, 10, 6000]))
        if old := transaction.lock_latest(15, b"%d" % table, LockMode.UPDATE):
            transaction.drop_storage(int(old))
        transaction.put(15, b"%d" % table, b"%d" % transaction.create_storage())
        for half in (keys[:100], keys[100:]):
            transaction.put_many(table, half, [value] * 100)
        transaction.commit()
        sys.stdout.write(f"{table} {number}\\n")
        sys.stdout.flush()

for table in (3, 4):
    threading.Thread(target=write, args=(table,)).start()
while True:
    manager.vacuum()
"""


@pytest.mark.slow
def test_kill_9_loses_no_acknowledged_commit_and_shows_no_partial_one(tmp_path):
    chance, acknowledged = random.Random(0), {}
    for attempt in range(6):
        command = [sys.executable, "-c", VICTIM, tmp_path, str(attempt)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as victim:
            lines = [victim.stdout.readline() for _ in range(chance.randint(5, 40))]
            victim.kill()
            for line in lines + victim.stdout.readlines():
                table, number = map(int, line.split())
                assert number > acknowledged.get(table, 0)
                acknowledged[table] = number
        manager = EmbeddedManager.open(tmp_path)
        manager.vacuum()
        for table, number in acknowledged.items():
            rows = committed_rows(manager, table)
            (value,) = set(rows.values())
            assert len(rows) == 200 and int(value) >= number
            assert stored_versions(manager._store, table) == list(rows.items())
        created = {table for table in manager._store.tables() if table >= 16384}
        assert created == set(map(int, committed_rows(manager, 15).values()))
        manager.close()
