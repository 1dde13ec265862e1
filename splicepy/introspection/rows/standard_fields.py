"""What the views of information_schema have in common: names, types, and who may see what."""

from __future__ import annotations

from collections.abc import Iterator

from splicepy.access.authority import COLUMN_PRIVILEGES, PRIVILEGES
from splicepy.catalog.objects import Column, Member, Table, View
from splicepy.introspection.rows.filling import Fields
from splicepy.introspection.viewer import Viewer
from splicepy.values import types as t
from splicepy.values.types import SqlType

_BITS = {t.SMALLINT: 16, t.INTEGER: 32, t.BIGINT: 64, t.REAL: 24, t.DOUBLE: 53}
_LONGEST_TEXT_BYTES = 2**30
_CHANGES = tuple(each for each in PRIVILEGES["table"] if each != "select")


def yes_or_no(flag: object) -> str:
    return "YES" if flag else "NO"


def placed(viewer: Viewer, prefix: str, schema_id: int, name: str, last: str = "name") -> Fields:
    return {
        f"{prefix}_catalog": viewer.model.database.name,
        f"{prefix}_schema": viewer.model.schema_name(schema_id),
        f"{prefix}_{last}": name,
    }


def named(viewer: Viewer, prefix: str, item: Member) -> Fields:
    return placed(viewer, prefix, item.schema_id, item.name)


def type_names(
    viewer: Viewer, type: SqlType, relation_id: int | None = None, prefix: str = "udt"
) -> Fields:
    entry = viewer.model.type_of(type, relation_id)
    if entry.element and entry.length == -1:
        kind: str | None = "ARRAY"
    else:
        kind = viewer.type_name(entry.oid) if entry.built_in else "USER-DEFINED"
    return {"data_type": kind, **placed(viewer, prefix, entry.schema_id, entry.name)}


def precision(type: SqlType) -> Fields:
    """Of a number."""
    if type in _BITS:
        scale = 0 if type in t.INTEGER_TYPES else None
        return {
            "numeric_precision": _BITS[type],
            "numeric_precision_radix": 2,
            "numeric_scale": scale,
        }
    digits, places = type.modifiers or (None, None)
    return {"numeric_precision": digits, "numeric_precision_radix": 10, "numeric_scale": places}


def type_limits(type: SqlType) -> Fields:
    base, first = type.base, next(iter(type.modifiers), None)
    if t.is_numeric(type):
        return precision(type)
    if base in t.STRING_TYPES:
        most = _LONGEST_TEXT_BYTES if first is None else first * 4
        return {"character_maximum_length": first, "character_octet_length": most}
    if base not in (t.DATE, t.TIME, t.TIMETZ, t.TIMESTAMP, t.TIMESTAMPTZ, t.INTERVAL):
        return {}
    digits = 0 if base == t.DATE else 6 if first is None or first < 0 else first
    fields = t.format_type(type).partition(" ")[2].upper() if t.has_interval_fields(type) else None
    return {"datetime_precision": digits, "interval_type": fields}


def may_use(viewer: Viewer, item: Table | View, beyond_reading: bool = False) -> bool:
    user, privileges = viewer.user, _CHANGES if beyond_reading else PRIVILEGES["table"]
    return user.owns(item) or any(user.has_any_column(item, each) for each in privileges)


def may_use_column(viewer: Viewer, item: Table | View, column: Column) -> bool:
    user = viewer.user
    return user.owns(item) or any(user.has(item, each, column.id) for each in COLUMN_PRIVILEGES)


def standard_relations(viewer: Viewer) -> Iterator[Table | View]:
    """The standard knows no materialized views."""
    for item in viewer.model.tables_and_views:
        if not (isinstance(item, Table) and item.query) and not viewer.is_foreign(item):
            yield item
