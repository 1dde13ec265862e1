"""The background's chore for continuous aggregates: refreshing them, and keeping their log."""

from __future__ import annotations

from functools import partial
from time import monotonic
from typing import TYPE_CHECKING

from splicepy.aggregates.definition import Definition, maintained
from splicepy.aggregates.progress import Progress, ProgressReader
from splicepy.catalog.catalog import Catalog
from splicepy.errors import Error, SqlState
from splicepy.session.background import AGGREGATES_FOLLOWER
from splicepy.txn import Control, LockWait, View

if TYPE_CHECKING:
    from splicepy.session.database import Database
    from splicepy.session.session import Session

_HELD_SECONDS = 30 * 86_400  # For a database that is closed meanwhile.
_REVIEW_SECONDS = 30.0  # Between looks at what the log does not show, and at the log that is kept.
_MOST_IDLE_SLOTS = 1000  # A reader goes through those that other tables' commits have filled.
_PATIENCE = 10  # After a failure, it waits so many times as long as that took.


class Chore:
    def __init__(self) -> None:
        self._reader: ProgressReader | None = None
        self._seen: int | None = None  # The last slot at which nothing was due.
        self._due: list[int] = []
        self._next_review = 0.0
        self._retries: dict[int, float] = {}
        self._held: int | None = -1

    def is_due(self, database: Database, catalog: Catalog) -> bool:
        view = database.manager.read_view(Control(0))
        reviews = monotonic() >= self._next_review or not catalog.aggregates
        if view.pin.slot == self._seen and not (reviews or self._retries):
            return False
        reader = self._reader = self._reader or ProgressReader(database.manager)
        due: dict[int, None] = {}
        slots, retries = [], {}
        for definition in maintained(catalog).values():
            own, progress = definition.view.id, reader.of(definition, view)
            if own in self._retries:
                retries[own] = self._retries[own]
            elif progress is not None:  # One that keeps failing must not keep the log for ever.
                slots.append(progress.slot)
            is_behind = (
                progress is None
                or own in retries
                or not due.keys().isdisjoint(definition.parents)
                or _is_behind(database, definition, progress, view, len(catalog.aggregates))
                or (reviews and any(table.external for table in definition.sources.values()))
            )
            if is_behind and monotonic() >= retries.get(own, 0):
                due[own] = None
        if reviews or (self._held is None and slots):
            self._hold(database, min(slots, default=None))
            self._next_review = monotonic() + _REVIEW_SECONDS
        self._due, self._retries, self._seen = list(due), retries, None if due else view.pin.slot
        return bool(due)

    def run(self, session: Session) -> None:
        background = session.database.background
        session.execute("SET synchronous_commit = off")  # What a crash undoes is done again.
        for view_id in self._due:
            if background.is_stopping:
                return
            started = monotonic()
            work = partial(session.host.aggregates.refresh, view_id, LockWait.SKIP)
            background.working_on[view_id] = session
            try:
                session.perform("REFRESH CONTINUOUS AGGREGATE", work)
                self._retries.pop(view_id, None)
            except Error as error:
                if error.sqlstate == SqlState.QUERY_CANCELED:  # By a DROP, which may be undone.
                    continue
                background.errors[view_id] = error.message
                self._retries[view_id] = monotonic() + max(_PATIENCE * (monotonic() - started), 1)
            finally:
                del background.working_on[view_id]

    def _hold(self, database: Database, slot: int | None) -> None:
        feed = database.manager.feed
        if slot == self._held:
            return
        if slot is None:
            feed.release(AGGREGATES_FOLLOWER)
        else:
            oldest = feed.snapshot_of(slot)
            if oldest is None:
                return  # That one is about to be computed anew.
            feed.follow(AGGREGATES_FOLLOWER, oldest, _HELD_SECONDS)
        self._held = slot


def _is_behind(
    database: Database, definition: Definition, progress: Progress, view: View, aggregates: int
) -> bool:
    """Refreshes fill slots too, and must not set off one another for ever."""
    last_change = database.manager.last_change
    if any(last_change(t.storage_id) > progress.timestamp for t in definition.sources.values()):
        return True
    return view.pin.slot - progress.slot > _MOST_IDLE_SLOTS + 2 * aggregates
