"""Logical plans: what to compute, not how.

A node's `outputs` are all the columns that exist above it. Nothing ever projects a column
away; unread ones are pruned instead, so a Project only adds.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from operator import is_
from typing import Any, ClassVar, Literal, Self, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import Table, View
from splicepy.planner.cached import cached
from splicepy.planner.expressions import Expr, Subquery, Var, free_in, substitute
from splicepy.planner.user_routines import volatility_of
from splicepy.txn import LockMode, LockWait
from splicepy.txn import View as StoreView
from splicepy.values.routines import AggregateFunction, TableFunction, Volatility
from splicepy.values.types import Row

JoinKind: TypeAlias = Literal["inner", "left", "full", "semi", "anti"]


class Part(Struct, frozen=True):
    """A piece of a plan node that holds expressions or plans; traversals look inside."""

    @property
    def expressions(self) -> list[Expr]:
        return _collect(self, Expr)

    def map(self, change: Callable[[Expr], Expr]) -> Self:
        changed: Self = _rebuild(self, Expr, change)
        return changed


class Plan(Struct, frozen=True, eq=False, dict=True):
    # Traversals find a node's children and the expressions that it reads by these field names.
    input_fields: ClassVar[tuple[str, ...]] = ()
    expression_fields: ClassVar[tuple[str, ...]] = ()
    writes: ClassVar[bool] = False  # It changes or locks rows.

    def output_columns(self) -> tuple[Var, ...]:
        raise NotImplementedError

    def describe(self) -> str:
        """Its line in EXPLAIN, unless that has more to say of it."""
        return type(self).__name__

    @cached
    def outputs(self) -> tuple[Var, ...]:
        return self.output_columns()

    @cached
    def output_set(self) -> frozenset[Var]:
        return frozenset(self.outputs)

    @cached
    def inputs(self) -> list[Plan]:
        return _collect(tuple([getattr(self, name) for name in self.input_fields]), Plan)

    @cached
    def expressions(self) -> list[Expr]:
        return _collect(tuple([getattr(self, name) for name in self.expression_fields]), Expr)

    @cached
    def free(self) -> frozenset[Var]:
        """The columns that it reads from enclosing queries, or from beside it when lateral."""
        read = free_in(self.expressions).union(*[child.free for child in self.inputs])
        return read.difference(*[child.output_set for child in self.inputs]) if read else read

    @cached
    def volatility(self) -> Volatility:
        if self.writes:
            return Volatility.WRITES
        parts: list[Plan | Expr] = [*self.inputs, *self.expressions]
        calls = self.calls if isinstance(self, FunctionScan | Expand) else ()
        called = [volatility_of(call.function) for call in calls if call.function]
        return max([Volatility.IMMUTABLE, *called, *[part.volatility for part in parts]])

    @property
    def is_volatile(self) -> bool:
        return self.volatility >= Volatility.VOLATILE

    def subqueries(self) -> Iterator[Subquery]:
        for expression in self.expressions:
            if expression.has_subquery:
                yield from (node for node in expression.walk() if isinstance(node, Subquery))

    def walk(self) -> Iterator[Plan]:
        """This node and all below it, including those of subqueries."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending.extend(node.inputs)
            pending.extend(subquery.plan for subquery in node.subqueries())

    def map_inputs(self, change: Callable[[Plan], Plan]) -> Plan:
        return self._map(self.input_fields, Plan, change)

    def map_expressions(self, change: Callable[[Expr], Expr]) -> Plan:
        return self._map(self.expression_fields, Expr, change)

    def map_subqueries(self, change: Callable[[Subquery], Expr]) -> Plan:
        def visit(expression: Expr) -> Expr:
            if not expression.has_subquery:
                return expression
            expression = expression.map(visit)
            return change(expression) if isinstance(expression, Subquery) else expression

        if any(expression.has_subquery for expression in self.expressions):
            return self.map_expressions(visit)
        return self

    def map_subplans(self, change: Callable[[Plan], Plan]) -> Plan:
        return self.map_subqueries(lambda subquery: replace(subquery, plan=change(subquery.plan)))

    def substitute(self, replacements: Mapping[Var, Expr]) -> Plan:
        if self.free.isdisjoint(replacements):
            return self
        node = self.map_inputs(lambda child: child.substitute(replacements))
        return node.map_expressions(lambda expression: substitute(expression, replacements))

    def _map(self, names: tuple[str, ...], kind: type, change: Callable[[Any], Any]) -> Plan:
        changes = {}
        for name in names:
            old = getattr(self, name)
            if (new := _rebuild(old, kind, change)) is not old:
                changes[name] = new
        return replace(self, **changes) if changes else self


_NESTING = (tuple, Part)


def _members(value: object) -> Sequence[Any]:
    if isinstance(value, Part):
        return [getattr(value, name) for name in value.__struct_fields__]
    return value if isinstance(value, tuple) else ()


