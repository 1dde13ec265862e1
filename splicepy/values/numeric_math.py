"""Roots, powers and logarithms of numerics.

Each estimates its result's size as PostgreSQL does, since that fixes the scale, then computes
with spare digits and rounds.
"""

from __future__ import annotations

from collections.abc import Iterator
from decimal import Context, Decimal

from splicepy.values import failures
from splicepy.values.nan import NUMERIC_NAN
from splicepy.values.numerics import (
    EXACT,
    MAX_CHOSEN_SCALE,
    MAX_WHOLE_DIGITS,
    ONE,
    ZERO,
    chosen_scale,
    overflow,
    rounded,
    weight,
    with_precision,
)
from splicepy.values.routines import Function
from splicepy.values.types import NUMERIC

_ROUGH = with_precision(20)
_LOG10_E = 0.434294481903252
_MAX_EXP_ARGUMENT = 6000
_INFINITY = Decimal("Infinity")
_TEN = Decimal(10)


def _working(magnitude: int, scale: int) -> Context:
    return with_precision(max(magnitude + scale, 0) + 24)


def square_root_to_scale(value: Decimal, scale: int) -> Decimal:
    return rounded(_working(value.adjusted() // 2, scale).sqrt(value), scale)


def _square_root(value: Decimal) -> Decimal:
    if value < ZERO:
        raise failures.negative_square_root()
    if not value.is_finite():
        return value
    return square_root_to_scale(value, chosen_scale(2 * weight(value) + 1, value))


def _exp(value: Decimal) -> Decimal:
    if not value.is_finite():
        return ZERO if value.is_signed() else value
    if value >= _MAX_EXP_ARGUMENT:
        raise overflow()
    if value <= -_MAX_EXP_ARGUMENT:
        return rounded(ZERO, MAX_CHOSEN_SCALE)
    magnitude = int(float(value) * _LOG10_E)
    scale = chosen_scale(magnitude, value)
    return rounded(_working(magnitude, scale).exp(value), scale)


def _ln_in(context: Context, value: Decimal) -> Decimal:
    """The logarithm, without the long search for a perfect last digit near 1."""
    excess = EXACT.subtract(value, ONE)
    if excess.adjusted() < -context.prec:
        return context.plus(excess)
    return context.ln(with_precision(2 * context.prec).plus(value))


def _ln_magnitude(value: Decimal) -> int:
    if Decimal("0.9") <= value <= Decimal("1.1"):
        return 0 if value == ONE else EXACT.subtract(value, ONE).adjusted()
    return int(_ROUGH.log10(_ln_in(_ROUGH, value).copy_abs()))


def _ln(value: Decimal) -> Decimal:
    if value <= ZERO:
        raise failures.undefined_logarithm(of_zero=not value)
    if not value.is_finite():
        return value
    magnitude = _ln_magnitude(value)
    scale = chosen_scale(magnitude, value)
    return rounded(_ln_in(_working(magnitude, scale), value), scale)


def _log(base: Decimal, value: Decimal) -> Decimal:
    if base is NUMERIC_NAN or value is NUMERIC_NAN:
        return NUMERIC_NAN
    if base.is_infinite() or value.is_infinite():
        if (least := min(base, value)) <= ZERO:
            raise failures.undefined_logarithm(of_zero=not least)
        return value if base.is_finite() else ZERO if value.is_finite() else NUMERIC_NAN
    for operand in (base, value):
        if operand <= ZERO:
            raise failures.undefined_logarithm(of_zero=not operand)
    if base == ONE:
        raise failures.division_by_zero()
    magnitude = _ln_magnitude(value) - _ln_magnitude(base)
    scale = chosen_scale(magnitude, base, value)
    context = _working(magnitude, scale)
    return rounded(context.divide(_ln_in(context, value), _ln_in(context, base)), scale)


def _power(base: Decimal, exponent: Decimal) -> Decimal:
    if base is NUMERIC_NAN or exponent is NUMERIC_NAN:
        return ONE if base == ONE or not exponent else NUMERIC_NAN
    if not base and exponent < ZERO:
        raise failures.undefined_power(of_zero=True)
    whole = exponent == EXACT.to_integral_value(exponent)
    if base < ZERO and not whole:
        raise failures.undefined_power(of_zero=False)
    size = base.copy_abs()
    negative = base < ZERO and exponent.is_finite() and bool(EXACT.remainder(exponent, 2))
    if base.is_infinite() or exponent.is_infinite():
        if size == ONE or not exponent:
            return ONE
        result = _INFINITY if (size > ONE) == (exponent > ZERO) else ZERO
    elif whole and -(2**31) <= exponent < 2**31:
        result = _whole_power(size, int(exponent))
    else:
        result = _general_power(size, exponent)
    return result.copy_negate() if negative and result else result


def _whole_power(base: Decimal, exponent: int) -> Decimal:
    scale = chosen_scale(0, base)
    if not base or not exponent:
        return rounded(ZERO if exponent else ONE, scale)
    magnitude = int(float(_ln_in(_ROUGH, base)) * exponent * _LOG10_E)
    if magnitude > MAX_WHOLE_DIGITS:
        raise overflow()
    return rounded(_working(magnitude, scale).power(base, exponent), scale)


def _general_power(base: Decimal, exponent: Decimal) -> Decimal:
    if not base:
        return rounded(ZERO, chosen_scale(0))
    estimate = float(_ROUGH.multiply(_ln_in(with_precision(8), base), exponent))
    if estimate >= _MAX_EXP_ARGUMENT:
        raise overflow()
    if estimate <= -_MAX_EXP_ARGUMENT:
        return rounded(ZERO, MAX_CHOSEN_SCALE)
    magnitude = int(estimate * _LOG10_E)
    scale = chosen_scale(magnitude, base, exponent)
    context = _working(magnitude, scale)
    return rounded(context.exp(context.multiply(_ln_in(context, base), exponent)), scale)


def routines() -> Iterator[Function]:
    one, two = (NUMERIC,), (NUMERIC, NUMERIC)
    yield Function("sqrt", one, NUMERIC, _square_root)
    yield Function("exp", one, NUMERIC, _exp)
    yield Function("ln", one, NUMERIC, _ln)
    yield Function("log", two, NUMERIC, _log)
    for name in ("log", "log10"):
        yield Function(name, one, NUMERIC, lambda value: _log(_TEN, value))
    for name in ("^", "pow", "power"):
        yield Function(name, two, NUMERIC, _power)
