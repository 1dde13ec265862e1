"""psycopg's placeholders, rewritten as numbered parameters. As in psycopg, quotes hide nothing."""

from __future__ import annotations

import re
from collections.abc import Iterator

from splicepy.errors import DatabaseError, SqlState

_PLACEHOLDER = re.compile(r"%(?:\(([^)]++)\))?(.?)", re.DOTALL)


def number_placeholders(text: str) -> tuple[str, int | tuple[str, ...]]:
    """The text with $1, $2, ..., and either how many `%s` it had or its names in order."""
    numbers: dict[str | int, int] = {}
    pieces: list[str] = []
    kept = 0
    for found, replacement in _replacements(text, numbers):
        pieces += (text[kept : found.start()], replacement)
        kept = found.end()
    pieces.append(text[kept:])
    names = tuple(key for key in numbers if isinstance(key, str))
    return "".join(pieces), names or len(numbers)


def original_position(text: str, position: int) -> int:
    """Where a position in `number_placeholders(text)` is in `text`. Both count from 1."""
    growth = 0
    for found, replacement in _replacements(text, {}):
        start = found.start() + growth
        if position <= start:
            break
        if position <= start + len(replacement):
            return found.start() + 1
        growth += len(replacement) - len(found[0])
    return position - growth


def _replacements(text: str, numbers: dict[str | int, int]) -> Iterator[tuple[re.Match[str], str]]:
    for found in _PLACEHOLDER.finditer(text):
        if found[0] == "%%":
            yield found, "%"
            continue
        name, style = found.groups()
        if style not in ("s", "b", "t"):
            raise _malformed(text, found)
        if numbers and isinstance(next(iter(numbers)), str) != bool(name):
            raise SqlState.SYNTAX_ERROR.error(
                "positional and named placeholders cannot be mixed", position=found.start() + 1
            )
        yield found, f"${numbers.setdefault(name or len(numbers), len(numbers) + 1)}"


def _malformed(text: str, found: re.Match[str]) -> DatabaseError:
    hint = "Write '%%' for a percent sign."
    if found[0] == "%(":
        message = f"incomplete placeholder: '{text[found.start() :].split(maxsplit=1)[0]}'"
    elif found[0].rstrip() == "%":
        message = "incomplete placeholder: '%'"
    else:
        message = f"only '%s', '%b', '%t' are allowed as placeholders, got '{found[0]}'"
    return SqlState.SYNTAX_ERROR.error(message, hint=hint, position=found.start() + 1)
