"""Build the trees of the statements about datasets and foreign tables."""

from __future__ import annotations

from functools import cache
from typing import Any

import lark

from splicepy.errors import SqlState
from splicepy.sql.syntax import definitions as ddl
from splicepy.sql.syntax import external as tree
from splicepy.sql.syntax.queries import Name
from splicepy.sql.utility.builder import Option, by_name
from splicepy.sql.utility.changes import Change, Changes
from splicepy.sql.utility.grammar import Grammar
from splicepy.sql.utility.tables import TABLE_PHRASES, TableParts

_wrong = SqlState.SYNTAX_ERROR.error


@cache
def grammar() -> Grammar:
    return Grammar(("external", "tables"), _External(), TABLE_PHRASES)


@lark.v_args(inline=True)
class _External(TableParts, Changes):
    def create(
        self, kind: tree.ExternalKind, if_not_exists: bool, name: Name, elements: Any, *rest: Option
    ) -> tree.CreateExternal:
        clauses = by_name(rest)
        if "location" not in clauses:
            raise _wrong(f"a {kind} needs a LOCATION")
        if "partition_by" in clauses and kind != "dataset":
            raise _wrong("a foreign table takes its partitions from the names of its folders")
        return tree.CreateExternal(
            kind, name, elements or (), if_not_exists=if_not_exists, **clauses
        )

    def location(self, url: str) -> Option:
        return Option("location", url)

    def partition_by(self, names: tuple[str, ...]) -> Option:
        return Option("partition_by", names)

    def option(self, name: str, value: str | None = None) -> Option:
        return Option(name, value)

    def options(self, *options: Option) -> Option:
        return Option("options", tuple(by_name(options).items()))

    def server(self, *_: object) -> None:
        raise SqlState.FEATURE_NOT_SUPPORTED.error(
            "foreign servers are not supported", hint="Name the source with LOCATION 'url'."
        )

    def alter(self, kind: str, if_exists: bool, name: Name, change: Change) -> ddl.Definition:
        return change.of(kind, name, if_exists)

    def set_location(
        self, kind: tree.ExternalKind, if_exists: bool, name: Name, url: str
    ) -> tree.AlterExternal:
        return tree.AlterExternal(kind, name, url, if_exists=if_exists)

    def set_options(
        self, kind: tree.ExternalKind, if_exists: bool, name: Name, *options: Option
    ) -> tree.AlterExternal:
        return tree.AlterExternal(kind, name, None, tuple(by_name(options).items()), if_exists)

    def absorb(self, kind: str, if_exists: bool, name: Name, other: Name) -> tree.Absorb:
        if kind != "dataset" or if_exists:
            raise _wrong("ABSORB is written as ALTER DATASET name ABSORB other")
        return tree.Absorb(name, other)

    def drop(
        self, kind: tree.ExternalKind, if_exists: bool, names: tuple[Name, ...], cascade: bool
    ) -> ddl.Drop:
        return ddl.Drop(kind, names, if_exists, cascade)

    def comment(self, kind: tree.ExternalKind, name: Name, text: str | None = None) -> ddl.Comment:
        return ddl.Comment(kind, name, text)

    def consolidate(self, name: Name) -> tree.Consolidate:
        return tree.Consolidate(name)
