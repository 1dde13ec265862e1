"""Finding the row that an INSERT ... ON CONFLICT meets.

The search ends in one of two ways. Either a row has the values, and is locked if it is to be
updated; or the values are locked and no commit has them, so the insert that follows cannot fail on
them. A row that the snapshot does not show as it now is cannot be acted on: READ COMMITTED starts
the statement again (DO NOTHING needs no more than to know of it), and other levels fail with 40001.

A row is locked before its index entries, as by every other writer, so as not to deadlock with them.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator

from msgspec import Struct

from splicepy.errors import SqlState
from splicepy.executor.run import Run
from splicepy.executor.write.row_format import IndexFormat
from splicepy.executor.write.uniqueness import holders
from splicepy.executor.write.writer import TableWriter
from splicepy.txn import Isolation, LockMode, Transaction, View
from splicepy.values.types import Row


class _Probe(Struct, frozen=True):
    """A row's values in one unique key. Its methods give the stored key of the row with them."""

    index: IndexFormat | None
    storage: int
    key: bytes
    has_null: bool = False  # Then entries only start with the key.

    def holder(self, view: View) -> bytes | None:
        if self.index is not None and self.has_null:
            return next(iter(holders(view, self.index, self.key, 1)), None)
        return self._row_key(view.get(self.storage, self.key))

    def claim(self, transaction: Transaction, mode: LockMode) -> bytes | None:
        stored = transaction.lock_latest(self.storage, self.key, mode)
        return self.holder(transaction.latest()) if self.has_null else self._row_key(stored)

    def _row_key(self, stored: bytes | None) -> bytes | None:
        if stored is None:
            return None
        return self.key if self.index is None else self.index.stored_row_key(self.key, stored)


class Arbiters:
    def __init__(self, writer: TableWriter, index_ids: Collection[int | None]) -> None:
        """None among the ids stands for the primary key."""
        self._format, self._storage = writer.format, writer.table.storage_id
        self._has_primary_key = None in index_ids
        self._indexes = [each for each in writer.format.indexes if each.index.id in index_ids]

    def is_taken(self, run: Run, row: Row) -> bool:
        """For DO NOTHING, which waits for those who remove the row, but leaves it unlocked."""
        transaction, probes = run.transaction, list(self._probes(run, row))
        may_see_newer = transaction.isolation is Isolation.READ_COMMITTED
        view = transaction.current()
        for probe in probes:
            if (holder := probe.holder(view)) is None:
                continue
            before = transaction.savepoint()
            try:
                if may_see_newer:
                    holder = probe.claim(transaction, LockMode.KEY_SHARE)
                else:
                    transaction.lock(self._storage, holder, LockMode.KEY_SHARE)
            finally:
                if transaction.active:
                    transaction.rollback_to(before)
            if holder is not None:
                return True
        holder = self._claim(transaction, probes)
        if holder is not None and not may_see_newer:
            transaction.lock(self._storage, holder, LockMode.KEY_SHARE)
        return holder is not None

    def row_to_update(self, run: Run, row: Row) -> Row | None:
        transaction, probes = run.transaction, list(self._probes(run, row))
        view = transaction.current()
        seen = (holder for probe in probes if (holder := probe.holder(view)) is not None)
        holder = next(seen, None)
        if holder is None and (holder := self._claim(transaction, probes)) is None:
            return None
        transaction.lock(self._storage, holder, LockMode.NO_KEY_UPDATE)
        if transaction.own_write(self._storage, holder):
            raise SqlState.CARDINALITY_VIOLATION.error(
                "ON CONFLICT DO UPDATE command cannot affect row a second time",
                hint="Ensure that no rows proposed for insertion within the same command"
                " have duplicate constrained values.",
            )
        stored = view.get(self._storage, holder)
        assert stored is not None  # The lock proves that the snapshot has its newest version.
        return self._format.read(holder, stored)

    @staticmethod
    def _claim(transaction: Transaction, probes: list[_Probe]) -> bytes | None:
        for probe in probes:
            if (holder := probe.claim(transaction, LockMode.UPDATE)) is not None:
                return holder
        return None

    def _probes(self, run: Run, row: Row) -> Iterator[_Probe]:
        if self._has_primary_key:
            yield _Probe(None, self._storage, self._format.codec.key(row))
        for index in self._indexes:
            if index.index.deferrable:
                raise SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE.error(
                    "ON CONFLICT does not support deferrable unique constraints as arbiters",
                    constraint=index.index.name,
                )
            if (entry := index.entry(run.host, row)) is None:
                continue
            values = index.key_values(*entry)
            if all(value is not None for value in values):
                yield _Probe(index, index.storage_id, entry[0])
            elif not index.index.nulls_distinct:
                yield _Probe(index, index.storage_id, index.codec.prefix(values), has_null=True)
