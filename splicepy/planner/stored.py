"""The stored form of bound expressions and view queries.

A form is JSON: `[version, variables, tree]`. A tree is a list that starts with a tag. Tables,
columns and views appear by id and routines by name and argument types, so a form means the
same whatever is later renamed or shadowed. Tags and their fields are part of the stored
format; the classes that they load into are not.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.constants import dump_value, load_value
from splicepy.catalog.objects import StoredForm, View
from splicepy.errors import Error, SqlState, unsupported
from splicepy.planner import expressions as e
from splicepy.planner import plans as p
from splicepy.planner.expressions import Expr, Var
from splicepy.planner.plans import Branch, Plan
from splicepy.planner.special_functions import SPECIAL_FUNCTIONS, special_function
from splicepy.values.casts import find_cast, modifier_cast
from splicepy.values.lookup import (
    resolve_aggregate,
    resolve_function,
    resolve_operator,
    resolve_table_function,
)
from splicepy.values.routines import Coercion, Function
from splicepy.values.types import SqlType, type_by_oid

VERSION = 1

_PLAIN: dict[str, type[Expr]] = {
    "and": e.And,
    "or": e.Or,
    "not": e.Not,
    "is null": e.IsNull,
    "case": e.Case,
    "coalesce": e.Coalesce,
    "in": e.InList,
}
_PLAIN_TAGS = {kind: tag for tag, kind in _PLAIN.items()}

# Each finds a routine from its name, its argument types and the type of the call.
_FINDERS: dict[str, Callable[[str, tuple[SqlType, ...], SqlType], Function | None]] = {
    "special": lambda name, of, _: (
        special_function(name, of) if name in SPECIAL_FUNCTIONS else None
    ),
    "operator": lambda name, of, _: resolve_operator(name, of),
    "function": lambda name, of, _: resolve_function(name, of),
    "cast": lambda _, of, to: find_cast(of[0], to.base, Coercion.EXPLICIT),
    "fit": lambda _, __, to: modifier_cast(to, False),
    "cut": lambda _, __, to: modifier_cast(to, True),
}


def dump_expression(expression: Expr, column_ids: Mapping[Var, int]) -> Any:
    writer = _Writer(column_ids)
    tree = writer.expression(expression)
    return [VERSION, writer.declarations(), tree]


def dump_query(query: Branch) -> Any:
    writer = _Writer({})
    tree = writer.branch(query)
    return [VERSION, writer.declarations(), tree]


def load_expression(stored: StoredForm, columns: Mapping[int, Expr]) -> Expr:
    """`columns` gives, by id, what stands for each column of the table."""
    return _Reader(stored, columns, Catalog(()), None).expression(stored.form[2])


def expand_views(plan: Plan) -> Plan:
    if not isinstance(plan, p.ViewScan):
        return plan.map_inputs(expand_views).map_subplans(expand_views)
    stored = plan.view.query
    query = _Reader(stored, {}, plan.catalog, plan.as_of).branch(stored.form[2])
    # A replaced view may have gained columns since its reader was stored.
    definitions = dict(zip(plan.columns, query.values, strict=False))
    return p.projected(expand_views(query.plan), definitions)


def _dump_type(sql_type: SqlType) -> list[int]:
    return [sql_type.oid, *sql_type.modifiers]


def _load_type(form: list[int]) -> SqlType:
    return SqlType(type_by_oid(form[0]).name, form[0], tuple(form[1:]))


def _signature(name: str, arguments: Iterable[SqlType]) -> list[Any]:
    return [name, *(argument.oid for argument in arguments)]


def _load_signature(form: list[Any]) -> tuple[str, tuple[SqlType, ...]]:
    return form[0], tuple(map(type_by_oid, form[1:]))


class _Writer:
    def __init__(self, column_ids: Mapping[Var, int]) -> None:
        self._column_ids = column_ids
        self._numbers: dict[Var, int] = {}

    def declarations(self) -> list[Any]:
        return [[var.name, _dump_type(var.type)] for var in self._numbers]

    def variables(self, variables: Iterable[Var]) -> list[int]:
        return [self._numbers.setdefault(var, len(self._numbers)) for var in variables]

    def expressions(self, nodes: Iterable[Expr | None]) -> list[Any]:
        return [node and self.expression(node) for node in nodes]

    def expression(self, node: Expr) -> list[Any]:
        common = [_dump_type(node.type), self.expressions(node.operands)]
        match node:
            case Var() if node in self._column_ids:
                return ["column", self._column_ids[node]]
            case Var():
                return ["var", *self.variables([node])]
            case e.Const():
                return ["constant", _dump_type(node.type), dump_value(node.value)]
            case e.Call(function=function):
                signature = _signature(function.name, function.arguments)
                return ["call", *common, self._finder(node), signature]
            case e.Let():
                return ["let", *common, *self.variables([node.var])]
            case e.Subquery():
                return ["subquery", *common, node.kind, self.plan(node.plan)]
        return [_PLAIN_TAGS[type(node)], *common]

    @staticmethod
    def _finder(node: e.Call) -> str:
        function = node.function
        for tag, find in _FINDERS.items():
            with suppress(Error, IndexError):
                if find(function.name, function.arguments, node.type) is function:
                    return tag
        raise SqlState.INTERNAL_ERROR.error(f"routine {function.name} has no stored form")

    def branch(self, branch: Branch) -> list[Any]:
        return [self.plan(branch.plan), self.expressions(branch.values)]

    def sort_keys(self, keys: Iterable[p.SortKey]) -> list[Any]:
        return [[self.expression(key.value), key.descending, key.nulls_first] for key in keys]

    def aggregate(self, call: p.AggregateCall) -> list[Any]:
        signature = _signature(call.function.name, call.function.arguments)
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
                signature = _signature(function.name, function.arguments)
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


class _Reader:
    def __init__(
        self, stored: StoredForm, columns: Mapping[int, Expr], catalog: Catalog, as_of: int | None
    ) -> None:
        version, declarations, _ = stored.form
        if version != VERSION:
            raise SqlState.DATA_CORRUPTED.error(f"stored expression has unknown version {version}")
        self._vars = [Var(name, type=_load_type(kind)) for name, kind in declarations]
        self._columns, self._catalog, self._as_of = columns, catalog, as_of

    def variables(self, numbers: list[int]) -> tuple[Var, ...]:
        return tuple(self._vars[number] for number in numbers)

    def expressions(self, forms: list[Any]) -> tuple[Any, ...]:
        return tuple(form and self.expression(form) for form in forms)

    def expression(self, form: list[Any]) -> Expr:
        match form:
            case ["column", column_id]:
                return self._columns[column_id]
            case ["var", int(number)]:
                return self._vars[number]
            case ["constant", kind, value]:
                return e.constant(load_value(value), _load_type(kind))
        tag, result, operands = form[0], _load_type(form[1]), self.expressions(form[2])
        if tag == "call":
            function = _FINDERS[form[3]](*_load_signature(form[4]), result)
            assert function is not None
            return e.Call(function, type=result, operands=operands)
        if tag == "let":
            return e.Let(self._vars[form[3]], type=result, operands=operands)
        if tag == "subquery":
            return e.Subquery(form[3], self.plan(form[4]), type=result, operands=operands)
        return _PLAIN[tag](type=result, operands=operands)

    def branch(self, form: list[Any]) -> Branch:
        return Branch(self.plan(form[0]), self.expressions(form[1]))

    def sort_keys(self, forms: list[Any]) -> tuple[p.SortKey, ...]:
        return tuple(p.SortKey(self.expression(value), *flags) for value, *flags in forms)

    def aggregate(self, form: list[Any]) -> p.AggregateCall:
        signature, arguments, distinct, condition, order = form
        return p.AggregateCall(
            resolve_aggregate(*_load_signature(signature)),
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
                function = resolve_table_function(*_load_signature(signature))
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
