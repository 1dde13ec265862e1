"""SQL types, and the Python values that stand for them inside the engine.

NULL is None. Invariant: for two non-NULL values of one type, Python's `==`, `<` and `hash`
give SQL's answer, after `comparison_key` where the type has one.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from msgspec import Struct

from splicepy.errors import SqlState, unsupported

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

INTEGER_TYPES = (SMALLINT, INTEGER, BIGINT)
STRING_TYPES = (TEXT, VARCHAR, CHAR)

_SQL_NAMES = {
    UNKNOWN: "unknown",
    BOOLEAN: "boolean",
    SMALLINT: "smallint",
    INTEGER: "integer",
    BIGINT: "bigint",
    NUMERIC: "numeric",
    REAL: "real",
    DOUBLE: "double precision",
    TEXT: "text",
    VARCHAR: "character varying",
    CHAR: "character",
    BYTEA: "bytea",
    DATE: "date",
    TIME: "time without time zone",
    TIMESTAMP: "timestamp without time zone",
    TIMESTAMPTZ: "timestamp with time zone",
    INTERVAL: "interval",
    UUID: "uuid",
    VOID: "void",
}
_BY_NAME = {type.name: type for type in _SQL_NAMES}
_BY_OID = {type.oid: type for type in _SQL_NAMES}
_NUMBER_OIDS = frozenset(type.oid for type in (*INTEGER_TYPES, NUMERIC, REAL, DOUBLE))
_MISSING = """
    aclitem bit box char cid cidr circle datemultirange daterange inet int2vector int4multirange
    int4range int8multirange int8range json jsonb jsonpath line lseg macaddr macaddr8 money name
    nummultirange numrange oid oidvector path pg_lsn pg_snapshot point polygon record refcursor
    regclass regcollation regconfig regdictionary regnamespace regoper regoperator regproc
    regprocedure regrole regtype tid timetz trigger tsmultirange tsquery tsrange tstzmultirange
    tstzrange tsvector txid_snapshot varbit xid xid8 xml
"""
_MAX_LENGTH = 10_485_760


def lookup_type(name: str, modifiers: tuple[int, ...] = ()) -> SqlType:
    """The type that PostgreSQL's catalog calls `name`, with checked modifiers."""
    base = _BY_NAME.get(name)
    if base is None:
        if name in _MISSING.split():
            raise unsupported(f"type {name}")
        raise SqlState.UNDEFINED_OBJECT.error(f'type "{name}" does not exist')
    return SqlType(name, base.oid, _check_modifiers(base, modifiers)) if modifiers else base


def _check_modifiers(base: SqlType, modifiers: tuple[int, ...]) -> tuple[int, ...]:
    invalid = SqlState.INVALID_PARAMETER_VALUE.error
    first = modifiers[0]
    if base is NUMERIC:
        if len(modifiers) > 2:
            raise invalid("invalid NUMERIC type modifier")
        scale = modifiers[1] if len(modifiers) == 2 else 0
        if not 1 <= first <= 1000:
            raise invalid(f"NUMERIC precision {first} must be between 1 and 1000")
        if not -1000 <= scale <= 1000:
            raise invalid(f"NUMERIC scale {scale} must be between -1000 and 1000")
        return (first, scale)
    if base not in (VARCHAR, CHAR, TIME, TIMESTAMP, TIMESTAMPTZ, INTERVAL):
        raise SqlState.SYNTAX_ERROR.error(f'type modifier is not allowed for type "{base.name}"')
    if len(modifiers) > 1:
        raise invalid("invalid type modifier")
    if base in (VARCHAR, CHAR):
        label = "char" if base is CHAR else "varchar"
        if first < 1:
            raise invalid(f"length for type {label} must be at least 1")
        if first > _MAX_LENGTH:
            raise invalid(f"length for type {label} cannot exceed {_MAX_LENGTH}")
        return (first,)
    if first < 0:
        raise invalid(f"{base.name.upper()}({first}) precision must not be negative")
    return (min(first, 6),)


def type_by_oid(oid: int) -> SqlType:
    if oid not in _BY_OID:
        raise SqlState.UNDEFINED_OBJECT.error(f"type with OID {oid} does not exist")
    return _BY_OID[oid]


def format_type(type: SqlType) -> str:
    """The type as SQL spells it, such as "character varying(40)"."""
    name = _SQL_NAMES[type.base]
    if not type.modifiers:
        return name
    head, with_, zone = name.partition(" with")
    return f"{head}({','.join(map(str, type.modifiers))}){with_}{zone}"


def is_numeric(type: SqlType) -> bool:
    """Whether this is an integer, floating-point or decimal type."""
    return type.oid in _NUMBER_OIDS


def without_padding(value: str) -> str:
    return value.rstrip(" ")


def interval_span(value: tuple[int, int, int]) -> int:
    """An interval's microseconds, counting 30 days to a month and 24 hours to a day."""
    months, days, microseconds = value
    return (months * 30 + days) * 86_400_000_000 + microseconds


def comparison_key(type: SqlType) -> Callable[[Value], Value] | None:
    """What to compare, sort and hash in place of a value; None for the value itself."""
    if type.oid == CHAR.oid:
        return without_padding
    return interval_span if type.oid == INTERVAL.oid else None
