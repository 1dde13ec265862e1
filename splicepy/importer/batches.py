"""From a chunk of text to a batch of rows. Nothing here touches the store.

Invariant: a batch holds every row before the chunk's first bad one, and that row's error. The
rows are still written, since one of them may be a duplicate, which is then the first error.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import repeat

from msgspec import Struct

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import SchemaObject
from splicepy.errors import Error, SqlState
from splicepy.executor.codegen.scalars import compile_row_function
from splicepy.executor.write.row_format import EncodedRows, RowFormat, row_variables
from splicepy.importer.cells import CellReader, Clock, shown
from splicepy.importer.header import Layout
from splicepy.importer.reading import Chunk, located
from splicepy.importer.records import Records, split_records
from splicepy.planner.binder.changes import default_value
from splicepy.planner.stored import load_expression
from splicepy.values.routines import Environment, Volatility
from splicepy.values.types import Row, Value

_BAD_FORMAT = SqlState.BAD_COPY_FILE_FORMAT.error
_QUOTE_ADVICE = "Quote the whole field and double the quotes in it, or set --quote ''."


class Recipe(Struct, frozen=True):
    """All that a process needs to make one file's batches."""

    tables: tuple[SchemaObject, ...]  # The table to load, then the parents of its foreign keys.
    layout: Layout
    clock: Clock


class Batch(Struct):
    lines: list[int]  # Where each row starts.
    first_row_id: int
    columns: list[Sequence[Value]] = []  # The values of the named fields, until they are encoded.
    encoded: EncodedRows | None = None
    error: Error | None = None
    warning: str | None = None

    def stop_at(self, place: int, error: Error, label: str, what: str = "") -> None:
        self.error = located(error, label, self.lines[place], what)
        del self.lines[place:]


