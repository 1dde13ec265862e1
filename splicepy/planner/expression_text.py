"""Bound expressions as text for people to read."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from splicepy.planner import expressions as e
from splicepy.planner.expressions import Expr, Var
from splicepy.planner.plans import Plan
from splicepy.planner.user_routines import PythonCall, RoutineCall
from splicepy.values.reserved_words import quote_identifier
from splicepy.values.routines import Environment
from splicepy.values.shapes import NO_LOWER, NO_UPPER
from splicepy.values.text import formatter
from splicepy.values.types import BOOLEAN, UNKNOWN, format_type, is_numeric

_SHOWN_ITEMS = 10


class ExpressionPrinter:
    def __init__(self, environment: Environment, definitions: Mapping[Var, Expr]) -> None:
        """A column that has a definition is shown as that."""
        self._environment, self._definitions = environment, definitions
        self._subplans: dict[object, int] = {}

    def number(self, subplan: Plan) -> int:
        # By its columns, which a subquery keeps from its logical plan to its physical one.
        return self._subplans.setdefault(subplan.output_set or subplan, len(self._subplans) + 1)

    def listed(self, values: Sequence[Expr]) -> str:
        more = f", and {len(values) - _SHOWN_ITEMS} more" if len(values) > _SHOWN_ITEMS else ""
        return ", ".join(map(self.text, values[:_SHOWN_ITEMS])) + more

    def text(self, node: Expr) -> str:
        operands = node.operands
        match node:
            case e.Var():
                return (
                    self.text(self._definitions[node]) if node in self._definitions else node.name
                )
            case e.Param():
                return f"${node.index + 1}"
            case e.Const():
                return self._constant(node)
            case e.Call():
                return self._call(node)
            case e.And() | e.Or():
                return "(" + f" {type(node).__name__.upper()} ".join(map(self.text, operands)) + ")"
            case e.Not():
                return f"(NOT {self.text(operands[0])})"
            case e.IsNull():
                return f"({self.text(operands[0])} IS NULL)"
            case e.InList():
                return f"({self.text(operands[0])} IN ({self.listed(operands[1:])}))"
            case e.Case():
                *parts, otherwise = map(self.text, operands)
                pairs = zip(parts[::2], parts[1::2], strict=True)
                return (
                    f"CASE {' '.join(f'WHEN {a} THEN {b}' for a, b in pairs)} ELSE {otherwise} END"
                )
            case e.Let():
                return self.text(e.substitute(operands[1], {node.var: operands[0]}))
            case e.Subquery():
                word = "" if node.kind == "scalar" else f"{node.kind.upper()} "
                return f"{word}(SubPlan {self.number(node.plan)})"
        return f"COALESCE({self.listed(operands)})"

    def _constant(self, node: e.Const) -> str:
        if node.value is None or node.type == BOOLEAN:
            return {None: "NULL", True: "true", False: "false"}[node.value]
        text = (
            node.value
            if node.type == UNKNOWN
            else formatter(node.type)(node.value, self._environment)
        )
        return text if is_numeric(node.type) else "'" + text.replace("'", "''") + "'"

    def _call(self, node: e.Call) -> str:
        name = node.function.name
        if name == "ARRAY":
            return f"ARRAY[{self.listed(node.operands)}]"
        parts = [self.text(operand) for operand in node.operands]
        if isinstance(node.function.call, RoutineCall | PythonCall):
            return f"{quote_identifier(name)}({', '.join(parts)})"
        if selection := _selection(node, parts):
            return f"({parts[0]}){selection}"
        if name.endswith((" ANY", " ALL")):
            return f"({parts[0]} {name} ({parts[1]}))"
        if name in ("is null", "is not null"):
            return f"({parts[0]} {name.upper()})"
        if name.startswith("VARIADIC "):
            name, parts[-1] = name.removeprefix("VARIADIC "), f"VARIADIC {parts[-1]}"
        if name == node.type.name and len(parts) == 1:
            return f"{parts[0]}::{format_type(node.type)}"
        if not name[0].isalpha() or name == "is distinct from":
            return f"({f' {name} '.join(parts)})" if len(parts) == 2 else f"({name} {parts[0]})"
        return f"{name}({', '.join(parts)})"


def _selection(node: e.Call, parts: list[str]) -> str:
    """The subscripts or the field that the call picks from its first operand, if it does."""
    name = node.function.name
    if name in ("SUBSCRIPT", "jsonb_subscript"):
        return "".join(f"[{part}]" for part in parts[1:])
    if name == "SLICE":
        ends = ["" if part in (str(NO_LOWER), str(NO_UPPER)) else part for part in parts[1:]]
        return "".join(f"[{a}:{b}]" for a, b in zip(ends[::2], ends[1::2], strict=True))
    if name.startswith("FIELD ") and (fields := node.function.arguments[0].fields):
        return "." + quote_identifier(fields[int(name.removeprefix("FIELD "))][0])
    return ""
