"""Each type's binary form, as PostgreSQL sends and receives it, and how it describes the type.

Invariant: whatever the bytes, a receiver gives a valid value or raises an Error.
"""

from __future__ import annotations

import struct
from collections.abc import Callable
from decimal import ROUND_DOWN, Decimal
from typing import TypeAlias

from splicepy.errors import DatabaseError, SqlState
from splicepy.values import floats, gregorian, identifiers, numerics, shapes, zoned_times
from splicepy.values import types as t
from splicepy.values.failures import datetime_out_of_range, invalid_byte
from splicepy.values.nan import NUMERIC_NAN
from splicepy.values.routines import Environment
from splicepy.values.text import formatter, parser
from splicepy.values.types import Row, SqlType, Value

Sender: TypeAlias = Callable[[Value, Environment], bytes]
Receiver: TypeAlias = Callable[[bytes, Environment], Value]

NULL_FIELD = b"\xff\xff\xff\xff"
_INT32, _NUMERIC_HEADING, _INTERVAL = map(struct.Struct, ("!i", "!hhHH", "!qii"))
_PAIR, _ARRAY_HEADING = struct.Struct("!ii"), struct.Struct("!iiI")
_FIXED = {
    type.oid: struct.Struct(f"!{code}")
    for code, types in {
        "?": (t.BOOLEAN,),
        "h": (t.SMALLINT,),
        "i": (t.INTEGER, t.DATE),
        "I": (t.OID, t.XID, *t.REG_TYPES),
        "q": (t.BIGINT, t.TIME, t.TIMESTAMP, t.TIMESTAMPTZ),
        "f": (t.REAL,),
        "d": (t.DOUBLE,),
        "16s": (t.UUID,),
    }.items()
    for type in types
}
_VERSIONED = (t.JSONB.oid, t.JSONPATH.oid)  # Their text follows a version byte.
_NEGATIVE = 0x4000
_SPECIAL_NUMERICS = {0xC000: NUMERIC_NAN, 0xD000: Decimal("Infinity"), 0xF000: Decimal("-Infinity")}


