"""The operators, functions and casts of dates and timestamps that DuckDB may compute.

They stay the row engine's integers, and DuckDB is asked only about the calendar. A zone's rules go
into the SQL as a search among its changes of offset, so both engines have the same ones.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, timezone, tzinfo
from functools import lru_cache, partial
from typing import TypeAlias

from splicepy.errors import Error
from splicepy.planner.columnar.numbers import numeric_to_float
from splicepy.planner.columnar.terms import (
    Kind,
    Operands,
    Refusal,
    Signature,
    Term,
    Writer,
    guarded,
    integer,
    number,
    once,
)
from splicepy.values import buckets, zones
from splicepy.values.gregorian import DAY, HOUR, MINUTE, UNIX_EPOCH, to_days
from splicepy.values.intervals import Interval
from splicepy.values.types import (
    DATE,
    INTEGER,
    INTERVAL,
    TEXT,
    TIME,
    TIMESTAMP,
    TIMESTAMPTZ,
    SqlType,
)
from splicepy.values.units import MICROSECONDS_IN, find_unit

Changes: TypeAlias = Sequence[tuple[int, int]]  # Each a moment, and the offset from then on.

_FIRST_DAY, _LAST_DAY = to_days(2, 1, 1), to_days(9998, 12, 31)
_FIRST_ZONED_DAY, _LAST_ZONED_DAY = to_days(1970, 1, 1), to_days(2060, 1, 1)
_ZONED_MOMENTS = _FIRST_ZONED_DAY * DAY, _LAST_ZONED_DAY * DAY
_CALENDAR_FIELDS = {
    **{name: name for name in ("year", "quarter", "month", "week", "day", "isodow", "isoyear")},
    "dow": "dayofweek",
    "doy": "dayofyear",
}
_CALENDAR_UNITS = ("week", "month", "quarter", "year")
_WIDEST_BUCKET_DAYS = 36_600
_EPOCH = "DATE '2000-01-01'"


def _between(text: str, low: int, high: int, write: Callable[[str], str] = str) -> str:
    return once(text, lambda x: guarded(f"{x} < {low} OR {x} > {high}", write(x)))


def _usual_day(text: str) -> str:
    return _between(text, _FIRST_DAY, _LAST_DAY)


def _usual_moment(text: str) -> str:
    return _between(text, _FIRST_DAY * DAY, _LAST_DAY * DAY)


@lru_cache(maxsize=64)
def _changes(zone: tzinfo) -> Changes:
    return zones.offsets_between(zone, _FIRST_ZONED_DAY - 2, _LAST_ZONED_DAY + 2)


def _search(pieces: Sequence[tuple[int, str]], moment: str) -> str:
    """Each piece is a moment, and the SQL that holds from then on."""
    if len(pieces) == 1:
        return pieces[0][1]
    half = len(pieces) // 2
    before, after = _search(pieces[:half], moment), _search(pieces[half:], moment)
    return f"CASE WHEN {moment} < {pieces[half][0]} THEN {before} ELSE {after} END"


def _shifted(zone: tzinfo, text: str, to_local: bool) -> str:
    """A clock's time for a moment, or the reverse. Either way, both are usual moments."""
    name = "add" if to_local else "subtract"
    if isinstance(zone, timezone):
        offset = zones.offset_at(zone, 0)
        usual = _usual_moment(text)
        return f"{name}({usual}, {integer(offset)})" if offset else usual
    # A skipped or repeated time has the smaller offset, so the new one holds from its own start.
    changes = [(at if to_local else at + offset, integer(offset)) for at, offset in _changes(zone)]
    return _between(text, *_ZONED_MOMENTS, lambda x: f"{name}({x}, {_search(changes, x)})")


def _whole(local: str, unit: int) -> str:
    """How many units have passed since 2000, rounded down."""
    start = (_FIRST_DAY - 7) * DAY
    return f"add(divide(subtract({local}, {integer(start)}), {integer(unit)}), {start // unit})"


def _within(local: str, unit: int) -> str:
    return f"mod(subtract({local}, {integer((_FIRST_DAY - 7) * DAY)}), {integer(unit)})"


def _midnight(days: str) -> str:
    return f"multiply(CAST({days} AS BIGINT), {integer(DAY)})"


def _calendar(days: str) -> str:
    return f"({_EPOCH} + CAST({days} AS INTEGER))"


def _zone(type: SqlType, given: Operands) -> tzinfo:
    return given.environment.time_zone if type == TIMESTAMPTZ else UTC


def _named_zone(given: Operands, place: int) -> tzinfo:
    try:
        return zones.named_zone(given.constant(place))
    except Error as error:
        raise Refusal(error.message) from None


