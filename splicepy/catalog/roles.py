"""The stored forms of roles, and of who owns an object and may use it.

As in `objects`, field names are part of the stored format. The built-in roles and the
database have no row until they are changed, so a catalog without any is complete.
"""

from __future__ import annotations

from typing import TypeAlias

from msgspec import Struct

PUBLIC = 0  # As a grantee, every role.
FIRST_USER = 10
DATABASE_ID = 5
ROLE_NAMES = 1  # The schema id that roles' names are kept under.

Defaults: TypeAlias = tuple[tuple[str, str], ...]  # Settings, with the values to start from.


class Grant(Struct, frozen=True, omit_defaults=True, order=True):
    grantee: int
    grantor: int
    privilege: str  # In lower case.
    column: int = 0  # A column's id, or 0 for the whole object.
    grantable: bool = False


class Rights(Struct, frozen=True, omit_defaults=True):
    owner: int = FIRST_USER
    grants: tuple[Grant, ...] | None = None  # None for the ones that its kind starts with.


class Membership(Struct, frozen=True, omit_defaults=True):
    role: int
    admin: bool = False


class DefaultGrants(Struct, frozen=True, omit_defaults=True):
    """What a role's new objects of one kind get: instead of the usual, or in a schema, besides."""

    kind: str
    schema_id: int | None
    grants: tuple[Grant, ...]


class Role(Struct, frozen=True, omit_defaults=True, tag_field="kind", tag="role"):
    id: int
    name: str
    superuser: bool = False
    create_database: bool = False
    create_role: bool = False
    inherit: bool = True
    login: bool = False
    replication: bool = False
    bypass_row_security: bool = False
    verifier: str | None = None  # Of the password, by SCRAM-SHA-256.
    valid_until: int | None = None  # A timestamptz, after which the password is void.
    member_of: tuple[Membership, ...] = ()
    settings: Defaults = ()
    default_grants: tuple[DefaultGrants, ...] = ()
    comment: str | None = None
    connection_limit: int = -1  # -1 is no limit.


class Database(Struct, frozen=True, omit_defaults=True, tag_field="kind", tag="database"):
    id: int
    name: str
    rights: Rights | None = None
    settings: Defaults = ()  # For every role.
    comment: str | None = None


FIRST_ROLE = Role(FIRST_USER, "splicepy", True, True, True, True, True, True, True)
READ_ALL_DATA = Role(11, "pg_read_all_data")
WRITE_ALL_DATA = Role(12, "pg_write_all_data")
READ_ALL_STATS = Role(13, "pg_read_all_stats")
READ_SERVER_FILES = Role(14, "pg_read_server_files")
WRITE_SERVER_FILES = Role(15, "pg_write_server_files")
_PREDEFINED = READ_ALL_DATA, WRITE_ALL_DATA, READ_ALL_STATS, READ_SERVER_FILES, WRITE_SERVER_FILES
BUILT_IN_ROLES = {role.id: role for role in (FIRST_ROLE, *_PREDEFINED)}
NEW_DATABASE = Database(DATABASE_ID, "splicepy")


def roles_used(item: object) -> set[int]:
    """The stored roles that an object names, which cannot be dropped while it does."""
    if isinstance(item, Role):
        roles = {membership.role for membership in item.member_of}
        roles.update(grant.grantee for each in item.default_grants for grant in each.grants)
        roles.discard(item.id)
    elif rights := getattr(item, "rights", None):
        roles = {rights.owner}
        roles.update(role for each in rights.grants or () for role in (each.grantee, each.grantor))
    else:
        return set()
    return roles - {PUBLIC, *BUILT_IN_ROLES}
