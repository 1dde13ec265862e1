"""From a chunk of text to a batch of rows. Nothing here touches the store.

Invariant: a batch holds every row before the chunk's first bad one, and that row's error. The
rows are still written, since one of them may be a duplicate, which is then the first error.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import repeat

from msgspec import Struct

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import SchemaObject
from splicepy.errors import Error
from splicepy.executor.codegen.scalars import compile_row_function
from splicepy.executor.write.row_format import EncodedRows, RowFormat, row_variables
from splicepy.importer.cells import CellReader, Clock, shown
from splicepy.importer.header import Layout
from splicepy.importer.reading import Chunk, located
from splicepy.importer.records import split_records
from splicepy.importer.shape import Shape
from splicepy.planner.binder.write_targets import default_value
from splicepy.planner.stored import load_expression
from splicepy.values.routines import Environment, Volatility
from splicepy.values.types import Row, Value


class Recipe(Struct, frozen=True):
    """All that a process needs to make one file's batches."""

    tables: tuple[SchemaObject, ...]  # The table to load, then the parents of its foreign keys.
    layout: Layout
    clock: Clock
    row_by_row: bool = False  # Routines run between its rows, so only its cells can be read ahead.


class Batch(Struct):
    lines: list[int]  # Where each row starts.
    first_row_id: int
    columns: list[Sequence[Value]] = []  # The values of the named fields, until they are encoded.
    encoded: EncodedRows | None = None
    error: Error | None = None
    warnings: dict[str, int] = {}  # Each with the first line that it is about.

    def stop_at(self, place: int, error: Error, label: str, what: str = "") -> None:
        self.error = located(error, label, self.lines[place], what)
        del self.lines[place:]


class BatchMaker:
    def __init__(self, recipe: Recipe) -> None:
        catalog = Catalog(recipe.tables)
        self.recipe, self._layout = recipe, recipe.layout
        self._table = table = catalog.table(recipe.tables[0].id)
        self._format = RowFormat(catalog, table)
        self._shape = Shape(table, recipe.layout)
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
        self._needs_session = recipe.row_by_row or any(
            expression.volatility is not Volatility.IMMUTABLE for expression in (*defaults, *checks)
        )

    def make(self, chunk: Chunk, first_row_id: int) -> Batch:
        """The batch is left for the session to `encode` if that takes more than the rows."""
        records = split_records(chunk.text, self._layout.dialect, chunk.first_line)
        rows, lines, error = self._shape.rows(records)
        self._force_nulls(rows)
        batch = Batch(lines, first_row_id, error=error, warnings=self._shape.warnings(records))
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

    def rows(self, batch: Batch, environment: Environment) -> Iterator[Row]:
        """In place of `encode`. Each row's defaults are computed when it is asked for."""
        row: list[Value] = [None] * len(self._table.columns)
        places = (*self._given, *self._defaulted)
        for number in range(len(batch.lines)):
            values = [column[number] for column in batch.columns]
            values += self._defaults(environment, ())
            for place, value in zip(places, values, strict=True):
                row[place] = value
            yield tuple(row)

    def _whole_rows(self, batch: Batch, environment: Environment) -> list[Row]:
        columns = dict(zip(self._given, batch.columns, strict=True))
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

    def _force_nulls(self, rows: list[list[str | None]]) -> None:
        layout, null = self._layout, self._layout.dialect.null
        for place in {*layout.never_null, *layout.null_if_quoted}:
            for fields in rows:
                if fields[place] is None and place in layout.never_null:
                    fields[place] = null
                elif fields[place] == null and place in layout.null_if_quoted:
                    fields[place] = None

    def _read(self, rows: list[list[str | None]]) -> list[Sequence[Value]]:
        return [reader.read_all(rows, place) for place, reader in self._readers.items()]

    def _find_bad_cell(self, rows: list[list[str | None]], batch: Batch) -> int:
        for number, fields in enumerate(rows):
            for place, reader in self._readers.items():
                try:
                    reader[fields[place]]
                except Error as error:
                    error.table, error.column = self._table.name, self._shape.name_of(place)
                    what = f", column {error.column}: {shown(fields[place] or '')}"
                    batch.stop_at(number, error, self._layout.label, what)
                    return number
        return len(rows)


def make_batch(site: object, recipe: Recipe, chunk: Chunk, first_row_id: int) -> Batch:
    """A task for a cluster's workers."""
    return BatchMaker(recipe).make(chunk, first_row_id)
