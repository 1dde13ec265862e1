"""One file of a dataset or a foreign table, part by part, through the cache.

A part is a row group of Parquet, or a chunk of text. Columns are found by name, as in an import.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from hashlib import blake2b
from typing import Any

import pyarrow as pa
from msgspec import Struct
from msgspec.structs import replace
from pyarrow import compute

from splicepy.cache.arrays import Array, label_of
from splicepy.cache.parts import Parts
from splicepy.catalog.objects import Column, Dataset, Table
from splicepy.errors import Error, ProgrammingError, SqlState
from splicepy.external.arrays import CLOCK, from_values, portable_type, read_texts, to_values
from splicepy.external.filters import Filter, filtered
from splicepy.importer.batches import BatchMaker, Recipe
from splicepy.importer.files import File, file_errors
from splicepy.importer.formats import read_heading
from splicepy.importer.layout import Heading
from splicepy.importer.names import column_names, find_names
from splicepy.importer.options import ImportOptions
from splicepy.importer.parquet import as_text, open_parquet
from splicepy.importer.reading import Source, file_source
from splicepy.importer.survey import open_settled
from splicepy.values import types as t

_TEXT_PART_CHARACTERS = 8 << 20
_PARTS = "parts"  # The label under which the number of a text file's parts is cached.
_MOST_FOOTERS = 1024


class Request(Struct, frozen=True):
    """What is wanted of a file. Any process can meet it."""

    table: Table
    file: File
    options: ImportOptions
    columns: tuple[Column, ...]  # None of them is given by the file's folders.
    filters: tuple[Filter, ...]
    first_part: int = 0


class Part(Struct, frozen=True):
    number: int
    rows: int
    arrays: dict[int, Array]  # By column id.


class FileReader:
    def __init__(self, request: Request, parts: Parts, tally: Counter[str]) -> None:
        """`tally` counts the rows that each tier gives, and the row groups that are skipped."""
        self._request, self._file, self._cache, self._tally = request, request.file, parts, tally
        self._source = replace(file_source(request.file, request.options), partition=())
        self.is_parsing = False
        file = request.file
        identity = repr((file.place.url, file.path, file.size, file.version, request.options))
        self._key = blake2b(identity.encode(errors="replace"), digest_size=16).digest()

    def parts(self) -> Iterator[Part]:
        is_parquet = self._source.options.format == "parquet"
        with hints_as_options(), file_errors(self._file.label, place=self._file.place):
            for part in self._of_parquet() if is_parquet else self._of_text():
                arrays = filtered(part.arrays, self._request.filters)
                yield Part(part.number, min(map(len, arrays.values()), default=part.rows), arrays)

    def _cached(self, number: int, labels: Sequence[str]) -> tuple[dict[str, Array], str]:
        if not self._file.version:
            return {}, ""
        return self._cache.fetch(self._key + number.to_bytes(4, signed=True), labels)

    def _keep(self, number: int, rows: int, arrays: dict[str, Array]) -> None:
        if self._file.version:
            self._cache.store(self._key + number.to_bytes(4, signed=True), rows, arrays)

    def _part(self, number: int, rows: int, arrays: dict[str, Array], tier: str) -> Part:
        self._tally[tier] += rows
        return Part(number, rows, {c.id: arrays[label_of(c)] for c in self._request.columns})

    def _of_parquet(self) -> Iterator[Part]:
        columns, footer = self._request.columns, _footer(_Opener(self._key, self._source))
        schema = footer.schema.to_arrow_schema()
        names = find_names(schema.names, self._request.table)
        leaves = {footer.schema.column(n).path: n for n in range(footer.num_columns)}
        with ExitStack() as stack:
            opened = None
            for number in range(self._request.first_part, footer.num_row_groups):
                group = footer.row_group(number)
                if any(
                    _rules_out(each, group.column(leaves[name]), schema.field(name).type)
                    for each in self._request.filters
                    if (name := names.get(each.column.id)) in leaves
                ):
                    self._tally["skipped"] += 1
                    continue
                arrays, tier = self._cached(number, list(map(label_of, columns)))
                if missing := [each for each in columns if label_of(each) not in arrays]:
                    if opened is None:
                        content = stack.enter_context(self._file.open(cache_type="none"))
                        opened = open_parquet(content, self._file.label, footer)
                    stored = [names[each.id] for each in missing if each.id in names]
                    found = opened.read_row_group(number, stored, use_threads=False)
                    read = {
                        label_of(each): self._fitted(found.column(names[each.id]), each)
                        if each.id in names
                        else pa.nulls(group.num_rows, portable_type(each.type))
                        for each in missing
                    }
                    self._keep(number, group.num_rows, read)
                    arrays, tier = arrays | read, "files"
                yield self._part(number, group.num_rows, arrays, tier)

    def _fitted(self, chunks: Any, column: Column) -> Array:
        """With the column's type, as an import would give it."""
        array, type = chunks.combine_chunks(), column.type
        wanted = portable_type(type)
        is_whole = pa.types.is_integer(array.type) and pa.types.is_integer(wanted)
        is_moment = pa.types.is_timestamp(array.type) and pa.types.is_timestamp(wanted)
        is_ours = isinstance(self._request.table.external, Dataset)  # So it is rounded already.
        if is_whole or (is_moment and (is_ours or not type.modifiers)):
            with suppress(pa.ArrowInvalid):
                return array.cast(wanted)
        if array.type == wanted != pa.string() and not is_moment:
            return array
        (texts := as_text(array, type)).validate(full=True)
        if wanted == pa.string() and _fits_as_text(texts, type):
            return texts
        try:
            return from_values(read_texts([[each] for each in texts.to_pylist()], 0, type), type)
        except Error as error:
            error.context = f"{self._file.label}, column {column.name}"
            raise

    def _of_text(self) -> Iterator[Part]:
        number, labels = self._request.first_part, list(map(label_of, self._request.columns))
        if sizes := self._cached(-1, [_PARTS])[0].get(_PARTS):
            for rows in sizes.to_pylist()[number:]:
                arrays, tier = self._cached(number, labels)
                if len(arrays) < len(labels):
                    break
                yield self._part(number, rows, arrays, tier)
                number += 1
            else:
                return
        yield from self._parse(number)

    def _parse(self, first: int) -> Iterator[Part]:
        source, table = _with_every_field(self._source, self._request.table)
        own, sizes, self.is_parsing = self._request.table.columns, [], True
        with open_settled(source, table) as (layout, contents):
            clock = replace(CLOCK, date_order=layout.date_order or CLOCK.date_order)
            maker = BatchMaker(Recipe((table,), layout, clock, row_by_row=True))
            for column in self._request.columns if not layout.is_json else ():
                if table.positions[column.id] not in layout.targets:
                    message = f'{source.label} has no column "{column.name}"'
                    raise SqlState.UNDEFINED_COLUMN.error(message)
            for number, chunk in enumerate(contents.chunks(_TEXT_PART_CHARACTERS)):
                batch = maker.make(chunk)
                for fault in batch.faults:
                    raise fault.error
                sizes.append(rows := len(batch.lines))
                given = maker.values(batch)
                arrays = {
                    label_of(column): from_values(given.get(position, [None] * rows), column.type)
                    for position, column in enumerate(own)
                    if position in given or layout.is_json
                }
                self._keep(number, rows, arrays)
                if number >= first:
                    yield self._part(number, rows, arrays, "files")
        self._keep(-1, 0, {_PARTS: pa.array(sizes, pa.int64())})


