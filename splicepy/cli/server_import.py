"""`splicepy import` into a server's table: the files are read and checked here, and sent by COPY.

Invariant: the rows before a bad one are still sent, since the server may find an earlier error.
"""

from __future__ import annotations

import datetime
import re
from bisect import bisect_right
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from itertools import groupby

from msgspec import Struct
from psycopg.errors import Diagnostic

from splicepy.catalog.objects import Column, Table
from splicepy.cli import postgres
from splicepy.errors import Error, IntegrityError, SqlState
from splicepy.importer.batches import Recipe
from splicepy.importer.cells import Clock
from splicepy.importer.inserting import Piece
from splicepy.importer.layout import Layout
from splicepy.importer.load import Job, make_pieces
from splicepy.importer.names import match_names
from splicepy.importer.rejects import Rejects
from splicepy.importer.workers import Workers
from splicepy.session.loading import Imported, quoted_name, with_new_table
from splicepy.sql.identifiers import parse_name, quote_identifier
from splicepy.values import types as t
from splicepy.values.text import formatter

# These are read here, as for a directory. The server reads any other type from the field's text.
_OWN_TYPES = {
    each.oid: each
    for each in (
        *(*t.INTEGER_TYPES, *t.STRING_TYPES, t.NUMERIC, t.REAL, t.DOUBLE, t.BOOLEAN, t.UUID),
        *(t.DATE, t.TIME, t.TIMESTAMP, t.TIMESTAMPTZ, t.BYTEA, t.JSON, t.JSONB),
    )
}
_EPOCH = datetime.datetime(2000, 1, 1, tzinfo=datetime.UTC)
_ESCAPES = str.maketrans({"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"})
_COPY_CONTEXT = re.compile(r"^COPY .*?, line (\d+)(, column .*)?.*\Z", re.MULTILINE | re.DOTALL)

_STAGE, _ARRIVAL = "pg_temp.splicepy_import", '"row of the import"'
_PRIMARY_KEY = """
    SELECT conkey::text FROM pg_catalog.pg_constraint WHERE conrelid = %s AND contype = 'p'
"""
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
    lines: Sequence[int]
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

    def load(self, table_name: str, job: Job) -> Imported:
        name, execute, created = parse_name(table_name), self._connection.execute, None
        quoted, workers = quoted_name(name), Workers(job.sources, job.chunk_size, job.jobs)
        rejects = Rejects(job.policy, job.sources, job.warn)
        with postgres.translated_errors(), closing(workers), closing(rejects):
            execute("BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL TIME ZONE 'UTC'")
            if execute("SELECT to_regclass(%s) IS NULL", [quoted]).fetchall() == [(True,)]:
                job, created = with_new_table(job, name, workers)
                execute(created.encode())
            now = self._describe(quoted)
            write = self._copy
            if job.policy.upsert:
                write = partial(self._upsert, self._key(job.policy.key))
            with closing(self._read(job, workers, rejects, now)) as rows:
                # Files with the same columns share a COPY, so a row may refer to a later file's.
                groups = groupby(rows, lambda each: each.columns)
                count = sum(write(quoted, columns, group) for columns, group in groups)
            if self._failure:
                raise self._failure
            rejects.finish()
        return Imported(count, rejects.count, created)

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
        self, job: Job, workers: Workers, rejects: Rejects, now: int
    ) -> Generator[_Rows, None, None]:
        def recipe_for(layout: Layout) -> Recipe:
            clock = Clock(datetime.UTC, layout.date_order or "MDY", now)
            return Recipe((self._table,), layout, clock, True, job.policy.max_bad)

        try:
            with closing(make_pieces(job, self._table, workers, recipe_for)) as pieces:
                for piece in pieces:
                    layout, batch = piece.maker.recipe.layout, piece.batch
                    columns = tuple(sorted(layout.given))
                    yield _Rows(layout.label, columns, batch.lines, self._as_text(piece))
                    rejects.add(batch.faults, self._table, layout, piece.chunk)
        except Error as error:
            self._failure = error

    def _as_text(self, piece: Piece) -> str:
        texts, environment = [], piece.maker.recipe.clock.environment
        for position, values in sorted(piece.maker.values(piece.batch).items()):
            write = formatter(self._table.columns[position].type)
            texts.append(
                [
                    "\\N" if value is None else write(value, environment).translate(_ESCAPES)
                    for value in values
                ]
            )
        return "".join("\t".join(row) + "\n" for row in zip(*texts, strict=True))

    def _names(self, positions: Sequence[int]) -> list[str]:
        return [quote_identifier(self._table.columns[each].name) for each in positions]

    def _key(self, names: Sequence[str]) -> list[int]:
        if names:
            return [position or 0 for position in match_names(names, self._table)]
        for (numbers,) in self._connection.execute(_PRIMARY_KEY, [self._table.id]):
            return [self._table.positions[int(each)] for each in re.findall(r"\d+", numbers)]
        message = f'"{self._table.name}" has no primary key to find rows by'
        hint = "Name the columns of a unique constraint with --key."
        raise SqlState.INVALID_COLUMN_REFERENCE.error(message, hint=hint)

    def _upsert(
        self, key: list[int], quoted: str, columns: tuple[int, ...], group: Iterator[_Rows]
    ) -> int:
        """By way of a temporary table. Of the rows that have one key, the last is taken."""
        for missing in self._names([position for position in key if position not in columns]):
            raise SqlState.UNDEFINED_COLUMN.error(f"the files lack key column {missing}")
        names, keys = self._names(columns), self._names(key)
        listed, keyed = ", ".join(names), ", ".join(keys)
        self._connection.execute(
            f"CREATE TABLE {_STAGE} AS SELECT {listed} FROM {quoted} WITH NO DATA;"
            f" ALTER TABLE {_STAGE} ADD {_ARRIVAL} bigserial".encode()
        )
        count = self._copy(_STAGE, columns, group)
        any_null = " OR ".join(f"{each} IS NULL" for each in keys)
        identity = f"{keyed}, CASE WHEN {any_null} THEN {_ARRIVAL} END"
        latest = (
            f"SELECT DISTINCT ON ({identity}) * FROM {_STAGE} ORDER BY {identity}, {_ARRIVAL} DESC"
        )
        others = [each for each in names if each not in keys] or keys
        given, excluded = (
            ", ".join(f"{each} = {source}.{each}" for each in others)
            for source in ("given", "excluded")
        )
        match = " AND ".join(f"stored.{each} = given.{each}" for each in keys)
        # First UPDATE, since INSERT would refuse a row that omits a NOT NULL column.
        self._connection.execute(
            f"UPDATE {quoted} AS stored SET {given}"
            f" FROM ({latest}) AS given WHERE {match};"
            f" INSERT INTO {quoted} ({listed}) OVERRIDING SYSTEM VALUE SELECT {listed}"
            f" FROM ({latest}) AS given WHERE NOT EXISTS (SELECT FROM {quoted} AS stored"
            f" WHERE {match}) ORDER BY {_ARRIVAL} ON CONFLICT ({keyed}) DO UPDATE SET {excluded};"
            f" DROP TABLE {_STAGE}".encode()
        )
        return count

    def _copy(self, quoted: str, columns: tuple[int, ...], group: Iterator[_Rows]) -> int:
        names = ", ".join(self._names(columns))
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
    if spelled.endswith("[]"):  # Its elements are left to the server too.
        return t.array_of(t.TEXT)
    if base := _OWN_TYPES.get(oid):
        with suppress(Error):
            return t.lookup_type(base.name, tuple(map(int, re.findall(r"-?\d+", spelled))))
    return t.TEXT
