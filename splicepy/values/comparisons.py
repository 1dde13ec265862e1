"""The six comparison operators of every type."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from itertools import product

from splicepy.values import types as t
from splicepy.values.routines import Function
from splicepy.values.types import Value, comparison_key

_Compare = Callable[[Value, Value], bool]
_OPERATORS: tuple[tuple[str, str, _Compare], ...] = (
    ("=", "==", operator.eq),
    ("<>", "!=", operator.ne),
    ("<", "<", operator.lt),
    ("<=", "<=", operator.le),
    (">", ">", operator.gt),
    (">=", ">=", operator.ge),
)
_ALONE = (t.BOOLEAN, t.NUMERIC, t.TEXT, t.CHAR, t.BYTEA, t.UUID)
_TEMPORAL = (t.DATE, t.TIME, t.TIMESTAMP, t.TIMESTAMPTZ, t.INTERVAL)


def _by_key(compare: _Compare, key: Callable[[Value], Value]) -> _Compare:
    return lambda left, right: compare(key(left), key(right))


def routines() -> Iterator[Function]:
    for operands in (
        *product(t.INTEGER_TYPES, repeat=2),
        *product((t.REAL, t.DOUBLE), repeat=2),
        *((type, type) for type in (*_ALONE, *_TEMPORAL)),
    ):
        key = comparison_key(operands[0])
        for symbol, python, compare in _OPERATORS:
            yield Function(
                symbol,
                operands,
                t.BOOLEAN,
                _by_key(compare, key) if key else compare,
                can_fail=False,
                inline=None if key else f"{{0}} {python} {{1}}",
                comparison=symbol,
            )
