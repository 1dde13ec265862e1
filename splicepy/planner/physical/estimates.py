"""Guessing how many rows pass a condition, and how many distinct values a column has."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from math import isfinite, prod

from splicepy.catalog.objects import Table
from splicepy.catalog.statistics import ColumnStatistics, TableStatistics
from splicepy.errors import Error
from splicepy.planner.expressions import (
    TRUE,
    And,
    Call,
    Const,
    Expr,
    InList,
    IsNull,
    Not,
    Or,
    Param,
    Var,
    comparisons,
    equated,
)
from splicepy.planner.folding import evaluate
from splicepy.planner.plans import Plan, RecursiveUnion, Scan
from splicepy.values.routines import Environment
from splicepy.values.types import Value, comparison_key

_DISTINCT = 200.0  # For a value with no statistics.
_INEQUALITY = 1 / 3
_BETWEEN = 0.01
_PATTERN = 0.05
_ANYTHING = 0.5
_ELEMENTS = 10


class Estimator:
    def __init__(
        self,
        root: Plan,
        statistics: Callable[[Table], TableStatistics],
        arguments: Sequence[Value],
        environment: Environment,
    ) -> None:
        self.table, self._arguments, self._environment = statistics, arguments, environment
        nodes = list(root.walk())
        self.rounds = frozenset(node.identity for node in nodes if isinstance(node, RecursiveUnion))
        self._origins = {
            var: (node, column_id)
            for node in nodes
            if isinstance(node, Scan)
            for var, column_id in zip(node.columns, node.column_ids, strict=True)
        }
        self.used_arguments = False  # Other arguments might have led to another plan.

    def value(self, expression: Expr) -> Value:
        """The expression's value in this run; None if unknown."""
        try:
            known = evaluate(expression, self._arguments, self._environment)
        except Error:
            return None  # Running the plan reports it, if it gets that far.
        if known is not None and any(isinstance(node, Param) for node in expression.walk()):
            self.used_arguments = True
        return known and known.value

    def _column(self, expression: Expr) -> ColumnStatistics | None:
        if not isinstance(expression, Var) or expression not in self._origins:
            return None
        scan, column_id = self._origins[expression]
        column = self.table(scan.table).columns.get(column_id)
        return column if column and column.type_oid == expression.type.oid else None

    def distinct(self, expression: Expr) -> float:
        if column := self._column(expression):
            return max(column.distinct, 1.0)
        return _DISTINCT if expression.free else 1.0

    def groups(self, keys: Iterable[Expr], rows: float) -> float:
        return min(rows, prod(min(self.distinct(key), rows) for key in keys))

    def selectivity(self, conditions: Iterable[Expr], local: frozenset[Var]) -> float:
        """The fraction of rows that pass. Columns outside `local` count as unknown constants."""
        result = 1.0
        ranges: dict[Expr, dict[str, float | None]] = {}
        for condition in conditions:
            column, operator, other = _oriented(condition, local)
            if operator in ("<", "<=", ">", ">="):
                ranges.setdefault(column, {})[operator[0]] = self._fraction(column, operator, other)
            else:
                result *= self._passing(condition, local)
        for column, sides in ranges.items():
            known = [fraction for fraction in sides.values() if fraction is not None]
            if len(known) < len(sides):
                result *= _BETWEEN if len(sides) == 2 else _INEQUALITY
            else:
                result *= max(sum(known) - (len(known) - 1), 1 / self.distinct(column) / 2)
        return min(result, 1.0)

    def _passing(self, condition: Expr, local: frozenset[Var]) -> float:
        column, operator, other = _oriented(condition, local)
        if operator:
            equal = self._equal(column, other)
            return equal if operator == "=" else 1 - equal
        match condition:
            case Const():
                return float(bool(condition.value))
            case Var() if condition in local:
                return self._equal(condition, TRUE)
            case And():
                return self.selectivity(condition.operands, local)
            case Or():
                return 1 - prod(1 - self.selectivity([part], local) for part in condition.operands)
            case Not(operands=(inner,)):
                return max(1 - self.selectivity([inner], local), 0.001)
            case IsNull(operands=(value,)):
                statistics = self._column(value)
                return statistics.null_fraction if statistics else 1 / _DISTINCT
            case InList(operands=(value, *items)):
                return min(len(items) / self.distinct(value), 1.0)
            case Call(function=function, operands=(value, array)) if function.name == "= ANY":
                return min(array_length(array) / self.distinct(value), 1.0)
            case Call(function=function) if function.comparison == "=":
                return 1 / max(map(self.distinct, condition.operands))
            case Call(function=function) if "~" in function.name:
                return 1 - _PATTERN if function.name.startswith("!") else _PATTERN
        return _ANYTHING if not condition.free.isdisjoint(local) else 1.0

    def _equal(self, column: Expr, other: Expr) -> float:
        statistics = self._column(column)
        if statistics is None:
            return 1 / _DISTINCT
        if statistics.common_values and (value := self._key(other)) is not None:
            if value in statistics.common_values:
                return statistics.common_fractions[statistics.common_values.index(value)]
            rest = 1 - statistics.null_fraction - sum(statistics.common_fractions)
            return max(rest, 1e-4) / max(statistics.distinct - len(statistics.common_values), 1)
        return (1 - statistics.null_fraction) / max(statistics.distinct, 1.0)

    def _key(self, expression: Expr) -> Value:
        value, key = self.value(expression), comparison_key(expression.type)
        return key(value) if key and value is not None else value

    def _fraction(self, column: Expr, operator: str, other: Expr) -> float | None:
        statistics = self._column(column)
        if statistics is None or len(statistics.bounds) < 2 or (value := self._key(other)) is None:
            return None
        below = _rank(statistics.bounds, value)
        return (below if operator[0] == "<" else 1 - below) * (1 - statistics.null_fraction)

    def join_selectivity(
        self, conditions: Sequence[Expr], left: frozenset[Var], right: frozenset[Var]
    ) -> float:
        pairs = [equated(condition, right) for condition in conditions]
        keys = [pair for pair in pairs if pair]
        others = [condition for condition, pair in zip(conditions, pairs, strict=True) if not pair]
        result = self.selectivity(others, left | right)
        if not keys:
            return result
        # Columns of one key are rarely independent, so each further one counts for less.
        counts = sorted((max(map(self.distinct, pair)) for pair in keys), reverse=True)
        spread = float(prod(count ** (0.5**place) for place, count in enumerate(counts)))
        unique = [self._rows_if_unique([pair[side] for pair in keys]) for side in (0, 1)]
        return result / (max(*unique, counts[0]) if any(unique) else spread)

    def _rows_if_unique(self, values: Sequence[Expr]) -> float:
        """The row count of a table whose primary key these values cover; else 0."""
        origins = [self._origins[v] for v in values if isinstance(v, Var) and v in self._origins]
        for scan, _ in origins:
            if {column for other, column in origins if other is scan}.issuperset(scan.table.key):
                return self.table(scan.table).rows
        return 0.0


def array_length(array: Expr) -> int:
    """A guess that does not depend on the arguments, so that one plan serves for all."""
    return max(len(array.value or ()), 1) if isinstance(array, Const) else _ELEMENTS


def _oriented(condition: Expr, local: frozenset[Var]) -> tuple[Expr, str, Expr]:
    """A comparison of local columns with something fixed; else no operator."""
    for column, operator, other in comparisons(condition):
        if other.free.isdisjoint(local) and not column.free.isdisjoint(local):
            return column, operator, other
    return condition, "", condition


def _rank(bounds: Sequence[Value], value: Value) -> float:
    """The fraction of a histogram's values that lie below `value`."""
    place = bisect_left(bounds, value)
    if place in (0, len(bounds)):
        return float(place > 0)
    within = 0.5
    if isinstance(value, int | float | Decimal):
        low, high = float(bounds[place - 1]), float(bounds[place])
        if isfinite(high - low) and high > low:
            within = (float(value) - low) / (high - low)
    return (place - 1 + within) / (len(bounds) - 1)
