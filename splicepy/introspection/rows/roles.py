"""The relations of pg_catalog about roles and the database. None shows a password's verifier."""

from __future__ import annotations

from splicepy.access.authority import owner_of
from splicepy.catalog.roles import FIRST_USER, Defaults, Role
from splicepy.introspection import oids
from splicepy.introspection.acl import acl_of, is_open_to_public, items_of
from splicepy.introspection.rows.filling import Fields, Rows, fills
from splicepy.introspection.viewer import Viewer
from splicepy.values.types import Row

_HIDDEN = "********"
_OBJECT_TYPES = {"table": "r", "sequence": "S", "function": "f", "type": "T", "schema": "n"}


def _settings(settings: Defaults) -> Row | None:
    return tuple(f"{name}={value}" for name, value in settings) or None


def _role(role: Role) -> Fields:
    return {
        "oid": role.id,
        "rolname": role.name,
        "rolsuper": role.superuser,
        "rolinherit": role.inherit,
        "rolcreaterole": role.create_role,
        "rolcreatedb": role.create_database,
        "rolcanlogin": role.login,
        "rolreplication": role.replication,
        "rolbypassrls": role.bypass_row_security,
        "rolconnlimit": role.connection_limit,
        "rolvaliduntil": role.valid_until,
    }


@fills("pg_roles")
def _roles(viewer: Viewer) -> Rows:
    for role in viewer.model.roles.values():
        yield {**_role(role), "rolpassword": _HIDDEN, "rolconfig": _settings(role.settings)}


@fills("pg_authid")
def _identities(viewer: Viewer) -> Rows:
    for role in viewer.model.roles.values():
        yield {**_role(role), "rolpassword": role.verifier and _HIDDEN}


def _user(role: Role) -> Fields:
    return {
        "usename": role.name,
        "usesysid": role.id,
        "usecreatedb": role.create_database,
        "usesuper": role.superuser,
        "userepl": role.replication,
        "usebypassrls": role.bypass_row_security,
        "valuntil": role.valid_until,
        "useconfig": _settings(role.settings),
    }


@fills("pg_user")
def _users(viewer: Viewer) -> Rows:
    return ({**_user(r), "passwd": _HIDDEN} for r in viewer.model.roles.values() if r.login)


@fills("pg_shadow")
def _shadows(viewer: Viewer) -> Rows:
    roles = viewer.model.roles.values()
    return ({**_user(r), "passwd": r.verifier and _HIDDEN} for r in roles if r.login)


@fills("pg_group")
def _groups(viewer: Viewer) -> Rows:
    members: dict[int, Row] = {}
    for role in viewer.model.roles.values():
        for each in role.member_of:
            members[each.role] = (*members.get(each.role, ()), role.id)
    for role in viewer.model.roles.values():
        if not role.login:
            yield {"groname": role.name, "grosysid": role.id, "grolist": members.get(role.id, ())}


@fills("pg_auth_members")
def _memberships(viewer: Viewer) -> Rows:
    for role in viewer.model.roles.values():
        for each in role.member_of:
            pair = {"roleid": each.role, "member": role.id}
            yield {**pair, "grantor": FIRST_USER, "admin_option": each.admin}


@fills("pg_db_role_setting")
def _role_settings(viewer: Viewer) -> Rows:
    if (database := viewer.model.database).settings:
        yield {"setdatabase": database.id, "setconfig": _settings(database.settings)}
    for role in viewer.model.roles.values():
        if role.settings:
            yield {"setrole": role.id, "setconfig": _settings(role.settings)}


@fills("pg_default_acl")
def _default_grants(viewer: Viewer) -> Rows:
    model = viewer.model
    for oid, (role, each) in model.parts.default_grants.items():
        yield {
            "oid": oid,
            "defaclrole": role.id,
            "defaclnamespace": each.schema_id or 0,
            "defaclobjtype": _OBJECT_TYPES[each.kind],
            "defaclacl": items_of(model, each.grants, role.id, is_open_to_public(each.kind)),
        }


@fills("pg_database")
def _databases(viewer: Viewer) -> Rows:
    database = viewer.model.database
    yield {
        "oid": database.id,
        "datname": database.name,
        "datdba": owner_of(database),
        "encoding": oids.UTF8,
        "datlocprovider": "c",
        "datallowconn": True,
        "datconnlimit": -1,
        "dattablespace": oids.DEFAULT_TABLESPACE,
        "datcollate": "C",
        "datctype": "C",
        "datacl": acl_of(viewer.model, database),
    }
