"""Dates and timestamps from text, by a template. A field that is zero counts as not given."""

from __future__ import annotations

import re
import string
from collections import defaultdict
from collections.abc import Sequence

from splicepy.errors import SqlState
from splicepy.values import gregorian, zones
from splicepy.values.datetimes import to_precision
from splicepy.values.formatting.templates import (
    BLANKS,
    JULIAN_EPOCH,
    MONTHS,
    WEEKDAYS,
    Item,
    moment_items,
    roman,
)
from splicepy.values.gregorian import DAY, HOUR, MINUTE, SECOND
from splicepy.values.integers import remainder
from splicepy.values.routines import Environment
from splicepy.values.strings import upper

_invalid = SqlState.INVALID_DATETIME_FORMAT.error
_overflow = SqlState.DATETIME_FIELD_OVERFLOW.error
_SEPARATORS = frozenset(BLANKS + string.punctuation)
_INTEGER = re.compile(r"\s*([+-]?)0*(\d+)", re.ASCII)
_YEARS = ("YYYY", "YYY", "YY", "Y", "IYYY", "IYY", "IY", "I")
_ISO = {"IDDD", "ID", "IW", *_YEARS[4:]}
_GREGORIAN = {"DDD", "DD", "D", "MM", "MONTH", "MON", "RM", "WW", "W", "Y,YYY", *_YEARS[:4]}
# The field that each pattern sets, and its digits when another number follows at once.
_NUMBERS = {
    **{key: ("year", len(key)) for key in _YEARS},
    **dict.fromkeys(("HH", "HH12", "HH24"), ("hour", 2)),
    **{key: (key, len(key)) for key in ("MI", "SS", "MM", "DD", "CC", "Q", "W", "J")},
    **{key: ("seconds", len(key)) for key in ("SSSS", "SSSSS")},
    **{f"FF{digits}": ("US", digits) for digits in range(1, 7)},
    **dict.fromkeys(("DDD", "IDDD"), ("day of year", 3)),
    **dict.fromkeys(("WW", "IW"), ("week", 2)),
    **dict.fromkeys(("D", "ID"), ("weekday", 1)),
    "MS": ("MS", 3),
    "US": ("US", 6),
    "TZH": ("TZH", 2),
    "TZM": ("TZM", 2),
}
_UNSIGNED = {*_NUMBERS, "Y,YYY"} - {"TZH"}
# The field that each pattern sets, its words, and the value of the first.
_WORDS: dict[str, tuple[str, Sequence[str], int]] = {
    **dict.fromkeys(("AM", "PM"), ("pm", ("AM", "PM"), 0)),
    **dict.fromkeys(("A.M.", "P.M."), ("pm", ("A.M.", "P.M."), 0)),
    **dict.fromkeys(("AD", "BC"), ("bc", ("AD", "BC"), 0)),
    **dict.fromkeys(("A.D.", "B.C."), ("bc", ("A.D.", "B.C."), 0)),
    "MONTH": ("MM", MONTHS, 1),
    "MON": ("MM", [name[:3] for name in MONTHS], 1),
    "RM": ("MM", [roman(month) for month in range(1, 13)], 1),
    "DAY": ("weekday", WEEKDAYS, 1),
    "DY": ("weekday", [name[:3] for name in WEEKDAYS], 1),
}


