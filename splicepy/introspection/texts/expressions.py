"""Stored expressions as pg_get_expr writes them.

The text comes from the bound form, so it has today's names and shows the casts that binding added.
Where two spellings bind alike, such as TRIM and btrim, the words of the original text decide.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from splicepy.catalog.objects import Column, StoredForm
from splicepy.errors import Error
from splicepy.executor.ddl.forms import parse_expression
from splicepy.introspection.viewer import Viewer
from splicepy.planner import expressions as e
from splicepy.planner.expressions import Call, Const, Expr, Var
from splicepy.planner.stored import load_expression
from splicepy.planner.user_routines import RoutineCall
from splicepy.sql.identifiers import quote_identifier
from splicepy.sql.syntax.queries import Cast
from splicepy.values import types as t
from splicepy.values.shapes import NO_LOWER, NO_UPPER
from splicepy.values.text import formatter

_KEYWORD_CALLS = """
    current_catalog current_date current_role current_time current_timestamp current_user localtime
    localtimestamp session_user user
"""
_SUBSCRIPTS = ("SUBSCRIPT", "NAME_SUBSCRIPT", "jsonb_subscript", "SLICE")
_TRIMS = {"btrim": "BOTH", "ltrim": "LEADING", "rtrim": "TRAILING"}
_ARITHMETIC = {"+": 1, "-": 1, "*": 2, "/": 2, "%": 2}
_MOMENTS = (t.DATE, t.TIMESTAMP, t.TIMESTAMPTZ)

# How a piece of text holds together: an operator's name, or one of these.
_ATOM = "atom"  # A name, a constant or something in brackets of its own.
_FUNCTION = "function"  # An atom that an index may have as a key without further brackets.
_TEST = "test"  # Such as IS NULL.
_LOOSE = "loose"  # It is always bracketed inside anything else.
_Piece = tuple[str, str]


def quote_literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def column_variables(columns: Iterable[Column], prefix: str = "") -> dict[int, Expr]:
    return {c.id: Var(prefix + quote_identifier(c.name), type=c.type) for c in columns}


def expression_text(
    viewer: Viewer,
    stored: StoredForm,
    columns: Mapping[int, Expr],
    pretty: bool = False,
    as_key: bool = False,
) -> str:
    """`pretty` leaves out brackets that are not needed. `as_key` adds those that an index needs."""
    node = _without_assignment(load_expression(stored, columns), stored.text)
    text, shape = _Writer(viewer, stored.text, pretty).piece(node)
    return f"({text})" if as_key and shape != _FUNCTION else text


def _is_cast(node: Expr) -> bool:
    if not isinstance(node, Call) or isinstance(node.function.call, RoutineCall):
        return False
    return len(node.operands) == 1 and node.function.name == node.type.name


def _without_assignment(node: Expr, text: str) -> Expr:
    """Without the outermost casts that the text did not ask for."""
    if not _is_cast(node):
        return node
    try:
        written = parse_expression(text)
    except Error:
        return node
    while _is_cast(node):
        if isinstance(written, Cast):
            simple, wanted = node.type.element or node.type, written.type
            digits = (*wanted.modifiers, 0)[:2] if simple.base == t.NUMERIC else wanted.modifiers
            is_fitted = simple.modifiers == (digits if wanted.modifiers else ()) or wanted.fields
            if simple.name == wanted.name and is_fitted:
                break
        elif getattr(written, "name", None) == node.type.name:
            break
        node = node.operands[0]
    return node


def _widened(node: Expr, family: tuple[t.SqlType, ...]) -> Expr:
    """Without a cast that PostgreSQL, which compares these types directly, would not add."""
    if _is_cast(node) and (source := node.operands[0].type.base) in family and node.type in family:
        return node.operands[0] if family.index(source) < family.index(node.type) else node
    return node


class _Writer:
    def __init__(self, viewer: Viewer, original: str, pretty: bool) -> None:
        self._viewer, self._pretty = viewer, pretty
        self._words = set(re.findall(r"\w+", original.lower()))
        self._has_case_subjects = not re.search(r"(?i)\bcase\s+when\b", original)
        self._has_stars = bool(re.search(r"(?i)\b(old|new)\b(?!\s*\.\s*[^*\s])", original))
        self._indent = ""

    def text(self, node: Expr) -> str:
        return self.piece(node)[0]

    def _listed(self, nodes: Iterable[Expr]) -> str:
        return ", ".join(map(self.text, nodes))

    def _compound(self, text: str, shape: str) -> _Piece:
        return text if self._pretty else f"({text})", shape

    def _operand(self, node: Expr, parent: str = "", is_first: bool = False) -> str:
        text, shape = self.piece(node)
        if not self._pretty or shape in (_ATOM, _FUNCTION):
            return text
        if parent in ("AND", "OR", "NOT"):
            is_plain = {"OR": parent == "OR", _LOOSE: False}.get(shape, True)
            is_plain = is_plain and (parent != "NOT" or shape not in ("AND", "NOT"))
        else:
            inner, outer = _ARITHMETIC.get(shape, 0), _ARITHMETIC.get(parent, 3)
            is_plain = inner > outer or (inner == outer and is_first)
        return text if is_plain else f"({text})"

    def piece(self, node: Expr) -> _Piece:
        match node:
            case Var():
                return node.name, _ATOM
            case Const():
                return self._constant(node), _ATOM
            case Call():
                return self._call(node)
            case e.And() | e.Or():
                word = type(node).__name__.upper()
                parts = (self._operand(each, word) for each in node.operands)
                return self._compound(f" {word} ".join(parts), word)
            case e.Not(operands=(operand,)):
                return self._test(operand, negated=True) or self._compound(
                    f"NOT {self._operand(operand, 'NOT')}", "NOT"
                )
            case e.Let(operands=(value, body)):
                return self.piece(e.substitute(body, {node.var: value}))
            case e.Case():
                return self._case(node)
        return self._test(node, negated=False) or (
            f"COALESCE({self._listed(node.operands)})",
            _FUNCTION,
        )

    def _test(self, node: Expr, negated: bool) -> _Piece | None:
        match node:
            case e.InList():
                return self._in_list(node, "<> ALL" if negated else "= ANY")
            case e.IsNull(operands=(value,)):
                word = "NULL"
            case e.Coalesce(operands=(value, e.FALSE)) if "coalesce" not in self._words:
                is_false = isinstance(value, e.Not)
                value, word = (value.operands[0], "FALSE") if is_false else (value, "TRUE")
            case _:
                return None
        return self._compound(f"{self._operand(value)} IS {'NOT ' * negated}{word}", _TEST)

    def _in_list(self, node: Expr, operator: str) -> _Piece:
        value, *items = node.operands
        left = self._operand(_widened(value, t.INTEGER_TYPES))
        array = f"ARRAY[{self._listed(items)}]"
        if value.type.base == t.VARCHAR:  # It has no equality but that of text.
            left = self._cast_text(value, t.TEXT)
            array = f"{array}::text[]" if self._pretty else f"({array})::text[]"
        return self._compound(f"{left} {operator} ({array})", _LOOSE)

    def _constant(self, node: Const, labelled: bool = True) -> str:
        label = f"::{self._viewer.spelled(node.type)}" * (labelled and node.type != t.UNKNOWN)
        if node.value is None:
            return f"NULL{label}"
        if node.type == t.BOOLEAN:
            return "true" if node.value else "false"
        if node.value == () and node.type.element and "array" in self._words:
            return f"ARRAY[]{label}"
        text = formatter(node.type)(node.value, self._viewer.host)
        is_bare = node.type == t.INTEGER or (node.type == t.NUMERIC and "." in text)
        return text if is_bare and text[0].isdigit() else quote_literal(text) + label

    def _case(self, node: e.Case) -> _Piece:
        match node.operands:
            case Call(operands=(one, other)), Const(value=None), same if "nullif" in self._words:
                if one == same:
                    return f"NULLIF({self._listed((one, other))})", _FUNCTION
        *branches, otherwise = node.operands
        tests, heading = branches[::2], "CASE"
        pairs = [
            each.operands for each in tests if isinstance(each, Call) and each.function.name == "="
        ]
        if self._has_case_subjects and len(pairs) == len(tests) and len({p[0] for p in pairs}) == 1:
            tests, heading = [pair[1] for pair in pairs], f"CASE {self.text(pairs[0][0])}"
        outer, self._indent = self._indent, self._indent + "    "
        lines = [
            f"    WHEN {self.text(test)} THEN {self.text(result)}"
            for test, result in zip(tests, branches[1::2], strict=True)
        ]
        lines.append(f"    ELSE {self.text(otherwise)}")
        self._indent = outer
        return "".join(f"\n{outer}{line}" for line in (heading, *lines, "END")), _ATOM

    def _cast_text(self, value: Expr, target: t.SqlType) -> str:
        if target.modifiers and _is_cast(value) and value.type == target.base:
            value = value.operands[0]
        if isinstance(value, Const) and value.type == target.base:
            text = self._constant(value, labelled=False)
        else:
            text = self._operand(value) if self._pretty else f"({self.text(value)})"
        return f"{text}::{self._viewer.spelled(target)}"

    def _call(self, node: Call) -> _Piece:
        name, operands = node.function.name, node.operands
        if isinstance(node.function.call, RoutineCall):
            routine = self._viewer.model.routine(node.function.call.routine_id)
            shown = self._viewer.routine_name(routine) if routine else quote_identifier(name)
            return f"{shown}({self._listed(operands)})", _FUNCTION
        if _is_cast(node):
            return self._cast_text(operands[0], node.type), _ATOM
        if name.endswith((" ANY", " ALL")):
            left = self._operand(_widened(operands[0], t.INTEGER_TYPES))
            return self._compound(f"{left} {name} ({self._operand(operands[1])})", _LOOSE)
        if name in ("is null", "is not null", "is distinct from"):
            parts = [self._operand(operands[0]), name.upper(), *map(self._operand, operands[1:])]
            return self._compound(" ".join(parts), _TEST)
        if not (name[0].isalpha() or name[0] == "_"):
            if len(operands) == 1:
                return self._compound(f"{name} {self._operand(operands[0])}", _TEST)
            if node.function.comparison:
                operands = tuple(_widened(each, _MOMENTS) for each in operands)
            left, right = self._operand(operands[0], name, True), self._operand(operands[1], name)
            return self._compound(f"{left} {name} {right}", name)
        if text := self._composite(node):
            return text, _ATOM
        return self._keyword_call(node) or self._function(node), _FUNCTION

    def _composite(self, node: Call) -> str | None:
        name, operands = node.function.name, node.operands
        if name == "ARRAY":
            return f"ARRAY[{self._listed(operands)}]"
        if name == "ROW":
            ranges = {each.name[:4] if isinstance(each, Var) else "" for each in operands}
            if self._has_stars and ranges in ({"old."}, {"new."}):
                return f"{ranges.pop()}*"
            return f"ROW({self._listed(operands)})"
        if name not in _SUBSCRIPTS and not name.startswith("FIELD "):
            return None
        whole, parts = f"({self.text(operands[0])})", [self.text(each) for each in operands[1:]]
        if name.startswith("FIELD "):
            field, _ = (operands[0].type.fields or ())[int(name.removeprefix("FIELD "))]
            return f"{whole}.{quote_identifier(field)}"
        if name == "SLICE":
            is_open = [getattr(each, "value", 0) in (NO_LOWER, NO_UPPER) for each in operands[1:]]
            ends = ["" if omitted else part for part, omitted in zip(parts, is_open, strict=True)]
            parts = [f"{low}:{high}" for low, high in zip(ends[::2], ends[1::2], strict=True)]
        whole = operands[0].name if isinstance(operands[0], Var) else whole
        return whole + "".join(f"[{part}]" for part in parts)

    def _keyword_call(self, node: Call) -> str | None:
        """The calls that SQL spells with keywords."""
        name, words = node.function.name, self._words
        parts = [self.text(each) for each in node.operands]
        match name, node.operands:
            case "extract", (Const(value=str(field)), _):
                return f"EXTRACT({field} FROM {parts[1]})"
            case "timezone", (_, moment) if name not in words:
                return f"({self._operand(moment)} AT TIME ZONE {parts[0]})"
            case "position", _:
                return f"POSITION(({parts[1]}) IN ({parts[0]}))"
            case "substring", _ if "from" in words or "for" in words:
                clauses = zip(("", " FROM ", " FOR "), parts, strict=False)
                return f"SUBSTRING({''.join(word + part for word, part in clauses)})"
            case "greatest" | "least", _:
                return f"{name.upper()}({', '.join(parts)})"
        if name in _TRIMS and name not in words:
            return f"TRIM({' '.join([_TRIMS[name], *parts[1:]])} FROM {parts[0]})"
        if name in _KEYWORD_CALLS.split():
            return name.upper() + "".join(f"({part})" for part in parts)
        return None

    def _function(self, node: Call) -> str:
        name, parts = node.function.name, [self.text(each) for each in node.operands]
        match name, node.operands:
            case "nextval" | "currval" | "setval", (Const(value=int(sequence)), *_):
                parts[0] = self._constant(e.constant(sequence, t.REGCLASS))
        if name.startswith("VARIADIC "):
            name, parts[-1] = name.removeprefix("VARIADIC "), f"VARIADIC {parts[-1]}"
        return f"{quote_identifier(name)}({', '.join(parts)})"
