"""The system relations as catalog objects, so that they describe themselves as any table does.

The views of the schema `splicepy` are left out, or pg_dump would take them for a user's.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from importlib.resources import files

from splicepy.access.authority import usual_grants
from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import Column, Schema, StoredForm, Table, View
from splicepy.catalog.roles import FIRST_USER, PUBLIC, Grant, Rights
from splicepy.introspection import oids
from splicepy.values.types import lookup_type

# What PostgreSQL too keeps from ordinary roles.
_FOR_SUPERUSERS = ("pg_authid", "pg_shadow", "pg_largeobject", "pg_user_mapping")
_NO_QUERY = StoredForm(None, "")


def _rights(family: str, *public: str) -> Rights:
    shared = (Grant(PUBLIC, FIRST_USER, privilege) for privilege in public)
    return Rights(FIRST_USER, (*usual_grants(family, FIRST_USER), *shared))


_READABLE = _rights("table", "select")
_SCHEMAS = {
    name: Schema(oid, name, rights=_rights("schema", "usage"))
    for name, oid in (
        ("pg_catalog", oids.PG_CATALOG),
        ("information_schema", oids.INFORMATION_SCHEMA),
    )
}


def _entries() -> Iterator[tuple[Schema, list[str]]]:
    text = files(__package__).joinpath("relations.txt").read_text()
    _, *sections = re.split(r"(?m)^\[(\w+)\]\n", text)
    for schema, section in zip(sections[::2], sections[1::2], strict=True):
        for entry in re.split(r"\n(?=\S)", section):
            yield _SCHEMAS[schema], entry.split()


def _relation(schema: Schema, name: str, oid: str, kind: str, *declared: str) -> Table | View:
    columns = tuple(
        Column(number, label, lookup_type(type_name.rstrip("!")), type_name.endswith("!"))
        for number, (label, type_name) in enumerate((each.split(":") for each in declared), 1)
    )
    rights = _rights("table") if name in _FOR_SUPERUSERS else _READABLE
    if kind == "view":
        return View(int(oid), schema.id, name, columns, _NO_QUERY, rights=rights)
    return Table(int(oid), schema.id, name, 0, columns, len(columns) + 1, rights=rights)


_ENTRIES = list(_entries())
REFUSED = frozenset((schema.name, words[0]) for schema, words in _ENTRIES if len(words) == 1)
SYSTEM = Catalog(
    [
        *_SCHEMAS.values(),
        *(_relation(schema, *words) for schema, words in _ENTRIES if len(words) > 1),
    ]
)


def declared(schema: str, name: str) -> Table | View | None:
    found = SYSTEM.find(schema, name, ())
    return found if isinstance(found, Table | View) else None


def class_oid(name: str) -> int:
    """The oid of a table of pg_catalog, by which other tables say what kind an object is of."""
    table = declared("pg_catalog", name)
    assert table is not None
    return table.id
