"""Check or back up a database: in this process, or else in the one that has it open."""

from __future__ import annotations

import os
import re
import time
from contextlib import closing
from pathlib import Path
from typing import TypeAlias, TypeVar

import msgspec
from msgspec import Struct

from splicepy.cluster.address import is_cluster_url, parse_address
from splicepy.errors import Error, SqlState
from splicepy.maintenance.backup import DEFAULT_HOLD_HOURS, BackupReport, back_up
from splicepy.maintenance.check import check_database
from splicepy.maintenance.findings import Findings
from splicepy.session import listener
from splicepy.session.database import Database, open_cluster
from splicepy.session.session import Session
from splicepy.storage.directory import holds_database
from splicepy.txn import Control

T = TypeVar("T")
Place: TypeAlias = str | os.PathLike[str]

# An owner that is just opening or closing the database does not answer, but soon someone can.
_ATTEMPTS = 20
_PAUSE_SECONDS = 0.1
_NOT_UTF8 = re.compile("[\ud800-\udfff]")


class _Check(Struct, tag="check", forbid_unknown_fields=True):
    pass


class _Backup(Struct, tag="backup", forbid_unknown_fields=True):
    directory: str
    full: bool
    hold_hours: float


class _Release(Struct, tag="release", forbid_unknown_fields=True):
    directory: str


_Request: TypeAlias = _Check | _Backup | _Release


class _Failure(Struct):
    sqlstate: str
    message: str
    detail: str | None = None
    hint: str | None = None


class _Answer(Struct):
    result: object = None
    failure: _Failure | None = None


def check(target: Place) -> Findings:
    return _have_done(target, _Check(), Findings)


def backup(
    target: Place, directory: Place, full: bool = False, hold_hours: float | None = None
) -> BackupReport:
    hours = DEFAULT_HOLD_HOURS if hold_hours is None else hold_hours
    return _have_done(target, _Backup(str(resolve(directory)), bool(full), hours), BackupReport)


def release(target: Place, directory: Place) -> bool:
    """Stop keeping the log for a backup directory; return whether it was being kept."""
    return _have_done(target, _Release(str(resolve(directory))), bool)


def resolve(directory: Place) -> Path:
    name = os.fspath(directory)
    path = os.path.realpath(name) if name and "\0" not in name and "://" not in name else None
    if path is None or _NOT_UTF8.search(path):
        raise SqlState.INVALID_PARAMETER_VALUE.error(f"{name!r} is not a directory's name in UTF-8")
    return Path(path)


def answer(database: Database, line: bytes, control: Control) -> bytes:
    """Do what another process asks."""
    try:
        request: _Request = msgspec.json.decode(line, type=_Request)
        reply = _Answer(_do(database, request, control))
    except (msgspec.DecodeError, UnicodeError) as error:
        message = f"the process that has the database open did not understand the request: {error}"
        reply = _Answer(failure=_Failure(SqlState.FEATURE_NOT_SUPPORTED, message))
    except Error as error:
        reply = _Answer(failure=_Failure(error.sqlstate, error.message, error.detail, error.hint))
    except Exception as error:  # With no answer, the sender would ask again and again.
        reply = _Answer(failure=_Failure(SqlState.INTERNAL_ERROR, f"internal error: {error!r}"))
    return msgspec.json.encode(reply)


def _have_done(target: Place, request: _Request, result_type: type[T]) -> T:
    if is_cluster_url(target):
        open_cluster(parse_address(os.fspath(target)), must_exist=True).close()
    elif not holds_database(Path(target)):
        raise SqlState.INVALID_CATALOG_NAME.error(f'there is no database at "{target}"')
    attempts_left = _ATTEMPTS
    while True:
        try:
            database = Database.acquire(target)
        except Error as error:
            attempts_left -= 1
            if error.sqlstate != SqlState.OBJECT_IN_USE or not attempts_left:
                raise
        else:
            try:
                return msgspec.convert(_do(database, request, Control(0)), result_type)
            finally:
                database.release()
        if line := listener.ask(Path(target), msgspec.json.encode(request)):
            reply = msgspec.json.decode(line, type=_Answer)
            if failure := reply.failure:
                state = SqlState(failure.sqlstate)
                raise state.error(failure.message, detail=failure.detail, hint=failure.hint)
            return msgspec.convert(reply.result, result_type)
        time.sleep(_PAUSE_SECONDS)


def _check(database: Database, control: Control) -> Findings:
    """Constraints and indexes may call users' routines. Here those can change nothing."""
    manager = database.manager
    place = database.directory if manager.address is None else str(manager.address)
    with closing(Session(place, autocommit=False)) as session:
        session.execute("SET TRANSACTION READ ONLY")
        return session.in_statement(lambda *_: check_database(manager, control, session.host))


def _do(database: Database, request: _Request, control: Control) -> object:
    if isinstance(request, _Check):
        return _check(database, control)
    if isinstance(request, _Release):
        return database.manager.feed.release(request.directory)
    directory = Path(request.directory)
    if database.manager.address is None and directory.is_relative_to(database.directory):
        raise SqlState.INVALID_PARAMETER_VALUE.error(
            f'cannot back up to "{directory}", which is within the database'
        )
    return back_up(database.manager, control, directory, request.full, request.hold_hours)
