"""Cotangents, hyperbolic functions, and functions in degrees, exact at the well-known angles."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

from splicepy.errors import SqlState
from splicepy.values.floats import canonical
from splicepy.values.routines import Function
from splicepy.values.types import DOUBLE

_RADIANS = math.pi / 180


def _quotient(dividend: float, divisor: float) -> float:
    return dividend / divisor if divisor else dividend * math.copysign(math.inf, divisor)


def _sine_to_30(angle: float) -> float:
    return math.sin(angle * _RADIANS) / math.sin(30 * _RADIANS) / 2


def _cosine_to_60(angle: float) -> float:
    return 1 - (1 - math.cos(angle * _RADIANS)) / (1 - math.cos(60 * _RADIANS)) / 2


def _sine_and_cosine(angle: float) -> tuple[float, float]:
    angle = math.fmod(angle, 360)
    sine_sign, cosine_sign = -1 if angle < 0 else 1, 1
    angle *= sine_sign
    if angle > 180:
        angle, sine_sign = 360 - angle, -sine_sign
    if angle > 90:
        angle, cosine_sign = 180 - angle, -1
    sine = _sine_to_30(angle) if angle <= 30 else _cosine_to_60(90 - angle)
    cosine = _cosine_to_60(angle) if angle <= 60 else _sine_to_30(90 - angle)
    return sine_sign * sine, cosine_sign * cosine


def _ratio(angle: float, inverted: bool) -> float:
    order = -1 if inverted else 1
    at_45 = _quotient(*_sine_and_cosine(45)[::order])
    return _quotient(*_sine_and_cosine(angle)[::order]) / at_45 or 0.0


def _asind(value: float) -> float:
    size = abs(value)
    if size <= 0.5:
        return math.asin(value) / math.asin(0.5) * 30
    return math.copysign(90 - math.acos(size) / math.acos(0.5) * 60, value)


def _acosd(value: float) -> float:
    return math.acos(value) / math.acos(0.5) * 60 if value > 0.5 else 90 - _asind(value)


def _unbounded(call: Callable[[float], float], is_odd: bool) -> Callable[[float], float]:
    def saturating(value: float) -> float:
        try:
            return call(value)
        except OverflowError:
            return math.copysign(math.inf, value) if is_odd else math.inf

    return saturating


def _checked(call: Callable[..., float]) -> Callable[..., float]:
    def checked(*values: float) -> float:
        try:
            return canonical(call(*values))
        except ValueError:
            raise SqlState.NUMERIC_VALUE_OUT_OF_RANGE.error("input is out of range") from None

    return checked


def routines() -> Iterator[Function]:
    calls: dict[str, Callable[[float], float]] = {
        "cot": lambda angle: _quotient(1.0, math.tan(angle)),
        "sind": lambda angle: _sine_and_cosine(angle)[0],
        "cosd": lambda angle: _sine_and_cosine(angle)[1],
        "tand": lambda angle: _ratio(angle, inverted=False),
        "cotd": lambda angle: _ratio(angle, inverted=True),
        "asind": _asind,
        "acosd": _acosd,
        "atand": lambda value: math.atan(value) / math.atan(1) * 45,
        "sinh": _unbounded(math.sinh, is_odd=True),
        "cosh": _unbounded(math.cosh, is_odd=False),
        "tanh": math.tanh,
        "asinh": math.asinh,
        "acosh": math.acosh,
        "atanh": lambda value: value * math.inf if abs(value) == 1 else math.atanh(value),
    }
    for name, call in calls.items():
        yield Function(name, (DOUBLE,), DOUBLE, _checked(call))
    atan2d = _checked(lambda y, x: math.atan2(y, x) / math.atan(1) * 45)
    yield Function("atan2d", (DOUBLE, DOUBLE), DOUBLE, atan2d)
