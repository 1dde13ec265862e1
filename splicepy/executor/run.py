"""One execution of a statement, and what it may ask of its session."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import Table
from splicepy.planner.binder.context import Surroundings
from splicepy.txn import Control, Transaction, TransactionManager, View
from splicepy.values.types import Row

if TYPE_CHECKING:
    from splicepy.cluster.pool import Pool
    from splicepy.executor.write.foreign_keys import ReferenceChecks


class Host(Surroundings, Protocol):
    catalog: Catalog  # Where functions such as nextval find their objects.
    control: Control
    manager: TransactionManager
    spill_directory: Path

    @property
    def work_mem_bytes(self) -> int: ...
    def system_rows(self, view: str) -> list[Row]: ...
    def note_changes(self, table: Table, rows: int) -> None:
        """Count rows written, so that statistics are gathered again in time."""

    def notice(self, message: str) -> None: ...
    def workers(self) -> Pool | None:
        """The cluster's workers, if there are any to be had."""


class Run:
    __slots__ = ("host", "new_rows", "references", "row_count", "transaction", "view")

    transaction: Transaction  # Unset for a query outside any transaction.

    def __init__(self, host: Host, view: View, transaction: Transaction | None = None) -> None:
        self.host = host
        self.view = view
        self.row_count = 0  # Rows inserted, updated or deleted, not counting cascades.
        if transaction is not None:
            self.transaction = transaction
            self.new_rows: list[Row] = []  # Inserted rows that wait to be written as a batch.
            self.references: ReferenceChecks | None = None
