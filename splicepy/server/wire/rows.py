"""Values on the wire, in text or binary: the rows of a result, and a statement's arguments."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TypeAlias

from splicepy.errors import Error, SqlState
from splicepy.server.wire.backend import framed, string
from splicepy.session.results import Columns
from splicepy.values.binary_forms import (
    NULL_FIELD,
    Receiver,
    decode_text,
    receiver,
    sender,
    type_length,
    type_modifier,
)
from splicepy.values.routines import Environment
from splicepy.values.text import PLAIN_FORMATTERS, formatter, parser
from splicepy.values.types import Row, SqlType, Value

Formats: TypeAlias = tuple[int, ...]  # None at all for text, one for all values, or one for each.
_Fields: TypeAlias = Callable[[Sequence[Value], Environment], list[bytes]]

_length = struct.Struct("!i").pack
_row_heading = struct.Struct("!ciH").pack
_column = struct.Struct("!IHIhih").pack


class RowWriter:
    __slots__ = ("_columns", "description")

    def __init__(
        self,
        names: Sequence[str],
        types: Sequence[SqlType],
        origins: Sequence[tuple[int, int]],
        formats: Formats,
    ) -> None:
        mismatch = f"{len(formats)} result formats but query has {len(types)} columns"
        binary = _each_is_binary(formats, len(types), mismatch)
        self._columns = list(map(_fields, types, binary))
        origins = origins or [(0, 0)] * len(types)
        columns = (
            string(name) + _column(*origin, type.oid, type_length(type), type_modifier(type), code)
            for name, origin, type, code in zip(names, origins, types, binary, strict=True)
        )
        self.description = framed(b"T", len(types).to_bytes(2) + b"".join(columns))

    def data_rows(self, rows: Sequence[Row], environment: Environment) -> bytes:
        width = len(self._columns)
        if not width:
            return _row_heading(b"D", 6, 0) * len(rows)
        if len(rows) == 1:
            parts = []
            for place, value in enumerate(rows[0]):
                parts += self._columns[place]((value,), environment)
            body = b"".join(parts)
            return _row_heading(b"D", len(body) + 6, width) + body
        pairs = zip(self._columns, zip(*rows, strict=False), strict=False)
        fields = [encode(values, environment) for encode, values in pairs]
        bodies = map(b"".join, zip(*fields, strict=False))
        return b"".join([_row_heading(b"D", len(body) + 6, width) + body for body in bodies])


_kept_writer = lru_cache(maxsize=1024)(RowWriter)


def row_writer(columns: Columns, formats: Formats) -> RowWriter:
    return _kept_writer(columns.names, columns.types, columns.origins, formats)


def _fields(type: SqlType, binary: bool) -> _Fields:
    """What encodes a whole column, which spares a call for each value."""
    if binary:
        send = sender(type)
        return lambda values, environment: [
            NULL_FIELD if value is None else _length(len(data := send(value, environment))) + data
            for value in values
        ]
    if plain := PLAIN_FORMATTERS.get(type.base):
        return lambda values, environment: [
            NULL_FIELD if value is None else _length(len(data := plain(value).encode())) + data
            for value in values
        ]
    write = formatter(type)
    return lambda values, environment: [
        NULL_FIELD
        if each is None
        else _length(len(data := write(each, environment).encode())) + data
        for each in values
    ]


def read_arguments(
    types: tuple[SqlType, ...],
    formats: Formats,
    fields: Sequence[bytes | None],
    environment: Environment,
) -> list[Value]:
    values: list[Value] = []
    readers = _readers(types, formats)
    try:
        for place, field in enumerate(fields):
            values.append(None if field is None else readers[place](field, environment))
    except Error as error:
        error.context = f"parameter ${len(values) + 1}"
        raise
    return values


@lru_cache(maxsize=1024)
def _readers(types: tuple[SqlType, ...], formats: Formats) -> list[Receiver]:
    mismatch = f"{len(formats)} parameter formats but {len(types)} parameters"
    pairs = zip(types, _each_is_binary(formats, len(types), mismatch), strict=True)
    return [receiver(type) if binary else _text_reader(type) for type, binary in pairs]


def _text_reader(type: SqlType) -> Receiver:
    parse = parser(type)
    return lambda data, environment: parse(decode_text(data), environment)


def _each_is_binary(formats: Formats, count: int, mismatch: str) -> list[bool]:
    if len(formats) not in (0, 1, count):
        raise SqlState.PROTOCOL_VIOLATION.error(f"bind message has {mismatch}")
    for code in formats:
        if code not in (0, 1):
            raise SqlState.INVALID_PARAMETER_VALUE.error(f"unsupported format code: {code}")
    return list(map(bool, formats)) if len(formats) == count else [any(formats)] * count
