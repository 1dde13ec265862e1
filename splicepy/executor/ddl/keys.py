"""Adding primary keys and unique constraints.

A primary key becomes the key of the table's rows. A deferrable one cannot, since it may hold
duplicates for a while: like a unique constraint, it is an index.
"""

from __future__ import annotations

from collections.abc import Collection

from msgspec.structs import replace

from splicepy.catalog.objects import Index, Table, TableIndex
from splicepy.errors import SqlState, unsupported
from splicepy.executor.ddl.context import (
    SchemaChange,
    claim_constraint,
    existing_column,
    invent_name,
)
from splicepy.executor.ddl.indexes import (
    add_index,
    building,
    check_key_width,
    distinct_labels,
    plain_keys,
    rebuild_index,
    with_index,
)
from splicepy.executor.ddl.rewriting import refuse_nulls, rewrite_table
from splicepy.sql.syntax.definitions import KeyConstraint
from splicepy.sql.syntax.queries import Name


def keys_rows(node: KeyConstraint) -> bool:
    return node.primary and not node.deferrable


def add_key(change: SchemaChange, table: Table, node: KeyConstraint) -> Table:
    if node.index is not None:
        return _adopt_index(change, table, node, node.index)
    if keys_rows(node):
        return _rekey(change, table, with_primary_key(change, table, node))
    key, include = _columns(table, node)
    if node.primary:
        table = _ready_for_primary_index(change, table, key)
    index = Index(
        change.new_id(),
        _name(change, table, node),
        change.new_storage(),
        plain_keys(table, key),
        include=include,
        nulls_distinct=node.nulls_distinct,
    )
    return add_index(change, table, _as_constraint(index, node))


def with_primary_key(change: SchemaChange, table: Table, node: KeyConstraint) -> Table:
    refuse_second_primary_key(table)
    key, include = _columns(table, node)
    plain_keys(table, key)
    return _keyed(table, _name(change, table, node), key, include)


def refuse_second_primary_key(table: Table) -> None:
    if table.has_primary_key:
        message = f'multiple primary keys for table "{table.name}" are not allowed'
        raise SqlState.INVALID_TABLE_DEFINITION.error(message)


def _keyed(table: Table, name: str, key: tuple[int, ...], include: tuple[int, ...]) -> Table:
    table = _not_null(table, key)
    return replace(table, key=key, primary_key_name=name, primary_key_include=include)


def _rekey(change: SchemaChange, old: Table, new: Table) -> Table:
    assert new.primary_key_name is not None
    with building(new.primary_key_name):
        return rewrite_table(change, old, new)


def _not_null(table: Table, key: Collection[int]) -> Table:
    columns = tuple(replace(c, not_null=True) if c.id in key else c for c in table.columns)
    return replace(table, columns=columns)


def _ready_for_primary_index(change: SchemaChange, table: Table, key: Collection[int]) -> Table:
    refuse_second_primary_key(table)
    for column in map(table.column, key):
        if not column.not_null:
            refuse_nulls(change, table, column)
    return _not_null(table, key)


def _as_constraint(index: Index, node: KeyConstraint) -> Index:
    return replace(
        index,
        is_constraint=True,
        unique=not node.deferrable,
        deferrable=node.deferrable,
        initially_deferred=node.initially_deferred,
        primary=node.primary,
    )


def _columns(table: Table, node: KeyConstraint) -> tuple[tuple[int, ...], tuple[int, ...]]:
    check_key_width(len(node.columns) + len(node.include))
    for place, name in enumerate(node.columns):
        if name in node.columns[:place]:
            kind = "primary key" if node.primary else "unique"
            message = f'column "{name}" appears twice in {kind} constraint'
            raise SqlState.DUPLICATE_COLUMN.error(message)
    key, include = (
        tuple(existing_column(table, name, "named in key ").id for name in names)
        for names in (node.columns, node.include)
    )
    return key, include


def _name(change: SchemaChange, table: Table, node: KeyConstraint) -> str:
    if node.name is None:
        labels = [] if node.primary else distinct_labels([*node.columns, *node.include])
        taken = change.catalog.relations(table.schema_id), table.constraint_names, [table.name]
        return invent_name(table.name, labels, "pkey" if node.primary else "key", *taken)
    change.claim(table.schema_id, node.name)
    if node.name == table.name:  # Which may not have been saved yet.
        raise SqlState.DUPLICATE_TABLE.error(f'relation "{node.name}" already exists')
    claim_constraint(table, node.name)
    return node.name


def _adopt_index(change: SchemaChange, table: Table, node: KeyConstraint, old_name: str) -> Table:
    index = _adoptable(change, table, old_name)
    name, key = node.name or old_name, tuple(column or 0 for column in index.key_columns)
    if name != old_name:
        _name(change, table, node)
        change.host.notice(f'USING INDEX will rename index "{old_name}" to "{name}"')
    claim_constraint(table, name)
    children = [c for c, k in change.catalog.referencing(table.id) if k.parent_index_id == index.id]
    if not keys_rows(node):
        if node.deferrable and children:
            raise unsupported("making deferrable an index that a foreign key rests on")
        if node.primary:
            table = _ready_for_primary_index(change, table, key)
        index = _as_constraint(replace(index, name=name), node)
        if node.deferrable:
            return rebuild_index(change, table, index)
        change.editor.save(with_index(table, index))
        return change.catalog.table(table.id)
    refuse_second_primary_key(table)
    others = tuple(each for each in table.indexes if each.id != index.id)
    keyed = _keyed(table, name, key, index.include)
    _rekey(change, table, replace(keyed, indexes=others, primary_index_comment=index.comment))
    for child in map(change.catalog.table, {child.id for child in children}):
        keys = (
            replace(k, parent_index_id=None) if k.parent_index_id == index.id else k
            for k in child.foreign_keys
        )
        change.editor.save(replace(child, foreign_keys=tuple(keys)))
    return change.catalog.table(table.id)


def _adoptable(change: SchemaChange, table: Table, name: str) -> Index:
    if name not in change.catalog.relations(table.schema_id):
        raise SqlState.UNDEFINED_OBJECT.error(f'index "{name}" does not exist')
    found = change.resolve(Name(name, change.catalog.objects[table.schema_id].name), "index")
    assert isinstance(found, TableIndex)
    index, refuse = found.index, SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE.error
    if index is None or index.is_constraint:
        raise refuse(f'index "{name}" is already associated with a constraint')
    if found.table.id != table.id:
        raise refuse(f'index "{name}" does not belong to table "{table.name}"')
    if index.building:
        raise refuse(f'index "{name}" is not valid')
    is_plain = not index.forms and len(set(index.key_columns)) == len(index.keys)
    if not (index.unique and is_plain) or any(k.descending or k.nulls_first for k in index.keys):
        raise SqlState.WRONG_OBJECT_TYPE.error(
            f'cannot create a primary key or unique constraint using index "{name}"',
            detail="It must be unique, in the default order, and without expressions or WHERE.",
        )
    return index
