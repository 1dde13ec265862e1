"""The statement that makes a table equal to its source.

It reads the source once, and writes only the rows that differ. Being ordinary SQL, it meets the
table's constraints, triggers and privileges as any other statement does.
"""

from __future__ import annotations

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import Schema, Sync, Table, View
from splicepy.errors import SqlState
from splicepy.sql.identifiers import quote_identifier
from splicepy.sql.parser import parse
from splicepy.sql.syntax.queries import Query
from splicepy.values import types as t
from splicepy.values.types import Row, SqlType


def sync_statement(catalog: Catalog, sync: Sync) -> Query:
    """Its one row is for `rows_changed`."""
    table, source = catalog.table(sync.relation_id), catalog.objects[sync.source_id]
    assert isinstance(source, Table | View)
    if not (table.primary_key_name and set(table.key) <= {ours for _, ours in sync.columns}):
        raise SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE.error(
            f'cannot sync table "{table.name}" without its primary key',
            hint="It needs one that is not deferrable, whose columns all come from the source.",
        )
    theirs = {column.id: quote_identifier(column.name) for column in source.columns}
    names = {ours: quote_identifier(table.column(ours).name) for _, ours in sync.columns}
    selected = ", ".join(
        f"CAST({theirs[each]} AS {_cast_name(catalog, table.column(ours).type)}) AS {names[ours]}"
        for each, ours in sync.columns
    )
    target, listed = _qualified(catalog, table.id), ", ".join(names.values())
    key = [names[each] for each in table.key]
    matched = " AND ".join(f"t.{name} = s.{name}" for name in key)
    others = [name for name in names.values() if name not in key]
    # As text, since json has no equality, and 1.0 is not 1.00.
    differs = " OR ".join(f"t.{name}::text IS DISTINCT FROM s.{name}::text" for name in others)
    assigned = ", ".join(f"{name} = s.{name}" for name in others)
    update = f"UPDATE {target} t SET {assigned} FROM s WHERE {matched} AND ({differs}) RETURNING 1"
    query = parse(f"""
        WITH s AS MATERIALIZED (SELECT {selected} FROM {_qualified(catalog, source.id)}),
        gone AS (
            DELETE FROM {target} t WHERE NOT EXISTS (SELECT FROM s WHERE {matched}) RETURNING 1
        ),
        changed AS ({update if others else "SELECT WHERE false"}),
        added AS (
            INSERT INTO {target} ({listed}) OVERRIDING SYSTEM VALUE SELECT * FROM s
            WHERE NOT EXISTS (SELECT FROM {target} t WHERE {matched}) RETURNING 1
        )
        SELECT (SELECT count(*) FROM gone), (SELECT count(*) FROM changed),
            (SELECT count(*) FROM added),
            EXISTS (SELECT FROM s GROUP BY {", ".join(key)} HAVING count(*) > 1)
    """)
    assert isinstance(query, Query)
    return query


def rows_changed(sync: Sync, outcome: Row) -> tuple[int, int]:
    """Those written and those deleted. If this raises, the statement must be rolled back."""
    deleted, updated, inserted, has_twins = outcome
    if has_twins:
        message = f'the source of sync "{sync.name}" has two rows with the same key'
        raise SqlState.UNIQUE_VIOLATION.error(message)
    return updated + inserted, deleted


def _qualified(catalog: Catalog, object_id: int) -> str:
    item = catalog.objects[object_id]
    assert not isinstance(item, Schema)
    return ".".join(map(quote_identifier, (catalog.objects[item.schema_id].name, item.name)))


def _cast_name(catalog: Catalog, type: SqlType) -> str:
    element, brackets = type.element or type, "[]" * (type.element is not None)
    if element.labels is not None:
        return _qualified(catalog, element.oid) + brackets
    if element.base in (t.VARCHAR, t.CHAR):  # A cast would cut what an assignment refuses.
        return element.name + brackets
    return t.format_type(type)
