"""What the parts of the expression grammar need of one another, since they nest both ways."""

from __future__ import annotations

from abc import ABC, abstractmethod

from splicepy.sql.cursor import Cursor
from splicepy.sql.syntax.queries import Expression, OrderItem, Query


class Reader(Cursor, ABC):
    nesting = 0  # How many expressions are being read, one inside another.

    @abstractmethod
    def expression(self) -> Expression: ...

    @abstractmethod
    def restricted_expression(self) -> Expression:
        """One without AND, NOT, IN and the like, for where such a word ends it."""

    @abstractmethod
    def subquery(self) -> Query:
        """A query in parentheses."""

    @abstractmethod
    def order_by(self) -> tuple[OrderItem, ...]:
        """An ORDER BY clause, which must be next."""

    def expressions(self) -> tuple[Expression, ...]:
        return self.separated(self.expression)
