"""A session's way to the system relations and the functions about the catalog."""

from __future__ import annotations

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import Table, View
from splicepy.errors import unsupported
from splicepy.introspection.declared import REFUSED, declared
from splicepy.introspection.functions import ANSWERS
from splicepy.introspection.hosts import InspectedHost
from splicepy.introspection.rows import rows_of
from splicepy.introspection.viewer import Viewer
from splicepy.values.types import Row, Value


class Introspector:
    def __init__(self, host: InspectedHost) -> None:
        self._host = host
        self._current: tuple[Catalog, str, Viewer] | None = None

    def _viewer(self) -> Viewer:
        host, current = self._host, self._current
        if current is None or current[0] is not host.catalog or current[1] != host.plan_key:
            current = self._current = host.catalog, host.plan_key, Viewer(host)
        return current[2]

    def relation(self, schema: str, name: str) -> Table | View | None:
        if (schema, name) in REFUSED:
            raise unsupported(f"the relation {schema}.{name}")
        return declared(schema, name)

    def rows(self, qualified_name: str) -> list[Row]:
        return rows_of(self._viewer(), qualified_name)

    def answer(self, function: str, *arguments: Value) -> Value:
        return ANSWERS[function](self._viewer(), *arguments)
