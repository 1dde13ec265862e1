"""real and double precision: text forms and arithmetic.

Finite operands never give an infinity, nor non-zero ones a zero product: those are errors.
A real is computed in double precision and rounded, which is exact for + - * and /.
"""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Callable, Iterator
from decimal import ROUND_HALF_EVEN, ROUND_UP, Context, Decimal
from math import inf, isfinite

from splicepy.errors import DatabaseError, SqlState
from splicepy.values.failures import division_by_zero, invalid_input
from splicepy.values.nan import FLOAT_NAN
from splicepy.values.numerics import EXACT
from splicepy.values.routines import Environment, Function, identity, infallible
from splicepy.values.types import DOUBLE, REAL

_SINGLE = struct.Struct("<f")
_SMALLEST_NORMAL_SINGLE = 2.0**-126


def overflow() -> DatabaseError:
    return SqlState.NUMERIC_VALUE_OUT_OF_RANGE.error("value out of range: overflow")


def underflow() -> DatabaseError:
    return SqlState.NUMERIC_VALUE_OUT_OF_RANGE.error("value out of range: underflow")


def canonical(value: float) -> float:
    return FLOAT_NAN if math.isnan(value) else value


def _nearest_single(value: float) -> float:
    try:
        return _SINGLE.unpack(_SINGLE.pack(value))[0]  # type: ignore[no-any-return]
    except OverflowError:
        return math.copysign(inf, value)


def to_real(value: float) -> float:
    if not isfinite(value):
        return value
    single = _nearest_single(value)
    if not isfinite(single):
        raise overflow()
    if value and not single:
        raise underflow()
    return single


def real_from_exact(double: float, exact: str | int) -> float:
    """The real nearest to `exact`. Rounding its nearest `double` again can break a tie wrongly."""
    single = _nearest_single(double)
    other = 2 * double - single
    if single != double and isfinite(other) and _nearest_single(other) == other:
        side = EXACT.compare(Decimal(exact), Decimal.from_float(double))
        if side:
            return max(single, other) if side > 0 else min(single, other)
    return single


def _out_of_range(text: str, type_name: str) -> DatabaseError:
    return SqlState.NUMERIC_VALUE_OUT_OF_RANGE.error(
        f'"{text}" is out of range for type {type_name}'
    )


def read_double(text: str, type_name: str = "double precision") -> float:
    if not text.isascii() or "_" in text:
        raise invalid_input(type_name, text)
    try:
        value = float(text)
    except ValueError:
        if start := re.match(r"\s*[+-]?(?:\d+(?:\.\d*)?|\.\d+)[eE][+-]?\d+", text):
            read_double(start[0], type_name)  # An overflow is reported before what follows it.
        return _read_hexadecimal(text, type_name)
    if value and isfinite(value):
        return value
    if re.match(r"[^eE1-9]*[1-9]", text):
        raise _out_of_range(text, type_name)
    return canonical(value)


def _read_hexadecimal(text: str, type_name: str) -> float:
    try:
        if "x" in text.lower():
            value = float.fromhex(text)
            if value or not re.match(r"[^pP1-9a-fA-F]*[1-9a-fA-F]", text):
                return value
            raise _out_of_range(text, type_name)
    except OverflowError:
        raise _out_of_range(text, type_name) from None
    except ValueError:
        pass
    raise invalid_input(type_name, text)


def read_real(text: str) -> float:
    double = read_double(text, "real")
    if not double or not isfinite(double):
        return double
    single = _nearest_single(double) if "x" in text.lower() else real_from_exact(double, text)
    if not single or not isfinite(single):
        raise _out_of_range(text, "real")
    return single


def parse_double(text: str, environment: Environment) -> float:
    return read_double(text)


def parse_real(text: str, environment: Environment) -> float:
    return read_real(text)


def format_double(value: float) -> str:
    size = abs(value)
    if 1e-4 <= size < 1e15 or not value:
        return repr(value).removesuffix(".0")
    if size < 1e-4:
        return repr(value)
    if not isfinite(value):
        return _format_special(value)
    # repr() may pick a decimal exactly between two doubles (1e23), which PostgreSQL never does.
    return _shortest(value, math.ulp(size), first_try=15, plain_digits=15)


def format_real(value: float) -> str:
    if not value or not isfinite(value):
        return format_double(value)
    size = abs(value)
    if size < _SMALLEST_NORMAL_SINGLE:
        return _shortest(value, 2.0**-149, first_try=1, plain_digits=6)
    if size < 1e6 and _nearest_single(float(text := f"{value:.6g}")) == value:
        return text
    return _shortest(value, math.ulp(size) * 2**29, first_try=6, plain_digits=6)


def _format_special(value: float) -> str:
    return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"


def _shortest(value: float, gap: float, first_try: int, plain_digits: int) -> str:
    """The fewest digits that are nearer to `value` than to its neighbours, `gap` away."""
    exact = Decimal.from_float(abs(value))
    closer_below = abs(math.frexp(value)[0]) == 0.5 and abs(value) > _SMALLEST_NORMAL_SINGLE
    low = EXACT.subtract(exact, Decimal.from_float(gap / (4 if closer_below else 2)))
    high = EXACT.add(exact, Decimal.from_float(gap / 2))
    candidates = (
        Context(digits, rounding, -999, 999, traps=[]).normalize(exact)
        for digits in range(first_try, 18)
        for rounding in (ROUND_HALF_EVEN, ROUND_UP)
    )
    best = next(candidate for candidate in candidates if low < candidate < high)
    sign = "-" if value < 0 else ""
    exponent = best.adjusted()
    if -4 <= exponent < plain_digits:
        return f"{sign}{best:f}"
    return f"{sign}{EXACT.scaleb(best, -exponent):f}e{exponent:+03d}"


def _not_finite(result: float, left: float, right: float) -> float:
    if isfinite(left) and isfinite(right):
        raise overflow()
    return canonical(result)


def add(left: float, right: float) -> float:
    result = left + right
    return result if isfinite(result) else _not_finite(result, left, right)


def subtract(left: float, right: float) -> float:
    result = left - right
    return result if isfinite(result) else _not_finite(result, left, right)


def multiply(left: float, right: float) -> float:
    result = left * right
    if not result and left and right:
        raise underflow()
    return result if isfinite(result) else _not_finite(result, left, right)


def divide(left: float, right: float) -> float:
    if not right:
        if left is FLOAT_NAN:
            return left
        raise division_by_zero()
    result = left / right
    if not result and left and isfinite(right):
        raise underflow()
    return result if isfinite(result) else _not_finite(result, left, right)


def in_single_precision(call: Callable[[float, float], float]) -> Callable[[float, float], float]:
    return lambda left, right: to_real(call(left, right))


def routines() -> Iterator[Function]:
    for symbol, call in (("+", add), ("-", subtract), ("*", multiply), ("/", divide)):
        yield Function(symbol, (REAL, REAL), REAL, in_single_precision(call))
        for operands in ((REAL, DOUBLE), (DOUBLE, REAL), (DOUBLE, DOUBLE)):
            yield Function(symbol, operands, DOUBLE, call)
    for type in (REAL, DOUBLE):
        yield infallible("+", (type,), type, identity, "{0}")
        yield infallible("-", (type,), type, lambda value: canonical(-value))
        for name in ("@", "abs"):
            yield infallible(name, (type,), type, lambda value: canonical(abs(value)))
