"""SEARCH and CYCLE, which add columns that tell how a recursion reached each row."""

from __future__ import annotations

from collections.abc import Sequence

from splicepy.errors import SqlState
from splicepy.planner.binder.coercion import unify
from splicepy.planner.binder.composites import applied, field_at, make_row
from splicepy.planner.binder.operators import operate
from splicepy.planner.binder.ordering import require_equality
from splicepy.planner.binder.scalars import bind
from splicepy.planner.binder.scope import Scope
from splicepy.planner.expressions import Case, Expr, constant
from splicepy.sql.syntax import queries as syntax
from splicepy.values.types import BIGINT


class Trail:
    """The added columns: SEARCH's order, then CYCLE's mark and path."""

    def __init__(self, table: syntax.CommonTable, columns: Sequence[str], scope: Scope) -> None:
        self._search, self._cycle = search, cycle = table.search, table.cycle
        self._binding, self._columns = scope.binding, columns
        self.names: tuple[str, ...] = (search.order,) if search else ()
        if cycle:
            self.names += cycle.mark, cycle.path
            marks = [bind(cycle.closed, scope), bind(cycle.open, scope)]
            _, (self._closed, self._open) = unify(scope.binding, marks, "CYCLE")
        for word, clause in (("search", search), ("cycle", cycle)):
            self._check(word, clause.columns if clause else ())
        for place, name in enumerate(self.names):
            if name in (*columns, *self.names[:place]):
                message = f'column name "{name}" already used in WITH query column list'
                raise SqlState.SYNTAX_ERROR.error(message)

    def _check(self, word: str, names: Sequence[str]) -> None:
        for place, name in enumerate(names):
            if name not in self._columns:
                message = f'{word} column "{name}" not in WITH query column list'
                raise SqlState.SYNTAX_ERROR.error(message)
            if name in names[:place]:
                message = f'{word} column "{name}" specified more than once'
                raise SqlState.DUPLICATE_COLUMN.error(message)

    def _picked(self, names: Sequence[str], row: Sequence[Expr]) -> list[Expr]:
        return [row[self._columns.index(name)] for name in names]

    def _extended(self, path: Expr | None, step: Sequence[Expr]) -> Expr:
        last = applied(self._binding, "ARRAY", [make_row(self._binding, step)])
        return last if path is None else operate(self._binding, "||", path, last)

    def values(self, row: Sequence[Expr], before: Sequence[Expr] = ()) -> list[Expr]:
        """For a row, given the added columns of the row that led to it, if one did."""
        binding, values = self._binding, []
        if self._search:
            keys = self._picked(self._search.columns, row)
            if self._search.depth_first:
                values.append(self._extended(before[0] if before else None, keys))
            else:
                depth: Expr = constant(0, BIGINT)
                if before:
                    depth = operate(binding, "+", field_at(before[0], 0), constant(1, BIGINT))
                values.append(make_row(binding, [depth, *keys]))
        if self._cycle:
            keys, mark = self._picked(self._cycle.columns, row), self._open
            require_equality(keys)
            if before:
                seen = operate(binding, "= ANY", make_row(binding, keys), before[-1])
                mark = Case(type=mark.type, operands=(seen, self._closed, mark))
            values += mark, self._extended(before[-1] if before else None, keys)
        return values

    def conditions(self, before: Sequence[Expr]) -> list[Expr]:
        """A row that closed a cycle leads no further."""
        return [operate(self._binding, "<>", before[-2], self._closed)] if self._cycle else []
