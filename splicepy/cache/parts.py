"""Parts of files in the cache: each is a segment that no commit changes.

Invariant: a part's key names the version of its file, so a copy is never stale, only unused.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from time import time

from splicepy.cache.arrays import Array
from splicepy.cache.cache import Cache
from splicepy.cache.segments import Segment
from splicepy.txn.ranges import after

_APART = b"\xff"  # From the keys that commits write in the table's storage.


class Parts:
    """One statement's use of one table's."""

    def __init__(self, cache: Cache, storage_id: int) -> None:
        self._cache, self._copy, self._since = cache, cache.copy_of(storage_id), time()

    def fetch(self, key: bytes, labels: Sequence[str]) -> tuple[dict[str, Array], str]:
        """Those of the arrays that are held, and the slowest tier that had one."""
        with self._cache.lock:
            segment = self._copy.locate(_APART + key)
            held = segment.chunks if isinstance(segment, Segment) else {}
            chunks = {label: held[label] for label in labels if label in held}
        arrays, slowest = {}, "memory"
        for label, chunk in chunks.items():
            array, tier = self._cache.tiers.fetch(chunk, self._since)
            if array is not None:
                chunk.events[f"{tier}_hits"] += 1
                arrays[label], slowest = array, min(slowest, tier)
        return arrays, slowest

    def store(self, key: bytes, rows: int, arrays: Mapping[str, Array]) -> None:
        with self._cache.lock:
            if self._cache.tables.get(self._copy.storage_id) is not self._copy:
                return
            segment = self._copy.locate(_APART + key)
            if not isinstance(segment, Segment):
                self._copy.add(segment := Segment(_APART + key, after(_APART + key), 0, rows))
            for label in arrays:
                self._copy.events.setdefault(label, Counter())["misses"] += 1
        self._cache.attach(self._copy, segment, arrays, self._since)
