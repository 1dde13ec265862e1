"""The proleptic Gregorian calendar over PostgreSQL's whole range, and the limits of that range.

Years are astronomical: 0 is 1 BC. The calendar repeats every 400 years, so `datetime.date`
does the work on the matching year of a cycle that it can hold.
"""

from __future__ import annotations

from datetime import date

from splicepy.values.failures import datetime_out_of_range

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

EPOCH_ORDINAL = date(2000, 1, 1).toordinal()
UNIX_EPOCH = -10_957 * DAY
CYCLE_DAYS = 146_097

DATE_INFINITY, DATE_MINUS_INFINITY = 2**31 - 1, -(2**31)
TIMESTAMP_INFINITY, TIMESTAMP_MINUS_INFINITY = 2**63 - 1, -(2**63)
FIRST_DATE, END_DATE = -2_451_545, 2_145_031_949  # 4714-11-24 BC, and 5874898-01-01
FIRST_TIMESTAMP, END_TIMESTAMP = FIRST_DATE * DAY, 106_751_983 * DAY  # The end is 294277-01-01.


def to_days(year: int, month: int, day: int) -> int:
    """Raises ValueError if there is no such day."""
    cycles, year_in_cycle = divmod(year - 2000, 400)
    return date(2000 + year_in_cycle, month, day).toordinal() - EPOCH_ORDINAL + cycles * CYCLE_DAYS


def in_cycle(days: int) -> tuple[date, int]:
    """The matching date from 2000 to 2399, and the years to add to it."""
    cycles, day_in_cycle = divmod(days, CYCLE_DAYS)
    return date.fromordinal(day_in_cycle + EPOCH_ORDINAL), 400 * cycles


def from_days(days: int) -> tuple[int, int, int]:
    matching, years = in_cycle(days)
    return matching.year + years, matching.month, matching.day


def days_in_month(year: int, month: int) -> int:
    return 31 if month == 12 else to_days(year, month + 1, 1) - to_days(year, month, 1)


def is_finite_date(days: int) -> bool:
    return DATE_MINUS_INFINITY < days < DATE_INFINITY


def is_finite_timestamp(moment: int) -> bool:
    return TIMESTAMP_MINUS_INFINITY < moment < TIMESTAMP_INFINITY


def checked_date(days: int) -> int:
    if FIRST_DATE <= days < END_DATE:
        return days
    raise datetime_out_of_range("date")


def checked_timestamp(moment: int) -> int:
    if FIRST_TIMESTAMP <= moment < END_TIMESTAMP:
        return moment
    raise datetime_out_of_range("timestamp")
