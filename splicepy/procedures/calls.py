"""Calling routines and firing triggers, for one session.

Invariant: at most MAX_DEPTH calls are open at once, and the stack has room for that many.
Should bodies that nest deeply use it up sooner, no handler sees that: it may have struck anywhere,
so the client's statement fails.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, TypeVar

from splicepy.catalog.objects import Routine, Table, Trigger, Use, View
from splicepy.errors import Error, SqlState, unsupported
from splicepy.executor.recursion import deep_recursion
from splicepy.executor.run import Host, Transition
from splicepy.planner.binder.context import Binding
from splicepy.planner.binder.routine_calls import passed_arguments
from splicepy.planner.user_routines import VOLATILITIES, RoutineCall
from splicepy.procedures import triggers
from splicepy.procedures.nesting import Frame, Nesting, add_context
from splicepy.procedures.places import nulls
from splicepy.procedures.programs import Program, compile_anonymous, compile_routine
from splicepy.procedures.sql_functions import SqlBody, parse_statements
from splicepy.sql.plpgsql import parse_body
from splicepy.sql.syntax.routines import Do
from splicepy.values.extensions import implementation
from splicepy.values.overloads import POLYMORPHIC_TYPES
from splicepy.values.types import TRIGGER, Row, Value

MAX_DEPTH = 500
_SHALLOW = 4  # So many calls fit within Python's own limit.

T = TypeVar("T")


class Routines:
    def __init__(self, host: Host, nesting: Nesting) -> None:
        self._host, self._nesting = host, nesting
        self._depth = 0
        self.transition: Transition = ((), ())  # Of the innermost trigger.

    def call(self, call: RoutineCall, arguments: Sequence[Value], may_commit: bool = False) -> Any:
        """The result; an iterator over the results if the call gives rows."""
        routine = self._routine(call.routine_id)
        self._nesting.require_execute(routine)
        result: Value
        if routine.strict and any(value is None for value in arguments):
            result = () if routine.returns_set else None
        elif routine.language == "c":
            result = implementation(routine.body)(*arguments)
        else:
            make = partial(_compile, routine, call)
            result = self._invoke(routine, call, make, arguments, may_commit, None)
        if not call.gives_rows:
            return result
        results = result if routine.returns_set else (result,)
        if call.result.fields is None:
            return iter(results)
        return (nulls(call.result) if row is None else row for row in results)

    def run_trigger(
        self,
        trigger: Trigger,
        relation: Table | View,
        event: str,
        old: Row | None,
        new: Row | None,
        transition: Transition,
    ) -> Row | None:
        routine, catalog = self._routine(trigger.function_id), self._host.catalog
        arguments = (new, old, event.upper(), *triggers.fixed_values(trigger, relation, catalog))
        key = relation.id, routine.id, trigger.old_table, trigger.new_table
        make = partial(triggers.compile_trigger, routine, relation, trigger)
        outer, self.transition = self.transition, transition
        self._host.trigger_depth += 1
        try:
            row: Row | None = self._invoke(routine, key, make, arguments, False, relation.id)
        finally:
            self._host.trigger_depth -= 1
            self.transition = outer
        return row

    def trigger_applies(
        self, trigger: Trigger, relation: Table | View, old: Row | None, new: Row | None
    ) -> bool:
        make = partial(triggers.compile_condition, trigger, relation)
        condition = self._kept((Trigger, relation.id, trigger.name), make)
        absent = (None,) * len(relation.columns)
        return bool(condition(self._host, (*(new or absent), *(old or absent)))[0])

    def run_anonymous(self, node: Do, may_commit: bool) -> None:
        if node.language == "sql":
            raise unsupported('inline code in language "sql"')
        if node.language != "plpgsql":
            raise SqlState.UNDEFINED_OBJECT.error(f'language "{node.language}" does not exist')
        with deep_recursion():
            program = self._compiled(partial(compile_anonymous, node.body))
            self._nested(program, (), True, may_commit, None)

    def check_body(self, routine: Routine) -> set[Use]:
        """Find the mistakes that show without running it; return what an SQL body names."""
        types = tuple(argument.type for argument in passed_arguments(routine))
        is_open = routine.result == TRIGGER or not POLYMORPHIC_TYPES.isdisjoint(types)
        call = RoutineCall(routine.id, types, routine.result, VOLATILITIES["volatile"], False)
        try:
            if routine.language == "sql":
                parse_statements(routine.body)
                return set() if is_open else SqlBody(routine, call).check(self._binding, len(types))
            if is_open:
                parse_body(routine.body, routine.name)
            else:
                compile_routine(routine, call, self._binding())
        except Error as error:
            if error.context is None:
                add_context(error, f'body of function "{routine.name}"')
            raise
        return set()

    def _binding(self) -> Binding:
        return Binding(self._host.catalog, self._host)

    def _compiled(self, make: Callable[[Binding], T]) -> T:
        body = make(binding := self._binding())
        self._nesting.check_names(binding)
        return body

    def _routine(self, routine_id: int) -> Routine:
        routine = self._host.catalog.objects.get(routine_id)
        if not isinstance(routine, Routine):
            raise SqlState.UNDEFINED_FUNCTION.error("the function has been dropped")
        return routine

    def _kept(self, key: Hashable, make: Callable[[], T]) -> T:
        derived = self._host.catalog.derived
        known: T | None = derived.get(key)
        if known is None:
            with deep_recursion():
                known = derived[key] = make()
        return known

    def _invoke(
        self,
        routine: Routine,
        key: Hashable,
        make: Callable[[Binding], Program | SqlBody],
        arguments: Sequence[Value],
        may_commit: bool,
        fired_on: int | None,
    ) -> Value:
        def run(may_commit: bool) -> Value:
            body = self._kept((Routine, key, self._nesting.plan_key), lambda: self._compiled(make))
            is_volatile = routine.volatility == "volatile"
            return self._nested(body, arguments, is_volatile, may_commit, fired_on)

        is_plain = not (routine.settings or routine.security_definer)
        if is_plain and self._depth != _SHALLOW:
            return run(may_commit)
        with deep_recursion(), nullcontext() if is_plain else self._nesting.settings_of(routine):
            return run(may_commit and is_plain)

    def _nested(
        self,
        body: Program | SqlBody,
        arguments: Sequence[Value],
        is_volatile: bool,
        may_commit: bool,
        fired_on: int | None,
    ) -> Value:
        host, nesting = self._host, self._nesting
        if self._depth >= MAX_DEPTH:
            raise SqlState.STATEMENT_TOO_COMPLEX.error(
                "stack depth limit exceeded",
                detail=f"Routines and triggers may call one another {MAX_DEPTH} deep.",
            )
        host.control.check()
        entered = nesting.enter(fired_on)
        self._depth += 1
        try:
            return body.run(Frame(host, nesting, list(arguments), is_volatile, may_commit))
        finally:
            self._depth -= 1
            nesting.leave(entered)


def _compile(routine: Routine, call: RoutineCall, binding: Binding) -> Program | SqlBody:
    if routine.language == "sql":
        return SqlBody(routine, call)
    return compile_routine(routine, call, binding)
