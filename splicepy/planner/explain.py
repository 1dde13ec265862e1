"""Printing an operator tree, for EXPLAIN."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping

from msgspec import Struct

from splicepy.planner import plans as p
from splicepy.planner.columnar.nodes import Columnar, RightHashJoin
from splicepy.planner.expression_text import ExpressionPrinter
from splicepy.planner.expressions import Expr
from splicepy.planner.fragments import nodes as f
from splicepy.planner.physical.external import ExternalScan
from splicepy.planner.physical.operators import KeyedJoin, MergeJoin, TableAccess
from splicepy.planner.physical.optimizer import Optimized
from splicepy.planner.plans import Plan
from splicepy.values.routines import Environment


class Traffic(Struct):
    """What one fragment did in one place."""

    scanned_bytes: int = 0
    sent_bytes: int = 0


class Actuals(Struct):
    """What one node did while the statement ran."""

    loops: int = 0
    rows: int = 0
    seconds: float = 0.0  # Including its inputs.
    fragments: dict[tuple[str, str], Traffic] = {}  # By fragment, and where it ran.
    notes: dict[str, str] = {}  # From the columnar engine, by label.


def describe_tiers(rows: Mapping[str, int]) -> str:
    """Where a scan of the cache finds its rows."""
    tiers = ("memory", "disk", "store", "files", "patched")
    return ", ".join(f"{tier}={rows[tier]}" for tier in tiers if rows.get(tier)) or "store"


class Explainer:
    def __init__(
        self,
        optimized: Optimized,
        environment: Environment,
        actuals: Mapping[Plan, Actuals] | None = None,
        costs: bool = True,
        timing: bool = True,
        count_regions: Callable[[int], int] = lambda storage_id: 1,
        find_tiers: Callable[[TableAccess], str] = lambda access: "",
        describe_external: Callable[[ExternalScan], dict[str, str]] = lambda scan: {},
    ) -> None:
        self._optimized, self._actuals = optimized, actuals
        self._costs, self._timing, self._count_regions = costs, timing, count_regions
        self._find_tiers, self._describe_external = find_tiers, describe_external
        queries = (node.query for node in optimized.plan.walk() if isinstance(node, Columnar))
        self._columnar = {node for query in queries for node in query.walk()}
        definitions = {
            column: value
            for node in (*optimized.plan.walk(), *self._columnar)
            if isinstance(node, p.Project)
            for column, value in node.definitions.items()
            if not column.name
        }
        for node in optimized.plan.walk():
            if isinstance(node, Columnar):
                definitions.update(zip(node.given, node.values, strict=True))
        self._printer = ExpressionPrinter(environment, definitions)

    def lines(self) -> list[str]:
        return list(self._node(self._optimized.plan, "", ""))

    def _node(self, plan: Plan, margin: str, arrow: str) -> Iterator[str]:
        if isinstance(plan, p.Output | p.Project) and not any(plan.subqueries()):
            yield from self._node(plan.source, margin, arrow)
            return
        title, details = self._describe(plan)
        if isinstance(plan, p.Scan) and isinstance(plan.as_of, p.Pinned):
            details = {"Continuous Aggregate": plan.as_of.note, **details}
        yield f"{margin}{arrow}{title}{self._figures(plan)}"
        margin += " " * (len(arrow) + 2)
        yield from (f"{margin}{label}: {text}" for label, text in details.items() if text)
        is_columnar = isinstance(plan, Columnar) and "Engine" not in self._notes(plan)
        for child in [plan.query] if isinstance(plan, Columnar) and is_columnar else plan.inputs:
            yield from self._node(child, margin, "->  ")
        for subquery in plan.subqueries():
            runs = "for each row" if subquery.plan.free else "once"
            yield f"{margin}SubPlan {self._printer.number(subquery.plan)}, {runs}"
            yield from self._node(subquery.plan, margin + "  ", "->  ")

    def _figures(self, plan: Plan) -> str:
        rows, cost = self._optimized.estimates[plan]
        text = f"  (cost={cost:.0f} rows={rows:.0f})" if self._costs else ""
        if self._actuals is None or plan in self._columnar:
            return text
        actual = self._actuals.get(plan, Actuals())
        if not actual.loops:
            return f"{text} (never executed)"
        time = f"time={actual.seconds * 1000 / actual.loops:.3f} " if self._timing else ""
        return f"{text} (actual {time}rows={actual.rows / actual.loops:.0f} loops={actual.loops})"

    def _describe(self, plan: Plan) -> tuple[str, dict[str, str]]:
        match plan:
            case Columnar():
                return "Columnar", {"Engine": "columnar", **self._notes(plan)}
            case ExternalScan():
                details = self._notes(plan) or self._describe_external(plan)
                return f"{plan.describe()} on {_target(plan)}", details
            case TableAccess() if plan in self._columnar:
                details = {
                    "One-Time Filter": self._all(plan.guards),
                    "Key Cond": self._all(plan.conditions),
                }
                tiers = self._notes(plan) or {"Tier": self._find_tiers(plan)}
                return f"Cached Scan on {_target(plan)}", details | tiers
            case TableAccess():
                conditions, guards = self._all(plan.conditions), self._all(plan.guards)
                details = {"One-Time Filter": guards, "Key Cond": conditions}
                if isinstance(plan, f.RegionScan):
                    details["Regions"] = str(self._count_regions(plan.storage_id))
                return _access_title(plan), details
            case f.Gather():
                return "Gather Fragments", self._traffic(plan, "sent")
            case f.Repartition():
                details = {"Hash Key": self._printer.listed(plan.keys)}
                title = f"Repartition into {plan.partitions}"
                return title, details | self._traffic(plan, "shuffled")
            case f.FirstRows():
                return "Partial Limit", {}
            case p.Join():
                return self._join(plan)
            case p.Filter():
                return "Filter", {"Cond": self._all(plan.conditions)}
            case p.Aggregate():
                title = "Hash Aggregate" if plan.keys else "Aggregate"
                step = {f.PartialAggregate: "Partial ", f.FinalAggregate: "Finalize "}
                title = step.get(type(plan), "") + title
                return title, {"Group Key": self._printer.listed(plan.keys)}
            case p.Distinct():
                title = "Unique" if plan.presorted else "Hash Distinct"
                return title, {"Key": self._printer.listed(plan.keys)}
            case p.Sort():
                keys = ", ".join(map(self._sort_key, plan.keys))
                return "Top-N Sort" if plan.keep else "Sort", {"Sort Key": keys}
            case p.Values():
                return "Result" if len(
                    plan.rows
                ) < 2 else f"Values Scan of {len(plan.rows)} rows", {}
            case p.FunctionScan():
                return f"Function Scan on {self._called(plan.calls)}", {}
            case p.Expand():
                return f"Expand by {self._called(plan.calls)}", {}
            case p.Window():
                return "Window", {
                    "Partition Key": self._printer.listed(plan.partition),
                    "Order Key": ", ".join(map(self._sort_key, plan.order)),
                }
            case p.RecursiveUnion():
                return "Recursive Union" if plan.distinct else "Recursive Union All", {}
            case p.CommonScan(is_previous_round=True):
                return f"WorkTable Scan on {plan.identity.name}", {}
            case p.Limit():
                return "Limit", {"With Ties": self._printer.listed(plan.ties)}
            case p.SystemScan():
                equal = zip(plan.places, map(self._printer.text, plan.keys), strict=True)
                lookup = " AND ".join(f"({plan.columns[n].name} = {value})" for n, value in equal)
                return f"System Scan on {plan.view}", {"Index Cond": lookup}
            case p.SetOperation(operator="union"):
                return "Append", {}
            case p.SetOperation():
                return f"Hash {plan.operator.title()}{' All' if plan.all else ''}", {}
            case p.With() | p.CommonScan():
                return (
                    f"{'With' if isinstance(plan, p.With) else 'CTE Scan on'} {plan.identity.name}",
                    {},
                )
        return plan.describe(), {}

    def _notes(self, plan: Plan) -> dict[str, str]:
        return (self._actuals or {}).get(plan, Actuals()).notes

    def _called(self, calls: Iterable[p.TableCall]) -> str:
        return ", ".join(
            call.function.name if call.function else self._printer.listed(call.arguments)
            for call in calls
        )

    def _traffic(self, plan: Plan, verb: str) -> dict[str, str]:
        actual = (self._actuals or {}).get(plan, Actuals())
        parts = {f"{name} {place}": each for (name, place), each in actual.fragments.items()}
        if parts:
            scanned = sum(each.scanned_bytes for each in parts.values())
            parts["Total"] = Traffic(scanned, sum(each.sent_bytes for each in parts.values()))
        return {
            label: f"scanned={each.scanned_bytes} {verb}={each.sent_bytes} bytes"
            for label, each in parts.items()
        }

    def _join(self, join: p.Join) -> tuple[str, dict[str, str]]:
        kind = "" if join.kind == "inner" else f" {join.kind.title()}"
        details = {"Join Filter": self._all(join.conditions)}
        if not isinstance(join, KeyedJoin):
            seeks = any(
                isinstance(node, TableAccess) and not node.free.isdisjoint(join.left.output_set)
                for node in join.right.walk()
            )
            return f"{'Index Lookup' if seeks else 'Nested Loop'}{kind} Join", details
        method = "Merge" if isinstance(join, MergeJoin) else "Hash"
        kind = f" Right{kind}" if isinstance(join, RightHashJoin) else kind
        pairs = zip(join.left_keys, join.right_keys, strict=True)
        keys = " AND ".join(
            f"({self._printer.text(one)} = {self._printer.text(other)})" for one, other in pairs
        )
        return f"{method}{kind} Join", {f"{method} Cond": keys, **details}

    def _sort_key(self, key: p.SortKey) -> str:
        nulls = f" NULLS {'FIRST' if key.nulls_first else 'LAST'}"
        direction = " DESC" if key.descending else ""
        return (
            self._printer.text(key.value) + direction + nulls * (key.nulls_first != key.descending)
        )

    def _all(self, conditions: Iterable[Expr]) -> str:
        return " AND ".join(map(self._printer.text, conditions))


def _target(access: TableAccess) -> str:
    name = access.table.name
    return name if access.alias == name else f"{name} {access.alias}"


def _access_title(access: TableAccess) -> str:
    target = _target(access)
    backward = " Backward" if access.reverse else ""
    if access.index:
        only = " Only" if access.covering else ""
        return f"Index{only} Scan{backward} using {access.index.name} on {target}"
    method = (
        "Key Lookup" if access.is_point else "Key Range Scan" if access.conditions else "Seq Scan"
    )
    return f"{method}{backward} on {target}"
