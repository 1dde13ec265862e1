"""Conversions and arithmetic on dates, times and timestamps. Infinities pass through."""

from __future__ import annotations

import math
import time as system_time
from collections.abc import Callable, Iterator
from datetime import UTC, tzinfo

from splicepy.errors import SqlState
from splicepy.values import gregorian, zones
from splicepy.values.datetime_output import format_interval
from splicepy.values.failures import datetime_out_of_range
from splicepy.values.gregorian import (
    DAY,
    HOUR,
    MINUTE,
    SECOND,
    checked_date,
    checked_timestamp,
    is_finite_date,
    is_finite_timestamp,
)
from splicepy.values.intervals import Interval, checked_interval, split
from splicepy.values.routines import Environment, Function, Volatility, contextual, infallible
from splicepy.values.types import (
    BOOLEAN,
    DATE,
    DOUBLE,
    INTEGER,
    INTERVAL,
    TEXT,
    TIME,
    TIMESTAMP,
    TIMESTAMPTZ,
    SqlType,
    Value,
)

_overflow = SqlState.DATETIME_FIELD_OVERFLOW.error


def date_to_timestamp(days: int) -> int:
    if (moment := days * DAY) >= gregorian.END_TIMESTAMP:
        if days != gregorian.DATE_INFINITY:
            raise _overflow("date out of range for timestamp")
        return gregorian.TIMESTAMP_INFINITY
    return gregorian.TIMESTAMP_MINUS_INFINITY if days == gregorian.DATE_MINUS_INFINITY else moment


def timestamp_to_date(moment: int) -> int:
    if is_finite_timestamp(moment):
        return moment // DAY
    return gregorian.DATE_INFINITY if moment > 0 else gregorian.DATE_MINUS_INFINITY


def time_of_day(moment: int) -> int | None:
    return moment % DAY if is_finite_timestamp(moment) else None


def on_clock(zone: tzinfo, moment: int) -> int:
    """The zone's clock time, which may lie just outside the range of timestamps."""
    return zones.to_local(zone, moment) if is_finite_timestamp(moment) else moment


def to_local(zone: tzinfo, moment: int) -> int:
    if not is_finite_timestamp(moment):
        return moment
    return checked_timestamp(zones.to_local(zone, moment))


def from_local(zone: tzinfo, local: int) -> int:
    if not is_finite_timestamp(local):
        return local
    return checked_timestamp(zones.from_local(zone, local))


def _add_days(days: int, count: int) -> int:
    return checked_date(days + count) if is_finite_date(days) else days


def _days_between(left: int, right: int) -> int:
    if not (is_finite_date(left) and is_finite_date(right)):
        raise _overflow("cannot subtract infinite dates")
    return left - right


def _time_between(left: int, right: int) -> Interval:
    if not (is_finite_timestamp(left) and is_finite_timestamp(right)):
        raise _overflow("cannot subtract infinite timestamps")
    return (0, *split(checked_interval(0, 0, left - right)[2], DAY))


def _add_months(local: int, months: int) -> int:
    days, time = divmod(local, DAY)
    year, month, day = gregorian.from_days(days)
    year, month = divmod(year * 12 + month - 1 + months, 12)
    day = min(day, gregorian.days_in_month(year, month + 1))
    return gregorian.to_days(year, month + 1, day) * DAY + time


def add_interval(moment: int, span: Interval, zone: tzinfo = UTC) -> int:
    """Months and days move the zone's calendar; the rest is elapsed time."""
    if not is_finite_timestamp(moment):
        return moment
    months, days, time = span
    if months:
        local = _add_months(zones.to_local(zone, moment), months)
        moment = checked_timestamp(zones.from_local(zone, local))
    if days:
        moment = checked_timestamp(
            zones.from_local(zone, zones.to_local(zone, moment) + days * DAY)
        )
    return checked_timestamp(moment + time)


def _subtract_interval(moment: int, span: Interval, zone: tzinfo = UTC) -> int:
    return add_interval(moment, (-span[0], -span[1], -span[2]), zone)


def _age(later: int, earlier: int, zone: tzinfo = UTC) -> Interval:
    """The difference field by field, borrowing the days of the earlier month."""
    if gregorian.TIMESTAMP_MINUS_INFINITY in (later, earlier):  # Infinity is just a late date.
        raise datetime_out_of_range("timestamp")
    if later < earlier:
        months, days, time = _age(earlier, later, zone)
        return -months, -days, -time
    end_days, end_time = divmod(zones.to_local(zone, later), DAY)
    start_days, start_time = divmod(zones.to_local(zone, earlier), DAY)
    end_year, end_month, end_day = gregorian.from_days(end_days)
    year, month, day = gregorian.from_days(start_days)
    months = (end_year - year) * 12 + end_month - month
    days, time = divmod((end_day - day) * DAY + end_time - start_time, DAY)
    while days < 0:
        months, days = months - 1, days + gregorian.days_in_month(year, month)
    return months, days, time


