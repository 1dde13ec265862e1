"""Reading a table's rows by ranges of its key, or through one of its indexes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, product
from typing import TypeAlias

from splicepy.catalog.layouts import index_columns, index_layout, table_layout
from splicepy.catalog.objects import Index, Table
from splicepy.errors import SqlState
from splicepy.storage.codec import RowCodec, prefix_end
from splicepy.txn import View
from splicepy.values.types import Row, Value

Bound: TypeAlias = tuple[Value, bool] | None  # A value, and whether it is included.
KeyRange: TypeAlias = tuple[bytes, bytes]  # An empty stop is no stop.
Batch: TypeAlias = tuple[list[bytes], list[bytes]]


class TableReader:
    def __init__(
        self,
        table: Table,
        column_ids: Sequence[int],
        index: Index | None = None,
        reverse: bool = False,
    ) -> None:
        self._table, self._index, self._reverse = table, index, reverse
        self._storage = (index or table).storage_id
        self._row_codec = RowCodec(table_layout(table))
        self._row_reader = self._row_codec.reader(column_ids)
        self._codec, self._reader = self._row_codec, self._row_reader
        self._fetches = False  # Whether entries only lead to the rows.
        if index is not None:
            held = index_columns(table, index)
            self._fetches = not set(column_ids) <= set(held)
            wanted = table.key if self._fetches else column_ids
            self._codec = RowCodec(index_layout(table, index))
            self._reader = self._codec.reader([held.index(column) + 1 for column in wanted])

    def one(self, view: View, values: Row) -> Sequence[Row]:
        """The row with this whole unique key, if there is one."""
        for value in values:
            if value is None:
                return ()
        key = self._codec.prefix(values)
        packed = view.get(self._storage, key)
        if packed is None:
            return ()
        row = self._reader.read(key, packed)
        return self._fetch(view, [row]) if self._fetches else (row,)

    def expect(self, view: View, wanted: Iterable[Row]) -> None:
        """Read at once what `one` is about to be asked for."""
        whole = (values for values in wanted if all(value is not None for value in values))
        view.read_ahead(self._storage, list(dict.fromkeys(map(self._codec.prefix, whole))))

    def points(self, view: View, equal: Sequence[Row]) -> Sequence[Row]:
        """The rows with these whole unique keys, in key order."""
        keys = sorted(self._prefixes(equal), reverse=self._reverse)
        pairs = zip(keys, view.get_many(self._storage, keys), strict=True)
        found = {key: packed for key, packed in pairs if packed is not None}
        rows = self._reader.read_many(list(found), list(found.values()))
        return self._fetch(view, rows) if self._fetches else rows

    def ranges(
        self, view: View, equal: Sequence[Row] = (), lower: Bound = None, upper: Bound = None
    ) -> Iterable[Row]:
        return chain.from_iterable(self.batches(view, equal, lower, upper))

    def batches(
        self, view: View, equal: Sequence[Row] = (), lower: Bound = None, upper: Bound = None
    ) -> Iterator[list[Row]]:
        for start, stop in self.key_ranges(equal, lower, upper):
            for keys, packed in view.scan(self._storage, start, stop, self._reverse):
                yield self.decode(view, keys, packed)

    def decode(self, view: View, keys: list[bytes], packed: list[bytes]) -> list[Row]:
        rows = self._reader.read_many(keys, packed)
        return self._fetch(view, rows) if self._fetches else rows

    def key_ranges(self, equal: Sequence[Row], lower: Bound, upper: Bound) -> Iterator[KeyRange]:
        """`equal` has the values that each leading key may take; none means IS NULL."""
        if (lower and lower[0] is None) or (upper and upper[0] is None):
            return
        for prefix, values in sorted(self._prefixes(equal).items(), reverse=self._reverse):
            start, stop = prefix, prefix_end(prefix)
            if lower or upper:
                start, stop = self._narrow(start, stop, values, lower, upper)
                if stop and start >= stop:
                    continue
            yield start, stop

    def _prefixes(self, equal: Sequence[Row]) -> dict[bytes, Row]:
        options = [[v for v in values if v is not None] if values else [None] for values in equal]
        return {self._codec.prefix(values): values for values in product(*options)}

    def _narrow(
        self, start: bytes, stop: bytes, leading: Row, lower: Bound, upper: Bound
    ) -> tuple[bytes, bytes]:
        field, prefix = self._codec.layout.key[len(leading)], self._codec.prefix
        first, last = (upper, lower) if field.descending else (lower, upper)
        # An open side still stops short of the NULLs, which no comparison is true of.
        if field.nulls_first:
            first = first or (None, False)
        else:
            last = last or (None, False)
        if first:
            key = prefix((*leading, first[0]))
            start = key if first[1] else prefix_end(key)
        if last:
            key = prefix((*leading, last[0]))
            stop = prefix_end(key) if last[1] else key
        return start, stop

    def _fetch(self, view: View, row_keys: list[Row]) -> list[Row]:
        keys = list(map(self._row_codec.prefix, row_keys))
        packed = [row for row in view.get_many(self._table.storage_id, keys) if row is not None]
        if len(packed) != len(keys):
            assert self._index is not None
            raise SqlState.DATA_CORRUPTED.error(
                f'index "{self._index.name}" leads to a row that "{self._table.name}" lacks',
                hint="Run splicepy check, then drop the index and create it again.",
            )
        return self._row_reader.read_many(keys, packed)


def whole_rows(table: Table, index: Index | None = None) -> TableReader:
    """A reader of rows as the write path takes them."""
    return TableReader(table, list(table.positions), index)