class BatchMaker:
    def __init__(self, recipe: Recipe) -> None:
        catalog = Catalog(recipe.tables)
        self.recipe, self._layout = recipe, recipe.layout
        self._table = table = catalog.table(recipe.tables[0].id)
        self._format = RowFormat(catalog, table)
        self._given = [target for target in self._layout.targets if target is not None]
        self._readers = {
            place: CellReader(table.columns[target].type, recipe.clock, self._layout.options)
            for place, target in enumerate(self._layout.targets)
            if target is not None
        }
        self._defaulted = [
            position
            for position, column in enumerate(table.columns)
            if column.default and position not in self._given
        ]
        defaults = [default_value(table.columns[position]) for position in self._defaulted]
        self._defaults = compile_row_function([], defaults)
        checks = [load_expression(check.condition, row_variables(table)) for check in table.checks]
        self._needs_session = any(
            expression.volatility is not Volatility.IMMUTABLE for expression in (*defaults, *checks)
        )

    def make(self, chunk: Chunk, first_row_id: int) -> Batch:
        """The batch is left for the session to `encode` if that takes more than the rows."""
        records = split_records(chunk.text, self._layout.dialect, chunk.first_line)
        batch = Batch(records.lines.copy(), first_row_id)
        rows = self._well_formed(records, batch)
        try:
            batch.columns = self._read(rows)
        except Error:
            batch.columns = self._read(rows[: self._find_bad_cell(rows, batch)])
        if not self._needs_session:
            self.encode(batch, self.recipe.clock.environment)
        return batch

    def encode(self, batch: Batch, environment: Environment) -> EncodedRows:
        rows = self._whole_rows(batch, environment)
        try:
            batch.encoded = self._format.encode(environment, rows)
        except Error:
            for place, row in enumerate(rows):
                try:
                    self._format.encode(environment, [row])
                except Error as error:
                    batch.stop_at(place, error, self._layout.label)
                    break
            batch.encoded = self._format.encode(environment, rows[: len(batch.lines)])
        batch.columns = []
        return batch.encoded

    def _whole_rows(self, batch: Batch, environment: Environment) -> list[Row]:
        columns = dict(zip(self._given, batch.columns, strict=False))
        defaults: list[Row] = []
        try:
            for _ in batch.lines if self._defaulted else ():
                defaults.append(self._defaults(environment, ()))
        except Error as error:
            batch.stop_at(len(defaults), error, self._layout.label)
        columns.update(zip(self._defaulted, zip(*defaults, strict=True), strict=False))
        count, width = len(batch.lines), len(self._table.columns)
        ordered = [columns.get(position) or repeat(None, count) for position in range(width)]
        if self._table.primary_key_name is None:
            ordered.append(range(batch.first_row_id, batch.first_row_id + count))
        return list(zip(*ordered, strict=False))

    def _read(self, rows: list[list[str | None]]) -> list[Sequence[Value]]:
        cells = list(zip(*rows, strict=True))
        return [reader.read_all(cells[place]) for place, reader in self._readers.items() if cells]

    def _find_bad_cell(self, rows: list[list[str | None]], batch: Batch) -> int:
        for number, fields in enumerate(rows):
            for place, reader in self._readers.items():
                try:
                    reader[fields[place]]
                except Error as error:
                    error.table, error.column = self._table.name, self._name_of(place)
                    what = f", column {error.column}: {shown(fields[place] or '')}"
                    batch.stop_at(number, error, self._layout.label, what)
                    return number
        return len(rows)

    def _name_of(self, place: int) -> str:
        target = self._layout.targets[place]
        return str(place + 1) if target is None else self._table.columns[target].name

    def _well_formed(self, records: Records, batch: Batch) -> list[list[str | None]]:
        """The records that are rows, up to the first that has the wrong shape."""
        layout, rows = self._layout, records.fields
        width = len(layout.targets)
        if layout.options and records.stray_quote >= 0:
            batch.warning = (
                f"{layout.label}, line {records.lines[records.stray_quote]}: quotes in the middle"
                f" of a field were dropped, as COPY drops them. {_QUOTE_ADVICE}"
            )
        is_plain = not (records.blank or records.unterminated or records.runaway_quote >= 0)
        if is_plain and width == len(self._given) and set(map(len, rows)) == {width}:
            return rows
        kept: list[list[str | None]] = []
        blank = set(records.blank if layout.options else ())
        batch.lines = []
        for number, fields in enumerate(rows):
            if number in blank and self._skips_blank(fields):
                continue
            batch.lines.append(records.lines[number])
            if error := self._shape_error(records, number, number in blank):
                text = shown(layout.dialect.delimiter.join(field or "" for field in fields))
                batch.stop_at(len(kept), error, layout.label, f": {text}")
                break
            kept.append(fields if width else [])
        return kept

    def _skips_blank(self, fields: list[str | None]) -> bool:
        """Unless told, skip only what could not be a row of the table."""
        assert self._layout.options is not None
        choice = self._layout.options.blank_rows
        if choice == "skip" or len(fields) != len(self._layout.targets):
            return True
        return choice is None and any(
            fields[place] is None and self._table.columns[target].not_null
            for place, target in enumerate(self._layout.targets)
            if target is not None
        )

    def _shape_error(self, records: Records, number: int, is_blank: bool) -> Error | None:
        options, targets = self._layout.options, self._layout.targets
        fields = records.fields[number]
        if options and number == records.runaway_quote:
            message = "a quote in the middle of a field is not closed on its line"
            return _BAD_FORMAT(message, hint=_QUOTE_ADVICE)
        if records.unterminated and number == len(records.fields) - 1:
            return _BAD_FORMAT("unterminated CSV quoted field")
        if options and is_blank and not options.blank_rows:
            return _BAD_FORMAT(
                "a row is blank, and could be either a gap or a row of empty values",
                hint="Set --blank-rows skip or --blank-rows keep.",
            )
        if len(fields) < len(targets):
            return _BAD_FORMAT(
                f'missing data for column "{self._name_of(len(fields))}"',
                detail=f"Expected {len(targets)} fields, and found {len(fields)}.",
            )
        if len(fields) > len(targets) and (targets or fields != [""]):
            return _BAD_FORMAT(
                "extra data after last expected column",
                detail=f"Expected {len(targets)} fields, and found {len(fields)}.",
                hint="A value that holds the delimiter must be in quotes." if options else None,
            )
        for place, target in enumerate(targets):
            if target is None and (text := fields[place]):
                return _BAD_FORMAT(f"field {place + 1} holds {shown(text)}, but has no name")
        return None
