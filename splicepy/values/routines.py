"""What a function, operator, cast or aggregate is, to the planner and the engines."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from datetime import tzinfo
from enum import IntEnum
from typing import Any, Protocol

from msgspec import Struct

from splicepy.values.types import SqlType, Value


class Volatility(IntEnum):
    IMMUTABLE = 0
    STABLE = 1  # Fixed within one statement.
    VOLATILE = 2
    WRITES = 3  # Volatile, and changes the database or the session, as nextval does.


class Coercion(IntEnum):
    """Where a cast may be applied; each context allows the ones before it."""

    IMPLICIT = 0
    ASSIGNMENT = 1
    EXPLICIT = 2


class Environment(Protocol):
    """What functions may ask of the session that runs them."""

    @property
    def time_zone(self) -> tzinfo: ...
    @property
    def date_order(self) -> str:
        """How to read 01/02/03: "MDY", "DMY" or "YMD"."""

    def transaction_time(self) -> int:
        """When the transaction began, as a timestamptz."""

    def statement_time(self) -> int: ...
    def sleep(self, seconds: float) -> None:
        """Wait, unless the statement is cancelled or times out."""

    def setting(self, name: str, missing_ok: bool) -> str | None: ...
    def change_setting(self, name: str, value: str | None, local: bool) -> str: ...
    def current_schema(self) -> str | None: ...
    def sequence_id(self, name: str) -> int: ...
    def next_value(self, sequence_id: int) -> int: ...
    def current_value(self, sequence_id: int | None) -> int:
        """This session's last value from the sequence; with None, from any sequence."""

    def set_value(self, sequence_id: int, value: int, is_called: bool) -> int: ...


class Function(Struct, frozen=True, eq=False):
    """A function, operator or cast on concrete types. Lookups intern these, so `is` compares."""

    name: str
    arguments: tuple[SqlType, ...]  # One for each argument of the call, also when variadic.
    result: SqlType
    call: Callable[..., Value]
    strict: bool = True  # A NULL argument gives NULL, and `call` never sees it.
    returns_null: bool = False  # May give NULL although no argument is NULL.
    can_fail: bool = True  # False promises no error, so it may run on rows that a filter drops.
    volatility: Volatility = Volatility.IMMUTABLE
    needs_environment: bool = False  # `call` takes an Environment first.
    # A Python expression equal to `call`, such as "{0} < {1}", using each argument once.
    inline: str | None = None
    # One of = <> < <= > >=: the result is Python's operator on the arguments' comparison keys,
    # so the planner may hash, merge or seek an index instead of calling it.
    comparison: str | None = None
    # A cast that changes neither the value nor how it compares, as from varchar to text.
    relabels: bool = False


class TableFunction(Struct, frozen=True, eq=False):
    """A function that gives a column of values. A NULL argument gives no rows."""

    name: str
    arguments: tuple[SqlType, ...]
    result: SqlType
    call: Callable[..., Iterator[Value]]
    needs_environment: bool = False


class AggregateFunction(Struct, frozen=True, eq=False):
    """A fold over the rows whose first argument is not NULL. The state starts as `initial`."""

    name: str
    arguments: tuple[SqlType, ...]  # Empty for count(*).
    result: SqlType
    initial: Any  # Immutable, since all groups share it. States can be pickled.
    step: Callable[..., Any]  # (state, *arguments) -> state
    merge: Callable[[Any, Any], Any]  # Joins the states of two consecutive runs of rows.
    finish: Callable[[Any], Value] | None = None  # None: the state is the result.
    # A Python expression equal to `step`: {0} is the state, {1} the argument, both plain names.
    inline: str | None = None
    can_fail: bool = True


ANY = SqlType("any", 2276)  # Only in the arguments of a Template.


class Template(Struct, frozen=True, eq=False):
    """A routine with ANY among its arguments, made concrete for the types of each call."""

    name: str
    arguments: tuple[SqlType, ...]
    instantiate: Callable[[tuple[SqlType, ...]], Function | AggregateFunction]
    variadic: bool = False  # The last argument may repeat.


def infallible(
    name: str,
    arguments: tuple[SqlType, ...],
    result: SqlType,
    call: Callable[..., Value],
    inline: str | None = None,
) -> Function:
    """An immutable function that has a result for all arguments."""
    return Function(name, arguments, result, call, can_fail=False, inline=inline)


def contextual(
    name: str,
    arguments: tuple[SqlType, ...],
    result: SqlType,
    call: Callable[..., Value],
    volatility: Volatility = Volatility.STABLE,
    **properties: bool,
) -> Function:
    """A function whose `call` takes the Environment first."""
    options: dict[str, Any] = {"volatility": volatility, "needs_environment": True, **properties}
    return Function(name, arguments, result, call, **options)


def identity(value: Value) -> Value:
    return value
