"""A physical plan as one query in DuckDB's SQL.

DuckDB keeps the order of joins as written, and builds each hash table from the right side. It has
no statistics on the cache, and the planner has.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import count
from typing import TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from splicepy.planner import plans as p
from splicepy.planner.columnar.aggregates import Fold, aggregated, grouping_key, windowed
from splicepy.planner.columnar.scalars import Bindings, ScalarWriter
from splicepy.planner.columnar.terms import (
    Kind,
    Refusal,
    Room,
    Term,
    alike,
    boolean,
    comparable,
    of_column,
    shared_showing,
)
from splicepy.planner.expressions import Const, Expr, Subquery, Var, comparisons, equated, free_in
from splicepy.planner.expressions import in_order as sorted_columns
from splicepy.planner.physical.operators import KeyedJoin, TableAccess
from splicepy.planner.plans import Plan

Needed: TypeAlias = frozenset[Var]
Selected: TypeAlias = dict[str, tuple[str, bool]]  # By name: SQL, and whether it has 128 bits.
_MOST_VALUES = 1000
_FAR_SMALLER = 8  # Times. Then a join's left side is worth computing first.


class Input(Struct, eq=False):
    """A table that the query reads by this name: a scan of the cache, or what a fragment gives."""

    name: str
    access: TableAccess
    in_key_order: bool = False
    fragment: str | None = None  # SQL over the scan, which has the same name there.


class Query(Struct, frozen=True):
    """The result has a column for each term, followed by one for its `shown` if that varies."""

    sql: str
    inputs: list[Input]
    terms: list[Term]
    assumed: list[tuple[Expr, Const]]
    has_numerics: bool  # Then more room may cure an overflow.


class _Relation(Struct, frozen=True):
    source: str  # What stands after FROM.
    conditions: tuple[str, ...] = ()
    order: tuple[str, ...] = ()  # If the rows are to come sorted.
    scan: Input | None = None  # If this treats each row of one scan alone.

    def select(self, columns: str = "*", tail: str = "") -> str:
        where = f" WHERE {' AND '.join(self.conditions)}" if self.conditions else ""
        return f"SELECT {columns} FROM {self.source}{where}{tail}"

    @property
    def ordering(self) -> str:
        return f" ORDER BY {', '.join(self.order)}" if self.order else ""


class QueryWriter:
    def __init__(
        self, bindings: Bindings, room: Room, rows: Mapping[Plan, float], is_remote: bool = False
    ) -> None:
        """With `is_remote`, the work on each scan's own rows is split off as a fragment."""
        self.scalars = ScalarWriter(bindings, room, self._subquery)
        self._terms, self._given = self.scalars.terms, frozenset(bindings.given)
        self._room, self._rows, self._is_remote = room, rows, is_remote
        self._numbers = count(1)
        self._inputs: list[Input] = []
        self._common: dict[Var, tuple[str, list[Term]]] = {}
        self._definitions: list[str] = []
        self._outer: Needed = frozenset()  # Columns from around the subquery being written.
        # For an aggregate: a relation, and the values in it that its keys will be joined to.
        self._wanted: dict[Plan, tuple[str, list[tuple[Var, Term]]]] = {}

    def query(self, plan: Plan, columns: Sequence[Var]) -> Query:
        relation = self._relation(plan, frozenset(columns))
        if relation.scan is not None:  # Whatever reads it sees the row engine's order.
            relation.scan.in_key_order = True
        relation = self._gathered(relation, frozenset(columns))
        terms = [self._terms[column] for column in columns]
        sql = relation.select(", ".join(_names(terms)) or "1", relation.ordering)
        if self._definitions:
            sql = f"WITH {', '.join(self._definitions)} {sql}"
        has_numerics = any(term.kind is Kind.NUMERIC for term in self._terms.values())
        return Query(sql, self._inputs, terms, self.scalars.assumed, has_numerics)

    def _name(self, letter: str = "c") -> str:
        return f"{letter}{next(self._numbers)}"

    def _nested(self, sql: str) -> str:
        return f"({sql}) AS {self._name('t')}"

    def _table(self, relation: _Relation) -> str:
        return self._nested(relation.select())

    def _defined(self, sql: str) -> str:
        """The name of rows that are computed once."""
        self._definitions.append(f"{(name := self._name('w'))} AS MATERIALIZED ({sql})")
        return name

    def _named(self, term: Term, selected: Selected) -> Term:
        """The term as it is read from a query that selects it."""
        selected[name := self._name()] = term.text, term.is_wide
        if term.varies:
            selected[shown := self._name()] = term.shown, False
            return replace(term, text=name, shown=shown)
        return replace(term, text=name)

    def _extended(self, relation: _Relation, terms: Mapping[Var, Term]) -> _Relation:
        if not terms:
            return relation
        selected: Selected = {}
        self._terms.update({var: self._named(term, selected) for var, term in terms.items()})
        source = self._nested(relation.select(f"*, {_listed(selected)}"))
        return replace(relation, source=source, conditions=())

    def _relation(self, plan: Plan, needed: Needed) -> _Relation:
        needed = needed & plan.output_set
        below = needed | free_in(plan.expressions)
        match plan:
            case TableAccess():
                return self._scan(plan, needed)
            case p.Filter():
                return self._filtered(self._relation(plan.source, below), plan.conditions, below)
            case p.Project():
                relation = self._reading(self._relation(plan.source, below), plan.values, below)
                terms = {var: self.scalars.term(value) for var, value in plan.definitions.items()}
                return self._extended(relation, terms)
            case p.Join() if not plan.is_lateral:
                return self._join(plan, below)
            case p.Aggregate():
                return self._aggregate(plan)
            case p.Distinct(presorted=False) if needed <= set(plan.keys):
                source, keys = p.as_columns(plan.source, plan.keys)
                return self._aggregate(p.Aggregate(source, tuple(dict.fromkeys(keys)), (), ()))
            case p.Sort():
                return self._sort(plan, below)
            case p.Limit(ties=()):
                relation = self._relation(plan.source, needed)
                return self._limited(relation, needed, plan.take, plan.skip)
            case p.Window():
                return self._window(plan, below)
            case p.SetOperation():
                return self._set_operation(plan)
            case p.Values() if 0 < len(plan.rows) <= _MOST_VALUES:
                rows = [(_Relation("(SELECT 1)"), row) for row in plan.rows]
                return self._combined(plan.columns, rows, "UNION ALL")
            case p.With(changes=False) if plan.definition.plan.free <= self._given:
                return self._with(plan, needed)
            case p.CommonScan() if plan.identity in self._common:
                name, terms = self._common[plan.identity]
                selected: Selected = {self._name(): ("1", False)}
                pairs = zip(plan.columns, terms, strict=True)
                self._terms.update({var: self._named(term, selected) for var, term in pairs})
                return _Relation(self._nested(f"SELECT {_listed(selected)} FROM {name}"))
        raise Refusal(f"this {type(plan).__name__} node")

    def _whole(self, plan: Plan, needed: Needed) -> _Relation:
        return self._gathered(self._relation(plan, needed), needed & plan.output_set)

    def _scan(self, plan: TableAccess, needed: Needed) -> _Relation:
        if not plan.table.populated:
            raise Refusal("a materialized view that has not been populated")
        self._inputs.append(scan := Input(self._name("s"), plan))
        selected: Selected = {self._name(): ("1", False)} if not plan.columns else {}
        for place, (var, column_id) in enumerate(zip(plan.columns, plan.column_ids, strict=True)):
            type = plan.table.column(column_id).type
            self._terms[var] = self._named(of_column(f"f{place}", type, self._room), selected)
        source = self._nested(f"SELECT {_listed(selected)} FROM {scan.name} WHERE live")
        conditions = (*plan.guards, *plan.conditions)
        relation = _Relation(source, scan=scan)
        return self._filtered(
            relation, conditions, (needed | free_in(conditions)) & plan.output_set
        )

    def _filtered(self, relation: _Relation, parts: Sequence[Expr], needed: Needed) -> _Relation:
        for part in parts:
            relation = self._reading(relation, [part], needed)
            relation = replace(relation, conditions=(*relation.conditions, self.scalars.text(part)))
        return relation

    def _reading(self, relation: _Relation, values: Sequence[Expr], needed: Needed) -> _Relation:
        """The relation, gathered first if the values need more than the rows of its scan."""
        is_local = self._outer.isdisjoint(free_in(values))
        if is_local and not any(value.has_subquery for value in values):
            return relation
        return self._gathered(relation, needed)

    def _gathered(self, relation: _Relation, needed: Needed, tail: str = "") -> _Relation:
        """End the part of the query that a fragment could do."""
        if relation.scan is None or not self._is_remote:
            return replace(relation, scan=None)
        selected: Selected = {self._name(): ("1", False)} if not needed else {}
        for var in sorted_columns(needed - self._outer):
            if (term := self._terms.get(var)) is not None:
                selected[term.text] = term.text, term.is_wide
                selected.update({term.shown: (term.shown, False)} if term.varies else {})
        return replace(self._shipped(relation, selected, tail), order=relation.order)

    def _shipped(self, relation: _Relation, selected: Selected, tail: str) -> _Relation:
        assert relation.scan is not None
        relation.scan.fragment = relation.select(_listed(selected) or "1", tail)
        columns = (
            f"CAST({name} AS HUGEINT) AS {name}" if is_wide else name
            for name, (_, is_wide) in selected.items()
        )
        return _Relation(
            self._nested(f"SELECT {', '.join(columns) or 1} FROM {relation.scan.name}")
        )

    def _aggregate(self, plan: p.Aggregate) -> _Relation:
        if plan.seeds or any(call.order or call.direct for call in plan.calls):
            raise Refusal("an ordered aggregate, or an empty grouping set")
        needed = free_in(plan.expressions)
        relation = self._reading(self._relation(plan.source, needed), plan.expressions, needed)
        if plan in self._wanted or any(call.distinct for call in plan.calls):
            relation = self._only_wanted(plan, self._gathered(relation, needed))
        folds: dict[str, Fold] = {}

        def fold(condition: str, function: str, argument: str, is_wide: bool) -> str:
            made = Fold(function, f"{function}({argument}){condition}", is_wide)
            name = next((name for name in folds if folds[name] == made), None) or self._name()
            folds[name] = made
            return name

        keys = {self._terms[key].text: self._terms[key].is_wide for key in plan.keys}
        terms = {key: grouping_key(self._terms[key], partial(fold, "")) for key in plan.keys}
        for var in plan.carried:
            term = self._terms[var]
            shown = fold("", "first", term.shown, False) if term.varies else term.shown
            terms[var] = replace(term, text=fold("", "first", term.text, term.is_wide), shown=shown)
        for var, call in zip(plan.columns, plan.calls, strict=True):
            condition = f" FILTER (WHERE {self.scalars.text(call.filter)})" if call.filter else ""
            each = partial(fold, condition)
            terms[var] = aggregated(
                self.scalars, call.function, call.arguments, call.distinct, each
            )
        if not (keys or folds):
            fold("", "count", "*", False)
        selected: Selected = {name: (name, is_wide) for name, is_wide in keys.items()}
        selected.update({name: (each.text, each.is_wide) for name, each in folds.items()})
        grouping = f" GROUP BY {', '.join(keys)}" if keys else ""
        if relation.scan is not None and self._is_remote:
            relation = self._shipped(relation, selected, grouping)
            selected.update({name: (each.merging(name), False) for name, each in folds.items()})
        grouped = _Relation(self._nested(relation.select(_listed(selected), grouping)))
        return self._extended(grouped, terms)

    def _only_wanted(self, plan: p.Aggregate, relation: _Relation) -> _Relation:
        """Without the rows of groups that the join above would drop."""
        if plan not in self._wanted:
            return relation
        other, pairs = self._wanted[plan]
        equal = (alike([self._terms[key], term], self._room) for key, term in pairs)
        condition = " AND ".join(f"{one.text} = {two.text}" for one, two in equal)
        return _Relation(f"{self._table(relation)} SEMI JOIN {other} ON {condition}")

    def _join(self, plan: p.Join, needed: Needed) -> _Relation:
        pairs = [pair[::-1] for c in plan.conditions if (pair := equated(c, plan.right.output_set))]
        if isinstance(plan, KeyedJoin):
            pairs += zip(plan.left_keys, plan.right_keys, strict=True)
        is_fixed = bool(pairs) and plan.free <= self._given and not self._outer
        small, large, facing = plan.left, plan.right, pairs
        if plan.kind == "inner" and self._is_far_smaller(plan.right, _grouping_in(plan.left)):
            small, large, facing = plan.right, plan.left, [pair[::-1] for pair in pairs]
        sides = {small: self._table(self._whole(small, needed))}
        grouping = _grouping_in(large)
        if is_fixed and grouping and plan.kind != "full" and self._is_far_smaller(small, grouping):
            wanted = [
                (key, self.scalars.term(value))
                for value, key in facing
                if isinstance(key, Var) and key in grouping.keys and isinstance(value, Var)
            ]
            if wanted:
                sides[small] = self._defined(f"SELECT * FROM {sides[small]}")
                self._wanted[grouping] = sides[small], wanted
        sides[large] = self._table(self._whole(large, needed))
        left, right = sides[plan.left], sides[plan.right]
        tests = list(map(self.scalars.text, plan.conditions))
        if isinstance(plan, KeyedJoin):
            keys = map(self.scalars.compared, zip(plan.left_keys, plan.right_keys, strict=True))
            tests[:0] = [f"{one.text} = {other.text}" for one, other in keys]
        on = f"ON {' AND '.join(tests) or 'true'}"
        if (
            is_fixed
            and plan.kind in ("semi", "anti")
            and self._is_far_smaller(plan.left, plan.right)
        ):
            return self._from_the_right(plan.kind, left, right, on)
        if plan.kind == "left" and self._rows.get(plan.left, 0) < self._rows.get(plan.right, 0):
            return _Relation(f"{right} RIGHT JOIN {left} {on}")
        return _Relation(f"{left} {plan.kind.upper()} JOIN {right} {on}")

    def _is_far_smaller(self, small: Plan, large: Plan | None) -> bool:
        if isinstance(large, p.Aggregate):
            large = large.source
        return (
            large in self._rows and self._rows.get(small, 1e30) * _FAR_SMALLER < self._rows[large]
        )

    def _from_the_right(self, kind: str, left: str, right: str, on: str) -> _Relation:
        """A semi or anti join whose hash table is of the left rows."""
        number, matched = self._name(), self._name()
        rows = self._defined(f"SELECT *, row_number() OVER () AS {number} FROM {left}")
        matches = self._nested(f"SELECT {number} AS {matched} FROM {right} JOIN {rows} {on}")
        return _Relation(f"{rows} {kind.upper()} JOIN {matches} ON {number} = {matched}")

    def _ordering(self, keys: Iterable[p.SortKey]) -> tuple[str, ...]:
        return tuple(
            f"{comparable(self.scalars.term(key.value)).text} {'DESC' if key.descending else 'ASC'}"
            f" NULLS {'FIRST' if key.nulls_first else 'LAST'}"
            for key in keys
        )

    def _sort(self, plan: p.Sort, needed: Needed) -> _Relation:
        source, columns = p.as_columns(plan.source, [key.value for key in plan.keys])
        needed = needed & plan.output_set | set(columns)
        relation = self._relation(source, needed)
        keys = (replace(key, value=column) for key, column in zip(plan.keys, columns, strict=True))
        relation = replace(relation, order=self._ordering(keys))
        if plan.keep:
            return self._limited(relation, needed, *plan.keep, skips=False)
        return self._gathered(relation, needed)

    def _limited(
        self,
        relation: _Relation,
        needed: Needed,
        take: Expr | None,
        skip: Expr | None = None,
        skips: bool = True,
    ) -> _Relation:
        taken, skipped = self._count(take), self._count(skip) or 0
        first = "" if taken is None else f" LIMIT {taken + skipped}"
        if relation.scan is not None and not relation.order:
            relation.scan.in_key_order = True
        relation = self._gathered(relation, needed, relation.ordering + first)
        if skips:
            first = f"{'' if taken is None else f' LIMIT {taken}'} OFFSET {skipped}"
        source = self._nested(relation.select(tail=relation.ordering + first))
        return _Relation(source, order=relation.order)

    def _count(self, node: Expr | None) -> int | None:
        known = node and self.scalars.known(node)
        if node and (known is None or not 0 <= (known.value or 0) < 2**60):
            raise Refusal("this LIMIT or OFFSET")
        return known.value if known else None

    def _window(self, plan: p.Window, needed: Needed) -> _Relation:
        is_sorted = bool(plan.partition or plan.order)
        source = (
            plan.source.source if is_sorted and isinstance(plan.source, p.Sort) else plan.source
        )
        relation = self._whole(source, needed)
        partition = ", ".join(comparable(self.scalars.term(each)).text for each in plan.partition)
        window = f"PARTITION BY {partition}" if partition else ""
        window += _Relation("", order=self._ordering(plan.order)).ordering
        depends_on_order = any(
            isinstance(call.function, str) or call.frame.mode == "rows" for call in plan.calls
        )
        if depends_on_order and not plan.order:
            raise Refusal("a window that takes the rows as they come")
        calls = zip(plan.columns, plan.calls, strict=True)
        terms = {var: windowed(self.scalars, call, window) for var, call in calls}
        return replace(self._extended(relation, terms), order=())

    def _set_operation(self, plan: p.SetOperation) -> _Relation:
        branches = [(self._whole(b.plan, free_in(b.values)), b.values) for b in plan.branches]
        is_all = plan.all or plan.operator == "union"
        return self._combined(plan.columns, branches, plan.operator.upper() + " ALL" * is_all)

    def _combined(
        self,
        columns: Sequence[Var],
        branches: Sequence[tuple[_Relation, Sequence[Expr]]],
        operator: str,
    ) -> _Relation:
        lists = [[f"1 AS {self._name()}"] if not columns else [] for _ in branches]
        for place, column in enumerate(columns):
            terms = alike([self.scalars.term(values[place]) for _, values in branches], self._room)
            shown, name = shared_showing(terms), self._name()
            is_plain = shown is not None and terms[0].kind not in (Kind.FLOAT, Kind.OPAQUE)
            if operator != "UNION ALL" and not is_plain:
                raise Refusal(f"{operator} of values that can be equal and look different")
            for selected, term in zip(lists, terms, strict=True):
                selected.append(f"{term.text} AS {name}")
                if shown is None:
                    selected.append(f"{term.shown or 0} AS {name}s")
            self._terms[column] = replace(
                terms[0], text=name, shown=f"{name}s" if shown is None else shown
            )
        pairs = zip(branches, lists, strict=True)
        parts = (f"({relation.select(', '.join(selected))})" for (relation, _), selected in pairs)
        return _Relation(self._nested(f" {operator} ".join(parts)))

    def _with(self, plan: p.With, needed: Needed) -> _Relation:
        values, selected = plan.definition.values, {self._name(): ("1", False)}
        relation = self._whole(plan.definition.plan, free_in(values))
        if relation.order:
            raise Refusal("a common table whose order its readers may see")
        terms = [self._named(self.scalars.term(value), selected) for value in values]
        self._common[plan.identity] = self._defined(relation.select(_listed(selected))), terms
        return self._relation(plan.source, needed)

    def _subquery(self, node: Subquery) -> Term:
        plan, outer = node.plan, self._outer
        self._outer = outer | (node.free - self._given)
        if not plan.free <= self._given and not _is_simply_correlated(plan, self._given):
            raise Refusal("this correlated subquery")
        relation = self._whole(plan, free_in(node.operands))
        self._outer = outer
        if node.kind == "exists":
            return boolean(f"(EXISTS ({relation.select('1')}))")
        if node.kind == "scalar":
            term = self.scalars.term(node.operands[0])
            if term.varies or not node.operands[0].free <= plan.output_set | self._given:
                raise Refusal("this subquery's value")
            return replace(term, text=f"({relation.select(term.text)})")
        for value, operator, member in comparisons(node.operands[0]):
            is_apart = value.free.isdisjoint(plan.output_set) and member.free <= plan.output_set
            if is_apart and operator == "=" and plan.free <= self._given:
                value_term, member_term = self.scalars.compared([value, member])
                return boolean(f"({value_term.text} IN ({relation.select(member_term.text)}))")
        raise Refusal("this comparison with a subquery")


def _listed(selected: Selected) -> str:
    return ", ".join(
        text if text == name else f"{text} AS {name}" for name, (text, _) in selected.items()
    )


def _names(terms: Iterable[Term]) -> list[str]:
    return [name for term in terms for name in (term.text, term.shown)[: 1 + term.varies]]


def _grouping_in(plan: Plan) -> p.Aggregate | None:
    while isinstance(plan, p.Filter | p.Project):
        plan = plan.source
    return plan if isinstance(plan, p.Aggregate) and plan.keys else None


def _is_simply_correlated(plan: Plan, given: Needed) -> bool:
    """Whether only conditions read outer columns, below nothing but inner joins and one total."""
    while isinstance(plan, p.Project) and free_in(plan.values) <= plan.output_set | given:
        plan = plan.source
    if isinstance(plan, p.Aggregate) and not plan.keys:
        if not free_in(plan.expressions) <= plan.source.output_set | given:
            return False
        plan = plan.source
    return all(
        node.free <= given
        or (
            (isinstance(node, TableAccess | p.Filter) or getattr(node, "kind", None) == "inner")
            and not any(node.subqueries())
        )
        for node in plan.walk()
    )
