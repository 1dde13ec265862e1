"""A table of another database, through SQLAlchemy.

Invariant: a filter is sent only if that database's answer has every row that passes it here. So
text is only tested for equality, which another collation can widen but not narrow.
"""

from __future__ import annotations

import datetime
import json
import warnings
from collections.abc import Generator, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import mysql, postgresql

from splicepy.catalog.objects import Column, ForeignSource, Table
from splicepy.errors import Error, SqlState
from splicepy.external.arrays import CLOCK, read_texts
from splicepy.external.connections import MYSQL, RemoteDatabase
from splicepy.external.filters import COMPARISONS, Filter
from splicepy.importer.names import find_names
from splicepy.importer.parquet import duration_text
from splicepy.values import types as t
from splicepy.values.python import to_python
from splicepy.values.types import SqlType, Value

_BATCH_ROWS = 8192
_MOST_LISTED = 1000
_MOST_COUNTED = 200_000
_ALIKE_IN_MYSQL = (t.NUMERIC, t.DATE, t.TIMESTAMP, t.TIMESTAMPTZ)
_BY_CLASS: dict[type[Any], SqlType] = {
    sa.Boolean: t.BOOLEAN,
    sa.Float: t.DOUBLE,
    sa.Date: t.DATE,
    sa.Uuid: t.UUID,
    sa.JSON: t.JSON,
    **dict.fromkeys((sa.LargeBinary, sa.BINARY, sa.VARBINARY, mysql.LONGBLOB), t.BYTEA),
    **dict.fromkeys((mysql.TINYBLOB, mysql.MEDIUMBLOB, mysql.BIT), t.BYTEA),
    mysql.TIME: t.INTERVAL,  # It runs from -838 to 838 hours.
    sa.Time: t.TIME,
    mysql.TIMESTAMP: t.TIMESTAMPTZ,
}


