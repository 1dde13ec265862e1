"""DuckDB, shut off from everything but the streams that it is given and a place to spill.

Invariant: a query has an instance to itself, so it has its own memory limit, and one that fails
badly harms no other.
"""

from __future__ import annotations

import os
import shutil
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar
from uuid import uuid4

import duckdb
import pyarrow as pa

from splicepy.cache.arrays import Batch
from splicepy.planner.columnar.terms import BEYOND_ROOM
from splicepy.storage.forking import disown_in_children, never_destroy
from splicepy.txn import Control

T = TypeVar("T")
_FATAL = duckdb.FatalException, duckdb.InternalException
_SIGNS_OF_OVERFLOW = "Out of Range Error", "Conversion Error", BEYOND_ROOM
_RESULT_ROWS = 16_384  # In a batch.
_MOST_IDLE = 2
_NICENESS = 5  # On a contended core, a third of the share of other threads.
_POLL_SECONDS = 0.02
_LEAST_MEMORY_BYTES = 64 << 20
_OPERATORS_AT_ONCE = 4  # `work_mem` is for one operator, and DuckDB's limit for the whole query.
# The rest are off: the planner has done their work, or they skip what may fail.
_OPTIMIZERS = frozenset(
    [
        "column_lifetime",
        "common_aggregate",
        "common_subexpressions",
        "deliminator",
        "expression_rewriter",
        "filter_pushdown",
        "in_clause",
        "reorder_filter",
        "top_n",
        "unused_columns",
    ]
)


class EngineFailure(Exception):
    """DuckDB could not answer. That may be an error in the query, or only DuckDB's limits."""


class Overflow(EngineFailure):
    """A value was too large for the way that it was held."""


class Stream:
    """Batches that DuckDB may ask for more than once, and on any of its threads.

    It is told nothing else of them, so it pushes no filter down to Arrow, whose rules differ.
    """

    def __init__(self, schema: Any, batches: Callable[[], Iterable[Batch]]) -> None:
        self._schema, self._batches = schema, batches
        self.error: Exception | None = None  # DuckDB passes on only its text.

    def __arrow_c_schema__(self) -> object:
        return self._schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        batches = self._batches()
        if isinstance(batches, list):  # Then reading it needs no GIL.
            return pa.Table.from_batches(batches, self._schema).__arrow_c_stream__()
        reader = pa.RecordBatchReader.from_batches(self._schema, self._watched(batches))
        return reader.__arrow_c_stream__()

    def _watched(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        try:
            yield from batches
        except Exception as error:
            self.error = error
            raise


def _give_way() -> None:
    """Let transactions have a core first. Only Linux has a priority for each thread."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.nice(_NICENESS)


class _Instance:
    def __init__(self, spill_root: Path) -> None:
        self._spill_directory, self._memory_bytes = spill_root / f"spill-{uuid4().hex}", 0
        self._running: Future[Any] | None = None
        self._connection: duckdb.DuckDBPyConnection | None = None

    def _connect(self) -> duckdb.DuckDBPyConnection:
        """On a query's thread, so that DuckDB's threads inherit its priority."""
        connection = duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "python_enable_replacements": False,
                "temp_directory": str(self._spill_directory),
                "threads": len(os.sched_getaffinity(0)),
            }
        )
        known = connection.execute("SELECT name FROM duckdb_optimizers()").fetchall()
        disabled = ",".join(name for (name,) in known if name not in _OPTIMIZERS)
        connection.execute(
            f"SET disabled_optimizers = '{disabled}'; SET enable_progress_bar = false;"
            " SET enable_external_access = false"
        )
        return connection

    def execute(
        self, sql: str, streams: Mapping[str, Stream], memory_bytes: int, read: Callable[[Any], T]
    ) -> T:
        connection = self._connection = self._connection or self._connect()
        if self._memory_bytes != memory_bytes:
            connection.execute(f"SET memory_limit = '{memory_bytes}B'")
            self._memory_bytes = memory_bytes
        try:
            for name, stream in streams.items():
                connection.register(name, stream)
            with connection.sql(sql).to_arrow_reader(_RESULT_ROWS) as reader:
                return read(reader)
        finally:
            for name in streams:
                connection.unregister(name)

    def start(self, work: Callable[[], T]) -> Future[T]:
        """On the caller's thread, DuckDB would not see a cancel, and would swallow an interrupt."""
        outcome: Future[T] = Future()

        def run() -> None:
            try:
                _give_way()
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)

        try:
            threading.Thread(target=run, name="splicepy-columnar", daemon=True).start()
        except RuntimeError as error:
            outcome.set_exception(EngineFailure(str(error)))
        self._running = outcome
        return outcome

    def stop(self) -> None:
        while (running := self._running) is not None and not running.done():
            if self._connection is not None:
                self._connection.interrupt()
            wait([running], _POLL_SECONDS)
        self._running = None

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
        shutil.rmtree(self._spill_directory, ignore_errors=True)


class Engine:
    def __init__(self, spill_root: Path) -> None:
        self._spill_root = spill_root
        self._lock = threading.RLock()
        self._all: set[_Instance] = set()
        self._idle: list[_Instance] = []
        self._is_closed = False
        disown_in_children(self)

    def run(
        self,
        sql: str,
        streams: Mapping[str, Stream],
        control: Control,
        work_mem_bytes: int,
        read: Callable[[Any], T],
    ) -> T:
        """Give what `read` makes of a reader of the result's batches."""
        instance, is_sound = self._take(), False
        memory_bytes = max(_OPERATORS_AT_ONCE * work_mem_bytes, _LEAST_MEMORY_BYTES)
        running = instance.start(lambda: instance.execute(sql, streams, memory_bytes, read))
        try:
            while not wait([running], _POLL_SECONDS).done:
                control.check()
            is_sound = not isinstance(running.exception(), _FATAL)
            return running.result()
        except (duckdb.Error, OSError, pa.ArrowException) as error:
            if not running.done():  # It is a signal's handler that raised.
                raise
            for stream in streams.values():
                if stream.error is not None:
                    raise stream.error from None
            message = str(error).partition("\n")[0]
            is_overflow = any(sign in message for sign in _SIGNS_OF_OVERFLOW)
            raise (Overflow if is_overflow else EngineFailure)(message) from None
        finally:
            instance.stop()
            self._give_back(instance, is_sound)

    def close(self) -> None:
        with self._lock:
            self._is_closed, idle, self._idle = True, self._idle, []
        for instance in self._all.copy():  # As Python exits, a daemon thread may be running one.
            instance.stop()
        for instance in idle:
            self._give_back(instance, False)

    def disown(self) -> None:
        for instance in self._all:
            never_destroy(instance)

    def _take(self) -> _Instance:
        with self._lock:
            if self._idle:
                return self._idle.pop()
        self._all.add(instance := _Instance(self._spill_root))
        return instance

    def _give_back(self, instance: _Instance, is_sound: bool) -> None:
        with self._lock:
            if is_sound and not self._is_closed and len(self._idle) < _MOST_IDLE:
                self._idle.append(instance)
                return
            self._all.discard(instance)
        instance.close()
