"""Statements about functions, procedures and triggers.

Renaming one, moving it, changing its owner and commenting on it are in `definitions`.
"""

from __future__ import annotations

from typing import Literal, TypeAlias

from msgspec import Struct

from splicepy.sql.syntax.definitions import ArgumentTypes, RoutineKind, SourceExpression
from splicepy.sql.syntax.queries import FunctionCall, Name, TypeName


class TypeOf(Struct, frozen=True):
    """`table.column%TYPE`; in PL/pgSQL also `variable%TYPE` and `table%ROWTYPE`."""

    path: tuple[str, ...]
    row: bool = False  # %ROWTYPE
    position: int = 0


class Argument(Struct, frozen=True):
    name: str | None
    type: TypeName | TypeOf
    # The columns of RETURNS TABLE come last, with the mode "table".
    mode: Literal["in", "out", "inout", "variadic", "table"] = "in"
    default: SourceExpression | None = None


class CreateRoutine(Struct, frozen=True):
    """CREATE FUNCTION or PROCEDURE. The body is text, to be stored and parsed when needed.

    Read a PL/pgSQL body with `plpgsql.parse_body`, and an SQL one with `script.split_statements`
    and `parser.parse`. `RETURN x` gives the body `SELECT x`, and BEGIN ATOMIC gives the
    statements inside it; both have been checked for syntax, as a quoted body has not.
    LEAKPROOF, PARALLEL, COST and ROWS are hints, which are checked and dropped.
    """

    name: Name
    arguments: tuple[Argument, ...]
    # None for a procedure, for RETURNS TABLE, and where it is left to the OUT arguments.
    # trigger, void and record are type names like any other.
    returns: TypeName | TypeOf | None
    language: str  # As written, such as "sql" or "plpgsql". Not checked.
    body: str
    returns_set: bool = False  # SETOF or TABLE.
    procedure: bool = False
    replace: bool = False
    volatility: Literal["volatile", "stable", "immutable"] = "volatile"
    strict: bool = False
    security_definer: bool = False
    # Each SET's name and values, as in `commands.Set`. None for FROM CURRENT.
    settings: tuple[tuple[str, tuple[str, ...] | None], ...] = ()
    standard_body: bool = False  # RETURN or BEGIN ATOMIC.


class AlterRoutine(Struct, frozen=True):
    """What is None stays as it is."""

    kind: RoutineKind
    name: Name
    arguments: ArgumentTypes
    volatility: Literal["volatile", "stable", "immutable"] | None
    strict: bool | None
    security_definer: bool | None
    # As in CreateRoutine. No values mean RESET, and with an empty name RESET ALL.
    settings: tuple[tuple[str, tuple[str, ...] | None], ...]
    for_functions_only: bool  # It has an option, perhaps a dropped hint, that procedures lack.


class Signature(Struct, frozen=True):
    name: Name
    arguments: ArgumentTypes = None


class DropRoutines(Struct, frozen=True):
    kind: RoutineKind
    routines: tuple[Signature, ...]
    if_exists: bool = False
    cascade: bool = False


class Call(Struct, frozen=True):
    call: FunctionCall


class Do(Struct, frozen=True):
    body: str
    language: str = "plpgsql"


TriggerEvent: TypeAlias = Literal["insert", "update", "delete", "truncate"]


class CreateTrigger(Struct, frozen=True):
    name: str
    table: Name
    timing: Literal["before", "after", "instead of"]
    events: tuple[TriggerEvent, ...]  # Each at most once.
    function: Name
    arguments: tuple[str, ...] = ()  # As TG_ARGV has them.
    for_each_row: bool = False
    columns: tuple[str, ...] = ()  # UPDATE OF
    when: SourceExpression | None = None
    old_table: str | None = None  # REFERENCING OLD TABLE AS
    new_table: str | None = None
    replace: bool = False
    constraint: bool = False  # CREATE CONSTRAINT TRIGGER, which alone may be deferrable.
    deferrable: bool = False
    initially_deferred: bool = False


class DropTrigger(Struct, frozen=True):
    name: str
    table: Name
    if_exists: bool = False
    cascade: bool = False


RoutineDefinition: TypeAlias = (
    CreateRoutine | AlterRoutine | DropRoutines | CreateTrigger | DropTrigger
)
