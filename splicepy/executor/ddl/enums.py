"""Creating and altering enums.

Invariant: every copy of an enum's type in the catalog equals the type as it is now, so nothing
that reads a definition has to look the type up.
"""

from __future__ import annotations

from typing import Any

import msgspec
from msgspec.structs import replace

from splicepy.catalog.objects import EnumType
from splicepy.executor.ddl.context import SchemaChange
from splicepy.executor.ddl.subjects import find_enum
from splicepy.executor.ddl.texts import Renaming, respell_texts
from splicepy.sql.syntax import definitions as syntax
from splicepy.values.enums import add_label, enum_type, rename_label
from splicepy.values.types import array_of


def create_enum(change: SchemaChange, node: syntax.CreateEnum) -> None:
    schema, name = change.schema_for(node.name), node.name.name
    change.claim_type(schema.id, name)
    oid = change.new_id()
    change.editor.save(EnumType(oid, schema.id, name, enum_type(name, oid, node.labels)))


def add_value(change: SchemaChange, node: syntax.AddEnumValue) -> None:
    enum = find_enum(change, node.type)
    if node.if_not_exists and node.label in dict(enum.type.labels or ()):
        change.host.notice(f'enum label "{node.label}" already exists, skipping')
        return
    before = node.before is not None
    wider = add_label(enum.type, node.label, node.before if before else node.after, before)
    save_enum(change, replace(enum, type=wider))


def rename_value(change: SchemaChange, node: syntax.RenameEnumValue) -> None:
    enum, before = find_enum(change, node.type), change.catalog
    save_enum(change, replace(enum, type=rename_label(enum.type, node.label, node.new_label)))
    respell_texts(change, before, [enum.id], Renaming("label", node.label, node.new_label))


def save_enum(change: SchemaChange, enum: EnumType) -> None:
    editor = change.editor
    editor.lock_with_dependents(enum.id)
    editor.save(enum)
    current = {kind.oid: kind for kind in (enum.type, array_of(enum.type))}

    def refreshed(part: Any) -> Any:
        if isinstance(part, dict):
            if kind := current.get(part.get("oid", 0)):
                return msgspec.to_builtins(kind)
            return {name: refreshed(value) for name, value in part.items()}
        return list(map(refreshed, part)) if isinstance(part, list | tuple) else part

    for item in change.catalog.dependents(enum.id):
        editor.save(msgspec.convert(refreshed(msgspec.to_builtins(item)), type(item)))
