"""Build the trees of the statements about continuous aggregates, which are views."""

from __future__ import annotations

from functools import cache

import lark

from splicepy.sql.syntax import aggregates as tree
from splicepy.sql.syntax import definitions as ddl
from splicepy.sql.syntax.queries import Name
from splicepy.sql.utility.changes import Change, Changes
from splicepy.sql.utility.grammar import Grammar, Source


@cache
def grammar() -> Grammar:
    return Grammar(("aggregates",), _Aggregates(), {})


@lark.v_args(inline=True)
class _Aggregates(Changes):
    def create(
        self, if_not_exists: bool, name: Name, columns: tuple[str, ...], query: Source, fill: bool
    ) -> tree.CreateAggregate:
        return tree.CreateAggregate(name, columns, query.tree, query.text, fill, if_not_exists)

    def alter(self, if_exists: bool, name: Name, change: Change) -> ddl.Definition:
        return change.of("view", name, if_exists)

    def drop(self, if_exists: bool, names: tuple[Name, ...], cascade: bool) -> tree.DropAggregate:
        return tree.DropAggregate("view", names, if_exists, cascade)

    def comment(self, name: Name, text: str | None = None) -> ddl.Comment:
        return ddl.Comment("view", name, text)

    def refresh(self, name: Name) -> tree.RefreshAggregate:
        return tree.RefreshAggregate(name)