def as_options(advice: str) -> str:
    """Import's advice names its flags."""
    return re.sub(
        r"(?<= )--([a-z-]+)", lambda flag: f"the option {flag[1].replace('-', '_')}", advice
    )


@contextmanager
def hints_as_options() -> Iterator[None]:
    try:
        yield
    except Error as error:
        error.hint = error.hint and as_options(error.hint)
        raise


def any_heading(source: Source, table: Table) -> Heading:
    """It may name columns that the table lacks."""
    try:
        return read_heading(source, table)
    except ProgrammingError:
        return read_heading(source)


def _with_every_field(source: Source, table: Table) -> tuple[Source, Table]:
    """A file may have more columns than the table. They are read as text, and not kept."""
    if source.options.header is False:
        return source, table
    heading = any_heading(source, table)
    known, own = set(find_names(heading.names, table).values()), table.columns
    pairs = zip(heading.names, column_names(heading.names), strict=True)
    others = [made for name, made in pairs if name not in known]
    added = (Column(n, name, t.TEXT) for n, name in enumerate(others, table.next_column_id))
    return replace(source, heading=heading), replace(table, columns=(*own, *added))


def _fits_as_text(texts: Array, type: t.SqlType) -> bool:
    """Other types than strings are checked when their values are read."""
    if type.base not in t.STRING_TYPES:
        return True
    least, most = compute.min_max(compute.utf8_length(texts)).as_py().values()
    if type.modifiers and most is not None:
        (length,) = type.modifiers
        if most > length or (type.base == t.CHAR and least < length):
            return False
    content = texts.buffers()[2]
    return content is None or b"\0" not in content.to_pybytes()


def _rules_out(filter: Filter, chunk: Any, stored_type: Any) -> bool:
    statistics, type = chunk.statistics, filter.column.type
    if statistics is None:
        return False
    if filter.operator == "null":
        return bool(statistics.has_null_count and statistics.null_count == 0)
    is_whole = pa.types.is_integer(stored_type) and type in t.INTEGER_TYPES
    is_spelt = stored_type == pa.string() and type not in (t.TEXT, t.VARCHAR)
    is_alike = stored_type == portable_type(type) and not is_spelt
    if not statistics.has_min_max or not (is_whole or is_alike):
        return False
    if type.modifiers and type.base != t.NUMERIC:  # Its values may yet be rounded.
        return False
    with suppress(ValueError, OverflowError):  # Python has no such date, or a string is cut short.
        ends = pa.array([statistics.min, statistics.max], stored_type)
        return not filter.may_pass(*to_values(ends, type))
    return False


class _Opener:
    """Equal to those of the same version of the same file, if it has versions."""

    def __init__(self, key: bytes, source: Source) -> None:
        assert isinstance(source.content, File)
        self.file, self._key = source.content, key if source.content.version else object()

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Opener) and self._key == other._key


@lru_cache(maxsize=_MOST_FOOTERS)
def _footer(opener: _Opener) -> Any:
    with opener.file.open(cache_type="none") as content:
        return open_parquet(content, opener.file.label).metadata
