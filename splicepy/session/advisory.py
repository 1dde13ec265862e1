"""A session's advisory locks. The lock manager has each once, however often it was taken."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, TypeAlias, TypeVar

from splicepy.errors import Error, SqlState
from splicepy.txn import LockMode, Transaction

if TYPE_CHECKING:
    from splicepy.session.session import Session

T = TypeVar("T")
Held: TypeAlias = tuple[bytes, LockMode]

MOST_ADVISORY_LOCKS = 100_000  # For one session.


class AdvisoryLocks:
    def __init__(self, session: Session) -> None:
        self._session, self._host = session, session.host
        self._locks = session.host.manager.session_locks(session.host.control)
        self._for_session: Counter[Held] = Counter()
        self._for_transaction: set[Held] = set()

    def lock(self, key: bytes, shared: bool, for_session: bool, wait: bool) -> bool:
        block, held = self._session.open_block(), (key, _mode(shared))
        if self._holds(held):
            self._ask(self._locks.confirm)
        elif not self._acquire(held, block.transaction.id if wait else None):
            return False
        if for_session:
            self._for_session[held] += 1
        elif held in self._for_transaction:
            return True
        else:
            self._for_transaction.add(held)
        block.attach(_Taken(self, held, for_session))
        return True

    def unlock(self, key: bytes, shared: bool) -> bool:
        held = key, _mode(shared)
        if held not in self._for_session:
            name = "ShareLock" if shared else "ExclusiveLock"
            self._host.notice(f"you don't own a lock of type {name}", "warning")
            return False
        self._ask(self._locks.confirm)
        self.give_back(held, for_session=True)
        return True

    def unlock_all(self) -> None:
        """Those that last for the transaction stay."""
        held, self._for_session = self._for_session, Counter()
        self._release(held)

    def give_back(self, held: Held, for_session: bool) -> None:
        if not for_session:
            self._for_transaction.discard(held)
        elif self._for_session[held] > 1:
            self._for_session[held] -= 1
        else:
            self._for_session.pop(held, None)
        self._release([held])

    def release_all(self) -> None:
        self._for_session.clear()
        self._for_transaction.clear()
        with suppress(Error):  # The database is closed, and has no locks.
            self._locks.release_all()
        self._host.holds_advisory = False

    def confirm(self, transaction: Transaction) -> None:
        """Let no writes commit that were made under locks which have since been lost."""
        if self._host.manager.may_lose_locks and transaction.has_writes:
            self._ask(lambda: self._locks.confirm(transaction.id))

    def _holds(self, held: Held) -> bool:
        return held in self._for_session or held in self._for_transaction

    def _acquire(self, held: Held, waiting_transaction: int | None) -> bool:
        if len(self._for_session) + len(self._for_transaction) >= MOST_ADVISORY_LOCKS:
            message = f"a session can hold at most {MOST_ADVISORY_LOCKS} advisory locks"
            raise SqlState.PROGRAM_LIMIT_EXCEEDED.error(message)
        self._host.holds_advisory, granted = True, False
        try:
            if self._ask(lambda: self._locks.try_acquire(*held)):
                granted = True
            elif waiting_transaction is not None:
                self._ask(lambda: self._locks.acquire(*held, waiting_transaction))
                granted = True
        finally:
            if not granted:  # An interrupt may have come after the grant.
                self._release([held])
        return granted

    def _release(self, candidates: Iterable[Held]) -> None:
        if not self._host.holds_advisory:
            return
        if not self._for_session and not self._for_transaction:
            self.release_all()
        elif free := [held for held in candidates if not self._holds(held)]:
            with suppress(Error):  # Then they are all lost, which the next use reports.
                self._locks.release(free)

    def _ask(self, call: Callable[[], T]) -> T:
        """A loss is reported once. It ends the transaction, and the session then holds nothing."""
        try:
            return call()
        except Error as error:
            if error.sqlstate == SqlState.SERIALIZATION_FAILURE:
                error.detail = "This session's advisory locks are gone. Take them again."
                self.release_all()
                if self._session.block is not None:
                    self._session.block.abort()
            raise


class _Taken:
    """One taking of a lock, as the transaction block keeps it."""

    def __init__(self, locks: AdvisoryLocks, held: Held, for_session: bool) -> None:
        self._locks, self._held, self._for_session = locks, held, for_session
        self._undone = False

    def prepare_commit(self) -> None:
        pass

    def end(self, committed: bool) -> None:
        if not self._for_session:
            self._locks.give_back(self._held, for_session=False)

    def restart(self) -> None:
        """The statement runs again, and must not count twice."""
        if self._for_session and not self._undone:
            self._undone = True
            self._locks.give_back(self._held, for_session=True)


def _mode(shared: bool) -> LockMode:
    return LockMode.SHARE if shared else LockMode.UPDATE
