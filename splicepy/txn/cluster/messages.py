"""Calls to the oracle and their replies, as MessagePack. Nothing here is pickled.

A call names a method, whose annotations give the types of its arguments and its result.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, get_type_hints

from msgspec import Raw, Struct, field, msgpack

from splicepy.errors import DatabaseError, SqlState

PROTOCOL = 1

encode = msgpack.Encoder().encode


class Call(Struct, array_like=True):
    protocol: int
    database: str
    attachment: int  # Zero, to ask for one.
    known_slot: int
    known_timestamp: int
    method: str
    arguments: Raw


class Failure(Struct, array_like=True):
    sqlstate: str
    message: str
    detail: str | None
    hint: str | None

    @classmethod
    def of(cls, error: DatabaseError) -> Failure:
        return cls(error.sqlstate, error.message, error.detail, error.hint)

    def error(self) -> DatabaseError:
        return SqlState(self.sqlstate).error(self.message, detail=self.detail, hint=self.hint)


class Reply(Struct, array_like=True):
    # False if the host does not lead, or has let the caller go: the call's outcome is unknown.
    attached: bool
    failure: Failure | None = None
    result: Raw = field(default_factory=lambda: Raw(encode(None)))
    slot: int = 0  # The newest commit.
    timestamp: int = 0
    changes: dict[int, int] = field(default_factory=dict)  # Tables' last commits, where news.
    lease_seconds: float = 0.0  # How long the caller's snapshots are sure to be kept.
    flush_timestamp: int = 0  # Drawn after the call, and so after any lock that it granted.


class Welcome(Struct, array_like=True):
    attachment: int  # Also a timestamp, above those of all that the client flushed before.
    client: int
    horizon: int  # No snapshot with an earlier timestamp is kept.
    opened: int  # No table has a later commit that `Reply.changes` will not tell of.


decode_call = msgpack.Decoder(Call).decode
decode_reply = msgpack.Decoder(Reply).decode


@cache
def decoders(method: Callable[..., Any]) -> tuple[Callable[[Raw], Any], Callable[[Raw], Any]]:
    """Return the decoders of a method's arguments, all of which are given, and of its result."""
    hints = get_type_hints(method)
    result = hints.pop("return")
    arguments = tuple[*hints.values()] if hints else tuple[()]  # type: ignore[misc]
    return msgpack.Decoder(arguments).decode, msgpack.Decoder(result).decode
