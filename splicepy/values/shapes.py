"""Arrays as blocks of elements: building them, and reading and replacing their parts.

Invariant: every array made here is within the limits, which are checked before memory is taken.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import chain
from math import prod

from splicepy.errors import DatabaseError, SqlState
from splicepy.values.types import Bounds, Row, ShapedArray, Value, array_bounds, make_array

MAX_DIMENSIONS = 6
MAX_ELEMENTS = 2**25
# What stands for an omitted end of a slice, as in a[:3].
NO_LOWER, NO_UPPER = -(2**31), 2**31 - 1

subscript_error = SqlState.ARRAY_SUBSCRIPT_ERROR.error
_beyond_limit = SqlState.PROGRAM_LIMIT_EXCEEDED.error


def check_dimensions(count: int) -> None:
    if count > MAX_DIMENSIONS:
        raise _beyond_limit(
            f"number of array dimensions ({count}) exceeds the maximum allowed ({MAX_DIMENSIONS})"
        )


def checked_size(bounds: Bounds) -> int:
    """The number of elements within `bounds`, if an array may have them."""
    check_dimensions(len(bounds))
    lengths = [length for _, length in bounds]
    if any(length < 0 for length in lengths) or prod(lengths) > MAX_ELEMENTS:
        raise _beyond_limit(f"array size exceeds the maximum allowed ({MAX_ELEMENTS})")
    for lower, length in bounds:
        if lower + length > NO_UPPER or lower < NO_LOWER:
            raise _beyond_limit(f"array lower bound is too large: {lower}")
    return prod(lengths) if bounds else 0


def checked_array(elements: Iterable[Value], bounds: Bounds) -> Row:
    checked_size(bounds)
    return make_array(elements, bounds)


def reshaped(array: Row, elements: Iterable[Value]) -> Row:
    """As many other elements, in the shape of `array`."""
    return ShapedArray(elements, array.bounds) if type(array) is ShapedArray else tuple(elements)


def format_bounds(bounds: Bounds) -> str:
    return "".join(f"[{lower}:{lower + length - 1}]" for lower, length in bounds)


def nested(elements: list[Value], bounds: Bounds) -> list[Value]:
    """The elements as lists within lists."""
    for _, length in reversed(bounds[1:]):
        elements = [elements[start : start + length] for start in range(0, len(elements), length)]
    return elements


def stack(arrays: Sequence[Row | None]) -> Row:
    """The arrays as the rows of one with a further dimension."""
    shapes = {array_bounds(array or ()) for array in arrays}
    if len(shapes) > 1:
        raise subscript_error(
            "multidimensional arrays must have array expressions with matching dimensions"
        )
    if not any(arrays):
        return ()
    bounds = ((1, len(arrays)), *shapes.pop())
    return checked_array(chain.from_iterable(filter(None, arrays)), bounds)


def concatenate(first: Row | None, second: Row | None) -> Row | None:
    if not first or not second:
        return first or second or (second if first is None else first)
    left, right = array_bounds(first), array_bounds(second)
    if len(left) == len(right) and left[1:] == right[1:]:
        (lower, length), added, inner = left[0], right[0][1], left[1:]
    elif left[1:] == right:
        (lower, length), added, inner = left[0], 1, right
    elif left == right[1:]:
        (lower, length), added, inner = right[0], 1, left
    else:
        raise subscript_error("cannot concatenate incompatible arrays")
    return checked_array(chain(first, second), ((lower, length + added), *inner))


def _offset(bounds: Bounds, subscripts: Sequence[int]) -> int | None:
    offset = 0
    for (lower, length), subscript in zip(bounds, subscripts, strict=True):
        if not lower <= subscript < lower + length:
            return None
        offset = offset * length + subscript - lower
    return offset


def _offsets(bounds: Bounds, part: Bounds) -> list[int]:
    """Where the elements of `part`, which lies within `bounds`, stand."""
    offsets = [0]
    for (lower, length), (start, count) in zip(bounds, part, strict=True):
        steps = range(start - lower, start - lower + count)
        offsets = [offset * length + step for offset in offsets for step in steps]
    return offsets


def element(array: Row, *subscripts: int) -> Value:
    bounds = array_bounds(array)
    offset = _offset(bounds, subscripts) if len(bounds) == len(subscripts) else None
    return None if offset is None else array[offset]


def _ranges(ends: Sequence[int], dimensions: int) -> list[tuple[int, int]]:
    """A lower and an upper end for each dimension; those not given are taken whole."""
    given = list(zip(ends[::2], ends[1::2], strict=True))
    return given + [(NO_LOWER, NO_UPPER)] * (dimensions - len(given))


def slice_of(array: Row, *ends: int) -> Row:
    bounds = array_bounds(array)
    if len(ends) > 2 * len(bounds):
        return ()
    part = tuple(
        (max(first, lower), min(last + 1, lower + length) - max(first, lower))
        for (lower, length), (first, last) in zip(bounds, _ranges(ends, len(bounds)), strict=True)
    )
    if any(length <= 0 for _, length in part):
        return ()
    elements = map(array.__getitem__, _offsets(bounds, part))
    return make_array(elements, tuple((1, length) for _, length in part))


def _null_subscript() -> DatabaseError:
    return SqlState.NULL_VALUE_NOT_ALLOWED.error("array subscript in assignment must not be null")


def _overwrite(array: Row, part: Bounds, source: Row) -> Row:
    """Only an empty array, or one of one dimension, grows to take in `part`."""
    bounds = array_bounds(array) or part
    if len(bounds) != len(part):
        raise subscript_error("wrong number of array subscripts")
    before = 0
    if len(bounds) == 1:
        (lower, length), (start, count) = bounds[0], part[0]
        before = max(lower - start, 0)
        bounds = ((lower - before, max(lower + length, start + count) - lower + before),)
    for (lower, length), (start, count) in zip(bounds, part, strict=True):
        if start < lower or start + count > lower + length:
            raise subscript_error("array subscript out of range")
    size = checked_size(bounds)
    if len(source) < checked_size(part):
        raise subscript_error("source array too small")
    elements = [None] * before + list(array) + [None] * (size - before - len(array))
    for offset, value in zip(_offsets(bounds, part), source, strict=False):
        elements[offset] = value
    return make_array(elements, bounds)


def with_element(array: Row | None, value: Value, *subscripts: int) -> Row:
    if None in subscripts:
        raise _null_subscript()
    return _overwrite(array or (), tuple((subscript, 1) for subscript in subscripts), (value,))


def with_slice(array: Row | None, source: Row | None, *ends: int) -> Row:
    if None in ends:
        raise _null_subscript()
    if source is None:
        return array or ()
    bounds = array_bounds(array or ())
    ranges = _ranges(ends, len(bounds))
    if not array and (NO_LOWER in ends[::2] or NO_UPPER in ends[1::2]):
        raise subscript_error("array slice subscript must provide both boundaries")
    if array and len(ranges) > len(bounds):
        raise subscript_error("wrong number of array subscripts")
    part = []
    for place, (first, last) in enumerate(ranges):
        start = bounds[place][0] if first == NO_LOWER else first
        stop = sum(bounds[place]) if last == NO_UPPER else last + 1
        if array and stop <= start:
            raise subscript_error("upper bound cannot be less than lower bound")
        part.append((start, stop - start))
    return _overwrite(array or (), tuple(part), source)
