"""Binding FOR UPDATE and its weaker forms."""

from __future__ import annotations

from collections.abc import Sequence

from splicepy.errors import SqlState, unsupported
from splicepy.planner.binder.scope import Range, Scope
from splicepy.planner.plans import CommonScan, Join, LockRows, LockTarget, Plan, Scan
from splicepy.sql.syntax import queries as syntax
from splicepy.txn import LockMode, LockWait

_MODES = {
    "key share": LockMode.KEY_SHARE,
    "share": LockMode.SHARE,
    "no key update": LockMode.NO_KEY_UPDATE,
    "update": LockMode.UPDATE,
}
_WAITS = {"block": LockWait.BLOCK, "nowait": LockWait.NOWAIT, "skip": LockWait.SKIP}


def refuse_locking(clauses: Sequence[syntax.Locking], construct: str) -> None:
    if clauses:
        message = f"FOR {clauses[0].strength.upper()} is not allowed with {construct}"
        raise SqlState.FEATURE_NOT_SUPPORTED.error(message)


def lock_rows(plan: Plan, clauses: Sequence[syntax.Locking], scope: Scope) -> Plan:
    targets = []
    for clause in clauses:
        words = f"FOR {clause.strength.upper()}"
        for item in [_range(name, scope, words) for name in clause.tables] or scope.names.ranges:
            scan = item.plan
            if isinstance(scan, CommonScan | None) and not clause.tables:
                continue
            if not isinstance(scan, Scan) or scan.as_of is not None:
                raise unsupported(f'{words} of "{item.alias}", which is not a plain table,')
            if scan.table.query is not None:
                message = f'cannot lock rows in materialized view "{scan.table.name}"'
                raise SqlState.WRONG_OBJECT_TYPE.error(message)
            if _is_nullable(scan, plan):
                message = f"{words} cannot be applied to the nullable side of an outer join"
                raise SqlState.FEATURE_NOT_SUPPORTED.error(message)
            key = tuple(scan.columns[scan.column_ids.index(c)] for c in scan.table.key)
            targets.append(
                LockTarget(scan.table, key, _MODES[clause.strength], _WAITS[clause.wait])
            )
    return LockRows(plan, tuple(targets)) if targets else plan


def _range(name: syntax.Name, scope: Scope, words: str) -> Range:
    for item in scope.names.ranges:
        if item.alias == name.name:
            return item
    message = f'relation "{name.name}" in {words} clause not found in FROM clause'
    raise SqlState.UNDEFINED_TABLE.error(message, position=name.position)


def _is_nullable(scan: Scan, plan: Plan) -> bool:
    column = scan.columns[0]
    return any(
        isinstance(node, Join)
        and node.kind != "inner"
        and column in (node if node.kind == "full" else node.right).output_set
        for node in plan.walk()
    )
