"""Pooled connections to HBase's Thrift gateway.

Invariant: work either finishes or fails, naming HBase, within about the time-out. It is tried
again until then, so it must be safe to repeat, and a failed write may still land later. A
connection that was interrupted is never used again: it could hand back another call's reply.
"""

from __future__ import annotations

import logging
import os
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, TypeVar

import happybase
import Hbase_thrift
from thriftpy2.thrift import TException

from splicepy.cluster.address import Address
from splicepy.errors import DatabaseError, SqlState
from splicepy.storage import failures

T = TypeVar("T")
Client = Any  # Generated from Hbase.thrift when happybase is imported.

_MOST_IDLE_CONNECTIONS = 32
_PARALLEL_CALLS = 8
_PAUSE_SECONDS = 0.1
NOT_FOUND = "TableNotFoundException"
_TOO_LARGE = ("size too large", "exceeds limit", "Row length")

logging.getLogger("thriftpy2").addHandler(logging.NullHandler())  # It logs what it also raises.


class Gateway:
    def __init__(self, address: Address) -> None:
        self._address = address
        self._idle: deque[happybase.Connection] = deque()
        self._threads = ThreadPoolExecutor(_PARALLEL_CALLS, "splicepy-hbase")
        self._process: int | None = os.getpid()
        try:
            self._idle.append(self._connect())
        except (TException, OSError) as error:
            raise self._unreachable(SqlState.CANNOT_CONNECT, error) from None

    def check(self) -> None:
        if self._process != os.getpid():
            raise failures.closed() if self._process is None else failures.inherited()

    def close(self) -> None:
        self._process = None
        self._threads.shutdown(wait=False)
        while connection := self._take():
            connection.close()

    def run(self, work: Callable[[Client], T]) -> T:
        deadline = time.monotonic() + self._address.timeout_seconds
        while True:
            self.check()
            connection = pooled = self._take()
            try:
                connection = connection or self._connect()
                result = work(connection.client)
            except BaseException as error:
                if connection is not None:
                    connection.close()
                if not isinstance(error, TException | OSError):
                    raise
                self._refuse_to_repeat(error)
                if time.monotonic() >= deadline:
                    raise self._unreachable(SqlState.CONNECTION_FAILURE, error) from None
                if pooled is None:  # Else the gateway may just have closed an idle connection.
                    time.sleep(_PAUSE_SECONDS)
                continue
            if len(self._idle) < _MOST_IDLE_CONNECTIONS:
                self._idle.append(connection)
            else:
                connection.close()
            return result

    def run_all(self, works: Sequence[Callable[[Client], object]]) -> None:
        """Do them side by side, in no order."""
        futures = []
        try:
            for work in works[1:]:
                try:
                    futures.append(self._threads.submit(self.run, work))
                except RuntimeError:  # The interpreter is exiting, and starts no more threads.
                    self.run(work)
            if works:
                self.run(works[0])
            if futures:
                wait(futures, return_when="FIRST_EXCEPTION")
            for future in futures:
                future.result()
        finally:
            for future in futures:
                future.cancel()

    def _take(self) -> happybase.Connection | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def _connect(self) -> happybase.Connection:
        address = self._address
        return happybase.Connection(address.host, address.port, address.timeout_seconds * 1000)

    def _refuse_to_repeat(self, error: Exception) -> None:
        reason = _reason(error)
        if is_table_missing(error):
            raise SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE.error(
                "HBase lacks a table of this database", detail=reason
            ) from None
        if any(sign in reason for sign in _TOO_LARGE):
            raise SqlState.PROGRAM_LIMIT_EXCEEDED.error(
                "a row or key is larger than HBase allows", detail=reason
            ) from None

    def _unreachable(self, state: SqlState, error: Exception) -> DatabaseError:
        message = f"could not reach HBase through its Thrift gateway at {self._address.gateway}"
        return state.error(message, detail=_reason(error))


def is_table_missing(error: Exception) -> bool:
    """A disabled table does not count: it may come back, and its rows then need their stamps."""
    return isinstance(error, Hbase_thrift.IOError) and NOT_FOUND in _reason(error)


def _reason(error: Exception) -> str:
    """The first line, without the Java stack that follows it."""
    message = getattr(error, "message", None) or str(error) or type(error).__name__
    text = message.decode(errors="replace") if isinstance(message, bytes) else str(message)
    return text.partition("\n")[0][:500]
