"""RENAME TO, SET SCHEMA and OWNER TO, which apply to objects of every kind."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import lark

from splicepy.sql.syntax import definitions as tree
from splicepy.sql.syntax.queries import Name
from splicepy.sql.utility.builder import Builder

ObjectChange: TypeAlias = tree.ChangeOwner | tree.Rename | tree.SetSchema


class Change(NamedTuple):
    statement: type[ObjectChange]
    value: str

    def of(
        self, kind: Any, name: Name, if_exists: bool = False, arguments: tree.ArgumentTypes = None
    ) -> ObjectChange:
        return self.statement(kind, name, self.value, if_exists, arguments)


@lark.v_args(inline=True)
class Changes(Builder):
    def owner(self, role: str) -> Change:
        return Change(tree.ChangeOwner, role)

    def rename(self, name: str) -> Change:
        return Change(tree.Rename, name)

    def set_schema(self, schema: str) -> Change:
        return Change(tree.SetSchema, schema)
