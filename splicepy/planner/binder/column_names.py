"""The name that PostgreSQL gives a result column that has no alias."""

from __future__ import annotations

from collections.abc import Mapping

from splicepy.sql.syntax import queries as syntax

UNNAMED = "?column?"


def column_name(node: syntax.Expression, subqueries: Mapping[int, str] | None = None) -> str:
    """`subqueries` names the column of each scalar subquery, by the id() of its query."""
    return _name(node, subqueries or {})[0]


def _name(node: syntax.Expression, subqueries: Mapping[int, str]) -> tuple[str, bool]:
    """The name, and whether it is firm enough to show through a cast or a CASE."""
    match node:
        case syntax.ColumnName() | syntax.FunctionCall():
            return node.name, True
        case syntax.Exists():
            return "exists", True
        case syntax.ArrayConstructor() | syntax.ArraySubquery():
            return "array", True
        case syntax.RowConstructor():
            return "row", True
        case syntax.Grouping():
            return "grouping", True
        case syntax.FieldSelection(field=str(field)):
            return field, True
        case syntax.Subscript() | syntax.Collate():
            return _name(node.operand, subqueries)
        case syntax.Star(qualifier=(*_, relation)):
            return relation, True
        case syntax.ScalarSubquery():
            return subqueries.get(id(node.query), UNNAMED), True
        case syntax.Cast():
            name, firm = _name(node.operand, subqueries)
            return (name, True) if firm else (node.type.name, False)
        case syntax.Case():
            name, firm = _name(node.otherwise, subqueries) if node.otherwise else (UNNAMED, False)
            return (name, True) if firm else ("case", False)
    return UNNAMED, False
