"""Grouping by hash: aggregation, DISTINCT, INTERSECT and EXCEPT."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, islice, repeat
from typing import Any, TypeAlias

from splicepy.executor.run import Host
from splicepy.executor.runtime.spool import DEEPEST_PARTITION, Partitions, estimate_bytes
from splicepy.values.routines import AggregateFunction
from splicepy.values.types import Row

State: TypeAlias = list[Any]
Merge: TypeAlias = Callable[[Any, Any], Any]


class Groups:
    """States by key. A state's leading slots have a merge function each; the rest never change.

    Before adding a group, the caller calls `make_room` if there are already `room` of them.
    When memory is full the states move to disk, to be merged at the end.
    """

    __slots__ = ("_depth", "_host", "_merges", "_spilled", "room", "states")

    def __init__(self, host: Host, merges: Sequence[Merge], depth: int = 0) -> None:
        self._host, self._merges, self._depth = host, merges, depth
        self._spilled: Partitions | None = None
        self.states: dict[Any, State] = {}
        self.room = 64

    def make_room(self) -> None:
        sample = list(islice(self.states.items(), 16))
        fitting = self._host.work_mem_bytes * len(sample) // estimate_bytes(sample)
        if fitting > self.room or self._depth == DEEPEST_PARTITION:
            self.room = max(min(fitting, self.room * 4), self.room * 9 // 8)
            return
        self._spilled = (self._spilled or Partitions(self._host, self._depth)).add(
            self.states.items()
        )
        self.states.clear()

    def absorb(self, pairs: Iterable[tuple[Any, State]]) -> None:
        states, merges = self.states, list(enumerate(self._merges))
        for key, state in pairs:
            if (known := states.get(key)) is not None:
                for slot, merge in merges:
                    known[slot] = merge(known[slot], state[slot])
                continue
            if len(states) >= self.room:
                self.make_room()
            states[key] = state

    def finish(self) -> Iterable[State]:
        return self.states.values() if self._spilled is None else self._merged(self._spilled)

    def _merged(self, spilled: Partitions) -> Iterator[State]:
        spilled.add(self.states.items())
        self.states.clear()
        for file in spilled.files:
            part = Groups(self._host, self._merges, self._depth + 1)
            part.absorb(file)
            yield from part.finish()


class Collector:
    """An aggregate with DISTINCT or ORDER BY: gathers its arguments, and folds them at the end."""

    def __init__(self, function: AggregateFunction, distinct: bool) -> None:
        self._function, self._distinct = function, distinct

    def step(self, state: Any, sort_key: bytes, arguments: Row) -> Any:
        if self._distinct:
            state = state or {}
            state.setdefault(sort_key, arguments)
        else:
            state = state or []
            state.append((sort_key, arguments))
        return state

    def merge(self, first: Any, second: Any) -> Any:
        if not (first and second):
            return first or second
        (first.update if self._distinct else first.extend)(second)
        return first

    def fold(self, state: Any) -> Any:
        """The function's own state for what was gathered."""
        function, result = self._function, self._function.initial
        entries = state.items() if state and self._distinct else state or ()
        for _, arguments in sorted(entries, key=operator.itemgetter(0)):
            result = function.step(result, *arguments)
        return result


def distinct_rows(host: Host, rows: Iterable[Row], depth: int = 0) -> Iterator[Row]:
    """One row for each key, which is a row's first field. They stream while the keys fit."""
    rows, seen, room = iter(rows), set(), 64
    for row in rows:
        if row[0] in seen:
            continue
        seen.add(row[0])
        yield row
        if len(seen) == room and depth < DEEPEST_PARTITION:
            sample = list(islice(seen, 16))
            fitting = host.work_mem_bytes * len(sample) // estimate_bytes(sample)
            if fitting <= room:
                break
            room = min(fitting, room * 4)
    else:
        return
    rest = Partitions(host, depth).add(row for row in rows if row[0] not in seen)
    seen.clear()
    for file in rest.files:
        yield from distinct_rows(host, file, depth + 1)


def first_of_each(rows: Iterable[Row]) -> Iterator[Row]:
    return (next(group) for _, group in groupby(rows, operator.itemgetter(0)))


def combine_sets(
    host: Host, intersect: bool, keep_all: bool, left: Iterable[Row], right: Iterable[Row]
) -> Iterator[Row]:
    """INTERSECT or EXCEPT, of rows that start with their key."""
    groups = Groups(host, (operator.add, operator.add))
    groups.absorb((row[0], [1, 0, row]) for row in left)
    groups.absorb((row[0], [0, 1, None]) for row in right)
    for in_left, in_right, row in groups.finish():
        if not keep_all:
            in_left, in_right = min(in_left, 1), min(in_right, 1)
        yield from repeat(row, min(in_left, in_right) if intersect else in_left - in_right)
