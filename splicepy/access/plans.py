"""The privileges that a bound statement takes.

This reads the plan before it is rewritten, so that a table counts even if the optimizer would
drop it. A column counts as read if the text names it or any expression uses it; a change that
the binder did not declare is refused. What a view reads is asked of the view's owner, and a read
of the past takes today's privileges.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TypeAlias

from splicepy.access.authority import Authority, authority_of, denied, owner_of, refusal
from splicepy.catalog.objects import ROW_ID, Schema, Sequence, Table, View
from splicepy.catalog.roles import FIRST_USER
from splicepy.planner.binder.context import Binding, Bound
from splicepy.planner.expressions import Expr, Subquery, Var, free_in
from splicepy.planner.plans import Aggregate, Filter, LockRows, Plan, Scan, Source, ViewScan
from splicepy.planner.stored_plans import view_query

_Checked: TypeAlias = set[tuple[int, int | None]]  # Views, by id and moment.


def check_names(user: Authority, binding: Binding) -> None:
    for object_id, _ in sorted(binding.uses):
        named = user.catalog.objects.get(object_id)
        if named is not None and not isinstance(named, Schema):
            user.require_schema(named.schema_id)


def check_plan(user: Authority, bound: Bound, binding: Binding) -> None:
    check_names(user, binding)
    nodes = _nodes(bound.plan, bound.values)
    targets = {var for write in binding.writes for row in write.rows for var in row}
    checked: _Checked = set()
    _check_writes(user, nodes, binding, checked)
    # The other scans came out of the definition of a view that is being changed.
    by_text = [
        node
        for node in _scans(nodes)
        if targets.isdisjoint(node.columns) and _is_named(node, binding)
    ]
    _check_reads(user, by_text, binding.read | _used(nodes, bound.values), checked)
    for node in nodes:
        if isinstance(node, ViewScan):  # Also a target, whose rows an INSTEAD OF trigger sees.
            _check_view(user, node, checked)
    _check_locks(user, nodes)


def _check_view(user: Authority, scan: ViewScan, checked: _Checked) -> None:
    """Whether the owner of a view may read all that it reads."""
    if (scan.view.id, scan.as_of) in checked:
        return
    checked.add((scan.view.id, scan.as_of))
    current = user.catalog.objects.get(scan.view.id)
    owner = authority_of(user.catalog, owner_of(current) if current else FIRST_USER)
    query = view_query(scan)
    nodes = _nodes(query.plan, query.values)
    _check_reads(owner, _scans(nodes), _used(nodes, query.values), checked)
    _check_locks(owner, nodes)


def fills_identity(user: Authority, sequence: Sequence) -> bool:
    """Whether it is an identity column's, in a table that the user can write, if only by a view."""
    if sequence.owner is None:
        return False
    table = user.catalog.table(sequence.owner[0])
    if not table.column(sequence.owner[1]).identity:
        return False
    ways: list[Table | View] = [table]
    for way in ways:
        if user.has_any_column(way, "insert") or user.has_any_column(way, "update"):
            return True
        views = (item for item in user.catalog.dependents(way.id) if isinstance(item, View))
        ways += [view for view in views if view not in ways]
    return False


def _check_writes(user: Authority, nodes: list[Plan], binding: Binding, checked: _Checked) -> None:
    for write in binding.writes:
        relation, through = write.relation, write.through
        writer = user if through is None else authority_of(user.catalog, owner_of(through))
        if write.privilege == "delete":
            writer.require(relation, "delete")
        else:
            writer.require_columns(relation, write.privilege, write.columns)
        pairs = (pair for row in write.rows for pair in zip(relation.columns, row, strict=False))
        if read := {column.id for column, var in pairs if var in binding.read}:
            writer.require_columns(relation, "select", read)
            if isinstance(relation, View):
                _check_view(user, ViewScan((), relation, user.catalog), checked)
        if through is not None:
            _check_choice(writer, through, write.privilege, checked)
    declared = {write.relation.id for write in binding.writes}
    for node in nodes:
        changed = None if isinstance(node, Source) else getattr(node, "table", None)
        if changed is not None and changed.id not in declared and not user.is_superuser:
            raise denied(changed)


def _check_choice(owner: Authority, view: View, privilege: str, checked: _Checked) -> None:
    """What an updatable view reads to choose its rows: their count would give that away."""
    query = view_query(ViewScan((), view, owner.catalog))
    nodes, line = _nodes(query.plan, query.values), list(_main_line(query.plan))
    used, base = _used(nodes, query.values), line[-1]
    _check_reads(owner, [scan for scan in _scans(nodes) if scan is not base], used, checked)
    conditions = [each for node in line if isinstance(node, Filter) for each in node.conditions]
    if conditions and privilege != "insert":
        _check_reads(owner, _scans([base]), set(free_in(conditions)), checked)


def _check_reads(
    user: Authority,
    scans: Iterable[Scan | ViewScan],
    read: set[Var],
    checked: _Checked,
) -> None:
    for scan in scans:
        relation = _relation(scan)
        ids = scan.column_ids if isinstance(scan, Scan) else [c.id for c in relation.columns]
        pairs = zip(ids, scan.columns, strict=False)
        columns = {column for column, var in pairs if var in read and column != ROW_ID}
        if not user.is_superuser:
            user.require_columns(_today(user, relation), "select", columns)
        if isinstance(scan, ViewScan):
            _check_view(user, scan, checked)


def _check_locks(user: Authority, nodes: list[Plan]) -> None:
    for node in nodes:
        for target in node.targets if isinstance(node, LockRows) else ():
            user.require_columns(target.table, "update", ())


def _today(user: Authority, relation: Table | View) -> Table | View:
    current = user.catalog.objects.get(relation.id)
    if not isinstance(current, Table | View):
        hint = "Only a superuser can read the past of a relation that has been dropped."
        raise refusal(denied(relation).message, hint)
    return current


def _relation(scan: Scan | ViewScan) -> Table | View:
    return scan.table if isinstance(scan, Scan) else scan.view


def _scans(nodes: list[Plan]) -> list[Scan | ViewScan]:
    return [node for node in nodes if isinstance(node, Scan | ViewScan)]


def _is_named(scan: Scan | ViewScan, binding: Binding) -> bool:
    if not any(write.through for write in binding.writes):
        return True
    if isinstance(scan, Scan):
        return scan.columns[0] in binding.origins
    return any(use[0] == scan.view.id for use in binding.uses)


def _nodes(plan: Plan, values: Iterable[Expr]) -> list[Plan]:
    parts = (part for value in values for part in value.walk())
    plans = [plan, *(part.plan for part in parts if isinstance(part, Subquery))]
    return [node for each in plans for node in each.walk()]


def _main_line(plan: Plan) -> Iterator[Plan]:
    yield plan
    for child in plan.inputs:
        yield from _main_line(child)


def _used(nodes: list[Plan], values: Iterable[Expr]) -> set[Var]:
    expressions = list(values)
    for node in nodes:
        if isinstance(node, Aggregate):
            expressions += [each for each in node.expressions if each not in node.carried]
        elif not isinstance(node, LockRows):  # It takes a row's key, but never shows it.
            expressions += node.expressions
    return {part for each in expressions for part in each.walk() if isinstance(part, Var)}
