"""What the cache knows of one table: copies of key ranges, and the keys written since.

Invariant: a segment's arrays are the rows of its range as of its own log slot. Its `changed` has
every key in that range that a later commit wrote, up to the table's `followed`. A segment of which
that cannot be said is removed. All of this is read and changed under the cache's lock.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from operator import attrgetter
from time import time

from msgspec import Struct, field

from splicepy.cache.arrays import Array
from splicepy.cache.tiers import Chunk
from splicepy.txn.log import Snapshot
from splicepy.txn.records import Change

SEGMENT_ROWS = 122_880  # DuckDB's own unit of parallel work.
# A patch is worth a refresh at this part of the rows, and not worth keeping at the next.
_REFRESHED_PART, _DROPPED_PART = 32, 4
_FEW_CHANGES = 256
_START = attrgetter("start")


class Patch(Struct, frozen=True):
    """A segment's changed rows as of a slot; None for one that is gone."""

    slot: int
    rows: dict[bytes, bytes | None]
    live: Array  # Whether each row of the segment is unchanged.


class Segment(Struct, eq=False):
    start: bytes
    stop: bytes  # Empty for the end of the table.
    slot: int
    rows: int
    chunks: dict[str, Chunk] = field(default_factory=dict)  # By the column's label.
    changed: dict[bytes, int] = field(default_factory=dict)  # With the last slot that wrote each.
    last_changed: int = 0
    patch: Patch | None = None  # The newest that a reader has made.

    @property
    def needs_refresh(self) -> bool:
        return len(self.changed) > self.rows // _REFRESHED_PART + _FEW_CHANGES

    @property
    def is_sliver(self) -> bool:
        return self.slot > 0 and self.rows < SEGMENT_ROWS // 64  # A file's part has no slot.

    def has(self, labels: list[str]) -> bool:
        return all(label in self.chunks and self.chunks[label].is_held for label in labels)


class TableCopy:
    def __init__(self, storage_id: int) -> None:
        self.storage_id = storage_id
        self.segments: list[Segment] = []  # In order, and apart.
        self.followed: Snapshot | None = None  # Holding it keeps the log that comes after it.
        self.events: dict[str, Counter[str]] = {}  # By label: hits, misses and evictions.
        self.coded: set[str] = set()  # The labels of text that has been held as codes.
        self.is_kept = False  # By CACHE TABLE, so that it does not expire.
        self.used_at = time()

    def locate(self, key: bytes) -> Segment | bytes:
        """The segment that has the key, or else where the next one starts."""
        place = bisect_right(self.segments, key, key=_START)
        if place and precedes(key, self.segments[place - 1].stop):
            return self.segments[place - 1]
        return self.segments[place].start if place < len(self.segments) else b""

    def overlapping(self, start: bytes, stop: bytes) -> list[Segment]:
        return [s for s in self.segments if precedes(start, s.stop) and precedes(s.start, stop)]

    def add(self, segment: Segment) -> None:
        self.segments.insert(bisect_right(self.segments, segment.start, key=_START), segment)

    def note(self, slot: int, change: Change) -> set[Segment]:
        """Record a commit's writes. Give the segments that can no longer be patched."""
        spoiled = {s for each in change.ranges for s in self.overlapping(*each) if s.slot < slot}
        for key in change.keys:
            segment = self.locate(key)
            if isinstance(segment, Segment) and segment.slot < slot:
                segment.changed[key] = max(slot, segment.changed.get(key, 0))
                segment.last_changed = max(slot, segment.last_changed)
                if len(segment.changed) > segment.rows // _DROPPED_PART + 4 * _FEW_CHANGES:
                    spoiled.add(segment)
        return spoiled

    def is_too_far(self, slots: int) -> bool:
        """Whether reading so much of the log would take longer than reading the table again."""
        return slots > 10_000 + sum(segment.rows for segment in self.segments) // 8


def precedes(key: bytes, stop: bytes) -> bool:
    return not stop or key < stop


def earlier(stop: bytes, other: bytes) -> bytes:
    return min(stop or other, other or stop)
