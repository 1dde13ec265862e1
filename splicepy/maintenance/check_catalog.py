"""Verify the catalog: its rows, its names, and what its objects refer to."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import (
    PRIMARY_KEY,
    ROW_ID,
    WHOLE_OBJECT,
    CatalogObject,
    EnumType,
    ForeignKey,
    Index,
    Routine,
    Schema,
    SchemaObject,
    Sequence,
    Table,
    kind_of,
    storages_of,
    uses_of,
)
from splicepy.catalog.objects import View as SqlView
from splicepy.catalog.roles import Database, Role, roles_used
from splicepy.catalog.rows import (
    CATALOG_STORAGE,
    PUBLIC_SCHEMA,
    decode_object,
    name_key,
    names_of,
    object_key,
)
from splicepy.errors import Error
from splicepy.maintenance.findings import Findings
from splicepy.txn import TransactionManager, View
from splicepy.txn.records import ID_COUNTER
from splicepy.values.types import TRIGGER


def subject_of(catalog: Catalog, item: CatalogObject) -> str:
    if isinstance(item, Role | Database):
        return f'{type(item).__name__.lower()} "{item.name}"'
    schema = None if isinstance(item, Schema) else catalog.objects.get(item.schema_id)
    return f'{kind_of(item)} "{f"{schema.name}." if schema else ""}{item.name}"'


def check_catalog(
    manager: TransactionManager, view: View, findings: Findings
) -> tuple[Catalog, list[Table]]:
    """Return the objects that can be read, and the tables whose definitions are sound."""
    catalog = Catalog(_objects(view, findings))
    _check_names(view, catalog, findings)
    owners = Counter(number for item in catalog.objects.values() for number in _ids(item))
    storages, next_id = set(manager.storages()), manager.counters.peek(ID_COUNTER) or 0
    unsound = set()
    for item in catalog.objects.values():
        subject = subject_of(catalog, item)
        for number in _ids(item):
            if owners[number] > 1:
                findings.fault(subject, f"its id or storage {number} is used twice")
            elif number >= next_id and number != PUBLIC_SCHEMA.id:
                findings.fault(subject, f"its id or storage {number} would be given out again")
        problems = [*_dangling_uses(catalog, item), *_stale_enums(catalog, item)]
        if isinstance(item, Table | SqlView):
            problems += _trigger_problems(catalog, item)
        if isinstance(item, Table):
            problems += _table_problems(catalog, item, storages)
        else:
            lacking = sorted(set(storages_of(item)) - storages)
            problems += [f"its storage {each} does not exist" for each in lacking]
        for problem in problems:
            findings.fault(subject, problem)
            unsound.add(item.id)
    for each in _everything(catalog):
        for role_id in sorted(roles_used(each) - catalog.authorities.keys()):
            problem = f"it refers to role {role_id}, which does not exist"
            findings.fault(subject_of(catalog, each), problem)
    return catalog, [table for table in catalog.tables() if table.id not in unsound]


def _everything(catalog: Catalog) -> list[CatalogObject]:
    return [*catalog.objects.values(), *catalog.authorities.values()]


def _objects(view: View, findings: Findings) -> Iterator[CatalogObject]:
    for keys, rows in view.scan(CATALOG_STORAGE, b"o", b"p"):
        for key, row in zip(keys, rows, strict=True):
            number = int.from_bytes(key[1:])
            try:
                item = decode_object(row)
            except Error as error:
                findings.fault("catalog", f"object {number} cannot be read: {error.message}")
                continue
            if key == object_key(item.id):
                yield item
            else:
                findings.fault("catalog", f"object {item.id} is stored as object {number}")


def _check_names(view: View, catalog: Catalog, findings: Findings) -> None:
    stored = {
        key: owner
        for keys, owners in view.scan(CATALOG_STORAGE, b"n", b"o")
        for key, owner in zip(keys, owners, strict=True)
    }
    for item in _everything(catalog):
        for schema_id, name in sorted(names_of(item)):
            key = name_key(schema_id, name)
            if stored.get(key) == object_key(item.id):
                del stored[key]
            else:
                problem = f'the name "{_shown(name)}" is not held for it'
                findings.fault(subject_of(catalog, item), problem)
    for key in stored:
        name = _shown(key[len(name_key(0, "")) :].decode(errors="replace"))
        findings.fault("catalog", f'the name "{name}" is held for an object that does not bear it')


def _shown(name: str) -> str:
    return name.partition("\0")[0]


def _stored_parts(table: Table) -> list[Table | Index]:
    return [table, *table.stored_indexes]


def _ids(item: SchemaObject) -> list[int]:
    if isinstance(item, Table):
        return [number for part in _stored_parts(item) for number in (part.id, part.storage_id)]
    return [item.id, *([item.counter_id] if isinstance(item, Sequence) else storages_of(item))]


def _dangling_uses(catalog: Catalog, item: SchemaObject) -> Iterator[str]:
    for object_id, column_id in sorted(uses_of(item)):
        used = catalog.objects.get(object_id)
        if used is None:
            yield f"it refers to object {object_id}, which does not exist"
        elif column_id not in (WHOLE_OBJECT, PRIMARY_KEY) and not (
            isinstance(used, Table | SqlView) and any(c.id == column_id for c in used.columns)
        ):
            yield f"it refers to column {column_id} of {subject_of(catalog, used)}, which is gone"


def _stale_enums(catalog: Catalog, item: SchemaObject) -> Iterator[str]:
    for column in item.columns if isinstance(item, Table | SqlView) else ():
        kind = column.type.element or column.type
        enum = catalog.objects.get(kind.oid) if kind.labels is not None else None
        if isinstance(enum, EnumType) and enum.type != kind:
            yield f'column "{column.name}" has other labels than {subject_of(catalog, enum)}'


def _trigger_problems(catalog: Catalog, relation: Table | SqlView) -> Iterator[str]:
    columns = {WHOLE_OBJECT, *(column.id for column in relation.columns)}
    for trigger in relation.triggers:
        function = catalog.objects.get(trigger.function_id)
        if function and not (isinstance(function, Routine) and function.result == TRIGGER):
            yield f'trigger "{trigger.name}" does not refer to a trigger function'
        for owner, column_id in trigger.uses(relation.id):
            if owner == relation.id and column_id not in columns:
                yield f'trigger "{trigger.name}" refers to column {column_id}, which does not exist'


def _table_problems(catalog: Catalog, table: Table, storages: set[int]) -> Iterator[str]:
    ids, names = {c.id for c in table.columns}, {c.name for c in table.columns}
    if not len(ids) == len(names) == len(table.columns):
        yield "two of its columns have one name or id"
    if any(not ROW_ID < column_id < table.next_column_id for column_id in ids):
        yield "the id of one of its columns would be given out again"
    mentions = [("its key", set(table.key))]
    mentions += [(f'index "{index.name}"', index.column_ids) for index in table.indexes]
    mentions += [(f'constraint "{key.name}"', set(key.columns)) for key in table.foreign_keys]
    forms = [(f'constraint "{check.name}"', check.condition) for check in table.checks]
    forms += [(f'column "{c.name}"', c.generated) for c in table.columns if c.generated]
    for part, form in forms:
        mentions.append((part, {column for owner, column in form.uses if owner == table.id}))
    for part, columns in mentions:
        for column_id in sorted(columns - {WHOLE_OBJECT, *table.positions}):
            yield f"{part} refers to column {column_id}, which does not exist"
    for stored in _stored_parts(table):
        if stored.storage_id not in storages:
            yield f'storage {stored.storage_id}, of "{stored.name}", does not exist'
    for key in table.foreign_keys:
        if not _rests_on_a_key(catalog, key):
            yield f'constraint "{key.name}" does not refer to a unique key'


def _rests_on_a_key(catalog: Catalog, key: ForeignKey) -> bool:
    parent = catalog.objects.get(key.parent_id)
    if not isinstance(parent, Table) or len(key.columns) != len(key.parent_columns):
        return False
    if key.parent_index_id is None:
        return set(parent.key) == set(key.parent_columns)
    return any(
        index.id == key.parent_index_id
        and index.unique
        and not (index.predicate or index.building)
        and set(index.key_columns) == set(key.parent_columns)
        for index in parent.indexes
    )
