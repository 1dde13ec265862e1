"""Rows that come one at a time, and are read any number of times afterwards."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain

from splicepy.executor.run import Host
from splicepy.executor.runtime.spool import SpillFile, estimate_bytes
from splicepy.values.types import Value

_CHUNK_ROWS = 1024


class Collected:
    """What does not fit in work_mem goes to disk."""

    def __init__(self, host: Host) -> None:
        self._room = host.work_mem_bytes
        self._rows: list[Value] = []
        self._spilled = SpillFile(host)
        self._counted = 0

    def add(self, row: Value) -> None:
        rows = self._rows
        rows.append(row)
        if len(rows) - self._counted == _CHUNK_ROWS:
            self._room -= estimate_bytes(rows[-_CHUNK_ROWS:])
            if self._room < 0:
                self._spilled.write(rows)
                rows.clear()
            self._counted = len(rows)

    def __iter__(self) -> Iterator[Value]:
        return chain(self._spilled, self._rows)
