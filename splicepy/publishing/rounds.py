"""One round of a publication.

Invariant: the destination holds the source's rows at one commit, and that commit's position
with them. A round goes from there, and not from what this database remembers having sent. So a
crash at any point, or a destination that was put back to an earlier state, loses nothing. If the
log does not lead from that position, all rows are sent.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from contextlib import closing

from msgspec.structs import replace

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import Publication
from splicepy.errors import SqlState
from splicepy.executor.run import Host
from splicepy.executor.runtime.reading import TableReader
from splicepy.executor.runtime.spool import materialize
from splicepy.publishing.changes import Changes
from splicepy.publishing.courier import Courier
from splicepy.publishing.progress import Progress
from splicepy.publishing.sources import Source, source_of
from splicepy.publishing.targets import Target, target_of
from splicepy.txn import View
from splicepy.txn.control import serialization_failure
from splicepy.txn.feed import Feed
from splicepy.txn.log import Snapshot
from splicepy.values.types import Row


def position_of(feed: Feed, lineage: str, snapshot: Snapshot) -> str:
    """No other commit, database or publication has the same."""
    seal = hashlib.sha256(feed.identity + f"{lineage} {feed.mark(snapshot)}".encode())
    return f"{snapshot.slot}-{seal.hexdigest()[:16]}"


def snapshot_at(feed: Feed, lineage: str, position: str) -> Snapshot | None:
    """None if the position is not one of this lineage's, or the log no longer reaches it."""
    slot = position.partition("-")[0]
    if not (slot.isdecimal() and int(slot) <= feed.now()[1].slot):
        return None
    snapshot = feed.snapshot_of(int(slot))
    return snapshot if snapshot and position_of(feed, lineage, snapshot) == position else None


def publish(
    host: Host,
    catalog: Catalog,
    view: View,
    publication: Publication,
    last: Progress,
    in_full: bool,
) -> Progress:
    """Bring the destination to the view. The caller has the turn."""
    feed, source = host.manager.feed, source_of(catalog, publication)
    if not source.table.populated:
        raise SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE.error(
            f'materialized view "{source.table.name}" has not been populated'
        )
    position = position_of(feed, source.lineage, view.pin)
    done = replace(last, lineage=source.lineage, timestamp=view.snapshot, position=position)
    with closing(Courier(host.control)) as courier:
        target = target_of(host, courier, publication, source)
        held = target.begin(last.delivered)
        start = last.position if held and held == last.delivered else held
        base = snapshot_at(feed, source.lineage, start)
        if base is not None and base.slot > view.pin.slot:  # Our turn went with another process.
            raise serialization_failure("a later round", "The destination is further on already.")
        counts = None
        if base is not None and not in_full:
            changes = Changes(feed, host.control, source, feed.view(host.control, base), view)
            counts = _send_changes(host, target, source, changes, position)
        delivered = held if counts == (0, 0) else position
        written, deleted = counts or (_send_all(target, source, view, position), 0)
    return replace(done, delivered=delivered, rows_written=written, rows_deleted=deleted)


def _send_changes(
    host: Host, target: Target, source: Source, changes: Changes, position: str
) -> tuple[int, int] | None:
    """The numbers of rows written and deleted, or None if only sending all will do."""
    if not changes.were_written:
        return 0, 0
    if not (source.key and target.takes_changes):
        return None
    differences = materialize(host, changes.differences())
    if len(differences) and not target.apply(differences, position):
        return None
    deleted = sum(new is None for _, new in differences)
    return len(differences) - deleted, deleted


def _send_all(target: Target, source: Source, view: View, position: str) -> int:
    count = 0

    def rows() -> Iterator[Row]:
        nonlocal count
        for batch in TableReader(source.table, source.column_ids).batches(view):
            count += len(batch)
            yield from batch

    target.replace(rows(), position)
    return count
