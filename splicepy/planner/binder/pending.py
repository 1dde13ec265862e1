"""What binding a query's expressions leaves for the query to compute beneath them.

Each such call binds as a Var, and the query later adds the node that defines that Var.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import Struct

from splicepy.planner.expressions import Expr, Var
from splicepy.planner.plans import SortKey, TableCall, WindowCall

if TYPE_CHECKING:
    from splicepy.sql.syntax import queries as syntax


class Windowing(Struct, frozen=True):
    """How a window divides and orders the rows."""

    partition: tuple[Expr, ...]
    order: tuple[SortKey, ...]


class Pending(Struct):
    groupings: dict[Var, tuple[Expr, ...]] = {}  # The arguments of each GROUPING().
    named_windows: dict[str, tuple[Windowing, syntax.Frame | None]] = {}
    windows: dict[Var, tuple[Windowing, WindowCall]] = {}
    expansions: dict[Var, TableCall] = {}  # Set-returning calls, inner ones first.
    expanding_calls: set[int] = set()  # The id() of their syntax.
