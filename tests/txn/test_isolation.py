"""Schedules of two or three transactions, for each anomaly and each conflict mode."""

import pytest

from splicepy.storage.contract import MAX_KEY_BYTES, MAX_VALUE_BYTES
from splicepy.txn import ConflictMode, Isolation, LockMode, RestartStatement
from tests.support.errors import fails_with
from tests.support.transactions import (
    TABLE,
    begin,
    blocked,
    commit_rows,
    committed_rows,
    control,
    new_table,
    scanned,
    update,
)

READ_COMMITTED, REPEATABLE_READ, SERIALIZABLE = Isolation
OPTIMISTIC = {"conflict_mode": ConflictMode.OPTIMISTIC}


@pytest.fixture(params=[1 << 20, 0], ids=["buffered", "flushed"])
def size(request, manager):
    commit_rows(manager, {b"a": b"1", b"b": b"1"}, buffer_bytes=request.param)
    return {"buffer_bytes": request.param}


@pytest.mark.parametrize("isolation", Isolation)
def test_only_read_committed_sees_later_commits_and_nobody_sees_dirty_rows(
    manager, size, isolation
):
    reader, writer = begin(manager, isolation), begin(manager, **size)
    update(writer, b"a", b"2")
    during = reader.start_statement()
    writer.commit()
    assert during.get(TABLE, b"a") == b"1"
    expected = b"2" if isolation is READ_COMMITTED else b"1"
    assert reader.start_statement().get(TABLE, b"a") == expected
    reader.commit()
    assert scanned(during) == [(b"a", b"1"), (b"b", b"1")]


@pytest.mark.parametrize("value", [b"2", None])
def test_the_second_writer_waits_and_then_fails(manager, size, value):
    first, second = begin(manager, **size), begin(manager, **size)
    update(first, b"a", value)
    attempt = blocked(manager, second, update, second, b"a", b"3")
    first.commit()
    assert attempt.exception(30).sqlstate == "40001"


def test_the_second_writer_goes_on_if_the_first_rolls_back(manager, size):
    first, second = begin(manager, **size), begin(manager, **size)
    update(first, b"a", b"2")
    attempt = blocked(manager, second, update, second, b"a", b"3")
    first.rollback()
    attempt.result(30)
    second.commit()
    assert committed_rows(manager)[b"a"] == b"3"


@pytest.mark.parametrize("mode", ConflictMode)
def test_read_committed_restarts_the_statement(manager, size, mode):
    transaction = begin(manager, READ_COMMITTED, conflict_mode=mode, **size)
    update(transaction, b"a", b"stale")
    commit_rows(manager, {b"b": b"2"}, **size)
    with pytest.raises(RestartStatement):
        update(transaction, b"b", b"stale")
    transaction.undo_statement()
    assert scanned(transaction.start_statement()) == [(b"a", b"1"), (b"b", b"2")]
    update(transaction, b"b", b"3")
    transaction.commit()
    assert committed_rows(manager) == {b"a": b"1", b"b": b"3"}


def test_a_lock_taken_without_the_snapshot_does_not_excuse_a_conflict(manager, size):
    transaction = begin(manager)
    commit_rows(manager, {b"a": b"2"}, **size)
    assert transaction.lock_latest(TABLE, b"a", LockMode.UPDATE) == b"2"
    with fails_with("40001"):
        transaction.lock(TABLE, b"a", LockMode.UPDATE)


def test_racing_inserts_leave_one_row(manager, size):
    first, second, third = (begin(manager, **size) for _ in range(3))
    assert first.insert(TABLE, b"new", b"1")
    single = blocked(manager, second, second.insert, TABLE, b"new", b"2")
    many = blocked(manager, third, third.insert_many, TABLE, [b"z", b"new"], [b"3", b"3"])
    first.commit()
    assert single.result(30) is False
    second.rollback()
    assert many.result(30) == 1


def test_a_key_deleted_since_the_snapshot_is_free_only_if_the_row_was_not_seen(manager, size):
    repeatable, committed = begin(manager), begin(manager, READ_COMMITTED)
    commit_rows(manager, {b"a": None, b"b": None, b"brief": b"1"}, **size)
    commit_rows(manager, {b"brief": None}, **size)
    assert repeatable.insert(TABLE, b"brief", b"2")
    with fails_with("40001"):
        repeatable.insert(TABLE, b"a", b"2")
    with pytest.raises(RestartStatement):
        committed.insert_many(TABLE, [b"b"], [b"2"])


def test_a_duplicate_that_serializable_saw_to_be_absent_is_a_conflict(manager, size):
    transaction = begin(manager, SERIALIZABLE)
    assert transaction.current().get(TABLE, b"read") is None
    commit_rows(manager, {b"read": b"1", b"unread": b"1"}, **size)
    assert not transaction.insert(TABLE, b"unread", b"2")
    with fails_with("40001"):
        transaction.insert(TABLE, b"read", b"2")


