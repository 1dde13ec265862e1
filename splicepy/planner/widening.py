"""Bounds on a date or timestamp that is compared as a wider type, so that its index can serve."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from splicepy.planner.expressions import Call, Expr, call, comparisons
from splicepy.values.casts import find_cast
from splicepy.values.lookup import resolve_function
from splicepy.values.routines import Coercion
from splicepy.values.types import DATE, TIMESTAMP, TIMESTAMPTZ

_SIDES = {">": [">="], ">=": [">="], "<": ["<="], "<=": ["<="], "=": [">=", "<="]}


def implied_bounds(key: Expr, conditions: Sequence[Expr]) -> Iterator[tuple[str, Expr, Expr]]:
    """Each (operator, value, condition) where the condition implies `key operator value`."""
    for condition in conditions if key.type.base in (DATE, TIMESTAMP) else ():
        for side, operator, value in comparisons(condition):
            if not isinstance(side, Call) or side.operands != (key,):
                continue
            if side.function is find_cast(key.type, side.type, Coercion.IMPLICIT):
                for bound in _SIDES.get(operator, ()):
                    yield bound, _narrowed(value, key, is_lower=bound == ">="), condition


def _narrowed(value: Expr, key: Expr, is_lower: bool) -> Expr:
    if value.type.base == TIMESTAMPTZ:
        value = call(resolve_function("EARLIEST" if is_lower else "LATEST", (TIMESTAMPTZ,)), value)
    to_date = find_cast(TIMESTAMP, DATE, Coercion.ASSIGNMENT)
    assert to_date is not None
    return call(to_date, value) if key.type == DATE else value
