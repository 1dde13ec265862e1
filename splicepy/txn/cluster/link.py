"""A client process's line to the leader, and what it has heard over it.

Invariant: a transaction's calls all go to one attachment. When that is lost so are its locks,
and the transaction can only fail, or learn that its commit had gone through.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from msgspec import Raw, Struct, msgpack

from splicepy.errors import DatabaseError, SqlState
from splicepy.storage import failures
from splicepy.storage.contract import END_OF_TIME
from splicepy.txn.cluster.attachment import Attachment, Place, locks_lost
from splicepy.txn.cluster.messages import (
    PROTOCOL,
    Call,
    Reply,
    Welcome,
    decode_reply,
    decoders,
    encode,
)
from splicepy.txn.cluster.timing import Time
from splicepy.txn.control import snapshot_too_old
from splicepy.txn.log import Snapshot

P = ParamSpec("P")
R = TypeVar("R")

_PAUSE_SECONDS = 0.1
_SHARE_OF_LEASE = 0.9  # Our clock may run slower than the leader's.


class ChannelLost(Exception):
    """A call may or may not have been carried out."""


class Channel(Protocol):
    def exchange(self, request: bytes, check: Callable[[], None]) -> bytes:
        """Return the reply, or raise `ChannelLost`. While it waits, it calls `check`."""

    def close(self) -> None: ...


class Line(Struct, eq=False):
    channel: Channel
    attachment: int = 0
    trusted_until: float = float("-inf")  # Till then, none of our snapshots will be reclaimed.


class Hold(Struct):
    """A transaction's presence at the leader."""

    line: Line
    thread: threading.Thread | None = None  # That made its last call.
    flush_timestamp: int = 0  # Unused, and drawn after all of its locks were granted.
    in_doubt: bool = False  # One of its calls was interrupted, and may yet be carried out.


