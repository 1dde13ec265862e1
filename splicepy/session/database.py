"""An open directory, shared by all the sessions of this process that use it."""

from __future__ import annotations

import atexit
import os
import shutil
import tempfile
import threading
from contextlib import suppress
from itertools import count
from pathlib import Path

from splicepy.catalog.rows import CatalogCache, initialize_catalog
from splicepy.errors import Error, SqlState, unsupported
from splicepy.session.listener import Listener
from splicepy.session.statement_cache import StatementCache
from splicepy.session.statistics import StatisticsKeeper
from splicepy.storage.directory import holds_database
from splicepy.txn import Control, TransactionManager

MEMORY = ":memory:"

_open: dict[tuple[int, Path], Database] = {}  # By process id too, so a forked child opens anew.
_registry_lock = threading.RLock()


class Database:
    def __init__(self, directory: Path, temporary: bool) -> None:
        self.directory, self._temporary = directory, temporary
        self._key = os.getpid(), directory
        self._users = 0
        self.manager = TransactionManager.open(directory)
        try:
            initialize_catalog(self.manager)
        except BaseException:
            self.manager.close()
            raise
        self.catalogs = CatalogCache(self.manager)
        self.statistics = StatisticsKeeper(self.manager)
        self.statements = StatementCache()
        self.session_ids = count(1)
        self.sequence_lock = threading.Lock()
        self._listener = Listener(directory, self._answer)
        atexit.register(self._close)

    @classmethod
    def acquire(cls, target: str | os.PathLike[str]) -> Database:
        """Open the target, or share it if it is open. Each call needs a `release`."""
        name = os.fspath(target)
        if "://" in name:
            raise unsupported(f"a target of the form {name.partition('://')[0]}://")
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
            _open[database._key] = database
            database._users += 1
            return database

    def release(self) -> None:
        with _registry_lock:
            self._users -= 1
            if self._users == 0:
                self._close()

    def _answer(self, request: bytes, control: Control) -> bytes:
        from splicepy.session import upkeep

        return upkeep.answer(self, request, control)

    def _close(self) -> None:
        atexit.unregister(self._close)
        if _open.pop(self._key, None) is None or self._key[0] != os.getpid():
            return
        try:
            self._listener.stop()
            with suppress(Error):  # Statistics are advice, and the store may have failed.
                self.statistics.save_changes()
            self.manager.close()
        except Error:
            if holds_database(self.directory):  # Else it was removed, and nothing is left to save.
                raise
        finally:
            if self._temporary:
                shutil.rmtree(self.directory, ignore_errors=True)