def _collect(value: object, kind: type) -> list[Any]:
    found = []
    for member in _members(value):
        if isinstance(member, kind):
            found.append(member)
        elif isinstance(member, _NESTING):
            found += _collect(member, kind)
    return found


def _rebuild(value: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, kind):
        return change(value)
    if not (old := _members(value)):
        return value
    new = [_rebuild(member, kind, change) for member in old]
    if all(map(is_, new, old)):
        return value
    return tuple(new) if isinstance(value, tuple) else type(value)(*new)


class Source(Plan, frozen=True):
    """A node that defines all of its columns."""

    columns: tuple[Var, ...]

    def output_columns(self) -> tuple[Var, ...]:
        return self.columns


class Unary(Plan, frozen=True):
    """A node that, unless it says otherwise, passes on the columns of its one input."""

    input_fields: ClassVar[tuple[str, ...]] = ("source",)
    source: Plan

    def output_columns(self) -> tuple[Var, ...]:
        return self.source.outputs


class Pinned(Struct, frozen=True, eq=False):
    """What a scan reads in place of the statement's own view. Its plan serves for one run."""

    view: StoreView
    files: Sequence[Any] = ()  # Of a dataset.
    note: str = ""  # For EXPLAIN.


class Scan(Source, frozen=True):
    column_ids: tuple[int, ...]
    table: Table
    alias: str
    as_of: int | Pinned | None = None  # Microseconds since 1970, for a read of the past.


class ViewScan(Source, frozen=True):
    """Stands for a view until it is expanded, so that a stored view names the views it reads."""

    view: View
    catalog: Catalog
    as_of: int | None = None


class Values(Source, frozen=True):
    expression_fields = ("rows",)
    rows: tuple[tuple[Expr, ...], ...]


class Supplied(Source, frozen=True):
    """Rows that were computed before the plan was made."""

    rows: Iterable[Row]  # They can be read many times.
    count: int


class TableCall(Part, frozen=True):
    """With no function, the one argument is the one value."""

    function: TableFunction | None
    arguments: tuple[Expr, ...]
    width: int | None = None  # If given, each value is a record that fills so many columns.


class FunctionScan(Source, frozen=True):
    """The calls advance together, and those that end early give NULLs."""

    expression_fields = ("calls",)
    calls: tuple[TableCall, ...]
    ordinality: bool = False  # The last column numbers the rows.


class SystemScan(Source, frozen=True):
    """Rows that the session supplies. With `keys`, only those with these values at `places`."""

    expression_fields = ("keys",)
    view: str
    places: tuple[int, ...] = ()
    keys: tuple[Expr, ...] = ()


class Filter(Unary, frozen=True):
    expression_fields = ("conditions",)
    conditions: tuple[Expr, ...]


class Project(Unary, frozen=True):
    """Adds columns. The values read the input's columns, not one another."""

    expression_fields = ("values",)
    columns: tuple[Var, ...]
    values: tuple[Expr, ...]

    def output_columns(self) -> tuple[Var, ...]:
        return self.source.outputs + self.columns

    @property
    def definitions(self) -> dict[Var, Expr]:
        return dict(zip(self.columns, self.values, strict=True))


class Expand(Unary, frozen=True):
    """Gives each row once for each row that a FunctionScan of the calls would give."""

    expression_fields = ("calls",)
    columns: tuple[Var, ...]
    calls: tuple[TableCall, ...]

    def output_columns(self) -> tuple[Var, ...]:
        return self.source.outputs + self.columns


class Join(Plan, frozen=True):
    """Lateral when `right` reads columns of `left`."""

    input_fields = ("left", "right")
    expression_fields: ClassVar[tuple[str, ...]] = ("conditions",)
    kind: JoinKind
    left: Plan
    right: Plan
    conditions: tuple[Expr, ...] = ()

    def output_columns(self) -> tuple[Var, ...]:
        if self.kind in ("semi", "anti"):
            return self.left.outputs
        return self.left.outputs + self.right.outputs

    @property
    def is_lateral(self) -> bool:
        return not self.right.free.isdisjoint(self.left.output_set)


class SortKey(Part, frozen=True):
    value: Expr
    descending: bool = False
    nulls_first: bool = False


class AggregateCall(Part, frozen=True):
    function: AggregateFunction
    arguments: tuple[Expr, ...]
    distinct: bool = False
    filter: Expr | None = None
    order: tuple[SortKey, ...] = ()
    direct: tuple[Expr, ...] = ()  # An ordered-set aggregate's; computed once for each group.

    @property
    def folded(self) -> list[Expr]:
        """What is computed for each row."""
        return replace(self, direct=()).expressions


class Aggregate(Unary, frozen=True):
    """With no keys it gives one row, even from no rows."""

    expression_fields = ("keys", "carried", "calls")
    keys: tuple[Var, ...]
    columns: tuple[Var, ...]  # The result of each call.
    calls: tuple[AggregateCall, ...]
    carried: tuple[Var, ...] = ()  # Columns that the keys determine.
    seeds: tuple[tuple[Expr, ...], ...] = ()  # Constant keys of groups that exist without rows.

    def output_columns(self) -> tuple[Var, ...]:
        return self.keys + self.carried + self.columns


