"""Build the trees of prepared statements, cursors, LOCK, DISCARD, UNLISTEN and CHECKPOINT."""

from __future__ import annotations

from functools import cache
from typing import Any

import lark
from msgspec.structs import replace

from splicepy.errors import SqlState
from splicepy.sql.syntax import commands as tree
from splicepy.sql.syntax.definitions import SourceExpression
from splicepy.sql.syntax.queries import Name, TypeName
from splicepy.sql.utility.builder import Builder
from splicepy.sql.utility.grammar import Grammar, Source

_STEPS = {
    "next": ("forward", 1),
    "prior": ("backward", 1),
    "first": ("absolute", 1),
    "last": ("absolute", -1),
}


@cache
def grammar() -> Grammar:
    return Grammar(("session",), _Session(), {})


@lark.v_args(inline=True)
class _Session(Builder):
    def prepare(self, name: str, types: tuple[TypeName, ...], source: Source) -> tree.Prepare:
        return tree.Prepare(name, types, source.tree, source.text)

    def execute(self, name: str, *arguments: SourceExpression) -> tree.Execute:
        return tree.Execute(name, tuple(argument.expression for argument in arguments))

    def deallocate(self, name: str | None = None) -> tree.Deallocate:
        return tree.Deallocate(name)

    def declare(
        self, name: str, options: tuple[str, ...], hold: str, source: Source
    ) -> tree.DeclareCursor:
        for one, other in (("scroll", "no scroll"), ("asensitive", "insensitive")):
            if one in options and other in options:
                raise SqlState.INVALID_CURSOR_DEFINITION.error(
                    f"cannot specify both {one.upper()} and {other.upper()}"
                )
        scroll = True if "scroll" in options else False if "no scroll" in options else None
        return tree.DeclareCursor(
            name, source.tree, source.text, hold == "with hold", scroll, "binary" in options
        )

    def direction(self, *parts: Any) -> tuple[str, int | None]:
        first, last = parts[0], parts[-1]
        if first in _STEPS:
            return _STEPS[first]
        way = "forward" if first == "all" or isinstance(first, int) else str(first)
        return way, None if last == "all" else last if isinstance(last, int) else 1

    def fetched(self, direction: tuple[Any, int | None] | None, name: str) -> tree.Fetch:
        return tree.Fetch(name, *direction) if direction else tree.Fetch(name)

    def move(self, fetch: tree.Fetch) -> tree.Fetch:
        return replace(fetch, move=True)

    def close(self, name: str | None = None) -> tree.CloseCursor:
        return tree.CloseCursor(name)

    def discard(self, target: Any) -> tree.Discard:
        return tree.Discard("temp" if target == "temporary" else target)

    def unlisten(self, channel: str | None = None) -> tree.Unlisten:
        return tree.Unlisten(channel)

    def checkpoint(self) -> tree.Checkpoint:
        return tree.Checkpoint()

    def cache_table(self, table: Name, columns: tuple[str, ...] | None) -> tree.CacheTable:
        return tree.CacheTable(table, columns or ())

    def uncache_table(self, table: Name) -> tree.CacheTable:
        return tree.CacheTable(table, keep=False)

    def lock(
        self, tables: tuple[Name, ...], mode: tree.LockMode | None, nowait: bool
    ) -> tree.LockTables:
        return tree.LockTables(tables, mode or "access exclusive", nowait)
