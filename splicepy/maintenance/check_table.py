"""Verify one table's rows against their encoding, their constraints and their indexes.

One pass over the rows looks up, a batch at a time, the entry and the parent that each must
have. An entry names its row, so no two rows can claim the same one: if an index holds as many
entries as were claimed, it holds no others. Only otherwise is each entry traced to its row.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TypeAlias

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.layouts import table_layout
from splicepy.catalog.objects import Table
from splicepy.errors import Error
from splicepy.executor.codegen.scalars import compile_row_function
from splicepy.executor.write.links import Link
from splicepy.executor.write.row_format import IndexFormat, row_variables
from splicepy.maintenance.check_catalog import subject_of
from splicepy.maintenance.findings import Findings
from splicepy.planner.stored import load_expression
from splicepy.storage.codec import RowCodec
from splicepy.txn import View
from splicepy.values.routines import Environment, Volatility
from splicepy.values.text import formatter
from splicepy.values.types import Row, comparison_key

_LONGEST_SHOWN = 60

Entry: TypeAlias = tuple[bytes, bytes]


class TableCheck:
    def __init__(
        self, environment: Environment, view: View, catalog: Catalog, table: Table, found: Findings
    ) -> None:
        self._environment, self._view, self._table, self._found = environment, view, table, found
        self._subject = subject_of(catalog, table)
        self._codec = RowCodec(table_layout(table))
        self._read = self._codec.reader(list(table.positions)).read
        self._key_positions = [table.positions[column] for column in table.key]
        self._required = [place for place, column in enumerate(table.columns) if column.not_null]
        self._indexes = [IndexFormat(table, index) for index in table.stored_indexes]
        self._claimed = dict.fromkeys(self._indexes, 0)
        valid = (key for key in table.foreign_keys if not key.not_valid)
        self._links = [Link(table, key, catalog.table(key.parent_id)) for key in valid]
        columns = row_variables(table)
        self._generated = {
            place: compile_row_function([*columns.values()], [load_expression(form, columns)])
            for place, form in enumerate(column.generated for column in table.columns)
            if form is not None
        }
        self._checks = dict(self._compile_checks())

    def run(self, next_row_id: int | None) -> None:
        last: Row | None = None
        for keys, values in self._view.scan(self._table.storage_id, b"", b""):
            self._found.rows += len(keys)
            rows = list(self._decode(keys, values))
            self._check_constraints(rows)
            self._check_labels(rows)
            self._check_generated(rows)
            for index in self._indexes:
                self._check_rows_have_entries(index, rows)
            for link in self._links:
                self._check_parents(link, rows)
            last = rows[-1] if rows else last
        if last and not self._table.primary_key_name and last[-1] >= (next_row_id or 1):
            self._row_fault(last, "has a row id that would be given out again")
        for index in self._indexes:
            entries = sum(len(keys) for keys, _ in self._view.scan(index.storage_id, b"", b""))
            self._found.entries += entries
            if entries != self._claimed[index]:
                self._check_entries_have_rows(index)
            if index.index.deferrable or (index.index.unique and not index.index.nulls_distinct):
                self._check_neighbours_differ(index)

    def _compile_checks(self) -> Iterator[tuple[str, Callable[[Environment, Row], Row]]]:
        columns = row_variables(self._table)
        for check in (each for each in self._table.checks if not each.not_valid):
            condition = load_expression(check.condition, columns)
            if condition.volatility is Volatility.IMMUTABLE:
                yield check.name, compile_row_function([*columns.values()], [condition])
            else:
                self._found.notes.append(
                    f'{self._subject}: constraint "{check.name}" was not verified, since it'
                    " depends on the time or on a session's settings"
                )

    def _decode(self, keys: list[bytes], values: list[bytes]) -> Iterator[Row]:
        for key, value in zip(keys, values, strict=True):
            try:
                row = self._read(key, value)
                rightful_key = self._codec.key(row)
            except Error as error:
                problem = f"the row at key {_hex(key)} cannot be read: {_reason(error)}"
                self._found.fault(self._subject, problem)
                continue
            if rightful_key == key:
                yield row
            else:
                self._row_fault(row, f"is stored under another key, {_hex(key)}")

    def _check_constraints(self, rows: list[Row]) -> None:
        for place in self._required:
            for row in [row for row in rows if row[place] is None]:
                name = self._table.columns[place].name
                self._row_fault(row, f'has a null in the NOT NULL column "{name}"')
        for name, holds in self._checks.items():
            for row in rows:
                try:
                    if holds(self._environment, row)[0] is False:
                        self._row_fault(row, f'violates check constraint "{name}"')
                except Error as error:
                    self._row_fault(row, f'fails check constraint "{name}": {_reason(error)}')

    def _check_labels(self, rows: list[Row]) -> None:
        for place, column in enumerate(self._table.columns):
            labels = (column.type.element or column.type).labels
            if labels is None:
                continue
            known = {None, *(position for _, position in labels)}
            for row in rows:
                values = row[place] or () if column.type.element else (row[place],)
                if not known.issuperset(values):
                    self._row_fault(row, f'has a value in "{column.name}" that its enum lacks')

    def _check_generated(self, rows: list[Row]) -> None:
        for place, compute in self._generated.items():
            column = self._table.columns[place]
            key = comparison_key(column.type) or (lambda value: value)
            for row in rows:
                try:
                    pair = row[place], compute(self._environment, row)[0]
                except Error as error:
                    self._row_fault(row, f'cannot generate "{column.name}": {_reason(error)}')
                    continue
                stored, right = (None if value is None else key(value) for value in pair)
                if stored != right:
                    self._row_fault(row, f'has a wrong value in generated column "{column.name}"')

    def _check_neighbours_differ(self, index: IndexFormat) -> None:
        """For a unique index in which equal values would not share a key."""
        previous: bytes | None = None
        previous_row: Row = ()
        for batch in self._view.scan(index.storage_id, b"", b""):
            for entry in zip(*batch, strict=True):
                values, row_key = index.key_values(*entry), index.row_key(*entry)
                prefix = index.codec.prefix(values)
                if prefix == previous and not (index.index.nulls_distinct and None in values):
                    rows = " and ".join(map(self._name_by_key, (previous_row, row_key)))
                    self._index_fault(index, f"{rows} violate its uniqueness")
                previous, previous_row = prefix, row_key

    def _check_parents(self, link: Link, rows: list[Row]) -> None:
        problem = f'violates foreign key constraint "{link.key.name}"'
        needing: dict[bytes, list[Row]] = {}
        for row in rows:
            try:
                if (key := link.referenced_key(self._environment, row)) is not None:
                    needing.setdefault(key, []).append(row)
            except Error as error:
                self._row_fault(row, f"{problem}: {error.detail or error.message}")
        keys = sorted(needing)
        for key, parent in zip(keys, self._view.get_many(link.parent_storage, keys), strict=True):
            for row in () if parent else needing[key]:
                absent = link.missing_parent(self._environment, link.child_values(row))
                self._row_fault(row, f"{problem}: {absent.detail}")

    def _check_rows_have_entries(self, index: IndexFormat, rows: list[Row]) -> None:
        wanted: list[tuple[Entry, Row]] = []
        for row in rows:
            try:
                if entry := index.entry(self._environment, row):
                    wanted.append((entry, row))
            except Error as error:
                if not index.index.building:
                    problem = f"{self._name(row)} cannot be indexed: {_reason(error)}"
                    self._index_fault(index, problem)
        stored = self._view.get_many(index.storage_id, [entry[0] for entry, _ in wanted])
        for ((key, value), row), actual in zip(wanted, stored, strict=True):
            if actual == value:
                self._claimed[index] += 1
            elif index.index.building:
                continue  # The build has yet to reach this row, and will fail if it is a duplicate.
            elif actual is not None and (rival := self._owner(index, key, actual)):
                problem = f"{self._name(row)} and {self._name(rival)} violate its uniqueness"
                self._index_fault(index, problem)
            else:
                self._index_fault(index, f"{self._name(row)} has no entry that matches it")

    def _check_entries_have_rows(self, index: IndexFormat) -> None:
        for keys, values in self._view.scan(index.storage_id, b"", b""):
            for key, value in zip(keys, values, strict=True):
                if self._owner(index, key, value) is None:
                    problem = self._why(index, key, value)
                    self._index_fault(index, f"the entry at key {_hex(key)} {problem}")

    def _owner(self, index: IndexFormat, key: bytes, value: bytes) -> Row | None:
        """The row whose entry this is, if there is one."""
        try:
            row_key = self._codec.prefix(index.row_key(key, value))
            packed = self._view.get(self._table.storage_id, row_key)
            row = None if packed is None else self._read(row_key, packed)
            return row if row and index.entry(self._environment, row) == (key, value) else None
        except Error:
            return None

    def _why(self, index: IndexFormat, key: bytes, value: bytes) -> str:
        """Say what is wrong with an entry that no row owns."""
        try:
            row_key = index.row_key(key, value)
        except Error as error:
            return f"cannot be read: {_reason(error)}"
        if self._view.get(self._table.storage_id, self._codec.prefix(row_key)) is None:
            return f"leads to {self._name_by_key(row_key)}, which does not exist"
        return f"does not match {self._name_by_key(row_key)}"

    def _name(self, row: Row) -> str:
        return self._name_by_key(tuple(row[position] for position in self._key_positions))

    def _name_by_key(self, key: Row) -> str:
        columns = [self._table.column(column_id) for column_id in self._table.key]
        texts = (
            "null" if value is None else formatter(column.type.base)(value, self._environment)
            for column, value in zip(columns, key, strict=True)
        )
        names = ", ".join(column.name for column in columns)
        return f"row ({names})=({', '.join(map(_shorten, texts))})"

    def _row_fault(self, row: Row, problem: str) -> None:
        self._found.fault(self._subject, f"{self._name(row)} {problem}")

    def _index_fault(self, index: IndexFormat, problem: str) -> None:
        self._found.fault(f'index "{index.index.name}" of {self._subject}', problem)


def _reason(error: Error) -> str:
    return f"{error.message}: {error.detail}" if error.detail else error.message


def _hex(key: bytes) -> str:
    return _shorten("\\x" + key.hex())


def _shorten(text: str) -> str:
    return text if len(text) <= _LONGEST_SHOWN else text[:_LONGEST_SHOWN] + "..."
