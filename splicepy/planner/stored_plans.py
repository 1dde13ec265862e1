"""The stored form of a view's query: plan nodes, around the expressions of `stored`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.constants import dump_type, load_type
from splicepy.catalog.objects import StoredForm, View
from splicepy.errors import SqlState, unsupported
from splicepy.planner import plans as p
from splicepy.planner import user_routines
from splicepy.planner.plans import Branch, Plan
from splicepy.planner.stored import Reader, Writer, dump_signature, load_signature
from splicepy.values.lookup import resolve_aggregate, resolve_table_function
from splicepy.values.routines import TableFunction


def dump_query(query: Branch) -> Any:
    writer = _PlanWriter({})
    return writer.form(writer.branch(query))


def view_query(scan: p.ViewScan) -> Branch:
    """The view's own query, in which other views are still ViewScans."""
    stored = scan.view.query
    return _PlanReader(stored, scan.catalog, scan.as_of).branch(stored.form[2])


def expand_views(plan: Plan, instead: Callable[[p.ViewScan], Plan | None] | None = None) -> Plan:
    """`instead` may give another plan for a view than its query."""
    expand = partial(expand_views, instead=instead)
    if not isinstance(plan, p.ViewScan):
        return plan.map_inputs(expand).map_subplans(expand)
    if instead is not None and (other := instead(plan)) is not None:
        return other
    query = view_query(plan)
    # A replaced view may have gained columns since its reader was stored.
    definitions = dict(zip(plan.columns, query.values, strict=False))
    return p.projected(expand(query.plan), definitions)


class _PlanWriter(Writer):
    def branch(self, branch: Branch) -> list[Any]:
        return [self.plan(branch.plan), self.expressions(branch.values)]

    def sort_keys(self, keys: Iterable[p.SortKey]) -> list[Any]:
        return [[self.expression(key.value), key.descending, key.nulls_first] for key in keys]

    def aggregate(self, call: p.AggregateCall) -> list[Any]:
        signature = dump_signature(call.function.name, call.function.arguments)
        arguments, (condition,) = self.expressions(call.arguments), self.expressions([call.filter])
        order, direct = self.sort_keys(call.order), self.expressions(call.direct)
        return [signature, arguments, call.distinct, condition, order, *direct]

    def table_call(self, call: p.TableCall) -> list[Any]:
        function, form = call.function, None
        if function is not None:
            signature = dump_signature(function.name, function.arguments)
            form = user_routines.dump(function) or [signature, dump_type(function.result)]
        return [form, self.expressions(call.arguments), call.width]

    def window_call(self, call: p.WindowCall) -> list[Any]:
        function, frame = call.function, call.frame
        form = (
            function
            if isinstance(function, str)
            else dump_signature(function.name, function.arguments)
        )
        offsets = [call.filter, frame.start.offset, frame.end.offset]
        shape = [frame.mode, frame.start.side, frame.end.side, frame.exclude]
        return [form, self.expressions(call.arguments), self.expressions(offsets), shape]

    def plan(self, node: Plan) -> list[Any]:
        if isinstance(node, p.Source):
            tag, *fields = self._source(node)
            return [tag, self.variables(node.columns), *fields]
        if isinstance(node, p.Join):
            sides = self.plan(node.left), self.plan(node.right)
            return ["join", node.kind, *sides, self.expressions(node.conditions)]
        assert isinstance(node, p.Unary)
        tag, *fields = self._unary(node)
        return [tag, self.plan(node.source), *fields]

    def _source(self, node: p.Source) -> list[Any]:
        match node:
            case p.Scan(as_of=None):
                return ["table", node.table.id, list(node.column_ids), node.alias]
            case p.ViewScan(as_of=None):
                return ["view", node.view.id]
            case p.Values():
                return ["values", [self.expressions(row) for row in node.rows]]
            case p.FunctionScan():
                return ["functions", list(map(self.table_call, node.calls)), node.ordinality]
            case p.RecursiveUnion():
                branches = map(self.branch, (node.initial, node.step))
                return ["recursive", *self.variables([node.identity]), node.distinct, *branches]
            case p.SystemScan():
                return ["system", node.view]
            case p.SetOperation():
                return ["set", node.operator, node.all, list(map(self.branch, node.branches))]
            case p.CommonScan():
                return [
                    "common",
                    *self.variables([node.identity]),
                    self.expressions(node.depends_on),
                ]
        raise unsupported("AS OF SYSTEM TIME in a view")

    def _unary(self, node: p.Unary) -> list[Any]:
        match node:
            case p.Filter():
                return ["filter", self.expressions(node.conditions)]
            case p.Project():
                return ["project", self.variables(node.columns), self.expressions(node.values)]
            case p.Aggregate():
                columns = map(self.variables, (node.keys, node.columns, node.carried))
                calls, seeds = map(self.aggregate, node.calls), map(self.expressions, node.seeds)
                return ["aggregate", *columns, list(calls), *seeds]
            case p.Window():
                keys = self.expressions(node.partition), self.sort_keys(node.order)
                calls = map(self.window_call, node.calls)
                return ["window", *keys, self.variables(node.columns), list(calls)]
            case p.Expand():
                calls = map(self.table_call, node.calls)
                return ["expand", self.variables(node.columns), list(calls)]
            case p.Distinct():
                return ["distinct", self.expressions(node.keys), node.presorted]
            case p.Sort():
                return ["sort", self.sort_keys(node.keys)]
            case p.Limit():
                return [
                    "limit",
                    self.expressions([node.take, node.skip]),
                    *self.expressions(node.ties),
                ]
            case p.With(changes=True):
                raise unsupported("a data-modifying statement in a view")
            case p.With():
                identity = self.variables([node.identity])
                return ["with", *identity, self.branch(node.definition), node.materialized]
        raise unsupported("row locking in a view")


