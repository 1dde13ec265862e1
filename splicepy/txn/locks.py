"""Row locks in PostgreSQL's four modes, with a first-come queue and deadlock detection.

Invariant: no two transactions hold conflicting locks on one key, whether as keys or as ranges.

Locks are filed by holder, not by key. Asking for one looks at each transaction that holds a
conflicting mode in the table; in return a lock costs one dictionary entry, and any number are
released at once.

An owner may have an ally, which cannot go on while the owner waits: see `session_locks`.
"""

from __future__ import annotations

import threading
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice, pairwise

from msgspec import Struct

from splicepy.errors import SqlState
from splicepy.txn.control import Control, LockMode
from splicepy.txn.ranges import Ranges, after
from splicepy.txn.records import RESERVED_TABLES

_CONFLICTS = ((3,), (2, 3), (1, 2, 3), (0, 1, 2, 3))  # By `LockMode`.
_POLL_SECONDS = 0.02  # Cancelling is a plain assignment, so a waiter has to look.

Claim = tuple[int, bytes, LockMode]  # With its table and key.
# How many keys and ranges a transaction held at some moment, by table and mode.
LockMark = dict[tuple[int, int], tuple[int, int]]


class Lock(Struct, frozen=True):
    transaction_id: int
    table: int
    key: bytes
    stop: bytes | None  # If set, the lock is on the range from `key` to this.
    mode: LockMode
    granted: bool


class _Grant(Struct, eq=False):
    """One transaction's locks in one table and mode, in the order in which it got them."""

    keys: dict[bytes, None]
    ranges: Sequence[tuple[bytes, bytes]] = ()
    covered: Ranges | tuple[()] = ()  # `ranges`, searchable.

    def cut(self, key_count: int, ranges: Sequence[tuple[bytes, bytes]]) -> None:
        self.covered = Ranges(ranges) if ranges else ()
        self.ranges = ranges
        if key_count < len(self.keys) // 2:
            self.keys = dict.fromkeys(islice(self.keys, key_count))
        while len(self.keys) > key_count:
            self.keys.popitem()


class _Waiter:
    __slots__ = ("ally", "bell", "key", "mode", "owner", "queues", "table")

    def __init__(self, owner: int, table: int, key: bytes, mode: LockMode, queues: bool) -> None:
        self.owner = self.ally = owner
        self.table = table
        self.key = key
        self.mode = mode
        self.queues = queues  # Whether it lets earlier waiters go first.
        self.bell = threading.Lock()  # Released to wake it.

    @property
    def transaction(self) -> int:
        return max(self.owner, self.ally)  # A session's own number is negative.


