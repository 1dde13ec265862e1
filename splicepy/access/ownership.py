"""OWNER TO, REASSIGN OWNED and DROP OWNED."""

from __future__ import annotations

from msgspec.structs import replace

from splicepy.access.admission import first_rights
from splicepy.access.authority import (
    Guarded,
    all_roles,
    authority_of,
    database_of,
    find_role,
    grants_on,
    owner_of,
    refusal,
)
from splicepy.access.context import Command
from splicepy.access.grant_lists import merged, without_grants
from splicepy.access.grants import with_default_grants
from splicepy.catalog.objects import Schema, Sequence, TableIndex
from splicepy.catalog.roles import BUILT_IN_ROLES, Database, Rights, Role
from splicepy.errors import SqlState, unsupported
from splicepy.executor.ddl import dropping
from splicepy.sql.syntax import roles as syntax


def _new_owner(command: Command, name: str) -> Role | None:
    """None if a superuser names a role that does not exist, as a dump from elsewhere does."""
    if command.user.is_superuser and find_role(command.catalog, command.spelled(name)) is None:
        command.notice(f'role "{name}" does not exist, so the owner is not changed')
        return None
    return command.role(name)


def change_owner(command: Command, item: Guarded | TableIndex, name: str) -> None:
    guarded = item.table if isinstance(item, TableIndex) else item
    command.user.require_owner(guarded)
    role = _new_owner(command, name)
    if role is None or role.id == owner_of(guarded):
        return
    if isinstance(item, TableIndex):
        command.notice("cannot change owner of an index, which is its table's", "warning")
    elif isinstance(item, Sequence) and item.owner:
        table = command.catalog.table(item.owner[0])
        raise SqlState.FEATURE_NOT_SUPPORTED.error(
            f'cannot change owner of sequence "{item.name}"',
            detail=f'Sequence "{item.name}" is linked to table "{table.name}".',
        )
    elif isinstance(item, Schema) and item.process is not None:
        raise unsupported("changing the owner of a temporary schema")
    else:
        _check_handover(command, item, role)
        hand_over(command, item, role.id)


def _check_handover(command: Command, item: Guarded, role: Role) -> None:
    """The user must be able to have made the object as that role."""
    user = command.user
    if user.is_superuser:
        return
    user.require_member(role)
    if isinstance(item, Schema | Database):
        user.require(database_of(command.catalog), "create")
    else:
        authority_of(command.catalog, role.id).require_schema(item.schema_id, "create")


def hand_over(command: Command, item: Guarded, owner: int) -> None:
    """Give an object to a role, with the sequences of its columns and the old owner's grants."""
    old = owner_of(item)

    def renewed(role_id: int) -> int:
        return owner if role_id == old else role_id

    grants = item.rights.grants if item.rights else None
    if grants is not None:
        grants = merged(
            replace(each, grantee=renewed(each.grantee), grantor=renewed(each.grantor))
            for each in grants
        )
    command.save(replace(item, rights=Rights(owner, grants)))
    for each in command.catalog.dependents(item.id):
        if isinstance(each, Sequence) and each.owner and each.owner[0] == item.id:
            hand_over(command, each, owner)


def give_new_schema(command: Command, schema: Schema, role: Role) -> None:
    """It gets the default privileges of its owner, not those of whoever made it."""
    command.save(replace(schema, rights=first_rights(command.catalog, schema, role.id)))


def reassign_owned(command: Command, node: syntax.ReassignOwned) -> None:
    roles, heir = _departing(command, node.roles, "reassign"), command.role(node.new_owner)
    if not command.user.inherits(heir.id):
        raise refusal("permission denied to reassign objects")
    for item in command.everything():
        if owner_of(item) in roles and not (isinstance(item, Sequence) and item.owner):
            _check_handover(command, item, heir)
            hand_over(command, item, heir.id)


def drop_owned(command: Command, node: syntax.DropOwned) -> None:
    roles = _departing(command, node.roles, "drop")
    owned = [item for item in command.catalog.objects.values() if owner_of(item) in roles]
    dropping.drop_objects(command.change, owned, node.cascade)
    for item in command.everything():
        grants = grants_on(item)
        if unwanted := [g for g in grants if g.grantee in roles or g.grantor in roles]:
            grants = without_grants(command.catalog, owner_of(item), grants, unwanted)
            command.save(replace(item, rights=Rights(owner_of(item), grants)))
    for role in all_roles(command.catalog).values():
        changed = replace(role, default_grants=()) if role.id in roles else role
        for each in changed.default_grants:
            kept = tuple(grant for grant in each.grants if grant.grantee not in roles)
            if kept != each.grants:
                changed = with_default_grants(changed, replace(each, grants=kept))
        if changed != role:
            command.save(changed)


def _departing(command: Command, names: tuple[str, ...], verb: str) -> set[int]:
    roles = [command.role(name) for name in names]
    for role in roles:
        if not command.user.inherits(role.id):
            raise refusal(f"permission denied to {verb} objects")
        if role.id in BUILT_IN_ROLES:
            raise SqlState.DEPENDENT_OBJECTS_STILL_EXIST.error(
                f"cannot {verb} objects owned by role {role.name}"
                " because they are required by the database system"
            )
    return {role.id for role in roles}
