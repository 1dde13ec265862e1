"""Which rows of a sorted partition lie in each row's window frame.

Invariant: from one row to the next, no edge of a frame, or of a piece of one, moves backward.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from functools import partial
from itertools import repeat
from math import inf
from typing import Any, TypeAlias

from splicepy.errors import SqlState
from splicepy.executor.run import Host
from splicepy.planner.cached import cached
from splicepy.planner.plans import Frame, FrameEdge, SortKey
from splicepy.values import types as t
from splicepy.values.casts import find_cast
from splicepy.values.lookup import resolve_operator
from splicepy.values.nan import FLOAT_NAN, NUMERIC_NAN
from splicepy.values.numerics import EXACT
from splicepy.values.routines import Coercion
from splicepy.values.types import Row, SqlType, Value

Span: TypeAlias = tuple[int, int]  # From a row up to, but without, another. It may be empty.


class Partition:
    """Rows are known by their place. Peers are the rows whose `keys` are equal."""

    def __init__(self, host: Host, order: Sequence[SortKey], keys: list[Any]) -> None:
        self.host, self.size = host, len(keys)
        self._order, self._keys = order, keys

    @cached
    def group_starts(self) -> list[int]:
        """The first row of each group of peers, and then the size."""
        keys = self._keys
        return [0, *[i for i in range(1, self.size) if keys[i] != keys[i - 1]], self.size]

    @cached
    def groups(self) -> list[int]:
        """The number of each row's group of peers."""
        starts, numbers = self.group_starts, []
        for number in range(len(starts) - 1):
            numbers += [number] * (starts[number + 1] - starts[number])
        return numbers

    def spans(self, frame: Frame, offsets: Row) -> Iterator[Span]:
        """Each row's frame, before any exclusion."""
        starts = self._edges(frame.mode, frame.start, offsets[0], is_end=False)
        ends = self._edges(frame.mode, frame.end, offsets[1], is_end=True)
        return zip(starts, ends, strict=True)

    def pieces(self, frame: Frame, offsets: Row) -> Iterator[tuple[Span, ...]]:
        """Each row's frame, as the spans that its exclusion leaves."""
        spans = self.spans(frame, offsets)
        if frame.exclude == "no others":
            yield from zip(spans)
            return
        for row, (start, end) in enumerate(spans):
            first, last = row, row + 1
            if frame.exclude != "current row":
                first, last = self.group_starts[self.groups[row] : self.groups[row] + 2]
            stays = frame.exclude == "ties" and start <= row < end
            yield (start, min(end, first)), (row, row + stays), (max(start, last), end)

    def _edges(self, mode: str, edge: FrameEdge, offset: Value, is_end: bool) -> Iterator[int]:
        size = self.size
        if edge.offset is None and edge.side:
            return repeat(size if is_end else 0, size)
        if edge.offset is not None and mode == "range":
            return self._by_value(edge.side, offset, is_end)
        shift = edge.side * (offset or 0) + is_end
        if mode == "rows":
            return (0 if i < 0 else size if i > size else i for i in range(shift, size + shift))
        starts, last = self.group_starts, len(self.group_starts) - 1
        return (starts[min(max(group + shift, 0), last)] for group in self.groups)

    def _by_value(self, side: int, offset: Value, is_end: bool) -> Iterator[int]:
        (order,), keys = self._order, self._keys
        key_type, nulls = order.value.type.base, sum(key is None for key in keys)
        if key_type == t.DATE:
            widen, key_type = find_cast(t.DATE, t.TIMESTAMP, Coercion.IMPLICIT), t.TIMESTAMP
            assert widen is not None
            keys = [None if key is None else widen.call(key) for key in keys]
        place, stop = (nulls, self.size) if order.nulls_first else (0, self.size - nulls)
        ascends = not order.descending
        if is_end:
            passes = operator.le if ascends else operator.ge
        else:
            passes = operator.lt if ascends else operator.gt
        shifted = _shifter(self.host, key_type, offset, (side > 0) == ascends, is_end == ascends)
        for row, key in enumerate(keys):
            if key is None:
                yield self.group_starts[self.groups[row] + is_end]
                continue
            limit = shifted(key)
            while place < stop and passes(keys[place], limit):
                place += 1
            yield place


def check_offsets(frame: Frame, offsets: Row) -> None:
    for edge, offset, word in zip(
        (frame.start, frame.end), offsets, ("starting", "ending"), strict=True
    ):
        if edge.offset is None:
            continue
        if offset is None:
            raise SqlState.NULL_VALUE_NOT_ALLOWED.error(f"frame {word} offset must not be null")
        if frame.mode != "range" and offset < 0:
            message = f"frame {word} offset must not be negative"
            raise SqlState.INVALID_PRECEDING_OR_FOLLOWING_SIZE.error(message)


def _shifter(
    host: Host, key_type: SqlType, offset: Value, adds: bool, is_upper: bool
) -> Callable[[Value], Value]:
    """From a row's key to the key at the edge of its RANGE frame, which may be out of range."""
    size = offset
    if isinstance(offset, tuple):
        size = offset[2] if key_type == t.TIME else t.interval_span(offset)
    if size is FLOAT_NAN or size is NUMERIC_NAN or size < 0:
        message = "invalid preceding or following size in window function"
        raise SqlState.INVALID_PRECEDING_OR_FOLLOWING_SIZE.error(message)
    if key_type in (t.TIMESTAMP, t.TIMESTAMPTZ):
        function = resolve_operator("+" if adds else "-", (key_type, t.INTERVAL))
        move = partial(function.call, host) if function.needs_environment else function.call
        return lambda key: move(key, offset)
    if isinstance(size, Decimal):
        combine: Any = EXACT.add if adds else EXACT.subtract
    else:
        combine = operator.add if adds else operator.sub

    def shifted(key: Value) -> Value:
        if key is FLOAT_NAN or key is NUMERIC_NAN:
            return key
        if size == inf and key == (-inf if adds else inf):  # That reaches every number.
            return type(size)("inf" if is_upper else "-inf")
        return combine(key, size)

    return shifted
