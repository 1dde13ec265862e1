"""The rows that a scrolling cursor has passed: in memory up to `work_mem`, then on disk."""

from __future__ import annotations

from splicepy.executor.run import Host
from splicepy.executor.runtime.spool import SpillFile, estimate_bytes
from splicepy.values.types import Row

_BLOCK_ROWS = 256


class RowHistory:
    def __init__(self, host: Host) -> None:
        self._file, self._room = SpillFile(host), host.work_mem_bytes
        self._full: list[list[Row] | int] = []  # An int is an offset in the file.
        self._open: list[Row] = []
        self._last_read: tuple[int, list[Row]] = (-1, [])

    def append(self, row: Row) -> None:
        self._open.append(row)
        if len(self._open) == _BLOCK_ROWS:
            self._room -= estimate_bytes(self._open)
            self._full.append(self._open if self._room >= 0 else self._file.write(self._open))
            self._open = []

    def __getitem__(self, index: int) -> Row:
        number, place = divmod(index, _BLOCK_ROWS)
        block = self._full[number] if number < len(self._full) else self._open
        if not isinstance(block, int):
            return block[place]
        if self._last_read[0] != block:
            self._last_read = block, self._file.read(block)
        return self._last_read[1][place]