class RemoteTable:
    """Making one asks the database for the table's columns."""

    def __init__(self, source: ForeignSource, local_name: str) -> None:
        options, self._local_name = dict(source.options), local_name
        self._name, self._schema = options["table"], options.get("schema")
        remote = RemoteDatabase(source, f'read the source of foreign table "{local_name}"')
        self._dialect, self._engine = remote.dialect, remote.engine
        self._connection = remote.connection
        with self._connection() as connection, warnings.catch_warnings():
            warnings.simplefilter("ignore", sa.exc.SAWarning)  # Of types that it does not know.
            described = sa.inspect(connection).get_columns(self._name, self._schema)
        self._kinds = {each["name"]: _without_domain(each["type"]) for each in described}
        self.types = {name: self._sql_type(kind) for name, kind in self._kinds.items()}

    def _sql_type(self, kind: Any) -> SqlType:
        """One that holds all its values. SQLite enforces no length or scale."""
        is_postgres = self._dialect == "postgresql"
        if isinstance(kind, sa.ARRAY):
            return t.array_of(self._sql_type(kind.item_type))
        if isinstance(kind, sa.Integer):
            if getattr(kind, "unsigned", False) and isinstance(kind, sa.BigInteger):
                return t.lookup_type("numeric", (20, 0))
            is_wide = isinstance(kind, sa.BigInteger) or not is_postgres
            return (
                t.BIGINT
                if is_wide
                else t.SMALLINT
                if isinstance(kind, sa.SmallInteger)
                else t.INTEGER
            )
        named = type(kind).__name__.lower()
        if is_postgres and named in ("real", "jsonb", "interval", "time"):
            timetz = getattr(kind, "timezone", False)
            return t.lookup_type("timetz" if timetz else named.replace("real", "float4"), ())
        if found := next((v for k, v in _BY_CLASS.items() if isinstance(kind, k)), None):
            return found
        if isinstance(kind, sa.DateTime):
            return t.TIMESTAMPTZ if kind.timezone else t.TIMESTAMP
        if isinstance(kind, sa.Numeric):
            is_bounded = kind.precision and self._dialect != "sqlite"
            return t.lookup_type(
                "numeric", (kind.precision or 0, kind.scale or 0) if is_bounded else ()
            )
        return t.TEXT

    def _remote_name(self, table: Table, column: Column) -> str:
        if (name := find_names(list(self.types), table).get(column.id)) is None:
            raise SqlState.UNDEFINED_COLUMN.error(
                f'the source of foreign table "{table.name}" has no column "{column.name}"'
            )
        return name

    def check_columns(self, table: Table) -> None:
        for column in table.columns:
            self._remote_name(table, column)

    def can_send(self, table: Table, filter: Filter) -> bool:
        name, ours = self._remote_name(table, filter.column), filter.column.type
        kind, theirs = self._kinds[name], self.types[name]
        if filter.operator in ("null", "not null"):
            return not isinstance(kind, sa.types.NullType)  # PostgreSQL tests a record's fields.
        if len(filter.values) > _MOST_LISTED or self._bound(filter) is None:
            return False
        if ours in t.INTEGER_TYPES:
            return theirs in t.INTEGER_TYPES
        if ours.base in t.STRING_TYPES:
            is_text = isinstance(kind, sa.String) and not isinstance(kind, sa.Enum | mysql.SET)
            # A character that a column's own character set lacks may be an error there.
            is_spellable = self._dialect not in MYSQL or all(v.isascii() for v in filter.values)
            is_whole = not ours.modifiers or ours.modifiers[0] >= (
                getattr(kind, "length", 0) or 1 << 30
            )
            return is_text and is_spellable and is_whole and filter.operator == "in"
        if ours not in (theirs, theirs.base):
            return False
        if ours == t.DOUBLE:
            return self._dialect == "sqlite" or isinstance(kind, sa.Double)
        return self._dialect == "postgresql" or (
            self._dialect in MYSQL and ours.base in _ALIKE_IN_MYSQL
        )

    def _bound(self, filter: Filter) -> list[Any] | None:
        """None if Python has no such value, as for an infinite date."""
        convert = to_python(filter.column.type)
        try:
            values = [
                convert(value, CLOCK.environment) if convert else value for value in filter.values
            ]
        except Error:
            return None
        if self._dialect == "sqlite":  # A text column may hold the same text as a blob.
            values += [each.encode() for each in values if isinstance(each, str)]
        return [sa.literal(v, sa.BigInteger()) if type(v) is int else sa.literal(v) for v in values]

    def query(self, table: Table, columns: Sequence[Column], filters: Sequence[Filter]) -> Any:
        def remote(column: Column) -> Any:
            return sa.column(sa.quoted_name(self._remote_name(table, column), True))

        selected = list(map(remote, columns))
        if self._dialect == "postgresql":  # Its text is ours, even for what Python cannot hold.
            selected = [sa.cast(each, sa.Text).label(f"c{n}") for n, each in enumerate(selected)]
        query = sa.select(*(selected or [sa.literal_column("1")])).select_from(self._table())
        for each in filters:
            column, values = remote(each.column), self._bound(each) or []
            if each.operator in ("null", "not null"):
                query = query.where(
                    column.is_(None) if each.operator == "null" else column.is_not(None)
                )
            elif len(values) != 1:
                query = query.where(column.in_(values) if values else sa.false())
            elif each.operator == "in":
                query = query.where(column == values[0])
            else:
                query = query.where(COMPARISONS[each.operator][0](column, values[0]))
        return query

    def text_of(self, query: Any) -> str:
        return " ".join(str(query.compile(self._engine)).split())

    def fetch(
        self, query: Any, columns: Sequence[Column]
    ) -> Generator[tuple[int, list[list[Value]]], None, None]:
        """Each batch's number of rows, and its columns."""
        with self._connection() as connection:
            result = connection.execution_options(yield_per=_BATCH_ROWS).execute(query)
            try:
                for rows in result.partitions():
                    yield len(rows), self._columns(rows, columns)
            except BaseException:
                with warnings.catch_warnings(action="ignore"):
                    connection.invalidate()  # Closing the result might first read all of it.
                raise

    def _columns(self, rows: Sequence[Any], columns: Sequence[Column]) -> list[list[Value]]:
        are_bytes = [column.type == t.BYTEA for column in columns]
        texts = [
            list(row if self._dialect == "postgresql" else map(_spelt, row, are_bytes))
            for row in rows
        ]
        found = []
        for place, column in enumerate(columns):
            try:
                found.append(read_texts(texts, place, column.type))
            except Error as error:
                error.context = f'foreign table "{self._local_name}", column {column.name}'
                raise
        return found

    def count_rows(self) -> int:
        """Up to a limit, so that it is quick."""
        some: Any = sa.select(sa.literal_column("1").label("one")).select_from(self._table())
        counting = sa.select(sa.func.count()).select_from(some.limit(_MOST_COUNTED).subquery())
        with self._connection() as connection:
            return int(connection.execute(counting).scalar_one())

    def _table(self) -> Any:
        schema = self._schema and sa.quoted_name(self._schema, True)
        return sa.table(sa.quoted_name(self._name, True), schema=schema)


def _without_domain(kind: Any) -> Any:
    return _without_domain(kind.data_type) if isinstance(kind, postgresql.DOMAIN) else kind


def _spelt(value: object, is_bytes: bool) -> str | None:
    if isinstance(value, bytes | bytearray | memoryview):
        return "\\x" + value.hex() if is_bytes else bytes(value).decode(errors="surrogateescape")
    if isinstance(value, datetime.timedelta):
        return duration_text(value // datetime.timedelta(microseconds=1) * 1000)
    if isinstance(value, dict | list):
        return json.dumps(value, default=str)
    if isinstance(value, str) and is_bytes:
        return "\\x" + value.encode().hex()
    return None if value is None else str(value)