class Link:
    def __init__(
        self, database: str, dial: Callable[[], Channel], time: Time, timeout_seconds: float
    ) -> None:
        """`dial` reaches the leader, or a host that may become it."""
        self._database, self._dial, self._time = database, dial, time
        self._timeout = timeout_seconds
        self._line: Line | None = None
        self._attaching = threading.RLock()
        self._hearing = threading.RLock()
        # Held from taking an old snapshot until it is pinned, and while reporting the oldest.
        self.pinning = threading.RLock()
        self._pins: set[weakref.ref[Snapshot]] = set()
        self._last_changes: dict[int, int] = {}
        self._opened = self._horizon = self._attached_at = self._attempts = 0
        self._unreleased: set[int] = set()  # Ended transactions, that the next call will release.
        self._closed = False
        self.holds: dict[int, Hold] = {}
        self.client = 0
        self.snapshot = self.pin((0, 0))
        self._attached(self._deadline())

    def last_change(self, table: int) -> int:
        return max(self._last_changes.get(table, 0), self._opened)

    def pin(self, place: Place) -> Snapshot:
        snapshot = Snapshot(*place)
        self._pins.add(weakref.ref(snapshot, self._pins.discard))
        return snapshot

    def oldest(self) -> Place:
        newest = self.snapshot
        pinned = [pin() or newest for pin in self._pins.copy()]
        return min((each.slot, each.timestamp) for each in pinned)

    def require_kept(self, snapshot: int, first_flush: int = END_OF_TIME) -> None:
        """Raise unless what was just read at a snapshot, over own flushes, was all still there."""
        line = self._line
        if line is None or self._time.now() >= line.trusted_until:
            self.call(Attachment.touch)
        if first_flush < self._attached_at:
            raise locks_lost()
        if snapshot < self._horizon:
            raise snapshot_too_old()

    def call(
        self, method: Callable[Concatenate[Any, P], R], *arguments: P.args, **_: P.kwargs
    ) -> R:
        """Make a call that is safe to repeat, at whichever leader there comes to be."""
        result: R = self._call(method, arguments, self._deadline())[1]
        return result

    def call_and_pin(
        self, method: Callable[..., Any], pin: Callable[[Any], R], *arguments: object
    ) -> R:
        """Make a call that names a snapshot, and `pin` that while the leader still keeps it."""
        deadline = self._deadline()
        with self.pinning:
            while True:
                line, result = self._call(method, arguments, deadline)
                pinned = pin(result)
                if line is self._line:  # Else another thread may have attached without it.
                    return pinned

    def call_in(
        self,
        transaction: int,
        method: Callable[Concatenate[Any, int, P], R],
        *arguments: P.args,
        **_: P.kwargs,
    ) -> R:
        """Make a call for a transaction."""
        self._release_ended()
        deadline = self._deadline()
        result: R
        while (hold := self.holds.get(transaction)) is None:
            hold = self.holds[transaction] = Hold(self._attached(deadline))
            try:
                result = self.ask_for(hold, method, (transaction, *arguments), deadline)
                return result
            except ChannelLost:  # It held nothing, so it can start at the next leader.
                del self.holds[transaction]
        try:
            result = self.ask_for(hold, method, (transaction, *arguments), deadline)
            return result
        except ChannelLost:
            raise locks_lost() from None

    def ask_for(
        self,
        hold: Hold,
        method: Callable[..., Any],
        arguments: Sequence[object],
        deadline: float = 0,
    ) -> Any:
        if hold.in_doubt or hold.line is not self._line:
            raise locks_lost()
        hold.thread, hold.flush_timestamp, hold.in_doubt = threading.current_thread(), 0, True
        deadline = deadline or self._deadline()
        try:
            result, hold.flush_timestamp = self._ask(hold.line, method, arguments, deadline)
        except DatabaseError:
            hold.in_doubt = False
            raise
        hold.in_doubt = False
        return result

    def end(self, transaction: int) -> None:
        if hold := self.holds.get(transaction):
            thread = threading.current_thread()
            # Garbage collection ends transactions on any thread. If this process leads, that may
            # be one of the leader's, holding a mutex that the call would wait for.
            if thread.daemon and thread is not hold.thread:
                self._unreleased.add(transaction)
            else:
                self._release(transaction)

    def require_locks(self, transaction: int) -> None:
        """Raise unless the transaction still has every lock that it was granted."""
        if hold := self.holds.get(transaction):
            self.require_kept(END_OF_TIME)
            if hold.in_doubt or hold.line is not self._line:
                raise locks_lost()

    def close(self) -> None:
        self._closed = True
        if line := self._line:
            with suppress(ChannelLost, DatabaseError):
                self._ask(line, Attachment.detach, (), self._time.now() + 1)
            self._drop(line)

    def _call(
        self, method: Callable[..., Any], arguments: Sequence[object], deadline: float
    ) -> tuple[Line, Any]:
        self._release_ended()
        while True:
            with suppress(ChannelLost):
                line = self._attached(deadline)
                return line, self._ask(line, method, arguments, deadline)[0]

    def _release_ended(self) -> None:
        for transaction in tuple(self._unreleased):
            self._release(transaction)

    def _release(self, transaction: int) -> None:
        hold = self.holds.get(transaction)
        if hold is not None and hold.line is self._line:
            try:
                self._ask(hold.line, Attachment.end, (transaction, hold.in_doubt), self._deadline())
            except (ChannelLost, DatabaseError):
                self._drop(hold.line)  # The only other way to be rid of its locks.
            except BaseException:
                self._unreleased.add(transaction)
                raise
        self.holds.pop(transaction, None)
        self._unreleased.discard(transaction)

    def _deadline(self) -> float:
        return self._time.now() + self._timeout

    def _attached(self, deadline: float) -> Line:
        """Return the line, having found the leader and attached if there is none."""
        cause = "Another thread is still looking for it."
        while (line := self._line) is None:
            if self._closed:
                raise failures.closed()
            if self._time.now() >= deadline:
                raise self._unreachable(cause)
            if not self._attaching.acquire(timeout=_PAUSE_SECONDS):
                continue
            try:
                if self._line is None:
                    self._attach(deadline)
            except ChannelLost as lost:
                cause = str(lost)
                self._time.sleep(_PAUSE_SECONDS)
            finally:
                self._attaching.release()
        return line

    def _attach(self, deadline: float) -> None:
        line = Line(self._dial())
        try:
            oldest = self.oldest()[0] if self.client else END_OF_TIME
            self._attempts += 1
            reply = self._exchange(line, "", (self.client, self._attempts, oldest), deadline)
            if reply.failure is not None:
                raise reply.failure.error()
        except BaseException:
            line.channel.close()
            raise
        welcome = msgpack.decode(reply.result, type=Welcome)
        line.attachment = self._attached_at = welcome.attachment
        self.client, self._horizon = welcome.client, max(self._horizon, welcome.horizon)
        self._opened = max(self._opened, welcome.opened)
        self._hear(reply)
        self._line = line
        if self._closed:  # By another thread, which found no line to close.
            self.close()

    def _ask(
        self, line: Line, method: Callable[..., Any], arguments: Sequence[object], deadline: float
    ) -> tuple[Any, int]:
        """Return the result, and a timestamp for a flush."""
        reply = self._exchange(line, method.__name__, arguments, deadline)
        self._hear(reply)
        if reply.failure is not None:
            raise reply.failure.error()
        return decoders(method)[1](reply.result), reply.flush_timestamp

    def _exchange(
        self, line: Line, method: str, arguments: Sequence[object], deadline: float
    ) -> Reply:
        def check() -> None:
            if self._time.now() >= deadline:
                raise ChannelLost("It did not answer, as happens while it waits for HBase.")

        known, sent = self.snapshot, self._time.now()
        place = self._database, line.attachment, known.slot, known.timestamp
        request = encode(Call(PROTOCOL, *place, method, Raw(encode(arguments))))
        try:
            reply = decode_reply(line.channel.exchange(request, check))
            if not reply.attached:
                cause = reply.failure.message if reply.failure else "it does not lead"
                raise ChannelLost(f"The last one that was asked said: {cause}.")
        except ChannelLost:
            self._drop(line)
            raise
        line.trusted_until = max(line.trusted_until, sent + reply.lease_seconds * _SHARE_OF_LEASE)
        return reply

    def _hear(self, reply: Reply) -> None:
        if reply.slot > self.snapshot.slot:
            with self._hearing:
                for table, timestamp in reply.changes.items():  # Before the snapshot that has them.
                    self._last_changes[table] = max(timestamp, self._last_changes.get(table, 0))
                if reply.slot > self.snapshot.slot:
                    self.snapshot = self.pin((reply.slot, reply.timestamp))

    def _drop(self, line: Line) -> None:
        with self._hearing:
            if self._line is line:
                self._line = None
        line.channel.close()

    def _unreachable(self, cause: str) -> DatabaseError:
        state = SqlState.CONNECTION_FAILURE if self.client else SqlState.CANNOT_CONNECT
        message = f'no oracle of database "{self._database}" answered within {self._timeout:g} s'
        return state.error(message, detail=cause)
