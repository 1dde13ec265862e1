"""The messages that the server sends, as bytes. Those about rows are in `rows`."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Sequence

from splicepy.errors import Error
from splicepy.session.conversation import StalePlan
from splicepy.values.types import SqlType

_heading = struct.Struct("!ci").pack


def framed(kind: bytes, body: bytes = b"") -> bytes:
    return _heading(kind, len(body) + 4) + body


def string(text: str) -> bytes:
    return text.encode("utf-8", "backslashreplace").replace(b"\0", b"\\x00") + b"\0"


PARSE_COMPLETE, BIND_COMPLETE, CLOSE_COMPLETE = framed(b"1"), framed(b"2"), framed(b"3")
NO_DATA, EMPTY_QUERY, PORTAL_SUSPENDED = framed(b"n"), framed(b"I"), framed(b"s")
COPY_DONE = framed(b"c")
READY, READY_IN_BLOCK, READY_IN_FAILED_BLOCK = (framed(b"Z", s) for s in (b"I", b"T", b"E"))
AUTHENTICATED = framed(b"R", bytes(4))


def sasl_mechanisms(names: Iterable[str]) -> bytes:
    return framed(b"R", (10).to_bytes(4) + b"".join(map(string, names)) + b"\0")


def sasl_challenge(data: bytes) -> bytes:
    return framed(b"R", (11).to_bytes(4) + data)


def sasl_outcome(data: bytes) -> bytes:
    return framed(b"R", (12).to_bytes(4) + data)


def negotiate_version(unknown_options: Sequence[str]) -> bytes:
    names = b"".join(map(string, unknown_options))
    return framed(b"v", struct.pack("!ii", 3 << 16, len(unknown_options)) + names)


def cancel_key(key: bytes) -> bytes:
    return framed(b"K", key)


def parameter_status(name: str, value: str) -> bytes:
    return framed(b"S", string(name) + string(value))


def command_complete(tag: str) -> bytes:
    return b"%b%b\0" % (_heading(b"C", len(tag) + 5), tag.encode("ascii"))


def parameter_description(types: Sequence[SqlType]) -> bytes:
    return framed(b"t", struct.pack(f"!H{len(types)}I", len(types), *(t.oid for t in types)))


def copy_response(inward: bool, binary: bool, width: int) -> bytes:
    body = struct.pack(f"!bH{width}h", binary, width, *[binary] * width)
    return framed(b"G" if inward else b"H", body)


def copy_data(data: bytes) -> bytes:
    return framed(b"d", data)


def report(severity: str, error: Error) -> bytes:
    """An ErrorResponse or, for the milder severities, a NoticeResponse."""
    fields = (
        (b"S", severity),
        (b"V", severity),
        (b"C", error.sqlstate),
        (b"M", error.message),
        (b"D", error.detail),
        (b"H", error.hint),
        (b"P", str(error.position) if error.position else None),
        (b"W", error.context),
        (b"s", error.schema),
        (b"t", error.table),
        (b"c", error.column),
        (b"d", error.datatype),
        (b"n", error.constraint),
        # Drivers know by this name that they should prepare the statement again.
        (b"R", "RevalidateCachedQuery" if isinstance(error, StalePlan) else None),
    )
    body = b"".join(code + string(text) for code, text in fields if text is not None)
    return framed(b"E" if severity in ("ERROR", "FATAL") else b"N", body + b"\0")
