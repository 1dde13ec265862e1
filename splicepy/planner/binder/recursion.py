"""The shape that WITH RECURSIVE must have, which is checked on the syntax."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter

from msgspec import Struct

from splicepy.errors import SqlState, unsupported
from splicepy.sql.syntax import queries as syntax

_SUBQUERIES = syntax.ScalarSubquery, syntax.Exists, syntax.Quantified, syntax.ArraySubquery
_invalid = SqlState.INVALID_RECURSION.error


def in_binding_order(tables: Sequence[syntax.CommonTable]) -> list[syntax.CommonTable]:
    """Each table after the others that it reads."""
    by_name = {table.alias.name: table for table in tables}
    reads = {
        name: [
            other
            for other in dict.fromkeys(found for found, _ in _references(table.query))
            if other != name and other in by_name
        ]
        for name, table in by_name.items()
    }
    try:
        return [by_name[name] for name in TopologicalSorter(reads).static_order()]
    except CycleError:
        raise unsupported("mutual recursion between WITH items") from None


def recursive_union(table: syntax.CommonTable) -> syntax.SetOperation | None:
    """The table's body if it reads itself, which it may do only once, on the right of a UNION."""
    name, query = table.alias.name, table.query

    def places(node: object, place: str = "") -> list[str]:
        return [where for found, where in _references(node, place) if found == name]

    if not table.recursive or not places(query):
        return None
    if not isinstance(query, syntax.Query):
        raise _invalid(f'recursive query "{name}" must not contain data-modifying statements')
    body = query.body
    if not isinstance(body, syntax.SetOperation) or body.operator != "union":
        raise _invalid(
            f'recursive query "{name}" does not have the form'
            " non-recursive-term UNION [ALL] recursive-term"
        )
    found = [
        *places(query.common_tables, "within a subquery"),
        *places(body.left, "within its non-recursive term"),
        *places(body.right),
    ]
    if wrong := next(filter(None, found), "more than once" if len(found) > 1 else ""):
        raise _invalid(f'recursive reference to query "{name}" must not appear {wrong}')
    clauses = {
        "ORDER BY": query.order_by,
        "OFFSET": query.offset,
        "LIMIT": query.limit,
        "FOR UPDATE/SHARE": query.locking,
    }
    for words, clause in clauses.items():
        if clause:
            raise unsupported(f"{words} in a recursive query")
    return body


def _references(
    node: object, place: str = "", hidden: frozenset[str] = frozenset()
) -> Iterator[tuple[str, str]]:
    """Each unqualified table name, with the kind of place that it is in if that bars recursion."""
    if isinstance(node, tuple):
        for item in node:
            yield from _references(item, place, hidden)
    elif isinstance(node, syntax.TableReference):
        if node.name.schema is None and node.name.name not in hidden:
            yield node.name.name, place
    elif isinstance(node, Struct):
        tables: Sequence[syntax.CommonTable] = getattr(node, "common_tables", ())
        if tables and tables[0].recursive:
            hidden |= {table.alias.name for table in tables}
        for table in tables:
            yield from _references(table.query, place, hidden)
            hidden |= {table.alias.name}
        for field in node.__struct_fields__:
            if field not in ("common_tables", "table"):  # A change's target is never one of these.
                yield from _references(getattr(node, field), place or _bar(node, field), hidden)


def _bar(node: Struct, field: str) -> str:
    if isinstance(node, _SUBQUERIES):
        return "within a subquery"
    if isinstance(node, syntax.Join) and field in ("left", "right"):
        return "" if node.kind in ("inner", field) else "within an outer join"
    if isinstance(node, syntax.SetOperation) and node.operator != "union":
        is_subtracted = node.operator == "except" and field == "right"
        return f"within {node.operator.upper()}" if node.all or is_subtracted else ""
    return ""
