"""Short ways to ask about publications and syncs."""

from collections import Counter

import pytest

POSTGRES = pytest.param("postgres", marks=pytest.mark.postgres)


def only(*kinds):
    """Limits a test to some kinds of `remote`."""
    return pytest.mark.parametrize("remote", kinds, indirect=True)


def bag(db, query):
    return Counter(db.execute(query).fetchall())


def state(db, columns, view="publications", name="p"):
    query = f"SELECT {columns} FROM splicepy.{view} WHERE name = %s"
    return db.execute(query, [name]).fetchone()


def publish(db, name="p"):
    """Run a round, and give the number of rows that it wrote or deleted."""
    return db.execute(f"PUBLISH {name} NOW").rowcount
