"""What may leave the caller, and the bytes that it leaves as.

Invariant: only what is listed here is shipped. A node, a field, an expression or a routine that
this module does not know stays in the caller, where everything can run.
"""

from __future__ import annotations

import io
import pickle
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from msgspec.structs import asdict

from splicepy.errors import Error
from splicepy.planner import expressions as e
from splicepy.planner import plans as p
from splicepy.planner.physical.operators import HashJoin, MergeJoin, NestedLoop, TableAccess
from splicepy.planner.special_functions import SPECIAL_FUNCTIONS, special_function
from splicepy.values.casts import find_cast, modifier_cast
from splicepy.values.lookup import resolve_aggregate, resolve_function, resolve_operator
from splicepy.values.routines import AggregateFunction, Coercion, Function, Volatility
from splicepy.values.text import names_objects
from splicepy.values.types import SqlType

_JOIN = "kind left right conditions"
# The fields whose meaning survives a cut. Any other must be unset, as `as_of` must.
_FIELDS: dict[type, str] = {
    TableAccess: "columns column_ids table alias index covering equal lower upper reverse guards"
    " conditions",
    p.Filter: "source conditions",
    p.Project: "source columns values",
    NestedLoop: _JOIN,
    HashJoin: f"{_JOIN} left_keys right_keys",
    MergeJoin: f"{_JOIN} left_keys right_keys",
    p.Aggregate: "source keys columns calls carried seeds",
    p.AggregateCall: "function arguments filter",
    p.Distinct: "source keys presorted",
    p.Sort: "source keys keep",
    p.Limit: "source take skip",
    p.Output: "source values",
}
_PLAIN = (
    e.Const,
    e.Param,
    e.Var,
    e.And,
    e.Or,
    e.Not,
    e.IsNull,
    e.Case,
    e.Coalesce,
    e.InList,
    e.Let,
)
# Like stable casts and operators, these ask only for the time zone, date order and times.
_STABLE_FUNCTIONS = """
    age concat concat_ws current_date current_timestamp date date_part date_trunc extract format
    localtime localtimestamp make_timestamptz now statement_timestamp to_char to_date to_timestamp
    transaction_timestamp
"""
_DEEPEST_EXPRESSION = 50  # Pickling recurses.

# Each finds a built-in routine from its name, its argument types and the type of the call.
_FINDERS: dict[str, Callable[[str, tuple[SqlType, ...], SqlType], Function | None]] = {
    "special": lambda name, of, _: (
        special_function(name, of) if name in SPECIAL_FUNCTIONS else None
    ),
    "cast": lambda _, of, to: find_cast(of[0], to.base, Coercion.EXPLICIT),
    "operator": lambda name, of, _: resolve_operator(name, of),
    "function": lambda name, of, _: resolve_function(name, of),
    "fit": lambda _, __, to: modifier_cast(to, False),
    "cut": lambda _, __, to: modifier_cast(to, True),
}


def is_known(node: p.Plan | p.AggregateCall) -> bool:
    """Whether it is of a listed kind, and uses only the listed fields."""
    if type(node) not in _FIELDS:
        return False
    known = _FIELDS[type(node)].split()
    unknown = (value for name, value in asdict(node).items() if name not in known)
    return all(value is None or value is False or value == () for value in unknown)


def can_ship(node: p.Plan) -> bool:
    """Whether a worker can do this node's own work; its inputs are not looked at."""
    if not is_known(node) or not all(map(_is_portable, node.expressions)):
        return False
    calls = node.calls if isinstance(node, p.Aggregate) else ()
    return all(is_known(call) and _is_built_in(call.function) for call in calls)


def _is_portable(node: e.Expr, depth: int = 0) -> bool:
    if type(node) is e.Call:
        finder, function = _finder(node), node.function
        if finder is None or function.volatility > Volatility.STABLE:
            return False
        if function.needs_environment and any(map(names_objects, (node.type, *function.arguments))):
            return False
        is_stable = function.volatility is Volatility.STABLE
        if is_stable and finder == "function" and function.name not in _STABLE_FUNCTIONS.split():
            return False
    elif type(node) not in _PLAIN:
        return False
    return depth < _DEEPEST_EXPRESSION and all(_is_portable(o, depth + 1) for o in node.operands)


def _finder(node: e.Call) -> str | None:
    function = node.function
    for tag, find in _FINDERS.items():
        with suppress(Error, IndexError):
            if find(function.name, function.arguments, node.type) is function:
                return tag
    return None


def _is_built_in(function: AggregateFunction) -> bool:
    with suppress(Error):
        found = resolve_aggregate(function.name, function.arguments)
        return found is function and function.direct is None
    return False


def dump(value: object) -> bytes:
    """A pickle of something that holds plans. Routines go by name."""
    buffer = io.BytesIO()
    _Pickler(buffer, pickle.HIGHEST_PROTOCOL).dump(value)
    return buffer.getvalue()


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if type(value) is e.Call:
            function = value.function
            signature = function.name, function.arguments, value.type
            return _load_call, (_finder(value), *signature, value.operands)
        if type(value) is e.Var:
            return _load_var, (value.name, value.type)
        if type(value) is AggregateFunction:
            return resolve_aggregate, (value.name, value.arguments)
        return NotImplemented


def _load_call(
    finder: str,
    name: str,
    arguments: tuple[SqlType, ...],
    result: SqlType,
    operands: tuple[e.Expr, ...],
) -> e.Call:
    function = _FINDERS[finder](name, arguments, result)
    assert function is not None
    return e.Call(function, type=result, operands=operands)


def _load_var(name: str, value_type: SqlType) -> e.Var:
    return e.Var(name, type=value_type)  # With a new id, since ids are unique only in a process.
