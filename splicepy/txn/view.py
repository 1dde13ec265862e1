"""A stable picture of the database: a snapshot, and a transaction's own writes up to a mark.

Invariant: a view gives the same answers for as long as it is open, whatever is written, flushed,
committed or reclaimed meanwhile. Scans keep no position in the store or the write buffer but a
key, so nothing can move beneath them.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from itertools import compress

from splicepy.errors import DatabaseError, SqlState
from splicepy.txn.authority import Authority
from splicepy.txn.buffer import Mark, TableWrites, WriteBuffer
from splicepy.txn.control import Control
from splicepy.txn.log import Snapshot
from splicepy.txn.ranges import after
from splicepy.txn.reads import ReadSet
from splicepy.txn.records import Change
from splicepy.txn.visibility import Sight

_LARGEST_BATCH_ROWS = 2048
_MOST_READ_AHEAD = 2048


class View:
    __slots__ = ("_ahead", "_control", "_oracle", "_own", "_pin", "_reads", "snapshot")

    def __init__(
        self,
        oracle: Authority,
        control: Control,
        snapshot: Snapshot,
        own: tuple[WriteBuffer, Mark] | None = None,
        reads: ReadSet | None = None,
    ) -> None:
        self.snapshot = snapshot.timestamp
        self._oracle = oracle
        self._control = control
        self._pin: Snapshot | None = snapshot
        self._own = own
        self._reads = reads
        self._ahead: dict[tuple[int, bytes], bytes | None] | None = None

    def close(self) -> None:
        self._pin = self._own = self._reads = self._ahead = None

    def untracked(self) -> View:
        """Return the same picture, whose reads are not checked at commit."""
        return View(self._oracle, self._control, self.pin, self._own)

    def committed(self) -> View:
        """Return the snapshot alone, without own writes."""
        return View(self._oracle, self._control, self.pin)

    def patched(self, table: int, keys: Sequence[bytes], values: Sequence[bytes]) -> View:
        """Return the snapshot as if only these rows had been written since."""
        buffer = WriteBuffer()
        if keys:
            buffer.put_many(table, keys, values)
        return View(self._oracle, self._control, self.pin, (buffer, buffer.mark()))

    @property
    def pin(self) -> Snapshot:
        if self._pin is None:
            raise _closed()
        return self._pin

    def own_changes(self, table: int) -> Change:
        """Return at least the keys at which this differs from its snapshot."""
        if self._own is None:
            return Change(table, ())
        buffer, mark = self._own
        flushes = (own.flush for own in buffer.flushes_at(table, mark.epoch))
        buffered = self._buffered(table)
        keys = sorted(buffered[0].versions) if buffered else ()
        return Change(table, keys, [(flush.start, flush.stop) for flush in flushes])

    def note_read(self, table: int, start: bytes = b"", stop: bytes = b"") -> None:
        """Count a range as read through this view, though it was read some other way."""
        if self._reads is not None:
            self._reads.add_range(table, start, stop)

    def portable(self, tables: Collection[int]) -> bytes | None:
        """Name the snapshot for others who will read these tables while this view stays open.

        Return None if they would miss writes of our own.
        """
        if self._own is not None:
            buffer, mark = self._own
            if any(self._buffered(each) or buffer.flushes_at(each, mark.epoch) for each in tables):
                return None
        for table in tables:
            self.note_read(table)
        return self.pin.slot.to_bytes(8)

    def read_ahead(self, table: int, keys: Sequence[bytes]) -> None:
        """Read in one batch what `get` will soon be asked for."""
        if self._ahead is None or len(self._ahead) >= _MOST_READ_AHEAD:
            self._ahead = {}
        values = self.get_many(table, keys)
        self._ahead.update(zip(((table, key) for key in keys), values, strict=True))

    def get(self, table: int, key: bytes) -> bytes | None:
        if self._pin is None:
            raise _closed()
        if self._ahead is not None and (table, key) in self._ahead:
            return self._ahead[table, key]
        if self._own is not None:
            if self._reads is not None:
                self._reads.add_keys(table, (key,))
            buffer, mark = self._own
            writes = buffer.tables.get(table)
            if writes is not None and (value := writes.value_at(key, mark.epoch)) is not None:
                return value or None
            if table in buffer.flushes:
                cell = self._sight(table).get(key)
                return None if cell is None else cell[1] or None
        cell = self._oracle.get(table, key, self.snapshot)
        return None if cell is None else cell[1] or None

    def get_many(self, table: int, keys: Sequence[bytes]) -> list[bytes | None]:
        cells = self._sight(table).get_many(keys)
        values = [None if cell is None else cell[1] or None for cell in cells]
        if self._reads is not None:
            self._reads.add_keys(table, keys)
        if own := self._buffered(table):
            writes, epoch = own
            for index, key in enumerate(keys):
                if (value := writes.value_at(key, epoch)) is not None:
                    values[index] = value or None
        return values

    def scan(
        self, table: int, start: bytes, stop: bytes, reverse: bool = False
    ) -> Iterator[tuple[list[bytes], list[bytes]]]:
        """Yield keys and values for start <= key < stop, in growing batches, none empty."""
        limit = self._oracle.store.first_batch_rows
        while True:
            self._control.check()
            cells = self._sight(table).scan(start, stop, limit, reverse)
            keys, values, resume = cells.keys, cells.values, cells.resume
            if own := self._buffered(table):
                writes, epoch = own
                written = writes.keys_in(*_covered(start, stop, resume, reverse), reverse, limit)
                if written:
                    if len(written) == limit:  # The buffer may hold more, so the batch ends here.
                        resume = (written[-1] or None) if reverse else after(written[-1])
                    rows = dict(zip(keys, values, strict=True))
                    for key in written:
                        if (value := writes.value_at(key, epoch)) is not None:
                            rows[key] = value
                    low, high = _covered(start, stop, resume, reverse)
                    keys = [key for key in rows if low <= key and (not high or key < high)]
                    keys.sort(reverse=reverse)
                    values = list(map(rows.__getitem__, keys))
            if self._reads is not None:
                self._reads.add_range(table, *_covered(start, stop, resume, reverse))
            if not all(values):
                keys, values = list(compress(keys, values)), list(filter(None, values))
            if keys:
                yield keys, values
            if resume is None:
                return
            start, stop = (start, resume) if reverse else (resume, stop)
            limit = min(limit * 4, _LARGEST_BATCH_ROWS)

    def _sight(self, table: int) -> Sight:
        if self._pin is None:
            raise _closed()
        if self._own is None:
            return self._oracle.sight(table, self.snapshot)
        buffer, mark = self._own
        return self._oracle.sight(table, self.snapshot, buffer.flushes_at(table, mark.epoch))

    def _buffered(self, table: int) -> tuple[TableWrites, int] | None:
        if self._own is not None:
            buffer, mark = self._own
            writes = buffer.tables.get(table)
            if writes is not None and writes.first_epoch <= mark.epoch:
                return writes, mark.epoch
        return None


def _covered(start: bytes, stop: bytes, resume: bytes | None, reverse: bool) -> tuple[bytes, bytes]:
    """Return the part of a scan's range that one batch accounts for."""
    if resume is None:
        return start, stop
    return (resume, stop) if reverse else (start, resume)


def _closed() -> DatabaseError:
    return SqlState.INVALID_CURSOR_STATE.error("the snapshot has been released")
