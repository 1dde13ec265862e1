"""Lift the constants out of a statement's text, so that a cache can know it again.

Invariant: two texts of equal shape have the same tokens, but for the text of the lifted
literals. Not every literal becomes a Constant (the 10 of `varchar(10)` does not); where one
does, both have the same position.
"""

from __future__ import annotations

import re
from typing import Literal as OneOf

from msgspec import Struct

from splicepy.sql import patterns


class Literal(Struct, frozen=True, gc=False):
    position: int
    kind: OneOf["int4", "int8", "numeric", "string"]
    text: str


# Skips what stays in the shape, and stops at a literal or at what a pattern cannot match.
_NEXT = re.compile(
    rf"""(?:
        [\x00-!\#%&(-,:-@\[-^`{{-\x7f]++
      | [eE]{patterns.ESCAPE_STRING} | (?:[nNbBxX]|[uU]&){patterns.STRING}
      | (?![eE]'){patterns.WORD}
      | \.\. | \.(?![0-9]) | {patterns.LINE_COMMENT} | - | /(?!\*)
      | "{patterns.QUOTED_NAME_BODY}"
      | (?!{patterns.DOLLAR_TAG})\$[0-9]*+
    )*+(?:
        ([0-9]{{1,9}}+)(?![.0-9]|{patterns.LETTER})
      | '({patterns.STRING_BODY})'(?!{patterns.CONTINUATION}')
      | ({patterns.NUMBER})(?!{patterns.LETTER})
      | ({patterns.STRING}|/\*|{patterns.DOLLAR_TAG})
    )?""",
    re.VERBOSE,
)
_SMALL_INTEGER, _STRING, _NUMBER = 1, 2, 3


def lift_literals(text: str) -> tuple[tuple[str, ...], list[Literal]]:
    """The shape, in which pieces of text alternate with kinds, and the literals in order."""
    shape: list[str] = []
    literals: list[Literal] = []
    kept = end = 0
    # Without a group, the text has ended or has a lexical error, which parsing will report.
    while (found := _NEXT.match(text, end)) and (group := found.lastindex):
        start, end = found.span(group)
        source = text[start:end]
        if group == _SMALL_INTEGER:
            literal = Literal(start + 1, "int4", source)
        elif group == _STRING:
            start, end = start - 1, end + 1
            literal = Literal(start + 1, "string", source.replace("''", "'"))
        elif group == _NUMBER:
            literal = Literal(start + 1, _number_kind(source), source)
        else:
            end = _skip(text, source, end)
            continue
        literals.append(literal)
        shape += (text[kept:start], literal.kind)
        kept = end
        if end == len(text):
            break
    shape.append(text[kept:])
    return tuple(shape), literals


def _number_kind(source: str) -> OneOf["int4", "int8", "numeric"]:
    digits = source.lstrip("0")
    size = (len(digits), digits)
    if not source.isdigit() or size > (19, "9223372036854775807"):
        return "numeric"
    return "int4" if size <= (10, "2147483647") else "int8"


def _skip(text: str, matched: str, end: int) -> int:
    """Where a block comment, a dollar-quoted string or a continued string ends."""
    if matched == "/*":
        return patterns.skip_comment(text, end)[0]
    if matched[0] == "$":
        close = text.find(matched, end)
        return len(text) if close < 0 else close + len(matched)
    return end
