"""Running a round of a publication or a sync in a session, and recording how it went."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import Publication, Sync, Transfer, kind_of
from splicepy.errors import Error, SqlState
from splicepy.executor.run import Run
from splicepy.publishing.definitions import find_transfer, no_transfer
from splicepy.publishing.progress import (
    Progress,
    follower_name,
    read_progress,
    save_progress,
    turn,
    write_progress,
)
from splicepy.publishing.rounds import publish
from splicepy.publishing.sources import source_of
from splicepy.publishing.status import Schedule, now_microseconds
from splicepy.publishing.syncing import rows_changed, sync_statement
from splicepy.session.preparing import Planning
from splicepy.session.results import Result
from splicepy.sql.syntax.publishing import RunTransfer
from splicepy.txn import LockWait, TransactionManager, View

if TYPE_CHECKING:
    from splicepy.session.session import Session

# So that a sync gives the same rows whichever session runs it.
_CASTING = {"timezone": "UTC", "datestyle": "ISO, MDY", "intervalstyle": "postgres"}


def run_now(session: Session, node: RunTransfer) -> Result:
    host = session.host
    host.gate.check(node, catalog := host.refresh_catalog())
    host.require_writable(node.verb)
    transfer = find_transfer(catalog, host.search_path, node.verb, node.name)
    if transfer is None or not (progress := run_round(session, transfer, False, node.in_full)):
        raise no_transfer(node.verb, node.name)
    return Result(node.verb, progress.rows_written + progress.rows_deleted)


def run_round(
    session: Session, transfer: Transfer, scheduled: bool, in_full: bool = False
) -> Progress | None:
    """None if it has been dropped, or if another process has seen to a scheduled round."""
    host = session.host
    manager, control = host.manager, host.control
    with turn(manager, control, transfer, wait=not scheduled) as is_ours:
        started, view = now_microseconds(), manager.read_view(control)
        catalog = session.database.catalogs.at(view)
        if not is_ours or transfer.id not in catalog.objects:
            return None
        if scheduled and not Schedule(manager, catalog, view).is_due(transfer):
            return None
        last = read_progress(view, transfer)
        if last.database != manager.feed.identity.hex():
            manager.feed.persist()
        last = replace(last, database=manager.feed.identity.hex(), attempted_at=started)
        try:
            if isinstance(transfer, Publication):
                done, followed = _publish(session, view, transfer, last, in_full), view.pin
            else:
                written, deleted = _sync(session, transfer)
                done, followed = replace(last, rows_written=written, rows_deleted=deleted), None
        except Exception as error:
            if getattr(error, "sqlstate", None) != SqlState.QUERY_CANCELED:
                reason = error.message if isinstance(error, Error) else type(error).__name__
                failed = replace(last, attempted_at=now_microseconds(), error=reason)
                save_progress(manager, control, transfer, failed)
            raise
        done = replace(done, succeeded_at=started, error=None)
        save_progress(manager, control, transfer, done, followed)
        return done


def _publish(
    session: Session, view: View, publication: Publication, last: Progress, in_full: bool
) -> Progress:
    host, catalogs = session.host, session.database.catalogs
    last = replace(last, input_slot=view.pin.slot, input_timestamp=view.snapshot)
    for aggregate in source_of(catalogs.at(view), publication).aggregates:
        host.aggregates.refresh(aggregate, LockWait.BLOCK)
        view = host.manager.read_view(host.control)
    if publication.id not in (catalog := catalogs.at(view)).objects:
        raise _dropped(publication)
    return publish(host, catalog, view, publication, last, in_full)


def _dropped(transfer: Transfer) -> Error:
    return SqlState.UNDEFINED_OBJECT.error(f'{kind_of(transfer)} "{transfer.name}" was dropped')


def _sync(session: Session, sync: Sync) -> tuple[int, int]:
    try:
        counts = session.in_statement(partial(_write_differences, session, sync))
    except BaseException as error:
        session.end_block(commit=False)
        if isinstance(error, Error):
            error.position = None  # It is not in the user's text.
        raise
    session.end_block(commit=True)
    return counts


def _write_differences(session: Session, sync: Sync, run: Run, catalog: Catalog) -> tuple[int, int]:
    if sync.id not in catalog.objects:
        raise _dropped(sync)
    for name, value in _CASTING.items():
        session.host.change_setting(name, value, local=True)
    # Its owner chooses the table's triggers, which must not run as a superuser.
    with session.host.gate.as_owner(catalog.table(sync.relation_id)):
        planning = Planning(sync_statement(catalog, sync), [], (), session.host, catalog, run.view)
        result = session.run_program(planning.compile(), planning.binding.arguments, run)
    return rows_changed(sync, result.rows[0])


def forget(session: Session, transfer: Transfer) -> None:
    """Remove what is kept for one that the running transaction has dropped."""
    block = session.open_block()
    write_progress(block.transaction, transfer, None)
    block.attach(_Release(session.host.manager, follower_name(transfer)))


class _Release:
    """Lets go of the log at the commit."""

    def __init__(self, manager: TransactionManager, follower: str) -> None:
        self._manager, self._follower, self._stands = manager, follower, True

    def prepare_commit(self) -> None:
        if self._stands:
            self._manager.feed.release(self._follower)

    def end(self, committed: bool) -> None:
        pass

    def restart(self) -> None:
        self._stands = False
