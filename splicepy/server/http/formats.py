"""A result as JSON, CSV or XML, written a batch of rows at a time."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, Protocol
from xml.sax.saxutils import escape, quoteattr

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from splicepy.errors import SqlState
from splicepy.importer.copy_formats import RowEncoder
from splicepy.importer.copy_options import read_copy_options
from splicepy.server.http.failures import Failed, Failure, Refusal
from splicepy.session.results import Columns
from splicepy.values import types as t
from splicepy.values.json.documents import quote
from splicepy.values.json.encoding import encoder
from splicepy.values.routines import Environment
from splicepy.values.text import Formatter, formatter
from splicepy.values.types import Row, SqlType, format_type

_NUMBER = re.compile(r"-?[0-9][0-9.]*")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_CSV = read_copy_options([("format", "csv"), ("header", "on")], inward=False)


class Column(Struct):
    name: str
    type: str


class Outcome(Struct):
    command: str
    row_count: int | None
    truncated: bool
    notices: list[str]


class Answer(Outcome):
    """The last statement's result. Values of bigint and numeric are strings, to stay exact."""

    columns: list[Column]
    rows: list[list[Any]]


class Format(Protocol):
    """It writes one result: `opening`, any number of `rows`, then `ending` or `failure`."""

    media_type: str

    def opening(self, columns: Columns, environment: Environment) -> bytes: ...
    def rows(self, rows: Sequence[Row]) -> bytes: ...
    def ending(self, outcome: Outcome) -> bytes: ...
    def failure(self, failure: Failure) -> bytes: ...


class Json:
    media_type = "application/json"

    def opening(self, columns: Columns, environment: Environment) -> bytes:
        self._writers, self._environment = list(map(_json_writer, columns.types)), environment
        self._separator = "\n"
        return b'{"columns":%s,"rows":[' % msgspec.json.encode(_described(columns))

    def rows(self, rows: Sequence[Row]) -> bytes:
        lines, environment = [], self._environment
        for row in rows:
            pairs = zip(self._writers, row, strict=True)
            values = ["null" if v is None else write(v, environment) for write, v in pairs]
            lines.append(f"{self._separator}[{','.join(values)}]")
            self._separator = ",\n"
        return "".join(lines).encode()

    def ending(self, outcome: Outcome | Failed) -> bytes:
        return b"\n],%s\n" % msgspec.json.encode(outcome)[1:]

    def failure(self, failure: Failure) -> bytes:
        return self.ending(Failed(failure))


def _json_writer(type: SqlType) -> Formatter:
    scalar = (type.element or type).base
    if scalar.oid == t.RECORD.oid:
        as_text = formatter(type)
        return lambda value, environment: quote(as_text(value, environment))
    write = encoder(type.base, t.JSON)
    if scalar not in (t.BIGINT, t.NUMERIC):
        return write
    # Most parsers would round them to doubles.
    return lambda value, environment: _NUMBER.sub(_quoted, write(value, environment))


def _quoted(number: re.Match[str]) -> str:
    return f'"{number[0]}"'


class Csv:
    media_type = "text/csv"

    def opening(self, columns: Columns, environment: Environment) -> bytes:
        self._encoder = RowEncoder(_CSV, columns.names, columns.types, environment)
        return self._encoder.opening if columns.names else b""

    def rows(self, rows: Sequence[Row]) -> bytes:
        return b"".join(map(self._encoder.encode, rows))

    def ending(self, outcome: Outcome) -> bytes:
        return b""

    def failure(self, failure: Failure) -> bytes:
        return f"ERROR:  {failure.sqlstate}: {failure.message}\n".encode()


class Xml:
    media_type = "application/xml"

    def opening(self, columns: Columns, environment: Environment) -> bytes:
        self._writers, self._environment = list(map(formatter, columns.types)), environment
        heading = "".join(_element("column", asdict(each)) for each in _described(columns))
        declaration = '<?xml version="1.0" encoding="UTF-8"?>'
        return _checked(f"{declaration}\n<result>\n<columns>{heading}</columns>\n<rows>\n")

    def rows(self, rows: Sequence[Row]) -> bytes:
        lines, environment = [], self._environment
        for row in rows:
            values = [
                '<value null="true"/>'
                if value is None
                else f"<value>{_escaped(write(value, environment))}</value>"
                for write, value in zip(self._writers, row, strict=True)
            ]
            lines.append(f"<row>{''.join(values)}</row>\n")
        return _checked("".join(lines))

    def ending(self, outcome: Outcome) -> bytes:
        fields = asdict(outcome) | {"truncated": str(outcome.truncated).lower()}
        notices = "".join(f"<notice>{_escaped(each)}</notice>" for each in fields.pop("notices"))
        return self._close(_element("outcome", fields) + notices)

    def failure(self, failure: Failure) -> bytes:
        return self._close(_element("error", asdict(failure)))

    def _close(self, last: str) -> bytes:
        """This must not fail, since the transaction has ended."""
        return _NOT_IN_XML.sub("\ufffd", f"</rows>\n{last}\n</result>\n").encode()


def _element(name: str, attributes: dict[str, object]) -> str:
    given = (f" {key}={quoteattr(str(v))}" for key, v in attributes.items() if v is not None)
    return f"<{name}{''.join(given)}/>"


def _escaped(text: str) -> str:
    return escape(text).replace("\r", "&#13;")  # A parser would turn it into a line feed.


def _checked(xml: str) -> bytes:
    if found := _NOT_IN_XML.search(xml):
        raise SqlState.UNTRANSLATABLE_CHARACTER.error(
            f"XML cannot hold the character U+{ord(found[0]):04X}", hint="Ask for JSON or CSV."
        )
    return xml.encode()


def _described(columns: Columns) -> list[Column]:
    return list(map(Column, columns.names, map(format_type, columns.types)))


_FORMATS: dict[str, type[Format]] = {
    **dict.fromkeys(("application/json", "application/*", "*/*"), Json),
    **dict.fromkeys(("text/csv", "text/*"), Csv),
    **dict.fromkeys(("application/xml", "text/xml"), Xml),
}


def accepted_format(accept: str) -> Format:
    """The one with the highest weight; of equals, a named one before a wildcard, then the first."""
    choices = []
    for place, choice in enumerate((accept or "*/*").lower().split(",")):
        name = choice.partition(";")[0].strip()
        given = re.search(r";\s*q=([01](\.[0-9]*)?)", choice)
        if name in _FORMATS and (weight := float(given[1]) if given else 1.0):
            choices.append((-weight, name.count("*"), place, name))
    if not choices:
        hint = "Accept application/json, text/csv or application/xml."
        raise Refusal(406, "no format that the request accepts is offered", hint)
    return _FORMATS[min(choices)[-1]]()
