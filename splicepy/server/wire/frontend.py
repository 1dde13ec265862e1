"""The messages that clients send, from their bytes.

Invariant: whatever the bytes and however they are cut, the decoder gives a message, asks for
more, or raises Fatal. A length is checked before its body is waited for.
"""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import TypeAlias

from msgspec import Struct

from splicepy.errors import OperationalError, SqlState

SMALL_MESSAGE_BYTES = 10_000  # Any before authentication, and those that carry no SQL or data.
LARGE_MESSAGE_BYTES = 256 << 20
_CANCEL, _TLS, _GSS = 80877102, 80877103, 80877104
_int32 = struct.Struct("!i").unpack_from
_count = struct.Struct("!H").unpack_from


class Fatal(OperationalError):
    """An error that ends the connection."""


def fatal(state: SqlState, message: str, hint: str | None = None) -> Fatal:
    error = Fatal(message, hint=hint)
    error.sqlstate = state.value
    return error


def violation(message: str) -> Fatal:
    return fatal(SqlState.PROTOCOL_VIOLATION, message)


class Startup(Struct):
    minor_version: int
    parameters: dict[str, str]


class EncryptionRequest(Struct):
    tls: bool  # Else GSSAPI.


class CancelRequest(Struct):
    key: bytes  # The body of the BackendKeyData that its target was sent.


class Query(Struct, gc=False):
    text: bytes


class Parse(Struct, gc=False):
    name: str
    text: bytes
    type_oids: tuple[int, ...]


class Bind(Struct, gc=False):
    portal: str
    statement: str
    formats: tuple[int, ...]
    values: list[bytes | None]
    result_formats: tuple[int, ...]


class Describe(Struct, gc=False):
    is_portal: bool
    name: str


class Close(Struct, gc=False):
    is_portal: bool
    name: str


class Execute(Struct, gc=False):
    portal: str
    most_rows: int  # Zero or less for all.


class CopyData(Struct, gc=False):
    data: bytes


class CopyFail(Struct):
    reason: str


class CopyDone(Struct):
    pass


class Sync(Struct):
    pass


class Flush(Struct):
    pass


class Terminate(Struct):
    pass


class FunctionCall(Struct):
    pass


Opening: TypeAlias = Startup | EncryptionRequest | CancelRequest
Message: TypeAlias = (
    Query
    | Parse
    | Bind
    | Describe
    | Close
    | Execute
    | CopyData
    | CopyFail
    | CopyDone
    | Sync
    | Flush
    | Terminate
    | FunctionCall
)
_Kind: TypeAlias = tuple[int, Callable[[bytes], Message], bytes, Message | None]


class Decoder:
    """Each way of taking a message gives None until the whole of it has been fed."""

    __slots__ = ("pending",)

    def __init__(self) -> None:
        self.pending = bytearray()

    def feed(self, data: bytes) -> None:
        self.pending += data

    def opening(self) -> Opening | None:
        if len(self.pending) < 4:
            return None
        if not 8 <= _int32(self.pending)[0] <= SMALL_MESSAGE_BYTES:
            raise violation("invalid length of startup packet")
        body = self._body(0, SMALL_MESSAGE_BYTES)
        return None if body is None else _opening(_int32(body)[0], body[4:])

    def sasl_response(self) -> bytes | None:
        if self.pending and self.pending[0] != ord("p"):
            raise violation(f"expected SASL response, got message type {self.pending[0]}")
        return self._body(1, SMALL_MESSAGE_BYTES)

    def message(self) -> Message | None:
        pending = self.pending
        if not pending:
            return None
        kind = _KINDS.get(pending[0])
        if kind is None:
            raise violation(f"invalid frontend message type {pending[0]}")
        limit, read, usual_frame, usual_message = kind
        if usual_message is not None and pending.startswith(usual_frame):
            del pending[: len(usual_frame)]
            return usual_message
        body = self._body(1, limit)
        try:
            return None if body is None else read(body)
        except (ValueError, struct.error):
            raise violation("invalid message format") from None

    def _body(self, start: int, limit: int) -> bytes | None:
        pending = self.pending
        if len(pending) < start + 4:
            return None
        (length,) = _int32(pending, start)
        if not 4 <= length <= limit:
            raise violation(f"invalid message length {length}; the limit is {limit} bytes")
        end = start + length
        if len(pending) < end:
            return None
        body = bytes(pending[start + 4 : end])
        del pending[:end]
        return body


