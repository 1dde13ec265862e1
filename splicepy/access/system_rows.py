"""The system views about roles, and what each role may see of the others.

A view that is not named here is for superusers only. Those of pg_catalog and information_schema,
whose names have a dot, decide for themselves.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from splicepy.access.authority import (
    Authority,
    all_roles,
    database_of,
    grants_on,
    kind,
    owner_of,
    refusal,
)
from splicepy.access.identity import without_password
from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import Routine, Table, View
from splicepy.catalog.roles import PUBLIC, READ_ALL_DATA, READ_ALL_STATS, Grant
from splicepy.planner.system_views import SYSTEM_VIEWS
from splicepy.values.types import Row, Value, format_type

if TYPE_CHECKING:
    from splicepy.access.gate import Gate

_OPEN = ("cohorts", "external_tables", "log_followers", "workers")


def visible_rows(gate: Gate, view: str, others: Callable[[], list[Row]]) -> list[Row]:
    user = gate.authority()
    if view == "roles":
        return list(_roles(user))
    if view == "privileges":
        return list(_privileges(user.catalog))
    if view == "transactions":
        own = gate.host.control.session_id
        sees_all = user.inherits(READ_ALL_STATS.id)

        def shown(row: dict[str, Value]) -> str:
            may_see = sees_all or row["session_id"] == own
            return without_password(row["statement"]) if may_see else "<insufficient privilege>"

        return _with(view, others(), statement=shown)
    if view in _OPEN or "." in view or user.is_superuser:
        return others()
    if view == "cache" and user.inherits(READ_ALL_STATS.id):
        return others()
    if view in ("aggregates", "publications", "syncs"):  # An error may quote a row.
        return _with(view, others(), error=lambda row: row["error"] and "<insufficient privilege>")
    if view not in ("locks", "regions"):
        raise refusal(f"permission denied for view {view}")
    if user.inherits(READ_ALL_DATA.id):
        return others()
    # Keys are made of the values in rows.
    if view == "locks":
        return _with(view, others(), target=_without_key)
    return _with(view, others(), start_key=lambda row: None, stop_key=lambda row: None)


def _without_key(lock: dict[str, Value]) -> Value:
    return lock["target"].split()[0] if lock["target"].startswith("key") else lock["target"]


def _with(view: str, rows: list[Row], **changes: Callable[[dict[str, Value]], Value]) -> list[Row]:
    named = (dict(zip(SYSTEM_VIEWS[view], row, strict=True)) for row in rows)
    return [
        tuple(changes[name](row) if name in changes else row[name] for name in row) for row in named
    ]


def _roles(user: Authority) -> Iterator[Row]:
    roles = all_roles(user.catalog)
    for role in sorted(roles.values(), key=lambda each: each.name):
        yield (
            role.name,
            role.superuser,
            role.inherit,
            role.create_role,
            role.create_database,
            role.login,
            role.replication,
            role.bypass_row_security,
            role.verifier is not None if user.is_superuser else None,
            role.valid_until,
            tuple(sorted(roles[each.role].name for each in role.member_of)),
            tuple(sorted(roles[each.role].name for each in role.member_of if each.admin)),
            tuple(f"{name}={value}" for name, value in role.settings),
            role.comment,
        )


def _privileges(catalog: Catalog) -> Iterator[Row]:
    roles = all_roles(catalog)

    def described(owner: int, grant: Grant) -> Row:
        grantee = "public" if grant.grantee == PUBLIC else roles[grant.grantee].name
        grantable = grant.grantable or grant.grantee == owner
        privilege = grant.privilege.upper()
        return roles[owner].name, grantee, roles[grant.grantor].name, privilege, grantable

    for item in (database_of(catalog), *(item for _, item in sorted(catalog.objects.items()))):
        schema, name = catalog.objects.get(getattr(item, "schema_id", 0)), item.name
        if isinstance(item, Routine):
            name += f"({', '.join(map(format_type, item.input_types))})"
        columns = {c.id: c.name for c in item.columns} if isinstance(item, Table | View) else {}
        for grant in grants_on(item):
            subject = kind(item), schema and schema.name, name, columns.get(grant.column)
            yield *subject, *described(owner_of(item), grant)
    for role in roles.values():
        for each in role.default_grants:
            schema = catalog.objects.get(each.schema_id or 0)
            for grant in each.grants if schema or each.schema_id is None else ():
                place = f"new {each.kind}", schema and schema.name, None, None
                yield *place, *described(role.id, grant)
