"""The PL/pgSQL statements that hold no others: those that run SQL, return or raise."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from itertools import islice
from typing import Any, TypeAlias

from msgspec.structs import replace

from splicepy.catalog.objects import Routine
from splicepy.errors import Error, SqlState, error_class, unsupported
from splicepy.executor.recursion import deep_recursion
from splicepy.planner.binder.routine_calls import OUTPUT_MODES
from splicepy.procedures.conditions import codes_named
from splicepy.procedures.conversion import converted, field_types, require_same_shape
from splicepy.procedures.expressions import BoundCall, Expression, bind_call, bind_with
from splicepy.procedures.nesting import Embedded, Frame, Outcome, add_context
from splicepy.procedures.places import Store, nulls, store_for, store_row
from splicepy.procedures.unit import RETURN, Signal, Step, Unit
from splicepy.procedures.variables import Names, Transitions, numbered, still_hold
from splicepy.sql.parser import parse
from splicepy.sql.script import split_statements
from splicepy.sql.syntax import procedural as tree
from splicepy.sql.syntax import queries as syntax
from splicepy.sql.syntax.commands import EndTransaction, Statement
from splicepy.sql.syntax.routines import Call, Do
from splicepy.values.text import formatter
from splicepy.values.types import BIGINT, BOOLEAN, TEXT, VOID, Row, SqlType, Value, record_of

Source: TypeAlias = Callable[[Frame], Outcome]
_LONGEST_KEPT_TEXT = 4096


def limited(node: Statement, count: int) -> Statement:
    """A query stops once it has the rows that will be read, as its functions' effects show."""
    if isinstance(node, syntax.Query) and node.limit is None:
        return replace(node, limit=syntax.Constant("number", str(count)))
    return node


def source_of(node: Statement | tree.DynamicSql, names: Names, text: str | None = None) -> Source:
    if isinstance(node, tree.DynamicSql):
        return _dynamic(node, names)
    statement = Embedded(node, names)
    return lambda frame: _run(frame, statement, frame.values, text)


def _run(frame: Frame, statement: Embedded, values: list[Value], text: str | None) -> Outcome:
    try:
        return frame.nesting.run(statement, values, frame.is_volatile)
    except Error as error:
        if text is not None:
            add_context(error, f'SQL statement "{text}"')
        raise


def dynamic_statements(
    node: tree.DynamicSql, names: Names
) -> Callable[[Frame], tuple[str, list[Embedded], list[Value]]]:
    """What gives the text after EXECUTE, its statements, and the values after USING."""
    command = Expression(node.text, names, TEXT)
    parameters = [Expression(each, names) for each in node.parameters]

    def read(frame: Frame) -> tuple[str, list[Embedded], list[Value]]:
        text = command.value(frame)
        if text is None:
            raise SqlState.NULL_VALUE_NOT_ALLOWED.error("query string argument of EXECUTE is null")
        given = [each.typed(frame) for each in parameters]
        parsed = _kept_statements if len(text) <= _LONGEST_KEPT_TEXT else _statements
        statements = parsed(text, tuple(kind for _, kind in given), names.transitions)
        return text, statements, [value for value, _ in given]

    return read


def _dynamic(node: tree.DynamicSql, names: Names) -> Source:
    read = dynamic_statements(node, names)

    def run(frame: Frame) -> Outcome:
        text, statements, values = read(frame)
        outcome = Outcome(None, (), None)
        for statement in statements:
            for _ in outcome.rows:
                pass
            outcome = _run(frame, statement, values, text)
        return outcome

    return run


def _statements(text: str, types: tuple[SqlType, ...], transitions: Transitions) -> list[Embedded]:
    names = numbered(types, transitions)
    with deep_recursion():
        return [Embedded(parse(part), names) for _, part in split_statements(text)]


_kept_statements = lru_cache(maxsize=256)(_statements)


def rows_of(outcome: Outcome) -> tuple[SqlType, Iterable[Row]]:
    if outcome.row_type is None:
        message = "cannot open a statement that returns no rows as a cursor"
        raise SqlState.INVALID_CURSOR_DEFINITION.error(message)
    return outcome.row_type, outcome.rows


