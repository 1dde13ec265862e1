"""Grants as lists of aclitem."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from splicepy.access.authority import (
    Guarded,
    existing_role,
    family,
    grants_on,
    owner_of,
    usual_grants,
)
from splicepy.catalog.roles import PUBLIC, Grant
from splicepy.errors import SqlState
from splicepy.introspection.model import Model
from splicepy.introspection.viewer import Viewer
from splicepy.values.identifiers import split_aclitem
from splicepy.values.types import Row

_LETTERS = {
    "insert": "a",
    "select": "r",
    "update": "w",
    "delete": "d",
    "truncate": "D",
    "references": "x",
    "trigger": "t",
    "execute": "X",
    "usage": "U",
    "create": "C",
    "temporary": "T",
    "connect": "c",
    "set": "s",
    "alter system": "A",
}
_PRIVILEGES = {letter: privilege.upper() for privilege, letter in _LETTERS.items()}
# By the letter that acldefault takes. The last few are for kinds of object that splicepy lacks.
_FAMILIES = {
    "r": "table",
    "s": "sequence",
    "n": "schema",
    "d": "database",
    "f": "function",
    **dict.fromkeys("Tl", "type"),
}
_OWNERS_ONLY = {
    "c": (),
    "t": ("create",),
    "L": ("select", "update"),
    "p": ("set", "alter system"),
    **dict.fromkeys("FS", ("usage",)),
}


def _role(model: Model, role_id: int) -> str:
    if role_id == PUBLIC:
        return ""
    name = model.roles[role_id].name if role_id in model.roles else str(role_id)
    return name if re.fullmatch(r"\w+", name, re.ASCII) else '"' + name.replace('"', '""') + '"'


def items_of(model: Model, grants: Iterable[Grant], owner: int, public_first: bool = False) -> Row:
    held: dict[tuple[int, int], dict[str, bool]] = {}
    for grant in grants:
        held.setdefault((grant.grantee, grant.grantor), {})[grant.privilege] = grant.grantable

    def order(pair: tuple[int, int]) -> tuple[bool, bool, bool, tuple[int, int]]:
        return pair[1] != owner, not public_first or pair[0] != PUBLIC, pair[0] != owner, pair

    def letters(own: dict[str, bool]) -> str:
        return "".join(letter + "*" * own[name] for name, letter in _LETTERS.items() if name in own)

    return tuple(
        f"{_role(model, grantee)}={letters(held[grantee, grantor])}/{_role(model, grantor)}"
        for grantee, grantor in sorted(held, key=order)
    )


def is_open_to_public(object_family: str) -> bool:
    return object_family in ("database", "function", "type")


def acl_of(model: Model, item: Guarded) -> Row | None:
    """None while the object has the grants that its kind starts with."""
    if item.rights is None and item.name != "public":
        return None
    grants, owner = [grant for grant in grants_on(item) if not grant.column], owner_of(item)
    if set(grants) == set(usual_grants(family(item), owner)):
        return None
    return items_of(model, grants, owner, is_open_to_public(family(item)))


def column_acl(model: Model, item: Guarded, column_id: int) -> Row | None:
    grants = [g for g in (item.rights and item.rights.grants) or () if g.column == column_id]
    return items_of(model, grants, owner_of(item)) if grants else None


def default_acl(viewer: Viewer, kind: str, owner: int) -> Row:
    if kind in _OWNERS_ONLY:
        return items_of(viewer.model, (Grant(owner, owner, p) for p in _OWNERS_ONLY[kind]), owner)
    if kind not in _FAMILIES:
        raise SqlState.INVALID_PARAMETER_VALUE.error(f"unrecognized object type: {kind}")
    grants = usual_grants(_FAMILIES[kind], owner)
    return items_of(viewer.model, grants, owner, is_open_to_public(_FAMILIES[kind]))


def exploded(viewer: Viewer, items: Row) -> Iterator[Row]:
    catalog = viewer.host.catalog
    for item in filter(None, items):
        grantee, letters, grantor = split_aclitem(item)
        roles = [existing_role(catalog, name).id if name else PUBLIC for name in (grantor, grantee)]
        for letter, star in re.findall(r"(\w)(\*?)", letters):
            yield *roles, _PRIVILEGES[letter], bool(star)
