"""What is left to do as a transaction commits, and as a session closes."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from splicepy.catalog.catalog import Catalog
from splicepy.errors import Error
from splicepy.executor.ddl.context import SchemaChange
from splicepy.executor.run import Run
from splicepy.txn import Isolation

if TYPE_CHECKING:
    from splicepy.session.session import Session


def prepare_commit(session: Session) -> None:
    """Deferred checks and triggers, and then the ON COMMIT actions of temporary tables."""
    host, block = session.host, session.open_block()
    # Earlier statements have succeeded, so a conflict here can only start these over.
    block.keeps_snapshot = False
    session.in_use = ()
    if (deferred := host.deferred) is not None:
        session.in_statement(lambda run, _: deferred.finish(run))
    if host.temporary_schema is not None and block.has_snapshot:
        from splicepy.executor.ddl import temporary

        if temporary.has_commit_actions(host, session.catalog()):
            session.in_statement(partial(_change, session, temporary.before_commit))
    host.deferred = None


def leave_nothing_behind(session: Session) -> None:
    host = session.host
    host.named.close_cursors()
    with suppress(Error):  # The store may have failed. What dead sessions left is swept later.
        if host.holds_advisory:
            host.advisory.release_all()
        if host.temporary_schema is not None:
            _drop_temporary_objects(session)


def _drop_temporary_objects(session: Session) -> None:
    from splicepy.executor.ddl import temporary

    control = session.host.control
    control.cancelled, control.deadline = False, 0.0
    session.open_block(Isolation.READ_COMMITTED)
    try:
        session.in_statement(partial(_change, session, temporary.discard))
        session.end_block(commit=True)
    finally:
        session.end_block(commit=False)


def _change(
    session: Session, action: Callable[[SchemaChange], object], run: Run, catalog: Catalog
) -> None:
    change = SchemaChange(run, catalog)
    action(change)
    if change.catalog is not catalog:
        session.open_block().keep_catalog(change.catalog)
