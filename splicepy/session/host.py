"""A session as the planner, the engine and SQL functions see it."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from datetime import tzinfo
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, TypeVar

from splicepy.access.gate import Gate
from splicepy.access.identity import IDENTITY_SETTINGS
from splicepy.catalog.catalog import Catalog, OwnSchema
from splicepy.catalog.objects import Sequence, Table, View, kind_of
from splicepy.catalog.rows import read_catalog
from splicepy.errors import Error, SqlState
from splicepy.planner.binder.context import Binding
from splicepy.planner.binder.time_travel import UNIX_TO_SQL_EPOCH_MICROSECONDS
from splicepy.planner.cached import cached
from splicepy.planner.system_views import CATALOG_SCHEMAS
from splicepy.session import sequences
from splicepy.session.caching import LIMITS, cache_rows
from splicepy.session.database import Database
from splicepy.session.named import Named
from splicepy.session.settings import (
    MESSAGE_LEVELS,
    MILLISECONDS,
    TRANSACTION_MODES,
    Settings,
    amount,
    read_transaction_mode,
    read_value,
    spell,
    unknown_setting,
)
from splicepy.session.statistics import SessionStatistics
from splicepy.session.system_rows import system_rows
from splicepy.session.workers import roster_of
from splicepy.sql.identifiers import parse_name
from splicepy.txn import Control
from splicepy.values.routines import Function
from splicepy.values.types import Row, Value

if TYPE_CHECKING:
    from splicepy.cluster.pool import Pool
    from splicepy.executor.write.deferred import Deferred
    from splicepy.external.service import External
    from splicepy.introspection.introspector import Introspector
    from splicepy.procedures.calls import Routines
    from splicepy.session.advisory import AdvisoryLocks
    from splicepy.session.aggregating import SessionAggregates
    from splicepy.session.overview import SessionOverview
    from splicepy.session.session import Session

T = TypeVar("T")
RETENTION = "version_retention"  # Like the cache's limits, it is the database's, not the session's.
_MOST_NOTICES = 1000
_DEFAULTS = Settings({})
_OWN_KEYS = count()


class SessionHost:
    def __init__(self, database: Database, session: Session) -> None:
        """`session` is a weak proxy, so that dropping the session ends its transaction at once."""
        self._database, self.session = database, session
        self.manager = database.manager
        self.control = Control(next(database.session_ids))
        self.statistics = SessionStatistics(database.statistics, self)
        self.note_changes = self.statistics.note_changes
        self.spill_directory, self.columnar = database.directory, database.cache.service
        self.gate, self.named = Gate(self), Named()
        self.notices: deque[tuple[str, str]] = deque(maxlen=_MOST_NOTICES)  # Level and message.
        self.on_notice: Callable[[str, Error], None] | None = None  # Takes them instead, at once.
        self.holds_advisory = False
        self.connected_at = time.time()
        # A server sets these: what ends the connection, and the client's address and port.
        self.terminate: Callable[[], None] | None = None
        self.client: tuple[str, int] | None = None
        self.trigger_depth = 0
        self.deferred: Deferred | None = None
        # Set while a routine's statement is bound.
        self.lend_variables: Callable[[Binding], None] | None = None
        # Set as each statement starts:
        self.catalog = Catalog(())
        self.statement_started = self.transaction_started = 0.0
        self.transaction_isolation: str | None = None  # If the transaction named one.
        self.read_only = False
        self._drawn: dict[int | None, int] = {}  # The last value from each sequence, and from any.
        self._last_sequence = 0
        self._temporary_schema: OwnSchema | None = None
        self._functions: dict[str, tuple[Function, ...]] = {}
        self._own_key = ""  # Keeps other sessions from plans that rest on those two.
        self.lasting_settings = _DEFAULTS  # What will hold once the transaction commits.
        self.adopt(_DEFAULTS)

    def log_in(self, user: str | None, given: Mapping[str, str]) -> None:
        try:
            self.catalog = self._database.catalogs.at(self.manager.read_view(self.control))
        except Error as error:
            # A check needs a session to report this in. Any statement will meet it again.
            if user is not None or error.sqlstate != SqlState.DATA_CORRUPTED:
                raise
        identity, defaults = self.gate.log_in(self.catalog, user)
        if identity == self.settings.identity and not defaults and not given:
            return
        try:
            self.adopt(self.settings.acting(identity))
            if role := defaults.pop("session_replication_role", None):  # A superuser stored it.
                self.adopt(self.settings.changed("session_replication_role", role))
            for name, value in {**defaults, **given}.items():
                self.adopt(self.with_setting(self.settings, name.lower(), value))
        except BaseException:
            self.gate.log_out()
            raise
        self.lasting_settings = self.settings.as_start()
        self.adopt(self.lasting_settings)
        self.read_only = self.settings.read_only

    def adopt(self, settings: Settings) -> None:
        self.settings, control = settings, self.control
        self.plan_key = settings.plan_key + self._own_key  # What plans depend on, but the catalog.
        self.is_replica = settings.is_replica
        control.conflict_mode = settings.conflict_mode
        control.lock_timeout_seconds = settings.lock_timeout_seconds
        control.synchronous_commit = settings.synchronous_commit
        control.buffer_bytes = settings.write_buffer_bytes

    @cached
    def routines(self) -> Routines:
        from splicepy.procedures.calls import Routines
        from splicepy.session.nested import NestedStatements

        return Routines(self, NestedStatements(self.session))

    @cached
    def external(self) -> External:
        from splicepy.external.service import External

        return External(self, lambda append: self.session.open_block().attach(append))

    @cached
    def aggregates(self) -> SessionAggregates:
        from splicepy.session.aggregating import SessionAggregates

        return SessionAggregates(self.session)

    @cached
    def advisory(self) -> AdvisoryLocks:
        from splicepy.session.advisory import AdvisoryLocks

        return AdvisoryLocks(self.session)

    @cached
    def introspector(self) -> Introspector:
        from splicepy.introspection.introspector import Introspector

        return Introspector(self)

    @cached
    def overview(self) -> SessionOverview:
        from splicepy.session.overview import SessionOverview

        return SessionOverview(self._database, self)

    def introspect(self, function: str, *arguments: Value) -> Value:
        return self.introspector.answer(function, *arguments)

    def system_relation(self, schema: str, name: str) -> Table | View | None:
        return self.introspector.relation(schema, name)

    @property
    def temporary_schema(self) -> OwnSchema | None:
        return self._temporary_schema

    @temporary_schema.setter
    def temporary_schema(self, name: OwnSchema | None) -> None:
        self._temporary_schema = name
        self._plan_apart()

    def private_functions(self, name: str) -> tuple[Function, ...]:
        return self._functions.get(name, ())

    def set_private_functions(self, name: str, functions: tuple[Function, ...]) -> None:
        self._functions[name] = functions
        self._plan_apart()

    def _plan_apart(self) -> None:
        self._own_key = f" {next(_OWN_KEYS)}"
        self.adopt(self.settings)

    def admit(self, catalog: Catalog, item: T) -> T:
        admitted: T = self.gate.admit(catalog, item)
        return admitted

    def as_owner(self, table: Table) -> AbstractContextManager[None]:
        return self.gate.as_owner(table)

    def inquire(self, function: str, *arguments: Value) -> Value:
        return self.gate.inquire(function, *arguments)

    def refresh_catalog(self) -> Catalog:
        """For a command that needs no snapshot. Within a routine, the catalog is current."""
        if not self.session.depth:
            self.catalog = self.session.catalog()
        return self.catalog

    def restart_clock(self) -> None:
        self.transaction_started = time.time()

    @property
    def time_zone(self) -> tzinfo:
        return self.settings.time_zone

    @property
    def date_order(self) -> str:
        return self.settings.date_order

    @property
    def interval_style(self) -> str:
        return self.settings.values["intervalstyle"]

    @property
    def search_path(self) -> tuple[str, ...]:
        path, own = self.gate.search_path(self.settings.search_path), self._temporary_schema
        return path if own is None else (own, *path)

    @property
    def work_mem_bytes(self) -> int:
        return self.settings.work_mem_bytes

    def transaction_time(self) -> int:
        return round(self.transaction_started * 1e6) - UNIX_TO_SQL_EPOCH_MICROSECONDS

    def statement_time(self) -> int:
        return round(self.statement_started * 1e6) - UNIX_TO_SQL_EPOCH_MICROSECONDS

    def sleep(self, seconds: float) -> None:
        self.control.before_wait()
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            time.sleep(min(left, 0.02))
            self.control.check()

    def notice(self, message: str, level: str = "notice") -> None:
        report = Error(message)
        report.sqlstate = "01000" if level == "warning" else "00000"
        self.report(level, report)

    def report(self, level: str, report: Error) -> None:
        least = self.settings.values["client_min_messages"]
        rank = MESSAGE_LEVELS.index
        if level != "info" and rank("debug1" if level == "debug" else level) < rank(least):
            return
        if self.on_notice is None:
            self.notices.append((level.upper(), str(report)))
        else:
            self.on_notice(level.upper(), report)

    def all_settings(self) -> dict[str, str]:
        default_isolation = self.settings.values["default_transaction_isolation"]
        return {
            **self.settings.values,
            **self.gate.settings(),
            **self._database.cache.settings(),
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
            self.gate.require_superuser(f'set parameter "{name}"')
            milliseconds = read_value(
                name, value or "1h", lambda text: str(amount(text, MILLISECONDS))
            )
            self.manager.retention_seconds = int(milliseconds) / 1000
        elif name in LIMITS:
            self.gate.require_superuser(f'set parameter "{name}"')
            self._database.cache.change(name, value)
        elif name in TRANSACTION_MODES:
            self.session.open_block().set_modes(read_transaction_mode(self.settings, name, value))
        else:
            changed = self.with_setting(self.settings, name, value)
            if not local and self.lasting_settings is self.settings:
                self.lasting_settings = changed
            elif not local and name in IDENTITY_SETTINGS:
                self.lasting_settings = self.lasting_settings.acting(changed.identity)
            elif not local:
                self.lasting_settings = self.lasting_settings.changed(name, value)
            self.adopt(changed)
        return self.all_settings()[name]

    def with_setting(self, settings: Settings, name: str, value: str | None) -> Settings:
        if name in IDENTITY_SETTINGS:
            return settings.acting(self.gate.switched(name, value))
        changed = settings.changed(name, value)
        if value is not None:
            self.gate.check_setting(name, changed.values[name], settings.identity.user)
        return changed

    def checked_setting(self, name: str, value: str | None) -> str:
        changed = self.with_setting(self.settings, name, value)
        return (value or "none") if name in IDENTITY_SETTINGS else changed.values[name]

    def reset_settings(self) -> None:
        is_shared = self.lasting_settings is self.settings
        self.adopt(self.settings.reset())
        self.lasting_settings = self.settings if is_shared else self.lasting_settings.reset()

    def current_schema(self) -> str | None:
        path = self.search_path
        lasting = {*CATALOG_SCHEMAS, *(each.name for each in self.catalog.visible_schemas(path))}
        return next((name for name in path if name in lasting), None)

    def catalog_at(self, unix_microseconds: int) -> Catalog:
        return read_catalog(self.manager.view_at(self.control, unix_microseconds))

    def system_rows(self, view: str) -> list[Row]:
        if "." in view:
            return self.introspector.rows(view)
        return self.gate.system_rows(view, partial(self._system_rows, view))

    def _system_rows(self, view: str) -> list[Row]:
        if view == "cache":
            return list(cache_rows(self))
        if view == "aggregates":
            return self.aggregates.status_rows()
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
        if parsed.schema is not None and isinstance(relation, Sequence):
            self.gate.require_schema(relation)
        if not isinstance(relation, Sequence):
            message = f'"{parsed.name}" is not a sequence, but a {kind_of(relation)}'
            raise SqlState.WRONG_OBJECT_TYPE.error(message)
        return relation.id

    def next_value(self, sequence_id: int) -> int:
        value = sequences.draw(self._database, self._sequence_to_change(sequence_id, "nextval"))
        self._drawn[sequence_id] = self._drawn[None] = value
        self._last_sequence = sequence_id
        return value

    def current_value(self, sequence_id: int | None) -> int:
        if sequence_id is None and self._last_sequence not in self.catalog.objects:
            self._drawn.pop(None, None)
        if sequence_id is not None or None in self._drawn:
            asked = self.catalog.sequence(sequence_id or self._last_sequence)
            self.gate.require_sequence(asked, "currval")
        if sequence_id not in self._drawn:
            name = (
                sequence_id and f'currval of sequence "{self.catalog.sequence(sequence_id).name}"'
            )
            message = f"{name or 'lastval'} is not yet defined in this session"
            raise SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE.error(message)
        return self._drawn[sequence_id]

    def set_value(self, sequence_id: int, value: int, is_called: bool) -> int:
        sequence = self._sequence_to_change(sequence_id, "setval")
        sequences.restart(self._database, sequence, value, is_called)
        if is_called:
            self._drawn[sequence_id] = value
        return value

    def forget_sequences(self) -> None:
        self._drawn.clear()

    def _sequence_to_change(self, sequence_id: int, function: str) -> Sequence:
        sequence = self.catalog.sequence(sequence_id)
        self.gate.require_sequence(sequence, function)
        if self.read_only and not self.catalog.is_temporary(sequence):
            self.require_writable(f"{function}()")
        return sequence
