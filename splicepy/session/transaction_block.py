"""A session's transaction, with what ends or is undone along with it: savepoints, settings and
its own view of the catalog.

As in PostgreSQL, an error fails the whole block: it then takes only ROLLBACK, or ROLLBACK TO
a savepoint.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from msgspec import Struct

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.rows import CATALOG_STORAGE, CatalogCache, read_catalog
from splicepy.errors import Error, SqlState
from splicepy.executor.codegen.changes import Writer
from splicepy.executor.run import Run
from splicepy.session.host import SessionHost
from splicepy.session.settings import Settings, isolation_named
from splicepy.session.streams import OpenStreams
from splicepy.sql.syntax.commands import TransactionModes
from splicepy.txn import Isolation, View

_READ_COMMITTED, _SERIALIZABLE = Isolation.READ_COMMITTED, Isolation.SERIALIZABLE


class Attachment(Protocol):
    """Something made in a transaction that must hear how it ends, as a cursor must."""

    def prepare_commit(self) -> None: ...
    def end(self, committed: bool) -> None: ...
    def restart(self) -> None:
        """The statement that made it starts over."""


class Mark(Struct, frozen=True):
    """A state that the block can go back to."""

    writes: object  # None if the caller undoes them itself.
    settings: Settings
    lasting_settings: Settings
    read_only: bool
    own_catalog: Catalog | None
    deferred: object
    attached: int


class TransactionBlock:
    __slots__ = (
        "_catalog",
        "_catalog_version",
        "_catalogs",
        "_defining_depth",
        "_has_own_catalog",
        "_host",
        "_savepoints",
        "_settings",
        "_streams",
        "attached",
        "explicit",
        "failed",
        "keeps_snapshot",
        "keeps_view",
        "last_run",
        "open_writers",
        "transaction",
    )

    def __init__(
        self,
        host: SessionHost,
        catalogs: CatalogCache,
        streams: OpenStreams,
        isolation: Isolation,
        explicit: bool,
    ) -> None:
        self.transaction = host.manager.begin(host.control, isolation)
        self.explicit = explicit  # Else it ends with the text that opened it.
        self.failed = False
        # It is READ COMMITTED only so that its one statement can start over.
        self.keeps_snapshot = False
        self.keeps_view = False  # The next nested statement sees just what the running one does.
        self.attached: list[Attachment] = []
        self.last_run: Run | None = None  # The last statement's, if its snapshot still holds.
        self.open_writers: set[Writer] = set()  # Their tables' definitions are held.
        self._host, self._catalogs, self._streams = host, catalogs, streams
        self._settings = host.lasting_settings
        self._savepoints: list[tuple[str, Mark]] = []
        self._catalog: Catalog | None = None
        self._has_own_catalog = False
        self._defining_depth = 0  # How many routines were running around its last DDL.
        self._catalog_version = -1

    @property
    def has_snapshot(self) -> bool:
        """Whether a statement has read or written in it yet."""
        return self._catalog is not None

    def set_modes(self, modes: TransactionModes) -> None:
        host, started = self._host, self.has_snapshot
        if modes.isolation is not None:
            isolation = isolation_named(modes.isolation)
            if isolation is not self.transaction.isolation and (started or self._savepoints):
                message = "SET TRANSACTION ISOLATION LEVEL must be called before any query"
                raise SqlState.ACTIVE_SQL_TRANSACTION.error(message)
            self.transaction.isolation = isolation
            host.transaction_isolation = modes.isolation
        if modes.read_only is not None:
            if host.read_only and not modes.read_only and (started or self._savepoints):
                message = "transaction read-write mode must be set before any query"
                raise SqlState.ACTIVE_SQL_TRANSACTION.error(message)
            host.read_only = modes.read_only

    @contextmanager
    def before_snapshot(self) -> Iterator[None]:
        """For LOCK TABLE: if it comes first, the snapshot has all that it waited for."""
        transaction, isolation = self.transaction, self.transaction.isolation
        if self.has_snapshot:
            yield
            return
        transaction.isolation = _READ_COMMITTED
        try:
            yield
        finally:
            transaction.isolation, self._catalog = isolation, None
            transaction.forget_snapshot()

    def attach(self, attachment: Attachment) -> None:
        self.attached.append(attachment)

    def start_nested(self) -> View:
        """Begin a statement of a routine."""
        if self.keeps_view:
            self.keeps_view = False
            return self.transaction.statement_view()
        if self.keeps_snapshot:
            return self.transaction.continue_statement()
        return self.transaction.start_statement()

    def catalog_for(self, view: View) -> Catalog:
        """The catalog for the statement that has just been given this view."""
        catalog = self._catalog
        if catalog is not None and self.transaction.isolation is not _READ_COMMITTED:
            return catalog
        if catalog is None or not self._has_own_catalog:
            catalog = self._catalog = self._catalogs.at(view)
        elif self._host.manager.last_change(CATALOG_STORAGE) > self._catalog_version:
            catalog = self._catalog = read_catalog(view, catalog)
        self._catalog_version = view.snapshot
        return catalog

    def keep_catalog(self, catalog: Catalog) -> None:
        """Adopt the outcome of this transaction's own DDL."""
        depth = self._host.session.depth
        if depth < self._defining_depth:  # It may have called a routine that ran DDL too.
            catalog = read_catalog(self.transaction.current(), catalog)
        self._catalog, self._has_own_catalog, self._defining_depth = catalog, True, depth

    def mark(self, with_writes: bool = True) -> Mark:
        host = self._host
        return Mark(
            self.transaction.savepoint() if with_writes else None,
            host.settings,
            host.lasting_settings,
            host.read_only,
            self._catalog if self._has_own_catalog else None,
            host.deferred and host.deferred.mark(),
            len(self.attached),
        )

    def define_savepoint(self, name: str) -> None:
        self._savepoints.append((name, self.mark()))

    def release_savepoint(self, name: str) -> None:
        del self._savepoints[self._find(name) :]

    def roll_back_to(self, name: str) -> None:
        del self._savepoints[self._find(name) + 1 :]
        self.restore(self._savepoints[-1][1])
        self.failed = False

    def _find(self, name: str) -> int:
        for place in reversed(range(len(self._savepoints))):
            if self._savepoints[place][0] == name:
                return place
        raise SqlState.INVALID_SAVEPOINT.error(f'savepoint "{name}" does not exist')

    def restore(self, mark: Mark) -> None:
        self._detach(mark.attached, committed=False)
        self._settle_streams()
        self.transaction.rollback_to(mark.writes)
        self._restore_state(mark)

    def restart_statement(self, mark: Mark | None, attached: int) -> None:
        """Undo the running statement, but keep its locks. It has a mark if it can do more than
        write rows and defer checks, or if checks were deferred before it."""
        self.transaction.undo_statement()
        for attachment in self.attached[attached:]:
            attachment.restart()
        if mark is None:
            self._host.deferred = None
        else:
            self._restore_state(mark)

    def _restore_state(self, mark: Mark) -> None:
        host = self._host
        self.open_writers.clear()
        self.last_run = None
        host.adopt(mark.settings)
        host.lasting_settings, host.read_only = mark.lasting_settings, mark.read_only
        if mark.deferred is None:
            host.deferred = None
        elif host.deferred is not None:
            host.deferred.undo(mark.deferred)
        if self._has_own_catalog:
            self._has_own_catalog = mark.own_catalog is not None
            self._catalog = mark.own_catalog or self._catalogs.at(self.transaction.current())
            self._catalog_version = -1

    def _detach(self, kept: int, committed: bool) -> None:
        self.attached, ended = self.attached[:kept], self.attached[kept:]
        for attachment in reversed(ended):
            attachment.end(committed)

    def fail(self) -> None:
        """Give up the work since the last savepoint at once, so that its locks free others."""
        self.failed = True
        if self._savepoints and self.transaction.active:
            self.restore(self._savepoints[-1][1])
        else:
            self.abort()

    def abort(self) -> None:
        """Roll back, but stay open as a failed block until the client ends it."""
        self.failed = True
        self._savepoints.clear()
        self.last_run = self._host.deferred = None
        try:
            self._detach(0, committed=False)
            self._settle_streams()
        finally:
            self.transaction.rollback()

    @property
    def has_only_writes_to_commit(self) -> bool:
        host = self._host
        if self.failed or self.attached or host.deferred or host.holds_advisory:
            return False
        return host.temporary_schema is None and not self._streams.results

    def commit(self) -> None:
        host = self._host
        try:
            for attachment in self.attached:
                attachment.prepare_commit()
            if self._streams.results:
                self._settle_streams()
            if host.holds_advisory:
                host.advisory.confirm(self.transaction)
            self.transaction.commit()
        except BaseException:
            self.roll_back()
            raise
        if self.attached:
            self._detach(0, committed=True)
        if host.settings is not host.lasting_settings:
            host.adopt(host.lasting_settings)

    def roll_back(self) -> None:
        self.abort()
        self._host.lasting_settings = self._settings
        self._host.adopt(self._settings)

    def _settle_streams(self) -> None:
        """A result that can see this transaction's writes, or adds to its reads, must end first."""
        transaction = self.transaction
        if transaction.has_writes or transaction.isolation is _SERIALIZABLE:
            self._streams.settle(transaction)


def in_failed_block() -> Error:
    return SqlState.IN_FAILED_SQL_TRANSACTION.error(
        "current transaction is aborted, commands ignored until end of transaction block"
    )
