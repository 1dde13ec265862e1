"""What changes to tables add to a query's input, and take from it.

Invariant: for any plan, its rows over the new tables are its rows over the old ones, plus those
of its positive terms, less those of its negative ones. A term may pair a new row with an old one
that it never met; another term then takes that pair away.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from msgspec.structs import replace

from splicepy.aggregates.changes import Source, Term
from splicepy.planner import plans as p
from splicepy.planner.expressions import Expr, Var, constant, free_in, in_order, substitute
from splicepy.planner.plans import Plan
from splicepy.values.types import INTEGER


class Deltas:
    def __init__(self, sources: Mapping[int, Source]) -> None:
        """`sources` are by table id."""
        self._sources = sources

    def new(self, plan: Plan) -> Plan:
        if isinstance(plan, p.Scan):
            return self._sources[plan.table.id].new(plan)
        return plan.map_inputs(self.new)

    def old(self, plan: Plan) -> Plan:
        if isinstance(plan, p.Scan):
            return self._sources[plan.table.id].old(plan)
        return plan.map_inputs(self.old)

    def terms(self, plan: Plan) -> list[Term]:
        match plan:
            case p.Scan():
                return self._sources[plan.table.id].terms(plan)
            case p.Unary():
                return _within(self.terms(plan.source), lambda part: replace(plan, source=part))
            case p.SetOperation():
                return [
                    (sign, replace(plan, branches=(replace(branch, plan=part),)))
                    for branch in plan.branches
                    for sign, part in self.terms(branch.plan)
                ]
            case p.Join():
                before = replace(plan, right=self.old(plan.right))
                left = _within(self.terms(plan.left), lambda part: replace(before, left=part))
                return left + self._from_the_right(plan)
        return []

    def _from_the_right(self, join: p.Join) -> list[Term]:
        terms, left = self.terms(join.right), self.new(join.left)
        if join.kind == "inner" or not terms:
            return _within(terms, lambda part: replace(join, left=left, right=part))
        # A left row's outcome depends on all of its matches, so it is joined again whole.
        read = in_order(free_in(join.conditions) & join.right.output_set)
        copies = {var: Var(var.name, type=var.type) for var in read}
        changed = _union(tuple(copies.values()), [p.Branch(part, read) for _, part in terms])
        conditions = tuple(substitute(each, copies) for each in join.conditions)
        touched = p.Join("semi", left, changed, conditions)
        sides = (1, self.new(join.right)), (-1, self.old(join.right))
        return [(sign, replace(join, left=touched, right=side)) for sign, side in sides]


def signed_rows(terms: Sequence[Term], columns: Sequence[Var], sign: Var) -> Plan:
    """All the terms' rows, with these of their columns, and 1 or -1."""
    branches = [p.Branch(plan, (*columns, constant(each, INTEGER))) for each, plan in terms]
    return _union((*columns, sign), branches)


def _within(terms: list[Term], parent: Callable[[Plan], Plan]) -> list[Term]:
    return [(sign, parent(part)) for sign, part in terms]


def _union(columns: tuple[Var, ...], branches: Sequence[p.Branch]) -> p.SetOperation:
    """Each branch gets columns of its own, since only one node may define a column."""
    apart = []
    for branch in branches:
        names: dict[Var, Expr] = {}
        plan = _renamed(branch.plan, names)
        apart.append(p.Branch(plan, tuple(substitute(each, names) for each in branch.values)))
    return p.SetOperation(columns, "union", True, tuple(apart))


def _renamed(plan: Plan, names: dict[Var, Expr]) -> Plan:
    node = plan.map_inputs(lambda child: _renamed(child, names))
    node = node.map_expressions(lambda each: substitute(each, names))
    if isinstance(node, p.Source | p.Project | p.Expand):
        columns = tuple(Var(var.name, type=var.type) for var in node.columns)
        names.update(zip(node.columns, columns, strict=True))
        return replace(node, columns=columns)
    return node
