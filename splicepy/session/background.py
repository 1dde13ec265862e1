"""Work that an open database does by itself. Each chore has a thread, started when first needed."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from importlib import import_module
from time import monotonic
from typing import TYPE_CHECKING, Protocol

from splicepy.catalog.catalog import Catalog
from splicepy.errors import Error
from splicepy.txn import Control

if TYPE_CHECKING:
    from splicepy.session.database import Database
    from splicepy.session.session import Session

TICK_SECONDS = 0.5
_STOPPING_SECONDS = 0.05


class Chore(Protocol):
    """Each module below has a class of this name, which is made with no arguments."""

    def is_due(self, database: Database, catalog: Catalog) -> bool:
        """Asked at every tick, so it must be quick."""

    def run(self, session: Session) -> None:
        """The session is a superuser's, in autocommit. It is cancelled if the database closes."""


# By module: whether a catalog has anything for it.
CHORES: dict[str, Callable[[Catalog], object]] = {
    "splicepy.session.refreshing": lambda catalog: catalog.aggregates,
}


class Background:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._threads: dict[str, threading.Thread] = {}
        self._sessions: dict[str, Session] = {}
        self._stopping = threading.Event()
        self.errors: dict[int, str] = {}  # By object: why the last work on it here failed.

    @property
    def is_stopping(self) -> bool:
        return self._stopping.is_set()

    def start_for(self, catalog: Catalog) -> None:
        for module, is_needed in CHORES.items():
            if module not in self._threads and is_needed(catalog):
                name = f"splicepy-{module.rpartition('.')[2]}"
                thread = threading.Thread(target=self._run, args=[module], name=name, daemon=True)
                if self._threads.setdefault(module, thread) is thread:
                    with suppress(RuntimeError):  # Python is exiting.
                        thread.start()

    def close(self) -> None:
        self._stopping.set()
        for module, thread in self._threads.copy().items():
            # Garbage collection may close a database from any thread, these included.
            while thread.is_alive() and thread is not threading.current_thread():
                if session := self._sessions.get(module):
                    session.cancel()  # Again and again, since each statement starts uncancelled.
                thread.join(_STOPPING_SECONDS)

    def _run(self, module: str) -> None:
        chore, rest = None, TICK_SECONDS
        while not self._stopping.wait(rest):
            chore, started = chore or import_module(module).Chore(), monotonic()
            try:
                self._tick(module, chore)
            except Error as error:
                if not self.is_stopping:
                    logging.getLogger("splicepy").info("background work failed: %s", error)
            rest = max(TICK_SECONDS, monotonic() - started)  # Statements get half of the time.

    def _tick(self, module: str, chore: Chore) -> None:
        from splicepy.session.session import Session

        database = self._database
        if chore.is_due(database, database.catalogs.at(database.manager.read_view(Control(0)))):
            with closing(Session(database, autocommit=True)) as self._sessions[module]:
                chore.run(self._sessions[module])
