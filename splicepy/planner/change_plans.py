"""The plan nodes that change rows."""

from __future__ import annotations

from splicepy.catalog.objects import Table
from splicepy.planner.expressions import Expr
from splicepy.planner.plans import Unary


class Modify(Unary, frozen=True):
    """Inserts (only `new`), updates (both) or deletes (only `old`) a row for each input row.

    Both are whole stored rows. An insert leaves the hidden row id out.
    """

    writes = True
    expression_fields = ("old", "new")
    table: Table
    old: tuple[Expr, ...] | None
    new: tuple[Expr, ...] | None
    assigned: frozenset[int] = frozenset()  # The columns that an update sets.
    may_repeat: bool = False  # A join may bring one row several times; only the first counts.

    @property
    def verb(self) -> str:
        return "INSERT" if self.old is None else "DELETE" if self.new is None else "UPDATE"

    def describe(self) -> str:
        return f"{self.verb.title()} on {self.table.name}"
