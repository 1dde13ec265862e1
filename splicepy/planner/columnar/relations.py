"""The frame in which a plan's nodes write their SQL.

Each column is selected under a name of its own, so no name is ever qualified or hidden. A relation
that treats each row of one scan alone can run on the workers: `gathered` ends that part.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import count
from typing import Any, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from splicepy.planner.columnar.scalars import Bindings, ScalarWriter
from splicepy.planner.columnar.subqueries import subquery_term
from splicepy.planner.columnar.terms import Refusal, Room, Term, comparable
from splicepy.planner.expressions import Expr, Var, free_in, in_order
from splicepy.planner.physical.operators import TableAccess
from splicepy.planner.plans import Plan, SortKey

Needed: TypeAlias = frozenset[Var]
Selected: TypeAlias = dict[str, tuple[str, bool]]  # By name: SQL, and whether it has 128 bits.


class Input(Struct, eq=False):
    """A table that the query reads by this name: a scan of the cache, or what a fragment gives."""

    name: str
    access: TableAccess
    in_key_order: bool = False
    fragment: str | None = None  # SQL over the scan, which has the same name there.


class Relation(Struct, frozen=True):
    source: str  # What stands after FROM.
    conditions: tuple[str, ...] = ()
    order: tuple[str, ...] = ()  # If the rows are to come sorted.
    scan: Input | None = None  # If this treats each row of one scan alone.

    def select(self, columns: str = "*", tail: str = "") -> str:
        where = f" WHERE {' AND '.join(self.conditions)}" if self.conditions else ""
        return f"SELECT {columns} FROM {self.source}{where}{tail}"

    @property
    def ordering(self) -> str:
        return order_by(self.order)


Operator: TypeAlias = Callable[["Relations", Any, Needed], Relation]


class Relations:
    def __init__(
        self,
        operators: Mapping[type[Plan], Operator],
        bindings: Bindings,
        room: Room,
        rows: Mapping[Plan, float],
        is_remote: bool,
    ) -> None:
        self._operators, self._numbers = operators, count(1)
        self.scalars = ScalarWriter(bindings, room, lambda node: subquery_term(self, node))
        self.terms, self.given = self.scalars.terms, frozenset(bindings.given)
        self.room, self.rows, self.is_remote = room, rows, is_remote
        self.inputs: list[Input] = []
        self.definitions: list[str] = []  # Of WITH.
        self.common_tables: dict[Var, tuple[str, list[Term]]] = {}
        self.outer: Needed = frozenset()  # Columns from around the subquery being written.
        # For an aggregate: a relation, and the values in it that its keys will be joined to.
        self.wanted: dict[Plan, tuple[str, list[tuple[Var, Term]]]] = {}

    def relation(self, plan: Plan, needed: Needed) -> Relation:
        """Afterwards `terms` has the plan's columns. `needed` are those that are read above."""
        if type(plan) not in self._operators:
            raise Refusal(f"a {type(plan).__name__} node")
        return self._operators[type(plan)](self, plan, needed & plan.output_set)

    def whole(self, plan: Plan, needed: Needed) -> Relation:
        return self.gathered(self.relation(plan, needed), needed & plan.output_set)

    def name(self, letter: str = "c") -> str:
        return f"{letter}{next(self._numbers)}"

    def nested(self, sql: str) -> str:
        return f"({sql}) AS {self.name('t')}"

    def defined(self, sql: str) -> str:
        """The name of rows that are computed once."""
        self.definitions.append(f"{(name := self.name('w'))} AS MATERIALIZED ({sql})")
        return name

    def named(self, term: Term, selected: Selected) -> Term:
        """The term as it is read from a query that selects it."""
        selected[name := self.name()] = term.text, term.is_wide
        if term.varies:
            selected[shown := self.name()] = term.shown, False
            return replace(term, text=name, shown=shown)
        return replace(term, text=name)

    def listed(self, selected: Selected) -> str:
        items = (
            text if text == name else f"{text} AS {name}" for name, (text, _) in selected.items()
        )
        return ", ".join(items) or f"1 AS {self.name()}"

    def extended(self, relation: Relation, terms: Mapping[Var, Term]) -> Relation:
        if not terms:
            return relation
        selected: Selected = {}
        self.terms.update({var: self.named(term, selected) for var, term in terms.items()})
        source = self.nested(relation.select(f"*, {self.listed(selected)}"))
        return replace(relation, source=source, conditions=())

    def sort_keys(self, keys: Iterable[SortKey]) -> tuple[str, ...]:
        return tuple(
            f"{comparable(self.scalars.term(key.value)).text} {'DESC' if key.descending else 'ASC'}"
            f" NULLS {'FIRST' if key.nulls_first else 'LAST'}"
            for key in keys
        )

    def ready_for(self, relation: Relation, values: Sequence[Expr], needed: Needed) -> Relation:
        """The relation, gathered first if the values need more than the rows of its scan."""
        is_local = self.outer.isdisjoint(free_in(values))
        if is_local and not any(value.has_subquery for value in values):
            return relation
        return self.gathered(relation, needed)

    def gathered(self, relation: Relation, needed: Needed, tail: str = "") -> Relation:
        if relation.scan is None or not self.is_remote:
            return replace(relation, scan=None)
        selected: Selected = {}
        for term in filter(None, map(self.terms.get, in_order(needed - self.outer))):
            selected[term.text] = term.text, term.is_wide
            selected.update({term.shown: (term.shown, False)} if term.varies else {})
        return replace(self.shipped(relation, selected, tail), order=relation.order)

    def shipped(self, relation: Relation, selected: Selected, tail: str) -> Relation:
        """Make a fragment of the relation, and read what it gives. Arrow has no HUGEINT."""
        assert relation.scan is not None
        relation.scan.fragment = relation.select(self.listed(selected), tail)
        received = {
            name: (f"CAST({name} AS HUGEINT)" if is_wide else name, is_wide)
            for name, (_, is_wide) in selected.items()
        }
        return Relation(self.nested(f"SELECT {self.listed(received)} FROM {relation.scan.name}"))


def order_by(keys: Sequence[str]) -> str:
    return f" ORDER BY {', '.join(keys)}" if keys else ""
