"""Finding a CSV file's header and its delimiter.

Invariant: neither is a guess. With a table, the header is the line whose names are all its
columns'. Without one, it is the line that the rows after it agree with. A line above the header is
dropped only if it could not be a row.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from msgspec import Struct

from splicepy.catalog.objects import Column, Table
from splicepy.errors import Error, SqlState
from splicepy.importer.cells import check_characters, shown
from splicepy.importer.copy_options import CopyOptions
from splicepy.importer.kinds import TEXT, kinds_of
from splicepy.importer.layout import Heading, Layout
from splicepy.importer.names import match_names
from splicepy.importer.options import UNQUOTED, Dialect, ImportOptions
from splicepy.importer.reading import ChunkReader, located, physical_lines
from splicepy.importer.records import split_records

_USUAL_DELIMITERS = ",;\t|"
_LINES_SEARCHED = 50
_ROWS_COMPARED = 20
_SAMPLE_CHARACTERS = 64 << 10
_AGREEMENT = 0.6  # Of the rows compared, so that a few bad ones change nothing.
_BAD_FORMAT = SqlState.BAD_COPY_FILE_FORMAT.error


def copy_layout(
    reader: ChunkReader, table: Table, columns: Sequence[Column], options: CopyOptions
) -> Layout:
    dialect, names = options.dialect, [column.name for column in columns]
    first = split_records(reader.peek(dialect), dialect, 1)
    if options.header_must_match and first.fields != [names]:
        error = _BAD_FORMAT(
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


class _Candidate(Struct, frozen=True):
    """A line of the sample, read as a header."""

    number: int
    dialect: Dialect
    names: list[str]
    rows: list[list[str | None]]  # The first that follow it, but for blank ones.

    @property
    def filled(self) -> int:
        return sum(bool(name.strip()) for name in self.names)

    @property
    def fits_rows(self) -> bool:
        agreeing = sum(len(row) == len(self.names) for row in self.rows)
        return len(self.names) > 1 and agreeing >= _AGREEMENT * len(self.rows)

    @property
    def is_padded(self) -> bool:
        """Whether it ends in empty fields that the rows fill, as a spreadsheet's title does."""
        end = max((place + 1 for place, name in enumerate(self.names) if name.strip()), default=0)
        return any(any(row[end : len(self.names)]) for row in self.rows)

    @property
    def heads_values(self) -> bool:
        """Whether a word stands above some column of numbers, dates or the like."""
        rows = (row for row in self.rows if len(row) == len(self.names))
        return any(
            kinds_of(name.strip()) == TEXT
            and 2 * sum(map(_is_value, cells)) > sum(map(bool, cells))
            for name, *cells in zip(self.names, *rows, strict=True)
        )


def _is_value(text: str | None) -> bool:
    return bool(text) and kinds_of((text or "").strip())[0] not in ("text", "missing", "empty")


def read_header(reader: ChunkReader, options: ImportOptions, table: Table | None) -> Heading:
    """Leave the reader at the first row. If there is no header, the names are empty."""
    reader.skip_byte_order_mark()
    for _ in range(options.skip_lines):
        if not reader.record(UNQUOTED):
            break
    delimiters = _delimiters(reader, options)
    filler = "".join(delimiters) + " \r\n"
    while options.header is not False and (line := reader.peek(UNQUOTED)):
        if line.strip(filler):
            break
        reader.record(UNQUOTED)
    search = _Search(reader, options, list(map(options.dialect, delimiters)))
    if not search.lines:
        if options.header is False:
            return Heading((), search.dialects[0], reader.line)
        raise _BAD_FORMAT(f"{reader.label} has no header line")
    try:
        if options.header is None and search.lines[0].lstrip().startswith(('{"', '[{"')):
            hint = "Set --format jsonl, or else --header yes."
            raise _BAD_FORMAT("the first line looks like JSON, and not like a header", hint=hint)
        if options.header is False:
            first = search.by_rows_at(0)
            return Heading(("",) * len(first.names), first.dialect, reader.line)
        header = search.by_rows() if table is None else search.by_columns(table)
    except Error as error:
        text = shown(search.lines[0].rstrip("\r\n"))
        raise located(error, reader.label, reader.line, f": {text}") from None
    for _ in range(header.number):
        reader.record(UNQUOTED)
    number, notes = reader.line, []
    if header.number:
        title = shown(search.lines[0].rstrip(filler))
        notes.append(f"the header is on line {number}; what is above it was skipped: {title}")
    reader.record(header.dialect)
    return Heading(tuple(header.names), header.dialect, number, tuple(notes))


def _delimiters(reader: ChunkReader, options: ImportOptions) -> Sequence[str]:
    """Those that are possible, with the one for a file of one column first."""
    if declared := re.fullmatch(r"sep=(.)\r?\n?", reader.peek(UNQUOTED)):  # For spreadsheets.
        reader.record(UNQUOTED)
        return [options.delimiter or declared[1]]
    usual = [each for each in _USUAL_DELIMITERS if each not in options.null + options.quote]
    if options.delimiter is not None or not usual:
        return [options.delimiter or ""]
    if options.format == "tsv":
        return sorted(usual, key="\t".__ne__)
    return sorted(usual, key=",".__eq__) if options.decimal_comma else usual