class FrameEdge(Part, frozen=True):
    side: Literal[-1, 0, 1]  # Preceding, the current row, or following.
    offset: Expr | None = None  # None is UNBOUNDED, unless at the current row.


class Frame(Part, frozen=True):
    mode: Literal["rows", "range", "groups"] = "range"
    start: FrameEdge = FrameEdge(-1)
    end: FrameEdge = FrameEdge(0)
    exclude: Literal["no others", "current row", "group", "ties"] = "no others"


class WindowCall(Part, frozen=True):
    function: AggregateFunction | str  # A window function goes by its name.
    arguments: tuple[Expr, ...]
    filter: Expr | None
    frame: Frame


class Window(Unary, frozen=True):
    """Adds a column for each call. The optimizer sees to it that the input is sorted."""

    expression_fields = ("partition", "order", "calls")
    partition: tuple[Expr, ...]
    order: tuple[SortKey, ...]
    columns: tuple[Var, ...]
    calls: tuple[WindowCall, ...]

    def output_columns(self) -> tuple[Var, ...]:
        return self.source.outputs + self.columns


class Distinct(Unary, frozen=True):
    """Keeps one row for each value of the keys; over a sorted input, the first."""

    expression_fields = ("keys",)
    keys: tuple[Expr, ...]
    presorted: bool = False


class Sort(Unary, frozen=True):
    expression_fields = ("keys", "keep")
    keys: tuple[SortKey, ...]
    keep: tuple[Expr, ...] = ()  # If given, only as many rows as these add up to are read.


class Limit(Unary, frozen=True):
    expression_fields = ("take", "skip", "ties")
    take: Expr | None
    skip: Expr | None = None
    ties: tuple[Expr, ...] = ()  # Further rows are given while these equal the last row's.


class Branch(Part, frozen=True):
    """A plan, with its result columns in order."""

    plan: Plan
    values: tuple[Expr, ...]


class SetOperation(Source, frozen=True):
    """A union keeps duplicates; a Distinct above it makes UNION of UNION ALL."""

    input_fields = expression_fields = ("branches",)
    operator: Literal["union", "intersect", "except"]
    all: bool
    branches: tuple[Branch, ...]


class With(Unary, frozen=True):
    """Computes a common table at most once for the CommonScans in `source`."""

    input_fields = ("source", "definition")
    expression_fields = ("definition",)
    identity: Var  # Names the common table; it is not a column.
    definition: Branch
    materialized: bool = False  # The query forbids merging it into its one reader.
    changes: bool = False  # The definition changes rows, so it runs to its end even if unread.


class CommonScan(Source, frozen=True):
    expression_fields = ("depends_on",)
    identity: Var
    depends_on: tuple[Expr, ...]  # The outer columns that the definition reads.

    @property
    def is_previous_round(self) -> bool:
        return self.identity in self.depends_on


class RecursiveUnion(Source, frozen=True):
    """`initial`, then `step` again and again on the rows of the round before, until it gives none.

    To `step`, `identity` is an outer column that holds those rows, and so nothing that reads
    them is computed only once.
    """

    input_fields = expression_fields = ("initial", "step")
    identity: Var
    distinct: bool
    initial: Branch
    step: Branch

    @cached
    def free(self) -> frozenset[Var]:
        read = free_in(self.expressions).union(*[child.free for child in self.inputs])
        return read.difference([self.identity], *[child.output_set for child in self.inputs])


class LockTarget(Part, frozen=True):
    table: Table
    key: tuple[Expr, ...]
    mode: LockMode
    wait: LockWait


class LockRows(Unary, frozen=True):
    writes = True
    expression_fields = ("targets",)
    targets: tuple[LockTarget, ...]


class Output(Unary, frozen=True):
    """The root of a statement's plan."""

    expression_fields = ("values",)
    values: tuple[Expr, ...]


def one_row() -> Values:
    return Values((), ((),))


def filtered(source: Plan, conditions: Sequence[Expr]) -> Plan:
    return Filter(source, tuple(conditions)) if conditions else source


def projected(source: Plan, definitions: Mapping[Var, Expr]) -> Plan:
    if not definitions:
        return source
    return Project(source, tuple(definitions), tuple(definitions.values()))


def as_columns(source: Plan, values: Sequence[Expr]) -> tuple[Plan, tuple[Var, ...]]:
    """Extend the plan, where needed, so that each value is one of its columns."""
    columns = tuple(
        value if isinstance(value, Var) and value in source.output_set else Var("", type=value.type)
        for value in values
    )
    added = {var: value for var, value in zip(columns, values, strict=True) if var is not value}
    return projected(source, added), columns
