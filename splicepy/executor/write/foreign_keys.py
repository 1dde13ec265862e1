"""Upholding foreign keys through one statement.

A child row locks its parent's key against removal as it is written. A removed or changed
parent key is dealt with when the statement ends, when all its rows are in place. A deferred key
leaves both checks for commit, but its actions, and RESTRICT, are never put off.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from splicepy.executor.codegen.scalars import compile_row_function
from splicepy.executor.run import Run
from splicepy.executor.runtime.spool import SpillFile
from splicepy.executor.write.changers import TableChanger
from splicepy.executor.write.deferred import is_deferred, schedule
from splicepy.executor.write.links import Link
from splicepy.executor.write.references import (
    Need,
    ParentNeeded,
    ParentRemoved,
    hold,
    parent_exists,
    refuse_missing,
    refuse_orphans,
)
from splicepy.planner.binder.coercion import convert
from splicepy.planner.binder.write_targets import default_value
from splicepy.planner.expressions import Expr, Var, constant
from splicepy.values.routines import Coercion, Environment
from splicepy.values.types import Row

_HELD_KEYS = 100_000

# A parent key that went: the stored key, its values, and their replacement unless deleted.
Removal: TypeAlias = tuple[bytes, Row, Row | None]


class ReferenceChecks:
    def __init__(self, changer_of: Callable[[Link, str], TableChanger]) -> None:
        """`changer_of` gives what deletes or updates a foreign key's child rows."""
        self._changer_of = changer_of
        self._settled: dict[Link, set[bytes]] = {}  # Parents found, or left for commit.
        self._missing: dict[Link, dict[bytes, Need]] = {}
        self._removals: dict[Link, tuple[SpillFile, list[Removal]]] = {}
        self._cascaded = False

    def require_parent(
        self, run: Run, link: Link, key: bytes, describe: Callable[[], Need]
    ) -> bool:
        """False if the statement will fail unless it goes on to write the parent."""
        if link.key.child_disabled or run.host.is_replica:
            return True
        settled = self._settled.get(link)
        if settled is None or len(settled) >= _HELD_KEYS:
            hold(run, link.parent)
            settled = self._settled[link] = set()
        if key in settled and not run.interleaved:  # A routine may have removed the parent.
            return True
        if link.key.deferrable and is_deferred(run.host, link.child.id, link.key):
            schedule(run, ParentNeeded(link), (key, describe()))
        elif not parent_exists(run, link, key):
            missing = self._missing.setdefault(link, {})
            if len(missing) >= _HELD_KEYS:
                schedule(run, ParentNeeded(link), (key, describe()))
            elif key not in missing:
                missing[key] = describe()
            return False
        settled.add(key)
        return True

    def parent_removed(self, run: Run, link: Link, removal: Removal) -> None:
        if link.key.parent_disabled or run.host.is_replica:
            return
        if link not in self._removals:
            self._removals[link] = SpillFile(run.host), []
        spilled, held = self._removals[link]
        held.append(removal)
        if len(held) >= _HELD_KEYS:
            spilled.write(held)
            held.clear()

    def finish(self, run: Run) -> None:
        while self._removals:
            link = next(iter(self._removals))
            spilled, held = self._removals.pop(link)
            hold(run, link.child)
            self._settled.clear()
            for removals in spilled.chunks():
                self._act(run, link, removals)
            self._act(run, link, held)
        for link, needs in self._missing.items():
            refuse_missing(run, link, needs, self._cascaded or run.interleaved)

    def _act(self, run: Run, link: Link, removals: list[Removal]) -> None:
        for deleted, action in ((True, link.key.on_delete), (False, link.key.on_update)):
            chosen = [removal for removal in removals if (removal[2] is None) == deleted]
            if not chosen:
                continue
            parents = {key: values for key, values, _ in chosen}
            if action == "no action" and is_deferred(run.host, link.child.id, link.key):
                for parent in parents.items():
                    schedule(run, ParentRemoved(link), parent)
            elif action in ("no action", "restrict"):
                refuse_orphans(run, link, parents, replaceable=action == "no action")
            else:
                changer = self._changer_of(
                    link, "delete" if deleted and action == "cascade" else "update"
                )
                run.host.trigger_depth += 1  # In PostgreSQL, the action is itself a trigger.
                try:
                    self._change_children(run, link, changer, action, chosen)
                finally:
                    run.host.trigger_depth -= 1
                # A default may be the removed key, and a trigger may have kept a child as it was.
                if action == "set default" or changer.triggers.leading:
                    refuse_orphans(run, link, parents, replaceable=True)

    def _change_children(
        self, run: Run, link: Link, changer: TableChanger, action: str, removals: list[Removal]
    ) -> None:
        parents = {key: values for key, values, _ in removals}
        replacements = {key: new for key, _, new in removals}
        compute, count = None, 0
        run.interleaved |= changer.runs_routines or action == "set default"
        changer.triggers.begin(run)
        for key, row in link.children(run.host, run.transaction.latest(), parents):
            self._cascaded, count = True, count + 1
            replacement = replacements[key]
            if action == "cascade" and replacement is None:
                changer.cascade(run, row, None)
                continue
            compute = compute or _new_child_values(link, action, replacement is None)
            values = compute(run.host, (*(replacement or parents[key]), *link.child_values(row)))
            changer.cascade(run, row, link.child_row_with(row, values))
        changer.triggers.end(run)
        run.host.note_changes(link.child, count)


def _new_child_values(link: Link, action: str, deleted: bool) -> Callable[[Environment, Row], Row]:
    """A function from the parent's new values, then the child's old ones, to the child's new."""
    given = [Var("", type=link.parent.column(column).type) for column in link.key.parent_columns]
    columns = [link.child.column(column) for column in link.key.columns]
    own = [Var("", type=column.type) for column in columns]
    cleared = (deleted and link.key.cleared_columns) or link.key.columns
    values: list[Expr] = []
    for column, var, old in zip(columns, given, own, strict=True):
        if column.id not in cleared:
            values.append(old)
        elif action == "cascade":
            converted = convert(var, column.type, Coercion.ASSIGNMENT)
            assert converted is not None
            values.append(converted)
        else:
            values.append(
                constant(None, column.type) if action == "set null" else default_value(column)
            )
    return compile_row_function([*given, *own], values)
