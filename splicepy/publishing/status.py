"""Which transfers are due, and the rows of `splicepy.publications` and `splicepy.syncs`."""

from __future__ import annotations

import time

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import Publication, Sync, Transfer
from splicepy.errors import NotSupportedError
from splicepy.planner.binder.time_travel import UNIX_TO_SQL_EPOCH_MICROSECONDS
from splicepy.publishing.progress import Progress, read_progress, shown_destination
from splicepy.publishing.rounds import snapshot_at
from splicepy.publishing.sources import Source, source_of
from splicepy.txn import Control, TransactionManager, View
from splicepy.values.types import Row, Value

_RETRY_MICROSECONDS = 60_000_000
# An idle publication still has a round now and then, so that the log need not be kept for it.
_IDLE_MICROSECONDS = 600_000_000


def now_microseconds() -> int:
    return time.time_ns() // 1000


class Schedule:
    def __init__(self, manager: TransactionManager, catalog: Catalog, view: View) -> None:
        self._manager, self._catalog, self._view = manager, catalog, view
        self._identity, self.now = manager.feed.identity.hex(), now_microseconds()

    def is_due(self, transfer: Transfer) -> bool:
        if (every := transfer.every_microseconds) is None:
            return False
        progress = read_progress(self._view, transfer)
        if self.is_paused(progress):
            return False
        waited = abs(self.now - progress.attempted_at)  # The clock may have been put back.
        if progress.error is not None:
            return waited >= min(every, _RETRY_MICROSECONDS)
        if isinstance(transfer, Publication) and not self._may_be_behind(transfer, progress):
            return waited >= max(every, _IDLE_MICROSECONDS)
        return waited >= every

    def is_paused(self, progress: Progress) -> bool:
        """A restored database must not put its old rows over the original's unasked."""
        return progress.database != self._identity

    def behind_since(self, publication: Publication, progress: Progress) -> int | None:
        """The time of the first commit that the destination lacks, or an earlier one if unknown."""
        if not self._may_be_behind(publication, progress):
            return None
        feed, source = self._manager.feed, self._source(publication)
        sent = source and snapshot_at(feed, source.lineage, progress.position)
        if not (source and sent and (start := feed.snapshot_of(progress.input_slot))):
            return progress.succeeded_at
        for slot, change in feed.changes(start.slot, self._view.pin.slot):
            is_unsent = change.table == source.table.storage_id and slot > sent.slot
            if is_unsent or change.table in source.inputs:
                return feed.time_of(slot)
        return None

    def _may_be_behind(self, publication: Publication, progress: Progress) -> bool:
        source, last_change = self._source(publication), self._manager.last_change
        return (
            source is None
            or source.lineage != progress.lineage
            or last_change(source.table.storage_id) > progress.timestamp
            or any(last_change(each) > progress.input_timestamp for each in source.inputs)
        )

    def _source(self, publication: Publication) -> Source | None:
        try:
            return source_of(self._catalog, publication)
        except NotSupportedError:  # Its next round says why.
            return None


def status_rows(name: str, manager: TransactionManager, catalog: Catalog) -> list[Row]:
    view, rows = manager.read_view(Control(0)), list[Row]()
    schedule = Schedule(manager, catalog, view)
    for each in catalog.transfers:
        if isinstance(each, Sync) != (name == "syncs"):
            continue
        progress = read_progress(view, each)
        if isinstance(each, Sync):
            verb, place = "SYNC", catalog.objects[each.source_id].name
            since = progress.succeeded_at
        else:
            verb, place = "PUBLISH", shown_destination(each.destination)
            since = schedule.behind_since(each, progress) or schedule.now
        error = progress.error
        if progress.database and schedule.is_paused(progress):
            error = f"paused in a restored database, until {verb} ... NOW is run"
        names = each.name, catalog.objects[each.relation_id].name, place
        lag = _interval(max(schedule.now - since, 0)) if progress.succeeded_at else None
        every = each.every_microseconds and _interval(each.every_microseconds)
        state = _moment(progress.succeeded_at), lag, error
        more = catalog.objects[each.schema_id].name, every, _moment(progress.attempted_at)
        rows.append((*names, *state, *more, progress.rows_written, progress.rows_deleted))
    return rows


def _moment(unix_microseconds: int) -> Value:
    return unix_microseconds - UNIX_TO_SQL_EPOCH_MICROSECONDS if unix_microseconds else None


def _interval(microseconds: int) -> Value:
    return 0, *divmod(microseconds, 86_400_000_000)
