"""The relations of pg_catalog that point at objects of any kind: comments and dependencies."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TypeAlias

from splicepy.access.authority import owner_of
from splicepy.catalog.objects import (
    Authority,
    EnumType,
    Extension,
    ForeignKey,
    Index,
    Routine,
    Schema,
    SchemaObject,
    Sequence,
    Table,
    Use,
    View,
    type_uses,
    uses_of,
)
from splicepy.catalog.roles import roles_used
from splicepy.catalog.rows import PUBLIC_SCHEMA
from splicepy.introspection import oids
from splicepy.introspection.acl import acl_of
from splicepy.introspection.declared import SYSTEM, class_oid
from splicepy.introspection.model import Described, Model, is_system
from splicepy.introspection.rows.filling import Rows, fills
from splicepy.introspection.viewer import Viewer

_Address: TypeAlias = tuple[int, int, int]  # The oid of a catalog, an oid in it, and a column.
_Dependency: TypeAlias = tuple[_Address, _Address, str]
_CLASS, _TYPE, _CONSTRAINT = map(class_oid, ("pg_class", "pg_type", "pg_constraint"))
_DEFAULT, _TRIGGER, _RULE = map(class_oid, ("pg_attrdef", "pg_trigger", "pg_rewrite"))
_CATALOGS = {
    Schema: class_oid("pg_namespace"),
    EnumType: _TYPE,
    Routine: class_oid("pg_proc"),
    Extension: class_oid("pg_extension"),
}
_USUAL_COMMENTS = {PUBLIC_SCHEMA.id: "standard public schema"}  # pg_dump expects it.
# How an object goes when what it depends on is dropped.
_NORMAL, _AUTOMATIC, _INTERNAL, _MEMBER = "naie"


def _address(item: SchemaObject, column: int = 0) -> _Address:
    return _CATALOGS.get(type(item), _CLASS), item.id, max(column, 0)


def _comments(model: Model) -> Iterator[tuple[_Address, str | None]]:
    for item in model.objects:
        yield _address(item), item.comment or _USUAL_COMMENTS.get(item.id)
        for column in item.columns if isinstance(item, Table | View) else ():
            yield _address(item, column.id), column.comment
    for _, index in model.indexes.values():
        yield (_CLASS, index.id, 0), index.comment
    for oid, each in model.parts.constraints.items():
        is_key = isinstance(each.part, Index)
        yield (
            (_CONSTRAINT, oid, 0),
            getattr(each.part, "constraint_comment" if is_key else "comment"),
        )
    for oid, (_, trigger) in model.parts.triggers.items():
        yield (_TRIGGER, oid, 0), trigger.comment


@fills("pg_description")
def _descriptions(viewer: Viewer) -> Rows:
    for (catalog, oid, column), text in _comments(viewer.model):
        if text is not None:
            yield {"objoid": oid, "classoid": catalog, "objsubid": column, "description": text}


@fills("pg_shdescription")
def _shared_descriptions(viewer: Viewer) -> Rows:
    model = viewer.model
    items: list[Authority] = [model.database, *model.roles.values()]
    for item in items:
        if item.comment is not None:
            catalog = class_oid("pg_database" if item is model.database else "pg_authid")
            yield {"objoid": item.id, "classoid": catalog, "description": item.comment}


def _on(model: Model, user: _Address, uses: Iterable[Use], kind: str) -> Iterator[_Dependency]:
    """An object's use as a whole is left out where one of its columns is used."""
    used = sorted(uses)
    by_column = {oid for oid, column in used if column > 0}
    for oid, column in used:
        if (item := model.catalog.objects.get(oid)) and (column > 0 or oid not in by_column):
            yield user, _address(item, column), kind


