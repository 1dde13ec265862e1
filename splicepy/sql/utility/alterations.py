"""Build the trees of ALTER, for schemas and relations."""

from __future__ import annotations

from functools import cache
from typing import Any, Literal, NamedTuple

import lark
from msgspec.structs import replace

from splicepy.errors import SqlState
from splicepy.sql.syntax import definitions as tree
from splicepy.sql.syntax.queries import Name, TypeName
from splicepy.sql.utility.builder import Attribute, Keyword, Option, by_name, deferral
from splicepy.sql.utility.changes import Change, Changes
from splicepy.sql.utility.grammar import Grammar
from splicepy.sql.utility.tables import (
    TABLE_PHRASES,
    Collation,
    TableParts,
    check_option,
    sequence_options,
)


class _PartRenaming(NamedTuple):
    kind: Literal["column", "constraint"]
    name: str
    new_name: str


@cache
def grammar() -> Grammar:
    return Grammar(("alterations", "tables"), _Alterations(), TABLE_PHRASES)


def _switch_triggers(name: str, state: Any) -> tree.EnableTrigger:
    if isinstance(name, Keyword):
        return tree.EnableTrigger(None, state, internal=name == "all")
    return tree.EnableTrigger(name, state)


@lark.v_args(inline=True)
class _Alterations(TableParts, Changes):
    def alter_table(self, if_exists: bool, name: Name, actions: tuple[Any, ...]) -> tree.Definition:
        return self.alter_relation("table", if_exists, name, actions)

    def alter_index_storage(self, *parts: Any) -> tree.Definition:
        return self.alter_relation("index", *parts)

    def alter_sequence_storage(self, if_exists: bool, name: Name) -> tree.Definition:
        return self.alter_relation("sequence", if_exists, name, ())

    def alter_relation(
        self, kind: Any, if_exists: bool, name: Name, actions: tuple[Any, ...]
    ) -> tree.Definition:
        if len(actions) == 1 and isinstance(actions[0], Change):
            return actions[0].of(kind, name, if_exists)
        kept = (
            tree.SetOwner(action.value) if isinstance(action, Change) else action
            for action in actions
            if action is not None  # Drops the hints.
        )
        return tree.AlterTable(name, tuple(kept), if_exists, kind)

    def option(self, name: str, _: str | None, value: str | None) -> tuple[str, str | None]:
        if name != "check_option":
            self.parameter(name, *([value] if value else []))
        return name, value

    def set_options(self, *options: tuple[str, str | None]) -> tree.SetCheckOption | None:
        values = [check_option(value) for name, value in options if name == "check_option"]
        return tree.SetCheckOption(values[-1]) if values else None

    def reset_options(self, *options: tuple[str, str | None]) -> tree.SetCheckOption | None:
        if any(value is not None for _, value in options):
            raise SqlState.SYNTAX_ERROR.error("RESET must not include values for parameters")
        return tree.SetCheckOption(None) if "check_option" in dict(options) else None

    def change_table(self, if_exists: bool, name: Name, change: Any) -> tree.Definition:
        return self.alter_object("table", if_exists, name, change)

    def alter_object(
        self, kind: str, if_exists: bool, name: Name, change: Change | _PartRenaming
    ) -> tree.Definition:
        if isinstance(change, Change):
            return change.of(kind, name, if_exists)
        return tree.RenamePart(change.kind, name, change.name, change.new_name, if_exists)

    def alter_index(self, if_exists: bool, name: Name, change: Change) -> tree.Definition:
        return change.of("index", name, if_exists)

    def alter_schema(self, name: str, change: Change) -> tree.Definition:
        return change.of("schema", Name(name))

    def alter_sequence(
        self, if_exists: bool, name: Name, change: Change | dict[str, Any]
    ) -> tree.Definition:
        if isinstance(change, Change):
            return change.of("sequence", name, if_exists)
        return tree.AlterSequence(name, sequence_options(change, forbidden=("name",)), if_exists)

    def rename_column(self, name: str, new_name: str) -> _PartRenaming:
        return _PartRenaming("column", name, new_name)

    def rename_constraint(self, name: str, new_name: str) -> _PartRenaming:
        return _PartRenaming("constraint", name, new_name)

    def add_column(self, if_not_exists: bool, column: tree.ColumnDefinition) -> tree.AddColumn:
        return tree.AddColumn(column, if_not_exists)

    def drop_column(self, if_exists: bool, name: str, cascade: bool) -> tree.DropColumn:
        return tree.DropColumn(name, if_exists, cascade)

    def drop_constraint(self, if_exists: bool, name: str, cascade: bool) -> tree.DropConstraint:
        return tree.DropConstraint(name, if_exists, cascade)

    def alter_constraint(self, name: str, *timings: Attribute) -> tree.AlterConstraint:
        return tree.AlterConstraint(name, *deferral(timings))

    def validate_constraint(self, name: str) -> tree.ValidateConstraint:
        return tree.ValidateConstraint(name)

    def enable_triggers(self, name: str) -> tree.EnableTrigger:
        return _switch_triggers(name, "origin")

    def disable_triggers(self, name: str) -> tree.EnableTrigger:
        return _switch_triggers(name, "disabled")

    def enable_always(self, name: str) -> tree.EnableTrigger:
        return tree.EnableTrigger(name, "always")

    def enable_replica(self, name: str) -> tree.EnableTrigger:
        return tree.EnableTrigger(name, "replica")

    def set_logged(self) -> tree.SetLogged:
        return tree.SetLogged(True)

    def set_unlogged(self) -> tree.SetLogged:
        return tree.SetLogged(False)

    def alter_column(self, name: str, change: tree.TableAction) -> tree.TableAction:
        """Each change below is built without its column's name."""
        return replace(change, column=name)

    def set_default(self, default: tree.SourceExpression | None = None) -> tree.SetDefault:
        return tree.SetDefault("", default)

    def set_not_null(self) -> tree.SetNotNull:
        return tree.SetNotNull("", True)

    def drop_not_null(self) -> tree.SetNotNull:
        return tree.SetNotNull("", False)

    def add_identity(self, identity: tree.Identity) -> tree.AddIdentity:
        return tree.AddIdentity("", identity)

    def restart(self, *parts: Any) -> Option:
        return self.sequence_option(*parts)

    def alter_identity(self, *changes: str | Option) -> tree.AlterIdentity:
        given = by_name(
            Option("always", change == "always") if isinstance(change, str) else change
            for change in changes
        )
        if "type" in given or "owned_by" in given:
            raise SqlState.SYNTAX_ERROR.error("sequence option not supported here")
        always = given.pop("always", None)
        return tree.AlterIdentity("", always, sequence_options(given, forbidden=("name",)))

    def drop_identity(self, if_exists: bool) -> tree.DropIdentity:
        return tree.DropIdentity("", if_exists)

    def drop_expression(self, if_exists: bool) -> tree.DropExpression:
        return tree.DropExpression("", if_exists)

    def set_type(
        self, type_name: TypeName, collation: Collation | None, using: tree.SourceExpression | None
    ) -> tree.SetColumnType:
        return tree.SetColumnType("", type_name, using, collation.name if collation else None)

    def refuse_in_alter_column(self, *parts: object) -> None:
        self.refuse(*parts, prefix="ALTER COLUMN ... ")
