"""extract, date_part and date_trunc."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from datetime import UTC, tzinfo
from decimal import Decimal
from functools import lru_cache

from splicepy.errors import DatabaseError, SqlState
from splicepy.values import gregorian, numerics, zoned_times, zones
from splicepy.values.datetimes import date_to_timestamp
from splicepy.values.gregorian import DAY, HOUR, MINUTE, SECOND, is_finite_timestamp
from splicepy.values.integers import remainder, truncating_divide
from splicepy.values.intervals import Interval, split
from splicepy.values.routines import Environment, Function, Volatility, contextual
from splicepy.values.types import (
    DATE,
    DOUBLE,
    INTERVAL,
    NUMERIC,
    TEXT,
    TIME,
    TIMESTAMP,
    TIMESTAMPTZ,
    TIMETZ,
    SqlType,
    Value,
    format_type,
)
from splicepy.values.units import MICROSECONDS_IN, MONTHS_IN, find_unit

_ZONE_FIELDS = ("timezone", "timezone_hour", "timezone_minute")
_GROWING = {"year", "decade", "century", "millennium", "julian", "isoyear", "epoch"}
_CALENDAR = {"day", "week", "month", "quarter", "dow", "isodow", "doy", *_GROWING}
_TRUNCATED = {*MICROSECONDS_IN, "day", "week", *MONTHS_IN}
_FIELDS = {
    DATE: _CALENDAR,
    TIME: {*MICROSECONDS_IN, "epoch"},
    TIMETZ: {*MICROSECONDS_IN, "epoch", *_ZONE_FIELDS},
    TIMESTAMP: {*_CALENDAR, *MICROSECONDS_IN},
    TIMESTAMPTZ: {*_CALENDAR, *MICROSECONDS_IN, *_ZONE_FIELDS},
    INTERVAL: {*_TRUNCATED, "epoch"} - {"week"},
}


def _bad_unit(spelling: str, type: SqlType, known: bool) -> DatabaseError:
    state = SqlState.FEATURE_NOT_SUPPORTED if known else SqlState.INVALID_PARAMETER_VALUE
    verdict = "supported" if known else "recognized"
    return state.error(f'unit "{spelling.lower()}" not {verdict} for type {format_type(type)}')


@lru_cache(maxsize=256)
def _field(spelling: str, type: SqlType) -> str:
    field = find_unit(spelling.lower()) or spelling.lower()
    if field not in _FIELDS[type]:
        raise _bad_unit(spelling, type, known=field in _FIELDS[TIMESTAMPTZ])
    return field


def _historical(year: int) -> int:
    """Counted without a year zero."""
    return year if year > 0 else year - 1


def _calendar_field(field: str, days: int) -> int:
    day, years = gregorian.in_cycle(days)
    year = day.year + years
    match field:
        case "year":
            return _historical(year)
        case "month":
            return day.month
        case "day":
            return day.day
        case "quarter":
            return (day.month + 2) // 3
        case "week":
            return day.isocalendar().week
        case "isoyear":
            return _historical(day.isocalendar().year + years)
        case "dow":
            return day.isoweekday() % 7
        case "isodow":
            return day.isoweekday()
        case "doy":
            return day.timetuple().tm_yday
        case "decade":
            return year // 10
        case "century":
            return _historical((year + 99) // 100)
        case "millennium":
            return _historical((year + 999) // 1000)
        case "julian":
            return days - gregorian.FIRST_DATE
        case _:
            return (days * DAY - gregorian.UNIX_EPOCH) // SECOND


def _seconds(microseconds: int) -> Decimal:
    return numerics.EXACT.scaleb(microseconds, -6)


def _clock_field(field: str, time: int) -> Decimal:
    match field:
        case "hour":
            return Decimal(truncating_divide(time, HOUR))
        case "minute":
            return Decimal(truncating_divide(remainder(time, HOUR), MINUTE))
        case "second":
            return _seconds(remainder(time, MINUTE))
        case "millisecond":
            return numerics.EXACT.scaleb(remainder(time, MINUTE), -3)
        case "microsecond":
            return Decimal(remainder(time, MINUTE))
        case _:
            return _seconds(time)


def _zone_field(field: str, offset: int) -> Decimal:
    if field == "timezone":
        return Decimal(offset // SECOND)
    return _clock_field(field.removeprefix("timezone_"), offset)


def _infinite_field(field: str, value: int) -> Decimal | None:
    return Decimal("Infinity" if value > 0 else "-Infinity") if field in _GROWING else None


def _of_date(spelling: str, days: int) -> Decimal | None:
    field = _field(spelling, DATE)
    if not gregorian.is_finite_date(days):
        return _infinite_field(field, days)
    return Decimal(_calendar_field(field, days))


def _of_moment(field: str, moment: int, zone: tzinfo) -> Decimal | None:
    if not is_finite_timestamp(moment):
        return _infinite_field(field, moment)
    if field == "epoch":
        return _seconds(moment - gregorian.UNIX_EPOCH)
    offset = zones.offset_at(zone, moment)
    if field in _ZONE_FIELDS:
        return _zone_field(field, offset)
    days, time = divmod(moment + offset, DAY)
    if field in MICROSECONDS_IN:
        return _clock_field(field, time)
    whole = Decimal(_calendar_field(field, days))
    if field == "julian":
        return numerics.add(whole, numerics.divide(Decimal(time), Decimal(DAY)))
    return whole


def _of_timestamp(spelling: str, moment: int) -> Decimal | None:
    if not is_finite_timestamp(moment) and spelling.lower() in _ZONE_FIELDS:
        return None
    return _of_moment(_field(spelling, TIMESTAMP), moment, UTC)


def _of_timestamptz(environment: Environment, spelling: str, moment: int) -> Decimal | None:
    return _of_moment(_field(spelling, TIMESTAMPTZ), moment, environment.time_zone)


def _of_time(spelling: str, time: int) -> Decimal:
    return _clock_field(_field(spelling, TIME), time)


def _of_timetz(spelling: str, value: int) -> Decimal:
    field, (time, offset) = _field(spelling, TIMETZ), zoned_times.split(value)
    if field in _ZONE_FIELDS:
        return _zone_field(field, offset)
    return _clock_field(field, time - offset if field == "epoch" else time)


def _of_interval(spelling: str, span: Interval) -> Decimal:
    field = _field(spelling, INTERVAL)
    years, months = split(span[0], 12)
    match field:
        case "epoch":
            return _seconds(years * (1461 * DAY // 4) + (months * 30 + span[1]) * DAY + span[2])
        case "day":
            return Decimal(span[1])
        case "month":
            return Decimal(months)
        case "quarter":
            return Decimal(truncating_divide(months, 3) + 1)
        case _ if field in MONTHS_IN:
            return Decimal(truncating_divide(span[0], MONTHS_IN[field]))
        case _:
            return _clock_field(field, span[2])


def _as_double(extract: Callable[..., Decimal | None]) -> Callable[..., float | None]:
    def date_part(*arguments: Value) -> float | None:
        exact = extract(*arguments)
        return None if exact is None else float(exact)

    return date_part


def _truncation_unit(spelling: str, type: SqlType) -> str:
    unit = find_unit(spelling.lower())
    if unit is None or unit not in _TRUNCATED:
        raise _bad_unit(spelling, type, known=unit is not None)
    return unit


def _truncate(spelling: str, moment: int, zone: tzinfo = UTC, type: SqlType = TIMESTAMP) -> int:
    if not is_finite_timestamp(moment):
        return moment
    unit = _truncation_unit(spelling, type)
    local = zones.to_local(zone, moment)
    if unit in MICROSECONDS_IN:
        return gregorian.checked_timestamp(moment - local % MICROSECONDS_IN[unit])
    days = local // DAY
    if unit == "week":
        days -= gregorian.in_cycle(days)[0].weekday()
    elif unit != "day":
        year, month, _ = gregorian.from_days(days)
        first = 12 if unit in ("century", "millennium") else 0  # These begin in a year ending in 1.
        months = year * 12 + month - 1
        year, month = divmod(months - (months - first) % MONTHS_IN[unit], 12)
        days = gregorian.to_days(year, month + 1, 1)
    return gregorian.checked_timestamp(zones.from_local(zone, days * DAY))


def _truncate_interval(spelling: str, span: Interval) -> Interval:
    unit = _truncation_unit(spelling, INTERVAL)
    months, days, time = span
    if unit == "week":
        raise _bad_unit(spelling, INTERVAL, known=True)
    if unit in MONTHS_IN:
        return months - remainder(months, MONTHS_IN[unit]), 0, 0
    return months, days, 0 if unit == "day" else time - remainder(time, MICROSECONDS_IN[unit])


def routines() -> Iterator[Function]:
    def of_midnight(spelling: str, days: int) -> Decimal | None:
        return _of_timestamp(spelling, date_to_timestamp(days))

    def timetz_part(spelling: str, value: int) -> Decimal:
        if _field(spelling, TIMETZ) != "epoch":
            return _of_timetz(spelling, value)
        time, offset = zoned_times.split(value)
        return Decimal(time / SECOND - offset // SECOND)  # It rounds twice in PostgreSQL.

    def interval_part(spelling: str, span: Interval) -> Decimal:
        if _field(spelling, INTERVAL) != "epoch":
            return _of_interval(spelling, span)
        years, months = split(span[0], 12)
        # PostgreSQL adds these as floats, in this order.
        return Decimal(span[2] / 1e6 + years * 31_557_600 + months * 2_592_000 + span[1] * 86_400)

    def truncate_here(environment: Environment, unit: str, moment: int) -> int:
        return _truncate(unit, moment, environment.time_zone, TIMESTAMPTZ)

    def truncate_there(environment: Environment, unit: str, moment: int, zone: str) -> int:
        if not is_finite_timestamp(moment):
            return moment
        return _truncate(unit, moment, zones.named_zone(zone), TIMESTAMPTZ)

    for type, extract, part in (
        (DATE, _of_date, of_midnight),
        (TIME, _of_time, _of_time),
        (TIMETZ, _of_timetz, timetz_part),
        (TIMESTAMP, _of_timestamp, _of_timestamp),
        (INTERVAL, _of_interval, interval_part),
    ):
        nullable = type in (DATE, TIMESTAMP)  # An infinity has no month.
        yield Function("extract", (TEXT, type), NUMERIC, extract, returns_null=nullable)
        yield Function("date_part", (TEXT, type), DOUBLE, _as_double(part), returns_null=nullable)
    zoned = (TEXT, TIMESTAMPTZ)
    yield contextual("extract", zoned, NUMERIC, _of_timestamptz, returns_null=True)
    yield contextual("date_part", zoned, DOUBLE, _as_double(_of_timestamptz), returns_null=True)
    yield Function("date_trunc", (TEXT, TIMESTAMP), TIMESTAMP, _truncate)
    yield contextual("date_trunc", zoned, TIMESTAMPTZ, truncate_here)
    # An index may call it, but as in PostgreSQL it fails only when a row reaches it.
    fixed = Volatility.IMMUTABLE
    yield contextual("date_trunc", (*zoned, TEXT), TIMESTAMPTZ, truncate_there, fixed)
    yield Function("date_trunc", (TEXT, INTERVAL), INTERVAL, _truncate_interval)
