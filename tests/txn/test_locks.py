import itertools
import time

import pytest

from splicepy.txn import ConflictMode, LockMode, LockWait
from tests.support.errors import fails_with
from tests.support.transactions import TABLE, begin, blocked, new_table, waiting

KEY_SHARE, SHARE, NO_KEY_UPDATE, UPDATE = LockMode
COMPATIBLE = [{KEY_SHARE}, {SHARE}, {KEY_SHARE, SHARE}, {KEY_SHARE, NO_KEY_UPDATE}]


def can_lock(manager, key, mode=UPDATE, table=TABLE):
    transaction = begin(manager)
    granted = transaction.lock(table, key, mode, LockWait.SKIP)
    transaction.rollback()
    return granted


def lock_in_thread(manager, transaction, key, mode=UPDATE):
    return blocked(manager, transaction, transaction.lock, TABLE, key, mode)


def test_modes_conflict_as_in_postgresql(manager):
    for held, wanted in itertools.product(LockMode, repeat=2):
        holder = begin(manager)
        holder.lock(TABLE, b"k", held)
        assert can_lock(manager, b"k", wanted) == ({held, wanted} in COMPATIBLE)
        assert holder.lock(TABLE, b"k", wanted)
        holder.rollback()


@pytest.mark.parametrize(
    ("settings", "wait", "sqlstate"),
    [
        ({}, LockWait.NOWAIT, "55P03"),
        ({"lock_timeout_seconds": 0.01}, LockWait.BLOCK, "55P03"),
        ({"deadline": time.monotonic()}, LockWait.BLOCK, "57014"),
        ({"conflict_mode": ConflictMode.FAIL}, LockWait.BLOCK, "40001"),
    ],
)
def test_ways_not_to_wait(manager, settings, wait, sqlstate):
    holder, other = begin(manager), begin(manager, **settings)
    holder.lock(TABLE, b"k", UPDATE)
    with fails_with(sqlstate):
        other.lock(TABLE, b"k", SHARE, wait)
    assert [lock.transaction_id for lock in manager.locks()] == [holder.id]


def test_waiters_are_served_in_order_and_shown(manager):
    holder, writer, reader = begin(manager), begin(manager, statement="DELETE"), begin(manager)
    holder.lock(TABLE, b"k", SHARE)
    writing = lock_in_thread(manager, writer, b"k")
    reading = lock_in_thread(manager, reader, b"k", SHARE)
    assert waiting(manager) == {writer.id: (holder.id,), reader.id: (writer.id,)}
    assert [each.statement for each in manager.activity()] == ["", "DELETE", ""]
    assert [(lock.transaction_id, lock.mode, lock.granted) for lock in manager.locks()] == [
        (holder.id, SHARE, True),
        (writer.id, UPDATE, False),
        (reader.id, SHARE, False),
    ]
    holder.commit()
    assert writing.result(30) and not reading.done()
    writer.commit()
    assert reading.result(30)


def test_a_cancelled_waiter_makes_way(manager):
    holder, writer, reader = begin(manager), begin(manager), begin(manager)
    holder.lock(TABLE, b"k", SHARE)
    writing = lock_in_thread(manager, writer, b"k")
    reading = lock_in_thread(manager, reader, b"k", SHARE)
    writer.control.cancelled = True
    assert writing.exception(30).sqlstate == "57014"
    assert reading.result(30)


def test_a_holder_strengthens_its_lock_ahead_of_the_queue(manager):
    holder, other = begin(manager), begin(manager)
    holder.lock(TABLE, b"k", KEY_SHARE)
    queued = lock_in_thread(manager, other, b"k")
    assert holder.lock(TABLE, b"k", UPDATE, LockWait.NOWAIT)
    holder.rollback()
    assert queued.result(30)


@pytest.mark.parametrize("size", [2, 4])
def test_the_transaction_that_closes_a_cycle_fails(manager, size):
    ring = [begin(manager) for _ in range(size)]
    for index, member in enumerate(ring):
        member.lock(TABLE, b"%d" % index, UPDATE)
    futures = [lock_in_thread(manager, ring[at], b"%d" % (at + 1)) for at in range(size - 1)]
    with fails_with("40P01"):
        ring[-1].lock(TABLE, b"0", UPDATE)
    while futures:
        ring.pop().rollback()
        assert futures.pop().result(30)


def test_two_sharers_that_both_strengthen_deadlock(manager):
    one, two = begin(manager), begin(manager)
    for sharer in (one, two):
        sharer.lock(TABLE, b"k", SHARE)
    first = lock_in_thread(manager, one, b"k")
    with fails_with("40P01"):
        two.lock(TABLE, b"k", UPDATE)
    two.rollback()
    assert first.result(30)


def test_a_cycle_made_only_by_queue_order_is_undone_without_a_victim(manager):
    sharer, writer, late = begin(manager), begin(manager), begin(manager)
    sharer.lock(TABLE, b"k", SHARE)
    late.lock(TABLE, b"other", UPDATE)
    writing = lock_in_thread(manager, writer, b"k")
    sharing = lock_in_thread(manager, late, b"k", SHARE)
    closing = lock_in_thread(manager, sharer, b"other")
    for future, transaction in ((sharing, late), (closing, sharer), (writing, writer)):
        assert future.result(30)
        transaction.rollback()


def test_a_savepoint_releases_later_locks_and_a_restart_does_not(manager):
    transaction = begin(manager)
    transaction.lock(TABLE, b"a", SHARE)
    mark = transaction.savepoint()
    for _ in range(2):
        transaction.lock(TABLE, b"a", UPDATE)
        transaction.lock(TABLE, b"b", UPDATE)
        transaction.undo_statement()
        assert not can_lock(manager, b"b")
        transaction.rollback_to(mark)
        assert can_lock(manager, b"b") and can_lock(manager, b"a", SHARE)
        assert not can_lock(manager, b"a")


def test_a_forgotten_transaction_is_rolled_back(manager):
    begin(manager).insert(TABLE, b"k", b"v")
    assert (manager.locks(), manager.activity()) == ([], [])


def test_many_locks_widen_to_ranges_that_avoid_other_transactions(manager):
    table = new_table(manager)
    small, large = begin(manager), begin(manager, buffer_bytes=1000)
    small.lock(table, b"00101", SHARE)
    large.lock(table, b"early", UPDATE)
    mark = large.savepoint()
    for number in range(0, 10_000, 2):
        large.lock(table, b"%05d" % number, UPDATE)
    assert len(manager.locks()) < 400
    assert not any(can_lock(manager, b"%05d" % at, table=table) for at in range(0, 10_000, 98))
    assert small.lock(table, b"00101", UPDATE, LockWait.NOWAIT)
    assert not large.lock(table, b"00101", UPDATE, LockWait.SKIP)
    assert can_lock(manager, b"10000", table=table)
    large.rollback_to(mark)
    assert {lock.key for lock in manager.locks()} == {b"00101", b"early"}


def test_locks_in_the_catalog_never_widen(manager):
    transaction = begin(manager, buffer_bytes=1000)
    for number in range(0, 2000, 2):
        transaction.lock(1, b"%04d" % number, KEY_SHARE)
    assert can_lock(manager, b"0101", table=1)
