"""Statements about roles and privileges. SET ROLE is a `commands.Set`."""

from __future__ import annotations

from typing import Literal, TypeAlias

from msgspec import Struct

from splicepy.sql.syntax.definitions import Role
from splicepy.sql.syntax.queries import Name
from splicepy.sql.syntax.routines import Signature


class RoleOptions(Struct, frozen=True):
    """None stands for an option that was not given."""

    superuser: bool | None = None
    create_database: bool | None = None
    create_role: bool | None = None
    inherit: bool | None = None
    login: bool | None = None  # CREATE USER makes this true, unless it says NOLOGIN.
    replication: bool | None = None
    bypass_row_security: bool | None = None
    connection_limit: int | None = None
    password: str | None = None  # Empty for PASSWORD NULL, which PostgreSQL treats alike.
    valid_until: str | None = None  # A timestamptz, as text.


class CreateRole(Struct, frozen=True):
    """CREATE ROLE, USER or GROUP."""

    name: str
    options: RoleOptions
    member_of: tuple[Role, ...] = ()  # IN ROLE
    members: tuple[Role, ...] = ()  # ROLE
    admins: tuple[Role, ...] = ()  # ADMIN


class AlterRole(Struct, frozen=True):
    role: Role
    options: RoleOptions


class RenameRole(Struct, frozen=True):
    name: str
    new_name: str


class SetRoleDefault(Struct, frozen=True):
    """ALTER ROLE ... SET or RESET."""

    role: Role | None  # None for ALL.
    name: str | None  # None for RESET ALL.
    values: tuple[str, ...]  # Empty for RESET and for DEFAULT.
    database: str | None = None  # IN DATABASE


class DropRoles(Struct, frozen=True):
    names: tuple[str, ...]
    if_exists: bool = False


class Privilege(Struct, frozen=True):
    """The parser has checked that the name is a privilege's, but not that it suits the object."""

    name: str  # In lower case: "select", "usage", ..., or "all". TEMP is "temporary".
    columns: tuple[str, ...] = ()


GrantedKind: TypeAlias = Literal[
    "table", "sequence", "schema", "database", "type", "function", "procedure", "routine"
]


class Grant(Struct, frozen=True):
    """GRANT or REVOKE of privileges. The kind "table" takes in views and sequences."""

    revoke: bool
    privileges: tuple[Privilege, ...]
    kind: GrantedKind
    objects: tuple[Name, ...] | tuple[Signature, ...]  # Signatures for the kinds of routine.
    grantees: tuple[Role, ...]
    schemas: tuple[str, ...] = ()  # ALL ... IN SCHEMA, which has no `objects`.
    grant_option: bool = False  # WITH GRANT OPTION, or REVOKE GRANT OPTION FOR.
    cascade: bool = False
    granted_by: Role | None = None


class GrantRoles(Struct, frozen=True):
    """GRANT or REVOKE of membership."""

    revoke: bool
    roles: tuple[str, ...]
    members: tuple[Role, ...]
    admin_option: bool = False  # WITH ADMIN OPTION, or REVOKE ADMIN OPTION FOR.
    granted_by: Role | None = None


class AlterDefaultPrivileges(Struct, frozen=True):
    grant: Grant  # Without objects or schemas. ROUTINES gives the kind "function".
    roles: tuple[Role, ...] = ()  # FOR ROLE; empty for the current one.
    schemas: tuple[str, ...] = ()  # IN SCHEMA


class ReassignOwned(Struct, frozen=True):
    roles: tuple[Role, ...]
    new_owner: Role


class DropOwned(Struct, frozen=True):
    roles: tuple[Role, ...]
    cascade: bool = False


RoleStatement: TypeAlias = (
    CreateRole
    | AlterRole
    | RenameRole
    | SetRoleDefault
    | DropRoles
    | Grant
    | GrantRoles
    | AlterDefaultPrivileges
    | ReassignOwned
    | DropOwned
)
