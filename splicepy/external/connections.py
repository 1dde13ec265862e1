"""Connecting to another database through SQLAlchemy.

Invariant: whatever fails there is reported with a SQLSTATE, and without any credential.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from splicepy.catalog.locations import concealed
from splicepy.catalog.objects import ForeignSource
from splicepy.errors import Error, SqlState

MYSQL = ("mysql", "mariadb")
_CONNECT_SECONDS = 15
_DRIVERS = {
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "mysql": "mysql+pymysql",
    "mariadb": "mariadb+pymysql",
}
# So that values are spelt in a known way, whatever the server's own settings.
_PREAMBLES = {
    "postgresql": "SET datestyle = ISO; SET intervalstyle = postgres; SET extra_float_digits = 3;"
    " SET TIME ZONE 'UTC'",
    **dict.fromkeys(MYSQL, "SET time_zone = '+00:00'"),
}


class RemoteDatabase:
    def __init__(self, source: ForeignSource, action: str, must_exist: bool = True) -> None:
        """`action` follows "could not" in messages. No connection is made yet."""
        self._location, self._action = source.location, action
        options = self._options = dict(source.options)
        with self.errors():
            url = sa.make_url(source.location)
            url = url.set(
                _DRIVERS.get(url.drivername), options.get("user"), options.get("password")
            )
            self.dialect = url.get_backend_name()
            if must_exist and self.dialect == "sqlite" and not os.path.isfile(url.database or ""):
                raise FileNotFoundError("there is no such file")  # Connecting would make one.
            is_timed = self.dialect in _PREAMBLES and "connect_timeout" not in url.query
            timeout = {"connect_timeout": _CONNECT_SECONDS} if is_timed else {}
            self.engine = sa.create_engine(
                url, poolclass=sa.NullPool, connect_args=timeout, hide_parameters=True
            )

    @contextmanager
    def connection(self) -> Iterator[sa.Connection]:
        with self.errors(SqlState.CANNOT_CONNECT):
            connection = self.engine.connect()
        with self.errors(), connection:
            if preamble := _PREAMBLES.get(self.dialect):
                connection.exec_driver_sql(preamble)
            yield connection

    @contextmanager
    def errors(self, state: SqlState = SqlState.FOREIGN_SOURCE_ERROR) -> Iterator[None]:
        try:
            yield
        except (Error, MemoryError):
            raise
        except Exception as error:
            reason, hint = str(getattr(error, "orig", None) or error), None
            if isinstance(error, sa.exc.NoSuchTableError):
                state = SqlState.FOREIGN_TABLE_NOT_FOUND
                reason = f'it has no table "{self._options["table"]}"'
            elif isinstance(error, ImportError | sa.exc.NoSuchModuleError):
                state = SqlState.FEATURE_NOT_SUPPORTED
                hint = "Install the driver that the URL names."
            elif isinstance(error, sa.exc.ArgumentError | ValueError) and not hasattr(
                self, "engine"
            ):
                reason = "its location is not a database's URL"  # Its own would quote a part of it.
            reason = concealed(" ".join(reason.split()), self._location, self._options)
            raise state.error(f"could not {self._action}: {reason}", hint=hint) from None