def _make_date(year: int, month: int, day: int) -> int:
    spelled = f"{year + (year < 0)}-{month:02d}-{day:02d}"
    try:
        days = gregorian.to_days(year + (year < 0), month, day)
    except ValueError:
        days = None
    if days is None or not year:
        raise _overflow(f"date field value out of range: {spelled}")
    if not gregorian.FIRST_DATE <= days < gregorian.END_DATE:
        raise _overflow(f"date out of range: {spelled}")
    return days


def _make_time(hour: int, minute: int, second: float) -> int:
    if hour >= 0 and 0 <= minute < 60 and -1 < second < 61:
        seconds = round(second * SECOND)
        if 0 <= seconds <= MINUTE and (time := hour * HOUR + minute * MINUTE + seconds) <= DAY:
            return time
    spelled = "NaN" if math.isnan(second) else f"{second:02g}".replace("inf", "Infinity")
    raise _overflow(f"time field value out of range: {hour}:{minute:02d}:{spelled}")


def make_timestamp(year: int, month: int, day: int, hour: int, minute: int, second: float) -> int:
    moment = _make_date(year, month, day) * DAY + _make_time(hour, minute, second)
    if moment >= gregorian.END_TIMESTAMP:
        raise _overflow(
            f"timestamp out of range: {year}-{month:02d}-{day:02d} {hour}:{minute:02d}:{second:02g}"
        )
    return moment


