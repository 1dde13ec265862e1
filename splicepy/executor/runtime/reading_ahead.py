"""Batch a join's lookups, where each would be a round trip.

Invariant: the join is given the same rows and errors, in the same order, as without this.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import islice

from splicepy.errors import Error
from splicepy.executor.runtime.reading import TableReader
from splicepy.txn import View
from splicepy.values.types import Row

_LARGEST_BATCH = 256


def read_ahead(view: View, reader: TableReader, rows: Iterable[Row]) -> Iterator[Row]:
    """Each row starts with the key that it will look up. Batches grow, for the sake of LIMIT."""
    rest, size = iter(rows), 1
    while True:
        batch: list[Row] = []
        try:
            for row in islice(rest, size):
                batch.append(row)
            if len(batch) > 1:
                reader.expect(view, [row[0] for row in batch])
        except Error:
            yield from batch  # The join may be done before it comes to the row that failed.
            raise
        yield from batch
        if len(batch) < size:
            return
        size = min(size * 4, _LARGEST_BATCH)
