"""Choosing how to read a table: which key or index, which ranges of it, in which direction."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod

from msgspec import Struct
from msgspec.structs import replace

from splicepy.catalog.layouts import index_columns
from splicepy.catalog.objects import Index, StoredForm
from splicepy.planner.expressions import (
    Call,
    Const,
    Expr,
    InList,
    IsNull,
    Not,
    Var,
    comparisons,
    conjuncts,
    constant,
    free_in,
    in_testing_order,
)
from splicepy.planner.folding import fold
from splicepy.planner.physical import costs
from splicepy.planner.physical.costs import Choice, Methods, Ordering
from splicepy.planner.physical.estimates import Estimator, array_length
from splicepy.planner.physical.external import external_scan
from splicepy.planner.physical.operators import Elements, KeyBound, TableAccess
from splicepy.planner.plans import Filter, Scan, SortKey
from splicepy.planner.rules.push_filters import rejects_nulls
from splicepy.planner.stored import load_expression
from splicepy.planner.widening import implied_bounds
from splicepy.values.lookup import resolve_operator
from splicepy.values.patterns import like_prefix
from splicepy.values.types import CHAR, TEXT

_MOST_RANGES = 10_000  # IN lists on further keys multiply the ranges; past this they filter.


class _Ranges(Struct):
    """The part of the conditions that one key can seek to."""

    equal: list[tuple[Expr, ...]] = []
    lower: KeyBound | None = None
    upper: KeyBound | None = None
    used: list[Expr] = []  # Conditions that narrow the ranges.
    inexact: list[Expr] = []  # Those of them that must still be tested.

    @property
    def count(self) -> int:
        return prod(map(_count, self.equal))


def _count(values: tuple[Expr, ...]) -> int:
    return array_length(values[0].operands[0]) if _is_array(values) else len(values) or 1


def _is_array(values: tuple[Expr, ...]) -> bool:
    return bool(values) and isinstance(values[0], Elements)


class AccessPlanner:
    def __init__(
        self, estimator: Estimator, methods: Methods, unreadable: frozenset[int], on_cluster: bool
    ) -> None:
        self._estimator, self._methods, self._unreadable = estimator, methods, unreadable
        self._round_trip = costs.ROUND_TRIP if on_cluster else 0.0

    def choose(self, scan: Scan, conditions: Sequence[Expr], order: Sequence[SortKey]) -> Choice:
        """The cheapest way to the rows, among those that give `order` if any does."""
        if scan.table.external is not None:
            return self._external(scan, conditions)
        choices = []
        for choice in self._paths(scan, conditions, order):
            if choice.rows == 1 and choice.cost <= costs.POINT_READ + self._round_trip + 1:
                return choice  # Nothing beats one read, and so no statistics are needed.
            choices.append(choice)
        ordered = [choice for choice in choices if choice.is_ordered_by(order)]
        return costs.cheapest(ordered or choices)

    def _external(self, scan: Scan, conditions: Sequence[Expr]) -> Choice:
        """Its source may have no index, so it is costed as if it were read whole."""
        rows = max(self._estimator.table(scan.table).rows, 1)
        cost = costs.EXTERNAL_SETUP + rows * costs.SCAN_ROW
        whole = Choice(external_scan(scan, conditions), rows, cost)
        passing = self._estimator.selectivity(conditions, scan.output_set)
        return with_filter(whole, conditions, rows * passing) if conditions else whole

    def _paths(
        self, scan: Scan, conditions: Sequence[Expr], order: Sequence[SortKey]
    ) -> Iterator[Choice]:
        table = scan.table
        columns = {c.id: Var(c.name, type=c.type) for c in table.stored_columns}
        columns.update(zip(scan.column_ids, scan.columns, strict=True))
        # Only a continuous aggregate's key can hold NULL.
        nulls_first = {each: None if table.column(each).not_null else False for each in table.key}
        primary = [Ordering(columns[each], False, nulls_first[each]) for each in table.key]
        if self._methods.indexscan:
            ranges = _find_ranges([key.value for key in primary], conditions, scan.output_set)
        else:
            ranges = _Ranges()
        yield self._path(scan, None, primary, ranges, conditions, order)
        for index in table.stored_indexes if self._methods.indexscan else ():
            if index.building or index.id in self._unreadable:
                continue
            predicate = conjuncts(_load(index.predicate, columns)) if index.predicate else ()
            if not all(_implies(conditions, part) for part in predicate):
                continue
            keys = [
                Ordering(columns[key.source], key.descending, key.nulls_first)
                if isinstance(key.source, int)
                else Ordering(_load(key.source, columns), key.descending, key.nulls_first)
                for key in index.keys
            ]
            ranges = _find_ranges([key.value for key in keys], conditions, scan.output_set)
            ranges.used += [p for p in predicate if p in conditions and p not in ranges.used]
            if ranges.used or order or index.predicate or not self._methods.seqscan:
                never_null = {columns[c.id] for c in table.stored_columns if c.not_null}
                keys = [replace(k, nulls_first=None) if k.value in never_null else k for k in keys]
                keys += [key for key in primary if all(key.value != k.value for k in keys)]
                yield self._path(scan, index, keys, ranges, conditions, order)

    def _path(
        self,
        scan: Scan,
        index: Index | None,
        keys: list[Ordering],
        ranges: _Ranges,
        conditions: Sequence[Expr],
        order: Sequence[SortKey],
    ) -> Choice:
        table = scan.table
        guards = [c for c in conditions if c.free.isdisjoint(scan.output_set) and not c.is_volatile]
        conditions = [part for part in conditions if part not in guards]
        access = TableAccess(
            *(scan.columns, scan.column_ids, table, scan.alias, scan.as_of),
            index=index,
            covering=bool(index and set(scan.column_ids) <= set(index_columns(table, index))),
            equal=tuple(ranges.equal),
            lower=ranges.lower,
            upper=ranges.upper,
            conditions=tuple(ranges.used),
            guards=in_testing_order(guards),
        )
        rows, cost = self._reading(access, ranges.count)
        if not (index or ranges.used):
            cost += costs.penalty(self._methods.seqscan)
        pairs = zip(keys, ranges.equal, strict=False)
        fixed = frozenset(
            key.value for key, values in pairs if len(values) < 2 and not _is_array(values)
        )
        seeks = free_in(ranges.used) - scan.output_set
        choice = Choice(access, rows, cost, tuple(keys), fixed, seeks)
        if not choice.is_ordered_by(order):
            backward = replace(choice, order=tuple(map(_reversed, keys)))
            if backward.is_ordered_by(order):
                choice = replace(backward, plan=replace(access, reverse=True))
        rest = [part for part in conditions if part not in ranges.used or part in ranges.inexact]
        if not rest:
            return choice
        untested = [part for part in rest if part not in ranges.used]
        passing = self._estimator.selectivity(untested, scan.output_set) if rows > 1 else 1.0
        return with_filter(choice, rest, rows * passing)

    def _reading(self, access: TableAccess, range_count: int) -> tuple[float, float]:
        if access.is_point:
            rows, cost = float(range_count), self._round_trip + range_count * costs.POINT_READ
        else:
            total = self._estimator.table(access.table).rows
            passing = self._estimator.selectivity(access.conditions, access.output_set)
            rows = max(total * passing, 1.0)
            per_row = costs.SCAN_ROW + costs.DECODE_COLUMN * len(access.columns)
            seek = costs.RANGE_SEEK + 3 * self._round_trip  # A scanner is opened, read and closed.
            cost = range_count * seek + rows * per_row
        if access.index and not access.covering:
            cost += self._round_trip + rows * costs.POINT_READ
        return rows, cost


def with_filter(source: Choice, conditions: Sequence[Expr], rows: float) -> Choice:
    ordered = in_testing_order(conditions)
    cost = source.rows * costs.evaluation_cost(ordered)
    return source.under(Filter(source.plan, ordered), rows, cost)


def _load(stored: StoredForm, columns: dict[int, Var]) -> Expr:
    return fold(load_expression(stored, columns))


def _reversed(key: Ordering) -> Ordering:
    nulls_first = None if key.nulls_first is None else not key.nulls_first
    return Ordering(key.value, not key.descending, nulls_first)


def _implies(conditions: Sequence[Expr], wanted: Expr) -> bool:
    match wanted:
        case Not(operands=(IsNull(operands=(Var() as column,)),)):
            return any(rejects_nulls(known, frozenset([column])) for known in conditions)
    return wanted in conditions


def _find_ranges(keys: list[Expr], conditions: Sequence[Expr], local: frozenset[Var]) -> _Ranges:
    def is_fixed(value: Expr) -> bool:
        per_row = value.is_volatile or (value.has_subquery and bool(value.free))
        return value.free.isdisjoint(local) and not per_row

    ranges = _Ranges()
    for key in keys:
        tests = [
            (operator, value, condition)
            for condition in conditions
            for side, operator, value in comparisons(condition)
            if side == key and is_fixed(value)
        ]
        options: list[tuple[tuple[Expr, ...], Expr]] = [
            ((value,), condition) for operator, value, condition in tests if operator == "="
        ]
        for condition in conditions:
            if isinstance(condition, InList | IsNull) and condition.operands[0] == key:
                items = condition.operands[1:]
                few = not ranges.equal or ranges.count * len(items) <= _MOST_RANGES
                few &= len(items) < 2 or not any(map(_is_array, ranges.equal))
                if few and all(map(is_fixed, items)):
                    options.append((items, condition))
            # An array's length is unknown, so it must be the only list that multiplies the ranges.
            array = _searched_array(condition, key)
            if array is not None and is_fixed(array) and ranges.count == 1:
                options.append(((Elements(operands=(array,)),), condition))
        if options:
            values, condition = min(options, key=lambda option: _count(option[0]))
            ranges.equal.append(values)
            ranges.used.append(condition)
            continue
        implied = [bound for bound in implied_bounds(key, conditions) if is_fixed(bound[1])]
        ranges.inexact += [condition for _, _, condition in implied]
        for operator, value, condition in tests + implied:
            side = {">": "lower", ">=": "lower", "<": "upper", "<=": "upper"}.get(operator)
            if side and getattr(ranges, side) is None:
                setattr(ranges, side, KeyBound(value, inclusive=operator.endswith("=")))
                ranges.used += [] if condition in ranges.used else [condition]
        if not (ranges.lower or ranges.upper):
            _add_like_range(ranges, key, conditions)
        break
    return ranges


def _searched_array(condition: Expr, key: Expr) -> Expr | None:
    """The array of `key = ANY (array)`, if that equality is the key's own."""
    if not isinstance(condition, Call) or condition.function.name != "= ANY":
        return None
    (value, array), (left, right) = condition.operands, condition.function.arguments
    assert right.element is not None
    is_plain = resolve_operator("=", (left, right.element)).comparison == "="
    return array if is_plain and value == key else None


def _add_like_range(ranges: _Ranges, key: Expr, conditions: Sequence[Expr]) -> None:
    """`key LIKE 'ab%'` lies within 'ab' <= key < 'ac'."""
    for condition in conditions:
        match condition:
            case Call(function=function, operands=(value, Const(value=str(pattern)))) if (
                function.name == "~~" and value == key and key.type.oid != CHAR.oid
            ):
                prefix = like_prefix(pattern)
                if prefix and prefix[-1] < "\ud7ff":
                    successor = prefix[:-1] + chr(ord(prefix[-1]) + 1)
                    ranges.lower = KeyBound(constant(prefix, TEXT), inclusive=True)
                    ranges.upper = KeyBound(constant(successor, TEXT), inclusive=False)
                    ranges.used.append(condition)
                    ranges.inexact.append(condition)
                    return
