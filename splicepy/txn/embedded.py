"""A database in a directory, with its oracle in this process."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from pathlib import Path

from splicepy.errors import Error
from splicepy.storage.contract import OwnedStore
from splicepy.storage.rocks import RocksStore
from splicepy.txn import records
from splicepy.txn.control import Control
from splicepy.txn.followers import FollowerRegister
from splicepy.txn.manager import TransactionManager
from splicepy.txn.oracle import Oracle, wall_clock
from splicepy.txn.reclaimer import Reclaimer, stored_progress


class EmbeddedManager(TransactionManager):
    is_local, may_lose_locks = True, False
    _oracle_type = Oracle

    def __init__(self, store: OwnedStore, clock: Callable[[], int] = wall_clock) -> None:
        """Take over a store. `clock` gives microseconds since 1970."""
        try:
            if records.STORAGES_TABLE not in store.tables():
                for table in range(1, records.STORAGES_TABLE + 1):
                    store.create_table(table)
            horizon_slot = stored_progress(store).horizon_slot
            oracle = self._own_oracle = self._oracle_type(store, clock, horizon_slot)
            followers = self._followers = FollowerRegister(oracle, clock)
            self._reclaimer = Reclaimer(oracle, clock, followers)
            self._reclaimer.start()
        except BaseException:
            store.close()
            raise
        super().__init__(oracle, oracle.counters, followers, itertools.count(1))
        self._session_ids = itertools.count(1)

    @classmethod
    def open(cls, directory: Path) -> EmbeddedManager:
        return cls(RocksStore(Path(directory)))

    def new_session_id(self) -> int:
        return next(self._session_ids)

    @property
    def retention_seconds(self) -> float:
        return self._reclaimer.retention_seconds

    @retention_seconds.setter
    def retention_seconds(self, seconds: float) -> None:
        self._reclaimer.retain(seconds)

    def vacuum(self, control: Control | None = None) -> None:
        self._reclaimer.vacuum((control or Control(0)).check)

    def _shut_down(self) -> None:
        try:
            self._store.check()
        except Error:
            return  # It is closed already, or is a parent process's to close.
        try:
            self._reclaimer.stop()
        finally:
            self._own_oracle.close()
