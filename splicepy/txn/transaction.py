"""One transaction: its snapshots, its checked writes, and its end.

Invariant: a transaction holds its locks until the outcome of its commit is known, and holds
none afterwards, however it ends.
"""

from __future__ import annotations

import time
from collections.abc import Sequence

from msgspec import Struct

from splicepy.errors import DatabaseError, Error, SqlState
from splicepy.storage.contract import END_OF_TIME, MAX_KEY_BYTES, MAX_VALUE_BYTES, Put
from splicepy.txn import publishing
from splicepy.txn.authority import Authority, CommitRequest
from splicepy.txn.buffer import Mark, WriteBuffer
from splicepy.txn.claims import Claims, ClaimsMark, concurrent_update
from splicepy.txn.control import (
    ConflictMode,
    Control,
    Isolation,
    LockMode,
    LockWait,
    RestartStatement,
)
from splicepy.txn.log import Snapshot
from splicepy.txn.oracle import Oracle
from splicepy.txn.ranges import after
from splicepy.txn.reads import ReadSet
from splicepy.txn.records import TOMBSTONE, Change
from splicepy.txn.view import View

# Looking up an enum's member is slow enough to show in every statement.
_READ_COMMITTED = Isolation.READ_COMMITTED
_SERIALIZABLE = Isolation.SERIALIZABLE
_UPDATE = LockMode.UPDATE
_BLOCK = LockWait.BLOCK
_LARGEST_OFFER_BYTES = 64 << 10


class _Savepoint(Struct, frozen=True):
    writes: Mark
    claims: ClaimsMark


