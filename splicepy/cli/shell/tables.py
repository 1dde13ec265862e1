"""Rows as psql's aligned, expanded and CSV formats, a line at a time.

Memory does not grow with the number of rows. CSV is written as the rows come; the other formats
need every width first, so their rows wait in a temporary file.
"""

from __future__ import annotations

import marshal
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from tempfile import SpooledTemporaryFile
from typing import IO, TypeAlias

from msgspec import Struct

from splicepy.cli.shell.cells import display_lines, is_plain, widest, width

TextRow: TypeAlias = list[str]  # NULL is the empty string.

_SPOOL_MEMORY_BYTES = 4 << 20
_NEEDS_QUOTES = re.compile(r'[,"\r\n]|\A\\\.\Z')


class Grid(Struct, frozen=True):
    names: Sequence[str]
    batches: Iterable[list[TextRow]]
    numeric: Sequence[bool] = ()  # Which columns align to the right.
    title: str | None = None
    footers: Sequence[str] | None = None  # None for the count of rows.


def csv_lines(grid: Grid, expanded: bool) -> Iterator[str]:
    if not expanded:
        yield _csv_line(grid.names)
    for batch in grid.batches:
        for row in batch if grid.names else ():
            if expanded:
                yield from map(_csv_line, zip(grid.names, row, strict=True))
            else:
                yield _csv_line(row)


def _csv_line(fields: Iterable[str]) -> str:
    # The csv module would quote a lone empty field, which COPY reads as text and not as NULL.
    return ",".join(
        [
            '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
            for text in fields
        ]
    )


def aligned_lines(grid: Grid, expanded: bool) -> Iterator[str]:
    with SpooledTemporaryFile(_SPOOL_MEMORY_BYTES) as file:
        rows = _MeasuredRows(grid, file)
        if expanded and rows.count and grid.names:
            yield from [grid.title] if grid.title else ()
            yield from _records(grid.names, rows)
        else:
            yield from () if expanded else _table(grid, rows)
            if grid.footers is None:
                yield f"({rows.count} {'row' if rows.count == 1 else 'rows'})"
    yield from grid.footers or ()
    yield ""


class _MeasuredRows:
    def __init__(self, grid: Grid, file: IO[bytes]) -> None:
        self.count, self.widths = 0, [0] * len(grid.names)
        self._file = file
        for batch in grid.batches:
            self.count += len(batch)
            for place, column in enumerate(zip(*batch, strict=True)):
                measure = len if is_plain("".join(column)) else widest
                self.widths[place] = max(self.widths[place], max(map(measure, column)))
            packed = marshal.dumps(batch)
            file.write(len(packed).to_bytes(8) + packed)

    def __iter__(self) -> Iterator[TextRow]:
        self._file.seek(0)
        while size := self._file.read(8):
            yield from marshal.loads(self._file.read(int.from_bytes(size)))


def _table(grid: Grid, rows: _MeasuredRows) -> Iterator[str]:
    widths = list(map(max, rows.widths, map(widest, grid.names)))
    rule = "-" + "-+-".join("-" * size for size in widths) + "-"
    if grid.title:
        yield " " * ((len(rule) - width(grid.title)) // 2) + grid.title
    for parts in zip_longest(*map(_marked_lines, grid.names), fillvalue=("", " ")):
        yield "|".join(
            f" {_centered(text, size)}{mark}"
            for (text, mark), size in zip(parts, widths, strict=True)
        )
    yield rule
    if not widths:
        return
    numeric = grid.numeric or [False] * len(widths)
    fields = [
        f"{{:{'>' if right else '<'}{size or ''}}}"
        for right, size in zip(numeric, widths, strict=True)
    ]
    plain_row = " " + " | ".join([*fields[:-1], fields[-1] if numeric[-1] else "{}"])
    for row in rows:
        if is_plain("".join(row)):
            yield plain_row.format(*row)
        else:
            yield from _row_lines(row, widths, numeric)


def _marked_lines(text: str) -> list[tuple[str, str]]:
    """A cell's lines, each with the mark that says whether another follows."""
    *continued, last = display_lines(text)
    return [*((line, "+") for line in continued), (last, " ")]


def _centered(text: str, size: int) -> str:
    spare = size - width(text)
    return " " * (spare // 2) + text + " " * (spare - spare // 2)


def _row_lines(row: TextRow, widths: list[int], numeric: Sequence[bool]) -> Iterator[str]:
    for parts in zip_longest(*map(_marked_lines, row)):
        cells = []
        for place, part in enumerate(parts):
            text, mark = part or ("", " ")
            padding = " " * (widths[place] - width(text))
            if part and numeric[place]:
                text, padding = padding + text, ""
            ends_line = place == len(parts) - 1 and mark == " "
            cells.append(f" {text}" if ends_line else f" {text}{padding}{mark}")
        yield "|".join(cells)


def _records(names: Sequence[str], rows: _MeasuredRows) -> Iterator[str]:
    name_width, value_width = max(map(widest, names)), max(rows.widths)
    rule = "-" * name_width + "-+-" + "-" * value_width
    labels = [
        [text + " " * (name_width - width(text)) + mark for text, mark in _marked_lines(name)]
        for name in names
    ]
    for number, row in enumerate(rows, 1):
        heading = f"-[ RECORD {number} ]"
        yield heading + rule[len(heading) :]
        for label_lines, value in zip(labels, row, strict=True):
            for label, part in zip_longest(label_lines, _marked_lines(value)):
                line = (label or " " * (name_width + 1)) + "|"
                if part:
                    text, mark = part
                    line += f" {text}"
                    line += " " * (value_width - width(text)) + mark if mark == "+" else ""
                yield line
