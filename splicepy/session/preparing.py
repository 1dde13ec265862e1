"""From a statement and its parameters to a compiled program and its arguments."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from operator import call

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import Table
from splicepy.catalog.statistics import UNKNOWN_TABLE, TableStatistics
from splicepy.executor.codegen.program import compile_plan
from splicepy.executor.recursion import deep_recursion
from splicepy.executor.write.row_format import row_variables
from splicepy.planner.binder.context import Binding, Bound
from splicepy.planner.binder.statements import bind_statement
from splicepy.planner.cached import cached
from splicepy.planner.change_plans import Modify
from splicepy.planner.columnar.nodes import Columnar
from splicepy.planner.explain import Actuals
from splicepy.planner.expressions import Var
from splicepy.planner.physical.optimizer import Optimized
from splicepy.planner.plans import LockRows, Output, Plan, Scan
from splicepy.planner.rules.rewrite import rewrite
from splicepy.planner.stored import load_expression
from splicepy.planner.user_routines import calls_in, uses_routines
from splicepy.session.host import SessionHost
from splicepy.session.operators import OperatorChooser, statistics_of
from splicepy.session.results import Columns
from splicepy.session.statement_cache import Prepared, Request
from splicepy.sql.literals import Literal
from splicepy.sql.syntax.changes import Insert
from splicepy.sql.syntax.commands import Plannable, Statement
from splicepy.sql.syntax.queries import (
    ColumnName,
    Constant,
    Default,
    Parameter,
    Query,
    Star,
    Values,
)
from splicepy.txn import View
from splicepy.values import numerics
from splicepy.values.python import from_python, type_of
from splicepy.values.routines import Volatility
from splicepy.values.types import UNKNOWN, SqlType, Value

# Above this cost, planning again for each set of values is cheap beside running a poor plan.
_COSTLIEST_GENERIC_PLAN = 5000.0
_REFUSALS = ("no action", "restrict")


class Typed(list[Value]):
    """Parameters that are SQL values already, of given types, in place of Python's."""

    __slots__ = ("types",)

    def __init__(self, types: Iterable[SqlType], values: Iterable[Value]) -> None:
        super().__init__(values)
        self.types = list(types)


def types_of(parameters: Sequence[object]) -> list[SqlType]:
    return parameters.types if type(parameters) is Typed else list(map(type_of, parameters))


def find_plan(
    request: Request,
    types: list[SqlType],
    parameters: Sequence[object],
    host: SessionHost,
    catalog: Catalog,
    view: View,
) -> Prepared:
    prepared = cached_plan(request, types, host, catalog)
    if prepared is not None:
        return prepared
    template, node = request.template, request.node()
    assert isinstance(node, Plannable)
    if len(template.last_types) == len(types) and is_plain_insert(node):
        # A NULL suits any type here, so patterns of NULLs need no plans of their own.
        triples = zip(parameters, types, template.last_types, strict=True)
        types = [known if value is None else kind for value, kind, known in triples]
        prepared = cached_plan(request, types, host, catalog)
    template.last_types = types
    return prepared or _prepare(request, node, types, parameters, host, catalog, view)


def cached_plan(
    request: Request, types: list[SqlType], host: SessionHost, catalog: Catalog
) -> Prepared | None:
    literals = request.literals
    for prepared in request.template.plans:
        if (
            prepared.catalog is catalog
            and prepared.types == types
            and prepared.plan_key == host.plan_key
            and (not prepared.statistics or host.statistics.are_current(prepared.statistics))
            and not (prepared.pinned and any(literals[i].text != t for i, t in prepared.pinned))
        ):
            return prepared
    return None


def _prepare(
    request: Request,
    node: Plannable,
    types: list[SqlType],
    parameters: Sequence[object],
    host: SessionHost,
    catalog: Catalog,
    view: View,
) -> Prepared:
    plan = partial(Planning, node, types, parameters, host, catalog, view)
    planning = plan(request.literals)
    cost, reusable = planning.optimized.cost, planning.is_reusable
    # Known values may open a key range, as a LIKE pattern's prefix does.
    is_costly = cost > _COSTLIEST_GENERIC_PLAN
    if is_costly and parameters and (specific := plan(inline=True)).optimized.cost < cost / 2:
        planning, reusable = specific, False
    prepared = planning.compile()
    request.template.needs_transaction = prepared.needs_transaction
    if not reusable and planning.binding.reusable and not parameters:
        # It suits only these values, but a report is often run again as it is.
        prepared.pinned = [(i, each.text) for i, each in enumerate(request.literals)]
        reusable = True
    if reusable:
        request.template.add(prepared)
    return prepared


