"""Connections to splicepy and its peers, all durable and at snapshot isolation or above."""

from __future__ import annotations

import sqlite3
from contextlib import AbstractContextManager, ExitStack, closing
from pathlib import Path
from typing import Any

import psycopg

from tests.support import postgres


def open_sqlite(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(path)
    connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
    return connection


def through_psycopg(url: str) -> psycopg.Connection[Any]:
    connection = psycopg.connect(url)
    connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
    return connection


def running_postgres(**settings: str) -> AbstractContextManager[str]:
    """It gives its URL."""
    return postgres.running_server(
        durable=True, shared_buffers="2GB", max_wal_size="16GB", **settings
    )


def open_postgres(stack: ExitStack) -> psycopg.Connection[Any]:
    url = stack.enter_context(running_postgres())
    return stack.enter_context(closing(through_psycopg(url)))
