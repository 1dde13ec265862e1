"""What binding a query's expressions leaves for the query to compute beneath them.

Each such call binds as a Var, and the query later adds the node that defines that Var.
"""

from __future__ import annotations

from msgspec import Struct

from splicepy.planner.expressions import Expr, Var
from splicepy.planner.plans import Frame, Part, SortKey, WindowCall


class Windowing(Part, frozen=True):
    """How a window divides and orders the rows."""

    partition: tuple[Expr, ...]
    order: tuple[SortKey, ...]


class Pending(Struct):
    groupings: dict[Var, tuple[Expr, ...]] = {}  # The arguments of each GROUPING().
    named_windows: dict[str, tuple[Windowing, Frame | None]] = {}
    windows: dict[Var, tuple[Windowing, WindowCall]] = {}
