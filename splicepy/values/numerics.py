"""numeric: exact decimal arithmetic with PostgreSQL's result scales.

Invariant: a finite value's exponent is minus its scale, so never positive, and zero has no
sign. All arithmetic names its context, since the thread's belongs to the host program.
"""

from __future__ import annotations

import decimal
import re
from collections.abc import Callable, Iterator
from decimal import ROUND_CEILING, ROUND_DOWN, ROUND_FLOOR, ROUND_HALF_UP, Context, Decimal
from functools import lru_cache

from splicepy.errors import DatabaseError, SqlState
from splicepy.values.failures import division_by_zero, invalid_input
from splicepy.values.nan import NUMERIC_NAN
from splicepy.values.routines import Environment, Function, identity, infallible
from splicepy.values.types import INTEGER, NUMERIC

MAX_WHOLE_DIGITS = 131_072
MAX_SCALE = 16_383
MAX_CHOSEN_SCALE = 1000  # For results that cannot be exact, such as quotients.
SIGNIFICANT_DIGITS = 16  # What such results have at least.
ZERO, ONE = Decimal(0), Decimal(1)


def with_precision(digits: int) -> Context:
    return Context(digits, ROUND_HALF_UP, decimal.MIN_EMIN, decimal.MAX_EMAX, 1, 0, [], [])


EXACT = with_precision(decimal.MAX_PREC)
# Signals long before any limit of the type, so that usual results need no further checks.
_USUAL = Context(
    1000, ROUND_HALF_UP, -1000, 1000, 1, 0, [], [decimal.Rounded, decimal.Clamped, decimal.Overflow]
)
_usual_add, _usual_subtract, _usual_multiply = _USUAL.add, _USUAL.subtract, _USUAL.multiply
_is_plain = re.compile(r"-?[0-9]{1,1000}(?:\.[0-9]{0,1000})?").fullmatch


def overflow() -> DatabaseError:
    return SqlState.NUMERIC_VALUE_OUT_OF_RANGE.error("value overflows numeric format")


def scale_of(value: Decimal) -> int:
    return -int(value.as_tuple().exponent)


def canonical(value: Decimal) -> Decimal:
    """Any Decimal as a numeric."""
    if not value.is_finite():
        return NUMERIC_NAN if value.is_nan() else value
    scale = scale_of(value)
    if scale > MAX_SCALE or (value and value.adjusted() >= MAX_WHOLE_DIGITS):
        raise overflow()
    if scale < 0:
        value = EXACT.quantize(value, ONE)
    return value if value else value.copy_abs()


def read(text: str) -> Decimal:
    match = re.fullmatch(
        r"\s*(nan|[+-]?inf(?:inity)?|[+-]?(?:\d+(?:\.\d*)?|\.\d+))(?:(?<=[\d.])e\s*([+-]?\d+))?\s*",
        text,
        re.ASCII | re.IGNORECASE,
    )
    if not match:
        raise invalid_input("numeric", text)
    exponent = Decimal(match[2] or 0)
    if exponent.copy_abs() >= 2**30 - 1:
        raise overflow()
    return canonical(EXACT.scaleb(Decimal(match[1]), exponent))


def parse(text: str, environment: Environment) -> Decimal:
    if _is_plain(text):
        value = Decimal(text)
        return value if value else value.copy_abs()
    return read(text)


def format_numeric(value: Decimal) -> str:
    text = str(value)
    return f"{value:f}" if "E" in text or "e" in text else text


def add(left: Decimal, right: Decimal) -> Decimal:
    try:
        result = _usual_add(left, right)
    except ArithmeticError:
        return canonical(EXACT.add(left, right))
    return result if result.is_finite() else canonical(result)


def subtract(left: Decimal, right: Decimal) -> Decimal:
    try:
        result = _usual_subtract(left, right)
    except ArithmeticError:
        return canonical(EXACT.subtract(left, right))
    return result if result.is_finite() else canonical(result)


def multiply(left: Decimal, right: Decimal) -> Decimal:
    try:
        result = _usual_multiply(left, right)
    except ArithmeticError:
        result = EXACT.multiply(left, right)
        return rounded(result, min(scale_of(result), MAX_SCALE))
    if not result:
        return result.copy_abs()
    return result if result.is_finite() else canonical(result)


def weight(value: Decimal) -> int:
    """The position of the first digit in base 10,000, on which PostgreSQL bases its scales."""
    return value.adjusted() // 4 if value else 0


def chosen_scale(magnitude: int, *operands: Decimal) -> int:
    """The scale for an inexact result of about 10 ** magnitude."""
    return min(max(SIGNIFICANT_DIGITS - magnitude, 0, *map(scale_of, operands)), MAX_CHOSEN_SCALE)


