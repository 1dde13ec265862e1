"""Writing a table's rows together with their index entries.

Invariant: whoever changes a row holds its lock, which also covers its entries in non-unique
indexes, since those end in the row's key. An entry of a unique index is keyed by its values
alone and is locked in its own right, so two transactions that want one value conflict.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import partial

from msgspec import Struct

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import Table, View
from splicepy.catalog.rows import CATALOG_STORAGE, object_key
from splicepy.errors import DatabaseError, Error
from splicepy.executor.run import Run
from splicepy.executor.write import violations
from splicepy.executor.write.changers import TableChanger
from splicepy.executor.write.foreign_keys import ReferenceChecks
from splicepy.executor.write.links import Link
from splicepy.executor.write.row_format import EncodedRows, Entries, IndexFormat, RowFormat
from splicepy.executor.write.uniqueness import EqualValues
from splicepy.txn import LockMode, LockWait
from splicepy.values.types import Row

INSERT_BATCH_ROWS = 2000
_FEWEST_BATCHED = 8

Entry = tuple[bytes, bytes]
Locate = Callable[[int], str | None]  # From a row's place in a batch to where it came from.


class Affected(Struct, frozen=True):
    """What an update of certain columns can touch."""

    indexes: list[IndexFormat]
    parents: list[Link]
    children: list[Link]


def table_writer(catalog: Catalog, table: Table) -> TableWriter:
    key = TableWriter, table.id
    if key not in catalog.derived:
        from splicepy.executor.write.datasets import DatasetWriter

        catalog.derived[key] = (DatasetWriter if table.external else TableWriter)(catalog, table)
    writer: TableWriter = catalog.derived[key]
    return writer


def _child_changer(catalog: Catalog, link: Link, event: str) -> TableChanger:
    key = TableChanger, link.child.id, link.key.columns, event
    if key not in catalog.derived:
        writer = table_writer(catalog, link.child)
        catalog.derived[key] = TableChanger(writer, event, link.key.columns)
    changer: TableChanger = catalog.derived[key]
    return changer


def complete_statement(run: Run) -> None:
    """See to the foreign keys, and then to the checks and triggers that waited for the end."""
    run.transaction.await_locks()
    if run.references is not None:
        run.references.finish(run)
        run.references = None
    if run.agenda is not None:
        while run.agenda.appenders:
            run.agenda.appenders.popitem()[1].finish(run)
        run.agenda.perform(run)
        run.agenda = None


class ViewWriter(Struct, frozen=True, eq=False):
    """Opens and closes a statement whose rows go to a view's triggers."""

    table: View

    def open(self, run: Run) -> None:
        run.transaction.lock(CATALOG_STORAGE, object_key(self.table.id), LockMode.KEY_SHARE)

    def close(self, run: Run) -> None:
        complete_statement(run)


