"""The figures that benchmarks end with, and the chart of them all."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import quantiles

import msgspec

LOG_VARIABLE = "BENCHMARK_FIGURES"  # Names a file that collects the figures of several processes.
_CELLS_PER_DOUBLING = 5
_HALF_WIDTH = 15


class Figure(msgspec.Struct):
    name: str
    value: float
    at_least: float | None = None
    at_most: float | None = None

    @property
    def margin(self) -> float | None:
        """How many times better than its target it is."""
        if self.at_least is not None:
            return self.value / self.at_least
        return None if self.at_most is None else self.at_most / self.value

    @property
    def verdict(self) -> str:
        if (margin := self.margin) is None:
            return ""
        target = f"≤ {self.at_most:g}" if self.at_least is None else f"≥ {self.at_least:g}"
        return f"{target} {'met' if margin >= 1 else 'MISSED'}"


def report(
    name: str, value: float, at_least: float | None = None, at_most: float | None = None
) -> None:
    figure = Figure(name, value, at_least, at_most)
    print(f"{name}: {value:.2f}  {figure.verdict}".rstrip(), flush=True)
    if path := os.environ.get(LOG_VARIABLE):
        with Path(path).open("ab") as log:
            log.write(msgspec.json.encode(figure) + b"\n")


def read_figures(log: Path) -> list[Figure]:
    return msgspec.json.Decoder(Figure).decode_lines(log.read_bytes())


def percentiles(values: Iterable[float]) -> tuple[float, float]:
    """p50 and p99."""
    points = quantiles(values, n=100, method="inclusive")
    return points[49], points[98]


def chart(figures: list[Figure]) -> Iterator[str]:
    """A bar for each figure that has a target: to the right if it is met, on a log scale."""
    width = max((len(figure.name) for figure in figures), default=0)
    yield f"{'':{width + 24}}{'8x worse':{_HALF_WIDTH}}│{'8x better':>{_HALF_WIDTH}}"
    for figure in figures:
        bar = ""
        if (margin := figure.margin) is not None:
            cells = min(math.ceil(abs(math.log2(margin)) * _CELLS_PER_DOUBLING), _HALF_WIDTH)
            worse, better = ("", "█" * cells) if margin >= 1 else ("░" * cells, "")
            bar = f"{worse:>{_HALF_WIDTH}}│{better}"
        yield f"{figure.name:{width}}{figure.value:9.2f}  {figure.verdict:13}{bar}".rstrip()
