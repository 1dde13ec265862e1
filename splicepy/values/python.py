"""Values from Python objects and back, as psycopg 3 adapts them."""

from __future__ import annotations

import sys
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from typing import Any

from splicepy.errors import DatabaseError, SqlState
from splicepy.values import floats, gregorian, numerics, zoned_times, zones
from splicepy.values import types as t
from splicepy.values.datetime_output import format_date, format_interval, format_timestamp
from splicepy.values.failures import invalid_byte
from splicepy.values.gregorian import DAY, EPOCH_ORDINAL, SECOND
from splicepy.values.intervals import Interval, checked_interval, split
from splicepy.values.nan import FLOAT_NAN, NUMERIC_NAN
from splicepy.values.routines import Environment
from splicepy.values.text import formatter
from splicepy.values.types import SqlType, Value

_EPOCH = datetime(2000, 1, 1)
_UTC_EPOCH = datetime(2000, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_BY_CLASS: dict[type, SqlType] = {
    type(None): t.UNKNOWN,
    str: t.UNKNOWN,
    bool: t.BOOLEAN,
    float: t.DOUBLE,
    Decimal: t.NUMERIC,
    bytes: t.BYTEA,
    bytearray: t.BYTEA,
    memoryview: t.BYTEA,
    date: t.DATE,
    timedelta: t.INTERVAL,
    dict: t.JSONB,
    tuple: t.UNKNOWN,  # It is passed as the text of a record.
}


def type_of(obj: object) -> SqlType:
    """The type of a parameter. A string is UNKNOWN, so that its context can type it."""
    if type(obj) is int and -(2**31) <= obj < 2**31:  # By far the most common.
        return t.INTEGER
    if (found := _BY_CLASS.get(type(obj))) is not None:
        return found
    if isinstance(obj, int):
        if -(2**31) <= obj < 2**31:
            return t.INTEGER
        return t.BIGINT if -(2**63) <= obj < 2**63 else t.NUMERIC
    if isinstance(obj, list):
        from splicepy.values.python_composites import type_of_list

        return type_of_list(obj)
    if isinstance(obj, datetime):
        return t.TIMESTAMP if obj.utcoffset() is None else t.TIMESTAMPTZ
    if isinstance(obj, time):
        return t.TIME if obj.tzinfo is None else t.TIMETZ
    for cls, found in _BY_CLASS.items():
        if isinstance(obj, cls):
            return found
    # Whoever has a UUID has imported its module, which is slow to import.
    if (uuid := sys.modules.get("uuid")) and isinstance(obj, uuid.UUID):
        return t.UUID
    raise SqlState.DATATYPE_MISMATCH.error(
        f"cannot adapt type {type(obj).__name__!r} as a parameter",
        hint="Pass a string, number, boolean, bytes, date, time, datetime, timedelta, UUID, "
        "list or dict.",
    )


def _from_string(text: object) -> str | None:
    if text is None:
        return None
    if not isinstance(text, str):
        from splicepy.values.python_composites import as_text

        return as_text(text)
    if "\0" in text:
        raise invalid_byte()
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError as error:
            spelled = text[error.start].encode(errors="surrogatepass")
            raise invalid_byte(" ".join(map(hex, spelled))) from None
    return str.__str__(text)  # A plain string, also from a subclass such as an enum.


def _from_number(number: int | Decimal) -> Decimal:
    if isinstance(number, int) and number.bit_length() > 4 * numerics.MAX_WHOLE_DIGITS:
        raise numerics.overflow()
    return numerics.canonical(Decimal(number))


def _from_time(clock: time) -> int:
    return ((clock.hour * 60 + clock.minute) * 60 + clock.second) * SECOND + clock.microsecond


def _from_aware_time(clock: time) -> int:
    if (offset := clock.utcoffset()) is None:
        raise SqlState.INVALID_PARAMETER_VALUE.error("a time's zone must have a fixed offset")
    return zoned_times.join(_from_time(clock), int(offset.total_seconds()) * SECOND)


def _from_timedelta(span: timedelta) -> Interval:
    return checked_interval(0, span.days, span.seconds * SECOND + span.microseconds)


_FROM_PYTHON: dict[SqlType, Callable[[Any], Value]] = {
    **dict.fromkeys((t.UNKNOWN, *t.STRING_TYPES), _from_string),
    **dict.fromkeys(t.INTEGER_TYPES, int),
    t.BOOLEAN: bool,
    t.NUMERIC: _from_number,
    t.DOUBLE: lambda number: floats.canonical(float(number)),
    t.BYTEA: bytes,
    t.DATE: lambda day: day.toordinal() - EPOCH_ORDINAL,
    t.TIME: _from_time,
    t.TIMETZ: _from_aware_time,
    t.TIMESTAMP: lambda moment: datetime.__sub__(moment, _EPOCH) // _MICROSECOND,
    t.TIMESTAMPTZ: lambda moment: datetime.__sub__(moment, _UTC_EPOCH) // _MICROSECOND,
    t.INTERVAL: _from_timedelta,
    t.UUID: lambda uuid: uuid.bytes,
}


def from_python(type: SqlType) -> Callable[[object], Value]:
    """What converts the objects for which `type_of` gives `type`."""
    if found := _FROM_PYTHON.get(type.base):
        return found
    if type.element is not None:
        from splicepy.values.python_composites import from_list

        return partial(from_list, from_python(type.element))
    from splicepy.values.json import conversion

    return conversion.from_python


def _beyond_python(what: str, value: int, text: str) -> DatabaseError:
    side = "large (after year 10K)" if value > 0 else "small (before year 1)"
    return SqlState.DATETIME_FIELD_OVERFLOW.error(
        f"{what} too {side}: {text!r}", hint="Python cannot hold it. Cast it to text."
    )


def _to_date(days: int, environment: Environment) -> date:
    try:
        return date.fromordinal(days + EPOCH_ORDINAL)
    except (ValueError, OverflowError):
        raise _beyond_python("date", days, format_date(days)) from None


def _to_time(microseconds: int, environment: Environment) -> time:
    if microseconds == DAY:
        raise SqlState.DATETIME_FIELD_OVERFLOW.error("time not supported by Python: '24:00:00'")
    return (_EPOCH + microseconds * _MICROSECOND).time()


def _to_aware_time(value: int, environment: Environment) -> time:
    clock, offset = zoned_times.split(value)
    return _to_time(clock, environment).replace(tzinfo=zones.fixed_zone(offset))


def _to_datetime(moment: int, environment: Environment) -> datetime:
    try:
        return _EPOCH + timedelta(0, 0, moment)
    except OverflowError:
        raise _beyond_python("timestamp", moment, format_timestamp(moment)) from None


def _to_aware_datetime(moment: int, environment: Environment) -> datetime:
    zone = environment.time_zone
    try:
        return (_UTC_EPOCH + timedelta(0, 0, moment)).astimezone(zone)
    except OverflowError:  # The local time may fit although the UTC one does not.
        offset = zones.offset_at(zone, moment) if gregorian.is_finite_timestamp(moment) else 0
        return _to_datetime(moment + offset, environment).replace(tzinfo=zones.fixed_zone(offset))


def _to_timedelta(span: Interval, environment: Environment) -> timedelta:
    years, months = split(span[0], 12)
    try:
        return timedelta(years * 365 + months * 30 + span[1], 0, span[2])
    except OverflowError:
        raise SqlState.DATETIME_FIELD_OVERFLOW.error(
            f"interval too large for Python: {format_interval(span)!r}"
        ) from None


def _to_uuid(data: bytes, environment: Environment) -> object:
    import uuid

    return uuid.UUID(bytes=data)


_TO_PYTHON: dict[SqlType, Callable[[Value, Environment], object]] = {
    t.NUMERIC: lambda value, environment: Decimal("NaN") if value is NUMERIC_NAN else value,
    t.REAL: lambda value, environment: float(floats.format_real(value)),
    t.DOUBLE: lambda value, environment: float("nan") if value is FLOAT_NAN else value,
    t.DATE: _to_date,
    t.TIME: _to_time,
    t.TIMETZ: _to_aware_time,
    t.TIMESTAMP: _to_datetime,
    t.TIMESTAMPTZ: _to_aware_datetime,
    t.INTERVAL: _to_timedelta,
    t.UUID: _to_uuid,
}


def to_python(type: SqlType) -> Callable[[Value, Environment], object] | None:
    """What converts a value that is not NULL; None where the value is already the object."""
    if type in t.REG_TYPES or type in t.VECTOR_TYPES or type == t.XID:
        return formatter(type)
    if type.element is not None or type.fields is not None:
        from splicepy.values.python_composites import composite_to_python

        return composite_to_python(type)
    if type.labels is not None:
        return formatter(type)
    if type in (t.JSON, t.JSONB):
        from splicepy.values.json import conversion

        return lambda value, environment: conversion.to_python(value)
    return _TO_PYTHON.get(type.base)