def _unit(given: Operands) -> str:
    spelling: str = given.constant(0).lower()
    return find_unit(spelling) or spelling


def _extract(type: SqlType, given: Operands) -> Term:
    field, value = _unit(given), given[1].text
    if type == DATE and field in _CALENDAR_FIELDS:
        return number(f"{_CALENDAR_FIELDS[field]}({_calendar(_usual_day(value))})")
    if type != DATE:
        if field == "epoch":
            return number(f"subtract({_usual_moment(value)}, {integer(UNIX_EPOCH)})", 6)
        local = _shifted(_zone(type, given), value, to_local=True)
        if field in _CALENDAR_FIELDS:
            return number(f"{_CALENDAR_FIELDS[field]}({_calendar(_whole(local, DAY))})")
        if field == "second":
            return number(_within(local, MINUTE), 6)
        if field in ("hour", "minute"):
            larger = DAY if field == "hour" else HOUR
            return number(f"divide({_within(local, larger)}, {integer(MICROSECONDS_IN[field])})")
    raise Refusal("this field of a date")


def _date_part(type: SqlType, given: Operands) -> Term:
    return numeric_to_float(_extract(type, given))


def _truncated(zone: tzinfo, given: Operands) -> Term:
    unit, value = _unit(given), given[1].text
    if unit in MICROSECONDS_IN:

        def write(moment: str) -> str:
            excess = _within(_shifted(zone, moment, to_local=True), MICROSECONDS_IN[unit])
            return f"subtract({moment}, {excess})"

        return Term(once(value, write), Kind.INTEGER)
    days = _whole(_shifted(zone, value, to_local=True), DAY)
    if unit in _CALENDAR_UNITS:
        days = f"(CAST(date_trunc('{unit}', {_calendar(days)}) AS DATE) - {_EPOCH})"
    elif unit != "day":
        raise Refusal("this unit of date_trunc")
    return Term(_shifted(zone, _midnight(days), to_local=False), Kind.INTEGER)


def _grain(given: Operands) -> buckets.Grain:
    try:
        return buckets.grain_of(given.constant(0))
    except Error as error:
        raise Refusal(error.message) from None


def _steady_bucket(grain: buckets.Grain, offset: int, moment: str) -> str:
    """The bucket of a usual moment, in a zone that always has this offset."""
    if not grain.months:
        length = grain.time or grain.days * DAY
        # Whole buckets are added, since DuckDB's remainder of a negative number is negative.
        shift = (offset - buckets.FIRST_MONDAY * DAY) % length - _FIRST_DAY * DAY // length * length
        return f"subtract({moment}, mod(add({moment}, {shift + length}), {length}))"

    def write(date: str) -> str:
        months = f"(year({date}) * 12 + month({date}) - 1)"
        excess = f"mod({months} + {-24_000 % grain.months}, {grain.months})"
        first = f"CAST(date_trunc('month', {date}) - to_months(CAST({excess} AS INTEGER)) AS DATE)"
        return f"subtract({_midnight(f'({first} - {_EPOCH})')}, {integer(offset)})"

    return once(_calendar(_whole(f"add({moment}, {integer(offset)})", DAY)), write)


def _zoned_buckets(width: Interval, zone_name: str, moment: str) -> Iterator[tuple[int, str]]:
    """Pieces for `_search`. The row engine gives each bucket that a change of offset touches."""
    grain, zone = buckets.grain_of(width), zones.named_zone(zone_name)
    if grain.months:
        days = range(_FIRST_ZONED_DAY - 28, _LAST_ZONED_DAY + 56, 28)
        for first in sorted({buckets.first_day(grain, day) for day in days}):
            yield (start := buckets.day_start(zone, first)), integer(start)
        return
    length, changes = grain.time or grain.days * DAY, _changes(zone)
    ends = [*(at for at, _ in changes[1:]), _ZONED_MOMENTS[1] + 3 * DAY]
    for (at, offset), end in zip(changes, ends, strict=True):
        steady = at + (buckets.FIRST_MONDAY * DAY - at - offset) % length
        if buckets.time_bucket(width, steady, zone_name) != steady:  # A midnight's second time.
            steady += length
        if steady > at:
            yield at, integer(buckets.time_bucket(width, at, zone_name))
        if steady < end:
            yield steady, _steady_bucket(grain, offset, moment)


def _bucket(zone_name: str, zone: tzinfo, given: Operands, moment: str) -> str:
    grain = _grain(given)
    if max(grain.months * 30, grain.days) > _WIDEST_BUCKET_DAYS:
        raise Refusal("a bucket of this width")
    if isinstance(zone, timezone):
        write = partial(_steady_bucket, grain, zones.offset_at(zone, 0))
        return _between(moment, _FIRST_DAY * DAY + 2 * DAY, _LAST_DAY * DAY, write)
    width = given.constant(0)
    return _between(
        moment, *_ZONED_MOMENTS, lambda x: _search(list(_zoned_buckets(width, zone_name, x)), x)
    )


