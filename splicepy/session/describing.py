"""Finding a statement's parameter types and its columns, without running it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import EnumType
from splicepy.errors import SqlState
from splicepy.executor.recursion import deep_recursion
from splicepy.planner.binder.context import Binding
from splicepy.planner.binder.statements import bind_statement
from splicepy.session.preparing import Typed, binding_for, heading_of
from splicepy.session.results import Columns
from splicepy.session.statement_cache import Request
from splicepy.sql.syntax.cohorts import CreateCohort, RefreshCohort
from splicepy.sql.syntax.commands import DeclareCursor, Explain, Plannable, Statement
from splicepy.sql.syntax.definitions import CreateTableAs
from splicepy.sql.syntax.queries import Query, Select, SelectItem
from splicepy.sql.syntax.routines import Call
from splicepy.sql.tokens import tokenize
from splicepy.values.types import (
    ENUM_ARRAY_OFFSET,
    TEXT,
    UNKNOWN,
    SqlType,
    array_of,
    type_by_oid,
)

if TYPE_CHECKING:
    from splicepy.session.session import Session

MOST_PARAMETERS = 65_535


class Description(Struct):
    types: list[SqlType]
    columns: Columns | None  # Of a query, a change or a CALL. Other commands' are not found here.
    # What it holds for:
    catalog: Catalog
    plan_key: str


def describe(session: Session, request: Request, declared: Sequence[SqlType]) -> Description:
    """Parameters that are declared UNKNOWN, or not at all, get the type of their context."""
    host, node = session.host, request.node()
    catalog = host.catalog = session.catalog()
    inner = _part_with_parameters(node)
    if inner is None:
        types = [TEXT if each == UNKNOWN else each for each in declared]
        return Description(types, None, catalog, host.plan_key)

    def bind(types: list[SqlType]) -> tuple[dict[int, SqlType], Columns]:
        binding = binding_for(host, catalog, types, Typed(types, [None] * len(types)))
        binding.only_describes = True
        with deep_recursion():
            columns = _heading(inner, binding)
        host.gate.check_names(binding)
        return binding.inferred_types, columns

    used = _parameter_numbers(request.text)
    types = [*declared, *[UNKNOWN] * (max(used, default=0) - len(declared))]
    inferred, columns = bind(types)
    if UNKNOWN in types:
        for index in [index for index, each in enumerate(types) if each == UNKNOWN]:
            if index + 1 not in used:
                message = f"could not determine data type of parameter ${index + 1}"
                raise SqlState.INDETERMINATE_DATATYPE.error(message)
            types[index] = inferred.get(index, TEXT)
        _, columns = bind(types)
    gives_rows = inner is node and (isinstance(node, Query) or bool(columns.names))
    return Description(types, columns if gives_rows else None, catalog, host.plan_key)


def type_with_oid(catalog: Catalog, oid: int) -> SqlType:
    """Zero stands for a type that is to be inferred."""
    if not oid:
        return UNKNOWN
    defined = catalog.objects.get(oid % ENUM_ARRAY_OFFSET)
    if isinstance(defined, EnumType):
        return defined.type if oid == defined.id else array_of(defined.type)
    return type_by_oid(oid)


def _heading(node: Plannable | Call, binding: Binding) -> Columns:
    if isinstance(node, Call):
        from splicepy.session.nested import heading_of_call

        return heading_of_call(node, binding)
    bound = bind_statement(node, binding)
    return heading_of(bound, binding)


def _part_with_parameters(node: Statement) -> Plannable | Call | None:
    if isinstance(node, Explain):
        return _part_with_parameters(node.statement)
    if isinstance(node, DeclareCursor | CreateTableAs):
        return node.query
    if isinstance(node, CreateCohort | RefreshCohort) and node.period:
        return Query(Select(tuple(map(SelectItem, node.period))))
    return node if isinstance(node, Plannable | Call) else None


def _parameter_numbers(text: str) -> set[int]:
    """Those beyond the limit are left for the binder to refuse."""
    tokens = tokenize(text)[0] if "$" in text else []
    spelled = (text[each.position : each.end] for each in tokens if each.kind == "parameter")
    numbers = (int(digits.lstrip("0")[:9] or "0") for digits in spelled)
    return {number for number in numbers if number <= MOST_PARAMETERS}
