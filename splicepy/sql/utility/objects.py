"""Build the trees of types, extensions, COMMENT, REFRESH and REINDEX."""

from __future__ import annotations

from functools import cache
from typing import Any

import lark

from splicepy.errors import SqlState, unsupported
from splicepy.sql.syntax import definitions as tree
from splicepy.sql.syntax.queries import Name
from splicepy.sql.syntax.routines import Signature
from splicepy.sql.utility.builder import Keyword, Option, by_name, column_path
from splicepy.sql.utility.changes import Change, Changes
from splicepy.sql.utility.grammar import Grammar
from splicepy.sql.utility.signatures import SIGNATURE


@cache
def grammar() -> Grammar:
    return Grammar(("objects",), _Objects(), {"SIGNATURE": SIGNATURE})


@lark.v_args(inline=True)
class _Objects(Changes):
    def create_enum(self, name: Name, *labels: str) -> tree.CreateEnum:
        return tree.CreateEnum(name, labels)

    def refuse_type(self, name: Name, _: object) -> None:
        raise unsupported("CREATE TYPE other than AS ENUM", name.position)

    def add_value(
        self, name: Name, if_not_exists: bool, label: str, neighbour: tuple[str, str] | None
    ) -> tree.AddEnumValue:
        side = dict([neighbour] if neighbour else [])
        return tree.AddEnumValue(name, label, if_not_exists, side.get("before"), side.get("after"))

    def rename_value(self, name: Name, label: str, new_label: str) -> tree.RenameEnumValue:
        return tree.RenameEnumValue(name, label, new_label)

    def alter_type(self, name: Name, change: Change) -> tree.Definition:
        return change.of("type", name)

    def rename_trigger(self, name: str, table: Name, new_name: str) -> tree.RenamePart:
        return tree.RenamePart("trigger", table, name, new_name)

    def extension_option(self, word: Keyword, value: str | bool = True) -> Option:
        return Option(str(word), value, word.position)

    def create_extension(
        self, if_not_exists: bool, name: str, *options: Option
    ) -> tree.CreateExtension:
        return tree.CreateExtension(name, if_not_exists, **by_name(options))

    def refresh(
        self, concurrently: bool, name: Name, with_data: bool
    ) -> tree.RefreshMaterializedView:
        if concurrently and not with_data:
            raise SqlState.SYNTAX_ERROR.error(
                "CONCURRENTLY and WITH NO DATA options cannot be used together"
            )
        return tree.RefreshMaterializedView(name, with_data, concurrently)

    def reindex(
        self, options: tuple[str, ...], kind: Any, concurrently: bool, name: Name
    ) -> tree.Reindex:
        if name.schema and kind not in ("index", "table"):
            raise SqlState.SYNTAX_ERROR.error(
                f"the name in REINDEX {kind.upper()} cannot be qualified", position=name.position
            )
        return tree.Reindex(kind, name, concurrently or "concurrently" in options)

    def reindex_option(self, name: str, value: str | None) -> str:
        if name not in ("verbose", "concurrently") or value is not None:
            raise unsupported(f"REINDEX ({name.upper()}{' ...' if value else ''})")
        return name

    def comment(self, kind: Any, name: Name, text: str | None) -> tree.Comment:
        return tree.Comment(kind, name, text)

    def comment_on_unqualified(self, kind: Any, name: str, text: str | None) -> tree.Comment:
        return tree.Comment(kind, Name(name), text)

    def comment_on_routine(self, kind: Any, routine: Signature, text: str | None) -> tree.Comment:
        return tree.Comment(kind, routine.name, text, arguments=routine.arguments)

    def comment_on_column(self, path: tuple[str, ...], text: str | None) -> tree.Comment:
        table, column = column_path(path)
        return tree.Comment("table", table, text, column)

    def comment_on_part(self, kind: str, name: str, table: Name, text: str | None) -> tree.Comment:
        if kind == "trigger":
            return tree.Comment("table", table, text, trigger=name)
        return tree.Comment("table", table, text, constraint=name)
