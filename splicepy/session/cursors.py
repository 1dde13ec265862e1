"""DECLARE, FETCH, MOVE and CLOSE.

A cursor computes its rows as they are asked for, from the view that its DECLARE had. Only one
that is declared SCROLL keeps them. Any other that has to go back first runs its query again.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from time import time
from typing import TYPE_CHECKING

from splicepy.catalog.catalog import Catalog
from splicepy.errors import SqlState
from splicepy.executor.run import Run
from splicepy.executor.runtime.spool import materialize
from splicepy.planner.plans import LockRows
from splicepy.session.preparing import Planning, types_of
from splicepy.session.results import Columns, Result
from splicepy.session.row_history import RowHistory
from splicepy.session.streams import BATCH_ROWS
from splicepy.sql.syntax import commands as syntax
from splicepy.values.types import Row

if TYPE_CHECKING:
    from splicepy.session.session import Session


class Cursor:
    def __init__(
        self,
        session: Session,
        node: syntax.DeclareCursor,
        columns: Columns,
        start: Callable[[], Result],
        may_go_back: bool,
    ) -> None:
        """`start` gives a result with all of the rows in its `rest`."""
        self.name, self.hold, self.binary = node.name, node.hold, node.binary
        self.columns, self.scroll = columns, may_go_back
        self.text, self.created_at = session.host.control.statement, time()
        self._host, self._cursors = session.host, session.host.named.cursors
        self._start: Callable[[], Result] | None = start if may_go_back else None
        self._source: Result | None = start()
        self._history: RowHistory | None = None
        if node.scroll:
            self._history, self._start = RowHistory(self._host), None
        self._computed = 0  # Rows taken from the source.
        self._total: int | None = None  # Once the end has been seen.
        self._place = 0  # The row that it is on, counted from 1. It may be just past either end.
        self._broken = False

    def take(self, count: int | None) -> list[Row]:
        """The next rows; with None, all of them."""
        return list(self.move("forward", count))

    def move(self, direction: str, count: int | None) -> Iterator[Row]:
        """The rows that FETCH gives. The cursor moves as they are read."""
        if self._broken:
            message = f'portal "{self.name}" cannot be run'
            raise SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE.error(message)
        if count == 0 and direction != "absolute":
            return self._go_to(self._place) if self.is_on_row else iter(())
        if direction in ("forward", "backward"):
            is_forward = (direction == "forward") == (count is None or count > 0)
            steps = None if count is None else abs(count)
            return self._forward(steps) if is_forward else self._backward(steps)
        assert count is not None
        if direction == "relative":
            return self._go_to(self._place + count)
        if count < 0:
            _count(self._forward(None))
            return self._go_to(self._place + count)
        return iter(()) if count == self._place == 0 else self._go_to(count)

    @property
    def is_on_row(self) -> bool:
        return self._place > 0 and (self._total is None or self._place <= self._total)

    def close(self) -> None:
        if self._cursors.get(self.name) is self:
            del self._cursors[self.name]
        if self._source is not None:
            self._source.rest = None
        self._source = self._start = self._history = None  # They hold views and files.

    def prepare_commit(self) -> None:
        """One WITH HOLD computes its rows now, so that it needs its snapshot no longer."""
        if not self.hold or self._broken or self._source is None:
            self.close()
        elif self.scroll:
            self._keep_history()
            while self._pull() is not None:
                pass
        else:
            rest, self._source.rest = self._source.rest or (), None
            self._source = _result_of(materialize(self._host, rest))

    def end(self, committed: bool) -> None:
        if not committed:
            self.close()

    def restart(self) -> None:
        self.close()  # The routine that declared it will do so again.

    def _go_to(self, place: int) -> Iterator[Row]:
        if place > self._place:
            _count(self._forward(place - self._place - 1))
            return self._forward(1)
        self._keep_history()
        self._place = max(place - 1, 0)
        return self._forward(1) if place > 0 else iter(())

    def _forward(self, count: int | None) -> Iterator[Row]:
        while count != 0:
            row = self._row(self._place + 1)
            if row is None:
                self._place = self._computed + 1
                return
            self._place += 1
            count = count and count - 1
            yield row

    def _backward(self, count: int | None) -> Iterator[Row]:
        self._keep_history()
        while count != 0 and self._place > 0:
            self._place -= 1
            count = count and count - 1
            if self._place and (row := self._row(self._place)) is not None:
                yield row

    def _row(self, place: int) -> Row | None:
        if self._history is None:
            return self._pull()
        while self._computed < place:
            if self._pull() is None:
                return None
        return self._history[place - 1]

    def _pull(self) -> Row | None:
        if self._total is not None or self._source is None or self._source.rest is None:
            return None
        self._broken = True
        row = next(self._source.rest, None)
        if row is None:
            self._total, self._source.rest = self._computed, None
        else:
            self._computed += 1
            if self._history is not None:
                self._history.append(row)
        self._broken = False
        return row

    def _keep_history(self) -> None:
        if self._history is not None:
            return
        if self._start is None:
            raise SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE.error(
                "cursor can only scan forward",
                hint="Declare it with SCROLL option to enable backward scan.",
            )
        if self._computed:
            self._source, self._computed, self._total = self._start(), 0, None
        self._history, self._start = RowHistory(self._host), None


def run(
    session: Session,
    node: syntax.DeclareCursor | syntax.Fetch | syntax.CloseCursor,
    parameters: Sequence[object],
) -> Result:
    if isinstance(node, syntax.DeclareCursor):
        return _declare(session, node, parameters)
    return _fetch(session, node) if isinstance(node, syntax.Fetch) else _close(session, node)


def _declare(session: Session, node: syntax.DeclareCursor, parameters: Sequence[object]) -> Result:
    if not node.name:
        raise SqlState.INVALID_CURSOR_NAME.error("invalid cursor name: must not be empty")
    if not node.hold and session.is_outside_block:
        message = "DECLARE CURSOR can only be used in transaction blocks"
        raise SqlState.NO_ACTIVE_SQL_TRANSACTION.error(message)
    if node.hold:
        session.host.gate.require_unrestricted("create a cursor WITH HOLD")
    cursor = session.in_statement(lambda *now: _open(session, node, parameters, *now))
    session.named.cursors[node.name] = cursor
    session.open_block().attach(cursor)
    return Result("DECLARE CURSOR")


def _open(
    session: Session,
    node: syntax.DeclareCursor,
    parameters: Sequence[object],
    run: Run,
    catalog: Catalog,
) -> Cursor:
    host, types = session.host, types_of(parameters)
    planning = Planning(node.query, types, parameters, host, catalog, run.view)
    prepared, arguments = planning.compile(), planning.binding.arguments
    locks_rows = any(isinstance(each, LockRows) for each in planning.optimized.plan.walk())
    if prepared.program.writer is not None:
        message = "DECLARE CURSOR must not contain data-modifying statements in WITH"
        raise SqlState.FEATURE_NOT_SUPPORTED.error(message)
    if locks_rows and (node.hold or node.scroll):
        kind = "CURSOR WITH HOLD" if node.hold else "SCROLL CURSOR"
        message = f"DECLARE {kind} ... FOR UPDATE or FOR SHARE is not supported"
        raise SqlState.FEATURE_NOT_SUPPORTED.error(message)
    if node.name in session.named.cursors:
        raise SqlState.DUPLICATE_CURSOR.error(f'cursor "{node.name}" already exists')

    def start() -> Result:
        return session.run_program(prepared, arguments, run, first_rows=0)

    may_go_back = not locks_rows and node.scroll is not False
    if not prepared.holds_output:
        return Cursor(session, node, planning.columns, start, may_go_back)
    rows = materialize(host, start().rest or ())  # Its effects must not happen a second time.
    return Cursor(session, node, planning.columns, lambda: _result_of(rows), may_go_back)


def _fetch(session: Session, node: syntax.Fetch) -> Result:
    cursor = session.named.cursor(node.cursor)
    if node.move and node.count == 0 and node.direction != "absolute":
        return Result("MOVE", int(cursor.is_on_row))
    moving = cursor.move(node.direction, node.count)
    if node.move:
        return Result("MOVE", _count(moving))
    first = list(islice(moving, BATCH_ROWS))
    result = Result("FETCH", len(first), cursor.columns, first)
    # The cursor must have arrived before the next statement, whether or not these are read.
    if len(first) == BATCH_ROWS and (rest := materialize(session.host, moving)):
        result.rest, result.fetched = iter(rest), BATCH_ROWS
        result.row_count += len(rest)
    return result


def _close(session: Session, node: syntax.CloseCursor) -> Result:
    if node.name is None:
        session.named.close_cursors()
        return Result("CLOSE CURSOR ALL")
    session.named.cursor(node.name).close()
    return Result("CLOSE CURSOR")


def _result_of(rows: Iterable[Row]) -> Result:
    result = Result("SELECT")
    result.rest = iter(rows)
    return result


def _count(rows: Iterator[Row]) -> int:
    return sum(1 for _ in rows)
