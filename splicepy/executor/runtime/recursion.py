"""Running a recursive union, one round after another and only as far as it is read."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from splicepy.executor.run import Host
from splicepy.executor.runtime.spool import Spool
from splicepy.values.types import Row


def recurse(
    host: Host,
    initial: Iterable[Any],
    step: Callable[[Spool], Iterable[Any]],
    distinct: bool,
) -> Iterator[Row]:
    """`step` makes a round from the one before. If `distinct`, both give (key, row) pairs."""
    seen: set[Any] = set()

    def unseen(pairs: Iterable[Any]) -> Iterator[Row]:
        for key, row in pairs:
            if key not in seen:
                seen.add(key)
                yield row

    rows = initial
    while True:
        latest = Spool(host, unseen(rows) if distinct else rows)
        yield from latest
        if not latest.rows_read:
            return
        host.control.check()
        rows = step(latest)
