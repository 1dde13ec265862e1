"""The statements about cohorts. Each is a kind of the one about materialized views."""

from __future__ import annotations

from typing import TypeAlias

from splicepy.sql.syntax.definitions import CreateMaterializedView, Drop, RefreshMaterializedView
from splicepy.sql.syntax.queries import Expression

Bounds: TypeAlias = tuple[Expression, Expression]


class CreateCohort(CreateMaterializedView, frozen=True, kw_only=True):
    period: Bounds
    is_dumped: bool = False  # The query is one that a cohort has stored, so it is kept as it is.


class RefreshCohort(RefreshMaterializedView, frozen=True):
    period: Bounds | None = None  # A new one.


class DropCohorts(Drop, frozen=True):
    pass
