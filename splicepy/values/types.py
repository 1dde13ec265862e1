"""SQL types, and the Python values that stand for them inside the engine.

NULL is None. Invariant: for two non-NULL values of one type, Python's `==`, `<` and `hash`
give SQL's answer, after `comparison_key` where the type has one.

An array is a tuple of its elements, or a ShapedArray. A record is a tuple of its fields; a table's
row type is a record type that has the table's name. An enum
value is its label's position, a Decimal that never changes. Two SqlTypes with one oid are the same
SQL type, but `==` also tells modifiers, fields and labels apart, so no cache serves stale ones.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any, TypeAlias

from msgspec import Struct, field
from msgspec.structs import replace

from splicepy.errors import SqlState, unsupported
from splicepy.values.reserved_words import quote_identifier

Value: TypeAlias = Any
Row: TypeAlias = tuple[Value, ...]
Bounds: TypeAlias = tuple[tuple[int, int], ...]  # Each dimension's lower bound and length.


class SqlType(Struct, frozen=True, omit_defaults=True, cache_hash=True):
    name: str  # As in pg_type.typname.
    oid: int
    # A length, or a precision and a scale; an array has those of its element. Stored definitions
    # spell it out even when empty, which a factory ensures.
    modifiers: tuple[int, ...] = field(default_factory=lambda: ())
    element: SqlType | None = None  # Of an array.
    fields: tuple[tuple[str, SqlType], ...] | None = None  # Of a record, if they are known.
    labels: tuple[tuple[str, Decimal], ...] | None = None  # Of an enum, in order of position.

    @property
    def base(self) -> SqlType:
        """This type without its modifiers."""
        if not self.modifiers:
            return self
        return SqlType(self.name, self.oid, (), self.element and self.element.base)


class ShapedArray(tuple[Value, ...]):
    """The elements, last subscript varying fastest, of an array that is not a list from 1."""

    bounds: Bounds

    def __new__(cls, elements: Iterable[Value], bounds: Bounds) -> ShapedArray:
        array = super().__new__(cls, elements)
        array.bounds = bounds
        return array

    def __reduce__(self) -> tuple[Any, ...]:
        return ShapedArray, (tuple(self), self.bounds)

    def __eq__(self, other: object) -> bool:
        same_shape = isinstance(other, ShapedArray) and self.bounds == other.bounds
        return same_shape and super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return super().__hash__()

    def __repr__(self) -> str:
        return f"ShapedArray({tuple(self)!r}, {self.bounds!r})"


def make_array(elements: Iterable[Value], bounds: Bounds) -> Row:
    """The one representation of the array with these elements and bounds."""
    flat = tuple(elements)
    return flat if not flat or bounds == ((1, len(flat)),) else ShapedArray(flat, bounds)


def array_bounds(array: Row) -> Bounds:
    if isinstance(array, ShapedArray):
        return array.bounds
    return ((1, len(array)),) if array else ()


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
TIMETZ = SqlType("timetz", 1266)  # int: see zoned_times.py
TIMESTAMP = SqlType("timestamp", 1114)  # int: microseconds since 2000-01-01; int64's ends likewise
TIMESTAMPTZ = SqlType("timestamptz", 1184)  # int: as TIMESTAMP, in UTC
INTERVAL = SqlType("interval", 1186)  # tuple: (months, days, microseconds)
UUID = SqlType("uuid", 2950)  # bytes, 16 of them
VOID = SqlType("void", 2278)  # str, empty: the result of a function called for its effect
NAME = SqlType("name", 19)  # str, of at most 63 bytes
SINGLE_CHAR = SqlType("char", 18)  # str: one ASCII character, or empty
OID = SqlType("oid", 26)  # int, unsigned and of 32 bits
JSON = SqlType("json", 114)  # str, as it was written
JSONB = SqlType("jsonb", 3802)  # str, in canonical form
JSONPATH = SqlType("jsonpath", 4072)  # str, in canonical form
RECORD = SqlType("record", 2249)  # A record whose fields are not known; see `record_of`.
TRIGGER = SqlType("trigger", 2279)  # No values: the result of a trigger's function.
XID = SqlType("xid", 28)  # int
ACLITEM = SqlType("aclitem", 1033)  # str, such as "ann=r/bob"
REFCURSOR = SqlType("refcursor", 1790)  # str: the name of a cursor
NODE_TREE = SqlType("pg_node_tree", 194)  # str: says which stored expression pg_get_expr is to show
# Arrays whose subscripts start at 0, and whose text is the numbers with spaces between them.
INT2VECTOR = SqlType("int2vector", 22, element=SMALLINT)
OIDVECTOR = SqlType("oidvector", 30, element=OID)
# int: an oid, whose text is the object's name.
REGCLASS = SqlType("regclass", 2205)
REGCOLLATION = SqlType("regcollation", 4191)
REGNAMESPACE = SqlType("regnamespace", 4089)
REGPROC = SqlType("regproc", 24)
REGPROCEDURE = SqlType("regprocedure", 2202)
REGROLE = SqlType("regrole", 4096)
REGTYPE = SqlType("regtype", 2206)

REG_TYPES = (REGCLASS, REGCOLLATION, REGNAMESPACE, REGPROC, REGPROCEDURE, REGROLE, REGTYPE)
VECTOR_TYPES = (INT2VECTOR, OIDVECTOR)
INTEGER_TYPES = (SMALLINT, INTEGER, BIGINT)
STRING_TYPES = (TEXT, VARCHAR, CHAR)
JSON_TYPES = (JSON, JSONB, JSONPATH)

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
    TIMETZ: "time with time zone",
    TIMESTAMP: "timestamp without time zone",
    TIMESTAMPTZ: "timestamp with time zone",
    INTERVAL: "interval",
    UUID: "uuid",
    VOID: "void",
    NAME: "name",
    SINGLE_CHAR: '"char"',
    OID: "oid",
    JSON: "json",
    JSONB: "jsonb",
    JSONPATH: "jsonpath",
    RECORD: "record",
    TRIGGER: "trigger",
    **{type: type.name for type in (XID, ACLITEM, NODE_TREE, REFCURSOR, *VECTOR_TYPES, *REG_TYPES)},
}
_ARRAY_OIDS = {
    BOOLEAN.oid: 1000,
    SMALLINT.oid: 1005,
    INTEGER.oid: 1007,
    BIGINT.oid: 1016,
    NUMERIC.oid: 1231,
    REAL.oid: 1021,
    DOUBLE.oid: 1022,
    TEXT.oid: 1009,
    VARCHAR.oid: 1015,
    CHAR.oid: 1014,
    BYTEA.oid: 1001,
    DATE.oid: 1182,
    TIME.oid: 1183,
    TIMETZ.oid: 1270,
    TIMESTAMP.oid: 1115,
    TIMESTAMPTZ.oid: 1185,
    INTERVAL.oid: 1187,
    UUID.oid: 2951,
    NAME.oid: 1003,
    SINGLE_CHAR.oid: 1002,
    OID.oid: 1028,
    REFCURSOR.oid: 2201,
    JSON.oid: 199,
    JSONB.oid: 3807,
    JSONPATH.oid: 4073,
    RECORD.oid: 2287,
    XID.oid: 1011,
    ACLITEM.oid: 1034,
    REGCLASS.oid: 2210,
    REGCOLLATION.oid: 4192,
    REGNAMESPACE.oid: 4090,
    REGPROC.oid: 1008,
    REGPROCEDURE.oid: 2207,
    REGROLE.oid: 4097,
    REGTYPE.oid: 2211,
}
MAX_RECORD_DEPTH = 16  # In a record's text, the quotes double with each level.
MAX_RECORD_FIELDS = 10_000
ENUM_ARRAY_OFFSET = 2**30  # An enum's array type has the enum's oid plus this.


def array_of(element: SqlType) -> SqlType:
    """The array type with these elements. Of an array type it is that type, as in SQL."""
    if element.element is not None:
        return element
    is_enum = element.labels is not None
    oid = element.oid + ENUM_ARRAY_OFFSET if is_enum else _ARRAY_OIDS.get(element.oid)
    if oid is None:
        raise SqlState.UNDEFINED_OBJECT.error(
            f"could not find array type for data type {format_type(element)}"
        )
    return SqlType(f"_{element.name}", oid, element.modifiers, element)


def record_of(fields: Iterable[tuple[str, SqlType]]) -> SqlType:
    record = replace(RECORD, fields=tuple(fields))
    depth, size = _extent(record)
    if depth > MAX_RECORD_DEPTH or size > MAX_RECORD_FIELDS:
        raise SqlState.STATEMENT_TOO_COMPLEX.error(
            "records are nested too deeply",
            detail=f"The limits are {MAX_RECORD_DEPTH} levels and {MAX_RECORD_FIELDS} fields.",
        )
    return record


def _extent(type: SqlType) -> tuple[int, int]:
    """How deeply records nest in the type, and how many plain fields they have in all."""
    parts = [_extent(each) for _, each in (type.element or type).fields or ()]
    return max((depth + 1 for depth, _ in parts), default=0), sum(size for _, size in parts) or 1


BUILT_IN_TYPES = (*_SQL_NAMES, *(array_of(type) for type in _SQL_NAMES if type.oid in _ARRAY_OIDS))
_BY_NAME = {type.name: type for type in BUILT_IN_TYPES}
_BY_OID = {type.oid: type for type in BUILT_IN_TYPES}
_NUMBER_OIDS = frozenset(type.oid for type in (*INTEGER_TYPES, NUMERIC, REAL, DOUBLE))
_MISSING = """
    bit box cid cidr circle datemultirange daterange inet int4multirange int4range int8multirange
    int8range line lseg macaddr macaddr8 money nummultirange numrange path pg_lsn pg_snapshot point
    polygon regconfig regdictionary regoper regoperator tid tsmultirange tsquery
    tsrange tstzmultirange tstzrange tsvector txid_snapshot varbit xid8 xml
