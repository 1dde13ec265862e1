"""Work that an open database does by itself. Each chore has a thread, started when first needed."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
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
AGGREGATES_FOLLOWER = "continuous aggregates"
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
    "splicepy.session.scheduling": lambda catalog: any(
        each.every_microseconds for each in catalog.transfers
    ),
}


class Background:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._threads: dict[str, threading.Thread] = {}
        self._sessions: dict[str, Session] = {}
        self._stopping = threading.Event()
        self._has_warned = False
        self.errors: dict[int, str] = {}  # By object: why the last work on it here failed.
        self.working_on: dict[int, Session] = {}  # By object.

    @property
    def is_stopping(self) -> bool:
        return self._stopping.is_set()

    def start(self, catalog: Catalog) -> None:
        """As the database opens. It may have closed just after its last aggregate was dropped."""
        self.start_for(catalog)
        if not catalog.aggregates:
            self._database.manager.feed.release(AGGREGATES_FOLLOWER)

    def abandon(self, dropped: Iterable[int]) -> None:
        for object_id in dropped:
            if session := self.working_on.get(object_id):
                session.cancel()

    def start_for(self, catalog: Catalog) -> None:
        for module, is_needed in CHORES.items():
            if module not in self._threads and is_needed(catalog):
                self._start(module, module.rpartition(".")[2], partial(self._run, module))

    def keep_watch(self) -> None:
        """Start the chores that other processes' objects need, even while no statement runs."""
        self._start("watch", "watch", self._watch)

    def run_apart(self, key: str, work: Callable[[Session], None]) -> None:
        """Do part of a chore in a thread and a session of its own, unless `key` has them now."""

        def run() -> None:
            try:
                with self._failures_logged():
                    self._in_session(key, work)
            finally:
                del self._threads[key]

        self._start(key, "errand", run)

    def is_running(self, key: str) -> bool:
        return key in self._threads

    def close(self) -> None:
        self._stopping.set()
        # Garbage collection may close a database from any thread, these included.
        own = threading.current_thread()
        while alive := [t for t in self._threads.copy().values() if t.is_alive() and t is not own]:
            for session in self._sessions.copy().values():
                session.cancel()  # Again and again, since each statement starts uncancelled.
            alive[0].join(_STOPPING_SECONDS)

    def _start(self, key: str, name: str, run: Callable[[], None]) -> None:
        thread = threading.Thread(target=run, name=f"splicepy-{name}", daemon=True)
        if not self.is_stopping and self._threads.setdefault(key, thread) is thread:
            try:
                thread.start()
            except RuntimeError:  # Python is exiting, or is out of threads for now.
                del self._threads[key]

    def _watch(self) -> None:
        while not self._stopping.wait(TICK_SECONDS):
            with self._failures_logged():
                self.start_for(self._catalog())

    def _run(self, module: str) -> None:
        chore, rest = None, TICK_SECONDS
        while not self._stopping.wait(rest):
            started = monotonic()
            with self._failures_logged():
                chore = chore or import_module(module).Chore()
                if chore.is_due(self._database, self._catalog()):
                    self._in_session(module, chore.run)
            rest = max(TICK_SECONDS, monotonic() - started)  # Statements get half of the time.

    def _catalog(self) -> Catalog:
        return self._database.catalogs.at(self._database.manager.read_view(Control(0)))

    def _in_session(self, key: str, work: Callable[[Session], None]) -> None:
        from splicepy.session.session import Session

        with closing(Session(self._database, autocommit=True)) as self._sessions[key]:
            work(self._sessions[key])

    @contextmanager
    def _failures_logged(self) -> Iterator[None]:
        try:
            yield
        except Error as error:
            if not self.is_stopping:
                logging.getLogger("splicepy").info("background work failed: %s", error)
        except Exception:  # Such as a lack of memory or descriptors, which may pass.
            level = logging.INFO if self._has_warned else logging.WARNING
            logging.getLogger("splicepy").log(level, "background work failed", exc_info=True)
            self._has_warned = True
