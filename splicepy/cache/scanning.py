"""Reading a key range of a table through the cache.

Invariant: the live rows are exactly those that `View.scan` would give. A copy's row counts only if
no commit between the copy and the snapshot wrote its key, whichever is older, and the reader has
not. All other keys are read through the view. Reading a key that has not changed does no harm.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from math import inf
from typing import TypeAlias

import pyarrow as pa
from msgspec import Struct

from splicepy.cache import segments
from splicepy.cache.arrays import (
    ARROW_TYPES,
    CODED,
    KEYS,
    Array,
    Batch,
    Transposer,
    all_but,
    all_true,
    as_type,
    compacted,
    first_from,
    label_of,
    places_of,
)
from splicepy.cache.cache import Cache
from splicepy.cache.segments import Patch, Segment, earlier, precedes
from splicepy.catalog.objects import Column, Table
from splicepy.storage.forms import form_of
from splicepy.txn import Control, View
from splicepy.txn.ranges import Ranges

Rows: TypeAlias = dict[bytes, bytes | None]
_SEGMENT_BYTES = 32 << 20  # As stored.
_FEWEST_ROWS = 4096  # So many are copied even if the reader wants fewer.


class Unfit(Exception):
    """A column holds a value that its form cannot."""


class Reading(Struct, frozen=True):
    """What a scan is asked for."""

    table: Table
    column_ids: tuple[int, ...]
    start: bytes = b""
    stop: bytes = b""
    in_key_order: bool = False
    fence: bytes = b""  # Nothing from here on is copied, since another worker has it.


class _Part(Struct):
    """A segment's arrays, with the patch that makes them the reader's."""

    segment: Segment
    arrays: dict[str, Array]
    patch: Patch | None = None


class Scan:
    """Batches have the columns f0, f1 and so on, and then `live`: rows without it do not count."""

    def __init__(
        self, cache: Cache, view: View, control: Control, reading: Reading, since: float
    ) -> None:
        self._cache, self._reading, self._since = cache, reading, since
        self._table, self._storage = reading.table, reading.table.storage_id
        self._control, self._snapshot = control, view.pin
        self._view, self._committed = view.untracked(), cache.manager.feed.view(control, view.pin)
        own = view.own_changes(self._storage)
        self._own_keys, self._own_ranges = own.keys, Ranges(own.ranges)
        self._columns = [self._table.column(each) for each in reading.column_ids]
        self._labels = list(map(label_of, self._columns))
        self._copy = cache.copy_of(self._storage)
        self._later: tuple[int, list[bytes], Ranges] = self._snapshot.slot, [], Ranges()
        coded = () if reading.in_key_order else self._copy.coded  # Codes are slow to interleave.
        types = self._types = [
            CODED if label in coded else ARROW_TYPES[form_of(column.type)]
            for label, column in zip(self._labels, self._columns, strict=True)
        ]
        names = [*(f"f{place}" for place in range(len(self._columns))), "live"]
        self.schema = pa.schema(zip(names, [*types, pa.bool_()], strict=True))
        self.tally: Counter[str] = Counter()  # Rows by tier, and those that were "patched".
        self.rest: bytes | None = None  # Where to go on, if `batches` stopped early.
        self.worn: list[Reading] = []  # Of the segments met whose patch has grown.

    def survey(self) -> tuple[Counter[str], bool]:
        """How many rows each tier would give, and whether the copies leave no gap."""
        self._cache.follow(self._snapshot, self._copy)
        tally: Counter[str] = Counter()
        position: bytes | None = self._reading.start
        is_whole, stop = not self._own_ranges, self._reading.stop
        with self._cache.lock:
            for segment in self._copy.overlapping(self._reading.start, stop):
                is_whole &= position is not None and segment.start <= position
                position = segment.stop or None
                labels = [*self._labels, KEYS] if segment.changed else self._labels
                if not segment.has(labels):
                    tally["store"] += segment.rows
                    continue
                in_memory = all(segment.chunks[label].array is not None for label in labels)
                tally["memory" if in_memory else "disk"] += segment.rows
                tally["patched"] += len(segment.changed)
        return +tally, is_whole and (position is None or not precedes(position, stop))

    def batches(self, room_bytes: float = inf) -> Iterator[Batch]:
        """Stop after the segment that uses up `room_bytes`."""
        added: Rows = {}
        for position, part in self._parts(lambda segment: False):
            batch, rows = self._patched(part, position)
            added.update(rows)
            if len(added) >= segments.SEGMENT_ROWS // 4:
                yield self._batch_of(added)
                added = {}
            if batch.num_rows:
                yield batch
            room_bytes -= batch.get_total_buffer_size()
            if (
                room_bytes <= 0
                and (stop := part.segment.stop)
                and precedes(stop, self._reading.stop)
            ):
                self.rest = stop
                break
        if added:
            yield self._batch_of(added)

    def fill(self, is_stale: Callable[[Segment], bool]) -> Iterator[None]:
        """Only bring the copies up to date, yielding after each."""
        return (None for _ in self._parts(is_stale))

    def _parts(self, is_stale: Callable[[Segment], bool]) -> Iterator[tuple[bytes, _Part]]:
        position = self._reading.start
        while precedes(position, self._reading.stop):
            self._control.check()
            part = self._part_at(position, is_stale)
            yield position, part
            if not (position := part.segment.stop):
                return

    def _part_at(self, position: bytes, is_stale: Callable[[Segment], bool]) -> _Part:
        found = self._locate(position)
        stop = earlier(found, self._reading.fence) if isinstance(found, bytes) else found.stop
        if self._own_ranges.overlaps(position, stop):
            return self._from_store(self._view, position, stop, self._columns)
        if isinstance(found, bytes):
            return self._new_segment(position, stop, self._columns)
        newer = self._written_after_us(found)
        if newer is None:
            return self._from_store(self._view, position, stop, self._columns)
        if not is_stale(found) and (part := self._from_copy(found, newer, position)):
            return part
        if not (found.changed or newer):  # The store has the same rows, so more columns can join.
            part = self._from_store(self._committed, found.start, stop, self._columns, whole=True)
            self._cache.attach(self._copy, found, part.arrays, self._since)
            return self._with_own_writes(part)
        with self._cache.lock:
            held = [c for c in self._table.stored_columns if found.has([label_of(c)])]
        columns = self._columns + [each for each in held if each not in self._columns]
        return self._new_segment(position, stop, columns)

    def _locate(self, position: bytes) -> Segment | bytes:
        while True:
            with self._cache.lock:
                followed = self._copy.followed
                if followed is None or followed.slot >= self._snapshot.slot:
                    return self._copy.locate(position)
            self._cache.follow(self._snapshot, self._copy)

    def _written_after_us(self, segment: Segment) -> Sequence[bytes] | None:
        """The keys at which a newer copy may differ from our snapshot; None if they are unknown."""
        manager, ours = self._cache.manager, self._snapshot
        if segment.slot <= ours.slot or manager.last_change(self._storage) <= ours.timestamp:
            return ()
        if self._copy.is_too_far(segment.slot - ours.slot):
            return None
        slot, keys, ranges = self._later
        if slot < segment.slot:
            known = set(keys)
            for _, change in manager.feed.changes(slot, segment.slot):
                self._control.check()
                if change.table == self._storage:
                    known.update(change.keys)
                    for each in change.ranges:
                        ranges.add(*each)
            keys = sorted(known)
            self._later = segment.slot, keys, ranges
        return None if ranges.overlaps(segment.start, segment.stop) else _within(keys, segment)

    def _from_copy(self, segment: Segment, newer: Sequence[bytes], position: bytes) -> _Part | None:
        others = [*newer, *_within(self._own_keys, segment)]
        wanted = position, earlier(segment.stop, self._reading.stop)
        is_clipped = wanted != (segment.start, segment.stop)
        with self._cache.lock:
            is_patched = bool(segment.changed or others)
            labels = [*self._labels, KEYS] if is_patched or is_clipped else self._labels
            if not segment.has(labels):
                return None
            chunks = [segment.chunks[label] for label in labels]
        part, tiers = _Part(segment, {}), set()
        for label, chunk in zip(labels, chunks, strict=True):
            array, tier = self._cache.tiers.fetch(chunk, self._since)
            # A change may have removed the value that made it unfit.
            if array is None and (segment.changed or not chunk.is_unfit):
                return None
            chunk.events[f"{tier}_hits"] += 1
            part.arrays[label] = self._noted(label, array)
            tiers.add(tier)
        self.tally["disk" if "disk" in tiers else "memory"] += segment.rows
        if is_patched:
            part.patch = self._widened(self._committed_patch(part), part, others)
            if segment.needs_refresh:
                self.worn.append(
                    Reading(self._table, self._reading.column_ids, segment.start, segment.stop)
                )
        return part

    def _committed_patch(self, part: _Part) -> Patch:
        """The rows that commits have changed, as of our snapshot. Readers share the work."""
        segment, slot = part.segment, self._snapshot.slot
        with self._cache.lock:
            old = segment.patch
            agreed = min(old.slot, slot) if old else 0
            if old is not None and segment.last_changed <= agreed:
                return old
            changed = segment.changed.copy()
        known = old.rows if old else {}
        rows = {k: known[k] for k, last in changed.items() if last <= agreed and k in known}
        unread = [key for key in changed if key not in rows]
        rows.update(zip(unread, self._committed.get_many(self._storage, unread), strict=True))
        patch = Patch(slot, rows, _unchanged(part, rows))
        with self._cache.lock:
            if segment.patch is None or segment.patch.slot <= slot:
                segment.patch = patch
        return patch

    def _widened(self, patch: Patch | None, part: _Part, keys: Sequence[bytes]) -> Patch | None:
        if not keys:
            return patch
        rows = dict(patch.rows if patch else {})
        rows.update(zip(keys, self._view.get_many(self._storage, keys), strict=True))
        return Patch(self._snapshot.slot, rows, _unchanged(part, rows))

    def _with_own_writes(self, part: _Part) -> _Part:
        part.patch = self._widened(None, part, _within(self._own_keys, part.segment))
        return part

    def _new_segment(self, start: bytes, stop: bytes, columns: Sequence[Column]) -> _Part:
        part = self._from_store(self._committed, start, stop, columns)
        if self._cache.install(self._copy, part.segment, self._snapshot):
            self._cache.attach(self._copy, part.segment, part.arrays, self._since)
        return self._with_own_writes(part)

    def _from_store(
        self, view: View, start: bytes, stop: bytes, columns: Sequence[Column], whole: bool = False
    ) -> _Part:
        """Read one segment's worth of the range, or with `whole` all of it."""
        transposer = Transposer(self._table, columns)
        rows, limit = transposer.rows, self._reading.stop
        for keys, values in view.scan(self._storage, start, stop):
            count = len(keys)
            if not whole and limit and len(rows) + count >= _FEWEST_ROWS and keys[-1] >= limit:
                count = bisect_left(keys, limit)
            if not whole and (
                len(rows) >= segments.SEGMENT_ROWS or rows.stored_bytes >= _SEGMENT_BYTES
            ):
                count = 0
            rows.add(keys[:count], values[:count])
            if count < len(keys):
                stop = keys[count]
                break
        key_array, arrays = transposer.finish()
        self.tally["store"] += len(rows)
        with self._cache.lock:
            for label in self._labels:
                self._copy.events.setdefault(label, Counter())["misses"] += 1
        pairs = zip(map(label_of, columns), map(compacted, arrays), strict=True)
        labelled = {KEYS: key_array, **{label: self._noted(label, array) for label, array in pairs}}
        return _Part(Segment(start, stop, self._snapshot.slot, len(rows)), labelled)

    def _noted(self, label: str, array: Array | None) -> Array | None:
        if array is not None and array.type == CODED:
            self._copy.coded.add(label)
        return array

    def _patched(self, part: _Part, position: bytes) -> tuple[Batch, Rows]:
        """The part's rows from `position` on, and those that are still to be added to them."""
        segment, patch = part.segment, part.patch
        stop = earlier(segment.stop, self._reading.stop)
        live = patch.live if patch else all_true(segment.rows)
        batch = self._batch([part.arrays[label] for label in self._labels], live)
        first = first_from(part.arrays[KEYS], position) if segment.start < position else 0
        end = first_from(part.arrays[KEYS], stop) if stop != segment.stop else segment.rows
        rows = patch.rows if patch else {}
        if (segment.start, segment.stop) != (position, stop):
            rows = {key: rows[key] for key in rows if position <= key and precedes(key, stop)}
        self.tally["patched"] += len(rows)
        if not (rows and self._reading.in_key_order):
            return batch.slice(first, end - first), rows
        keys = sorted(filter(rows.__getitem__, rows))
        added, pieces = self._batch_of({key: rows[key] for key in keys}), []
        for number, place in enumerate(places_of(part.arrays[KEYS], keys)):
            place = place if place >= 0 else ~place
            pieces += [batch.slice(first, place - first), added.slice(number, 1)]
            first = place
        return pa.concat_batches([*pieces, batch.slice(first, end - first)]), {}

    def _batch_of(self, rows: Rows) -> Batch:
        transposer = Transposer(self._table, self._columns)
        transposer.rows.add([k for k in rows if rows[k]], list(filter(None, rows.values())))
        return self._batch(transposer.finish()[1], all_true(len(transposer.rows)))

    def _batch(self, arrays: list[Array | None], live: Array) -> Batch:
        for column, array in zip(self._columns, arrays, strict=True):
            if array is None:
                raise Unfit(f'column "{column.name}" has a value that it cannot hold')
        return pa.RecordBatch.from_arrays(
            [*map(as_type, arrays, self._types), live], schema=self.schema
        )


def _within(keys: Sequence[bytes], segment: Segment) -> Sequence[bytes]:
    end = bisect_left(keys, segment.stop) if segment.stop else len(keys)
    return keys[bisect_left(keys, segment.start) : end]


def _unchanged(part: _Part, rows: Rows) -> Array:
    places = places_of(part.arrays[KEYS], rows)
    return all_but(part.segment.rows, (place for place in places if place >= 0))
