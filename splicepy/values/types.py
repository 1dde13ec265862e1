"""SQL types, and the Python values that stand for them inside the engine.

NULL is None. Invariant: for two non-NULL values of one type, Python's `==`, `<` and `hash`
give SQL's answer, after `comparison_key` where the type has one.
"""

from __future__ import annotations

from typing import Any, TypeAlias

from msgspec import Struct

Value: TypeAlias = Any
Row: TypeAlias = tuple[Value, ...]


class SqlType(Struct, frozen=True):
    name: str  # As in pg_type.typname.
    oid: int
    modifiers: tuple[int, ...] = ()  # A length, or a precision and a scale.

    @property
    def base(self) -> SqlType:
        """This type without its modifiers."""
        return SqlType(self.name, self.oid) if self.modifiers else self


UNKNOWN = SqlType("unknown", 705)  # str: a literal or parameter that its context will type.
BOOLEAN = SqlType("bool", 16)  # bool
SMALLINT = SqlType("int2", 21)  # int
INTEGER = SqlType("int4", 23)  # int
BIGINT = SqlType("int8", 20)  # int
NUMERIC = SqlType("numeric", 1700)  # Decimal, whose exponent is minus its scale; NUMERIC_NAN
REAL = SqlType("float4", 700)  # float, rounded to single precision; FLOAT_NAN
DOUBLE = SqlType("float8", 701)  # float; FLOAT_NAN
TEXT = SqlType("text", 25)  # str
VARCHAR = SqlType("varchar", 1043)  # str
CHAR = SqlType("bpchar", 1042)  # str, with its padding
BYTEA = SqlType("bytea", 17)  # bytes
DATE = SqlType("date", 1082)  # int: days since 2000-01-01; int32's ends are the infinities
TIME = SqlType("time", 1083)  # int: microseconds since midnight
TIMESTAMP = SqlType("timestamp", 1114)  # int: microseconds since 2000-01-01; int64's ends likewise
TIMESTAMPTZ = SqlType("timestamptz", 1184)  # int: as TIMESTAMP, in UTC
INTERVAL = SqlType("interval", 1186)  # tuple: (months, days, microseconds)
UUID = SqlType("uuid", 2950)  # bytes, 16 of them
VOID = SqlType("void", 2278)  # str, empty: the result of a function called for its effect
