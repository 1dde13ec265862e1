"""A continuous aggregate's query, taken apart: its input, its groups, and what follows them.

The table of results has the view's columns, then the keys and the calls that the view does not
show. Its key is the group's, and so may hold NULLs.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from splicepy.aggregates.slots import FLOATS, Finish, Slot, slot_for
from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import Column, ForeignSource, Table, View
from splicepy.errors import DatabaseError, Error, SqlState
from splicepy.executor.recursion import deep_recursion
from splicepy.planner import plans as p
from splicepy.planner.expressions import TRUE, Call, Const, Expr, Var
from splicepy.planner.plans import AggregateCall, Plan
from splicepy.planner.rules.rewrite import SIMPLIFYING_RULES
from splicepy.planner.stored_plans import expand_views, view_query
from splicepy.planner.user_routines import calls_in
from splicepy.values.lookup import resolve_aggregate
from splicepy.values.routines import Function, TableFunction, Volatility
from splicepy.values.types import TIMESTAMPTZ, Row, is_comparable

FORMAT = 1  # Of all that is stored. What another wrote is computed anew.

_LATER = "Leave that to the query that reads the aggregate."
_REFUSED_NODES: dict[type[Plan], tuple[str, str | None]] = {
    p.Sort: ("it has ORDER BY", _LATER),
    p.Limit: ("it has LIMIT or OFFSET", _LATER),
    p.Window: ("it has a window function", _LATER),
    p.Distinct: ("it has SELECT DISTINCT or UNION", _LATER),
    p.Aggregate: ("it groups twice", "Make the inner query a continuous aggregate of its own."),
    p.SystemScan: ("it reads a system view", None),
    p.With: ("it has a WITH query that is recursive, materialized or read twice", None),
}


class Definition(Struct, frozen=True, eq=False):
    view: View
    state_storage: int
    results: Table
    grouping: p.Aggregate  # Its keys are the key of `results`.
    output: p.Output  # Over `grouping`; gives the columns of `results`.
    slots: tuple[Slot, ...]
    finishes: tuple[tuple[int, Finish], ...]  # For each call: its slot's place, and its result.
    lasting_groups: tuple[Row, ...]  # The keys of those that exist without rows.
    parents: dict[int, Definition]  # The aggregates that it reads, by id.
    sources: dict[int, Table]  # All that it reads, by id: of a parent, its results.
    shape: str  # Changes with anything that makes what is stored useless, such as TRUNCATE.

    def ancestry(self) -> Iterator[Definition]:
        """This and all that it rests on, each after those that it reads."""
        for parent in self.parents.values():
            yield from parent.ancestry()
        yield self


def definition_of(catalog: Catalog, view: View) -> Definition:
    """Raises 0A000 if it cannot be maintained, as when a view that it reads has been replaced."""
    if (key := (Definition, view.id)) not in catalog.derived:
        with deep_recursion():
            catalog.derived[key] = _Analysis(catalog, view).definition()
    definition: Definition = catalog.derived[key]
    return definition


def maintained(catalog: Catalog) -> dict[int, Definition]:
    """By id, parents first. The others are still views, and `splicepy.aggregates` says why."""
    if maintained not in catalog.derived:
        found: dict[int, Definition] = {}
        for view in catalog.aggregates:
            with suppress(DatabaseError):
                found |= {each.view.id: each for each in definition_of(catalog, view).ancestry()}
        catalog.derived[maintained] = found
    definitions: dict[int, Definition] = catalog.derived[maintained]
    return definitions


def may_be_avoided(error: Error) -> bool:
    """Whether the plain query might succeed: no cancel, conflict or lost connection caused it.

    Rows that never met may fail together, and a merged file may have been deleted since.
    """
    return (error.sqlstate or "")[:2] not in ("08", "25", "40", "57")


def scan_of_results(scan: p.ViewScan, results: Table, pinned: p.Pinned | None = None) -> p.Scan:
    ids = tuple(range(1, len(scan.columns) + 1))
    return p.Scan(scan.columns, ids, results, results.name, pinned)


class _Analysis:
    def __init__(self, catalog: Catalog, view: View) -> None:
        self._catalog, self._view = catalog, view
        self._parents: dict[int, Definition] = {}
        self._forms = [view.query.form]

    def definition(self) -> Definition:
        view = self._view
        assert view.continuous is not None
        query = view_query(p.ViewScan((), view, self._catalog))
        root = expand_views(p.Output(query.plan, query.values), self._for_view)
        for rule in SIMPLIFYING_RULES:
            root = rule(root)
        assert isinstance(root, p.Output)
        self._check_expressions(root)
        written = self._grouping_under(root.source)
        self._check_input(written.source)
        grouping = _completed(written)
        slots, finishes = self._slots(grouping)
        hidden = [each for each in grouping.outputs if each not in root.values]
        values = (*root.values, *hidden)
        columns = [replace(each, default=None) for each in view.columns]
        columns += [Column(values.index(var) + 1, var.name, var.type) for var in hidden]
        key = tuple(values.index(var) + 1 for var in grouping.keys)
        results = Table(
            *(view.id, view.schema_id, view.name, view.continuous.results_storage),
            *(tuple(columns), len(columns) + 1, key, view.name),
        )
        sources = {n.table.id: n.table for n in grouping.walk() if isinstance(n, p.Scan)}
        storages = [table.storage_id for table in sources.values()]
        shapes = [parent.shape for parent in self._parents.values()]
        shape = sha256(msgspec.json.encode([FORMAT, self._forms, storages, shapes])).hexdigest()
        return Definition(
            view=view,
            state_storage=view.continuous.state_storage,
            results=results,
            grouping=grouping,
            output=p.Output(with_grouping(root.source, grouping), values),
            slots=slots,
            finishes=finishes,
            lasting_groups=_lasting_groups(written),
            parents=self._parents,
            sources=sources,
            shape=shape,
        )

    def _for_view(self, scan: p.ViewScan) -> Plan | None:
        if scan.view.continuous is None:
            self._forms.append(scan.view.query.form)
            return None
        parent = self._parents[scan.view.id] = definition_of(self._catalog, scan.view)
        return scan_of_results(scan, parent.results)

    def _refusal(self, reason: str, hint: str | None = None) -> DatabaseError:
        message = f'cannot maintain continuous aggregate "{self._view.name}": {reason}'
        return SqlState.FEATURE_NOT_SUPPORTED.error(message, hint=hint)

    def _unfit(self, node: Plan) -> DatabaseError:
        other = "it uses a grouped query in a join or a set operation", _LATER
        return self._refusal(*_REFUSED_NODES.get(type(node), other))

    def _check_expressions(self, root: Plan) -> None:
        if any(calls_in(root)):
            raise self._refusal("it calls a function that a user has defined, and could replace")
        for node in root.walk():
            if any(node.subqueries()):
                raise self._refusal("it has a subquery that is not a join", "Write it as a join.")
            parts = (part for each in node.expressions for part in each.walk())
            functions: list[Function | TableFunction]
            functions = [part.function for part in parts if isinstance(part, Call)]
            calls = node.calls if isinstance(node, p.FunctionScan | p.Expand) else ()
            functions += [call.function for call in calls if call.function]
            for function in functions:
                if function.volatility is not Volatility.IMMUTABLE:
                    hint = "Name the time zone, as in time_bucket('1 day', at, 'Europe/Paris')."
                    raise self._refusal(
                        f"{function.name} depends on more than its arguments",
                        hint if TIMESTAMPTZ in function.arguments else None,
                    )

    def _grouping_under(self, node: Plan) -> p.Aggregate:
        if not any(isinstance(each, p.Aggregate) for each in node.walk()):
            raise self._refusal("it has no GROUP BY and no aggregate function")
        while isinstance(node, p.Project | p.Filter):
            node = node.source
        if isinstance(node, p.Expand):
            raise self._refusal("it calls a set-returning function after grouping", _LATER)
        if not isinstance(node, p.Aggregate):
            raise self._unfit(node)
        for key in (*node.keys, *node.carried):
            if not is_comparable(key.type):
                raise self._refusal(f'"{key.name}" is of a type that cannot be grouped by')
        return node

    def _check_input(self, source: Plan) -> None:
        for node in source.walk():
            match node:
                case p.Scan(table=Table(external=ForeignSource(), name=name)):
                    hint = "Keep a table in step with it, and read that."
                    raise self._refusal(f'foreign table "{name}" can change unseen', hint)
                case p.Join(kind="full"):
                    raise self._refusal("it has a FULL JOIN")
                case p.Join(is_lateral=True) if any(
                    isinstance(each, p.Scan) for each in node.right.walk()
                ):
                    raise self._refusal("it reads a table in a LATERAL subquery")
                case p.SetOperation(operator="intersect" | "except"):
                    raise self._refusal(f"it has {node.operator.upper()}")
                case _ if type(node) in _REFUSED_NODES:
                    raise self._unfit(node)

    def _slots(
        self, grouping: p.Aggregate
    ) -> tuple[tuple[Slot, ...], tuple[tuple[int, Finish], ...]]:
        places: dict[Slot, int] = {}
        finishes = []
        for call in grouping.calls:
            if (found := slot_for(call)) is None:
                raise self._refusal(
                    f"{call.function.name} cannot be kept up to date as rows come and go",
                    "These can: count, sum, avg, min, max, bool_and, bool_or, bit_and, bit_or,"
                    " approx_count_distinct, distinct_sketch and sketch_union.",
                )
            finishes.append((places.setdefault(found[0], len(places)), found[1]))
        return tuple(places), tuple(finishes)


def with_grouping(node: Plan, grouping: Plan) -> Plan:
    """The steps that follow the grouping, over another one."""
    if isinstance(node, p.Aggregate):
        return grouping
    return node.map_inputs(lambda child: with_grouping(child, grouping))


def parts_of_average(call: AggregateCall) -> list[AggregateCall]:
    """The sum and the count from which the averages of larger groups can be had, if any can."""
    types = call.function.arguments
    if call.function.name != "avg" or call.distinct or types[0] in FLOATS:
        return []
    return [replace(call, function=resolve_aggregate(name, types)) for name in ("sum", "count")]


def _completed(grouping: p.Aggregate) -> p.Aggregate:
    """With at least one key, with no column that is merely carried, and with parts of averages."""
    distinct = dict.fromkeys((*grouping.keys, *grouping.carried))  # Two names may be one column.
    source, keys = p.as_columns(grouping.source, [*distinct] or [TRUE])
    parts = dict.fromkeys(part for call in grouping.calls for part in parts_of_average(call))
    more = [part for part in parts if part not in grouping.calls]
    columns = [Var(call.function.name, type=call.function.result) for call in more]
    return p.Aggregate(source, keys, (*grouping.columns, *columns), (*grouping.calls, *more))


def _lasting_groups(grouping: p.Aggregate) -> tuple[Row, ...]:
    seeds: tuple[tuple[Expr, ...], ...] = grouping.seeds if grouping.keys else ((TRUE,),)
    return tuple(tuple(each.value for each in seed if isinstance(each, Const)) for seed in seeds)
