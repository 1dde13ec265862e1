"""Code that hands rows to the write path, or locks them.

A lone change that nothing else can interfere with calls the table's writer directly, and its
inserts go in batches. Any other goes through a changer, a row at a time.
"""

from __future__ import annotations

from collections.abc import Collection
from functools import partial
from typing import TypeAlias

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import Table, View
from splicepy.executor.codegen.pipelines import Consume, Needed, Pipelines
from splicepy.executor.codegen.source import column, pack_columns
from splicepy.executor.write import violations
from splicepy.executor.write.changers import TableChanger, ViewChanger
from splicepy.executor.write.conflicts import Arbiters
from splicepy.executor.write.writer import INSERT_BATCH_ROWS, TableWriter, ViewWriter, table_writer
from splicepy.planner.change_plans import Action, Modify
from splicepy.planner.expressions import free_in
from splicepy.planner.plans import LockRows, Plan, With
from splicepy.planner.user_routines import calls_volatile

Writer: TypeAlias = TableWriter | ViewWriter
Changer: TypeAlias = TableChanger | ViewChanger


class Writing:
    """The changes of one statement. Whoever runs its program calls the `open` of `writer` before
    and its `close` after."""

    def __init__(self, plan: Plan, catalog: Catalog) -> None:
        self._catalog = catalog
        nodes = list(plan.walk())
        self._changes = changes = [node for node in nodes if isinstance(node, Modify)]
        definitions = [node.definition.plan for node in nodes if changes and isinstance(node, With)]
        in_with = {node for definition in definitions for node in definition.walk()}
        self._main = next((node for node in changes if node not in in_with), None)
        self.verb = self._main.verb if self._main else "SELECT"
        self.writer = self._writer((self._main or changes[0]).table) if changes else None
        self._changers = {change: self._changers_of(change) for change in changes}
        changers = [each for by_event in self._changers.values() for each in by_event.values()]
        self.interleaved = bool(changes) and (
            any(changer.runs_routines for changer in changers) or calls_volatile(plan)
        )

    def _writer(self, relation: Table | View) -> Writer:
        if isinstance(relation, View):
            return ViewWriter(relation)
        return table_writer(self._catalog, relation)

    def _changer(self, plan: Modify, event: str, assigned: Collection[int]) -> Changer:
        if isinstance(plan.table, View):
            return ViewChanger(plan.table, event, assigned)
        may_repeat = plan.may_repeat or plan.event is None or len(self._changes) > 1
        return TableChanger(table_writer(self._catalog, plan.table), event, assigned, may_repeat)

    def _changers_of(self, plan: Modify) -> dict[str, Changer]:
        """One for each kind of change, in the order in which their statement triggers begin."""
        assigned = plan.assigned.union(*(action.assigned for action in plan.actions))
        events = {plan.event, *(action.event for action in plan.actions)}
        kinds = [event for event in ("insert", "update", "delete") if event in events]
        return {event: self._changer(plan, event, assigned) for event in kinds}

    def modify(self, out: Pipelines, plan: Modify, needed: Needed, consume: Consume) -> None:
        source, writer, changers = out.source, self._writer(plan.table), self._changers[plan]
        reads = (needed | free_in(plan.expressions)) & (plan.source.output_set | plan.free)
        if isinstance(writer, TableWriter) and self._is_direct(plan, writer, needed):
            out.produce(plan.source, reads, partial(_direct, out, plan, writer, needed, consume))
            return

        def each() -> None:
            row = source.fresh("t")
            if plan.event is None:
                _merge(out, plan, changers, row)
            elif plan.arbiters is not None:
                assert isinstance(writer, TableWriter)
                _upsert(out, plan, changers, Arbiters(writer, plan.arbiters), row)
            else:
                source.line(f"{row} = {_change(out, plan, changers[plan.event])}")
            source.line(f"if {row} is None: continue")
            if plan.written:
                source.line(f"{pack_columns(plan.written)} = {row}[:{len(plan.written)}]")
            for check in plan.checks:
                names = source.bind(check.view_name), source.bind(plan.table)
                error = out.call(violations.check_option, "host", *names, row)
                source.line(f"if not {out.scalars.test(check.condition)}: raise {error}")
            if plan is self._main:
                source.line("run.row_count += 1")
            elif isinstance(plan.table, Table):
                source.line(f"host.note_changes({source.bind(plan.table)}, 1)")
            consume()

        if writer is not self.writer:
            source.line(out.call(writer.open, "run"))
        for changer in changers.values():
            source.line(out.call(changer.triggers.begin, "run"))
        out.produce(plan.source, reads, each)
        for changer in reversed(changers.values()):
            source.line(out.call(changer.triggers.end, "run"))

    def _is_direct(self, plan: Modify, writer: TableWriter, needed: Needed) -> bool:
        if self.interleaved or self._changes != [self._main] or not plan.is_plain:
            return False
        is_unread_insert = plan.old is None and needed.isdisjoint(plan.written)
        return writer.format.generate is None or plan.new is None or is_unread_insert