class LockTable:
    def __init__(self) -> None:
        # Garbage collection may end a transaction at any point. So the mutex is re-entrant, and
        # loops run over copies.
        self._mutex = threading.RLock()
        self._holders: defaultdict[int, list[dict[int, _Grant]]] = defaultdict(
            lambda: [{} for _ in LockMode]
        )
        self._grants: dict[int, dict[tuple[int, int], _Grant]] = {}  # By owner.
        self._waiters: dict[int, _Waiter] = {}  # By owner, in order of arrival.

    def try_acquire(self, owner: int, table: int, key: bytes, mode: LockMode) -> bool:
        with self._mutex:
            by_mode = self._holders[table]
            grant = by_mode[mode].get(owner)
            if grant is not None and (key in grant.keys or key in grant.covered):
                return True
            for conflicting in _CONFLICTS[mode]:
                holders = by_mode[conflicting]
                if holders and len(holders) > (owner in holders):
                    for other, theirs in tuple(holders.items()):
                        if (key in theirs.keys or key in theirs.covered) and other != owner:
                            return False
            if self._waiters and any(self._ahead_of(self._waiter(owner, table, key, mode))):
                return False
            (grant or self._new_grant(owner, table, mode)).keys[key] = None
            return True

    def try_acquire_all(self, owner: int, table: int, keys: Sequence[bytes]) -> bool:
        """Take UPDATE locks on all of the keys, or, if any may be contended, on none."""
        with self._mutex:
            for theirs in self._rivals(owner, table, LockMode.UPDATE):
                if not theirs.keys.keys().isdisjoint(keys):
                    return False
                if theirs.covered and any(map(theirs.covered.__contains__, keys)):
                    return False
            for waiter in tuple(self._waiters.values()):
                if waiter.table == table and waiter.key in keys:
                    return False
            grant = self._holders[table][LockMode.UPDATE].get(owner)
            grant = grant or self._new_grant(owner, table, LockMode.UPDATE)
            grant.keys.update(dict.fromkeys(keys))
            return True

    def try_acquire_range(self, owner: int, table: int, start: bytes, stop: bytes) -> bool:
        """Take an UPDATE lock on a whole range, unless another holds or awaits a key in it."""
        with self._mutex:
            wanted = [each.key for each in tuple(self._waiters.values()) if each.table == table]
            for theirs in self._rivals(owner, table, LockMode.UPDATE):
                if theirs.covered and theirs.covered.overlaps(start, stop):
                    return False
                wanted += theirs.keys
            if any(start <= key < stop for key in wanted):
                return False
            grant = self._holders[table][LockMode.UPDATE].get(owner)
            grant = grant or self._new_grant(owner, table, LockMode.UPDATE)
            grant.cut(len(grant.keys), [*grant.ranges, (start, stop)])
            return True

    def try_each(self, owner: int, claims: Sequence[Claim]) -> int:
        """Take locks in order until one would have to wait, and return how many were taken."""
        for taken, claim in enumerate(claims):
            if not self.try_acquire(owner, *claim):
                return taken
        return len(claims)

    def acquire(
        self, owner: int, table: int, key: bytes, mode: LockMode, control: Control, ally: int = 0
    ) -> None:
        """Wait for a lock, until `control` says to stop or waiting would be a deadlock."""
        ally = ally or -control.session_id
        poll = partial(self.queue_for, owner, (table, key, mode), _POLL_SECONDS, ally)
        wait_for_lock(poll, partial(self.leave_queue, owner), control)

    def queue_for(self, owner: int, claim: Claim, seconds: float, ally: int = 0) -> bool:
        """Wait a while for a lock. Without it, the owner keeps its place in the queue."""
        table, key, mode = claim
        with self._mutex:
            waiter = self._waiters.get(owner)
            if waiter is None or (waiter.table, waiter.key, waiter.mode) != claim:
                self._waiters.pop(owner, None)
                waiter = self._waiters[owner] = self._waiter(owner, table, key, mode)
                waiter.ally = ally or owner
                self._refuse_deadlock(waiter)
        if self._admit(waiter):
            return True
        return waiter.bell.acquire(timeout=seconds) and self._admit(waiter)

    def is_called(self, owner: int) -> bool:
        """Return whether a waiter's lock has come free since it last looked."""
        waiter = self._waiters.get(owner)
        return waiter is None or not waiter.bell.locked()

    def leave_queue(self, owner: int) -> None:
        with self._mutex:
            self._waiters.pop(owner, None)
            self._wake()

    def mark(self, owner: int) -> LockMark:
        grants = self._grants.get(owner, {})
        return {place: (len(grant.keys), len(grant.ranges)) for place, grant in grants.items()}

    def release_to(self, owner: int, mark: LockMark) -> None:
        with self._mutex:
            for place, grant in self._grants.get(owner, {}).items():
                key_count, range_count = mark.get(place, (0, 0))
                if (key_count, range_count) != (len(grant.keys), len(grant.ranges)):
                    grant.cut(key_count, grant.ranges[:range_count])
            self._wake()

    def release(self, owner: int, claims: Sequence[Claim]) -> None:
        """Give up single keys. This spoils marks, so it is not for transactions."""
        with self._mutex:
            for table, key, mode in claims:
                if grant := self._holders[table][mode].get(owner):
                    grant.keys.pop(key, None)
            self._wake()

    def release_all(self, owner: int) -> None:
        with self._mutex:
            for table, mode in self._grants.get(owner, ()):
                self._holders[table][mode].pop(owner, None)
            self._grants.pop(owner, None)
            if self._waiters:
                self._waiters.pop(owner, None)
                self._wake()

    def widen(self, owner: int, floor: LockMark, at_least: int) -> None:
        """Trade the key locks taken since `floor` for ranges, wherever there are many.

        Ranges stop short of other transactions' locks. A range in a reserved table would lock
        the definitions of unrelated tables, so those keep their keys.
        """
        with self._mutex:
            for (table, mode), grant in self._grants.get(owner, {}).items():
                key_count, range_count = floor.get((table, mode), (0, 0))
                if table in RESERVED_TABLES or len(grant.keys) - key_count < at_least:
                    continue
                keys = sorted(islice(grant.keys, key_count, None))
                cuts = {0, len(keys)}
                for theirs in self._rivals(owner, table, mode):
                    cuts.update(bisect_left(keys, key) for key in theirs.keys)
                    cuts.update(bisect_left(keys, start) for start, _ in theirs.ranges)
                widened = Ranges(grant.ranges[range_count:])
                for low, high in pairwise(sorted(cuts)):
                    widened.add(keys[low], after(keys[high - 1]))
                grant.cut(key_count, [*grant.ranges[:range_count], *widened])

    def cover(self, owner: int, table: int, mode: LockMode) -> None:
        """Lock the gaps between other transactions' locks, unless the table is a reserved one."""
        if table in RESERVED_TABLES:
            return
        with self._mutex:
            taken: list[tuple[bytes, bytes]] = []
            for theirs in self._rivals(owner, table, mode):
                taken += [*theirs.ranges, *((key, after(key)) for key in theirs.keys)]
            grant = self._holders[table][mode].get(owner) or self._new_grant(owner, table, mode)
            grant.cut(len(grant.keys), [*grant.ranges, *Ranges(sorted(taken)).gaps()])

    def forget(self, table: int) -> None:
        with self._mutex:
            if not any(self._holders[table]):
                del self._holders[table]

    def waits(self) -> dict[int, list[int]]:
        """Return, for each waiting transaction, those that it waits for."""
        with self._mutex:
            return {
                each.transaction: sorted({*self._holding_up(each), *self._ahead_of(each)})
                for each in tuple(self._waiters.values())
            }

    def listing(self) -> list[Lock]:
        with self._mutex:
            locks = []
            for owner, grants in tuple(self._grants.items()):
                for (table, number), grant in grants.items():
                    mode = LockMode(number)
                    locks += [Lock(owner, table, key, None, mode, True) for key in grant.keys]
                    locks += [Lock(owner, table, *span, mode, True) for span in grant.ranges]
            for waiter in tuple(self._waiters.values()):
                locks.append(Lock(waiter.owner, waiter.table, waiter.key, None, waiter.mode, False))
            return locks

    def _admit(self, waiter: _Waiter) -> bool:
        owner, table, mode = waiter.owner, waiter.table, waiter.mode
        with self._mutex:
            waiter.bell.acquire(blocking=False)
            if self._is_blocked(waiter):
                return False
            grant = self._holders[table][mode].get(owner)
            (grant or self._new_grant(owner, table, mode)).keys[waiter.key] = None
            del self._waiters[owner]
            return True

    def _new_grant(self, owner: int, table: int, mode: int) -> _Grant:
        grant = _Grant({})
        # In this order, `release_all` finds it wherever an interrupt falls.
        self._grants.setdefault(owner, {})[table, mode] = grant
        self._holders[table][mode][owner] = grant
        return grant

    def _waiter(self, owner: int, table: int, key: bytes, mode: LockMode) -> _Waiter:
        # A holder that strengthens its lock goes first, since the queue may be waiting for it.
        holds = any(_holds(holders.get(owner), key) for holders in self._holders[table])
        return _Waiter(owner, table, key, mode, queues=not holds)

    def _rivals(self, owner: int, table: int, mode: int) -> Iterator[_Grant]:
        for conflicting in _CONFLICTS[mode]:
            for other, grant in tuple(self._holders[table][conflicting].items()):
                if other != owner:
                    yield grant

    def _holding_up(self, waiter: _Waiter) -> Iterator[int]:
        for conflicting in _CONFLICTS[waiter.mode]:
            for other, grant in tuple(self._holders[waiter.table][conflicting].items()):
                if other != waiter.owner and _holds(grant, waiter.key):
                    yield other

    def _ahead_of(self, waiter: _Waiter) -> Iterator[int]:
        if waiter.queues:
            for other in tuple(self._waiters.values()):
                if other.owner == waiter.owner:
                    return
                same_key = other.key == waiter.key and other.table == waiter.table
                if same_key and other.mode in _CONFLICTS[waiter.mode]:
                    yield other.owner

    def _is_blocked(self, waiter: _Waiter) -> bool:
        return any(self._ahead_of(waiter)) or any(self._holding_up(waiter))

    def _wake(self) -> None:
        for waiter in tuple(self._waiters.values()):
            if waiter.bell.locked() and not self._is_blocked(waiter):
                waiter.bell.release()

    def _refuse_deadlock(self, waiter: _Waiter) -> None:
        """Raise if the new waiter closes a cycle that no change of queue order can open."""
        if not any(
            _holds(self._holders[other.table][conflicting].get(ours), other.key)
            for other in tuple(self._waiters.values())
            for conflicting in _CONFLICTS[other.mode]
            for ours in (waiter.owner, waiter.ally)
        ):
            return  # Nobody waits for us, which is usual and spares the search.
        if cycle := self._cycle(waiter, through_queues=False):
            owners = [member.transaction for member in (*cycle, waiter)]
            raise SqlState.DEADLOCK_DETECTED.error(
                "deadlock detected",
                detail=" ".join(
                    f"Transaction {one} waits for transaction {other}."
                    for one, other in pairwise(owners)
                ),
                hint="Roll back, then run the whole transaction again.",
            )
        while cycle := self._cycle(waiter, through_queues=True):
            for member, awaited in pairwise([*cycle, waiter]):
                if {awaited.owner, awaited.ally}.isdisjoint(self._holding_up(member)):
                    member.queues = False
            self._wake()

    def _cycle(self, first: _Waiter, through_queues: bool) -> list[_Waiter]:
        """Return waiters from `first` on, each waiting for the next and the last for `first`."""
        paths = [[first]]
        seen: set[int] = set()
        allied = {waiter.ally: waiter for waiter in tuple(self._waiters.values())}
        while paths:
            path = paths.pop()
            awaited = set(self._holding_up(path[-1]))
            if through_queues:
                awaited.update(self._ahead_of(path[-1]))
            if first.owner in awaited or first.ally in awaited:
                return path
            for owner in awaited - seen:
                seen.add(owner)
                if waiter := self._waiters.get(owner) or allied.get(owner):
                    paths.append([*path, waiter])
        return []


def wait_for_lock(poll: Callable[[], bool], leave: Callable[[], None], control: Control) -> None:
    timeout = control.lock_timeout_seconds
    deadline = time.monotonic() + timeout
    try:
        control.before_wait()
        while not poll():
            control.check()
            if timeout and time.monotonic() >= deadline:
                raise SqlState.LOCK_NOT_AVAILABLE.error("canceling statement due to lock timeout")
    except BaseException:
        leave()
        raise


def _holds(grant: _Grant | None, key: bytes) -> bool:
    return grant is not None and (key in grant.keys or key in grant.covered)
