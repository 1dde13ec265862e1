"""Types as pg_type describes them."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from splicepy.catalog.objects import EnumType, Table, View
from splicepy.introspection import oids
from splicepy.values import routines as r
from splicepy.values import types as t
from splicepy.values.binary_forms import type_length, type_modifier
from splicepy.values.casts import PREFERRED_TYPES
from splicepy.values.overloads import POLYMORPHIC_TYPES
from splicepy.values.types import SqlType

# No value has these; the functions that read and write values are declared with them.
CSTRING, INTERNAL = SqlType("cstring", 2275), SqlType("internal", 2281)

_PSEUDO = (r.ANY, *POLYMORPHIC_TYPES, t.RECORD, t.VOID, t.TRIGGER, CSTRING, INTERNAL)
_CATEGORIES = {
    type.oid: category
    for category, types in {
        "B": (t.BOOLEAN,),
        "D": (t.DATE, t.TIME, t.TIMETZ, t.TIMESTAMP, t.TIMESTAMPTZ),
        "N": (*t.INTEGER_TYPES, t.NUMERIC, t.REAL, t.DOUBLE, t.OID, *t.REG_TYPES),
        "P": (*_PSEUDO, t.array_of(t.RECORD)),
        "S": (*t.STRING_TYPES, t.NAME),
        "T": (t.INTERVAL,),
        "X": (t.UNKNOWN,),
        "Z": (t.SINGLE_CHAR, t.NODE_TREE),
    }.items()
    for type in types
}
_COLLATIONS = {
    **{type.oid: oids.DEFAULT_COLLATION for type in (*t.STRING_TYPES, t.NODE_TREE)},
    t.NAME.oid: oids.C_COLLATION,
}
# The others' functions have an underscore after the type's name, as in date_in.
_JOINED_NAMES = (
    *(t.BOOLEAN, t.BYTEA, t.SINGLE_CHAR, t.NAME, t.REAL, t.DOUBLE, t.OID, t.XID, t.ACLITEM),
    *(t.UNKNOWN, *t.INTEGER_TYPES, *t.STRING_TYPES, *t.REG_TYPES, *t.VECTOR_TYPES),
)
_LENGTHS = {
    **dict.fromkeys((t.TRIGGER, r.ANY, r.ANYELEMENT, r.ANYNONARRAY, r.ANYENUM), 4),
    **dict.fromkeys((r.ANYCOMPATIBLE, r.ANYCOMPATIBLENONARRAY), 4),
    CSTRING: -2,
    INTERNAL: 8,
    t.TIMETZ: 12,
}
_ALIGNMENTS = {1: "c", 2: "s", 8: "d", 12: "d", 16: "d", 64: "c", -2: "c"}


class TypeEntry(Struct, frozen=True):
    oid: int
    name: str
    schema_id: int
    kind: str  # As typtype: base, composite, enum or pseudo.
    category: str
    functions: str  # How the names of its input and output functions begin.
    length: int = -1
    alignment: str = "i"
    collation: int = 0
    element: int = 0
    array: int = 0
    built_in: SqlType | None = None
    item: EnumType | Table | View | None = None  # What made it, or its element.

    @property
    def is_array(self) -> bool:
        return self.functions == "array_"

    @property
    def by_value(self) -> bool:
        return self.length in (1, 2, 4, 8)

    @property
    def is_preferred(self) -> bool:
        return self.built_in in PREFERRED_TYPES or self.built_in == t.OID

    @property
    def storage(self) -> str:
        if self.built_in == t.NUMERIC:
            return "m"
        return "x" if self.length == -1 and self.built_in not in t.VECTOR_TYPES else "p"

    def with_array(self, oid: int, built_in: SqlType | None = None) -> tuple[TypeEntry, TypeEntry]:
        array = TypeEntry(
            oid,
            f"_{self.name}"[: t.MAX_NAME_BYTES],
            self.schema_id,
            "p" if self.kind == "p" else "b",
            _CATEGORIES.get(oid, "A"),
            "array_",
            alignment="d" if self.alignment == "d" else "i",
            collation=self.collation,
            element=self.oid,
            built_in=built_in,
            item=self.item,
        )
        return replace(self, array=oid), array


def _built_in_types() -> Iterator[TypeEntry]:
    arrays = {a.element: a for a in t.BUILT_IN_TYPES if a.element and a not in t.VECTOR_TYPES}
    for type in {*t.BUILT_IN_TYPES, *_PSEUDO}.difference(arrays.values()):
        length = _LENGTHS.get(type) or type_length(type)
        entry = TypeEntry(
            type.oid,
            type.name,
            oids.PG_CATALOG,
            "p" if type in _PSEUDO or type == t.UNKNOWN else "b",
            _CATEGORIES.get(type.oid, "A" if type.element else "U"),
            type.name if type in _JOINED_NAMES else f"{type.name}_",
            length,
            {t.UUID: "c", t.RECORD: "d", t.ACLITEM: "i"}.get(type) or _ALIGNMENTS.get(length, "i"),
            _COLLATIONS.get(type.oid, 0),
            t.SINGLE_CHAR.oid if type == t.NAME else type.element.oid if type.element else 0,
            built_in=type,
        )
        yield from entry.with_array(arrays[type].oid, arrays[type]) if type in arrays else [entry]


BUILT_IN = {entry.oid: entry for entry in sorted(_built_in_types(), key=lambda each: each.oid)}


def types_made_by(item: EnumType | Table | View) -> tuple[TypeEntry, TypeEntry]:
    if isinstance(item, EnumType):
        entry = TypeEntry(item.id, item.name, item.schema_id, "e", "E", "enum_", 4, item=item)
    else:
        oid = oids.ROW_TYPE + item.id
        entry = TypeEntry(oid, item.name, item.schema_id, "c", "C", "record_", -1, "d", item=item)
    return entry.with_array(entry.oid + t.ENUM_ARRAY_OFFSET)


def with_modifier(type: SqlType, modifier: int) -> SqlType:
    """The inverse of `type_modifier`."""
    modifiers: tuple[int, ...] = ()
    if type in (t.VARCHAR, t.CHAR) and modifier > 4:
        modifiers = (modifier - 4,)
    elif type == t.NUMERIC and modifier >= 4:
        modifiers = (modifier - 4 >> 16, ((modifier - 4 & 0x7FF) ^ 1024) - 1024)
    elif type in (t.TIME, t.TIMETZ, t.TIMESTAMP, t.TIMESTAMPTZ) and modifier >= 0:
        modifiers = (modifier,)
    elif type == t.INTERVAL and modifier >= 0:
        digits = -1 if modifier & 0xFFFF == 0xFFFF else modifier & 0xFFFF
        for place in range(len(t.INTERVAL_FIELDS)):
            if type_modifier(candidate := replace(type, modifiers=(digits, place))) == modifier:
                return candidate
        modifiers = (digits,) if digits >= 0 else ()
    return replace(type, modifiers=modifiers)
