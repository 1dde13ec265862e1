"""Creating, changing and dropping roles, and making one a member of another."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import asdict, replace

from splicepy.access.authority import (
    all_roles,
    authority_of,
    database_of,
    existing_role,
    find_role,
    grants_on,
    kind,
    owner_of,
    refusal,
)
from splicepy.access.context import Command, named_database
from splicepy.access.passwords import stored_password
from splicepy.catalog.catalog import Catalog
from splicepy.catalog.roles import BUILT_IN_ROLES, FIRST_USER, Database, Membership, Role
from splicepy.catalog.rows import CATALOG_STORAGE, read_catalog
from splicepy.errors import SqlState, unsupported
from splicepy.sql.identifiers import quote_identifier
from splicepy.sql.syntax import roles as syntax
from splicepy.txn import Isolation, RestartStatement
from splicepy.values.text import parser
from splicepy.values.types import TIMESTAMPTZ

_FOR_SUPERUSERS = ("superuser", "replication", "bypass_row_security")  # Only they give these out.


def create_role(command: Command, node: syntax.CreateRole) -> None:
    if any(getattr(node.options, option) for option in _FOR_SUPERUSERS):
        _require_superuser(command, "create superusers, or replication or bypassrls users")
    if not command.user.creates_roles:
        raise refusal("permission denied to create role")
    _check_free(command, node.name)
    role = _with_options(command, Role(command.change.new_id(), node.name), node.options)
    command.save(role)
    for name in node.member_of:
        group = command.role(name)
        _require_admin(command, group)
        _add_member(command, group, role, admin=False)
    for names, admin in ((node.admins, True), (node.members, False)):
        for name in names:
            _add_member(command, role, command.role(name), admin)


def alter_role(command: Command, node: syntax.AlterRole) -> None:
    role = _changeable(command.role(node.role))
    given = {option for option, value in asdict(node.options).items() if value is not None}
    if role.superuser or role.replication or given.intersection(_FOR_SUPERUSERS):
        _require_superuser(command, "alter superusers and replication users, or their attributes")
    elif not command.user.creates_roles and (role.id != command.user.id or given != {"password"}):
        raise refusal("permission denied")
    if role.id == FIRST_USER and False in (node.options.superuser, node.options.login):
        raise unsupported(f'taking SUPERUSER or LOGIN from the role "{role.name}"')
    command.save(_with_options(command, role, node.options))


def rename_role(command: Command, node: syntax.RenameRole) -> None:
    role, identity = _changeable(existing_role(command.catalog, node.name)), command.gate.identity
    if role.id in (identity.session, identity.role):
        which = "session" if role.id == identity.session else "current"
        raise SqlState.FEATURE_NOT_SUPPORTED.error(f"{which} user cannot be renamed")
    _check_free(command, node.new_name)
    _require_manager(command, role, "rename")
    if role.id == FIRST_USER:
        raise unsupported(f'renaming the role "{role.name}"')
    command.save(replace(role, name=node.new_name))


def comment_on_role(command: Command, name: str, text: str | None) -> None:
    role = _changeable(existing_role(command.catalog, name))
    _require_manager(command, role, "comment on")
    command.save(replace(role, comment=text))


def set_role_default(command: Command, node: syntax.SetRoleDefault) -> None:
    holder: Role | Database
    if node.role is None:
        _require_superuser(command, "alter settings globally")
        holder = database_of(command.catalog)
    else:
        holder = _changeable(command.role(node.role))
        is_given = (node.name or "").lower() == "fragment_priority"  # Not one's own to choose.
        if holder.superuser or holder.id != command.user.id or is_given:
            _require_manager(command, holder, "alter")
    if node.database is not None:
        named_database(command.catalog, node.database)
    settings = dict(holder.settings)
    if node.name is None:
        kept = () if command.user.creates_roles else ("fragment_priority",)
        settings = {name: value for name, value in settings.items() if name in kept}
    if node.name is not None and node.values:
        settings[node.name.lower()] = _setting(command, node.name.lower(), node.values)
    elif node.name is not None:
        settings.pop(node.name.lower(), None)
    command.save(replace(holder, settings=tuple(settings.items())))


def _setting(command: Command, name: str, values: tuple[str, ...]) -> str:
    if len(values) > 1 and name not in ("search_path", "datestyle"):
        raise SqlState.INVALID_PARAMETER_VALUE.error(f"SET {name} takes only one argument")
    text = ", ".join(map(quote_identifier, values) if name == "search_path" else values)
    if name == "role":  # Membership is checked when the role connects.
        return text
    if name == "session_replication_role":
        command.gate.require_superuser(f'set parameter "{name}"')
    spelled: str = command.gate.host.settings.changed(name, text).values[name]
    return spelled


def grant_roles(command: Command, node: syntax.GrantRoles) -> None:
    members = [command.role(name) for name in node.members]
    for name in node.roles:
        group = existing_role(command.catalog, name)
        _require_admin(command, group)
        if node.granted_by and command.role(node.granted_by).id != command.user.id:
            _require_superuser(command, "set grantor")
        for member in members:
            (_remove_member if node.revoke else _add_member)(
                command, group, member, node.admin_option
            )


def _add_member(command: Command, group: Role, member: Role, admin: bool) -> None:
    member = _changeable(command.current(member))
    if member.id in authority_of(command.catalog, group.id).memberships:
        message = f'role "{group.name}" is a member of role "{member.name}"'
        raise SqlState.INVALID_GRANT_OPERATION.error(message)
    if any(each.role == group.id and each.admin >= admin for each in member.member_of):
        command.notice(f'role "{member.name}" is already a member of role "{group.name}"')
    else:
        memberships = (*_other_memberships(member, group.id), Membership(group.id, admin))
        command.save(replace(member, member_of=memberships))


def _remove_member(command: Command, group: Role, member: Role, only_admin: bool) -> None:
    member = command.current(member)
    others = _other_memberships(member, group.id)
    if others == member.member_of:
        command.notice(f'role "{member.name}" is not a member of role "{group.name}"', "warning")
    else:
        kept = (Membership(group.id),) if only_admin else ()
        command.save(replace(member, member_of=others + kept))


def _other_memberships(member: Role, group_id: int) -> tuple[Membership, ...]:
    return tuple(each for each in member.member_of if each.role != group_id)


def drop_roles(command: Command, node: syntax.DropRoles) -> None:
    if not command.user.creates_roles:
        raise refusal("permission denied to drop role")
    for name in node.names:
        if node.if_exists and find_role(command.catalog, name) is None:
            command.notice(f'role "{name}" does not exist, skipping')
        else:
            _drop_role(command, existing_role(command.catalog, name))


def _drop_role(command: Command, role: Role) -> None:
    identity, editor = command.gate.identity, command.change.editor
    if role.id in (identity.user, identity.role, identity.session):
        which = "current" if role.id in (identity.user, identity.role) else "session"
        raise SqlState.OBJECT_IN_USE.error(f"{which} user cannot be dropped")
    _require_manager(command, role, "drop")
    if role.id in BUILT_IN_ROLES:
        message = f"cannot drop role {role.name} because it is required by the database system"
        raise SqlState.DEPENDENT_OBJECTS_STILL_EXIST.error(message)
    # Whoever names the role holds a shared lock on it, so after this the newest catalog has all.
    editor.lock(role.id)
    newest = read_catalog(editor.transaction.latest(), command.catalog)
    if dependents := list(_dependents(newest, role.id)):
        raise SqlState.DEPENDENT_OBJECTS_STILL_EXIST.error(
            f'role "{role.name}" cannot be dropped because some objects depend on it',
            detail="\n".join(dependents),
        )
    members = _members(command.catalog, role.id)
    if members != _members(newest, role.id):
        if editor.transaction.isolation is Isolation.READ_COMMITTED:
            raise RestartStatement(CATALOG_STORAGE)
        message = "could not serialize access due to a concurrent change of roles"
        raise SqlState.SERIALIZATION_FAILURE.error(message)
    for member in members:
        command.save(replace(member, member_of=_other_memberships(member, role.id)))
    editor.remove(role.id)


def _members(catalog: Catalog, role_id: int) -> list[Role]:
    roles = (role for _, role in sorted(all_roles(catalog).items()))
    return [role for role in roles if any(each.role == role_id for each in role.member_of)]


def _dependents(catalog: Catalog, role_id: int) -> Iterator[str]:
    for item in (database_of(catalog), *(item for _, item in sorted(catalog.objects.items()))):
        if owner_of(item) == role_id:
            yield f"owner of {kind(item)} {item.name}"
        elif any(role_id in (grant.grantee, grant.grantor) for grant in grants_on(item)):
            yield f"privileges for {kind(item)} {item.name}"
    for role in all_roles(catalog).values():
        for each in role.default_grants:
            subject = f"default privileges on new {each.kind}s belonging to role {role.name}"
            if each.schema_id is not None and each.schema_id not in catalog.objects:
                continue
            if role.id == role_id:
                yield f"owner of {subject}"
            elif any(grant.grantee == role_id for grant in each.grants):
                yield f"privileges for {subject}"


def _with_options(command: Command, role: Role, options: syntax.RoleOptions) -> Role:
    changes = {option: value for option, value in asdict(options).items() if value is not None}
    if changes.get("connection_limit", -1) < -1:
        message = f"invalid connection limit: {options.connection_limit}"
        raise SqlState.INVALID_PARAMETER_VALUE.error(message)
    if "password" in changes:
        changes["verifier"] = stored_password(changes.pop("password"))
    if "valid_until" in changes:
        changes["valid_until"] = parser(TIMESTAMPTZ)(changes["valid_until"], command.gate.host)
    return replace(role, **changes)


def _check_free(command: Command, name: str) -> None:
    if name.startswith("pg_") or name == "none":
        raise SqlState.RESERVED_NAME.error(f'role name "{name}" is reserved')
    if find_role(command.catalog, name):
        raise SqlState.DUPLICATE_OBJECT.error(f'role "{name}" already exists')


def _changeable(role: Role) -> Role:
    if role.id in BUILT_IN_ROLES and role.id != FIRST_USER:
        message = f'role name "{role.name}" is reserved'
        raise SqlState.RESERVED_NAME.error(message, detail="Cannot alter reserved roles.")
    return role


def _require_superuser(command: Command, action: str) -> None:
    if not command.user.is_superuser:
        raise refusal(f"must be superuser to {action}")


def _require_manager(command: Command, role: Role, verb: str) -> None:
    if role.superuser:
        _require_superuser(command, f"{verb} superusers")
    elif not command.user.creates_roles:
        raise refusal(f"permission denied to {verb} role")


def _require_admin(command: Command, group: Role) -> None:
    if group.superuser:
        _require_superuser(command, "alter superusers")
    elif not command.user.creates_roles and not command.user.administers(group.id):
        raise refusal(f'must have admin option on role "{group.name}"')