def quotient_scale(left: Decimal, right: Decimal) -> int:
    left_weight, right_weight = weight(left), weight(right)
    left_digit = abs(int(EXACT.scaleb(left, -4 * left_weight)))
    right_digit = abs(int(EXACT.scaleb(right, -4 * right_weight)))
    return chosen_scale(4 * (left_weight - right_weight - (left_digit <= right_digit)), left, right)


def _divide_special(left: Decimal, right: Decimal) -> Decimal | None:
    if left is NUMERIC_NAN or right is NUMERIC_NAN:
        return NUMERIC_NAN
    if not right:
        raise division_by_zero()
    if left.is_infinite():
        return canonical(EXACT.divide(left, right))
    return ZERO if right.is_infinite() else None


def divide(left: Decimal, right: Decimal) -> Decimal:
    if (special := _divide_special(left, right)) is not None:
        return special
    scale = quotient_scale(left, right)
    digits = EXACT.divide_int(EXACT.scaleb(left, scale + 1), right)
    return rounded(EXACT.scaleb(digits, -scale - 1), scale)


def _divide_whole(left: Decimal, right: Decimal) -> Decimal:
    special = _divide_special(left, right)
    return canonical(EXACT.divide_int(left, right)) if special is None else special


def _remainder(left: Decimal, right: Decimal) -> Decimal:
    if not right and left is not NUMERIC_NAN:
        raise division_by_zero()
    return canonical(EXACT.remainder(left, right))


@lru_cache(maxsize=256)
def _quantum(scale: int) -> Decimal:
    return EXACT.scaleb(ONE, -max(-MAX_WHOLE_DIGITS - 1, min(scale, MAX_SCALE)))


def rounded(value: Decimal, scale: int = 0, rounding: str = ROUND_HALF_UP) -> Decimal:
    if not value.is_finite():
        return value
    result = value.quantize(_quantum(scale), rounding, EXACT)
    if result and scale >= 0 and result.adjusted() < MAX_WHOLE_DIGITS:
        return result
    return canonical(result)


def _truncated(value: Decimal, scale: int = 0) -> Decimal:
    return rounded(value, scale, ROUND_DOWN)


def fitter(precision: int, scale: int) -> Callable[[Decimal], Decimal]:
    """What fits a value to numeric(precision, scale)."""
    quantum = _quantum(scale)
    whole_digits = precision - scale
    quantize = EXACT.quantize

    def fit(value: Decimal) -> Decimal:
        if value.is_finite():
            value = quantize(value, quantum)
            if not value or scale < 0:
                value = canonical(value)
            if value.adjusted() < whole_digits or not value:
                return value
            limit = f"10^{whole_digits}" if whole_digits else "1"
            rule = f"must round to an absolute value less than {limit}"
        elif value is NUMERIC_NAN:
            return value
        else:
            rule = "cannot hold an infinite value"
        raise SqlState.NUMERIC_VALUE_OUT_OF_RANGE.error(
            "numeric field overflow",
            detail=f"A field with precision {precision}, scale {scale} {rule}.",
        )

    return fit


def _negate(value: Decimal) -> Decimal:
    return value.copy_negate() if value and value is not NUMERIC_NAN else value


def _absolute(value: Decimal) -> Decimal:
    return value.copy_abs() if value.is_signed() else value


def _sign(value: Decimal) -> Decimal:
    return value if value is NUMERIC_NAN else EXACT.compare(value, ZERO)


def _scale(value: Decimal) -> int | None:
    return scale_of(value) if value.is_finite() else None


def routines() -> Iterator[Function]:
    one, two = (NUMERIC,), (NUMERIC, NUMERIC)
    yield Function("+", two, NUMERIC, add)
    yield Function("-", two, NUMERIC, subtract)
    yield Function("*", two, NUMERIC, multiply)
    yield Function("/", two, NUMERIC, divide)
    yield Function("div", two, NUMERIC, _divide_whole)
    for name in ("%", "mod"):
        yield Function(name, two, NUMERIC, _remainder)
    yield infallible("+", one, NUMERIC, identity, "{0}")
    yield infallible("-", one, NUMERIC, _negate)
    for name in ("@", "abs"):
        yield infallible(name, one, NUMERIC, _absolute)
    yield infallible("sign", one, NUMERIC, _sign)
    for arguments in (one, (NUMERIC, INTEGER)):
        yield Function("round", arguments, NUMERIC, rounded)
        yield infallible("trunc", arguments, NUMERIC, _truncated)
    for name, mode in (("ceil", ROUND_CEILING), ("ceiling", ROUND_CEILING), ("floor", ROUND_FLOOR)):
        yield Function(name, one, NUMERIC, lambda value, mode=mode: rounded(value, 0, mode))
    yield Function("scale", one, INTEGER, _scale, returns_null=True, can_fail=False)
    yield infallible("trim_scale", one, NUMERIC, lambda value: canonical(EXACT.normalize(value)))