def run_sql(node: tree.RunSql, names: Names, unit: Unit) -> Step:
    statement, into, found = node.statement, node.into, unit.found.place
    if isinstance(statement, EndTransaction):
        return partial(_end_transaction, statement)
    if isinstance(statement, Do) and into is None:
        return partial(_do, statement)
    if isinstance(statement, Call) and into is None:
        return _call(statement.call, names, node.text)
    if into is not None:
        statement = limited(statement, 1 + into.strict)
    source = source_of(statement, names, node.text)
    store = None if into is None else store_row(names, into.targets)

    def run(frame: Frame) -> None:
        outcome = source(frame)
        if into is not None and store is not None:
            is_change = outcome.row_count is not None
            _read_into(frame, outcome, store, into.strict, into.strict or is_change)
            frame.values[found] = frame.row_count > 0
        elif outcome.row_type is not None:
            raise SqlState.SYNTAX_ERROR.error(
                "query has no destination for result data",
                hint="If you want to discard the results of a SELECT, use PERFORM instead.",
            )
        else:
            frame.row_count = outcome.row_count or 0
            if outcome.row_count is not None:
                frame.values[found] = outcome.row_count > 0

    return run


def _read_into(frame: Frame, outcome: Outcome, store: Store, needed: bool, alone: bool) -> None:
    if outcome.row_type is None:
        raise SqlState.SYNTAX_ERROR.error("INTO used with a command that cannot return data")
    rows = list(islice(outcome.rows, 2))
    if needed and not rows:
        raise SqlState.NO_DATA_FOUND.error("query returned no rows")
    if alone and len(rows) > 1:
        hint = "Make sure the query returns a single row, or use LIMIT 1."
        raise SqlState.TOO_MANY_ROWS.error("query returned more than one row", hint=hint)
    frame.row_count = len(rows[:1])
    store(frame, rows[0] if rows else nulls(outcome.row_type), outcome.row_type)


def run_dynamic(node: tree.RunDynamic, names: Names, unit: Unit) -> Step:
    source, into = source_of(node.source, names), node.into
    store = None if into is None else store_row(names, into.targets)

    def run(frame: Frame) -> None:
        outcome = source(frame)
        rows = iter(outcome.rows)
        first = list(islice(rows, 2))
        count = outcome.row_count or len(first) + sum(1 for _ in rows)
        if into is not None and store is not None:
            _read_into(frame, replace(outcome, rows=first), store, into.strict, into.strict)
        frame.row_count = count

    return run


def perform(node: tree.Perform, names: Names, unit: Unit) -> Step:
    source, found = source_of(node.query, names, node.text), unit.found.place

    def run(frame: Frame) -> None:
        frame.row_count = sum(1 for _ in source(frame).rows)
        frame.values[found] = frame.row_count > 0

    return run


def _do(node: Do, frame: Frame) -> None:
    host: Any = frame.host
    if not frame.is_volatile:
        raise SqlState.FEATURE_NOT_SUPPORTED.error("DO is not allowed in a non-volatile function")
    host.routines.run_anonymous(node, frame.may_commit and not frame.protected)


def _end_transaction(node: EndTransaction, frame: Frame) -> None:
    if not frame.may_commit:
        raise SqlState.INVALID_TRANSACTION_TERMINATION.error("invalid transaction termination")
    if frame.protected:
        action = "commit" if node.commit else "roll back"
        message = f"cannot {action} while a subtransaction is active"
        raise SqlState.INVALID_TRANSACTION_TERMINATION.error(message)
    frame.nesting.end_transaction(node.commit, node.chain)


def _call(node: syntax.FunctionCall, names: Names, text: str) -> Step:
    kept: list[Any] = [None]

    def prepare(frame: Frame) -> tuple[BoundCall, list[Store]]:
        key, known = (frame.host.catalog, frame.nesting.plan_key), kept[0]
        if known is None or known[0] != key or not still_hold(known[1], frame.values):
            binding, resolver = bind_with(frame, names)
            with deep_recursion():
                bound = bind_call(node, binding)
            frame.nesting.check_names(binding)
            routine = binding.catalog.objects[bound.call.routine_id]
            assert isinstance(routine, Routine)
            known = key, resolver.assumed, bound, list(_output_stores(routine, bound, node, names))
            kept[0] = known if binding.reusable else None
        return known[2], known[3]

    def run(frame: Frame) -> None:
        if frame.is_volatile:
            frame.nesting.catch_up()
        bound, stores = prepare(frame)
        host: Any = frame.host
        may_commit = frame.may_commit and not frame.protected
        try:
            row = host.routines.call(bound.call, bound.arguments(host, frame.values), may_commit)
        except Error as error:
            add_context(error, f'SQL statement "{text}"')
            raise
        for store, value, given in zip(
            stores, row or (), field_types(bound.call.result), strict=True
        ):
            store(frame, value, given)

    return run