def test_serializable_without_writes_cannot_see_a_row_both_there_and_absent(manager):
    transaction = begin(manager, SERIALIZABLE)
    commit_rows(manager, {b"k": b"1"})
    assert not transaction.insert(TABLE, b"k", b"2")
    assert transaction.start_statement().get(TABLE, b"k") is None
    with fails_with("40001"):
        transaction.commit()


@pytest.mark.parametrize("isolation", [REPEATABLE_READ, SERIALIZABLE])
@pytest.mark.parametrize(
    "read",
    [
        lambda view: view.get_many(TABLE, [b"x", b"y"]),
        lambda view: scanned(view, start=b"x"),
        lambda view: scanned(view, start=b"x", stop=b"z", reverse=True),
    ],
)
def test_write_skew_is_stopped_only_by_serializable(manager, size, isolation, read):
    first, second = begin(manager, isolation, **size), begin(manager, isolation, **size)
    for transaction, key in ((first, b"x"), (second, b"y")):
        read(transaction.start_statement())
        transaction.insert(TABLE, key, b"1")
    first.commit()
    if isolation is SERIALIZABLE:
        with fails_with("40001"):
            second.commit()
    else:
        second.commit()
    assert (b"y" in committed_rows(manager)) == (isolation is REPEATABLE_READ)
    assert manager.locks() == []


def test_serializable_ignores_what_it_did_not_read(manager, size):
    commit_rows(manager, {b"k%03d" % number: b"1" for number in range(100)})
    transaction = begin(manager, SERIALIZABLE)
    view = transaction.start_statement()
    next(view.scan(TABLE, b"k", b""))
    view.untracked().get(TABLE, b"a")
    update(transaction, b"b", b"2")
    commit_rows(manager, {b"a": b"2", b"k099": b"2"}, **size)
    transaction.commit()
    assert committed_rows(manager)[b"b"] == b"2"


def test_serializable_notices_a_dropped_table(manager):
    table = new_table(manager)
    reader, dropper = begin(manager, SERIALIZABLE), begin(manager)
    reader.start_statement().get(table, b"k")
    update(reader, b"a", b"1")
    dropper.drop_storage(table)
    dropper.commit()
    with fails_with("40001"):
        reader.commit()


def test_optimistic_writers_do_not_wait_and_the_first_to_commit_wins(manager):
    first, second, third = (begin(manager, **OPTIMISTIC) for _ in range(3))
    for transaction in (first, second):
        assert transaction.insert(TABLE, b"k", b"%d" % transaction.id)
    update(third, b"held", b"1")
    assert manager.locks() == []
    second.commit()
    holder = begin(manager)
    holder.lock(TABLE, b"held", LockMode.KEY_SHARE)
    for loser in (first, third):
        with fails_with("40001"):
            loser.commit()
    assert committed_rows(manager) == {b"k": b"%d" % second.id}


@pytest.mark.parametrize("order", [1, -1])
def test_optimistic_foreign_key_checks_leave_no_orphan(manager, order):
    commit_rows(manager, {b"parent": b"1"})
    adding, deleting = begin(manager, **OPTIMISTIC), begin(manager, **OPTIMISTIC)
    assert adding.lock_latest(TABLE, b"parent", LockMode.KEY_SHARE)
    adding.insert(TABLE + 1, b"child", b"1")
    update(deleting, b"parent", None)
    assert scanned(deleting.latest(), TABLE + 1) == []
    winner, loser = [adding, deleting][::order]
    winner.commit()
    with fails_with("40001"):
        loser.commit()


def test_last_change_follows_commits(manager, size):
    untouched = manager.last_change(TABLE + 1)
    commit_rows(manager, {b"a": b"2"}, **size)
    assert manager.last_change(TABLE) == manager.read_view(control()).snapshot
    assert manager.last_change(TABLE + 1) == untouched < manager.last_change(TABLE)


def test_oversized_rows_are_refused(manager):
    transaction = begin(manager)
    with fails_with("54000"):
        transaction.insert(TABLE, b"k" * (MAX_KEY_BYTES + 1), b"v")
    with fails_with("54000"):
        transaction.put_many(TABLE, [b"k"], [bytes(MAX_VALUE_BYTES + 1)])
    assert not transaction.has_writes


def test_what_has_ended_cannot_be_used(manager):
    transaction = begin(manager)
    early, late = transaction.savepoint(), transaction.savepoint()
    transaction.rollback_to(early)
    with fails_with("3B001"):
        transaction.rollback_to(late)
    view = transaction.current()
    view.close()
    with fails_with("24000"):
        view.get(TABLE, b"k")
    transaction.commit()
    transaction.rollback()
    with fails_with("25P01"):
        transaction.put(TABLE, b"k", b"v")


def test_a_scan_can_be_cancelled(manager):
    commit_rows(manager, {b"%03d" % number: b"1" for number in range(100)})
    session = control()
    batches = manager.read_view(session).scan(TABLE, b"", b"")
    next(batches)
    session.cancelled = True
    with fails_with("57014"):
        next(batches)
