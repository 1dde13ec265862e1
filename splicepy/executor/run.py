"""One execution of a statement, and what it may ask of its session."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar

from splicepy.catalog.catalog import Catalog, OwnSchema
from splicepy.catalog.objects import Routine, Table, Trigger, Use
from splicepy.catalog.objects import View as ViewDefinition
from splicepy.errors import Error
from splicepy.planner.binder.context import Surroundings
from splicepy.planner.physical.external import ExternalScan
from splicepy.planner.plans import Pinned
from splicepy.txn import Control, Transaction, TransactionManager, View
from splicepy.values.types import Row

if TYPE_CHECKING:
    from splicepy.cluster.pool import Pool
    from splicepy.executor.columnar.answers import Answer
    from splicepy.executor.columnar.service import Service
    from splicepy.executor.write.agenda import StatementAgenda
    from splicepy.executor.write.deferred import Deferred
    from splicepy.executor.write.foreign_keys import ReferenceChecks

T = TypeVar("T")
Transition: TypeAlias = tuple[Iterable[Row], Iterable[Row]]  # A statement's old and new rows.


class TriggerRunner(Protocol):
    """Rows are in the order of the relation's columns; a statement's trigger gets none."""

    def check_body(self, routine: Routine) -> set[Use]:
        """Find the mistakes that show without running it; return what an SQL body names."""

    def trigger_applies(
        self, trigger: Trigger, relation: Table | ViewDefinition, old: Row | None, new: Row | None
    ) -> bool: ...
    def run_trigger(
        self,
        trigger: Trigger,
        relation: Table | ViewDefinition,
        event: str,
        old: Row | None,
        new: Row | None,
        transition: Transition,
    ) -> Row | None: ...


class Appender(Protocol):
    """Takes one statement's encoded rows for a dataset."""

    def add(self, keys: Sequence[bytes], values: Sequence[bytes]) -> None: ...
    def finish(self, run: Run) -> None: ...


class ExternalReader(Protocol):
    """`operands` has the values of each of the scan's pushed conditions; None where unknown."""

    schema: Any  # Of the batches, which are as a scan of the cache gives them.

    def rows(self, operands: Sequence[Row | None]) -> Iterable[Row]: ...
    def batches(self, operands: Sequence[Row | None]) -> Generator[Any, None, None]: ...


class ExternalTables(Protocol):
    def open(self, run: Run, scan: ExternalScan, notes: dict[str, str] | None) -> ExternalReader:
        """`notes` is filled for EXPLAIN ANALYZE."""

    def start_append(self, run: Run, table: Table) -> Appender: ...


class Host(Surroundings, Protocol):
    catalog: Catalog  # Where functions such as nextval find their objects.
    control: Control
    manager: TransactionManager
    spill_directory: Path
    trigger_depth: int
    is_replica: bool  # Then foreign keys and ordinary triggers are passed over.
    deferred: Deferred | None  # The transaction's, once it has put something off.

    @property
    def temporary_schema(self) -> OwnSchema | None: ...
    @temporary_schema.setter
    def temporary_schema(self, name: OwnSchema | None) -> None: ...
    @property
    def routines(self) -> TriggerRunner: ...
    @property
    def external(self) -> ExternalTables: ...
    @property
    def work_mem_bytes(self) -> int: ...
    def system_rows(self, view: str) -> list[Row]: ...
    def note_changes(self, table: Table, rows: int) -> None:
        """Count rows written, so that statistics are gathered again in time."""

    def admit(self, catalog: Catalog, item: T) -> T:
        """Give an object that is being saved its owner, if the user may create it."""

    def checked_setting(self, name: str, value: str | None) -> str:
        """The value as SET would keep it, if the user may set it."""

    def as_owner(self, table: Table) -> AbstractContextManager[None]:
        """Within this, routines run with the rights of the table's owner."""

    def notice(self, message: str, level: str = "notice") -> None: ...
    def report(self, level: str, report: Error) -> None:
        """A notice that has the fields of an error."""

    def workers(self) -> Pool | None:
        """The cluster's workers, if there are any to be had."""

    def columnar(self) -> Service: ...


class Run:
    __slots__ = (
        "agenda",
        "answer",
        "host",
        "interleaved",
        "new_rows",
        "references",
        "row_count",
        "transaction",
        "view",
    )

    transaction: Transaction  # Unset for a query outside any transaction.

    def __init__(self, host: Host, view: View, transaction: Transaction | None = None) -> None:
        self.host = host
        self.view = view
        self.answer: Answer | None = None  # The columnar engine's last.
        self.row_count = 0  # Rows inserted, updated or deleted, not counting cascades.
        if transaction is not None:
            self.transaction = transaction
            self.new_rows: list[Row] = []  # Inserted rows that wait to be written as a batch.
            self.references: ReferenceChecks | None = None
            self.agenda: StatementAgenda | None = None
            self.interleaved = False  # Whether routines that write may run amid its writes.

    def view_for(self, as_of: int | Pinned | None) -> View:
        """What a scan reads."""
        if isinstance(as_of, int):
            return self.host.manager.view_at(self.host.control, as_of)
        return self.view if as_of is None else as_of.view
