"""Build the trees of CREATE, REFRESH and DROP COHORT."""

from __future__ import annotations

from functools import cache

import lark

from splicepy.sql.syntax import cohorts as tree
from splicepy.sql.syntax.definitions import SourceExpression
from splicepy.sql.syntax.queries import Name
from splicepy.sql.utility.builder import Builder
from splicepy.sql.utility.grammar import Grammar, Source


@cache
def grammar() -> Grammar:
    return Grammar(("cohorts",), _Cohorts(), {})


@lark.v_args(inline=True)
class _Cohorts(Builder):
    def period(self, start: SourceExpression, end: SourceExpression) -> tree.Bounds:
        return start.expression, end.expression

    def create(
        self,
        if_not_exists: bool,
        name: Name,
        columns: tuple[str, ...],
        period: tree.Bounds,
        query: Source,
        with_data: bool,
    ) -> tree.CreateCohort:
        return tree.CreateCohort(
            name, columns, query.tree, query.text, with_data, if_not_exists, period=period
        )

    def refresh(self, name: Name, period: tree.Bounds | None, data: bool) -> tree.RefreshCohort:
        return tree.RefreshCohort(name, data, period=period)

    def drop(self, if_exists: bool, names: tuple[Name, ...], cascade: bool) -> tree.DropCohorts:
        return tree.DropCohorts("materialized view", names, if_exists, cascade)
