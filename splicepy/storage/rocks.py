"""The embedded store: RocksDB, in one column family.

Invariant: once a write or a sync has failed, nothing more is written or acknowledged, because
what reached the disk is unknown until the database is opened again. Reads carry on.
"""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

import rocksdict
from rocksdict import AccessType, Options, Rdict, WriteBatch

from splicepy.errors import DatabaseError, Error, SqlState
from splicepy.storage import failures
from splicepy.storage.cells import Reader, cell_key, table_marker, write_cells
from splicepy.storage.contract import Put, Region
from splicepy.storage.directory import Directory
from splicepy.storage.forking import FORK_GUARD
from splicepy.storage.wal_padding import WalPadding

_LOG = 0  # The log is a table that the contract cannot name: a row per slot, at timestamp 0.
_MIB = 1 << 20
_SMALLEST_FILE_BYTES = _MIB // 2  # Fewer bytes than this are not worth a sorted file.
_SMALLEST_SLOT_BYTES = 32  # What a filled slot takes in the write-ahead log, at least.
# Iterators step over deleted cells one by one, until a flush lets compaction drop them.
_DELETIONS_PER_FLUSH = 131_072
_DELETIONS_PER_IDLE_FLUSH = 4096
_RANGE_DELETION = 64  # What one counts as, where no reader has to step over its cells.
_GARBAGE_SHARE = 0.25  # Of all cells. Compacting only then keeps it in proportion to the deleting.
_ALWAYS_UNCACHE = "10000"  # From this value on, RocksDB looks for every block of a deleted file.


