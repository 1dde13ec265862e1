"""The text of arrays and records, given the text of their parts. Reading takes linear time."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from splicepy.errors import DatabaseError, SqlState
from splicepy.values import shapes
from splicepy.values.types import Bounds, Row, array_bounds

_SPACES = " \t\n\r\v\f"
_FLAGS = re.ASCII | re.DOTALL
_DIMENSION = re.compile(r"\s*+\[(?:([+-]?\d{1,10}):)?([+-]?\d{1,10})\]", _FLAGS)
_EQUALS = re.compile(r"\s*+=", _FLAGS)
_TOKEN = re.compile(
    r"""\s*+(?: (?P<mark>[{},])
      | "(?P<quoted>(?:[^"\\]++|\\.)*+)"
      | (?P<bare>(?:\s*+(?:[^{},"\\\s]++|\\.))++) )""",
    _FLAGS | re.VERBOSE,
)
_ESCAPE = re.compile(r"\\(.)", _FLAGS)
_SPECIAL_IN_ARRAY = re.compile(r'[{},"\\\s]', _FLAGS)
_FIELD = re.compile(r'((?:[^,)"\\]++|\\.|"(?:[^"\\]++|\\.)*+")*+)([,)])', _FLAGS)
_FIELD_PIECE = re.compile(r'\\(.)|"((?:[^"\\]++|\\.|"")*+)"', _FLAGS)
_QUOTED_ESCAPE = re.compile(r'\\(.)|"(")', _FLAGS)
_SPECIAL_IN_RECORD = re.compile(r'[(),"\\\s]', _FLAGS)


def _malformed(kind: str, text: str) -> DatabaseError:
    return SqlState.INVALID_TEXT_REPRESENTATION.error(f'malformed {kind} literal: "{text}"')


def _declared_bounds(text: str) -> tuple[Bounds, int]:
    """The bounds that the text opens with, if any, and where the rest of it starts."""
    bounds, at = [], 0
    while match := _DIMENSION.match(text, at):
        lower, upper, at = int(match[1] or 1), int(match[2]), match.end()
        if upper < lower:
            raise shapes.subscript_error("upper bound cannot be less than lower bound")
        bounds.append((lower, upper - lower + 1))
        shapes.check_dimensions(len(bounds))
    if not bounds:
        return (), 0
    if not (equals := _EQUALS.match(text, at)):
        raise _malformed("array", text)
    return tuple(bounds), equals.end()


def split_array(text: str) -> tuple[list[str | None], Bounds]:
    """The text of each element, and the array's bounds."""
    declared, at = _declared_bounds(text)
    elements: list[str | None] = []
    counts: list[int] = []  # How many items each open brace has had.
    lengths: dict[int, int] = {}  # By depth.
    element_depth = 0
    last = ","  # The previous mark, or "}" after any item.
    while token := _TOKEN.match(text, at):
        mark, at = token["mark"], token.end()
        starts_item = mark in ("{", None)
        if (last == "}") == starts_item and (last, mark, len(counts)) != ("{", "}", 1):
            break
        if mark == "{":
            counts.append(0)
            shapes.check_dimensions(len(counts))
        elif not counts:
            break
        elif mark != ",":
            if mark is None:
                element_depth = element_depth or len(counts)
                if element_depth != len(counts):
                    break
                elements.append(_element_text(token))
            elif lengths.setdefault(len(counts), counts[-1]) != counts.pop():
                break
            elif not counts:
                found = [lengths[depth] for depth in sorted(lengths)] if elements else []
                bounds = declared or tuple((1, length) for length in found)
                is_regular = len(found) == element_depth and found == [n for _, n in bounds]
                if not is_regular or text[at:].strip(_SPACES):
                    break
                shapes.checked_size(bounds)
                return elements, bounds
            counts[-1] += 1
        last = mark or "}"
    raise _malformed("array", text)


def _element_text(token: re.Match[str]) -> str | None:
    bare = token["bare"]
    if bare is not None and len(bare) == 4 and bare.lower() == "null":
        return None
    text = token["quoted"] if bare is None else bare
    return _ESCAPE.sub(r"\1", text) if "\\" in text else text


def _quote_element(text: str | None) -> str:
    if text is None:
        return "NULL"
    if text and not _SPECIAL_IN_ARRAY.search(text) and (len(text) != 4 or text.lower() != "null"):
        return text
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def join_array(texts: Row) -> str:
    """The text of an array whose elements are text."""
    bounds = array_bounds(texts)
    items = list(map(_quote_element, texts))
    for _, length in reversed(bounds[1:]):
        starts = range(0, len(items), length)
        items = ["{" + ",".join(items[start : start + length]) + "}" for start in starts]
    is_shifted = any(lower != 1 for lower, _ in bounds)
    return (shapes.format_bounds(bounds) + "={" if is_shifted else "{") + ",".join(items) + "}"


def _unquote_piece(piece: re.Match[str]) -> str:
    return piece[1] or _QUOTED_ESCAPE.sub(r"\1\2", piece[2])


def split_record(text: str, count: int) -> Sequence[str | None]:
    body = text.strip(_SPACES)
    if not count and body == "()":
        return ()
    fields: list[str | None] = []
    at = 1
    while body.startswith("(") and (field := _FIELD.match(body, at)):
        fields.append(_FIELD_PIECE.sub(_unquote_piece, field[1]) if field[1] else None)
        at = field.end()
        if field[2] == ")":
            if at == len(body) and len(fields) == count:
                return fields
            break
    raise _malformed("record", text)


def _quote_field(text: str | None) -> str:
    if text is None or (text and not _SPECIAL_IN_RECORD.search(text)):
        return text or ""
    return '"' + text.replace("\\", "\\\\").replace('"', '""') + '"'


def join_record(texts: Iterable[str | None]) -> str:
    return "(" + ",".join(map(_quote_field, texts)) + ")"
