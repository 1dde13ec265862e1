"""The views of information_schema about constraints. There, NOT NULL counts as a check."""

from __future__ import annotations

from collections.abc import Iterator

from splicepy.catalog.objects import Check, Column, ForeignKey, Index, Table
from splicepy.introspection.model import Constraint
from splicepy.introspection.rows.filling import Fields, Rows, standard
from splicepy.introspection.rows.standard_fields import (
    may_use,
    may_use_column,
    named,
    placed,
    yes_or_no,
)
from splicepy.introspection.texts.tables import constraint_text
from splicepy.introspection.viewer import Viewer

_KINDS = {"p": "PRIMARY KEY", "u": "UNIQUE", "c": "CHECK", "f": "FOREIGN KEY"}


def _constraints(viewer: Viewer) -> Iterator[tuple[Constraint, Fields]]:
    for each in viewer.model.parts.constraints.values():
        if not viewer.is_foreign(each.table):
            yield each, placed(viewer, "constraint", each.table.schema_id, each.part.name)


def _not_nulls(viewer: Viewer) -> Iterator[tuple[Table, Column, Fields]]:
    for table in viewer.model.stored_tables:
        for column in () if viewer.is_foreign(table) else table.columns:
            if column.not_null:
                name = f"{table.schema_id}_{table.id}_{column.id}_not_null"
                yield table, column, placed(viewer, "constraint", table.schema_id, name)


@standard("table_constraints")
def _table_constraints(viewer: Viewer) -> Rows:
    plain = {"is_deferrable": "NO", "initially_deferred": "NO", "enforced": "YES"}
    for each, names in _constraints(viewer):
        if may_use(viewer, each.table, beyond_reading=True):
            part = each.part
            is_unique = isinstance(part, Index) and not part.primary
            yield {
                **names,
                **named(viewer, "table", each.table),
                "constraint_type": _KINDS[each.kind],
                "is_deferrable": yes_or_no(each.deferral[0]),
                "initially_deferred": yes_or_no(each.deferral[1]),
                "enforced": "YES",
                "nulls_distinct": yes_or_no(getattr(part, "nulls_distinct", 0))
                if is_unique
                else None,
            }
    for table, _, names in _not_nulls(viewer):
        if may_use(viewer, table, beyond_reading=True):
            yield {**names, **named(viewer, "table", table), **plain, "constraint_type": "CHECK"}


@standard("check_constraints")
def _checks(viewer: Viewer) -> Rows:
    for each, names in _constraints(viewer):
        if isinstance(each.part, Check) and viewer.user.owns(each.table):
            yield {**names, "check_clause": constraint_text(viewer, each).removeprefix("CHECK ")}
    for table, column, names in _not_nulls(viewer):
        if viewer.user.owns(table):
            yield {**names, "check_clause": f"{column.name} IS NOT NULL"}


@standard("key_column_usage")
def _key_columns(viewer: Viewer) -> Rows:
    for each, names in _constraints(viewer):
        table, part = each.table, each.part
        for place, column in enumerate(() if each.kind == "c" else map(table.column, each.columns)):
            position = None
            if isinstance(part, ForeignKey):
                _, index = viewer.model.indexes[each.index_oid]
                position = index.key_columns.index(part.parent_columns[place]) + 1
            if may_use_column(viewer, table, column):
                yield {
                    **names,
                    **named(viewer, "table", table),
                    "column_name": column.name,
                    "ordinal_position": place + 1,
                    "position_in_unique_constraint": position,
                }


@standard("referential_constraints")
def _foreign_keys(viewer: Viewer) -> Rows:
    for each, names in _constraints(viewer):
        if isinstance(key := each.part, ForeignKey) and may_use(viewer, each.table, True):
            parent, index = viewer.model.indexes[each.index_oid]
            unique = placed(viewer, "unique_constraint", parent.schema_id, index.name)
            yield {
                **names,
                **(unique if index.is_constraint else {}),
                "match_option": "FULL" if key.match_full else "NONE",
                "update_rule": key.on_update.upper(),
                "delete_rule": key.on_delete.upper(),
            }


def _used(viewer: Viewer) -> Iterator[tuple[Constraint, Fields, list[str]]]:
    """A foreign key counts as using the table that it points at."""
    for each, names in _constraints(viewer):
        table, columns = each.table, each.columns
        if isinstance(each.part, ForeignKey):
            table, columns = viewer.catalog.table(each.part.parent_id), each.part.parent_columns
        if viewer.user.owns(table):
            fields = {**names, **named(viewer, "table", table)}
            yield each, fields, [table.column(column).name for column in columns]


@standard("constraint_column_usage")
def _used_columns(viewer: Viewer) -> Rows:
    return ({**fields, "column_name": name} for _, fields, names in _used(viewer) for name in names)


@standard("constraint_table_usage")
def _used_tables(viewer: Viewer) -> Rows:
    return (fields for each, fields, _ in _used(viewer) if each.kind != "c")
