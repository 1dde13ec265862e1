"""LIKE and ILIKE, and the operators that match regular expressions.

The pieces between a pattern's % signs have fixed lengths, so the earliest place that each fits
is always right and nothing is tried twice.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from splicepy.errors import SqlState
from splicepy.values.regex import regex_matcher
from splicepy.values.routines import Function
from splicepy.values.strings import lower
from splicepy.values.types import BOOLEAN, BYTEA, CHAR, TEXT

_Piece = list[str | None]  # Characters, with None for _.


def _tokens(pattern: str) -> list[str]:
    return re.findall(r"(?s)\\?.", pattern)


def like_prefix(pattern: str) -> str:
    """The text that every match starts with: all before the first wildcard."""
    prefix = []
    for token in _tokens(pattern):
        if token in ("%", "_", "\\"):
            break
        prefix.append(token[-1])
    return "".join(prefix)


def _literal_matcher(pieces: list[str]) -> Callable[[str], bool]:
    if len(pieces) == 1:
        return pieces[0].__eq__
    first, *middle, last = pieces
    middle = [piece for piece in middle if piece]
    if not middle and not last:
        return lambda text: text.startswith(first)
    if not middle and not first:
        return lambda text: text.endswith(last)
    if len(middle) == 1 and not first and not last:
        needle = middle[0]
        return lambda text: needle in text

    def matches(text: str) -> bool:
        position = len(first)
        for piece in middle:
            position = text.find(piece, position)
            if position < 0:
                return False
            position += len(piece)
        return text.startswith(first) and text.endswith(last, position)

    return matches


def _wildcard_matcher(pieces: list[_Piece]) -> Callable[[str], bool]:
    first, *rest = ("".join(re.escape(c) if c else "." for c in piece) for piece in pieces)
    middle = "".join(f"(?>.*?{piece})" for piece in rest[:-1])  # Atomic: never tried again.
    match = re.compile(f"{first}{middle}.*{rest[-1]}" if rest else first, re.DOTALL).fullmatch
    return lambda text: match(text) is not None


def _unfinished_escape(pattern: str) -> Callable[[str], bool]:
    """Nothing matches, and it is an error for a text that gets as far as the escape."""
    reaches_escape = _like_matcher(pattern[:-1] + "_%")

    def matches(text: str) -> bool:
        if reaches_escape(text):
            raise SqlState.INVALID_ESCAPE_SEQUENCE.error(
                "LIKE pattern must not end with escape character"
            )
        return False

    return matches


@lru_cache(maxsize=512)
def _like_matcher(pattern: str) -> Callable[[str], bool]:
    pieces: list[_Piece] = [[]]
    for token in _tokens(pattern):
        if token == "\\":
            return _unfinished_escape(pattern)
        if token == "%":
            pieces.append([])
        else:
            pieces[-1].append(None if token == "_" else token[-1])
    if any(None in piece for piece in pieces):
        return _wildcard_matcher(pieces)
    return _literal_matcher(["".join(filter(None, piece)) for piece in pieces])


def _like_escape(pattern: str, escape: str) -> str:
    """The pattern rewritten to use the backslash as its escape."""
    if len(escape) > 1:
        raise SqlState.INVALID_ESCAPE_SEQUENCE.error(
            "invalid escape string", hint="Escape string must be empty or one character."
        )
    if not escape:
        return pattern.replace("\\", "\\\\")
    return re.sub(
        rf"(?s){re.escape(escape)}(.?)|\\",
        lambda match: "\\" + ("\\" if match[1] is None else match[1]),
        pattern,
    )


def _like_bytes(data: bytes, pattern: bytes) -> bool:
    return _like_matcher(pattern.decode("latin-1"))(data.decode("latin-1"))


def _like_escape_bytes(pattern: bytes, escape: bytes) -> bytes:
    return _like_escape(pattern.decode("latin-1"), escape.decode("latin-1")).encode("latin-1")


def routines() -> Iterator[Function]:
    calls: dict[str, Callable[[Any, Any], bool]] = {
        "~~": lambda text, pattern: _like_matcher(pattern)(text),
        "!~~": lambda text, pattern: not _like_matcher(pattern)(text),
        "~~*": lambda text, pattern: _like_matcher(lower(pattern))(lower(text)),
        "!~~*": lambda text, pattern: not _like_matcher(lower(pattern))(lower(text)),
        "~": lambda text, pattern: regex_matcher(pattern, False)(text),
        "!~": lambda text, pattern: not regex_matcher(pattern, False)(text),
        "~*": lambda text, pattern: regex_matcher(pattern, True)(text),
        "!~*": lambda text, pattern: not regex_matcher(pattern, True)(text),
    }
    for symbol, call in calls.items():
        for type in (TEXT, CHAR):  # A character value is matched with its padding.
            yield Function(symbol, (type, TEXT), BOOLEAN, call)
    yield Function("~~", (BYTEA, BYTEA), BOOLEAN, _like_bytes)
    yield Function("!~~", (BYTEA, BYTEA), BOOLEAN, lambda *operands: not _like_bytes(*operands))
    yield Function("like_escape", (TEXT, TEXT), TEXT, _like_escape)
    yield Function("like_escape", (BYTEA, BYTEA), BYTEA, _like_escape_bytes)
