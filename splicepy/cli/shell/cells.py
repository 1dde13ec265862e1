"""Text as it shows on a terminal: how many columns it takes, with control characters spelled out.

The widths are PostgreSQL's, which differ from other tables for joiners and emoji sequences.
"""

from __future__ import annotations

import unicodedata
from functools import cache

_SPELLED = {
    **{code: f"\\x{code:02X}" for code in (*range(0x20), 0x7F) if chr(code) not in "\t\n"},
    **{code: f"\\u{code:04X}" for code in range(0x80, 0xA0)},
    ord("\r"): "\\r",
}
_TAB_STOP = 8


def width(text: str) -> int:
    return len(text) if text.isascii() else sum(map(_character_width, text))


@cache
def _character_width(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in ("W", "F") else 1


def is_plain(text: str) -> bool:
    """Whether the text is one line, with a column for each character."""
    return text.isascii() and text.isprintable()


def display_lines(text: str) -> list[str]:
    if text.isprintable():
        return [text]
    return [_expand_tabs(line) for line in text.translate(_SPELLED).split("\n")]


def widest(text: str) -> int:
    return max(map(width, display_lines(text)))


def _expand_tabs(line: str) -> str:
    *stopped, last = line.split("\t")
    return "".join(part + " " * (_TAB_STOP - width(part) % _TAB_STOP) for part in stopped) + last
