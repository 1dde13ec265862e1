"""Each open cluster database's way to the workers, made when it is first needed."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from splicepy.session.database import Database

if TYPE_CHECKING:
    from splicepy.cluster.roster import Roster

_rosters: WeakKeyDictionary[Database, Roster] = WeakKeyDictionary()
_lock = threading.Lock()


def roster_of(database: Database) -> Roster | None:
    """None if the database is embedded."""
    address = database.manager.address
    if address is None:
        return None
    from splicepy.cluster.roster import Roster

    with _lock:
        if database not in _rosters:
            _rosters[database] = Roster(address)
            database.on_close(_rosters[database].close)
        return _rosters[database]
