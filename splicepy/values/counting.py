"""Common divisors and multiples of numerics, factorials, buckets, and sizes for people."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from typing import TypeVar

from splicepy.errors import SqlState
from splicepy.values import numerics
from splicepy.values.failures import no_ordering
from splicepy.values.integers import range_check, truncating_divide
from splicepy.values.nan import FLOAT_NAN, NUMERIC_NAN
from splicepy.values.numerics import EXACT, scale_of
from splicepy.values.routines import (
    ANYCOMPATIBLE,
    ANYCOMPATIBLEARRAY,
    Function,
    Template,
    identity,
    infallible,
)
from splicepy.values.types import (
    BIGINT,
    DOUBLE,
    INTEGER,
    NUMERIC,
    TEXT,
    Row,
    SqlType,
    Value,
    array_bounds,
    comparison_key,
    is_comparable,
)

_Number = TypeVar("_Number", float, Decimal)
_MAX_FACTORIAL = 32_177  # The next has more digits than a numeric.
_bad_bucket = SqlState.INVALID_ARGUMENT_FOR_WIDTH_BUCKET.error
_check_integer = range_check(INTEGER)


def _common(left: Decimal, right: Decimal, multiple: bool) -> Decimal:
    if not (left.is_finite() and right.is_finite()):
        return NUMERIC_NAN
    scale = max(scale_of(left), scale_of(right))
    whole = (int(EXACT.scaleb(value, scale)) for value in (left, right))
    return numerics.canonical(EXACT.scaleb((math.lcm if multiple else math.gcd)(*whole), -scale))


def _factorial(count: int) -> Decimal:
    if count < 0:
        raise SqlState.NUMERIC_VALUE_OUT_OF_RANGE.error(
            "factorial of a negative number is undefined"
        )
    if count > _MAX_FACTORIAL:
        raise numerics.overflow()
    return Decimal(math.factorial(count))


def _min_scale(value: Decimal) -> int | None:
    return max(scale_of(EXACT.normalize(value)), 0) if value.is_finite() else None


def _width_bucket(value: _Number, start: _Number, end: _Number, count: int) -> int:
    if count <= 0:
        raise _bad_bucket("count must be greater than zero")
    if any(each is FLOAT_NAN or each is NUMERIC_NAN for each in (value, start, end)):
        raise _bad_bucket("operand, lower bound, and upper bound cannot be NaN")
    if not all(EXACT.create_decimal(bound).is_finite() for bound in (start, end)):
        raise _bad_bucket("lower and upper bounds must be finite")
    if start == end:
        raise _bad_bucket("lower bound cannot equal upper bound")
    if value < start if start < end else value > start:
        return 0
    if value >= end if start < end else value <= end:
        return _check_integer(count + 1)
    if isinstance(value, Decimal):
        scaled = numerics.multiply(numerics.subtract(value, start), Decimal(count))
        return _check_integer(int(numerics.divide(scaled, numerics.subtract(end, start))) + 1)
    if math.isfinite(count * (end - start)):
        return _check_integer(int(count * (value - start) / (end - start) + 1))
    return count * (Fraction(value) - Fraction(start)) // (Fraction(end) - Fraction(start)) + 1


def _among_thresholds(types: tuple[SqlType, ...]) -> Function:
    if not is_comparable(types[0]):
        raise no_ordering(types[0])
    key = comparison_key(types[0]) or identity

    def bucket(value: Value, thresholds: Row) -> int:
        if len(array_bounds(thresholds)) > 1:
            raise SqlState.ARRAY_SUBSCRIPT_ERROR.error("thresholds must be one-dimensional array")
        if None in thresholds:
            raise SqlState.NULL_VALUE_NOT_ALLOWED.error("thresholds array must not contain NULLs")
        return bisect_right(thresholds, key(value), key=key)

    return Function("width_bucket", types, INTEGER, bucket)


def _pretty_size(size: int | Decimal) -> str:
    exact = Decimal(size)
    if not exact.is_finite():
        return f"{exact} PB"
    if exact.copy_abs() < 10 * 1024:
        return f"{numerics.format_numeric(exact)} bytes"
    halves = truncating_divide(int(exact), 512)
    units = ["PB", "TB", "GB", "MB", "kB"]
    while len(units) > 1 and abs(halves) >= 20 * 1024 - 1:
        halves = truncating_divide(halves, 1024)
        units.pop()
    return f"{Decimal(truncating_divide(halves + (1 if halves > 0 else -1), 2))} {units[-1]}"


def routines() -> Iterator[Function | Template]:
    yield Template("width_bucket", (ANYCOMPATIBLE, ANYCOMPATIBLEARRAY), _among_thresholds)
    two = (NUMERIC, NUMERIC)
    yield Function("gcd", two, NUMERIC, lambda left, right: _common(left, right, multiple=False))
    yield Function("lcm", two, NUMERIC, lambda left, right: _common(left, right, multiple=True))
    yield Function("factorial", (BIGINT,), NUMERIC, _factorial)
    yield Function("min_scale", (NUMERIC,), INTEGER, _min_scale, returns_null=True, can_fail=False)
    for type in (DOUBLE, NUMERIC):
        yield Function("width_bucket", (type, type, type, INTEGER), INTEGER, _width_bucket)
    for type in (BIGINT, NUMERIC):
        yield infallible("pg_size_pretty", (type,), TEXT, _pretty_size)
