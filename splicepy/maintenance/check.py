"""Verify a whole database, as of one snapshot, or a backup directory.

Invariant: a check writes nothing and takes no lock, and one fault never hides the tables that
it does not touch.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from splicepy.catalog.statistics import STATISTICS_STORAGE, decode_statistics
from splicepy.errors import Error, SqlState
from splicepy.maintenance.check_catalog import check_catalog, subject_of
from splicepy.maintenance.check_table import TableCheck
from splicepy.maintenance.files import file_errors
from splicepy.maintenance.findings import Findings
from splicepy.maintenance.manifest import restorable_chains, span
from splicepy.maintenance.pieces import check_piece
from splicepy.txn import Control, TransactionManager, View
from splicepy.values.routines import Environment

_NOT_THE_DATA = (SqlState.QUERY_CANCELED, SqlState.CONNECTION_DOES_NOT_EXIST)


def check_database(
    manager: TransactionManager, control: Control, environment: Environment
) -> Findings:
    findings = Findings()
    with closing(manager.read_view(control)) as view:
        with _faults_of("catalog", findings):
            catalog, sound = check_catalog(manager, view, findings)
            findings.tables = len(catalog.tables())
            findings.indexes = sum(len(table.stored_indexes) for table in catalog.tables())
            for table in (each for each in sound if each.external is None):
                with _faults_of(subject_of(catalog, table), findings):
                    next_row_id = manager.counters.peek(table.storage_id)
                    TableCheck(environment, view, catalog, table, findings).run(next_row_id)
        with _faults_of("statistics", findings):
            _check_statistics(view)
    with _faults_of("commit log", findings):
        manager.feed.verify(control)
    with _faults_of("counters", findings):
        deque(manager.counters.readings(), maxlen=0)
    return findings


def check_backups(directory: Path) -> tuple[list[str], list[str]]:
    """Return the spans of time that a backup directory can restore, and its faults."""
    spans, faults = [], []
    with file_errors(f'read "{directory}"'):
        for chain in restorable_chains(directory):
            sound = len(chain)
            for place, piece in enumerate(chain):
                try:
                    check_piece(directory, piece)
                except Error as error:
                    faults.append(f"{error.message}. {error.detail or ''}".strip())
                    sound = min(sound, place)
            spans += [span(chain[:sound])] if sound else []
    return spans, faults


def _check_statistics(view: View) -> None:
    for _, rows in view.scan(STATISTICS_STORAGE, b"", b""):
        for row in rows:
            decode_statistics(row)


@contextmanager
def _faults_of(subject: str, findings: Findings) -> Iterator[None]:
    """Record what stops the check of one thing, and go on to the next."""
    try:
        yield
    except Error as error:
        if error.sqlstate in _NOT_THE_DATA:
            raise
        findings.fault(subject, f"cannot be read: {error.message}. {error.detail or ''}".strip())
    except (LookupError, TypeError, ValueError) as error:  # Stored forms are trusted when loaded.
        findings.fault(subject, f"a stored definition is malformed: {error!r}")
