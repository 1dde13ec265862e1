"""The table functions that take an array apart."""

from __future__ import annotations

from collections.abc import Iterator

from splicepy.values.routines import ANYARRAY, TableFunction, Template
from splicepy.values.types import BOOLEAN, INTEGER, Row, SqlType, array_bounds


def _unnest(types: tuple[SqlType, ...]) -> TableFunction:
    element = types[0].element
    assert element is not None
    if element.fields is None:
        return TableFunction("unnest", types, element, iter)
    nulls = (None,) * len(element.fields)
    return TableFunction("unnest", types, element, lambda array: (row or nulls for row in array))


def _subscripts(array: Row, dimension: int, reverse: bool = False) -> Iterator[int]:
    bounds = array_bounds(array)
    lower, length = bounds[dimension - 1] if 1 <= dimension <= len(bounds) else (1, 0)
    subscripts = range(lower, lower + length)
    return reversed(subscripts) if reverse else iter(subscripts)


def _generate_subscripts(types: tuple[SqlType, ...]) -> TableFunction:
    return TableFunction("generate_subscripts", types, INTEGER, _subscripts)


def routines() -> Iterator[Template]:
    yield Template("unnest", (ANYARRAY,), _unnest)
    yield Template("generate_subscripts", (ANYARRAY, INTEGER), _generate_subscripts)
    yield Template("generate_subscripts", (ANYARRAY, INTEGER, BOOLEAN), _generate_subscripts)
