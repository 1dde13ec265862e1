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
    def trigger_depth(self) -> int: ...
    @property
    def time_zone(self) -> tzinfo: ...
    @property
    def date_order(self) -> str:
        """How to read 01/02/03: "MDY", "DMY" or "YMD"."""

    @property
    def interval_style(self) -> str:
        """How to write an interval: "postgres" or "iso_8601"."""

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
    def inquire(self, function: str, *arguments: Value) -> Value:
        """Answer a function that is about roles and privileges."""

    def introspect(self, function: str, *arguments: Value) -> Value:
        """Answer a function that is about the catalog or the sessions."""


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
    parameters: tuple[str, ...] = ()  # The arguments' names, if calls may use them.
    defaults: tuple[Value, ...] = ()  # The values of the last arguments, if a call omits them.


class TableFunction(Struct, frozen=True, eq=False):
    """A function that gives rows.

    If `result` is a record type, its fields are the columns and `call` yields tuples. Otherwise
    there is one column and `call` yields its values.
    """

    name: str
    arguments: tuple[SqlType, ...]
    result: SqlType
    call: Callable[..., Iterator[Value]]
    needs_environment: bool = False
    strict: bool = True  # A NULL argument gives no rows, and `call` never sees it.
    column: str | None = None  # The name of a single column, if it is not the function's.
    # With a `result` of RECORD: makes the function for the record type of a column definition list.
    with_columns: Callable[[SqlType], TableFunction] | None = None
    parameters: tuple[str, ...] = ()  # The arguments' names, if calls may use them.
    defaults: tuple[Value, ...] = ()  # The values of the last arguments, if a call omits them.
    volatility: Volatility = Volatility.IMMUTABLE


class AggregateFunction(Struct, frozen=True, eq=False):
    """A fold over the rows whose first argument is not NULL. The state starts as `initial`.

    A state that grows starts as None; `step` then makes the group's own list and changes it in
    place. `merge` and `finish` never change a state.

    An ordered-set aggregate's first `direct` arguments are evaluated once for each group. `step`
    gets the others, in the order of WITHIN GROUP, and the result is `finish(state, *direct)`. If
    it is hypothetical, the result is `finish(state, sort_key, *direct)`, where `sort_key` maps a
    tuple of aggregated arguments to what compares as WITHIN GROUP orders them.
    """

    name: str
    arguments: tuple[SqlType, ...]  # Empty for count(*).
    result: SqlType
    initial: Any  # Immutable, since all groups share it. States can be pickled.
    step: Callable[..., Any]  # (state, *arguments) -> state
    merge: Callable[[Any, Any], Any]  # Joins the states of two consecutive runs of rows.
    finish: Callable[..., Value] | None = None  # None: the state is the result.
    # A Python expression equal to `step`: {0} is the state, {1} the argument, both plain names.
    inline: str | None = None
    can_fail: bool = True
    strict: bool = True  # False: `step` also sees the rows whose first argument is NULL.
    needs_environment: bool = False  # `finish` takes an Environment first.
    direct: int | None = None  # None unless this is an ordered-set aggregate.
    hypothetical: bool = False


# These stand only in the arguments of a Template, or of a user's function.
ANY = SqlType("any", 2276)  # Each takes any type, on its own.
# In one call these all stand for exactly one element type.
ANYELEMENT = SqlType("anyelement", 2283)
ANYARRAY = SqlType("anyarray", 2277)
ANYNONARRAY = SqlType("anynonarray", 2776)
ANYENUM = SqlType("anyenum", 3500)
# In one call these are all cast to their common element type.
ANYCOMPATIBLE = SqlType("anycompatible", 5077)
ANYCOMPATIBLEARRAY = SqlType("anycompatiblearray", 5078)
ANYCOMPATIBLENONARRAY = SqlType("anycompatiblenonarray", 5079)


class Template(Struct, frozen=True, eq=False):
    """A routine made concrete for the types of each call.

    Its arguments may be ANY and its kin, or RECORD for any record. `instantiate` gets one concrete
    type for each argument of the call.
    """

    name: str
    arguments: tuple[SqlType, ...]
    instantiate: Callable[[tuple[SqlType, ...]], Function | AggregateFunction | TableFunction]
    variadic: bool = False  # The last argument may repeat: for VARIADIC text[], it is TEXT.
    parameters: tuple[str, ...] = ()  # The arguments' names, if calls may use them.
    defaults: tuple[Value, ...] = ()  # The values of the last arguments, if a call omits them.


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
