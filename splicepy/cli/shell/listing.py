"""Finding relations by psql's patterns, and the lists that \\dt and its like print."""

from __future__ import annotations

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from msgspec import Struct

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import Relation, Table, TableIndex, kind_of
from splicepy.cli.shell.tables import Grid
from splicepy.errors import SqlState
from splicepy.sql.identifiers import fold, quote_identifier

_PATTERN_PART = re.compile(r'"((?:[^"]|"")*)"?|(.)', re.DOTALL)


class Found(Struct, frozen=True):
    schema: str
    name: str
    relation: Relation


class Finder:
    def __init__(self, catalog: Catalog, search_path: tuple[str, ...]) -> None:
        self.catalog, self._search_path = catalog, search_path

    def everything(self) -> Iterator[Found]:
        for schema_name, schema in sorted(self.catalog.schemas.items()):
            for name, relation in sorted(self.catalog.relations(schema.id).items()):
                yield Found(schema_name, name, relation)

    def relations(self, pattern: str | None) -> list[Found]:
        """Those that match, in order. A pattern with no schema looks along the search path."""
        *schema, name = _globs(pattern or "*", most_parts=2)
        return [
            found
            for found in self.everything()
            if fnmatchcase(found.name, name)
            and (fnmatchcase(found.schema, schema[0]) if schema else self.is_visible(found))
        ]

    def is_visible(self, found: Found) -> bool:
        return self.catalog.find(None, found.name, self._search_path) is found.relation

    def schema_of(self, item: Table) -> str:
        return self.catalog.objects[item.schema_id].name

    def spelled(self, table: Table) -> str:
        """The table's name as a statement would give it."""
        found = Found(self.schema_of(table), table.name, table)
        prefix = "" if self.is_visible(found) else f"{quote_identifier(found.schema)}."
        return prefix + quote_identifier(table.name)


def _globs(pattern: str, most_parts: int) -> list[str]:
    """A glob for each dotted part. Double quotes keep case, and make * ? and . plain."""
    parts = [""]
    for quoted, character in _PATTERN_PART.findall(pattern):
        if character == ".":
            parts.append("")
        elif character in ("*", "?"):
            parts[-1] += character
        else:
            parts[-1] += re.sub(r"[*?[]", r"[\g<0>]", fold(character) or quoted.replace('""', '"'))
    if len(parts) > most_parts:
        message = f"improper qualified name (too many dotted names): {pattern}"
        raise SqlState.SYNTAX_ERROR.error(message)
    return parts


def list_relations(finder: Finder, kinds: tuple[str, ...], pattern: str | None) -> Grid | None:
    rows = []
    for found in finder.relations(pattern):
        relation = found.relation
        if kind_of(relation) in kinds:
            table = [relation.table.name] if isinstance(relation, TableIndex) else []
            rows.append([found.schema, found.name, kind_of(relation), *table])
    names = ["Schema", "Name", "Type", *(["Table"] if "index" in kinds else [])]
    return Grid(names, [rows], title="List of relations") if rows else None


def list_schemas(catalog: Catalog, pattern: str | None) -> Grid:
    (glob,) = _globs(pattern or "*", most_parts=1)
    rows = [[name] for name in sorted(catalog.schemas) if fnmatchcase(name, glob)]
    return Grid(["Name"], [rows], title="List of schemas")
