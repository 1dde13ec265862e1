"""Rows in COPY's formats, but for Parquet.

Binary input is turned into the text format, which loses nothing, so that it takes the same way
into a table as all other input.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from typing import IO

from msgspec.structs import replace

from splicepy.catalog.objects import Column
from splicepy.errors import Error, SqlState
from splicepy.importer.copy_options import TEXT_DIALECT, CopyOptions
from splicepy.importer.options import Dialect
from splicepy.importer.reading import MAX_RECORD_CHARACTERS, located
from splicepy.values import types as t
from splicepy.values.binary_forms import field, receiver, sender
from splicepy.values.json.encoding import encoder
from splicepy.values.routines import Environment
from splicepy.values.text import formatter
from splicepy.values.types import Row, SqlType

_SIGNATURE = b"PGCOPY\n\xff\r\n\0"
_TRAILER = b"\xff\xff"
_ESCAPES = dict(zip("\\\b\f\n\r\t\v", "\\bfnrtv", strict=True))
_NEVER_FORMULAS = (
    *t.INTEGER_TYPES,
    t.NUMERIC,
    t.REAL,
    t.DOUBLE,
    t.BOOLEAN,
    t.DATE,
    t.TIME,
    t.TIMESTAMP,
    t.TIMESTAMPTZ,
)
_starts_formula = re.compile(r"[\t\r\n]|\s*[-=+@\uff0d\uff1d\uff0b\uff20]").match
_bad_format = SqlState.BAD_COPY_FILE_FORMAT.error


class RowEncoder:
    """`opening` goes before the rows and `ending` after them. Either may be empty."""

    def __init__(
        self,
        options: CopyOptions,
        names: Sequence[str],
        types: Sequence[SqlType],
        environment: Environment,
    ) -> None:
        self._environment, self._options = environment, options
        self.opening = self.ending = b""
        if options.format in ("jsonl", "parquet") and len(set(names)) < len(names):
            name = next(each for each in names if names.count(each) > 1)
            message = f'column "{name}" specified more than once'
            raise SqlState.DUPLICATE_COLUMN.error(message, hint="Give each column its own name.")
        if options.format == "jsonl":
            self._as_object = encoder(
                replace(t.RECORD, fields=tuple(zip(names, types, strict=True))), t.JSON
            )
            self.encode: Callable[[Row], bytes] = self._json_row
            return
        if options.format == "binary":
            self._senders = list(map(sender, types))
            self.encode = self._binary_row
            self.opening, self.ending = _SIGNATURE + bytes(8), _TRAILER
            return
        dialect, forced = options.dialect, options.forced_places("force_quote", names)
        usual = _escaper(dialect) if dialect.backslashes else _quoter(dialect, len(names) == 1)
        of_text = usual
        if options.for_spreadsheet:  # In quotes, since it may split fields by another delimiter.
            quoted = _always_quoter(dialect)
            self.opening = "\ufeff".encode() if options.encoding == "utf-8" else b""

            def of_text(text: str) -> str:
                return quoted(for_spreadsheet(text))

        self._columns = []
        for place, type in enumerate(types):
            is_text = options.for_spreadsheet and type.base not in _NEVER_FORMULAS
            plain = _always_quoter(dialect) if place in forced else usual
            self._columns.append((formatter(type), of_text if is_text else plain))
        self.encode = self._text_row
        if options.header:
            self.opening += self._line(list(map(of_text, names)))

    def _json_row(self, row: Row) -> bytes:
        # In a json value as it was written, a line end can only be white space.
        text = self._as_object(row, self._environment)
        return self._line([text.replace("\n", " ").replace("\r", " ")])

    def _binary_row(self, row: Row) -> bytes:
        pairs, environment = zip(self._senders, row, strict=True), self._environment
        return len(row).to_bytes(2) + b"".join([field(*pair, environment) for pair in pairs])

    def _text_row(self, row: Row) -> bytes:
        null, environment = self._options.dialect.null, self._environment
        pairs = zip(self._columns, row, strict=True)
        return self._line(
            [null if v is None else guard(write(v, environment)) for (write, guard), v in pairs]
        )

    def _line(self, fields: list[str]) -> bytes:
        encoding = self._options.encoding
        try:
            return (self._options.dialect.delimiter.join(fields) + "\n").encode(encoding)
        except UnicodeEncodeError as error:
            character = error.object[error.start]
            message = f'character "{character}" has no equivalent in encoding "{encoding}"'
            raise SqlState.UNTRANSLATABLE_CHARACTER.error(message) from None


def for_spreadsheet(text: str) -> str:
    """An apostrophe before what could start a formula makes a spreadsheet take it as text."""
    return "'" + text if _starts_formula(text) else text


def _escaper(dialect: Dialect) -> Callable[[str], str]:
    special = re.compile(f"[{re.escape(''.join(_ESCAPES) + dialect.delimiter)}]")
    return lambda text: special.sub(_escape, text)


def _escape(found: re.Match[str]) -> str:
    return "\\" + _ESCAPES.get(found[0], found[0])


def _always_quoter(dialect: Dialect) -> Callable[[str], str]:
    quote, escape = dialect.quote, dialect.escape
    table = str.maketrans({quote: escape + quote, escape: escape + escape})
    return lambda text: quote + text.translate(table) + quote


def _quoter(dialect: Dialect, is_only_column: bool) -> Callable[[str], str]:
    has_special = re.compile(f"[\r\n{re.escape(dialect.delimiter + dialect.quote)}]").search
    misleading = (dialect.null, "\\.") if is_only_column else (dialect.null,)
    quoted = _always_quoter(dialect)
    return lambda text: quoted(text) if text in misleading or has_special(text) else text


def binary_as_text(
    file: IO[bytes], label: str, columns: Sequence[Column], environment: Environment
) -> Iterator[bytes]:
    def take(count: int) -> bytes:
        if not 0 <= count <= MAX_RECORD_CHARACTERS:
            raise _bad_format("invalid field size")
        if len(data := file.read(count)) < count:
            raise _bad_format("unexpected EOF in COPY data")
        return data

    if file.read(len(_SIGNATURE)) != _SIGNATURE:
        raise _bad_format("COPY file signature not recognized")
    if any(take(4)[:2]):
        raise _bad_format("unrecognized critical flags in COPY file header")
    take(int.from_bytes(take(4), signed=True))
    converters = [(each.name, receiver(each.type), formatter(each.type)) for each in columns]
    escape, line = _escaper(TEXT_DIALECT), 0
    while (heading := file.read(2)) and heading != _TRAILER:
        line, where, fields = line + 1, "", []
        try:
            if len(heading) < 2 or (count := int.from_bytes(heading, signed=True)) != len(columns):
                count = int.from_bytes(heading, signed=True)
                raise _bad_format(f"row field count is {count}, expected {len(columns)}")
            for name, receive, write in converters:
                where = f", column {name}"
                if (length := int.from_bytes(take(4), signed=True)) == -1:
                    fields.append(TEXT_DIALECT.null)
                else:
                    fields.append(escape(write(receive(take(length), environment), environment)))
        except Error as error:
            raise located(error, label, line, where) from None
        yield (TEXT_DIALECT.delimiter.join(fields) + "\n").encode()
    if file.read(1):
        raise _bad_format("received copy data after EOF marker")
