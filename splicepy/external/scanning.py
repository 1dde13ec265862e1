"""One statement's reading of one dataset or foreign table, for either engine."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from itertools import chain, repeat
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from splicepy.cache.arrays import ARROW_TYPES, Batch, all_true
from splicepy.cache.scanning import Unfit
from splicepy.catalog.objects import ROW_ID
from splicepy.errors import SqlState
from splicepy.executor.run import Host
from splicepy.external.arrays import Cells, to_form, to_values
from splicepy.external.file_tables import FileTable
from splicepy.external.filters import Filter, filters_of
from splicepy.external.patience import ahead
from splicepy.planner.explain import describe_tiers
from splicepy.planner.expression_text import ExpressionPrinter
from splicepy.planner.physical.external import ExternalScan
from splicepy.storage.forms import form_of
from splicepy.values.types import Row

if TYPE_CHECKING:
    from splicepy.external.databases import RemoteTable

_CONVERTED_ROWS = 8192  # Made into Python's at a time.


class Scanner:
    """`operands` are the values of the scan's pushed conditions, each None if unknown."""

    def __init__(
        self,
        host: Host,
        scan: ExternalScan,
        source: FileTable | RemoteTable,
        notes: dict[str, str] | None,
    ) -> None:
        self._host, self._scan, self._source, self._notes = host, scan, source, notes
        self._columns = list(map(scan.table.column, scan.column_ids))
        self._stored = [column for column in self._columns if column.id != ROW_ID]
        self._fetched = 0
        types = [ARROW_TYPES[form_of(column.type)] for column in self._columns]
        names = [*(f"f{place}" for place in range(len(types))), "live"]
        self.schema: Any = pa.schema(zip(names, [*types, pa.bool_()], strict=True))

    def _filters(self, operands: Sequence[Row | None]) -> list[Filter]:
        filters, source = filters_of(self._scan, operands), self._source
        if isinstance(source, FileTable):
            return filters
        return [each for each in filters if source.can_send(self._scan.table, each)]

    def describe(self, operands: Sequence[Row | None]) -> dict[str, str]:
        """For EXPLAIN."""
        filters, source = self._filters(operands), self._source
        printer = ExpressionPrinter(self._host, {})
        pushed = (printer.text(self._scan.conditions[each.place]) for each in filters)
        details = {"Pushed Filter": " AND ".join(pushed)}
        if isinstance(source, FileTable):
            return details | source.describe(filters)
        query = source.query(self._scan.table, self._stored, filters)
        return details | {"Remote SQL": source.text_of(query)}

    def rows(self, operands: Sequence[Row | None]) -> Iterator[Row]:
        def runs() -> Iterator[Iterator[Row]]:
            for count, cells in self._read(operands):
                for start in range(0, count, _CONVERTED_ROWS):
                    self._host.control.check()
                    stop = min(start + _CONVERTED_ROWS, count)
                    pairs = zip(cells, self._columns, strict=True)
                    values = [to_values(each[start:stop], column.type) for each, column in pairs]
                    yield zip(*values, strict=True) if values else repeat((), stop - start)

        return chain.from_iterable(runs())

    def batches(self, operands: Sequence[Row | None]) -> Generator[Batch, None, None]:
        """As a scan of the cache gives them."""
        for count, cells in self._read(operands):
            arrays = []
            for each, column in zip(cells, self._columns, strict=True):
                if (array := to_form(each, column.type)) is None:
                    raise Unfit(f'column "{column.name}" has a value that it cannot hold')
                arrays.append(array)
            yield pa.RecordBatch.from_arrays([*arrays, all_true(count)], schema=self.schema)

    def _read(self, operands: Sequence[Row | None]) -> Iterator[tuple[int, list[Cells]]]:
        source, columns, filters = self._source, self._stored, self._filters(operands)
        if isinstance(source, FileTable):
            found = source.read(columns, filters)
        else:
            query = source.query(self._scan.table, columns, filters)
            found = ahead(source.fetch(query, columns), self._host.control)
        if self._notes is not None:
            self._notes.update(self.describe(operands))
        for count, cells in found:
            if ROW_ID in self._scan.column_ids:  # MERGE and TABLESAMPLE tell rows apart by it.
                numbers = pa.arange(self._fetched, self._fetched + count)
                cells.insert(self._scan.column_ids.index(ROW_ID), numbers)
            self._require_values(cells)
            self._fetched += count
            self._note()
            if count:
                yield count, cells
        self._note()

    def _require_values(self, cells: Sequence[Cells]) -> None:
        """Plans count on NOT NULL, which nothing has held the source to."""
        table = self._scan.table
        for each, column in zip(cells, self._columns, strict=True):
            if column.not_null and (None in each if isinstance(each, list) else each.null_count):
                message = f'the source of "{table.name}" has a null value in column "{column.name}"'
                raise SqlState.NOT_NULL_VIOLATION.error(
                    message, table=table.name, column=column.name
                )

    def _note(self) -> None:
        if self._notes is None:
            return
        self._notes["Rows Fetched"] = str(self._fetched)
        tallies = self._source.tallies if isinstance(self._source, FileTable) else {}
        for place, tally in tallies.items():
            self._notes[f"Tier{place}"] = (
                describe_tiers(tally) if tally.keys() - {"skipped"} else ""
            )
        if skipped := sum(tally["skipped"] for tally in tallies.values()):
            self._notes["Row Groups Skipped"] = str(skipped)
