"""Adding to and taking from the list of grants on one object.

Invariant: whoever made a grant owns the object or still holds the option to make it.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeAlias

from msgspec.structs import replace

from splicepy.access.authority import authority_of
from splicepy.catalog.catalog import Catalog
from splicepy.catalog.roles import PUBLIC, Grant
from splicepy.errors import SqlState

Grants: TypeAlias = tuple[Grant, ...]


def merged(grants: Iterable[Grant]) -> Grants:
    """In order, and each once: with the grant option if any of its copies has that."""
    return tuple({replace(grant, grantable=False): grant for grant in sorted(grants)}.values())


def with_grants(catalog: Catalog, owner: int, grants: Grants, added: list[Grant]) -> Grants:
    for new in (grant for grant in added if grant.grantable):
        if new.grantee == PUBLIC:
            message = "grant options can only be granted to roles"
            raise SqlState.INVALID_GRANT_OPERATION.error(message)
        if new.grantor == owner:
            continue
        others = tuple(grant for grant in grants if grant.grantee != new.grantee)
        if not _is_founded(catalog, owner, _founded(catalog, owner, others), new):
            message = "grant options cannot be granted back to your own grantor"
            raise SqlState.INVALID_GRANT_OPERATION.error(message)
    return merged((*grants, *added))


def without_grants(
    catalog: Catalog,
    owner: int,
    grants: Grants,
    removed: list[Grant],
    only_option: bool = False,
    cascade: bool = True,
) -> Grants:
    """Taking a privilege on the whole object also takes it on each column."""
    unwanted = {(each.grantee, each.grantor, each.privilege, each.column) for each in removed}

    def is_hit(grant: Grant) -> bool:
        key = grant.grantee, grant.grantor, grant.privilege
        return (*key, 0) in unwanted or (*key, grant.column) in unwanted

    rest = tuple(
        replace(grant, grantable=False) if is_hit(grant) else grant
        for grant in grants
        if only_option or not is_hit(grant)
    )
    founded = _founded(catalog, owner, rest)
    if len(founded) < len(rest) and not cascade:
        raise SqlState.DEPENDENT_OBJECTS_STILL_EXIST.error(
            "dependent privileges exist", hint="Use CASCADE to revoke them too."
        )
    return founded


def _founded(catalog: Catalog, owner: int, grants: Grants) -> Grants:
    """The grants that a chain of options leads to from the owner."""
    found = [grant for grant in grants if grant.grantor == owner]
    rest = {grant for grant in grants if grant.grantor != owner}
    while more := {grant for grant in rest if _is_founded(catalog, owner, found, grant)}:
        found += more
        rest -= more
    return merged(found)


def _is_founded(catalog: Catalog, owner: int, grants: Iterable[Grant], grant: Grant) -> bool:
    holders = authority_of(catalog, grant.grantor).inherited
    return owner in holders or any(
        each.grantable
        and each.grantee in holders
        and each.privilege == grant.privilege
        and each.column in (0, grant.column)
        for each in grants
    )
