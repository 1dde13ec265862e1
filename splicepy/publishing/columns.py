"""Our types as another database's columns, and our values as its parameters."""

from __future__ import annotations

import datetime
import math
from collections.abc import Callable
from typing import Any, TypeAlias

import sqlalchemy as sa
from sqlalchemy.dialects import mssql, mysql

from splicepy.errors import SqlState
from splicepy.external.connections import MYSQL
from splicepy.importer.cells import Clock
from splicepy.values import types as t
from splicepy.values.python import to_python
from splicepy.values.text import formatter, names_objects
from splicepy.values.types import SqlType, Value

Convert: TypeAlias = Callable[[Value], object]  # Of a value that is not NULL.

_ENVIRONMENT = Clock(datetime.UTC, "MDY", 0).environment
_KEY_LENGTH = 255  # Where an index takes only columns of a limited length.
_PLAIN: dict[SqlType, Any] = {
    t.BOOLEAN: sa.Boolean(),
    t.SMALLINT: sa.SmallInteger(),
    t.INTEGER: sa.Integer(),
    t.BIGINT: sa.BigInteger(),
    t.REAL: sa.Double(),
    t.DOUBLE: sa.Double(),
    t.DATE: sa.Date(),
    t.TIME: sa.Time().with_variant(mysql.TIME(fsp=6), *MYSQL),
    **dict.fromkeys(
        (t.TIMESTAMP, t.TIMESTAMPTZ),
        sa.TIMESTAMP()
        .with_variant(mysql.DATETIME(fsp=6), *MYSQL)
        .with_variant(mssql.DATETIME2(), "mssql"),  # type: ignore[no-untyped-call]
    ),
}


class _Spelt(sa.types.UserDefinedType[str]):
    """A type that is sent as text, for the database to read as whatever its column is."""

    cache_ok = True

    def __init__(self, name: str) -> None:
        self.name = name

    def get_col_spec(self, **_: object) -> str:
        return self.name


def remote_form(type: SqlType, dialect: str, is_key: bool) -> tuple[Any, Convert]:
    """The SQLAlchemy type of a column, and what makes its parameters."""
    write, base = formatter(type), type.base

    def as_text(value: Value) -> str:
        return write(value, _ENVIRONMENT)

    if dialect == "postgresql":
        element = type.element or type
        is_own = element.labels is not None or element.fields is not None or names_objects(element)
        return _Spelt("text" if is_own else t.format_type(type)), as_text
    if base == t.NUMERIC and dialect == "sqlite":
        return _Spelt("NUMERIC"), as_text  # As a float, a large whole number would be rounded.
    if base == t.NUMERIC:
        digits, scale = type.modifiers or ((65, 30) if dialect in MYSQL else (38, 10))
        return sa.Numeric(digits, scale), _as_object(type)
    if base in _PLAIN:
        return _PLAIN[base], _as_object(type)
    if base == t.BYTEA:
        if is_key and dialect not in MYSQL:
            return sa.VARBINARY(_KEY_LENGTH), bytes
        return sa.LargeBinary().with_variant(mysql.LONGBLOB(), *MYSQL), bytes
    if dialect in MYSQL:
        return mysql.LONGTEXT(charset="utf8mb4", collation="utf8mb4_bin"), as_text
    if dialect == "mssql":
        return sa.NVARCHAR(_KEY_LENGTH if is_key else None, "Latin1_General_BIN2"), as_text
    return sa.Unicode(_KEY_LENGTH) if is_key and dialect != "sqlite" else sa.UnicodeText(), as_text


def _as_object(type: SqlType) -> Convert:
    convert = to_python(type)
    if convert is None:
        return lambda value: value

    def as_object(value: Value) -> object:
        made: Any = convert(value, _ENVIRONMENT)
        if isinstance(made, datetime.datetime):
            return made.replace(tzinfo=None)
        # Some drivers would make it NULL.
        if t.is_numeric(type) and not math.isfinite(made):
            message = f"the destination has no number like {made}"
            raise SqlState.NUMERIC_VALUE_OUT_OF_RANGE.error(message)
        return made

    return as_object
