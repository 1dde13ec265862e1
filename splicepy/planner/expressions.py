"""Bound expressions: typed, immutable, and equal when they compute the same thing.

A column is a Var, which exactly one plan node defines. A correlated reference is simply a
Var that an enclosing query defines, so expressions move between nodes without renumbering.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import count
from operator import is_
from typing import TYPE_CHECKING, Literal

from msgspec import Struct, field
from msgspec.structs import replace

from splicepy.planner.cached import cached
from splicepy.values.lookup import resolve_operator
from splicepy.values.routines import Function, Volatility
from splicepy.values.types import BOOLEAN, UNKNOWN, SqlType, Value

if TYPE_CHECKING:
    from splicepy.planner.plans import Plan


class Expr(Struct, frozen=True, kw_only=True, dict=True):
    """A node lists its children in `operands`, so that traversals need not know its kind."""

    type: SqlType = BOOLEAN
    operands: tuple[Expr, ...] = ()

    @cached
    def free(self) -> frozenset[Var]:
        """The columns that it reads from outside itself."""
        match self:
            case Var():
                return frozenset((self,))
            case Let(var=var, operands=(value, body)):
                return value.free | (body.free - {var})
            case Subquery(plan=plan):
                return plan.free | (free_in(self.operands) - plan.output_set)
        return free_in(self.operands)

    @cached
    def volatility(self) -> Volatility:
        own = Volatility.IMMUTABLE
        if isinstance(self, Call):
            own = self.function.volatility
        elif isinstance(self, Subquery):
            own = max(Volatility.STABLE, self.plan.volatility)
        return max([own, *(operand.volatility for operand in self.operands)])

    @cached
    def has_subquery(self) -> bool:
        return isinstance(self, Subquery) or any(part.has_subquery for part in self.operands)

    @cached
    def runs_subquery(self) -> bool:
        """Whether it runs one for each row; a subquery that reads no outer column runs once."""
        if isinstance(self, Subquery) and self.plan.free:
            return True
        return self.has_subquery and any(part.runs_subquery for part in self.operands)

    @cached
    def size(self) -> int:
        """How many nodes it has, other than constants."""
        return (not isinstance(self, Const)) + sum(operand.size for operand in self.operands)

    @property
    def is_volatile(self) -> bool:
        return self.volatility >= Volatility.VOLATILE

    def map(self, change: Callable[[Expr], Expr]) -> Expr:
        """This node with `change` applied to each operand; itself if none changed."""
        operands = tuple([change(operand) for operand in self.operands])
        if all(map(is_, operands, self.operands)):
            return self
        return replace(self, operands=operands)

    def walk(self) -> Iterator[Expr]:
        """This node and all below it, but not the plans of subqueries."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending.extend(node.operands)


class Const(Expr, frozen=True):
    value: Value
    spelling: str = ""  # Tells apart values that are equal but print differently.


class Param(Expr, frozen=True):
    """An argument of the statement: a placeholder's value, or a literal lifted from the text."""

    index: int


class Var(Expr, frozen=True, eq=False):
    name: str  # For EXPLAIN and error messages.
    id: int = field(default_factory=count().__next__)


class Call(Expr, frozen=True):
    function: Function


class And(Expr, frozen=True):
    pass


class Or(Expr, frozen=True):
    pass


class Not(Expr, frozen=True):
    pass


class IsNull(Expr, frozen=True):
    pass


class Case(Expr, frozen=True):
    """The operands are a condition and a result for each branch, then the ELSE result."""


class Coalesce(Expr, frozen=True):
    pass


class InList(Expr, frozen=True):
    """Whether the first operand equals one of the others. All compare as one type."""


class Let(Expr, frozen=True):
    """The second operand, with `var` standing for the first, which is computed only once."""

    var: Var


class Subquery(Expr, frozen=True):
    """The one operand is computed on the plan's rows: a scalar's value, or ANY's test."""

    kind: Literal["scalar", "exists", "any"]
    plan: Plan


def constant(value: Value, value_type: SqlType) -> Const:
    spelling = repr(value) if isinstance(value, Decimal | float | tuple) else ""
    return Const(value, spelling, type=value_type)


