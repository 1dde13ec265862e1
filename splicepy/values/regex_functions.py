"""Finding, replacing and splitting by regular expressions, and SIMILAR TO.

Matching works on UTF-8, so the text is encoded once for all the matches of a call.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

from splicepy.errors import SqlState
from splicepy.values.regex import Regex, Spans, compile_regex
from splicepy.values.routines import Function
from splicepy.values.strings import check_size
from splicepy.values.types import BOOLEAN, INTEGER, TEXT, Row, array_of

_invalid = SqlState.INVALID_PARAMETER_VALUE.error


def _regex(pattern: str, flags: str, single: str | None = None) -> Regex:
    """`single` names the function, if it has no use for the flag g."""
    if unknown := flags.lstrip("bcegimnpqstwx"):
        raise _invalid(f'invalid regular expression option: "{unknown[0]}"')
    if single and "g" in flags:
        raise _invalid(f'{single}() does not support the "global" option')
    return compile_regex(pattern, flags.replace("g", ""))


def _at_least(least: int, **parameters: int) -> None:
    for name, value in parameters.items():
        if value < least:
            raise _invalid(f'invalid value for parameter "{name}": {value}')


def _search(regex: Regex, text: str, start: int = 1) -> tuple[bytes, Iterator[Spans]]:
    data = text.encode()
    position = len(text[: start - 1].encode()) + (start - 1 > len(text))
    return data, regex.matches(data, position)


def _piece(data: bytes, span: tuple[int, int]) -> str | None:
    return None if span[0] < 0 else data[span[0] : span[1]].decode()


def _captures(regex: Regex, text: str) -> Iterator[Row]:
    data, matches = _search(regex, text)
    return (tuple(_piece(data, span) for span in spans[1:] or spans) for spans in matches)


def all_captures(text: str, pattern: str, flags: str = "") -> Iterator[Row]:
    return islice(_captures(_regex(pattern, flags), text), None if "g" in flags else 1)


def _match(text: str, pattern: str, flags: str = "") -> Row | None:
    return next(_captures(_regex(pattern, flags, "regexp_match"), text), None)


def _like(text: str, pattern: str, flags: str = "") -> bool:
    return any(_regex(pattern, flags, "regexp_like").matches(text.encode()))


def _substring(text: str, pattern: str) -> str | None:
    groups: tuple[str | None, ...] | None = _match(text, pattern)
    return groups[0] if groups else None


def _count(text: str, pattern: str, start: int = 1, flags: str = "") -> int:
    _at_least(1, start=start)
    return sum(1 for _ in _search(_regex(pattern, flags, "regexp_count"), text, start)[1])


def _locate(regex: Regex, text: str, start: int, n: int, group: int) -> tuple[int, int]:
    spans = next(islice(_search(regex, text, start)[1], n - 1, None), None)
    if not spans or group > max(regex.groups, 1):
        return -1, -1
    return spans[min(group, regex.groups)]


def _instr(
    text: str,
    pattern: str,
    start: int = 1,
    n: int = 1,
    end: int = 0,
    flags: str = "",
    group: int = 0,
) -> int:
    _at_least(1, start=start, n=n)
    if end not in (0, 1):
        raise _invalid(f'invalid value for parameter "endoption": {end}')
    _at_least(0, subexpr=group)
    position = _locate(_regex(pattern, flags, "regexp_instr"), text, start, n, group)[end]
    return 0 if position < 0 else len(text.encode()[:position].decode()) + 1


def _substr(
    text: str, pattern: str, start: int = 1, n: int = 1, flags: str = "", group: int = 0
) -> str | None:
    _at_least(1, start=start, n=n)
    _at_least(0, subexpr=group)
    regex = _regex(pattern, flags, "regexp_substr")
    return _piece(text.encode(), _locate(regex, text, start, n, group))


def _replace_from(
    text: str, pattern: str, replacement: str, start: int, n: int = 1, flags: str = ""
) -> str:
    """Replaces the nth match, or all if n is 0."""
    _at_least(1, start=start)
    _at_least(0, n=n)
    data, matches = _search(_regex(pattern, flags), text, start)
    first, *rest = re.split(rb"\\([1-9&\\])", replacement.encode())
    result, copied = bytearray(), 0
    for spans in islice(matches, n - 1, n) if n else matches:
        result += data[copied : spans[0][0]] + first
        for escape, plain in zip(rest[::2], rest[1::2], strict=True):
            if escape == b"\\":
                result += escape
            elif (group := 0 if escape == b"&" else int(escape)) < len(spans):
                result += data[slice(*spans[group])]
            result += plain
            check_size(len(result))
        check_size(len(result))
        copied = spans[0][1]
    return (result + data[copied:]).decode()


def _replace(text: str, pattern: str, replacement: str, flags: str = "") -> str:
    return _replace_from(text, pattern, replacement, 1, 0 if "g" in flags else 1, flags)


def split(name: str, text: str, pattern: str, flags: str = "") -> Iterator[str]:
    """An empty match does not split at either end of the text, or right after another match."""
    data, matches = _search(_regex(pattern, flags, name), text)
    copied = 0
    for (start, end), *_ in matches:
        if start < len(data) and end > copied:
            yield data[copied:start].decode()
            copied = end
    yield data[copied:].decode()


def _split_to_array(*arguments: str) -> Row:
    return tuple(split("regexp_split_to_array", *arguments))


_SIMILAR = {"%": ".*", "_": ".", "(": "(?:", "\\": "\\\\", ".": "\\.", "^": "\\^", "$": "\\$"}


@lru_cache(maxsize=128)
def _similar_to_regex(pattern: str, escape: str = "\\") -> str:
    if len(escape) > 1:
        raise SqlState.INVALID_ESCAPE_SEQUENCE.error(
            "invalid escape string", hint="Escape string must be empty or one character."
        )
    separators = ["){1,1}(?:", "){1,1}?("]
    parts = []
    depth = 0  # Of brackets.
    opening = ""  # "[" or "[^" while a "]" would be a member, not the end.
    characters = iter(pattern)
    for character in characters:
        before, opening = opening, ""
        if character == escape:
            escaped = next(characters, "")
            if escaped != '"' or depth:
                parts.append(escaped and "\\" + escaped)
            elif separators:
                parts.append(separators.pop())
            else:
                raise SqlState.INVALID_USE_OF_ESCAPE_CHARACTER.error(
                    "SQL regular expression may not contain more than two"
                    " escape-double-quote separators"
                )
        elif depth or character == "[":
            parts.append("\\\\" if character == "\\" else character)
            if not depth or (before, character) == ("[", "^"):
                opening = before + character
            depth += (character == "[") - (character == "]" and not before)
        else:
            parts.append(_SIMILAR.get(character, character))
    return f"^(?:{''.join(parts)})$"


def _similar_substring(text: str, pattern: str, escape: str) -> str | None:
    return _substring(text, _similar_to_regex(pattern, escape))


def routines() -> Iterator[Function]:
    two, three, texts = (TEXT, TEXT), (TEXT, TEXT, TEXT), array_of(TEXT)
    for arguments in (two, three):
        yield Function("regexp_match", arguments, texts, _match, returns_null=True)
        yield Function("regexp_like", arguments, BOOLEAN, _like)
        yield Function("regexp_split_to_array", arguments, texts, _split_to_array)
        yield Function("regexp_replace", (*arguments, TEXT), TEXT, _replace)
        yield Function("similar_to_escape", arguments[1:], TEXT, _similar_to_regex)
    yield Function("substring", two, TEXT, _substring, returns_null=True)
    yield Function("substring", three, TEXT, _similar_substring, returns_null=True)
    for name, required, optional, result, call in (
        ("regexp_count", two, (INTEGER, TEXT), INTEGER, _count),
        ("regexp_instr", two, (INTEGER, INTEGER, INTEGER, TEXT, INTEGER), INTEGER, _instr),
        ("regexp_substr", two, (INTEGER, INTEGER, TEXT, INTEGER), TEXT, _substr),
        ("regexp_replace", (*three, INTEGER), (INTEGER, TEXT), TEXT, _replace_from),
    ):
        for count in range(len(optional) + 1):
            types = (*required, *optional[:count])
            yield Function(name, types, result, call, returns_null=call is _substr)
