"""Giving a bound expression the type that its place demands."""

from __future__ import annotations

import re
from collections.abc import Sequence

from msgspec.structs import replace

from splicepy.catalog.objects import WHOLE_OBJECT, Column
from splicepy.errors import Error, SqlState
from splicepy.planner.binder.context import Binding
from splicepy.planner.expressions import Call, Const, Expr, Param, call, constant
from splicepy.values.casts import common_type, find_cast, modifier_cast
from splicepy.values.lookup import resolve_function
from splicepy.values.routines import Coercion, Function
from splicepy.values.text import depends_on_environment, parser
from splicepy.values.types import (
    BOOLEAN,
    RECORD,
    REG_TYPES,
    TEXT,
    UNKNOWN,
    SqlType,
    Value,
    format_type,
    record_of,
)

_RELATIVE_TIME = re.compile("now|today|tomorrow|yesterday", re.IGNORECASE)


def try_cast(binding: Binding, value: Expr, target: SqlType, context: Coercion) -> Expr | None:
    """The value as `target`, with its length or precision applied; None if no cast exists."""
    if value.type == UNKNOWN and target != UNKNOWN:
        if isinstance(value, Const):
            value = constant(_read_literal(binding, value, value.value, target), target.base)
            if target in REG_TYPES and value.value in binding.catalog.objects:
                binding.uses.add((value.value, WHOLE_OBJECT))
        elif isinstance(value, Param):
            _note_inferred(binding, value, target)
    elif target.fields is not None and value.type != target and id(value) in binding.row_items:
        return _cast_items(binding, binding.row_items[id(value)][1], target, context)
    return convert(value, target, context)


def _cast_items(
    binding: Binding, items: Sequence[Expr], target: SqlType, context: Coercion
) -> Expr | None:
    """ROW(items) as the record type `target`, whose fields give untyped items their types."""
    types = [field_type for _, field_type in target.fields or ()]
    pairs = zip(items, types, strict=False)
    fields = [each for pair in pairs if (each := try_cast(binding, *pair, context)) is not None]
    return record(fields, target) if len(items) == len(types) == len(fields) else None


def record(fields: Sequence[Expr], record_type: SqlType) -> Expr:
    """A record of values that have its fields' types."""
    function = resolve_function("ROW", tuple([field.type.base for field in fields]))
    return Call(function, type=record_type, operands=tuple(fields))


def convert(value: Expr, target: SqlType, context: Coercion) -> Expr | None:
    """As `try_cast`, for a value that is no untyped literal."""
    if value.type == target:
        return value
    if value.type.oid == target.oid and (target.element or target) == RECORD:
        return value
    if value.type.base != target.base:
        function = find_cast(value.type.base, target.base, context)
        if function is None:
            return None
        value = call(function, value)
    if function := modifier_cast(target, context is Coercion.EXPLICIT):
        return replace(call(function, value), type=target)
    return value


def _read_literal(binding: Binding, node: Expr, text: str | None, target: SqlType) -> Value:
    if text is None:
        return None
    if depends_on_environment(target) and _RELATIVE_TIME.search(text):
        binding.reusable = False
    try:
        return parser(target.base if target.element else target)(text, binding.session)
    except Error as error:
        error.position = binding.positions.get(id(node))
        raise


def _note_inferred(binding: Binding, parameter: Param, target: SqlType) -> None:
    if parameter.index < len(binding.parameter_types):
        binding.inferred_types.setdefault(parameter.index, target.base)
    else:  # A lifted literal: report a bad one now, while its position is known.
        _read_literal(binding, parameter, binding.arguments[parameter.index], target)


def cast(binding: Binding, value: Expr, target: SqlType, context: Coercion, position: int) -> Expr:
    result = try_cast(binding, value, target, context)
    if result is None:
        message = f"cannot cast type {format_type(value.type.base)} to {format_type(target.base)}"
        raise SqlState.CANNOT_COERCE.error(message, position=position)
    return result


def pass_to(binding: Binding, values: Sequence[Expr], types: Sequence[SqlType]) -> tuple[Expr, ...]:
    """Cast the arguments of a call that has been resolved to these types."""
    return tuple(
        cast(binding, value, target, Coercion.EXPLICIT, 0)
        for value, target in zip(values, types, strict=True)
    )


def apply(binding: Binding, function: Function, values: Sequence[Expr]) -> Expr:
    return call(function, *pass_to(binding, values, function.arguments))


def require(binding: Binding, value: Expr, target: SqlType, construct: str) -> Expr:
    result = try_cast(binding, value, target, Coercion.ASSIGNMENT)
    if result is None:
        raise SqlState.DATATYPE_MISMATCH.error(
            f"argument of {construct} must be type {format_type(target)},"
            f" not type {format_type(value.type.base)}",
            position=binding.positions.get(id(value)),
        )
    return result


def as_condition(binding: Binding, value: Expr, construct: str) -> Expr:
    return require(binding, value, BOOLEAN, construct)


def assign(binding: Binding, value: Expr, column: Column, what: str = "expression") -> Expr:
    result = try_cast(binding, value, column.type, Coercion.ASSIGNMENT)
    if result is None:
        raise SqlState.DATATYPE_MISMATCH.error(
            f'column "{column.name}" is of type {format_type(column.type.base)}'
            f" but {what} is of type {format_type(value.type.base)}",
            hint="You will need to rewrite or cast the expression.",
            position=binding.positions.get(id(value)),
        )
    return result


def unify(binding: Binding, values: Sequence[Expr], construct: str) -> tuple[SqlType, list[Expr]]:
    """Bring the values to their common type."""
    target = _common_row_type(binding, values, construct)
    target = target or common_type([value.type for value in values], construct)
    results = []
    for value in values:
        result = try_cast(binding, value, target, Coercion.IMPLICIT)
        if result is None:
            source, wanted = format_type(value.type.base), format_type(target.base)
            message = f"{construct} could not convert type {source} to {wanted}"
            raise SqlState.CANNOT_COERCE.error(message, position=binding.positions.get(id(value)))
        results.append(result)
    return target, results


def _common_row_type(binding: Binding, values: Sequence[Expr], construct: str) -> SqlType | None:
    """For row constructors, of which a bare NULL in one takes its type from the others."""
    rows = [binding.row_items[id(value)][1] for value in values if id(value) in binding.row_items]
    if len(rows) < 2 or len(rows) < len(values) or len(set(map(len, rows))) > 1:
        return None
    null = constant(None, UNKNOWN)
    typed = [[(v if v == null else settle(binding, v)).type for v in row] for row in rows]
    try:
        types = [common_type(column, construct) for column in zip(*typed, strict=True)]
    except Error:
        return None
    return record_of((f"f{place}", each) for place, each in enumerate(types, 1))


def settle(binding: Binding, value: Expr) -> Expr:
    """Make text of a value that nothing gave a type."""
    return cast(binding, value, TEXT, Coercion.IMPLICIT, 0) if value.type == UNKNOWN else value
