"""An open database, shared by all the sessions of this process that use it."""

from __future__ import annotations

import atexit
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from splicepy.catalog.rows import CatalogCache, initialize_catalog
from splicepy.catalog.temporary import sweep_abandoned
from splicepy.cluster.address import Address, is_cluster_url, parse_address
from splicepy.errors import Error, SqlState, unsupported
from splicepy.extras import require_extra
from splicepy.session.background import Background
from splicepy.session.caching import CacheKeeper
from splicepy.session.statement_cache import StatementCache
from splicepy.session.statistics import StatisticsKeeper
from splicepy.storage.directory import holds_database
from splicepy.txn import Control, TransactionManager
from splicepy.txn.sharing.owner import open_directory

if TYPE_CHECKING:
    from splicepy.session.session import Session

MEMORY = ":memory:"

# By process id too, so a forked child opens anew.
_open: dict[tuple[int, Path | Address], Database] = {}
_registry_lock = threading.RLock()


def _renew_lock() -> None:
    global _registry_lock
    _registry_lock = threading.RLock()  # Its holder may not exist in a forked child.


os.register_at_fork(after_in_child=_renew_lock)


def refuse_url(name: str) -> None:
    """The rest of it is not shown, since it may hold a password."""
    if "://" in name:
        raise unsupported(f"a target of the form {name.partition('://')[0]}://")


def open_cluster(address: Address, must_exist: bool = False) -> TransactionManager:
    require_extra("hbase", "a database on HBase")
    from splicepy.txn.cluster.opening import HBaseManager

    return HBaseManager(address, must_exist)


class Database:
    def __init__(self, place: Path | Address, temporary: bool = False) -> None:
        self._key = os.getpid(), place
        self._users = 0
        self.opened_at = time.time()
        self.sessions: WeakValueDictionary[int, Session] = WeakValueDictionary()  # By their ids.
        with ExitStack() as closing:
            self.manager: TransactionManager
            if isinstance(place, Address):
                self.directory = Path(tempfile.gettempdir())  # Only for spilling.
                self.manager = open_cluster(place)
            else:
                if temporary:
                    closing.callback(shutil.rmtree, place, ignore_errors=True)
                self.directory, self.manager = place, open_directory(place)
            closing.callback(self._close_manager)
            initialize_catalog(self.manager)
            self.catalogs = CatalogCache(self.manager)
            with suppress(Error):  # A damaged catalog must not keep `check` out.
                sweep_abandoned(self.manager, self.catalogs.at(self.manager.read_view(Control(0))))
            self.statistics = StatisticsKeeper(self.manager)
            self.statements = StatementCache()
            self.session_ids = iter(self.manager.new_session_id, None)
            closing.callback(self._save_statistics)
            self.cache = CacheKeeper(self.manager, self.directory, temporary)
            closing.callback(self.cache.close)
            self.background = Background(self)
            closing.callback(self.background.close)
            self.catalogs.on_newest = self.background.start_for
            with suppress(Error):
                self.background.start(self.catalogs.at(self.manager.read_view(Control(0))))
            self._closing = closing.pop_all()
        atexit.register(self._close)

    @classmethod
    def acquire(cls, target: str | os.PathLike[str]) -> Database:
        """Open the target, or share it if it is open. Each call needs a `release`."""
        name = os.fspath(target)
        if is_cluster_url(name):
            return cls._acquire_on_cluster(parse_address(name))
        refuse_url(name)
        if not name or "\0" in name:
            raise SqlState.CANNOT_CONNECT.error(f"the target {name!r} is not a directory's name")
        temporary = name == MEMORY
        directory = Path(
            os.path.realpath(tempfile.mkdtemp(prefix="splicepy-") if temporary else name)
        )
        with _registry_lock:
            database = _open.get((os.getpid(), directory)) or cls(directory, temporary)
            if not holds_database(directory):  # Commits to it would vanish when it closes.
                raise SqlState.OBJECT_IN_USE.error(
                    f'database "{directory}" was removed while this process had it open',
                    hint="Close its other connections, then connect again.",
                )
            return database._use()

    @classmethod
    def _acquire_on_cluster(cls, address: Address) -> Database:
        with _registry_lock:
            if database := _open.get((os.getpid(), address)):
                return database._use()
        opened = cls(address)  # This may take a time-out, which must not hold up other databases.
        with _registry_lock:
            database = _open.get(opened._key, opened)._use()
        if database is not opened:
            opened._close()
        return database

    def release(self) -> None:
        with _registry_lock:
            self._users -= 1
            if self._users:
                return
            if self.manager.address is None:
                self._close()  # Under the lock, since nobody can open the directory until then.
                return
            _open.pop(self._key, None)
        self._close()

    def on_close(self, callback: Callable[[], object]) -> None:
        self._closing.callback(callback)

    def _use(self) -> Database:
        _open[self._key] = self
        self._users += 1
        return self

    def _close(self) -> None:
        atexit.unregister(self._close)
        if _open.get(self._key) is self:
            del _open[self._key]
        if self._key[0] == os.getpid():
            self._closing.close()

    def _save_statistics(self) -> None:
        with suppress(Error):  # Statistics are advice, and the store may have failed.
            self.statistics.save_changes()

    def _close_manager(self) -> None:
        try:
            self.manager.close()
        except Error:
            if holds_database(self.directory):  # Else it was removed, and nothing is left to save.
                raise
