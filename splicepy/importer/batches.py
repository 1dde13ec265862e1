"""From a chunk of text to a batch of rows. Nothing here touches the store.

Invariant: a batch holds the chunk's good rows and the faults of its bad ones, up to the fault that
must end the import. The rows before that are still written, since one of them may be a duplicate,
which is then the first error.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from msgspec import Struct

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import SchemaObject
from splicepy.errors import Error
from splicepy.executor.codegen.scalars import compile_row_function
from splicepy.executor.write.row_format import EncodedRows, RowFormat, row_variables
from splicepy.importer import plain
from splicepy.importer.cells import CellReader, Clock, shown
from splicepy.importer.json_lines import JsonShape
from splicepy.importer.layout import Layout
from splicepy.importer.reading import Chunk, located
from splicepy.importer.rejects import Fault
from splicepy.importer.shape import Fields, Shape
from splicepy.planner.binder.write_targets import default_value
from splicepy.planner.stored import load_expression
from splicepy.storage.codec import vector_values
from splicepy.storage.vectors import Values
from splicepy.values.routines import Environment, Volatility
from splicepy.values.types import Row, Value


class Recipe(Struct, frozen=True):
    """All that a process needs to make one file's batches."""

    tables: tuple[SchemaObject, ...]  # The table to load, then the parents of its foreign keys.
    layout: Layout
    clock: Clock
    row_by_row: bool = False  # Only its cells can be read ahead.
    max_bad: int = 0


class Batch(Struct):
    lines: Sequence[int]  # Where each row starts.
    columns: list[Values] = []  # Those that the layout gives, until they are encoded.
    faults: list[Fault] = []
    warnings: dict[str, int] = {}  # Each with the first line that it is about.
    first_row_id: int = 0
    encoded: EncodedRows | None = None

    def reject(self, faults: Mapping[int, Fault], max_bad: int) -> list[int]:
        """Drop the rows at these places, and give the places of those that stay."""
        self.faults = sorted([*self.faults, *faults.values()], key=lambda fault: fault.line)
        last = next(
            (f for n, f in enumerate(self.faults) if n == max_bad or not f.can_be_skipped), None
        )
        if last is not None:
            del self.faults[self.faults.index(last) + 1 :]
        kept = [
            place
            for place, line in enumerate(self.lines)
            if place not in faults and (last is None or line < last.line)
        ]
        self.lines = [self.lines[place] for place in kept]
        return kept


