"""The distributed store: HBase, through Thrift1.

Each large table is the HBase table `splicepy.DATABASE.ID`. The small ones and the log share
`splicepy.DATABASE.system`, where a row's key starts with its table's id. One family holds two
qualifiers, for data and for stamps, at the caller's timestamps. Only the log's cells have HBase's
own, since `checkAndPut` takes none.

Invariant: nothing is kept open between calls, so a region may split or move at any time.
"""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

from splicepy.cluster.address import Address
from splicepy.errors import SqlState
from splicepy.storage.codec import prefix_end
from splicepy.storage.contract import (
    END_OF_TIME,
    FIRST_LARGE_TABLE,
    MAX_KEY_BYTES,
    Cell,
    Cells,
    Put,
    Region,
)
from splicepy.storage.gateway import NOT_FOUND, Client, Gateway, is_table_missing

# isort: split
import Hbase_thrift as thrift  # It exists only once happybase has been imported.

# To find a row's region HBase makes a key of the table's name, the row's key and a number.
LONGEST_KEY_BYTES = MAX_KEY_BYTES - 128

_LOG = 0
_FAMILY, _DATA, _STAMP = b"v", b"v:d", b"v:t"
_COLUMNS = [_FAMILY]
_ROWS_PER_CALL = 2048
_BYTES_PER_CALL = 4 << 20
_FIRST_FETCH_ROWS = 160  # Until the size of a scan's rows is known.
_REGIONS_SECONDS = 1.0


