"""json_agg and its relatives. A state is None, or the group's own list of SQL values."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from splicepy.errors import SqlState
from splicepy.values.json.documents import join_object, quote, shallow
from splicepy.values.json.encoding import encoder, is_structured, key_writer
from splicepy.values.routines import ANY, ANYELEMENT, AggregateFunction, Environment, Template
from splicepy.values.types import JSON, JSONB, SqlType, Value

_State = list[Value] | None


def _step(state: _State, *values: Value) -> list[Value]:
    if state is None:
        state = []
    state += values
    return state


def _merge(first: _State, second: _State) -> _State:
    return [*(first or ()), *(second or ())] or None


def _collecting(
    name: str,
    types: tuple[SqlType, ...],
    target: SqlType,
    write: Callable[[Environment, list[Value]], str],
) -> AggregateFunction:
    def finish(environment: Environment, state: _State) -> str | None:
        return None if state is None else write(environment, state)

    return AggregateFunction(
        name, types, target, None, _step, _merge, finish, strict=False, needs_environment=True
    )


def _array_agg(target: SqlType, types: tuple[SqlType, ...]) -> AggregateFunction:
    encode = encoder(types[0], target)
    separator = ", \n " if target is JSON and is_structured(types[0]) else ", "

    def write(environment: Environment, values: list[Value]) -> str:
        parts = ["[", encode(values[0], environment)]
        for value in values[1:]:
            parts += (", " if value is None else separator, encode(value, environment))
        return shallow("".join([*parts, "]"]))

    return _collecting(f"{target.name}_agg", types, target, write)


def _object_agg(target: SqlType, types: tuple[SqlType, ...]) -> AggregateFunction:
    spell, encode = key_writer(types[0]), encoder(types[1], target)

    def write(environment: Environment, values: list[Value]) -> str:
        pairs = []
        for key, value in zip(values[::2], values[1::2], strict=True):
            if key is None:
                raise SqlState.INVALID_PARAMETER_VALUE.error("field name must not be null")
            pairs.append((spell(key, environment), encode(value, environment)))
        if target is JSONB:
            return join_object(dict(pairs))
        return shallow(f"{{ {', '.join([f'{quote(key)} : {value}' for key, value in pairs])} }}")

    return _collecting(f"{target.name}_object_agg", types, target, write)


def routines() -> Iterator[Template]:
    for type in (JSON, JSONB):
        yield Template(f"{type.name}_agg", (ANYELEMENT,), partial(_array_agg, type))
        yield Template(f"{type.name}_object_agg", (ANY, ANY), partial(_object_agg, type))
