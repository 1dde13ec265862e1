"""Expressions as Python expressions. `host` and `arguments` are in scope where they run."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from msgspec import Struct

from splicepy.executor.codegen.source import Source, column, pack, pack_columns
from splicepy.executor.runtime.subqueries import member_set
from splicepy.planner import expressions as e
from splicepy.planner.expressions import Expr, Var
from splicepy.planner.folding import fold
from splicepy.planner.user_routines import is_users
from splicepy.values.routines import Environment
from splicepy.values.types import Row, Value, comparison_key

_DEEPEST = 30  # Python's parser allows 200 open parentheses; deeper parts become functions.


class Code(Struct, frozen=True):
    text: str  # Safe as an operand of any operator.
    nullable: bool = True
    is_name: bool = False  # Free to evaluate twice, or not at all.


class ScalarWriter:
    def __init__(
        self, source: Source, subquery: Callable[[e.Subquery], Code] | None = None
    ) -> None:
        self._source, self._subquery = source, subquery
        self._depth = 0
        self.never_null: set[Var] = set()  # At the place being written.

    def text(self, node: Expr) -> str:
        return self.value(node).text

    def row(self, nodes: Sequence[Expr]) -> str:
        return pack(map(self.text, nodes))

    def key(self, node: Expr) -> Code:
        """The value in the form that Python compares and hashes as SQL does."""
        value, key = self.value(node), comparison_key(node.type)
        if key is None:
            return value
        return self._strictly([value], lambda names: f"{self._source.bind(key)}({names[0]})")

    def group_key(self, nodes: Sequence[Expr]) -> str:
        """A hashable under which NULLs are equal."""
        keys = [self.key(node).text for node in nodes]
        return keys[0] if len(keys) == 1 else pack(keys)

    def join_key(self, nodes: Sequence[Expr]) -> str:
        """A hashable, or None if any part is NULL."""
        keys = [self.key(node) for node in nodes]
        return keys[0].text if len(keys) == 1 else self._strictly(keys, pack).text

    def test(self, node: Expr) -> str:
        """Python that is truthy just when the condition is true."""
        if isinstance(node, e.And | e.Or) and self._depth < _DEEPEST:
            self._depth += 1
            parts = [self.test(operand) for operand in node.operands]
            self._depth -= 1
            return "(" + (" and " if isinstance(node, e.And) else " or ").join(parts) + ")"
        return self.text(node)

    def value(self, node: Expr) -> Code:
        source = self._source
        if isinstance(node, Var):
            return Code(column(node), node not in self.never_null, True)
        if isinstance(node, e.Const):
            return Code(source.bind(node.value), node.value is None, True)
        if isinstance(node, e.Param):
            return Code(source.hoist(f"arguments[{node.index}]"), True, True)
        if self._depth >= _DEEPEST:
            outer, self._depth = self._depth, 0
            call = source.helper(node.free, lambda: source.line(f"return {self.text(node)}"))
            self._depth = outer
            return Code(call)
        self._depth += 1
        code = self._compound(node)
        self._depth -= 1
        if _is_fixed(node):
            return Code(source.hoist(code.text), code.nullable, True)
        if is_users(node) and not (node.free or node.is_volatile or node.has_subquery):
            memo, slot = source.hoist("{}"), source.bind(object())  # Once, and only if reached.
            text = f"{memo}[{slot}] if {slot} in {memo} else {memo}.setdefault({slot}, {code.text})"
            return Code(f"({text})")
        return code

    def _compound(self, node: Expr) -> Code:
        operands = node.operands
        match node:
            case e.Call():
                return self._call(node)
            case e.And() | e.Or():
                return self._connective(node)
            case e.Not():
                return self._strictly([self.value(operands[0])], lambda names: f"not {names[0]}")
            case e.IsNull():
                return Code(f"({self.text(operands[0])} is None)", nullable=False)
            case e.InList():
                return self._in_list(operands[0], operands[1:])
            case e.Case():
                tests = map(self.test, operands[:-1:2])
                *results, otherwise = map(self.value, (*operands[1:-1:2], operands[-1]))
                pairs = zip(tests, results, strict=True)
                choices = [(test, result.text) for test, result in pairs]
                nullable = any(result.nullable for result in (*results, otherwise))
                return Code(_first_true(choices, otherwise.text), nullable)
            case e.Coalesce():
                *firsts, last = map(self.value, operands)
                named = map(self._named, firsts)
                choices = [(f"{first} is not None", name) for first, name in named]
                return Code(_first_true(choices, last.text), last.nullable)
            case e.Let():
                value, body = map(self.value, operands)
                return Code(
                    f"(({column(node.var)} := {value.text}), {body.text})[1]", body.nullable
                )
        assert isinstance(node, e.Subquery) and self._subquery is not None
        outer, self._depth = self._depth, 0
        code = self._subquery(node)
        self._depth = outer
        return code

    def _named(self, code: Code) -> tuple[str, str]:
        """Text for the value's first use, and a name for later ones."""
        if code.is_name:
            return code.text, code.text
        name = self._source.fresh("t")
        return f"({name} := {code.text})", name

    def _strictly(
        self, operands: Sequence[Code], apply: Callable[[list[str]], str], nullable: bool = False
    ) -> Code:
        """`apply` to the operands, or None if any of them is."""
        if not any(operand.nullable for operand in operands):
            return Code(f"({apply([operand.text for operand in operands])})", nullable)
        named = [self._named(operand) for operand in operands]
        pairs = zip(operands, named, strict=True)
        checks = [
            f"({first} is None)" for code, (first, _) in pairs if code.nullable or not code.is_name
        ]
        # As in PostgreSQL, every operand is computed even if an earlier one is NULL.
        joiner = " or " if all(operand.is_name for operand in operands[1:]) else " | "
        return Code(f"(None if {joiner.join(checks)} else {apply([name for _, name in named])})")

    def _call(self, node: e.Call) -> Code:
        function = node.function
        if (wanted := e.tests_membership(node)) is not None and _is_fixed(node.operands[1]):
            return self._in_array(node.operands[0], node.operands[1], wanted)

        def apply(names: list[str]) -> str:
            if function.inline:
                return f"({function.inline.format(*names)})"
            leading = ["host"] if function.needs_environment else []
            return f"{self._source.bind(function.call)}({', '.join(leading + names)})"

        operands = [self.value(operand) for operand in node.operands]
        if e.is_subscripting(function):
            places = operands[1:]

            def pick(container: list[str]) -> str:
                return self._strictly(places, lambda names: apply(container + names)).text

            return self._strictly(operands[:1], pick, nullable=True)
        if function.strict:
            return self._strictly(operands, apply, function.returns_null)
        return Code(apply([operand.text for operand in operands]))

    def _connective(self, node: e.And | e.Or) -> Code:
        operands = [self.value(operand) for operand in node.operands]
        is_and = isinstance(node, e.And)
        if not any(operand.nullable for operand in operands):
            return Code(
                "(" + (" and " if is_and else " or ").join(o.text for o in operands) + ")", False
            )
        named = [self._named(operand) for operand in operands]
        decided = " or ".join(f"{first} is {not is_and}" for first, _ in named)
        unknown = " or ".join(f"{name} is None" for _, name in named)
        return Code(f"({not is_and} if {decided} else None if {unknown} else {is_and})")

    def _in_list(self, operand: Expr, items: Sequence[Expr]) -> Code:
        source, key = self._source, comparison_key(operand.type)
        values = [item.value for item in items if isinstance(item, e.Const)]
        if len(values) == len(items):
            members = member_set(key, values)
            first = name = source.bind(members)
            if None not in members:
                return self._strictly([self.key(operand)], lambda names: f"{names[0]} in {name}")
        else:
            text = f"{source.bind(member_set)}({source.bind(key)}, {self.row(items)})"
            fixed = all(map(_is_fixed, items))
            first, name = self._named(
                Code(source.hoist(text), False, True) if fixed else Code(text)
            )
        return self._strictly(
            [self.key(operand)],
            lambda names: f"True if {names[0]} in {first} else None if None in {name} else False",
            nullable=True,
        )

    def _in_array(self, operand: Expr, array: Expr, wanted: bool) -> Code:
        """The array is the same for every row, so it is hashed once."""
        bind, key = self._source.bind, comparison_key(operand.type)
        test = f"{bind(_membership)}({bind(key)}, {self.text(array)}, {wanted})"
        return Code(f"{self._source.hoist(test)}({self.key(operand).text})")


