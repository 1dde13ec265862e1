"""jsonpath text to trees, and trees to canonical text.

Invariant: parsing what `write_path` gives yields the same tree, since that text is the value.
"""

from __future__ import annotations

import re
from decimal import Decimal
from functools import cache
from typing import Any

import lark
from msgspec import Struct
from msgspec.structs import replace

from splicepy.errors import DatabaseError, SqlState, unsupported
from splicepy.values import numerics
from splicepy.values.failures import invalid_byte, invalid_input
from splicepy.values.json import documents
from splicepy.values.json.documents import quote
from splicepy.values.regex import regex_matcher

MAX_PATH_DEPTH = 200  # Operators, filters and accessors, one within or after another.
LAST_LEVEL = 2**32 - 1

_METHODS = ("abs", "ceiling", "double", "floor", "keyvalue", "size", "type")
_CONTROLS = dict(zip("bfnrtv", "\b\f\n\r\t\v", strict=True))
_PRECEDENCE = {
    "||": 0,
    "&&": 1,
    **dict.fromkeys(("==", "!=", "<", "<=", ">", ">=", "starts with"), 2),
    **dict.fromkeys("+-", 3),
    **dict.fromkeys("*/%", 4),
    "sign": 5,
}
_TIGHTEST = 6
_ATOMS = ("literal", "variable", "$", "@", "last")


class Node(Struct, frozen=True):
    kind: str
    value: Any = None
    operands: tuple[Node, ...] = ()
    steps: tuple[Node, ...] = ()  # Accessors, applied in turn to what this node gives.
    depth: int = 1


class Path(Struct, frozen=True):
    lax: bool
    body: Node


def _limited(depth: int) -> int:
    if depth > MAX_PATH_DEPTH:
        raise SqlState.STATEMENT_TOO_COMPLEX.error(
            f"jsonpath is nested more than {MAX_PATH_DEPTH} levels deep"
        )
    return depth


def _node(kind: str, *operands: Node, value: Any = None) -> Node:
    return Node(kind, value, operands, depth=_limited(1 + max(each.depth for each in operands)))


def _syntax_error(near: str) -> DatabaseError:
    place = f'at or near "{near}"' if near else "at end"
    return SqlState.SYNTAX_ERROR.error(f"syntax error {place} of jsonpath input")


def _escaped(match: re.Match[str]) -> str:
    if digits := match[1] or match[2] or match[3]:
        code = int(digits, 16)
        if not code:
            raise documents.null_escape()
        if code > 0x10FFFF:
            raise SqlState.SYNTAX_ERROR.error("invalid Unicode code point")
        return chr(code)
    if match[4] in "ux":
        raise _syntax_error(match[0])
    return _CONTROLS.get(match[4], match[4])


def _text(token: str) -> str:
    """What a word or a quoted string spells."""
    escape = r"(?i:\\(?-i:u)(?:([\da-f]{4})|\{([\da-f]{1,6})\}))|\\x([\da-fA-F]{2})|\\(.)"
    text = re.sub(escape, _escaped, token[1:-1] if token[0] == '"' else token, flags=re.ASCII)
    try:
        return text.encode("utf-16", "surrogatepass").decode("utf-16")  # Joins surrogate pairs.
    except UnicodeError:
        raise SqlState.INVALID_TEXT_REPRESENTATION.error(
            "invalid input syntax for type jsonpath",
            detail="Unicode surrogates must come in pairs, high and then low.",
        ) from None


def spell_regex(pattern: str, flags: str) -> str:
    """The pattern with like_regex's flags, other than "i", as embedded options."""
    if "q" in flags:
        return f"***={pattern}"
    if pattern.startswith("***="):
        return pattern
    option = ("w" if "m" in flags else "s") if "s" in flags else ("n" if "m" in flags else "p")
    pattern = pattern.removeprefix("***:")
    return (
        f"(?{option}{pattern[2:]}" if re.match(r"\(\?[a-z]", pattern) else f"(?{option}){pattern}"
    )


