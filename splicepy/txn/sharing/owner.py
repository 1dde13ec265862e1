"""A directory, in the process that has its store open and so answers all the others.

Invariant: the owner's own transactions call the oracle directly, and their log records are the
same with or without guests.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import astuple

from splicepy.errors import Error, SqlState
from splicepy.storage.contract import OwnedStore
from splicepy.storage.rocks import RocksStore
from splicepy.txn.cluster.entries import ClusterRecord
from splicepy.txn.cluster.serving import ServingOracle
from splicepy.txn.embedded import EmbeddedManager
from splicepy.txn.log import Snapshot
from splicepy.txn.manager import Activity, TransactionManager
from splicepy.txn.oracle import Group
from splicepy.txn.sharing.lobby import Lobby, Presence
from splicepy.txn.sharing.sockets import Listener

if TYPE_CHECKING:
    from splicepy.txn.sharing.reception import Reception

FIRST_GUEST_TRANSACTION = 1 << 40

_RETURN_SECONDS = 30.0  # How long the snapshots of a former owner's guests are kept for them.
_POLL_SECONDS = 0.1


def open_directory(directory: Path) -> TransactionManager:
    """Become the owner, or else a guest."""
    if owner := try_to_own(directory):
        return owner
    from splicepy.txn.sharing.guest import GuestManager

    return GuestManager(directory)


def try_to_own(directory: Path) -> OwnerManager | None:
    try:
        return OwnerManager(directory)
    except Error as error:
        if error.sqlstate != SqlState.OBJECT_IN_USE:
            raise
        return None


class _OwnersOracle(ServingOracle):
    def __init__(self, store: OwnedStore, clock: Callable[[], int], horizon_slot: int) -> None:
        super().__init__(store, clock, horizon_slot)
        # Stops reclaiming while guests are between two owners, and their snapshots unknown.
        self.reprieve: Snapshot | None = self.oldest_snapshot()

    def _gather(self) -> Group | None:
        group = ServingOracle._gather(self)
        if group is not None:
            for request in group.requests:
                if request.transaction >= FIRST_GUEST_TRANSACTION:
                    if not isinstance(group.record, ClusterRecord):
                        group.record = ClusterRecord(*astuple(group.record))
                    group.record.transactions.append(request.transaction)
        return group


class OwnerManager(EmbeddedManager):
    _oracle_type = _OwnersOracle
    _own_oracle: _OwnersOracle

    def __init__(self, directory: Path) -> None:
        self._lobby = Lobby(directory)
        self._listener: Listener | None = None
        self._presence: Presence | None = None
        self._reception: Reception | None = None  # Made when the first guest comes.
        self._receiving = threading.Lock()
        self._closing = threading.Event()
        super().__init__(RocksStore(directory))
        try:
            if awaited := self._lobby.present():
                arguments = awaited, self._own_oracle.reprieve
                threading.Thread(target=self._keep_for, args=arguments, daemon=True).start()
            self._own_oracle.reprieve = None
            with suppress(OSError):  # Where sockets are not to be had, others get 55006.
                self._listener = Listener(self._lobby, self._conversation)
        except BaseException:
            self.close()
            raise

    def process_is_alive(self, process_id: int) -> bool:
        return super().process_is_alive(process_id) or self._lobby.has(process_id)

    def note_writes(self, rows: Mapping[int, int]) -> None:
        if self._reception is not None:
            self._reception.tell_guests(rows)

    def _new_process_id(self) -> int:
        process_id = super()._new_process_id()
        self._presence = Presence(self._lobby, process_id)
        return process_id

    def _all_activity(self) -> list[Activity]:
        if self._reception is None:
            return self._own_activity()
        return sorted(self._reception.activity(), key=lambda each: each.transaction_id)

    def _conversation(self) -> AbstractContextManager[Callable[[bytes], bytes]]:
        from splicepy.txn.sharing.reception import Reception

        with self._receiving:
            self._reception = self._reception or Reception(
                self._own_oracle,
                self._followers,
                self._reclaimer,
                self._own_activity,
                self._note_foreign_writes,
            )
        return self._reception.conversation()

    def _note_foreign_writes(self, table: int, rows: int) -> None:
        if self.on_foreign_writes is not None:
            self.on_foreign_writes(table, rows)

    def _keep_for(self, awaited: set[int], pin: Snapshot) -> None:
        """Hold a snapshot until these processes have said what they need, or have died."""
        deadline = time.monotonic() + _RETURN_SECONDS
        while awaited and time.monotonic() < deadline and not self._closing.wait(_POLL_SECONDS):
            attached = self._reception.attachments() if self._reception else ()
            awaited = set(filter(self._lobby.has, awaited - {each.client for each in attached}))

    def _shut_down(self) -> None:
        try:
            self._store.check()
        except Error:
            return  # It is closed already, or is a parent process's to close.
        try:
            try:
                with suppress(Error):  # Then nothing can be reclaimed either.
                    self._own_oracle.reprieve = self._own_oracle.oldest_snapshot()
                self._closing.set()
                if self._reception is not None:
                    self._reception.drain()
            finally:
                if self._listener is not None:
                    self._listener.close()
                if self._reception is not None:
                    self._reception.close()
                if self._presence is not None:
                    self._presence.leave()
                self._lobby.close()
        finally:
            super()._shut_down()
