"""Build the trees of functions, procedures and triggers."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import lark

from splicepy.errors import DatabaseError, SqlState, unsupported
from splicepy.sql.expressions.calls import read_call
from splicepy.sql.expressions.type_names import read_declared_type, starts_type
from splicepy.sql.reader import PLANNABLE_STARTS, StatementReader
from splicepy.sql.syntax import routines as tree
from splicepy.sql.syntax.commands import Set, SetTransaction
from splicepy.sql.syntax.definitions import RoutineKind, SetSchema, SourceExpression
from splicepy.sql.syntax.queries import FunctionCall, Name, TypeName
from splicepy.sql.utility.builder import Attribute, Keyword, Option, by_name, deferral
from splicepy.sql.utility.changes import Change, Changes
from splicepy.sql.utility.grammar import Grammar, Phrase
from splicepy.sql.utility.settings import SETTING_PHRASES, Settings
from splicepy.sql.utility.signatures import (
    SIGNATURE,
    read_arguments,
    read_routine_name,
    starts_routine_name,
)

_FOR_FUNCTIONS_ONLY = ("volatility", "strict", "leakproof", "cost", "rows", "parallel")


class _Result(NamedTuple):
    type: TypeName | tree.TypeOf | None = None
    is_set: bool = False
    columns: tuple[tree.Argument, ...] = ()


class _Setting(NamedTuple):
    name: str
    values: tuple[str, ...] | None


@cache
def grammar() -> Grammar:
    phrases = SETTING_PHRASES | {
        "SIGNATURE": SIGNATURE,
        "FUNCTION_NAME": Phrase(starts_routine_name, read_routine_name),
        "ARGUMENTS": Phrase(lambda token: token.key == "(", read_arguments),
        "ARGUMENT_TYPE": Phrase(starts_type, read_declared_type),
        "ATOMIC_BODY": Phrase(lambda token: token.key == "begin", _read_atomic_body),
        "CALL_PHRASE": Phrase(
            starts_routine_name, lambda reader: read_call(reader, read_routine_name(reader))
        ),
    }
    return Grammar(("routines", "settings"), _Routines(), phrases)


def _read_atomic_body(reader: StatementReader) -> str:
    reader.expect("begin", "atomic")
    statements = []
    while not reader.take("end"):
        first = reader.token
        if reader.take("return"):
            first = reader.token
            reader.expression()
            statements.append(f"SELECT {reader.text_since(first)}")
        elif reader.key in PLANNABLE_STARTS:
            reader.plannable()
            statements.append(reader.text_since(first))
        elif first.kind == "word":
            raise unsupported(f"{first.key.upper()} inside BEGIN ATOMIC", first.position)
        reader.expect(";")
    return ";\n".join(statements)


def _invalid(message: str) -> DatabaseError:
    return SqlState.INVALID_FUNCTION_DEFINITION.error(message)


def _routine(
    name: Name,
    arguments: tuple[tree.Argument, ...],
    result: _Result,
    options: tuple[Option | _Setting, ...],
    standard_body: str | None,
    *,
    replace: bool,
    procedure: bool,
) -> tree.CreateRoutine:
    given = by_name(option for option in options if isinstance(option, Option))
    if procedure and any(word in given for word in _FOR_FUNCTIONS_ONLY):
        raise _invalid("invalid attribute in procedure definition")
    if result.columns and any(argument.mode in ("out", "inout") for argument in arguments):
        raise SqlState.SYNTAX_ERROR.error(
            "OUT and INOUT arguments aren't allowed in TABLE functions"
        )
    if standard_body is not None:
        if "body" in given:
            raise _invalid("duplicate function body specified")
        if given.setdefault("language", "sql") != "sql":
            raise _invalid("inline SQL function body only valid for language SQL")
        given["body"] = standard_body
    if "language" not in given:
        raise _invalid("no language specified")
    if "body" not in given:
        raise _invalid("no function body specified")
    return tree.CreateRoutine(
        name,
        (*arguments, *result.columns),
        result.type,
        given["language"],
        given["body"],
        result.is_set,
        procedure,
        replace,
        given.get("volatility", "volatile"),
        given.get("strict", False),
        given.get("security_definer", False),
        tuple((each.name, each.values) for each in options if isinstance(each, _Setting)),
        standard_body is not None,
    )


@lark.v_args(inline=True)
class _Routines(Settings, Changes):  # type: ignore[misc]  # `move` stands in for one set_schema.
    def create_function(
        self, replace: bool, name: Name, arguments: Any, result: _Result | None, *rest: Any
    ) -> tree.CreateRoutine:
        options, body = rest
        result = result or _Result()
        return _routine(name, arguments, result, options, body, replace=replace, procedure=False)

    def create_procedure(
        self, replace: bool, name: Name, arguments: Any, options: Any, body: str | None
    ) -> tree.CreateRoutine:
        return _routine(name, arguments, _Result(), options, body, replace=replace, procedure=True)

    def returns(self, result: TypeName | tree.TypeOf) -> _Result:
        return _Result(result)

    def returns_set(self, result: TypeName | tree.TypeOf) -> _Result:
        return _Result(result, is_set=True)

    def returns_table(self, *columns: tree.Argument) -> _Result:
        return _Result(None, True, columns)

    def table_column(self, name: Name, declared: TypeName | tree.TypeOf) -> tree.Argument:
        if name.schema:
            raise SqlState.SYNTAX_ERROR.error(
                "a result column's name cannot be qualified", position=name.position
            )
        return tree.Argument(name.name, declared, "table")

    def quoted_body(self, body: str) -> Option:
        return Option("body", body)

    def returned(self, value: SourceExpression) -> str:
        return f"SELECT {value.text}"

    def language(self, word: Keyword, name: str) -> Option:
        return Option("language", name, word.position)

    def volatility(self, word: Keyword) -> Option:
        return Option("volatility", str(word), word.position)

    def strictness(self, first: Keyword, *_: str) -> Option:
        return Option("strict", first != "called", first.position)

    def security(self, *words: Keyword) -> Option:
        return Option("security_definer", words[-1] == "definer", words[0].position)

    def leakproof(self, first: Keyword, *_: str) -> Option:
        return Option("leakproof", first != "not", first.position)

    def estimate(self, word: Keyword, number: str) -> Option:
        if float(number) <= 0:
            raise SqlState.INVALID_PARAMETER_VALUE.error(f"{word.upper()} must be positive")
        return Option(str(word), number, word.position)

    def parallel(self, word: Keyword, safety: str) -> Option:
        if safety not in ("safe", "restricted", "unsafe"):
            raise SqlState.SYNTAX_ERROR.error(
                'parameter "parallel" must be SAFE, RESTRICTED, or UNSAFE'
            )
        return Option("parallel", safety, word.position)

    def set_from_current(self, name: str) -> _Setting:
        return _Setting(name, None)

    def setting(self, change: Set | SetTransaction | _Setting) -> _Setting:
        if isinstance(change, SetTransaction):
            raise unsupported("SET TRANSACTION as an option of a routine")
        return _Setting(change.name, change.values)

    def refuse_in_routine(self, *parts: object) -> None:
        self.refuse(*parts, prefix="CREATE FUNCTION ... ")

    def refuse_library(self, word: Keyword, *_: object) -> None:
        raise unsupported("a function in a shared library", word.position)

    def move(self, schema: str) -> Change:
        return Change(SetSchema, schema)

    def change_routine(self, kind: RoutineKind, routine: tree.Signature, change: Change) -> object:
        return change.of(kind, routine.name, arguments=routine.arguments)

    def reset_setting(self, name: str | None) -> _Setting:
        return _Setting(name or "", ())

    def alter_routine(
        self, kind: RoutineKind, routine: tree.Signature, options: tuple[Option | _Setting, ...]
    ) -> tree.AlterRoutine:
        given = by_name(option for option in options if isinstance(option, Option))
        return tree.AlterRoutine(
            kind,
            routine.name,
            routine.arguments,
            given.get("volatility"),
            given.get("strict"),
            given.get("security_definer"),
            tuple((each.name, each.values) for each in options if isinstance(each, _Setting)),
            any(word in given for word in _FOR_FUNCTIONS_ONLY),
        )

    def drop_routines(
        self,
        kind: RoutineKind,
        if_exists: bool,
        routines: tuple[tree.Signature, ...],
        cascade: bool,
    ) -> tree.DropRoutines:
        return tree.DropRoutines(kind, routines, if_exists, cascade)

    def call(self, call: FunctionCall) -> tree.Call:
        return tree.Call(call)

    def do(self, *options: Option) -> tree.Do:
        given = by_name(options)
        if "body" not in given:
            raise SqlState.SYNTAX_ERROR.error("no inline code specified")
        return tree.Do(**given)

    def events(self, *events: tuple[Any, ...]) -> dict[str, Any]:
        """As fields of a CreateTrigger, like the results of the next two."""
        verbs = tuple(str(event[0]) for event in events)
        if len(set(verbs)) < len(verbs):
            raise SqlState.SYNTAX_ERROR.error("duplicate trigger events specified")
        return {"events": verbs, "columns": next((each[2] for each in events if each[1:]), ())}

    def transitions(self, *transitions: tuple[Any, ...]) -> dict[str, Any]:
        tables = {}
        for age, form, *_, name in transitions:
            if form == "row":
                raise unsupported("ROW variable naming in the REFERENCING clause", form.position)
            if f"{age}_table" in tables:
                raise SqlState.INVALID_OBJECT_DEFINITION.error(
                    f"{age.upper()} TABLE cannot be specified multiple times"
                )
            tables[f"{age}_table"] = name
        return tables

    def action(self, function: Name, *arguments: str | int) -> dict[str, Any]:
        return {"function": function, "arguments": tuple(map(str, arguments))}

    def create_trigger(
        self, replace: bool, name: str, timing: Any, *rest: Any
    ) -> tree.CreateTrigger:
        events, table, transitions, level, when, action = rest
        for_each_row = level.endswith("row")
        fields = events | transitions | action
        return tree.CreateTrigger(
            name, table, timing, for_each_row=for_each_row, when=when, replace=replace, **fields
        )

    def timings(self, *timings: Attribute) -> dict[str, Any]:
        deferrable, initially_deferred = deferral(timings)
        return {"deferrable": deferrable, "initially_deferred": initially_deferred}

    def create_constraint_trigger(self, replace: bool, name: str, *rest: Any) -> tree.CreateTrigger:
        if replace:
            raise unsupported("CREATE OR REPLACE CONSTRAINT TRIGGER")
        events, table, _, timings, when, action = rest
        fields = events | timings | action
        return tree.CreateTrigger(
            name, table, "after", for_each_row=True, when=when, constraint=True, **fields
        )

    def refuse_referenced(self, *parts: object) -> None:
        self.refuse(*parts, prefix="CREATE CONSTRAINT TRIGGER ... ")

    def drop_trigger(
        self, if_exists: bool, name: str, table: Name, cascade: bool
    ) -> tree.DropTrigger:
        return tree.DropTrigger(name, table, if_exists, cascade)