"""
_MAX_LENGTH = 10_485_760
MAX_NAME_BYTES = 63
# An interval with fields has two modifiers: its precision or -1, and its place in this list.
INTERVAL_FIELDS = (
    *("year", "month", "day", "hour", "minute", "second", "year to month", "day to hour"),
    *("day to minute", "day to second", "hour to minute", "hour to second", "minute to second"),
)


def is_built_in_name(name: str) -> bool:
    return name in _BY_NAME


def lookup_type(name: str, modifiers: tuple[int, ...] = ()) -> SqlType:
    """The type that PostgreSQL's catalog calls `name`, with checked modifiers."""
    base = _BY_NAME.get(name)
    if base is None:
        if name in _MISSING.split():
            raise unsupported(f"type {name}")
        raise SqlState.UNDEFINED_OBJECT.error(f'type "{name}" does not exist')
    if base.element is not None and modifiers:
        return array_of(lookup_type(base.element.name, modifiers))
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
    if base not in (VARCHAR, CHAR, TIME, TIMETZ, TIMESTAMP, TIMESTAMPTZ, INTERVAL):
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


def interval_with_fields(fields: str, precision: int | None = None) -> SqlType:
    """`fields` is one of INTERVAL_FIELDS; `precision` is that of the seconds."""
    digits = -1 if precision is None else _check_modifiers(INTERVAL, (precision,))[0]
    return replace(INTERVAL, modifiers=(digits, INTERVAL_FIELDS.index(fields)))


