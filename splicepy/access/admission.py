"""What every object passes through on its way into the catalog, whichever statement saves it.

A new one gets its owner and default privileges, a changed one keeps its rights, and neither may
enter a schema, or come to depend on what is in one, without the privilege for that.
"""

from __future__ import annotations

from msgspec.structs import replace

from splicepy.access.authority import (
    Authority,
    all_roles,
    database_of,
    family,
    owner_of,
    usual_grants,
)
from splicepy.access.grant_lists import merged
from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import (
    EnumType,
    Routine,
    Schema,
    SchemaObject,
    Sequence,
    Table,
    uses_of,
)
from splicepy.catalog.roles import Database, Rights, Role
from splicepy.errors import Error, SqlState


def admit(user: Authority, item: SchemaObject | Role | Database) -> SchemaObject | Role | Database:
    if isinstance(item, Role | Database):
        return item
    old = user.catalog.objects.get(item.id)
    if isinstance(item, Schema) and item.process is not None:
        user.require_temporary()
        return item
    if old is None and isinstance(item, Routine) and item.extension:
        return item  # The first user's, so that whoever made the extension cannot redefine it.
    if not user.is_superuser:
        _check_surroundings(user, old, item)
    table = _newly_linked_table(user.catalog, old, item)
    if old is None:
        first = first_rights(user.catalog, item, owner_of(table) if table else user.id)
        return replace(item, rights=None if first == Rights() else first)
    if table is not None and owner_of(table) != owner_of(old):
        raise other_owner()
    rights = item.rights or old.rights
    if isinstance(item, Table) and rights and rights.grants:
        columns = {0, *(column.id for column in item.columns)}
        rights = replace(rights, grants=tuple(g for g in rights.grants if g.column in columns))
    return replace(item, rights=rights)


def other_owner() -> Error:
    message = "sequence must have same owner as table it is linked to"
    return SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE.error(message)


def _newly_linked_table(
    catalog: Catalog, old: SchemaObject | None, item: SchemaObject
) -> SchemaObject | None:
    before = old.owner if isinstance(old, Sequence) else None
    if isinstance(item, Sequence) and item.owner and item.owner != before:
        return catalog.objects.get(item.owner[0])
    return None


def _check_surroundings(user: Authority, old: SchemaObject | None, item: SchemaObject) -> None:
    if isinstance(item, Schema):
        if old is None:
            user.require(database_of(user.catalog), "create")
        return
    if item.schema_id != getattr(old, "schema_id", None):
        user.require_schema(item.schema_id, "create")
    for object_id, _ in sorted(uses_of(item) - (uses_of(old) if old else set())):
        used = user.catalog.objects.get(object_id)
        if used is not None and not isinstance(used, Schema):
            user.require_schema(used.schema_id)
        if isinstance(used, EnumType):
            user.require(used, "usage")


def first_rights(catalog: Catalog, item: SchemaObject, owner: int) -> Rights:
    role = all_roles(catalog).get(owner)
    if role is None:
        raise SqlState.UNDEFINED_OBJECT.error(f"role {owner} was concurrently dropped")
    defaults = {d.schema_id: d.grants for d in role.default_grants if d.kind == family(item)}
    besides = () if isinstance(item, Schema) else defaults.get(item.schema_id, ())
    if None not in defaults and not besides:
        return Rights(owner)
    return Rights(owner, merged(defaults.get(None, usual_grants(family(item), owner)) + besides))
