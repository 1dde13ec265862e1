"""Reading a file's header: its delimiter, and the column that each field is for.

A delimiter is chosen only if it makes every name in the header a column's, so it is never a
guess. Lines above the header are skipped only on request, since they might be data.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress

from msgspec import Struct

from splicepy.catalog.objects import Column, Table
from splicepy.errors import Error, SqlState
from splicepy.importer.cells import check_characters, shown
from splicepy.importer.copy_options import CopyOptions
from splicepy.importer.options import Dialect, ImportOptions
from splicepy.importer.reading import Chunk, ChunkReader, located
from splicepy.importer.records import split_records

_USUAL_DELIMITERS = ",;\t|"
_LINES_SEARCHED = 50
_UNQUOTED = Dialect(quote="", escape="")


class Layout(Struct, frozen=True):
    """How one file's records map to a table."""

    label: str
    dialect: Dialect
    targets: tuple[int | None, ...]  # For each field, its column's position; None if nameless.
    options: ImportOptions | None = None  # None for COPY, which takes its data as it comes.
    names: tuple[str, ...] = ()  # As the header spells them.
    line_end: str | None = None  # If every record must end alike.
    never_null: tuple[int, ...] = ()  # The fields in which the NULL text is only a text.
    null_if_quoted: tuple[int, ...] = ()  # Those in which it is NULL even in quotes.


def copy_layout(
    reader: ChunkReader, table: Table, columns: Sequence[Column], options: CopyOptions
) -> Layout:
    dialect, names = options.dialect, [column.name for column in columns]
    first = split_records(reader.peek(dialect), dialect, 1)
    if options.header_must_match and first.fields != [names]:
        error = SqlState.BAD_COPY_FILE_FORMAT.error(
            "the header line does not match the columns", detail=f"Expected {', '.join(names)}."
        )
        raise located(error, reader.label, 1)
    if options.header:
        reader.record(dialect)
    return Layout(
        reader.label,
        dialect,
        tuple(table.positions[column.id] for column in columns),
        line_end=next(iter(first.line_ends), None),
        never_null=options.forced_places("force_not_null", names),
        null_if_quoted=options.forced_places("force_null", names),
    )


def read_header(reader: ChunkReader, table: Table, options: ImportOptions) -> Layout:
    delimiters = [usual for usual in _USUAL_DELIMITERS if usual not in options.null + options.quote]
    if options.delimiter is not None or not delimiters:
        delimiters = [options.delimiter or ""]
    dialects = [options.dialect(delimiter) for delimiter in delimiters]
    reader.skip_byte_order_mark()
    for _ in range(options.skip_lines):
        if not reader.record(_UNQUOTED):
            break
    filler = "".join(delimiters) + " \r\n"
    while (header := reader.record(dialects[0])) and not header.text.strip(filler):
        pass
    if header is None:
        raise SqlState.BAD_COPY_FILE_FORMAT.error(f"{reader.label} has no header line")
    try:
        check_characters(header.text, options)
        dialect, targets = _best_match(header.text, dialects, table)
    except Error as error:
        if line := _find_later_header(header, reader, dialects, table):
            error.hint = f"Line {line} looks like the header. If so, set --skip-lines {line - 1}."
        text = shown(header.text.rstrip("\r\n"))
        raise located(error, reader.label, header.first_line, f": {text}") from None
    names = tuple(name or "" for name in split_records(header.text, dialect, 1).fields[0])
    return Layout(reader.label, dialect, targets, options, names)


def _best_match(
    header: str, dialects: Sequence[Dialect], table: Table
) -> tuple[Dialect, tuple[int | None, ...]]:
    """If no delimiter fits, the error is that of the one which gives the most names."""
    failures = []
    for dialect in dialects:
        records = split_records(header, dialect, 1)
        if records.unterminated:
            raise SqlState.BAD_COPY_FILE_FORMAT.error("unterminated CSV quoted field")
        names = [dialect.null if name is None else name for name in records.fields[0]]
        try:
            return dialect, _match(names, table)
        except Error as error:
            failures.append((len(names), error))
    raise max(failures, key=lambda failure: failure[0])[1]


def _find_later_header(
    first: Chunk, reader: ChunkReader, dialects: Sequence[Dialect], table: Table
) -> int | None:
    """Go line by line: a quote in a title may have drawn the header into the first record."""
    text = first.text
    for _ in range(_LINES_SEARCHED):
        with suppress(Error):
            text += line.text if (line := reader.record(_UNQUOTED)) else ""
    later = re.split(r"\r\n|\r|\n", text, maxsplit=_LINES_SEARCHED)[1:_LINES_SEARCHED]
    for number, candidate in enumerate(later, first.first_line + 1):
        with suppress(Error):
            _best_match(candidate + "\n", dialects, table)
            return number
    return None


def _loosely(name: str) -> str:
    return re.sub(r"[\s_]+", "_", unicodedata.normalize("NFKC", name).casefold()).strip("_")


def _match(names: Sequence[str], table: Table) -> tuple[int | None, ...]:
    exact = {column.name: position for position, column in enumerate(table.columns)}
    loose: dict[str, list[str]] = {}
    for name in exact:
        loose.setdefault(_loosely(name), []).append(name)
    targets: list[int | None] = []
    taken: set[str] = set()
    for name in names:
        if name not in exact and not name.strip():
            targets.append(None)
            continue
        similar = [name] if name in exact else loose.get(_loosely(name), [])
        if not similar:
            raise _unknown(name, table, alone=len(names) == 1)
        if len(similar) > 1:
            raise SqlState.AMBIGUOUS_COLUMN.error(
                f"header name {shown(name)} could mean {' or '.join(map(shown, similar))}",
                hint="Spell it exactly as the table does.",
            )
        if similar[0] in taken:
            message = f'header name {shown(name)} repeats column "{similar[0]}"'
            raise SqlState.DUPLICATE_COLUMN.error(message, column=similar[0])
        taken.add(similar[0])
        targets.append(exact[similar[0]])
    if not taken:
        raise SqlState.BAD_COPY_FILE_FORMAT.error("the header names no column")
    return tuple(targets)


def _unknown(name: str, table: Table, alone: bool) -> Error:
    hint = "The first line must name the columns that the file holds."
    return SqlState.UNDEFINED_COLUMN.error(
        f'column {shown(name)} of relation "{table.name}" does not exist',
        detail=f"The table's columns are {', '.join(column.name for column in table.columns)}.",
        hint=f"{hint} If this is several names, set --delimiter." if alone else hint,
        table=table.name,
    )
