"""The stored form of bound expressions.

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
from splicepy.catalog.constants import dump_type, dump_value, load_type, load_value
from splicepy.catalog.objects import StoredForm
from splicepy.errors import Error, SqlState, unsupported
from splicepy.planner import expressions as e
from splicepy.planner import user_routines
from splicepy.planner.expressions import Expr, Var
from splicepy.planner.plans import Plan
from splicepy.planner.special_functions import SPECIAL_FUNCTIONS, special_function
from splicepy.values.casts import find_cast, modifier_cast
from splicepy.values.lookup import (
    resolve_function,
    resolve_operator,
)
from splicepy.values.routines import Coercion, Function
from splicepy.values.types import SqlType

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
    writer = Writer(column_ids)
    return writer.form(writer.expression(expression))


def load_expression(stored: StoredForm, columns: Mapping[int, Expr]) -> Expr:
    """`columns` gives, by id, what stands for each column of the table."""
    return Reader(stored, columns, Catalog(())).expression(stored.form[2])


def dump_signature(name: str, arguments: Iterable[SqlType]) -> list[Any]:
    forms = map(dump_type, arguments)
    return [name, *(form if isinstance(form, dict) else form[0] for form in forms)]


def load_signature(form: list[Any]) -> tuple[str, tuple[SqlType, ...]]:
    name, *types = form
    return name, tuple(load_type(each if isinstance(each, dict) else [each]) for each in types)


class Writer:
    def __init__(self, column_ids: Mapping[Var, int]) -> None:
        self._column_ids = column_ids
        self._numbers: dict[Var, int] = {}

    def form(self, tree: list[Any]) -> list[Any]:
        return [VERSION, [[var.name, dump_type(var.type)] for var in self._numbers], tree]

    def variables(self, variables: Iterable[Var]) -> list[int]:
        return [self._numbers.setdefault(var, len(self._numbers)) for var in variables]

    def expressions(self, nodes: Iterable[Expr | None]) -> list[Any]:
        return [node and self.expression(node) for node in nodes]

    def expression(self, node: Expr) -> list[Any]:
        common = [dump_type(node.type), self.expressions(node.operands)]
        match node:
            case Var() if node in self._column_ids:
                return ["column", self._column_ids[node]]
            case Var():
                return ["var", *self.variables([node])]
            case e.Const():
                return ["constant", dump_type(node.type), dump_value(node.value)]
            case e.Call(function=Function(name="SAMPLE", arguments=(_, _, _))):
                raise unsupported("TABLESAMPLE ... REPEATABLE in a view")  # Its key may change.
            case e.Call(function=function):
                if (routine := user_routines.dump(function)) is not None:
                    return ["routine", *common, routine]
                signature = dump_signature(function.name, function.arguments)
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

    def plan(self, node: Plan) -> list[Any]:
        raise SqlState.INTERNAL_ERROR.error("only a view can store a subquery")


class Reader:
    def __init__(self, stored: StoredForm, columns: Mapping[int, Expr], catalog: Catalog) -> None:
        version, declarations, _ = stored.form
        if version != VERSION:
            raise SqlState.DATA_CORRUPTED.error(f"stored expression has unknown version {version}")
        self._vars = [Var(name, type=load_type(kind)) for name, kind in declarations]
        self._columns, self._catalog = columns, catalog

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
                return e.constant(load_value(value), load_type(kind))
        tag, result, operands = form[0], load_type(form[1]), self.expressions(form[2])
        if tag == "call":
            function = _FINDERS[form[3]](*load_signature(form[4]), result)
            assert function is not None
            return e.Call(function, type=result, operands=operands)
        if tag == "routine":
            routine = user_routines.load(form[3], self._catalog)
            return e.Call(routine, type=result, operands=operands)
        if tag == "let":
            return e.Let(self._vars[form[3]], type=result, operands=operands)
        if tag == "subquery":
            return e.Subquery(form[3], self.plan(form[4]), type=result, operands=operands)
        return _PLAIN[tag](type=result, operands=operands)

    def plan(self, form: list[Any]) -> Plan:
        raise SqlState.DATA_CORRUPTED.error("only a view can store a subquery")
