"""A place in a lock's queue, for a caller whose thread has better things to do than wait."""

from __future__ import annotations

from splicepy.txn.control import Control
from splicepy.txn.locks import Claim, LockTable


class QueuedForLock(Exception):
    """Raised where a READ COMMITTED statement would wait for a row, and most likely start over.

    Whoever catches it undoes the statement, calls `wait` sooner or later, and runs it again.
    Meanwhile the transaction counts as waiting, so that deadlocks are found.
    """

    def __init__(self, locks: LockTable, owner: int, claim: Claim, control: Control) -> None:
        self._locks, self._owner, self._claim, self._control = locks, owner, claim, control
        self._is_held = self._try()

    def is_due(self) -> bool:
        """Whether `wait` would return at once. Any thread may ask."""
        return self._is_held or self._locks.is_called(self._owner)

    def wait(self) -> None:
        if not (self._is_held or self._try()):
            self._locks.acquire(self._owner, *self._claim, self._control)

    def _try(self) -> bool:
        try:
            return self._locks.queue_for(self._owner, self._claim, 0, -self._control.session_id)
        except BaseException:
            self._locks.leave_queue(self._owner)
            raise
