"""Intervals that are restricted to some fields, as in `interval day to minute`."""

from __future__ import annotations

import re
from collections.abc import Callable

from splicepy.values.gregorian import HOUR, SECOND
from splicepy.values.interval_input import parse_interval
from splicepy.values.intervals import Interval, split
from splicepy.values.routines import Environment
from splicepy.values.types import INTERVAL_FIELDS, SqlType

_LAST_NUMBER = re.compile(r"(?:^|[\s@])[+-]?(?:\d++\.?\d*+|\.\d++)\s*+$", re.ASCII)
_SHORT_CLOCK = re.compile(r"(?<![\d:.])\d++:\d++(?![:.])", re.ASCII)


def parser(type: SqlType) -> Callable[[str, Environment], Interval]:
    """A last number without a unit counts the last field; 1:30 can be minutes and seconds."""
    fields = INTERVAL_FIELDS[type.modifiers[1]]

    def parse(text: str, environment: Environment) -> Interval:
        if _LAST_NUMBER.search(text):
            text = f"{text} {fields.split()[-1]}"
        if fields == "minute to second":
            text = _SHORT_CLOCK.sub(r"0:\g<0>", text)
        return parse_interval(text, environment)

    return parse


def truncated(last_field: str, span: Interval) -> Interval:
    """Without what is finer than the last field, which is not the seconds."""
    months, days, time = span
    if last_field in ("hour", "minute"):
        return months, days, time - split(time, HOUR if last_field == "hour" else 60 * SECOND)[1]
    if last_field == "year":
        return months - split(months, 12)[1], 0, 0
    return months, days if last_field == "day" else 0, 0
