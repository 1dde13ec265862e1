"""Converting between text and the bytes of an encoding."""

from __future__ import annotations

import re
from collections.abc import Iterator

from splicepy.errors import SqlState, unsupported
from splicepy.values.failures import invalid_byte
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
        message = f'character "{text[error.start]}" has no equivalent in encoding "{encoding}"'
        raise SqlState.UNTRANSLATABLE_CHARACTER.error(message) from None


def _decoded(_: Environment, data: bytes, encoding: str) -> str:
    codec = _codec(encoding)
    if 0 in data:
        raise invalid_byte()
    try:
        return data.decode(codec)
    except UnicodeDecodeError as error:
        byte = f"0x{data[error.start]:02x}"
    if codec == "utf-8":
        raise invalid_byte(byte)
    message = f'byte {byte} in encoding "{encoding}" has no equivalent in encoding "UTF8"'
    raise SqlState.UNTRANSLATABLE_CHARACTER.error(message)


def _converted(environment: Environment, data: bytes, source: str, target: str) -> bytes:
    return _encoded(environment, _decoded(environment, data, source), target)


def routines() -> Iterator[Function]:
    # An index may call them, but as in PostgreSQL they fail only when a row reaches them.
    fixed = Volatility.IMMUTABLE
    yield contextual("convert_to", (TEXT, TEXT), BYTEA, _encoded, fixed)
    yield contextual("convert_from", (BYTEA, TEXT), TEXT, _decoded, fixed)
    yield contextual("convert", (BYTEA, TEXT, TEXT), BYTEA, _converted, fixed)
    yield contextual("length", (BYTEA, TEXT), INTEGER, lambda *given: len(_decoded(*given)), fixed)