@lark.v_args(inline=True)
class _Builder(lark.Transformer[lark.Token, Path]):
    def start(self, mode: str | None, body: Node) -> Path:
        _check_references(body, in_filter=False, in_subscript=False)
        return Path(mode is None or mode.lower() == "lax", body)

    def binary(self, left: Node, symbol: str, right: Node) -> Node:
        return _node("!=" if symbol == "<>" else str(symbol), left, right)

    def unary(self, sign: str, operand: Node) -> Node:
        number = operand.value
        if isinstance(number, Decimal) and not operand.steps:
            return Node("literal", number.copy_negate() if sign == "-" and number else number)
        return _node("sign", operand, value=str(sign))

    def negation(self, operand: Node) -> Node:
        return _node("!", operand)

    def is_unknown(self, operand: Node, *keywords: str) -> Node:
        return _node("is unknown", operand)

    def starts_with(self, whole: Node, _starts: str, _with: str, prefix: Node) -> Node:
        return _node("starts with", whole, prefix)

    def like_regex(self, text: Node, _: str, token: str, _flag: str, given: str | None) -> Node:
        pattern, letters = _text(token), _text(given) if given else ""
        if unknown := letters.lstrip("ismxq"):
            raise SqlState.SYNTAX_ERROR.error(
                "invalid input syntax for type jsonpath",
                detail=f'Unrecognized flag character "{unknown[0]}" in LIKE_REGEX predicate.',
            )
        flags = "".join(flag for flag in "ismxq" if flag in letters)
        if "x" in flags and "q" not in flags:
            raise unsupported('the "x" flag of like_regex')
        regex_matcher(spell_regex(pattern, flags), "i" in flags)  # Refuses a bad pattern now.
        return _node("like_regex", text, value=(pattern, flags))

    def exists(self, _: str, operand: Node) -> Node:
        return _node("exists", operand)

    def chain(self, head: Node, *steps: Node) -> Node:
        depth = _limited(head.depth + len(steps) + max(step.depth for step in steps) - 1)
        return replace(head, steps=head.steps + steps, depth=depth)

    def number(self, token: str) -> Node:
        return Node("literal", numerics.read(token))

    def constant(self, token: str) -> Node:
        return Node("literal", None if token == "null" else token == "true")

    def string(self, token: str) -> Node:
        return Node("literal", _text(token))

    def variable(self, token: str) -> Node:
        return Node("variable", _text(token[1:]))

    def reference(self, token: str) -> Node:
        return Node(token.lower())

    def member(self, token: str) -> Node:
        return Node("member", _text(token))

    def method(self, name: str, argument: str | None) -> Node:
        if name.lower() == "datetime":
            raise unsupported("the jsonpath item method .datetime()")
        if argument or name.lower() not in _METHODS:
            raise _syntax_error(argument or "(")
        return Node("method", name.lower())

    def every_member(self, _: str) -> Node:
        return Node(".*")

    def every_element(self, _: str) -> Node:
        return Node("[*]")

    def descendants(self, first: str | None, _to: str | None, last: str | None) -> Node:
        levels = (_level(first), _level(last or first)) if first else (0, LAST_LEVEL)
        return Node(".**", levels)

    def subscript(self, first: Node, _to: str | None, last: Node | None) -> Node:
        return _node("range", first, last) if last else _node("range", first)

    def subscripts(self, *ranges: Node) -> Node:
        return _node("subscripts", *ranges)

    def filter(self, condition: Node) -> Node:
        return _node("filter", condition)


def _level(token: str | None) -> int:
    if token is None or not token.isdigit():
        return LAST_LEVEL
    if Decimal(token) >= 2**31:
        raise SqlState.NUMERIC_VALUE_OUT_OF_RANGE.error(
            f'value "{token}" is out of range for type integer'
        )
    return int(token)


def _check_references(node: Node, in_filter: bool, in_subscript: bool) -> None:
    if node.kind == "@" and not in_filter:
        raise SqlState.SYNTAX_ERROR.error("@ is not allowed in root expressions")
    if node.kind == "last" and not in_subscript:
        raise SqlState.SYNTAX_ERROR.error("LAST is allowed only in array subscripts")
    for part in (*node.operands, *node.steps):
        _check_references(
            part, in_filter or node.kind == "filter", in_subscript or node.kind == "subscripts"
        )


@cache
def _parser() -> lark.Lark:
    return lark.Lark.open(
        "path.lark", rel_to=__file__, parser="lalr", lexer="basic", transformer=_Builder()
    )


def parse_path(text: str) -> Path:
    if "\0" in text:
        raise invalid_byte()
    if not text.strip(" \t\n\r\f"):
        raise invalid_input("jsonpath", text)
    try:
        path: Any = _parser().parse(text)
    except lark.UnexpectedToken as error:
        raise _syntax_error(error.token) from None
    except lark.UnexpectedCharacters as error:
        raise _syntax_error(error.char) from None
    assert isinstance(path, Path)
    return path


def _write_levels(first: int, last: int) -> str:
    if (first, last) == (0, LAST_LEVEL):
        return ""
    ends = ["last" if end == LAST_LEVEL else str(end) for end in dict.fromkeys((first, last))]
    return f"{{{' to '.join(ends)}}}"


def _write_alone(node: Node) -> str:
    """A node without its steps or brackets."""
    kind, value = node.kind, node.value
    # Only operators put brackets around operands, and like_regex around every compound one.
    precedence = _PRECEDENCE.get(kind, _TIGHTEST if kind == "like_regex" else -1)
    parts = []
    for operand in node.operands:
        parts.append(_write(operand, _PRECEDENCE.get(operand.kind, _TIGHTEST) <= precedence))
    match kind:
        case "literal":
            return documents.write(value)
        case "variable":
            return f"${quote(value)}"
        case "member":
            return f".{quote(value)}"
        case "method":
            return f".{value}()"
        case ".**":
            return f".**{_write_levels(*value)}"
        case "range":
            return " to ".join(parts)
        case "subscripts":
            return f"[{','.join(parts)}]"
        case "filter":
            return f"?({parts[0]})"
        case "sign":
            return f"{value}{parts[0]}"
        case "!":
            return f"!({parts[0]})"
        case "is unknown":
            return f"({parts[0]}) is unknown"
        case "exists":
            return f"exists ({parts[0]})"
        case "like_regex":
            flags = f' flag "{value[1]}"' if value[1] else ""
            return f"{parts[0]} like_regex {quote(value[0])}{flags}"
    return f" {kind} ".join(parts) if parts else kind


def _write(node: Node, bracketed: bool) -> str:
    if node.steps:
        bracketed = node.kind not in _ATOMS or isinstance(node.value, Decimal)
    elif node.kind not in _PRECEDENCE and node.kind != "like_regex":
        bracketed = False
    text = _write_alone(node)
    return (f"({text})" if bracketed else text) + "".join(map(_write_alone, node.steps))


def write_path(path: Path) -> str:
    return ("" if path.lax else "strict ") + _write(path.body, bracketed=True)
