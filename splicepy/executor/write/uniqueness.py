"""Uniqueness where entries with equal values do not share a key: in a deferrable constraint's
index, and for the NULLs of a NULLS NOT DISTINCT one.

Such entries start with their values and end in their row's key. A writer locks the values, as if
they were a key, and then counts the entries in the newest commit. Of two transactions that write
one value, the one that gets the lock later therefore sees the other's entry.
"""

from __future__ import annotations

from itertools import islice
from typing import ClassVar

from msgspec import Struct

from splicepy.catalog.objects import Index, Table
from splicepy.errors import DatabaseError
from splicepy.executor.run import Run
from splicepy.executor.write import violations
from splicepy.executor.write.deferred import schedule
from splicepy.executor.write.row_format import IndexFormat
from splicepy.storage.codec import prefix_end
from splicepy.txn import LockMode, View
from splicepy.values.types import Row


def holders(view: View, index: IndexFormat, prefix: bytes, most: int) -> list[bytes]:
    """The stored keys of the first rows whose entries start with these encoded values."""
    batches = view.scan(index.storage_id, prefix, prefix_end(prefix))
    entries = (entry for batch in batches for entry in zip(*batch, strict=True))
    return [index.stored_row_key(*entry) for entry in islice(entries, most)]


class EqualValues(Struct, frozen=True, eq=False):
    """Finds the duplicates of one index. As a task, its items are the values of new entries."""

    only_reads: ClassVar[bool] = True
    table: Table
    index: IndexFormat

    @property
    def table_id(self) -> int:
        return self.table.id

    @property
    def constraint(self) -> Index:
        return self.index.index

    def added(self, run: Run, key: bytes, value: bytes, now: bool = False) -> DatabaseError | None:
        """Check an entry that has been written, or have it checked later."""
        values, index = self.index.key_values(key, value), self.constraint
        has_null = any(each is None for each in values)
        if index.nulls_distinct if has_null else index.unique:
            return None
        if index.deferrable and not now:
            schedule(run, self, values)
            return None
        return self._duplicate(run, values)

    def perform(self, run: Run, items: list[Row]) -> None:
        table = run.host.catalog.objects.get(self.table.id)
        indexes = table.indexes if isinstance(table, Table) else ()
        # A rewrite of the table checks every row again, and a drop leaves nothing to check.
        if any(index.storage_id == self.index.storage_id for index in indexes):
            for values in items:
                if error := self._duplicate(run, values):
                    raise error

    def _duplicate(self, run: Run, values: Row) -> DatabaseError | None:
        transaction, index = run.transaction, self.index
        prefix = index.codec.prefix(values)
        transaction.lock_latest(index.storage_id, prefix, LockMode.UPDATE)
        found = holders(transaction.latest(), index, prefix, 2)
        if len(found) < 2:
            return None
        for row_key in found:  # Another transaction may be about to remove one.
            transaction.lock_latest(self.table.storage_id, row_key, LockMode.KEY_SHARE)
        if len(holders(transaction.latest(), index, prefix, 2)) < 2:
            return None
        return violations.duplicate(run.host, self.table, index.index, values)
