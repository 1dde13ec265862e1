"""Functions that SQL spells as syntax, made for whichever type they are used on."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from splicepy.values.routines import Function
from splicepy.values.types import BOOLEAN, SqlType, Value, comparison_key

SPECIAL_FUNCTIONS = frozenset({"is distinct from", "greatest", "least"})


@cache
def special_function(name: str, arguments: tuple[SqlType, ...]) -> Function:
    """All the arguments compare as one type."""
    key = comparison_key(arguments[0])
    if name == "is distinct from":
        inline = None if key else "{0} != {1}"
        test = _distinct(key or (lambda value: value))
        return Function(name, arguments, BOOLEAN, test, False, can_fail=False, inline=inline)
    choose = max if name == "greatest" else min

    def extreme(*values: Value) -> Value:
        return choose((value for value in values if value is not None), key=key, default=None)

    return Function(name, arguments, arguments[0], extreme, strict=False, can_fail=False)


def _distinct(key: Callable[[Value], Value]) -> Callable[[Value, Value], bool]:
    def distinct(left: Value, right: Value) -> bool:
        if left is None or right is None:
            return left is not right
        return bool(key(left) != key(right))

    return distinct
