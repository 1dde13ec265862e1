"""Binding the relations that no store table holds: system views, catalogs and sequences."""

from __future__ import annotations

from collections.abc import Mapping

from splicepy.catalog.catalog import SYSTEM_SCHEMA
from splicepy.catalog.objects import Table, View
from splicepy.planner.binder.context import Binding
from splicepy.planner.expressions import Var
from splicepy.planner.plans import SystemScan
from splicepy.planner.system_views import CATALOG_SCHEMAS, SYSTEM_VIEWS
from splicepy.sql.syntax.queries import Name
from splicepy.values.types import SqlType


def find_catalog_relation(binding: Binding, name: Name) -> tuple[str, Table | View] | None:
    """A relation of pg_catalog or information_schema, with the name of that schema."""
    schema = name.schema
    if schema is None:
        path = binding.session.search_path
        schema = "pg_catalog" if name.name.startswith("pg_") else "information_schema"
        if schema in path:
            if binding.catalog.find(None, name.name, path[: path.index(schema)]):
                return None
        elif schema != "pg_catalog":  # Which is searched first, unless the path gives it a place.
            return None
    if schema not in CATALOG_SCHEMAS:
        return None
    relation = binding.session.system_relation(schema, name.name)
    return (schema, relation) if relation else None


def own_view(name: Name) -> Mapping[str, SqlType] | None:
    return SYSTEM_VIEWS.get(name.name) if name.schema == SYSTEM_SCHEMA else None


def system_scan(view: str, alias: str, columns: Mapping[str, SqlType]) -> SystemScan:
    return SystemScan(tuple(Var(f"{alias}.{n}", type=type) for n, type in columns.items()), view)
