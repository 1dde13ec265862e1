"""The locks that one transaction needs: taken at once, or, optimistically, noted for later.

Invariant: after `settle`, every lock that was asked for is held, and no key that was only noted
has been committed by another transaction since the caller read it.
"""

from __future__ import annotations

import weakref
from collections import defaultdict
from collections.abc import Iterable, Sequence

from splicepy.errors import DatabaseError, SqlState
from splicepy.txn import log
from splicepy.txn.authority import Authority
from splicepy.txn.control import ConflictMode, Control, LockMode, LockWait, serialization_failure
from splicepy.txn.locks import Claim, LockMark, LockTable
from splicepy.txn.log import Snapshot
from splicepy.txn.queued import QueuedForLock

_OPTIMISTIC = ConflictMode.OPTIMISTIC
_BUFFER_BYTES_PER_LOCK = 512  # So the default buffer allows 131,072 locks before they widen.
_FEWEST_TO_WIDEN = 256
_KEYS_PER_READ = 512


class ClaimsMark:
    __slots__ = ("__weakref__", "locks", "noted")

    def __init__(self, locks: LockMark, noted: int) -> None:
        self.locks = locks
        self.noted = noted


class Claims:
    __slots__ = ("_control", "_marks", "_oracle", "_owner", "_until_review", "noted", "verified")

    def __init__(self, oracle: Authority, control: Control, owner: int) -> None:
        self._oracle = oracle
        self._control = control
        self._owner = owner
        self.noted: dict[Claim, int] = {}  # The timestamp as of which each key was read.
        # No commit up to this one changed a noted key. It also keeps later ones from reclaiming.
        self.verified: Snapshot | None = None
        self._marks: list[weakref.ref[ClaimsMark]] = []
        self._until_review = _FEWEST_TO_WIDEN

    def take(
        self, table: int, key: bytes, mode: LockMode, wait: LockWait, may_queue: bool = False
    ) -> bool:
        """Return False if the row is skipped. The caller reads the row after this, not before."""
        self._until_review -= 1
        if self._until_review < 0:
            self._review()
        control = self._control
        if control.conflict_mode is _OPTIMISTIC:
            newest = self._oracle.snapshot
            if not self.noted:
                self.verified = newest
            self.noted.setdefault((table, key, mode), newest.timestamp)
        elif not self._oracle.locks.try_acquire(self._owner, table, key, mode):
            if wait is LockWait.SKIP:
                return False
            if wait is LockWait.NOWAIT:
                raise SqlState.LOCK_NOT_AVAILABLE.error("could not obtain lock on row")
            if control.conflict_mode is ConflictMode.FAIL:
                raise _locked()
            locks = self._oracle.locks
            if may_queue and isinstance(locks, LockTable) and not control.lock_timeout_seconds:
                raise QueuedForLock(locks, self._owner, (table, key, mode), control)
            locks.acquire(self._owner, table, key, mode, control)
        return True

    def take_all(self, table: int, keys: Sequence[bytes]) -> None:
        """Take UPDATE locks."""
        if self._until_review < 0:
            self._review()
        locks = self._oracle.locks
        optimistic = self._control.conflict_mode is _OPTIMISTIC
        if not optimistic and locks.try_acquire_all(self._owner, table, keys):
            self._until_review -= len(keys)
            return
        # In one order, so that two such calls do not deadlock.
        self._take_each([(table, key, LockMode.UPDATE) for key in sorted(keys)])

    def settle(self) -> None:
        """Take the noted locks without waiting, and check that their rows are unchanged."""
        oracle = self._oracle
        if oracle.locks.try_each(self._owner, list(self.noted)) < len(self.noted):
            raise _locked()
        self._require_unchanged(self.noted)
        # Some of these locks were asked for before a savepoint, and must outlast it.
        held = oracle.locks.mark(self._owner)
        for reference in self._marks:
            if (mark := reference()) and mark.noted:
                mark.locks, mark.noted = held, 0
        self.noted, self.verified = {}, None

    def verify(self, newest: Snapshot) -> None:
        """Check the noted keys, before own writes are laid over a newer snapshot.

        Otherwise a row could be seen as we wrote it, beside the index entries of a rival's write.
        """
        since = self.verified
        if since is not None and since.slot < newest.slot:
            self._require_unchanged(self._suspects(since.slot, newest.slot))
            self.verified = newest

    def mark(self) -> ClaimsMark:
        mark = ClaimsMark(self._oracle.locks.mark(self._owner), len(self.noted))
        self._last_mark()
        self._marks.append(weakref.ref(mark))
        return mark

    def release_to(self, mark: ClaimsMark) -> None:
        while self._last_mark() is not mark:
            self._marks.pop()
        while len(self.noted) > mark.noted:
            self.noted.popitem()
        self._oracle.locks.release_to(self._owner, mark.locks)

    def has(self, mark: ClaimsMark) -> bool:
        return any(reference() is mark for reference in reversed(self._marks))

    def _take_each(self, claims: Sequence[Claim]) -> None:
        for claim in claims:
            self.take(*claim, LockWait.BLOCK)

    def _suspects(self, after_slot: int, last_slot: int) -> Iterable[Claim]:
        """Return the claims that these commits may have broken: all, unless the log is shorter."""
        if len(self.noted) <= last_slot - after_slot:
            return self.noted
        suspects: list[Claim] = []
        for record in log.read_records(self._oracle.store, after_slot, last_slot):
            for change in record.changes:
                if change.ranges:
                    return self.noted
                named = ((change.table, key, mode) for mode in LockMode for key in change.keys)
                suspects += filter(self.noted.__contains__, named)
        return suspects

    def _require_unchanged(self, claims: Iterable[Claim]) -> None:
        if self._first_changed((claim, self.noted[claim]) for claim in claims) is not None:
            raise concurrent_update()

    def _first_changed(self, reads: Iterable[tuple[Claim, int]]) -> int | None:
        """Return the table of a key that has been committed since it was read, if there is one."""
        oracle = self._oracle
        doubtful: defaultdict[int, list[tuple[bytes, int]]] = defaultdict(list)
        for (table, key, _), read_at in reads:
            if oracle.last_change(table) > read_at:
                doubtful[table].append((key, read_at))
        for table, pairs in doubtful.items():
            for offset in range(0, len(pairs), _KEYS_PER_READ):
                keys, times = zip(*pairs[offset : offset + _KEYS_PER_READ], strict=True)
                sight = oracle.sight(table, oracle.snapshot.timestamp)
                for cell, read_at in zip(sight.get_many(keys), times, strict=True):
                    if cell is not None and sight.commit_timestamp(cell[0]) > read_at:
                        return table
        return None

    def _last_mark(self) -> ClaimsMark | None:
        while self._marks:
            if mark := self._marks[-1]():
                return mark
            self._marks.pop()
        return None

    def _review(self) -> None:
        """Keep the memory that locks take in proportion to the write buffer's."""
        limit = max(self._control.buffer_bytes // _BUFFER_BYTES_PER_LOCK, _FEWEST_TO_WIDEN)
        if len(self.noted) >= limit:
            self.settle()
        floor = self._last_mark()
        self._oracle.locks.widen(self._owner, floor.locks if floor else {}, limit)
        self._until_review = limit // 4


def concurrent_update() -> DatabaseError:
    return serialization_failure(
        "concurrent update", "Another transaction committed a change to the row after it was read."
    )


def _locked() -> DatabaseError:
    return serialization_failure("concurrent update", "Another transaction has locked the row.")
