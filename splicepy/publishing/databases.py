"""A table of another database as a destination.

A round is one transaction there, which first locks the table's row in a table of positions.
It deletes the old forms of all changed rows before it inserts any, so that no unique index is
met halfway. That needs no upsert, which differs by database and does not match NULL keys.

Invariant: a DELETE removes exactly as many rows as it names, or the round sends all rows instead.
So a collation or a rounding that makes two keys equal there loses neither row.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from splicepy.catalog.objects import Publication
from splicepy.errors import SqlState
from splicepy.executor.runtime.spool import chunks
from splicepy.external.connections import MYSQL, RemoteDatabase
from splicepy.publishing.changes import Difference
from splicepy.publishing.columns import remote_form
from splicepy.publishing.courier import Courier
from splicepy.publishing.sources import Source
from splicepy.values.types import Row

T = TypeVar("T")
POSITIONS_TABLE = "splicepy_positions"
_VALUES_PER_DELETE = 400  # Within SQLite's depth of expressions and SQL Server's parameters.
_MOST_INDEXED_COLUMNS = 8
_INDEXED_CHARACTERS = 64  # MySQL indexes only the start of a long value.
_STRICT = "SET sql_mode = CONCAT_WS(',', NULLIF(@@sql_mode, ''), 'STRICT_ALL_TABLES')"
_LACKS_TRANSACTIONS = sa.text(
    "SELECT 1 FROM information_schema.tables t JOIN information_schema.engines e USING (engine)"
    " WHERE t.table_schema = COALESCE(:schema, DATABASE()) AND t.table_name = :name"
    " AND e.transactions <> 'YES'"
)


class TableTarget:
    takes_changes = True

    def __init__(self, courier: Courier, publication: Publication, source: Source) -> None:
        destination, options = publication.destination, dict(publication.destination.options)
        self._courier, self._key = courier, source.key
        self._remote = RemoteDatabase(destination, f'publish "{publication.name}"', False)
        self._is_mysql = self._remote.dialect in MYSQL
        self._connection: sa.Connection
        name, schema = options["table"], options.get("schema")
        if name.lower() == POSITIONS_TABLE:
            raise SqlState.RESERVED_NAME.error(f'the table "{name}" is kept for positions')
        if self._remote.dialect == "sqlite" and not self._remote.engine.url.database:
            raise SqlState.INVALID_PARAMETER_VALUE.error("the location names no SQLite file")
        forms = [
            remote_form(type, self._remote.dialect, place in source.key)
            for place, type in enumerate(source.types)
        ]
        self._converters = [convert for _, convert in forms]
        metadata = sa.MetaData(schema, quote_schema=True if schema else None)
        settings: dict[str, Any] = {"quote": True, "implicit_returning": False}
        settings |= {f"{each}_engine": "InnoDB" for each in MYSQL}
        columns = [
            sa.Column(label, kind, key=f"c{place}", quote=True)
            for place, (label, (kind, _)) in enumerate(zip(source.names, forms, strict=True))
        ]
        self._table = sa.Table(name, metadata, *columns, **settings)
        if indexed := [columns[place] for place in source.key[:_MOST_INDEXED_COLUMNS]]:
            long = (c for c in indexed if isinstance(c.type, sa.String | sa.LargeBinary))
            lengths = {column.name: _INDEXED_CHARACTERS for column in long}
            label = f"splicepy_{hashlib.sha256(name.encode()).hexdigest()[:8]}_{publication.id}"
            sa.Index(label, *indexed, mysql_length=lengths, mariadb_length=lengths)
        self._positions = sa.Table(
            POSITIONS_TABLE,
            metadata,
            sa.Column("target", sa.Unicode(190), primary_key=True),
            sa.Column("position", sa.String(64)),
            **settings,
        )
        self._is_ours = self._positions.c.target == name

    def begin(self, last_known: str) -> str:
        self._connection = self._courier.enter(self._remote.connection())
        self._call(self._prepare)
        return self._call(self._lock)

    def apply(self, differences: Iterable[Difference], position: str) -> bool:
        old_rows = (old for old, _ in differences if old is not None)
        while rows := list(islice(old_rows, max(_VALUES_PER_DELETE // len(self._key), 1))):
            deletion = self._table.delete().where(sa.or_(*map(self._matches, rows)))
            if self._call(partial(self._connection.execute, deletion)).rowcount != len(rows):
                return False
        self._deliver((new for _, new in differences if new is not None), position)
        return True

    def replace(self, rows: Iterable[Row], position: str) -> None:
        # TRUNCATE would commit in MySQL, and show older snapshots nothing in PostgreSQL.
        self._call(partial(self._connection.execute, self._table.delete()))
        self._deliver(rows, position)

    def _deliver(self, rows: Iterable[Row], position: str) -> None:
        for chunk in chunks(rows):
            parameters = [dict(self._parameters(row)) for row in chunk]
            self._call(partial(self._connection.execute, self._table.insert(), parameters))
        self._call(partial(self._set_position, position))
        self._call(self._connection.commit)

    def _parameters(self, row: Row) -> Iterator[tuple[str, object]]:
        for place, (value, convert) in enumerate(zip(row, self._converters, strict=True)):
            yield f"c{place}", None if value is None else convert(value)

    def _matches(self, row: Row) -> sa.ColumnElement[bool]:
        tests: list[sa.ColumnElement[bool]] = []
        for place in self._key:
            column = self._table.c[place]
            if row[place] is None:
                tests.append(column.is_(None))
                continue
            value = self._converters[place](row[place])
            tests.append(column == sa.literal(value, column.type))
            if self._is_mysql and isinstance(value, str):  # The first test only finds the index.
                spelling = sa.cast(column, mysql.CHAR(charset="utf8mb4"))
                tests.append(sa.cast(spelling, sa.LargeBinary) == value.encode())
        return sa.and_(*tests)

    def _call(self, work: Callable[[], T]) -> T:
        with self._remote.errors():
            return self._courier.call(work)

    def _prepare(self) -> None:
        """Make what is missing. MySQL commits at each CREATE, so every step can be the last."""
        connection, positions, table = self._connection, self._positions, self._table
        if self._is_mysql:
            connection.exec_driver_sql(_STRICT)  # Else a value that does not fit is cut short.
        connection.commit()  # A rollback would undo PostgreSQL's settings.
        if not self._exists(positions):
            try:
                positions.create(connection)
                connection.commit()
            except sa.exc.DBAPIError:  # Another publication may have been making it too.
                connection.rollback()
                if not self._exists(positions):
                    raise
        if connection.execute(positions.select().where(self._is_ours)).first() is None:
            connection.execute(positions.insert().values(target=table.name))
        if not self._exists(table):
            self._set_position(None)
            connection.commit()
            table.create(connection)
        names = {"schema": table.schema, "name": table.name}
        if self._is_mysql and connection.execute(_LACKS_TRANSACTIONS, names).first():
            raise SqlState.FEATURE_NOT_SUPPORTED.error(
                f'cannot publish to table "{table.name}", whose engine has no transactions',
                hint="Make it an InnoDB table.",
            )
        connection.commit()

    def _exists(self, table: sa.Table) -> bool:
        return sa.inspect(self._connection).has_table(table.name, table.schema)

    def _lock(self) -> str:
        """By an UPDATE, which every database has. It waits out a killed round's last commit."""
        position = self._positions.c.position
        self._set_position(position)
        return self._connection.scalar(sa.select(position).where(self._is_ours)) or ""

    def _set_position(self, position: object) -> None:
        update = self._positions.update().where(self._is_ours)
        self._connection.execute(update.values(position=position))
