"""Choosing and firing the triggers of one relation, for one kind of change.

Triggers of one timing fire in order of name. AFTER triggers wait on the statement's agenda, or on
the transaction's if they are deferred; their WHEN conditions are tested as the row is written.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import ClassVar

from msgspec import Struct

from splicepy.catalog.objects import Table, Trigger, View
from splicepy.errors import SqlState
from splicepy.executor.run import Run
from splicepy.executor.runtime.collecting import Collected
from splicepy.executor.write.agenda import statement_agenda
from splicepy.executor.write.deferred import schedule
from splicepy.values.types import Row


class _Firing(Struct, frozen=True, eq=False):
    only_reads: ClassVar[bool] = False
    relation: Table | View
    constraint: Trigger
    event: str

    @property
    def table_id(self) -> int:
        return self.relation.id

    def applies(self, run: Run, old: Row | None, new: Row | None) -> bool:
        trigger = self.constraint
        if trigger.replication == (None if run.host.is_replica else "replica"):
            return False
        return not trigger.when or run.host.routines.trigger_applies(
            trigger, self.relation, old, new
        )

    def fire(self, run: Run, old: Row | None, new: Row | None) -> Row | None:
        trigger, relation, event = self.constraint, self.relation, self.event
        changed = {} if run.agenda is None else run.agenda.transitions
        transition = changed.get((relation.id, event), ((), ()))
        return run.host.routines.run_trigger(trigger, relation, event, old, new, transition)


class _RowFiring(_Firing, frozen=True):
    def perform(self, run: Run, items: list[tuple[Row | None, Row | None]]) -> None:
        if not self.constraint.deferrable or self._still_exists(run):
            for old, new in items:
                self.fire(run, old, new)

    def _still_exists(self, run: Run) -> bool:
        objects, then = run.host.catalog.objects, self.relation
        now = objects.get(then.id)
        if not isinstance(now, Table) or self.constraint.function_id not in objects:
            return False
        if [(c.id, c.type.oid) for c in now.columns] != [(c.id, c.type.oid) for c in then.columns]:
            message = f'cannot change the columns of "{now.name}": it has pending trigger events'
            raise SqlState.OBJECT_IN_USE.error(message)
        return any(each.function_id == self.constraint.function_id for each in now.triggers)


class _StatementFiring(_Firing, frozen=True):
    def perform(self, run: Run, items: list[int]) -> None:
        """Of several writers in one statement, only the last to end fires it."""
        if statement_agenda(run).ended[self.relation.id, self.event] in items:
            self.fire(run, None, None)


class Triggers:
    """Rows here lack the hidden row id."""

    def __init__(self, relation: Table | View, event: str, assigned: Collection[int] = ()) -> None:
        self._key = relation.id, event
        chosen = [
            trigger
            for trigger in relation.triggers
            if trigger.enabled and event in trigger.events
            if event != "update" or not trigger.columns or set(trigger.columns) & set(assigned)
        ]
        rows = [_RowFiring(relation, each, event) for each in chosen if each.for_each_row]
        whole = [
            _StatementFiring(relation, each, event) for each in chosen if not each.for_each_row
        ]
        self.leading = [each for each in rows if each.constraint.timing != "after"]
        self.trailing = [each for each in rows if each.constraint.timing == "after"]
        self._opening = [each for each in whole if each.constraint.timing == "before"]
        self._closing = [each for each in whole if each.constraint.timing == "after"]
        self._keeps_old = any(each.old_table for each in chosen)
        self._keeps_new = any(each.new_table for each in chosen)
        self.need_rows = bool(self.trailing) or self._keeps_old or self._keeps_new

    @property
    def run_amid_writes(self) -> bool:
        conditions = (each.constraint.when for each in self.trailing)  # They may call functions.
        return bool(self.leading or self._opening) or any(conditions)

    def begin(self, run: Run) -> None:
        if self._opening and self._key not in (begun := statement_agenda(run).begun):
            begun.add(self._key)
            for firing in self._opening:
                if firing.applies(run, None, None):
                    firing.fire(run, None, None)

    def before_row(self, run: Run, old: Row | None, new: Row | None) -> Row | None:
        """Fire the BEFORE or INSTEAD OF triggers. Return the row to go on with, if any."""
        for firing in self.leading:
            if firing.applies(run, old, new):
                result = firing.fire(run, old, new)
                if result is None:
                    return None
                new = None if new is None else result
        return old if new is None else new

    def after_row(self, run: Run, old: Row | None, new: Row | None) -> None:
        if self._keeps_old or self._keeps_new:
            transitions = statement_agenda(run).transitions
            if self._key not in transitions:
                transitions[self._key] = Collected(run.host), Collected(run.host)
            if self._keeps_old:
                transitions[self._key][0].add(old)
            if self._keeps_new:
                transitions[self._key][1].add(new)
        for firing in self.trailing:
            if firing.applies(run, old, new):
                schedule(run, firing, (old, new))

    def end(self, run: Run) -> None:
        if self._closing:
            agenda = statement_agenda(run)
            turn = agenda.ended[self._key] = agenda.ended.get(self._key, 0) + 1
            for firing in self._closing:
                if firing.applies(run, None, None):
                    agenda.add(firing, turn)
