"""Input files, and cutting their text into chunks of whole records.

Invariant: the chunks, joined, are the text, and each starts where a serial read would start a
record. A source can be read again from its start, as a restarted statement must.
"""

from __future__ import annotations

import codecs
import errno
import io
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from msgspec import Struct

from splicepy.errors import Error, SqlState
from splicepy.importer.options import Dialect
from splicepy.importer.records import whole_records

MAX_RECORD_CHARACTERS = 64 << 20  # Several times what the largest storable row takes as text.
_SHORT_READ = 4096
_LONGEST_ENDING = len(b"\n\\.\r\n")
_MARK_BAD_BYTES = "splicepy.mark_bad_bytes"
_STATES = {
    errno.ENOENT: SqlState.UNDEFINED_FILE,
    errno.EACCES: SqlState.INSUFFICIENT_PRIVILEGE,
    errno.EISDIR: SqlState.WRONG_OBJECT_TYPE,
    errno.ENOSPC: SqlState.DISK_FULL,
}


def _mark_bad_bytes(error: UnicodeError) -> tuple[str, int]:
    """Leave a surrogate for each, so that the error comes in file order and names its cell."""
    assert isinstance(error, UnicodeDecodeError)
    return "".join(chr(0xDC00 + byte) for byte in error.object[error.start : error.end]), error.end


codecs.register_error(_MARK_BAD_BYTES, _mark_bad_bytes)


@contextmanager
def file_errors(label: str, action: str = "read") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        state = _STATES.get(error.errno or 0, SqlState.IO_ERROR)
        raise state.error(f"could not {action} {label}: {error.strerror}") from None
    except UnicodeError as error:
        message = f"could not read {label}: {error}"
        raise SqlState.CHARACTER_NOT_IN_REPERTOIRE.error(message) from None


def located(error: Error, label: str, line: int, what: str = "") -> Error:
    error.context = f"{label}, line {line}{what}"
    return error


class Source(Struct, frozen=True):
    label: str  # How messages name it.
    size: int
    content: Path | IO[bytes]


@contextmanager
def file_source(path: Path, spill_directory: Path) -> Iterator[Source]:
    label = f'file "{path}"'
    with file_errors(label):
        size = path.stat().st_size if path.is_file() else None
    if size is not None:
        yield Source(label, size, path)
        return
    with _spool(label, spill_directory) as copy:  # A pipe can be read only once.
        with file_errors(label), path.open("rb") as pipe:
            shutil.copyfileobj(pipe, copy)
            copy.flush()
        yield Source(label, copy.tell(), copy)


@contextmanager
def spooled_source(label: str, chunks: Iterable[bytes], directory: Path) -> Iterator[Source]:
    with _spool(label, directory) as copy:
        with file_errors(label):
            copy.writelines(chunks)
            copy.flush()
        yield Source(label, copy.tell(), copy)


def without_end_marker(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """COPY's data may end with a line that holds only a backslash and a point."""
    tail = b""
    for chunk in chunks:
        tail += chunk
        if len(tail) > _SHORT_READ:
            yield tail[:-_LONGEST_ENDING]
            tail = tail[-_LONGEST_ENDING:]
    yield re.sub(rb"(\A|[\r\n])\\\.\r?\n?\Z", rb"\1", tail)


def _spool(label: str, directory: Path) -> IO[bytes]:
    with file_errors(label):
        return tempfile.TemporaryFile(dir=directory)


class Chunk(Struct, frozen=True):
    text: str
    first_line: int
    most_rows: int


class ChunkReader:
    def __init__(self, source: Source, encoding: str) -> None:
        self.label = source.label
        content = source.content
        with file_errors(self.label):
            if isinstance(content, Path):
                self._bytes = content.open("rb")
            else:
                self._bytes = open(content.fileno(), "rb", closefd=False)  # noqa: SIM115
                self._bytes.seek(0)
        self._text = io.TextIOWrapper(self._bytes, encoding, _MARK_BAD_BYTES, newline="")
        self._pending = ""
        self._line = 1

    def close(self) -> None:
        self._text.close()

    @property
    def bytes_read(self) -> int:
        return self._bytes.tell()

    def skip_byte_order_mark(self) -> None:
        self._pending = self._read(1).removeprefix("\ufeff")

    def record(self, dialect: Dialect) -> Chunk | None:
        return self._take(dialect, _SHORT_READ, only_first=True)

    def peek(self, dialect: Dialect) -> str:
        """The next record's text, which stays unread."""
        if (record := self.record(dialect)) is None:
            return ""
        self._pending, self._line = record.text + self._pending, record.first_line
        return record.text

    def chunks(self, dialect: Dialect, size: int) -> Iterator[Chunk]:
        while chunk := self._take(dialect, size, only_first=False):
            yield chunk

    def _read(self, size: int) -> str:
        with file_errors(self.label):
            return self._text.read(size)

    def _take(self, dialect: Dialect, size: int, only_first: bool) -> Chunk | None:
        text, self._pending = self._pending, ""
        wanted = size
        while True:
            if len(text) < wanted:
                text += self._read(wanted - len(text))
            length, lines = whole_records(text[:wanted], dialect, only_first)
            if not length and len(text) < wanted:  # The last record needs no line end.
                length, lines = len(text), 1
            if length or not text:
                break
            if wanted >= MAX_RECORD_CHARACTERS:
                error = SqlState.PROGRAM_LIMIT_EXCEEDED.error(
                    f"a record is longer than {MAX_RECORD_CHARACTERS} characters",
                    hint="Look for a quote that is never closed.",
                )
                raise located(error, self.label, self._line)
            wanted = min(2 * wanted, MAX_RECORD_CHARACTERS)  # So that rescanning stays linear.
        chunk = Chunk(text[:length], self._line, lines) if length else None
        self._pending, self._line = text[length:], self._line + lines
        return chunk
