"""What the items of ORDER BY, GROUP BY and DISTINCT ON refer to."""

from __future__ import annotations

from collections.abc import Sequence

from splicepy.errors import SqlState
from splicepy.planner.binder.coercion import settle
from splicepy.planner.binder.matching import computes_same
from splicepy.planner.binder.scalars import bind
from splicepy.planner.binder.scope import Scope
from splicepy.planner.expressions import Expr
from splicepy.sql.syntax import queries as syntax


class Targets:
    """A select list, followed by whatever else the query sorts, groups or compares by."""

    def __init__(self, values: list[Expr], names: Sequence[str], scope: Scope) -> None:
        self.values, self.names, self.scope = values, names, scope

    def place(self, node: syntax.Expression, clause: str) -> int:
        """Where the value that an ORDER BY, GROUP BY or DISTINCT ON item means stands."""
        place = self._by_number(node, clause)
        if place is None:
            place = self._by_name(node, clause)
        if place is None:
            binding, value = self.scope.binding, bind(node, self.scope)
            alike = (i for i, each in enumerate(self.values) if computes_same(each, value, binding))
            place = next(alike, len(self.values))
            if place == len(self.values):
                self.values.append(value)
        self.values[place] = settle(self.scope.binding, self.values[place])
        return place

    def _by_number(self, node: syntax.Expression, clause: str) -> int | None:
        if not isinstance(node, syntax.Constant):
            return None
        if node.kind != "number" or not node.text.removeprefix("-").isdigit() or node.text[10:]:
            message = f"non-integer constant in {clause}"
            raise SqlState.SYNTAX_ERROR.error(message, position=node.position)
        if not 1 <= int(node.text) <= len(self.names):
            message = f"{clause} position {node.text} is not in select list"
            raise SqlState.INVALID_COLUMN_REFERENCE.error(message, position=node.position)
        return int(node.text) - 1

    def _by_name(self, node: syntax.Expression, clause: str) -> int | None:
        if not isinstance(node, syntax.ColumnName) or node.qualifier:
            return None
        if clause == "GROUP BY" and any(c.name == node.name for c in self.scope.names.columns):
            return None
        places = [place for place, name in enumerate(self.names) if name == node.name]
        values, binding = [self.values[place] for place in places], self.scope.binding
        if not all(computes_same(values[0], other, binding) for other in values[1:]):
            message = f'{clause} "{node.name}" is ambiguous'
            raise SqlState.AMBIGUOUS_COLUMN.error(message, position=node.position)
        return places[0] if places else None
