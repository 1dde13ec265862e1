"""Code for the operators that pass on, reorder or drop the rows of one input."""

from __future__ import annotations

from splicepy.executor.codegen.pipelines import Consume, Needed, Pipelines
from splicepy.executor.codegen.source import column, pack
from splicepy.executor.runtime.grouping import distinct_rows, first_of_each
from splicepy.executor.runtime.sorting import key_encoder, sort_rows
from splicepy.executor.runtime.subqueries import limit_rows, limit_with_ties
from splicepy.planner.expressions import free_in, in_order
from splicepy.planner.plans import Distinct, Filter, Limit, Output, Plan, Project, Sort


def passed_on(plan: Plan, needed: Needed) -> list[str]:
    """The names of the plan's columns that are needed above it."""
    return [column(var) for var in in_order(needed & plan.output_set)]


def output(out: Pipelines, plan: Output, needed: Needed, consume: Consume) -> None:
    out.produce(plan.source, needed | free_in(plan.values), consume)


def filter_rows(out: Pipelines, plan: Filter, needed: Needed, consume: Consume) -> None:
    def each() -> None:
        out.require(plan.conditions)
        consume()

    out.produce(plan.source, needed | free_in(plan.conditions), each)


def project(out: Pipelines, plan: Project, needed: Needed, consume: Consume) -> None:
    def each() -> None:
        for var, value in plan.definitions.items():
            code = out.scalars.value(value)
            out.source.line(f"{column(var)} = {code.text}")
            if not code.nullable:
                out.scalars.never_null.add(var)
        consume()

    out.produce(plan.source, needed | free_in(plan.values), each)


def sort(out: Pipelines, plan: Sort, needed: Needed, consume: Consume) -> None:
    names, values = passed_on(plan, needed), [key.value for key in plan.keys]
    rows = out.stream(
        plan.source,
        needed & plan.output_set | free_in(values),
        lambda: pack([out.call(key_encoder(plan.keys), out.scalars.row(values)), *names]),
    )
    out.loop(
        pack(["_", *names]), out.call(sort_rows, "host", rows, out.scalars.row(plan.keep)), consume
    )


def distinct(out: Pipelines, plan: Distinct, needed: Needed, consume: Consume) -> None:
    names = passed_on(plan, needed)
    rows = out.stream(
        plan.source,
        needed & plan.output_set | free_in(plan.keys),
        lambda: pack([out.scalars.group_key(plan.keys), *names]),
    )
    kept = (
        out.call(first_of_each, rows) if plan.presorted else out.call(distinct_rows, "host", rows)
    )
    out.loop(pack(["_", *names]), kept, consume)


def limit(out: Pipelines, plan: Limit, needed: Needed, consume: Consume) -> None:
    row = pack(passed_on(plan, needed))
    rows = out.stream(
        plan.source,
        needed & plan.output_set | free_in(plan.ties),
        lambda: pack([out.scalars.group_key(plan.ties), row]) if plan.ties else row,
    )
    counts = (
        "None" if count is None else out.scalars.text(count) for count in (plan.take, plan.skip)
    )
    out.loop(row, out.call(limit_with_ties if plan.ties else limit_rows, rows, *counts), consume)
