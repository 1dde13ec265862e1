"""A count of stored rows, and a sample of bounded size in which each row is equally likely."""

from __future__ import annotations

import random

SAMPLE_ROWS = 20_000
_SAMPLE_BYTES = 32 << 20


class Sample:
    def __init__(self, seed: int | bytes, share: float = 1.0, most_rows: int = SAMPLE_ROWS) -> None:
        self._chance = random.Random(seed)  # Seeded, so that the same rows give the same plans.
        self.share, self._most_rows = share, most_rows
        self.pairs: list[tuple[bytes, bytes]] = []
        self.rows = self.size_bytes = 0

    def add(self, keys: list[bytes], values: list[bytes]) -> None:
        self.rows += len(keys)
        self._keep([(keys[place], values[place]) for place in self._choose(len(keys), self.share)])

    def absorb(self, other: Sample) -> None:
        self.rows += other.rows
        while self.share > other.share:
            self._halve()
        places = self._choose(len(other.pairs), self.share / other.share)
        self._keep([other.pairs[place] for place in places])

    def _choose(self, count: int, share: float) -> list[int]:
        return self._chance.sample(range(count), int(count * share + self._chance.random()))

    def _keep(self, pairs: list[tuple[bytes, bytes]]) -> None:
        self.pairs += pairs
        self.size_bytes += sum(len(value) for _, value in pairs)
        while len(self.pairs) > self._most_rows or self.size_bytes > _SAMPLE_BYTES:
            self._halve()

    def _halve(self) -> None:
        self.pairs = self._chance.sample(self.pairs, len(self.pairs) // 2)
        self.share, self.size_bytes = self.share / 2, sum(len(value) for _, value in self.pairs)