class _Reader:
    def __init__(self, text: str, template: str) -> None:
        self.text = text
        self.position = 0
        self.fields: defaultdict[str, int] = defaultdict(int)
        self.is_iso: bool | None = None
        self.extra_blanks = 0  # Skipped beyond those of the template.
        self.scan(moment_items(template))

    def peek(self, count: int = 1) -> str:
        return self.text[self.position : self.position + count]

    def skip_blanks(self) -> int:
        start = self.position
        while self.peek() and self.peek() in BLANKS:
            self.position += 1
        return self.position - start

    def scan(self, items: Sequence[Item]) -> None:
        exact = False
        for index, item in enumerate(items):
            if not self.peek():
                break
            exact = exact or item.key == "FX"
            if not exact and (item.key or not index):
                self.extra_blanks += self.skip_blanks()
            if item.key:
                self.read(item, items[index + 1] if index + 1 < len(items) else None)
                self.extra_blanks = 0 if exact else self.skip_blanks()
            elif not exact and not item.quoted and item.text in _SEPARATORS:
                if self.peek() in _SEPARATORS:
                    self.position += 1
                else:
                    self.extra_blanks -= 1
            elif not exact and self.extra_blanks > 0:
                self.extra_blanks -= 1
            else:
                self.position += 1

    def store(self, item: Item, field: str, value: int) -> None:
        if self.fields[field] not in (0, value):
            raise _invalid(f'conflicting values for "{item.text}" field in formatting string')
        self.fields[field] = value

    def read(self, item: Item, following: Item | None) -> None:
        key = item.key
        if key in _ISO or key in _GREGORIAN:
            if self.is_iso not in (None, key in _ISO):
                raise _invalid(
                    "invalid combination of date conventions",
                    hint="Do not mix Gregorian and ISO week date conventions in a template.",
                )
            self.is_iso = key in _ISO
        if key in ("TZ", "OF"):
            raise SqlState.FEATURE_NOT_SUPPORTED.error(
                f'formatting field "{item.text}" is only supported in to_char'
            )
        if key in ("HH", "HH12", "AM", "PM", "A.M.", "P.M."):
            self.fields["twelve hours"] = 1
        if key in _WORDS:
            self.read_word(item, *_WORDS[key])
        elif key != "FX":
            if key == "Y,YYY":
                self.read_grouped_year(item)
            else:
                self.read_number(item, following)
            self.position += len(item.suffix)

    def read_word(self, item: Item, field: str, words: Sequence[str], first: int) -> None:
        found = [word for word in words if upper(self.peek(len(word))) == word.upper()]
        if not found:
            rest = re.split(f"[{BLANKS}]", self.text[self.position :], maxsplit=1)[0]
            raise _invalid(f'invalid value "{rest}" for "{item.text}"')
        word = max(found, key=len)
        self.position += len(word)
        self.store(item, field, words.index(word) + first)

    def read_grouped_year(self, item: Item) -> None:
        match = re.compile(r"([+-]?\d{1,6}),(\d{1,3})", re.ASCII).match(self.text, self.position)
        if not match:
            raise _invalid('invalid input string for "Y,YYY"')
        self.position = match.end()
        self.store(item, "year", 1000 * int(match[1]) + int(match[2]))
        self.fields["year digits"] = 4

    def read_integer(self, item: Item, width: int, following: Item | None) -> int:
        self.skip_blanks()
        end = len(self.text)
        adjoins = following and (following.key in _UNSIGNED or following.text.isdigit())
        fixed = adjoins and item.prefix != "FM" and not item.suffix
        if fixed and (end := self.position + width) > len(self.text):
            raise _invalid(f'source string too short for "{item.text}" formatting field')
        match = _INTEGER.match(self.text, self.position, end)
        if not match or (fixed and match.end() < end):
            raise _invalid(f'invalid value "{self.peek(width)}" for "{item.text}"')
        self.position = match.end()
        if not -(2**31) <= (value := int(match[1] + match[2][:11])) < 2**31:
            raise _overflow(f'value for "{item.text}" in source string is out of range')
        return value

    def read_number(self, item: Item, following: Item | None) -> None:
        key, fields = item.key, self.fields
        field, width = _NUMBERS[key]
        if key == "TZH":
            if self.peek() in ("+", "-", " "):
                self.position += 1
                self.extra_blanks = 1
            is_west = self.extra_blanks > 0 and self.text[self.position - 1] == "-"
            fields["zone sign"] = -1 if is_west else 1
        elif key == "TZM":
            fields["zone sign"] = fields["zone sign"] or 1
        start = self.position
        value = self.read_integer(item, width, following)
        length = self.position - start
        if key != "Q":
            self.store(item, field, value)
        if field in ("MS", "US"):
            fields[field] *= 10 ** max((3 if field == "MS" else 6) - length, 0)
            fields["precision"] = width if key.startswith("FF") else 0
        elif key == "ID":
            fields[field] = value + 1 if value < 7 else 1
        elif field == "year":
            fields["year digits"] = width
            if width < 4 and length < 4:  # The year nearest to 2020 that ends so.
                bases = ((70, 2000), (100, 1900), (520, 2000), (1000, 1000))
                fields[field] += next(base for limit, base in bases if value < limit)

    def out_of_range(self) -> Exception:
        return _overflow(f'date/time field value out of range: "{self.text}"')

    def time(self) -> int:
        fields = self.fields
        minutes, second = divmod(fields["seconds"], 60)
        hour, minute = divmod(minutes, 60)
        hour, minute, second = (
            fields["hour"] or hour,
            fields["MI"] or minute,
            fields["SS"] or second,
        )
        if fields["twelve hours"]:
            if not 1 <= hour <= 12:
                raise _invalid(
                    f'hour "{hour}" is invalid for the 12-hour clock',
                    hint="Use the 24-hour clock, or give an hour between 1 and 12.",
                )
            hour = hour % 12 + 12 * fields["pm"]
        fraction = 1000 * fields["MS"] + fields["US"]
        if not (
            0 <= hour < 24 and 0 <= minute < 60 and 0 <= second < 60 and 0 <= fraction < SECOND
        ):
            raise self.out_of_range()
        return hour * HOUR + minute * MINUTE + second * SECOND + fraction

    def year(self) -> int | None:
        year, sign = self.fields["year"], -1 if self.fields["bc"] else 1
        century = sign * self.fields["CC"]
        if year and (not century or self.fields["year digits"] > 2):
            return sign * year + (sign * year < 0)
        if not century:
            return None
        within = (remainder(year, 100) or None) if year else 1
        if within is None:
            return 100 * century + (century < 0)
        if century > 0:
            return 100 * (century - 1) + within
        return 100 * (century + 1) - within + 1 if year else 100 * century + 1

    def days(self) -> int:
        fields, given_year = self.fields, self.year()
        year, month, day = given_year or 0, 1, 1
        if fields["J"]:
            given_year, month, day = gregorian.from_days(fields["J"] - JULIAN_EPOCH)
            year = given_year
        week, day_of_year = fields["week"], fields["day of year"]
        if week and self.is_iso:
            weekday = fields["weekday"] and (fields["weekday"] - 2) % 7
            year, month, day = gregorian.from_days(_iso_start(year) + 7 * (week - 1) + weekday)
        elif week:
            day_of_year = 7 * (week - 1) + 1
        day = 7 * (fields["W"] - 1) + 1 if fields["W"] else fields["DD"] or day
        month = fields["MM"] or month
        if day_of_year and (month <= 1 or day <= 1):
            if not year and not fields["bc"]:
                raise _invalid("cannot calculate day of year without year information")
            start = _iso_start(year) if self.is_iso else gregorian.to_days(year, 1, 1)
            found = gregorian.from_days(start + day_of_year - 1)
            if self.is_iso:
                year, month, day = found
            elif found[0] != year:
                raise self.out_of_range()
            else:
                month, day = month if month > 1 else found[1], day if day > 1 else found[2]
        try:
            return gregorian.to_days(year, month, day)
        except (ValueError, OverflowError):
            raise self.out_of_range() from None

    def offset(self) -> int | None:
        hours, minutes, sign = self.fields["TZH"], self.fields["TZM"], self.fields["zone sign"]
        if not (0 <= hours <= 15 and 0 <= minutes < 60):
            raise SqlState.INVALID_TIME_ZONE_DISPLACEMENT.error(
                f'time zone displacement out of range: "{self.text}"'
            )
        return sign * (hours * HOUR + minutes * MINUTE) if sign else None


def _iso_start(year: int) -> int:
    fourth = gregorian.to_days(year, 1, 4)
    return fourth - (fourth + 5) % 7


def read_date(text: str, template: str) -> int:
    reader = _Reader(text, template)
    _, days, _ = reader.time(), reader.days(), reader.offset()
    if not gregorian.FIRST_DATE <= days < gregorian.END_DATE:
        raise _overflow(f'date out of range: "{text}"')
    return days


def read_timestamp(environment: Environment, text: str, template: str) -> int:
    reader = _Reader(text, template)
    local, offset = reader.time() + reader.days() * DAY, reader.offset()
    moment = zones.from_local(environment.time_zone, local) if offset is None else local - offset
    return gregorian.checked_timestamp(to_precision(moment, reader.fields["precision"] or 6))