class BatchMaker:
    def __init__(self, recipe: Recipe) -> None:
        catalog, layout = Catalog(recipe.tables), recipe.layout
        self.recipe, self._layout = recipe, layout
        self._table = table = catalog.table(recipe.tables[0].id)
        self._format = RowFormat(catalog, table)
        self._shape = (JsonShape if layout.is_json else Shape)(table, layout)
        self._readers = {
            place: self._reader(target)
            for place, target in enumerate(layout.targets)
            if target is not None
        }
        self._constants = [self._constant(*each) for each in layout.constants]
        self._defaulted = [
            position
            for position, column in enumerate(table.columns)
            if column.default and position not in layout.given
        ]
        defaults = [default_value(table.columns[position]) for position in self._defaulted]
        self._defaults = compile_row_function([], defaults)
        checks = [load_expression(check.condition, row_variables(table)) for check in table.checks]
        self._needs_session = recipe.row_by_row or any(
            expression.volatility is not Volatility.IMMUTABLE for expression in (*defaults, *checks)
        )
        dialect = layout.dialect
        self._may_be_regular = len(self._readers) == len(layout.targets) and not (
            layout.is_json
            or dialect.trim
            or dialect.escape != dialect.quote
            or layout.never_null
            or layout.null_if_quoted
            or any(name[:1] == " " for name in layout.names)
        )

    def _reader(self, position: int) -> CellReader:
        type = self._table.columns[position].type
        return CellReader(type, self.recipe.clock, self._layout.options)

    def _constant(self, position: int, text: str | None) -> Value:
        try:
            return self._reader(position)[text]
        except Error as error:
            column = self._table.columns[position].name
            error.context = f"{self._layout.label}, the folder for column {column}"
            raise

    def make(self, chunk: Chunk, first_row_id: int = 0) -> Batch:
        """The batch is left for the session to `encode` if that takes more than the rows."""
        batch = self._read_regular(chunk) or self._read_any(chunk)
        batch.columns += [[value] * len(batch.lines) for value in self._constants]
        batch.first_row_id = first_row_id
        if not self._needs_session:
            self.encode(batch, self.recipe.clock.environment)
        return batch

    def encode(self, batch: Batch, environment: Environment) -> EncodedRows:
        columns, count = self._whole_columns(batch, environment), len(batch.lines)
        try:
            batch.encoded = self._format.encode_columns(environment, columns, count)
        except Error:
            rows = self._format.rows_of(columns, count, self._table.positions)
            batch.encoded = self.encode_rows(batch, rows, environment)
        batch.columns = []
        return batch.encoded

    def encode_rows(self, batch: Batch, rows: list[Row], environment: Environment) -> EncodedRows:
        """Encode the whole rows of a batch, rejecting those that break a rule by themselves."""
        with suppress(Error):
            return self._format.encode(environment, rows)
        faults: dict[int, Fault] = {}
        for place, (row, line) in enumerate(zip(rows, batch.lines, strict=True)):
            try:
                self._format.encode(environment, [row])
            except Error as error:
                faults[place] = Fault(line, located(error, self._layout.label, line))
                if len(faults) > self.recipe.max_bad:
                    break
        kept = batch.reject(faults, self.recipe.max_bad)
        return self._format.encode(environment, [rows[place] for place in kept])

    def values(self, batch: Batch) -> dict[int, list[Value]]:
        """By position, the columns that the file gives."""
        pairs = zip(self._layout.given, batch.columns, strict=True)
        return {at: vector_values(self._table.columns[at].type, column) for at, column in pairs}

    def rows(self, batch: Batch, environment: Environment) -> Iterator[Row]:
        """In place of `encode`. Each row's defaults are computed when it is asked for."""
        row: list[Value] = [None] * len(self._table.columns)
        given = self.values(batch)
        for number in range(len(batch.lines)):
            for position, column in given.items():
                row[position] = column[number]
            defaults = self._defaults(environment, ())
            for position, value in zip(self._defaulted, defaults, strict=True):
                row[position] = value
            yield tuple(row)

    def _whole_columns(self, batch: Batch, environment: Environment) -> list[Values]:
        columns = dict(zip(self._layout.given, batch.columns, strict=True))
        defaults: list[Row] = []
        try:
            for _ in batch.lines if self._defaulted else ():
                defaults.append(self._defaults(environment, ()))
        except Error as error:
            line = batch.lines[len(defaults)]
            fault = Fault(line, located(error, self._layout.label, line), is_fatal=True)
            kept = len(batch.reject({len(defaults): fault}, self.recipe.max_bad))
            columns = {at: column[:kept] for at, column in self.values(batch).items()}
        for place, position in enumerate(self._defaulted):
            columns[position] = [row[place] for row in defaults]
        count, width = len(batch.lines), len(self._table.columns)
        nulls: Values = [None] * count
        ordered = [columns.get(position, nulls) for position in range(width)]
        if self._table.primary_key_name is None:
            ordered.append(list(range(batch.first_row_id, batch.first_row_id + count)))
        return ordered

    def _read_regular(self, chunk: Chunk) -> Batch | None:
        layout, readers = self._layout, list(self._readers.values())
        if self._may_be_regular:
            first_name = layout.names[0] if layout.names else ""
            with suppress(Error):
                ending = layout.line_end or ""
                if read := plain.read_records(chunk, layout.dialect, readers, ending, first_name):
                    return Batch(read[0], list(read[1]))
        return None

    def _read_any(self, chunk: Chunk) -> Batch:
        found = self._shape.rows(chunk)
        batch, rows = Batch(found.lines, [], found.faults, found.warnings), found.fields
        if not batch.faults:
            with suppress(Error):
                batch.columns = self._vectors(rows)
                return batch
        faults: dict[int, Fault] = {}
        for place, (fields, line) in enumerate(zip(rows, batch.lines, strict=True)):
            if error := self._bad_cell(fields, line):
                faults[place] = Fault(line, error)
                if len(faults) > self.recipe.max_bad:
                    break
        kept = batch.reject(faults, self.recipe.max_bad)
        batch.columns = self._vectors([rows[place] for place in kept])
        return batch

    def _vectors(self, rows: list[Fields]) -> list[Values]:
        return [plain.read_cells(rows, place, reader) for place, reader in self._readers.items()]

    def _bad_cell(self, fields: Fields, line: int) -> Error | None:
        for place, reader in self._readers.items():
            try:
                reader[fields[place]]
            except Error as error:
                column = self._table.columns[self._layout.targets[place] or 0]
                error.table, error.column = self._table.name, column.name
                what = f", column {column.name}: {shown(fields[place] or '')}"
                return located(error, self._layout.label, line, what)
        return None


_last_maker: list[BatchMaker] = []  # Making one costs about as much as using it.


def make_batch(site: object, recipe: Recipe, chunk: Chunk, first_row_id: int) -> Batch:
    """A task for workers."""
    maker = next((each for each in _last_maker if each.recipe == recipe), None)
    _last_maker[:] = [maker := maker or BatchMaker(recipe)]
    return maker.make(chunk, first_row_id)
