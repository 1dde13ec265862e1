"""Code for joins. Each method finds a left row's candidates; `_pair` does the rest."""

from __future__ import annotations

from itertools import chain, count

from splicepy.executor.codegen.pipelines import Consume, Needed, Pipelines
from splicepy.executor.codegen.source import pack
from splicepy.executor.codegen.transforms import passed_on
from splicepy.executor.runtime.joining import hash_tables, kept_hash_tables, merge_matches
from splicepy.executor.runtime.reading import TableReader
from splicepy.executor.runtime.reading_ahead import read_ahead
from splicepy.executor.runtime.spool import materialize
from splicepy.planner.expressions import all_of, free_in
from splicepy.planner.physical.operators import (
    HashJoin,
    KeyedJoin,
    MergeJoin,
    NestedLoop,
    TableAccess,
)
from splicepy.planner.plans import Filter, Join, Project


def nested_loop(out: Pipelines, plan: NestedLoop, needed: Needed, consume: Consume) -> None:
    source = out.source
    needed |= free_in(plan.conditions)
    right = passed_on(plan.right, needed)
    held = source.fresh("t")

    def each() -> None:
        rows = out.stream(plan.right, needed & plan.right.output_set, lambda: pack(right))
        if not plan.is_lateral:
            source.line(f"if {held} is None: {held} = {out.call(materialize, 'host', rows)}")
        source.line(f"{source.hoist('host.control.check')}()")
        _pair(out, plan, right, rows if plan.is_lateral else held, consume)

    source.line(f"{held} = None")
    needed_left = needed | plan.right.free
    lookup = _batchable_lookup(plan) if out.is_store_remote else None
    if lookup is None or (key := lookup.only_key) is None:
        out.produce_for_loop(plan.left, needed_left, each)
        return
    left = passed_on(plan.left, needed_left)
    reads = needed_left & plan.left.output_set | free_in(key)
    rows = out.stream(plan.left, reads, lambda: pack([out.scalars.row(key), *left]))
    reader = source.bind(TableReader(lookup.table, (), lookup.index))
    out.loop(pack(["_", *left]), out.call(read_ahead, "run.view", reader, rows), each)


def _batchable_lookup(plan: NestedLoop) -> TableAccess | None:
    """The lookup that each left row is sure to make, if making it early changes nothing."""
    lookup = plan.right
    while isinstance(lookup, Filter | Project):
        lookup = lookup.source
    if not isinstance(lookup, TableAccess) or lookup.guards or lookup.as_of is not None:
        return None
    is_plain = not (plan.is_volatile or any(lookup.subqueries()))
    return lookup if plan.is_lateral and is_plain else None


def _keyed_inputs(
    out: Pipelines, plan: KeyedJoin, needed: Needed
) -> tuple[list[str], list[str], str, str]:
    """The columns of each side, then streams of (key, *left) and (key, right)."""
    needed |= free_in(plan.conditions)
    left, right = passed_on(plan.left, needed), passed_on(plan.right, needed)
    right_row = pack(right)
    if plan.kind == "full":  # It numbers the right rows, to remember which have matched.
        right_row = pack([f"next({out.source.hoist(out.call(count))})", *right])
    left_rows = out.stream(
        plan.left,
        needed & plan.left.output_set | free_in(plan.left_keys),
        lambda: pack([out.scalars.join_key(plan.left_keys), *left]),
    )
    right_rows = out.stream(
        plan.right,
        needed & plan.right.output_set | free_in(plan.right_keys),
        lambda: pack([out.scalars.join_key(plan.right_keys), right_row]),
    )
    return left, right, left_rows, right_rows


def merge_join(out: Pipelines, plan: MergeJoin, needed: Needed, consume: Consume) -> None:
    left, right, left_rows, right_rows = _keyed_inputs(out, plan, needed)
    matches = out.source.fresh("t")
    pairs = out.call(merge_matches, "host", left_rows, right_rows)
    with out.source.block(f"for {pack(['_', *left])}, {matches} in {pairs}"):
        out.source.line(f"{out.source.hoist('host.control.check')}()")
        _pair(out, plan, right, matches, consume)


def hash_join(out: Pipelines, plan: HashJoin, needed: Needed, consume: Consume) -> None:
    source = out.source
    left, right, left_rows, right_rows = _keyed_inputs(out, plan, needed)
    tables = out.call(hash_tables, "host", right_rows, left_rows)
    if plan.keeps_table:
        tables = out.call(kept_hash_tables, "host", right_rows, left_rows, out.once("[]"))
    if plan.kind == "full":
        rows = source.helper(plan.free, lambda: _full_join(out, plan, left, right, tables))
        out.scalars.never_null -= plan.output_set
        out.loop(pack(left + right), rows, consume)
        return
    table, probe, key, matches = (source.fresh("t") for _ in range(4))
    with source.block(f"for {table}, {probe} in {tables}"):
        source.line(f"{table}.pop(None, None)")
        if plan.kind in ("inner", "semi"):
            source.line(f"if not {table}: continue")
        with source.block(f"for {pack([key, *left])} in {probe}"):
            source.line(f"{matches} = {table}.get({key}, ())")
            source.line(f"if len({matches}) > 64: host.control.check()")
            _pair(out, plan, right, matches, consume)


def _pair(out: Pipelines, plan: Join, right: list[str], candidates: str, consume: Consume) -> None:
    source, found = out.source, out.source.fresh("t")
    if plan.kind == "inner":
        with source.block(f"for {pack(right)} in {candidates}"):
            out.require(plan.conditions)
            consume()
        return
    source.line(f"{found} = False")
    if plan.kind != "left":
        with source.block(f"for {pack(right)} in {candidates}"):
            out.require(plan.conditions)
            source.line(f"{found} = True")
            source.line("break")
        source.line(f"if {found} is {plan.kind == 'anti'}: continue")
        consume()
        return
    # A closing None stands for the padded row, so that the parent's code is written only once.
    row = source.fresh("t")
    with source.block(f"for {row} in {out.call(chain, candidates, '(None,)')}"):
        with source.block(f"if {row} is not None"):
            source.line(f"{pack(right)} = {row}")
            out.require(plan.conditions)
            source.line(f"{found} = True")
        source.line(f"elif {found}: break")
        source.line(f"else: {' = '.join([*right, '_'])} = None")
        out.scalars.never_null -= plan.right.output_set
        consume()


def _full_join(
    out: Pipelines, plan: HashJoin, left: list[str], right: list[str], tables: str
) -> None:
    source = out.source
    with source.block(f"for table, probe in {tables}"):
        source.line("matched = set()")
        with source.block(f"for {pack(['key', *left])} in probe"):
            source.line("host.control.check()")
            source.line("found = False")
            numbered = pack(["number", *right])
            with source.block(f"for {numbered} in () if key is None else table.get(key, ())"):
                out.require([all_of(plan.conditions)])
                source.line("found = True")
                source.line("matched.add(number)")
                source.line(f"yield {pack(left + right)}")
            source.line(f"if not found: yield {pack(left + ['None'] * len(right))}")
        with source.block(f"for {numbered} in {out.call(chain.from_iterable, 'table.values()')}"):
            source.line(f"if number not in matched: yield {pack(['None'] * len(left) + right)}")
