"""Holding rows within a memory budget, and on disk beyond it."""

from __future__ import annotations

import errno
import pickle
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from io import BufferedRandom
from itertools import chain, islice
from sys import getsizeof
from typing import Any

from splicepy.errors import SqlState
from splicepy.executor.run import Host

PARTITIONS = 32
DEEPEST_PARTITION = 4  # Rows that are still together here share a key, so no split parts them.
_ROW_OVERHEAD_BYTES = 64  # Its share of the list or dict that holds it.
_LARGEST_CHUNK = 2048
_SPOOLED_BLOCK = 256


def size_of(value: Any) -> int:
    """Roughly the bytes that a value keeps alive."""
    if isinstance(value, dict):
        return getsizeof(value) + len(value) * size_of(next(iter(value.items()), None))
    if isinstance(value, set):
        return getsizeof(value) + len(value) * size_of(next(iter(value), None))
    if isinstance(value, list | tuple):
        sample = value[:: len(value) // 32 + 1]
        return getsizeof(value) + sum(map(size_of, sample)) * len(value) // max(len(sample), 1)
    return getsizeof(value)


def estimate_bytes(rows: Sequence[Any]) -> int:
    sample = rows[:: len(rows) // 4 + 1]
    return len(rows) * (_ROW_OVERHEAD_BYTES + sum(map(size_of, sample)) // max(len(sample), 1))


def chunks(rows: Iterable[Any]) -> Iterator[list[Any]]:
    """Lists of rows. They start short, and stay short while rows are large."""
    rows, count = iter(rows), 32
    while chunk := list(islice(rows, count)):
        if len(chunk) == count < _LARGEST_CHUNK and estimate_bytes(chunk) < 1 << 20:
            count *= 2
        yield chunk


def fill(host: Host, source: Iterator[list[Any]]) -> tuple[list[Any], bool]:
    """Take chunks until memory is full; also say whether it is."""
    rows: list[Any] = []
    room = host.work_mem_bytes
    for chunk in source:
        rows += chunk
        if len(rows) >= 32 and (room := room - estimate_bytes(chunk)) < 0:
            return rows, True
    return rows, False


class SpillFile:
    """Rows in a nameless temporary file, which goes when this object does."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._file: BufferedRandom | None = None
        self._end = self._rows = 0

    def __len__(self) -> int:
        return self._rows

    def __del__(self) -> None:
        if self._file is not None:
            self._file.raw.close()  # Not the buffer, whose flush could fail on a full disk.

    def write(self, rows: list[Any]) -> int:
        """Returns the offset at which `read` finds them."""
        offset = self._end
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile(dir=self._host.spill_directory)  # noqa: SIM115
            self._file.seek(self._end)
            pickle.dump(rows, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
            self._end, self._rows = self._file.tell(), self._rows + len(rows)
        except OSError as error:
            state = SqlState.DISK_FULL if error.errno == errno.ENOSPC else SqlState.IO_ERROR
            raise state.error(f"could not write to a temporary file: {error.strerror}") from error
        return offset

    def read(self, offset: int) -> list[Any]:
        assert self._file is not None
        self._file.seek(offset)
        rows: list[Any] = pickle.load(self._file)
        return rows

    def chunks(self) -> Iterator[list[Any]]:
        offset = 0
        while self._file is not None and offset < self._end:
            self._host.control.check()
            chunk = self.read(offset)
            offset = self._file.tell()
            yield chunk

    def __iter__(self) -> Iterator[Any]:
        return chain.from_iterable(self.chunks())


def spill(host: Host, source: Iterable[list[Any]]) -> SpillFile:
    file = SpillFile(host)
    for chunk in source:
        file.write(chunk)
    return file


def materialize(host: Host, rows: Iterable[Any]) -> list[Any] | SpillFile:
    """The rows, in a form that can be read many times."""
    source = chunks(rows)
    held, is_full = fill(host, source)
    return spill(host, chain(chunks(held), source)) if is_full else held


class Spool:
    """Rows that can be read many times, and that are computed only when first read."""

    def __init__(self, host: Host, rows: Iterable[Any]) -> None:
        self._host, self._source = host, iter(rows)
        self._open: list[Any] = []
        self._blocks: list[list[Any] | int] = [self._open]  # An int is an offset in the file.
        self._file = SpillFile(host)
        self._held_bytes = self.rows_read = 0

    def __iter__(self) -> Iterator[Any]:
        for entry in self._blocks:  # Which grows meanwhile, as does the open block.
            block, place = self._file.read(entry) if isinstance(entry, int) else entry, 0
            while place < len(block) or (block is self._open and self._pull()):
                yield block[place]
                place += 1
            if place == _SPOOLED_BLOCK:
                self._host.control.check()

    def _pull(self) -> bool:
        row = next(self._source, None)
        if row is None:
            return False
        self._open.append(row)
        self.rows_read += 1
        if len(self._open) == _SPOOLED_BLOCK:
            self._held_bytes += estimate_bytes(self._open)
            if self._held_bytes > self._host.work_mem_bytes:
                self._blocks[-1] = self._file.write(self._open)
            self._open = []
            self._blocks.append(self._open)
        return True


class Partitions:
    """Rows spread over files by the hash of their first field, differently at each depth."""

    def __init__(self, host: Host, depth: int) -> None:
        self.files = [SpillFile(host) for _ in range(PARTITIONS)]
        self._depth = depth

    def add(self, rows: Iterable[Any]) -> Partitions:
        depth = self._depth
        for chunk in chunks(rows):
            buckets: list[list[Any]] = [[] for _ in self.files]
            for row in chunk:
                buckets[hash((row[0],)) // PARTITIONS**depth % PARTITIONS].append(row)
            for file, bucket in zip(self.files, buckets, strict=True):
                if bucket:
                    file.write(bucket)
        return self