def is_plain_insert(node: Statement) -> bool:
    """Whether each value goes straight to a column, so that no row depends on an earlier one."""
    match node:
        case Insert(source=Query(body=Values() as values) as source, returning=returning):
            cells = (cell for row in values.rows for cell in row)
            plain = all(isinstance(cell, Parameter | Constant | Default) for cell in cells)
            named = all(isinstance(item.expression, ColumnName | Star) for item in returning)
            is_bare = source == Query(values) and not (node.common_tables or node.on_conflict)
            return plain and named and is_bare
    return False


def make_arguments(
    prepared: Prepared, request: Request, parameters: Sequence[object]
) -> list[Value]:
    arguments = _converted(prepared.converters, parameters)
    for index, read in prepared.lifted:
        arguments.append(read(request.literals[index].text))
    return arguments


def _converted(
    converters: list[Callable[[object], Value]], values: Sequence[object]
) -> list[Value]:
    if type(values) is Typed:
        return values.copy()
    for value in values:
        if value is None:
            pairs = zip(converters, values, strict=True)
            return [None if each is None else convert(each) for convert, each in pairs]
    return list(map(call, converters, values))


def binding_for(
    host: SessionHost,
    catalog: Catalog,
    types: list[SqlType],
    parameters: Sequence[object],
    literals: Sequence[Literal] = (),
    inline: bool = False,
) -> Binding:
    values = _converted(list(map(from_python, types)), parameters)
    binding = Binding(catalog, host, types, values, literals, inline)
    if host.lend_variables is not None:
        host.lend_variables(binding)
    return binding


def heading_of(bound: Bound, binding: Binding) -> Columns:
    columns = Columns(bound.names, tuple(value.type for value in bound.values))
    found = (binding.origins.get(each) if isinstance(each, Var) else None for each in bound.values)
    columns.origins = tuple((each[0].table.id, each[1]) if each else (0, 0) for each in found)
    return columns


