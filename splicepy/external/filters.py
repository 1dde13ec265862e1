"""Conditions on one column each, which a source may use to read less.

Invariant: they only ever leave out rows that fail them. The engine tests what is left again.
"""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from contextlib import suppress
from math import isfinite

import pyarrow as pa
from msgspec import Struct
from pyarrow import compute

from splicepy.cache.arrays import Array
from splicepy.catalog.objects import Column
from splicepy.external.arrays import from_values, portable_type
from splicepy.planner.physical.external import ExternalScan
from splicepy.values import types as t
from splicepy.values.types import Row, Value

COMPARISONS = {
    "<>": (operator.ne, "not_equal"),
    "<": (operator.lt, "less"),
    "<=": (operator.le, "less_equal"),
    ">": (operator.gt, "greater"),
    ">=": (operator.ge, "greater_equal"),
}


class Filter(Struct, frozen=True):
    column: Column
    operator: str  # A comparison; "in", also for equality; "null" or "not null".
    values: Row  # None of them is NULL or NaN. With none, no row passes a comparison or "in".
    place: int  # Among the scan's pushed conditions.

    def passes(self, value: Value) -> bool:
        if value is None or self.operator in ("null", "not null"):
            return self.operator == ("null" if value is None else "not null")
        return self.may_pass(value, value)

    def may_pass(self, least: Value, greatest: Value) -> bool:
        """Whether any value in a range could. It may hold NULLs too."""
        if self.operator in ("null", "not null") or self.column.type == t.DOUBLE:
            return True  # No range of floats tells of its NaNs.
        if self.operator == "in":
            return any(least <= value <= greatest for value in self.values)
        holds = COMPARISONS[self.operator][0]
        return any(holds(end, value) for value in self.values for end in (least, greatest))

    def mask(self, array: Array) -> Array | None:
        """Which rows pass, if Arrow compares these values as SQL does."""
        if self.operator in ("null", "not null"):
            return array.is_null() if self.operator == "null" else array.is_valid()
        type = self.column.type
        is_native = array.type != pa.string() or type.base in t.STRING_TYPES
        if not is_native or array.type != portable_type(type) or type == t.DOUBLE:
            return None
        with suppress(OverflowError):
            if (values := from_values(self.values, type)).type == array.type:
                if self.operator == "in" or not self.values:
                    return compute.is_in(array, values)
                return compute.call_function(COMPARISONS[self.operator][1], [array, values[0]])
        return None


def filters_of(scan: ExternalScan, operands: Sequence[Row | None]) -> list[Filter]:
    """`operands` has the values of each pushed condition, or None where they are not known."""
    filters = []
    for place, (pushed, given) in enumerate(zip(scan.pushed, operands, strict=True)):
        if given is None:
            continue
        column = scan.table.column(pushed.column_id)
        listed = (given[0] or ()) if pushed.operator == "any" else given
        values = tuple(value for value in listed if value is not None)
        if column.type.base not in (t.NUMERIC, t.DOUBLE) or all(map(isfinite, values)):
            kind = "in" if pushed.operator in ("=", "any") else pushed.operator
            filters.append(Filter(column, kind, values, place))
    return filters


def filtered(arrays: Mapping[int, Array], filters: Sequence[Filter]) -> dict[int, Array]:
    """The arrays are by column id."""
    passing = None
    for each in filters:
        if each.column.id in arrays and (mask := each.mask(arrays[each.column.id])) is not None:
            passing = mask if passing is None else compute.and_(passing, mask)
    if passing is None or passing.true_count == len(passing):
        return dict(arrays)
    return {column_id: array.filter(passing) for column_id, array in arrays.items()}