class Transaction:
    """Used by one thread at a time. Dropping the last reference rolls it back."""

    __slots__ = (
        "__weakref__",
        "_buffer",
        "_claims",
        "_latest_reads",
        "_oracle",
        "_reads",
        "_request",
        "_saw_past_snapshot",
        "_snapshot",
        "_statement",
        "active",
        "control",
        "id",
        "isolation",
        "may_queue",
        "started",
    )

    def __init__(
        self, oracle: Authority, control: Control, isolation: Isolation, number: int
    ) -> None:
        self.id = number
        self.control = control
        self.isolation = isolation  # May be changed until the first statement.
        self.may_queue = False  # Whether `lock` may raise QueuedForLock rather than wait.
        self.started = time.time()
        self._oracle = oracle
        self._buffer = WriteBuffer()
        self._claims = Claims(oracle, control, number)
        self._snapshot: Snapshot | None = None
        self._statement: Mark | None = None
        self._reads: ReadSet | None = None
        self._latest_reads: ReadSet | None = None
        self._saw_past_snapshot = False
        self._request: CommitRequest | None = None
        self.active = True

    def __del__(self) -> None:
        if getattr(self, "active", False):
            self.rollback()

    @property
    def has_writes(self) -> bool:
        return self.active and self._buffer.has_writes()

    @property
    def committed(self) -> bool:
        """Whether writes were committed. Ask this after an interrupt has stopped `commit`."""
        return self._request is not None and isinstance(self._request.outcome, int)

    def start_statement(self) -> View:
        """Begin a statement, and return what it sees, which never includes its own writes."""
        snapshot = self._snapshot
        if snapshot is None or self.isolation is _READ_COMMITTED:
            self._check_active()
            snapshot = self._oracle.newest()
            if self._claims.noted:
                self._claims.verify(snapshot)
            if self.isolation is _SERIALIZABLE:
                self._reads = ReadSet(snapshot)
            self._snapshot = snapshot
        mark = self._statement = self._buffer.mark()
        return View(self._oracle, self.control, snapshot, (self._buffer, mark), self._reads)

    def forget_snapshot(self) -> None:
        """Leave the choice of one to the next statement. Nothing may have been read or written."""
        self._snapshot = None

    def undo_statement(self) -> None:
        """Undo the running statement's writes. Its locks stay, so a second run gets further."""
        if self._statement is not None:
            self._buffer.undo(self._statement)

    def suspend_statement(self) -> tuple[Snapshot, Mark | None]:
        """Make way for nested statements, whose writes `undo_statement` later undoes too."""
        self.await_locks()
        return self._snapshot or self._begin(), self._statement

    def resume_statement(self, suspended: tuple[Snapshot, Mark | None]) -> None:
        if self.active:
            self._snapshot, self._statement = suspended

    def continue_statement(self) -> View:
        """Begin a nested statement that keeps the snapshot, whatever the isolation level."""
        self._statement = self._buffer.mark()
        return self.current()

    def statement_view(self) -> View:
        """Return what the running statement sees."""
        snapshot = self._snapshot or self._begin()
        own = (self._buffer, self._statement or self._buffer.mark())
        return View(self._oracle, self.control, snapshot, own, self._reads)

    def savepoint(self) -> object:
        self._check_active()
        return _Savepoint(self._buffer.mark(), self._claims.mark())

    def rollback_to(self, mark: object) -> None:
        """Undo the writes and release the locks since a savepoint. Later savepoints are lost."""
        self._check_active()
        if not isinstance(mark, _Savepoint) or not self._claims.has(mark.claims):
            raise SqlState.INVALID_SAVEPOINT.error("the savepoint does not exist")
        self._buffer.undo(mark.writes)
        self._claims.release_to(mark.claims)

    def offer_commit(self, longest_sync_seconds: float) -> bool:
        """Queue the commit, so that one thread can give several the same sync; `commit` must
        be the next call. Return False, having done nothing, unless the wait would be brief.
        """
        oracle = self._oracle
        if not isinstance(oracle, Oracle) or oracle.sync_seconds > longest_sync_seconds:
            return False
        is_small = self._buffer.size <= _LARGEST_OFFER_BYTES and not self._claims.noted
        if not (is_small and self.control.synchronous_commit and self.has_writes):
            return False
        oracle.enqueue(self._make_request())
        return True

    def has_outcome(self) -> bool:
        """Whether an offered commit has been decided. Any thread may ask."""
        return self._request is not None and self._request.outcome is not None

    def commit(self) -> None:
        """Commit, or else roll back and raise."""
        try:
            self._check_active()
            if self._claims.noted:
                self._claims.settle()
            if self._request is not None:
                assert isinstance(self._oracle, Oracle)
                self._oracle.await_outcome(self._request)
            elif self._buffer.has_writes():
                request = self._make_request()
                if self.control.synchronous_commit:
                    self.control.before_wait()
                self._oracle.commit(request)
            elif self._saw_past_snapshot and self._reads is not None:
                # Other transactions without writes take their serial place at their snapshot.
                self._oracle.validate(self._reads)
            self._end()
        except BaseException:
            self.rollback()
            raise

    def rollback(self) -> None:
        if not self.active:
            return
        try:
            self._oracle.store.check()
            self._end()
        except Error:
            self.active = False  # The database is closed, or belongs to a parent process.
        except BaseException:
            self._end()
            raise

    def current(self) -> View:
        """Return the statement's snapshot with all own writes so far."""
        snapshot = self._snapshot or self._begin()
        own = (self._buffer, self._buffer.mark())
        return View(self._oracle, self.control, snapshot, own, self._reads)

    def latest(self) -> View:
        """Return the newest commit with all own writes so far."""
        self._check_active()
        snapshot, reads = self._oracle.newest(), None
        if self._claims.noted:
            self._claims.verify(snapshot)
        optimistic = self._claims.noted or self.control.conflict_mode is ConflictMode.OPTIMISTIC
        if optimistic or self._reads is not None:
            # No lock keeps all that is read here true, so it is checked at commit.
            reads = self._latest_reads = self._latest_reads or ReadSet(snapshot)
        own = (self._buffer, self._buffer.mark())
        return View(self._oracle, self.control, snapshot, own, reads)

    def lock(self, table: int, key: bytes, mode: LockMode, wait: LockWait = _BLOCK) -> bool:
        """Lock a row as the snapshot has it. Return False if it is skipped."""
        snapshot = (self._snapshot or self._begin()).timestamp
        if not self._claims.take(table, key, mode, wait, self.may_queue):
            return False
        if self._oracle.last_change(table) > snapshot and self._newest(table, key)[0] > snapshot:
            raise self._conflict(table)
        return True

    # As `lock`, but the waiting, and any conflict, may be put off until `await_locks`.
    lock_soon = lock

    def await_locks(self) -> None:
        """Call this before a row's contents are blamed for an error, and as a statement ends."""

    def lock_latest(self, table: int, key: bytes, mode: LockMode) -> bytes | None:
        """Lock a row, and return it as this transaction or the newest commit left it."""
        snapshot = (self._snapshot or self._begin()).timestamp
        self._claims.take(table, key, mode, _BLOCK)
        committed, value = self._newest(table, key)
        self._saw_past_snapshot |= committed > snapshot
        if not value and self._reads is not None:
            self._reads.add_keys(table, (key,))  # The error that follows will release the lock.
        return value or None

    def keep_writers_out(self, table: int) -> None:
        """Lock all the keys of a table, present or not, that can be had without waiting."""
        self._oracle.locks.cover(self.id, table, LockMode.NO_KEY_UPDATE)

    def secure_locks(self) -> None:
        """Take now the locks that an optimistic transaction has left for its commit."""
        if self._claims.noted:
            self._claims.settle()

    def own_write(self, table: int, key: bytes) -> bool:
        """Return whether the running statement, or one nested in it, has written the key."""
        since = self._statement.epoch if self._statement else 0
        writes = self._buffer.tables.get(table)
        if writes is not None and (version := writes.versions.get(key)):
            return version[0] > since
        flushes = self._buffer.flushes.get(table)
        if not flushes or flushes[-1].epoch <= since:
            return False
        sight = self._oracle.sight(table, self._oracle.snapshot.timestamp, flushes)
        cell = sight.get(key)
        own = None if cell is None else sight.own_flush(cell[0])
        return own is not None and own.epoch > since

    def insert(self, table: int, key: bytes, value: bytes) -> bool:
        """Write a row unless its key is taken, here or in the newest commit."""
        snapshot = (self._snapshot or self._begin()).timestamp
        self._claims.take(table, key, _UPDATE, _BLOCK)
        committed, existing = self._newest(table, key)
        if (existing or committed > snapshot) and not self._is_free(
            table, key, committed, existing
        ):
            return False
        self.put(table, key, value)
        return True

    def taken_keys(self, table: int, keys: Sequence[bytes], in_bulk: bool = False) -> set[bytes]:
        """Lock the keys, and return those that an insert would find taken."""
        if not keys:
            return set()
        ordered = sorted(keys)
        self._claim_new(table, keys, (ordered[0], ordered[-1]) if in_bulk else None)
        newest = self._newest_of(table, ordered)
        return {key for key in newest if not self._is_free(table, key, *newest[key])}

    def insert_many(
        self, table: int, keys: Sequence[bytes], values: Sequence[bytes], in_bulk: bool = False
    ) -> int:
        """Insert all of the rows and return -1, or return the first duplicate's index.

        Rows `in_bulk` are locked by their range if it is free, and bypass the write buffer.
        Their sizes are not checked again, since the row codec has the same limits.
        """
        if not keys:
            return -1
        run = publishing.in_key_order(table, keys, values) if in_bulk else None
        self._claim_new(table, keys, None if run is None else (run.keys[0], run.keys[-1]))
        suspects = self._newest_of(table, sorted(keys) if run is None else run.keys)
        if suspects or (run is None and len(set(keys)) < len(keys)):
            seen = set()
            for index, key in enumerate(keys):
                if key in seen:
                    return index
                if key in suspects and not self._is_free(table, key, *suspects[key]):
                    return index
                seen.add(key)
        if run is None:
            self.put_many(table, keys, values)
        else:
            self._write_through(run)
        return -1

    def put(self, table: int, key: bytes, value: bytes) -> None:
        """Write a row unchecked. The caller holds its lock, or one that rules out other writers."""
        if len(key) > MAX_KEY_BYTES or len(value) > MAX_VALUE_BYTES:
            raise _too_large(len(key), len(value))
        if not self.active:
            self._check_active()
        self._buffer.put(table, key, value)
        if self._buffer.size > self.control.buffer_bytes:
            self._flush()

    def put_many(
        self, table: int, keys: Sequence[bytes], values: Sequence[bytes], in_bulk: bool = False
    ) -> None:
        if not keys:
            return
        if in_bulk and (run := publishing.in_key_order(table, keys, values)):
            self._write_through(run)
            return
        key_bytes, value_bytes = max(map(len, keys)), max(map(len, values))
        if key_bytes > MAX_KEY_BYTES or value_bytes > MAX_VALUE_BYTES:
            raise _too_large(key_bytes, value_bytes)
        self._check_active()
        self._buffer.put_many(table, keys, values)
        if self._buffer.size > self.control.buffer_bytes:
            self._flush()

    def delete(self, table: int, key: bytes) -> None:
        self.put(table, key, TOMBSTONE)

    def create_storage(self, table: int | None = None) -> int:
        """Make an empty table, removed unless the transaction commits. A restore gives its id."""
        self._check_active()
        table = self._oracle.create_storage(self.id, table)
        self._buffer.change_storage(table, created=True)
        return table

    def drop_storage(self, table: int) -> None:
        """Have a table removed once no snapshot from before the commit can be read."""
        self._check_active()
        self._buffer.change_storage(table, created=False)

    def _begin(self) -> Snapshot:
        self.start_statement()
        assert self._snapshot is not None
        return self._snapshot

    def _make_request(self) -> CommitRequest:
        request = self._request = publishing.commit_request(
            self._oracle, self.id, self._buffer, self.control.synchronous_commit
        )
        if self._reads is not None or self._latest_reads is not None:
            request.reads = [reads for reads in (self._reads, self._latest_reads) if reads]
        return request

    def _check_active(self) -> None:
        if not self.active:
            raise SqlState.NO_ACTIVE_SQL_TRANSACTION.error("the transaction has ended")
        self._oracle.store.check()

    def _newest(self, table: int, key: bytes) -> tuple[int, bytes]:
        """Return the key's commit timestamp, 0 if it is our own or unknown, and its value."""
        buffer, oracle = self._buffer, self._oracle
        writes = buffer.tables.get(table)
        if writes is not None and (version := writes.versions.get(key)):
            return 0, version[1]
        flushes = buffer.flushes.get(table)
        if not flushes:
            return oracle.committed(table, key)
        sight = oracle.sight(table, oracle.snapshot.timestamp, flushes)
        cell = sight.get(key)
        return (0, TOMBSTONE) if cell is None else (sight.commit_timestamp(cell[0]), cell[1])

    def _newest_of(self, table: int, ordered: Sequence[bytes]) -> dict[bytes, tuple[int, bytes]]:
        """Return what `_newest` would, for those of the keys that have been written."""
        buffer, oracle = self._buffer, self._oracle
        newest = {}
        cells = oracle.store.scan(table, ordered[0], after(ordered[-1]), END_OF_TIME, 1, False)
        if cells.keys or cells.resume is not None:
            sight = oracle.sight(table, oracle.snapshot.timestamp, buffer.flushes.get(table, ()))
            for key, cell in zip(ordered, sight.get_many(ordered), strict=True):
                if cell is not None:
                    newest[key] = sight.commit_timestamp(cell[0]), cell[1]
        if (writes := buffer.tables.get(table)) is not None:
            for key in filter(writes.versions.__contains__, ordered):
                newest[key] = 0, writes.versions[key][1]
        return newest

    def _is_free(self, table: int, key: bytes, committed: int, existing: bytes) -> bool:
        """Return whether a key may be inserted; raise if the answer contradicts the snapshot."""
        assert self._snapshot is not None
        snapshot = self._snapshot.timestamp
        if not existing:
            # A row that we see was deleted since. Taking its key would hide that conflict.
            if committed > snapshot:
                seen = self._oracle.sight(table, snapshot).get(key)
                if seen is not None and seen[1]:
                    raise self._conflict(table)
            return True
        if self._reads is not None:
            if committed > snapshot and self._reads.meets(Change(table, (key,))):
                raise concurrent_update()  # Run alone, we would have seen it and not inserted.
            self._reads.add_keys(table, (key,))
            self._saw_past_snapshot |= committed > snapshot
        return False

    def _conflict(self, table: int) -> Exception:
        return RestartStatement(table) if self.isolation is _READ_COMMITTED else concurrent_update()

    def _flush(self) -> None:
        self.control.check()
        self.secure_locks()
        publishing.flush(self._oracle, self.id, self._buffer)

    def _claim_new(
        self, table: int, keys: Sequence[bytes], ends: tuple[bytes, bytes] | None
    ) -> None:
        if self._snapshot is None:
            self._begin()
        if ends is not None:
            self.secure_locks()
            if self._oracle.locks.try_acquire_range(self.id, table, ends[0], after(ends[1])):
                return
        self._claims.take_all(table, keys)

    def _write_through(self, run: Put) -> None:
        self._check_active()
        if run.table in self._buffer.tables:  # Earlier writes must lie beneath these.
            self._flush()
        self.secure_locks()
        self._buffer.add_flush(publishing.write_pending(self._oracle, self.id, run))

    def _end(self) -> None:
        self._oracle.end(self.id, self._request)
        self._snapshot = self._claims.verified = self._statement = None
        self._reads = self._latest_reads = None
        self._buffer = _NO_WRITES
        self.active = False


_NO_WRITES = WriteBuffer()  # Stands in for the buffers of ended transactions, to free them.


def _too_large(key_bytes: int, value_bytes: int) -> DatabaseError:
    if key_bytes > MAX_KEY_BYTES:
        message = f"key size {key_bytes} exceeds the maximum of {MAX_KEY_BYTES} bytes"
    else:
        message = f"row is too big: size {value_bytes}, maximum size {MAX_VALUE_BYTES}"
    return SqlState.PROGRAM_LIMIT_EXCEEDED.error(message)