def has_interval_fields(type: SqlType) -> bool:
    return type.oid == INTERVAL.oid and len(type.modifiers) == 2


def type_by_oid(oid: int) -> SqlType:
    if oid not in _BY_OID:
        raise SqlState.UNDEFINED_OBJECT.error(f"type with OID {oid} does not exist")
    return _BY_OID[oid]


def format_type(type: SqlType) -> str:
    """The type as SQL spells it, such as "character varying(40)"."""
    if type.element is not None and type not in VECTOR_TYPES:
        return f"{format_type(type.element)}[]"
    if type.labels is not None or type.fields is not None:
        return quote_identifier(type.name)
    name = _SQL_NAMES.get(type.base, type.name)
    if not type.modifiers:
        return name
    if has_interval_fields(type):
        digits, fields = type.modifiers
        return f"{name} {INTERVAL_FIELDS[fields]}" + (f"({digits})" if digits >= 0 else "")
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
    if type.element is not None:
        return _array_key(comparison_key(type.element))
    if type.fields is not None:
        return _record_key([comparison_key(field_type) for _, field_type in type.fields])
    if type.oid == JSONB.oid:
        from splicepy.values.json.conversion import jsonb_key

        return jsonb_key
    return interval_span if type.oid == INTERVAL.oid else None


_NULL_PART = (1,)  # Within an array or a record, NULL equals NULL and follows every (0, value).


def _array_key(key: Callable[[Value], Value] | None) -> Callable[[Row], Value]:
    """Elements decide first, then the number of dimensions, their lengths and lower bounds."""

    def array_key(array: Row) -> Value:
        parts = [_NULL_PART if v is None else (0, key(v) if key else v) for v in array]
        lowers, lengths = zip(*array_bounds(array), strict=True) if array else ((), ())
        return tuple(parts), len(lengths), lengths, lowers

    return array_key


def _record_key(keys: list[Callable[[Value], Value] | None]) -> Callable[[Row], Value]:
    return lambda record: tuple(
        _NULL_PART if value is None else (0, key(value) if key else value)
        for key, value in zip(keys, record, strict=True)
    )


def is_comparable(type: SqlType) -> bool:
    """Whether values have equality and an order, and so can be sorted, grouped and indexed."""
    if type.element is not None:
        return is_comparable(type.element)
    if type.fields is not None:
        return all(is_comparable(field_type) for _, field_type in type.fields)
    return type not in (JSON, JSONPATH, RECORD, TRIGGER)
