"""Telling which engine did the work, since a fallback gives the right answer too."""

from contextlib import contextmanager
from unittest import mock

from splicepy.executor.columnar.running import Job


@contextmanager
def watch_engine():
    """Yield a list that gets "columnar" for each answer of DuckDB's, or else why there was none."""
    outcomes, attempt = [], Job._attempt

    def watched(*arguments):
        try:
            answer = attempt(*arguments)
        except Exception as reason:
            outcomes.append(f"{type(reason).__name__}: {reason}")
            raise
        outcomes.append("columnar")
        return answer

    with mock.patch.object(Job, "_attempt", watched):
        yield outcomes


def explained(connection, query, options="ANALYZE, COSTS off, TIMING off"):
    return [line.strip() for (line,) in connection.execute(f"EXPLAIN ({options}) {query}")]


def is_all_columnar(connection, query):
    """Whether the plan leaves the row engine nothing but the select list."""
    return explained(connection, query, "COSTS off")[0] == "Columnar"


@contextmanager
def engine(connection, name):
    (before,) = connection.execute("SHOW engine").fetchone()
    connection.execute(f"SET engine = {name}")
    yield connection
    connection.execute(f"SET engine = {before}")


def by_columnar(connection, query, parameters=None):
    """The rows, which DuckDB must have given."""
    with engine(connection, "columnar"), watch_engine() as outcomes:
        rows = connection.execute(query, parameters).fetchall()
    assert set(outcomes) == {"columnar"}
    return rows


def by_rows(connection, query, parameters=None):
    with engine(connection, "row"):
        return connection.execute(query, parameters).fetchall()