def sasl_initial_response(body: bytes) -> tuple[str, bytes]:
    """The mechanism that the client chose, and its first message."""
    mechanism, _, rest = body.partition(b"\0")
    if len(rest) < 4 or _int32(rest)[0] != len(rest) - 4:
        raise violation("invalid SASL message")
    return _name(mechanism), rest[4:]


def _opening(code: int, body: bytes) -> Opening:
    if code in (_TLS, _GSS) and not body:
        return EncryptionRequest(code == _TLS)
    if code == _CANCEL:
        return CancelRequest(body)
    major, minor = code >> 16 & 0xFFFF, code & 0xFFFF
    if major != 3:
        message = f"unsupported frontend protocol {major}.{minor}: server supports 3.0 to 3.0"
        raise fatal(SqlState.FEATURE_NOT_SUPPORTED, message)
    try:
        words = body.decode().split("\0")
    except UnicodeDecodeError:
        raise violation("the startup packet is not in UTF-8") from None
    if len(words) % 2 or words[-2:] != ["", ""] or not all(words[:-2:2]):
        raise violation("invalid startup packet layout: expected terminator as last byte")
    return Startup(minor, dict(zip(words[:-2:2], words[1:-2:2], strict=True)))


# The readers below raise ValueError or struct.error if a body is malformed.


def _name(data: bytes) -> str:
    return data.decode("utf-8", "backslashreplace")


def _only_string(body: bytes) -> bytes:
    if body.index(0) != len(body) - 1:
        raise ValueError
    return body[:-1]


def _parse(body: bytes) -> Parse:
    name, text, rest = body.split(b"\0", 2)
    return Parse(_name(name), text, struct.unpack(f"!{_count(rest)[0]}I", rest[2:]))


def _bind(body: bytes) -> Bind:
    portal, statement, rest = body.split(b"\0", 2)
    (count,) = _count(rest)
    formats = struct.unpack_from(f"!{count}h", rest, 2) if count else ()
    at = 4 + 2 * count
    values: list[bytes | None] = []
    for _ in range(_count(rest, at - 2)[0]):
        (length,) = _int32(rest, at)
        at += 4
        if length >= 0:
            values.append(rest[at : at + length])
            at += length
        elif length == -1:
            values.append(None)
        else:
            raise ValueError
    result_formats = struct.unpack(f"!{_count(rest, at)[0]}h", rest[at + 2 :])
    return Bind(_name(portal), _name(statement), formats, values, result_formats)


def _subject(body: bytes) -> tuple[bool, str]:
    return bool((b"S", b"P").index(body[:1])), _name(_only_string(body[1:]))


def _execute(body: bytes) -> Execute:
    return Execute(_name(_only_string(body[:-4])), _int32(body[-4:])[0])


def _bare(message: Message) -> Callable[[bytes], Message]:
    def read(body: bytes) -> Message:
        if body:
            raise ValueError
        return message

    return read


def _kind(
    letter: str, limit: int, read: Callable[[bytes], Message], usual: bytes | None = None
) -> tuple[int, _Kind]:
    """`usual` is a body that comes with nearly every statement, and so is read only once."""
    if usual is None:
        return ord(letter), (limit, read, b"", None)
    frame = letter.encode() + (len(usual) + 4).to_bytes(4) + usual
    return ord(letter), (limit, read, frame, read(usual))


_KINDS = dict(
    [
        _kind("Q", LARGE_MESSAGE_BYTES, lambda body: Query(_only_string(body))),
        _kind("P", LARGE_MESSAGE_BYTES, _parse),
        _kind("B", LARGE_MESSAGE_BYTES, _bind),
        _kind("d", LARGE_MESSAGE_BYTES, CopyData),
        _kind("F", LARGE_MESSAGE_BYTES, lambda body: FunctionCall()),
        _kind("D", SMALL_MESSAGE_BYTES, lambda body: Describe(*_subject(body)), b"P\0"),
        _kind("C", SMALL_MESSAGE_BYTES, lambda body: Close(*_subject(body))),
        _kind("E", SMALL_MESSAGE_BYTES, _execute, bytes(5)),
        _kind("f", SMALL_MESSAGE_BYTES, lambda body: CopyFail(_name(_only_string(body)))),
        _kind("c", SMALL_MESSAGE_BYTES, _bare(CopyDone())),
        _kind("S", SMALL_MESSAGE_BYTES, _bare(Sync()), b""),
        _kind("H", SMALL_MESSAGE_BYTES, _bare(Flush())),
        _kind("X", SMALL_MESSAGE_BYTES, _bare(Terminate())),
    ]
)
