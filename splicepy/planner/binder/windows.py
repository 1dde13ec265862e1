"""Binding window definitions and calls with OVER, and stacking the nodes that compute them."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from splicepy.errors import SqlState, unsupported
from splicepy.planner.binder.aggregate_calls import bind_filter, find_aggregate
from splicepy.planner.binder.arguments import Bind, bind_arguments, resolve_call
from splicepy.planner.binder.coercion import pass_to, require, settle, try_cast
from splicepy.planner.binder.ordering import require_equality, sort_keys
from splicepy.planner.binder.pending import Windowing
from splicepy.planner.binder.scope import Scope
from splicepy.planner.expressions import Expr, Var, free_in
from splicepy.planner.plans import Frame, FrameEdge, Plan, Window, WindowCall, as_columns
from splicepy.sql.syntax import queries as syntax
from splicepy.values import types as t
from splicepy.values.lookup import choose, is_aggregate
from splicepy.values.routines import ANYCOMPATIBLE, ANYELEMENT, Coercion, Function
from splicepy.values.types import BIGINT, DOUBLE, INTEGER, SqlType, format_type

_NEIGHBOUR = (ANYELEMENT,), (ANYELEMENT, INTEGER), (ANYCOMPATIBLE, INTEGER, ANYCOMPATIBLE)
# Each function's result, where None is the type of its first argument, and its signatures.
WINDOW_FUNCTIONS: dict[str, tuple[SqlType | None, tuple[tuple[SqlType, ...], ...]]] = {
    **dict.fromkeys(("row_number", "rank", "dense_rank"), (BIGINT, ((),))),
    **dict.fromkeys(("percent_rank", "cume_dist"), (DOUBLE, ((),))),
    "ntile": (INTEGER, ((INTEGER,),)),
    **dict.fromkeys(("lag", "lead"), (None, _NEIGHBOUR)),
    **dict.fromkeys(("first_value", "last_value"), (None, ((ANYELEMENT,),))),
    "nth_value": (None, ((ANYELEMENT, INTEGER),)),
}
# The type of a RANGE offset, by the type of the key.
_OFFSET_TYPES = {
    **dict.fromkeys(t.INTEGER_TYPES, BIGINT),
    t.NUMERIC: t.NUMERIC,
    **dict.fromkeys((t.REAL, DOUBLE), DOUBLE),
    **dict.fromkeys((t.DATE, t.TIME, t.TIMESTAMP, t.TIMESTAMPTZ, t.INTERVAL), t.INTERVAL),
}
_misuse = SqlState.WINDOWING_ERROR.error


def is_window_only(node: syntax.FunctionCall) -> bool:
    """Whether the call can only be meant for a window function."""
    return node.name in WINDOW_FUNCTIONS and not (is_aggregate(node.name) and node.arguments)


def define_windows(windows: Sequence[syntax.NamedWindow], scope: Scope, bind: Bind) -> None:
    for each in windows:
        if each.name in scope.pending.named_windows:
            raise _misuse(f'window "{each.name}" is already defined')
        scope.pending.named_windows[each.name] = _definition(each.window, scope, bind)


def bind_window(node: syntax.FunctionCall, scope: Scope, bind: Bind) -> Expr:
    call, result = _call(node, scope, bind)
    read, pending = free_in(call.expressions), scope.pending
    if not read.isdisjoint(pending.windows):
        raise _misuse("window function calls cannot be nested", position=node.position)
    if not read.isdisjoint(scope.expansions):
        message = "window function calls cannot contain set-returning function calls"
        raise SqlState.FEATURE_NOT_SUPPORTED.error(message, position=node.position)
    if scope.clause != "SELECT":
        raise _misuse(f"window functions are not allowed in {scope.clause}", position=node.position)
    if isinstance(node.over, syntax.Window):
        windowing, frame = _definition(node.over, scope, bind)
    else:
        windowing, frame = _named(node.over or "", scope)
    entry = windowing, replace(call, frame=frame or Frame())
    if not any(part.is_volatile for part in call.expressions):
        for var, known in pending.windows.items():
            if known == entry:
                return var
    var = Var(node.name, type=result)
    pending.windows[var] = entry
    return var


def _call(node: syntax.FunctionCall, scope: Scope, bind: Bind) -> tuple[WindowCall, SqlType]:
    name = node.name
    if name not in WINDOW_FUNCTIONS and not is_aggregate(name):
        resolve_call(node, scope, bind)
        raise SqlState.WRONG_OBJECT_TYPE.error(
            f"OVER specified, but {name} is not a window function nor an aggregate function",
            position=node.position,
        )
    if node.within_group:
        raise unsupported(f"OVER for the ordered-set aggregate {name}", node.position)
    arguments = bind_arguments(node, scope, bind)
    if is_window_only(node):
        result, signatures = WINDOW_FUNCTIONS[name]
        candidates = [Function(name, each, BIGINT, int) for each in signatures]
        types = choose(name, tuple(a.type for a in arguments), (), candidates, False).types
        if node.over is None:
            message = f"window function {name} requires an OVER clause"
            raise SqlState.WRONG_OBJECT_TYPE.error(message, position=node.position)
        if node.filter:
            raise unsupported("FILTER for a window function that is no aggregate", node.position)
        call = WindowCall(name, pass_to(scope.binding, arguments, types), None, Frame())
        result = result or types[0]
    else:
        function = find_aggregate(node, arguments)
        passed = pass_to(scope.binding, arguments, function.arguments)
        call = WindowCall(function, passed, bind_filter(node, scope, bind), Frame())
        result = function.result
    if node.distinct or node.order_by:
        words = "DISTINCT" if node.distinct else "aggregate ORDER BY"
        raise unsupported(f"{words} in a window function", node.position)
    return call, result


def _named(name: str, scope: Scope) -> tuple[Windowing, Frame | None]:
    if name not in scope.pending.named_windows:
        raise SqlState.UNDEFINED_OBJECT.error(f'window "{name}" does not exist')
    return scope.pending.named_windows[name]


def _definition(node: syntax.Window, scope: Scope, bind: Bind) -> tuple[Windowing, Frame | None]:
    binding = scope.binding
    partition = tuple(settle(binding, bind(each, scope)) for each in node.partition_by)
    values = [settle(binding, bind(item.expression, scope)) for item in node.order_by]
    if not free_in([*partition, *values]).isdisjoint(scope.pending.windows):
        raise _misuse("window functions are not allowed in window definitions")
    require_equality(partition)
    windowing = Windowing(partition, sort_keys(node.order_by, values))
    if node.base is not None:
        base, frame = _named(node.base, scope)
        if partition:
            raise _misuse(f'cannot override PARTITION BY clause of window "{node.base}"')
        if values and base.order:
            raise _misuse(f'cannot override ORDER BY clause of window "{node.base}"')
        if frame is not None and frame != Frame():
            raise _misuse(f'cannot copy window "{node.base}" because it has a frame clause')
        windowing = Windowing(base.partition, windowing.order or base.order)
    return windowing, _frame(node.frame, windowing, scope, bind) if node.frame else None


def _frame(node: syntax.Frame, windowing: Windowing, scope: Scope, bind: Bind) -> Frame:
    word = node.mode.upper()
    if node.mode == "groups" and not windowing.order:
        raise _misuse("GROUPS mode requires an ORDER BY clause")

    def edge(bound: syntax.FrameBound) -> FrameEdge:
        if bound.kind == "current row":
            return FrameEdge(0)
        offset = None
        if bound.offset is not None:
            with scope.within(f"window {word}"):
                offset = bind(bound.offset, scope)
            if node.mode == "range":
                offset = _range_offset(offset, windowing, scope)
            else:
                offset = require(scope.binding, offset, BIGINT, word)
            if not offset.free.isdisjoint(scope.variables()):
                message = f"argument of {word} must not contain variables"
                raise SqlState.INVALID_COLUMN_REFERENCE.error(message)
        return FrameEdge(-1 if bound.kind.endswith("preceding") else 1, offset)

    return Frame(node.mode, edge(node.start), edge(node.end), node.exclude)


def _range_offset(offset: Expr, windowing: Windowing, scope: Scope) -> Expr:
    construct = "RANGE with offset PRECEDING/FOLLOWING"
    if len(windowing.order) != 1:
        raise _misuse(f"{construct} requires exactly one ORDER BY column")
    key_type = windowing.order[0].value.type.base
    message = f"{construct} is not supported for column type {format_type(key_type)}"
    if key_type not in _OFFSET_TYPES:
        raise SqlState.FEATURE_NOT_SUPPORTED.error(message)
    result = try_cast(scope.binding, offset, _OFFSET_TYPES[key_type], Coercion.IMPLICIT)
    if result is None:
        message += f" and offset type {format_type(offset.type.base)}"
        raise SqlState.FEATURE_NOT_SUPPORTED.error(message)
    return result


def add_windows(plan: Plan, scope: Scope, sorted_by: Sequence[Expr]) -> Plan:
    """One node for each way to divide and order the rows. `sorted_by` is the query's order."""
    by_windowing: dict[Windowing, dict[Var, WindowCall]] = {}
    for var, (windowing, call) in scope.pending.windows.items():
        by_windowing.setdefault(windowing, {})[var] = call
    mentioned = [*sorted_by]
    for windowing in by_windowing:
        mentioned += [*(key.value for key in windowing.order), *windowing.partition]

    # Windows whose keys start alike become neighbours, the longest first, and share one sort.
    # Those that sort as the query does come last.
    def rank(windowing: Windowing) -> list[int]:
        return list(map(mentioned.index, windowing.expressions))

    columns: dict[Expr, Var] = {}
    for windowing in sorted(by_windowing, key=rank, reverse=True):
        new = [value for value in dict.fromkeys(windowing.expressions) if value not in columns]
        plan, made = as_columns(plan, new)
        columns.update(zip(new, made, strict=True))
        calls, keys = by_windowing[windowing], windowing.map(columns.__getitem__)
        plan = Window(plan, keys.partition, keys.order, tuple(calls), tuple(calls.values()))
    return plan
