"""Functions that SQL spells as syntax, made for whichever type they are used on."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial

from splicepy.values.routines import Environment, Function, contextual
from splicepy.values.types import BOOLEAN, REGTYPE, Row, SqlType, Value, comparison_key

SPECIAL_FUNCTIONS = frozenset(
    {"is distinct from", "greatest", "least", "is null", "is not null", "pg_typeof"}
)


@cache
def special_function(name: str, arguments: tuple[SqlType, ...]) -> Function:
    """Arguments that are compared have one type. The NULL tests are of a record's fields."""
    if name == "pg_typeof":
        return contextual(name, arguments, REGTYPE, partial(_type_oid, arguments[0]), strict=False)
    if name in ("is null", "is not null"):
        tested = _all_null if name == "is null" else _none_null
        return Function(name, arguments, BOOLEAN, tested, strict=False, can_fail=False)
    key = comparison_key(arguments[0])
    if name == "is distinct from":
        inline = None if key else "{0} != {1}"
        test = _distinct(key or (lambda value: value))
        return Function(name, arguments, BOOLEAN, test, False, can_fail=False, inline=inline)
    choose = max if name == "greatest" else min

    def extreme(*values: Value) -> Value:
        return choose((value for value in values if value is not None), key=key, default=None)

    return Function(name, arguments, arguments[0], extreme, strict=False, can_fail=False)


def _type_oid(type: SqlType, environment: Environment, value: Value) -> Value:
    is_row = (type.element or type).fields is not None  # Only the catalog knows a table's type.
    return environment.introspect("pg_typeof", type) if is_row else type.oid


def _all_null(record: Row | None) -> bool:
    return record is None or all(field is None for field in record)


def _none_null(record: Row | None) -> bool:
    return record is not None and all(field is not None for field in record)


def _distinct(key: Callable[[Value], Value]) -> Callable[[Value, Value], bool]:
    def distinct(left: Value, right: Value) -> bool:
        if left is None or right is None:
            return left is not right
        return bool(key(left) != key(right))

    return distinct
