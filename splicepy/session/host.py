"""A session as the planner, the engine and SQL functions see it."""

from __future__ import annotations

import time
from collections import deque
from datetime import tzinfo
from typing import TYPE_CHECKING

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import Sequence, kind_of
from splicepy.catalog.rows import read_catalog
from splicepy.errors import SqlState
from splicepy.planner.binder.time_travel import UNIX_TO_SQL_EPOCH_MICROSECONDS
from splicepy.session import sequences
from splicepy.session.database import Database
from splicepy.session.settings import (
    MESSAGE_LEVELS,
    MILLISECONDS,
    Settings,
    amount,
    read_value,
    spell,
    unknown_setting,
)
from splicepy.session.statistics import SessionStatistics
from splicepy.session.system_rows import system_rows
from splicepy.session.workers import roster_of
from splicepy.sql.identifiers import parse_name
from splicepy.txn import Control
from splicepy.values.types import Row

if TYPE_CHECKING:
    from splicepy.cluster.pool import Pool

RETENTION = "version_retention"  # The one setting that belongs to the database, not the session.
_MOST_NOTICES = 100
_DEFAULTS = Settings({})


class SessionHost:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.manager, self.statistics = database.manager, SessionStatistics(database.statistics)
        self.note_changes = self.statistics.note_changes
        self.spill_directory = database.directory
        self.control = Control(next(database.session_ids))
        self.notices: deque[tuple[str, str]] = deque(maxlen=_MOST_NOTICES)  # Level and message.
        # Set as each statement starts:
        self.catalog = Catalog(())
        self.statement_started = self.transaction_started = 0.0
        self.transaction_isolation: str | None = None  # If the transaction named one.
        self.read_only = False
        self._drawn: dict[int | None, int] = {}  # The last value from each sequence, and from any.
        self.lasting_settings = _DEFAULTS  # What will hold once the transaction commits.
        self.adopt(_DEFAULTS)

    def adopt(self, settings: Settings) -> None:
        self.settings, control = settings, self.control
        control.conflict_mode = settings.conflict_mode
        control.lock_timeout_seconds = settings.lock_timeout_seconds
        control.synchronous_commit = settings.synchronous_commit
        control.buffer_bytes = settings.write_buffer_bytes

    @property
    def time_zone(self) -> tzinfo:
        return self.settings.time_zone

    @property
    def date_order(self) -> str:
        return self.settings.date_order

    @property
    def search_path(self) -> tuple[str, ...]:
        return self.settings.search_path

    @property
    def work_mem_bytes(self) -> int:
        return self.settings.work_mem_bytes

    def transaction_time(self) -> int:
        return round(self.transaction_started * 1e6) - UNIX_TO_SQL_EPOCH_MICROSECONDS

    def statement_time(self) -> int:
        return round(self.statement_started * 1e6) - UNIX_TO_SQL_EPOCH_MICROSECONDS

    def sleep(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            time.sleep(min(left, 0.02))
            self.control.check()

    def notice(self, message: str, level: str = "notice") -> None:
        least = self.settings.values["client_min_messages"]
        if MESSAGE_LEVELS.index(level) >= MESSAGE_LEVELS.index(least):
            self.notices.append((level.upper(), message))

    def all_settings(self) -> dict[str, str]:
        default_isolation = self.settings.values["default_transaction_isolation"]
        return {
            **self.settings.values,
            "transaction_isolation": self.transaction_isolation or default_isolation,
            "transaction_read_only": "on" if self.read_only else "off",
            RETENTION: spell(round(self.manager.retention_seconds * 1000), MILLISECONDS),
        }

    def setting(self, name: str, missing_ok: bool) -> str | None:
        value = self.all_settings().get(name.lower())
        if value is None and not missing_ok:
            raise unknown_setting(name)
        return value

    def change_setting(self, name: str, value: str | None, local: bool) -> str:
        name = name.lower()
        if name == RETENTION:
            milliseconds = read_value(
                name, value or "1h", lambda text: str(amount(text, MILLISECONDS))
            )
            self.manager.retention_seconds = int(milliseconds) / 1000
        else:
            shared = self.lasting_settings is self.settings
            self.adopt(self.settings.changed(name, value))
            if not local:
                lasting = self.lasting_settings
                self.lasting_settings = self.settings if shared else lasting.changed(name, value)
        return self.all_settings()[name]

    def reset_settings(self) -> None:
        self.lasting_settings = _DEFAULTS
        self.adopt(_DEFAULTS)

    def current_schema(self) -> str | None:
        return next(
            (schema.name for schema in self.catalog.visible_schemas(self.search_path)), None
        )

    def catalog_at(self, unix_microseconds: int) -> Catalog:
        return read_catalog(self.manager.view_at(self.control, unix_microseconds))

    def system_rows(self, view: str) -> list[Row]:
        if view != "workers":
            return system_rows(view, self.manager, self.catalog)
        roster = roster_of(self._database)
        return [] if roster is None else roster.rows()

    def workers(self) -> Pool | None:
        roster = roster_of(self._database)
        priority = int(self.settings.values["fragment_priority"])
        return None if roster is None else roster.pool(priority)

    def require_writable(self, action: str) -> None:
        if self.read_only:
            message = f"cannot execute {action} in a read-only transaction"
            raise SqlState.READ_ONLY_SQL_TRANSACTION.error(message)

    def sequence_id(self, name: str) -> int:
        parsed = parse_name(name)
        relation = self.catalog.resolve(parsed.schema, parsed.name, self.search_path)
        if not isinstance(relation, Sequence):
            message = f'"{parsed.name}" is not a sequence, but a {kind_of(relation)}'
            raise SqlState.WRONG_OBJECT_TYPE.error(message)
        return relation.id

    def next_value(self, sequence_id: int) -> int:
        self.require_writable("nextval()")
        value = sequences.draw(self._database, self.catalog.sequence(sequence_id))
        self._drawn[sequence_id] = self._drawn[None] = value
        return value

    def current_value(self, sequence_id: int | None) -> int:
        if sequence_id not in self._drawn:
            name = (
                sequence_id and f'currval of sequence "{self.catalog.sequence(sequence_id).name}"'
            )
            message = f"{name or 'lastval'} is not yet defined in this session"
            raise SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE.error(message)
        return self._drawn[sequence_id]

    def set_value(self, sequence_id: int, value: int, is_called: bool) -> int:
        self.require_writable("setval()")
        sequences.restart(self._database, self.catalog.sequence(sequence_id), value, is_called)
        if is_called:
            self._drawn[sequence_id] = value
        return value
