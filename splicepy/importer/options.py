"""How a file is written, and the two ways of saying so: import's options and COPY's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from splicepy.errors import SqlState, unsupported

DATE_ORDERS = ("DMY", "MDY", "YMD")
_INVALID = SqlState.INVALID_PARAMETER_VALUE.error
_RESERVED_IN_TEXT = "\\.abcdefghijklmnopqrstuvwxyz0123456789"  # A backslash gives them meaning.


class Dialect(Struct, frozen=True):
    """CSV, or with `backslashes` PostgreSQL's text format."""

    delimiter: str = ","
    null: str = ""
    quote: str = '"'  # Empty if nothing is quoted.
    escape: str = '"'
    backslashes: bool = False
    trim: bool = False  # Drop the white space around each field, outside any quotes.

    def __post_init__(self) -> None:
        if len(self.delimiter) != 1 or len(self.quote) > 1:
            raise _INVALID("the delimiter and the quote must each be a single character")
        if {"\r", "\n"}.intersection(self.delimiter + self.null + self.quote):
            raise _INVALID("the delimiter, quote and NULL text cannot hold a line end")
        if self.delimiter == self.quote:
            raise _INVALID("the delimiter and the quote must be different")
        if self.backslashes and self.delimiter in _RESERVED_IN_TEXT:
            raise _INVALID(f'COPY delimiter cannot be "{self.delimiter}"')
        if self.delimiter in self.null or (self.quote and self.quote in self.null):
            message = "the delimiter and the quote must not appear in the NULL text"
            raise SqlState.FEATURE_NOT_SUPPORTED.error(message)


class ImportOptions(Struct, frozen=True, kw_only=True):
    """None means that the file must leave no doubt."""

    delimiter: str | None = None
    quote: str = '"'
    null: str = ""
    encoding: str = "utf-8"
    date_order: str | None = None
    decimal_comma: bool = False
    trim: bool = False
    skip_lines: int = 0
    blank_rows: Literal["skip", "keep"] | None = None

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding)
        except (LookupError, ValueError):
            hint = "Use a name that Python knows, such as utf-8, utf-16, cp1252 or latin1."
            raise _INVALID(f'unknown encoding "{self.encoding}"', hint=hint) from None
        if self.date_order not in (None, *DATE_ORDERS):
            raise _INVALID(f"the date order must be one of {', '.join(DATE_ORDERS)}")

    def dialect(self, delimiter: str) -> Dialect:
        return Dialect(delimiter, self.null, self.quote, self.quote, trim=self.trim)


class CopyOptions(Struct, frozen=True):
    dialect: Dialect
    header: bool


def read_copy_options(options: Sequence[tuple[str, str | None]]) -> CopyOptions:
    given = dict(options)
    if len(given) < len(options):
        raise SqlState.SYNTAX_ERROR.error("conflicting or redundant options")
    header = _header(given.pop("header", "off"))
    texts: dict[str, str] = {}
    for name, value in given.items():
        if name not in ("format", "delimiter", "null", "quote", "escape"):
            raise unsupported(f"COPY option {name.upper()}")
        if value is None:
            raise SqlState.SYNTAX_ERROR.error(f"{name} requires a parameter")
        if name in ("delimiter", "quote", "escape") and len(value.encode(errors="replace")) != 1:
            message = f"COPY {name} must be a single one-byte character"
            raise SqlState.FEATURE_NOT_SUPPORTED.error(message)
        texts[name] = value
    match texts.get("format", "text"):
        case "csv":
            quote = texts.get("quote", '"')
            delimiter, null = texts.get("delimiter", ","), texts.get("null", "")
            return CopyOptions(Dialect(delimiter, null, quote, texts.get("escape", quote)), header)
        case "text":
            if "quote" in texts or "escape" in texts:
                message = "COPY quote and escape are available only in CSV mode"
                raise SqlState.FEATURE_NOT_SUPPORTED.error(message)
            delimiter, null = texts.get("delimiter", "\t"), texts.get("null", r"\N")
            return CopyOptions(Dialect(delimiter, null, "", "", backslashes=True), header)
        case "binary":
            raise unsupported("COPY in binary format")
        case other:
            raise _INVALID(f'COPY format "{other}" not recognized')


def _header(value: str | None) -> bool:
    word = "on" if value is None else value.lower()
    if word == "match":
        raise unsupported("COPY option HEADER MATCH")
    if word not in ("on", "true", "1", "off", "false", "0"):
        raise SqlState.SYNTAX_ERROR.error('header requires a Boolean value or "match"')
    return word in ("on", "true", "1")
