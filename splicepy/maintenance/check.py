"""Verify a whole database, as of one snapshot.

Invariant: a check writes nothing and takes no lock, and one fault never hides the tables that
it does not touch.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager

from splicepy.catalog.statistics import STATISTICS_STORAGE, decode_statistics
from splicepy.errors import Error, SqlState
from splicepy.maintenance.check_catalog import check_catalog, subject_of
from splicepy.maintenance.check_table import TableCheck
from splicepy.maintenance.findings import Findings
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
            findings.indexes = sum(len(table.indexes) for table in catalog.tables())
            for table in sound:
                with _faults_of(subject_of(catalog, table), findings):
                    next_row_id = manager.counters.peek(table.storage_id)
                    TableCheck(environment, view, catalog, table, findings).run(next_row_id)
        with _faults_of("statistics", findings):
            _check_statistics(view)
    return findings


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
