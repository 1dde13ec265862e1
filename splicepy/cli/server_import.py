"""`splicepy import` into a server's table: the files are read and checked here, and sent by COPY.

Invariant: the rows before a bad one are still sent, since the server may find an earlier error.
"""

from __future__ import annotations

import datetime
import re
import tempfile
from bisect import bisect_right
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from itertools import groupby
from pathlib import Path

from msgspec import Struct
from psycopg.errors import Diagnostic

from splicepy.catalog.objects import Column, Table
from splicepy.cli import postgres
from splicepy.errors import Error, IntegrityError, SqlState
from splicepy.importer.batches import Batch, BatchMaker, Recipe
from splicepy.importer.cells import Clock
from splicepy.importer.header import read_header
from splicepy.importer.load import CHUNK_SIZE
from splicepy.importer.options import ImportOptions
from splicepy.importer.reading import ChunkReader, Source, file_source
from splicepy.sql.identifiers import parse_name, quote_identifier
from splicepy.values import types as t
from splicepy.values.text import formatter

# These are read here, as for a directory. The server reads any other type from the field's text.
_OWN_TYPES = {
    each.oid: each
    for each in (
        *(*t.INTEGER_TYPES, *t.STRING_TYPES, t.NUMERIC, t.REAL, t.DOUBLE, t.BOOLEAN, t.UUID),
        *(t.DATE, t.TIME, t.TIMESTAMP, t.TIMESTAMPTZ),
    )
}
_EPOCH = datetime.datetime(2000, 1, 1, tzinfo=datetime.UTC)
_ESCAPES = str.maketrans({"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"})
_COPY_CONTEXT = re.compile(r"^COPY .*?, line (\d+)(, column .*)?.*\Z", re.MULTILINE | re.DOTALL)

_TABLE = "SELECT oid, relname, now() FROM pg_catalog.pg_class WHERE oid = %s::regclass"
_COLUMNS = """
    SELECT attnum, attname, atttypid, pg_catalog.format_type(atttypid, atttypmod), attnotnull
    FROM pg_catalog.pg_attribute WHERE attrelid = %s AND attnum > 0 AND NOT attisdropped
    ORDER BY attnum
"""
_SELF_REFERENCES = """
    SELECT conname FROM pg_catalog.pg_constraint WHERE conrelid = %s AND confrelid = conrelid
"""
_COVERED = """
    SELECT c.relname, i.indkey::text
    FROM pg_catalog.pg_index i JOIN pg_catalog.pg_class c ON c.oid = i.indexrelid
    WHERE i.indrelid = %(table)s
    UNION ALL
    SELECT conname, conkey::text FROM pg_catalog.pg_constraint WHERE conrelid = %(table)s
"""


class _Rows(Struct):
    label: str
    columns: tuple[int, ...]  # Their positions, in order.
    lines: list[int]
    text: str  # In COPY's text format.