def _bucket_in_zone(given: Operands) -> Term:
    zone = _named_zone(given, 2)
    return Term(_bucket(given.constant(2), zone, given, given[1].text), Kind.INTEGER)


def _bucket_in_utc(given: Operands) -> Term:
    return Term(_bucket("UTC", UTC, given, given[1].text), Kind.INTEGER)


def _date_bucket(given: Operands) -> Term:
    if _grain(given).time:
        raise Refusal("a bucket of this width")
    start = _bucket("UTC", UTC, given, _midnight(_usual_day(given[1].text)))
    return Term(f"CAST(divide({start}, {integer(DAY)}) AS INTEGER)", Kind.INTEGER)


def _cast(source: SqlType, target: SqlType, given: Operands) -> Term:
    value = given[0].text
    if source == DATE:
        local = _midnight(_usual_day(value))
    else:
        local = _shifted(_zone(source, given), value, to_local=True)
    if target == TIMESTAMPTZ:
        return Term(_shifted(_zone(target, given), local, to_local=False), Kind.INTEGER)
    parts = {DATE: f"CAST({_whole(local, DAY)} AS INTEGER)", TIME: _within(local, DAY)}
    return Term(parts.get(target, local), Kind.INTEGER)


def _in_zone(to_local: bool, given: Operands) -> Term:
    return Term(_shifted(_named_zone(given, 0), given[1].text, to_local), Kind.INTEGER)


def _add_days(name: str, given: Operands) -> Term:
    return Term(_usual_day(f"{name}({_usual_day(given[0].text)}, {given[1].text})"), Kind.INTEGER)


def _days_between(given: Operands) -> Term:
    return Term(f"subtract({_usual_day(given[0].text)}, {_usual_day(given[1].text)})", Kind.INTEGER)


def _add_interval(sign: int, type: SqlType, given: Operands) -> Term:
    months, days, microseconds = (sign * part for part in given.constant(1))
    zone, moment = _zone(type, given), given[0].text
    moment = _midnight(_usual_day(moment)) if type == DATE else moment
    if months:

        def write(local: str) -> str:
            date = f"CAST({_calendar(_whole(local, DAY))} + to_months({months}) AS DATE)"
            return f"add({_midnight(f'({date} - {_EPOCH})')}, {_within(local, DAY)})"

        moment = _shifted(zone, once(_shifted(zone, moment, to_local=True), write), to_local=False)
    if days:
        local = f"add({_shifted(zone, moment, to_local=True)}, {integer(days * DAY)})"
        moment = _shifted(zone, local, to_local=False)
    moment = f"add({_usual_moment(moment)}, {integer(microseconds)})"
    return Term(_usual_moment(moment), Kind.INTEGER)


def writers() -> Iterator[tuple[Signature, Writer]]:
    moments = (DATE, TIMESTAMP, TIMESTAMPTZ)
    for type in moments:
        yield ("extract", (TEXT, type)), partial(_extract, type)
        yield ("date_part", (TEXT, type)), partial(_date_part, type)
        yield ("+", (type, INTERVAL)), partial(_add_interval, 1, type)
        yield ("-", (type, INTERVAL)), partial(_add_interval, -1, type)
        for target in (*moments, TIME):
            if target != type:
                yield (target.name, (type,)), partial(_cast, type, target)
    yield ("date_trunc", (TEXT, TIMESTAMP)), partial(_truncated, UTC)
    yield ("date_trunc", (TEXT, TIMESTAMPTZ)), lambda g: _truncated(_zone(TIMESTAMPTZ, g), g)
    yield ("date_trunc", (TEXT, TIMESTAMPTZ, TEXT)), lambda g: _truncated(_named_zone(g, 2), g)
    yield ("time_bucket", (INTERVAL, TIMESTAMPTZ, TEXT)), _bucket_in_zone
    yield ("time_bucket", (INTERVAL, TIMESTAMPTZ)), _bucket_in_utc
    yield ("time_bucket", (INTERVAL, TIMESTAMP)), _bucket_in_utc
    yield ("time_bucket", (INTERVAL, DATE)), _date_bucket
    yield ("timezone", (TEXT, TIMESTAMPTZ)), partial(_in_zone, True)
    yield ("timezone", (TEXT, TIMESTAMP)), partial(_in_zone, False)
    yield ("+", (DATE, INTEGER)), partial(_add_days, "add")
    yield ("-", (DATE, INTEGER)), partial(_add_days, "subtract")
    yield ("-", (DATE, DATE)), _days_between