def _membership(
    key: Callable[[Value], Value] | None, array: Row | None, wanted: bool
) -> Callable[[Value], bool | None]:
    if not array:
        verdict = None if array is None else not wanted
        return lambda value: verdict
    members = member_set(key, array)
    otherwise = None if None in members else not wanted
    return lambda value: None if value is None else wanted if value in members else otherwise


def _is_fixed(node: Expr) -> bool:
    """Whether it may be computed once, before any row, and even if no row needs it."""
    if node.free or node.is_volatile or node.has_subquery or is_users(node):
        return False
    return not node.operands or not e.can_fail(node)


def _first_true(choices: Sequence[tuple[str, str]], otherwise: str) -> str:
    """The result of the first true test."""
    if len(choices) <= 50:
        return (
            "(" + "".join(f"{result} if {test} else " for test, result in choices) + f"{otherwise})"
        )
    # Python nests a chain of conditionals, but keeps a chain of `or` flat.
    boxed = "".join(f"({test} and ({result},)) or " for test, result in choices)
    return f"({boxed}({otherwise},))[0]"


def compile_row_function(
    columns: Sequence[Var], values: Sequence[Expr]
) -> Callable[[Environment, Row], Row]:
    """A function that computes the values, which hold no subquery, from a row of the columns."""
    source = Source()
    source.line(f"return {ScalarWriter(source).row([fold(value) for value in values])}")
    return source.compile("host, row", f"{pack_columns(columns)} = row")
