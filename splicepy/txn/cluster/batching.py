"""A transaction whose oracle is a round trip away, and which so asks for locks in batches.

Invariant: locks are taken in the order in which they were asked for, and all that were put off
are held, and their rows found unchanged, before anything is flushed, committed or read from a
newer snapshot.
"""

from __future__ import annotations

from collections.abc import Sequence

from splicepy.txn.authority import Authority
from splicepy.txn.claims import Claims, ClaimsMark, concurrent_update
from splicepy.txn.cluster.remote import RemoteOracle
from splicepy.txn.control import (
    ConflictMode,
    Control,
    Isolation,
    LockMode,
    LockWait,
    RestartStatement,
)
from splicepy.txn.locks import Claim
from splicepy.txn.transaction import Transaction
from splicepy.txn.view import View

_LARGEST_BATCH = 1000
_BATCH_AFTER_WAITING = 64  # Where one row is contended its neighbours often are too.


class _BatchedClaims(Claims):
    __slots__ = ("put_off", "restarts")

    def __init__(self, oracle: Authority, control: Control, owner: int) -> None:
        super().__init__(oracle, control, owner)
        self.put_off: list[tuple[Claim, int]] = []  # With the snapshot that each row was read at.
        self.restarts = False  # Whether a conflict runs the statement again.

    def take(
        self, table: int, key: bytes, mode: LockMode, wait: LockWait, may_queue: bool = False
    ) -> bool:
        if self.put_off and wait is LockWait.BLOCK:
            self.catch_up([(table, key, mode)])
            return True
        self.catch_up()
        return super().take(table, key, mode, wait)

    def take_all(self, table: int, keys: Sequence[bytes]) -> None:
        self.catch_up()
        super().take_all(table, keys)

    def mark(self) -> ClaimsMark:
        self.catch_up()
        return super().mark()

    def release_to(self, mark: ClaimsMark) -> None:
        self.put_off = []
        super().release_to(mark)

    def catch_up(self, more: Sequence[Claim] = ()) -> None:
        """Take the locks that were put off, and then some whose rows the caller will check."""
        reads, self.put_off = self.put_off, []
        claims = [claim for claim, _ in reads] + list(more)
        done, size = 0, _LARGEST_BATCH
        try:
            while done < len(claims):
                batch = claims[done : done + size]
                taken = self._oracle.locks.try_each(self._owner, batch)
                self._until_review -= taken
                self._require_as_read(reads[done : done + taken])
                done, size = done + taken, _LARGEST_BATCH
                if taken < len(batch):
                    super().take(*claims[done], LockWait.BLOCK)
                    self._require_as_read(reads[done : done + 1])
                    done, size = done + 1, _BATCH_AFTER_WAITING
        except BaseException:
            self.put_off = reads[done:]  # Their writes stay until they are undone.
            raise
        if self._until_review < 0:
            self._review()

    def _take_each(self, claims: Sequence[Claim]) -> None:
        if self._control.conflict_mode is ConflictMode.OPTIMISTIC:
            super()._take_each(claims)
        else:
            self.catch_up(claims)

    def _require_as_read(self, reads: Sequence[tuple[Claim, int]]) -> None:
        if (table := self._first_changed(reads)) is not None:
            raise RestartStatement(table) if self.restarts else concurrent_update()


class ClusterTransaction(Transaction):
    __slots__ = ()
    _claims: _BatchedClaims
    _oracle: RemoteOracle

    def __init__(self, oracle: Authority, control: Control, isolation: Isolation, number: int):
        super().__init__(oracle, control, isolation, number)
        self._claims = _BatchedClaims(oracle, control, number)

    def start_statement(self) -> View:
        self.await_locks()
        if self.isolation is Isolation.READ_COMMITTED:
            self._require_snapshot_kept()
        return super().start_statement()

    def undo_statement(self) -> None:
        self._claims.put_off = []
        super().undo_statement()

    def lock_soon(
        self, table: int, key: bytes, mode: LockMode, wait: LockWait = LockWait.BLOCK
    ) -> bool:
        if self.control.conflict_mode is ConflictMode.OPTIMISTIC or wait is not LockWait.BLOCK:
            return self.lock(table, key, mode, wait)
        claims, snapshot = self._claims, self._snapshot or self._begin()
        claims.restarts = self.isolation is Isolation.READ_COMMITTED
        claims.put_off.append(((table, key, mode), snapshot.timestamp))
        if len(claims.put_off) >= _LARGEST_BATCH:
            claims.catch_up()
        return True

    def await_locks(self) -> None:
        if self._claims.put_off:
            self._claims.catch_up()

    def secure_locks(self) -> None:
        self.await_locks()
        super().secure_locks()

    def latest(self) -> View:
        self.await_locks()
        return super().latest()

    def commit(self) -> None:
        try:
            self.secure_locks()
            self._require_snapshot_kept()
            if not self.has_writes:  # Then no commit request would find out that they were lost.
                self._oracle.link.require_locks(self.id)
        except BaseException:
            self.rollback()
            raise
        super().commit()

    def _require_snapshot_kept(self) -> None:
        """Conflicts are found from stored versions, so none since the snapshot may have gone."""
        if self._snapshot is not None and self.has_writes:
            self._oracle.link.require_kept(self._snapshot.timestamp)
