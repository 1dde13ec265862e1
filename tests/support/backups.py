"""Shorthand for tests of checking, backing up and restoring."""

import time
from datetime import UTC, datetime

import splicepy
from splicepy.catalog.objects import Table, View
from splicepy.session import upkeep


def manager_of(connection):
    return connection._session.database.manager


def contents(connection):
    """Every definition, and the rows of every table and view."""
    catalog = connection._session.catalog()
    rows = {}
    for item in catalog.objects.values():
        if isinstance(item, Table | View):
            name = f'"{catalog.objects[item.schema_id].name}"."{item.name}"'
            rows[name] = sorted(map(repr, connection.execute(f"SELECT * FROM {name}")))
    return catalog.objects, rows


def checked_contents(target):
    with splicepy.connect(target, autocommit=True) as connection:
        assert upkeep.check(target).faults == []
        return contents(connection)


def moment():
    """A time after every commit so far and before the next, as `--at` takes it."""
    now = datetime.now(UTC)
    while datetime.now(UTC) == now:
        time.sleep(0)
    return now.isoformat()


def files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
