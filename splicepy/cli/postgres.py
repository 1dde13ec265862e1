"""A connection to a server that speaks PostgreSQL's protocol, with its errors as our own.

Invariant: no message shows a password, nor any part of a URL that might be one.
"""

from __future__ import annotations

import getpass
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.errors import Diagnostic

from splicepy.errors import Error, SqlState, error_class

Connection = psycopg.Connection[tuple[Any, ...]]


def connect(url: str) -> Connection:
    """Open an autocommit connection. A terminal is asked for a password if one is missing."""
    options: dict[str, Any] = {"fallback_application_name": "splicepy", **_parse(url)}
    options.update(client_encoding="UTF8", autocommit=True, prepare_threshold=None)
    while True:
        try:
            return psycopg.connect(**options)
        except psycopg.Error as failure:
            is_missing = failure.pgconn is not None and failure.pgconn.needs_password
            text = " ".join(str(failure).partition("\nMultiple connection attempts")[0].split())
        if is_missing and "password" not in options and sys.stdin and sys.stdin.isatty():
            options["password"] = _ask_for_password()
        elif is_missing:
            hint = "Set PGPASSWORD, use a ~/.pgpass file, or run this at a terminal to be asked."
            raise SqlState.INVALID_PASSWORD.error("the server asks for a password", hint=hint)
        else:
            is_wrong = "password authentication failed" in text
            state = SqlState.INVALID_PASSWORD if is_wrong else SqlState.CANNOT_CONNECT
            raise state.error(text.removeprefix("connection failed: "))


@contextmanager
def translated_errors() -> Iterator[None]:
    try:
        yield
    except psycopg.Error as failure:
        if failure.diag.sqlstate:
            raise as_error(failure.diag) from None
        raise connection_lost(str(failure)) from None


def as_error(report: Diagnostic) -> Error:
    """An error or a notice."""
    sqlstate = report.sqlstate or SqlState.INTERNAL_ERROR.value
    error = error_class(sqlstate)(
        report.message_primary or "",
        detail=report.message_detail,
        hint=report.message_hint,
        position=int(report.statement_position or 0) or None,
        table=report.table_name,
        column=report.column_name,
        constraint=report.constraint_name,
    )
    error.sqlstate, error.context = sqlstate, report.context
    return error


def connection_lost(cause: str) -> Error:
    message = "the connection to the server was lost"
    return SqlState.CONNECTION_FAILURE.error(message, detail=" ".join(cause.split()))


def _parse(url: str) -> dict[str, Any]:
    rest = url.partition("://")[2]
    # Otherwise a piece of the password would be taken for the host or the port, and shown.
    if rest.count("@") <= min(re.split("[/?]", rest)[0].count("@"), 1):
        try:
            return conninfo_to_dict(url)
        except (psycopg.Error, UnicodeError):
            pass  # Its message quotes the URL.
    raise SqlState.CANNOT_CONNECT.error(
        "the URL is malformed",
        hint="Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE?NAME=VALUE. Within a part,"
        " write @ / ? and % as %40 %2F %3F and %25.",
    )


def _ask_for_password() -> str:
    try:
        return getpass.getpass()
    except EOFError:
        return ""
