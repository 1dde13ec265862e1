"""JSON Lines: an object on each line, whose keys name columns. Numbers keep all their digits."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

import msgspec
from msgspec import Raw

from splicepy.catalog.objects import Table
from splicepy.errors import Error, SqlState
from splicepy.importer.cells import check_characters, shown
from splicepy.importer.layout import Layout
from splicepy.importer.options import ImportOptions
from splicepy.importer.reading import Chunk, located, physical_lines
from splicepy.importer.rejects import Fault
from splicepy.importer.shape import Rows
from splicepy.values import types as t

Element: TypeAlias = "str | Sequence[Element] | None"
_MOST_KEYS = 1600  # As many as a table may have columns.
_members = msgspec.json.Decoder(dict[str, Raw]).decode
_elements = msgspec.json.Decoder(list[Raw]).decode
_string = msgspec.json.Decoder(str).decode
_UNREADABLE = msgspec.DecodeError, UnicodeError, RecursionError


def find_keys(chunks: Iterable[Chunk], label: str) -> tuple[str, ...]:
    """Those of any line, in order of appearance. Bad lines are left for `JsonShape` to report."""
    keys: dict[str, object] = {}
    first_bad: Fault | None = None
    for chunk in chunks:
        for number, line in enumerate(physical_lines(chunk.text), chunk.first_line):
            try:
                keys.update(_members(line))
            except _UNREADABLE as error:
                first_bad = first_bad or (
                    _fault(error, label, number, line) if line.strip() else None
                )
        if len(keys) > _MOST_KEYS:
            message = f"the objects in {label} have more than {_MOST_KEYS} different keys"
            raise SqlState.TOO_MANY_COLUMNS.error(message)
    if first_bad and not keys:
        raise first_bad.error
    return tuple(keys)


def _fault(cause: Exception, label: str, number: int, line: str) -> Fault:
    error: Error = SqlState.BAD_COPY_FILE_FORMAT.error(
        f"the line is not one JSON object: {cause}",
        hint="JSON Lines has a whole object on each line, with no array around them.",
    )
    try:
        check_characters(line, ImportOptions())
    except Error as undecodable:
        error = undecodable
    return Fault(number, located(error, label, number, f": {shown(line.rstrip())}"))


def array_text(elements: Sequence[Element]) -> str:
    def spelt(element: Element) -> str:
        if isinstance(element, str):
            return '"' + element.replace("\\", "\\\\").replace('"', '\\"') + '"'
        return "NULL" if element is None else array_text(element)

    return "{" + ",".join(map(spelt, elements)) + "}"


def _as_json(value: Raw) -> str | None:
    text = bytes(value).decode()
    return None if text == "null" else text


def _as_scalar(value: Raw) -> str | None:
    text = _as_json(value)
    if text is None or text[0] != '"':
        return text
    return _string(value) if "\\" in text else text[1:-1]


def _as_array(value: Raw, read: Callable[[Raw], str | None]) -> str | None:
    def elements(array: Raw) -> list[Element]:
        is_nested = read is _as_scalar
        return [
            elements(e) if is_nested and bytes(e)[:1] == b"[" else read(e) for e in _elements(array)
        ]

    return array_text(elements(value)) if bytes(value)[:1] == b"[" else _as_scalar(value)


def _reader(type: t.SqlType) -> Callable[[Raw], str | None]:
    if type.element is not None:
        read = _reader(type.element)
        return lambda value: _as_array(value, read)
    return _as_json if type in (t.JSON, t.JSONB) else _as_scalar


class JsonShape:
    """As `Shape`. A key that a line lacks is NULL there."""

    def __init__(self, table: Table, layout: Layout) -> None:
        self._label = layout.label
        self._fields = [
            (name, _as_json if target is None else _reader(table.columns[target].type))
            for name, target in zip(layout.names, layout.targets, strict=True)
        ]

    def rows(self, chunk: Chunk) -> Rows:
        found, null = Rows(), Raw(b"null")
        for number, line in enumerate(physical_lines(chunk.text), chunk.first_line):
            try:
                get = _members(line).get
                found.fields.append([read(get(name, null)) for name, read in self._fields])
                found.lines.append(number)
            except _UNREADABLE as error:
                if line.strip():
                    found.faults.append(_fault(error, self._label, number, line))
        return found