def decode_text(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        spelled = " ".join(f"0x{byte:02x}" for byte in data[error.start : error.end])
        raise invalid_byte(spelled) from None


def sender(type: SqlType) -> Sender:
    if type.element is not None:
        return _array_sender(type.element)
    if type.fields is not None:
        return _record_sender([field_type for _, field_type in type.fields])
    if fixed := _FIXED.get(type.oid):
        pack = fixed.pack
        return lambda value, environment: pack(value)
    if send := _SENDERS.get(type.oid):
        return lambda value, environment: send(value)
    write, version = formatter(type), b"\1" if type.oid in _VERSIONED else b""
    return lambda value, environment: version + write(value, environment).encode()


def receiver(type: SqlType) -> Receiver:
    """This does not apply the type's modifiers."""
    receive = _receiver(type.base)

    def checked(data: bytes, environment: Environment) -> Value:
        try:
            return receive(data, environment)
        except struct.error:
            raise _malformed(f"incorrect binary data format for type {type.name}") from None

    return checked


def _receiver(type: SqlType) -> Receiver:
    if type.element is not None:
        return _array_receiver(type.element)
    if type.fields is not None:
        return _record_receiver([field_type for _, field_type in type.fields])
    if fixed := _FIXED.get(type.oid):
        unpack, check = fixed.unpack, _CHECKS.get(type.oid)
        if check is None:
            return lambda data, environment: unpack(data)[0]
        return lambda data, environment: check(unpack(data)[0])
    if receive := _RECEIVERS.get(type.oid):
        return lambda data, environment: receive(data)
    parse = parser(type)
    if type.oid in _VERSIONED:
        return lambda data, environment: parse(decode_text(_after_version(data)), environment)
    return lambda data, environment: parse(decode_text(data), environment)


def _malformed(message: str) -> DatabaseError:
    return SqlState.INVALID_BINARY_REPRESENTATION.error(message)


def _after_version(data: bytes) -> bytes:
    if data[:1] != b"\1":
        raise _malformed("unsupported version number of a JSON value")
    return data[1:]


def _date(days: int) -> int:
    return gregorian.checked_date(days) if gregorian.is_finite_date(days) else days


def _time(microseconds: int) -> int:
    if not 0 <= microseconds <= gregorian.DAY:
        raise datetime_out_of_range("time")
    return microseconds


def _send_timetz(value: int) -> bytes:
    time, offset = zoned_times.split(value)
    return struct.pack("!qi", time, -offset // gregorian.SECOND)


def _receive_timetz(data: bytes) -> int:
    time, west = struct.unpack("!qi", data)
    if abs(west) >= 16 * 3600:
        raise SqlState.INVALID_TIME_ZONE_DISPLACEMENT.error("time zone displacement out of range")
    return zoned_times.join(_time(time), -west * gregorian.SECOND)


def _timestamp(moment: int) -> int:
    return gregorian.checked_timestamp(moment) if gregorian.is_finite_timestamp(moment) else moment


def _send_numeric(value: Decimal) -> bytes:
    if not value.is_finite():
        sign = next(sign for sign, special in _SPECIAL_NUMERICS.items() if special == value)
        return _NUMERIC_HEADING.pack(0, 0, sign, 0 if value is NUMERIC_NAN else 32)
    whole, _, fraction = f"{value.copy_abs():f}".partition(".")
    text = "0" * (-len(whole) % 4) + whole + fraction + "0" * (-len(fraction) % 4)
    zeros = (len(text) - len(text.lstrip("0"))) // 4
    digits = [int(text[at : at + 4]) for at in range(4 * zeros, len(text.rstrip("0")), 4)]
    weight = (len(whole) + 3) // 4 - 1 - zeros if digits else 0
    sign = _NEGATIVE if value < 0 else 0
    return struct.pack(f"!HhHH{len(digits)}H", len(digits), weight, sign, len(fraction), *digits)


def _receive_numeric(data: bytes) -> Decimal:
    count, weight, sign, scale = _NUMERIC_HEADING.unpack_from(data)
    digits = struct.unpack(f"!{count & 0xFFFF}H", data[_NUMERIC_HEADING.size :])
    if sign in _SPECIAL_NUMERICS:
        return _SPECIAL_NUMERICS[sign]
    if sign not in (0, _NEGATIVE) or scale > numerics.MAX_SCALE or max(digits, default=0) > 9999:
        raise _malformed('invalid sign, scale or digit in external "numeric" value')
    text = "".join([f"{digit:04}" for digit in digits]) or "0"
    value = Decimal(f"{'-' if sign else ''}{text}E{4 * (weight + 1 - len(digits))}")
    return numerics.canonical(value.quantize(Decimal(f"1E-{scale}"), ROUND_DOWN, numerics.EXACT))


_CHECKS: dict[int, Callable[[Value], Value]] = {
    t.REAL.oid: floats.canonical,
    t.DOUBLE.oid: floats.canonical,
    t.DATE.oid: _date,
    t.TIME.oid: _time,
    t.TIMESTAMP.oid: _timestamp,
    t.TIMESTAMPTZ.oid: _timestamp,
}
_SENDERS: dict[int, Callable[[Value], bytes]] = {
    **{type.oid: str.encode for type in t.STRING_TYPES},
    t.BYTEA.oid: bytes,
    t.NUMERIC.oid: _send_numeric,
    t.TIMETZ.oid: _send_timetz,
    t.INTERVAL.oid: lambda span: _INTERVAL.pack(*span[::-1]),
    t.SINGLE_CHAR.oid: lambda character: character.encode() or b"\0",
}
_RECEIVERS: dict[int, Callable[[bytes], Value]] = {
    t.BYTEA.oid: bytes,
    t.NUMERIC.oid: _receive_numeric,
    t.TIMETZ.oid: _receive_timetz,
    t.INTERVAL.oid: lambda data: _INTERVAL.unpack(data)[::-1],
    t.SINGLE_CHAR.oid: lambda data: identifiers.single_char_of(*struct.unpack("B", data)),
}


def field(send: Sender, value: Value, environment: Environment) -> bytes:
    """The value with its length before it, as within an array, a record or a row."""
    if value is None:
        return NULL_FIELD
    data = send(value, environment)
    return _INT32.pack(len(data)) + data


def _take_field(
    receive: Receiver, data: bytes, at: int, environment: Environment
) -> tuple[Value, int]:
    (length,) = _INT32.unpack_from(data, at)
    at += 4
    if length == -1:
        return None, at
    if not 0 <= length <= len(data) - at:
        raise _malformed("insufficient data left in message")
    return receive(data[at : at + length], environment), at + length


def _require_type(oid: int, expected: SqlType) -> None:
    if oid != expected.oid:
        raise SqlState.DATATYPE_MISMATCH.error(
            f"binary data has type {oid} instead of expected {expected.oid} ({expected.name})"
        )


def _array_sender(element: SqlType) -> Sender:
    send = sender(element)

    def send_array(array: Row, environment: Environment) -> bytes:
        bounds = t.array_bounds(array)
        parts = [_ARRAY_HEADING.pack(len(bounds), None in array, element.oid)]
        parts += [_PAIR.pack(length, lower) for lower, length in bounds]
        return b"".join(parts + [field(send, value, environment) for value in array])

    return send_array


def _array_receiver(element: SqlType) -> Receiver:
    receive = _receiver(element)

    def receive_array(data: bytes, environment: Environment) -> Row:
        dimensions, flags, oid = _ARRAY_HEADING.unpack_from(data)
        if dimensions < 0 or flags not in (0, 1):
            raise _malformed("invalid dimensions or flags of an array")
        shapes.check_dimensions(dimensions)
        _require_type(oid, element)
        at, values = _ARRAY_HEADING.size + _PAIR.size * dimensions, []
        starts = range(_ARRAY_HEADING.size, at, _PAIR.size)
        bounds = tuple(_PAIR.unpack_from(data, start)[::-1] for start in starts)
        for _ in range(shapes.checked_size(bounds)):
            value, at = _take_field(receive, data, at, environment)
            values.append(value)
        if at != len(data):
            raise _malformed("an array is followed by other data")
        return t.make_array(values, bounds)

    return receive_array


def _record_sender(types: list[SqlType]) -> Sender:
    senders = [(type.oid.to_bytes(4), sender(type)) for type in types]
    return lambda record, environment: (
        _INT32.pack(len(types))
        + b"".join(
            oid + field(send, value, environment)
            for (oid, send), value in zip(senders, record, strict=True)
        )
    )


def _record_receiver(types: list[SqlType]) -> Receiver:
    receivers = [_receiver(type.base) for type in types]

    def receive_record(data: bytes, environment: Environment) -> Row:
        if (count := _INT32.unpack_from(data)[0]) != len(types):
            message = f"wrong number of columns: {count}, expected {len(types)}"
            raise SqlState.DATATYPE_MISMATCH.error(message)
        at, values = 4, []
        for type, receive in zip(types, receivers, strict=True):
            _require_type(struct.unpack_from("!I", data, at)[0], type)
            value, at = _take_field(receive, data, at + 4, environment)
            values.append(value)
        if at != len(data):
            raise _malformed("a record is followed by other data")
        return tuple(values)

    return receive_record


_LENGTHS = {
    **{oid: form.size for oid, form in _FIXED.items()},
    t.INTERVAL.oid: _INTERVAL.size,
    t.SINGLE_CHAR.oid: 1,
    t.NAME.oid: t.MAX_NAME_BYTES + 1,
    t.VOID.oid: 4,
    t.TRIGGER.oid: 4,
    t.ACLITEM.oid: 12,
    t.UNKNOWN.oid: -2,
}
_FIELD_BITS = {"year": 2, "month": 1, "day": 3, "hour": 10, "minute": 11, "second": 12}


def type_length(type: SqlType) -> int:
    """As in pg_type.typlen: negative if it varies."""
    return 4 if type.labels is not None else _LENGTHS.get(type.oid, -1)


def type_modifier(type: SqlType) -> int:
    """As in pg_attribute.atttypmod."""
    if not type.modifiers:
        return -1
    base, first = (type.element or type).base, type.modifiers[0]
    if base == t.NUMERIC:
        return (first << 16 | type.modifiers[1] & 0x7FF) + 4
    if base != t.INTERVAL:
        return first + 4 if base in t.STRING_TYPES else first
    mask = 0x7FFF
    if len(type.modifiers) == 2:
        names, ends = list(_FIELD_BITS), t.INTERVAL_FIELDS[type.modifiers[1]].split()
        spanned = names[names.index(ends[0]) : names.index(ends[-1]) + 1]
        mask = sum(1 << _FIELD_BITS[name] for name in spanned)
    return mask << 16 | first & 0xFFFF
