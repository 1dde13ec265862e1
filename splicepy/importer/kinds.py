"""What a cell's text could be a value of, without losing anything that the text says."""

from __future__ import annotations

import datetime
import re
from contextlib import suppress

from splicepy.errors import DataError
from splicepy.importer.cells import NULL_WORDS, Clock
from splicepy.values.datetime_input import parse_timestamp

TEXT = ("text",)
_WHOLE = r"-?(?:0|[1-9]\d{0,999})"
_THOUSANDS = r"-?[1-9]\d{0,2}"
_POWER = r"(?:[eE][-+]?\d{1,3})?"
_TIME = r"(?:[01]\d|2[0-3]):[0-5]\d"
_SECONDS = r":[0-5]\d(?:\.\d{1,6}0*)?"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*"
_CLOCK = rf"(?P<clock>,? (?:\d|[01]\d|2[0-3]):[0-5]\d(?:{_SECONDS})?(?: ?[AaPp][Mm])?)?"
_PATTERNS = {
    "integer": r"0|-?[1-9]\d{0,17}",
    "long": r"-?[1-9]\d{0,999}",
    # These two may as well be thousands.
    "three after point": rf"{_THOUSANDS}\.\d\d\d",
    "three after comma": rf"{_THOUSANDS},\d\d\d",
    "point": rf"(?:{_WHOLE}|-?)\.\d{{1,999}}{_POWER}",
    "comma": rf"{_WHOLE},\d{{1,999}}{_POWER}",
    "power": r"-?[1-9][eE][-+]\d{1,3}",  # Without the sign it is more often a code, as 2E10 is.
    "thousands": rf"{_THOUSANDS}(?:[,. '\u00a0\u202f]\d\d\d)+(?:[.,]\d+)?",
    "boolean": "true|false|True|False|TRUE|FALSE",
    "time": _TIME + _SECONDS,
    "uuid": "-".join(f"[0-9a-f]{{{digits}}}" for digits in (8, 4, 4, 4, 12)),
}
_KINDS = [(), *((name,) for name in _PATTERNS)]
_simple = re.compile("|".join(f"({each})" for each in _PATTERNS.values()), re.ASCII).fullmatch
_iso = re.compile(
    rf"\d{{4}}-\d\d-\d\d(?P<clock>[ T]{_TIME}(?:{_SECONDS})?(?P<zone>Z|[-+]\d\d(?::?\d\d)?)?)?",
    re.ASCII,
).fullmatch
_other_date = re.compile(
    rf"(?:\d{{4}}(?P<a>[-/.])\d\d?(?P=a)\d\d?"
    rf"|(?:\d\d?(?P<b>[-/.])\d\d?(?P=b)|\d\d?[- ]{_MONTH}[- ]|{_MONTH} \d\d?,? )"
    rf"(?P<year>\d\d(?:\d\d)?)){_CLOCK}",
    re.ASCII,
).fullmatch
_ORDERED = {order: Clock(datetime.UTC, order, 0).environment for order in ("DMY", "MDY")}


def kinds_of(text: str) -> tuple[str, ...]:
    """A date that fits only one order has that as its kind, and one that fits both "either"."""
    if found := _simple(text):
        return _KINDS[found.lastindex or 0]
    if found := _iso(text):
        return _iso_kinds(text, found)
    if found := _other_date(text):
        return _date_kinds(text, found)
    if not text:
        return ("empty",)
    return ("missing",) if text.lower() in NULL_WORDS else TEXT


def kinds_of_json(text: str) -> tuple[str, ...]:
    if text[0] == '"':
        return _iso_kinds(text[1:-1], found) if (found := _iso(text[1:-1])) else TEXT
    if text[0] in "[{":
        return ("document",)
    if found := _simple(text):
        return _KINDS[found.lastindex or 0]
    return ("power",) if re.fullmatch(rf"{_WHOLE}{_POWER}", text) else TEXT


def _iso_kinds(text: str, found: re.Match[str]) -> tuple[str, ...]:
    try:
        moment = datetime.datetime.fromisoformat(text)
    except ValueError:
        return TEXT
    if found["zone"]:
        return ("offset",) if moment.utcoffset() else ("utc",)
    return ("date", "clock") if found["clock"] else ("date",)


def _date_kinds(text: str, found: re.Match[str]) -> tuple[str, ...]:
    clock = ("clock",) if found["clock"] else ()
    if len(found["year"] or "") == 2:
        return "short year", *clock
    readings = {}
    for order, environment in _ORDERED.items():
        with suppress(DataError):
            readings[order] = parse_timestamp(text, environment)
    if len(readings) < 2:
        return (*readings, *clock) if readings else TEXT
    return "date" if readings["DMY"] == readings["MDY"] else "either", *clock
