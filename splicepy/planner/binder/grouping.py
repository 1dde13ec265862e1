"""Grouping a query, and checking that what is computed afterwards reads only the groups.

Grouping sets need no operator of their own. Each row is paired with each set, the keys outside
that set become NULL, and one aggregation groups by the set's number and the keys.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from splicepy.catalog.objects import PRIMARY_KEY
from splicepy.errors import SqlState
from splicepy.planner.binder.matching import counterpart
from splicepy.planner.binder.scope import Scope
from splicepy.planner.expressions import Case, Const, Expr, Not, Subquery, Var, constant, in_order
from splicepy.planner.plans import (
    Aggregate,
    AggregateCall,
    Join,
    Plan,
    Values,
    as_columns,
    projected,
)
from splicepy.values.types import BOOLEAN, INTEGER


class Grouper:
    """`restate` every expression that is computed on the groups, then ask for the `plan`."""

    def __init__(self, source: Plan, sets: Sequence[Sequence[Expr]], scope: Scope) -> None:
        keys = list(dict.fromkeys(key for each in sets for key in each))
        self._scope, self._ungrouped = scope, source.output_set
        self._source, columns = as_columns(source, keys)
        self._keys = dict(zip(keys, columns, strict=True))
        self._sets = [frozenset(each) for each in sets]
        self._always = [self._keys[key] for key in frozenset.intersection(*self._sets)]
        self._carried: set[Var] = set()
        self._calls = dict(scope.aggregates)
        self._labels: tuple[Var, ...] = ()
        self._seeds: list[tuple[Expr, ...]] = []
        self._negative_tests = set(scope.binding.negative_tests if len(sets) > 1 else ())
        for var, written in scope.pending.groupings.items():
            arguments = tuple(counterpart(each, keys, scope.binding) for each in written)
            scope.pending.groupings[var] = arguments
            if any(argument not in self._keys for argument in arguments):
                raise SqlState.GROUPING_ERROR.error(
                    "arguments to GROUPING must be grouping expressions"
                    " of the associated query level"
                )
        if len(sets) > 1:
            self._settle_volatile_arguments()
            self._pair_with_sets()

    def _settle_volatile_arguments(self) -> None:
        """Every set must see the same value for a row."""

        def as_column(value: Expr) -> Expr:
            if value.is_volatile:
                self._source, (value,) = as_columns(self._source, [value])
            return value

        self._calls = {var: call.map(as_column) for var, call in self._calls.items()}

    def _pair_with_sets(self) -> None:
        groupings = self._scope.pending.groupings
        self._labels = Var("set", type=INTEGER), *groupings
        flags = {key: Var("grouped") for key, var in self._keys.items() if var not in self._always}
        rows = []
        for number, members in enumerate(self._sets):
            masks = [_mask(arguments, members) for arguments in groupings.values()]
            labels = [constant(value, INTEGER) for value in (number, *masks)]
            rows.append((*labels, *(constant(key in members, BOOLEAN) for key in flags)))
            if not members:
                self._seeds.append((*labels, *(constant(None, key.type) for key in flags)))
        # A left join, so that it is always the few sets that are held in memory.
        paired = Join("left", self._source, Values((*self._labels, *flags.values()), tuple(rows)))
        definitions: dict[Var, Expr] = {}
        for key, flag in flags.items():
            var = self._keys[key]
            self._keys[key] = nulled = Var(var.name, type=var.type)
            definitions[nulled] = Case(
                type=var.type, operands=(flag, var, constant(None, var.type))
            )
        self._source = projected(paired, definitions)

    def restate_result(self, value: Expr) -> Expr:
        """Unlike one inside an expression, a constant that is itself a key may become NULL."""
        if self._labels and value in self._keys:
            return self._keys[value]
        return self.restate(value)

    def restate(self, value: Expr) -> Expr:
        if value.has_subquery or value.is_volatile:
            value = counterpart(value, self._keys, self._scope.binding)
        if value in self._keys and not isinstance(value, Const):
            return self._keys[value]
        if isinstance(value, Not) and value in self._negative_tests:
            # `x IS NOT NULL` reads x, even where `x IS NULL` is a key that its set makes NULL.
            return value.map(lambda test: test.map(self.restate))
        if isinstance(value, Var):
            self._admit(value)
        elif isinstance(value, Subquery):
            outer = {var: self.restate(var) for var in in_order(value.plan.free & self._ungrouped)}
            changed = {old: new for old, new in outer.items() if new is not old}
            value = replace(value, plan=value.plan.substitute(changed))
        return value.map(self.restate)

    def _admit(self, var: Var) -> None:
        if var not in self._ungrouped:
            return
        binding = self._scope.binding
        if not _determined(var, self._always, self._scope):
            raise SqlState.GROUPING_ERROR.error(
                f'column "{var.name}" must appear in the GROUP BY clause'
                " or be used in an aggregate function",
                position=binding.positions.get(id(var)),
            )
        self._carried.add(var)
        binding.uses.add((binding.origins[var][0].table.id, PRIMARY_KEY))

    def plan(self) -> Plan:
        calls = tuple(map(self._restate_direct, self._calls.values()))
        keys, carried = (*self._labels, *self._keys.values()), in_order(self._carried)
        plan = Aggregate(self._source, keys, tuple(self._calls), calls, carried, tuple(self._seeds))
        if self._labels:
            return plan
        return projected(plan, dict.fromkeys(self._scope.pending.groupings, constant(0, INTEGER)))

    def _restate_direct(self, call: AggregateCall) -> AggregateCall:
        return replace(call, direct=tuple(map(self.restate, call.direct)))


def _mask(arguments: Sequence[Expr], members: Collection[Expr]) -> int:
    """The value of GROUPING: a bit for each argument, set if it is not grouped by."""
    return sum(1 << bit for bit, key in enumerate(reversed(arguments)) if key not in members)


def _determined(var: Var, keys: Sequence[Var], scope: Scope) -> bool:
    """Whether the keys include the primary key of the column's table."""
    origins = scope.binding.origins
    if var not in origins:
        return False
    scan = origins[var][0]
    grouped = {origins[key][1] for key in keys if key in origins and origins[key][0] is scan}
    return grouped.issuperset(scan.table.key)
