"""Constraints that are checked when the transaction commits, and SET CONSTRAINTS.

A deferred check is the same check as an immediate one, made later: it locks, and then reads the
newest commit. So it is as safe against other writers, whatever happened in between.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, TypeAlias

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import Table
from splicepy.errors import SqlState
from splicepy.executor.run import Host, Run
from splicepy.executor.write.agenda import Agenda, Constraint, Task, statement_agenda
from splicepy.sql.syntax.commands import SetConstraints
from splicepy.sql.syntax.queries import Name

# By a table's id and a constraint's name, or None for all others: whether it is deferred.
Modes: TypeAlias = dict[tuple[int, str] | None, bool]


class Deferred:
    """One transaction's. The session undoes it along with the transaction's writes."""

    def __init__(self, host: Host) -> None:
        self.agenda = Agenda(host)
        self.modes: Modes = {}  # Never mutated, since marks share it.

    def mark(self) -> object:
        return self.agenda.mark(), self.modes

    def undo(self, mark: Any) -> None:
        entries, self.modes = mark
        self.agenda.undo(entries)

    def finish(self, run: Run) -> None:
        self.agenda.perform(run)


def is_deferred(host: Host, table_id: int, constraint: Constraint) -> bool:
    if not constraint.deferrable:
        return False
    modes = host.deferred.modes if host.deferred is not None else {}
    return modes.get((table_id, constraint.name), modes.get(None, constraint.initially_deferred))


def schedule(run: Run, task: Task, item: object) -> None:
    """Leave this for the end of the statement or, if its constraint is deferred, for commit."""
    if is_deferred(run.host, task.table_id, task.constraint):
        _deferred_of(run.host).agenda.add(task, item)
    else:
        statement_agenda(run).add(task, item)


def set_constraints(run: Run, catalog: Catalog, node: SetConstraints) -> None:
    host = run.host
    named = [each for name in node.names for each in _named(catalog, host, name, node.deferred)]
    deferred = _deferred_of(host)
    if node.names:
        deferred.modes = deferred.modes | dict.fromkeys(named, node.deferred)
    else:
        deferred.modes = {None: node.deferred}
    if not node.deferred:
        deferred.agenda.perform(
            run, lambda task: not is_deferred(host, task.table_id, task.constraint)
        )


def _deferred_of(host: Host) -> Deferred:
    if host.deferred is None:
        host.deferred = Deferred(host)
    return host.deferred


def _named(catalog: Catalog, host: Host, name: Name, deferring: bool) -> list[tuple[int, str]]:
    """Every constraint of this name in the first schema that has one."""
    schemas = catalog.searched_schemas(name.schema, host.search_path)
    if name.schema and not schemas:
        raise SqlState.INVALID_SCHEMA_NAME.error(f'schema "{name.schema}" does not exist')
    for schema in schemas:
        found = [
            (table.id, deferrable)
            for table in catalog.tables()
            if table.schema_id == schema.id
            for label, deferrable in _constraints(table)
            if label == name.name
        ]
        if deferring and not all(deferrable for _, deferrable in found):
            message = f'constraint "{name.name}" is not deferrable'
            raise SqlState.WRONG_OBJECT_TYPE.error(message)
        if found:
            return [(table_id, name.name) for table_id, _ in found]
    raise SqlState.UNDEFINED_OBJECT.error(f'constraint "{name.name}" does not exist')


def _constraints(table: Table) -> Iterator[tuple[str, bool]]:
    """The name of each, and whether it is deferrable."""
    parts: list[Constraint] = [*table.foreign_keys, *table.indexes]
    deferrable = {part.name for part in parts if part.deferrable}
    yield from ((name, name in deferrable) for name in table.constraint_names)
    yield from ((each.name, each.deferrable) for each in table.triggers if each.constraint)
