"""Who may connect: the passwords that a server checks, and each role's count of connections."""

from __future__ import annotations

import threading
import time
from weakref import WeakKeyDictionary

from splicepy.access.authority import find_role
from splicepy.catalog.catalog import Catalog
from splicepy.catalog.roles import Role
from splicepy.errors import SqlState
from splicepy.planner.binder.time_travel import UNIX_TO_SQL_EPOCH_MICROSECONDS

_counting = threading.RLock()
# By a session's gate: its database's manager, and the id of its role.
_connected: WeakKeyDictionary[object, tuple[object, int]] = WeakKeyDictionary()


def verifier_of(catalog: Catalog, user: str) -> str | None:
    """None if there is no such role, it has no password, or that has expired."""
    role = find_role(catalog, user)
    if role is None:
        return None
    now = round(time.time() * 1e6) - UNIX_TO_SQL_EPOCH_MICROSECONDS
    return None if role.valid_until is not None and role.valid_until < now else role.verifier


def count_in(session: object, database: object, role: Role) -> None:
    """Count a connection of this process, unless it would be one too many."""
    with _counting:
        limit = -1 if role.superuser else role.connection_limit
        if 0 <= limit <= [*_connected.values()].count((database, role.id)):
            message = f'too many connections for role "{role.name}"'
            raise SqlState.TOO_MANY_CONNECTIONS.error(message)
        _connected[session] = database, role.id


def count_out(session: object) -> None:
    with _counting:
        _connected.pop(session, None)
