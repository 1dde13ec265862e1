"""What the system views say of sessions, and the means of stopping one from another."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

from splicepy.catalog.objects import Table
from splicepy.introspection.hosts import Backend
from splicepy.planner.binder.time_travel import UNIX_TO_SQL_EPOCH_MICROSECONDS
from splicepy.session.settings import DEFINITIONS, FIXED, KILOBYTES, MILLISECONDS, SPELLINGS, amount
from splicepy.values.types import Value

if TYPE_CHECKING:
    from splicepy.session.database import Database
    from splicepy.session.host import SessionHost
    from splicepy.session.session import Session

_Rows = Iterator[dict[str, Value]]
_UNITS = {"ms": MILLISECONDS, "kB": KILOBYTES}


def _moment(unix_seconds: float) -> int:
    return round(unix_seconds * 1e6) - UNIX_TO_SQL_EPOCH_MICROSECONDS


def _unit(name: str) -> str | None:
    if name.endswith(("_timeout", "_retention")):
        return "ms"
    return "kB" if name.endswith(("_mem", "_buffer")) else None


def _in_unit(value: str, unit: str | None) -> str:
    return str(amount(value, _UNITS[unit])) if unit else value


def _backend(session: Session, is_own: bool, is_waiting: bool) -> Backend:
    host, block = session.host, session.block
    state = "active" if is_own or session.is_busy else "idle"
    if block is not None and state == "idle":
        state += " in transaction" + " (aborted)" * block.failed
    return Backend(
        host.control.session_id,
        state,
        host.control.statement,
        host.settings.identity.connected,
        host.settings.values["application_name"],
        host.client,
        _moment(host.connected_at),
        None if state == "idle" else _moment(host.transaction_started),
        _moment(host.statement_started) if host.statement_started else None,
        is_waiting,
    )


class SessionOverview:
    def __init__(self, database: Database, host: SessionHost) -> None:
        self._database, self._host = database, host

    def _sessions(self) -> dict[int, Session]:
        alive = filter(None, (reference() for reference in self._database.sessions.valuerefs()))
        return {each.host.control.session_id: each for each in alive if not each.closed}

    def backends(self) -> list[Backend]:
        """Those of this process, and those of others that are in a transaction."""
        sessions = self._sessions()
        activity = {each.session_id: each for each in self._database.manager.activity()}
        waiting = {pid for pid, each in activity.items() if each.waits_for}
        found = [
            _backend(session, session.host is self._host, pid in waiting)
            for pid, session in sessions.items()
        ]
        for pid, each in activity.items():
            if pid and pid not in sessions:
                began = each.started_unix_microseconds - UNIX_TO_SQL_EPOCH_MICROSECONDS
                waits = pid in waiting
                state = "active" if waits else None
                found.append(
                    Backend(pid, state, each.statement, transaction_at=began, is_waiting=waits)
                )
        return found

    def signal(self, pid: int, terminate: bool) -> bool:
        session = self._sessions().get(pid)
        if session is None:
            return False
        session.cancel()
        if terminate and session.host.terminate is not None:
            session.host.terminate()
        elif terminate:  # Closing waits for its statement, which may be this very one.
            threading.Thread(target=session.close, name="splicepy-terminate").start()
        if session.host is self._host:
            self._host.control.check()
        return True

    def known_rows(self, table: Table) -> int | None:
        statistics = self._database.statistics.latest(table.storage_id)
        return statistics.rows if statistics else None

    def opened_at(self) -> int:
        return _moment(self._database.opened_at)

    def pg_settings(self) -> _Rows:
        start = self._host.settings.reset().values
        for name, value in sorted(self._host.all_settings().items()):
            if "." in name or name in ("is_superuser", "role", "session_authorization"):
                continue
            unit, default = _unit(name), DEFINITIONS[name][0] if name in DEFINITIONS else value
            kind = "integer" if unit or default.isdigit() else "string"
            yield {
                "name": SPELLINGS.get(name, name),
                "setting": _in_unit(value, unit),
                "unit": unit,
                "context": "internal" if name in FIXED else "user",
                "vartype": "bool" if default in ("on", "off") else kind,
                "source": "default" if value == default else "session",
                "boot_val": _in_unit(default, unit),
                "reset_val": _in_unit(start.get(name, default), unit),
                "pending_restart": False,
            }

    def pg_prepared_statements(self) -> _Rows:
        for name, each in self._host.named.statements.items():
            if name:
                yield {
                    "name": name,
                    "statement": each.text,
                    "prepare_time": _moment(each.prepared_at),
                    "parameter_types": tuple(type.oid for type in each.types),
                    "from_sql": each.from_sql,
                }

    def pg_cursors(self) -> _Rows:
        for name, each in self._host.named.cursors.items():
            yield {
                "name": name,
                "statement": each.text,
                "is_holdable": each.hold,
                "is_binary": each.binary,
                "is_scrollable": each.scroll,
                "creation_time": _moment(each.created_at),
            }
