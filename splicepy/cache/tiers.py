"""Which arrays are in memory, which are on disk, and which give way.

Invariant: neither tier exceeds its budget. The least recently used goes first, but never for a
statement that has used it: a scan larger than a tier would otherwise push out its own start, and
find nothing there the next time.
"""

from __future__ import annotations

import threading
from collections import Counter, OrderedDict
from math import inf
from time import time

from msgspec import Struct

from splicepy.cache.arrays import Array
from splicepy.cache.files import Files, StoredArray, encode
from splicepy.cache.limits import Limits


class Chunk(Struct, eq=False):
    """One column of one segment."""

    events: Counter[str]  # Its column's.
    used_at: float
    array: Array | None = None
    file: StoredArray | None = None
    is_unfit: bool = False  # It has a value that no array can hold, and that is all there is of it.
    is_discarded: bool = False

    @property
    def is_held(self) -> bool:
        return self.array is not None or self.file is not None or self.is_unfit


class _Tier:
    def __init__(self) -> None:
        self.sizes: OrderedDict[Chunk, int] = OrderedDict()  # Least recently used first.
        self.used_bytes = 0

    def add(self, chunk: Chunk, size: int) -> None:
        self.used_bytes += size - self.sizes.get(chunk, 0)
        self.sizes[chunk] = size

    def remove(self, chunk: Chunk) -> None:
        self.used_bytes -= self.sizes.pop(chunk, 0)

    def victims(self, room: int, since: float) -> list[Chunk] | None:
        """What must go to leave at most `room` bytes; None if that would take newer chunks."""
        found, left = [], self.used_bytes
        for chunk, size in self.sizes.items():
            if left <= room or chunk.used_at >= since:
                break
            found.append(chunk)
            left -= size
        return found if left <= room else None


class Tiers:
    """`since` is when the statement that asks began."""

    def __init__(self, files: Files, limits: Limits, lock: threading.RLock) -> None:
        self._files, self.limits, self._lock = files, limits, lock
        self.memory, self.disk = _Tier(), _Tier()
        self.reserved_bytes = 0  # Of memory, for patches.

    def fetch(self, chunk: Chunk, since: float) -> tuple[Array | None, str]:
        """The array, unless it is lost, and the tier that had it."""
        with self._lock:
            chunk.used_at, array, file = time(), chunk.array, chunk.file
            for tier in (self.memory, self.disk):
                if chunk in tier.sizes:
                    tier.sizes.move_to_end(chunk)
        if array is not None or file is None:
            return array, "memory"
        if (array := self._files.read(file)) is None:
            self._remove_file(chunk)
        else:
            self.admit(chunk, array, since)
        return array, "disk"

    def admit(self, chunk: Chunk, array: Array, since: float) -> None:
        size = array.get_total_buffer_size()
        with self._lock:
            victims = self.memory.victims(self._memory_room() - size, since)
            if victims is not None and not chunk.is_discarded:
                for victim in victims:
                    self.memory.remove(victim)
                chunk.array = array
                self.memory.add(chunk, size)
        if victims is None:
            self._write(chunk, array, since)
        for victim in victims or ():
            self._demote(victim)

    def save(self, chunk: Chunk) -> None:
        """Give a chunk in memory its file, if older ones make room for it."""
        if (array := chunk.array) is not None:
            self._write(chunk, array, chunk.used_at)

    def discard(self, chunk: Chunk) -> None:
        with self._lock:
            chunk.is_discarded, chunk.array, chunk.is_unfit = True, None, False
            self.memory.remove(chunk)
            self._remove_file(chunk)

    def shrink(self) -> None:
        """Come back within the budgets, after they or `reserved_bytes` have changed."""
        with self._lock:
            self._evict(self.disk.victims(self.limits.disk_bytes, inf) or [])
            victims = self.memory.victims(self._memory_room(), inf) or []
            for victim in victims:
                self.memory.remove(victim)
        for victim in victims:
            self._demote(victim)

    def _memory_room(self) -> int:
        return max(self.limits.memory_bytes - self.reserved_bytes, 0)

    def _demote(self, chunk: Chunk) -> None:
        self.save(chunk)
        with self._lock:
            if chunk not in self.memory.sizes:
                chunk.array = None
                chunk.events["demotions" if chunk.file else "evictions"] += 1

    def _write(self, chunk: Chunk, array: Array, since: float) -> None:
        with self._lock:
            if chunk.file or self.disk.victims(self.limits.disk_bytes - 1, since) is None:
                return
        content = encode(array)
        with self._lock:  # Writing is brief, and others must not find a file half in place.
            victims = self.disk.victims(self.limits.disk_bytes - len(content), since)
            if victims is None or chunk.is_discarded or chunk.file:
                return
            self._evict(victims)
            chunk.file = self._files.write(content)
            if chunk.file is not None:
                self.disk.add(chunk, len(content))

    def _evict(self, victims: list[Chunk]) -> None:
        for victim in victims:
            self._remove_file(victim)
            victim.events["evictions"] += victim.array is None

    def _remove_file(self, chunk: Chunk) -> None:
        with self._lock:
            self.disk.remove(chunk)
            file, chunk.file = chunk.file, None
            if file is not None:
                self._files.remove(file)
