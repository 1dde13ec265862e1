"""Functions of text, and their twins on bytea. As in the C collation, only ASCII has case."""

from __future__ import annotations

import operator
import re
from collections.abc import Iterator
from typing import AnyStr

from splicepy.errors import SqlState
from splicepy.values.integers import range_check
from splicepy.values.routines import Function, infallible
from splicepy.values.types import BOOLEAN, BYTEA, CHAR, INTEGER, TEXT, Row, SqlType, array_of

_MAX_BYTES = 2**30 - 5  # The longest value that PostgreSQL will make.
_too_large = SqlState.PROGRAM_LIMIT_EXCEEDED.error
_check_integer = range_check(INTEGER)


def check_size(size: int) -> None:
    if size > _MAX_BYTES:
        raise _too_large("requested length too large")


def lower(text: str) -> str:
    return text.lower() if text.isascii() else text.encode().lower().decode()


def upper(text: str) -> str:
    return text.upper() if text.isascii() else text.encode().upper().decode()


def _initcap(text: str) -> str:
    return re.sub(r"[A-Za-z0-9]+", lambda word: word[0].capitalize(), text)


def _octet_length(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode())


def _substring_from(text: AnyStr, start: int) -> AnyStr:
    return text[start - 1 :] if start > 0 else text


def _substring(text: AnyStr, start: int, count: int) -> AnyStr:
    if count < 0:
        raise SqlState.SUBSTRING_ERROR.error("negative substring length not allowed")
    return text[start - 1 : start - 1 + count] if start > 0 else text[: max(start - 1 + count, 0)]


def _overlay(text: AnyStr, patch: AnyStr, start: int, count: int | None = None) -> AnyStr:
    head = _substring(text, 1, max(start, 0) - 1)
    end = _check_integer(start + (len(patch) if count is None else count))
    return head + patch + _substring_from(text, end)


def _position(haystack: AnyStr, needle: AnyStr) -> int:
    return haystack.find(needle) + 1


def _right(text: str, count: int) -> str:
    return text[-count:] if count else ""


