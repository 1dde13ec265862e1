"""Locks that a session holds itself, so that they can outlast its transactions.

Their owner is the session's id, negated. It and the session's transaction are allies: whoever
waits for one also waits for whatever the other is waiting for.
"""

from __future__ import annotations

from splicepy.txn.authority import Authority
from splicepy.txn.control import Control, LockMode

SESSION_LOCKS = 15  # A reserved table, which has no rows.


class SessionLocks:
    def __init__(self, oracle: Authority, control: Control) -> None:
        self._oracle, self._control, self._owner = oracle, control, -control.session_id

    def try_acquire(self, key: bytes, mode: LockMode) -> bool:
        return self._oracle.locks.try_acquire(self._owner, SESSION_LOCKS, key, mode)

    def acquire(self, key: bytes, mode: LockMode, transaction: int) -> None:
        locks = self._oracle.locks
        locks.acquire(self._owner, SESSION_LOCKS, key, mode, self._control, transaction)

    def release(self, held: list[tuple[bytes, LockMode]]) -> None:
        self._oracle.locks.release(self._owner, [(SESSION_LOCKS, *each) for each in held])

    def release_all(self) -> None:
        self._oracle.store.check()
        self._oracle.end(self._owner, None)

    def confirm(self, transaction: int | None = None) -> None:
        """Raise if these locks went with the process that kept them.

        The transaction is first tied to that process, so that it cannot commit without them.
        """
        if transaction is not None:
            self._oracle.locks.try_each(transaction, [])
        self._oracle.locks.try_each(self._owner, [])
