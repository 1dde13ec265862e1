"""Converting between text and the bytes of an encoding."""

from __future__ import annotations

import re
from collections.abc import Iterator

from splicepy.errors import DatabaseError, SqlState, unsupported
from splicepy.values.routines import Environment, Function, Volatility, contextual
from splicepy.values.types import BYTEA, INTEGER, TEXT

_LATIN = dict(enumerate((1, 2, 3, 4, 9, 10, 13, 14, 15, 16), 1))  # Parts of ISO 8859.
_CODECS = {
    **dict.fromkeys(("utf8", "unicode", "sqlascii"), "utf-8"),
    **{f"latin{number}": f"iso8859-{part}" for number, part in _LATIN.items()},
    **{f"iso8859{part}": f"iso8859-{part}" for part in (*_LATIN.values(), 5, 6, 7, 8)},
    **{f"{w}{page}": f"cp{page}" for w in ("win", "windows") for page in (866, *range(1250, 1259))},
    "koi8r": "koi8-r",
    "koi8u": "koi8-u",
}


def _codec(encoding: str) -> str:
    if codec := _CODECS.get(re.sub("[^a-z0-9]", "", encoding.lower())):
        return codec
    raise unsupported(f'encoding "{encoding}"')


def _encoded(_: Environment, text: str, encoding: str) -> bytes:
    try:
        return text.encode(_codec(encoding))
    except UnicodeEncodeError as error:
        raise _untranslatable(text[error.start].encode(), "UTF8", encoding) from None


def _decoded(_: Environment, data: bytes, encoding: str) -> str:
    codec = _codec(encoding)
    try:
        if 0 not in data:
            return data.decode(codec)
        byte = b"\0"
    except UnicodeDecodeError as error:
        byte = data[error.start : error.start + 1]
        if codec != "utf-8":
            raise _untranslatable(byte, encoding, "UTF8") from None
    name = "UTF8" if codec == "utf-8" else encoding.upper()
    message = f'invalid byte sequence for encoding "{name}": 0x{byte.hex()}'
    raise SqlState.CHARACTER_NOT_IN_REPERTOIRE.error(message)


def _untranslatable(character: bytes, source: str, target: str) -> DatabaseError:
    return SqlState.UNTRANSLATABLE_CHARACTER.error(
        f"character with byte sequence {' '.join(f'0x{byte:02x}' for byte in character)}"
        f' in encoding "{source.upper()}" has no equivalent in encoding "{target.upper()}"'
    )


def _converted(environment: Environment, data: bytes, source: str, target: str) -> bytes:
    return _encoded(environment, _decoded(environment, data, source), target)


def routines() -> Iterator[Function]:
    # An index may call them, but as in PostgreSQL they fail only when a row reaches them.
    fixed = Volatility.IMMUTABLE
    yield contextual("convert_to", (TEXT, TEXT), BYTEA, _encoded, fixed)
    yield contextual("convert_from", (BYTEA, TEXT), TEXT, _decoded, fixed)
    yield contextual("convert", (BYTEA, TEXT, TEXT), BYTEA, _converted, fixed)
    yield contextual("length", (BYTEA, TEXT), INTEGER, lambda *given: len(_decoded(*given)), fixed)
