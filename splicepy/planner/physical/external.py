"""Scanning a dataset or a foreign table, and the conditions that its source is offered.

A source may use any of them to read less, or none. So the filter above the scan keeps them all.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from splicepy.catalog.objects import kind_of
from splicepy.planner.expressions import (
    FALSE,
    TRUE,
    Const,
    Expr,
    InList,
    IsNull,
    Not,
    Var,
    can_fail,
    comparisons,
    tests_membership,
)
from splicepy.planner.physical.operators import TableAccess
from splicepy.planner.plans import Part, Scan
from splicepy.values import types as t
from splicepy.values.types import Row

# Within each of these, values are of one Python type, which compares them as SQL does.
_FAMILIES = (
    t.INTEGER_TYPES,
    (t.TEXT, t.VARCHAR),
    *((each,) for each in (t.NUMERIC, t.DOUBLE, t.BOOLEAN, t.DATE, t.TIMESTAMP, t.TIMESTAMPTZ)),
)


class Pushed(Part, frozen=True):
    column_id: int
    operator: str  # A comparison, "in", "any" (of one array), "null" or "not null".
    operands: tuple[Expr, ...]


class ExternalScan(TableAccess, frozen=True):
    """`conditions` has the condition that each of `pushed` stands for."""

    expression_fields = ("pushed",)
    pushed: tuple[Pushed, ...] = ()

    def operands(self, value_of: Callable[[Expr], Const | None]) -> list[Row | None]:
        """The values of each of `pushed`, or None where one is not known."""
        known = ([value_of(each) for each in pushed.operands] for pushed in self.pushed)
        return [None if None in each else tuple(c and c.value for c in each) for each in known]

    def describe(self) -> str:
        return "Dataset Scan" if kind_of(self.table) == "dataset" else "Foreign Scan"


def external_scan(scan: Scan, conditions: Sequence[Expr]) -> ExternalScan:
    offered = {each: found for each in conditions if (found := _pushed(scan, each))}
    return ExternalScan(
        scan.columns,
        scan.column_ids,
        scan.table,
        scan.alias,
        scan.as_of,
        conditions=tuple(offered),
        pushed=tuple(offered.values()),
    )


def _pushed(scan: Scan, condition: Expr) -> Pushed | None:
    readings: list[tuple[Expr, str, tuple[Expr, ...]]] = [
        (column, operator, (value,)) for column, operator, value in comparisons(condition)
    ]
    match condition:
        case IsNull(operands=(column,)):
            readings.append((column, "null", ()))
        case Not(operands=(IsNull(operands=(column,)),)):
            readings.append((column, "not null", ()))
        case Var():
            readings.append((condition, "=", (TRUE,)))
        case Not(operands=(column,)):
            readings.append((column, "=", (FALSE,)))
        case InList(operands=(column, *items)):
            readings.append((column, "in", tuple(items)))
        case _ if tests_membership(condition):
            readings.append((condition.operands[0], "any", condition.operands[1:]))
    for column, operator, operands in readings:
        if not isinstance(column, Var) or column not in scan.output_set:
            continue
        family = next((each for each in _FAMILIES if column.type.base in each), ())
        if all(
            _is_fixed(each, scan) and (each.type.element or each.type).base in family
            for each in operands
        ):
            return Pushed(scan.column_ids[scan.columns.index(column)], operator, operands)
    return None


def _is_fixed(value: Expr, scan: Scan) -> bool:
    """Failing for each outer row could be what other conditions guard against."""
    if value.is_volatile or value.has_subquery or (value.free and can_fail(value)):
        return False
    return value.free.isdisjoint(scan.output_set)