def _padding(text: str, length: int, fill: str) -> str:
    if not fill or length <= len(text):
        return ""
    check_size(4 * length)
    missing = length - len(text)
    return (fill * (missing // len(fill) + 1))[:missing]


def _lpad(text: str, length: int, fill: str = " ") -> str:
    return _padding(text, length, fill) + text[: max(length, 0)]


def _rpad(text: str, length: int, fill: str = " ") -> str:
    return text[: max(length, 0)] + _padding(text, length, fill)


def _repeat(text: str, count: int) -> str:
    check_size(_octet_length(text) * count)
    return text * count


def _replace(text: str, old: str, new: str) -> str:
    if not old:
        return text
    if len(text) * len(new) > _MAX_BYTES:
        check_size(text.count(old) * len(new))
    return text.replace(old, new)


def _translate(text: str, old: str, new: str) -> str:
    table: dict[int, str] = {}
    for index, character in enumerate(old):
        table.setdefault(ord(character), new[index : index + 1])
    return text.translate(table)


def _split_part(text: str, separator: str, number: int) -> str:
    if not number:
        raise SqlState.INVALID_PARAMETER_VALUE.error("field position must not be zero")
    parts = text.split(separator) if separator else [text]
    return parts[number - (number > 0)] if abs(number) <= len(parts) else ""


def split_fields(text: str | None, separator: str | None, null: str | None = None) -> Row | None:
    if not text:
        return None if text is None else ()
    fields = text if separator is None else text.split(separator) if separator else [text]
    return tuple(None if field == null else field for field in fields)


def _normalize(text: str, form: str) -> str:
    import unicodedata

    for known in ("NFC", "NFD", "NFKC", "NFKD"):
        if upper(form) == known:
            return unicodedata.normalize(known, text)
    raise SqlState.INVALID_PARAMETER_VALUE.error(f"invalid normalization form: {form}")


def _is_normalized(text: str, form: str) -> bool:
    return _normalize(text, form) == text


def _unistr(text: str) -> str:
    def unescape(match: re.Match[str]) -> str:
        if not match[1]:
            raise SqlState.SYNTAX_ERROR.error("invalid Unicode escape")
        if match[1] == "\\":
            return "\\"
        if not 0 < (code := int(match[1].lstrip("+uU"), 16)) <= 0x10FFFF:
            raise SqlState.INVALID_PARAMETER_VALUE.error(f"invalid Unicode code point: {code:04X}")
        return chr(code)

    escape = r"\\(\\|u?H{4}|\+H{6}|UH{8})?".replace("H", "[0-9a-fA-F]")
    try:
        return re.sub(escape, unescape, text).encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeDecodeError:
        raise SqlState.SYNTAX_ERROR.error("invalid Unicode surrogate pair") from None


def _chr(code: int) -> str:
    if code < 0:
        raise SqlState.INVALID_PARAMETER_VALUE.error("character number must be positive")
    if not code:
        raise _too_large("null character not permitted")
    if code > 0x10FFFF:
        raise _too_large(f"requested character too large for encoding: {code}")
    if 0xD800 <= code <= 0xDFFF:
        raise _too_large(f"requested character not valid for encoding: {code}")
    return chr(code)


def _shared_with_bytea(type: SqlType) -> Iterator[Function]:
    two = (type, type)
    yield infallible("||", two, type, operator.add, "{0} + {1}")
    yield infallible("length", (type,), INTEGER, len, "len({0})")
    yield infallible("position", two, INTEGER, _position, "{0}.find({1}) + 1")
    for name in ("substring", "substr"):
        yield infallible(name, (type, INTEGER), type, _substring_from)
        yield Function(name, (type, INTEGER, INTEGER), type, _substring)
    yield Function("overlay", (*two, INTEGER), type, _overlay)
    yield Function("overlay", (*two, INTEGER, INTEGER), type, _overlay)
    for name, method in (("btrim", "strip"), ("ltrim", "lstrip"), ("rtrim", "rstrip")):
        call = getattr(str if type is TEXT else bytes, method)
        yield infallible(name, two, type, call, f"{{0}}.{method}({{1}})")
        if type is TEXT:
            spaces = operator.methodcaller(method, " ")
            yield infallible(name, (TEXT,), TEXT, spaces, f"{{0}}.{method}(' ')")


def routines() -> Iterator[Function]:
    one, two, counted = (TEXT,), (TEXT, TEXT), (TEXT, INTEGER)
    yield from _shared_with_bytea(TEXT)
    yield from _shared_with_bytea(BYTEA)
    for name in ("char_length", "character_length"):
        yield infallible(name, one, INTEGER, len, "len({0})")
    for name in ("length", "char_length", "character_length"):
        yield infallible(name, (CHAR,), INTEGER, lambda text: len(text.rstrip(" ")))
    yield infallible("octet_length", one, INTEGER, _octet_length)
    yield infallible("octet_length", (CHAR,), INTEGER, _octet_length)
    yield infallible("octet_length", (BYTEA,), INTEGER, len)
    yield Function("bit_length", one, INTEGER, lambda text: _check_integer(8 * _octet_length(text)))
    yield Function("bit_length", (BYTEA,), INTEGER, lambda data: _check_integer(8 * len(data)))
    yield infallible("lower", one, TEXT, lower)
    yield infallible("upper", one, TEXT, upper)
    yield infallible("initcap", one, TEXT, _initcap)
    yield infallible("reverse", one, TEXT, lambda text: text[::-1], "{0}[::-1]")
    yield infallible("strpos", two, INTEGER, _position, "{0}.find({1}) + 1")
    for name in ("^@", "starts_with"):
        yield infallible(name, two, BOOLEAN, str.startswith, "{0}.startswith({1})")
    yield infallible("left", counted, TEXT, lambda text, count: text[:count], "{0}[:{1}]")
    yield infallible("right", counted, TEXT, _right)
    for arguments in (counted, (*counted, TEXT)):
        yield Function("lpad", arguments, TEXT, _lpad)
        yield Function("rpad", arguments, TEXT, _rpad)
    yield Function("repeat", counted, TEXT, _repeat)
    yield Function("replace", (*two, TEXT), TEXT, _replace)
    yield infallible("translate", (*two, TEXT), TEXT, _translate)
    yield Function("split_part", (*two, INTEGER), TEXT, _split_part)
    yield infallible("ascii", one, INTEGER, lambda text: ord(text[0]) if text else 0)
    yield Function("chr", (INTEGER,), TEXT, _chr)
    yield Function("unistr", one, TEXT, _unistr)
    yield Function("normalize", two, TEXT, _normalize, defaults=("NFC",))
    yield Function("is_normalized", two, BOOLEAN, _is_normalized, defaults=("NFC",))
    for types in (two, (*two, TEXT)):
        yield Function("string_to_array", types, array_of(TEXT), split_fields, strict=False)
