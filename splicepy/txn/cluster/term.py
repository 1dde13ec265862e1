"""One leader's time in office for one database: taking over, answering clients, and leaving.

Invariant: a client keeps its snapshots and locks for as long as any reply has promised. Once the
leader is deposed, no reply says more than that, so an error never hides a commit.
"""

from __future__ import annotations

import inspect
import threading
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress

from msgspec import Raw, msgpack

from splicepy.errors import DatabaseError, SqlState
from splicepy.storage.contract import SharedStore
from splicepy.txn import records
from splicepy.txn.cluster.attachment import Attachment
from splicepy.txn.cluster.clock import Clock
from splicepy.txn.cluster.fencing import FencedStore, fence
from splicepy.txn.cluster.leader import Leader
from splicepy.txn.cluster.messages import Call, Failure, Reply, Welcome, decoders, encode
from splicepy.txn.cluster.reclaiming import ClusterReclaimer
from splicepy.txn.cluster.timing import LEASE_SECONDS, SILENCE_SECONDS, Time
from splicepy.txn.followers import FollowerRegister

_CALLS = {
    name: method
    for name, method in inspect.getmembers(Attachment, inspect.isfunction)
    if not name.startswith("_")
}
_GIVING_BACK = {"detach", "end", "leave_queue"}  # These need no HBase, so they work without it.


class Term:
    def __init__(self, store: SharedStore, clock: Clock, time: Time) -> None:
        """Take over, having claimed the clock."""
        self.time = time
        self.store = FencedStore(store, fence(store, time), clock, time)
        self.oracle = Leader(self.store, time)
        self.followers = FollowerRegister(self.oracle, time.unix_microseconds)
        self.reclaimer = ClusterReclaimer(self.oracle, time.unix_microseconds, self.followers)
        # Last, since its failure is what shows that a rival's doings may have been loaded.
        clock.reserve()
        self.followers.persist()
        self.idle_since = time.now()
        self._attaching = threading.Lock()
        self._counting = threading.Lock()
        self._promising = threading.Lock()  # A client is given a lease or given up, never both.
        self._attachments: dict[int, Attachment] = {}
        self._vacuuming = ThreadPoolExecutor(1, "splicepy-vacuum")

    def answer(self, call: Call) -> Reply:
        attachment = self._attachments.get(call.attachment)
        if call.attachment and (attachment is None or attachment.closed):
            return Reply(False)
        if call.known_slot > self.oracle.snapshot.slot:  # A successor has served the caller.
            return Reply(False)
        reply = Reply(True)
        try:
            with self._in_office(call.method):
                if attachment is None:
                    attachment, welcome = self._attach(*msgpack.decode(call.arguments))
                    reply.result = Raw(encode(welcome))
                else:
                    method = _CALLS[call.method]
                    arguments = decoders(method)[0](call.arguments)
                    reply.result = Raw(encode(method(attachment, *arguments)))
            reply.flush_timestamp = self.oracle.flush_timestamp()
        except DatabaseError as error:
            reply.failure = Failure.of(error)
        except Exception as error:
            if call.method == "commit":  # It may have gone through, so nothing can be said.
                raise
            reply.failure = Failure.of(SqlState.INTERNAL_ERROR.error(f"in the oracle: {error!r}"))
        if self.store.deposed:
            return Reply(False, reply.failure)
        if attachment is not None:
            with self._promising:
                attachment.heard = now = self.time.now()
                if attachment.closed:
                    return Reply(False)
            reply.lease_seconds = self.store.lease_ends - now
        newest = self.oracle.snapshot
        reply.slot, reply.timestamp = newest.slot, newest.timestamp
        if newest.slot > call.known_slot:
            reply.changes = self.oracle.changes_since(call.known_timestamp)
        return reply

    def hang_up(self, number: int) -> None:
        if attachment := self._attachments.get(number):
            attachment.hung_up = True

    def attachments(self) -> list[Attachment]:
        return [each for each in self._attachments.copy().values() if not each.closed]

    def exchange_writes(self, reporter: Attachment, rows: dict[int, int]) -> dict[int, int]:
        with self._counting:
            for other in self.attachments() if rows else ():
                if other is not reporter:
                    other.foreign_writes.update(rows)
            foreign, reporter.foreign_writes = reporter.foreign_writes, Counter()
            return dict(foreign)

    def start_vacuum(self) -> Future[None]:
        return self._vacuuming.submit(self.reclaimer.vacuum, self.store.check)

    def let_go_of_the_dead(self) -> None:
        for attachment in tuple(self._attachments.values()):
            self.idle_since = now = self.time.now()
            patience = LEASE_SECONDS if attachment.hung_up else SILENCE_SECONDS
            with self._promising:
                if now - attachment.heard > patience:
                    attachment.closed = True
            if attachment.closed:
                attachment.detach()
                self._attachments.pop(attachment.number, None)

    def close(self) -> None:
        try:
            self.reclaimer.stop(wait=False)
            with suppress(DatabaseError):  # The next leader can do all of this.
                self.store.check()
                self.oracle.finish_commits()
                self.oracle.save_progress()
                with self._attaching:
                    self.oracle.resign(farewell=not self.attachments())
        finally:
            self.store.close()
            self._vacuuming.shutdown(wait=False)

    @contextmanager
    def _in_office(self, method: str) -> Iterator[None]:
        """Confirm afterwards too: during a pause, a successor may reclaim what the call reads."""
        if method in _GIVING_BACK:
            yield
            return
        self.store.confirm()
        try:
            yield
        except DatabaseError:
            self.store.confirm()
            raise
        if method != "commit":  # The log has confirmed that, and no error may follow it.
            self.store.confirm()

    def _attach(self, client: int, attempt: int, oldest_slot: int) -> tuple[Attachment, Welcome]:
        with self._attaching:
            self.store.check()
            client = client or self.oracle.counters.take(records.CLIENT_COUNTER)
            for former in tuple(self._attachments.values()):
                if former.client == client:
                    if former.attempt > attempt:  # Nobody is waiting for this answer.
                        raise SqlState.CONNECTION_FAILURE.error("the client has since attached")
                    former.detach()  # Its commits settle now, so that it can ask of them.
            horizon = self.oracle.oldest_snapshot()
            known = min(oldest_slot, self.oracle.snapshot.slot)  # A new client has no snapshot.
            oldest = self.oracle.snapshot_of(known) or horizon
            attachment = Attachment(self, self.oracle.flush_timestamp(), client, attempt, oldest)
            self._attachments[attachment.number] = attachment
        return attachment, Welcome(attachment.number, client, horizon.timestamp, self.oracle.opened)
