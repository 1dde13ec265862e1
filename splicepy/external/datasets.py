"""Which files a dataset has at a snapshot, and how an append comes to count.

An append is one row of the dataset's storage, which lists files that are already written. So it
commits, or is undone, with the rest of its transaction. After the commit it is published: added to
the Delta log under its own name, and then deleted here, while the head row takes the new version.

Invariant: a committed append is in the log, or listed here, or both, and its name tells which. The
head's version has no append that was committed after the head was.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from uuid import uuid4

import msgspec

from splicepy.cache.arrays import Array
from splicepy.catalog.objects import Dataset, Table
from splicepy.catalog.rows import CATALOG_STORAGE, object_key
from splicepy.errors import Error
from splicepy.executor.run import Run
from splicepy.executor.write.row_format import Entries
from splicepy.external.appending import FileWriter
from splicepy.external.arrays import from_stored
from splicepy.external.delta import DataFile, Log
from splicepy.txn import (
    ConflictMode,
    Control,
    Isolation,
    LockMode,
    Transaction,
    TransactionManager,
    View,
)

SMALL_FILE_BYTES = 16 << 20  # As stored.
_HEAD, _APPEND, _PAST_APPENDS = b"head", b"append ", b"append!"
_CONVERTED_ROWS = 8192
_decode_files = msgspec.json.Decoder(list[DataFile]).decode


def dataset_of(table: Table) -> Dataset:
    assert isinstance(table.external, Dataset)
    return table.external


def set_head(transaction: Transaction, table: Table, version: int) -> None:
    transaction.put(table.storage_id, _HEAD, str(version).encode())


def _appends(view: View, table: Table) -> dict[str, list[DataFile]]:
    batches = view.scan(table.storage_id, _APPEND, _PAST_APPENDS)
    rows = (row for batch in batches for row in zip(*batch, strict=True))
    return {key.removeprefix(_APPEND).decode(): _decode_files(value) for key, value in rows}


def _writer(manager: TransactionManager, table: Table) -> str:
    return f"{manager.feed.identity.hex()}/{table.id}"


def files_at(
    manager: TransactionManager, view: View, table: Table, is_past: bool = False
) -> list[DataFile]:
    """What other programs have added to the log counts, as far as the first later append here."""
    dataset, appends = dataset_of(table), _appends(view, table)
    log, head = Log(dataset), int(view.get(table.storage_id, _HEAD) or 0)
    log.require_fit(table)
    newest = manager.read_view(Control(0))  # Any append in the log was committed before this.
    version = head if is_past else log.version
    if not is_past and manager.last_change(table.storage_id) > view.snapshot:
        published = log.appends_since(head, _writer(manager, table))
        version = next((v - 1 for v, names in published if set(names) - appends.keys()), version)
    if version != log.version:
        log = Log(dataset, version)
    files = log.files()
    files += [file for name in appends if not log.has_append(name) for file in appends[name]]
    if appends.keys() & _appends(newest, table).keys():
        with suppress(Error):  # Its writer may be at it now, or may have died.
            publish(manager, table, ConflictMode.FAIL)
    return files


def publish(
    manager: TransactionManager, table: Table, waiting: ConflictMode = ConflictMode.WAIT
) -> None:
    control = Control(0)
    control.conflict_mode, control.synchronous_commit = waiting, False
    transaction, storage = manager.begin(control, Isolation.READ_COMMITTED), table.storage_id
    try:
        if not _appends(transaction.start_statement(), table):
            return  # Nor is the head waited for, which its creator may hold.
        transaction.lock_latest(storage, _HEAD, LockMode.UPDATE)
        view = transaction.start_statement()
        if not (appends := _appends(view, table)):
            return
        log = Log(dataset_of(table))
        if names := [name for name in appends if not log.has_append(name)]:
            log.require_fit(table)
            files = [file for name in names for file in appends[name]]
            log.commit(files, names, _writer(manager, table))
        else:
            log.sync()
        if view.get(CATALOG_STORAGE, object_key(table.id)):
            for key in (_APPEND + name.encode() for name in appends):
                transaction.lock_latest(storage, key, LockMode.UPDATE)
                transaction.delete(storage, key)
            set_head(transaction, table, log.version)
            transaction.commit()
    finally:
        transaction.rollback()


class Append:
    """One statement's rows for a dataset. It is attached to the transaction."""

    def __init__(self, run: Run, table: Table) -> None:
        self._host, self._table = run.host, table
        self._writer = FileWriter(table, dataset_of(table), run.host.control.check)
        self._waiting = Entries([], [])
        self._may_be_committed = False

    def add(self, keys: Sequence[bytes], values: Sequence[bytes]) -> None:
        self._waiting.keys += keys
        self._waiting.values += values
        if len(self._waiting.keys) >= _CONVERTED_ROWS:
            self._convert()

    def add_arrays(self, arrays: Sequence[Array]) -> None:
        self._writer.add(arrays)

    def _convert(self) -> None:
        rows, self._waiting = self._waiting, Entries([], [])
        if rows.keys:
            self._writer.add(from_stored(self._table, rows.keys, rows.values))

    def finish(self, run: Run) -> None:
        self._convert()
        Log(dataset_of(self._table)).require_fit(self._table)  # It could never be published.
        if files := self._writer.finish():
            # By time, so that a reader takes appends in their order.
            name = f"splicepy-{run.host.statement_time():020}-{uuid4().hex}"
            run.transaction.insert(
                self._table.storage_id, _APPEND + name.encode(), msgspec.json.encode(files)
            )

    def prepare_commit(self) -> None:
        self._may_be_committed = True  # A commit that fails may yet have taken effect.
        self._host.control.synchronous_commit = True  # Else a crash could undo what is published.

    def restart(self) -> None:
        self._writer.discard()

    def end(self, committed: bool) -> None:
        host = self._host
        host.control.before_wait()
        if not self._may_be_committed:
            self._writer.discard()
            return
        host.control.synchronous_commit = host.setting("synchronous_commit", False) != "off"
        if committed and self._writer.files:
            try:
                publish(host.manager, self._table)
            except Error as error:
                delay = "the rows are committed, but are not in the Delta log until its next use"
                host.notice(f"{delay}: {error.message}", "warning")


