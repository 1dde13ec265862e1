"""Telling that two expressions of one query say the same, as GROUP BY and ORDER BY must.

Most bind to equal trees. But each subquery has a plan and columns of its own, and so has each
volatile value that is held to be used twice.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from msgspec import Struct
from msgspec.structs import replace

from splicepy.planner.binder.context import Binding
from splicepy.planner.expressions import Expr, Let, Subquery, Var


def computes_same(one: Expr, other: Expr, binding: Binding) -> bool:
    if one.has_subquery or one.is_volatile:
        return _alike(one, other, {}, binding)
    return one == other


def counterpart(value: Expr, among: Iterable[Expr], binding: Binding) -> Expr:
    """The first of them that computes the same; else the value itself."""
    return next((each for each in among if computes_same(each, value, binding)), value)


def _alike(one: Expr, other: Expr, twins: Mapping[Var, Var], binding: Binding) -> bool:
    if isinstance(one, Var):
        return twins.get(one, one) is other
    if isinstance(one, Subquery) and isinstance(other, Subquery):
        texts = [binding.subqueries.get(each.plan) for each in (one, other)]
        if one.kind != other.kind or None in texts or not _same_syntax(*texts):
            return False
        twins = {**twins, **dict(zip(one.plan.outputs, other.plan.outputs, strict=False))}
    elif isinstance(one, Let) and isinstance(other, Let):
        twins = {**twins, one.var: other.var}
    elif replace(one, operands=()) != replace(other, operands=()):
        return False
    pairs = zip(one.operands, other.operands, strict=False)
    fits = len(one.operands) == len(other.operands)
    return fits and all(_alike(left, right, twins, binding) for left, right in pairs)


def _same_syntax(one: object, other: object) -> bool:
    """Whether two trees are equal but for their positions."""
    if isinstance(one, Struct) and type(one) is type(other):
        names = [name for name in one.__struct_fields__ if name != "position"]
        return all(_same_syntax(getattr(one, name), getattr(other, name)) for name in names)
    if isinstance(one, tuple) and isinstance(other, tuple):
        return len(one) == len(other) and all(map(_same_syntax, one, other))
    return one == other
