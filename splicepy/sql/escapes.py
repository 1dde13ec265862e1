"""The escapes inside E'...' and U&'...'. `position` is that of the body's first character."""

from __future__ import annotations

import re

from splicepy.errors import SqlState

_HEX = "[0-9a-fA-F]"
_BACKSLASHED = re.compile(
    rf"(?P<bytes>(?:\\[0-7]{{1,3}}|\\x{_HEX}{{1,2}})++)"
    rf"|(?P<points>(?:\\u{_HEX}{{4}}|\\U{_HEX}{{8}})++)"
    r"|\\(?P<single>[\s\S])|''"
)
_CONTROLS = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}


def decode_backslashes(body: str, position: int) -> str:
    def decode(found: re.Match[str]) -> str:
        where = position + found.start()
        if found["bytes"]:
            return _from_bytes(found["bytes"].split("\\")[1:])
        if found["points"]:
            return _from_code_points([code[1:] for code in found["points"].split("\\")[1:]], where)
        if found["single"] in ("u", "U"):
            raise SqlState.INVALID_ESCAPE_SEQUENCE.error(
                "invalid Unicode escape",
                hint=r"Unicode escapes must be \uXXXX or \UXXXXXXXX.",
                position=where,
            )
        return _CONTROLS.get(found["single"], found["single"] or "'")

    return _BACKSLASHED.sub(decode, body)


def decode_unicode(body: str, escape: str, position: int) -> str:
    def decode(found: re.Match[str]) -> str:
        where = position + found.start()
        if found[0] == escape * 2:
            return escape
        if found[0] == escape:
            raise SqlState.SYNTAX_ERROR.error(
                "invalid Unicode escape",
                hint=r"Unicode escapes must be \XXXX or \+XXXXXX.",
                position=where,
            )
        return _from_code_points(found[0].split(escape)[1:], where)

    mark = re.escape(escape)
    return re.sub(rf"(?:{mark}(?:{_HEX}{{4}}|\+{_HEX}{{6}}))++|{mark}{{1,2}}", decode, body)


def _from_bytes(codes: list[str]) -> str:
    data = bytes(int(code[1:], 16) if code[0] == "x" else int(code, 8) & 0xFF for code in codes)
    try:
        if 0 not in data:
            return data.decode()
        culprit = 0
    except UnicodeDecodeError as error:
        culprit = data[error.start]
    raise SqlState.CHARACTER_NOT_IN_REPERTOIRE.error(
        f'invalid byte sequence for encoding "UTF8": 0x{culprit:02x}'
    )


def _from_code_points(codes: list[str], position: int) -> str:
    points = [int(code, 16) for code in codes]
    if not all(0 < point <= 0x10FFFF for point in points):
        raise SqlState.SYNTAX_ERROR.error("invalid Unicode escape value", position=position)
    try:
        # The round trip joins surrogate pairs.
        return "".join(map(chr, points)).encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeDecodeError:
        raise SqlState.SYNTAX_ERROR.error(
            "invalid Unicode surrogate pair", position=position
        ) from None
