"""COMMENT ON."""

from __future__ import annotations

from typing import TypeVar

from msgspec.structs import replace

from splicepy.catalog.objects import (
    EXTERNAL_KINDS,
    Check,
    Column,
    ForeignKey,
    Index,
    SchemaObject,
    Table,
    TableIndex,
    Trigger,
    View,
)
from splicepy.errors import SqlState
from splicepy.executor.ddl.context import SchemaChange, existing_column, existing_trigger
from splicepy.executor.ddl.subjects import find_subject
from splicepy.sql.syntax.definitions import Comment

Part = TypeVar("Part", Check, Column, ForeignKey, Index, Trigger)


def comment(change: SchemaChange, node: Comment) -> None:
    text = node.text or None
    if node.column or node.constraint or node.trigger:
        relation = change.resolve(node.name, "table", "view", "materialized view", *EXTERNAL_KINDS)
        assert isinstance(relation, Table | View)
        change.editor.save(_on_part(relation, node, text))
        return
    item = find_subject(change, node.kind, node.name, node.arguments)
    assert item is not None
    if not isinstance(item, TableIndex):
        change.editor.save(replace(item, comment=text))
    elif item.index is None:
        change.editor.save(replace(item.table, primary_index_comment=text))
    else:
        indexes = _commented(item.table.indexes, item.index.name, text)
        change.editor.save(replace(item.table, indexes=indexes))


def _commented(parts: tuple[Part, ...], name: str | None, text: str | None) -> tuple[Part, ...]:
    return tuple(replace(part, comment=text) if part.name == name else part for part in parts)


def _on_part(relation: Table | View, node: Comment, text: str | None) -> SchemaObject:
    if node.column is not None:
        existing_column(relation, node.column)
        return replace(relation, columns=_commented(relation.columns, node.column, text))
    if node.trigger is not None:
        existing_trigger(relation, node.trigger)
        return replace(relation, triggers=_commented(relation.triggers, node.trigger, text))
    name = node.constraint
    if isinstance(relation, View) or name not in relation.constraint_names:
        message = f'constraint "{name}" for table "{relation.name}" does not exist'
        raise SqlState.UNDEFINED_OBJECT.error(message)
    if name == relation.primary_key_name:
        return replace(relation, primary_key_comment=text)
    return replace(
        relation,
        checks=_commented(relation.checks, name, text),
        foreign_keys=_commented(relation.foreign_keys, name, text),
        indexes=tuple(
            replace(i, constraint_comment=text) if i.is_constraint and i.name == name else i
            for i in relation.indexes
        ),
    )
