"""One session's way to datasets and foreign tables. Libraries are loaded as they are needed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from time import monotonic
from typing import TYPE_CHECKING

from msgspec import Struct

from splicepy.catalog.objects import Dataset, ForeignSource, Table
from splicepy.catalog.statistics import UNKNOWN_TABLE, TableStatistics
from splicepy.errors import Error, SqlState
from splicepy.executor.ddl.context import SchemaChange
from splicepy.executor.run import Host, Run
from splicepy.external.patience import patiently
from splicepy.extras import require_extra
from splicepy.importer.files import File, Place
from splicepy.planner.physical.external import ExternalScan
from splicepy.planner.plans import Pinned
from splicepy.sql.syntax.external import Absorb
from splicepy.txn import View

if TYPE_CHECKING:
    from splicepy.external.databases import RemoteTable
    from splicepy.external.datasets import Append
    from splicepy.external.delta import DataFile
    from splicepy.external.file_tables import FileTable
    from splicepy.external.scanning import Scanner

_REMEMBERED_SECONDS = 60.0
_BEYOND_PUBLISHING = SqlState.UNDEFINED_FILE, SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE
_ROW_BYTES = 50  # A guess, for files that have not been opened.


class _Known(Struct):
    """What was lately learnt of a source."""

    table: Table
    until: float
    statistics: TableStatistics | None = None
    remote: RemoteTable | None = None


def require_libraries(external: Dataset | ForeignSource | None) -> None:
    if isinstance(external, Dataset):
        require_extra("datasets", "a dataset")
    elif external is not None and external.is_database:
        require_extra("foreign", "a foreign table over a database")
    else:
        require_extra("columnar", "a foreign table")


class External:
    def __init__(self, host: Host, attach: Callable[[Append], None]) -> None:
        """`attach` makes something hear how the running transaction ends."""
        self._host, self._attach = host, attach
        self._known: dict[int, _Known] = {}

    def open(self, run: Run, scan: ExternalScan, notes: dict[str, str] | None = None) -> Scanner:
        require_libraries(external := scan.table.external)
        from splicepy.external.scanning import Scanner

        host, table = self._host, scan.table
        if isinstance(external, ForeignSource) and external.is_database:
            return Scanner(host, scan, self._remote(table, external), notes)
        if isinstance(scan.as_of, Pinned):
            return Scanner(host, scan, self.of_data_files(table, scan.as_of.files), notes)
        view = run.view_for(scan.as_of)
        return Scanner(host, scan, self.file_table(table, view, scan.as_of is not None), notes)

    def file_table(self, table: Table, view: View, is_past: bool = False) -> FileTable:
        from splicepy.external.file_tables import FileTable, list_files

        host, external = self._host, table.external
        if isinstance(external, ForeignSource):
            return FileTable(host, table, patiently(lambda: list_files(external), host.control))
        from splicepy.external.datasets import files_at

        host.control.before_wait()
        return self.of_data_files(table, files_at(host.manager, view, table, is_past))

    def of_data_files(self, table: Table, files: Sequence[DataFile]) -> FileTable:
        from splicepy.external.file_tables import FileTable

        assert table.external is not None
        place = Place(table.external.location, dict(table.external.options))
        root = place.reach()[1]
        # Its name is never used again, and so stands for its version.
        found = [
            File(place, f"{root}/{f.path}", f.size, "1", (*f.partition.items(),)) for f in files
        ]
        return FileTable(self._host, table, found)

    def start_append(self, run: Run, table: Table) -> Append:
        require_libraries(table.external)
        from splicepy.external.datasets import Append

        self._host.control.before_wait()
        self._known.pop(table.id, None)
        self._attach(append := Append(run, table))
        return append

    def consolidate(self, table: Table) -> None:
        require_libraries(table.external)
        from splicepy.external.upkeep import consolidate

        self._host.notice(consolidate(self._host, self, table))

    def absorb(self, change: SchemaChange, node: Absorb) -> None:
        require_extra("datasets", "a dataset")
        from splicepy.external.upkeep import absorb

        absorb(change, self, node)

    def before_drop(self, table: Table) -> None:
        """Leave all that was committed in the Delta log, which outlasts the dataset."""
        require_libraries(table.external)
        from splicepy.external.datasets import publish

        try:
            publish(self._host.manager, table)
        except Error as error:
            if error.sqlstate not in _BEYOND_PUBLISHING:
                raise
            lack = f'the last appends to "{table.name}" are not in a Delta log'
            self._host.notice(f"{lack}: {error.message}", "warning")

    def statistics(self, table: Table) -> TableStatistics:
        """A source that fails here is reported when it is read."""
        known = self._known_of(table)
        if known.statistics is None:
            require_libraries(table.external)
            known.statistics = UNKNOWN_TABLE
            try:
                known.statistics = TableStatistics(self._count_rows(table), {})
            except Error as error:
                del self._known[table.id]
                if error.sqlstate in (SqlState.QUERY_CANCELED, SqlState.CANNOT_CONNECT):
                    raise
        return known.statistics

    def _count_rows(self, table: Table) -> int:
        external, control = table.external, self._host.control
        if isinstance(external, Dataset):
            from splicepy.external.delta import Log

            return sum(file.rows for file in patiently(lambda: Log(external).files(), control))
        assert external is not None
        if external.is_database:
            return patiently(self._remote(table, external).count_rows, control)
        from splicepy.external.file_tables import list_files

        files = patiently(lambda: list_files(external), control)
        return sum(file.size for file in files) // _ROW_BYTES

    def _remote(self, table: Table, source: ForeignSource) -> RemoteTable:
        from splicepy.external.databases import RemoteTable

        known = self._known_of(table)
        if known.remote is None:
            known.remote = patiently(lambda: RemoteTable(source, table.name), self._host.control)
        return known.remote

    def _known_of(self, table: Table) -> _Known:
        known = self._known.get(table.id)
        if known is None or known.table != table or known.until < monotonic():
            known = self._known[table.id] = _Known(table, monotonic() + _REMEMBERED_SECONDS)
        return known
