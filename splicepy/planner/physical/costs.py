"""The cost model. One unit is about a microsecond of the row engine on the embedded store."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from math import log2

from msgspec import Struct
from msgspec.structs import replace

from splicepy.planner.expressions import Expr, Var
from splicepy.planner.plans import Plan, SortKey

RANGE_SEEK = 9.0
POINT_READ = 4.0
SCAN_ROW = 0.5
ROUND_TRIP = 20.0  # On HBase, where it takes about as long as scanning forty rows.
DECODE_COLUMN = 0.05
ROW = 0.05
EVALUATE = 0.08
SUBQUERY = 30.0
HASH_SETUP = 3.0
HASH_BUILD_ROW = 0.5
HASH_PROBE_ROW = 0.25
MERGE_ROW = 0.3
GROUP_ROW = 0.3
EXTERNAL_SETUP = 5000.0  # Connecting, or listing files.
ROUNDS = 10.0  # Of a recursion.
DISABLED = 1e12  # Added to a method that a setting turns off, which stays as a last resort.


class Methods(Struct, frozen=True):
    """Which methods the planner may choose freely: the enable_* settings."""

    rewrites: bool = True
    seqscan: bool = True
    indexscan: bool = True
    hashjoin: bool = True
    mergejoin: bool = True
    nestloop: bool = True
    aggregates: bool = True  # Continuous ones.


class Ordering(Struct, frozen=True):
    value: Expr
    descending: bool
    nulls_first: bool | None  # None when the value is never NULL.


class Choice(Struct, frozen=True):
    """A physical plan, with what is known or guessed about running it once."""

    plan: Plan
    rows: float
    cost: float
    order: tuple[Ordering, ...] = ()
    fixed: frozenset[Expr] = frozenset()  # Values that are the same in every row.
    seeks: frozenset[Var] = frozenset()  # Outer columns that narrow its key ranges.
    inputs: tuple[Choice, ...] = ()

    def under(self, plan: Plan, rows: float, added_cost: float) -> Choice:
        """The choice of `plan`, which reads this one and keeps its order."""
        cost = self.cost + added_cost
        return replace(self, plan=plan, rows=max(rows, 1.0), cost=cost, inputs=(self,))

    def reading(self, *inputs: Choice) -> Choice:
        return replace(self, inputs=inputs, seeks=frozenset().union(*(i.seeks for i in inputs)))

    def is_ordered_by(self, keys: Sequence[SortKey]) -> bool:
        wanted = [key for key in keys if key.value not in self.fixed]
        given = [entry for entry in self.order if entry.value not in self.fixed]
        return len(wanted) <= len(given) and all(
            (entry.value, entry.descending) == (key.value, key.descending)
            and entry.nulls_first in (None, key.nulls_first)
            for key, entry in zip(wanted, given, strict=False)
        )


def cheapest(choices: Iterable[Choice]) -> Choice:
    return min(choices, key=lambda choice: choice.cost)


def evaluation_cost(values: Iterable[Expr]) -> float:
    return sum(SUBQUERY if value.runs_subquery else EVALUATE for value in values)


def sort_cost(rows: float) -> float:
    return 5.0 + rows * (0.5 + 0.04 * log2(rows + 1))


def penalty(enabled: bool) -> float:
    return 0.0 if enabled else DISABLED
