"""Which function fills a relation, and how long its rows are kept.

A filler yields rows as dicts. A column that it leaves out is NULL, or if that cannot be, its type's
zero: so fillers name only what splicepy has.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TypeAlias

from splicepy.catalog.objects import Column
from splicepy.executor.runtime.system_rows import IndexedRows
from splicepy.introspection.declared import declared
from splicepy.introspection.measures import sequence_state
from splicepy.introspection.viewer import Viewer
from splicepy.values import types as t
from splicepy.values.types import Value

Fields: TypeAlias = Mapping[str, Value]
Rows: TypeAlias = Iterable[Fields]
Filler: TypeAlias = Callable[[Viewer], Rows]
# What a relation's rows depend on besides the catalog. With None they are not kept.
Dependence: TypeAlias = Callable[[Viewer], object] | None

_MOST_VARIANTS = 8  # Of one relation, for one version of the catalog.
_FILLERS: dict[str, tuple[Filler, Dependence]] = {}


def shared(viewer: Viewer) -> object:
    return None


def personal(viewer: Viewer) -> object:
    """For rows that hold texts, or that not every role may see."""
    return viewer.user.id, *viewer.searched, viewer.host.time_zone


def fills(name: str, depends_on: Dependence = shared) -> Callable[[Filler], Filler]:
    def register(filler: Filler) -> Filler:
        _FILLERS[name if "." in name else f"pg_catalog.{name}"] = filler, depends_on
        return filler

    return register


def standard(name: str) -> Callable[[Filler], Filler]:
    return fills(f"information_schema.{name}", personal)


def _omitted(column: Column) -> Value:
    if not column.not_null:
        return None
    if column.type.element:
        return ()
    zeros = {t.BOOLEAN: False, t.REAL: 0.0, t.BYTEA: b"", t.TEXT: "", t.SINGLE_CHAR: ""}
    return zeros.get(column.type, 0)


def rows_of(viewer: Viewer, qualified_name: str) -> IndexedRows:
    schema, name = qualified_name.split(".")
    if schema == "sequence":
        sequence = viewer.catalog.sequence(int(name))
        viewer.user.require(sequence, "select")
        value, is_called = sequence_state(viewer, sequence)
        return IndexedRows([(value, 0, is_called)])
    relation = declared(schema, name)
    assert relation is not None
    viewer.user.require(relation, "select")
    if qualified_name not in _FILLERS:
        return IndexedRows()
    filler, depends_on = _FILLERS[qualified_name]
    kept = viewer.model.kept_rows.setdefault(qualified_name, {}) if depends_on else {}
    variant = depends_on and depends_on(viewer)
    if (rows := kept.get(variant)) is None:
        blank = {column.name: _omitted(column) for column in relation.columns}
        rows = IndexedRows(tuple({**blank, **fields}.values()) for fields in filler(viewer))
        if len(kept) >= _MOST_VARIANTS:
            kept.clear()
        kept[variant] = rows
    return rows


def indexed_rows(viewer: Viewer, name: str) -> IndexedRows:
    return rows_of(viewer, f"pg_catalog.{name}")
