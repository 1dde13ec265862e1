"""Code that hands rows to the write path, or locks them."""

from __future__ import annotations

from splicepy.executor.codegen.pipelines import Consume, Needed, Pipelines
from splicepy.executor.write.writer import INSERT_BATCH_ROWS, table_writer
from splicepy.planner.change_plans import Modify
from splicepy.planner.expressions import free_in
from splicepy.planner.plans import LockRows


def modify(out: Pipelines, plan: Modify, needed: Needed, consume: Consume) -> None:
    """Whoever runs the program calls the writer's `open` before it and `close` after."""
    source, writer = out.source, table_writer(out.catalog, plan.table)

    def each() -> None:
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
        source.line("run.row_count += 1")
        consume()

    out.produce(plan.source, needed | free_in(plan.expressions), each)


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
