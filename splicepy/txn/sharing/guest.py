"""A directory, in a process that found it owned by another.

Invariant: a guest that becomes the owner stays its own guest too, so what it began before goes on
over the link. Only what it begins afterwards calls the oracle directly.
"""

from __future__ import annotations

import atexit
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from splicepy.errors import DatabaseError, Error, SqlState
from splicepy.storage import failures
from splicepy.storage.forking import FORK_GUARD
from splicepy.txn import records
from splicepy.txn.cluster.link import Channel, ChannelLost
from splicepy.txn.cluster.manager import ClusterManager
from splicepy.txn.cluster.timing import HEARTBEAT_SECONDS
from splicepy.txn.control import Control, Isolation
from splicepy.txn.session_locks import SessionLocks
from splicepy.txn.sharing.caretaker import Caretaker
from splicepy.txn.sharing.lobby import Lobby, Presence
from splicepy.txn.sharing.owner import FIRST_GUEST_TRANSACTION, OwnerManager, try_to_own
from splicepy.txn.sharing.remote import GuestFollowers, GuestOracle, OwnerLink, RemoteStore
from splicepy.txn.sharing.sockets import Connections
from splicepy.txn.transaction import Transaction
from splicepy.txn.view import View

ANSWER_SECONDS = 30.0

# Above those that a first owner counts for itself, and within PostgreSQL's process ids.
_FIRST_SESSION, _LAST_SESSION = 1 << 30, (1 << 31) - 1


class _Channel(Connections):
    def exchange(self, request: bytes, check: Callable[[], None]) -> bytes:
        try:
            return super().exchange(request, check)
        except OSError as error:
            if not isinstance(error, ConnectionError) and error.errno is None:
                raise  # From the program's signal handler, as TimeoutError may be.
            raise ChannelLost(str(error)) from None


class _SessionLocks(SessionLocks):
    def confirm(self, transaction: int | None = None) -> None:
        # One that calls the oracle directly is tied to this owner already.
        is_remote = transaction is not None and transaction >= FIRST_GUEST_TRANSACTION
        super().confirm(transaction if is_remote else None)


class GuestManager(ClusterManager):
    _oracle_type, _followers_type = GuestOracle, GuestFollowers

    def __init__(self, directory: Path) -> None:
        self._directory, self._lobby = directory, Lobby(directory)
        self._presence: Presence | None = None
        self._owner: OwnerManager | None = None
        self._caretaker: Caretaker | None = None
        self._taking_over = threading.RLock()
        self._stopping = threading.Event()
        self._check: Callable[[], None] = lambda: None
        with ExitStack() as closing:
            closing.callback(self._stop_owning)
            link = OwnerLink(str(directory), self._dial, ANSWER_SECONDS, self._owns)
            closing.callback(link.close)
            self._presence = Presence(self._lobby, link.client)
            closing.callback(self._presence.leave)
            store = RemoteStore(link)
            super().__init__(store, link)
            self._check, self._closing = store.check, closing.pop_all()
        self.last_change = self._last_change
        threading.Thread(target=self._keep_beating, name="splicepy-heartbeat", daemon=True).start()

    def begin(self, control: Control, isolation: Isolation) -> Transaction:
        if self._owner is not None:
            return self._owner.begin(control, isolation)
        return super().begin(control, isolation)

    def read_view(self, control: Control) -> View:
        if self._owner is not None:
            return self._owner.read_view(control)
        return super().read_view(control)

    def session_locks(self, control: Control) -> SessionLocks:
        if self._owner is not None:
            return self._owner.session_locks(control)
        return _SessionLocks(self._oracle, control)

    def new_session_id(self) -> int:
        return self.counters.take_cycling(
            records.SESSION_COUNTER, _FIRST_SESSION, 1, _FIRST_SESSION, _LAST_SESSION
        )

    def process_is_alive(self, process_id: int) -> bool:
        return self._lobby.has(process_id)

    def _new_process_id(self) -> int:
        return self._link.client

    def _owns(self) -> bool:
        return self._owner is not None

    def _last_change(self, table: int) -> int:
        return (self._owner or self._link).last_change(table)

    def _dial(self) -> Channel:
        self._check()
        if self._presence is not None and not self._presence.is_in_place():
            raise SqlState.OBJECT_IN_USE.error(
                f'database "{self._directory}" was removed while this process had it open',
                hint="Close its connections, then connect again.",
            )
        with suppress(ChannelLost):
            return self._connect()
        self._take_over()
        return self._connect()

    def _connect(self) -> Channel:
        try:
            return _Channel(self._lobby)
        except PermissionError:
            raise SqlState.INSUFFICIENT_PRIVILEGE.error(
                f'permission denied for database "{self._directory}"',
                hint="Run this as a user who may write to its files.",
            ) from None
        except OSError as error:
            raise ChannelLost(str(error)) from None

    def _take_over(self) -> None:
        """Become the owner, unless there is one that is still opening or closing the store."""
        with self._taking_over:
            if self._stopping.is_set():
                raise failures.closed()
            if not FORK_GUARD.may_open:
                if self._caretaker is None or not self._caretaker.is_running():
                    self._caretaker = Caretaker(self._directory)
            elif self._owner is None and (owner := try_to_own(self._directory)):
                atexit.unregister(owner.close)  # It must outlast our own closing.
                self._owner, self.counters, self.is_local = owner, owner.counters, True

    def _keep_beating(self) -> None:
        while not self._stopping.wait(HEARTBEAT_SECONDS):
            with suppress(DatabaseError):  # A statement will meet the same, and can report it.
                self.beat()

    def _stop_owning(self) -> None:
        if self._caretaker is not None:
            self._caretaker.dismiss()
        if self._owner is not None:
            self._owner.close()

    def _shut_down(self) -> None:
        try:
            self._store.check()
        except Error:
            return  # It is closed already, or is a parent process's to close.
        with self._taking_over:
            self._stopping.set()
        if self._written:
            with suppress(DatabaseError):
                self.beat()
        self._store.close()
        self._closing.close()
