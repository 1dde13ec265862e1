"""What a running routine holds, and what it asks of its session."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any, Protocol

from msgspec import Struct

from splicepy.catalog.objects import Routine
from splicepy.errors import Error
from splicepy.executor.run import Host
from splicepy.planner.binder.context import Binding
from splicepy.procedures.variables import Names
from splicepy.sql.syntax.commands import Plannable, Statement
from splicepy.values.types import Row, SqlType, Value


class Embedded:
    """A statement in a routine's body. All sessions share it, and the plans made for it."""

    __slots__ = ("is_plannable", "names", "node", "plans")

    def __init__(self, node: Statement, names: Names) -> None:
        self.node, self.names = node, names
        self.is_plannable = isinstance(node, Plannable)
        self.plans: list[Any] = []  # The session's business. Replaced, never changed.


class Outcome(Struct, frozen=True):
    row_type: SqlType | None  # None if the statement gives no rows.
    rows: Iterable[Row]
    row_count: int | None  # The rows changed; None unless it is such a statement.


class Nesting(Protocol):
    """Statements inside a running one. If that fails or starts over, all they did is undone."""

    @property
    def plan_key(self) -> str:
        """Everything besides the catalog that binding depends on."""

    def require_execute(self, routine: Routine) -> None: ...
    def check_names(self, binding: Binding) -> None:
        """Refuse what the user may not name, in an expression or a CALL, which have no plan."""

    def enter(self, relation_id: int | None) -> object:
        """Set the running statement aside. A trigger gives its relation, which is then in use."""

    def leave(self, entered: object) -> None: ...
    def settings_of(self, routine: Routine) -> AbstractContextManager[None]:
        """Its SET clauses, and its owner's rights if it is SECURITY DEFINER."""

    def run(self, statement: Embedded, values: list[Value], is_volatile: bool) -> Outcome:
        """A volatile routine's statement sees the writes so far. Another's sees what the
        running statement does, and may not write."""

    def catch_up(self) -> None:
        """Begin a statement that only calls routines, so that they see the writes so far."""

    def savepoint(self) -> object: ...
    def roll_back_to(self, savepoint: object) -> None: ...
    def hold_cursor(self, name: str) -> None:
        """Let it outlast a commit, as the cursor of a FOR loop does."""

    def end_transaction(self, commit: bool, chain: bool) -> None: ...


class Frame:
    """One call of a routine."""

    __slots__ = (
        "handled",
        "host",
        "is_volatile",
        "may_commit",
        "nesting",
        "output",
        "protected",
        "result",
        "row_count",
        "step",
        "values",
    )

    def __init__(
        self, host: Host, nesting: Nesting, values: list[Value], is_volatile: bool, may_commit: bool
    ) -> None:
        self.host, self.nesting, self.values = host, nesting, values
        self.is_volatile, self.may_commit = is_volatile, may_commit
        self.step = "during function entry"  # As an error's context puts it.
        self.row_count = 0
        self.protected = 0  # Open blocks that have an EXCEPTION clause.
        self.handled: tuple[Error, str] | None = None  # With the context where it was caught.
        self.result: Value = None
        self.output: Any = None  # The rows so far, if it returns a set.


def add_context(error: Error, line: str) -> None:
    """Its position counted within a body, and would mislead about the client's statement."""
    error.position = None
    error.context = f"{error.context}\n{line}" if error.context else line
