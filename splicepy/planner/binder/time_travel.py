"""Binding AS OF SYSTEM TIME, whose moment must be known before the table's name is looked up."""

from __future__ import annotations

from splicepy.errors import SqlState
from splicepy.planner.binder.coercion import require
from splicepy.planner.binder.scalars import bind
from splicepy.planner.binder.scope import Scope
from splicepy.planner.folding import evaluate
from splicepy.sql.syntax import queries as syntax
from splicepy.values.types import TIMESTAMPTZ

UNIX_TO_SQL_EPOCH_MICROSECONDS = 946_684_800_000_000
_CLAUSE = "AS OF SYSTEM TIME"


def bind_moment(node: syntax.Expression, scope: Scope) -> int | None:
    """The moment, in microseconds since 1970; None if it awaits a parameter's value."""
    binding = scope.binding
    binding.reusable = False
    value = require(binding, bind(node, scope.child(clause=_CLAUSE)), TIMESTAMPTZ, _CLAUSE)
    moment = evaluate(value, binding.arguments, binding.session)
    if moment is None or moment.value is None:
        if binding.only_describes:
            return None
        message = f"argument of {_CLAUSE} must be a constant moment, such as now() - interval '1m'"
        raise SqlState.INVALID_PARAMETER_VALUE.error(message)
    return int(moment.value) + UNIX_TO_SQL_EPOCH_MICROSECONDS
