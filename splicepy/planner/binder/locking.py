"""Binding FOR UPDATE and its weaker forms.

Rows are locked as late as possible, so that those which a condition drops stay free: above the
whole query, or beneath the LIMIT of the subquery that reads them.
"""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from splicepy.catalog.objects import kind_of
from splicepy.errors import SqlState, unsupported
from splicepy.planner import plans as p
from splicepy.planner.binder.scope import Range, Scope
from splicepy.planner.plans import LockRows, LockTarget, Plan, Scan
from splicepy.sql.syntax import queries as syntax
from splicepy.txn import LockMode, LockWait

# Where clauses differ about one table, the later entry wins.
_MODES = {
    "key share": LockMode.KEY_SHARE,
    "share": LockMode.SHARE,
    "no key update": LockMode.NO_KEY_UPDATE,
    "update": LockMode.UPDATE,
}
_WAITS = {"block": LockWait.BLOCK, "skip": LockWait.SKIP, "nowait": LockWait.NOWAIT}
_MERGING = {
    p.Aggregate: "GROUP BY or aggregate functions",
    p.Distinct: "DISTINCT clause",
    p.Window: "window functions",
    p.Expand: "set-returning functions in the target list",
    p.SetOperation: "UNION/INTERSECT/EXCEPT",
}


def refuse_locking(clauses: Sequence[syntax.Locking], construct: str) -> None:
    if clauses:
        message = f"FOR {clauses[0].strength.upper()} is not allowed with {construct}"
        raise SqlState.FEATURE_NOT_SUPPORTED.error(message)


def lock_rows(plan: Plan, clauses: Sequence[syntax.Locking], scope: Scope) -> Plan:
    wanted: dict[Plan, list[syntax.Locking]] = {}
    for clause in clauses:
        named = [_range(name, scope, clause) for name in clause.tables]
        for item in named or scope.names.ranges:
            if item.plan is not None:
                wanted.setdefault(item.plan, []).append(clause)
    targets: list[LockTarget] = []

    def visit(node: Plan) -> Plan:
        if node not in wanted:
            return node.map_inputs(visit)
        strength = max((each.strength for each in wanted[node]), key=list(_MODES).index)
        wait = max((each.wait for each in wanted[node]), key=list(_WAITS).index)
        return _gather(node, plan, syntax.Locking(strength, (), wait), targets)

    return _locked(visit(plan), targets) if wanted else plan


def _locked(plan: Plan, targets: Sequence[LockTarget]) -> Plan:
    return LockRows(plan, tuple(targets)) if targets else plan


def _gather(node: Plan, whole: Plan, clause: syntax.Locking, targets: list[LockTarget]) -> Plan:
    """Add the tables beneath the node to `targets`, apart from those that it comes to lock."""
    if type(node) in _MERGING:
        refuse_locking([clause], _MERGING[type(node)])
    match node:
        case Scan(as_of=None):
            targets.append(_target(node, whole, clause))
        case Scan() | p.ViewScan() | p.SystemScan():
            raise unsupported(f"FOR {clause.strength.upper()} of a view, or of the past,")
        case p.Limit():
            own: list[LockTarget] = []
            return replace(node, source=_locked(_gather(node.source, node, clause, own), own))
        case p.With():
            return replace(node, source=_gather(node.source, whole, clause, targets))
    return node.map_inputs(lambda child: _gather(child, whole, clause, targets))


def _target(scan: Scan, whole: Plan, clause: syntax.Locking) -> LockTarget:
    if (kind := kind_of(scan.table)) != "table":
        message = f'cannot lock rows in {kind} "{scan.table.name}"'
        raise SqlState.WRONG_OBJECT_TYPE.error(message)
    if _is_nullable(scan, whole):
        raise SqlState.FEATURE_NOT_SUPPORTED.error(
            f"FOR {clause.strength.upper()} cannot be applied to the nullable side of an outer join"
        )
    key = tuple(scan.columns[scan.column_ids.index(c)] for c in scan.table.key)
    return LockTarget(scan.table, key, _MODES[clause.strength], _WAITS[clause.wait])


def _range(name: syntax.Name, scope: Scope, clause: syntax.Locking) -> Range:
    words = f"FOR {clause.strength.upper()}"
    if name.schema is not None:
        message = f"{words} must specify unqualified relation names"
        raise SqlState.SYNTAX_ERROR.error(message, position=name.position)
    for item in scope.names.ranges:
        if item.alias != name.name:
            continue
        if item.is_join or isinstance(item.plan, p.CommonScan | None):
            message = f"{words} cannot be applied to a join, a function or a WITH query"
            raise SqlState.FEATURE_NOT_SUPPORTED.error(message, position=name.position)
        return item
    message = f'relation "{name.name}" in {words} clause not found in FROM clause'
    raise SqlState.UNDEFINED_TABLE.error(message, position=name.position)


def _is_nullable(scan: Scan, plan: Plan) -> bool:
    column = scan.columns[0]
    return any(
        isinstance(node, p.Join)
        and node.kind != "inner"
        and column in (node if node.kind == "full" else node.right).output_set
        for node in plan.walk()
    )
