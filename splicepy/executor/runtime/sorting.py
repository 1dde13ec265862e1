"""Sorting rows whose first field is their sort key, in the order-preserving key encoding."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import itemgetter

from splicepy.executor.run import Host
from splicepy.executor.runtime.spool import SpillFile, chunks, estimate_bytes, fill, spill
from splicepy.planner.plans import SortKey
from splicepy.storage.codec import RowCodec
from splicepy.storage.layout import Field, KeyField, Layout
from splicepy.values.types import TEXT, VOID, Row

_KEY = itemgetter(0)
_MOST_RUNS = 64


def key_encoder(keys: Sequence[SortKey]) -> Callable[[Row], bytes]:
    types = [TEXT if key.value.type == VOID else key.value.type for key in keys]
    fields = (
        KeyField(Field(place + 1, types[place], place), key.descending, key.nulls_first)
        for place, key in enumerate(keys)
    )
    return RowCodec(Layout(tuple(fields), ())).prefix


def sort_rows(host: Host, rows: Iterable[Row], keep: Sequence[int | None]) -> Iterable[Row]:
    """A stable sort. Only the first `sum(keep)` rows need be given, if `keep` says how many."""
    wanted = sum(count or 0 for count in keep)
    source = chunks(rows)
    if keep and keep[0] is not None and wanted > 0:
        source = _contenders(host, source, wanted)
    runs: list[SpillFile] = []
    while True:
        held, is_full = fill(host, source)
        held.sort(key=_KEY)
        if not is_full:
            return heapq.merge(*runs, held, key=_KEY) if runs else held
        runs.append(spill(host, chunks(held)))
        del held
        if len(runs) == _MOST_RUNS:
            runs = [spill(host, chunks(heapq.merge(*runs, key=_KEY)))]


def _contenders(host: Host, source: Iterator[list[Row]], wanted: int) -> Iterator[list[Row]]:
    """Drop rows that cannot be among the first `wanted`, while those that can fit in memory."""
    held: list[Row] = []
    cutoff = None
    for chunk in source:
        held += chunk if cutoff is None else [row for row in chunk if row[0] < cutoff]
        if len(held) >= 2 * wanted:
            held.sort(key=_KEY)
            del held[wanted:]
            cutoff = held[-1][0]
        if estimate_bytes(held) > host.work_mem_bytes:
            break
    yield held
    del held
    yield from source
