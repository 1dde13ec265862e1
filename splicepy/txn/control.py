"""The choices that a session makes about its transactions, and its means of stopping them."""

from __future__ import annotations

import time
from collections.abc import Callable
from enum import Enum, IntEnum, StrEnum

from splicepy.errors import DatabaseError, SqlState


class Isolation(StrEnum):
    READ_COMMITTED = "read committed"
    REPEATABLE_READ = "repeatable read"
    SERIALIZABLE = "serializable"


class ConflictMode(StrEnum):
    WAIT = "wait"  # Queue behind a lock's holder.
    FAIL = "fail"  # Fail with 40001 instead of queueing.
    OPTIMISTIC = "optimistic"  # Take no locks until commit, and check then.


class LockMode(IntEnum):
    """PostgreSQL's row-lock modes, weakest first."""

    KEY_SHARE = 0
    SHARE = 1
    NO_KEY_UPDATE = 2
    UPDATE = 3


class LockWait(Enum):
    BLOCK = "block"
    NOWAIT = "nowait"
    SKIP = "skip"


class RestartStatement(Exception):
    """A READ COMMITTED statement met a newer row: undo it, and run it on a new snapshot."""

    def __init__(self, table: int) -> None:
        self.table = table  # Where the row is.


class Control:
    """One session's settings. Any thread, or a signal handler, may set `cancelled`."""

    __slots__ = (
        "before_wait",
        "buffer_bytes",
        "cancelled",
        "conflict_mode",
        "deadline",
        "lock_timeout_seconds",
        "session_id",
        "statement",
        "synchronous_commit",
    )

    def __init__(self, session_id: int) -> None:
        self.session_id = session_id
        self.conflict_mode = ConflictMode.WAIT
        self.lock_timeout_seconds = 0.0  # Zero is no limit.
        self.synchronous_commit = True
        self.buffer_bytes = 64 << 20  # Memory for writes, beyond which they go to the store.
        self.deadline = 0.0  # By `time.monotonic`; zero is none.
        self.cancelled = False
        self.statement = ""
        self.before_wait: Callable[[], None] = lambda: None  # Told that its thread will block.

    def check(self) -> None:
        if self.cancelled:
            raise SqlState.QUERY_CANCELED.error("canceling statement due to user request")
        if self.deadline and time.monotonic() >= self.deadline:
            raise SqlState.QUERY_CANCELED.error("canceling statement due to statement timeout")


def serialization_failure(cause: str, detail: str) -> DatabaseError:
    return SqlState.SERIALIZATION_FAILURE.error(
        f"could not serialize access due to {cause}",
        detail=detail,
        hint="Roll back, then run the whole transaction again.",
    )


def snapshot_too_old() -> DatabaseError:
    return SqlState.SNAPSHOT_TOO_OLD.error(
        "snapshot too old",
        detail="The row versions of that time have been reclaimed.",
        hint="Ask for a later time, or keep history for longer.",
    )
