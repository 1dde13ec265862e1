"""Gathering a table's statistics: every row is counted, and an even sample is decoded."""

from __future__ import annotations

from typing import TYPE_CHECKING

from splicepy.catalog.layouts import table_layout
from splicepy.catalog.objects import Table
from splicepy.catalog.statistics import TableStatistics, summarize
from splicepy.executor.runtime.sampling import Sample
from splicepy.storage.codec import RowCodec
from splicepy.txn import View

if TYPE_CHECKING:
    from splicepy.executor.run import Host

_ROWS_BEFORE_WORKERS = 20_000  # A smaller table is read before they could have begun.


def analyze_table(view: View, table: Table, host: Host | None = None) -> TableStatistics:
    """With a host, its workers count and sample all but the start of a large table."""
    view, sample = view.untracked(), Sample(table.id)
    for keys, values in view.scan(table.storage_id, b"", b""):
        sample.add(keys, values)
        if host is not None and sample.rows > _ROWS_BEFORE_WORKERS:
            if (token := view.portable([table.storage_id])) and (pool := host.workers()):
                from splicepy.executor.fragments.sampling import sample_rest

                sample_rest(host, pool, view, token, table.storage_id, keys[-1], sample)
                break
            host = None
    return statistics_of(table, sample)


def statistics_of(table: Table, sample: Sample) -> TableStatistics:
    codec = RowCodec(table_layout(table))
    keys, values = [key for key, _ in sample.pairs], [value for _, value in sample.pairs]
    columns = {}
    for column in table.columns if keys else ():
        decoded = codec.reader([column.id]).read_many(keys, values)
        columns[column.id] = summarize(column.type, [row[0] for row in decoded], sample.rows)
    return TableStatistics(sample.rows, columns)
