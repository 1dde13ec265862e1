"""What a statement gives back."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from splicepy.values.types import Row, SqlType, Value

if TYPE_CHECKING:
    from splicepy.executor.run import Run
    from splicepy.session.statement_cache import Prepared


class Columns:
    """A result's heading, shared by all runs of one plan."""

    __slots__ = ("derived", "names", "origins", "types")

    def __init__(self, names: tuple[str, ...], types: tuple[SqlType, ...]) -> None:
        self.names, self.types = names, types
        # If known, each one's table and column by id, with zeros for a computed one.
        self.origins: tuple[tuple[int, int], ...] = ()
        self.derived: Any = None  # A client interface may keep here what it makes of the heading.


class Result:
    """`rows` holds the first rows. While `rest` is set, `Session.fetch` gives further ones."""

    __slots__ = (
        "__weakref__",
        "columns",
        "command",
        "fetched",
        "origin",
        "rest",
        "row_count",
        "rows",
    )

    def __init__(
        self,
        command: str,
        row_count: int = -1,
        columns: Columns | None = None,
        rows: list[Row] | None = None,
    ) -> None:
        self.command = command
        self.row_count = row_count  # -1 if it has no meaning, or is not known yet.
        self.columns = columns  # None if the statement gives no rows.
        self.rows = rows or []
        self.rest: Iterator[Row] | None = None
        self.origin: tuple[Prepared, Sequence[Value], Run] | None = None  # While it streams.
        self.fetched = 0  # While `rest` is set, the rows given so far.

    @property
    def tag(self) -> str:
        """The command tag, as PostgreSQL spells it."""
        if self.row_count < 0:
            return self.command
        return f"{self.command}{' 0' if self.command == 'INSERT' else ''} {self.row_count}"
