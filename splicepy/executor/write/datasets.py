"""The write path's end for a dataset: rows are checked as any table's, and then appended."""

from __future__ import annotations

from splicepy.executor.run import Appender, Run
from splicepy.executor.write.agenda import statement_agenda
from splicepy.executor.write.row_format import EncodedRows
from splicepy.executor.write.writer import Locate, TableWriter
from splicepy.values.types import Row


class DatasetWriter(TableWriter):
    def take_row_ids(self, run: Run, count: int) -> int:
        return 0  # They are not stored.

    def insert_valid(self, run: Run, row: Row) -> None:
        self._appender(run).add(*self.format.codec.encode_many([row]))

    def insert_encoded(
        self,
        run: Run,
        rows: EncodedRows,
        locate: Locate = lambda _: None,
        parents_are_final: bool = False,
        in_bulk: bool = False,
    ) -> None:
        self._appender(run).add(rows.table.keys, rows.table.values)

    def _appender(self, run: Run) -> Appender:
        appenders = statement_agenda(run).appenders
        if self.table.id not in appenders:
            appenders[self.table.id] = run.host.external.start_append(run, self.table)
        return appenders[self.table.id]
