"""The views of information_schema about roles and grants.

A role sees the grants from and to the roles whose privileges it has. The views named *_privileges
add those to PUBLIC.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from splicepy.access.authority import COLUMN_PRIVILEGES, authority_of, grants_on, owner_of
from splicepy.catalog.objects import Member, Routine, Sequence
from splicepy.catalog.roles import PUBLIC, Grant
from splicepy.introspection.rows.filling import Fields, Rows, standard
from splicepy.introspection.rows.standard_fields import named, standard_relations, yes_or_no
from splicepy.introspection.rows.standard_routines import specific_name
from splicepy.introspection.viewer import Viewer

_Listing = Callable[[Viewer, bool], Rows]


def _both(privileges: str, grants: str) -> Callable[[_Listing], _Listing]:
    def register(listing: _Listing) -> _Listing:
        for name, with_public in ((privileges, True), (grants, False)):
            standard(name)(partial(lambda flag, viewer: listing(viewer, flag), with_public))
        return listing

    return register


def _grants(viewer: Viewer, item: Member, with_public: bool) -> Iterator[tuple[Grant, Fields]]:
    user, name = viewer.user, viewer.model.role_name
    for grant in grants_on(item):
        is_public = grant.grantee == PUBLIC
        if user.inherits(grant.grantor) or (
            with_public if is_public else user.inherits(grant.grantee)
        ):
            is_owner = authority_of(user.catalog, grant.grantee).inherits(owner_of(item))
            yield (
                grant,
                {
                    "grantor": name(grant.grantor),
                    "grantee": "PUBLIC" if is_public else name(grant.grantee),
                    "privilege_type": grant.privilege.upper(),
                    "is_grantable": yes_or_no(grant.grantable or is_owner),
                },
            )


@_both("table_privileges", "role_table_grants")
def _on_tables(viewer: Viewer, with_public: bool) -> Rows:
    for item in standard_relations(viewer):
        names = named(viewer, "table", item)
        for grant, fields in _grants(viewer, item, with_public):
            if not grant.column:
                yield {**fields, **names, "with_hierarchy": yes_or_no(grant.privilege == "select")}


@_both("column_privileges", "role_column_grants")
def _on_columns(viewer: Viewer, with_public: bool) -> Rows:
    for item in standard_relations(viewer):
        names = named(viewer, "table", item)
        rows = {
            (column.id, *fields.values()): {**fields, **names, "column_name": column.name}
            for grant, fields in _grants(viewer, item, with_public)
            for column in item.columns
            if grant.privilege in COLUMN_PRIVILEGES and grant.column in (0, column.id)
        }
        yield from rows.values()


@_both("routine_privileges", "role_routine_grants")
def _on_routines(viewer: Viewer, with_public: bool) -> Rows:
    for each in viewer.model.all(Routine):
        names = {**specific_name(viewer, each), **named(viewer, "routine", each)}
        yield from ({**fields, **names} for _, fields in _grants(viewer, each, with_public))


@_both("usage_privileges", "role_usage_grants")
def _on_sequences(viewer: Viewer, with_public: bool) -> Rows:
    for each in viewer.model.all(Sequence):
        for grant, fields in _grants(viewer, each, with_public):
            if grant.privilege == "usage":
                yield {**fields, **named(viewer, "object", each), "object_type": "SEQUENCE"}


@standard("enabled_roles")
def _enabled_roles(viewer: Viewer) -> Rows:
    return (
        {"role_name": r.name} for r in viewer.model.roles.values() if viewer.user.inherits(r.id)
    )


@standard("applicable_roles")
def _applicable_roles(viewer: Viewer) -> Rows:
    for role in viewer.model.roles.values():
        for each in role.member_of if viewer.user.inherits(role.id) else ():
            names = {"grantee": role.name, "role_name": viewer.model.role_name(each.role)}
            yield {**names, "is_grantable": yes_or_no(each.admin)}


@standard("administrable_role_authorizations")
def _administrable_roles(viewer: Viewer) -> Rows:
    return (fields for fields in _applicable_roles(viewer) if fields["is_grantable"] == "YES")
