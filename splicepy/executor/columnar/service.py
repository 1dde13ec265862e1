"""What one process keeps for the columnar engine of one database."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from time import time
from typing import TypeAlias

from msgspec import Struct

from splicepy.cache.arrays import KEYS
from splicepy.cache.cache import Cache
from splicepy.cache.limits import Limits
from splicepy.cache.scanning import Reading, Scan
from splicepy.cache.upkeep import Upkeep
from splicepy.executor.columnar.engine import Engine
from splicepy.txn import Control, TransactionManager, View

_EVENTS = ("memory_hits", "disk_hits", "misses", "demotions", "evictions")
_VALUE_BYTES = 12  # A guess, for a column that has not been read.

# A storage id and a column's label; then the rest of a row of `splicepy.cache`.
Holding: TypeAlias = tuple[int, str, tuple[int | bool, ...]]


class Need(Struct, frozen=True):
    """A scan that a query is about to make, of about so many rows."""

    reading: Reading
    rows: float


class Service:
    def __init__(self, manager: TransactionManager, directory: Path, limits: Limits) -> None:
        self.cache = Cache(manager, directory, limits)
        self.engine = Engine(self.cache.spill_directory)
        self.upkeep = Upkeep(self.cache)

    def scan(self, view: View, control: Control, reading: Reading, since: float = 0) -> Scan:
        return Scan(self.cache, view, control, reading, since or time())

    def after(self, scan: Scan) -> None:
        """Have the copies refreshed whose patches the scan found to have grown."""
        for reading in scan.worn:
            self.upkeep.fill_soon(reading)

    def missing_rows(self, view: View, control: Control, need: Need) -> float:
        """About how many would have to be read from the store."""
        tally, is_whole = self.scan(view, control, need.reading).survey()
        known = tally["memory"] + tally["disk"] + tally["store"]
        return tally["store"] + (0 if is_whole else max(need.rows - known, 1))

    def fill_soon(self, needs: Iterable[Need]) -> None:
        """Unless the cache could not keep them."""
        needs, limits = list(needs), self.cache.tiers.limits
        size = sum(n.rows * (len(n.reading.column_ids) + 1) * _VALUE_BYTES for n in needs)
        for need in needs if size <= limits.memory_bytes + limits.disk_bytes else ():
            self.upkeep.fill_soon(need.reading)

    def keep(self, view: View, control: Control, reading: Reading) -> None:
        """Copy a range now, to both tiers, and let the table's copies not expire."""
        copy = self.cache.copy_of(reading.table.storage_id)
        copy.is_kept = True
        for _ in self.scan(view, control, reading).fill(lambda segment: bool(segment.changed)):
            for chunk in self.cache.unsaved(copy):
                self.cache.tiers.save(chunk)
        self.cache.save_manifest()

    def holdings(self) -> list[Holding]:
        self.cache.follow(self.cache.newest())
        with self.cache.lock:
            return list(self._holdings())

    def _holdings(self) -> Iterator[Holding]:
        tiers = self.cache.tiers
        for copy in self.cache.tables.values():
            for label in sorted(copy.events, key=lambda label: label != KEYS):
                held = [segment for segment in copy.segments if segment.has([label])]
                chunks = [segment.chunks[label] for segment in held]
                figures = (
                    len(held),
                    sum(segment.rows for segment in held),
                    sum(len(segment.changed) for segment in held),
                    sum(tiers.memory.sizes.get(chunk, 0) for chunk in chunks),
                    sum(chunk.file.size for chunk in chunks if chunk.file),
                    *(copy.events[label][name] for name in _EVENTS),
                    copy.is_kept,
                )
                yield copy.storage_id, label, figures

    def close(self, save: bool) -> None:
        self.engine.close()
        self.upkeep.close(save)
