"""Values of type pg_node_tree. Each names a stored expression, which is written when asked for."""

from __future__ import annotations

from typing import Literal

from splicepy.catalog.objects import Check, Routine
from splicepy.introspection.texts.expressions import column_variables, expression_text
from splicepy.introspection.texts.routines import argument_default
from splicepy.introspection.texts.tables import default_text, over, trigger_condition
from splicepy.introspection.texts.views import view_text
from splicepy.introspection.viewer import Viewer

Kind = Literal["DEFAULT", "CHECK", "KEYS", "PREDICATE", "WHEN", "QUERY", "ARGUMENTS"]


def tree(kind: Kind, oid: int) -> str:
    return f"{{{kind} :oid {oid}}}"


def tree_text(viewer: Viewer, value: str, relation_oid: int, pretty: bool = False) -> str | None:
    """None if what the value names is gone."""
    kind, _, number = value.strip("{}").partition(" :oid ")
    model, oid = viewer.model, int(number or 0)
    if kind == "DEFAULT" and oid in model.parts.defaults:
        return default_text(viewer, *model.parts.defaults[oid], pretty)
    if kind == "WHEN" and oid in model.parts.triggers:
        return trigger_condition(viewer, *model.parts.triggers[oid], pretty)
    if kind == "CHECK" and (found := model.parts.constraints.get(oid)):
        check = found.part
        return over(viewer, found.table, check.condition, pretty) if type(check) is Check else None
    if kind == "ARGUMENTS" and (routine := model.get(Routine, oid)):
        return ", ".join(filter(None, (argument_default(viewer, a) for a in routine.arguments)))
    if kind == "QUERY":
        return view_text(viewer, oid)
    if oid not in model.indexes:
        return None
    table, index = model.indexes[oid]
    if kind == "PREDICATE":
        return over(viewer, table, index.predicate, pretty) if index.predicate else None
    columns = column_variables(table.columns)
    sources = (key.source for key in index.keys if not isinstance(key.source, int))
    return ", ".join(expression_text(viewer, source, columns, pretty) for source in sources)
