"""Functions and procedures in LANGUAGE sql: statements, of which the last gives the result."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from operator import itemgetter

from splicepy.catalog.objects import Routine, Use
from splicepy.errors import Error, SqlState
from splicepy.executor.runtime.spool import materialize
from splicepy.planner.binder.context import Binding
from splicepy.planner.binder.routine_calls import passed_arguments
from splicepy.planner.binder.statements import bind_statement
from splicepy.planner.user_routines import RoutineCall
from splicepy.procedures.actions import limited
from splicepy.procedures.conversion import can_assign, converted, field_types
from splicepy.procedures.expressions import Expression
from splicepy.procedures.nesting import Embedded, Frame, add_context
from splicepy.procedures.variables import Names, Resolver, Slot
from splicepy.sql.parser import parse
from splicepy.sql.script import split_statements
from splicepy.sql.syntax import queries as syntax
from splicepy.sql.syntax.commands import Plannable, Statement
from splicepy.values.types import RECORD, VOID, Row, SqlType, Value, format_type, record_of


@lru_cache(maxsize=512)
def parse_statements(body: str) -> tuple[Statement, ...]:
    return tuple(parse(text) for _, text in split_statements(body))


class SqlBody:
    def __init__(self, routine: Routine, call: RoutineCall) -> None:
        self._routine, self._result = routine, call.result
        slots: dict[str, Slot] = {}
        inputs = [(p, a) for p, a in enumerate(passed_arguments(routine)) if a.mode != "out"]
        for number, (place, argument) in enumerate(inputs, 1):
            slot = Slot(argument.name or f"${number}", place, call.arguments[place])
            slots[slot.name] = slots[f"${number}"] = slot
        names = Names(slots, routine.name, None, "use_column")
        nodes = list(parse_statements(routine.body))
        self._lone: Expression | None = None
        if nodes and not routine.returns_set and call.result != VOID:
            if call.result.fields is None and (lone := _lone_expression(nodes)) is not None:
                self._lone = Expression(lone, names, takes_first=True)
            nodes[-1] = limited(nodes[-1], 1)
        self._statements = [Embedded(node, names) for node in nodes]

    def check(self, make_binding: Callable[[], Binding], width: int) -> set[Use]:
        """Bind the statements without running them, and return what they name."""
        uses: set[Use] = set()
        row_type = None
        for statement in self._statements:
            row_type = None
            if isinstance(statement.node, Plannable):
                binding = make_binding()
                binding.arguments = [None] * width
                binding.variables = Resolver(statement.names, binding.arguments)
                bound = bind_statement(statement.node, binding)
                uses.update(binding.all_uses())
                if bound.values:
                    types = [value.type for value in bound.values]
                    row_type = record_of(zip(bound.names, types, strict=True))
        if self._result != VOID and (self._result != RECORD or row_type is None):
            _reader(row_type, self._result)
        return uses

    def run(self, frame: Frame) -> Value:
        wanted, host, number = self._result, frame.host, 1
        try:
            if self._lone is not None:
                value, given = self._lone.typed(frame)
                return converted(host, value, _lone_type(given, wanted), wanted)
            outcome = None
            for number, statement in enumerate(self._statements, 1):
                outcome = frame.nesting.run(statement, frame.values, frame.is_volatile)
                if number < len(self._statements) or wanted == VOID:
                    for _ in outcome.rows:
                        pass
            if wanted == VOID:
                return [] if self._routine.returns_set else None
            read, given = _reader(outcome and outcome.row_type, wanted)
            assert outcome is not None
            values = (converted(host, read(row), given, wanted) for row in outcome.rows)
            return materialize(host, values) if self._routine.returns_set else next(values, None)
        except Error as error:
            add_context(error, f'SQL function "{self._routine.name}" statement {number}')
            raise


def _lone_expression(nodes: list[Statement]) -> syntax.Expression | None:
    """The x of a body that is just `SELECT x`."""
    match nodes:
        case [syntax.Query(body=syntax.Select(items=(item,))) as query]:
            is_bare = query == syntax.Query(syntax.Select((item,)))
            if is_bare and not isinstance(item.expression, syntax.Star):
                return item.expression
    return None


@lru_cache(maxsize=1024)
def _lone_type(given: SqlType, wanted: SqlType) -> SqlType:
    return _reader(record_of([("", given)]), wanted)[1]


@lru_cache(maxsize=1024)
def _reader(row_type: SqlType | None, wanted: SqlType) -> tuple[Callable[[Row], Value], SqlType]:
    """What takes the result from a row of the last statement, and the type that it then has."""

    def mismatch(detail: str) -> Error:
        message = f"return type mismatch in function declared to return {format_type(wanted)}"
        return SqlState.INVALID_FUNCTION_DEFINITION.error(message, detail=detail)

    if row_type is None:
        raise mismatch(
            "Function's final statement must be SELECT or INSERT/UPDATE/DELETE RETURNING."
        )
    given, targets = field_types(row_type), field_types(wanted)
    if wanted.fields is None:
        if len(given) != 1:
            raise mismatch("Final statement must return exactly one column.")
        if not can_assign(given[0], wanted):
            raise mismatch(f"Actual return type is {format_type(given[0])}.")
        return itemgetter(0), given[0]
    read: Callable[[Row], Value] = tuple
    if len(given) == 1 and given[0].fields is not None and targets[:1] != given:
        read, row_type, given = itemgetter(0), given[0], field_types(given[0])
    if len(given) != len(targets):
        amount = "many" if len(given) > len(targets) else "few"
        raise mismatch(f"Final statement returns too {amount} columns.")
    for number, (one, other) in enumerate(zip(given, targets, strict=True), 1):
        if not can_assign(one, other):
            raise mismatch(
                f"Final statement returns {format_type(one)}"
                f" instead of {format_type(other)} at column {number}."
            )
    return read, row_type
