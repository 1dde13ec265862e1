"""Bringing an aggregate from the commit that is stored up to a view.

Invariant: what is stored equals the query at the commit that its progress names, over the stored
results of the aggregates that it reads. A refresh moves it to a later commit. A reader computes
the same step, with its own writes and its parents' steps as well, and keeps it to itself.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from math import inf
from time import time_ns
from typing import Any

import msgspec
from msgspec import Struct

from splicepy.aggregates import changes
from splicepy.aggregates.changes import ChangedDataset, ChangedTable, Source, TooManyChanges
from splicepy.aggregates.definition import Definition, may_be_avoided
from splicepy.aggregates.deltas import Deltas
from splicepy.aggregates.groups import Groups, Put, Query
from splicepy.aggregates.progress import PROGRESS_KEY, Progress, ProgressReader
from splicepy.aggregates.slots import CannotSubtract
from splicepy.catalog.objects import Table
from splicepy.catalog.rows import CATALOG_STORAGE, object_key
from splicepy.errors import Error, SqlState
from splicepy.executor.run import Host
from splicepy.executor.runtime.spool import chunks
from splicepy.planner.plans import Pinned
from splicepy.txn import Transaction, View
from splicepy.txn.ranges import after
from splicepy.txn.records import TOMBSTONE

_FILE = b"file "
_FEWEST_TO_GIVE_UP = 20_000
_SHARE_TO_GIVE_UP = 0.1


class Tools(Struct, frozen=True):
    """What the session supplies."""

    host: Host
    progress: ProgressReader
    query: Callable[[View], Query]  # Plans and runs, at a view.
    count_rows: Callable[[Table], int]


class Step:
    """From what is stored to `view`. `parents` has the results of those that are not as stored."""

    def __init__(
        self, tools: Tools, definition: Definition, view: View, parents: dict[int, Pinned]
    ) -> None:
        self._tools, self._host, self._definition = tools, tools.host, definition
        self._view, self._stored, self._parents = view, view.committed(), parents
        self.progress = tools.progress.of(definition, self._stored)
        self.changed_rows = 0
        self.first_slot: int | None = None  # Of the commits that wrote to a source.
        tables = definition.sources.values()
        self._files = {table.id: self._files_now(table) for table in tables if table.external}
        self._datasets: dict[int, ChangedDataset] = {}

    def find_changes(self, may_give_up: bool = False) -> dict[int, Source] | None:
        """The sources by id, if any has changed, else none; None if there is no telling."""
        progress, manager = self.progress, self._host.manager
        if progress is None:
            return None
        tables = [table for table in self._definition.sources.values() if not table.external]
        written = {table.storage_id: changes.Written() for table in tables}
        logged = [each for each in written if manager.last_change(each) > progress.timestamp]
        own = [self._view_of(table).own_changes(table.storage_id) for table in tables]
        changed: dict[int, ChangedTable | ChangedDataset] = {}
        if logged or any(change.keys or change.ranges for change in own):
            if (snapshot := manager.feed.snapshot_of(progress.slot)) is None:
                return None
            then = manager.feed.view(self._host.control, snapshot)
            if logged:
                last = self._view.pin.slot
                written |= changes.written_between(self._host, logged, progress.slot, last)
            for table, change in zip(tables, own, strict=True):
                (found := written[table.storage_id]).add(change)
                if found:
                    most = self._most_changes(table) if may_give_up else inf
                    now = self._view_of(table)
                    pairs = changes.differing(table.storage_id, found, then, now, most)
                    changed[table.id] = ChangedTable(self._host, self._as_now(table), then, pairs)
        for table_id, files in self._files.items():
            table = self._definition.sources[table_id]
            before = Pinned(self._stored, list(self._files_then(table)))
            changed[table_id] = self._datasets[table_id] = ChangedDataset(table, before, files)
        self.first_slot = min(filter(None, (w.first_slot for w in written.values())), default=None)
        self.changed_rows = sum(each.count for each in changed.values())
        return {**self._all_as_now(), **changed} if self.changed_rows else {}

    def apply(self, sources: dict[int, Source], put: Put) -> dict[bytes, bytes]:
        """The results that may differ from those stored. `put` takes the new state."""
        if not sources:
            return {}
        terms = Deltas(sources).terms(self._definition.grouping.source)
        results = self._groups(self._stored, put).apply(terms)
        for table_id, dataset in self._datasets.items():
            for file in dataset.added.files:
                put(_file_key(table_id, file.path), msgspec.json.encode(file))
            for file in dataset.removed.files:
                put(_file_key(table_id, file.path), TOMBSTONE)
        return results

    def compute_anew(self, put: Put) -> dict[bytes, bytes]:
        definition, stored = self._definition, self._stored
        for keys, _ in stored.scan(definition.state_storage, b"", b""):
            for key in keys:
                put(key, TOMBSTONE)
        whole = Deltas(self._all_as_now()).new(definition.grouping.source)
        results = self._groups(None, put).apply([(1, whole)])
        for table_id, pinned in self._files.items():
            for file in pinned.files:
                put(_file_key(table_id, file.path), msgspec.json.encode(file))
        batches = stored.scan(definition.results.storage_id, b"", b"")
        return {key: TOMBSTONE for keys, _ in batches for key in keys} | results

    def _groups(self, stored: View | None, put: Put) -> Groups:
        return Groups(self._definition, stored, self._tools.query(self._view), put)

    def _most_changes(self, table: Table) -> float:
        return max(_FEWEST_TO_GIVE_UP, self._tools.count_rows(table) * _SHARE_TO_GIVE_UP)

    def _view_of(self, table: Table) -> View:
        return self._parents[table.id].view if table.id in self._parents else self._view

    def _as_now(self, table: Table) -> Source:
        pinned = self._files.get(table.id) or self._parents.get(table.id)
        return Source(changes.as_seen_by(self._view, table), pinned)

    def _all_as_now(self) -> dict[int, Source]:
        return {each: self._as_now(table) for each, table in self._definition.sources.items()}

    def _files_now(self, table: Table) -> Pinned:
        from splicepy.external.service import require_libraries

        require_libraries(table.external)
        from splicepy.external.datasets import files_at

        self._host.control.before_wait()
        return Pinned(self._view, files_at(self._host.manager, self._view, table))

    def _files_then(self, table: Table) -> Iterator[Any]:
        from splicepy.external.delta import DataFile

        first, stop = _file_key(table.id, ""), _file_key(table.id + 1, "")
        for _, values in self._stored.scan(self._definition.state_storage, first, stop):
            yield from (msgspec.json.decode(value, type=DataFile) for value in values)


def _file_key(table_id: int, path: str) -> bytes:
    return _FILE + table_id.to_bytes(8) + path.encode()


def results_at(tools: Tools, definition: Definition, view: View) -> Pinned | None:
    """A view in which the results are as the query would give them; None if it had better run."""
    parents = {}
    for parent_id, parent in definition.parents.items():
        if (pinned := results_at(tools, parent, view)) is None:
            return None
        parents[parent_id] = pinned
    try:
        step = Step(tools, definition, view.untracked(), parents)
        if (sources := step.find_changes(may_give_up=True)) is None:
            return None
        results = step.apply(sources, lambda key, value: None)
    except (TooManyChanges, CannotSubtract):
        return None
    except Error as error:
        if may_be_avoided(error):
            return None
        raise
    for table in definition.sources.values():
        if table.id not in parents:
            view.note_read(table.storage_id)
            view.note_read(CATALOG_STORAGE, key := object_key(table.id), after(key))  # TRUNCATE.
    patched = view.patched(definition.results.storage_id, list(results), list(results.values()))
    return Pinned(patched, note=f"{definition.view.name}, changed rows={step.changed_rows}")


def refresh(tools: Tools, definition: Definition, transaction: Transaction, view: View) -> None:
    """Store the aggregate as of the view's commit. The caller keeps other refreshes out."""
    view, feed = view.committed(), tools.host.manager.feed
    if not all(tools.progress.of(parent, view) for parent in definition.parents.values()):
        raise SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE.error(
            f'an aggregate that "{definition.view.name}" reads has not been computed'
        )

    def put(key: bytes, value: bytes) -> None:
        transaction.put(definition.state_storage, key, value)

    step, results, start = Step(tools, definition, view, {}), None, transaction.savepoint()
    try:
        if (sources := step.find_changes()) is not None:
            results = step.apply(sources, put)
    except (CannotSubtract, Error) as error:
        if isinstance(error, Error) and not may_be_avoided(error):
            raise
        transaction.rollback_to(start)
    if step.progress is None:
        feed.persist()
    if results is None:
        results = step.compute_anew(put)
    _store(tools.host, definition.results, transaction, view, results)
    log = step.progress.log if step.progress else feed.identity
    progress = Progress(definition.shape, log, view.pin.slot, view.snapshot, time_ns() // 1000)
    put(PROGRESS_KEY, msgspec.json.encode(progress))


def _store(
    host: Host, table: Table, transaction: Transaction, view: View, results: dict[bytes, bytes]
) -> None:
    """Only what differs is written, since that is what other aggregates and publishing follow."""
    for keys in chunks(results):
        pairs = zip(keys, view.get_many(table.storage_id, keys), strict=True)
        changed = [key for key, old in pairs if results[key] != (old or TOMBSTONE)]
        transaction.put_many(table.storage_id, changed, [results[key] for key in changed])
        host.note_changes(table, len(changed))
