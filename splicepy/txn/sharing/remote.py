"""A guest's stand-ins for the store and the oracle.

Invariant: a read that is repeated at a new owner counts only if that still keeps its snapshot, and
nothing is written there for a transaction whose locks were at the old one.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NoReturn, TypeVar

from splicepy.errors import DatabaseError, SqlState
from splicepy.storage import failures
from splicepy.storage.contract import END_OF_TIME, Cell, Cells, Put, Region
from splicepy.storage.forking import disown_in_children
from splicepy.txn.authority import CommitRequest
from splicepy.txn.buffer import OwnFlush
from splicepy.txn.cluster.link import Channel, ChannelLost, Link
from splicepy.txn.cluster.remote import RemoteFollowers, RemoteOracle
from splicepy.txn.cluster.timing import Time
from splicepy.txn.oracle import Oracle
from splicepy.txn.records import Flush, Storage
from splicepy.txn.sharing.calls import Commits, Guest
from splicepy.txn.visibility import Sight

T = TypeVar("T")
_CLUSTERS_DOUBT = SqlState.STATEMENT_COMPLETION_UNKNOWN


class OwnerLink(Link):
    def __init__(
        self, name: str, dial: Callable[[], Channel], seconds: float, owns: Callable[[], bool]
    ) -> None:
        self._owns = owns
        super().__init__(name, dial, Time(), seconds)

    def end(self, transaction: int) -> None:
        if self._owns():
            super().end(transaction)
        else:  # No thread here is the owner's, so any may wait for it.
            self._release(transaction)

    def require_locks(self, transaction: int) -> None:
        if transaction in self.holds:
            self.call(Guest.touch)  # An owner's promises have no end but its own.
        super().require_locks(transaction)

    def _unreachable(self, cause: str) -> DatabaseError:
        state = SqlState.CONNECTION_FAILURE if self.client else SqlState.OBJECT_IN_USE
        return state.error(
            f'database "{self._database}" is in use by a process that does not answer',
            detail=f"It was asked for {self._timeout:g} s.",
            hint="Resume that process if it is stopped, or end it; then try again.",
        )


class _Reader:
    """The reads of one `Sight`, which tell it what it needs to know of pending versions."""

    def __init__(self, link: Link, snapshot: int = END_OF_TIME, own: int = END_OF_TIME) -> None:
        self._link, self._snapshot, self._first_own_flush = link, snapshot, own
        self.commits: Commits = {}

    def get(self, table: int, key: bytes, below: int) -> Cell | None:
        return self._heard(self._link.call(Guest.get, table, key, below))

    def get_many(self, table: int, keys: Sequence[bytes], below: int) -> list[Cell | None]:
        return self._heard(self._link.call(Guest.get_many, table, list(keys), below))

    def scan(
        self, table: int, start: bytes, stop: bytes, below: int, limit: int, reverse: bool
    ) -> Cells:
        return self._heard(self._link.call(Guest.scan, table, start, stop, below, limit, reverse))

    def _heard(self, reply: tuple[T, Commits]) -> T:
        self._link.require_kept(self._snapshot, self._first_own_flush)
        self.commits.update(reply[1])
        return reply[0]


class RemoteStore(_Reader):
    first_batch_rows = 64

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self.announced: dict[int, int] = {}  # The transactions of flushes that are to come.
        self._refusal: Callable[[], DatabaseError] | None = None
        disown_in_children(self)

    def tables(self) -> list[int]:
        return self._link.call(Guest.tables)

    def regions(self, table: int) -> list[Region]:
        return [Region(b"", b"")]

    def read_log(self, first_slot: int, limit: int) -> list[tuple[int, bytes]]:
        return self._link.call(Guest.read_log, first_slot, limit)

    def ingest(self, *batches: Put) -> None:
        for cells in batches:
            self._link.call_in(self.announced.pop(cells.timestamp), Guest.ingest, cells)

    def check(self) -> None:
        if self._refusal is not None:
            raise self._refusal()

    def close(self) -> None:
        self._refusal = self._refusal or failures.closed

    def disown(self) -> None:
        self._refusal = self._refusal or failures.inherited

    def _refuse(self, *arguments: object, **named: object) -> NoReturn:
        raise SqlState.INTERNAL_ERROR.error("only the owner's oracle may ask this of the store")

    create_table = drop_table = put = stamp = delete = _refuse
    append = last_slot = truncate_log = sync = _refuse


class GuestOracle(RemoteOracle):
    largest_commit_bytes = Oracle.largest_commit_bytes
    store: RemoteStore

    def sight(self, table: int, snapshot: int, own: Sequence[OwnFlush] = ()) -> Sight:
        reader = _Reader(self.link, snapshot, own[0].flush.timestamp if own else END_OF_TIME)
        return Sight(reader, reader.commits, table, snapshot, own)

    def get(self, table: int, key: bytes, snapshot: int) -> Cell | None:
        cell = self.link.call(Guest.visible, table, key, snapshot)
        self.link.require_kept(snapshot)
        return cell

    def committed(self, table: int, key: bytes) -> tuple[int, bytes]:
        return self.link.call(Guest.committed, table, key)

    def announce_flush(self, transaction: int, table: int, start: bytes, stop: bytes) -> Flush:
        flush = super().announce_flush(transaction, table, start, stop)
        self.store.announced[flush.timestamp] = transaction
        return flush

    def commit(self, request: CommitRequest) -> None:
        link, transaction = self.link, request.transaction
        if transaction not in link.holds:
            link.call_in(transaction, Guest.try_each, [])
        arguments = (
            transaction,
            request.puts,
            request.changes,
            request.key_bytes,
            request.sync,
            [entry for entry in request.entries if isinstance(entry, Flush)],
            [entry.table for entry in request.entries if isinstance(entry, Storage)],
            request.dropped,
            [reads.pack() for reads in request.reads],
        )
        self._committing[transaction] = link.snapshot
        try:
            request.outcome = link.ask_for(link.holds[transaction], Guest.commit_rows, arguments)
            del link.holds[transaction]
        except DatabaseError as error:
            request.outcome = error
        except ChannelLost:
            request.outcome = self._outcome(transaction)
        if isinstance(request.outcome, DatabaseError):
            raise request.outcome

    def _outcome(self, transaction: int) -> int | DatabaseError:
        outcome = super()._outcome(transaction)
        if isinstance(outcome, DatabaseError) and outcome.sqlstate == _CLUSTERS_DOUBT:
            outcome.sqlstate = SqlState.TRANSACTION_RESOLUTION_UNKNOWN.value
        return outcome


class GuestFollowers(RemoteFollowers):
    def persist(self) -> None:
        self._call(Guest.persist)
