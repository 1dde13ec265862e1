"""The plan node that changes rows."""

from __future__ import annotations

from typing import Literal, TypeAlias

from splicepy.catalog.objects import Table, View
from splicepy.planner.cached import cached
from splicepy.planner.expressions import Expr, Var, free_in
from splicepy.planner.plans import Part, Unary

Event: TypeAlias = Literal["insert", "update", "delete"]


class ViewCheck(Part, frozen=True):
    """WITH CHECK OPTION: what a written row must satisfy, to be seen through the view."""

    view_name: str
    condition: Expr


class Action(Part, frozen=True):
    """A WHEN clause of MERGE, or ON CONFLICT DO UPDATE. With no event it does nothing."""

    event: Event | None
    condition: Expr
    new: tuple[Expr, ...] | None = None
    assigned: frozenset[int] = frozenset()
    # Values that several of `new` read, computed once the condition holds.
    shared: tuple[Var, ...] = ()
    shared_values: tuple[Expr, ...] = ()


class Modify(Unary, frozen=True):
    """Inserts (only `new`), updates (both) or deletes (only `old`) a row for each input row.

    Both are whole stored rows, with NULL for generated columns. An insert leaves the hidden row id
    out. An input row goes on only if a change was made for it. The rows of a view go to its
    INSTEAD OF triggers.

    MERGE has `actions` in place of `new`: the first whose condition holds is taken.
    ON CONFLICT is an insert with `arbiters`, and with one action for DO UPDATE.
    """

    writes = True
    expression_fields = ("old", "new", "actions", "checks")
    table: Table | View
    old: tuple[Expr, ...] | None
    new: tuple[Expr, ...] | None
    assigned: frozenset[int] = frozenset()  # The columns that an update sets.
    may_repeat: bool = False  # A join may bring one row several times; only the first counts.
    written: tuple[Var, ...] = ()  # Defines the new row as it was stored, less the row id.
    checks: tuple[ViewCheck, ...] = ()  # They read `written`.
    actions: tuple[Action, ...] = ()
    arbiters: frozenset[int | None] | None = None  # Ids of indexes; None is the primary key.
    existing: tuple[Var, ...] = ()  # For DO UPDATE, defines the stored row that is in the way,
    excluded: tuple[Var, ...] = ()  # and the one that was proposed.

    def output_columns(self) -> tuple[Var, ...]:
        return self.source.outputs + self.written

    @cached
    def free(self) -> frozenset[Var]:
        own = self.existing, self.excluded, *(action.shared for action in self.actions)
        return (free_in(self.expressions) | self.source.free).difference(self.output_set, *own)

    @property
    def event(self) -> Event | None:
        """None for MERGE."""
        if self.old is None:
            return "insert"
        return None if self.actions else "delete" if self.new is None else "update"

    @property
    def verb(self) -> str:
        return (self.event or "merge").upper()

    @property
    def is_plain(self) -> bool:
        """Whether it only writes the rows it is given, without looking at the table."""
        return self.arbiters is None and not (self.actions or self.checks or self.table.triggers)

    def describe(self) -> str:
        title = f"{self.verb.title()} on {self.table.name}"
        if self.arbiters is None:
            return title
        return f"{title}, on conflict do {'update' if self.actions else 'nothing'}"