TRUE = constant(True, BOOLEAN)
FALSE = constant(False, BOOLEAN)


def call(function: Function, *operands: Expr) -> Call:
    return Call(function, type=function.result, operands=operands)


def negate(operand: Expr) -> Expr:
    return operand.operands[0] if isinstance(operand, Not) else Not(operands=(operand,))


def is_null(operand: Expr) -> Expr:
    return IsNull(operands=(operand,))


def all_of(conditions: Sequence[Expr]) -> Expr:
    if len(conditions) > 1:
        return And(operands=tuple(conditions))
    return conditions[0] if conditions else TRUE


def any_of(conditions: Sequence[Expr]) -> Expr:
    if len(conditions) > 1:
        return Or(operands=tuple(conditions))
    return conditions[0] if conditions else FALSE


def conjuncts(condition: Expr) -> tuple[Expr, ...]:
    if isinstance(condition, And):
        return tuple(part for operand in condition.operands for part in conjuncts(operand))
    return () if condition == TRUE else (condition,)


def free_in(expressions: Iterable[Expr]) -> frozenset[Var]:
    return frozenset().union(*[expression.free for expression in expressions])


def in_order(variables: Iterable[Var]) -> tuple[Var, ...]:
    return tuple(sorted(variables, key=lambda var: var.id))


def substitute(expression: Expr, replacements: Mapping[Var, Expr]) -> Expr:
    """Replace free columns, also inside subqueries."""
    if expression.free.isdisjoint(replacements):
        return expression
    if isinstance(expression, Var):
        return replacements[expression]
    if isinstance(expression, Subquery):
        expression = replace(expression, plan=expression.plan.substitute(replacements))
    return expression.map(lambda operand: substitute(operand, replacements))


def reads_argument(expression: Expr) -> bool:
    """Whether this gives an untyped argument its type, which happens before any row is read."""
    return (
        isinstance(expression, Call)
        and len(expression.operands) == 1
        and isinstance(expression.operands[0], Param)
        and expression.operands[0].type == UNKNOWN
        and expression.function.arguments[0] == UNKNOWN
    )


def is_subscripting(function: Function) -> bool:
    """Then the container is always computed, and the subscripts only if it is not NULL."""
    return function.name in ("SUBSCRIPT", "SLICE", "jsonb_subscript")


def can_fail(expression: Expr) -> bool:
    return expression.has_subquery or _calls_what_can_fail(expression)


def _calls_what_can_fail(expression: Expr) -> bool:
    calls = (node for node in expression.walk() if isinstance(node, Call))
    return any(node.function.can_fail and not reads_argument(node) for node in calls)


def in_testing_order(conditions: Iterable[Expr]) -> tuple[Expr, ...]:
    """Harmless conditions first and subqueries last; else as written, as one may guard the next."""
    return tuple(
        sorted(conditions, key=lambda c: 2 if c.runs_subquery else _calls_what_can_fail(c))
    )


_MIRRORED = {"=": "=", "<>": "<>", "<": ">", "<=": ">=", ">": "<", ">=": "<="}


def comparisons(condition: Expr) -> Iterator[tuple[Expr, str, Expr]]:
    """A comparison read both ways round, as (left, operator, right); else nothing."""
    if isinstance(condition, Call) and (operator := condition.function.comparison):
        left, right = condition.operands
        yield left, operator, right
        yield right, _MIRRORED[operator], left


def tests_membership(condition: Expr) -> bool | None:
    """True for `x = ANY (array)` and False for `x <> ALL (array)`, if hashing can answer them."""
    if not isinstance(condition, Call) or condition.function.name not in ("= ANY", "<> ALL"):
        return None
    value, array = condition.function.arguments
    assert array.element is not None
    if not resolve_operator("=", (value, array.element)).comparison:
        return None
    return condition.function.name == "= ANY"


def equated(condition: Expr, inner: frozenset[Var]) -> tuple[Expr, Expr] | None:
    """For `a = b` where a reads only `inner` columns and b reads none of them, (a, b)."""
    for one, operator, other in comparisons(condition):
        separate = one.free and one.free <= inner and other.free.isdisjoint(inner)
        if operator == "=" and separate and not condition.is_volatile:
            return one, other
    return None
