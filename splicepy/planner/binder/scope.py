"""Which tables and columns a name can mean at one place in a query."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches

from msgspec import Struct
from msgspec.structs import replace

from splicepy.errors import SqlState, unsupported
from splicepy.planner.binder.coercion import record
from splicepy.planner.binder.context import Binding, Bound
from splicepy.planner.binder.pending import Pending
from splicepy.planner.expressions import TRUE, Case, Expr, Var, constant, is_null
from splicepy.planner.plans import (
    AggregateCall,
    Plan,
    Scan,
    TableCall,
    ViewScan,
    projected,
)
from splicepy.sql.syntax.queries import ColumnName, Query
from splicepy.values.types import record_of

_SYSTEM_COLUMNS = ("cmax", "cmin", "ctid", "tableoid", "xmax", "xmin")


class NamedColumn(Struct, frozen=True):
    name: str
    var: Var
    starred: bool = True  # Whether `*` includes it.


class Range(Struct, frozen=True):
    """One named item of FROM."""

    alias: str
    columns: tuple[NamedColumn, ...]
    schema: str | None = None  # For a table that has no alias.
    plan: Plan | None = None
    scalar: bool = False  # It is a function with one plain column, which its alias then means.
    is_join: bool = False  # Its whole row is one of NULLs, not NULL, where it supplied none.
    present: Var | None = None  # NULL just where an outer join supplied no row of it.


class Names(Struct, frozen=True):
    """What a FROM item puts in scope."""

    ranges: tuple[Range, ...] = ()
    columns: tuple[NamedColumn, ...] = ()  # What `*` and bare names see; USING merges them.

    def beside(self, other: Names) -> Names:
        for new in other.ranges:
            for old in self.ranges:
                apart = old.schema and new.schema and old.schema != new.schema
                if old.alias == new.alias and not apart:
                    message = f'table name "{new.alias}" specified more than once'
                    raise SqlState.DUPLICATE_ALIAS.error(message)
        return Names(self.ranges + other.ranges, self.columns + other.columns)


def null_extended(plan: Plan, names: Names, binding: Binding) -> tuple[Plan, Names]:
    """Prepare the side of an outer join that may have no row, so that whole rows can tell."""
    marker, ranges = Var("present"), []
    for item in names.ranges:
        if item.present is None and not item.is_join:
            key = None if binding.is_stored else _key_column(item.plan, plan)
            item = replace(item, present=key or marker)
        ranges.append(item)
    if any(item.present is marker for item in ranges):
        plan = projected(plan, {marker: TRUE})
    return plan, replace(names, ranges=tuple(ranges))


def _key_column(source: Plan | None, plan: Plan) -> Var | None:
    if not isinstance(source, Scan):
        return None
    column = source.columns[source.column_ids.index(source.table.key[0])]
    return column if column in plan.output_set else None


class CommonTable(Struct, frozen=True):
    identity: Var
    definition: Bound
    changes: bool = False  # It is an INSERT, UPDATE or DELETE.
    is_previous_round: bool = False  # As its own recursive term sees it.
    unstarred: tuple[str, ...] = ()


class Scope:
    """One level of query. Its `clause` changes as binding moves through the query."""

    def __init__(
        self,
        binding: Binding,
        bind_query: Callable[[Query, Scope], Bound],
        parent: Scope | None = None,
    ) -> None:
        self.binding = binding
        self.bind_query = bind_query  # Queries and expressions nest; this closes the circle.
        self.parent = parent
        self.names = Names()
        self.common_tables: dict[str, CommonTable] = {}
        self.clause = "SELECT"
        self.aggregates: dict[Var, AggregateCall] = {}
        self.expansions: dict[Var, TableCall] = {}  # Set-returning calls, inner ones first.
        self.expanding_calls = 0  # How many were written, counting repeats.
        self.may_expand = False  # Its clause takes them by exception, as a lone row of INSERT does.
        self.pending = Pending()

    @contextmanager
    def within(self, clause: str) -> Iterator[None]:
        outer, self.clause = self.clause, clause
        try:
            yield
        finally:
            self.clause = outer

    def child(self, names: Names | None = None, clause: str = "SELECT") -> Scope:
        scope = Scope(self.binding, self.bind_query, self)
        scope.names, scope.clause = names or Names(), clause
        return scope

    def outward(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope is not None:
            yield scope
            scope = scope.parent

    def variables(self) -> set[Var]:
        ranged = (column.var for item in self.names.ranges for column in item.columns)
        markers = (item.present for item in self.names.ranges if item.present is not None)
        return {*ranged, *markers, *(column.var for column in self.names.columns)}

    def common_table(self, name: str) -> CommonTable | None:
        return next(
            (s.common_tables[name] for s in self.outward() if name in s.common_tables), None
        )

    def find_range(self, qualifier: tuple[str, ...], position: int) -> Range | None:
        *schema, alias = qualifier
        for scope in self.outward():
            found = [
                r for r in scope.names.ranges if r.alias == alias and schema in ([], [r.schema])
            ]
            if len(found) > 1:
                message = f'table reference "{alias}" is ambiguous'
                raise SqlState.AMBIGUOUS_ALIAS.error(message, position=position)
            if found:
                return found[0]
        return None

    def range(self, qualifier: tuple[str, ...], position: int) -> Range:
        found = self.find_range(qualifier, position)
        if found is None:
            message = f'missing FROM-clause entry for table "{qualifier[-1]}"'
            raise SqlState.UNDEFINED_TABLE.error(message, position=position)
        return found

    def whole_row(self, item: Range) -> Expr:
        item = replace(item, columns=tuple(column for column in item.columns if column.starred))
        columns = [column.var for column in item.columns]
        self.binding.read.update(columns)
        if item.scalar and len(columns) == 1:
            return columns[0]
        row_type = record_of((column.name, column.var.type) for column in item.columns)
        if isinstance(item.plan, Scan):
            row_type = replace(row_type, name=item.plan.table.name)
        elif isinstance(item.plan, ViewScan):
            row_type = replace(row_type, name=item.plan.view.name)
        row = record(columns, row_type)
        if item.present is None:
            return row
        return Case(type=row_type, operands=(is_null(item.present), constant(None, row_type), row))

    def column(self, node: ColumnName) -> Expr:
        if self.binding.variables is not None:
            return self.binding.variables.column(node, lambda: self._column(node))
        return self._column(node)

    def _column(self, node: ColumnName) -> Expr:
        if node.qualifier:
            levels = [self.range(node.qualifier, node.position).columns]
        else:
            levels = [scope.names.columns for scope in self.outward()]
        for columns in levels:
            found = [column.var for column in columns if column.name == node.name]
            if len(found) > 1:
                message = f'column reference "{node.name}" is ambiguous'
                raise SqlState.AMBIGUOUS_COLUMN.error(message, position=node.position)
            if found:
                self.binding.read.add(found[0])
                return found[0]
        if not node.qualifier and (item := self.find_range((node.name,), node.position)):
            return self.whole_row(item)
        raise self._undefined(node, levels)

    def _undefined(self, node: ColumnName, levels: Sequence[Sequence[NamedColumn]]) -> Exception:
        if node.name in _SYSTEM_COLUMNS and any(levels):
            return unsupported(f"the system column {node.name}", node.position)
        shown = ".".join((*node.qualifier, node.name)) if node.qualifier else f'"{node.name}"'
        known = {column.name.lower(): column.name for columns in levels for column in columns}
        close = get_close_matches(node.name.lower(), known, n=1, cutoff=0.75)
        return SqlState.UNDEFINED_COLUMN.error(
            f"column {shown} does not exist",
            hint=f'Perhaps you meant to reference the column "{known[close[0]]}".'
            if close
            else None,
            position=node.position,
        )
