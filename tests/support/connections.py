"""Shorthand for tests that drive several connections to one database."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

import splicepy
from tests.support.transactions import eventually


@pytest.fixture
def connect(tmp_path):
    """A function that gives one more connection to the test's database."""
    with ExitStack() as stack:
        yield lambda autocommit=True: stack.enter_context(
            closing(splicepy.connect(tmp_path / "db", autocommit))
        )


def rows(connection, statement, *parameters):
    return connection.execute(statement, parameters or None).fetchall()


def in_background(connection, statement):
    pool = ThreadPoolExecutor(1)
    future = pool.submit(connection.execute, statement)
    pool.shutdown(wait=False)
    return future


def start_waiting(connection, statement, monitor):
    """Start a statement in a thread, and return its future once it waits for a lock."""
    future = in_background(connection, statement)
    eventually(lambda: rows(monitor, "SELECT 1 FROM splicepy.locks WHERE NOT granted"))
    return future