def _of_object(model: Model, item: Described) -> Iterator[_Dependency]:
    if isinstance(item, Schema):
        return
    own = _address(item)
    if isinstance(item, Routine | Extension):
        for user, used, kind in _on(model, own, uses_of(item), _NORMAL):
            yield user, used, _MEMBER if used[0] == _CATALOGS[Extension] else kind
        return
    yield own, _address(model.catalog.objects[item.schema_id]), _NORMAL
    if isinstance(item, Sequence):
        kind = _INTERNAL if model.is_identity(item) else _AUTOMATIC
        yield from _on(model, own, filter(None, [item.owner]), kind)
        return
    type = model.types[item.id if isinstance(item, EnumType) else oids.ROW_TYPE + item.id]
    yield (_TYPE, type.array, 0), (_TYPE, type.oid, 0), _INTERNAL
    if isinstance(item, EnumType):
        return
    yield (_TYPE, type.oid, 0), own, _INTERNAL
    for column in item.columns:
        for _ in type_uses([column.type]):
            yield _address(item, column.id), (_TYPE, model.type_oid(column.type), 0), _NORMAL
    if item.query:
        rule = _RULE, oids.COMPANION + item.id, 0
        yield rule, own, _INTERNAL
        yield from _on(model, rule, item.query.uses, _NORMAL)


def _of_parts(model: Model) -> Iterator[_Dependency]:
    for oid, (item, column) in model.parts.defaults.items():
        own, stored = (_DEFAULT, oid, 0), column.default or column.generated
        yield own, _address(item, column.id), _INTERNAL if column.generated else _AUTOMATIC
        yield from _on(model, own, stored.uses if stored else (), _NORMAL)
    for oid, (item, trigger) in model.parts.triggers.items():
        yield (_TRIGGER, oid, 0), _address(item), _AUTOMATIC
        yield from _on(model, (_TRIGGER, oid, 0), trigger.uses(item.id), _NORMAL)
    for oid, each in model.parts.constraints.items():
        own, part = (_CONSTRAINT, oid, 0), each.part
        yield from _on(model, own, [(each.table.id, c) for c in each.columns or (0,)], _AUTOMATIC)
        if isinstance(part, Index):
            yield (_CLASS, part.id, 0), own, _INTERNAL
        elif isinstance(part, ForeignKey):
            yield from _on(model, own, part.uses, _NORMAL)
            yield own, (_CLASS, each.index_oid, 0), _NORMAL
        else:
            yield from _on(model, own, part.condition.uses, _NORMAL)
    for table, index in model.indexes.values():
        if not index.is_constraint:
            own = _CLASS, index.id, 0
            uses = {use for form in index.forms for use in form.uses}
            columns = {(table.id, c) for c in (*index.key_columns, *index.include) if c}
            columns.update(use for use in uses if use[0] == table.id)
            yield from _on(model, own, columns or [(table.id, 0)], _AUTOMATIC)
            yield from _on(model, own, uses - columns, _NORMAL)


@fills("pg_depend")
def _dependencies(viewer: Viewer) -> Rows:
    model = viewer.model
    names = "classid", "objid", "objsubid", "refclassid", "refobjid", "refobjsubid", "deptype"
    stored = (item for item in model.objects if not is_system(item))
    for each in (*(_of_object(model, item) for item in stored), _of_parts(model)):
        for user, used, kind in each:
            yield dict(zip(names, (*user, *used, kind), strict=True))


@fills("pg_init_privs")
def _first_grants(viewer: Viewer) -> Rows:
    for item in SYSTEM.objects.values():
        if acl := acl_of(viewer.model, item):
            catalog, oid, _ = _address(item)
            yield {"objoid": oid, "classoid": catalog, "privtype": "i", "initprivs": acl}


@fills("pg_shdepend")
def _role_dependencies(viewer: Viewer) -> Rows:
    model = viewer.model
    for item in model.objects:
        for role in sorted(roles_used(item)):
            yield {
                "dbid": model.database.id,
                "classid": _address(item)[0],
                "objid": item.id,
                "refclassid": class_oid("pg_authid"),
                "refobjid": role,
                "deptype": "o" if role == owner_of(item) else "a",
            }
