"""Checking, parsing and writing JSON text.

A json value is valid JSON as it was written. A jsonb value is the text that `write` gives, so
the text of any part of it is a jsonb value too. Invariant: neither nests deeper than MAX_DEPTH,
which lets everything here and in the parsers recurse. Parsed documents are shared: never change
one in place.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from functools import lru_cache
from itertools import accumulate
from typing import Any, NoReturn, TypeAlias

import msgspec

from splicepy.errors import DatabaseError, SqlState
from splicepy.values import numerics
from splicepy.values.failures import invalid_byte

Tree: TypeAlias = Any  # None, bool, int or Decimal, str, a list of trees, or a dict of them.

MAX_DEPTH = 256
MAX_LENGTH = 2**28 - 1  # Of a jsonb value that is much longer than what it was made from.
_REMEMBERED_DOCUMENTS = 8
_REMEMBERED_LENGTH = 65_536

STRING = r'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
_KINDS = {"{": "object", "[": "array", '"': "string", "t": "boolean", "f": "boolean", "n": "null"}
_STEPS = {"[": 1, "{": 1, "]": -1, "}": -1}

quote: Callable[[str], str] = json.encoder.encode_basestring
unquote: Callable[[str], str] = msgspec.json.Decoder(str).decode
_decode_members = msgspec.json.Decoder(dict[str, msgspec.Raw] | list[msgspec.Raw]).decode


def invalid_json(detail: str) -> DatabaseError:
    return SqlState.INVALID_TEXT_REPRESENTATION.error(
        "invalid input syntax for type json", detail=detail
    )


def null_escape() -> DatabaseError:
    return SqlState.UNTRANSLATABLE_CHARACTER.error(
        "unsupported Unicode escape sequence", detail="\\u0000 cannot be converted to text."
    )


def too_deep() -> DatabaseError:
    return SqlState.STATEMENT_TOO_COMPLEX.error(
        f"JSON value is nested more than {MAX_DEPTH} levels deep"
    )


def too_long() -> DatabaseError:
    return SqlState.PROGRAM_LIMIT_EXCEEDED.error(
        f"total size of jsonb value exceeds the maximum of {MAX_LENGTH} bytes"
    )


def shallow(text: str) -> str:
    """The text, once it is known not to nest too deeply. It need not be valid JSON."""
    if len(text) > MAX_DEPTH and text.count("[") + text.count("{") > MAX_DEPTH:
        brackets = re.sub(rf'(?s){STRING}?|[^][{{}}"]+|\\', "", text)
        if max(accumulate(map(_STEPS.__getitem__, brackets)), default=0) > MAX_DEPTH:
            raise too_deep()
    return text


def check_escapes(text: str) -> None:
    """Refuse the escapes that the type json may hold but that stand for no text."""
    if "\\u" not in text:
        return
    for match in re.finditer(r"(?i)\\(?:ud[89ab]..\\ud[c-f]..|(u0000)|(ud[89a-f]..)|.)", text):
        if match[1]:
            raise null_escape()
        if match[2]:
            raise invalid_json("Unicode surrogates must come in pairs, high and then low.")


def _refuse_constant(token: str) -> NoReturn:
    raise invalid_json(f'Token "{token}" is invalid.')


def _load(text: str, decoder: json.JSONDecoder) -> Tree:
    try:
        return decoder.decode(text)
    except json.JSONDecodeError as error:
        if "\0" in text:
            raise invalid_byte() from None
        raise invalid_json(
            f"{error.msg.removesuffix(' at')} at character {error.pos + 1}."
        ) from None


_CHECKER = json.JSONDecoder(parse_float=len, parse_int=len, parse_constant=_refuse_constant)


def check_syntax(text: str) -> None:
    _load(shallow(text), _CHECKER)


def _short_decimal(token: str) -> Decimal:
    if "e" in token or "E" in token or len(token) > 1000:
        raise ValueError(token)
    value = Decimal(token)
    return value if value else value.copy_abs()


_decode_usual = msgspec.json.Decoder(float_hook=_short_decimal).decode


def _parse_unusual(text: str) -> Tree:
    room = MAX_LENGTH

    def number(token: str) -> Decimal:
        nonlocal room
        value = numerics.read(token)
        room -= abs(value.adjusted())  # A few characters of exponent spell many digits.
        if room < 0:
            raise too_long()
        return value

    decoder = json.JSONDecoder(
        parse_float=number, parse_int=number, parse_constant=_refuse_constant
    )
    return _load(text, decoder)


def parse(text: str) -> Tree:
    """The tree of a text that has passed `shallow` and `check_escapes`."""
    try:
        return _decode_usual(text)
    except ValueError:  # An exponent, a very long number, or bad syntax.
        return _parse_unusual(text)


_remembered_tree = lru_cache(_REMEMBERED_DOCUMENTS)(parse)


def tree(value: str) -> Tree:
    """A jsonb value, parsed."""
    return _remembered_tree(value) if len(value) <= _REMEMBERED_LENGTH else parse(value)


def _split(value: str) -> Any:
    check_escapes(value)
    return _decode_members(value) if value.lstrip()[0] in "[{" else None


_remembered_members = lru_cache(_REMEMBERED_DOCUMENTS)(_split)


def members(value: str) -> Any:
    """The top level of a json or jsonb value: a dict or list of UTF-8 buffers, or None."""
    return _remembered_members(value) if len(value) <= _REMEMBERED_LENGTH else _split(value)


def elements(array: str) -> list[str]:
    return [str(member, "utf-8") for member in members(array)]


def pairs(value: str) -> list[tuple[str, str]]:
    """An object's keys and their values' text, in order, with any duplicates."""
    check_escapes(value)
    found = []
    next_key = re.compile(rf"\s*[{{,]\s*({STRING})\s*:\s*").match
    end = 0
    while match := next_key(value, end):
        _, end = _CHECKER.raw_decode(value, match.end())
        found.append((unquote(match[1]), value[match.end() : end]))
    return found


def kind(value: str) -> str:
    """What json_typeof says."""
    return _KINDS.get(value.lstrip()[0], "number")


def as_text(value: str) -> str | None:
    """A value with no space around it, as `->>` gives it."""
    if value[0] == '"':
        return unquote(value)
    return None if value == "null" else value


def key_order(key: str) -> tuple[int, str]:
    return len(key) if key.isascii() else len(key.encode()), key


def join_array(values: Iterable[str]) -> str:
    return shallow(f"[{', '.join(values)}]")


def join_object(values: dict[str, str]) -> str:
    """The jsonb object of these jsonb values."""
    parts = [f"{quote(key)}: {values[key]}" for key in sorted(values, key=key_order)]
    return shallow(f"{{{', '.join(parts)}}}")


def write(node: Tree) -> str:
    """A tree as jsonb."""
    form = node.__class__
    if form is str:
        return quote(node)
    if form is int:
        return str(node)
    if form is dict:
        parts = []
        for key in sorted(node, key=key_order):
            parts.append(f"{quote(key)}: {write(node[key])}")
        return f"{{{', '.join(parts)}}}"
    if form is list:
        return f"[{', '.join(map(write, node))}]"
    if form is Decimal:
        return numerics.format_numeric(node)
    return "null" if node is None else "true" if node else "false"


def children(value: str) -> Any:
    """As `members`, but with text for values, and the caller's to change."""
    found = members(value)
    if isinstance(found, dict):
        return {key: str(member, "utf-8") for key, member in found.items()}
    return None if found is None else elements(value)


def join(values: dict[str, str] | list[str]) -> str:
    return join_object(values) if isinstance(values, dict) else join_array(values)
