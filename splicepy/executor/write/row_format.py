"""Checking rows and encoding them, with their index entries. Nothing here touches the store,
so it can run in another process."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from msgspec import Struct

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.layouts import index_columns, index_layout, table_layout
from splicepy.catalog.objects import Index, StoredForm, Table
from splicepy.executor.codegen.scalars import compile_row_function
from splicepy.executor.write import violations
from splicepy.executor.write.links import Link
from splicepy.planner.expressions import TRUE, Expr, Var
from splicepy.planner.stored import load_expression
from splicepy.storage.codec import RowCodec
from splicepy.values.routines import Environment
from splicepy.values.types import Row


class Entries(Struct):
    keys: list[bytes]
    values: list[bytes]
    rows: list[int] | None = None  # Which row each entry is of, if some rows have none.


class EncodedRows(Struct):
    table: Entries
    indexes: list[Entries]
    # For each foreign key, the parent keys needed, each with the first row that needs it.
    references: list[dict[bytes, int]]


def row_variables(table: Table) -> dict[int, Var]:
    return {column.id: Var(column.name, type=column.type) for column in table.stored_columns}


class IndexFormat:
    def __init__(self, table: Table, index: Index) -> None:
        self.index, self.storage_id = index, index.storage_id
        self.column_ids = index.column_ids.union(table.key)
        self.codec = RowCodec(index_layout(table, index))
        held = index_columns(table, index)
        self.row_key = self.codec.reader([held.index(column) + 1 for column in table.key]).read
        self._row_prefix = RowCodec(table_layout(table)).prefix
        self._compute = None
        if index.forms:
            columns = row_variables(table)
            sources = [key.source for key in index.keys if isinstance(key.source, StoredForm)]
            predicate = load_expression(index.predicate, columns) if index.predicate else TRUE
            values = [load_expression(source, columns) for source in sources]
            self._covers = compile_row_function(list(columns.values()), [predicate])
            self._compute = compile_row_function(list(columns.values()), values)

    def entry(self, environment: Environment, row: Row) -> tuple[bytes, bytes] | None:
        if self._compute is None:
            return self.codec.encode(row)
        if not self._covers(environment, row)[0]:
            return None
        return self.codec.encode(row + self._compute(environment, row))

    def entries(self, environment: Environment, rows: Sequence[Row]) -> Entries:
        if self._compute is None:
            return Entries(*self.codec.encode_many(rows))
        places = [place for place, row in enumerate(rows) if self._covers(environment, row)[0]]
        extended = [rows[place] + self._compute(environment, rows[place]) for place in places]
        return Entries(*self.codec.encode_many(extended), places)

    def stored_row_key(self, key: bytes, value: bytes) -> bytes:
        return self._row_prefix(self.row_key(key, value))

    def key_values(self, key: bytes, value: bytes) -> Row:
        return self.codec.reader(range(1, len(self.index.keys) + 1)).read(key, value)


class RowFormat:
    """Rows are tuples in the order of `table.stored_columns`."""

    def __init__(self, catalog: Catalog, table: Table) -> None:
        self.table = table
        self.codec = RowCodec(table_layout(table))
        self.indexes = [IndexFormat(table, index) for index in table.stored_indexes]
        self.links = [Link(table, key, catalog.table(key.parent_id)) for key in table.foreign_keys]
        self._required = [place for place, column in enumerate(table.columns) if column.not_null]
        self.read = self.codec.reader(list(table.positions)).read
        columns = row_variables(table)
        variables = list(columns.values())
        checks = sorted(table.checks, key=lambda check: check.name)
        self.conditions = [load_expression(check.condition, columns) for check in checks]
        self._checks = [
            (check, compile_row_function(variables, [condition]))
            for check, condition in zip(checks, self.conditions, strict=True)
        ]
        # Gives a row the values of its generated columns, if the table has any.
        self.generate: Callable[[Environment, Row], Row] | None = None
        if any(column.generated for column in table.columns):
            values: list[Expr] = [
                load_expression(column.generated, columns) if column.generated else var
                for column, var in zip(table.stored_columns, variables, strict=True)
            ]
            self.generate = compile_row_function(variables, values)

    def validate(self, environment: Environment, row: Row) -> None:
        for place in self._required:
            if row[place] is None:
                raise violations.not_null(environment, self.table, self.table.columns[place], row)
        for check, holds in self._checks:
            if holds(environment, row)[0] is False:
                raise violations.check(environment, self.table, check, row)

    def encode(self, environment: Environment, rows: Sequence[Row]) -> EncodedRows:
        if self.generate is not None:
            rows = [self.generate(environment, row) for row in rows]
        for row in rows:
            self.validate(environment, row)
        references: list[dict[bytes, int]] = [{} for _ in self.links]
        for link, needed in zip(self.links, references, strict=True):
            for place, row in enumerate(rows):
                if (key := link.referenced_key(environment, row)) is not None:
                    needed.setdefault(key, place)
        indexes = [index.entries(environment, rows) for index in self.indexes]
        return EncodedRows(Entries(*self.codec.encode_many(rows)), indexes, references)
