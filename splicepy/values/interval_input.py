"""Reading intervals: "1 year 2 mons 03:04:05 ago", SQL's "1-2 3 4:05:06" and ISO 8601's "P1Y2M".

A fraction of a unit spills into the smaller ones, at 30 days to a month and 24 hours to a day.
"""

from __future__ import annotations

import re

from splicepy.errors import SqlState
from splicepy.values.datetime_input import FieldOverflow, Malformed, fields, read_clock
from splicepy.values.failures import invalid_input
from splicepy.values.gregorian import DAY, HOUR
from splicepy.values.intervals import Interval, checked_interval
from splicepy.values.routines import Environment
from splicepy.values.units import MICROSECONDS_IN, MONTHS_IN, find_unit

_SECONDS = ("second", "millisecond", "microsecond")
_GLUED_UNITS = {"y", "m", "mon", "d", "h", "s", "dec"}  # These may touch the next number: 1h30m.


class _Sum:
    def __init__(self) -> None:
        self.months = self.days = self.time = 0
        self.seen: set[str] = set()

    def mark(self, *units: str) -> None:
        if not self.seen.isdisjoint(units):
            raise Malformed
        self.seen.update(units)

    def add(self, number: str, unit: str) -> None:
        match = re.fullmatch(r"([+-]?)(\d*)(?:\.(\d*))?", number)
        if not match:
            raise Malformed
        whole, fraction = int(f"{match[1]}0{match[2]}"), float(f"{match[1]}0.{match[3] or 0}")
        if not -(2**63) <= whole < 2**63:
            raise FieldOverflow
        if unit in MICROSECONDS_IN:
            self.time += whole * MICROSECONDS_IN[unit]
            self.spill_time(fraction * MICROSECONDS_IN[unit])
        elif unit in ("day", "week"):
            days = 7 if unit == "week" else 1
            self.days += whole * days
            self.spill_days(fraction * days)
        elif unit == "month":
            self.months += whole
            self.spill_days(fraction * 30)
        elif unit in MONTHS_IN and unit != "quarter":
            self.months += whole * MONTHS_IN[unit] + round(fraction * MONTHS_IN[unit])
        else:
            raise Malformed
        count = whole * max(MONTHS_IN.get(unit, 0) // 12, 1)
        if unit not in MICROSECONDS_IN and not -(2**31) <= count < 2**31:
            raise FieldOverflow
        if not (-(2**31) <= self.days < 2**31 and -(2**63) <= self.time < 2**63):
            raise FieldOverflow

    def spill_days(self, days: float) -> None:
        self.days += int(days)
        self.spill_time((days - int(days)) * DAY)

    def spill_time(self, time: float) -> None:
        self.time += int(time) + round(time - int(time))


def _read_words(text: str) -> Interval:
    total = _Sum()
    unit: str | None = "second"
    sign = 1
    # From the right, since a unit follows its number.
    for kind, field in reversed(list(fields(text, _GLUED_UNITS))):
        if field == "ago":
            sign, unit = -1, None
        elif kind == "word":
            if (unit := find_unit(field)) is None:
                raise Malformed
        elif ":" in field:
            try:
                hours, rest = read_clock(field.lstrip("+-"))
            except FieldOverflow:
                raise Malformed if field[0] in "+-" else FieldOverflow from None
            total.mark("hour", "minute", *_SECONDS)
            if hours * HOUR + rest >= 2**63:
                raise FieldOverflow
            total.time += (hours * HOUR + rest) * (-1 if field[0] == "-" else 1)
            unit = "day"
        elif match := re.match(r"([+-]?)(\d+)-(\d*)", field):
            if int(match[3] or 0) > 11:
                raise FieldOverflow
            if match.end() < len(field):
                raise Malformed
            total.mark(unit := "month")
            total.add(f"{match[1]}{int(match[2]) * 12 + int(match[3] or 0)}", unit)
        elif unit is None:
            raise Malformed
        else:
            total.add(field, unit)
            total.mark(*_SECONDS if unit == "second" and float(f"{field}0") % 1 else (unit,))
            unit = "day" if unit == "hour" else unit
    if not total.seen:
        raise Malformed
    return sign * total.months, sign * total.days, sign * total.time


def _lettered(part: str, positional: str, letters: str) -> str:
    """The part with a letter after each number, also if it was written as 0001-02-03."""
    match = re.fullmatch(positional, part)
    return "".join(map(str.__add__, filter(None, match.groups()), letters)) if match else part


def _read_iso(text: str) -> Interval:
    total = _Sum()
    dates, _, times = text[1:].partition("T")
    dates = _lettered(dates, r"(\d{4})(\d\d)(\d\d)|(\d+)(?:-(\d+)(?:-(\d+))?)?", "YMD")
    times = _lettered(times, r"(\d\d)(\d\d)(\d\d)|(\d+)(?::(\d+)(?::([\d.]+))?)?", "HMS")
    quantity = r"(-?(?:\d{1,100}(?:\.\d*)?|\.\d+))([A-Z])"
    for part, units in (
        (dates, {"Y": "year", "M": "month", "W": "week", "D": "day"}),
        (times, {"H": "hour", "M": "minute", "S": "second"}),
    ):
        if not re.fullmatch(f"(?:{quantity})*", part):
            raise Malformed
        for number, letter in re.findall(quantity, part):
            total.add(number, units.get(letter, ""))
    return total.months, total.days, total.time


def parse_interval(text: str, environment: Environment) -> Interval:
    is_iso = text.startswith("P") and 1 < len(text) <= 256 and text.isascii()
    try:
        return checked_interval(*(_read_iso(text) if is_iso else _read_words(text)))
    except Malformed:
        raise invalid_input("interval", text, SqlState.INVALID_DATETIME_FORMAT) from None
    except FieldOverflow:
        raise SqlState.INTERVAL_FIELD_OVERFLOW.error(
            f'interval field value out of range: "{text}"'
        ) from None