class _PlanReader(Reader):
    def __init__(self, stored: StoredForm, catalog: Catalog, as_of: int | None) -> None:
        super().__init__(stored, {}, catalog)
        self._as_of = as_of

    def branch(self, form: list[Any]) -> Branch:
        return Branch(self.plan(form[0]), self.expressions(form[1]))

    def sort_keys(self, forms: list[Any]) -> tuple[p.SortKey, ...]:
        return tuple(p.SortKey(self.expression(value), *flags) for value, *flags in forms)

    def aggregate(self, form: list[Any]) -> p.AggregateCall:
        signature, arguments, distinct, condition, order, *direct = form
        return p.AggregateCall(
            resolve_aggregate(*load_signature(signature)),
            self.expressions(arguments),
            distinct,
            condition and self.expression(condition),
            self.sort_keys(order),
            self.expressions(direct),
        )

    def table_call(self, form: list[Any]) -> p.TableCall:
        stored, arguments, width = form
        function: TableFunction | None = None
        if isinstance(stored, dict):
            function = user_routines.load(stored, self._catalog)
        elif stored is not None:
            function = resolve_table_function(*load_signature(stored[0]))
            if function.with_columns is not None:
                function = function.with_columns(load_type(stored[1]))
        return p.TableCall(function, self.expressions(arguments), width)

    def window_call(self, form: list[Any]) -> p.WindowCall:
        name, arguments, optional, (mode, start_side, end_side, exclude) = form
        function = name if isinstance(name, str) else resolve_aggregate(*load_signature(name))
        condition, start, end = self.expressions(optional)
        frame = p.Frame(mode, p.FrameEdge(start_side, start), p.FrameEdge(end_side, end), exclude)
        return p.WindowCall(function, self.expressions(arguments), condition, frame)

    def plan(self, form: list[Any]) -> Plan:
        variables, expressions, plan = self.variables, self.expressions, self.plan
        match form:
            case ["table", columns, table_id, column_ids, alias]:
                table = self._catalog.table(table_id)
                # Columns that the view never read may have been dropped since.
                pairs = zip(column_ids, variables(columns), strict=True)
                kept = {column_id: var for column_id, var in pairs if column_id in table.positions}
                return p.Scan(tuple(kept.values()), tuple(kept), table, alias, self._as_of)
            case ["view", columns, view_id]:
                view = self._catalog.objects[view_id]
                assert isinstance(view, View)
                return p.ViewScan(variables(columns), view, self._catalog, self._as_of)
            case ["values", columns, rows]:
                return p.Values(variables(columns), tuple(map(expressions, rows)))
            case ["function", columns, signature, arguments]:
                function = resolve_table_function(*load_signature(signature))
                call = p.TableCall(function, expressions(arguments))
                return p.FunctionScan(variables(columns), (call,))
            case ["functions", columns, calls, ordinality]:
                called = tuple(map(self.table_call, calls))
                return p.FunctionScan(variables(columns), called, ordinality)
            case ["expand", source, columns, calls]:
                called = tuple(map(self.table_call, calls))
                return p.Expand(plan(source), variables(columns), called)
            case ["window", source, partition, order, columns, calls]:
                windowing = expressions(partition), self.sort_keys(order)
                over = tuple(map(self.window_call, calls))
                return p.Window(plan(source), *windowing, variables(columns), over)
            case ["recursive", columns, identity, distinct, initial, step]:
                terms = self.branch(initial), self.branch(step)
                return p.RecursiveUnion(variables(columns), self._vars[identity], distinct, *terms)
            case ["system", columns, name]:
                return p.SystemScan(variables(columns), name)
            case ["set", columns, operator, every, branches]:
                loaded = tuple(map(self.branch, branches))
                return p.SetOperation(variables(columns), operator, every, loaded)
            case ["common", columns, identity, outer]:
                return p.CommonScan(variables(columns), self._vars[identity], expressions(outer))
            case ["join", kind, left, right, conditions]:
                return p.Join(kind, plan(left), plan(right), expressions(conditions))
            case ["filter", source, conditions]:
                return p.Filter(plan(source), expressions(conditions))
            case ["project", source, columns, values]:
                return p.Project(plan(source), variables(columns), expressions(values))
            case ["aggregate", source, keys, columns, carried, calls, *seeds]:
                folds = tuple(map(self.aggregate, calls))
                keys, columns, carried = map(variables, (keys, columns, carried))
                return p.Aggregate(
                    plan(source), keys, columns, folds, carried, tuple(map(expressions, seeds))
                )
            case ["distinct", source, keys, presorted]:
                return p.Distinct(plan(source), expressions(keys), presorted)
            case ["sort", source, keys]:
                return p.Sort(plan(source), self.sort_keys(keys))
            case ["limit", source, [take, skip], *ties]:
                take, skip = expressions([take, skip])
                return p.Limit(plan(source), take, skip, expressions(ties))
            case ["with", source, identity, definition, materialized]:
                branch = self.branch(definition)
                return p.With(plan(source), self._vars[identity], branch, materialized)
        raise SqlState.DATA_CORRUPTED.error(f"stored view has the unknown node {form[0]!r}")
