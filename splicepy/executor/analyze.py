"""Gathering a table's statistics: every row is counted, and an even sample is decoded."""

from __future__ import annotations

import random

from splicepy.catalog.layouts import table_layout
from splicepy.catalog.objects import Table
from splicepy.catalog.statistics import TableStatistics, summarize
from splicepy.storage.codec import RowCodec
from splicepy.txn import View

_SAMPLE_ROWS = 20_000
_SAMPLE_BYTES = 32 << 20


def analyze_table(view: View, table: Table) -> TableStatistics:
    chance = random.Random(table.id)  # Seeded, so that the same rows give the same plans.
    sample: list[tuple[bytes, bytes]] = []
    rows, share, held_bytes = 0, 1.0, 0
    for keys, values in view.untracked().scan(table.storage_id, b"", b""):
        rows += len(keys)
        for place in chance.sample(range(len(keys)), int(len(keys) * share + chance.random())):
            sample.append((keys[place], values[place]))
            held_bytes += len(values[place])
        while len(sample) > _SAMPLE_ROWS or held_bytes > _SAMPLE_BYTES:
            sample = chance.sample(sample, len(sample) // 2)
            share, held_bytes = share / 2, sum(len(value) for _, value in sample)
    codec = RowCodec(table_layout(table))
    keys, values = [key for key, _ in sample], [value for _, value in sample]
    columns = {}
    for column in table.columns if sample else ():
        decoded = codec.reader([column.id]).read_many(keys, values)
        columns[column.id] = summarize(column.type, [row[0] for row in decoded], rows)
    return TableStatistics(rows, columns)
