"""The nodes that mark where a plan is cut into fragments.

Below a Gather, the plan runs once for each piece of its input, and the Gather gives the pieces'
rows in order. The pieces are the key ranges of one RegionScan, or the partitions of one join
whose inputs are both Repartitions.
"""

from __future__ import annotations

from splicepy.planner.expressions import Expr
from splicepy.planner.physical.operators import TableAccess
from splicepy.planner.plans import Aggregate, Source, Unary


class Gather(Unary, frozen=True):
    pass


class RegionScan(TableAccess, frozen=True):
    """The caller computes its key ranges, and each fragment reads those of one region."""


class Broadcast(Unary, frozen=True):
    """The caller computes `source` once, and every fragment gets all of its rows."""


class Repartition(Unary, frozen=True):
    """`source` runs as fragments of its own, and its rows are dealt out by their keys."""

    expression_fields = ("keys",)
    keys: tuple[Expr, ...]
    partitions: int


class Received(Source, frozen=True):
    """What a fragment has in place of a Broadcast or a Repartition."""

    slot: int


class FirstRows(Unary, frozen=True):
    """As many rows as a LIMIT and its OFFSET add up to."""

    expression_fields = ("counts",)
    counts: tuple[Expr, ...]


class PartialAggregate(Aggregate, frozen=True):
    """Gives each call's state instead of its result."""


class FinalAggregate(Aggregate, frozen=True):
    """Its calls fold the states that a PartialAggregate gave."""
