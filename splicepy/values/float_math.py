"""Mathematical functions of double precision values."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from math import inf, isfinite

from splicepy.errors import SqlState
from splicepy.values import failures
from splicepy.values.floats import canonical, divide, multiply, overflow, underflow
from splicepy.values.nan import FLOAT_NAN
from splicepy.values.routines import Function, infallible
from splicepy.values.types import DOUBLE

_RADIANS_PER_DEGREE = math.pi / 180


def _rounding(to_integer: Callable[[float], int]) -> Callable[[float], float]:
    return lambda value: math.copysign(to_integer(value), value) if isfinite(value) else value


def _sign(value: float) -> float:
    return math.copysign(1.0, value) if value and value is not FLOAT_NAN else 0.0


def square_root(value: float) -> float:
    if value < 0:
        raise failures.negative_square_root()
    return canonical(math.sqrt(value))


def _logarithm(call: Callable[[float], float]) -> Callable[[float], float]:
    def logarithm(value: float) -> float:
        if value <= 0:
            raise failures.undefined_logarithm(of_zero=not value)
        return canonical(call(value))

    return logarithm


def _exp(value: float) -> float:
    try:
        result = math.exp(value)
    except OverflowError:
        raise overflow() from None
    if not result and value != -inf:
        raise underflow()
    return canonical(result)


def _power(base: float, exponent: float) -> float:
    if base is FLOAT_NAN or exponent is FLOAT_NAN:
        return canonical(math.pow(base, exponent))
    if not base and exponent < 0:
        raise failures.undefined_power(of_zero=True)
    if base < 0 and isfinite(exponent) and not exponent.is_integer():
        raise failures.undefined_power(of_zero=False)
    try:
        result = math.pow(base, exponent)
    except OverflowError:
        raise overflow() from None
    if not result and base and isfinite(base) and isfinite(exponent):
        raise underflow()
    return result


def _trigonometric(call: Callable[..., float]) -> Callable[..., float]:
    def checked(*values: float) -> float:
        try:
            return canonical(call(*values))
        except ValueError:
            raise SqlState.NUMERIC_VALUE_OUT_OF_RANGE.error("input is out of range") from None

    return checked


def routines() -> Iterator[Function]:
    one, two = (DOUBLE,), (DOUBLE, DOUBLE)
    yield infallible("round", one, DOUBLE, _rounding(round))
    yield infallible("trunc", one, DOUBLE, _rounding(math.trunc))
    yield infallible("floor", one, DOUBLE, _rounding(math.floor))
    yield infallible("sign", one, DOUBLE, _sign)
    yield infallible("pi", (), DOUBLE, lambda: math.pi)
    for name in ("ceil", "ceiling"):
        yield infallible(name, one, DOUBLE, _rounding(math.ceil))
    for name in ("|/", "sqrt"):
        yield Function(name, one, DOUBLE, square_root)
    for name in ("||/", "cbrt"):
        yield infallible(name, one, DOUBLE, lambda value: canonical(math.cbrt(value)))
    for name in ("^", "pow", "power"):
        yield Function(name, two, DOUBLE, _power)
    for name, call in (("ln", math.log), ("log", math.log10), ("log10", math.log10)):
        yield Function(name, one, DOUBLE, _logarithm(call))
    yield Function("exp", one, DOUBLE, _exp)
    for name in ("sin", "cos", "tan", "asin", "acos", "atan"):
        yield Function(name, one, DOUBLE, _trigonometric(getattr(math, name)))
    yield infallible("atan2", two, DOUBLE, _trigonometric(math.atan2))
    yield Function("degrees", one, DOUBLE, lambda value: divide(value, _RADIANS_PER_DEGREE))
    yield Function("radians", one, DOUBLE, lambda value: multiply(value, _RADIANS_PER_DEGREE))