class HBaseStore:
    first_batch_rows = 128

    def __init__(self, address: Address) -> None:
        self._gateway = Gateway(address)
        self._stem = f"splicepy.{address.database}.".encode()
        self._system = self._stem + b"system"
        self._regions: dict[int, tuple[float, list[Region]]] = {}  # With when they go stale.
        self.check, self.close = self._gateway.check, self._gateway.close

    def name_of(self, table: int) -> str:
        return self._place(table)[0].decode()

    def exists(self) -> bool:
        """Return whether the database has been made."""
        return self._system in self._gateway.run(lambda client: client.getTableNames())

    def create_table(self, table: int) -> None:
        name = self._place(table)[0]
        family = thrift.ColumnDescriptor(
            _FAMILY + b":", maxVersions=2**31 - 1, bloomFilterType="ROW", blockCacheEnabled=True
        )

        def create(client: Client) -> None:
            try:
                client.createTable(name, [family])
            except thrift.AlreadyExists:
                pass
            except thrift.IOError as error:
                if b"TableExistsException" not in error.message:
                    raise

        self._gateway.run(create)

    def drop_table(self, table: int) -> None:
        assert table >= FIRST_LARGE_TABLE
        name = self._place(table)[0]

        def drop(client: Client) -> None:
            if name in client.getTableNames():
                if client.isTableEnabled(name):
                    client.disableTable(name)
                client.deleteTable(name)

        self._gateway.run(partial(_unless_dropped, drop))
        self._regions.pop(table, None)

    def tables(self) -> list[int]:
        names = self._gateway.run(lambda client: client.getTableNames())
        ends = (name.removeprefix(self._stem) for name in names if name.startswith(self._stem))
        return sorted(int(end) for end in ends if end.isdigit())

    def regions(self, table: int) -> list[Region]:
        stale_at, regions = self._regions.get(table, (0.0, []))
        if time.monotonic() >= stale_at:
            name, prefix = self._place(table)
            found = [] if prefix else self._gateway.run(partial(_regions_of, name))
            # In the midst of a split, some may be missing or overlap. Their starts still serve.
            servers = {each.startKey: f"{each.serverName.decode()}:{each.port}" for each in found}
            edges = pairwise([*sorted({b"", *servers}), b""])
            regions = [Region(start, stop, servers.get(start)) for start, stop in edges]
            self._regions[table] = time.monotonic() + _REGIONS_SECONDS, regions
        return regions

    def get(self, table: int, key: bytes, below: int) -> Cell | None:
        if len(key) > LONGEST_KEY_BYTES:
            return None
        name, prefix = self._place(table)
        rows = self._gateway.run(
            lambda client: client.getRowWithColumnsTs(name, prefix + key, _COLUMNS, below, {})
        )
        return _cell(rows[0]) if rows else None

    def get_many(self, table: int, keys: Sequence[bytes], below: int) -> list[Cell | None]:
        if len(keys) == 1:
            return [self.get(table, keys[0], below)]
        name, prefix = self._place(table)
        wanted = [prefix + key for key in keys if len(key) <= LONGEST_KEY_BYTES]
        found: dict[bytes, Cell | None] = {}

        def fetch(part: list[bytes], client: Client) -> None:
            for row in client.getRowsWithColumnsTs(name, part, _COLUMNS, below, {}):
                found[row.row[len(prefix) :]] = _cell(row)

        parts = _cuts(list(map(len, wanted)))
        self._gateway.run_all([partial(fetch, wanted[part]) for part in parts])
        return list(map(found.get, keys))

    def scan(
        self, table: int, start: bytes, stop: bytes, below: int, limit: int, reverse: bool
    ) -> Cells:
        name, prefix = self._place(table)
        low, high = prefix + start, prefix + stop if stop else prefix and prefix_end(prefix)
        cells = Cells([], [], [], {}, None)
        if high and low >= high:
            return cells
        # HBase takes in the bound where it starts and leaves out the other, whichever way it goes.
        # So a row or two outside the range may come too, as they may for bounds that are cut short.
        floor = low[:LONGEST_KEY_BYTES]
        ceiling = high if len(high) <= LONGEST_KEY_BYTES else prefix_end(high[:LONGEST_KEY_BYTES])
        first, last = (ceiling, _before(floor)) if reverse else (floor, ceiling)
        scan = thrift.TScan(first or None, last or None, below, _COLUMNS, limit + 1)
        scan.reversed = reverse
        rows, more = self._gateway.run(partial(_fetch, name, scan, limit + 1))
        if rows and (rows[-1].row < low if reverse else high and rows[-1].row >= high):
            more = False
        rows = [row for row in rows if low <= row.row and (not high or row.row < high)]
        for row in rows[:limit]:
            key = row.row[len(prefix) :]
            if cell := _cell(row):
                cells.keys.append(key)
                cells.timestamps.append(cell[0])
                cells.values.append(cell[1])
                if cell[2] is not None:
                    cells.stamps[key] = cell[2]
        if more or len(rows) > limit:
            cells.resume = key if reverse else key + b"\0"
        return cells

    def put(self, cells: Put) -> None:
        self.ingest(cells)

    def ingest(self, *batches: Put) -> None:
        self._gateway.run_all([call for cells in batches for call in self._puts(cells, _DATA)])

    def stamp(self, *batches: Put) -> None:
        calls = [call for cells in batches for call in self._puts(cells, _STAMP)]
        self._gateway.run_all([partial(_unless_dropped, call) for call in calls])

    def delete(self, table: int, keys: Sequence[bytes], timestamps: Sequence[int]) -> None:
        name, prefix = self._place(table)
        deletion = [thrift.Mutation(True, _FAMILY)]
        by_timestamp: defaultdict[int, list[Any]] = defaultdict(list)
        for key, timestamp in zip(keys, timestamps, strict=True):
            by_timestamp[timestamp].append(thrift.BatchMutation(prefix + key, deletion))
        self._gateway.run_all(
            [
                partial(_unless_dropped, partial(_mutate, name, rows[part], timestamp))
                for timestamp, rows in by_timestamp.items()
                for part in _cuts([len(row.row) for row in rows])
            ]
        )

    def append(self, slot: int, record: bytes) -> bool:
        row = self._place(_LOG)[1] + slot.to_bytes(8)
        change = thrift.Mutation(False, _DATA, record)
        return bool(
            self._gateway.run(
                lambda client: client.checkAndPut(self._system, row, _DATA, None, change, {})
            )
        )

    def read_slot(self, slot: int) -> bytes | None:
        cell = self.get(_LOG, slot.to_bytes(8), END_OF_TIME)
        return None if cell is None else cell[1]

    def read_log(self, first_slot: int, limit: int) -> list[tuple[int, bytes]]:
        if limit == 1 and (record := self.read_slot(first_slot)):
            return [(first_slot, record)]
        cells = self.scan(_LOG, first_slot.to_bytes(8), b"", END_OF_TIME, limit, False)
        return list(zip(map(int.from_bytes, cells.keys), cells.values, strict=True))

    def last_slot(self) -> int:
        keys = self.scan(_LOG, b"", b"", END_OF_TIME, 1, True).keys
        return int.from_bytes(keys[0]) if keys else 0

    def truncate_log(self, first_slot: int, stop_slot: int) -> None:
        keys = [slot.to_bytes(8) for slot in range(first_slot, stop_slot)]
        self.delete(_LOG, keys, [END_OF_TIME] * len(keys))

    def sync(self) -> None:
        """HBase has already flushed each write to its log, and Thrift1 can ask for no more."""

    def _place(self, table: int) -> tuple[bytes, bytes]:
        """Return the HBase table's name, and what its rows' keys start with."""
        if table < FIRST_LARGE_TABLE:
            return self._system, table.to_bytes(2)
        return b"%s%d" % (self._stem, table), b""

    def _puts(self, cells: Put, column: bytes) -> Iterator[Callable[[Client], None]]:
        name, prefix = self._place(cells.table)
        if (longest := max(map(len, cells.keys), default=0)) > LONGEST_KEY_BYTES:
            message = f"key size {longest} exceeds HBase's maximum of {LONGEST_KEY_BYTES} bytes"
            raise SqlState.PROGRAM_LIMIT_EXCEEDED.error(message)
        pairs = list(zip(cells.keys, cells.values, strict=True))
        row, change = thrift.BatchMutation, thrift.Mutation

        def put(part: slice, client: Client) -> None:
            rows = [row(prefix + key, [change(False, column, value)]) for key, value in pairs[part]]
            _mutate(name, rows, cells.timestamp, client)

        for part in _cuts([len(key) + len(value) for key, value in pairs]):
            yield partial(put, part)


