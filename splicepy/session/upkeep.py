"""Checking a database that is named by its target."""

from __future__ import annotations

from pathlib import Path

from splicepy.errors import SqlState
from splicepy.maintenance.check import check_database
from splicepy.maintenance.findings import Findings
from splicepy.session.database import Database
from splicepy.session.host import SessionHost
from splicepy.storage.directory import holds_database


def check(target: str) -> Findings:
    if not holds_database(Path(target)):
        raise SqlState.INVALID_CATALOG_NAME.error(f'there is no database at "{target}"')
    database = Database.acquire(target)
    try:
        host = SessionHost(database)
        return check_database(database.manager, host.control, host)
    finally:
        database.release()
