"""A query's conditions, keys and calls, restated over an aggregate's results."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from splicepy.aggregates.definition import Definition, parts_of_average
from splicepy.aggregates.slots import FLOATS, FOLDS
from splicepy.planner import plans as p
from splicepy.planner.expressions import (
    Call,
    Coalesce,
    Const,
    Expr,
    InList,
    IsNull,
    Var,
    call,
    comparisons,
    constant,
)
from splicepy.planner.folding import fold
from splicepy.planner.plans import AggregateCall, Plan
from splicepy.values import types as t
from splicepy.values.buckets import nests
from splicepy.values.casts import find_cast
from splicepy.values.gregorian import HOUR
from splicepy.values.lookup import resolve_aggregate, resolve_function, resolve_operator
from splicepy.values.routines import Coercion

# Equal values of these types are the same value, so a group's key stands for each of its rows'.
_EXACT = (*t.INTEGER_TYPES, t.TEXT, t.VARCHAR, t.BOOLEAN, t.DATE, t.TIMESTAMP, t.TIMESTAMPTZ)
_UNITS = {
    "minute": (0, 0, HOUR // 60),
    "hour": (0, 0, HOUR),
    "day": (0, 1, 0),
    "week": (0, 7, 0),
    "month": (1, 0, 0),
    "quarter": (3, 0, 0),
    "year": (12, 0, 0),
}


class Mismatch(Exception):
    """The aggregate cannot answer the query."""


class RollUp:
    def __init__(self, definition: Definition, meaning: Callable[[Expr], Expr]) -> None:
        """`meaning` puts the definition's expressions in the terms of the query's."""
        table, grouping = definition.results, definition.grouping
        columns = tuple(Var(f"{table.name}.{each.name}", type=each.type) for each in table.columns)
        self._scan = p.Scan(columns, tuple(table.positions), table, table.name)
        stored = dict(zip(definition.output.values, columns, strict=True))
        stored |= {var: columns[n - 1] for var, n in zip(grouping.keys, table.key, strict=True)}
        self._keys = {meaning(var): stored[var] for var in grouping.keys}
        pairs = zip(grouping.calls, grouping.columns, strict=True)
        self._results = {each.map(meaning): stored[var] for each, var in pairs}
        self._has_one_row = bool(definition.lasting_groups)
        self._calls: dict[AggregateCall, Var] = {}

    def plan(
        self, conditions: Sequence[Expr], keys: Sequence[Expr], calls: Sequence[AggregateCall]
    ) -> tuple[Plan, list[Expr]]:
        """A plan, and over it the values of the keys and then of the calls."""
        if any(c.function.name in ("sum", "avg") and c.function.result in FLOATS for c in calls):
            raise Mismatch  # The aggregate rounds once, where the query would round at each row.
        source = p.filtered(self._scan, list(map(self._condition, conditions)))
        values = list(map(self._value, keys))
        free = [var for key, var in self._keys.items() if key.free]
        if keys and self._has_one_row:
            raise Mismatch  # It has that row even where the query would have none.
        is_same_grain = set(free) <= set(values) and (keys or self._has_one_row)
        if is_same_grain and (keys or not conditions) and set(calls) <= self._results.keys():
            return source, [*values, *(self._results[each] for each in calls)]
        source, columns = p.as_columns(source, values)
        results = list(map(self._merged, calls))
        grouped = tuple(dict.fromkeys(columns)), tuple(self._calls.values()), tuple(self._calls)
        return p.Aggregate(source, *grouped), [*columns, *results]

    def _condition(self, condition: Expr) -> Expr:
        for moment, operator, bound in comparisons(condition):
            if operator in (">=", "<") and isinstance(bound, Const) and bound.type == moment.type:
                for key, column in self._keys.items():
                    # From a bucket's start on, a moment and its bucket are on the same side.
                    if (bucket := _bucket(key)) and bucket[1] == moment:
                        start = replace(key, operands=(key.operands[0], bound, *key.operands[2:]))
                        if fold(start) == bound:
                            types = moment.type, bound.type
                            return call(resolve_operator(operator, types), column, bound)
        return self._value(condition)

    def _value(self, value: Expr, may_vary: bool = True) -> Expr:
        """`may_vary`: whether any value that equals it will do."""
        if not value.free:
            return value
        if value in self._keys and (may_vary or value.type.base in _EXACT):
            return self._keys[value]
        if coarse := _bucket(value):
            for key, column in self._keys.items():
                if (fine := _bucket(key)) and fine[1:] == coarse[1:] and nests(fine[0], coarse[0]):
                    return replace(value, operands=(value.operands[0], column, *value.operands[2:]))
        if isinstance(value, Var):
            raise Mismatch
        only_compares = isinstance(value, InList | IsNull) or any(comparisons(value))
        return value.map(lambda operand: self._value(operand, only_compares))

    def _merged(self, wanted: AggregateCall) -> Expr:
        function, name = wanted.function, wanted.function.name
        if parts := parts_of_average(wanted):
            total, count = map(self._merged, parts)
            types = (t.INTERVAL, t.DOUBLE) if total.type == t.INTERVAL else (t.NUMERIC, t.NUMERIC)
            return call(resolve_operator("/", types), *map(_cast, (total, count), types))
        if name == "approx_count_distinct":
            sketch = resolve_aggregate("distinct_sketch", function.arguments)
            merged = self._merged(replace(wanted, function=sketch))
            return call(resolve_function("sketch_count", (t.BYTEA,)), merged)
        if wanted not in self._results:
            if self._has_one_row:
                raise Mismatch
            if name in FOLDS or (name == "count" and wanted.distinct):
                return self._over_results(wanted.map(self._value))  # Duplicates do not count.
            raise Mismatch
        if name in FOLDS:
            return self._of_column(FOLDS[name], self._results[wanted])
        if wanted.distinct:
            raise Mismatch
        total = _cast(self._of_column("sum", self._results[wanted]), function.result)
        zero = constant(0, t.BIGINT)
        return Coalesce(type=t.BIGINT, operands=(total, zero)) if name == "count" else total

    def _of_column(self, name: str, column: Var) -> Var:
        return self._over_results(AggregateCall(resolve_aggregate(name, (column.type,)), (column,)))

    def _over_results(self, each: AggregateCall) -> Var:
        return self._calls.setdefault(each, Var("", type=each.function.result))


def _bucket(value: Expr) -> tuple[tuple[int, int, int], Expr, tuple[Expr, ...]] | None:
    """The width, the moment and the zone, if it is the start of a bucket."""
    match value:
        case Call(function=function, operands=(Const(value=width), moment, *zone)) if width:
            if function.name == "time_bucket":
                return width, moment, tuple(zone)
            if function.name == "date_trunc" and moment.type == t.TIMESTAMP and width in _UNITS:
                return _UNITS[width], moment, ()
    return None


def _cast(value: Expr, target: t.SqlType) -> Expr:
    if value.type.base == target:
        return value
    function = find_cast(value.type, target, Coercion.EXPLICIT)
    assert function is not None
    return call(function, value)
