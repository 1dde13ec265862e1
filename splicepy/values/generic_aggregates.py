"""The aggregates that apply to whole families of types: array_agg, and min and max."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from functools import partial

from splicepy.errors import SqlState
from splicepy.values import shapes
from splicepy.values.failures import no_ordering
from splicepy.values.routines import (
    ANYARRAY,
    ANYENUM,
    ANYNONARRAY,
    AggregateFunction,
    Template,
    identity,
)
from splicepy.values.types import (
    OID,
    Row,
    SqlType,
    Value,
    array_bounds,
    array_of,
    comparison_key,
    is_comparable,
)

_State = list[Value] | None


def _collect(state: _State, value: Value) -> _State:
    if state is None:
        return [value]
    state.append(value)
    return state


def _collect_array(state: _State, array: Row | None) -> _State:
    if array is None:
        raise SqlState.NULL_VALUE_NOT_ALLOWED.error("cannot accumulate null arrays")
    if state is None and not array:
        raise shapes.subscript_error("cannot accumulate empty arrays")
    if state and array_bounds(state[0]) != array_bounds(array):
        raise shapes.subscript_error("cannot accumulate arrays of different dimensionality")
    return _collect(state, array)


def _join(first: _State, second: _State) -> _State:
    return [*(first or ()), *(second or ())] or None


def _listed(state: _State) -> Row | None:
    return None if state is None else shapes.checked_array(state, ((1, len(state)),))


def _stacked(state: _State) -> Row | None:
    return None if state is None else shapes.stack(state)


def _array_agg(types: tuple[SqlType, ...]) -> AggregateFunction:
    step, finish = (_collect_array, _stacked) if types[0].element else (_collect, _listed)
    result = array_of(types[0])
    return AggregateFunction("array_agg", types, result, None, step, _join, finish, strict=False)


def _extreme(
    name: str, beats: Callable[[Value, Value], bool], types: tuple[SqlType, ...]
) -> AggregateFunction:
    (type,) = types
    if not is_comparable(type):
        raise no_ordering(type.element or type)
    key = comparison_key(type) or identity

    def step(old: Value, new: Value) -> Value:
        return old if new is None or (old is not None and beats(key(old), key(new))) else new

    return AggregateFunction(name, types, type, None, step, step, can_fail=False)


def routines() -> Iterator[Template]:
    yield Template("array_agg", (ANYNONARRAY,), _array_agg)
    yield Template("array_agg", (ANYARRAY,), _array_agg)
    for name, beats in (("min", operator.lt), ("max", operator.gt)):
        for type in (ANYARRAY, ANYENUM, OID):
            yield Template(name, (type,), partial(_extreme, name, beats))
