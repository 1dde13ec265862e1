"""Sources of input, and cutting their text into chunks of whole records.

Invariant: the chunks, joined, are the text, and each starts where a serial read would start a
record. A source can be read again from its start, as a restarted statement must.
"""

from __future__ import annotations

import codecs
import io
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO

from msgspec import Struct
from msgspec.structs import replace

from splicepy.errors import Error, SqlState
from splicepy.importer.files import (
    File,
    Place,
    file_errors,
    find_files,
    kind_of_name,
    through_codec,
)
from splicepy.importer.layout import Heading
from splicepy.importer.options import UNQUOTED, Dialect, ImportOptions
from splicepy.importer.records import whole_records

STANDARD_INPUT = "-"
CHUNK_SIZE = 256 << 10  # Its columns then fit a processor's cache.
MAX_RECORD_CHARACTERS = 64 << 20  # Several times what the largest storable row takes as text.
_SHORT_READ = 4096
_MARK_BAD_BYTES = "splicepy.mark_bad_bytes"
_PLAIN = ImportOptions()
physical_lines = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+").findall


def _mark_bad_bytes(error: UnicodeError) -> tuple[str, int]:
    """Leave a surrogate for each, so that the error comes in file order and names its cell."""
    assert isinstance(error, UnicodeDecodeError)
    return "".join(chr(0xDC00 + byte) for byte in error.object[error.start : error.end]), error.end


codecs.register_error(_MARK_BAD_BYTES, _mark_bad_bytes)


def located(error: Error, label: str, line: int, what: str = "") -> Error:
    error.context = f"{label}, line {line}{what}"
    return error


class Source(Struct, frozen=True):
    label: str  # How messages name it.
    size: int
    content: File | IO[bytes]
    options: ImportOptions = _PLAIN
    partition: Sequence[tuple[str, str | None]] = ()  # The cells that its folders give.
    heading: Heading | None = None  # If it is known. For JSON, finding it takes a whole pass.

    def errors(self) -> AbstractContextManager[None]:
        place = self.content.place if isinstance(self.content, File) else None
        return file_errors(self.label, place=place)

    @contextmanager
    def open(self) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        """Its bytes as they are stored, and as they are once decompressed."""
        content = self.content
        with ExitStack() as stack:
            with self.errors():
                if isinstance(content, File):
                    stored = stack.enter_context(content.open())
                else:
                    stored = stack.enter_context(open(content.fileno(), "rb", closefd=False))
                    stored.seek(0)
                plain = stack.enter_context(through_codec(stored, self.options.compression, "rb"))
            yield stored, plain


def file_source(file: File, options: ImportOptions) -> Source:
    return Source(file.label, file.size, file, _as_named(file.path, options), file.partition)


def _as_named(name: str, options: ImportOptions) -> ImportOptions:
    form, compression = kind_of_name(name)
    form, compression = options.format or form or "csv", options.compression or compression
    # Parquet's compression is within the file, which says what it is.
    return replace(options, format=form, compression=None if form == "parquet" else compression)


@contextmanager
def find_sources(
    names: Sequence[str], options: ImportOptions, spool: Path, warn: Callable[[str], None]
) -> Iterator[list[Source]]:
    """Each name is a file, a pipe, a folder, a pattern, a URL, or `-`."""
    sources: list[Source] = []
    with ExitStack() as stack:
        for name in names:
            place, is_input = Place(name), name == STANDARD_INPUT
            is_pipe = os.path.exists(name) and not (os.path.isfile(name) or os.path.isdir(name))
            if is_input or is_pipe:  # These can be read only once.
                label = "standard input" if is_input else place.label
                with (
                    file_errors(label),
                    open(0 if is_input else name, "rb", closefd=not is_input) as pipe,
                ):
                    parts = iter(partial(pipe.read, CHUNK_SIZE), b"")
                    copy = spooled_source(label, parts, spool, _as_named(name, options))
                    sources.append(stack.enter_context(copy))
                continue
            files, passed = find_files(place)
            if not files:
                raise SqlState.UNDEFINED_FILE.error(f"{place.label} is a folder with no files")
            for each in passed:
                warn(f"{File(place, each, 0).label} was skipped: its name is not a data file's")
            sources += [file_source(file, options) for file in files]
        yield sources


@contextmanager
def spooled_source(
    label: str, chunks: Iterable[bytes], directory: Path, options: ImportOptions = _PLAIN
) -> Iterator[Source]:
    with _spool(label, directory) as copy:
        with file_errors(label):
            copy.writelines(chunks)
            copy.flush()
        yield Source(label, copy.tell(), copy, options)


def _spool(label: str, directory: Path) -> IO[bytes]:
    with file_errors(label):
        return tempfile.TemporaryFile(dir=directory)


class Chunk(Struct, frozen=True):
    text: str
    first_line: int
    most_rows: int


class ChunkReader:
    def __init__(self, source: Source) -> None:
        self.label, self._errors, self._closing = source.label, source.errors, ExitStack()
        self._bytes, plain = self._closing.enter_context(source.open())
        self._text = io.TextIOWrapper(plain, source.options.encoding, _MARK_BAD_BYTES, newline="")
        self._pending = ""
        self.line = 1  # The next that will be read.

    def close(self) -> None:
        self._closing.close()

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
        self._pending, self.line = record.text + self._pending, record.first_line
        return record.text

    def sample(self, size: int) -> str:
        """About so much of the coming text, which stays unread. It has at least one whole line."""
        if (lines := self._take(UNQUOTED, size, only_first=False)) is None:
            return ""
        self._pending, self.line = lines.text + self._pending, lines.first_line
        return lines.text

    def chunks(self, dialect: Dialect, size: int) -> Iterator[Chunk]:
        while chunk := self._take(dialect, size, only_first=False):
            yield chunk

    def _read(self, size: int) -> str:
        with self._errors():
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
                raise located(error, self.label, self.line)
            wanted = min(2 * wanted, MAX_RECORD_CHARACTERS)  # So that rescanning stays linear.
        chunk = Chunk(text[:length], self.line, lines) if length else None
        self._pending, self.line = text[length:], self.line + lines
        return chunk