class Planning:
    """A bound statement, on its way to being a program."""

    def __init__(
        self,
        node: Plannable,
        types: list[SqlType],
        parameters: Sequence[object],
        host: SessionHost,
        catalog: Catalog,
        view: View,
        literals: Sequence[Literal] = (),
        inline: bool = False,
    ) -> None:
        """With `inline`, the parameters' values become part of the plan."""
        self._types, self._host, self._literals = types, host, literals
        self.binding = binding_for(host, catalog, types, parameters, literals, inline)
        self._view = view
        self._logical: Plan | None = None
        self._consulted: dict[int, TableStatistics] = {}
        with deep_recursion():
            self._bound = bound = bind_statement(node, self.binding)
            host.gate.check_plan(bound, self.binding)
        self.columns = heading_of(bound, self.binding)
        self._gives_rows = isinstance(node, Query) or bool(bound.values)

    def store_into(self, table: Table, catalog: Catalog) -> None:
        """Make the query fill a table that has just been created for it, in `catalog`."""
        self.binding.catalog = catalog
        self._bound = Bound(Modify(self._bound.plan, table, None, self._bound.values), (), ())
        self._gives_rows = False

    @property
    def is_reusable(self) -> bool:
        is_costly = self.optimized.cost > _COSTLIEST_GENERIC_PLAN
        return self.binding.reusable and not (is_costly and self.optimized.used_arguments)

    @cached
    def optimized(self) -> Optimized:
        settings = self._host.settings
        try:
            with deep_recursion():
                on_cluster = self._host.manager.address is not None
                optimized = self._choose_operators()
                if settings.fragment_cost and not on_cluster:
                    return optimized
                from splicepy.planner.fragments.cutting import cut_into_fragments

                return cut_into_fragments(
                    optimized, settings.fragment_cost, settings.broadcast_rows
                )
        finally:
            # The optimizer's cycles keep us until a collection, and a view holds up reclaiming.
            del self._view

    def _choose_operators(self) -> Optimized:
        binding, host, settings = self.binding, self._host, self._host.settings
        root = Output(self._bound.plan, self._bound.values)
        operators = OperatorChooser(host, binding.catalog, self._statistics, binding.arguments)
        if binding.catalog.aggregates and settings.methods.aggregates:
            logical = host.aggregates.use(root, binding, self._view, operators)
        else:
            logical = rewrite(root, settings.methods.rewrites)
        self._logical = logical
        return operators.choose(logical)

    def _statistics(self, table: Table) -> TableStatistics:
        found = statistics_of(self._host, self.binding.catalog, table, self._view)
        if found is UNKNOWN_TABLE or table.external is not None:
            return found
        return self._consulted.setdefault(table.storage_id, found)

    def compile(self, actuals: dict[Plan, Actuals] | None = None) -> Prepared:
        binding, plan, host = self.binding, self.optimized.plan, self._host
        with deep_recursion():
            program = compile_plan(plan, binding.catalog, actuals, not host.manager.is_local)
            calls_routines = binding.catalog.has_routines and any(calls_in(plan))
            holds_output = calls_routines or plan.volatility is Volatility.WRITES
        nodes = list(plan.walk())
        changes = [node for node in nodes if isinstance(node, Modify)]
        locked = (each for node in nodes if isinstance(node, LockRows) for each in node.targets)
        touched = [*(each.table for each in changes), *(each.table for each in locked)]
        tables = tuple({node.table.id for node in nodes if isinstance(node, Scan)})
        lifted = {each.index for each in binding.lifted}
        return Prepared(
            program,
            self.columns if self._gives_rows else None,
            holds_output=holds_output,
            needs_transaction=bool(touched),
            changes_database=not all(map(binding.catalog.is_temporary, touched)),
            tables=tables,
            relations=(*tables, *(change.table.id for change in changes)),
            only_writes=bool(changes)
            and not (tables or calls_routines)
            and all(_reads_nothing(change, binding.catalog) for change in changes),
            leaves_no_trace=not calls_routines
            and all(_leaves_no_trace(node, binding.catalog) for node in nodes),
            query=None if plan.is_volatile or calls_routines or not tables else self._logical,
            is_all_columnar=isinstance(plan, Output) and _is_all_columnar(plan),
            catalog=binding.catalog,
            plan_key=host.plan_key,
            statistics=self._consulted,
            types=self._types,
            pinned=[(i, each.text) for i, each in enumerate(self._literals) if i not in lifted],
            converters=list(map(from_python, self._types)),
            lifted=[
                (each.index, _literal_reader(self._literals[each.index].kind, each.negative))
                for each in binding.lifted
            ],
        )


def _is_all_columnar(root: Output) -> bool:
    return isinstance(root.source, Columnar) and root.source.output_set.issuperset(root.values)


def _reads_nothing(change: Modify, catalog: Catalog) -> bool:
    return change.is_plain and not uses_routines(catalog, change.table)


def _leaves_no_trace(node: Plan, catalog: Catalog) -> bool:
    table = node.table if isinstance(node, Modify) and catalog.has_routines else None
    # A referential action may fire the triggers of another table.
    if table is not None and (uses_routines(catalog, table) or any(catalog.referencing(table.id))):
        return False
    expressions = list(node.expressions)
    if isinstance(node, Modify) and isinstance(node.table, Table):
        if _has_referential_actions(node, catalog):  # They compute other tables' defaults too.
            return False
        columns = row_variables(node.table)
        expressions += (load_expression(each.condition, columns) for each in node.table.checks)
    return all(each.volatility < Volatility.WRITES for each in expressions)


def _has_referential_actions(change: Modify, catalog: Catalog) -> bool:
    deletes = change.event in ("delete", None)
    updates = change.event == "update" or bool(change.actions)
    return (deletes or updates) and any(
        (deletes and key.on_delete not in _REFUSALS) or (updates and key.on_update not in _REFUSALS)
        for _, key in catalog.referencing(change.table.id)
    )


def _literal_reader(kind: str, negative: bool) -> Callable[[str], Value]:
    if kind == "string":
        return from_python(UNKNOWN)
    read: Callable[[str], Value] = numerics.read if kind == "numeric" else int
    return (lambda text: read("-" + text)) if negative else read
