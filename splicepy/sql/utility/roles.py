"""Build the trees of roles and privileges."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import lark

from splicepy.errors import SqlState, unsupported
from splicepy.sql.syntax import roles as tree
from splicepy.sql.syntax.commands import Reset, Set, SetTransaction
from splicepy.sql.syntax.queries import Name
from splicepy.sql.utility.builder import SESSION_ROLES, Keyword, Option, by_name
from splicepy.sql.utility.grammar import Grammar
from splicepy.sql.utility.settings import SETTING_PHRASES, Settings
from splicepy.sql.utility.signatures import SIGNATURE

_Roles = tuple[str, ...]
_Privileges = tuple[tree.Privilege, ...]

_SWITCHES = {
    "createdb": "create_database",
    "createrole": "create_role",
    "bypassrls": "bypass_row_security",
}
_RELATED = {"in": "member_of", "role": "members", "user": "members", "admin": "admins"}
_PRIVILEGES = frozenset(
    {"select", "insert", "update", "delete", "truncate", "references", "trigger"}
    | {"execute", "usage", "create", "temporary", "connect", "all"}
)


class _Target(NamedTuple):
    kind: Any
    objects: tuple[Any, ...] = ()
    schemas: tuple[str, ...] = ()


@cache
def grammar() -> Grammar:
    return Grammar(
        ("roles", "settings"), _RoleStatements(), SETTING_PHRASES | {"SIGNATURE": SIGNATURE}
    )


def _plain_name(role: str) -> str:
    if role == "public":
        raise SqlState.RESERVED_NAME.error('role name "public" is reserved')
    if role in SESSION_ROLES:
        raise SqlState.RESERVED_NAME.error(f"{role.upper()} cannot be used as a role name here")
    return role


def _known(privileges: _Privileges) -> _Privileges:
    spelled = tuple(
        tree.Privilege("temporary", each.columns) if each.name == "temp" else each
        for each in privileges
    )
    for privilege in spelled:
        if privilege.name not in _PRIVILEGES:
            raise SqlState.SYNTAX_ERROR.error(f'unrecognized privilege type "{privilege.name}"')
    return spelled


def _role_names(privileges: _Privileges) -> _Roles:
    """Until ON or TO, the grammar cannot tell roles from privileges."""
    if any(privilege.columns for privilege in privileges):
        raise SqlState.INVALID_GRANT_OPERATION.error(
            "column names cannot be included in GRANT/REVOKE ROLE"
        )
    return tuple(privilege.name for privilege in privileges)


@lark.v_args(inline=True)
class _RoleStatements(Settings):
    def switch(self, word: Keyword) -> Option:
        name = word.removeprefix("no")
        return Option(_SWITCHES.get(name, name), name == word, word.position)

    def password(self, first: Keyword, *rest: str) -> Option:
        return Option("password", rest[-1], first.position)

    def no_password(self, first: Keyword, _: str) -> Option:
        return Option("password", "", first.position)

    def connection_limit(self, first: Keyword, _: str, limit: int) -> Option:
        if limit < -1:
            raise SqlState.INVALID_PARAMETER_VALUE.error(f"invalid connection limit: {limit}")
        return Option("connection_limit", limit, first.position)

    def valid_until(self, first: Keyword, _: str, moment: str) -> Option:
        return Option("valid_until", moment, first.position)

    def related_roles(self, first: Keyword, *rest: object) -> Option:
        return Option(_RELATED[first], rest[-1], first.position)

    def role_options(self, *options: Option) -> dict[str, Any]:
        return by_name(options)

    def create_role(self, kind: str, name: str, given: dict[str, Any]) -> tree.CreateRole:
        related = [given.pop(field, ()) for field in ("member_of", "members", "admins")]
        if kind == "user":
            given.setdefault("login", True)
        return tree.CreateRole(_plain_name(name), tree.RoleOptions(**given), *related)

    def alter_role(self, _: str, role: str, given: dict[str, Any]) -> tree.AlterRole:
        return tree.AlterRole(role, tree.RoleOptions(**given))

    def rename_role(self, _: str, name: str, new_name: str) -> tree.RenameRole:
        return tree.RenameRole(_plain_name(name), _plain_name(new_name))

    def alter_group(self, kind: str, group: str, verb: str, members: _Roles) -> tree.GrantRoles:
        if kind != "group":
            raise SqlState.SYNTAX_ERROR.error(f"{verb.upper()} USER is only for ALTER GROUP")
        return tree.GrantRoles(verb == "drop", (group,), members)

    def set_role_default(
        self, _: str, role: str | None, database: str | None, change: Set | Reset | SetTransaction
    ) -> tree.SetRoleDefault:
        if isinstance(change, SetTransaction):
            raise unsupported("ALTER ROLE ... SET TRANSACTION")
        values = change.values if isinstance(change, Set) else ()
        return tree.SetRoleDefault(role, change.name, values, database)

    def drop_roles(self, _: str, if_exists: bool, names: _Roles) -> tree.DropRoles:
        if any(name in ("public", *SESSION_ROLES) for name in names):
            raise SqlState.INVALID_PARAMETER_VALUE.error(
                "cannot use special role specifier in DROP ROLE"
            )
        return tree.DropRoles(names, if_exists)

    def privilege(self, name: str, columns: tuple[str, ...]) -> tree.Privilege:
        return tree.Privilege(name, columns)

    def all_privileges(self, columns: tuple[str, ...]) -> _Privileges:
        return (tree.Privilege("all", columns),)

    def tables(self, names: tuple[Name, ...]) -> _Target:
        return _Target("table", names)

    def listed(self, kind: str, objects: tuple[Any, ...]) -> _Target:
        return _Target(kind, objects)

    def unqualified(self, kind: str, names: tuple[str, ...]) -> _Target:
        return _Target(kind, tuple(map(Name, names)))

    def all_in_schemas(self, kinds: str, schemas: tuple[str, ...]) -> _Target:
        return _Target(kinds[:-1], (), schemas)

    def default_target(self, kinds: str) -> _Target:
        return _Target("function" if kinds == "routines" else kinds[:-1])

    def refuse_target(self, *parts: object) -> None:
        self.refuse(*parts, prefix="a privilege ON ")

    def grant(
        self,
        privileges: _Privileges,
        target: _Target,
        grantees: _Roles,
        option: bool,
        grantor: str | None = None,
    ) -> tree.Grant:
        kind, objects, schemas = target
        return tree.Grant(
            False, _known(privileges), kind, objects, grantees, schemas, option, False, grantor
        )

    def revoke(self, option: bool | None, privileges: _Privileges, *rest: Any) -> tree.Grant:
        (kind, objects, schemas), grantees, grantor, cascade = rest
        return tree.Grant(
            True,
            _known(privileges),
            kind,
            objects,
            grantees,
            schemas,
            bool(option),
            cascade,
            grantor,
        )

    def grant_roles(
        self, roles: _Privileges, members: _Roles, admin: bool, grantor: str | None
    ) -> tree.GrantRoles:
        return tree.GrantRoles(False, _role_names(roles), members, admin, grantor)

    def revoke_roles(
        self, admin: bool | None, roles: _Privileges, members: _Roles, grantor: str | None, _: bool
    ) -> tree.GrantRoles:
        """Nothing depends on a membership, so CASCADE makes no difference."""
        return tree.GrantRoles(True, _role_names(roles), members, bool(admin), grantor)

    def scope(self, first: Keyword, _: str, names: tuple[str, ...]) -> Option:
        return Option("schemas" if first == "in" else "roles", names, first.position)

    def alter_default_privileges(self, *parts: Any) -> tree.AlterDefaultPrivileges:
        return tree.AlterDefaultPrivileges(parts[-1], **by_name(parts[:-1]))

    def reassign_owned(self, roles: _Roles, new_owner: str) -> tree.ReassignOwned:
        return tree.ReassignOwned(roles, new_owner)

    def drop_owned(self, roles: _Roles, cascade: bool) -> tree.DropOwned:
        return tree.DropOwned(roles, cascade)