def _output_stores(
    routine: Routine, bound: BoundCall, node: syntax.FunctionCall, names: Names
) -> Iterator[Store]:
    for argument, source in zip(routine.arguments, bound.sources, strict=False):
        if argument.mode in OUTPUT_MODES:
            match None if source is None else node.arguments[source]:
                case syntax.ColumnName(name=name, qualifier=qualifier):
                    yield store_for(names, tree.Target((*qualifier, name)))
                case syntax.Parameter(number=number):
                    yield store_for(names, tree.Target((f"${number}",)))
                case _:
                    raise SqlState.SYNTAX_ERROR.error(
                        f'procedure parameter "{argument.name}" is an output parameter'
                        " but corresponding argument is not writable"
                    )


def _returned(node: syntax.Expression, names: Names, unit: Unit) -> Callable[[Frame], Value]:
    wanted = unit.result
    if wanted.fields is None:
        return Expression(node, names, wanted).value
    expression = Expression(node, names)
    mismatch = "returned record type does not match expected record type"
    if unit.kind == "trigger":
        mismatch = "returned row structure does not match the structure of the triggering table"

    def row(frame: Frame) -> Value:
        value, given = expression.typed(frame)
        if value is None or given is wanted:
            return value
        if given.fields is None:
            message = "cannot return non-composite value from function returning composite type"
            raise SqlState.DATATYPE_MISMATCH.error(message)
        require_same_shape(given, wanted, mismatch)
        return converted(frame.host, value, given, wanted)

    return row


def return_(node: tree.Return, names: Names, unit: Unit) -> Step:
    where = None
    if unit.returns_set:
        where = "function returning set"
    elif unit.kind == "procedure":
        where = "a procedure"
    elif unit.outputs or unit.result == VOID:
        where = "function with OUT parameters" if unit.outputs else "function returning void"
    if node.value is None:
        if where is None:
            raise SqlState.SYNTAX_ERROR.error('missing expression at or near ";"')
        return lambda frame: RETURN
    if where is not None:
        state = SqlState.SYNTAX_ERROR if where == "a procedure" else SqlState.DATATYPE_MISMATCH
        raise state.error(f"RETURN cannot have a parameter in {where}")
    value = _returned(node.value, names, unit)

    def run(frame: Frame) -> Signal:
        frame.result = value(frame)
        return RETURN

    return run


def _require_set(unit: Unit, statement: str) -> None:
    if not unit.returns_set:
        raise SqlState.DATATYPE_MISMATCH.error(f"cannot use {statement} in a non-SETOF function")


def return_next(node: tree.ReturnNext, names: Names, unit: Unit) -> Step:
    _require_set(unit, "RETURN NEXT")
    if node.value is not None and unit.outputs:
        message = "RETURN NEXT cannot have a parameter in function with OUT parameters"
        raise SqlState.DATATYPE_MISMATCH.error(message)
    if node.value is None and not unit.outputs:
        raise SqlState.SYNTAX_ERROR.error('missing expression at or near ";"')
    value = unit.read_outputs if node.value is None else _returned(node.value, names, unit)
    return lambda frame: frame.output.add(value(frame))


def return_query(node: tree.ReturnQuery, names: Names, unit: Unit) -> Step:
    _require_set(unit, "RETURN QUERY")
    source, is_row = source_of(node.source, names), unit.result.fields is not None
    wanted = unit.result if is_row else record_of([("", unit.result)])

    def run(frame: Frame) -> None:
        given, rows = rows_of(source(frame))
        require_same_shape(given, wanted, "structure of query does not match function result type")
        count = 0
        for row in rows:
            row = converted(frame.host, row, given, wanted)
            frame.output.add(row if is_row else row[0])
            count += 1
        frame.row_count, frame.values[unit.found.place] = count, count > 0

    return run