class ServerImport:
    """One transaction, which closing rolls back unless it is committed."""

    def __init__(self, url: str) -> None:
        self._connection = postgres.connect(url)
        self._connection.add_notice_handler(self._keep_notice)
        self.notices: list[tuple[str, str]] = []
        self._failure: Error | None = None  # That reading the files met.

    def close(self) -> None:
        self._connection.close()

    def commit(self) -> None:
        try:
            with postgres.translated_errors():
                self._connection.execute("COMMIT")
        except Error as error:
            if not self._connection.broken:
                raise
            raise SqlState.TRANSACTION_RESOLUTION_UNKNOWN.error(
                "it is not known whether the import committed",
                detail=f"While it did, {error.message}.",
                hint="Look for its rows before running it again.",
            ) from None

    def load(
        self,
        table_name: str,
        paths: Sequence[Path],
        options: ImportOptions,
        progress: Callable[[int, int], None] | None,
    ) -> int:
        name = parse_name(table_name)
        quoted = ".".join(quote_identifier(part) for part in (name.schema, name.name) if part)
        with postgres.translated_errors(), ExitStack() as stack:
            self._connection.execute(
                "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL TIME ZONE 'UTC'"
            )
            now = self._describe(quoted)
            clock = Clock(datetime.UTC, options.date_order or "MDY", now)
            spool = Path(tempfile.gettempdir())
            sources = [stack.enter_context(file_source(path, spool)) for path in paths]
            rows = stack.enter_context(closing(self._read(sources, options, clock, progress)))
            # Files with the same columns share a COPY, so a row may refer to a later file's.
            groups = groupby(rows, lambda each: each.columns)
            count = sum(self._copy(quoted, columns, group) for columns, group in groups)
        if self._failure:
            raise self._failure
        return count

    def _keep_notice(self, report: Diagnostic) -> None:
        self.notices.append((report.severity or "NOTICE", report.message_primary or ""))

    def _describe(self, quoted: str) -> int:
        """Learn the table's columns and constraints, and return the transaction's time."""
        execute = self._connection.execute
        try:
            with postgres.translated_errors():
                [(oid, name, now)] = execute(_TABLE, [quoted])
        except Error as error:
            error.position = error.context = None  # They are about our own query.
            raise
        columns = [
            Column(number, column, _own_type(type_oid, spelled), not_null)
            for number, column, type_oid, spelled, not_null in execute(_COLUMNS, [oid])
        ]
        self._table = Table(oid, 0, name, 0, tuple(columns))
        self._covered: dict[str | None, list[str]] = {
            constraint: re.findall(r"\d+", numbers or "")
            for constraint, numbers in execute(_COVERED, {"table": oid})
        }
        self._self_references = {each for (each,) in execute(_SELF_REFERENCES, [oid])}
        return int((now - _EPOCH) // datetime.timedelta(microseconds=1))

    def _read(
        self,
        sources: Sequence[Source],
        options: ImportOptions,
        clock: Clock,
        progress: Callable[[int, int], None] | None,
    ) -> Generator[_Rows, None, None]:
        done, size = 0, sum(source.size for source in sources)
        try:
            for source in sources:
                with closing(ChunkReader(source, options.encoding)) as reader:
                    layout = read_header(reader, self._table, options)
                    maker = BatchMaker(Recipe((self._table,), layout, clock, row_by_row=True))
                    warned: set[str] = set()
                    given = [target for target in layout.targets if target is not None]
                    for chunk in reader.chunks(layout.dialect, CHUNK_SIZE):
                        batch = maker.make(chunk, 0)
                        text = self._as_text(batch, given, clock)
                        yield _Rows(source.label, tuple(sorted(given)), batch.lines, text)
                        if batch.error:
                            raise batch.error
                        for warning, line in batch.warnings.items():
                            if warning not in warned:
                                warned.add(warning)
                                message = f"{source.label}, line {line}: {warning}"
                                self.notices.append(("WARNING", message))
                        if progress:
                            progress(done + reader.bytes_read, size)
                done += source.size
        except Error as error:
            self._failure = error

    def _as_text(self, batch: Batch, given: list[int], clock: Clock) -> str:
        texts = {}
        for position, values in zip(given, batch.columns, strict=True):
            write, environment = formatter(self._table.columns[position].type), clock.environment
            texts[position] = [
                "\\N" if value is None else write(value, environment).translate(_ESCAPES)
                for value in values
            ]
        rows = zip(*(texts[position] for position in sorted(texts)), strict=True)
        return "".join("\t".join(row) + "\n" for row in rows)

    def _copy(self, quoted: str, columns: tuple[int, ...], group: Iterator[_Rows]) -> int:
        names = ", ".join(quote_identifier(self._table.columns[each].name) for each in columns)
        # Wherever the two counts part: a line of the COPY, and the file and line that it is from.
        places: list[tuple[int, str, int]] = []
        count = 0
        try:
            statement = f"COPY {quoted} ({names}) FROM STDIN".encode()
            with postgres.translated_errors(), self._connection.cursor() as cursor:
                with cursor.copy(statement) as copy:
                    for rows in group:
                        previous = None
                        for line in rows.lines:
                            count += 1
                            if line - 1 != previous:
                                places.append((count, rows.label, line))
                            previous = line
                        copy.write(rows.text)
                return cursor.rowcount
        except Error as error:
            raise self._located(error, places) from None

    def _located(self, error: Error, places: list[tuple[int, str, int]]) -> Error:
        found = _COPY_CONTEXT.search(error.context or "")
        if self._failure and (found is None or error.constraint in self._self_references):
            return self._failure  # The parent may be among the rows that were not sent.
        if found is None or not places:
            return error
        first, label, line = places[bisect_right(places, int(found[1]), key=lambda p: p[0]) - 1]
        error.context = f"{found.string[: found.start()]}{label}"
        error.context += f", line {line + int(found[1]) - first}{found[2] or ''}"
        if isinstance(error, IntegrityError) and not found[2]:
            covered = self._covered.get(error.constraint, ())
            names = [each.name for each in self._table.columns if str(each.id) in covered]
            if names := [error.column] if error.column else names:
                error.context += f", column{'s' * (len(names) > 1)} {', '.join(names)}"
        return error


def _own_type(oid: int, spelled: str) -> t.SqlType:
    if base := _OWN_TYPES.get(oid):
        with suppress(Error):
            return t.lookup_type(base.name, tuple(map(int, re.findall(r"-?\d+", spelled))))
    return t.TEXT
