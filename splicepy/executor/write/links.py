"""A foreign key, compiled: from a row on either side to the parent's stored key."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence

from splicepy.catalog.layouts import index_layout, table_layout
from splicepy.catalog.objects import ForeignKey, Table
from splicepy.errors import DatabaseError
from splicepy.executor.codegen.scalars import compile_row_function
from splicepy.executor.runtime.reading import TableReader, whole_rows
from splicepy.executor.write import violations
from splicepy.planner.binder.coercion import convert
from splicepy.planner.expressions import Expr, Var
from splicepy.planner.folding import fold
from splicepy.storage.codec import RowCodec
from splicepy.txn import View
from splicepy.values.lookup import resolve_operator
from splicepy.values.routines import Coercion, Environment
from splicepy.values.types import Row, SqlType


def reference_value(value: Expr, parent_type: SqlType) -> Expr | None:
    """A child's value as the parent's key encodes it; None if the types cannot be matched."""
    if converted := convert(value, parent_type.base, Coercion.IMPLICIT):
        return fold(converted)
    # A wider integer or float needs no cast: the key encoding is the same for all widths.
    narrowing = convert(value, parent_type.base, Coercion.ASSIGNMENT)
    types = value.type.base, parent_type.base
    try:
        return value if narrowing and resolve_operator("=", types).arguments == types else None
    except DatabaseError:
        return None


class Link:
    """Tuples of values here are in the order of the constraint's columns."""

    def __init__(self, child: Table, key: ForeignKey, parent: Table) -> None:
        self.child, self.key, self.parent = child, key, parent
        index = None if key.parent_index_id is None else parent.index(key.parent_index_id)
        self.parent_storage = (index or parent).storage_id
        self._prefix = RowCodec(
            index_layout(parent, index) if index else table_layout(parent)
        ).prefix
        stored_order = index.key_columns if index else parent.key
        self._to_key_order = [key.parent_columns.index(c or 0) for c in stored_order]
        self._child_positions = [child.positions[column] for column in key.columns]
        self._parent_positions = [parent.positions[column] for column in key.parent_columns]
        values = [Var("", type=child.column(column).type) for column in key.columns]
        parent_types = [parent.column(column).type for column in key.parent_columns]
        converted = [v for v in map(reference_value, values, parent_types) if v is not None]
        self._convert: Callable[[Environment, Row], Row] | None = None
        if converted != values:
            self._convert = compile_row_function(values, converted)
        self._children = None if self._convert else self._child_lookup()

    def _child_lookup(self) -> tuple[TableReader, list[int]] | None:
        """A key of the child that starts with the constraint's columns, and their order in it."""
        child, columns = self.child, self.key.columns
        usable = [each for each in child.stored_indexes if not (each.predicate or each.building)]
        for index in (None, *usable):
            leading = (index.key_columns if index else child.key)[: len(columns)]
            if len(leading) == len(columns) and set(leading) == set(columns):
                return whole_rows(child, index), [columns.index(c or 0) for c in leading]
        return None

    def child_values(self, row: Row) -> Row:
        return tuple([row[position] for position in self._child_positions])

    def parent_values(self, row: Row) -> Row:
        return tuple([row[position] for position in self._parent_positions])

    def parent_key(self, values: Row) -> bytes | None:
        """The stored key for a parent's values; None if any is NULL."""
        for value in values:
            if value is None:
                return None
        return self._prefix(tuple([values[place] for place in self._to_key_order]))

    def referenced_key(self, environment: Environment, row: Row) -> bytes | None:
        """The stored key that a child row needs; None if NULLs excuse it."""
        values = self.child_values(row)
        key = self.parent_key(self._convert(environment, values) if self._convert else values)
        if key is None and self.key.match_full and any(value is not None for value in values):
            raise self.missing_parent(environment, values)
        return key

    def children(
        self, environment: Environment, view: View, parents: dict[bytes, Row]
    ) -> Iterator[tuple[bytes, Row]]:
        """The child rows of these parents, given by key and values, each with its parent's key."""
        if self._children is None:
            return self.scan_children(environment, view, parents)
        reader, order = self._children
        return (
            (key, row)
            for key, values in parents.items()
            for row in reader.ranges(view, [(values[place],) for place in order])
        )

    def scan_children(
        self, environment: Environment, view: View, keys: Collection[bytes]
    ) -> Iterator[tuple[bytes, Row]]:
        for row in whole_rows(self.child).ranges(view):
            key = self.referenced_key(environment, row)
            if key is not None and key in keys:
                yield key, row

    def orphans(self, environment: Environment, view: View, rows: Sequence[Row]) -> Iterator[Row]:
        """One of these child rows for each parent key that the view lacks."""
        needing = {key: row for row in rows if (key := self.referenced_key(environment, row))}
        parents = view.get_many(self.parent_storage, list(needing))
        return (row for row, parent in zip(needing.values(), parents, strict=True) if not parent)

    def missing_parent(self, environment: Environment, values: Row) -> DatabaseError:
        return violations.missing_parent(environment, self.child, self.key, self.parent, values)

    def child_row_with(self, row: Row, values: Sequence[object]) -> Row:
        changed = list(row)
        for position, value in zip(self._child_positions, values, strict=True):
            changed[position] = value
        return tuple(changed)
