"""Running a schema change that needs no query to be run."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from splicepy.executor.ddl import (
    altering,
    cohorts,
    comments,
    dropping,
    enums,
    extensions,
    indexes,
    locking,
    renaming,
    routines,
    schemas,
    sequences,
    tables,
    triggers,
    views,
)
from splicepy.executor.ddl.context import SchemaChange
from splicepy.sql.syntax import definitions as syntax
from splicepy.sql.syntax import routines as routine_syntax
from splicepy.sql.syntax.cohorts import DropCohorts
from splicepy.sql.syntax.commands import LockTables

# With each, its command tag, in which {} stands for the kind of object that it names.
_STATEMENTS: dict[type, tuple[Callable[[SchemaChange, Any], object], str]] = {
    syntax.CreateSchema: (schemas.create_schema, "CREATE SCHEMA"),
    syntax.CreateExtension: (extensions.create_extension, "CREATE EXTENSION"),
    syntax.CreateTable: (tables.create_table, "CREATE TABLE"),
    syntax.AlterTable: (altering.alter_table, "ALTER {}"),
    syntax.CreateIndex: (indexes.create_index, "CREATE INDEX"),
    syntax.Reindex: (indexes.reindex, "REINDEX"),
    syntax.CreateView: (views.create_view, "CREATE VIEW"),
    syntax.CreateSequence: (sequences.create_sequence, "CREATE SEQUENCE"),
    syntax.AlterSequence: (sequences.alter_sequence, "ALTER SEQUENCE"),
    syntax.CreateEnum: (enums.create_enum, "CREATE TYPE"),
    syntax.AddEnumValue: (enums.add_value, "ALTER TYPE"),
    syntax.RenameEnumValue: (enums.rename_value, "ALTER TYPE"),
    syntax.Rename: (renaming.rename, "ALTER {}"),
    syntax.RenamePart: (renaming.rename_part, "ALTER {}"),
    syntax.SetSchema: (renaming.set_schema, "ALTER {}"),
    syntax.Comment: (comments.comment, "COMMENT"),
    syntax.Drop: (dropping.drop, "DROP {}"),
    DropCohorts: (cohorts.drop_cohorts, "DROP COHORT"),
    routine_syntax.CreateRoutine: (routines.create_routine, "CREATE {}"),
    routine_syntax.AlterRoutine: (routines.alter_routine, "ALTER {}"),
    routine_syntax.DropRoutines: (dropping.drop_routines, "DROP {}"),
    routine_syntax.CreateTrigger: (triggers.create_trigger, "CREATE TRIGGER"),
    routine_syntax.DropTrigger: (triggers.drop_trigger, "DROP TRIGGER"),
    LockTables: (locking.lock_tables, "LOCK TABLE"),
}


def apply_definition(change: SchemaChange, node: object) -> str:
    """Make the change, and give its command tag."""
    apply, tag = _STATEMENTS[type(node)]
    apply(change, node)
    kind = getattr(node, "kind", "procedure" if getattr(node, "procedure", False) else "function")
    return tag.format("TABLE" if kind in ("column", "constraint") else kind.upper())
