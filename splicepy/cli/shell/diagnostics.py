"""An error as psql shows it, with the SQLSTATE and a caret under the place that it names."""

from __future__ import annotations

import re

from splicepy.cli.shell.cells import width
from splicepy.errors import Error

_LINE_BREAK = re.compile(r"\r\n|\r|\n")
_EXCERPT_COLUMNS = 60
_COLUMNS_AFTER_CARET = 10


def error_text(error: Error, statement: str = "") -> str:
    lines = [f"ERROR:  {error.sqlstate}: {error.message}"]
    if statement and error.position and error.position <= len(statement) + 1:
        lines += _excerpt(statement, error.position - 1)
    notes = (("DETAIL", error.detail), ("HINT", error.hint), ("CONTEXT", error.context))
    return "\n".join(lines + [f"{label}:  {text}" for label, text in notes if text])


def _excerpt(statement: str, index: int) -> list[str]:
    *earlier, before = _LINE_BREAK.split(statement[:index])
    after = _LINE_BREAK.split(statement[index:], maxsplit=1)[0]
    room = max(_EXCERPT_COLUMNS - _columns(before), _COLUMNS_AFTER_CARET)
    right = _fitting(after, room)
    left = _fitting(before[::-1], _EXCERPT_COLUMNS - _columns(right))[::-1]
    lead = f"LINE {len(earlier) + 1}: {'...' if left != before else ''}{left}"
    shown = f"{lead}{right}{'...' if right != after else ''}"
    return [shown.replace("\t", " "), " " * _columns(lead) + "^"]


def _columns(text: str) -> int:
    return sum(max(width(character), 1) for character in text)


def _fitting(text: str, room: int) -> str:
    """The longest start of the text that takes no more than `room` columns."""
    text = text[:room]
    while _columns(text) > room:
        text = text[:-1]
    return text
