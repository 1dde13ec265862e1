"""The operators, functions and casts of text that DuckDB may compute."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from string import ascii_lowercase, ascii_uppercase

from splicepy.planner.columnar.terms import (
    Kind,
    Operands,
    Refusal,
    Signature,
    Term,
    Writer,
    boolean,
    once,
    string,
)
from splicepy.values.strings import lower
from splicepy.values.types import BYTEA, CHAR, INTEGER, INTEGER_TYPES, TEXT, VARCHAR

_MOST_BACKTRACKING_WILDCARDS = 2  # With _ or an escape, each % multiplies DuckDB's time.
_ONE, _TWO = (TEXT,), (TEXT, TEXT)
_FORMS: dict[Signature, tuple[str, Kind]] = {
    ("||", _TWO): ("({0} || {1})", Kind.TEXT),
    ("md5", _ONE): ("md5({0})", Kind.TEXT),
    ("octet_length", _ONE): ("strlen({0})", Kind.INTEGER),
    ("replace", (*_TWO, TEXT)): ("replace({0}, {1}, {2})", Kind.TEXT),
    **{(name, _TWO): ("strpos({0}, {1})", Kind.INTEGER) for name in ("strpos", "position")},
    **{(name, _TWO): ("starts_with({0}, {1})", Kind.BOOLEAN) for name in ("starts_with", "^@")},
    **{
        (name, (BYTEA,)): ("octet_length({0})", Kind.INTEGER) for name in ("length", "octet_length")
    },
    **{
        (name, (type,)): ("length({0})", Kind.INTEGER)
        for name in ("length", "char_length", "character_length")
        for type in (TEXT, CHAR)
    },
    **{
        (name, types): (f"{name.removeprefix('b')}({{0}}, {characters})", Kind.TEXT)
        for name in ("btrim", "ltrim", "rtrim")
        for types, characters in ((_ONE, "' '"), (_TWO, "{1}"))
    },
    **{(type.name, (CHAR,)): ("{0}", Kind.TEXT) for type in (TEXT, VARCHAR)},
    **{
        (type.name, (source,)): ("CAST({0} AS VARCHAR)", Kind.TEXT)
        for type in (TEXT, VARCHAR)
        for source in INTEGER_TYPES
    },
}


def _plain(form: str, kind: Kind, count: int, given: Operands) -> Term:
    return Term(form.format(*(given[place].text for place in range(count))), kind)


def padded(term: Term) -> str:
    if term.kind is not Kind.CHAR:
        return term.text
    return f"rpad({term.text}, CAST({term.shown or 0} AS INTEGER), ' ')"


def _recased(name: str, text: str) -> str:
    """Only ASCII has case."""
    old, new = (ascii_uppercase, ascii_lowercase)[:: 1 if name == "lower" else -1]
    return once(
        text,
        lambda value: (
            f"CASE WHEN strlen({value}) = length({value}) THEN {name}({value})"
            f" ELSE translate({value}, '{old}', '{new}') END"
        ),
    )


def _like(symbol: str, given: Operands) -> Term:
    text, pattern = padded(given[0]), given.constant(1)
    if symbol.endswith("*"):
        text, pattern = _recased("lower", text), lower(pattern)
    tokens = re.findall(r"(?s)\\?.", pattern)
    is_simple = "_" not in pattern and "\\" not in pattern
    if "\\" in tokens or (not is_simple and tokens.count("%") > _MOST_BACKTRACKING_WILDCARDS):
        raise Refusal("this LIKE pattern")
    escape = "" if "\\" not in pattern else " ESCAPE '\\'"
    negation = "NOT " if symbol.startswith("!") else ""
    return boolean(f"({text} {negation}LIKE {string(pattern)}{escape})")


def _substring(has_count: bool, given: Operands) -> Term:
    start = given.constant(1)
    first = max(start, 1)
    if not has_count:
        return Term(f"substr({given[0].text}, {first})", Kind.TEXT)
    if (count := given.constant(2)) < 0:
        raise Refusal("a negative length")
    return Term(f"substr({given[0].text}, {first}, {max(start + count - first, 0)})", Kind.TEXT)


def _end(name: str, given: Operands) -> Term:
    if (count := given.constant(1)) < 0:
        raise Refusal("a negative length")
    return Term(f"{name}({given[0].text}, {count})", Kind.TEXT)


def _split_part(given: Operands) -> Term:
    separator, place = given.constant(1), given.constant(2)
    if not separator or place < 1:
        raise Refusal("these arguments of split_part")

    def write(value: str) -> str:
        part = f"coalesce(string_split({value}, {string(separator)})[{place}], '')"
        return f"CASE WHEN {value} IS NOT NULL THEN {part} END"

    return Term(once(given[0].text, write), Kind.TEXT)


def _to_char(given: Operands) -> Term:
    text = given[0].text
    return Term(f"rtrim({text}, ' ')", Kind.CHAR, shown=f"length({text})")


def _recase(name: str, given: Operands) -> Term:
    return Term(_recased(name, given[0].text), Kind.TEXT)


def writers() -> Iterator[tuple[Signature, Writer]]:
    for signature, (form, kind) in _FORMS.items():
        yield signature, partial(_plain, form, kind, len(signature[1]))
    for symbol in ("~~", "!~~", "~~*", "!~~*"):
        for type in (TEXT, CHAR):
            yield (symbol, (type, TEXT)), partial(_like, symbol)
    for name in ("lower", "upper"):
        yield (name, _ONE), partial(_recase, name)
    for name in ("substr", "substring"):
        yield (name, (TEXT, INTEGER)), partial(_substring, False)
        yield (name, (TEXT, INTEGER, INTEGER)), partial(_substring, True)
    for name in ("left", "right"):
        yield (name, (TEXT, INTEGER)), partial(_end, name)
    yield ("split_part", (*_TWO, INTEGER)), _split_part
    for type in (TEXT, VARCHAR):
        yield (CHAR.name, (type,)), _to_char
