"""Apply each condition as early as it is valid, and compute columns as late as possible.

A condition that rejects the NULLs of an outer join makes it an inner join. Projections rise
above joins, so that the tables of a view can be ordered along with those around it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from splicepy.planner.expressions import (
    And,
    Call,
    Const,
    Expr,
    InList,
    IsNull,
    Not,
    Or,
    Param,
    Var,
    comparisons,
    conjuncts,
    substitute,
)
from splicepy.planner.plans import (
    Aggregate,
    Branch,
    Distinct,
    Expand,
    Filter,
    Join,
    JoinKind,
    Plan,
    Project,
    SetOperation,
    Sort,
    Window,
    With,
    filtered,
)

_LARGEST_RESTATED = 500


def push_filters(plan: Plan) -> Plan:
    return push(_push_in_subqueries(plan), [])


def _push_in_subqueries(plan: Plan) -> Plan:
    return plan.map_inputs(_push_in_subqueries).map_subplans(push_filters)


def push(plan: Plan, conditions: list[Expr]) -> Plan:
    """A plan equal to `plan` filtered by the conditions."""
    match plan:
        case Filter():
            return push(plan.source, [*plan.conditions, *conditions])
        case Join():
            return _through_join(plan, conditions)
        case Project() if not any(value.is_volatile for value in plan.values):
            costly = {var for var, value in plan.definitions.items() if value.has_subquery}
            below, above = _split(
                conditions, lambda part: part.free.isdisjoint(costly) and _stays_small(part, plan)
            )
            source = push(plan.source, _restated(below, plan.definitions))
            return filtered(replace(plan, source=source), above)
        case Expand() if not plan.is_volatile:
            below, above = _split(conditions, lambda part: part.free.isdisjoint(plan.columns))
            return filtered(replace(plan, source=push(plan.source, below)), above)
        case Aggregate(keys=keys, seeds=()) | Distinct(keys=keys) | Window(partition=keys) if keys:
            others = plan.output_set.difference(keys)
            below, above = _split(conditions, lambda part: part.free.isdisjoint(others))
            return filtered(replace(plan, source=push(plan.source, below)), above)
        case Sort(keep=()):
            return replace(plan, source=push(plan.source, conditions))
        case With():
            definition = replace(plan.definition, plan=push(plan.definition.plan, []))
            return replace(plan, source=push(plan.source, conditions), definition=definition)
        case SetOperation(operator="union") if not any(
            value.is_volatile or value.has_subquery for value in plan.expressions
        ):
            below, above = _split(conditions, lambda part: not part.has_subquery)
            branches = tuple(_into_branch(branch, plan.columns, below) for branch in plan.branches)
            return filtered(replace(plan, branches=branches), above)
    return filtered(plan.map_inputs(lambda child: push(child, [])), conditions)


def _split(
    conditions: Iterable[Expr], may_move: Callable[[Expr], bool]
) -> tuple[list[Expr], list[Expr]]:
    moving: list[Expr] = []
    staying: list[Expr] = []
    for condition in conditions:
        (moving if not condition.is_volatile and may_move(condition) else staying).append(condition)
    return moving, staying


def _stays_small(condition: Expr, project: Project) -> bool:
    """Columns that each use the one before twice would otherwise double it at every level."""
    return condition.size < _LARGEST_RESTATED or condition.free.isdisjoint(project.columns)


def _restated(conditions: Iterable[Expr], definitions: dict[Var, Expr]) -> list[Expr]:
    return [part for each in conditions for part in conjuncts(substitute(each, definitions))]


def _into_branch(branch: Branch, columns: tuple[Var, ...], conditions: list[Expr]) -> Branch:
    restated = _restated(conditions, dict(zip(columns, branch.values, strict=True)))
    return Branch(push(branch.plan, restated), branch.values)


def _through_join(join: Join, conditions: list[Expr]) -> Plan:
    join = _narrowed(join, conditions)
    left_columns, right_columns = join.left.output_set, join.right.output_set
    kind, own = join.kind, list(join.conditions)
    to_left: list[Expr] = []
    to_right: list[Expr] = []
    if kind == "inner":
        between, conditions = _split(conditions, lambda _: True)
        own += between
    elif kind != "full":
        to_left, conditions = _split(conditions, lambda part: part.free.isdisjoint(right_columns))
    if kind in ("inner", "semi"):
        more, own = _split(own, lambda part: part.free.isdisjoint(right_columns))
        to_left += more
    if kind != "full":
        to_right, own = _split(own, lambda part: part.free.isdisjoint(left_columns))
        to_right += _implied(own, to_left, to_right, right_columns)
    if kind == "inner":
        to_left += _implied(own, to_right, to_left, left_columns)
    joined = Join(kind, push(join.left, to_left), push(join.right, to_right), tuple(own))
    plan = _raise_projections(joined)
    return filtered(plan, conditions)


def _narrowed(join: Join, conditions: list[Expr]) -> Join:
    """The join without the NULL-padded rows that the conditions would drop anyway."""
    if join.kind not in ("left", "full"):
        return join
    needs_right = any(rejects_nulls(part, join.right.output_set) for part in conditions)
    needs_left = join.kind == "left" or any(
        rejects_nulls(part, join.left.output_set) for part in conditions
    )
    if needs_left:
        kind: JoinKind = "inner" if needs_right else "left"
        return replace(join, kind=kind)
    return Join("left", join.right, join.left, join.conditions) if needs_right else join


def rejects_nulls(condition: Expr, columns: frozenset[Var]) -> bool:
    """Whether the condition cannot be true when all of these columns are NULL."""
    match condition:
        case And():
            return any(rejects_nulls(part, columns) for part in condition.operands)
        case Or():
            return all(rejects_nulls(part, columns) for part in condition.operands)
        case Not(operands=(IsNull(operands=(value,)),)):
            return _is_null_with(value, columns)
    return _is_null_with(condition, columns)


def _is_null_with(value: Expr, columns: frozenset[Var]) -> bool:
    if isinstance(value, Not | InList):
        return _is_null_with(value.operands[0], columns)
    if isinstance(value, Call) and value.function.strict:
        return any(_is_null_with(operand, columns) for operand in value.operands)
    return isinstance(value, Var) and value in columns


def _implied(
    joining: list[Expr], known: list[Expr], present: list[Expr], side: frozenset[Var]
) -> list[Expr]:
    """From `a = b` and `a = 5` follows `b = 5`, for the columns b of one side."""
    twins: dict[Var, Expr] = {
        one: other
        for condition in joining
        for one, operator, other in comparisons(condition)
        if operator == "=" and isinstance(one, Var) and isinstance(other, Var) and other in side
    }
    implied = (
        substitute(condition, {column: twins[column]})
        for condition in known
        for column, operator, value in comparisons(condition)
        if operator == "=" and isinstance(column, Var) and column in twins
        if isinstance(value, Const | Param)
    )
    return [condition for condition in implied if condition not in present]


def _raise_projections(join: Join) -> Plan:
    left, right, conditions = join.left, join.right, join.conditions
    if join.kind != "full" and isinstance(left, Project) and _can_rise(left, conditions):
        if right.free.isdisjoint(left.columns):
            restated = tuple(_restated(conditions, left.definitions))
            below = _raise_projections(Join(join.kind, left.source, right, restated))
            return replace(left, source=below)
    elif isinstance(right, Project) and _can_rise(right, conditions):
        # Above a left join, the padded rows must still give NULL.
        stays_null = all(_is_null_with(value, right.source.output_set) for value in right.values)
        if join.kind == "inner" or (join.kind == "left" and stays_null):
            restated = tuple(_restated(conditions, right.definitions))
            below = _raise_projections(Join(join.kind, left, right.source, restated))
            return replace(right, source=below)
    return join


def _can_rise(project: Project, conditions: Iterable[Expr]) -> bool:
    is_plain = not any(value.is_volatile or value.has_subquery for value in project.values)
    return is_plain and all(_stays_small(condition, project) for condition in conditions)
