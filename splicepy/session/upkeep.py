"""Check or back up a database, whichever process has it open."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

from splicepy.cluster.address import is_cluster_url, parse_address
from splicepy.errors import Error, SqlState
from splicepy.maintenance.backup import DEFAULT_HOLD_HOURS, BackupReport, back_up
from splicepy.maintenance.check import check_database
from splicepy.maintenance.findings import Findings
from splicepy.session.database import Database, open_cluster, refuse_url
from splicepy.session.session import Session
from splicepy.sql.syntax.commands import TransactionModes
from splicepy.storage.directory import holds_database
from splicepy.txn import Control, Isolation

Place: TypeAlias = str | os.PathLike[str]

_NOT_UTF8 = re.compile("[\ud800-\udfff]")


def check(target: Place) -> Findings:
    """Constraints and indexes may call users' routines. Here those can change nothing."""
    with _existing(target) as database, closing(Session(target, autocommit=False)) as session:
        session.open_block(Isolation.REPEATABLE_READ).set_modes(TransactionModes(read_only=True))
        with suppress(Error):  # The check says what is wrong with the catalog.
            session.in_statement(lambda *_: None)  # Its snapshot fixes the mode.
        return check_database(database.manager, Control(0), session.host)


def backup(
    target: Place, directory: Place, full: bool = False, hold_hours: float | None = None
) -> BackupReport:
    hours = DEFAULT_HOLD_HOURS if hold_hours is None else hold_hours
    path = resolve(directory)
    with _existing(target) as database:
        if database.manager.address is None and path.is_relative_to(database.directory):
            raise SqlState.INVALID_PARAMETER_VALUE.error(
                f'cannot back up to "{path}", which is within the database'
            )
        return back_up(database.manager, Control(0), path, bool(full), hours)


def release(target: Place, directory: Place) -> bool:
    """Stop keeping the log for a backup directory; return whether it was being kept."""
    path = resolve(directory)
    with _existing(target) as database:
        return database.manager.feed.release(str(path))


def resolve(directory: Place) -> Path:
    name = os.fspath(directory)
    if "://" in name:  # The rest may hold a password.
        message = f"a URL of the form {name.partition('://')[0]}:// is not a directory's name"
        raise SqlState.INVALID_PARAMETER_VALUE.error(message)
    path = os.path.realpath(name) if name and "\0" not in name else None
    if path is None or _NOT_UTF8.search(path):
        raise SqlState.INVALID_PARAMETER_VALUE.error(f"{name!r} is not a directory's name in UTF-8")
    return Path(path)


@contextmanager
def _existing(target: Place) -> Iterator[Database]:
    if is_cluster_url(target):
        open_cluster(parse_address(os.fspath(target)), must_exist=True).close()
    elif not holds_database(Path(target)):
        refuse_url(os.fspath(target))
        raise SqlState.INVALID_CATALOG_NAME.error(f'there is no database at "{target}"')
    database = Database.acquire(target)
    try:
        yield database
    finally:
        database.release()
