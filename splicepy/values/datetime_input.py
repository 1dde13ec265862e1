"""Reading dates, times and timestamps.

ISO text takes a short cut. Other text is cut into fields, and what a number means depends on
its length, the parts seen before it and the session's date order. No part may come twice.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import Any

from splicepy.errors import DatabaseError, NotSupportedError, SqlState
from splicepy.values import gregorian, zoned_times, zones
from splicepy.values.failures import invalid_input
from splicepy.values.gregorian import DAY, EPOCH_ORDINAL, HOUR, MINUTE, SECOND
from splicepy.values.routines import Environment

_EPOCH = datetime(2000, 1, 1)
_MICROSECOND = timedelta(microseconds=1)
_MAX_TEXT = 256
_ISO_TIMESTAMP = r"\d{4}-\d\d-\d\d[ T][0-2]\d:\d\d:\d\d(?:\.\d{1,6})?"
_is_iso_timestamp = re.compile(_ISO_TIMESTAMP, re.ASCII).fullmatch
_is_iso_time = re.compile(
    r"([01]\d|2[0-3]):([0-5]\d):([0-5]\d)(?:\.(\d{1,6}))?", re.ASCII
).fullmatch
_is_iso_with_offset = re.compile(
    _ISO_TIMESTAMP + r"(?:Z|[+-](?:0\d|1[0-5])(?::[0-5]\d)?)", re.ASCII
).fullmatch

_FIELD = r"""(?ax)
    (?P<time> \d+:[\d:.]* )
  | (?P<date> \d+-\d+(?:-[\d-]*)? | \d+/\d+(?:/[\d/]*)? | \d+\.\d+\.[\d.]*
            | \d+-[a-z\d-]* | \d+/[a-z\d/]* | \d+\.(?!\d)[a-z\d.]* )
  | (?P<number> \d+(?:\.\d+)? | \.\d* )
  | (?P<offset> [+-]\s*\d[\d:.-]* )
  | (?P<word> [+-]\s*[a-z]+ | [a-z]+ )
  | (?P<gap> [\s!-*,/:-@\[-`{-~]+ )
"""
_MONTH_NAMES = "january february march april may june july august september october november"
_MONTHS = {
    spelling: number
    for number, name in enumerate([*_MONTH_NAMES.split(), "december"], 1)
    for spelling in (name, name[:3])
} | {"sept": 9}
_WEEKDAYS = """sun sunday mon monday tue tues tuesday wed weds wednesday thu thur thurs thursday
    fri friday sat saturday"""
_RELATIVE_DAYS = {"yesterday": -1, "today": 0, "tomorrow": 1}
_SPECIALS = ("epoch", "infinity", "-infinity")
_OTHER_WORDS = "ad allballs am at bc d h j jd julian m mm now on pm s t y"
_KEYWORDS = {*_MONTHS, *_WEEKDAYS.split(), *_RELATIVE_DAYS, *_SPECIALS, *_OTHER_WORDS.split()}
_MOST_FIELDS = 25
_MOST_IN_FIELDS = 129  # Characters, with one between fields.
_DATE_PARTS = ("year", "month", "day")


class Malformed(Exception):
    """The text is not a date or time at all."""


class FieldOverflow(Exception):
    """A part, such as the month, is out of its range."""


class _OffsetOverflow(Exception):
    pass


def fields(text: str, keywords: set[str] = _KEYWORDS) -> Iterator[tuple[str, str]]:
    """The kind and the lower-case text of each field."""
    if len(text.strip()) > _MAX_TEXT or not text.isascii():
        raise Malformed
    text = text.lower()
    next_field = re.compile(_FIELD).match
    position = 0
    while position < len(text):
        match = next_field(text, position)
        if not match:
            raise Malformed
        kind, field, position = str(match.lastgroup), match[0], match.end()
        if field.isalpha():
            start = "[-/.]" if field in keywords else r"[-/.+\d]"
            if tail := re.match(start + r"[-+/_.:a-z\d]*", text[position:]):
                kind, field, position = "date", field + tail[0], position + tail.end()
        if kind != "gap":
            yield kind, "".join(field.split())


def fraction_of_second(digits: str) -> int:
    return round(float(f"0.{digits}") * SECOND)


def read_clock(field: str) -> tuple[int, int]:
    """The hours, and the microseconds past them, of h:m, h:m:s or m:s.fraction."""
    match = re.fullmatch(r"(\d+):(\d*)(?::(\d*))?(?:\.(\d*))?", field)
    if not match:
        raise Malformed
    hours, minutes, seconds = int(match[1]), int(match[2] or 0), int(match[3] or 0)
    if match[3] is None and match[4] is not None:
        hours, minutes, seconds = 0, hours, minutes
    if minutes > 59 or seconds > 60:
        raise FieldOverflow
    return hours, minutes * MINUTE + seconds * SECOND + fraction_of_second(match[4] or "")


def _read_offset(field: str) -> tzinfo:
    match = re.match(r"[+-](\d+)(?::(\d*)(?::(\d*))?)?", field)
    if not match:
        raise Malformed
    hours, minutes, seconds = (int(part or 0) for part in match.groups())
    if match[2] is None and len(field) > 3 and match.end() == len(field):
        hours, minutes = divmod(hours, 100)
    if hours > 15 or minutes > 59 or seconds > 59:
        raise _OffsetOverflow
    if match.end() < len(field):
        raise Malformed
    offset = hours * HOUR + minutes * MINUTE + seconds * SECOND
    return zones.fixed_zone(-offset if field[0] == "-" else offset)


class _Reading:
    """The parts of a date and time that a text gives."""

    def __init__(self, environment: Environment, time_only: bool) -> None:
        self.environment = environment
        self.time_only = time_only
        self.parts: dict[str, Any] = {}
        self.refusal: DatabaseError | None = None
        self.named_month = False
        self.short_year = False
        self.fraction = 0  # Of a second, written after a part of the date.
        self.time_is_next = self.julian_is_next = self.overflows = False

    def read(self, text: str) -> None:
        found = list(fields(text))
        kinds = [kind for kind, _ in found]
        if len(found) > _MOST_FIELDS or sum(len(field) + 1 for _, field in found) > _MOST_IN_FIELDS:
            raise Malformed
        for place, (kind, field) in enumerate(found):
            time_is_next, self.time_is_next = self.time_is_next, False
            # A time may have a date only at its start, before its clock or a zone's name.
            leads = place == 0 and len(kinds) > 1
            is_dated = leads and (kinds[-1] == "date" or (kind, kinds[1]) == ("date", "time"))
            if self.julian_is_next:
                self.julian_day(field)
            elif kind == "time":
                hours, rest = read_clock(field)
                if not self.time_only and hours * HOUR + rest > DAY:
                    raise FieldOverflow
                self.set(clock=(hours, rest))
            elif kind == "offset" and not time_is_next:
                self.set(zone=_read_offset(field))
            elif kind == "word" and not time_is_next:
                self.word(field)
            elif kind == "date" or (self.time_only and is_dated and "." in field):
                self.date_or_zone(field, time_is_next or (self.time_only and not is_dated))
            elif kind == "number" and (time_is_next or self.time_only):
                self.packed_time(field)
            elif kind == "number":
                self.number(field)
            else:
                raise Malformed
        if self.time_is_next or self.julian_is_next:
            raise Malformed

    def julian_day(self, field: str) -> None:
        match = re.fullmatch(r"(\d+)(\.\d*)?", field)
        if not match:
            raise Malformed
        if int(match[1]) >= 2**31:
            raise FieldOverflow
        self.julian_is_next = False
        year, month, day = gregorian.from_days(int(match[1]) + gregorian.FIRST_DATE)
        era = {} if year > 0 else {"era": "bc"}
        self.set(year=year if year > 0 else 1 - year, month=month, day=day, **era)
        if match[2]:
            self.set(clock=divmod(int(float(f"0{match[2]}") * DAY), HOUR))

    def set(self, **parts: object) -> None:
        if not self.parts.keys().isdisjoint(parts):
            raise Malformed
        self.parts.update(parts)

    def set_days(self, days: int) -> None:
        self.set(**dict(zip(_DATE_PARTS, gregorian.from_days(days), strict=True)))

    def has_date(self) -> bool:
        return all(part in self.parts for part in _DATE_PARTS)

    def local_now(self) -> int:
        return zones.to_local(self.environment.time_zone, self.environment.transaction_time())

    def word(self, word: str) -> None:
        if self.time_only and word in (*_MONTHS, *_WEEKDAYS.split(), *_RELATIVE_DAYS, *_SPECIALS):
            raise Malformed
        if word in _MONTHS:
            month = self.parts.get("month")
            if month and month <= 31 and not self.named_month and "day" not in self.parts:
                self.set(day=self.parts.pop("month"))  # As in "8 Jan 1999".
            self.set(month=_MONTHS[word])
            self.named_month = True
        elif word in _RELATIVE_DAYS:
            self.set_days(self.local_now() // DAY + _RELATIVE_DAYS[word])
        elif word == "now":
            now = self.environment.transaction_time()
            offset = zones.offset_at(self.environment.time_zone, now)
            self.set_days((now + offset) // DAY)
            self.set(clock=divmod((now + offset) % DAY, HOUR), zone=zones.fixed_zone(offset))
        elif word == "allballs":
            self.set(clock=(0, 0), zone=UTC)
        elif word in _SPECIALS:
            self.set(special=word)
        elif word in ("am", "pm"):
            self.set(meridiem=word)
        elif word in ("ad", "bc"):
            self.set(era=word)
        elif word in _WEEKDAYS.split():
            self.set(weekday=word)
        elif word == "t" and self.time_only != self.has_date():
            self.time_is_next = True
        elif word in ("j", "jd", "julian"):
            self.julian_is_next = True
        elif word not in ("at", "on"):
            zone = zones.find_zone(word)
            if zone is None:
                raise Malformed
            self.set(zone=zone)

    def date_or_zone(self, field: str, time_is_next: bool) -> None:
        after_date = "month" in self.parts and "day" in self.parts
        if time_is_next or after_date:
            if field[0].isalpha():
                self.named_zone(field)
            elif "clock" in self.parts:
                raise Malformed
            else:
                time, sign, offset = field.partition("-")
                self.set(zone=_read_offset(sign + offset))
                self.packed_time(time)
            return
        pieces = re.findall(r"\d+|[a-z]+", field)
        for piece in filter(str.isalpha, pieces):
            if piece not in _MONTHS:
                raise Malformed
            self.set(month=_MONTHS[piece])
            self.named_month = True
        for piece in filter(str.isdigit, pieces):
            self.date_number(piece)
        if self.parts.keys() - {"zone", "yearday"} != set(_DATE_PARTS):
            raise Malformed

    def named_zone(self, name: str) -> None:
        try:
            zone = zones.named_zone(name)
        except NotSupportedError as error:  # Which matters only if the rest makes sense.
            zone, self.refusal = UTC, error
        self.set(zone=zone)

    def number(self, field: str) -> None:
        no_date = self.parts.keys().isdisjoint(_DATE_PARTS)
        if "." in field and no_date:
            self.date_or_zone(field, time_is_next=False)
        elif self.has_date() and "clock" in self.parts and field.isdigit() and int(field) >= 2**31:
            raise FieldOverflow
        elif self.has_date() or field.find(".") > 2 or ("." in field and len(field) >= 6):
            self.packed_time(field)
        elif "." in field:
            whole, _, fraction = field.partition(".")
            if not whole:
                raise Malformed
            self.date_number(whole)
            self.fraction = fraction_of_second(fraction)
        elif len(field) >= 6 and (no_date or "clock" not in self.parts):
            self.set(year=int(field[:-4]), month=int(field[-4:-2]), day=int(field[-2:]))
            self.short_year = len(field) == 6
        else:
            self.date_number(field)

    def packed_time(self, field: str) -> None:
        match = re.fullmatch(r"(\d\d)(\d\d)(\d\d)?(?:\.(\d*))?", field)
        if not match:
            raise Malformed
        minutes, seconds = int(match[2]), int(match[3] or 0)
        rest = minutes * MINUTE + seconds * SECOND + fraction_of_second(match[4] or "")
        self.set(clock=(int(match[1]), rest))
        self.overflows = self.time_only and (minutes > 59 or seconds > 60)

    def date_number(self, digits: str) -> None:
        value, long = int(digits), len(digits) >= 3
        if value >= 2**31:
            raise FieldOverflow
        order = self.environment.date_order
        match "".join(part[0] for part in _DATE_PARTS if part in self.parts):
            case "y" if len(digits) == 3 and 1 <= value <= 366:
                self.set(month=1, day=1, yearday=value)
                return
            case "":
                part = "year" if long or order == "YMD" else "day" if order == "DMY" else "month"
            case "y" | "d":
                part = "month"
            case "m":
                part = "year" if self.named_month and (long or order == "YMD") else "day"
            case "ym" if self.named_month and long and self.short_year:
                self.set(day=self.parts.pop("year"))
                part = "year"
            case "ym":
                part = "day"
            case "md":
                part = "year"
            case _:
                raise Malformed
        self.set(**{part: value})
        if part == "year":
            self.short_year = not long

    def checked_year(self) -> int:
        """It checks whichever parts of the date are there."""
        parts = self.parts
        if not 1 <= parts.get("month", 1) <= 12 or not 1 <= parts.get("day", 1) <= 31:
            raise FieldOverflow('Perhaps you need a different "datestyle" setting.')
        year: int = parts.get("year", 1)
        if self.short_year and parts.get("era") != "bc":
            year += 2000 if year < 70 else 1900
        if not 0 < year < 2**31:
            raise FieldOverflow
        return year

    def days(self) -> int:
        parts, year = self.parts, self.checked_year()
        if not self.has_date():
            raise Malformed
        if parts.get("era") == "bc":
            year = 1 - year
        try:
            days = gregorian.to_days(year, parts["month"], parts["day"])
        except ValueError:
            raise FieldOverflow from None
        return days + int(parts.get("yearday", 1)) - 1

    def time(self) -> int:
        hours, rest = self.parts.get("clock", (0, self.fraction))
        if meridiem := self.parts.get("meridiem"):
            if hours > 12:
                raise FieldOverflow
            hours = hours % 12 + (12 if meridiem == "pm" else 0)
        time: int = hours * HOUR + rest
        if time > DAY or self.overflows:
            raise FieldOverflow
        return time


def _read(text: str, environment: Environment, type_name: str) -> tuple[int, int, tzinfo | None]:
    """The days, the time of day and the zone. An infinity comes as an infinite date."""
    reading = _Reading(environment, time_only=type_name.split()[0] == "time")
    try:
        reading.read(text)
        special, time = reading.parts.get("special"), reading.time()
        reading.checked_year()
        is_whole = "clock" in reading.parts if reading.time_only else reading.has_date()
        if reading.refusal and is_whole:
            raise reading.refusal
        if reading.time_only:
            if "clock" not in reading.parts:
                raise Malformed
            zone = reading.parts.get("zone")
            if not reading.parts.keys().isdisjoint(_DATE_PARTS):
                local = reading.days() * DAY + time
                offset = local - zones.from_local(zone or environment.time_zone, local)
                return 0, time, zones.fixed_zone(offset)
            if zone is not None and zone.utcoffset(None) is None:
                raise Malformed  # Its offset depends on the date.
            return 0, time, zone
        if special == "epoch":
            return gregorian.UNIX_EPOCH // DAY, 0, UTC
        if special:
            negative = special[0] == "-"
            return gregorian.DATE_MINUS_INFINITY if negative else gregorian.DATE_INFINITY, 0, None
        days = reading.days()
    except Malformed:
        raise invalid_input(type_name, text, SqlState.INVALID_DATETIME_FORMAT) from None
    except FieldOverflow as overflow:
        raise SqlState.DATETIME_FIELD_OVERFLOW.error(
            f'date/time field value out of range: "{text}"', hint=str(overflow) or None
        ) from None
    except _OffsetOverflow:
        raise SqlState.INVALID_TIME_ZONE_DISPLACEMENT.error(
            f'time zone displacement out of range: "{text}"'
        ) from None
    if not gregorian.FIRST_DATE - (type_name != "date") <= days < gregorian.END_DATE:
        raise _out_of_range(type_name.split()[0], text)
    return days, time, reading.parts.get("zone")


def _out_of_range(what: str, text: str) -> DatabaseError:
    return SqlState.DATETIME_FIELD_OVERFLOW.error(f'{what} out of range: "{text}"')


def parse_date(text: str, environment: Environment) -> int:
    if len(text) == 10 and text[4] == text[7] == "-":
        try:
            return date.fromisoformat(text).toordinal() - EPOCH_ORDINAL
        except ValueError:
            pass
    return _read(text, environment, "date")[0]


def parse_time(text: str, environment: Environment) -> int:
    if match := _is_iso_time(text):
        hours, minutes, seconds, fraction = match.groups("")
        whole = int(hours) * HOUR + int(minutes) * MINUTE + int(seconds) * SECOND
        return whole + int(fraction.ljust(6, "0"))
    return _read(text, environment, "time")[1]


def parse_timetz(text: str, environment: Environment) -> int:
    _, time, zone = _read(text, environment, "time with time zone")
    if zone is None:
        return zoned_times.of_time(environment, time)
    return zoned_times.join(time, zones.offset_at(zone, 0))


def parse_timestamp(text: str, environment: Environment) -> int:
    if _is_iso_timestamp(text):
        try:
            return (datetime.fromisoformat(text) - _EPOCH) // _MICROSECOND
        except ValueError:
            pass
    days, time, _ = _read(text, environment, "timestamp")
    return _moment(text, days, time, UTC)


def parse_timestamptz(text: str, environment: Environment) -> int:
    try:
        if _is_iso_with_offset(text):
            return (datetime.fromisoformat(text) - _EPOCH.replace(tzinfo=UTC)) // _MICROSECOND
        if _is_iso_timestamp(text):
            local = (datetime.fromisoformat(text) - _EPOCH) // _MICROSECOND
            return zones.from_local(environment.time_zone, local)
    except ValueError:
        pass
    days, time, zone = _read(text, environment, "timestamp with time zone")
    return _moment(text, days, time, zone or environment.time_zone)


def _moment(text: str, days: int, time: int, zone: tzinfo) -> int:
    if not gregorian.is_finite_date(days):
        return gregorian.TIMESTAMP_INFINITY if days > 0 else gregorian.TIMESTAMP_MINUS_INFINITY
    moment = zones.from_local(zone, days * DAY + time)
    if not gregorian.FIRST_TIMESTAMP <= moment < gregorian.END_TIMESTAMP:
        raise _out_of_range("timestamp", text)
    return moment
