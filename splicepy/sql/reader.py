"""The reader of one statement, which loads sqlglot only when it meets a query."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from splicepy.sql.expressions.base import Reader
from splicepy.sql.expressions.operators import read_expression
from splicepy.sql.syntax.commands import Plannable
from splicepy.sql.syntax.definitions import CreateTableAs
from splicepy.sql.syntax.queries import Expression, OrderItem, Query

if TYPE_CHECKING:
    from splicepy.sql.queries.conversion import Queries

PLANNABLE_STARTS = frozenset(
    {"select", "values", "table", "with", "(", "insert", "update", "delete", "merge"}
)


class StatementReader(Reader):
    def expression(self) -> Expression:
        return read_expression(self)

    def restricted_expression(self) -> Expression:
        return read_expression(self, restricted=True)

    def subquery(self) -> Query:
        return self.enclosed(self.query)

    def query(self) -> Query:
        return self._queries.query()

    def order_by(self) -> tuple[OrderItem, ...]:
        return self._queries.order_by()

    def plannable(self) -> Plannable:
        return self._queries.plannable()

    def outermost(self) -> Plannable | CreateTableAs:
        return self._queries.outermost()

    @cached_property
    def _queries(self) -> Queries:
        from splicepy.sql.queries.conversion import Queries

        return Queries(self)
