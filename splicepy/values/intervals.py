"""Arithmetic on intervals, whose months, days and microseconds stay apart."""

from __future__ import annotations

import math
from collections.abc import Iterator

from splicepy.values.failures import datetime_out_of_range, division_by_zero
from splicepy.values.gregorian import DAY, SECOND
from splicepy.values.integers import remainder, truncating_divide
from splicepy.values.routines import Function
from splicepy.values.types import DOUBLE, INTERVAL, interval_span

Interval = tuple[int, int, int]
_DAY_SECONDS = DAY // SECOND


def checked_interval(months: int, days: int, time: int) -> Interval:
    if -(2**31) <= months < 2**31 and -(2**31) <= days < 2**31 and -(2**63) <= time < 2**63:
        return months, days, time
    raise datetime_out_of_range("interval")


def split(total: int, size: int) -> tuple[int, int]:
    """Like divmod, but both parts have the sign of `total`."""
    return truncating_divide(total, size), remainder(total, size)


def add(left: Interval, right: Interval) -> Interval:
    return checked_interval(left[0] + right[0], left[1] + right[1], left[2] + right[2])


def subtract(left: Interval, right: Interval) -> Interval:
    return checked_interval(left[0] - right[0], left[1] - right[1], left[2] - right[2])


def _six_places(value: float) -> float:
    return round(value * 1e6) / 1e6


def _cascade(months: float, days: float, time: float) -> Interval:
    """Spill fractions of months into days, and of days into time."""
    if not all(map(math.isfinite, (months, days, time))):
        raise datetime_out_of_range("interval")
    extra_days = _six_places((months - int(months)) * 30)
    seconds = _six_places((days - int(days) + extra_days - int(extra_days)) * _DAY_SECONDS)
    carried_days = int(seconds / _DAY_SECONDS)
    seconds -= carried_days * _DAY_SECONDS
    whole_days = int(days) + carried_days + int(extra_days)
    return checked_interval(int(months), whole_days, round(time + seconds * SECOND))


def multiply(value: Interval, factor: float) -> Interval:
    return _cascade(value[0] * factor, value[1] * factor, value[2] * factor)


def divide(value: Interval, divisor: float) -> Interval:
    if not divisor:
        raise division_by_zero()
    return _cascade(value[0] / divisor, value[1] / divisor, value[2] / divisor)


def _justify_hours(value: Interval) -> Interval:
    months, days, time = value
    return checked_interval(months, *split(days * DAY + time, DAY))


def _justify_days(value: Interval) -> Interval:
    months, days, time = value
    return checked_interval(*split(months * 30 + days, 30), time)


def _justify(value: Interval) -> Interval:
    days, time = split(interval_span(value), DAY)
    return checked_interval(*split(days, 30), time)


def routines() -> Iterator[Function]:
    one, two = (INTERVAL,), (INTERVAL, INTERVAL)
    yield Function("+", two, INTERVAL, add)
    yield Function("-", two, INTERVAL, subtract)
    yield Function("-", one, INTERVAL, lambda value: subtract((0, 0, 0), value))
    yield Function("*", (INTERVAL, DOUBLE), INTERVAL, multiply)
    yield Function("*", (DOUBLE, INTERVAL), INTERVAL, lambda factor, span: multiply(span, factor))
    yield Function("/", (INTERVAL, DOUBLE), INTERVAL, divide)
    yield Function("justify_hours", one, INTERVAL, _justify_hours)
    yield Function("justify_days", one, INTERVAL, _justify_days)
    yield Function("justify_interval", one, INTERVAL, _justify)
