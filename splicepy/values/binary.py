"""bytea and uuid: their text forms, and functions that encode or digest bytes."""

from __future__ import annotations

import binascii
import os
import re
from collections.abc import Callable, Iterator
from functools import partial

from splicepy.errors import SqlState
from splicepy.values.failures import invalid_byte, invalid_input
from splicepy.values.routines import Environment, Function, Volatility, infallible
from splicepy.values.types import BIGINT, BYTEA, INTEGER, TEXT, UUID

_invalid = SqlState.INVALID_PARAMETER_VALUE.error
_BASE64_LINE = 76


def _from_hex(text: str) -> bytes:
    if "\v" not in text and "\f" not in text:
        try:
            return bytes.fromhex(text)
        except ValueError:
            pass
    rest = re.sub(r"\A(?:[0-9a-fA-F]{2}|[ \t\r\n])*+[0-9a-fA-F]?", "", text)
    if rest:
        raise _invalid(f'invalid hexadecimal digit: "{rest[0]}"')
    raise _invalid("invalid hexadecimal data: odd number of digits")


def _from_escapes(text: str) -> bytes:
    def unescape(match: re.Match[bytes]) -> bytes:
        if not match[1]:
            raise SqlState.INVALID_TEXT_REPRESENTATION.error("invalid input syntax for type bytea")
        return b"\\" if match[1] == b"\\" else bytes([int(match[1], 8)])

    return re.sub(rb"\\(\\|[0-3][0-7][0-7])?", unescape, text.encode())


def _to_escapes(data: bytes) -> str:
    def escape(match: re.Match[bytes]) -> bytes:
        return b"\\\\" if match[0] == b"\\" else b"\\%03o" % match[0][0]

    return re.sub(rb"[\\\0\x80-\xff]", escape, data).decode()


def _from_base64(text: str) -> bytes:
    text = re.sub(r"[ \t\r\n]", "", text)
    if symbol := re.search(r"[^A-Za-z0-9+/=]", text):
        raise _invalid(f'invalid symbol "{symbol[0]}" found while decoding base64 sequence')
    if text.find("=") >= 0 and text.find("=") % 4 < 2:
        raise _invalid('unexpected "=" while decoding base64 sequence')
    try:
        return binascii.a2b_base64(text, strict_mode=True)
    except binascii.Error:
        raise _invalid(
            "invalid base64 end sequence",
            hint="Input data is missing padding, is truncated, or is otherwise corrupted.",
        ) from None


def _to_base64(data: bytes) -> str:
    text = binascii.b2a_base64(data, newline=False).decode()
    return re.sub(f"[^=]{{{_BASE64_LINE}}}", "\\g<0>\n", text)


_CODECS: dict[str, tuple[Callable[[bytes], str], Callable[[str], bytes]]] = {
    "hex": (bytes.hex, _from_hex),
    "base64": (_to_base64, _from_base64),
    "escape": (_to_escapes, _from_escapes),
}


def _codec(name: str) -> tuple[Callable[[bytes], str], Callable[[str], bytes]]:
    if name.lower() not in _CODECS:
        raise _invalid(f'unrecognized encoding: "{name}"')
    return _CODECS[name.lower()]


def parse_bytea(text: str, environment: Environment) -> bytes:
    if "\0" in text:
        raise invalid_byte()
    return _from_hex(text[2:]) if text.startswith("\\x") else _from_escapes(text)


def format_bytea(data: bytes) -> str:
    return "\\x" + data.hex()


def parse_uuid(text: str, environment: Environment) -> bytes:
    match = re.fullmatch(r"(\{)?((?:[0-9a-fA-F]{4}-?){7}[0-9a-fA-F]{4})(?(1)\})", text)
    if not match:
        raise invalid_input("uuid", text)
    return bytes.fromhex(match[2].replace("-", ""))


def format_uuid(data: bytes) -> str:
    digits = data.hex()
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


def _random_uuid() -> bytes:
    data = bytearray(os.urandom(16))
    data[6] = data[6] & 0x0F | 0x40  # Version 4.
    data[8] = data[8] & 0x3F | 0x80  # The variant of RFC 4122.
    return bytes(data)


def _digest(algorithm: str, data: bytes) -> bytes:
    import hashlib

    return hashlib.new(algorithm, data, usedforsecurity=False).digest()


def _checked_index(index: int, count: int) -> int:
    if not 0 <= index < count:
        raise SqlState.ARRAY_SUBSCRIPT_ERROR.error(
            f"index {index} out of valid range, 0..{count - 1}"
        )
    return index


def _get_byte(data: bytes, index: int) -> int:
    return data[_checked_index(index, len(data))]


def _set_byte(data: bytes, index: int, byte: int) -> bytes:
    return data[: _checked_index(index, len(data))] + bytes([byte & 0xFF]) + data[index + 1 :]


def _get_bit(data: bytes, index: int) -> int:
    return data[_checked_index(index, 8 * len(data)) // 8] >> index % 8 & 1


def _set_bit(data: bytes, index: int, bit: int) -> bytes:
    change = (_get_bit(data, index) ^ bit) << index % 8
    if bit not in (0, 1):
        raise _invalid("new bit must be 0 or 1")
    return _set_byte(data, index // 8, data[index // 8] ^ change)


def routines() -> Iterator[Function]:
    yield Function("encode", (BYTEA, TEXT), TEXT, lambda data, name: _codec(name)[0](data))
    yield Function("decode", (TEXT, TEXT), BYTEA, lambda text, name: _codec(name)[1](text))
    yield infallible("md5", (BYTEA,), TEXT, lambda data: _digest("md5", data).hex())
    yield infallible("md5", (TEXT,), TEXT, lambda text: _digest("md5", text.encode()).hex())
    for name in ("sha224", "sha256", "sha384", "sha512"):
        yield infallible(name, (BYTEA,), BYTEA, partial(_digest, name))
    yield Function("get_byte", (BYTEA, INTEGER), INTEGER, _get_byte)
    yield Function("set_byte", (BYTEA, INTEGER, INTEGER), BYTEA, _set_byte)
    yield Function("get_bit", (BYTEA, BIGINT), INTEGER, _get_bit)
    yield Function("set_bit", (BYTEA, BIGINT, INTEGER), BYTEA, _set_bit)
    yield infallible("bit_count", (BYTEA,), BIGINT, lambda data: int.from_bytes(data).bit_count())
    yield infallible("to_hex", (INTEGER,), TEXT, lambda value: f"{value % 2**32:x}")
    yield infallible("to_hex", (BIGINT,), TEXT, lambda value: f"{value % 2**64:x}")
    yield Function(
        "gen_random_uuid", (), UUID, _random_uuid, can_fail=False, volatility=Volatility.VOLATILE
    )
