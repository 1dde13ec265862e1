"""Running a change of the catalog: here if it is about roles or owners, else by the caller."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from msgspec.structs import replace

from splicepy.access import grants, ownership, roles
from splicepy.access.context import ROUTINE_KINDS, Command, named_database
from splicepy.access.statements import StatementCheck
from splicepy.catalog.objects import Routine, Table
from splicepy.errors import Error, SqlState
from splicepy.sql.syntax import definitions as ddl
from splicepy.sql.syntax import roles as syntax
from splicepy.sql.syntax.queries import Name
from splicepy.sql.syntax.routines import CreateRoutine

T = TypeVar("T")

_ROLE_COMMANDS: dict[type, tuple[Callable[[Command, Any], None], str]] = {
    syntax.CreateRole: (roles.create_role, "CREATE ROLE"),
    syntax.AlterRole: (roles.alter_role, "ALTER ROLE"),
    syntax.RenameRole: (roles.rename_role, "ALTER ROLE"),
    syntax.SetRoleDefault: (roles.set_role_default, "ALTER ROLE"),
    syntax.DropRoles: (roles.drop_roles, "DROP ROLE"),
    syntax.GrantRoles: (roles.grant_roles, "GRANT ROLE"),
    syntax.Grant: (grants.grant, "GRANT"),
    syntax.AlterDefaultPrivileges: (grants.alter_default_privileges, "ALTER DEFAULT PRIVILEGES"),
    syntax.ReassignOwned: (ownership.reassign_owned, "REASSIGN OWNED"),
    syntax.DropOwned: (ownership.drop_owned, "DROP OWNED"),
}
_MISSING = (SqlState.UNDEFINED_TABLE, SqlState.INVALID_SCHEMA_NAME)


def define(command: Command, node: Any, apply: Callable[[Any], T]) -> T | str:
    if type(node) in _ROLE_COMMANDS:
        run, tag = _ROLE_COMMANDS[type(node)]
        run(command, node)
        return tag.replace("GRANT", "REVOKE") if getattr(node, "revoke", False) else tag
    match node:
        case ddl.ChangeOwner():
            _change_owner(command, node)
            return f"ALTER {node.kind.upper()}"
        case ddl.Comment(kind="role"):
            roles.comment_on_role(command, node.name.name, node.text or None)
            return "COMMENT"
        case ddl.Comment(kind="database"):
            database = named_database(command.catalog, node.name.name)
            command.user.require_owner(database)
            command.save(replace(database, comment=node.text or None))
            return "COMMENT"
    StatementCheck(command.gate, command.catalog, command).allowed_part(node)
    match node:
        case ddl.CreateSchema(owner=str(owner)):
            return _create_schema(command, node, owner, apply)
        case ddl.AlterTable() if any(isinstance(each, ddl.SetOwner) for each in node.actions):
            return _alter_table(command, node, apply)
        case CreateRoutine():
            return _create_routine(command, node, apply)
        case ddl.RefreshMaterializedView():
            return _refresh(command, node, apply)
    return apply(node)


def _change_owner(command: Command, node: ddl.ChangeOwner) -> None:
    if node.kind == "extension":
        raise SqlState.SYNTAX_ERROR.error("an extension has no owner to change")
    try:
        item = command.find(node.kind, node.name, node.arguments)
    except Error as error:
        if not node.if_exists or node.kind in ROUTINE_KINDS or error.sqlstate not in _MISSING:
            raise
        command.notice(f"{error.message}, skipping")
    else:
        ownership.change_owner(command, item, node.role)


def _create_schema(
    command: Command, node: ddl.CreateSchema, owner: str, apply: Callable[[Any], T]
) -> T:
    role = command.role(owner)
    command.user.require_member(role)
    name = node.name or role.name
    is_new = name not in command.catalog.schemas
    outcome = apply(replace(node, name=name, owner=None))
    if is_new:
        ownership.give_new_schema(command, command.catalog.schema(name), role)
    return outcome


def _alter_table(command: Command, node: ddl.AlterTable, apply: Callable[[Any], T]) -> T | str:
    others = tuple(each for each in node.actions if not isinstance(each, ddl.SetOwner))
    outcome = apply(replace(node, actions=others)) if others else f"ALTER {node.kind.upper()}"
    for action in node.actions:
        if isinstance(action, ddl.SetOwner):
            _change_owner(
                command, ddl.ChangeOwner(node.kind, node.name, action.role, node.if_exists)
            )
    return outcome


def _create_routine(command: Command, node: CreateRoutine, apply: Callable[[Any], T]) -> T:
    """Which routine is replaced is known only once its arguments' types are."""
    before: tuple[Routine, ...] = command.catalog.routines(node.name.name)
    outcome = apply(node)
    for routine in before:
        if command.catalog.objects.get(routine.id) is not routine:
            command.user.require_owner(routine)
    return outcome


def _refresh(command: Command, node: ddl.RefreshMaterializedView, apply: Callable[[Any], T]) -> T:
    relation = command.change.find(node.name)
    if not isinstance(relation, Table) or command.catalog.is_temporary(relation):
        return apply(node)
    name = Name(node.name.name, command.catalog.objects[relation.schema_id].name)
    with command.gate.as_owner(relation):
        return apply(replace(node, name=name))
