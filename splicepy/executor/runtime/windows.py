"""Computing window functions, a partition at a time.

Only the sort keys, arguments and results of one partition must fit in memory. Each row is
folded a bounded number of times, however wide the frames are.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, reduce
from itertools import groupby
from operator import itemgetter
from typing import Any, TypeAlias

from splicepy.errors import SqlState
from splicepy.executor.run import Host
from splicepy.executor.runtime.frames import Partition, check_offsets
from splicepy.executor.runtime.spool import chunks, materialize
from splicepy.planner.plans import Window, WindowCall
from splicepy.values.routines import AggregateFunction
from splicepy.values.types import DOUBLE, REAL, Row, Value

# The arguments of one call for each row; None for a row that an aggregate skips.
_Inputs: TypeAlias = list[Any]

# Up to this many floats are added from the left, so that they round as in PostgreSQL.
_REFOLDED_FLOATS = 64
_COUNTERS: list[object] = ["row_number", "rank", "dense_rank"]


def window_rows(
    host: Host, plan: Window, offsets: Sequence[Row], rows: Iterable[Row]
) -> Iterator[Row]:
    """From (partition key, order key, kept columns, *inputs) to (kept columns, *results)."""
    for call, pair in zip(plan.calls, offsets, strict=True):
        check_offsets(call.frame, pair)
    names = [call.function for call in plan.calls]
    for _, members in groupby(rows, itemgetter(0)):
        if all(name in _COUNTERS for name in names):
            yield from _counted(members, list(map(_COUNTERS.index, names)))
            continue
        held = materialize(host, members)
        partition = Partition(host, plan.order, [row[1] for row in held])
        results = [
            _evaluate(call, pair, partition, [row[place] for row in held])
            for place, (call, pair) in enumerate(zip(plan.calls, offsets, strict=True), 3)
        ]
        for chunk in chunks(zip(map(itemgetter(2), held), *results, strict=True)):
            host.control.check()
            yield from chunk


def _counted(rows: Iterable[Row], places: Sequence[int]) -> Iterator[Row]:
    """The _COUNTERS at `places` look at no later row, so none is held."""
    number = 0
    for group, (_, peers) in enumerate(groupby(rows, itemgetter(1)), 1):
        rank = number + 1
        for number, row in enumerate(peers, rank):
            counters = number, rank, group
            yield row[2], *[counters[place] for place in places]


def _evaluate(
    call: WindowCall, offsets: Row, partition: Partition, inputs: _Inputs
) -> Iterable[Value]:
    function = call.function
    if isinstance(function, AggregateFunction):
        return _aggregates(function, call, offsets, partition, inputs)
    if function in _RANKINGS:
        return _RANKINGS[function](partition)
    if function == "ntile":
        return _tiles(inputs)
    if function in ("lag", "lead"):
        return _neighbours(inputs, 1 if function == "lead" else -1)
    return _picked(function, partition.pieces(call.frame, offsets), inputs)


def _ranks(partition: Partition) -> Iterator[int]:
    starts = partition.group_starts
    return (starts[group] + 1 for group in partition.groups)


_RANKINGS: dict[str, Callable[[Partition], Iterable[float]]] = {
    "row_number": lambda p: range(1, p.size + 1),
    "rank": _ranks,
    "dense_rank": lambda p: (group + 1 for group in p.groups),
    "percent_rank": lambda p: ((rank - 1) / max(p.size - 1, 1) for rank in _ranks(p)),
    "cume_dist": lambda p: (p.group_starts[group + 1] / p.size for group in p.groups),
}


def _tiles(inputs: _Inputs) -> Iterator[int | None]:
    """The first argument that is not NULL gives the number of tiles."""
    count, place = None, 0
    for (argument,) in inputs:
        count = argument if count is None else count
        if count is None:
            yield None
            continue
        if count <= 0:
            message = "argument of ntile must be greater than zero"
            raise SqlState.INVALID_ARGUMENT_FOR_NTILE.error(message)
        size, larger = divmod(len(inputs), count)
        in_larger = place < larger * (size + 1)
        yield 1 + (place // (size + 1) if in_larger else (place - larger) // size)
        place += 1


def _neighbours(inputs: _Inputs, direction: int) -> Iterator[Value]:
    for row, arguments in enumerate(inputs):
        distance = arguments[1] if len(arguments) > 1 else 1
        if distance is None:
            yield None
        elif 0 <= (other := row + direction * distance) < len(inputs):
            yield inputs[other][0]
        else:
            yield arguments[2] if len(arguments) > 2 else None


def _picked(name: str, frames: Iterable[Sequence[Row]], inputs: _Inputs) -> Iterator[Value]:
    for pieces, arguments in zip(frames, inputs, strict=True):
        spans = [range(start, end) for start, end in pieces if start < end]
        if name == "last_value":
            yield inputs[spans[-1][-1]][0] if spans else None
            continue
        number = arguments[1] if name == "nth_value" else 1
        if number is not None and number <= 0:
            message = "argument of nth_value must be greater than zero"
            raise SqlState.INVALID_ARGUMENT_FOR_NTH_VALUE.error(message)
        value = None
        for span in spans if number is not None else ():
            if number <= len(span):
                value = inputs[span[number - 1]][0]
                break
            number -= len(span)
        yield value


def _aggregates(
    function: AggregateFunction,
    call: WindowCall,
    offsets: Row,
    partition: Partition,
    inputs: _Inputs,
) -> Iterator[Value]:
    finish = function.finish
    if finish and function.needs_environment:
        finish = partial(finish, partition.host)
    is_inexact = any(kind in (REAL, DOUBLE) for kind in function.arguments)
    slides = call.frame.start.side != -1 or call.frame.start.offset is not None
    refolded = (
        _REFOLDED_FLOATS if is_inexact and (slides or call.frame.exclude != "no others") else 0
    )
    sliders = [_Slider(function, inputs) for _ in range(3)]
    previous = result = None
    for pieces in partition.pieces(call.frame, offsets):
        if pieces != previous:
            previous = pieces
            if refolded and pieces[-1][1] - pieces[0][0] <= refolded:
                rows = [row for start, end in pieces for row in inputs[start:end]]
                state = _fold(function, function.initial, rows)
            elif len(pieces) == 1:
                state = sliders[0].state(*pieces[0])
            else:
                states = (s.state(*span) for s, span in zip(sliders, pieces, strict=True))
                state = reduce(function.merge, states)
            result = finish(state) if finish else state
        yield result


def _fold(function: AggregateFunction, state: Any, inputs: _Inputs) -> Any:
    step = function.step
    for arguments in inputs:
        if arguments is not None:
            state = step(state, *arguments)
    return state


class _Slider:
    """The state of a span that only moves forward, kept as a queue of two stacks.

    Rows enter one running state at the back. When one of those has to leave, they all move to
    the front, which has the state of every suffix. No aggregate needs an inverse for this.
    """

    def __init__(self, function: AggregateFunction, inputs: _Inputs) -> None:
        self._function, self._inputs = function, inputs
        self._front: list[Any] = []  # The state of the last row before `_middle`, the last two...
        self._back = function.initial
        self._middle = self._end = 0

    def state(self, start: int, end: int) -> Any:
        function = self._function
        if start >= end:
            return function.initial
        if start > self._middle:
            self._refill(start, end)
        self._back = _fold(function, self._back, self._inputs[self._end : end])
        self._end = end
        if start == self._middle:
            return self._back
        return function.merge(self._front[self._middle - start - 1], self._back)

    def _refill(self, start: int, end: int) -> None:
        function = self._function
        state = self._back = function.initial
        self._front = []
        for arguments in reversed(self._inputs[start:end]):
            if arguments is not None:
                state = function.merge(function.step(function.initial, *arguments), state)
            self._front.append(state)
        self._middle = self._end = end
