"""time_bucket: the start of the hour, day, week or month that holds a moment, in any zone.

Invariant: a width and a zone fix a set of boundaries, and a moment's bucket is the last boundary
at or before it. So buckets never overlap, and a width nests in another whose boundaries it shares.

- A day starts when the zone's clocks first reach it. Longer buckets start when some day does.
- A shorter bucket starts whenever the clocks read a multiple of the width, or jump from between
  two multiples to between two others. If the width divides an hour, every jump starts one.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator
from datetime import tzinfo
from functools import lru_cache
from typing import NamedTuple

from splicepy.errors import DatabaseError, SqlState
from splicepy.values import gregorian, zones
from splicepy.values.datetime_output import format_interval
from splicepy.values.gregorian import DAY, HOUR, checked_timestamp
from splicepy.values.intervals import Interval
from splicepy.values.routines import Function, identity
from splicepy.values.types import DATE, INTERVAL, TEXT, TIMESTAMP, TIMESTAMPTZ

FIRST_MONDAY = 2  # 2000-01-03, from which days are counted off, so that seven make a week.


class Grain(NamedTuple):
    """A width that has been checked. Exactly one field is not zero."""

    months: int
    days: int
    time: int


def grain_of(width: Interval) -> Grain:
    months, length = width[0], width[1] * DAY + width[2]
    if months and (width[1] or width[2]):
        raise _bad_width(width, "Months and years cannot be mixed with shorter units.")
    if (months or length) <= 0:
        raise _bad_width(width, "The width must be greater than zero.")
    if length % DAY == 0:
        return Grain(months, length // DAY, 0)
    if DAY % length:
        raise _bad_width(width, "The width must divide a day evenly, or be a whole number of days.")
    return Grain(0, 0, length)


def _bad_width(width: Interval, reason: str) -> DatabaseError:
    message = f'invalid width for time_bucket: "{format_interval(width)}"'
    return SqlState.INVALID_PARAMETER_VALUE.error(message, detail=reason)


def nests(fine_width: Interval, coarse_width: Interval) -> bool:
    """Whether each fine bucket lies within one coarse bucket, in every zone.

    False if either is not a valid width.
    """
    try:
        fine, coarse = grain_of(fine_width), grain_of(coarse_width)
    except DatabaseError:
        return False
    if fine.time:
        return coarse.time % fine.time == 0
    if coarse.months:
        return coarse.months % fine.months == 0 if fine.months else fine.days == 1
    return bool(fine.days and coarse.days) and coarse.days % fine.days == 0


def first_day(grain: Grain, day: int) -> int:
    """The first day of the bucket that holds this one."""
    if not grain.months:
        return day - (day - FIRST_MONDAY) % (grain.days or 1)
    year, month, _ = gregorian.from_days(day)
    months = (year - 2000) * 12 + month - 1
    years, month = divmod(months - months % grain.months, 12)
    return gregorian.to_days(2000 + years, month + 1, 1)


def day_start(zone: tzinfo, day: int) -> int:
    """The first moment at which the zone's clocks show this day, or a later one."""
    start = None
    for since, offset in zones.offsets_between(zone, day - 1, day + 1):
        if start is not None and start < since:
            break
        start = max(since, day * DAY - offset)
    assert start is not None
    return start


def _calendar_rule(grain: Grain, zone: tzinfo, day: int) -> Callable[[int], int]:
    firsts = {first_day(grain, near) for near in (day - 1, day, day + 1)}
    starts = sorted(day_start(zone, first) for first in firsts)
    if starts[0] < gregorian.FIRST_TIMESTAMP:
        return lambda moment: checked_timestamp(starts[bisect_right(starts, moment) - 1])
    return lambda moment: starts[bisect_right(starts, moment) - 1]


def _clock_rule(length: int, zone: tzinfo, day: int) -> Callable[[int], int]:
    # No bucket lasts two days, so earlier changes cannot matter.
    spans = zones.offsets_between(zone, day - 2, day + 1)
    if len(spans) == 1 and day > gregorian.FIRST_DATE:
        steady = spans[0][1]
        return lambda moment: moment - (moment + steady) % length

    def bucket(moment: int) -> int:
        place = bisect_right(spans, moment, key=lambda span: span[0]) - 1
        since, offset = spans[place]
        start = moment - (moment + offset) % length
        if start >= since or not place:
            return checked_timestamp(start)
        before, after = since - 1 + spans[place - 1][1], since + offset
        continues = HOUR % length and before // length == after // length
        return bucket(since - 1) if continues else since

    return bucket


@lru_cache(maxsize=32_768)
def _rule(width: Interval, zone_name: str, day: int) -> Callable[[int], int]:
    """What gives the buckets of one UTC day's moments, without asking the zone again."""
    grain, zone = grain_of(width), zones.named_zone(zone_name)
    if not gregorian.FIRST_TIMESTAMP <= day * DAY < gregorian.END_TIMESTAMP:
        return identity  # An infinity.
    return _clock_rule(grain.time, zone, day) if grain.time else _calendar_rule(grain, zone, day)


def time_bucket(width: Interval, moment: int, zone: str = "UTC") -> int:
    return _rule(width, zone, moment // DAY)(moment)


@lru_cache(maxsize=8192)
def _date_bucket(width: Interval, day: int) -> int:
    grain = grain_of(width)
    if grain.time:
        raise _bad_width(width, "A date's bucket must be at least a day wide.")
    return gregorian.checked_date(first_day(grain, day)) if gregorian.is_finite_date(day) else day


def routines() -> Iterator[Function]:
    yield Function("time_bucket", (INTERVAL, TIMESTAMPTZ, TEXT), TIMESTAMPTZ, time_bucket)
    yield Function("time_bucket", (INTERVAL, TIMESTAMPTZ), TIMESTAMPTZ, time_bucket)
    yield Function("time_bucket", (INTERVAL, TIMESTAMP), TIMESTAMP, time_bucket)
    yield Function("time_bucket", (INTERVAL, DATE), DATE, _date_bucket)
