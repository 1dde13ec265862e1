"""Joining values of any types into text: concat, concat_ws, and || with one text operand."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from splicepy.values.casts import text_cast
from splicepy.values.routines import (
    ANY,
    ANYNONARRAY,
    Environment,
    Function,
    Template,
    Volatility,
    contextual,
    infallible,
)
from splicepy.values.text import formatter, has_fixed_text
from splicepy.values.types import TEXT, SqlType, Value


def _joining(name: str, types: tuple[SqlType, ...], call: Callable[..., str | None]) -> Function:
    volatility = Volatility.IMMUTABLE if all(map(has_fixed_text, types)) else Volatility.STABLE
    return contextual(name, types, TEXT, call, volatility, strict=name == "||", can_fail=False)


def _joiner(types: tuple[SqlType, ...]) -> Callable[..., str | None]:
    formatters = [formatter(type) for type in types]

    def join(environment: Environment, separator: str | None, *values: Value) -> str | None:
        if separator is None:
            return None
        pairs = zip(formatters, values, strict=True)
        return separator.join(
            [write(value, environment) for write, value in pairs if value is not None]
        )

    return join


def _concat(types: tuple[SqlType, ...]) -> Function:
    join = _joiner(types)
    return _joining("concat", types, lambda environment, *values: join(environment, "", *values))


def _concat_ws(types: tuple[SqlType, ...]) -> Function:
    return _joining("concat_ws", types, _joiner(types[1:]))


def _operator(types: tuple[SqlType, ...]) -> Function:
    first, second = map(text_cast, types)

    def join(environment: Any, left: Value, right: Value) -> str:
        return first(left, environment) + second(right, environment)

    if all(map(has_fixed_text, types)):
        return infallible("||", types, TEXT, partial(join, None))
    return _joining("||", types, join)


def routines() -> Iterator[Template]:
    yield Template("concat", (ANY,), _concat, variadic=True)
    yield Template("concat_ws", (TEXT, ANY), _concat_ws, variadic=True)
    yield Template("||", (TEXT, ANYNONARRAY), _operator)
    yield Template("||", (ANYNONARRAY, TEXT), _operator)
