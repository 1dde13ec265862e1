"""Counts, sums, averages, extremes and string_agg. `finish` never changes a state."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

from splicepy.values import floats, intervals, numerics
from splicepy.values import types as t
from splicepy.values.routines import ANY, AggregateFunction, Template
from splicepy.values.types import SqlType, Value, comparison_key

_Combine = Callable[[Value, Value], Value]
_add_exactly = numerics.EXACT.add
# No numeric is a negative zero, and no sum with one is, so it can stand for "no rows" and the
# step can be the bare addition.
_EMPTY_SUM = Decimal("-0")
_ORDERED = (*t.INTEGER_TYPES, t.NUMERIC, t.REAL, t.DOUBLE, t.TEXT, t.CHAR)
_TEMPORAL = (t.DATE, t.TIME, t.TIMETZ, t.TIMESTAMP, t.TIMESTAMPTZ, t.INTERVAL)


def _count(arguments: tuple[SqlType, ...]) -> AggregateFunction:
    return AggregateFunction(
        "count",
        arguments,
        t.BIGINT,
        0,
        lambda count, value=None: count + 1,
        operator.add,
        inline="{0} + 1",
        can_fail=False,
    )


def _fold(
    name: str,
    type: SqlType,
    result: SqlType,
    combine: _Combine,
    expression: str | None = None,
    finish: Callable[[Any], Value] | None = None,
    can_fail: bool = False,
) -> AggregateFunction:
    """An aggregate whose state is None, then the first value, then what `combine` gives."""

    def step(state: Value, value: Value) -> Value:
        return value if state is None else combine(state, value)

    def merge(first: Value, second: Value) -> Value:
        return first if second is None else step(first, second)

    inline = expression and f"{{1}} if {{0}} is None else {expression}"
    return AggregateFunction(name, (type,), result, None, step, merge, finish, inline, can_fail)


def _extreme(name: str, type: SqlType, symbol: str) -> AggregateFunction:
    beats = operator.lt if symbol == "<" else operator.gt
    key = comparison_key(type)
    # Equal values can differ (1.0 and 1.00). PostgreSQL keeps the last, but the first character.
    if key is None:
        expression = f"({{0}} if {{0}} {symbol} {{1}} else {{1}})"
        return _fold(name, type, type, lambda old, new: old if beats(old, new) else new, expression)
    if type == t.CHAR:
        return _fold(name, type, type, lambda old, new: new if beats(key(new), key(old)) else old)
    return _fold(name, type, type, lambda old, new: old if beats(key(old), key(new)) else new)


def _finish_numeric_sum(total: Decimal) -> Decimal | None:
    return None if not total and total.is_signed() else numerics.canonical(total)


def _sums() -> Iterator[AggregateFunction]:
    def widen(total: int | None) -> Decimal | None:
        return None if total is None else Decimal(total)

    for type in (t.SMALLINT, t.INTEGER):
        yield _fold("sum", type, t.BIGINT, operator.add, "{0} + {1}")
    yield _fold("sum", t.BIGINT, t.NUMERIC, operator.add, "{0} + {1}", widen)
    yield AggregateFunction(
        "sum", (t.NUMERIC,), t.NUMERIC, _EMPTY_SUM, _add_exactly, _add_exactly, _finish_numeric_sum
    )
    yield _fold("sum", t.REAL, t.REAL, floats.in_single_precision(floats.add), can_fail=True)
    yield _fold("sum", t.DOUBLE, t.DOUBLE, floats.add, can_fail=True)
    yield _fold("sum", t.INTERVAL, t.INTERVAL, intervals.add, can_fail=True)


def _average(
    type: SqlType,
    result: SqlType,
    zero: Value,
    add: _Combine,
    divide: Callable[[Value, int], Value],
) -> AggregateFunction:
    is_integer = type in t.INTEGER_TYPES
    return AggregateFunction(
        "avg",
        (type,),
        result,
        (0, zero),
        lambda state, value: (state[0] + 1, add(state[1], value)),
        lambda first, second: (first[0] + second[0], add(first[1], second[1])),
        lambda state: divide(state[1], state[0]) if state[0] else None,
        inline="({0}[0] + 1, {0}[1] + {1})" if is_integer else None,
        can_fail=not is_integer,
    )


def _averages() -> Iterator[AggregateFunction]:
    def divide(total: int | Decimal, count: int) -> Decimal:
        return numerics.divide(numerics.canonical(Decimal(total)), Decimal(count))

    for type in t.INTEGER_TYPES:
        yield _average(type, t.NUMERIC, 0, operator.add, divide)
    yield _average(t.NUMERIC, t.NUMERIC, numerics.ZERO, _add_exactly, divide)
    for type in (t.REAL, t.DOUBLE):
        yield _average(type, t.DOUBLE, 0.0, floats.add, lambda sum, n: floats.canonical(sum / n))
    yield _average(t.INTERVAL, t.INTERVAL, (0, 0, 0), intervals.add, intervals.divide)


def _string_agg(type: SqlType, empty: Any) -> AggregateFunction:
    """The state is None, or the group's own list of separators and values, in turn."""

    def step(state: list[Value] | None, value: Value, separator: Value) -> list[Value]:
        if state is None:
            state = []
        state += (separator or empty, value)
        return state

    def merge(first: list[Value] | None, second: list[Value] | None) -> list[Value] | None:
        return [*(first or ()), *(second or ())] or None

    def finish(state: list[Value] | None) -> Value:
        return None if state is None else empty.join(state[1:])

    return AggregateFunction(
        "string_agg", (type, type), type, None, step, merge, finish, can_fail=False
    )


def routines() -> Iterator[AggregateFunction | Template]:
    yield _count(())
    yield Template("count", (ANY,), _count)
    yield from _sums()
    yield from _averages()
    for type in (*_ORDERED, *_TEMPORAL):
        yield _extreme("min", type, "<")
        yield _extreme("max", type, ">")
    for name in ("bool_and", "every"):
        yield _fold(name, t.BOOLEAN, t.BOOLEAN, operator.and_, "{0} & {1}")
    yield _fold("bool_or", t.BOOLEAN, t.BOOLEAN, operator.or_, "{0} | {1}")
    for type in t.INTEGER_TYPES:
        yield _fold("bit_and", type, type, operator.and_, "{0} & {1}")
        yield _fold("bit_or", type, type, operator.or_, "{0} | {1}")
        yield _fold("bit_xor", type, type, operator.xor, "{0} ^ {1}")
    yield _string_agg(t.TEXT, "")
    yield _string_agg(t.BYTEA, b"")