def _cell(row: Any) -> Cell | None:
    columns = row.columns
    data, stamp = columns.get(_DATA), columns.get(_STAMP)
    if data is None:
        return None
    # Each column gives its newest cell, so the stamp may be another version's.
    counts = stamp is not None and stamp.timestamp == data.timestamp
    return data.timestamp, data.value, stamp.value if counts else None


def _before(key: bytes) -> bytes:
    """Return a key a little below this one, or the empty one."""
    if not key or not key[-1]:
        return key[:-1]
    return (key[:-1] + bytes([key[-1] - 1]) + b"\xff" * 8)[:LONGEST_KEY_BYTES]


def _cuts(sizes: Sequence[int]) -> Iterator[slice]:
    """Cut rows of these sizes into runs that suit one call."""
    first = total = 0
    for place, size in enumerate(sizes):
        if place - first == _ROWS_PER_CALL or total >= _BYTES_PER_CALL:
            yield slice(first, place)
            first, total = place, 0
        total += size
    if sizes:
        yield slice(first, None)


def _fetch(name: bytes, scan: Any, limit: int, client: Client) -> tuple[list[Any], bool]:
    """Return a scan's first rows, and whether it may have more."""
    scanner = client.scannerOpenWithScan(name, scan, {})
    wanted = min(limit, _FIRST_FETCH_ROWS)
    rows = client.scannerGetList(scanner, wanted)
    if len(rows) == wanted < limit:
        size = sum(len(row.row) + len(cell.value) for row in rows for cell in row.columns.values())
        wanted = max(wanted, min(limit, wanted * _BYTES_PER_CALL // size))
        if wanted > len(rows):
            rows += client.scannerGetList(scanner, wanted - len(rows))
    client.scannerClose(scanner)
    return rows, len(rows) == wanted


def _mutate(name: bytes, rows: list[Any], timestamp: int, client: Client) -> None:
    try:
        if len(rows) == 1:  # The gateway hands even a batch of one to another thread.
            client.mutateRowTs(name, rows[0].row, rows[0].mutations, timestamp, {})
        else:
            client.mutateRowsTs(name, rows, timestamp, {})
    except thrift.IOError:
        if name in client.getTableNames():
            raise
        # A batch's failure does not say that this was why.
        raise thrift.IOError(f"{NOT_FOUND}: {name.decode()}") from None


def _regions_of(name: bytes, client: Client) -> list[Any]:
    return [region for region in client.getTableRegions(name) if region.serverName]


def _unless_dropped(call: Callable[[Client], None], client: Client) -> None:
    try:
        call(client)
    except thrift.IOError as error:
        if not is_table_missing(error):
            raise
