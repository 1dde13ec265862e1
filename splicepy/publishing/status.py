"""Which transfers are due, and the rows of `splicepy.publications` and `splicepy.syncs`."""

from __future__ import annotations

import time

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import Publication, Sync, Transfer
from splicepy.planner.binder.time_travel import UNIX_TO_SQL_EPOCH_MICROSECONDS
from splicepy.publishing.progress import Progress, read_progress, shown_destination
from splicepy.publishing.rounds import snapshot_at
from splicepy.publishing.sources import source_of
from splicepy.txn import Control, TransactionManager, View
from splicepy.values.types import Row, Value

_RETRY_MICROSECONDS = 60_000_000
# An idle publication still has a round now and then, so that the log need not be kept for it.
_IDLE_MICROSECONDS = 600_000_000


def transfers_in(catalog: Catalog) -> list[Transfer]:
    found: list[Transfer] | None = catalog.derived.get(transfers_in)
    if found is None:
        items = (item for _, item in sorted(catalog.objects.items()))
        found = catalog.derived[transfers_in] = [i for i in items if isinstance(i, Transfer)]
    return found


def now_microseconds() -> int:
    return time.time_ns() // 1000


def is_due(
    manager: TransactionManager, catalog: Catalog, view: View, transfer: Transfer, now: int
) -> bool:
    if (every := transfer.every_microseconds) is None:
        return False
    progress = read_progress(view, transfer)
    if _is_paused(manager, progress):
        return False
    waited = abs(now - progress.attempted_at)  # The clock may have been put back.
    if progress.error is not None:
        return waited >= min(every, _RETRY_MICROSECONDS)
    if isinstance(transfer, Publication) and not _may_be_behind(
        manager, catalog, transfer, progress
    ):
        return waited >= max(every, _IDLE_MICROSECONDS)
    return waited >= every


def _is_paused(manager: TransactionManager, progress: Progress) -> bool:
    """A restored database must not put its old rows over the original's unasked."""
    return progress.database != manager.feed.identity.hex()


def _may_be_behind(
    manager: TransactionManager, catalog: Catalog, publication: Publication, progress: Progress
) -> bool:
    source = source_of(catalog, publication)
    changed = manager.last_change(source.table.storage_id)
    return source.lineage != progress.lineage or changed > progress.timestamp


def status_rows(name: str, manager: TransactionManager, catalog: Catalog) -> list[Row]:
    view, now, rows = manager.read_view(Control(0)), now_microseconds(), list[Row]()
    for each in transfers_in(catalog):
        if isinstance(each, Sync) != (name == "syncs"):
            continue
        progress = read_progress(view, each)
        if isinstance(each, Sync):
            verb, place = "SYNC", catalog.objects[each.source_id].name
            since = progress.succeeded_at
        else:
            verb, place = "PUBLISH", shown_destination(each.destination)
            since = _behind_since(manager, catalog, view, each, progress) or now
        error = progress.error
        if progress.database and _is_paused(manager, progress):
            error = f"paused in a restored database, until {verb} ... NOW is run"
        names = each.name, catalog.objects[each.relation_id].name, place
        lag = _interval(max(now - since, 0)) if progress.succeeded_at else None
        every = each.every_microseconds and _interval(each.every_microseconds)
        state = _moment(progress.succeeded_at), lag, error
        schedule = catalog.objects[each.schema_id].name, every, _moment(progress.attempted_at)
        rows.append((*names, *state, *schedule, progress.rows_written, progress.rows_deleted))
    return rows


def _behind_since(
    manager: TransactionManager,
    catalog: Catalog,
    view: View,
    publication: Publication,
    progress: Progress,
) -> int | None:
    """The time of the first commit that the destination lacks, or an earlier one if unknown."""
    if not _may_be_behind(manager, catalog, publication, progress):
        return None
    feed, source = manager.feed, source_of(catalog, publication)
    base = snapshot_at(feed, source.lineage, progress.position)
    if base is None:
        return progress.succeeded_at
    for slot, change in feed.changes(base.slot, view.pin.slot):
        if change.table == source.table.storage_id:
            return feed.time_of(slot)
    return None


def _moment(unix_microseconds: int) -> Value:
    return unix_microseconds - UNIX_TO_SQL_EPOCH_MICROSECONDS if unix_microseconds else None


def _interval(microseconds: int) -> Value:
    return 0, *divmod(microseconds, 86_400_000_000)
