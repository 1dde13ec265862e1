"""Checking rows and encoding them, with their index entries. Nothing here touches the store,
so it can run in another process."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from itertools import compress, islice, repeat

from msgspec import Struct

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.layouts import index_columns, index_layout, table_layout
from splicepy.catalog.objects import Index, StoredForm, Table
from splicepy.executor.codegen.scalars import compile_row_function
from splicepy.executor.write import violations
from splicepy.executor.write.links import Link
from splicepy.planner.expressions import TRUE, Expr, Var, free_in
from splicepy.planner.stored import load_expression
from splicepy.storage.codec import RowCodec, vector_values
from splicepy.storage.vectors import Values
from splicepy.values.routines import Environment
from splicepy.values.types import Row


class Entries(Struct):
    keys: list[bytes]
    values: list[bytes]
    rows: list[int] | None = None  # Which row each entry is of, if some rows have none.

    @property
    def places(self) -> Sequence[int]:
        return range(len(self.keys)) if self.rows is None else self.rows

    def of_rows(self, new_places: Mapping[int, int]) -> Entries:
        kept = [place in new_places for place in self.places]
        rows = self.rows and [new_places[place] for place in compress(self.rows, kept)]
        return Entries(list(compress(self.keys, kept)), list(compress(self.values, kept)), rows)


class EncodedRows(Struct):
    table: Entries
    indexes: list[Entries]
    references: list[list[bytes | None]]  # For each foreign key, the parent that each row needs.

    @property
    def count(self) -> int:
        return len(self.table.keys)

    def extend(self, more: EncodedRows) -> None:
        count = self.count
        pairs = zip((self.table, *self.indexes), (more.table, *more.indexes), strict=True)
        for ours, theirs in pairs:
            ours.keys += theirs.keys
            ours.values += theirs.values
            if ours.rows is not None:
                ours.rows += [count + place for place in theirs.places]
        for needed, added in zip(self.references, more.references, strict=True):
            needed += added

    def without(self, places: Container[int]) -> EncodedRows:
        kept = [place for place in range(self.count) if place not in places]
        new_places = {old: new for new, old in enumerate(kept)}
        indexes = [entries.of_rows(new_places) for entries in self.indexes]
        references = [[needed[place] for place in kept] for needed in self.references]
        return EncodedRows(self.table.of_rows(new_places), indexes, references)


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
        self._computed_from = {
            c for c, v in columns.items() if v in free_in(self.conditions)
        }.union(
            *(key.columns for key in table.foreign_keys),
            *(each.column_ids for each in self.indexes if each.index.forms),
        )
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

    def encode(
        self, environment: Environment, rows: Sequence[Row], is_valid: bool = False
    ) -> EncodedRows:
        if self.generate is not None:
            rows = [self.generate(environment, row) for row in rows]
        for row in () if is_valid else rows:
            self.validate(environment, row)
        indexes = [index.entries(environment, rows) for index in self.indexes]
        entries = Entries(*self.codec.encode_many(rows))
        return EncodedRows(entries, indexes, self._references(environment, rows))

    def rows_of(self, columns: Sequence[Values], count: int, only: Container[int]) -> list[Row]:
        """With NULL in the columns whose ids are not among `only`."""
        pairs = zip(self.table.stored_columns, columns, strict=True)
        lists = [vector_values(c.type, each) if c.id in only else repeat(None) for c, each in pairs]
        return list(islice(zip(*lists, strict=False), count)) if lists else [()] * count

    def encode_columns(
        self, environment: Environment, columns: Sequence[Values], count: int
    ) -> EncodedRows:
        """As `encode`, making Python objects only of what expressions read. An error from here
        may show the wrong values: have `encode` raise it again."""
        required = (columns[place] for place in self._required)
        has_null = any(None in c if isinstance(c, list) else c.has_null for c in required)
        if has_null or self.generate is not None:
            return self.encode(environment, self.rows_of(columns, count, self.table.positions))
        is_read = self._checks or self._computed_from
        rows = self.rows_of(columns, count, self._computed_from) if is_read else []
        for check, holds in self._checks:
            for row in rows:
                if holds(environment, row)[0] is False:
                    raise violations.check(environment, self.table, check, row)
        indexes = [
            each.entries(environment, rows)
            if each.index.forms
            else Entries(*each.codec.encode_columns(columns, count))
            for each in self.indexes
        ]
        entries = Entries(*self.codec.encode_columns(columns, count))
        return EncodedRows(entries, indexes, self._references(environment, rows))

    def _references(
        self, environment: Environment, rows: Sequence[Row]
    ) -> list[list[bytes | None]]:
        return [[link.referenced_key(environment, row) for row in rows] for link in self.links]
