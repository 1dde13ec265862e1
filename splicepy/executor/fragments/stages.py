"""A fragment's plan as plain data, and its program, which is the same in workers and the caller."""

from __future__ import annotations

import sys
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import accumulate, chain, islice
from typing import TypeAlias
from zlib import crc32

from msgspec import Struct
from msgspec.structs import replace

from splicepy.catalog.catalog import Catalog
from splicepy.executor.codegen import aggregation
from splicepy.executor.codegen.pipelines import Consume, Needed, Operator, Pipelines
from splicepy.executor.codegen.program import OPERATORS
from splicepy.executor.codegen.source import pack, pack_columns
from splicepy.executor.codegen.sources import loop_over_table
from splicepy.executor.codegen.transforms import passed_on
from splicepy.executor.run import Run
from splicepy.executor.runtime.reading import KeyRange, TableReader
from splicepy.planner.explain import Actuals
from splicepy.planner.expressions import Expr, Var, free_in
from splicepy.planner.fragments.nodes import FirstRows, PartialAggregate, Received, RegionScan
from splicepy.planner.plans import Plan
from splicepy.storage.contract import Region
from splicepy.txn import View
from splicepy.values.types import Row, Value


class Fragment(Struct, frozen=True):
    plan: Plan
    columns: tuple[Var, ...]
    keys: tuple[Expr, ...] = ()  # If given, it yields pairs of a join key and a row.


class Piece(Struct, frozen=True):
    """The key ranges that a scan reads in one region, in the order that it reads them."""

    number: int
    server: str | None
    ranges: Sequence[KeyRange]


class Feed:
    """The input of one run of a fragment: key ranges, and the rows of each Received.

    The scan ends with the row that uses up `room_bytes`, however the store batches its rows. So a
    task that runs again covers the same rows.
    """

    def __init__(
        self,
        received: Mapping[int, Iterable[Row]],
        ranges: Sequence[KeyRange] = (),
        room_bytes: int = sys.maxsize,
    ) -> None:
        self.received, self._ranges, self._room_bytes = received, ranges, room_bytes
        self.scanned_bytes = 0
        self.has_enough = False  # Set this to end the scan after the batch at hand.
        self.rest: Sequence[KeyRange] = ()  # What is left, if the scan was ended.

    def batches(
        self, view: View, storage_id: int, reverse: bool = False
    ) -> Iterator[tuple[list[bytes], list[bytes]]]:
        for place, (start, stop) in enumerate(self._ranges):
            for keys, values in view.scan(storage_id, start, stop, reverse):
                size = sum(map(len, keys)) + sum(map(len, values))
                room = self._room_bytes - self.scanned_bytes
                if size >= room:
                    pairs = zip(keys, values, strict=True)
                    ends = list(accumulate(len(key) + len(value) for key, value in pairs))
                    count = bisect_left(ends, room) + 1
                    keys, values, size = keys[:count], values[:count], ends[count - 1]
                self.scanned_bytes += size
                yield keys, values
                if size >= room or self.has_enough:
                    low, high = (start, keys[-1]) if reverse else (keys[-1] + b"\0", stop)
                    unread = [(low, high)] if low != high else []
                    self.rest = [*unread, *self._ranges[place + 1 :]]
                    return

    def rows(self, view: View, reader: TableReader, scan: RegionScan) -> Iterable[Row]:
        batches = self.batches(view, scan.storage_id, scan.reverse)
        return chain.from_iterable(reader.decode(view, *batch) for batch in batches)


Program: TypeAlias = Callable[[Run, Sequence[Value], Feed], Iterator[Row]]


def compile_fragment(fragment: Fragment, actuals: dict[Plan, Actuals] | None) -> Program:
    operators: dict[type[Plan], Operator] = {
        **OPERATORS,
        RegionScan: _region_scan,
        Received: _received,
        FirstRows: _first_rows,
        PartialAggregate: _partial_aggregate,
    }
    out = Pipelines(Catalog(()), operators, actuals)

    def give() -> None:
        row = pack_columns(fragment.columns)
        keyed = f"{out.scalars.join_key(fragment.keys)}, " if fragment.keys else ""
        out.source.line(f"yield {keyed}{row}")

    out.produce(fragment.plan, free_in((*fragment.columns, *fragment.keys)), give)
    return out.source.compile("run, arguments, feed", "host = run.host")


def reader_of(scan: RegionScan) -> TableReader:
    return TableReader(scan.table, scan.column_ids, scan.index, scan.reverse)


def _region_scan(out: Pipelines, plan: RegionScan, needed: Needed, consume: Consume) -> None:
    rows = f"feed.rows(run.view, {out.source.bind(reader_of(plan))}, {out.source.bind(plan)})"
    loop_over_table(out, plan, rows, consume)


def _received(out: Pipelines, plan: Received, needed: Needed, consume: Consume) -> None:
    out.loop(pack_columns(plan.columns), f"feed.received[{plan.slot}]", consume)


def _first_rows(out: Pipelines, plan: FirstRows, needed: Needed, consume: Consume) -> None:
    row = pack(passed_on(plan, needed))
    rows = out.stream(plan.source, needed & plan.output_set, lambda: row)
    out.loop(row, out.call(_first, rows, out.scalars.row(plan.counts)), consume)


def _first(rows: Iterable[Row], counts: Sequence[int | None]) -> Iterable[Row]:
    """The caller's Limit has refused negative counts before any fragment runs."""
    if counts[0] is None:
        return rows
    return islice(rows, min(sum(count or 0 for count in counts), sys.maxsize))


def _partial_aggregate(
    out: Pipelines, plan: PartialAggregate, needed: Needed, consume: Consume
) -> None:
    calls = (replace(call, function=replace(call.function, finish=None)) for call in plan.calls)
    aggregation.aggregate(out, replace(plan, calls=tuple(calls)), needed, consume)


def pieces(regions: Sequence[Region], ranges: Sequence[KeyRange], reverse: bool) -> list[Piece]:
    found = []
    for number, region in enumerate(regions, 1):
        clipped = (
            (max(start, region.start), min(stop or region.stop, region.stop or stop))
            for start, stop in ranges
        )
        if inside := [(start, stop) for start, stop in clipped if not stop or start < stop]:
            found.append(Piece(number, region.server, inside))
    return found[::-1] if reverse else found


def partition_of(key: Value, partitions: int) -> int:
    """The same for equal keys in every process, and unrelated to how a join spills."""
    return (_stable_hash(key) * 0x9E3779B97F4A7C15 >> 40) % partitions


def _stable_hash(key: Value) -> int:
    if isinstance(key, int | float | Decimal):  # Only these have hashes that Python does not salt.
        return hash(key)
    if isinstance(key, tuple):
        return hash(tuple(map(_stable_hash, key)))
    if key is None:
        return 0
    return crc32(key.encode(errors="surrogatepass") if isinstance(key, str) else key)
