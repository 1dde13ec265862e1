"""Building intervals and zoned timestamps from fields, binning moments, and overlapping periods."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from datetime import tzinfo
from functools import partial

from splicepy.errors import SqlState
from splicepy.values import zones
from splicepy.values.datetimes import add_interval, clock_time, from_local, make_timestamp
from splicepy.values.failures import datetime_out_of_range
from splicepy.values.gregorian import (
    DAY,
    HOUR,
    MINUTE,
    SECOND,
    checked_timestamp,
    is_finite_timestamp,
)
from splicepy.values.intervals import Interval, checked_interval
from splicepy.values.routines import Environment, Function, Volatility, contextual
from splicepy.values.types import (
    BOOLEAN,
    DOUBLE,
    INTEGER,
    INTERVAL,
    TEXT,
    TIME,
    TIMESTAMP,
    TIMESTAMPTZ,
    TIMETZ,
    VOID,
    Value,
)

_overflow = SqlState.DATETIME_FIELD_OVERFLOW.error
_invalid = SqlState.INVALID_PARAMETER_VALUE.error


def _make_interval(
    years: int, months: int, weeks: int, days: int, hours: int, minutes: int, seconds: float
) -> Interval:
    if not math.isfinite(seconds * SECOND):
        raise datetime_out_of_range("interval")
    time = hours * HOUR + minutes * MINUTE + round(seconds * SECOND)
    return checked_interval(12 * years + months, 7 * weeks + days, time)


def _zone(name: str) -> tzinfo:
    """Here, unlike in AT TIME ZONE, a signed number counts hours east."""
    if re.match(r"[0-9]", name):
        raise _invalid(
            f'invalid input syntax for type numeric time zone: "{name}"',
            hint='Numeric time zones must have "-" or "+" as first character.',
        )
    match = re.fullmatch(r"([+-])(\d{1,2})(?::?(\d\d)(?::(\d\d))?)?", name, re.ASCII)
    if not match:
        return zones.named_zone(name)
    hours, minutes, seconds = (int(part or 0) for part in match.groups()[1:])
    if hours > 15 or max(minutes, seconds) > 59:
        raise _invalid(f'numeric time zone "{name}" out of range')
    offset = hours * HOUR + minutes * MINUTE + seconds * SECOND
    return zones.fixed_zone(offset if match[1] == "+" else -offset)


def _make_timestamptz(environment: Environment, *fields: Value) -> int:
    local = make_timestamp(*fields[:6])
    return from_local(_zone(fields[6]) if fields[6:] else environment.time_zone, local)


def _date_bin(stride: Interval, moment: int, origin: int) -> int:
    if not is_finite_timestamp(moment):
        return moment
    if not is_finite_timestamp(origin):
        raise datetime_out_of_range("origin")
    if stride[0]:
        raise SqlState.FEATURE_NOT_SUPPORTED.error(
            "timestamps cannot be binned into intervals containing months or years"
        )
    width = checked_interval(0, 0, stride[1] * DAY + stride[2])[2]
    if width <= 0:
        raise _overflow("stride must be greater than zero")
    return checked_timestamp(moment - checked_interval(0, 0, moment - origin)[2] % width)


def _overlaps(*ends: int | None) -> bool | None:
    """Periods hold their start but not their end. One known end is taken as the start."""
    periods = [sorted(end for end in pair if end is not None) for pair in (ends[:2], ends[2:])]
    if not all(periods):
        return None
    earlier, later = sorted(periods)
    if earlier[1:] and earlier[0] < later[0] < earlier[1]:
        return True
    return None if None in ends else earlier[0] == later[0]


def _overlaps_lengths(
    add: Callable[[Environment, int, Interval], int], environment: Environment, *values: Value
) -> bool | None:
    ends: list[int | None] = []
    for start, end in (values[:2], values[2:]):
        if isinstance(end, tuple):
            ends += (start, None if start is None else add(environment, start, end))
        else:
            ends += (start, end)
    return _overlaps(*ends)


def _sleep_until(environment: Environment, moment: int) -> str:
    if (wait := moment - clock_time()) > 0:
        environment.sleep(wait / SECOND)
    return ""


def _sleep_for(environment: Environment, span: Interval) -> str:
    return _sleep_until(environment, add_interval(clock_time(), span, environment.time_zone))


def routines() -> Iterator[Function]:
    yield Function(
        "make_interval",
        (*(INTEGER,) * 6, DOUBLE),
        INTERVAL,
        _make_interval,
        parameters=("years", "months", "weeks", "days", "hours", "mins", "secs"),
        defaults=(0, 0, 0, 0, 0, 0, 0.0),
    )
    names = ("year", "month", "mday", "hour", "min", "sec", "timezone")
    for count in (6, 7):
        yield Function(
            "make_timestamptz",
            (*(INTEGER,) * 5, DOUBLE, TEXT)[:count],
            TIMESTAMPTZ,
            _make_timestamptz,
            volatility=Volatility.STABLE,
            needs_environment=True,
            parameters=names[:count],
        )
    for type in (TIMESTAMP, TIMESTAMPTZ):
        yield Function("date_bin", (INTERVAL, type, type), type, _date_bin)
    for type, add, volatility in (
        (TIME, lambda env, time, span: (time + span[2]) % DAY, Volatility.IMMUTABLE),
        (TIMESTAMP, lambda env, at, span: add_interval(at, span), Volatility.IMMUTABLE),
        (TIMESTAMPTZ, lambda env, at, by: add_interval(at, by, env.time_zone), Volatility.STABLE),
    ):
        loose = {"strict": False, "returns_null": True}
        yield Function("overlaps", (type,) * 4, BOOLEAN, _overlaps, strict=False, returns_null=True)
        call = partial(_overlaps_lengths, add)
        for one, other in ((type, INTERVAL), (INTERVAL, type), (INTERVAL, INTERVAL)):
            types = (type, one, type, other)
            yield contextual("overlaps", types, BOOLEAN, call, volatility, **loose)
    yield Function("overlaps", (TIMETZ,) * 4, BOOLEAN, _overlaps, strict=False, returns_null=True)
    yield contextual("pg_sleep_for", (INTERVAL,), VOID, _sleep_for, Volatility.VOLATILE)
    yield contextual("pg_sleep_until", (TIMESTAMPTZ,), VOID, _sleep_until, Volatility.VOLATILE)
