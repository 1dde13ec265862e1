"""psql's patterns for names, as conditions on the system catalogs."""

from __future__ import annotations

import re

from splicepy.errors import SqlState
from splicepy.sql.identifiers import fold

_PART = re.compile(r'"((?:[^"]|"")*)"?|(.)', re.DOTALL)
_WILDCARDS = {"*": "%", "?": "_"}


def literal(text: str) -> str:
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def not_system(schema: str) -> str:
    return f"{schema} !~ '^pg_(?:catalog|toast)' AND {schema} <> 'information_schema'"


def qualified_match(pattern: str | None, schema: str, name: str, is_visible: str) -> str:
    """A pattern with no schema looks along the search path.

    The system's own objects match only if they, or their schema, are named in full.
    """
    *schemas, last = parts = _parts(pattern or "*", most=2)
    conditions = [f"{name} LIKE {literal(last[0])}"]
    conditions.append(f"{schema} LIKE {literal(schemas[0][0])}" if schemas else is_visible)
    if parts[0][1]:
        conditions.append(not_system(schema))
    return " AND ".join(conditions)


def plain_match(pattern: str | None, name: str) -> str:
    """For schemas and roles, of which the system's own match only if named in full."""
    [(like, is_wild)] = _parts(pattern or "*", most=1)
    own = f" AND {name} !~ '^pg_' AND {name} <> 'information_schema'"
    return f"{name} LIKE {literal(like)}{own * is_wild}"


def _parts(pattern: str, most: int) -> list[tuple[str, bool]]:
    """A LIKE pattern for each dotted part, and whether it has a wildcard.

    Double quotes keep case, and make * ? and . plain.
    """
    parts = [("", False)]
    for quoted, character in _PART.findall(pattern):
        like, is_wild = parts[-1]
        if character == ".":
            parts.append(("", False))
        elif character in _WILDCARDS:
            parts[-1] = like + _WILDCARDS[character], True
        else:
            plain = fold(character) or quoted.replace('""', '"')
            parts[-1] = like + re.sub(r"[%_\\]", r"\\\g<0>", plain), is_wild
    if len(parts) > most:
        message = f"improper qualified name (too many dotted names): {pattern}"
        raise SqlState.SYNTAX_ERROR.error(message)
    return parts
