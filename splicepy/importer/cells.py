"""From a cell's text to its column's value.

Invariant: a column's `shortcut` gives exactly what its reader would, for the cells that it takes.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta, tzinfo
from typing import cast

from msgspec import Struct
from msgspec.structs import replace

from splicepy.errors import DataError, Error, SqlState
from splicepy.importer.options import DATE_ORDERS, ImportOptions
from splicepy.values import integers
from splicepy.values import types as t
from splicepy.values.casts import modifier_cast
from splicepy.values.routines import Environment
from splicepy.values.text import parser
from splicepy.values.types import SqlType, Value

_REMEMBERED_CELLS = 4096
_LONGEST_REMEMBERED = 40
_LONGEST_SHOWN = 100
_FRACTIONAL = (t.NUMERIC, t.REAL, t.DOUBLE)
_DATED = (t.DATE, t.TIMESTAMP, t.TIMESTAMPTZ)
_NEVER_EMPTY = (*t.INTEGER_TYPES, *_FRACTIONAL, *_DATED, t.BOOLEAN, t.TIME, t.INTERVAL, t.UUID)
_SHORTCUTS = {
    t.DOUBLE: "double",
    t.DATE: "date",
    t.TIMESTAMP: "timestamp",
    t.TIMESTAMPTZ: "timestamptz",
}
_unreadable = re.compile("[\0\ud800-\udfff]")
_unprintable = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_starts_with_year = re.compile(r"\s*[0-9]{4}").match
_ENCODING_ADVICE = (
    "Name the file's encoding with --encoding, such as cp1252, latin1 or utf-16."
    " If it is Parquet or compressed, set --format or --compression. Save a workbook as CSV."
)
NULL_WORDS = ("", "na", "n/a", "#n/a", "null", "none", "nan", "nil", "-", "\\n", "?")


class Clock(Struct, frozen=True):
    """The part of a session that reading and printing values depends on."""

    time_zone: tzinfo
    date_order: str
    now: int
    interval_style: str = "postgres"
    readable: set[int] | None = None  # The table's columns that errors may show; None is all.
    # The session's, if a column is a regclass or its like. Then no other process can read cells.
    introspect: Callable[..., Value] | None = None

    def inquire(self, function: str, *arguments: object) -> set[int] | None:
        assert function == "readable columns"
        return self.readable

    def transaction_time(self) -> int:
        return self.now

    @property
    def environment(self) -> Environment:
        return cast(Environment, self)


def shown(text: str) -> str:
    """A cell or a line, made fit for a message."""
    short = text if len(text) <= _LONGEST_SHOWN else text[:_LONGEST_SHOWN] + "..."
    return f'"{printable(short)}"'


def printable(text: str) -> str:
    return _unprintable.sub(lambda found: f"\\x{ord(found[0]) & 0xFF:02x}", text)


def check_characters(text: str, options: ImportOptions | None) -> None:
    """Refuse NUL, and the marks left for bytes that could not be decoded."""
    if (text.isascii() and "\0" not in text) or not (found := _unreadable.search(text)):
        return
    encoding = options.encoding if options else "utf-8"
    raise SqlState.CHARACTER_NOT_IN_REPERTOIRE.error(
        f'invalid byte sequence for encoding "{encoding}": 0x{ord(found[0]) & 0xFF:02x}',
        hint=_ENCODING_ADVICE
        if options and (found[0] != "\0" or options.format != "jsonl")
        else None,
    )


class CellReader(dict[str | None, Value]):
    """Reads one column, and remembers the values of cells, since most columns repeat them."""

    def __init__(self, type: SqlType, clock: Clock, options: ImportOptions | None) -> None:
        self._type, self._options, self._environment = type, options, clock.environment
        self._parse = parser(type)
        self.shortcut = self._choose_shortcut(clock.time_zone.utcoffset(None) == timedelta(0))
        fitter = modifier_cast(type, explicit=False)
        self._fit = fitter.call if fitter else None
        if options and options.decimal_comma and type.base in _FRACTIONAL:
            self._parse = self._parse_with_comma
        elif options and not options.date_order and (type.element or type).base in _DATED:
            self._orders = [replace(clock, date_order=order).environment for order in DATE_ORDERS]
            self._parse = self._parse_in_any_order

    def _choose_shortcut(self, is_utc: bool) -> tuple[str, int, int]:
        """One of those in `plain`, with its bounds."""
        base, modifiers = self._type.base, self._type.modifiers
        if base in t.STRING_TYPES:
            longest = modifiers[0] if modifiers else sys.maxsize
            return "string", longest if modifiers and base == t.CHAR else 0, longest
        if base in t.INTEGER_TYPES:
            return "integer", *integers.bounds(base)
        if base in _FRACTIONAL and self._options and self._options.decimal_comma:
            return "other", 0, 0
        if base == t.NUMERIC and not modifiers:
            return "numeric", -1, sys.maxsize
        if base == t.NUMERIC and modifiers[1] >= 0:
            return "numeric", modifiers[1], modifiers[0] - modifiers[1]
        return _SHORTCUTS.get(self._type, "other"), is_utc, 0

    def __missing__(self, text: str | None) -> Value:
        # Where every field is quoted, a missing number can be written in no other way.
        if text is None or (self._options and not text and self._type.base in _NEVER_EMPTY):
            self[text] = None
            return None
        if not text.isascii() or "\0" in text:
            check_characters(text, self._options)
        try:
            value = self._parse(text, self._environment)
        except Error as error:
            if self._options:
                error.hint = self._advice(text, self._options) or error.hint
            raise
        if self._fit:
            value = self._fit(value)
        if len(self) < _REMEMBERED_CELLS and len(text) <= _LONGEST_REMEMBERED:
            self[text] = value
        return value

    def _parse_with_comma(self, text: str, environment: Environment) -> Value:
        if "." in text:
            raise SqlState.INVALID_TEXT_REPRESENTATION.error(
                f"a point in the number {shown(text)}, although --decimal-comma is set",
                hint="Save the file without thousands separators.",
            )
        return parser(self._type)(text.replace(",", "."), environment)

    def _parse_in_any_order(self, text: str, environment: Environment) -> Value:
        parse = parser(self._type)
        if _starts_with_year(text):
            return parse(text, environment)
        readings = {}
        for ordered in self._orders:
            with suppress(DataError):
                readings[ordered.date_order] = parse(text, ordered)
        values = set(readings.values())
        if len(values) > 1:
            raise SqlState.INVALID_DATETIME_FORMAT.error(
                f"the date {shown(text)} can be read in more than one way",
                hint=f"Say which part comes first with --date-order {' or '.join(readings)}.",
            )
        return values.pop() if values else parse(text, environment)

    def _advice(self, text: str, options: ImportOptions) -> str | None:
        word, base = text.strip(), self._type.base
        if word.lower() in NULL_WORDS:
            if text == options.null:
                return "A quoted field is never NULL. Remove the quotes."
            return f"If this stands for a missing value, set --null '{text}'."
        if t.is_numeric(base) and "," in word and re.fullmatch(r"[-+]?[0-9.,]+", word):
            if base in _FRACTIONAL and re.fullmatch(r"[^.,]*,[0-9]+", word):
                return "If the comma is the decimal mark, set --decimal-comma."
            return "Save the file without thousands separators."
        if base in _DATED and options.date_order and not _starts_with_year(word):
            return f"The date was read with --date-order {options.date_order}."
        return None
