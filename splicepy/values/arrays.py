"""The functions and operators of arrays.

Those with names in capitals stand for syntax, such as ARRAY[...] and a[i].
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from itertools import repeat
from typing import Any

from splicepy.errors import SqlState, unsupported
from splicepy.values import shapes
from splicepy.values.failures import no_equality, number_out_of_range
from splicepy.values.routines import (
    ANY,
    ANYARRAY,
    ANYCOMPATIBLE,
    ANYCOMPATIBLEARRAY,
    ANYELEMENT,
    Environment,
    Function,
    Template,
    Volatility,
    contextual,
    identity,
)
from splicepy.values.text import formatter, has_fixed_text
from splicepy.values.types import (
    BOOLEAN,
    INTEGER,
    TEXT,
    Row,
    SqlType,
    Value,
    array_bounds,
    array_of,
    comparison_key,
    is_comparable,
    make_array,
)

_Types = tuple[SqlType, ...]
_Key = Callable[[Value], Value]
_INTEGERS = array_of(INTEGER)
_null_not_allowed = SqlState.NULL_VALUE_NOT_ALLOWED.error


def _element_type(array: SqlType) -> SqlType:
    assert array.element is not None
    return array.element


def _generic(
    name: str,
    arguments: _Types,
    result: SqlType | int,
    call: Callable[..., Value],
    keyed: bool = False,
    **properties: Any,
) -> Template:
    """`result` may be the place of the argument whose type it is.

    A `keyed` call first takes a function that gives what to compare in place of an element.
    """

    def instantiate(types: _Types) -> Function:
        bound = partial(call, _equality_key(_element_type(types[0]))) if keyed else call
        type = types[result] if isinstance(result, int) else result
        return Function(name, types, type, bound, **properties)

    return Template(name, arguments, instantiate)


def _equality_key(type: SqlType) -> _Key:
    if not is_comparable(type):
        raise no_equality(type)
    key = comparison_key(type)
    return identity if key is None else lambda value: None if value is None else key(value)


def _bound(pick: Callable[[int, int], int], array: Row, dimension: int) -> int | None:
    bounds = array_bounds(array)
    return pick(*bounds[dimension - 1]) if 1 <= dimension <= len(bounds) else None


def _measures() -> Iterator[Template]:
    nullable: dict[str, Any] = {"returns_null": True, "can_fail": False}
    for name, pick in (
        ("array_lower", lambda lower, length: lower),
        ("array_upper", lambda lower, length: lower + length - 1),
        ("array_length", lambda lower, length: length),
    ):
        yield _generic(name, (ANYARRAY, INTEGER), INTEGER, partial(_bound, pick), **nullable)
    for name, result, measure in (
        ("array_ndims", INTEGER, lambda array: len(array_bounds(array)) or None),
        ("array_dims", TEXT, lambda array: shapes.format_bounds(array_bounds(array)) or None),
    ):
        yield _generic(name, (ANYARRAY,), result, measure, **nullable)
    yield _generic("cardinality", (ANYARRAY,), INTEGER, len, can_fail=False)


def _extended(array: Row, elements: Row) -> Row:
    bounds = array_bounds(array) or ((1, 0),)
    if len(bounds) > 1:
        raise SqlState.DATA_EXCEPTION.error("argument must be empty or one-dimensional array")
    return shapes.checked_array(elements, ((bounds[0][0], len(elements)),))


def _append(array: Row | None, value: Value) -> Row:
    return _extended(array or (), (*(array or ()), value))


def _prepend(value: Value, array: Row | None) -> Row:
    if array and array_bounds(array)[0][0] == shapes.NO_LOWER:
        raise number_out_of_range("integer")
    return _extended(array or (), (value, *(array or ())))


def _lower_of_list(array: Row, action: str) -> int:
    bounds = array_bounds(array)
    if len(bounds) > 1:
        raise SqlState.FEATURE_NOT_SUPPORTED.error(
            f"{action} multidimensional arrays is not supported"
        )
    return bounds[0][0] if bounds else 1


def _matches(key: _Key, array: Row, value: Value) -> Iterator[int]:
    wanted, lower = key(value), _lower_of_list(array, "searching for elements in")
    return (place for place, each in enumerate(array, lower) if key(each) == wanted)


def _position(key: _Key, array: Row | None, value: Value, start: int | None = -(2**31)) -> Value:
    if not array:
        return None
    places = _matches(key, array, value)
    if start is None:
        if value is None and None not in array:
            return None
        raise _null_not_allowed("initial position must not be null")
    return next((place for place in places if place >= start), None)


def _positions(key: _Key, array: Row | None, value: Value) -> Row | None:
    return None if array is None else tuple(_matches(key, array, value))


def _remove(key: _Key, array: Row | None, value: Value) -> Row | None:
    if array is None:
        return None
    unwanted, lower = key(value), _lower_of_list(array, "removing elements from")
    kept = [each for each in array if key(each) != unwanted]
    return make_array(kept, ((lower, len(kept)),))


def _replace(key: _Key, array: Row | None, old: Value, new: Value) -> Row | None:
    unwanted = key(old)
    return array and shapes.reshaped(array, (new if key(v) == unwanted else v for v in array))


def _contains(key: _Key, array: Row, other: Row) -> bool:
    return None not in other and set(map(key, other)).issubset(map(key, array))


def _is_contained(key: _Key, array: Row, other: Row) -> bool:
    return _contains(key, other, array)


def _overlaps(key: _Key, array: Row, other: Row) -> bool:
    return not (set(map(key, array)) - {None}).isdisjoint(map(key, other))


def _trim(array: Row, count: int) -> Row:
    lower, length = array_bounds(array)[0] if array else (1, 0)
    if not 0 <= count <= length:
        raise shapes.subscript_error(f"number of elements to trim must be between 0 and {length}")
    return shapes.slice_of(array, lower, lower + length - 1 - count)


def _fill(value: Value, *lists: Row | None) -> Row:
    """`lists` holds the lengths, and perhaps the lower bounds."""
    given = [each for each in lists if each is not None]
    if len(given) < len(lists):
        raise _null_not_allowed("dimension array or low bound array cannot be null")
    for each in given:
        if len(array_bounds(each)) > 1:
            raise shapes.subscript_error("wrong number of array subscripts")
        if None in each:
            raise _null_not_allowed("dimension values cannot be null")
    lengths = given[0]
    lowers = given[1] if len(given) > 1 else (1,) * len(lengths)
    if len(lowers) != len(lengths):
        raise shapes.subscript_error("wrong number of array subscripts")
    bounds = tuple(zip(lowers, lengths, strict=True))
    return make_array(repeat(value, shapes.checked_size(bounds)), bounds)


def _filling(types: _Types) -> Function:
    if types[0].element is not None:
        raise unsupported("array_fill with an array for its value")
    return Function("array_fill", types, array_of(types[0]), _fill, strict=False)


def _to_string(types: _Types) -> Function:
    element = _element_type(types[0])
    write = formatter(element)

    def join(env: Environment, array: Row | None, between: Value, null: Value = None) -> Value:
        if array is None or between is None:
            return None
        texts = (null if each is None else write(each, env) for each in array)
        return between.join([text for text in texts if text is not None])

    volatility = Volatility.IMMUTABLE if has_fixed_text(element) else Volatility.STABLE
    return contextual("array_to_string", types, TEXT, join, volatility, strict=False)


def _constructor(types: _Types) -> Function:
    result = array_of(types[0])
    if types[0].element is None:
        return Function("ARRAY", types, result, lambda *items: items, strict=False, can_fail=False)
    return Function("ARRAY", types, result, lambda *rows: shapes.stack(rows), strict=False)


def _subscript(types: _Types) -> Function:
    shapes.check_dimensions(len(types) - 1)
    result = _element_type(types[0])
    return Function("SUBSCRIPT", types, result, shapes.element, returns_null=True, can_fail=False)


def _slice(types: _Types) -> Function:
    shapes.check_dimensions(len(types) // 2)
    return Function("SLICE", types, types[0], shapes.slice_of, can_fail=False)


def _syntax() -> Iterator[Template]:
    def assigning(name: str, call: Callable[..., Value]) -> Callable[[_Types], Function]:
        return lambda types: Function(name, types, types[0], call, strict=False)

    yield Template("ARRAY", (ANY,), _constructor, variadic=True)
    yield Template("SUBSCRIPT", (ANYARRAY, INTEGER), _subscript, variadic=True)
    yield Template("SLICE", (ANYARRAY, INTEGER, INTEGER), _slice, variadic=True)
    for name, arguments, call in (
        ("SET_ELEMENT", (ANYARRAY, ANYELEMENT, INTEGER), shapes.with_element),
        ("SET_SLICE", (ANYARRAY, ANYARRAY, INTEGER, INTEGER), shapes.with_slice),
    ):
        yield Template(name, arguments, assigning(name, call), variadic=True)


def routines() -> Iterator[Template]:
    array, item = ANYCOMPATIBLEARRAY, ANYCOMPATIBLE
    yield from _syntax()
    yield from _measures()
    for name, arguments, result, call in (
        ("array_append", (array, item), 0, _append),
        ("array_prepend", (item, array), 1, _prepend),
        ("array_cat", (array, array), 0, shapes.concatenate),
    ):
        yield _generic(name, arguments, result, call, strict=False)
        yield _generic("||", arguments, result, call, strict=False)
    searching = partial(_generic, keyed=True, strict=False)
    yield searching("array_position", (array, item), INTEGER, _position)
    yield searching("array_position", (array, item, INTEGER), INTEGER, _position)
    yield searching("array_positions", (array, item), _INTEGERS, _positions)
    yield searching("array_remove", (array, item), 0, _remove)
    yield searching("array_replace", (array, item, item), 0, _replace)
    for symbol, test in (("@>", _contains), ("<@", _is_contained), ("&&", _overlaps)):
        yield _generic(symbol, (ANYARRAY, ANYARRAY), BOOLEAN, test, keyed=True, can_fail=False)
    yield _generic("trim_array", (ANYARRAY, INTEGER), 0, _trim)
    for count in (1, 2):
        yield Template("array_fill", (ANYELEMENT, *[_INTEGERS] * count), _filling)
        yield Template("array_to_string", (ANYARRAY, *[TEXT] * count), _to_string)
