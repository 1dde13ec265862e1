"""Names as text: folding, quoting, and reading the lists that settings and regclass hold."""

from __future__ import annotations

import re
import string

from splicepy.errors import SqlState, unsupported
from splicepy.sql import keywords
from splicepy.sql.patterns import BLANKS, QUOTED_NAME_BODY
from splicepy.sql.syntax.queries import Name
from splicepy.values.reserved_words import DATABASE_NAME, NEED_QUOTES
from splicepy.values.reserved_words import quote_identifier as quote_identifier
from splicepy.values.types import MAX_NAME_BYTES as MAX_NAME_BYTES

KEYWORDS: frozenset[str] = NEED_QUOTES | keywords.UNRESERVED  # In lower case.

_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def fold(word: str) -> str:
    """The name that an unquoted word stands for. Only ASCII letters lose their case."""
    if word.isascii():
        return word[:MAX_NAME_BYTES].lower()
    return truncate(word.translate(_ASCII_LOWER))


def truncate(name: str) -> str:
    return name.encode(errors="replace")[:MAX_NAME_BYTES].decode(errors="ignore")


def parse_name(text: str) -> Name:
    """Read a name as regclass does, such as `public."My Seq"`."""
    parts = _split(text, ".")
    if not parts:
        raise SqlState.INVALID_NAME.error("invalid name syntax")
    return qualified_name(parts)


def qualified_name(parts: list[str], position: int = 0) -> Name:
    if len(parts) > 3:
        raise SqlState.SYNTAX_ERROR.error(
            f"improper qualified name (too many dotted names): {'.'.join(parts)}", position=position
        )
    if len(parts) == 3 and parts[0] != DATABASE_NAME:
        raise unsupported(f'the cross-database reference "{".".join(parts)}"', position)
    return Name(parts[-1], parts[-2] if len(parts) > 1 else None, position)


def split_identifiers(text: str) -> list[str]:
    """Read a comma-separated list of names, such as the value of search_path."""
    parts = _split(text, ",")
    if parts is None:
        raise SqlState.INVALID_PARAMETER_VALUE.error(
            f'invalid list of names: "{text}"', detail="List syntax is invalid."
        )
    return parts


def _split(text: str, separator: str) -> list[str] | None:
    if not text.strip(BLANKS):
        return []
    item = re.compile(
        rf'[{BLANKS}]*+(?:"({QUOTED_NAME_BODY})"|(?!")([^{separator}{BLANKS}]++))'
        rf"[{BLANKS}]*+([{separator}]|\Z)"
    )
    parts, start = [], 0
    while found := item.match(text, start):
        quoted, word, more = found.groups()
        parts.append(fold(word) if word else truncate(quoted.replace('""', '"')))
        if not more:
            return parts
        start = found.end()
    return None