class TableWriter:
    """Shared by all sessions; what belongs to one statement is kept in its Run."""

    def __init__(self, catalog: Catalog, table: Table) -> None:
        self.table, self.format = table, RowFormat(catalog, table)
        self._child_changer = partial(_child_changer, catalog)
        self._storage, self._codec = table.storage_id, self.format.codec
        self._definition = object_key(table.id)
        self.has_row_ids = table.primary_key_name is None
        self._scanned = {
            each: EqualValues(table, each)
            for each in self.format.indexes
            if each.index.deferrable or (each.index.unique and not each.index.nulls_distinct)
        }
        children = [Link(child, key, table) for child, key in catalog.referencing(table.id)]
        self._everything = Affected(self.format.indexes, self.format.links, children)

    def affected_by(self, assigned: Collection[int]) -> Affected:
        columns, everything = set(assigned), self._everything
        return Affected(
            [index for index in everything.indexes if columns & index.column_ids],
            [link for link in everything.parents if columns & set(link.key.columns)],
            [link for link in everything.children if columns & set(link.key.parent_columns)],
        )

    def open(self, run: Run) -> None:
        """Hold the table's definition until the transaction ends."""
        run.transaction.lock_soon(CATALOG_STORAGE, self._definition, LockMode.KEY_SHARE)

    def close(self, run: Run) -> None:
        """End the statement's writing."""
        self.complete(run)
        run.host.note_changes(self.table, run.row_count)

    def complete(self, run: Run) -> None:
        """Write the rows that wait, and do what the statement has left for its end."""
        if run.new_rows:
            self.flush(run)
        if run.references is None and run.agenda is None:
            run.transaction.await_locks()
        else:
            complete_statement(run)

    def take_row_ids(self, run: Run, count: int) -> int:
        """The first of `count` consecutive hidden row ids."""
        return run.host.manager.counters.take(self._storage, count)

    def flush(self, run: Run) -> None:
        """Insert `run.new_rows`, which lack their hidden row ids. This fires no trigger."""
        rows = run.new_rows
        if self.has_row_ids:
            first = self.take_row_ids(run, len(rows))
            rows = [(*row, row_id) for row_id, row in enumerate(rows, first)]
        encoded = None
        if len(rows) >= _FEWEST_BATCHED:
            try:
                encoded = self.format.encode(run.host, rows)
            except Error:
                encoded = None  # One by one, the first bad row is the one reported.
        if encoded is None:
            generate = self.format.generate
            for row in rows:
                if generate is not None:
                    row = generate(run.host, row)
                self.format.validate(run.host, row)
                self.insert_valid(run, row)
        else:
            self.insert_encoded(run, encoded)
        run.new_rows.clear()

    def insert_valid(self, run: Run, row: Row) -> None:
        key, value = self._codec.encode(row)
        if self.has_row_ids:
            run.transaction.put(self._storage, key, value)
        elif not run.transaction.insert(self._storage, key, value):
            raise self.duplicate(run, None, key, value)
        for index in self.format.indexes:
            if entry := index.entry(run.host, row):
                self._add_entry(run, index, entry)
        for link in self.format.links:
            self._require_parent(run, link, row, link.referenced_key(run.host, row))

    def insert_encoded(
        self,
        run: Run,
        rows: EncodedRows,
        locate: Locate = lambda _: None,
        parents_are_final: bool = False,
        in_bulk: bool = False,
    ) -> None:
        """The error is the first bad row's. `parents_are_final` promises that the statement
        writes no other table, so a parent missing from one counts at once, not at its end."""
        failures = [self._insert_entries(run, None, rows.table, in_bulk=in_bulk)]
        for index, entries in zip(self.format.indexes, rows.indexes, strict=True):
            failures.append(self._insert_entries(run, index, entries, in_bulk=in_bulk))

        def describe(link: Link, place: int) -> tuple[Row, str | None]:
            reader = self._codec.reader(link.key.columns)
            return reader.read(rows.table.keys[place], rows.table.values[place]), locate(place)

        for link, needed in zip(self.format.links, rows.references, strict=True):
            first_places: dict[bytes, int] = {}
            for place, key in enumerate(needed):
                if key is None or first_places.setdefault(key, place) != place:
                    continue
                need = partial(describe, link, place)
                found = self._checks(run).require_parent(run, link, key, need)
                if not found and parents_are_final and link.parent.id != self.table.id:
                    values, _ = describe(link, place)
                    failures.append((place, link.missing_parent(run.host, values)))
                    break
        if any(failures):
            place, error = min(filter(None, failures), key=lambda failure: failure[0])
            error.context = locate(place)
            raise error

    def fill_index(self, run: Run, index: IndexFormat, rows: Sequence[Row]) -> None:
        """Add stored rows to a new index, while holding the table exclusively."""
        if failure := self._insert_entries(run, index, index.entries(run.host, rows), now=True):
            raise failure[1]

    def catch_up_index(self, run: Run, index: IndexFormat, row: Row) -> None:
        """Add a locked row to an index that is being built, unless its writer already has."""
        entry = index.entry(run.host, row)
        if entry and not (index.index.unique and self._is_ours(run, index, entry)):
            self._add_entry(run, index, entry)

    def _insert_entries(
        self,
        run: Run,
        index: IndexFormat | None,
        entries: Entries,
        now: bool = False,
        in_bulk: bool = False,
    ) -> tuple[int, DatabaseError] | None:
        """Return the first duplicate row's place and its error, if there is one. With `now`, even
        a deferrable constraint is checked at once."""
        storage = index.storage_id if index else self._storage
        keys, values = entries.keys, entries.values
        if not (index.index.unique if index else self.table.primary_key_name):
            run.transaction.put_many(storage, keys, values, in_bulk)
        elif (place := run.transaction.insert_many(storage, keys, values, in_bulk)) >= 0:
            return entries.places[place], self.duplicate(run, index, keys[place], values[place])
        if index is not None and index in self._scanned:
            for place, key, value in zip(entries.places, keys, values, strict=True):
                if found := self._scanned[index].added(run, key, value, now):
                    return place, found
        return None

    def update(
        self, run: Run, old: Row, new: Row, affected: Affected | None, is_valid: bool = False
    ) -> None:
        host, transaction, affected = run.host, run.transaction, affected or self._everything
        old_key = self._codec.key(old)
        transaction.lock_soon(self._storage, old_key, LockMode.NO_KEY_UPDATE)
        if not is_valid:
            self.format.validate(host, new)
        key, value = self._codec.encode(new)
        if key == old_key:
            transaction.put(self._storage, key, value)
        else:
            transaction.lock_soon(self._storage, old_key, LockMode.UPDATE)
            transaction.delete(self._storage, old_key)
            if not transaction.insert(self._storage, key, value):
                raise self.duplicate(run, None, key, value)
        for index in affected.indexes:
            self._move_entry(run, index, old_key, index.entry(host, old), index.entry(host, new))
        for link in affected.parents:
            needed = link.referenced_key(host, new)
            if needed != link.referenced_key(host, old):
                self._require_parent(run, link, new, needed)
        for link in affected.children:
            self._release_parent(run, link, old, link.parent_values(new))

    def delete(self, run: Run, row: Row) -> None:
        key = self._codec.key(row)
        run.transaction.lock_soon(self._storage, key, LockMode.UPDATE)
        run.transaction.delete(self._storage, key)
        for index in self.format.indexes:
            if entry := index.entry(run.host, row):
                self._remove_entry(run, index, entry)
        for link in self._everything.children:
            self._release_parent(run, link, row, None)

    def is_written(self, run: Run, row: Row) -> bool:
        return run.transaction.own_write(self._storage, self._codec.key(row))

    def lock_row(self, run: Run, key: Row, mode: LockMode, wait: LockWait) -> bool:
        return run.transaction.lock(self._storage, self._codec.prefix(key), mode, wait)

    def _add_entry(self, run: Run, index: IndexFormat, entry: Entry) -> None:
        if not index.index.unique:
            run.transaction.put(index.storage_id, *entry)
        elif not run.transaction.insert(index.storage_id, *entry):
            raise self.duplicate(run, index, *entry)
        if index in self._scanned and (error := self._scanned[index].added(run, *entry)):
            raise error

    def _remove_entry(self, run: Run, index: IndexFormat, entry: Entry) -> None:
        if index.index.unique:
            if not index.index.building:
                run.transaction.lock_soon(index.storage_id, entry[0], LockMode.UPDATE)
            elif not self._is_ours(run, index, entry):
                return  # The build has not reached this row, and another may hold its value.
        run.transaction.delete(index.storage_id, entry[0])

    def _is_ours(self, run: Run, index: IndexFormat, entry: Entry) -> bool:
        stored = run.transaction.lock_latest(index.storage_id, entry[0], LockMode.UPDATE)
        return stored is not None and index.row_key(entry[0], stored) == index.row_key(*entry)

    def _move_entry(
        self, run: Run, index: IndexFormat, row_key: bytes, old: Entry | None, new: Entry | None
    ) -> None:
        if old == new:
            return
        if old and new and old[0] == new[0] and not index.index.building:
            if index.index.unique:
                run.transaction.lock_soon(index.storage_id, old[0], LockMode.NO_KEY_UPDATE)
            run.transaction.put(index.storage_id, *new)
            return
        if old:
            is_key = index.index.unique or index.index.deferrable
            if is_key and not index.index.forms:  # FOR KEY SHARE guards these keys.
                run.transaction.lock_soon(self._storage, row_key, LockMode.UPDATE)
            self._remove_entry(run, index, old)
        if new:
            self._add_entry(run, index, new)

    def _checks(self, run: Run) -> ReferenceChecks:
        if run.references is None:
            run.references = ReferenceChecks(self._child_changer)
        return run.references

    def _require_parent(self, run: Run, link: Link, row: Row, key: bytes | None) -> None:
        if key is not None:
            self._checks(run).require_parent(run, link, key, lambda: (link.child_values(row), None))

    def _release_parent(self, run: Run, link: Link, row: Row, replacement: Row | None) -> None:
        values = link.parent_values(row)
        key = link.parent_key(values)
        changed = replacement is None or key != link.parent_key(replacement)
        if link.key.on_update == "cascade":
            changed = changed or repr(values) != repr(replacement)  # As from 1.0 to 1.00.
        if key is not None and changed:
            self._checks(run).parent_removed(run, link, (key, values, replacement))

    def duplicate(
        self, run: Run, index: IndexFormat | None, key: bytes, value: bytes
    ) -> DatabaseError:
        if index is not None:
            return violations.duplicate(
                run.host, self.table, index.index, index.key_values(key, value)
            )
        values = self._codec.reader(self.table.key).read(key, value)
        return violations.duplicate(run.host, self.table, None, values)
