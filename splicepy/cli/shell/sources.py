"""Where lines come from. A line keeps its ending, and only a line feed ends one, as in psql."""

from __future__ import annotations

import codecs
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import BinaryIO, Protocol

from splicepy.errors import Error, SqlState

STANDARD_INPUT = "-"
_CHUNK_BYTES = 1 << 16


class Source(Protocol):
    name: str | None  # None for a terminal.
    line_number: int  # Of the line last read.

    def read_line(self, for_copy: bool = False) -> str:
        """The next line, or the empty string at the end."""
        ...


class FileSource:
    def __init__(self, name: str, file: BinaryIO) -> None:
        self.name: str | None = name
        self.line_number = 0
        self._file = file

    def read_line(self, for_copy: bool = False) -> str:
        try:
            line = self._file.readline()
            self.line_number += bool(line)
            return line.decode("utf-8-sig" if self.line_number == 1 else "utf-8")
        except OSError as error:
            raise _unreadable(str(self.name), error) from None
        except UnicodeDecodeError as error:
            raise SqlState.CHARACTER_NOT_IN_REPERTOIRE.error(
                f'invalid byte sequence for encoding "UTF8": 0x{error.object[error.start]:02x}',
                detail=f'It is in line {self.line_number} of "{self.name}".',
                hint="Save the file as UTF-8, or convert it with iconv.",
            ) from None

    def chunks(self) -> Iterator[bytes]:
        """All that is left, undecoded but for a byte-order mark."""
        try:
            yield self._file.readline(_CHUNK_BYTES).removeprefix(codecs.BOM_UTF8)
            yield from iter(partial(self._file.read, _CHUNK_BYTES), b"")
        except OSError as error:
            raise _unreadable(str(self.name), error) from None


@contextmanager
def open_source(path: str) -> Iterator[FileSource]:
    if path == STANDARD_INPUT:
        if sys.stdin is None:
            raise SqlState.IO_ERROR.error("standard input is closed")
        yield FileSource("<stdin>", sys.stdin.buffer)
        return
    try:
        file = open(path, "rb")  # noqa: SIM115
    except (OSError, ValueError) as error:
        raise _unreadable(path, error) from None
    with file:
        yield FileSource(path, file)


def _unreadable(path: str, error: Exception) -> Error:
    state = SqlState.UNDEFINED_FILE if isinstance(error, FileNotFoundError) else SqlState.IO_ERROR
    return state.error(f'could not read file "{path}": {getattr(error, "strerror", error)}')


def copy_data(source: Source, needs_end_mark: bool) -> Iterator[bytes]:
    """The lines up to `\\.`. Without that mark, a script may have been cut short in a row."""
    while line := source.read_line(for_copy=True):
        if line in ("\\.\n", "\\.\r\n", "\\."):
            return
        yield line.encode(errors="surrogateescape")
    if needs_end_mark:
        raise SqlState.BAD_COPY_FILE_FORMAT.error(
            "the script ends inside the data of a COPY",
            hint="End the data with a line that holds only \\. or check that the file is whole.",
        )
