"""One file of a backup: a gzip stream of the database's state and then of its writes.

Invariant: a piece holds only what any store can give and take, which is logical keys, packed
values and wall-clock times. docs/backup-and-check.md specifies the bytes.
"""

from __future__ import annotations

import gzip
import hashlib
import io
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from splicepy.errors import SqlState
from splicepy.maintenance.manifest import FORMAT_LINE, Piece, check_format, damaged
from splicepy.storage.directory import sync_path
from splicepy.txn.feed import Writes

_COMPRESSION_LEVEL = 1  # Higher levels save little on packed rows, for several times the work.
_BUFFER_BYTES = 1 << 20
_LENGTH_BYTES = 4


class Counter(Struct, array_like=True, frozen=True):
    """Values are in decimal, since they may pass 64 bits."""

    id: int
    next_value: str
    times_set: int
    extremes: tuple[str, ...]  # The least and greatest next value that setting it replaced.


class State(Struct, array_like=True, frozen=True):
    """What stands outside transactions, as it was just after the piece's time."""

    retention_seconds: float
    counters: list[Counter]


def write_piece(directory: Path, piece: Piece, state: State, writes: Iterable[Writes]) -> Piece:
    """Write the file durably, and return the piece with its size and checksum."""
    path, encode = directory / piece.name, msgspec.msgpack.Encoder().encode
    try:
        compressed = gzip.GzipFile(path, "wb", _COMPRESSION_LEVEL, mtime=0)
        with io.BufferedWriter(compressed, _BUFFER_BYTES) as file:
            file.write(FORMAT_LINE)
            for message in map(encode, chain([state], writes)):
                file.write(len(message).to_bytes(_LENGTH_BYTES) + message)
        sync_path(path)
        return replace(piece, size_bytes=path.stat().st_size, sha256=_digest(path))
    except BaseException:
        path.unlink(missing_ok=True)
        raise


def check_presence(directory: Path, piece: Piece) -> None:
    path = directory / piece.name
    if not path.is_file():
        raise SqlState.UNDEFINED_FILE.error(f'backup file "{path}" is missing')
    if (size := path.stat().st_size) != piece.size_bytes:
        raise damaged(path, f"It has {size} bytes, and should have {piece.size_bytes}.")


def check_piece(directory: Path, piece: Piece) -> None:
    check_presence(directory, piece)
    if _digest(directory / piece.name) != piece.sha256:
        raise damaged(directory / piece.name, "Its checksum does not match.")


def read_state(directory: Path, piece: Piece) -> State:
    with _reading(directory / piece.name) as messages:
        return msgspec.msgpack.decode(next(messages, b""), type=State)


def read_writes(directory: Path, piece: Piece) -> Iterator[Writes]:
    with _reading(directory / piece.name) as messages:
        next(messages, None)
        yield from map(msgspec.msgpack.Decoder(Writes).decode, messages)


@contextmanager
def _reading(path: Path) -> Iterator[Iterator[bytes]]:
    def messages() -> Iterator[bytes]:
        while length := file.read(_LENGTH_BYTES):
            yield file.read(int.from_bytes(length))

    try:
        with io.BufferedReader(gzip.GzipFile(path, "rb"), _BUFFER_BYTES) as file:
            check_format(file.readline(64), path)
            yield messages()
    except (gzip.BadGzipFile, EOFError, zlib.error, msgspec.DecodeError) as error:
        raise damaged(path, f"{error}.") from None


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
