"""RENAME and SET SCHEMA. Objects refer to one another by id, so only names and texts change."""

from __future__ import annotations

from typing import TypeVar

from msgspec.structs import replace

from splicepy.catalog.catalog import TEMPORARY_SCHEMA
from splicepy.catalog.objects import (
    Check,
    Column,
    EnumType,
    ForeignKey,
    Index,
    Member,
    Routine,
    Schema,
    Sequence,
    Table,
    TableIndex,
    Trigger,
    View,
    kind_of,
    relation_names,
)
from splicepy.errors import SqlState
from splicepy.executor.ddl.context import SchemaChange, claim_constraint, existing_trigger
from splicepy.executor.ddl.enums import save_enum
from splicepy.executor.ddl.schemas import check_schema_name
from splicepy.executor.ddl.subjects import find_subject
from splicepy.executor.ddl.texts import Renaming, respell_texts
from splicepy.executor.ddl.whole_rows import refit_views
from splicepy.sql.syntax import definitions as syntax

Part = TypeVar("Part", Check, Column, ForeignKey, Index, Trigger)


def rename(change: SchemaChange, node: syntax.Rename) -> None:
    kind = "relation" if node.kind in ("table", "index") else node.kind
    item = find_subject(change, kind, node.name, node.arguments, node.if_exists)
    if isinstance(item, Schema):
        _rename_schema(change, item, node.new_name)
    elif isinstance(item, TableIndex):
        _rename_index(change, item, node.new_name)
    elif item is not None:
        _place(change, item, item.schema_id, node.new_name)


def set_schema(change: SchemaChange, node: syntax.SetSchema) -> None:
    kind = "relation" if node.kind == "table" else node.kind
    item = find_subject(change, kind, node.name, node.arguments, node.if_exists)
    if item is None:
        return
    if isinstance(item, Schema | TableIndex):
        message = f'cannot change schema of {kind_of(item)} "{node.name.name}"'
        raise SqlState.WRONG_OBJECT_TYPE.error(message)
    if isinstance(item, Sequence) and item.owner:
        message = "cannot move an owned sequence into another schema"
        raise SqlState.FEATURE_NOT_SUPPORTED.error(message)
    if node.schema == TEMPORARY_SCHEMA or change.catalog.is_temporary(item):
        message = "cannot move objects into or out of temporary schemas"
        raise SqlState.FEATURE_NOT_SUPPORTED.error(message)
    schema = change.lasting_schema(node.schema)
    if schema.id == item.schema_id:
        return
    _place(change, item, schema.id, item.name)
    for owned in change.catalog.dependents(item.id):
        if isinstance(owned, Sequence):
            _place(change, owned, schema.id, owned.name)


def _place(change: SchemaChange, item: Member, schema_id: int, name: str) -> None:
    """Give an object a new name, or a new schema."""
    change.editor.lock_with_dependents(item.id)
    before, moves = change.catalog, schema_id != item.schema_id
    placed = replace(item, schema_id=schema_id, name=name)
    schema = before.objects[schema_id].name if moves else None
    renaming = Renaming("relation", item.name, name, schema)
    if isinstance(placed, EnumType):
        change.claim_type(schema_id, name)
        save_enum(change, replace(placed, type=replace(placed.type, name=name)))
        renaming = replace(renaming, kind="type")
    elif isinstance(placed, Routine):
        if name == item.name and not moves:
            raise SqlState.DUPLICATE_FUNCTION.error(f"{kind_of(item)} {name} already exists")
        change.editor.save(placed)
        renaming = replace(renaming, kind="routine")
    else:
        for taken in relation_names(placed) if moves else [name]:
            change.claim(schema_id, taken)
        if isinstance(placed, Sequence):
            renaming = replace(renaming, kind="sequence")
        else:
            change.claim_type(schema_id, name)
        change.editor.save(placed)
    respell_texts(change, before, [item.id], renaming)


def _rename_schema(change: SchemaChange, schema: Schema, name: str) -> None:
    check_schema_name(name)
    if name in change.catalog.schemas:
        raise SqlState.DUPLICATE_SCHEMA.error(f'schema "{name}" already exists')
    change.editor.lock_with_dependents(schema.id)
    before = change.catalog
    change.editor.save(replace(schema, name=name))
    members = {item.id for item in before.dependents(schema.id)}
    respell_texts(change, before, members, Renaming("schema", schema.name, name))


def _renamed(parts: tuple[Part, ...], old: str, new: str) -> tuple[Part, ...]:
    return tuple(replace(part, name=new) if part.name == old else part for part in parts)


def _rename_index(change: SchemaChange, found: TableIndex, name: str) -> None:
    """The constraint that an index stands for has the index's name."""
    table, index = found.table, found.index
    change.claim(table.schema_id, name)
    if index is None or index.is_constraint:
        claim_constraint(table, name)
    if index is None:
        change.editor.save(replace(table, primary_key_name=name))
    else:
        change.editor.save(replace(table, indexes=_renamed(table.indexes, index.name, name)))


def rename_part(change: SchemaChange, node: syntax.RenamePart) -> None:
    if change.skips(node.table, node.if_exists):
        return
    relation = change.resolve(node.table, "table", "view", "materialized view")
    assert isinstance(relation, Table | View)
    if node.kind == "column":
        _rename_column(change, relation, node.name, node.new_name)
    elif node.kind == "trigger":
        _rename_trigger(change, relation, node.name, node.new_name)
    else:
        _rename_constraint(change, relation, node.name, node.new_name)


def _rename_column(change: SchemaChange, relation: Table | View, old: str, new: str) -> None:
    names = [column.name for column in relation.columns]
    if old not in names:
        raise SqlState.UNDEFINED_COLUMN.error(f'column "{old}" does not exist')
    if new in names:
        message = f'column "{new}" of relation "{relation.name}" already exists'
        raise SqlState.DUPLICATE_COLUMN.error(message)
    change.editor.lock_with_dependents(relation.id)
    before = change.catalog
    change.editor.save(replace(relation, columns=_renamed(relation.columns, old, new)))
    respell_texts(change, before, [relation.id], Renaming("column", old, new, relation=relation))
    if isinstance(relation, Table):
        refit_views(change, before, change.catalog.table(relation.id))


def _rename_trigger(change: SchemaChange, relation: Table | View, old: str, new: str) -> None:
    existing_trigger(relation, old)
    if new != old and any(trigger.name == new for trigger in relation.triggers):
        message = f'trigger "{new}" for relation "{relation.name}" already exists'
        raise SqlState.DUPLICATE_OBJECT.error(message)
    triggers = sorted(_renamed(relation.triggers, old, new), key=lambda trigger: trigger.name)
    change.editor.save(replace(relation, triggers=tuple(triggers)))


def _rename_constraint(change: SchemaChange, table: Table | View, old: str, new: str) -> None:
    if isinstance(table, View) or old not in table.constraint_names:
        message = f'constraint "{old}" for table "{table.name}" does not exist'
        raise SqlState.UNDEFINED_OBJECT.error(message)
    index = next((i for i in table.indexes if i.is_constraint and i.name == old), None)
    if index or old == table.primary_key_name:
        _rename_index(change, TableIndex(table, index), new)
        return
    claim_constraint(table, new)
    checks, keys = _renamed(table.checks, old, new), _renamed(table.foreign_keys, old, new)
    change.editor.save(replace(table, checks=checks, foreign_keys=keys))
