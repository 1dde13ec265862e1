"""Sets of keys, held as ranges. A range includes its start; an empty stop is no bound."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator

from splicepy.storage.contract import MAX_KEY_BYTES

_TOP = b"\xff" * (MAX_KEY_BYTES + 1)  # Above every key.


def after(key: bytes) -> bytes:
    """Return the next possible key."""
    return key + b"\x00"


class Ranges:
    __slots__ = ("_edges",)

    def __init__(self, ranges: Iterable[tuple[bytes, bytes]] = ()) -> None:
        # Starts and stops alternate, so a key is inside if an odd number of edges are at or below.
        self._edges: list[bytes] = []
        for start, stop in ranges:
            self.add(start, stop)

    def __len__(self) -> int:
        return len(self._edges) // 2

    def __iter__(self) -> Iterator[tuple[bytes, bytes]]:
        for start, stop in zip(self._edges[::2], self._edges[1::2], strict=True):
            yield start, b"" if stop == _TOP else stop

    def __contains__(self, key: bytes) -> bool:
        return bisect_right(self._edges, key) % 2 == 1

    def add(self, start: bytes, stop: bytes) -> None:
        stop = stop or _TOP
        if start < stop:
            low, high = bisect_left(self._edges, start), bisect_right(self._edges, stop)
            self._edges[low:high] = [start] * (low % 2 == 0) + [stop] * (high % 2 == 0)

    def overlaps(self, start: bytes, stop: bytes) -> bool:
        low = bisect_right(self._edges, start)
        return low % 2 == 1 or bisect_left(self._edges, stop or _TOP) > low

    def gaps(self) -> Ranges:
        """Return the ranges of all other keys."""
        edges = [b"", *self._edges, _TOP]
        pairs = zip(edges[::2], edges[1::2], strict=True)
        return Ranges((start, stop) for start, stop in pairs if start < stop)

    def fill_gaps(self) -> None:
        """Become the one range that covers all of these."""
        del self._edges[1:-1]
