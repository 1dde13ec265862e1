"""PEP 249's constructors and type objects, and the description of a result column."""

from __future__ import annotations

import datetime
from typing import NamedTuple

from splicepy.values import types as t

Date = datetime.date
Time = datetime.time
Timestamp = datetime.datetime
Binary = bytes


def DateFromTicks(ticks: float) -> datetime.date:
    return TimestampFromTicks(ticks).date()


def TimeFromTicks(ticks: float) -> datetime.time:
    return TimestampFromTicks(ticks).time()


def TimestampFromTicks(ticks: float) -> datetime.datetime:
    return datetime.datetime.fromtimestamp(ticks)


class TypeGroup:
    """Equal to the `type_code` of each of its types."""

    def __init__(self, *types: t.SqlType) -> None:
        self._oids = frozenset(each.oid for each in types)

    def __eq__(self, other: object) -> bool:
        return other is self or (isinstance(other, int) and other in self._oids)

    def __hash__(self) -> int:
        return hash(self._oids)


STRING = TypeGroup(t.TEXT, t.VARCHAR, t.CHAR, t.NAME)
BINARY = TypeGroup(t.BYTEA)
NUMBER = TypeGroup(t.SMALLINT, t.INTEGER, t.BIGINT, t.NUMERIC, t.REAL, t.DOUBLE)
DATETIME = TypeGroup(t.DATE, t.TIME, t.TIMETZ, t.TIMESTAMP, t.TIMESTAMPTZ, t.INTERVAL)
ROWID = TypeGroup()  # Rows have no visible id of their own.


class Column(NamedTuple):
    name: str
    type_code: int  # PostgreSQL's OID for the type.
    display_size: int | None = None
    internal_size: int | None = None
    precision: int | None = None
    scale: int | None = None
    null_ok: bool | None = None


def describe(name: str, kind: t.SqlType) -> Column:
    if kind.modifiers and kind.oid == t.NUMERIC.oid:
        return Column(name, kind.oid, precision=kind.modifiers[0], scale=kind.modifiers[1])
    if kind.modifiers and kind.oid == STRING:
        return Column(name, kind.oid, display_size=kind.modifiers[0])
    return Column(name, kind.oid)
