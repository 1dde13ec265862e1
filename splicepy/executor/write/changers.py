"""Changing rows one at a time, with their triggers and generated columns.

Invariant: the old row that reaches the writer is the stored one, since its index entries are
computed from it. A statement reads rows as they were when it began, so where a routine can write
in between, each row is checked last of all, and a changed one fails the statement with 27000.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

from splicepy.catalog.objects import View
from splicepy.errors import DatabaseError, SqlState
from splicepy.executor.run import Run
from splicepy.executor.write.agenda import statement_agenda
from splicepy.executor.write.triggers import Triggers
from splicepy.txn import LockMode
from splicepy.values.routines import Volatility
from splicepy.values.types import Row

if TYPE_CHECKING:
    from splicepy.executor.write.writer import TableWriter


class TableChanger:
    """Makes one kind of change. Its methods give the row as written, or None if it was skipped."""

    def __init__(
        self,
        writer: TableWriter,
        event: str,
        assigned: Collection[int] = (),
        may_repeat: bool = False,
    ) -> None:
        """With `may_repeat`, the statement can come to a row that it has changed already."""
        table = writer.table
        self._writer, self._format, self._event = writer, writer.format, event
        self._storage, self._width = table.storage_id, len(table.columns)
        self._may_repeat = may_repeat
        generated = {column.id: column.generated for column in table.columns if column.generated}
        following = [
            column_id
            for column_id, form in generated.items()
            if any(use == (table.id, column) for use in form.uses for column in assigned)
        ]
        self.triggers = Triggers(table, event, [*assigned, *following])
        self._affected = (
            None if self.triggers.leading else writer.affected_by([*assigned, *generated])
        )
        # Whether statements that write may run between two of its rows.
        self.runs_routines = self.triggers.run_amid_writes or any(
            condition.volatility is Volatility.WRITES for condition in self._format.conditions
        )

    def insert(self, run: Run, row: Row) -> Row | None:
        proposed = self.propose(run, row)
        return None if proposed is None else self.store(run, proposed)

    def propose(self, run: Run, row: Row) -> Row | None:
        """The whole and valid row that an insert would store."""
        chosen = self.triggers.before_row(run, None, row)
        if chosen is None:
            return None
        if self._writer.has_row_ids:
            chosen = (*chosen, self._writer.take_row_ids(run, 1))
        return self.finished(run, chosen)

    def store(self, run: Run, row: Row) -> Row:
        self._writer.insert_valid(run, row)
        self.triggers.after_row(run, None, row[: self._width])
        return row

    def _is_repeat(self, run: Run, row: Row) -> bool:
        """Whether the statement itself has changed this row."""
        key = self._format.codec.key(row)
        if not run.transaction.own_write(self._storage, key):
            return False
        if run.interleaved and (self._storage, key) not in statement_agenda(run).own_rows:
            raise self._changed_by_routine()
        return True

    def change(self, run: Run, old: Row, new: Row | None) -> Row | None:
        """Update a row that the statement has read, or with no `new` delete it."""
        key = self._format.codec.key(old)
        if self._may_repeat and self._is_repeat(run, old):
            return None
        if self.triggers.leading and run.transaction.own_write(self._storage, key):
            raise self._changed_by_routine()
        row = self._decide(run, key, old, new)
        if row is None:
            return None
        if run.interleaved:
            if run.transaction.own_write(self._storage, key):
                raise self._changed_by_routine()
            if self._may_repeat:
                statement_agenda(run).own_rows.add((self._storage, key))
        return self._write(run, old, None if new is None else row)

    def merge(self, run: Run, old: Row, new: Row | None) -> Row | None:
        if self._is_repeat(run, old):
            raise SqlState.CARDINALITY_VIOLATION.error(
                "MERGE command cannot affect row a second time",
                hint="Ensure that not more than one source row matches any one target row.",
            )
        return self.change(run, old, new)

    def cascade(self, run: Run, old: Row, new: Row | None) -> bool:
        """As `change`, for a row that was read with the statement's earlier writes."""
        codec = self._format.codec
        key = codec.key(old)
        row = self._decide(run, key, old, new)
        if row is None:
            return False
        if run.interleaved:
            stored = run.transaction.lock_latest(self._storage, key, LockMode.NO_KEY_UPDATE)
            run.transaction.lock(self._storage, key, LockMode.NO_KEY_UPDATE)
            now = stored and codec.encode(self._format.read(key, stored))
            if now != codec.encode(old):
                raise self._changed_by_routine()
        self._write(run, old, None if new is None else row)
        return True

    def _decide(self, run: Run, key: bytes, old: Row, new: Row | None) -> Row | None:
        """The new row, or the old one for a delete; None if a trigger skips it."""
        if self.triggers.leading:
            mode = LockMode.UPDATE if new is None else LockMode.NO_KEY_UPDATE
            run.transaction.lock(self._storage, key, mode)
            width = self._width
            chosen = self.triggers.before_row(run, old[:width], new and new[:width])
            if chosen is None:
                return None
            new = new and (*chosen, *old[width:])
        elif new is not None:
            run.transaction.lock_soon(self._storage, key, LockMode.NO_KEY_UPDATE)
        return old if new is None else self.finished(run, new)

    def finished(self, run: Run, row: Row) -> Row:
        if self._format.generate is not None:
            row = self._format.generate(run.host, row)
        self._format.validate(run.host, row)
        return row

    def _write(self, run: Run, old: Row, new: Row | None) -> Row:
        if new is None:
            self._writer.delete(run, old)
        else:
            self._writer.update(run, old, new, self._affected, is_valid=True)
        if self.triggers.need_rows:
            self.triggers.after_row(run, old[: self._width], new and new[: self._width])
        return old if new is None else new

    def _changed_by_routine(self) -> DatabaseError:
        return SqlState.TRIGGERED_DATA_CHANGE_VIOLATION.error(
            f"tuple to be {self._event}d was already modified"
            " by an operation triggered by the current command",
            hint="Consider using an AFTER trigger instead of a BEFORE trigger"
            " to propagate changes to other rows.",
        )


class ViewChanger:
    """Hands rows to a view's INSTEAD OF triggers."""

    def __init__(self, view: View, event: str, assigned: Collection[int]) -> None:
        self.triggers = Triggers(view, event, assigned)
        self.runs_routines = True

    def insert(self, run: Run, row: Row) -> Row | None:
        return self.triggers.before_row(run, None, row)

    def change(self, run: Run, old: Row, new: Row | None) -> Row | None:
        return self.triggers.before_row(run, old, new)
