"""The node that marks where the columnar engine takes over, and one that only it runs."""

from __future__ import annotations

from collections.abc import Mapping

from splicepy.planner.cached import cached
from splicepy.planner.expressions import Expr, Var
from splicepy.planner.physical.operators import HashJoin, TableAccess
from splicepy.planner.plans import Plan, Unary


class Columnar(Unary, frozen=True):
    """`query` is DuckDB's plan, and `source` the row engine's for the same rows.

    `query` reads `given` as outer columns. The row engine computes their `values` first.
    """

    expression_fields = ("values",)
    query: Plan
    given: tuple[Var, ...]
    values: tuple[Expr, ...]
    rows: Mapping[Plan, float]  # Estimated, for each node of `query`.
    # The most rows that are worth reading from the store, rather than running `source`.
    cold_rows: float

    @cached
    def accesses(self) -> list[TableAccess]:
        """Those of stored tables."""
        return [node for node in self.query.walk() if type(node) is TableAccess]


class RightHashJoin(HashJoin, frozen=True):
    """A semi or anti join that builds its table from `left`, and finds every match of each row."""
