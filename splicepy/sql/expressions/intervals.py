"""Interval fields, as in `interval '1' day`.

Types here have no fields, so a constant's fields are folded into its text. They give a bare
number its unit and cut off anything finer; only values that lose nothing are accepted.
"""

from __future__ import annotations

import re

from splicepy.sql.cursor import Cursor
from splicepy.sql.syntax.queries import Constant

# Each field that an interval's range may start with, and those that it may end with.
_RANGES = {
    "year": ("month",),
    "month": (),
    "day": ("hour", "minute", "second"),
    "hour": ("minute", "second"),
    "minute": ("second",),
    "second": (),
}
INTERVAL_FIELDS = frozenset(_RANGES)
_INTEGER = "[-+]?[0-9]+"
_MONTHS = rf"(?:{_INTEGER} years? ?)?(?:{_INTEGER} mon(?:th)?s? ?)?"
_DAYS = rf"{_MONTHS}(?:{_INTEGER} days? ?)?"
# By the last field: values that read the same without it. These include all that PostgreSQL prints.
_WHOLE_VALUES = {
    "year": rf"{_INTEGER} years?",
    "month": rf"{_MONTHS}|{_INTEGER}-[0-9]+",
    "day": _DAYS,
    "hour": rf"{_DAYS}(?:{_INTEGER}:00:00|{_INTEGER} hours?)?",
    "minute": rf"{_DAYS}(?:{_INTEGER}:[0-9]+:00|{_INTEGER} min(?:ute)?s?)?",
    "second": rf"(?:{_DAYS}|{_INTEGER} )(?:{_INTEGER}:[0-9]+:[0-9.]+|{_INTEGER} sec(?:ond)?s?)?",
}


def read_interval_fields(cursor: Cursor) -> str:
    """Such as "day", "year to month" or "second(3)"; empty if none follow."""
    if cursor.key not in _RANGES:
        return ""
    fields = cursor.advance().key
    if _RANGES[fields] and cursor.take("to"):
        fields += " to " + cursor.expect_any(*_RANGES[fields])
    if fields.endswith("second") and cursor.key == "(":
        fields += f"({cursor.enclosed(cursor.integer)})"
    return fields


def apply_interval_fields(cursor: Cursor, constant: Constant) -> Constant:
    """Read the fields that follow, if any, and return the constant that means the same alone."""
    fields = read_interval_fields(cursor)
    if not fields:
        return constant
    text, unit = constant.text.strip(" "), fields.rpartition(" ")[2]
    if unit in _WHOLE_VALUES:
        if re.fullmatch(_INTEGER + r"(?:\.[0-9]+)?" * (unit == "second"), text):
            return Constant("string", f"{text} {unit}")
        if text == "00:00:00" or re.fullmatch(_WHOLE_VALUES[unit], text):
            return Constant("string", text)
    cursor.refuse(f"INTERVAL {fields.upper()} with this value", constant.position)
    return constant
