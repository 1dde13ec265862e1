"""Times with a zone. Each is one integer, which sorts by the time in UTC and then by the zone."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from datetime import tzinfo

from splicepy.values import gregorian, zones
from splicepy.values.datetime_output import format_offset, format_time
from splicepy.values.datetimes import date_to_timestamp, offset_zone, to_precision
from splicepy.values.gregorian import DAY, SECOND
from splicepy.values.intervals import Interval
from splicepy.values.routines import Environment, Function, contextual, infallible
from splicepy.values.types import DATE, INTEGER, INTERVAL, TEXT, TIMESTAMPTZ, TIMETZ, Value

_ZONES = 2**18  # More than the seconds of two days.


def join(time: int, offset: int) -> int:
    """From the clock's time, and how far that clock is ahead of UTC."""
    return (time - offset) * _ZONES + (DAY - offset) // SECOND


def split(value: int) -> tuple[int, int]:
    universal, zone = divmod(value, _ZONES)
    offset = DAY - zone * SECOND
    return universal + offset, offset


def format_timetz(value: int) -> str:
    time, offset = split(value)
    return format_time(time) + format_offset(offset)


def of_moment(environment: Environment, moment: int) -> int | None:
    if not gregorian.is_finite_timestamp(moment):
        return None
    offset = zones.offset_at(environment.time_zone, moment)
    return join((moment + offset) % DAY, offset)


def of_time(environment: Environment, time: int) -> int:
    zone = environment.time_zone
    local = zones.to_local(zone, environment.transaction_time()) // DAY * DAY + time
    return join(time, local - zones.from_local(zone, local))


def with_clock(change: Callable[[int], int], value: int) -> int:
    time, offset = split(value)
    return join(change(time), offset)


def _add(value: int, span: Interval) -> int:
    return with_clock(lambda time: (time + span[2]) % DAY, value)


def _on_day(days: int, value: int) -> int:
    midnight = date_to_timestamp(days)
    if not gregorian.is_finite_timestamp(midnight):
        return midnight
    return gregorian.checked_timestamp(midnight + value // _ZONES)


def _now(environment: Environment, digits: int = 6) -> int:
    value = of_moment(environment, environment.transaction_time())
    assert value is not None
    return with_clock(lambda time: to_precision(time, digits), value)


def _moving(find: Callable[[Value], tzinfo]) -> Callable[[Environment, Value, int], int]:
    def move(environment: Environment, zone: Value, value: int) -> int:
        offset = zones.offset_at(find(zone), environment.transaction_time())
        return join((value // _ZONES + offset) % DAY, offset)

    return move


def routines() -> Iterator[Function]:
    yield infallible("+", (TIMETZ, INTERVAL), TIMETZ, _add)
    yield infallible("+", (INTERVAL, TIMETZ), TIMETZ, lambda span, value: _add(value, span))
    yield infallible("-", (TIMETZ, INTERVAL), TIMETZ, lambda v, span: _add(v, (0, 0, -span[2])))
    yield Function("+", (DATE, TIMETZ), TIMESTAMPTZ, _on_day)
    yield Function("+", (TIMETZ, DATE), TIMESTAMPTZ, lambda value, days: _on_day(days, value))
    yield contextual("current_time", (), TIMETZ, _now, can_fail=False)
    yield contextual("current_time", (INTEGER,), TIMETZ, _now)
    yield contextual("timezone", (TEXT, TIMETZ), TIMETZ, _moving(zones.named_zone))
    yield contextual("timezone", (INTERVAL, TIMETZ), TIMETZ, _moving(offset_zone))