class RocksStore:
    """An `OwnedStore` in a directory, which is made if missing."""

    first_batch_rows = 8

    def __init__(self, path: Path) -> None:
        self._writing = threading.RLock()
        self._failure: DatabaseError | None = None
        self._refusal: Callable[[], DatabaseError] | None = None
        self._unsynced = False
        self._written_slot = 0
        self._deletions = 0
        self._garbage = 0  # Roughly, the cells deleted since everything was last compacted.
        self._compaction: threading.Thread | None = None
        self._file_numbers = itertools.count()
        self._options = _options()
        self._directory = Directory(path)
        self._padding = WalPadding(self._directory.store)
        self._reader = Reader(failures.storage_error)
        try:
            FORK_GUARD.opening(self._disown)
            self._open()
        except BaseException as error:
            self._let_go(failures.closed)
            vars(self).pop("_database", None)
            self._directory.release()
            FORK_GUARD.closed(self._disown)
            if isinstance(error, Exception) and not isinstance(error, Error):
                raise failures.storage_error(error) from None
            raise
        # Bound here, to spare every read a Python call.
        self.get = self._reader.get
        self.get_many = self._reader.get_many
        self.scan = self._reader.scan

    def create_table(self, table: int) -> None:
        batch = WriteBatch(True)
        batch.put(table_marker(table), b"")
        self._write(batch)

    def drop_table(self, table: int) -> None:
        batch = WriteBatch(True)
        start, stop = table_marker(table), table_marker(table + 1)
        batch.delete_range(start, stop)
        self._write(batch)
        self._garbage += self._cells_in_files(start, stop)
        self._count_deletions(_DELETIONS_PER_IDLE_FLUSH // 4)

    def tables(self) -> list[int]:
        return self._reader.tables()

    def regions(self, table: int) -> list[Region]:
        return [Region(b"", b"")]

    def put(self, cells: Put) -> None:
        batch = WriteBatch(True)
        write_cells(batch, cells)
        self._write(batch)

    def stamp(self, *batches: Put) -> None:
        batch = WriteBatch(True)
        for cells in batches:
            write_cells(batch, cells, stamp=True)
        self._write(batch)

    def delete(self, table: int, keys: Sequence[bytes], timestamps: Sequence[int]) -> None:
        batch = WriteBatch(True)
        if count := self._reader.list_deletions(batch, table, keys, timestamps):
            self._write(batch)
            self._count_deletions(count)

    def erase(self, table: int, keys: Sequence[bytes], timestamp: int) -> None:
        batch = WriteBatch(True)
        for key in keys:
            batch.delete(cell_key(table, key, timestamp))
        self._write(batch)
        self._count_deletions(len(keys))

    def ingest(self, *batches: Put) -> None:
        for cells in batches:
            self._ingest(cells)

    def _ingest(self, cells: Put) -> None:
        sizes = itertools.accumulate(map(len, itertools.chain(cells.values, cells.keys)))
        if all(size < _SMALLEST_FILE_BYTES for size in sizes):
            self.put(cells)
            return
        self._check_writable()
        path = self._directory.staging / f"{next(self._file_numbers)}.sst"
        try:
            try:
                writer = rocksdict.SstFileWriter(self._options)
                writer.open(str(path))
                write_cells(writer, cells)
                writer.finish()
            except Exception as error:
                # The database has not been touched, so it stays writable.
                raise failures.storage_error(error) from None
            options = rocksdict.IngestExternalFileOptions()
            options.set_move_files(True)
            self.sync()  # The file must not outlive a crash that earlier writes do not.
            self._change(lambda: self._database.ingest_external_file([str(path)], options))
        finally:
            path.unlink(missing_ok=True)

    def append(self, slot: int, record: bytes) -> bool:
        with self._writing:
            if self.get(_LOG, slot.to_bytes(8), 1) is not None:
                return False
            self.commit(slot, record, (), sync=True)
            return True

    def commit(self, slot: int, record: bytes, puts: Sequence[Put], sync: bool) -> None:
        batch = WriteBatch(True)
        for cells in puts:
            write_cells(batch, cells)
        batch[cell_key(_LOG, slot.to_bytes(8), 0)] = record
        self._change(self._fill_slot, slot, batch, sync)

    def read_log(self, first_slot: int, limit: int) -> list[tuple[int, bytes]]:
        cells = self.scan(_LOG, first_slot.to_bytes(8), b"", 1, limit, False)
        return list(zip(map(int.from_bytes, cells.keys), cells.values, strict=True))

    def last_slot(self) -> int:
        return _last_slot(self._reader)

    def truncate_log(self, first_slot: int, stop_slot: int) -> None:
        if first_slot < stop_slot:
            batch = WriteBatch(True)
            batch.delete_range(
                cell_key(_LOG, first_slot.to_bytes(8), 0), cell_key(_LOG, stop_slot.to_bytes(8), 0)
            )
            self._write(batch)
            self._garbage += stop_slot - first_slot
            self._count_deletions(_RANGE_DELETION)

    def sync(self) -> None:
        if self._unsynced:
            self._change(self._sync)

    def tidy(self) -> None:
        self._reader.refresh()  # An idle iterator keeps files that compaction has replaced.
        self._flush_after(_DELETIONS_PER_IDLE_FLUSH)
        # Left alone, RocksDB compacts only as new writes push it to.
        if self._garbage < _DELETIONS_PER_IDLE_FLUSH or self._is_compacting():
            return
        if self._garbage >= _GARBAGE_SHARE * self._cells_in_files(b"", b"\xff"):
            self._check_writable()
            self._compaction = threading.Thread(
                target=self._compact_files, name="splicepy-compaction", daemon=True
            )
            self._compaction.start()

    def compact(self) -> None:
        self._change(self._database.flush)
        self._compact_files()
        # That call reports no failure, but RocksDB remembers one and fails the next write.
        self._write(WriteBatch(True))

    def check(self) -> None:
        if self._refusal is not None:
            raise self._refusal()

    def close(self) -> None:
        if self._refusal is not None:
            return
        with self._writing:
            try:
                if self._failure is None:
                    self.sync()
            finally:
                self._let_go(failures.closed)
                cancelled = self._cancel_compaction()
                try:
                    self._database.close()
                except Exception as error:
                    # After cancelling, RocksDB declines a last flush. The log has it all.
                    if self._failure is None and not cancelled:
                        raise failures.storage_error(error) from None
                finally:
                    self._directory.release()
                    FORK_GUARD.closed(self._disown)

    def _open(self) -> None:
        directory = self._directory
        directory.claim()
        self._options.create_if_missing(directory.is_new)
        if not directory.is_new:
            self._verify_recovery()
        directory.clear_staging()
        self._database = self._connect(AccessType.read_write())
        # Left in the cache, the blocks of files that compaction has replaced would fill it.
        self._database.set_options({"uncache_aggressiveness": _ALWAYS_UNCACHE})
        self._reader.attach(self._database)
        self._written_slot = self.last_slot()
        if directory.is_new:
            directory.finish_creation()

    def _connect(self, access: AccessType) -> Rdict:
        # Without the family's options, rocksdict would load them from the last run's file.
        families = {"default": self._options}
        return Rdict(str(self._directory.store), self._options, families, access)

    def _verify_recovery(self) -> None:
        """Refuse, changing nothing, if replaying the write-ahead log would lose a commit.

        RocksDB takes a bad record for a write cut short by a crash and stops there. It also
        skips zeroed bytes as padding, and does not miss a deleted log file.
        """
        wal_bytes = sum(path.stat().st_size for path in self._directory.store.glob("*.log"))
        acknowledged = self._directory.acknowledged_slot()
        reader = Reader(failures.storage_error)
        reader.attach(self._connect(AccessType.read_only(False)))
        try:
            last = _last_slot(reader)
            if last < acknowledged:
                raise failures.damaged(
                    f"The commit log ends at record {last}, but {acknowledged} was acknowledged."
                )
            if wal_bytes:
                _verify_no_gap(reader, max(last - wal_bytes // _SMALLEST_SLOT_BYTES - 1, 0))
        finally:
            reader.refuse(failures.closed)

    def _write(self, batch: WriteBatch) -> None:
        with self._writing:
            self._unsynced = True
            self._padding.consume(batch.size_in_bytes())
            self._change(self._database.write, batch)

    def _fill_slot(self, slot: int, batch: WriteBatch, sync: bool) -> None:
        self._unsynced = True
        self._padding.consume(batch.size_in_bytes())
        self._database.write(batch)
        self._written_slot = max(slot, self._written_slot)
        if sync:
            self._padding.extend()
            self._sync()

    def _sync(self) -> None:
        # Unlike a synced write, this releases the GIL, so other commits gather meanwhile.
        self._database.flush_wal(True)
        self._directory.acknowledge(self._written_slot)
        self._unsynced = False

    def _change(self, action: Callable[..., None], *arguments: object) -> None:
        with self._writing:
            if self._refusal is not None or self._failure is not None:
                self._check_writable()
            try:
                action(*arguments)
            except Exception as error:
                if not failures.is_storage_failure(error):
                    raise
                self._failure = failures.storage_error(error)
                raise self._failure from None
            finally:
                self._reader.refresh()

    def _check_writable(self) -> None:
        self.check()
        if self._failure is not None:
            raise SqlState(self._failure.sqlstate).error(
                "the database accepts no writes, because an earlier one failed",
                detail=self._failure.detail,
                hint="Remove the cause, then close every connection and open the database again.",
            )

    def _cells_in_files(self, start: bytes, stop: bytes) -> int:
        """Count the cells of the files that lie wholly in a range."""
        files = self._database.live_files()
        inside = (each for each in files if start <= each["start_key"] <= each["end_key"] <= stop)
        return sum(each["num_entries"] for each in inside)

    def _compact_files(self) -> None:
        self._garbage = 0
        options = rocksdict.CompactOptions()
        options.set_bottommost_level_compaction(
            rocksdict.BottommostLevelCompaction.force_optimized()
        )
        self._database.compact_range(None, None, options)

    def _is_compacting(self) -> bool:
        return self._compaction is not None and self._compaction.is_alive()

    def _cancel_compaction(self) -> bool:
        if self._compaction is None or not self._is_compacting():
            return False
        self._database.cancel_all_background(False)
        self._compaction.join()
        return True

    def _count_deletions(self, count: int) -> None:
        self._garbage += count
        self._deletions += count
        self._flush_after(_DELETIONS_PER_FLUSH)

    def _flush_after(self, deletions: int) -> None:
        if self._deletions >= deletions:
            self._deletions = 0
            self._change(self._database.flush, False)

    def _let_go(self, refusal: Callable[[], DatabaseError]) -> None:
        self._refusal = refusal
        self._reader.refuse(refusal)

    def _disown(self) -> None:
        self._writing = threading.RLock()  # Its holder may not exist in this process.
        self._reader.leak()
        self._let_go(failures.inherited)
        self._directory.disown()


def _last_slot(reader: Reader) -> int:
    keys = reader.scan(_LOG, b"", b"", 1, 1, True).keys
    return int.from_bytes(keys[0]) if keys else 0


def _verify_no_gap(reader: Reader, first_slot: int) -> None:
    start: bytes | None = first_slot.to_bytes(8)
    previous = None
    while start is not None:
        cells = reader.scan(_LOG, start, b"", 1, 4096, False)
        for slot in map(int.from_bytes, cells.keys):
            if previous is not None and slot != previous + 1:
                raise failures.damaged(f"Record {previous + 1} of the commit log is missing.")
            previous = slot
        start = cells.resume


def _options() -> Options:
    blocks = rocksdict.BlockBasedOptions()
    blocks.set_block_cache(rocksdict.Cache(256 * _MIB))
    blocks.set_block_size(8192)
    blocks.set_block_restart_interval(8)
    options = Options(raw_mode=True)
    options.set_block_based_table_factory(blocks)
    options.set_compression_type(rocksdict.DBCompressionType.lz4())
    options.set_write_buffer_size(32 * _MIB)
    options.set_max_write_buffer_number(3)
    options.set_max_open_files(512)
    options.add_compact_on_deletion_collector_factory(4096, 2048, 0.3)
    # In a padded log, a write cut short looks like damage. `_verify_recovery` tells them apart.
    options.set_wal_recovery_mode(rocksdict.DBRecoveryMode.point_in_time())
    options.set_keep_log_file_num(2)
    options.set_max_log_file_size(_MIB)
    options.set_stats_dump_period_sec(0)
    options.set_stats_persist_period_sec(0)
    return options
