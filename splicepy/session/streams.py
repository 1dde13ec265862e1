"""Results whose later rows are computed only as they are fetched."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from weakref import WeakKeyDictionary

from splicepy.errors import Error, SqlState
from splicepy.executor.run import Host
from splicepy.executor.runtime.spool import materialize
from splicepy.session.results import Result
from splicepy.txn import Transaction
from splicepy.values.types import Row

BATCH_ROWS = 1000


class OpenStreams:
    """The unfinished results of one session. One that its reader drops is forgotten."""

    def __init__(self, host: Host) -> None:
        self._host = host
        # Each with the transaction that it reads in.
        self.results: WeakKeyDictionary[Result, Transaction | None] = WeakKeyDictionary()

    def fetch(self, result: Result) -> list[Row]:
        try:
            rows = list(islice(result.rest or (), BATCH_ROWS))
        except BaseException:
            result.origin = None
            result.rest = _Failing(_interrupted())  # It must not look complete to a second try.
            raise
        result.fetched += len(rows)
        if len(rows) < BATCH_ROWS:
            self.finish(result, result.fetched)
        return rows

    def finish(self, result: Result, row_count: int) -> None:
        result.rest, result.origin, result.row_count = None, None, row_count
        self.results.pop(result, None)

    def settle(self, transaction: Transaction | None = None) -> None:
        """Compute the remaining rows now, because what they depend on is about to change."""
        for result, owner in list(self.results.items()):
            if result.rest is not None and (transaction is None or owner is transaction):
                rest, result.rest, result.origin = result.rest, _Failing(_interrupted()), None
                del self.results[result]
                try:
                    result.rest = iter(materialize(self._host, rest))
                except Error as error:
                    result.rest = _Failing(error)

    def abandon(self) -> None:
        for result in list(self.results):
            result.rest, result.origin = _Failing(_interrupted()) if result.rest else None, None
        self.results.clear()


def _interrupted() -> Error:
    return SqlState.INVALID_CURSOR_STATE.error("the rest of this result is no longer available")


class _Failing(Iterator[Row]):
    def __init__(self, error: Error) -> None:
        self._error = error

    def __next__(self) -> Row:
        raise self._error
