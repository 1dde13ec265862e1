"""smallint, integer and bigint. Every result is checked against its type's range."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Iterator

from splicepy.errors import SqlState
from splicepy.values.failures import division_by_zero, invalid_input, number_out_of_range
from splicepy.values.routines import Environment, Function, identity, infallible
from splicepy.values.types import BIGINT, INTEGER, INTEGER_TYPES, SMALLINT, SqlType, format_type

_BITS = {SMALLINT: 16, INTEGER: 32, BIGINT: 64}


def bounds(type: SqlType) -> tuple[int, int]:
    """The least and the greatest value."""
    half = 1 << (_BITS[type] - 1)
    return -half, half - 1


def range_check(type: SqlType) -> Callable[[int], int]:
    low, high = bounds(type)

    def check(value: int) -> int:
        if low <= value <= high:
            return value
        raise number_out_of_range(format_type(type))

    return check


def parser(type: SqlType) -> Callable[[str, Environment], int]:
    low, high = bounds(type)

    def parse(text: str, environment: Environment) -> int:
        if text.isascii() and "_" not in text:
            try:
                value = int(text)
            except ValueError:
                pass
            else:
                if low <= value <= high:
                    return value
        return parse_unusual(text)

    def parse_unusual(text: str) -> int:
        match = re.match(r"\s*([+-]?)(\d+)\s*", text, re.ASCII)
        if match:
            # Twenty digits overflow every type, and int() refuses very long text.
            value = int(match[1] + (match[2].lstrip("0")[:20] or "0"))
            if not low <= value <= high:
                raise SqlState.NUMERIC_VALUE_OUT_OF_RANGE.error(
                    f'value "{text}" is out of range for type {format_type(type)}'
                )
            if match.end() == len(text):
                return value
        raise invalid_input(format_type(type), text)

    return parse


def truncating_divide(left: int, right: int) -> int:
    """The quotient rounded towards zero, as in C."""
    return left // right if (left < 0) == (right < 0) else -(-left // right)


def remainder(left: int, right: int) -> int:
    if not right:
        raise division_by_zero()
    return left % abs(right) if left >= 0 else -(-left % abs(right))


def _arithmetic(left_type: SqlType, right_type: SqlType) -> Iterator[Function]:
    result = max(left_type, right_type, key=_BITS.__getitem__)
    low, high = bounds(result)
    name = format_type(result)

    # Each repeats the range check, since a second call would double the cost.
    def add(left: int, right: int) -> int:
        if low <= (value := left + right) <= high:
            return value
        raise number_out_of_range(name)

    def subtract(left: int, right: int) -> int:
        if low <= (value := left - right) <= high:
            return value
        raise number_out_of_range(name)

    def multiply(left: int, right: int) -> int:
        if low <= (value := left * right) <= high:
            return value
        raise number_out_of_range(name)

    def divide(left: int, right: int) -> int:
        if left >= 0 and right > 0:
            return left // right
        if not right:
            raise division_by_zero()
        if (value := truncating_divide(left, right)) <= high:
            return value
        raise number_out_of_range(name)

    for symbol, call in (("+", add), ("-", subtract), ("*", multiply), ("/", divide)):
        yield Function(symbol, (left_type, right_type), result, call)


def _same_width(type: SqlType) -> Iterator[Function]:
    one, two = (type,), (type, type)
    check = range_check(type)
    low, high = bounds(type)
    count_mask = 63 if type is BIGINT else 31  # Shift counts wrap, as they do in the processor.

    def shift_left(value: int, count: int) -> int:
        return ((value << (count & count_mask)) - low & high - low) + low

    yield infallible("+", one, type, identity, "{0}")
    yield Function("-", one, type, lambda value: check(-value))
    for name in ("@", "abs"):
        yield Function(name, one, type, lambda value: check(abs(value)))
    for name in ("%", "mod"):
        yield Function(name, two, type, remainder)
    yield infallible("~", one, type, operator.invert, "~{0}")
    yield infallible("&", two, type, operator.and_, "{0} & {1}")
    yield infallible("|", two, type, operator.or_, "{0} | {1}")
    yield infallible("#", two, type, operator.xor, "{0} ^ {1}")
    yield infallible("<<", (type, INTEGER), type, shift_left)
    yield infallible(
        ">>", (type, INTEGER), type, lambda value, count: value >> (count & count_mask)
    )
    if type is not SMALLINT:
        yield Function("gcd", two, type, lambda left, right: check(math.gcd(left, right)))
        yield Function("lcm", two, type, lambda left, right: check(math.lcm(left, right)))


def routines() -> Iterator[Function]:
    for left in INTEGER_TYPES:
        yield from _same_width(left)
        for right in INTEGER_TYPES:
            yield from _arithmetic(left, right)
