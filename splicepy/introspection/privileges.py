"""The answers of has_table_privilege and its like, and of pg_has_role."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from splicepy.access.authority import (
    COLUMN_PRIVILEGES,
    PRIVILEGES,
    Authority,
    Guarded,
    authority_of,
    existing_role,
    owner_of,
)
from splicepy.access.context import named_database
from splicepy.catalog import objects
from splicepy.catalog.roles import PUBLIC, Rights
from splicepy.errors import SqlState
from splicepy.introspection.references import FINDERS
from splicepy.introspection.viewer import Viewer
from splicepy.values.types import TEXT

_FOUND_AS = {"schema": "regnamespace", "function": "regprocedure", "type": "regtype"}


def has_privilege(
    viewer: Viewer, function: str, who: str | int | None, *arguments: str | int
) -> bool | None:
    """Roles, objects and columns come as names or as numbers; `who` is None for the current user.

    Any one of the privileges will do. The answer is NULL if a number stands for nothing.
    """
    subject, privileges = arguments[0], str(arguments[-1])
    if function == "pg_has_role":
        return _has_role(_role(viewer, who), _role(viewer, subject).id, privileges)
    role = _role(viewer, PUBLIC if who == "public" else who)
    kind = function.removeprefix("has_").removesuffix("_privilege")
    item = _find(viewer, kind, subject)
    asked = list(_read(privileges, PRIVILEGES.get(kind, COLUMN_PRIVILEGES)))
    if item is None:
        return None
    if kind == "any_column" and isinstance(item, objects.Table | objects.View):
        return any(role.has_any_column(item, privilege, option) for privilege, option in asked)
    column = _column_id(item, arguments[1]) if kind == "column" else 0
    if column is None:
        return None
    return any(role.has(item, privilege, column, option) for privilege, option in asked)


def _role(viewer: Viewer, who: str | int | None) -> Authority:
    catalog = viewer.host.catalog
    if who is None:
        return viewer.user
    return authority_of(catalog, who if isinstance(who, int) else existing_role(catalog, who).id)


def _has_role(role: Authority, other: int, privileges: str) -> bool:
    asked = list(_read(privileges.lower().replace("admin", "grant"), ("usage", "member")))
    tests = {"usage": role.inherits, "member": role.is_member}
    return any((role.administers if option else tests[each])(other) for each, option in asked)


def _read(text: str, known: Sequence[str]) -> Iterator[tuple[str, bool]]:
    """Each privilege of a list, and whether the option to grant it is meant."""
    for part in text.split(","):
        words = part.strip().lower()
        name = words.removesuffix(" with grant option")
        privilege = "temporary" if name == "temp" else name
        if privilege not in known:
            message = f'unrecognized privilege type: "{part.strip()}"'
            raise SqlState.INVALID_PARAMETER_VALUE.error(message)
        yield privilege, name != words


def _find(viewer: Viewer, kind: str, subject: str | int) -> Guarded | None:
    model = viewer.model
    if kind == "database":
        if isinstance(subject, str):
            return named_database(viewer.host.catalog, subject)
        return model.database if subject == model.database.id else None
    if kind == "schema":
        if isinstance(subject, str):
            return viewer.catalog.schema(subject)
        return model.get(objects.Schema, subject)
    finder = FINDERS[_FOUND_AS.get(kind, "regclass")]
    oid = finder(viewer, subject) if isinstance(subject, str) else subject
    if kind == "function":
        return model.routine(oid)
    return _type(viewer, oid) if kind == "type" else _relation(viewer, kind, oid)


def _type(viewer: Viewer, oid: int) -> objects.EnumType | None:
    entry = viewer.model.type_entry(oid)
    if entry is None:
        return None
    enum = viewer.model.get(objects.EnumType, entry.element if entry.is_array else oid)
    return enum or objects.EnumType(oid, entry.schema_id, entry.name, TEXT)  # The usual rights.


def _relation(viewer: Viewer, kind: str, oid: int) -> Guarded | None:
    place = viewer.model.place_of(oid)
    if place is None:
        return None
    item = viewer.catalog.objects.get(oid)
    if kind == "sequence" and not isinstance(item, objects.Sequence):
        raise SqlState.WRONG_OBJECT_TYPE.error(f'"{place[1]}" is not a sequence')
    if item is None:  # An index is its table's owner's, and has no grants.
        table = viewer.model.indexes[oid][0]
        return replace(table, rights=Rights(owner_of(table)))
    return item


def _column_id(item: Guarded, given: str | int) -> int | None:
    for column in item.columns if isinstance(item, objects.Table | objects.View) else ():
        if given in (column.name, column.id):
            return column.id
    if isinstance(given, int):
        return None
    message = f'column "{given}" of relation "{item.name}" does not exist'
    raise SqlState.UNDEFINED_COLUMN.error(message)
