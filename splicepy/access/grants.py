"""GRANT and REVOKE of privileges, on objects that exist and on those yet to be made."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from splicepy.access.authority import (
    COLUMN_PRIVILEGES,
    PRIVILEGES,
    Guarded,
    denied,
    family,
    grants_on,
    kind,
    owner_of,
    usual_grants,
)
from splicepy.access.context import Command
from splicepy.access.grant_lists import Grants, with_grants, without_grants
from splicepy.catalog.objects import Schema, Table, TableIndex, View
from splicepy.catalog.roles import DefaultGrants, Grant, Rights, Role
from splicepy.errors import SqlState, unsupported
from splicepy.sql.syntax import roles as syntax
from splicepy.sql.syntax.routines import Signature

_IN_SCHEMA = {
    "table": ("table", "view", "materialized view", "dataset", "foreign table"),
    "routine": ("function", "procedure"),
}


def grant(command: Command, node: syntax.Grant) -> None:
    if node.granted_by and command.role(node.granted_by).id != command.user.id:
        raise SqlState.FEATURE_NOT_SUPPORTED.error("grantor must be current user")
    items = {item.id: item for item in _objects(command, node)}
    grantees = [command.grantee(name) for name in node.grantees]
    _check_privileges(node)
    for item in items.values():
        grants = grants_on(item)
        for column, privileges in _asked(command, node, item).items():
            grantor, allowed = _best_grantor(command, item, column, privileges)
            _warn_of_the_rest(command, node, item, len(allowed), len(privileges))
            changes = [Grant(to, grantor, each, column) for to in grantees for each in allowed]
            grants = _changed(command, node, owner_of(item), grants, changes)
        if set(grants) != set(grants_on(item)):
            command.save(replace(item, rights=Rights(owner_of(item), grants)))


def alter_default_privileges(command: Command, node: syntax.AlterDefaultPrivileges) -> None:
    request = node.grant
    if any(privilege.columns for privilege in request.privileges):
        message = "default privileges cannot be set for columns"
        raise SqlState.INVALID_GRANT_OPERATION.error(message)
    if node.schemas and request.kind == "schema":
        message = "cannot use IN SCHEMA clause when using GRANT/REVOKE ON SCHEMAS"
        raise SqlState.INVALID_GRANT_OPERATION.error(message)
    known = PRIVILEGES[request.kind]
    _check_privileges(request, known)
    names = {privilege.name for privilege in request.privileges}
    privileges = known if "all" in names else names
    grantees = [command.grantee(name) for name in request.grantees]
    schema_ids: list[int | None] = [command.catalog.schema(name).id for name in node.schemas]
    for role in map(command.role, node.roles or ["current_user"]):
        command.user.require_member(role)
        if role.name.startswith("pg_"):
            raise unsupported("default privileges for a predefined role")
        changes = [Grant(to, role.id, each) for to in grantees for each in privileges]
        for schema_id in schema_ids or [None]:
            old = default_grants(role, request.kind, schema_id)
            grants = _changed(command, request, role.id, old, changes)
            role = with_default_grants(role, DefaultGrants(request.kind, schema_id, grants))
        command.save(role)


def default_grants(role: Role, object_family: str, schema_id: int | None) -> Grants:
    for each in role.default_grants:
        if (each.kind, each.schema_id) == (object_family, schema_id):
            return each.grants
    return usual_grants(object_family, role.id) if schema_id is None else ()


def with_default_grants(role: Role, new: DefaultGrants) -> Role:
    place = new.kind, new.schema_id
    others = tuple(each for each in role.default_grants if (each.kind, each.schema_id) != place)
    role = replace(role, default_grants=others)
    is_usual = new.grants == default_grants(role, *place)
    return role if is_usual else replace(role, default_grants=(*others, new))


def _changed(
    command: Command, node: syntax.Grant, owner: int, grants: Grants, changes: list[Grant]
) -> Grants:
    catalog = command.catalog
    if node.revoke:
        return without_grants(catalog, owner, grants, changes, node.grant_option, node.cascade)
    added = [replace(each, grantable=node.grant_option) for each in changes]
    return with_grants(catalog, owner, grants, added)


def _objects(command: Command, node: syntax.Grant) -> Iterator[Guarded]:
    for name in node.schemas:
        schema = command.catalog.schema(name)
        command.user.require_schema(schema.id)
        kinds = _IN_SCHEMA.get(node.kind, (node.kind,))
        for member in command.everything():
            if getattr(member, "schema_id", None) == schema.id and kind(member) in kinds:
                yield member
    for each in node.objects:
        if isinstance(each, Signature):
            item = command.find(node.kind, each.name, each.arguments)
        else:
            item = command.find(node.kind, each)
        if isinstance(item, TableIndex):
            raise SqlState.WRONG_OBJECT_TYPE.error(f'"{item.table.name}" has no such privileges')
        if isinstance(item, Schema) and item.process is not None:
            raise unsupported("a privilege on a temporary schema")
        yield item


def _check_privileges(node: syntax.Grant, known: tuple[str, ...] = ()) -> None:
    if not known:
        known = PRIVILEGES.get(node.kind, PRIVILEGES["function"])
        known += ("usage",) if node.kind == "table" else ()  # The name may be a sequence's.
    for privilege in node.privileges:
        if privilege.columns and node.kind not in ("table", "sequence"):
            message = "column privileges are only valid for relations"
            raise SqlState.INVALID_GRANT_OPERATION.error(message)
        if privilege.name not in ("all", *(COLUMN_PRIVILEGES if privilege.columns else known)):
            raise _unsuitable(privilege.name, "column" if privilege.columns else node.kind)


def _unsuitable(privilege: str, subject: str) -> Exception:
    message = f"invalid privilege type {privilege.upper()} for {subject}"
    return SqlState.INVALID_GRANT_OPERATION.error(message)


def _asked(command: Command, node: syntax.Grant, item: Guarded) -> dict[int, set[str]]:
    """The privileges by column id, where 0 is the whole object."""
    asked: dict[int, set[str]] = {}
    ids = {c.name: c.id for c in item.columns} if isinstance(item, Table | View) else {}
    for privilege in node.privileges:
        known = COLUMN_PRIVILEGES if privilege.columns else PRIVILEGES[family(item)]
        if privilege.name not in ("all", *known):
            if kind(item) != "sequence":
                raise _unsuitable(privilege.name, "table")
            message = f'sequence "{item.name}" only supports USAGE, SELECT, and UPDATE privileges'
            command.notice(message, "warning")
            continue
        for name in privilege.columns:
            if name not in ids:
                message = f'column "{name}" of relation "{item.name}" does not exist'
                raise SqlState.UNDEFINED_COLUMN.error(message)
        for column in [ids[name] for name in privilege.columns] or [0]:
            names = known if privilege.name == "all" else [privilege.name]
            asked.setdefault(column, set()).update(names)
    return asked


def _best_grantor(
    command: Command, item: Guarded, column: int, privileges: set[str]
) -> tuple[int, set[str]]:
    """Of the roles whose privileges the user has, the one that can grant most, and what it can."""
    user, owner = command.user, owner_of(item)
    if user.is_superuser:
        return owner, privileges

    def options(role_id: int) -> set[str]:
        if role_id == owner:
            return privileges
        held = (g for g in grants_on(item) if g.grantee == role_id and g.column in (0, column))
        return privileges & {each.privilege for each in held if each.grantable}

    grantor = max(user.inherited, key=lambda role_id: len(options(role_id)))
    known = COLUMN_PRIVILEGES if column else PRIVILEGES[family(item)]
    if not options(grantor) and not any(user.has(item, each, column) for each in known):
        raise denied(item)
    return grantor, options(grantor)


def _warn_of_the_rest(
    command: Command, node: syntax.Grant, item: Guarded, allowed: int, asked: int
) -> None:
    if not allowed or (allowed < asked and node.privileges[0].name != "all"):
        outcome = "could be revoked" if node.revoke else "were granted"
        how_many = "not all" if allowed else "no"
        command.notice(f'{how_many} privileges {outcome} for "{item.name}"', "warning")
