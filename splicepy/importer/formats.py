"""A source in any format, as a layout and chunks of text."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, Protocol

from msgspec.structs import replace

from splicepy.catalog.objects import Column, Table
from splicepy.errors import Error
from splicepy.extras import require_extra
from splicepy.importer.cells import shown
from splicepy.importer.copy_options import TEXT_DIALECT, CopyOptions
from splicepy.importer.header import copy_layout, read_header
from splicepy.importer.json_lines import find_keys
from splicepy.importer.layout import Heading, Layout
from splicepy.importer.names import match_names, unknown_name
from splicepy.importer.options import UNQUOTED
from splicepy.importer.reading import CHUNK_SIZE, Chunk, ChunkReader, Source
from splicepy.values.types import TEXT, SqlType

_END_MARKER = re.compile(r"(?<![^\r\n])\\\.\r?\n?\Z")


class Contents(Protocol):
    """An open file, at its first row."""

    def chunks(self, size: int) -> Iterator[Chunk]: ...
    @property
    def bytes_read(self) -> int: ...


class _TextContents:
    def __init__(self, reader: ChunkReader, layout: Layout) -> None:
        self._reader, self._dialect = reader, layout.dialect

    def chunks(self, size: int) -> Iterator[Chunk]:
        return self._reader.chunks(self._dialect, size)

    @property
    def bytes_read(self) -> int:
        return self._reader.bytes_read


class _CopyContents(_TextContents):
    def chunks(self, size: int) -> Iterator[Chunk]:
        """COPY's data may end with a line that holds only a backslash and a point."""
        for chunk in super().chunks(size):
            marker = _END_MARKER.search(chunk.text, max(len(chunk.text) - 4, 0))
            if marker is None or self._reader.peek(UNQUOTED):
                yield chunk
            elif marker.start():
                yield replace(chunk, text=chunk.text[: marker.start()])


class _ParquetContents:
    def __init__(self, source: Source, file: Any, types: Sequence[SqlType]) -> None:
        self._source, self._file, self._types = source, file, types
        self.bytes_read = 0

    def chunks(self, size: int) -> Iterator[Chunk]:
        from splicepy.importer.parquet import text_chunks

        with self._source.errors():
            for chunk in text_chunks(self._file, self._types, size):
                rows = self._file.metadata.num_rows
                self.bytes_read = (
                    self._source.size * (chunk.first_line - 1 + chunk.most_rows) // rows
                )
                yield chunk


@contextmanager
def parquet_file(source: Source) -> Iterator[Any]:
    require_extra("columnar", "Parquet")
    from splicepy.importer.parquet import open_parquet

    with source.open() as (_, content):
        with source.errors():
            file = open_parquet(content, source.label)
        yield file


def _parquet_heading(file: Any) -> Heading:
    schema = file.schema_arrow
    indexes = (schema.pandas_metadata or {}).get("index_columns", ())
    notes = tuple(
        f"pandas stored no values of the index {shown(str(each['name']))}. Save it with index=True."
        for each in indexes
        if isinstance(each, dict) and each.get("name")
    )
    return Heading(tuple(schema.names), TEXT_DIALECT, notes=notes)


def read_heading(source: Source, table: Table | None = None) -> Heading:
    if source.options.format == "parquet":
        with parquet_file(source) as file:
            return _parquet_heading(file)
    with closing(ChunkReader(source)) as reader:
        if source.options.format != "jsonl":
            return read_header(reader, source.options, table)
        reader.skip_byte_order_mark()
        return Heading(find_keys(reader.chunks(UNQUOTED, CHUNK_SIZE), source.label), UNQUOTED)


@contextmanager
def open_source(source: Source, table: Table) -> Iterator[tuple[Layout, Contents]]:
    if source.options.format == "parquet":
        with parquet_file(source) as file:
            layout = _layout(source, _parquet_heading(file), table)
            types = [TEXT if at is None else table.columns[at].type for at in layout.targets]
            options = replace(source.options, blank_rows="keep")
            yield replace(layout, options=options, names=()), _ParquetContents(source, file, types)
        return
    with closing(ChunkReader(source)) as reader:
        if source.options.format == "jsonl":
            heading = source.heading or read_heading(source)
            layout = replace(_layout(source, heading, table), is_json=True)
            reader.skip_byte_order_mark()
        else:
            layout = _layout(source, read_header(reader, source.options, table), table)
        yield layout, _TextContents(reader, layout)


@contextmanager
def open_for_copy(
    source: Source, table: Table, columns: Sequence[Column], options: CopyOptions
) -> Iterator[tuple[Layout, Contents]]:
    """Its fields are these columns, in order."""
    with closing(ChunkReader(source)) as reader:
        layout = copy_layout(reader, table, columns, options)
        yield layout, _CopyContents(reader, layout)


def _layout(source: Source, heading: Heading, table: Table) -> Layout:
    names, targets = heading.names, tuple[int | None, ...]()
    try:
        folders = {match_names([name], table)[0] or 0: text for name, text in source.partition}
        if source.options.header is False and source.options.format in ("csv", "tsv"):
            plain = (n for n, each in enumerate(table.columns) if not each.generated)
            targets = tuple(position for position in plain if position not in folders)
            names = ()
        elif names:
            targets = match_names(names, table)
        if None in targets and source.options.format in ("jsonl", "parquet"):
            raise unknown_name("", table)
    except Error as error:
        error.context = source.label
        raise
    constants = tuple(each for each in folders.items() if each[0] not in targets)
    return Layout(
        source.label,
        heading.dialect,
        targets,
        source.options,
        names,
        constants=constants,
        notes=heading.notes,
    )
