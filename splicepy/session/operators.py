"""Choosing the operators of a logical plan, and the engine for each of its parts."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import Table, storages_of
from splicepy.catalog.statistics import UNKNOWN_TABLE, TableStatistics
from splicepy.extras import has_extra
from splicepy.planner.physical.optimizer import Optimized, Optimizer, row_optimizer
from splicepy.planner.plans import Plan
from splicepy.session.host import SessionHost
from splicepy.txn import View
from splicepy.values.types import Value


def statistics_of(host: SessionHost, catalog: Catalog, table: Table, view: View) -> TableStatistics:
    current = catalog.objects.get(table.id)
    if table.storage_id not in storages_of(current):
        return UNKNOWN_TABLE  # It is a table of the past.
    if isinstance(current, Table) and current.external is not None:
        return host.external.statistics(current)
    return host.statistics.of(current if isinstance(current, Table) else table, view)


class OperatorChooser(Struct, frozen=True):
    host: SessionHost
    catalog: Catalog
    statistics: Callable[[Table], TableStatistics]
    arguments: Sequence[Value] = ()

    def row_cost(self, logical: Plan) -> float:
        return self._for_rows(logical).best(logical).cost

    def choose(self, logical: Plan) -> Optimized:
        settings, rows = self.host.settings, self._for_rows(logical)
        optimized = rows.optimized(logical)
        is_forced, least = settings.engine == "columnar", settings.columnar_cost
        if not is_forced and (settings.engine == "row" or not _costs(optimized, least)):
            return optimized
        if not has_extra("columnar"):
            return optimized
        from splicepy.planner.columnar.choosing import choose_columnar
        from splicepy.planner.columnar.scalars import Bindings

        bindings = Bindings(self.arguments, self.host, {})
        mixed = choose_columnar(rows, logical, bindings, least, is_forced)
        # The row engine may yet have to do it all, so its cost stays the statement's.
        return optimized if mixed is None else replace(mixed, cost=optimized.cost)

    def _for_rows(self, logical: Plan) -> Optimizer:
        host = self.host
        given = self.statistics, self.arguments, host, host.settings.methods, self.catalog
        return row_optimizer(logical, *given, host.manager.address is not None)


def _costs(optimized: Optimized, least: float) -> bool:
    """Whether it or a subquery costs so much: a plan's cost leaves out those that run once."""
    return any(cost >= least for _, cost in optimized.estimates.values())
