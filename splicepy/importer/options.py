"""How a file is written, and import's way of saying so."""

from __future__ import annotations

from msgspec import Struct

from splicepy.errors import SqlState

DATE_ORDERS = ("DMY", "MDY", "YMD")
CHOICES = {
    "format": ("csv", "tsv", "jsonl", "parquet"),
    "compression": ("gzip", "zstd", "none"),
    "date_order": DATE_ORDERS,
    "blank_rows": ("skip", "keep"),
}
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


UNQUOTED = Dialect(quote="", escape="")


class ImportOptions(Struct, frozen=True, kw_only=True):
    """None means that the file must leave no doubt."""

    format: str | None = None  # If not given, as the file's name says; likewise the next.
    compression: str | None = None
    header: bool | None = None
    delimiter: str | None = None
    quote: str = '"'
    null: str = ""
    encoding: str = "utf-8"
    date_order: str | None = None
    decimal_comma: bool = False
    trim: bool = False
    skip_lines: int = 0
    blank_rows: str | None = None

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding)
        except (LookupError, ValueError):
            hint = "Use a name that Python knows, such as utf-8, utf-16, cp1252 or latin1."
            raise _INVALID(f'unknown encoding "{self.encoding}"', hint=hint) from None
        for name, choices in CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                raise _INVALID(f"{name.replace('_', ' ')} must be one of {', '.join(choices)}")

    def dialect(self, delimiter: str) -> Dialect:
        return Dialect(delimiter, self.null, self.quote, self.quote, trim=self.trim)


class Policy(Struct, frozen=True, kw_only=True):
    """What to do with a row that cannot simply be inserted."""

    upsert: bool = False
    key: tuple[str, ...] = ()  # The columns by which a row is found, if not the primary key's.
    max_bad: int = 0
    bad_file: str | None = None