def consolidate(
    manager: TransactionManager,
    table: Table,
    read: Callable[[Sequence[DataFile]], Iterator[Sequence[Array]]],
    check: Callable[[], None],
) -> tuple[int, int]:
    """Merge each partition's small files. Give how many files went, and how many came."""
    publish(manager, table)
    log, small = Log(dataset_of(table)), defaultdict(list)
    log.require_fit(table, whole=True)  # A merged file would lack the further columns.
    for file in log.files():
        if file.size < SMALL_FILE_BYTES:
            small[tuple(file.partition.items())].append(file)
    merged: list[DataFile] = []
    writers: list[FileWriter] = []
    try:
        for files in (each for each in small.values() if len(each) > 1):
            writers.append(writer := FileWriter(table, dataset_of(table), check))
            for arrays in read(files):
                writer.add(arrays)
            if len(writer.finish()) < len(files):
                merged += files
            else:
                writer.discard()
    except BaseException:
        for writer in writers:
            writer.discard()
        raise
    added = [file for writer in writers for file in writer.files]
    if merged:
        log.commit(added, merged=merged)
        _advance_head(manager, table)
    log.remove_unused()
    return len(merged), len(added)


def _advance_head(manager: TransactionManager, table: Table) -> None:
    """The files that the old head names are deleted in time."""
    transaction = manager.begin(Control(0), Isolation.READ_COMMITTED)
    try:
        transaction.lock_latest(table.storage_id, _HEAD, LockMode.UPDATE)
        set_head(transaction, table, Log(dataset_of(table)).version)
        transaction.commit()
    finally:
        transaction.rollback()
