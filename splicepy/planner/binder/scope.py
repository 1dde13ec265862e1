"""Which tables and columns a name can mean at one place in a query."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from difflib import get_close_matches

from msgspec import Struct

from splicepy.errors import SqlState
from splicepy.planner.binder.context import Binding, Bound
from splicepy.planner.expressions import Expr, Var
from splicepy.planner.plans import AggregateCall, FunctionScan, Plan
from splicepy.sql.syntax.queries import ColumnName, Query


class NamedColumn(Struct, frozen=True):
    name: str
    var: Var


class Range(Struct, frozen=True):
    """One named item of FROM."""

    alias: str
    columns: tuple[NamedColumn, ...]
    schema: str | None = None  # For a table that has no alias.
    plan: Plan | None = None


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


class CommonTable(Struct, frozen=True):
    identity: Var
    definition: Bound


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
        self.expansion: FunctionScan | None = None  # A set-returning call in the select list.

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
        return {*ranged, *(column.var for column in self.names.columns)}

    def common_table(self, name: str) -> CommonTable | None:
        return next(
            (s.common_tables[name] for s in self.outward() if name in s.common_tables), None
        )

    def range(self, qualifier: tuple[str, ...], position: int) -> Range:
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
        message = f'missing FROM-clause entry for table "{alias}"'
        raise SqlState.UNDEFINED_TABLE.error(message, position=position)

    def column(self, node: ColumnName) -> Expr:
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
        raise self._undefined(node, levels)

    def _undefined(self, node: ColumnName, levels: Sequence[Sequence[NamedColumn]]) -> Exception:
        aliases = {item.alias for scope in self.outward() for item in scope.names.ranges}
        if not node.qualifier and node.name in aliases:
            message = "using a whole row as a value is not supported"
            return SqlState.FEATURE_NOT_SUPPORTED.error(message, position=node.position)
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