class _Search:
    def __init__(self, reader: ChunkReader, options: ImportOptions, dialects: list[Dialect]):
        self._options, self.dialects, self._first_line = options, dialects, reader.line
        self.lines = physical_lines(reader.sample(_SAMPLE_CHARACTERS))
        self._is_first = bool(options.skip_lines or options.header)  # As the user has said.

    def _read_at(self, number: int) -> Iterator[_Candidate]:
        """Each line is read afresh: a quote in a title may have drawn the next ones in."""
        text = "".join(self.lines[number : number + _LINES_SEARCHED * _ROWS_COMPARED])
        for dialect in self.dialects:
            records = split_records(text, dialect, 0)
            whole = records.fields[: len(records.fields) - records.unterminated]
            if whole and (records.runaway_quote != 0):
                blank = set(records.blank)
                rows = (row for place, row in enumerate(whole) if place and place not in blank)
                names = [dialect.null if name is None else name for name in whole[0]]
                yield _Candidate(number, dialect, names, list(islice(rows, _ROWS_COMPARED)))

    def _later(self) -> Iterator[_Candidate]:
        for number in range(1, min(len(self.lines), _LINES_SEARCHED)):
            yield from self._read_at(number)

    def _is_under_title(self, header: _Candidate) -> bool:
        above = (line.split(header.dialect.delimiter) for line in self.lines[: header.number])
        return not self._is_first and all(
            sum(bool(cell.strip()) for cell in cells) < max(header.filled, 1) for cells in above
        )

    def _skip_advice(self, header: _Candidate) -> str:
        line = self._first_line + header.number
        return f"Line {line} looks like the header. If so, set --skip-lines {line - 1}."

    def by_columns(self, table: Table) -> _Candidate:
        """If no delimiter fits, the error is that of the one which gives the most names."""
        failures: list[tuple[int, Error]] = [(0, _BAD_FORMAT("unterminated CSV quoted field"))]
        for candidate in self._read_at(0):
            try:
                check_characters("".join(candidate.names), self._options)
                match_names(candidate.names, table)
                return candidate
            except Error as error:
                if error.sqlstate == SqlState.UNDEFINED_COLUMN:
                    error.hint = "If the first line does not name the columns, set --header no."
                    error.hint += " If it has several names, set --delimiter." * (
                        len(candidate.names) == 1
                    )
                failures.append((len(candidate.names), error))
        failure = max(failures, key=lambda each: each[0])[1]
        for candidate in self._later():
            with suppress(Error):
                match_names(candidate.names, table)
                if candidate.filled and self._is_under_title(candidate):
                    return candidate
                failure.hint = self._skip_advice(candidate)
                break
        raise failure

    def by_rows(self) -> _Candidate:
        check_characters(self.lines[0], self._options)
        first = next(self._read_at(0), None) and self.by_rows_at(0)
        if first and (self._is_first or (first.fits_rows and not first.is_padded)):
            return self._checked(first)
        fitting = (each for each in self._later() if each.fits_rows and not each.is_padded)
        later = next((each for each in fitting if each.filled > 1), None)
        if later is None or (first and not later.rows):
            return self._checked(self.by_rows_at(0))
        later = self.by_rows_at(later.number)
        is_set_apart = not self.lines[later.number - 1].strip(f"{later.dialect.delimiter} \r\n")
        is_titled = (
            is_set_apart
            or later.heads_values
            or (first and first.is_padded and first.filled == 1 and len(first.names) > 2)
        )
        is_worded = not any(map(_is_value, later.names))
        if self._is_under_title(later) and is_worded and is_titled:
            return later
        if first and len(first.names) > 1 and not is_worded:
            return self._checked(first)  # It is the rows that are wrong, and they will say how.
        raise _BAD_FORMAT(
            "the first line does not have the fields of those below it",
            hint=f"{self._skip_advice(later)} If the first line is the header, set --header yes,"
            " and for a file of one column set --delimiter to a character that it lacks.",
        )

    def by_rows_at(self, number: int) -> _Candidate:
        candidates = list(self._read_at(number))
        if not candidates:
            raise _BAD_FORMAT("unterminated CSV quoted field")
        fitting = [each for each in candidates if each.fits_rows]
        if self._options.format == "tsv" and fitting[:1] == candidates[:1]:
            return fitting[0]
        # With the wrong one, quotes stand amid fields.
        clean = [each for each in fitting if self._has_whole_quotes(each)] or fitting
        if len(clean) > 1:
            options = " or ".join(shown(each.dialect.delimiter) for each in clean)
            message = f"the fields could be separated by {options}".replace("\t", "tab")
            raise _BAD_FORMAT(message, hint="Say which with --delimiter.")
        return clean[0] if clean else max(candidates, key=lambda each: len(each.names))

    def _has_whole_quotes(self, candidate: _Candidate) -> bool:
        text = "".join(self.lines[candidate.number :][:_ROWS_COMPARED])
        return split_records(text, candidate.dialect, 0).stray_quote < 0

    def _checked(self, header: _Candidate) -> _Candidate:
        check_characters("".join(header.names), self._options)
        values = list(filter(_is_value, header.names))
        are_years = len(values) > 1 and all(re.fullmatch(r"(19|20)\d\d", each) for each in values)
        if values and not (self._options.header or header.heads_values or are_years):
            raise _BAD_FORMAT(
                "the first line looks like a row, and not like a header",
                hint="Set --header no if it is a row, or --header yes if it names the columns.",
            )
        return header
