"""Timestamps and intervals as text, by a template."""

from __future__ import annotations

from datetime import tzinfo

from msgspec import Struct

from splicepy.errors import SqlState, unsupported
from splicepy.values import gregorian, zones
from splicepy.values.formatting.templates import (
    JULIAN_EPOCH,
    MONTHS,
    WEEKDAYS,
    Item,
    in_case_of,
    moment_items,
    ordinal_suffix,
    roman,
)
from splicepy.values.gregorian import DAY, HOUR, MINUTE, SECOND
from splicepy.values.integers import remainder, truncating_divide
from splicepy.values.intervals import Interval, split

_FRACTIONS = {"MS": 3, "US": 6, **{f"FF{digits}": digits for digits in range(1, 7)}}
_YEARS = ("YYYY", "YYY", "YY", "Y", "IYYY", "IYY", "IY", "I")
_ERAS = ("AD", "BC", "A.D.", "B.C.")
_CALENDAR_WORDS = {*_ERAS, "MONTH", "MON", "DAY", "DY", "D", "ID", "TZ", "TZH", "TZM", "OF"}


class _Fields(Struct, frozen=True):
    year: int
    month: int
    day: int
    time: int
    days: int | None = None  # Since the epoch; None for an interval.
    offset: int = 0
    zone: tzinfo | None = None


def _shown_year(fields: _Fields, year: int) -> int:
    return year if year > 0 or fields.days is None else 1 - year


def _signed(value: int, width: int) -> tuple[int, int]:
    return value, width + (value < 0)


def _iso_number(key: str, fields: _Fields) -> tuple[int, int]:
    if fields.days is None:
        raise unsupported(f'the pattern "{key}" for an interval')
    matching, years = gregorian.in_cycle(fields.days)
    year, week, weekday = matching.isocalendar()
    if key in _YEARS:
        year = _shown_year(fields, year + years)
        return year if key == "IYYY" else year % 10 ** len(key), len(key)
    return {
        "IW": (week, 2),
        "ID": (weekday, 1),
        "IDDD": (7 * (week - 1) + weekday, 3),
        "D": (weekday % 7 + 1, 1),
        "J": (fields.days + JULIAN_EPOCH, 1),
    }[key]


def _day_of_year(fields: _Fields) -> int:
    if fields.days is None:
        return (fields.year * 12 + fields.month) * 30 + fields.day
    return fields.days - gregorian.to_days(fields.year, 1, 1) + 1


def _number(key: str, fields: _Fields) -> tuple[int, int]:
    """The value of a pattern, and the width to fill with zeros."""
    year, time = fields.year, fields.time
    match key:
        case "YYYY":
            return _signed(_shown_year(fields, year), 4)
        case "MM":
            return _signed(fields.month, 2)
        case "DD":
            return fields.day, 2
        case "HH24":
            return _signed(truncating_divide(time, HOUR), 2)
        case "HH" | "HH12":
            return remainder(truncating_divide(time, HOUR), 12) or 12, 2 + (time <= -HOUR)
        case "MI":
            return _signed(truncating_divide(remainder(time, HOUR), MINUTE), 2)
        case "SS":
            return _signed(truncating_divide(remainder(time, MINUTE), SECOND), 2)
        case "SSSS" | "SSSSS":
            return truncating_divide(time, SECOND), 1
        case "YYY" | "YY" | "Y":
            year = _shown_year(fields, year)
            return remainder(year, 10 ** len(key)), len(key) + (year < 0 and key != "Y")
        case "CC" if fields.days is None:
            return _signed(truncating_divide(year, 100), 2)
        case "CC":
            return _signed((year + 99) // 100 if year > 0 else -(-year // 100) - 1, 2)
        case "DDD":
            return _day_of_year(fields), 3
        case "WW":
            return truncating_divide(_day_of_year(fields) - 1, 7) + 1, 2
        case "W":
            return truncating_divide(fields.day - 1, 7) + 1, 1
        case "Q":
            return truncating_divide(fields.month - 1, 3) + 1, 1
    return _iso_number(key, fields)


def _calendar_word(item: Item, fields: _Fields, days: int) -> str | None:
    key = item.key
    if key in _ERAS:
        return in_case_of(item.text, _ERAS[2 * ("." in key) + (fields.year <= 0)])
    if key in ("MONTH", "MON", "DAY", "DY"):
        name = MONTHS[fields.month - 1] if key[0] == "M" else WEEKDAYS[(days + 6) % 7]
        name = name[:3] if key in ("MON", "DY") else name if item.prefix else name.ljust(9)
        return in_case_of(item.text, name)
    if key == "TZ":
        moment = days * DAY + fields.time - fields.offset
        name = zones.abbreviation_at(fields.zone, moment) if fields.zone else ""
        return name if item.text == key else name.lower()
    hours, rest = divmod(abs(fields.offset), HOUR)
    sign, minutes = "-" if fields.offset < 0 else "+", f"{rest // MINUTE:02d}"
    if key == "OF":
        return f"{sign}{hours:0{1 if item.prefix == 'FM' else 2}d}{f':{minutes}' if rest else ''}"
    return {"TZH": f"{sign}{hours:02d}", "TZM": minutes}.get(key)


def _write(item: Item, fields: _Fields) -> str:
    key, fill = item.key, item.prefix != "FM"
    if key in _CALENDAR_WORDS:
        if fields.days is None:
            raise SqlState.INVALID_DATETIME_FORMAT.error(
                "invalid format specification for an interval value",
                hint="Intervals are not tied to specific calendar dates.",
            )
        if (word := _calendar_word(item, fields, fields.days)) is not None:
            return word
    if key in ("AM", "PM", "A.M.", "P.M."):
        return in_case_of(item.text, "AP"[remainder(fields.time, DAY) >= 12 * HOUR] + key[1:])
    if key == "FX" or (key == "Q" and not fields.month):
        return ""
    if key == "RM":
        if not fields.month and not fields.year:
            return ""
        month = fields.month % 13 or (12 if fields.year > 0 else 1)
        return in_case_of(item.text, roman(month)).ljust(4 * fill)
    if key in _FRACTIONS:
        width = _FRACTIONS[key]
        digits = f"{truncating_divide(remainder(fields.time, SECOND), 10 ** (6 - width)):0{width}d}"
    elif key == "Y,YYY":
        digits = "{},{:03d}".format(*split(_shown_year(fields, fields.year), 1000))
    else:
        value, width = _number(key, fields)
        digits = str(value).zfill(width * fill)
    return digits + ordinal_suffix(digits, item.suffix) if item.suffix else digits


def _write_all(template: str, fields: _Fields) -> str | None:
    parts = [_write(item, fields) if item.key else item.text for item in moment_items(template)]
    return "".join(parts) if template else None


def write_timestamp(moment: int, template: str, zone: tzinfo | None = None) -> str | None:
    if not gregorian.is_finite_timestamp(moment):
        return None
    offset = zones.offset_at(zone, moment) if zone else 0
    days, time = divmod(moment + offset, DAY)
    return _write_all(template, _Fields(*gregorian.from_days(days), time, days, offset, zone))


def write_interval(span: Interval, template: str) -> str | None:
    return _write_all(template, _Fields(*split(span[0], 12), span[1], span[2]))
