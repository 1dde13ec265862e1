"""Making the whole new row from what an INSERT lists, or from what SET assigns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from msgspec import Struct

from splicepy.catalog.objects import Column
from splicepy.errors import SqlState
from splicepy.planner.binder.coercion import assign
from splicepy.planner.binder.composites import assign_subscripts, field_at, make_row
from splicepy.planner.binder.scalars import bind, expand
from splicepy.planner.binder.scope import Scope
from splicepy.planner.binder.write_targets import (
    Target,
    default_value,
    target_column,
    target_columns,
)
from splicepy.planner.expressions import Expr, Subquery, Var, constant
from splicepy.sql.syntax import changes as syntax
from splicepy.sql.syntax.queries import Default, Expression, Name

Cell: TypeAlias = Expr | None  # None for DEFAULT.


def bind_cells(items: Sequence[Expression], scope: Scope) -> list[Cell]:
    cells: list[Cell] = []
    for item in items:
        if isinstance(item, Default):
            cells.append(None)
        elif (fields := expand(item, scope)) is not None:
            cells += [value for _, value in fields]
        else:
            cells.append(bind(item, scope, lift=True))
    return cells


class InsertedColumns:
    """The leading columns of an INSERT's list, for which its rows have values."""

    def __init__(
        self, target: Target, node: syntax.Insert | syntax.MergeInsert, width: int, scope: Scope
    ) -> None:
        listed = target_columns(target.named, node.columns)
        if width > len(listed):
            raise SqlState.SYNTAX_ERROR.error("INSERT has more expressions than target columns")
        if width < len(node.columns):
            message = "INSERT has more target columns than expressions"
            raise SqlState.SYNTAX_ERROR.error(message, position=node.columns[width].position)
        self.columns = listed[:width]
        self._node, self._binding, self._defaults = node, scope.binding, target.defaults()
        self._stored = [target.stored_column(column, "insert") for column in self.columns]
        seen: set[int] = set()
        for column in self._stored:
            if column.id in seen:
                raise _assigned_twice(column)
            seen.add(column.id)

    def values(self, cells: Sequence[Cell]) -> tuple[Expr, ...]:
        return tuple(map(self._value, cells, self.columns, self._stored))

    def _value(self, cell: Cell, column: Column, stored: Column) -> Expr:
        if cell is None:
            return default_value(self._defaults[stored.id])
        value = assign(self._binding, cell, column)
        if stored.identity and self._node.overriding_user_value:
            return default_value(stored)
        if stored.generated:
            raise _not_insertable(stored, "a generated column")
        if stored.identity == "always" and not self._node.overriding_system_value:
            kind = "an identity column defined as GENERATED ALWAYS"
            raise _not_insertable(stored, kind, "Use OVERRIDING SYSTEM VALUE to override.")
        return value

    def whole_row(self, values: Sequence[Expr]) -> tuple[Expr, ...]:
        given = {column.id: value for column, value in zip(self._stored, values, strict=True)}
        return tuple(given.get(each) or default_value(c) for each, c in self._defaults.items())


class UpdatedRow(Struct, frozen=True):
    new: tuple[Expr, ...]
    columns: list[Column]  # Those of the named relation that are set.
    assigned: frozenset[int]  # The same among the receiver's.
    shared: dict[Var, Expr]  # What `new` reads, to be computed first.


def bind_assignments(
    items: Sequence[syntax.Assignment | syntax.RowAssignment], target: Target, scope: Scope
) -> UpdatedRow:
    scope.clause = "UPDATE"
    old = dict(zip([c.id for c in target.receiver.columns], target.row, strict=False))
    changes: dict[int, Expr] = {}
    in_part: set[int] = set()  # Assigned through subscripts, which may be done several times.
    columns: list[Column] = []
    shared: dict[Var, Expr] = {}

    def aim(name: Name, is_default: bool, is_part: bool = False) -> tuple[Column, int]:
        column = target_column(target.named, name)
        stored = target.stored_column(column, "update")
        if stored.id in changes and not (is_part and stored.id in in_part):
            raise _assigned_twice(stored)
        if not is_default and (stored.generated or stored.identity == "always"):
            message = f'column "{stored.name}" can only be updated to DEFAULT'
            raise SqlState.GENERATED_ALWAYS.error(message)
        columns.append(column)
        return column, stored.id

    for item in items:
        if isinstance(item, syntax.RowAssignment):
            query = scope.bind_query(item.query, scope)
            if len(query.values) != len(item.columns):
                message = "number of columns does not match number of values"
                raise SqlState.SYNTAX_ERROR.error(message, position=item.position)
            named = [target_column(target.named, name) for name in item.columns]
            pairs = zip(query.values, named, strict=True)
            row = make_row(scope.binding, [assign(scope.binding, *pair) for pair in pairs])
            var = Var("", type=row.type)
            shared[var] = Subquery("scalar", query.plan, type=row.type, operands=(row,))
            for place, name in enumerate(item.columns):
                changes[aim(name, False)[1]] = field_at(var, place)
        elif isinstance(item.value, Default):
            if item.subscripts:
                message = "cannot set an array element to DEFAULT"
                raise SqlState.FEATURE_NOT_SUPPORTED.error(message, position=item.column.position)
            column, stored_id = aim(item.column, True)
            changes[stored_id] = default_value(column)
        else:
            column, stored_id = aim(item.column, False, bool(item.subscripts))
            value = bind(item.value, scope, lift=True)
            if item.subscripts:
                in_part.add(stored_id)
                whole = changes.get(stored_id, old[stored_id])
                value = assign_subscripts(whole, column, item.subscripts, value, scope, bind)
            changes[stored_id] = assign(scope.binding, value, column)
    new = [
        constant(None, column.type) if column.generated else changes.get(column.id, old[column.id])
        for column in target.receiver.columns
    ]
    return UpdatedRow((*new, *target.row[len(new) :]), columns, frozenset(changes), shared)


def _assigned_twice(column: Column) -> Exception:
    return SqlState.SYNTAX_ERROR.error(f'multiple assignments to same column "{column.name}"')


def _not_insertable(column: Column, kind: str, hint: str | None = None) -> Exception:
    return SqlState.GENERATED_ALWAYS.error(
        f'cannot insert a non-DEFAULT value into column "{column.name}"',
        detail=f'Column "{column.name}" is {kind}.',
        hint=hint,
    )
