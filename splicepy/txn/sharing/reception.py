"""The owner's side of its guests' calls.

Invariant: a guest keeps its snapshots and locks until it leaves or dies, and no reply holds what
was read after that. A commit that fails unexpectedly gets no reply, so an error never hides one.
"""

from __future__ import annotations

import inspect
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

from msgspec import DecodeError, Raw, msgpack

from splicepy.errors import DatabaseError, SqlState
from splicepy.txn import records
from splicepy.txn.cluster.attachment import Attachment
from splicepy.txn.cluster.messages import (
    PROTOCOL,
    Call,
    Failure,
    Reply,
    Welcome,
    decode_call,
    decoders,
    encode,
)
from splicepy.txn.cluster.serving import ServingOracle
from splicepy.txn.cluster.timing import Time
from splicepy.txn.control import Control
from splicepy.txn.followers import FollowerRegister
from splicepy.txn.manager import Activity
from splicepy.txn.reclaimer import Reclaimer
from splicepy.txn.sharing.calls import Guest

_CALLS = {
    name: method
    for name, method in inspect.getmembers(Guest, inspect.isfunction)
    if not name.startswith("_")
}
_DRAIN_SECONDS = 2.0
_POLL_SECONDS = 0.005


class Reception:
    def __init__(
        self,
        oracle: ServingOracle,
        followers: FollowerRegister,
        reclaimer: Reclaimer,
        own_activity: Callable[[], list[Activity]],
        tell_owner: Callable[[int, int], None],
    ) -> None:
        self.oracle, self.followers, self.reclaimer = oracle, followers, reclaimer
        self.time = Time()
        self.draining = False
        self._drained = threading.Event()
        self._own_activity, self._tell_owner = own_activity, tell_owner
        self._opened = oracle.last_change(0)  # No commit ever writes table 0.
        self._attaching = threading.Lock()
        self._counting = threading.Lock()
        self._guests: dict[int, Guest] = {}
        self._vacuuming = ThreadPoolExecutor(1, "splicepy-vacuum")
        self._vacuums = Control(0)

    @contextmanager
    def conversation(self) -> Iterator[Callable[[bytes], bytes]]:
        """One connection. A guest that attaches over it is let go when it ends."""

        def answer(request: bytes) -> bytes:
            try:
                call = decode_call(request)
            except DecodeError:
                call = None
            if call is None or call.protocol != PROTOCOL:
                message = "the process that owns the database runs another version of splicepy"
                return encode(Reply(True, Failure.of(SqlState.PROTOCOL_VIOLATION.error(message))))
            return encode(self._answer(call, ending))

        with ExitStack() as ending:
            yield answer

    def attachments(self) -> list[Guest]:
        return [each for each in self._guests.copy().values() if not each.closed]

    def activity(self) -> list[Activity]:
        reported = [each for guest in self.attachments() for each in guest.transactions]
        return self._own_activity() + reported

    def exchange_writes(self, reporter: Attachment, rows: dict[int, int]) -> dict[int, int]:
        for table, count in rows.items():
            self._tell_owner(table, count)
        self.tell_guests(rows, reporter)
        with self._counting:
            foreign, reporter.foreign_writes = reporter.foreign_writes, Counter()
            return dict(foreign)

    def tell_guests(self, rows: Mapping[int, int], writer: Attachment | None = None) -> None:
        if rows and self._guests:
            with self._counting:
                for guest in self.attachments():
                    if guest is not writer:
                        guest.foreign_writes.update(rows)

    def start_vacuum(self) -> Future[None]:
        return self._vacuuming.submit(self.reclaimer.vacuum, self._vacuums.check)

    def drain(self) -> None:
        """Give the transactions that hold locks a moment to end, and let no others take any."""
        self.draining = True
        deadline = time.monotonic() + _DRAIN_SECONDS
        try:
            while any(each.is_busy for each in self.attachments()) and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
        finally:
            self._drained.set()

    def send_on(self) -> ConnectionError:
        """What ends a call that is for the next owner, once it can no longer harm others."""
        self._drained.wait()
        return ConnectionResetError("the owner is closing")

    def close(self) -> None:
        self._vacuums.cancelled = True
        self._vacuuming.shutdown(cancel_futures=True)

    def _answer(self, call: Call, ending: ExitStack) -> Reply:
        guest = self._guests.get(call.attachment)
        if call.attachment and (guest is None or guest.closed):
            return Reply(False)
        reply = Reply(True, lease_seconds=math.inf)
        try:
            if guest is None:
                guest, welcome = self._attach(*msgpack.decode(call.arguments))
                ending.callback(self._let_go, guest)
                reply.result = Raw(encode(welcome))
            else:
                method = _CALLS[call.method]
                reply.result = Raw(encode(method(guest, *decoders(method)[0](call.arguments))))
        except DatabaseError as error:
            reply.failure = Failure.of(error)
        except Exception as error:
            if isinstance(error, ConnectionError) or call.method == Guest.commit_rows.__name__:
                raise
            reply.failure = Failure.of(SqlState.INTERNAL_ERROR.error(f"in the owner: {error!r}"))
        if guest is not None and guest.closed:
            return Reply(False)
        newest = self.oracle.snapshot
        reply.slot, reply.timestamp = newest.slot, newest.timestamp
        if newest.slot > call.known_slot:
            reply.changes = self.oracle.changes_since(call.known_timestamp)
        return reply

    def _attach(self, client: int, attempt: int, oldest_slot: int) -> tuple[Guest, Welcome]:
        oracle = self.oracle
        with self._attaching:
            client = client or oracle.counters.take(records.PROCESS_COUNTER)
            for former in tuple(self._guests.values()):
                if former.client == client:
                    if former.attempt > attempt:
                        raise ConnectionResetError("nobody is waiting for this answer")
                    former.detach()  # Its commits settle now, so that it can ask of them.
            horizon = oracle.oldest_snapshot()
            oldest = oracle.snapshot_of(min(oldest_slot, oracle.snapshot.slot)) or horizon
            guest = Guest(self, oracle.flush_timestamp(), client, attempt, oldest)
            self._guests[guest.number] = guest
        return guest, Welcome(guest.number, client, horizon.timestamp, self._opened)

    def _let_go(self, guest: Guest) -> None:
        guest.detach()
        del self._guests[guest.number]
