"""What a transaction has read, for checking at commit that nobody has since written it.

Invariant: the set holds every key whose presence, absence or value was observed. To bound its
memory it may hold more, which can fail a commit needlessly but never admits a wrong one.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct

from splicepy.txn.log import Snapshot
from splicepy.txn.ranges import Ranges, after
from splicepy.txn.records import Change

_MAX_KEYS = 200_000  # For each table, as is the next.
_MAX_RANGES = 20_000


class PackedReads(Struct, array_like=True):
    """A `ReadSet` on its way to another process."""

    valid_slot: int
    keys: dict[int, set[bytes]]
    ranges: dict[int, list[tuple[bytes, bytes]]]


class ReadSet:
    __slots__ = ("_keys", "_ranges", "valid_at")

    def __init__(self, valid_at: Snapshot) -> None:
        self.valid_at = valid_at  # Commits up to this one are known not to matter.
        self._keys: defaultdict[int, set[bytes]] = defaultdict(set)
        self._ranges: defaultdict[int, Ranges] = defaultdict(Ranges)

    def pack(self) -> PackedReads:
        ranges = {table: list(each) for table, each in self._ranges.items()}
        return PackedReads(self.valid_at.slot, dict(self._keys), ranges)

    @classmethod
    def unpack(cls, packed: PackedReads, valid_at: Snapshot) -> ReadSet:
        reads = cls(valid_at)
        reads._keys.update(packed.keys)
        reads._ranges.update((table, Ranges(each)) for table, each in packed.ranges.items())
        return reads

    def tables(self) -> set[int]:
        return self._keys.keys() | self._ranges.keys()

    def add_keys(self, table: int, keys: Iterable[bytes]) -> None:
        known = self._keys[table]
        known.update(keys)
        if len(known) > _MAX_KEYS:
            self.add_range(table, min(known), after(max(known)))
            known.clear()

    def add_range(self, table: int, start: bytes, stop: bytes) -> None:
        ranges = self._ranges[table]
        ranges.add(start, stop)
        if len(ranges) > _MAX_RANGES:
            ranges.fill_gaps()

    def meets(self, change: Change) -> bool:
        if keys := self._keys.get(change.table):
            if not keys.isdisjoint(change.keys):
                return True
            if change.ranges and any(map(Ranges(change.ranges).__contains__, keys)):
                return True
        if ranges := self._ranges.get(change.table):
            return any(map(ranges.__contains__, change.keys)) or any(
                ranges.overlaps(start, stop) for start, stop in change.ranges
            )
        return False
