"""Interval fields, as in `interval '1' day`.

Fields give a bare number its unit and cut off anything finer. Those of a constant are folded
into its text, if that loses nothing.
"""

from __future__ import annotations

import re

from msgspec.structs import replace

from splicepy.sql.cursor import Cursor
from splicepy.sql.syntax.queries import Cast, Constant, Expression, TypeName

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


def with_interval_fields(cursor: Cursor, interval: TypeName) -> TypeName:
    """Read the fields that follow, if any, such as DAY, YEAR TO MONTH or SECOND(3)."""
    if cursor.key not in _RANGES:
        return interval
    fields = cursor.advance().key
    if _RANGES[fields] and cursor.take("to"):
        fields += " to " + cursor.expect_any(*_RANGES[fields])
    has_precision = fields.endswith("second") and cursor.key == "("
    precision = (cursor.enclosed(cursor.integer),) if has_precision else ()
    return replace(interval, modifiers=precision, fields=fields)


def cast_to(operand: Expression, target: TypeName, position: int) -> Cast:
    """The cast, without an interval's fields if a constant can mean the same alone."""
    is_plain = target.fields and not target.modifiers and not target.array
    if is_plain and isinstance(operand, Constant) and operand.kind == "string":
        text, unit = operand.text.strip(" "), target.fields.rpartition(" ")[2]
        if re.fullmatch(_INTEGER + r"(?:\.[0-9]+)?" * (unit == "second"), text):
            return Cast(Constant("string", f"{text} {unit}"), replace(target, fields=""), position)
        if text == "00:00:00" or re.fullmatch(_WHOLE_VALUES[unit], text):
            return Cast(Constant("string", text), replace(target, fields=""), position)
    return Cast(operand, target, position)
