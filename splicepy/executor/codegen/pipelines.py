"""The frame in which operators write their code.

An operator opens its loops and then calls `consume`, exactly once, to write what its parent
does with each row; columns are local variables. That call always stands inside a loop, so
`continue` drops the row. An operator that needs its input as an iterator asks for a `stream`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from time import perf_counter
from typing import Any, TypeAlias

from splicepy.catalog.catalog import Catalog
from splicepy.executor.codegen.scalars import Code, ScalarWriter
from splicepy.executor.codegen.source import Source, column, pack, pack_columns
from splicepy.executor.runtime.spool import materialize
from splicepy.executor.runtime.subqueries import RowSet, any_true, only_value
from splicepy.planner.explain import Actuals
from splicepy.planner.expressions import Expr, Subquery, Var, conjuncts, equated, free_in, in_order
from splicepy.planner.plans import Expand, Filter, Join, Plan, Project, With
from splicepy.values.types import Row

Consume: TypeAlias = Callable[[], None]
Needed: TypeAlias = frozenset[Var]
Operator: TypeAlias = Callable[["Pipelines", Any, Needed, Consume], None]


class Pipelines:
    def __init__(
        self,
        catalog: Catalog,
        operators: dict[type[Plan], Operator],
        actuals: dict[Plan, Actuals] | None,
        is_store_remote: bool = False,
    ) -> None:
        self.catalog, self.is_store_remote = catalog, is_store_remote
        self.source = Source()
        self.scalars = ScalarWriter(self.source, self._subquery)
        self.common_tables: dict[Var, str] = {}  # An expression for the rows of each.
        self._operators, self.actuals = operators, actuals

    def produce(self, plan: Plan, needed: Needed, consume: Consume) -> None:
        """Write code that runs `consume` for each row, with the `needed` columns set."""
        operator = self._operators[type(plan)]
        if self.actuals is None:
            operator(self, plan, needed, consume)
            return
        row = pack_columns(in_order(needed & plan.output_set))
        rows = self.source.helper(
            plan.free,
            lambda: operator(self, plan, needed, lambda: self.source.line(f"yield {row}")),
        )
        actuals = self.source.bind(self.actuals.setdefault(plan, Actuals()))
        self.loop(row, self.call(_measured, actuals, rows), consume)

    def produce_for_loop(self, plan: Plan, needed: Needed, consume: Consume) -> None:
        """For a consumer that opens a loop: Python allows only 20 nested ones in one function."""
        needed, innermost = needed & plan.output_set, plan
        while isinstance(innermost, Filter | Project | With):
            innermost = innermost.source
        if isinstance(innermost, Join | Expand):
            row = pack_columns(in_order(needed))
            self.loop(row, self.stream(plan, needed, lambda: row), consume)
        else:
            self.produce(plan, needed, consume)

    def stream(self, plan: Plan, needed: Needed, item: Callable[[], str]) -> str:
        """An expression for an iterator that gives `item` for each row; it reads `needed`."""
        reads = plan.free | (needed - plan.output_set)
        return self.source.helper(
            reads, lambda: self.produce(plan, needed, lambda: self.source.line(f"yield {item()}"))
        )

    def stream_values(self, plan: Plan, values: Iterable[Expr]) -> str:
        nodes = list(values)
        return self.stream(plan, free_in(nodes), lambda: self.scalars.row(nodes))

    def loop(self, target: str, rows: str, consume: Consume) -> None:
        with self.source.block(f"for {target} in {rows}"):
            consume()

    def call(self, function: object, *arguments: str) -> str:
        return f"{self.source.bind(function)}({', '.join(arguments)})"

    def require(self, conditions: Iterable[Expr]) -> None:
        for condition in conditions:
            self.source.line(f"if not {self.scalars.test(condition)}: continue")

    def once(self, text: str, slot: str | None = None) -> str:
        """The expression, computed when first reached and then remembered for the statement."""
        memo, slot = self.source.hoist("{}"), slot or self.source.bind(object())
        return f"({memo}[{slot}] if {slot} in {memo} else {memo}.setdefault({slot}, {text}))"

    def _subquery(self, node: Subquery) -> Code:
        plan = node.plan
        if node.kind == "any" and not plan.free:
            return Code(self._search_once(plan, node.operands[0]))
        rows = self.stream_values(plan, node.operands)
        if node.kind == "exists":
            text = f"(next({rows}, None) is not None)"
        else:
            text = self.call(only_value if node.kind == "scalar" else any_true, rows)
        return Code(text if node.free else self.once(text), nullable=node.kind != "exists")

    def _search_once(self, plan: Plan, test: Expr) -> str:
        """ANY over rows that are the same for every outer row."""
        scalars, parts = self.scalars, conjuncts(test)
        pairs = [pair for part in parts if (pair := equated(part, plan.output_set))]
        if pairs and len(pairs) == len(parts):
            inner, outer = zip(*pairs, strict=True)
            rows = self.stream(
                plan, free_in(inner), lambda: pack(scalars.key(v).text for v in inner)
            )
            wanted = pack(scalars.key(value).text for value in outer)
            return f"{self.once(self.call(RowSet, rows))}.contains({wanted})"
        columns = in_order(test.free & plan.output_set)
        held = self.once(self.call(materialize, "host", self.stream_values(plan, columns)))

        def write_tests() -> None:
            self.source.line("host.control.check()")
            with self.source.block(f"for {pack(map(column, columns))} in {held}"):
                self.source.line(f"yield {scalars.row([test])}")

        return self.call(any_true, self.source.helper(test.free - plan.output_set, write_tests))


def _measured(actuals: Actuals, rows: Iterator[Row]) -> Iterator[Row]:
    actuals.loops += 1
    while True:
        started = perf_counter()
        row = next(rows, None)
        actuals.seconds += perf_counter() - started
        if row is None:
            return
        actuals.rows += 1
        yield row
