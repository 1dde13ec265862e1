"""Statements that have been given their arguments, and how long they last."""

from __future__ import annotations

from weakref import ref

from splicepy.errors import unsupported
from splicepy.server.wire.rows import Formats, row_writer
from splicepy.session.conversation import require_same_columns
from splicepy.session.preparing import Typed
from splicepy.session.results import Columns, Result
from splicepy.session.statement_cache import Request
from splicepy.sql.syntax.commands import CloseCursor, Discard, EndTransaction, Fetch, Statement


class Portal:
    __slots__ = (
        "__weakref__",
        "arguments",
        "columns",
        "command",
        "formats",
        "request",
        "result",
        "writer",
    )

    def __init__(
        self,
        request: Request | None,
        arguments: Typed,
        columns: Columns | None,
        formats: Formats,
        command: str | None = None,
    ) -> None:
        """`command` replaces the result's own in its tag."""
        self.request, self.arguments, self.command = request, arguments, command
        self.columns, self.formats = columns, formats
        self.writer = row_writer(columns, formats) if columns else None
        self.result: Result | None = None  # Once it has run. Its `rows` are those not yet sent.

    def expect(self, found: Columns) -> None:
        """The schema may have changed since the client was told the columns."""
        promised = self.columns
        if promised is None or found.types != promised.types or found.names != promised.names:
            require_same_columns(promised, found)
            self.writer = row_writer(found, self.formats)  # An enum has other labels now.


class Portals(dict[str, Portal]):
    """By name. Dropping one releases the rest of its result."""

    def obey(self, command: Statement) -> Result | None:
        """Do a command's part that concerns portals. Give a result if that was all of it."""
        match command:
            # Before a commit, which would compute their remaining rows.
            case EndTransaction() | CloseCursor(name=None) | Discard(target="all"):
                self.clear()
            case CloseCursor(name=str(name)) if name in self:
                del self[name]
                return Result("CLOSE CURSOR")
            case Fetch() if command.cursor in self:
                raise unsupported("FETCH or MOVE on a portal that Bind made")
        return None


class Expiry:
    """Attached to a transaction, it drops a portal when that rolls back to before it."""

    def __init__(self, portals: Portals, name: str) -> None:
        self._portals, self._name, self._portal = portals, name, ref(portals[name])

    def prepare_commit(self) -> None:
        pass

    def end(self, committed: bool) -> None:
        if self._portals.get(self._name) is self._portal():
            self._portals.pop(self._name, None)

    def restart(self) -> None:
        pass
