"""Keeping each table's statistics fresh enough to plan with.

They are gathered when a plan first needs them, and again once half as many rows as they
describe have been written, so the work stays in proportion to the writing. They are
shared by all sessions at once, whatever becomes of the transaction that gathered them.
"""

from __future__ import annotations

from contextlib import suppress

from msgspec.structs import replace

from splicepy.catalog.objects import Table
from splicepy.catalog.statistics import (
    STATISTICS_STORAGE,
    UNKNOWN_TABLE,
    TableStatistics,
    decode_statistics,
    encode_statistics,
    statistics_key,
)
from splicepy.errors import OperationalError
from splicepy.executor.analyze import analyze_table
from splicepy.executor.run import Host
from splicepy.txn import ConflictMode, Control, Isolation, LockMode, TransactionManager, View

_FEWEST_CHANGES = 50
_FEWEST_ROWS_STORED = 1000  # A smaller table is analysed again faster than this is written.


class StatisticsKeeper:
    """Statistics are kept by storage id, so TRUNCATE and rewrites start afresh."""

    def __init__(self, manager: TransactionManager) -> None:
        self._manager = manager
        self._known: dict[int, TableStatistics | None] = {}
        self._room: dict[int, int] = {}  # Rows that may yet be written before they are stale.
        self._outdated: set[int] = set()  # By other processes, which may have gathered anew.
        manager.on_foreign_writes = self._note_foreign_changes
        self.share_changes = manager.note_writes

    def fresh(self, storage_id: int) -> TableStatistics | None:
        known = self.latest(storage_id)
        if self._room[storage_id] <= 0 and storage_id in self._outdated:
            self._outdated.discard(storage_id)
            if (stored := self._stored(storage_id)) and stored.rows != (known and known.rows):
                self._remember(storage_id, known := stored)
        return known if self._room[storage_id] > 0 else None

    def are_current(self, used: dict[int, TableStatistics]) -> bool:
        for storage_id, statistics in used.items():
            if self._known[storage_id] is not statistics or self._room[storage_id] <= 0:
                return False
        return True

    def adopt(self, table: Table, statistics: TableStatistics) -> None:
        before = self.latest(table.storage_id)
        self._remember(table.storage_id, statistics)
        if before and before.rows == statistics.rows:  # It is small and busy, and not growing.
            self._room[table.storage_id] = max(_allowance(statistics), _FEWEST_ROWS_STORED // 2)
        if _is_worth_storing(before) or _is_worth_storing(statistics):
            self._store({table.storage_id: statistics})

    def note_changes(self, storage_id: int, rows: int) -> None:
        """`latest` must have been called for the table."""
        self._room[storage_id] -= rows

    def save_changes(self) -> None:
        """Store how far each table has moved on, for whoever opens the database next."""
        changed = {
            storage_id: replace(known, changes=changes)
            for storage_id, known in self._known.items()
            if known and _is_worth_storing(known)
            if (changes := _allowance(known) - self._room[storage_id]) != known.changes
        }
        if changed:
            self._store(changed)

    def latest(self, storage_id: int) -> TableStatistics | None:
        if storage_id not in self._known:
            self._remember(storage_id, self._stored(storage_id))
        return self._known[storage_id]

    def _stored(self, storage_id: int) -> TableStatistics | None:
        view = self._manager.read_view(Control(0))
        row = view.get(STATISTICS_STORAGE, statistics_key(storage_id))
        return None if row is None else decode_statistics(row)

    def _note_foreign_changes(self, storage_id: int, rows: int) -> None:
        if storage_id in self._known:
            self._room[storage_id] -= rows
            self._outdated.add(storage_id)

    def _remember(self, storage_id: int, statistics: TableStatistics | None) -> None:
        self._room[storage_id] = _allowance(statistics) - statistics.changes if statistics else 0
        self._known[storage_id] = statistics

    def _store(self, rows: dict[int, TableStatistics]) -> None:
        control = Control(0)
        control.synchronous_commit, control.conflict_mode = False, ConflictMode.FAIL
        transaction = self._manager.begin(control, Isolation.READ_COMMITTED)
        try:
            # A rival is storing the same, or the disk is full. Neither should fail a query.
            with suppress(OperationalError):
                for storage_id, statistics in rows.items():
                    transaction.lock_latest(
                        STATISTICS_STORAGE, statistics_key(storage_id), LockMode.UPDATE
                    )
                    transaction.put(
                        STATISTICS_STORAGE,
                        statistics_key(storage_id),
                        encode_statistics(statistics),
                    )
                transaction.commit()
        finally:
            transaction.rollback()


class SessionStatistics:
    """One session's use of the keeper.

    Statistics gathered while a transaction has uncommitted writes show those writes only if it
    gathered them itself. So when it ends the other way, the writes are counted again.
    """

    def __init__(self, keeper: StatisticsKeeper, host: Host | None = None) -> None:
        self._keeper, self._host, self.are_current = keeper, host, keeper.are_current
        self._written: dict[int, int] = {}
        self._before: dict[int, TableStatistics | None] = {}
        self._gathered: dict[int, TableStatistics] = {}

    def of(self, table: Table, view: View) -> TableStatistics:
        return self._keeper.fresh(table.storage_id) or self.gather(table, view)

    def gather(self, table: Table, view: View) -> TableStatistics:
        if table.external is not None:
            return UNKNOWN_TABLE  # Its source is asked when a plan needs to know.
        return self.adopt(table, analyze_table(view, table, self._host))

    def adopt(self, table: Table, statistics: TableStatistics) -> TableStatistics:
        self._keeper.adopt(table, statistics)
        self._gathered[table.storage_id] = statistics
        return statistics

    def note_changes(self, table: Table, rows: int) -> None:
        storage_id = table.storage_id
        if storage_id in self._written:
            self._written[storage_id] += rows
        else:
            self._written[storage_id] = rows
            self._before[storage_id] = self._keeper.latest(storage_id)
        self._keeper.note_changes(storage_id, rows)

    def transaction_ended(self, committed: bool) -> None:
        for storage_id, rows in self._written.items():
            latest = self._keeper.latest(storage_id)
            if latest is not self._before[storage_id]:
                shows_writes = latest is self._gathered.get(storage_id)
                if shows_writes != committed:
                    self._keeper.note_changes(storage_id, rows)
        if committed:
            self._keeper.share_changes(self._written)
        self._written.clear()


def _allowance(statistics: TableStatistics) -> int:
    return max(statistics.rows // 2, _FEWEST_CHANGES)


def _is_worth_storing(statistics: TableStatistics | None) -> bool:
    return statistics is not None and statistics.rows >= _FEWEST_ROWS_STORED
