"""Which of a file's records are rows, which are gaps, and which are malformed.

Invariant: a record is dropped only if it is blank. If it could be a row of the table, the user has
said to drop it, or is warned.
"""

from __future__ import annotations

from msgspec import Struct

from splicepy.catalog.objects import Table
from splicepy.errors import Error, SqlState
from splicepy.importer.cells import shown
from splicepy.importer.layout import Layout
from splicepy.importer.reading import Chunk, located
from splicepy.importer.records import Records, split_records
from splicepy.importer.rejects import Fault

Fields = list[str | None]

_BAD_FORMAT = SqlState.BAD_COPY_FILE_FORMAT.error
_SKIPPED_ROWS = "rows that hold only delimiters were skipped. To keep them, set --blank-rows keep."
_QUOTE_ADVICE = "Quote the whole field and double the quotes in it, or set --quote ''."


class Rows(Struct):
    fields: list[Fields] = []
    lines: list[int] = []
    faults: list[Fault] = []  # Of the records that are not rows.
    warnings: dict[str, int] = {}  # Each with the first line that it is about.


class Shape:
    def __init__(self, table: Table, layout: Layout) -> None:
        self._layout, self._options = layout, layout.options
        self._columns = [None if at is None else table.columns[at] for at in layout.targets]

    def rows(self, chunk: Chunk) -> Rows:
        records = split_records(chunk.text, self._layout.dialect, chunk.first_line)
        broken, widths = self._broken(records), set(map(len, records.fields))
        blank = set(records.blank if self._options else ())
        found = Rows(warnings=self._warnings(records))
        if not (broken or blank) and all(self._columns) and widths == {len(self._columns)}:
            found.fields, found.lines = records.fields, records.lines
            return self._with_forced_nulls(found)
        for number, (fields, line) in enumerate(zip(records.fields, records.lines, strict=True)):
            if number in blank and self._is_gap(fields):
                continue
            if (
                number in blank
                and len(fields) > 1
                and self._options
                and not self._options.blank_rows
            ):
                found.warnings.setdefault(_SKIPPED_ROWS, line)
                continue
            if error := broken.get(number) or self._misfit(fields, number in blank):
                text = shown(self._layout.dialect.delimiter.join(field or "" for field in fields))
                located(error, self._layout.label, line, f": {text}")
                # A quote that runs on may have swallowed any number of good rows.
                found.faults.append(Fault(line, error, is_fatal=number in broken))
            else:
                found.fields.append(fields)
                found.lines.append(line)
        return self._with_forced_nulls(found)

    def _with_forced_nulls(self, found: Rows) -> Rows:
        layout, null = self._layout, self._layout.dialect.null
        for place in {*layout.never_null, *layout.null_if_quoted}:
            for fields in found.fields:
                if fields[place] is None and place in layout.never_null:
                    fields[place] = null
                elif fields[place] == null and place in layout.null_if_quoted:
                    fields[place] = None
        return found

    def _warnings(self, records: Records) -> dict[str, int]:
        """What COPY would take silently, but is seldom meant."""
        found: dict[str, int] = {}
        if not self._options:
            return found
        if records.stray_quote >= 0:
            message = f"quotes in the middle of a field were dropped. {_QUOTE_ADVICE}"
            found[message] = records.lines[records.stray_quote]
        if not (names := list(self._layout.names)):
            return found
        first, rest = names[0], names[1:]
        starts, is_padded = (first, "\ufeff" + first), any(name[:1] == " " for name in rest)
        for fields, line in zip(records.fields, records.lines, strict=True):
            if fields[0] in starts and fields[1:] == rest:
                found.setdefault("a row that repeats the header was imported as data.", line)
            if is_padded and any(field and field[0] == " " for field in fields):
                found.setdefault("text keeps the spaces around it. To drop them, set --trim.", line)
                is_padded = False
        return found

    def _broken(self, records: Records) -> dict[int, Error]:
        """The errors that splitting found, by record."""
        faults: dict[int, Error] = {}
        for line_end, number in records.line_ends.items():
            if self._layout.line_end not in (None, line_end):
                faults[number] = _BAD_FORMAT(
                    "a line ends differently from the first",
                    hint="Escape or quote the line ends that belong to a value.",
                )
        if records.end_marker >= 0:
            faults[records.end_marker] = _BAD_FORMAT("end-of-copy marker corrupt")
        if records.unterminated:
            faults[len(records.fields) - 1] = _BAD_FORMAT("unterminated CSV quoted field")
        if self._options and records.runaway_quote >= 0:
            message = "a quote in the middle of a field is not closed on its line"
            faults[records.runaway_quote] = _BAD_FORMAT(message, hint=_QUOTE_ADVICE)
        return faults

    def _is_gap(self, blank: Fields) -> bool:
        choice = self._options and self._options.blank_rows
        if choice == "skip" or len(blank) != len(self._columns):
            return True
        pairs = zip(blank, self._columns, strict=True)
        return not choice and any(
            field is None and column and column.not_null for field, column in pairs
        )

    def _misfit(self, fields: Fields, is_blank: bool) -> Error | None:
        if is_blank and self._options and not self._options.blank_rows:
            return _BAD_FORMAT(
                "a row is blank, and could be either a gap or a row of empty values",
                hint="Set --blank-rows skip or --blank-rows keep.",
            )
        width = len(self._columns)
        if not any(self._columns[len(fields) :]):  # A delimiter may end the header alone.
            fields += [None] * (width - len(fields))
        counts = f"Expected {width} fields, and found {len(fields)}."
        if len(fields) < width:
            column = self._columns[len(fields)]
            name = column.name if column else str(len(fields) + 1)
            return _BAD_FORMAT(f'missing data for column "{name}"', detail=counts, column=name)
        if len(fields) > width and (width or fields != [""]):
            hint = "A value that holds the delimiter must be in quotes." if self._options else None
            return _BAD_FORMAT("extra data after last expected column", detail=counts, hint=hint)
        for place, column in enumerate(self._columns):
            if column is None and (text := fields[place]) and text.strip():
                return _BAD_FORMAT(f"field {place + 1} holds {shown(text)}, but has no name")
        return None
