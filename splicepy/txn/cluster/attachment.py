"""One client process at the leader. The public methods of `Attachment` are the calls it can make.

Invariant: a transaction that has lost its locks can do nothing more, and one whose commit is
under way keeps them until the append is settled.
"""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import TYPE_CHECKING

from splicepy.errors import DatabaseError
from splicepy.txn.authority import CommitRequest
from splicepy.txn.control import LockMode, serialization_failure, snapshot_too_old
from splicepy.txn.locks import Claim, Lock, LockMark
from splicepy.txn.log import Snapshot
from splicepy.txn.manager import Activity
from splicepy.txn.reads import PackedReads, ReadSet
from splicepy.txn.records import Change, Flush, Follower, SetHistory, Storage

if TYPE_CHECKING:
    from splicepy.txn.cluster.term import Term
    from splicepy.txn.sharing.reception import Reception

Place = tuple[int, int]  # A snapshot's slot and timestamp.


class Attachment:
    def __init__(
        self, term: Term | Reception, number: int, client: int, attempt: int, oldest: Snapshot
    ) -> None:
        self.number, self.client, self.attempt = number, client, attempt
        self.oldest: Snapshot | None = oldest  # Held for all of the client's snapshots.
        self.heard = term.time.now()
        self.hung_up = self.closed = False
        self.transactions: list[Activity] = []  # As last reported.
        self.foreign_writes: Counter[int] = Counter()  # Rows by table, yet to be told.
        self._term, self._oracle, self._locks = term, term.oracle, term.oracle.locks
        self._mutex = threading.Lock()
        self._open: dict[int, threading.Lock] = {}  # Each is held while a call of its runs.
        self._abandoned: set[int] = set()  # Ended while a call of theirs may be on its way.
        self._vacuums: dict[int, Future[None]] = {}

    def detach(self) -> None:
        with self._mutex:
            self.closed = True
        for transaction in tuple(self._open):
            self.end(transaction, False)
        with self._mutex:
            self.oldest = None

    def report(
        self, oldest: Place, transactions: list[Activity], rows: dict[int, int]
    ) -> dict[int, int]:
        """Take a heartbeat, and return the rows that others have written since the last."""
        with self._mutex:
            if self.oldest is not None and oldest[0] > self.oldest.slot:
                self.oldest = self._oracle.pin(*oldest)
        self.transactions = transactions
        return self._term.exchange_writes(self, rows)

    def touch(self) -> None:
        """Do nothing, for the sake of what comes with every reply."""

    def snapshot_at(self, unix_microseconds: int) -> Place:
        return self._keep(self._oracle.snapshot_at(unix_microseconds))

    def snapshot_of(self, slot: int) -> Place | None:
        if slot > self._oracle.snapshot.slot:
            return None
        snapshot = self._oracle.snapshot_of(slot)
        return None if snapshot is None else self._keep(snapshot)

    def oldest_snapshot(self) -> Place:
        return self._keep(self._oracle.oldest_snapshot())

    def now(self) -> tuple[int, Place]:
        time, snapshot = self._oracle.now()
        return time, self._keep(snapshot)

    def resolve(self, flushes: list[int], snapshot: int) -> dict[int, int]:
        return self._oracle.resolve(flushes, snapshot)

    def try_each(self, transaction: int, claims: list[Claim]) -> int:
        with self._within(transaction):
            return self._locks.try_each(transaction, claims)

    def try_all(self, transaction: int, table: int, keys: list[bytes]) -> bool:
        with self._within(transaction):
            return self._locks.try_acquire_all(transaction, table, keys)

    def try_range(self, transaction: int, table: int, start: bytes, stop: bytes) -> bool:
        with self._within(transaction):
            return self._locks.try_acquire_range(transaction, table, start, stop)

    def queue_for(self, transaction: int, claim: Claim, seconds: float, ally: int) -> bool:
        with self._within(transaction):
            return self._locks.queue_for(transaction, claim, seconds, ally)

    def leave_queue(self, transaction: int) -> None:
        with self._within(transaction):
            self._locks.leave_queue(transaction)

    def mark(self, transaction: int) -> LockMark:
        with self._within(transaction):
            return self._locks.mark(transaction)

    def release_keys(self, owner: int, claims: list[Claim]) -> None:
        with self._within(owner):
            self._locks.release(owner, claims)

    def release_to(self, transaction: int, mark: LockMark) -> None:
        with self._within(transaction):
            self._locks.release_to(transaction, mark)

    def widen(self, transaction: int, floor: LockMark, at_least: int) -> None:
        with self._within(transaction):
            self._locks.widen(transaction, floor, at_least)

    def cover(self, transaction: int, table: int, mode: LockMode) -> None:
        with self._within(transaction):
            self._locks.cover(transaction, table, mode)

    def create_storage(self, transaction: int, table: int | None) -> int:
        with self._within(transaction):
            return self._oracle.create_storage(transaction, table)

    def announce_flush(self, transaction: int, table: int, start: bytes, stop: bytes) -> Flush:
        with self._within(transaction):
            return self._oracle.announce_flush(transaction, table, start, stop)

    def validate(self, reads: PackedReads) -> None:
        self._oracle.validate(self._unpack(reads))

    def commit(
        self,
        transaction: int,
        pending: int,
        changes: list[Change],
        key_bytes: int,
        flushes: list[Flush],
        created: list[int],
        dropped: list[int],
        reads: list[PackedReads],
    ) -> int:
        """Return the commit timestamp. The transaction ends either way."""
        try:
            self._oracle.keep_up()
            with self._within(transaction):
                entries: list[Flush | Storage] = [*flushes, *map(Storage, created)]
                request = CommitRequest(transaction, [], changes, key_bytes, True, entries, dropped)
                request.reads, request.pending = list(map(self._unpack, reads)), pending
                self._oracle.commit(request)
        finally:
            self.end(transaction, False)
        assert isinstance(request.outcome, int)
        return request.outcome

    def end(self, transaction: int, abandoned: bool) -> None:
        with self._mutex:
            if abandoned:
                self._abandoned.add(transaction)
            running = self._open.get(transaction)
        if running is not None:
            with running:
                self._oracle.end(transaction, None)
                self._open.pop(transaction, None)

    def outcome(self, transaction: int, after_slot: int) -> int:
        """Make sure that it can no longer commit, and return when it did, or 0."""
        self.end(transaction, True)
        return self._oracle.commit_of(transaction, after_slot)

    def waits(self) -> dict[int, list[int]]:
        return self._locks.waits()

    def locks(self) -> list[Lock]:
        return self._locks.listing()

    def activity(self) -> list[Activity]:
        return [each for client in self._term.attachments() for each in client.transactions]

    def take(self, counter_id: int, count: int, first: str, step: int) -> str:
        """A counter's values travel as text, since they may go past 64 bits."""
        return str(self._oracle.counters.take(counter_id, count, int(first), step))

    def take_cycling(self, counter_id: int, first: int, step: int, low: int, high: int) -> int:
        return self._oracle.counters.take_cycling(counter_id, first, step, low, high)

    def set_counter(self, counter_id: int, next_value: str) -> None:
        self._oracle.counters.set(counter_id, int(next_value))

    def replace_counter(self, counter_id: int, expected: str, next_value: str) -> bool:
        return self._oracle.counters.replace(counter_id, int(expected), int(next_value))

    def peek(self, counter_id: int) -> str | None:
        value = self._oracle.counters.peek(counter_id)
        return None if value is None else str(value)

    def readings(self) -> list[tuple[int, str, SetHistory]]:
        return [(i, str(value), history) for i, value, history in self._oracle.counters.readings()]

    def identity(self) -> bytes:
        return self._term.followers.identity()

    def followers(self) -> list[Follower]:
        return self._term.followers.listing()

    def follow(self, name: str, slot: int, seconds: float) -> None:
        self._term.followers.follow(name, self._kept(slot), seconds)

    def release(self, name: str) -> bool:
        return self._term.followers.release(name)

    def retention(self) -> float:
        return self._term.reclaimer.retention_seconds

    def retain(self, seconds: float) -> None:
        self._term.reclaimer.retain(seconds)

    def vacuum(self, ticket: int, seconds: float) -> bool:
        """Start a sweep for a new ticket, wait a while, and return whether it is done."""
        if ticket not in self._vacuums:
            self._vacuums[ticket] = self._term.start_vacuum()
        if not wait([self._vacuums[ticket]], seconds).done:
            return False
        self._vacuums.pop(ticket).result()
        return True

    def _keep(self, snapshot: Snapshot) -> Place:
        with self._mutex:
            if self.oldest is not None and snapshot.slot < self.oldest.slot:
                self.oldest = snapshot
        return snapshot.slot, snapshot.timestamp

    def _kept(self, slot: int) -> Snapshot:
        snapshot = self._oracle.snapshot_of(slot)
        if snapshot is None:
            raise snapshot_too_old()
        return snapshot

    def _unpack(self, reads: PackedReads) -> ReadSet:
        return ReadSet.unpack(reads, self._kept(reads.valid_slot))

    @contextmanager
    def _within(self, transaction: int) -> Iterator[None]:
        with self._mutex:
            if self.closed or transaction in self._abandoned:
                raise locks_lost()
            running = self._open.setdefault(transaction, threading.Lock())
        with running:
            if self._open.get(transaction) is not running:
                raise locks_lost()
            yield


def locks_lost() -> DatabaseError:
    return serialization_failure(
        "the loss of the transaction's locks",
        "The process that kept them, a directory's owner or a cluster's leader, has gone or has"
        " given this one up for dead. Nothing of the transaction was committed.",
    )
