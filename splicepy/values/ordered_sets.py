"""Aggregates called WITHIN GROUP: percentiles, mode, and the rank that a row would have.

The state is None or the group's own list of values, in the order of WITHIN GROUP.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby

from splicepy.errors import SqlState
from splicepy.values import floats, intervals
from splicepy.values.routines import ANY, ANYELEMENT, AggregateFunction, Template
from splicepy.values.types import (
    BIGINT,
    DOUBLE,
    INTERVAL,
    Row,
    SqlType,
    Value,
    array_bounds,
    array_of,
    comparison_key,
    make_array,
)

_State = list[Value] | None
_Pick = Callable[[list[Value], float], Value]
_FRACTIONS = array_of(DOUBLE)


def _collect(state: _State, value: Value) -> list[Value]:
    if state is None:
        return [value]
    state.append(value)
    return state


def _merge(first: _State, second: _State) -> _State:
    return [*(first or ()), *(second or ())] or None


def _discrete(values: list[Value], fraction: float) -> Value:
    return values[max(math.ceil(fraction * len(values)) - 1, 0)]


def _continuous(values: list[Value], fraction: float) -> Value:
    place = fraction * (len(values) - 1)
    low, high, share = values[math.floor(place)], values[math.ceil(place)], place % 1
    if not share:
        return low
    if isinstance(low, float):
        return floats.canonical(low + share * (high - low))
    return intervals.add(intervals.multiply(intervals.subtract(high, low), share), low)


def _at_fraction(pick: _Pick, state: _State, fraction: float | None) -> Value:
    if fraction is None:
        return None
    if not 0 <= fraction <= 1:
        spelled = f"{fraction:g}".replace("inf", "Infinity").replace("nan", "NaN")
        raise SqlState.NUMERIC_VALUE_OUT_OF_RANGE.error(
            f"percentile value {spelled} is not between 0 and 1"
        )
    return pick(state, fraction) if state else None


def _at_fractions(pick: _Pick, state: _State, fractions: Row | None) -> Row | None:
    if not state or fractions is None:
        return None
    picked = (_at_fraction(pick, state, fraction) for fraction in fractions)
    return make_array(picked, array_bounds(fractions))


def _percentile(name: str, pick: _Pick, types: tuple[SqlType, ...]) -> AggregateFunction:
    several = types[0] == _FRACTIONS
    finish = partial(_at_fractions if several else _at_fraction, pick)
    result = array_of(types[1]) if several else types[1]
    return AggregateFunction(name, types, result, None, _collect, _merge, finish, direct=1)


def _mode(types: tuple[SqlType, ...]) -> AggregateFunction:
    key = comparison_key(types[0])

    def finish(state: _State) -> Value:
        return max((list(run) for _, run in groupby(state, key)), key=len)[0] if state else None

    return AggregateFunction("mode", types, types[0], None, _collect, _merge, finish, direct=0)


def _hypothetical(name: str, types: tuple[SqlType, ...]) -> AggregateFunction:
    def finish(state: _State, sort_key: Callable[[Row], Value], *row: Value) -> float:
        keys, own = [sort_key(each) for each in state or ()], sort_key(row)
        if name == "cume_dist":
            return (1 + sum(not own < key for key in keys)) / (len(keys) + 1)
        before = [key for key in keys if key < own]
        if name == "percent_rank":
            return len(before) / len(keys) if keys else 0.0
        return 1 + (len(before) if name == "rank" else sum(1 for _ in groupby(before)))

    return AggregateFunction(
        name,
        types,
        BIGINT if name in ("rank", "dense_rank") else DOUBLE,
        None,
        lambda state, *row: _collect(state, row),
        _merge,
        finish,
        can_fail=False,
        strict=False,
        direct=len(types) // 2,
        hypothetical=True,
    )


def routines() -> Iterator[AggregateFunction | Template]:
    for fraction in (DOUBLE, _FRACTIONS):
        for type in (DOUBLE, INTERVAL):
            yield _percentile("percentile_cont", _continuous, (fraction, type))
        discrete = partial(_percentile, "percentile_disc", _discrete)
        yield Template("percentile_disc", (fraction, ANYELEMENT), discrete)
    yield Template("mode", (ANYELEMENT,), _mode)
    for name in ("rank", "dense_rank", "percent_rank", "cume_dist"):
        yield Template(name, (ANY,), partial(_hypothetical, name), variadic=True)
