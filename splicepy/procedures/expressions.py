"""A body's expressions. One that holds no query becomes plain Python, and is no statement."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import islice

from msgspec import Struct

from splicepy.catalog.catalog import Catalog
from splicepy.errors import SqlState, unsupported
from splicepy.executor.codegen.scalars import ScalarWriter
from splicepy.executor.codegen.source import Source
from splicepy.executor.recursion import deep_recursion
from splicepy.executor.run import Host
from splicepy.planner.binder.coercion import pass_to
from splicepy.planner.binder.context import Binding, Bound
from splicepy.planner.binder.routine_calls import choose_procedure
from splicepy.planner.binder.statements import bind_in_table, bind_statement
from splicepy.planner.expressions import Expr
from splicepy.planner.folding import fold
from splicepy.planner.plans import Project, Values
from splicepy.planner.user_routines import RoutineCall, calls_in_expression
from splicepy.procedures.conversion import converter
from splicepy.procedures.nesting import Embedded, Frame
from splicepy.procedures.variables import Assumed, Names, Resolver, still_hold
from splicepy.sql.syntax import queries as syntax
from splicepy.values.types import Row, SqlType, Value

_MOST_FORMS = 4  # Of one expression: for other catalogs, settings, or types of a record.


def bind_with(frame: Frame, names: Names) -> tuple[Binding, Resolver]:
    binding = Binding(frame.host.catalog, frame.host, (), frame.values)
    binding.variables = resolver = Resolver(names, frame.values)
    return binding, resolver


def query_of(node: syntax.Expression) -> syntax.Query:
    return syntax.Query(syntax.Select((syntax.SelectItem(node),)))


def lone_value(bound: Bound) -> Expr | None:
    """The one value of a query that reads nothing else."""
    plan, (value,) = bound.plan, bound.values
    if isinstance(plan, Project) and plan.columns == (value,):
        (value,), plan = plan.values, plan.source
    reads_nothing = isinstance(plan, Values) and plan.rows == ((),)
    return value if reads_nothing and not (value.has_subquery or value.free) else None


def compile_values(values: Sequence[Expr]) -> Callable[[Host, Sequence[Value]], Row]:
    source = Source()
    source.line(f"return {ScalarWriter(source).row([fold(value) for value in values])}")
    return source.compile("host, arguments")


class _Form(Struct, frozen=True):
    catalog: Catalog
    plan_key: str
    assumed: Assumed
    type: SqlType
    evaluate: Callable[[Frame], Value]


class Expression:
    """With a `target`, the value is converted to that type. With `takes_first`, it is no error
    if the expression gives a set."""

    __slots__ = ("_forms", "_most_rows", "_query", "_target")

    def __init__(
        self,
        node: syntax.Expression,
        names: Names,
        target: SqlType | None = None,
        takes_first: bool = False,
    ) -> None:
        self._query, self._target = Embedded(query_of(node), names), target
        self._most_rows = 1 if takes_first else 2
        self._forms: list[_Form] = []  # Replaced, never changed, since threads share it.

    def value(self, frame: Frame) -> Value:
        return self.form(frame).evaluate(frame)

    def typed(self, frame: Frame) -> tuple[Value, SqlType]:
        form = self.form(frame)
        return form.evaluate(frame), form.type

    def form(self, frame: Frame) -> _Form:
        for form in self._forms:
            if (
                form.catalog is frame.host.catalog
                and form.plan_key == frame.nesting.plan_key
                and (not form.assumed or still_hold(form.assumed, frame.values))
            ):
                return form
        with deep_recursion():
            return self._prepare(frame)

    def _prepare(self, frame: Frame) -> _Form:
        query = self._query
        assert isinstance(query.node, syntax.Query)
        binding, resolver = bind_with(frame, query.names)
        bound = bind_statement(query.node, binding)
        frame.nesting.check_names(binding)
        if len(bound.values) != 1:
            raise SqlState.SYNTAX_ERROR.error(f"query returned {len(bound.values)} columns")
        value, given = lone_value(bound), bound.values[0].type
        evaluate = self._run_query if value is None else _compile(value)
        if self._target is not None and (change := converter(given, self._target)):
            unconverted = evaluate

            def evaluate(frame: Frame) -> Value:
                value = unconverted(frame)
                return None if value is None else change(frame.host, value)

        key, result = frame.nesting.plan_key, self._target or given
        form = _Form(binding.catalog, key, resolver.assumed, result, evaluate)
        if binding.reusable:
            current = [each for each in self._forms if each.catalog is form.catalog]
            self._forms = [form, *current[: _MOST_FORMS - 1]]
        return form

    def _run_query(self, frame: Frame) -> Value:
        outcome = frame.nesting.run(self._query, frame.values, frame.is_volatile)
        rows = list(islice(outcome.rows, self._most_rows))
        if len(rows) > 1:
            raise SqlState.CARDINALITY_VIOLATION.error("query returned more than one row")
        return rows[0][0] if rows else None


def _compile(value: Expr) -> Callable[[Frame], Value]:
    source, value = Source(), fold(value)
    if any(calls_in_expression(value)):
        source.line("if frame.is_volatile: frame.nesting.catch_up()")
    source.line(f"return {ScalarWriter(source).text(value)}")
    return source.compile("frame", "host = frame.host", "arguments = frame.values")


class BoundCall(Struct, frozen=True):
    """A CALL statement."""

    call: RoutineCall
    arguments: Callable[[Host, Sequence[Value]], Row]
    sources: tuple[int | None, ...]  # Where each of the procedure's arguments stands in the CALL.


def bind_call(node: syntax.FunctionCall, binding: Binding) -> BoundCall:
    given = [bind_in_table(each, None, "CALL arguments", binding) for each in node.arguments]
    if any(each.has_subquery for each in given):
        raise SqlState.FEATURE_NOT_SUPPORTED.error("cannot use subquery in CALL argument")
    if node.star or node.distinct or node.order_by or node.filter or node.over:
        raise unsupported("aggregate syntax in CALL", node.position)
    call, arranged, sources = choose_procedure(binding, node, given)
    return BoundCall(call, compile_values(pass_to(binding, arranged, call.arguments)), sources)