def _direct(
    out: Pipelines, plan: Modify, writer: TableWriter, needed: Needed, consume: Consume
) -> None:
    source = out.source
    old, new = (None if row is None else out.scalars.row(row) for row in (plan.old, plan.new))
    if old is None:
        rows = source.hoist("run.new_rows")
        source.line(f"{rows}.append({new})")
        source.line(f"if len({rows}) >= {INSERT_BATCH_ROWS}: {out.call(writer.flush, 'run')}")
    else:
        if plan.may_repeat:
            source.line(f"if {out.call(writer.is_written, 'run', old)}: continue")
        if new is None:
            source.line(out.call(writer.delete, "run", old))
        else:
            affected = source.bind(writer.affected_by(plan.assigned))
            source.line(out.call(writer.update, "run", old, new, affected))
    for var, value in zip(plan.written, plan.new or (), strict=False):
        if var in needed:
            source.line(f"{column(var)} = {out.scalars.text(value)}")
    source.line("run.row_count += 1")
    consume()


def _change(out: Pipelines, plan: Modify, changer: Changer) -> str:
    new = "None" if plan.new is None else out.scalars.row(plan.new)
    if plan.old is None:
        return out.call(changer.insert, "run", new)
    return out.call(changer.change, "run", out.scalars.row(plan.old), new)


def _new_row(out: Pipelines, action: Action) -> str:
    for var, value in zip(action.shared, action.shared_values, strict=True):
        out.source.line(f"{column(var)} = {out.scalars.text(value)}")
    return "None" if action.new is None else out.scalars.row(action.new)


def _upsert(
    out: Pipelines, plan: Modify, changers: dict[str, Changer], arbiters: Arbiters, row: str
) -> None:
    source, inserter = out.source, changers["insert"]
    assert isinstance(inserter, TableChanger) and plan.new is not None
    source.line(f"{row} = {out.call(inserter.propose, 'run', out.scalars.row(plan.new))}")
    source.line(f"if {row} is None: continue")
    if not plan.actions:
        source.line(f"if {out.call(arbiters.is_taken, 'run', row)}: continue")
        source.line(out.call(inserter.store, "run", row))
        return
    old, (action,) = source.fresh("t"), plan.actions
    source.line(f"{old} = {out.call(arbiters.row_to_update, 'run', row)}")
    with source.block(f"if {old} is None"):
        source.line(out.call(inserter.store, "run", row))
    with source.block("else"):
        source.line(f"{pack_columns(plan.existing)}, {pack_columns(plan.excluded)} = {old}, {row}")
        out.require([action.condition])
        new = _new_row(out, action)
        source.line(f"{row} = {out.call(changers['update'].change, 'run', old, new)}")


def _merge(out: Pipelines, plan: Modify, changers: dict[str, Changer], row: str) -> None:
    source = out.source
    assert plan.old is not None
    is_open = source.fresh("t")  # Not a chain of elif, which Python nests.
    source.line(f"{row}, {is_open} = None, True")
    for action in plan.actions:
        with source.block(f"if {is_open} and {out.scalars.test(action.condition)}"):
            source.line(f"{is_open} = False")
            if action.event is None:
                continue
            changer, new = changers[action.event], _new_row(out, action)
            assert isinstance(changer, TableChanger)
            if action.event == "insert":
                source.line(f"{row} = {out.call(changer.insert, 'run', new)}")
            else:
                old = out.scalars.row(plan.old)
                source.line(f"{row} = {out.call(changer.merge, 'run', old, new)}")


def lock_rows(out: Pipelines, plan: LockRows, needed: Needed, consume: Consume) -> None:
    source = out.source
    writers = [table_writer(out.catalog, target.table) for target in plan.targets]

    def each() -> None:
        for target, writer in zip(plan.targets, writers, strict=True):
            how = source.bind(target.mode), source.bind(target.wait)
            locked = out.call(writer.lock_row, "run", out.scalars.row(target.key), *how)
            source.line(f"if not {locked}: continue")
        consume()

    for writer in writers:
        source.line(out.call(writer.open, "run"))
    out.produce(plan.source, needed | free_in(plan.expressions), each)
