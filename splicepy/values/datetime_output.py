"""Dates, times and intervals as text, in the styles ISO, postgres and iso_8601."""

from __future__ import annotations

from datetime import date

from splicepy.values.gregorian import (
    DAY,
    EPOCH_ORDINAL,
    SECOND,
    from_days,
    is_finite_date,
    is_finite_timestamp,
)
from splicepy.values.integers import truncating_divide
from splicepy.values.routines import Environment
from splicepy.values.zones import offset_at

_LAST_ORDINAL = date.max.toordinal()


def _infinity(value: int) -> str:
    return "infinity" if value > 0 else "-infinity"


def _dated(days: int, rest: str = "") -> str:
    if 1 <= (ordinal := days + EPOCH_ORDINAL) <= _LAST_ORDINAL:
        return date.fromordinal(ordinal).isoformat() + rest
    year, month, day = from_days(days)
    if year > 0:
        return f"{year:04d}-{month:02d}-{day:02d}{rest}"
    return f"{1 - year:04d}-{month:02d}-{day:02d}{rest} BC"


def format_date(days: int) -> str:
    return _dated(days) if is_finite_date(days) else _infinity(days)


def format_time(microseconds: int) -> str:
    seconds, fraction = divmod(microseconds, SECOND)
    text = f"{seconds // 3600:02d}:{seconds // 60 % 60:02d}:{seconds % 60:02d}"
    return f"{text}.{fraction:06d}".rstrip("0") if fraction else text


def format_timestamp(moment: int) -> str:
    if not is_finite_timestamp(moment):
        return _infinity(moment)
    days, time = divmod(moment, DAY)
    return _dated(days, f" {format_time(time)}")


def format_timestamptz(moment: int, environment: Environment) -> str:
    if not is_finite_timestamp(moment):
        return _infinity(moment)
    offset = offset_at(environment.time_zone, moment)
    days, time = divmod(moment + offset, DAY)
    return _dated(days, f" {format_time(time)}{format_offset(offset)}")


def format_offset(offset: int) -> str:
    size = format_time(abs(offset)).removesuffix(":00").removesuffix(":00")
    return f"{'-' if offset < 0 else '+'}{size}"


def format_interval(value: tuple[int, int, int]) -> str:
    months, days, time = value
    years = truncating_divide(months, 12)
    parts = []
    plus = ""  # A positive part shows its sign only after a negative one.
    for count, unit in ((years, "year"), (months - 12 * years, "mon"), (days, "day")):
        if count:
            parts.append(f"{plus if count > 0 else ''}{count} {unit}{'' if count == 1 else 's'}")
            plus = "+" if count < 0 else ""
    if time or not parts:
        parts.append(("-" if time < 0 else plus) + format_time(abs(time)))
    return " ".join(parts)


def format_styled_interval(value: tuple[int, int, int], environment: Environment) -> str:
    if environment.interval_style == "postgres":
        return format_interval(value)
    months, days, time = value
    years, sign = truncating_divide(months, 12), "-" if time < 0 else ""
    dated = ((years, "Y"), (months - 12 * years, "M"), (days, "D"))
    text = "".join(f"{count}{unit}" for count, unit in dated if count)
    if not time:
        return f"P{text or 'T0S'}"
    minutes, microseconds = divmod(abs(time), 60 * SECOND)
    seconds = f"{microseconds // SECOND}.{microseconds % SECOND:06d}".rstrip("0").rstrip(".")
    timed = ((str(minutes // 60), "H"), (str(minutes % 60), "M"), (seconds, "S"))
    return f"P{text}T" + "".join(sign + count + unit for count, unit in timed if count != "0")