def _shown(frame: Frame, expression: Expression) -> str | None:
    value, given = expression.typed(frame)
    return None if value is None else formatter(given)(value, frame.host)


def raise_(node: tree.Raise, names: Names, unit: Unit) -> Step:
    if not (node.condition or node.message or node.options):
        return _raise_again
    arguments = [Expression(each, names) for each in node.arguments]
    options = [(name, Expression(each, names)) for name, each in node.options]
    condition = node.condition and (node.condition.name or node.condition.sqlstate)
    if node.condition and node.condition.name:
        codes_named(node.condition.name)

    def run(frame: Frame) -> None:
        fields = {"errcode": condition} if condition else {}
        if node.message:
            shown = ["<NULL>" if (text := _shown(frame, a)) is None else text for a in arguments]
            fields["message"] = "".join(map(str.__add__, node.message, [*shown, ""]))
        for name, expression in options:
            if (text := _shown(frame, expression)) is None:
                raise SqlState.NULL_VALUE_NOT_ALLOWED.error("RAISE statement option cannot be null")
            if name in fields:
                raise SqlState.SYNTAX_ERROR.error(f"RAISE option already specified: {name.upper()}")
            fields[name] = text
        error = _make_error(fields)
        if node.level == "exception":
            raise error
        if "errcode" not in fields:
            error.sqlstate = "01000" if node.level == "warning" else "00000"
        frame.host.report(node.level, error)

    return run


def _make_error(fields: dict[str, str]) -> Error:
    named = fields.get("errcode", SqlState.RAISE_EXCEPTION.value)
    code = named if re.fullmatch("[0-9A-Z]{5}", named) else codes_named(named)[0]
    code = SqlState.RAISE_EXCEPTION.value if code == "00000" else code
    error = error_class(code)(
        fields.get("message", named),
        detail=fields.get("detail"),
        hint=fields.get("hint"),
        table=fields.get("table"),
        column=fields.get("column"),
        constraint=fields.get("constraint"),
    )
    error.sqlstate, error.schema, error.datatype = (
        code,
        fields.get("schema"),
        fields.get("datatype"),
    )
    return error


def _raise_again(frame: Frame) -> None:
    if frame.handled is None:
        message = "RAISE without parameters cannot be used outside an exception handler"
        raise SqlState.STACKED_DIAGNOSTICS_WITHOUT_HANDLER.error(message)
    raise frame.handled[0]


def assert_(node: tree.Assert, names: Names, unit: Unit) -> Step:
    condition = Expression(node.condition, names, BOOLEAN)
    message = node.message and Expression(node.message, names)

    def run(frame: Frame) -> None:
        if not condition.value(frame):
            text = _shown(frame, message) if message else None
            raise SqlState.ASSERT_FAILURE.error("assertion failed" if text is None else text)

    return run


_ERROR_FIELDS = {
    "returned_sqlstate": "sqlstate",
    "message_text": "message",
    "column_name": "column",
    "constraint_name": "constraint",
    "table_name": "table",
    "schema_name": "schema",
    "pg_datatype_name": "datatype",
    "pg_exception_detail": "detail",
    "pg_exception_hint": "hint",
}


def get_diagnostics(node: tree.GetDiagnostics, names: Names, unit: Unit) -> Step:
    items = [(store_for(names, target), item) for target, item in node.items]

    def run(frame: Frame) -> None:
        for store, item in items:
            if item == "row_count":
                store(frame, frame.row_count, BIGINT)
            elif item == "pg_context":
                raise unsupported("GET DIAGNOSTICS with PG_CONTEXT")
            elif frame.handled is None:
                message = "GET STACKED DIAGNOSTICS cannot be used outside an exception handler"
                raise SqlState.STACKED_DIAGNOSTICS_WITHOUT_HANDLER.error(message)
            elif item == "pg_exception_context":
                store(frame, frame.handled[1], TEXT)
            else:
                store(frame, getattr(frame.handled[0], _ERROR_FIELDS[item]) or "", TEXT)

    return run
