"""The types that PostgreSQL's catalogs are made of: name, "char", oid and their kin."""

from __future__ import annotations

import re
from collections.abc import Iterable

from splicepy.errors import SqlState, unsupported
from splicepy.values.failures import invalid_byte, invalid_input
from splicepy.values.types import MAX_NAME_BYTES, Row, make_array

_OIDS = 2**32
_ROLE = r'("(?:[^"]|"")++"|\w*+)'


def read_name(text: str) -> str:
    if "\0" in text:
        raise invalid_byte()
    return text.encode()[:MAX_NAME_BYTES].decode(errors="ignore")


def read_single_char(text: str) -> str:
    if re.fullmatch(r"\\[0-3][0-7][0-7]", text):
        return single_char_of(int(text[1:], 8))
    return single_char_of(ord(text[0])) if text else ""


def single_char_of(code: int) -> str:
    if not 0 <= code < 128:
        raise unsupported('a "char" that is not ASCII')
    return chr(code) if code else ""


def single_char_from_integer(code: int) -> str:
    if not -128 <= code < 128:
        raise SqlState.NUMERIC_VALUE_OUT_OF_RANGE.error('"char" out of range')
    return single_char_of(code)


def read_oid(text: str) -> int:
    match = re.fullmatch(r"\s*+([+-]?)(\d++)\s*+", text, re.ASCII)
    if match is None:
        raise invalid_input("oid", text)
    number = int(match[1] + (match[2].lstrip("0")[:11] or "0"))
    if not -_OIDS // 2 <= number < _OIDS:
        raise SqlState.NUMERIC_VALUE_OUT_OF_RANGE.error(
            f'value "{text}" is out of range for type oid'
        )
    return number % _OIDS


def oid_from_integer(number: int) -> int:
    return number % _OIDS


def oid_from_bigint(number: int) -> int:
    if not 0 <= number < _OIDS:
        raise SqlState.NUMERIC_VALUE_OUT_OF_RANGE.error("OID out of range")
    return number


def oid_to_integer(oid: int) -> int:
    return oid if oid < _OIDS // 2 else oid - _OIDS


def vector(numbers: Iterable[int]) -> Row:
    """An int2vector or an oidvector."""
    elements = tuple(numbers)
    return make_array(elements, ((0, len(elements)),))


def format_vector(numbers: Row) -> str:
    return " ".join(map(str, numbers))


def split_aclitem(text: str) -> tuple[str, str, str]:
    """The grantee, which is empty for PUBLIC, the privileges' letters, and the grantor."""
    match = re.fullmatch(rf"{_ROLE}=((?:[arwdDxtXUCTcsA]\*?)*+)/{_ROLE}", text)
    if match is None or not match[3]:
        raise invalid_input("aclitem", text)
    grantee, grantor = (re.sub('"("?)', r"\1", name) for name in (match[1], match[3]))
    return grantee, match[2], grantor


def read_aclitem(text: str) -> str:
    split_aclitem(text)
    return text
