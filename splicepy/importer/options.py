"""How a file is written, and import's way of saying so."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from splicepy.errors import SqlState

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
