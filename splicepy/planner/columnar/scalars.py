"""Expressions as DuckDB's SQL. What is the same for all rows, the row engine computes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache

from msgspec import Struct
from msgspec.structs import replace

from splicepy.errors import DataError, NotSupportedError
from splicepy.planner import expressions as e
from splicepy.planner.columnar import moments, numbers, strings
from splicepy.planner.columnar.terms import (
    Kind,
    Refusal,
    Room,
    Signature,
    Term,
    Writer,
    alike,
    boolean,
    comparable,
    first_true,
    of_constant,
    shared_showing,
)
from splicepy.planner.expressions import Expr, Var
from splicepy.planner.folding import evaluate
from splicepy.planner.user_routines import is_users
from splicepy.values.routines import Environment
from splicepy.values.types import SqlType, Value, format_type

_DEEPEST = 100
_LONGEST_TERM = 400_000  # Characters. Some forms repeat their operands.


class Bindings(Struct, frozen=True):
    """What one run of a query is given."""

    arguments: Sequence[Value]
    environment: Environment
    given: Mapping[Var, Value]

    def value_of(self, node: Expr) -> e.Const | None:
        """None unless it is the same for all rows."""
        if isinstance(node, e.Const):
            return node
        if not node.free <= self.given.keys():
            return None
        known = {var: e.constant(self.given[var], var.type) for var in node.free}
        try:
            return evaluate(e.substitute(node, known), self.arguments, self.environment)
        except (DataError, NotSupportedError) as error:  # It counts only if a row reaches it.
            raise Refusal(error.message) from None


@cache
def _writers() -> dict[Signature, Writer]:
    return dict([*numbers.writers(), *strings.writers(), *moments.writers()])


class ScalarWriter:
    def __init__(
        self, bindings: Bindings, room: Room, subquery: Callable[[e.Subquery], Term]
    ) -> None:
        self._bindings, self.room, self._subquery = bindings, room, subquery
        self.environment = bindings.environment
        self.terms: dict[Var, Term] = {}  # At the place being written.
        self.assumed: list[tuple[Expr, e.Const]] = []  # The values that the SQL has built in.
        self._depth = 0

    def known(self, node: Expr) -> e.Const | None:
        value = self._bindings.value_of(node)
        if value is not None and value is not node:
            self.assumed.append((node, value))
        return value

    def text(self, node: Expr) -> str:
        return self.term(node).text

    def term(self, node: Expr) -> Term:
        if isinstance(node, Var) and node in self.terms:
            return self.terms[node]
        if (known := self.known(node)) is not None:
            return of_constant(known.value, node.type)
        self._depth += 1
        term = self._compound(node) if self._depth < _DEEPEST else None
        self._depth -= 1
        if term is None or len(term.text) + len(term.shown) > _LONGEST_TERM:
            raise Refusal("an expression of this size")
        return term

    def compared(self, nodes: Sequence[Expr]) -> list[Term]:
        return alike([comparable(self.term(node)) for node in nodes], self.room)

    def _compound(self, node: Expr) -> Term:
        operands = node.operands
        match node:
            case e.Call() if not is_users(node):
                return self._call(node)
            case e.And() | e.Or():
                joiner = f" {type(node).__name__.upper()} "
                return boolean(f"({joiner.join(map(self.text, operands))})")
            case e.Not():
                return boolean(f"(NOT {self.text(operands[0])})")
            case e.IsNull():
                return boolean(f"({self.text(operands[0])} IS NULL)")
            case e.InList():
                return self._in_list(operands)
            case e.Case():
                results = list(map(self.term, (*operands[1:-1:2], operands[-1])))
                return first_true(list(map(self.text, operands[:-1:2])), results, self.room)
            case e.Coalesce():
                terms = alike(list(map(self.term, operands)), self.room)
                if (shown := shared_showing(terms)) is not None:
                    text = f"coalesce({', '.join(term.text for term in terms)})"
                    return replace(terms[0], text=text, shown=shown)
                return first_true([f"{t.text} IS NOT NULL" for t in terms[:-1]], terms, self.room)
            case e.Let():
                self.terms[node.var] = self.term(operands[0])
                return self.term(operands[1])
            case e.Subquery():
                return self._subquery(node)
        raise Refusal("a function of the user's" if is_users(node) else "a value from outside")

    def _call(self, node: e.Call) -> Term:
        function, operands = node.function, node.operands
        if function.comparison or function.name == "is distinct from":
            left, right = self.compared(operands)
            return boolean(f"({left.text} {function.comparison or function.name} {right.text})")
        if function.name in ("greatest", "least"):
            return self._extreme(">" if function.name == "greatest" else "<", operands)
        if (wanted := e.tests_membership(node)) is not None:
            return self._in_array(*operands, wanted=wanted)
        writer = _writers().get((function.name, tuple(each.base for each in function.arguments)))
        if writer is None:
            raise Refusal(f"{function.name}({', '.join(map(format_type, function.arguments))})")
        return writer(_Operands(self, node))

    def _extreme(self, symbol: str, operands: Sequence[Expr]) -> Term:
        best, *others = terms = self.compared(operands)
        if best.kind is not Kind.FLOAT and (shown := shared_showing(terms)) is not None:
            name, texts = "greatest" if symbol == ">" else "least", (term.text for term in terms)
            return replace(best, text=f"{name}({', '.join(texts)})", shown=shown)
        if len(others) > 3:
            raise Refusal("an expression of this size")
        for other in others:  # Of equal values that look different, the first is kept.
            beats = f"{best.text} IS NULL OR {other.text} {symbol} {best.text}"
            best = first_true([beats], [other, best], self.room)
        return best

    def _in_list(self, operands: Sequence[Expr]) -> Term:
        value, *items = self.compared(operands)
        return boolean(f"({value.text} IN ({', '.join(item.text for item in items)}))")

    def _in_array(self, value: Expr, array: Expr, *, wanted: bool) -> Term:
        known, element = self.known(array), array.type.element
        if known is None or not known.value or element is None:
            raise Refusal("an array that is empty, or differs from row to row")
        test = self._in_list([value, *(e.constant(each, element) for each in known.value)])
        return test if wanted else boolean(f"(NOT {test.text})")


class _Operands:
    def __init__(self, writer: ScalarWriter, node: e.Call) -> None:
        self._writer, self._nodes = writer, node.operands
        self._terms: dict[int, Term] = {}
        self.result: SqlType = node.type
        self.environment, self.room = writer.environment, writer.room

    def __getitem__(self, place: int) -> Term:
        if place not in self._terms:
            self._terms[place] = comparable(self._writer.term(self._nodes[place]))
        return self._terms[place]

    def constant(self, place: int) -> Value:
        known = self._writer.known(self._nodes[place])
        if known is None or known.value is None:
            raise Refusal("an argument that is NULL, or differs from row to row")
        return known.value
