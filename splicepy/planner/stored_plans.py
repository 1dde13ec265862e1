"""The stored form of a view's query: plan nodes, around the expressions of `stored`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import StoredForm, View
from splicepy.errors import SqlState, unsupported
from splicepy.planner import plans as p
from splicepy.planner.plans import Branch, Plan
from splicepy.planner.stored import Reader, Writer, dump_signature, load_signature
from splicepy.values.lookup import resolve_aggregate, resolve_table_function


def dump_query(query: Branch) -> Any:
    writer = _PlanWriter({})
    return writer.form(writer.branch(query))


def expand_views(plan: Plan) -> Plan:
    if not isinstance(plan, p.ViewScan):
        return plan.map_inputs(expand_views).map_subplans(expand_views)
    stored = plan.view.query
    query = _PlanReader(stored, plan.catalog, plan.as_of).branch(stored.form[2])
    # A replaced view may have gained columns since its reader was stored.
    definitions = dict(zip(plan.columns, query.values, strict=False))
    return p.projected(expand_views(query.plan), definitions)


class _PlanWriter(Writer):
    def branch(self, branch: Branch) -> list[Any]:
        return [self.plan(branch.plan), self.expressions(branch.values)]

    def sort_keys(self, keys: Iterable[p.SortKey]) -> list[Any]:
        return [[self.expression(key.value), key.descending, key.nulls_first] for key in keys]

    def aggregate(self, call: p.AggregateCall) -> list[Any]:
        signature = dump_signature(call.function.name, call.function.arguments)
        arguments, (condition,) = self.expressions(call.arguments), self.expressions([call.filter])
        return [signature, arguments, call.distinct, condition, self.sort_keys(call.order)]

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
            case p.FunctionScan(function=function):
                signature = dump_signature(function.name, function.arguments)
                return ["function", signature, self.expressions(node.arguments)]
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
                return ["aggregate", *columns, list(map(self.aggregate, node.calls))]
            case p.Distinct():
                return ["distinct", self.expressions(node.keys), node.presorted]
            case p.Sort():
                return ["sort", self.sort_keys(node.keys)]
            case p.Limit():
                return ["limit", self.expressions([node.take, node.skip])]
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
        signature, arguments, distinct, condition, order = form
        return p.AggregateCall(
            resolve_aggregate(*load_signature(signature)),
            self.expressions(arguments),
            distinct,
            condition and self.expression(condition),
            self.sort_keys(order),
        )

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
                return p.FunctionScan(variables(columns), function, expressions(arguments))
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
            case ["aggregate", source, keys, columns, carried, calls]:
                folds = tuple(map(self.aggregate, calls))
                keys, columns, carried = map(variables, (keys, columns, carried))
                return p.Aggregate(plan(source), keys, columns, folds, carried)
            case ["distinct", source, keys, presorted]:
                return p.Distinct(plan(source), expressions(keys), presorted)
            case ["sort", source, keys]:
                return p.Sort(plan(source), self.sort_keys(keys))
            case ["limit", source, counts]:
                return p.Limit(plan(source), *expressions(counts))
            case ["with", source, identity, definition, materialized]:
                branch = self.branch(definition)
                return p.With(plan(source), self._vars[identity], branch, materialized)
        raise SqlState.DATA_CORRUPTED.error(f"stored view has the unknown node {form[0]!r}")
