"""Stand-ins for the oracle and its parts, in a process that does not hold them.

Invariant: a commit is reported as failed only if it can never take effect. If its reply is lost
the log is asked, and if the log cannot be, the outcome is reported as unknown.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial

from splicepy.errors import DatabaseError, SqlState
from splicepy.storage.contract import END_OF_TIME, Cell, Store
from splicepy.txn.authority import CommitRequest
from splicepy.txn.buffer import OwnFlush
from splicepy.txn.cluster.attachment import Attachment, locks_lost
from splicepy.txn.cluster.link import ChannelLost, Link
from splicepy.txn.cluster.serving import outcome_unknown
from splicepy.txn.cluster.stamps import stamped_sight
from splicepy.txn.control import Control, LockMode
from splicepy.txn.locks import Claim, Lock, LockMark, wait_for_lock
from splicepy.txn.log import Snapshot
from splicepy.txn.publishing import MAX_LISTED_KEY_BYTES
from splicepy.txn.reads import ReadSet
from splicepy.txn.records import TOMBSTONE, Flush, Follower, SetHistory, Storage
from splicepy.txn.visibility import Sight

_POLL_SECONDS = 0.05  # A wait for a lock is a series of calls, so that it can be cancelled.
_MOST_REMEMBERED_FLUSHES = 100_000


class RemoteOracle:
    largest_commit_bytes = MAX_LISTED_KEY_BYTES  # Stamping needs the keys to be in the record.

    def __init__(self, store: Store, link: Link) -> None:
        self.store, self.link = store, link
        self.locks = RemoteLocks(link)
        self.last_change = link.last_change
        self._commits: dict[int, int] = {}  # Of flushes that had no stamp when we met them.
        self._committing: dict[int, Snapshot] = {}  # By transaction: a commit before its own.

    @property
    def snapshot(self) -> Snapshot:
        return self.link.snapshot

    def newest(self) -> Snapshot:
        self.store.check()
        self.link.call(Attachment.touch)
        return self.link.snapshot

    def sight(self, table: int, snapshot: int, own: Sequence[OwnFlush] = ()) -> Sight:
        first_flush = own[0].flush.timestamp if own else END_OF_TIME
        kept = partial(self.link.require_kept, snapshot, first_flush)
        return stamped_sight(self, table, snapshot, own, kept)

    def get(self, table: int, key: bytes, snapshot: int) -> Cell | None:
        return self.sight(table, snapshot).get(key)

    def committed(self, table: int, key: bytes) -> tuple[int, bytes]:
        snapshot = self.snapshot
        sight = self.sight(table, snapshot.timestamp)
        cell = sight.get(key)
        return (0, TOMBSTONE) if cell is None else (sight.commit_timestamp(cell[0]), cell[1])

    def resolve(self, flushes: Sequence[int], snapshot: int) -> dict[int, int]:
        known = {flush: commit for flush in flushes if (commit := self._commits.get(flush))}
        if unknown := [flush for flush in flushes if flush not in known]:
            known.update(self.link.call(Attachment.resolve, unknown, snapshot))
            self._remember(known)
        return known

    def snapshot_at(self, unix_microseconds: int) -> Snapshot:
        return self.link.call_and_pin(Attachment.snapshot_at, self.link.pin, unix_microseconds)

    def snapshot_of(self, slot: int) -> Snapshot | None:
        if slot == (known := self.snapshot).slot:
            return known
        link = self.link
        return link.call_and_pin(Attachment.snapshot_of, lambda at: at and link.pin(at), slot)

    def oldest_snapshot(self) -> Snapshot:
        return self.link.call_and_pin(Attachment.oldest_snapshot, self.link.pin)

    def now(self) -> tuple[int, Snapshot]:
        return self.link.call_and_pin(Attachment.now, lambda now: (now[0], self.link.pin(now[1])))

    def create_storage(self, transaction: int, table: int | None = None) -> int:
        return self.link.call_in(transaction, Attachment.create_storage, table)

    def announce_flush(self, transaction: int, table: int, start: bytes, stop: bytes) -> Flush:
        return self.link.call_in(transaction, Attachment.announce_flush, table, start, stop)

    def validate(self, reads: ReadSet) -> None:
        self.link.call(Attachment.validate, reads.pack())

    def commit(self, request: CommitRequest) -> None:
        link, transaction = self.link, request.transaction
        if not (hold := link.holds.get(transaction)) or not hold.flush_timestamp:
            link.call_in(transaction, Attachment.try_each, [])
            hold = link.holds[transaction]
        pending = hold.flush_timestamp if request.puts else 0
        for cells in request.puts:
            cells.timestamp = pending
        try:
            self.store.ingest(*request.puts)
        except DatabaseError as error:
            if error.sqlstate == SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE:
                link.require_locks(transaction)  # If they went, that is why a table has.
            raise
        arguments = (
            transaction,
            pending,
            request.changes,
            request.key_bytes,
            [entry for entry in request.entries if isinstance(entry, Flush)],
            [entry.table for entry in request.entries if isinstance(entry, Storage)],
            request.dropped,
            [reads.pack() for reads in request.reads],
        )
        self._committing[transaction] = link.snapshot
        try:
            request.outcome = link.ask_for(hold, Attachment.commit, arguments)
            del link.holds[transaction]
        except DatabaseError as error:
            request.outcome = error
        except ChannelLost:
            request.outcome = self._outcome(transaction)
        if isinstance(request.outcome, DatabaseError):
            raise request.outcome
        if pending and request.outcome:
            self._remember({pending: request.outcome})

    def end(self, transaction: int, request: CommitRequest | None) -> None:
        try:
            if request is not None and request.outcome is None and transaction in self._committing:
                request.outcome = outcome_unknown("It was interrupted.")  # As asking may be.
                request.outcome = self._outcome(transaction)
        finally:
            self._committing.pop(transaction, None)
            self.link.end(transaction)

    def _outcome(self, transaction: int) -> int | DatabaseError:
        try:
            since = self._committing[transaction]
            return self.link.call(Attachment.outcome, transaction, since.slot) or locks_lost()
        except DatabaseError as error:
            return outcome_unknown(f"Its reply was lost, and then: {error.message}. {error.detail}")

    def _remember(self, commits: dict[int, int]) -> None:
        if len(self._commits) > _MOST_REMEMBERED_FLUSHES:
            self._commits = {}
        self._commits.update(commits)


class RemoteLocks:
    def __init__(self, link: Link) -> None:
        self._link = link

    def try_acquire(self, owner: int, table: int, key: bytes, mode: LockMode) -> bool:
        return self.try_each(owner, [(table, key, mode)]) == 1

    def try_each(self, owner: int, claims: Sequence[Claim]) -> int:
        return self._link.call_in(owner, Attachment.try_each, list(claims))

    def try_acquire_all(self, owner: int, table: int, keys: Sequence[bytes]) -> bool:
        return self._link.call_in(owner, Attachment.try_all, table, list(keys))

    def try_acquire_range(self, owner: int, table: int, start: bytes, stop: bytes) -> bool:
        return self._link.call_in(owner, Attachment.try_range, table, start, stop)

    def acquire(
        self, owner: int, table: int, key: bytes, mode: LockMode, control: Control, ally: int = 0
    ) -> None:
        claim, ally = (table, key, mode), ally or -control.session_id

        def poll() -> bool:
            return self._link.call_in(owner, Attachment.queue_for, claim, _POLL_SECONDS, ally)

        wait_for_lock(poll, partial(self._give_back, owner, Attachment.leave_queue), control)

    def mark(self, owner: int) -> LockMark:
        return self._link.call_in(owner, Attachment.mark) if owner in self._link.holds else {}

    def release(self, owner: int, claims: Sequence[Claim]) -> None:
        self._give_back(owner, Attachment.release_keys, list(claims))

    def release_to(self, owner: int, mark: LockMark) -> None:
        self._give_back(owner, Attachment.release_to, mark)

    def widen(self, owner: int, floor: LockMark, at_least: int) -> None:
        self._link.call_in(owner, Attachment.widen, floor, at_least)

    def cover(self, owner: int, table: int, mode: LockMode) -> None:
        self._link.call_in(owner, Attachment.cover, table, mode)

    def waits(self) -> dict[int, list[int]]:
        return self._link.call(Attachment.waits)

    def listing(self) -> list[Lock]:
        return self._link.call(Attachment.locks)

    def _give_back(self, owner: int, method: Callable[..., None], *arguments: object) -> None:
        """This is done while handling errors, so a failure only dooms the transaction."""
        if hold := self._link.holds.get(owner):
            done = False
            with suppress(DatabaseError):
                self._link.call_in(owner, method, *arguments)
                done = True
            hold.in_doubt |= not done


class RemoteCounters:
    def __init__(self, link: Link) -> None:
        self._call = link.call

    def take(self, counter_id: int, count: int = 1, first: int = 1, step: int = 1) -> int:
        return int(self._call(Attachment.take, counter_id, count, str(first), step))

    def take_cycling(self, counter_id: int, first: int, step: int, low: int, high: int) -> int:
        return self._call(Attachment.take_cycling, counter_id, first, step, low, high)

    def set(self, counter_id: int, next_value: int) -> None:
        self._call(Attachment.set_counter, counter_id, str(next_value))

    def replace(self, counter_id: int, expected: int, next_value: int) -> bool:
        return self._call(Attachment.replace_counter, counter_id, str(expected), str(next_value))

    def peek(self, counter_id: int) -> int | None:
        value = self._call(Attachment.peek, counter_id)
        return None if value is None else int(value)

    def readings(self) -> Iterable[tuple[int, int, SetHistory]]:
        return [(i, int(value), history) for i, value, history in self._call(Attachment.readings)]


class RemoteFollowers:
    def __init__(self, link: Link) -> None:
        self._call = link.call

    def identity(self) -> bytes:
        return self._call(Attachment.identity)

    def persist(self) -> None:
        """A leader stores the identity as it takes over, and every commit is durable."""

    def listing(self) -> list[Follower]:
        return self._call(Attachment.followers)

    def follow(self, name: str, snapshot: Snapshot, seconds: float) -> None:
        self._call(Attachment.follow, name, snapshot.slot, seconds)

    def release(self, name: str) -> bool:
        return self._call(Attachment.release, name)
