"""Rows that an import refuses. Invariant: each is told of, in a file or else in a warning."""

from __future__ import annotations

import csv
import io
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import IO

from msgspec import Struct

from splicepy.catalog.objects import Table
from splicepy.errors import DataError, Error, IntegrityError, SqlState
from splicepy.importer.cells import printable
from splicepy.importer.copy_formats import for_spreadsheet
from splicepy.importer.files import File, Place, file_errors
from splicepy.importer.layout import Layout
from splicepy.importer.options import Policy
from splicepy.importer.reading import Chunk, Source, physical_lines
from splicepy.importer.records import split_records

_HEADER = "file", "line", "column", "sqlstate", "reason", "record"


class Fault(Struct, frozen=True):
    line: int
    error: Error
    is_fatal: bool = False  # It is about more than its row.

    @property
    def can_be_skipped(self) -> bool:
        is_too_large = self.error.sqlstate == SqlState.PROGRAM_LIMIT_EXCEEDED
        is_of_data = is_too_large or isinstance(self.error, DataError | IntegrityError)
        return is_of_data and not self.is_fatal


def blamed_columns(error: Error, table: Table) -> list[str]:
    if error.column:
        return [error.column]
    covered: dict[str | None, Iterable[int]] = {
        table.primary_key_name: table.key,
        **{index.name: index.column_ids.difference(index.include) for index in table.indexes},
        **{check.name: [use[1] for use in check.condition.uses] for check in table.checks},
        **{key.name: key.columns for key in table.foreign_keys},
    }
    ids = set(covered.get(error.constraint, ()) if error.constraint else ())
    return [column.name for column in table.columns if column.id in ids]


class Rejects:
    def __init__(self, policy: Policy, sources: Sequence[Source], warn: Callable[[str], None]):
        self.limit, self._warn, self.count = policy.max_bad, warn, 0
        self._place = None if policy.bad_file is None else Place(policy.bad_file)
        self._file: IO[str] | None = None
        self.has_file = self._place is not None
        if self._place is None:
            return
        files = (each.content for each in sources if isinstance(each.content, File))
        with file_errors(self._place.label, "write", self._place):
            system, path = self._place.reach()
            if any(os.path.realpath(each.path) == os.path.realpath(path) for each in files):
                message = f"{self._place.label} is both an input and the file for bad rows"
                raise SqlState.INVALID_PARAMETER_VALUE.error(message)
            self._file = io.TextIOWrapper(system.open(path, "wb"), "utf-8", newline="")
        self._write([_HEADER])

    def add(self, faults: Iterable[Fault], table: Table, layout: Layout, chunk: Chunk) -> None:
        """Keep a chunk's faults, and raise the first that is one too many."""
        records: dict[int, str] = {}
        for fault in sorted(faults, key=lambda fault: fault.line):
            error = fault.error
            reason = " ".join(filter(None, (f"{error.message}.", error.detail, error.hint)))
            if self._file is not None:
                records = records or _records(chunk, layout)
                name = layout.label.removeprefix('file "').removesuffix('"')
                columns = ", ".join(blamed_columns(error, table))
                cells = name, str(fault.line), columns, error.sqlstate, reason, records[fault.line]
                self._write([[for_spreadsheet(printable(cell)) for cell in cells]])
            self.count += 1
            if self.count > self.limit > 0 and fault.can_be_skipped:
                excess = f"That is more bad rows than the {self.limit} allowed."
                error.detail = " ".join(filter(None, (error.detail, excess)))
            if self.count > self.limit or not fault.can_be_skipped:
                raise error
            if self._file is None:
                self._warn(f"skipped {error.context}: {reason}")

    def finish(self) -> None:
        """Call this before the good rows are committed."""
        if self._file is not None and self._place is not None:
            with file_errors(self._place.label, "write", self._place), self._file:
                self._file.flush()
                if self._place.is_local and os.path.isfile(self._place.url):
                    os.fsync(self._file.fileno())

    def close(self) -> None:
        with suppress(Error, ValueError):
            self.finish()

    def _write(self, rows: Sequence[Sequence[str]]) -> None:
        assert self._file is not None and self._place is not None
        with file_errors(self._place.label, "write", self._place):
            csv.writer(self._file, lineterminator="\n").writerows(rows)


def _records(chunk: Chunk, layout: Layout) -> dict[int, str]:
    """Each record's text, by the line that it starts on."""
    lines, first = physical_lines(chunk.text), chunk.first_line
    starts = split_records(chunk.text, layout.dialect, first).lines
    return {
        start: "".join(lines[start - first : stop - first]).rstrip("\r\n")
        for start, stop in zip(starts, [*starts[1:], first + len(lines)], strict=True)
    }
