"""What one role may do, according to one catalog."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeAlias

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import Schema, SchemaObject, Sequence, Table, View, kind_of
from splicepy.catalog.roles import (
    BUILT_IN_ROLES,
    DATABASE_ID,
    FIRST_USER,
    NEW_DATABASE,
    PUBLIC,
    READ_ALL_DATA,
    WRITE_ALL_DATA,
    Database,
    Grant,
    Role,
)
from splicepy.catalog.rows import PUBLIC_SCHEMA
from splicepy.errors import Error, SqlState

Guarded: TypeAlias = SchemaObject | Database

PRIVILEGES = {
    "table": ("insert", "select", "update", "delete", "truncate", "references", "trigger"),
    "sequence": ("select", "update", "usage"),
    "schema": ("usage", "create"),
    "database": ("create", "temporary", "connect"),
    "function": ("execute",),
    "type": ("usage",),
    "extension": (),
    "publication": (),
    "sync": (),
}
COLUMN_PRIVILEGES = ("insert", "select", "update", "references")
_FOR_EVERYONE = {"database": ("temporary", "connect"), "function": ("execute",), "type": ("usage",)}
_FAMILIES = {
    **dict.fromkeys(("view", "materialized view", "dataset", "foreign table"), "table"),
    "procedure": "function",
}
_WRITING = ("insert", "update", "delete")


def kind(item: Guarded) -> str:
    return "database" if isinstance(item, Database) else kind_of(item)


def family(item: Guarded) -> str:
    """Its key in PRIVILEGES."""
    return _FAMILIES.get(kind(item), kind(item))


def owner_of(item: Guarded) -> int:
    return item.rights.owner if item.rights else FIRST_USER


def usual_grants(object_family: str, owner: int) -> tuple[Grant, ...]:
    grants = [Grant(owner, owner, privilege) for privilege in PRIVILEGES[object_family]]
    grants += [Grant(PUBLIC, owner, each) for each in _FOR_EVERYONE.get(object_family, ())]
    return tuple(sorted(grants))


def grants_on(item: Guarded) -> tuple[Grant, ...]:
    if item.rights and item.rights.grants is not None:
        return item.rights.grants
    grants = usual_grants(family(item), owner_of(item))
    if item.id == PUBLIC_SCHEMA.id:
        return Grant(PUBLIC, owner_of(item), "usage"), *grants
    return grants


def database_of(catalog: Catalog) -> Database:
    database = catalog.authorities.get(DATABASE_ID, NEW_DATABASE)
    assert isinstance(database, Database)
    return database


def all_roles(catalog: Catalog) -> dict[int, Role]:
    if all_roles not in catalog.derived:
        stored = {role.id: role for role in catalog.roles.values()}
        catalog.derived[all_roles] = {**BUILT_IN_ROLES, **stored}
    roles: dict[int, Role] = catalog.derived[all_roles]
    return roles


def find_role(catalog: Catalog, name: str) -> Role | None:
    built_in = (role for role in BUILT_IN_ROLES.values() if role.name == name)
    return catalog.roles.get(name) or next(built_in, None)


def existing_role(catalog: Catalog, name: str) -> Role:
    role = find_role(catalog, name)
    if role is None:
        raise SqlState.UNDEFINED_OBJECT.error(f'role "{name}" does not exist')
    return role


def role_name(catalog: Catalog, role_id: int) -> str:
    role = all_roles(catalog).get(role_id)
    if role is None:
        raise SqlState.UNDEFINED_OBJECT.error(f"invalid role OID: {role_id}")
    return role.name


def refusal(message: str, hint: str | None = None) -> Error:
    return SqlState.INSUFFICIENT_PRIVILEGE.error(message, hint=hint)


def denied(item: Guarded) -> Error:
    return refusal(f"permission denied for {kind(item)} {item.name}")


def authority_of(catalog: Catalog, role_id: int) -> Authority:
    key = Authority, role_id
    if key not in catalog.derived:
        catalog.derived[key] = Authority(catalog, role_id)
    authority: Authority = catalog.derived[key]
    return authority


class Authority:
    """A role that has been dropped, like PUBLIC itself, has only what was granted to PUBLIC."""

    def __init__(self, catalog: Catalog, role_id: int) -> None:
        self.catalog, self.id = catalog, role_id
        roles = all_roles(catalog)
        role = roles.get(role_id)
        self.is_superuser = role is not None and role.superuser
        self.creates_roles = role is not None and (role.superuser or role.create_role)
        self.memberships = _reach(roles, role_id, inheriting=False)
        self.inherited = _reach(roles, role_id, inheriting=True)  # Nearest first, from itself.
        self._grantees = {PUBLIC, *self.inherited}

    def is_member(self, role_id: int) -> bool:
        return self.is_superuser or role_id in self.memberships

    def inherits(self, role_id: int) -> bool:
        return self.is_superuser or role_id in self._grantees

    def administers(self, role_id: int) -> bool:
        roles = all_roles(self.catalog)
        held = (m for each in self.memberships if each in roles for m in roles[each].member_of)
        return self.is_superuser or any(m.admin and m.role == role_id for m in held)

    def owns(self, item: Guarded) -> bool:
        return self.inherits(owner_of(item))

    def has(self, item: Guarded, privilege: str, column: int = 0, option: bool = False) -> bool:
        """On the whole object, or else on that column. With `option`, whether it may grant it."""
        if self.owns(item) if option else self._has_everywhere(item, privilege):
            return True
        return any(
            grant.privilege == privilege
            and grant.grantee in self._grantees
            and grant.column in (0, column)
            and (grant.grantable or not option)
            for grant in grants_on(item)
        )

    def has_any_column(self, item: Table | View, privilege: str, option: bool = False) -> bool:
        columns = (0, *(column.id for column in item.columns))
        return any(self.has(item, privilege, column, option) for column in columns)

    def require(self, item: Guarded, *alternatives: str) -> None:
        if not any(self.has(item, privilege) for privilege in alternatives):
            raise denied(item)

    def require_columns(self, item: Table | View, privilege: str, columns: Iterable[int]) -> None:
        """With no columns, as for count(*), any one will do."""
        if self.has(item, privilege):
            return
        allowed = [self.has(item, privilege, column) for column in columns]
        if not (all(allowed) if allowed else self.has_any_column(item, privilege)):
            raise denied(item)

    def require_owner(self, item: Guarded) -> None:
        if not self.owns(item):
            raise refusal(f"must be owner of {kind(item)} {item.name}")

    def require_member(self, role: Role) -> None:
        if not self.is_member(role.id):
            raise refusal(f'must be member of role "{role.name}"')

    def require_schema(self, schema_id: int, privilege: str = "usage") -> None:
        schema = self.catalog.objects[schema_id]
        assert isinstance(schema, Schema)
        if schema.process is None:
            self.require(schema, privilege)
        elif privilege == "create":  # A session can reach no temporary schema but its own.
            self.require_temporary()

    def require_temporary(self) -> None:
        database = database_of(self.catalog)
        if not self.has(database, "temporary"):
            place = f'in database "{database.name}"'
            raise refusal(f"permission denied to create temporary tables {place}")

    def _has_everywhere(self, item: Guarded, privilege: str) -> bool:
        if self.is_superuser:
            return True
        reads, writes = READ_ALL_DATA.id in self._grantees, WRITE_ALL_DATA.id in self._grantees
        if isinstance(item, Table | View | Sequence):
            return reads if privilege == "select" else writes and privilege in _WRITING
        return isinstance(item, Schema) and privilege == "usage" and (reads or writes)


def _reach(roles: dict[int, Role], start: int, inheriting: bool) -> list[int]:
    found, seen = [start], {start}
    for role_id in found:
        role = roles.get(role_id)
        if role is not None and (role.inherit or not inheriting):
            new = [each.role for each in role.member_of if each.role not in seen]
            found += new
            seen.update(new)
    return found
