"""PEP 249's connection."""

from __future__ import annotations

import _thread
import os
import random
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from typing import TYPE_CHECKING, Self, TypeVar

from splicepy import errors
from splicepy.dbapi.cursor import Cursor
from splicepy.dbapi.parameters import Parameters
from splicepy.errors import SqlState
from splicepy.session.session import Session

if TYPE_CHECKING:
    from splicepy.maintenance.backup import BackupReport

T = TypeVar("T")
_RETRIED = (SqlState.SERIALIZATION_FAILURE, SqlState.DEADLOCK_DETECTED)
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.002, 0.5
_jitter = random.Random()  # Its own, so that retries do not disturb a program's seeded one.


def connect(
    target: str | os.PathLike[str], autocommit: bool = False, *, user: str | None = None
) -> Connection:
    """Open a directory, which is made if missing, or ":memory:" for a temporary database.

    `user` is the role whose privileges limit the connection. No password is asked for.
    """
    return Connection(Session(target, autocommit, user))


class Connection:
    Warning = errors.Warning
    Error = errors.Error
    InterfaceError = errors.InterfaceError
    DatabaseError = errors.DatabaseError
    DataError = errors.DataError
    OperationalError = errors.OperationalError
    IntegrityError = errors.IntegrityError
    InternalError = errors.InternalError
    ProgrammingError = errors.ProgrammingError
    NotSupportedError = errors.NotSupportedError

    def __init__(self, session: Session) -> None:
        self._session = session
        self._savepoint_numbers = count(1)
        self._finalizer = weakref.finalize(self, _close_abandoned, session)
        self._finalizer.atexit = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        """Commit, unless the block raised, and close."""
        try:
            if kind is None and not self.closed:
                self.commit()
        finally:
            self.close()

    @property
    def closed(self) -> bool:
        return self._session.closed

    @property
    def autocommit(self) -> bool:
        return self._session.autocommit

    @autocommit.setter
    def autocommit(self, value: bool) -> None:
        self._require_idle("change autocommit")
        self._session.autocommit = bool(value)

    @property
    def notices(self) -> deque[tuple[str, str]]:
        """The level and text of the latest notices and warnings, oldest first."""
        return self._session.host.notices

    def cursor(self) -> Cursor:
        self._session.check_open()
        return Cursor(self, self._session)

    def execute(self, operation: str, parameters: Parameters | None = None) -> Cursor:
        return Cursor(self, self._session).execute(operation, parameters)

    def commit(self) -> None:
        self._session.end(commit=True)

    def rollback(self) -> None:
        self._session.end(commit=False)

    def cancel(self) -> None:
        """Stop the running statement, from another thread or a signal handler."""
        self._session.cancel()

    def close(self) -> None:
        """Roll back what is not committed. Closing again does nothing."""
        self._finalizer.detach()
        self._session.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """A transaction, or a savepoint inside one, that is undone if the block raises."""
        savepoint = self._session.block and f"SAVEPOINT splicepy_{next(self._savepoint_numbers)}"
        self.execute(savepoint or "BEGIN")
        try:
            yield
            self._session.check_not_failed()
        except BaseException:
            block = self._session.block
            if block is not None and not savepoint:
                self.rollback()
            elif block is not None and block.transaction.active:
                self.execute(f"ROLLBACK TO {savepoint}; RELEASE {savepoint}")
            raise
        if savepoint:
            self.execute(f"RELEASE {savepoint}")
        else:
            self.commit()

    def run_transaction(self, work: Callable[[Self], T], attempts: int = 20) -> T:
        """Call `work(connection)` in a transaction and commit; after a conflict, start over."""
        self._require_idle("call run_transaction")
        pause = _FIRST_PAUSE_SECONDS
        while True:
            try:
                with self.transaction():
                    return work(self)
            except errors.OperationalError as error:
                attempts -= 1
                if error.sqlstate not in _RETRIED or attempts <= 0:
                    raise
            time.sleep(_jitter.uniform(0, pause))
            pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)

    def create_function(
        self,
        name: str,
        function: Callable[..., object] | None,
        arguments: Sequence[str] | None = None,
        returns: str | None = None,
        *,
        deterministic: bool = False,
    ) -> None:
        """Let this connection's statements call a Python function; None removes it.

        Types are named as in SQL, or else taken from the function's annotations.
        """
        from splicepy.session.python_functions import register_function

        register_function(self._session, name, function, arguments, returns, deterministic)

    def backup(
        self, path: str | os.PathLike[str], full: bool = False, hold_hours: float | None = None
    ) -> BackupReport:
        """Add what is committed to a backup directory, as `splicepy backup` does."""
        from splicepy.session import upkeep

        self._session.check_open()
        with self._session.lock:
            self._session.host.refresh_catalog()
            self._session.host.gate.require_superuser("back up the database")
        database = self._session.database
        address = database.manager.address
        target = database.directory if address is None else str(address)
        return upkeep.backup(target, path, full, hold_hours)

    def _require_idle(self, action: str) -> None:
        self._session.check_open()
        if self._session.block is not None:
            error = errors.ProgrammingError(f"cannot {action} inside a transaction")
            error.sqlstate = SqlState.ACTIVE_SQL_TRANSACTION.value
            raise error


def _close_abandoned(session: Session) -> None:
    """Free the locks of a connection that was dropped unclosed.

    The garbage collector may call this while this very thread is inside the database, so
    another thread does the closing, and this one waits for it only briefly.
    """
    done = _thread.allocate_lock()
    done.acquire()

    def close() -> None:
        try:
            with suppress(errors.Error):  # Nobody is left to tell.
                session.close()
        finally:
            done.release()

    _thread.start_new_thread(close, ())
    done.acquire(timeout=1)
