"""One process's cache of one database.

Invariant: it is only ever an aid. Whatever goes wrong with a copy, or with the log behind it, the
copy is dropped, and readers go to the store.
"""

from __future__ import annotations

import tempfile
import threading
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from time import time

from splicepy.cache.arrays import Array
from splicepy.cache.files import Files, Manifest, StoredSegment, StoredTable
from splicepy.cache.limits import Limits
from splicepy.cache.segments import Segment, TableCopy
from splicepy.cache.tiers import Chunk, Tiers
from splicepy.errors import Error
from splicepy.txn import Control, TransactionManager
from splicepy.txn.log import Snapshot

_CHANGE_BYTES = 400  # Roughly, a changed key with its row in a patch.
_PATCHES_PART = 4  # Of the memory budget.
_MOST_SMALL_SEGMENTS = 64


class Cache:
    def __init__(self, manager: TransactionManager, directory: Path, limits: Limits) -> None:
        self.manager = manager
        self.lock = threading.RLock()
        self._following = threading.RLock()  # Taken before `lock`.
        self._files = Files(directory, limits.idle_seconds)
        self.spill_directory = self._files.directory or Path(tempfile.gettempdir())
        self.tiers = Tiers(self._files, limits, self.lock)
        self.tables: dict[int, TableCopy] = {}
        self._saved_slot = 0
        self._restore()

    def copy_of(self, storage_id: int) -> TableCopy:
        with self.lock:
            if storage_id not in self.tables:
                self.tables[storage_id] = TableCopy(storage_id)
            self.tables[storage_id].used_at = time()
            return self.tables[storage_id]

    def newest(self) -> Snapshot:
        return self.manager.read_view(Control(0)).pin

    def follow(self, target: Snapshot, only: TableCopy | None = None) -> None:
        """Note the commits up to a snapshot."""
        with self._following:
            with self.lock:
                copies = [only] if only else list(self.tables.values())
                behind = [c for c in copies if c.followed and c.followed.slot < target.slot]
                written: dict[int, tuple[TableCopy, Snapshot]] = {}
                for copy in behind:
                    assert copy.followed is not None
                    if self.manager.last_change(copy.storage_id) <= copy.followed.timestamp:
                        continue
                    if copy.is_too_far(target.slot - copy.followed.slot):
                        self.remove(copy, copy.segments)
                    else:
                        written[copy.storage_id] = copy, copy.followed
            if written:
                self._read_log(written, target)
            with self.lock:
                for copy in behind:
                    copy.followed = target if copy.segments else None

    def _read_log(
        self, written: Mapping[int, tuple[TableCopy, Snapshot]], target: Snapshot
    ) -> None:
        first = min(since.slot for _, since in written.values())
        try:
            for slot, change in self.manager.feed.changes(first, target.slot):
                if change.table in written:
                    copy = written[change.table][0]
                    with self.lock:
                        self.remove(copy, copy.note(slot, change))
        except Error:
            for copy, _ in written.values():
                self.remove(copy, copy.segments)
        self._bound_patches()

    def _bound_patches(self) -> None:
        with self.lock:
            patched = [(s, c) for c in self.tables.values() for s in c.segments if s.changed]
            patched.sort(key=lambda pair: len(pair[0].changed))
            size = sum(len(segment.changed) for segment, _ in patched) * _CHANGE_BYTES
            while size > self.tiers.limits.memory_bytes // _PATCHES_PART:
                segment, copy = patched.pop()
                size -= len(segment.changed) * _CHANGE_BYTES
                self.remove(copy, [segment])
            self.tiers.reserved_bytes = size

    def install(self, copy: TableCopy, segment: Segment, snapshot: Snapshot) -> bool:
        """Put a segment, read at the snapshot, in place of older ones. False if one is newer."""
        with self._following, self.lock:
            others = copy.overlapping(segment.start, segment.stop)
            is_dropped = self.tables.get(copy.storage_id) is not copy
            if is_dropped or any(other.slot > segment.slot for other in others):
                return False
            self.remove(copy, others)
            copy.add(segment)
            if copy.followed is None or snapshot.slot < copy.followed.slot:
                copy.followed = snapshot
            return True

    def attach(
        self, copy: TableCopy, segment: Segment, arrays: Mapping[str, Array | None], since: float
    ) -> None:
        """Give a segment the columns that it lacks."""
        for label, array in arrays.items():
            with self.lock:
                if segment not in copy.segments or segment.has([label]):
                    continue
                if label in segment.chunks:
                    self.tiers.discard(segment.chunks[label])
                events = copy.events.setdefault(label, Counter())
                chunk = segment.chunks[label] = Chunk(events, time(), is_unfit=array is None)
            if array is not None:
                self.tiers.admit(chunk, array, since)

    def remove(self, copy: TableCopy, segments: Iterable[Segment]) -> None:
        with self.lock:
            for segment in list(segments):
                copy.segments.remove(segment)
                for chunk in segment.chunks.values():
                    self.tiers.discard(chunk)

    def forget(self, storage_id: int) -> None:
        with self.lock:
            if copy := self.tables.pop(storage_id, None):
                self.remove(copy, copy.segments)

    def set_limits(self, limits: Limits) -> None:
        self.tiers.limits = limits
        self.tidy()

    def tidy(self) -> None:
        """Drop what has expired, and come back within the budgets."""
        cutoff = time() - self.tiers.limits.idle_seconds
        with self.lock:
            for copy in list(self.tables.values()):
                for chunk in () if copy.is_kept else _chunks([copy]):
                    if chunk.used_at < cutoff and chunk.is_held:
                        chunk.events["evictions"] += 1
                        self.tiers.discard(chunk)
                self.remove(copy, _not_worth_keeping(copy.segments, time() - 60))
                if not (copy.segments or copy.is_kept) and copy.used_at < min(
                    cutoff, time() - 3600
                ):
                    del self.tables[copy.storage_id]
            self._bound_patches()
        self.tiers.shrink()

    def unsaved(self, only: TableCopy | None = None) -> list[Chunk]:
        """The chunks that are only in memory."""
        with self.lock:
            chunks = _chunks([only] if only else self.tables.values())
            return [chunk for chunk in chunks if chunk.array is not None and chunk.file is None]

    def save_manifest(self, even_if_only_older: bool = False) -> None:
        with self._following:
            self.follow(snapshot := self.newest())
            is_older = even_if_only_older and snapshot.slot != self._saved_slot
            if not (self._files.has_changed or is_older):
                return
            mark = self.manager.feed.mark(snapshot)
            with self.lock:
                self._files.has_changed, self._saved_slot = False, snapshot.slot
                tables = [_stored(copy, snapshot.slot) for copy in self.tables.values()]
            self._files.write_manifest(Manifest(snapshot.slot, mark, tables))

    def close(self, save: bool) -> None:
        try:
            if save:
                for chunk in self.unsaved():
                    self.tiers.save(chunk)
                with suppress(Error):
                    self.save_manifest(even_if_only_older=True)
        finally:
            self._files.close()
            self.tables = {}
            self.tiers = Tiers(self._files, self.tiers.limits, self.lock)

    def _restore(self) -> None:
        manifest, feed = self._files.read_manifest(), self.manager.feed
        if manifest is not None and manifest.slot <= self.newest().slot:
            snapshot = feed.snapshot_of(manifest.slot)
            if snapshot is not None and feed.mark(snapshot) == manifest.mark:
                for table in manifest.tables:
                    self._restore_table(table, snapshot)
        chunks = sorted(_chunks(self.tables.values()), key=lambda chunk: chunk.used_at)
        for chunk in chunks:
            assert chunk.file is not None
            self.tiers.disk.add(chunk, chunk.file.size)
        self._files.remove_others({chunk.file.name for chunk in chunks if chunk.file})
        self.tidy()

    def _restore_table(self, table: StoredTable, snapshot: Snapshot) -> None:
        copy = self.copy_of(table.storage_id)
        copy.is_kept, copy.followed = table.is_kept, snapshot
        for each in table.segments:
            chunks = {
                label: Chunk(copy.events.setdefault(label, Counter()), used_at, file=file)
                for label, (file, used_at) in each.files.items()
            }
            changed = dict.fromkeys(each.changed, snapshot.slot)
            last = snapshot.slot if changed else 0
            copy.add(Segment(each.start, each.stop, each.slot, each.rows, chunks, changed, last))


def _chunks(copies: Iterable[TableCopy]) -> list[Chunk]:
    return [chunk for copy in copies for s in copy.segments for chunk in s.chunks.values()]


def _not_worth_keeping(segments: Sequence[Segment], cutoff: float) -> set[Segment]:
    """Those of which nothing is left, and slivers, which the next reader will join."""
    small = [segment for segment in segments if segment.is_sliver]
    return {
        *(small if len(small) > _MOST_SMALL_SEGMENTS + len(segments) // 2 else ()),
        *(
            segment
            for segment in segments
            if segment.chunks
            and not any(c.is_held or c.used_at > cutoff for c in segment.chunks.values())
        ),
    }


def _stored(copy: TableCopy, slot: int) -> StoredTable:
    segments = [
        StoredSegment(s.start, s.stop, s.slot, s.rows, list(s.changed), files)
        for s in copy.segments
        if s.slot <= slot
        if (files := {label: (c.file, c.used_at) for label, c in s.chunks.items() if c.file})
    ]
    return StoredTable(copy.storage_id, copy.is_kept, segments)
