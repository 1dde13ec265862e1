"""The results of subqueries that were not turned into joins, and LIMIT."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from splicepy.errors import SqlState
from splicepy.executor.run import Host
from splicepy.executor.runtime.spool import chunks
from splicepy.values.types import Row, Value


def only_value(rows: Iterator[Row]) -> Value:
    first = next(rows, None)
    if first is not None and next(rows, None) is not None:
        message = "more than one row returned by a subquery used as an expression"
        raise SqlState.CARDINALITY_VIOLATION.error(message)
    return first and first[0]


def any_true(tests: Iterable[Row]) -> bool | None:
    result: bool | None = False
    for (test,) in tests:
        if test:
            return True
        if test is None:
            result = None
    return result


def member_set(key: Callable[[Value], Value] | None, items: Iterable[Value]) -> frozenset[Value]:
    return frozenset(item if key is None or item is None else key(item) for item in items)


class RowSet:
    """Answers `row IN (subquery)`, which is NULL where NULLs leave a match open."""

    def __init__(self, rows: Iterable[Row]) -> None:
        self._complete: set[Row] = set()
        self._with_nulls: set[Row] = set()
        for row in rows:
            (self._with_nulls if None in row else self._complete).add(row)

    def contains(self, row: Row) -> bool | None:
        if row in self._complete:
            return True
        groups = (self._with_nulls, self._complete) if None in row else (self._with_nulls,)
        for group in groups:
            for other in group:
                if all(a is None or b is None or a == b for a, b in zip(row, other, strict=True)):
                    return None
        return False


def limit_rows(rows: Iterable[Row], take: int | None, skip: int | None) -> Iterable[Row]:
    if skip is not None and skip < 0:
        raise SqlState.INVALID_ROW_COUNT_IN_OFFSET.error("OFFSET must not be negative")
    if take is not None and take < 0:
        raise SqlState.INVALID_ROW_COUNT_IN_LIMIT.error("LIMIT must not be negative")
    if take == 0:
        return ()
    return islice(rows, skip, None if take is None else min(take + (skip or 0), sys.maxsize))


def limit_with_ties(pairs: Iterable[Row], take: int | None, skip: int | None) -> Iterator[Row]:
    """Of (key, row) pairs in order of their keys."""
    pairs, last = iter(pairs), None
    for last in limit_rows(pairs, take, skip):
        yield last[1]
    if last is None:
        return
    for key, row in pairs:
        if key != last[0]:
            return
        yield row


def function_rows(host: Host, values: Iterable[Value]) -> Iterator[Value]:
    """The values of a table function, which can be cancelled however many there are."""
    for chunk in chunks(values):
        host.control.check()
        yield from chunk
