"""Making arrays and records, and reading and replacing their parts."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from splicepy.catalog.objects import Column
from splicepy.errors import SqlState
from splicepy.planner.binder.arguments import Bind
from splicepy.planner.binder.coercion import apply, cast, try_cast, unify
from splicepy.planner.binder.context import Binding
from splicepy.planner.binder.scope import Scope
from splicepy.planner.expressions import Expr, call, constant
from splicepy.sql.syntax import queries as syntax
from splicepy.values import shapes
from splicepy.values.lookup import resolve_function
from splicepy.values.routines import Coercion
from splicepy.values.types import (
    INTEGER,
    JSONB,
    NAME,
    RECORD,
    VECTOR_TYPES,
    SqlType,
    array_of,
    format_type,
)

_Subscripts = Sequence[syntax.Expression | syntax.Slice]


def applied(binding: Binding, name: str, values: Sequence[Expr]) -> Expr:
    return apply(binding, resolve_function(name, tuple([v.type.base for v in values])), values)


def bind_array(
    node: syntax.ArrayConstructor, scope: Scope, bind: Bind, target: SqlType | None = None
) -> Expr:
    """Directly under a cast to the array type `target`, each element is cast instead."""
    binding = scope.binding
    items = [
        bind_array(item, scope, bind, target)
        if isinstance(item, syntax.ArrayConstructor)
        else bind(item, scope)
        for item in node.items
    ]
    if target is not None and target.element is not None:
        if not items:
            return constant((), target)
        wanted = target if any(item.type.element for item in items) else target.element
        items = [cast(binding, item, wanted, Coercion.EXPLICIT, node.position) for item in items]
    elif items:
        _, items = unify(binding, items, "ARRAY")
    else:
        raise SqlState.INDETERMINATE_DATATYPE.error(
            "cannot determine type of empty array",
            hint="Explicitly cast to the desired type, for example ARRAY[]::integer[].",
            position=node.position,
        )
    array = applied(binding, "ARRAY", items)
    is_uniform = all(item.type == items[0].type for item in items)
    return replace(array, type=array_of(items[0].type)) if is_uniform else array


def make_row(binding: Binding, items: Sequence[Expr]) -> Expr:
    row = applied(binding, "ROW", items)
    binding.row_items[id(row)] = row, items
    return row


def field_names(record: Expr) -> list[str]:
    """For `(record).*`."""
    if record.type.fields is not None:
        return [name for name, _ in record.type.fields]
    if record.type == RECORD:
        raise SqlState.WRONG_OBJECT_TYPE.error("record type has not been registered")
    raise SqlState.WRONG_OBJECT_TYPE.error(f"type {format_type(record.type)} is not composite")


def field_at(record: Expr, place: int) -> Expr:
    return call(resolve_function(f"FIELD {place}", (record.type,)), record)


def field_named(record: Expr, name: str) -> Expr:
    shown = format_type(record.type.base)
    if record.type.oid != RECORD.oid:
        raise SqlState.WRONG_OBJECT_TYPE.error(
            f"column notation .{name} applied to type {shown}, which is not a composite type"
        )
    names = [label for label, _ in record.type.fields or ()]
    if name in names:
        return field_at(record, names.index(name))
    if record.type.name == RECORD.name:
        message = f'could not identify column "{name}" in record data type'
    else:
        message = f'column "{name}" not found in data type {shown}'
    raise SqlState.UNDEFINED_COLUMN.error(message)


def bind_subscript(node: syntax.Subscript, scope: Scope, bind: Bind) -> Expr:
    container = bind(node.operand, scope)
    if container.type == NAME and len(node.subscripts) == 1 and not _slices(node.subscripts):
        place = _places(array_of(NAME), node.subscripts, scope, bind)
        return applied(scope.binding, "NAME_SUBSCRIPT", [container, *place])
    places = _places(container.type, node.subscripts, scope, bind)
    if container.type == JSONB:
        return applied(scope.binding, "jsonb_subscript", [container, *places])
    if _slices(node.subscripts):
        part = applied(scope.binding, "SLICE", [container, *places])
        return part if container.type in VECTOR_TYPES else replace(part, type=container.type)
    element = applied(scope.binding, "SUBSCRIPT", [container, *places])
    return replace(element, type=container.type.element)


def assign_subscripts(
    old: Expr, column: Column, subscripts: _Subscripts, value: Expr, scope: Scope, bind: Bind
) -> Expr:
    """The column's value after `SET column[subscripts] = value`."""
    binding, places = scope.binding, _places(column.type, subscripts, scope, bind)
    if column.type.element is None:
        name, wanted = "jsonb_subscript_assign", JSONB
    elif _slices(subscripts):
        name, wanted = "SET_SLICE", column.type
    else:
        name, wanted = "SET_ELEMENT", column.type.element
    part = try_cast(binding, value, wanted, Coercion.ASSIGNMENT)
    if part is None:
        raise SqlState.DATATYPE_MISMATCH.error(
            f'subscripted assignment to "{column.name}" requires type {format_type(wanted.base)}'
            f" but expression is of type {format_type(value.type.base)}",
            hint="You will need to rewrite or cast the expression.",
            position=binding.positions.get(id(value)),
        )
    return replace(applied(binding, name, [old, part, *places]), type=column.type)


def _slices(subscripts: _Subscripts) -> bool:
    return any(isinstance(subscript, syntax.Slice) for subscript in subscripts)


def _places(container: SqlType, subscripts: _Subscripts, scope: Scope, bind: Bind) -> list[Expr]:
    """A value for each subscript; two for each if any is a slice, where `n` means `1:n`."""
    mismatch = SqlState.DATATYPE_MISMATCH.error
    if container == JSONB:
        if _slices(subscripts):
            raise mismatch("jsonb subscript does not support slices")
        return [bind(each, scope) for each in subscripts if not isinstance(each, syntax.Slice)]
    if container.element is None:
        shown = format_type(container.base)
        raise mismatch(f"cannot subscript type {shown} because it does not support subscripting")

    def index(node: syntax.Expression | None, omitted: int = 1) -> Expr:
        value = constant(omitted, INTEGER) if node is None else bind(node, scope)
        result = try_cast(scope.binding, value, INTEGER, Coercion.ASSIGNMENT)
        if result is None:
            position = scope.binding.positions.get(id(value))
            raise mismatch("array subscript must have type integer", position=position)
        return result

    places, has_slices = [], _slices(subscripts)
    for each in subscripts:
        if isinstance(each, syntax.Slice):
            places += [index(each.lower, shapes.NO_LOWER), index(each.upper, shapes.NO_UPPER)]
        else:
            places += [index(None), index(each)] if has_slices else [index(each)]
    return places
