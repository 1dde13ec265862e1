"""PL/pgSQL bodies, as `plpgsql.parse_body` returns them.

Names are not resolved: in an embedded tree a variable is a ColumnName (`x`, `new.id`, `label.x`)
or a Parameter. An expression with clauses, such as `count(*) FROM t`, is a ScalarSubquery.
Positions count from the start of the body, and so does each statement's `line`, from 1.
"""

from __future__ import annotations

from typing import Literal, TypeAlias

from msgspec import Struct

from splicepy.sql.syntax.commands import Statement
from splicepy.sql.syntax.queries import Expression, Query, Slice, TypeName
from splicepy.sql.syntax.routines import TypeOf


class Target(Struct, frozen=True):
    """What is assigned to: `x`, `new.id` or `label.row.field`. $1 has the name "$1"."""

    path: tuple[str, ...]
    subscripts: tuple[Expression | Slice, ...] = ()  # Only in an Assign.
    position: int = 0


class Into(Struct, frozen=True):
    targets: tuple[Target, ...]
    strict: bool = False


class Variable(Struct, frozen=True):
    line: int
    name: str
    type: TypeName | TypeOf  # `record` is a TypeName.
    default: Expression | None = None
    constant: bool = False
    not_null: bool = False  # Then there is a default.


class CursorVariable(Struct, frozen=True):
    line: int
    name: str
    arguments: tuple[Variable, ...]
    query: Statement
    scroll: bool | None = None  # None if neither SCROLL nor NO SCROLL was written.


class VariableAlias(Struct, frozen=True):
    line: int
    name: str
    target: Target


Declaration: TypeAlias = Variable | CursorVariable | VariableAlias


class Condition(Struct, frozen=True):
    """A condition's name, such as "unique_violation" or "others" (not checked), or its code."""

    name: str | None = None
    sqlstate: str | None = None


class Handler(Struct, frozen=True):
    conditions: tuple[Condition, ...]
    body: Steps


class Block(Struct, frozen=True):
    line: int
    label: str | None
    declarations: tuple[Declaration, ...]  # No name comes twice.
    body: Steps
    handlers: tuple[Handler, ...] = ()


class Assign(Struct, frozen=True):
    line: int
    target: Target
    value: Expression


class If(Struct, frozen=True):
    line: int
    branches: tuple[tuple[Expression, Steps], ...]
    otherwise: Steps = ()


class CaseStatement(Struct, frozen=True):
    """Without an operand, each branch has one expression: its condition."""

    line: int
    operand: Expression | None
    branches: tuple[tuple[tuple[Expression, ...], Steps], ...]
    otherwise: Steps | None = None  # None without ELSE: no match is then an error.


class Loop(Struct, frozen=True):
    """LOOP, or WHILE if there is a condition."""

    line: int
    label: str | None
    condition: Expression | None
    body: Steps


class ForRange(Struct, frozen=True):
    """Declares its own integer variable."""

    line: int
    label: str | None
    variable: str
    first: Expression
    last: Expression
    step: Expression | None
    reverse: bool
    body: Steps


class DynamicSql(Struct, frozen=True):
    """EXECUTE text USING parameters."""

    text: Expression
    parameters: tuple[Expression, ...] = ()


class ForRows(Struct, frozen=True):
    line: int
    label: str | None
    targets: tuple[Target, ...]
    source: Statement | DynamicSql
    body: Steps


class Open(Struct, frozen=True):
    """A cursor variable that was declared with a query takes `arguments`, any other a `source`."""

    line: int
    cursor: Target
    arguments: tuple[tuple[str | None, Expression], ...] = ()  # Each with its name, if given.
    source: Statement | DynamicSql | None = None
    scroll: bool | None = None


class FetchRow(Struct, frozen=True):
    """FETCH, or with no targets MOVE. Direction and count are as in `commands.Fetch`."""

    line: int
    cursor: Target
    direction: Literal["forward", "backward", "absolute", "relative"]
    count: Expression | None
    targets: tuple[Target, ...]


class Close(Struct, frozen=True):
    line: int
    cursor: Target


class ForCursor(Struct, frozen=True):
    """Declares its own record variable."""

    line: int
    label: str | None
    variable: str
    opening: Open
    body: Steps


class ForEach(Struct, frozen=True):
    line: int
    label: str | None
    targets: tuple[Target, ...]
    array: Expression
    slice: int  # 0 without SLICE.
    body: Steps


class Exit(Struct, frozen=True):
    """EXIT or CONTINUE. The parser has checked that what it leaves encloses it.

    The one exception is an EXIT whose label is the routine's name, which leaves the whole body.
    """

    line: int
    continues: bool
    label: str | None = None
    condition: Expression | None = None


class Return(Struct, frozen=True):
    line: int
    value: Expression | None = None


class ReturnNext(Struct, frozen=True):
    line: int
    value: Expression | None = None


class ReturnQuery(Struct, frozen=True):
    line: int
    source: Statement | DynamicSql


class Raise(Struct, frozen=True):
    """With no condition, message or options, it raises the error being handled again."""

    line: int
    level: Literal["debug", "log", "info", "notice", "warning", "exception"] = "exception"
    condition: Condition | None = None
    # The format, cut at each % and with %% made %: one piece more than there are arguments.
    # Empty if there is no format.
    message: tuple[str, ...] = ()
    arguments: tuple[Expression, ...] = ()
    # By errcode, message, detail, hint, column, constraint, datatype, table or schema.
    options: tuple[tuple[str, Expression], ...] = ()


class Assert(Struct, frozen=True):
    line: int
    condition: Expression
    message: Expression | None = None


class Perform(Struct, frozen=True):
    line: int
    query: Query
    text: str  # As a SELECT, for error contexts.


class RunSql(Struct, frozen=True):
    """Any SQL statement, CALL and DO among them. COMMIT and ROLLBACK are an EndTransaction."""

    line: int
    statement: Statement
    text: str  # With blanks where INTO was, as error contexts show it.
    into: Into | None = None


class RunDynamic(Struct, frozen=True):
    line: int
    source: DynamicSql
    into: Into | None = None


class GetDiagnostics(Struct, frozen=True):
    """Each item is in lower case, such as "row_count", and is one that suits `stacked`."""

    line: int
    stacked: bool
    items: tuple[tuple[Target, str], ...]


Step: TypeAlias = (
    Block
    | Assign
    | If
    | CaseStatement
    | Loop
    | ForRange
    | ForRows
    | ForCursor
    | ForEach
    | Open
    | FetchRow
    | Close
    | Exit
    | Return
    | ReturnNext
    | ReturnQuery
    | Raise
    | Assert
    | Perform
    | RunSql
    | RunDynamic
    | GetDiagnostics
)
Steps: TypeAlias = tuple[Step, ...]  # The statement NULL leaves nothing.


class Body(Struct, frozen=True):
    block: Block
    variable_conflict: Literal["error", "use_variable", "use_column"] = "error"
