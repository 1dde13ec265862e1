"""DuckDB, shut off from everything but the streams that it is given and a place to spill.

Invariant: a query has an instance to itself, so it has its own memory limit, and one that fails
badly harms no other.
"""

from __future__ import annotations

import ctypes
import os
import shutil
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

import duckdb
import pyarrow as pa

from splicepy.cache.arrays import Batch
from splicepy.errors import Error
from splicepy.planner.columnar.terms import BEYOND_ROOM
from splicepy.storage.forking import disown_in_children
from splicepy.txn import Control

_RESULT_ROWS = 16_384  # In a batch.
_MOST_IDLE = 2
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
        self.error: BaseException | None = None  # DuckDB passes on only its text.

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
        except (Exception, KeyboardInterrupt) as error:
            self.error = error
            raise


class _Instance:
    def __init__(self, spill_root: Path) -> None:
        self.spill_directory, self.memory_bytes = spill_root / f"spill-{uuid4().hex}", 0
        self.connection = duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "python_enable_replacements": False,
                "temp_directory": str(self.spill_directory),
                "threads": len(os.sched_getaffinity(0)),
            }
        )
        known = self.connection.execute("SELECT name FROM duckdb_optimizers()").fetchall()
        disabled = ",".join(name for (name,) in known if name not in _OPTIMIZERS)
        self.connection.execute(
            f"SET disabled_optimizers = '{disabled}'; SET enable_progress_bar = false;"
            " SET enable_external_access = false"
        )

    def close(self) -> None:
        self.connection.close()
        shutil.rmtree(self.spill_directory, ignore_errors=True)


class Engine:
    def __init__(self, spill_root: Path) -> None:
        self._spill_root = spill_root
        self._changed = threading.Condition()
        self._idle: list[_Instance] = []
        self._running: dict[_Instance, Control] = {}
        self._watcher: threading.Thread | None = None
        self._is_closed = False
        disown_in_children(self)

    @contextmanager
    def run(
        self, sql: str, streams: Mapping[str, Stream], control: Control, work_mem_bytes: int
    ) -> Iterator[Any]:
        """Give a reader of the result's batches."""
        instance, is_sound = self._take(control), False
        connection, memory = instance.connection, _OPERATORS_AT_ONCE * work_mem_bytes
        try:
            if instance.memory_bytes != (memory := max(memory, _LEAST_MEMORY_BYTES)):
                connection.execute(f"SET memory_limit = '{memory}B'")
                instance.memory_bytes = memory
            try:
                for name, stream in streams.items():
                    connection.register(name, stream)
                with connection.sql(sql).to_arrow_reader(_RESULT_ROWS) as reader:
                    yield reader
            finally:
                with self._changed:
                    del self._running[instance]
                for name in streams:
                    connection.unregister(name)
                is_sound = True
        except (duckdb.Error, OSError, pa.ArrowException) as error:
            control.check()
            for stream in streams.values():
                if stream.error is not None:
                    raise stream.error from None
            message = str(error).partition("\n")[0]
            is_overflow = "Out of Range" in message or BEYOND_ROOM in message
            raise (Overflow if is_overflow else EngineFailure)(message) from None
        except (
            RuntimeError
        ) as error:  # This is how DuckDB passes on what a signal's handler raised.
            is_sound = False
            raise (error.__cause__ or error.__context__ or error) from None
        finally:
            self._give_back(instance, is_sound)

    def close(self) -> None:
        with self._changed:
            self._is_closed, idle, self._idle = True, self._idle, []
            self._changed.notify()
        for instance in idle:
            instance.close()

    def disown(self) -> None:
        """In a forked child, DuckDB would wait for ever for its threads to end."""
        for instance in (*self._idle, *self._running):
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(instance))

    def _take(self, control: Control) -> _Instance:
        with self._changed:
            instance = self._idle.pop() if self._idle else None
        instance = instance or _Instance(self._spill_root)
        with self._changed:
            self._running[instance] = control
            if self._watcher is None:
                self._watcher = threading.Thread(
                    target=self._watch, name="splicepy-columnar", daemon=True
                )
                self._watcher.start()
            self._changed.notify()
        return instance

    def _give_back(self, instance: _Instance, is_sound: bool) -> None:
        with self._changed:
            self._running.pop(instance, None)
            if is_sound and not self._is_closed and len(self._idle) < _MOST_IDLE:
                self._idle.append(instance)
                return
        instance.close()

    def _watch(self) -> None:
        """DuckDB cannot ask whether a statement has been cancelled, so it is told."""
        with self._changed:
            while not self._is_closed:
                self._changed.wait(_POLL_SECONDS if self._running else None)
                for instance, control in self._running.items():
                    try:
                        control.check()
                    except Error:
                        with suppress(duckdb.Error):
                            instance.connection.interrupt()