def _from_unix_time(seconds: float) -> int:
    if math.isnan(seconds):
        raise _overflow("timestamp cannot be NaN")
    if math.isinf(seconds):
        return gregorian.TIMESTAMP_INFINITY if seconds > 0 else gregorian.TIMESTAMP_MINUS_INFINITY
    moment = (seconds + gregorian.UNIX_EPOCH // SECOND) * SECOND
    if not gregorian.FIRST_TIMESTAMP <= moment < gregorian.END_TIMESTAMP:
        raise _overflow(f'timestamp out of range: "{seconds:g}"')
    return round(moment)


def offset_zone(offset: Interval) -> tzinfo:
    if offset[0] or offset[1]:
        raise SqlState.INVALID_PARAMETER_VALUE.error(
            f'interval time zone "{format_interval(offset)}" must not include months or days'
        )
    return zones.fixed_zone(split(offset[2], SECOND)[0] * SECOND)


def _at_time_zone(zone_type: SqlType, find: Callable[[Value], tzinfo]) -> Iterator[Function]:
    def local(zone: Value, moment: int) -> int:
        return to_local(find(zone), moment) if is_finite_timestamp(moment) else moment

    def universal(zone: Value, moment: int) -> int:
        return from_local(find(zone), moment) if is_finite_timestamp(moment) else moment

    yield Function("timezone", (zone_type, TIMESTAMPTZ), TIMESTAMP, local)
    yield Function("timezone", (zone_type, TIMESTAMP), TIMESTAMPTZ, universal)


def _clock_bound(choose: Callable[..., int]) -> Callable[[Environment, int], int]:
    """The earliest or latest clock time that can stand for a moment, should the offset change."""

    def bound(environment: Environment, moment: int) -> int:
        if not is_finite_timestamp(moment):
            return moment
        near = range(moment - 2 * DAY, moment + 3 * DAY, DAY)
        return moment + choose(zones.offset_at(environment.time_zone, each) for each in near)

    return bound


def _sums(
    left: SqlType, right: SqlType, result: SqlType, add: Callable[[Value, Value], Value]
) -> Iterator[Function]:
    yield Function("+", (left, right), result, add)
    yield Function("+", (right, left), result, lambda second, first: add(first, second))


def _operators() -> Iterator[Function]:
    def date_plus(days: int, span: Interval) -> int:
        return add_interval(date_to_timestamp(days), span)

    def date_minus(days: int, span: Interval) -> int:
        return _subtract_interval(date_to_timestamp(days), span)

    def zoned_plus(environment: Environment, moment: int, span: Interval) -> int:
        return add_interval(moment, span, environment.time_zone)

    def zoned_minus(environment: Environment, moment: int, span: Interval) -> int:
        return _subtract_interval(moment, span, environment.time_zone)

    yield from _sums(DATE, INTEGER, DATE, _add_days)
    yield from _sums(DATE, INTERVAL, TIMESTAMP, date_plus)
    yield from _sums(DATE, TIME, TIMESTAMP, lambda days, time: date_plus(days, (0, 0, time)))
    yield from _sums(TIME, INTERVAL, TIME, lambda time, span: (time + span[2]) % DAY)
    yield from _sums(TIMESTAMP, INTERVAL, TIMESTAMP, add_interval)
    yield contextual("+", (TIMESTAMPTZ, INTERVAL), TIMESTAMPTZ, zoned_plus)
    yield contextual(
        "+", (INTERVAL, TIMESTAMPTZ), TIMESTAMPTZ, lambda env, span, at: zoned_plus(env, at, span)
    )
    yield Function("-", (DATE, INTEGER), DATE, lambda days, count: _add_days(days, -count))
    yield Function("-", (DATE, DATE), INTEGER, _days_between)
    yield Function("-", (DATE, INTERVAL), TIMESTAMP, date_minus)
    yield infallible("-", (TIME, TIME), INTERVAL, lambda left, right: (0, 0, left - right))
    yield infallible("-", (TIME, INTERVAL), TIME, lambda time, span: (time - span[2]) % DAY)
    yield Function("-", (TIMESTAMP, INTERVAL), TIMESTAMP, _subtract_interval)
    yield contextual("-", (TIMESTAMPTZ, INTERVAL), TIMESTAMPTZ, zoned_minus)
    for type in (TIMESTAMP, TIMESTAMPTZ):
        yield Function("-", (type, type), INTERVAL, _time_between)


def clock_time() -> int:
    return system_time.time_ns() // 1000 + gregorian.UNIX_EPOCH


def to_precision(moment: int, digits: int) -> int:
    """Rounded to so many digits of a second, halves away from the epoch."""
    unit: int = 10 ** (6 - min(max(digits, 0), 6))
    rounded = (abs(moment) + unit // 2) // unit * unit
    return -rounded if moment < 0 else rounded


def _local_now(environment: Environment) -> int:
    return zones.to_local(environment.time_zone, environment.transaction_time())


def _clocks() -> Iterator[Function]:
    def clock(name: str, result: SqlType, read: Callable[[Environment], int]) -> Function:
        return contextual(name, (), result, read, can_fail=False)

    def rounded(name: str, result: SqlType, read: Callable[[Environment], int]) -> Function:
        return contextual(name, (INTEGER,), result, lambda env, n: to_precision(read(env), n))

    for name in ("now", "current_timestamp", "transaction_timestamp"):
        yield clock(name, TIMESTAMPTZ, lambda environment: environment.transaction_time())
    yield clock("statement_timestamp", TIMESTAMPTZ, lambda env: env.statement_time())
    yield clock("localtimestamp", TIMESTAMP, _local_now)
    yield clock("localtime", TIME, lambda environment: _local_now(environment) % DAY)
    yield rounded("current_timestamp", TIMESTAMPTZ, lambda env: env.transaction_time())
    yield rounded("localtimestamp", TIMESTAMP, _local_now)
    yield rounded("localtime", TIME, lambda environment: _local_now(environment) % DAY)
    yield clock("current_date", DATE, lambda environment: _local_now(environment) // DAY)
    yield Function(
        "clock_timestamp",
        (),
        TIMESTAMPTZ,
        clock_time,
        can_fail=False,
        volatility=Volatility.VOLATILE,
    )


def _ages() -> Iterator[Function]:
    def zoned(environment: Environment, later: int, earlier: int) -> Interval:
        return _age(later, earlier, environment.time_zone)

    def today(environment: Environment, earlier: int) -> Interval:
        return _age(_local_now(environment) // DAY * DAY, earlier)

    def zoned_today(environment: Environment, earlier: int) -> Interval:
        return today(environment, on_clock(environment.time_zone, earlier))

    yield Function("age", (TIMESTAMP, TIMESTAMP), INTERVAL, _age)
    yield contextual("age", (TIMESTAMPTZ, TIMESTAMPTZ), INTERVAL, zoned)
    yield contextual("age", (TIMESTAMP,), INTERVAL, today)
    yield contextual("age", (TIMESTAMPTZ,), INTERVAL, zoned_today)


def routines() -> Iterator[Function]:
    yield from _operators()
    yield from _clocks()
    yield from _ages()
    yield from _at_time_zone(TEXT, zones.named_zone)
    yield from _at_time_zone(INTERVAL, offset_zone)
    for name, choose in (("EARLIEST", min), ("LATEST", max)):
        yield contextual(name, (TIMESTAMPTZ,), TIMESTAMP, _clock_bound(choose), can_fail=False)
    clock, names = (INTEGER, INTEGER, DOUBLE), ("hour", "min", "sec")
    day = (INTEGER,) * 3
    yield Function("make_date", day, DATE, _make_date, parameters=("year", "month", "day"))
    yield Function("make_time", clock, TIME, _make_time, parameters=names)
    all_names = ("year", "month", "mday", *names)
    yield Function("make_timestamp", day + clock, TIMESTAMP, make_timestamp, parameters=all_names)
    yield Function("to_timestamp", (DOUBLE,), TIMESTAMPTZ, _from_unix_time)
    yield infallible("isfinite", (DATE,), BOOLEAN, is_finite_date)
    yield infallible("isfinite", (INTERVAL,), BOOLEAN, lambda span: True)
    for type in (TIMESTAMP, TIMESTAMPTZ):
        yield infallible("isfinite", (type,), BOOLEAN, is_finite_timestamp)
