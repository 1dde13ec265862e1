"""The name that PostgreSQL gives a result column that has no alias."""

from __future__ import annotations

from splicepy.sql.syntax import queries as syntax

UNNAMED = "?column?"


def column_name(node: syntax.Expression) -> str:
    return _name(node)[0]


def _name(node: syntax.Expression) -> tuple[str, bool]:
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
        case syntax.Subscript():
            return _name(node.operand)
        case syntax.Star(qualifier=(*_, relation)):
            return relation, True
        case syntax.ScalarSubquery():
            return _first_column(node.query), True
        case syntax.Cast():
            name, firm = _name(node.operand)
            return (name, True) if firm else (node.type.name, False)
        case syntax.Case():
            name, firm = _name(node.otherwise) if node.otherwise else (UNNAMED, False)
            return (name, True) if firm else ("case", False)
    return UNNAMED, False


def _first_column(query: syntax.Query) -> str:
    match query.body:
        case syntax.SetOperation(left=left):
            return _first_column(left)
        case syntax.Select(items=(first, *_)):
            return first.alias or column_name(first.expression)
    return "column1"
