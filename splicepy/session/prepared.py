"""PREPARE, EXECUTE and DEALLOCATE. A prepared statement shares the plans of any equal text."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from splicepy.catalog.catalog import Catalog
from splicepy.errors import Error, SqlState
from splicepy.executor.codegen.scalars import compile_row_function
from splicepy.executor.recursion import deep_recursion
from splicepy.planner.binder.coercion import try_cast
from splicepy.planner.binder.context import Binding
from splicepy.planner.binder.statements import bind_in_table
from splicepy.planner.binder.type_names import resolve_type
from splicepy.planner.expressions import Expr
from splicepy.session.describing import describe
from splicepy.session.named import NamedStatement
from splicepy.session.preparing import Typed, binding_for, types_of
from splicepy.session.results import Columns, Result
from splicepy.session.statement_cache import Request
from splicepy.sql.syntax import commands as syntax
from splicepy.sql.syntax.queries import Expression
from splicepy.values.routines import Coercion
from splicepy.values.types import SqlType, format_type

if TYPE_CHECKING:
    from splicepy.session.session import Session


def run(
    session: Session,
    node: syntax.Prepare | syntax.Execute | syntax.Deallocate,
    parameters: Sequence[object],
) -> Result:
    if isinstance(node, syntax.Execute):
        return _execute(session, node, parameters)
    if isinstance(node, syntax.Prepare):
        return _prepare(session, node)
    return _deallocate(session, node)


def _prepare(session: Session, node: syntax.Prepare) -> Result:
    host = session.host
    binding = Binding(host.refresh_catalog(), host)
    declared = [resolve_type(binding, each).base for each in node.types]
    description = describe(session, Request.within(node.text, node.statement), declared)
    [request] = session.database.statements.read(node.text)
    text, types = host.control.statement, list(description.types)
    session.named.add_statement(
        node.name, NamedStatement(text, request, types, description.columns, from_sql=True)
    )
    return Result("PREPARE")


def _execute(session: Session, node: syntax.Execute, parameters: Sequence[object]) -> Result:
    statement = session.named.statement(node.name)
    values = arguments_for(session, node, parameters)
    if statement.request is None:
        return Result("EXECUTE")
    lender, session.host.lend_variables = session.host.lend_variables, None
    try:
        result = session.run_request(statement.request, values)
    except Error as error:
        error.position = None  # It would be one in another text.
        raise
    finally:
        session.host.lend_variables = lender
    if _shape(result.columns) != _shape(statement.columns):
        raise SqlState.FEATURE_NOT_SUPPORTED.error("cached plan must not change result type")
    return result


def arguments_for(session: Session, node: syntax.Execute, parameters: Sequence[object]) -> Typed:
    host, types = session.host, session.named.statement(node.name).types
    if not types:  # As in PostgreSQL, which then does not look at the arguments.
        return Typed([], [])
    if len(node.arguments) != len(types):
        raise SqlState.SYNTAX_ERROR.error(
            f'wrong number of parameters for prepared statement "{node.name}"',
            detail=f"Expected {len(types)} parameters but got {len(node.arguments)}.",
        )

    def compute(_: object, catalog: Catalog) -> Typed:
        binding = binding_for(host, catalog, types_of(parameters), parameters, inline=True)
        with deep_recursion():
            pairs = enumerate(zip(node.arguments, types, strict=True), 1)
            values = [_argument(binding, number, *pair) for number, pair in pairs]
            host.gate.check_names(binding)
            return Typed(types, compile_row_function((), values)(host, ()))

    return session.in_statement(compute)


def _deallocate(session: Session, node: syntax.Deallocate) -> Result:
    if node.name is None:
        session.named.drop_statements()
        return Result("DEALLOCATE ALL")
    session.named.statement(node.name)
    del session.named.statements[node.name]
    return Result("DEALLOCATE")


def _argument(binding: Binding, number: int, node: Expression, wanted: SqlType) -> Expr:
    value = bind_in_table(node, None, "EXECUTE parameters", binding)
    if value.has_subquery:
        raise SqlState.FEATURE_NOT_SUPPORTED.error("cannot use subquery in EXECUTE parameter")
    converted = try_cast(binding, value, wanted, Coercion.ASSIGNMENT)
    if converted is None:
        raise SqlState.DATATYPE_MISMATCH.error(
            f"parameter ${number} of type {format_type(value.type)}"
            f" cannot be coerced to the expected type {format_type(wanted)}",
            hint="You will need to rewrite or cast the expression.",
        )
    return converted


def _shape(columns: Columns | None) -> object:
    return columns and (columns.names, [each.oid for each in columns.types])
