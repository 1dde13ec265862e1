"""SELECT, VALUES, set operations and WITH, with their clauses in PostgreSQL's order.

WITH, ORDER BY, LIMIT and locking go on a Subquery around the body that they apply to.
"""

from __future__ import annotations

from abc import abstractmethod
from typing import Any, NamedTuple

from sqlglot import exp

from splicepy.errors import SqlState, unsupported
from splicepy.sql.cursor import is_label, is_name
from splicepy.sql.expressions.operands import read_operand
from splicepy.sql.expressions.operators import AFTER_TARGET, read_expression, read_operator_name
from splicepy.sql.expressions.windows import read_window
from splicepy.sql.keywords import LABELS_NEEDING_AS
from splicepy.sql.limits import MAX_DEPTH, too_deep
from splicepy.sql.queries.bridge import Finished
from splicepy.sql.queries.grouping import read_grouping
from splicepy.sql.queries.sources import SourceParser
from splicepy.sql.syntax.queries import (
    Cast,
    Constant,
    Cycle,
    Expression,
    Name,
    NamedWindow,
    Search,
    SelectItem,
    Star,
    TableReference,
)

_SET_OPERATORS = ("union", "intersect", "except")


class Destination(NamedTuple):
    """What SELECT ... INTO names."""

    name: Name
    temporary: bool
    unlogged: bool


class SelectParser(SourceParser):
    main_select = -1  # The index of the one SELECT token that may have an INTO.
    destination: Destination | None = None
    _current_select = -1

    @abstractmethod
    def _parse_plannable(self) -> exp.Expr:
        """A query or a change."""

    def _parse_statement(self) -> exp.Expr:
        """A whole query. This is what sqlglot calls for the inside of parentheses."""
        return self._parse_query_after(self._parse_with())

    def _parse_query_after(self, common_tables: exp.With | None) -> exp.Subquery:
        body = self._parse_set_operations(self._parse_select())
        query = exp.Subquery(this=body, with_=common_tables, order=self._parse_order())
        locks = self._parse_row_locks()
        self._parse_bounds(query)
        query.set("locks", self._parse_row_locks() if locks is None else locks)
        return query

    def _parse_select(self, *_: Any, **__: Any) -> exp.Expr | None:
        """One operand of a set operation."""
        reader = self.reader
        if reader.key == "(":
            return self._parse_wrapped(self._parse_statement)
        if reader.take("values"):
            return exp.Values(rows=reader.separated(lambda: reader.enclosed(reader.expressions)))
        if reader.take("table"):
            table = Finished(this=TableReference(reader.relation()))
            everything = Finished(this=SelectItem(Star()))
            return exp.Select(expressions=[everything], from_=exp.From(expressions=[table]))
        if reader.key != "select":
            raise reader.syntax_error()
        # sqlglot would read SELECT AS STRUCT, and blame what follows ALL DISTINCT.
        word = 1 + (reader.peek().key in ("all", "distinct"))
        if reader.peek(word).key in ("as", "distinct"):
            self._advance(word)
            raise reader.syntax_error()
        outer, self._current_select = self._current_select, reader.index
        select = self._parse_select_query(parse_set_operation=False)
        self._current_select = outer
        return select

    def parse_set_operation(
        self, this: exp.Expr | None, consume_pipe: bool = False, intersect_only: bool = False
    ) -> exp.SetOperation | None:
        if self.reader.key not in _SET_OPERATORS:
            return None
        operation = super().parse_set_operation(this, intersect_only=intersect_only)
        if operation and this:
            operation.meta["height"] = height = this.meta.get("height", 0) + 1
            if height > MAX_DEPTH:
                raise too_deep()
        return operation

    def _values_to_select(self, values: exp.Values) -> Any:
        return values

    def _parse_value(self, values: bool = True) -> exp.Tuple:
        """The list after DISTINCT ON."""
        return exp.Tuple(expressions=self._parse_wrapped_csv(self._parse_disjunction))

    def _parse_projections(self) -> tuple[list[exp.Expr], None]:
        reader = self.reader
        may_be_empty = reader.peek(-1).key in ("select", "all") and reader.key != ","
        if may_be_empty and (reader.key in AFTER_TARGET or reader.token.kind == "end"):
            return [], None
        return self._parse_csv(self._parse_expression), None

    def _parse_expression(self) -> Finished:
        """An item of a select list."""
        reader = self.reader
        if reader.key == "*":
            return Finished(this=SelectItem(Star((), reader.advance().position)))
        expression = read_expression(reader, labelled=True)
        is_bare = is_label(reader.token) and reader.key not in LABELS_NEEDING_AS
        label = reader.label() if is_bare or reader.take("as") else None
        return Finished(this=SelectItem(expression, label))

    def _parse_into(self) -> None:
        reader = self.reader
        if reader.key != "into":
            return
        reader.advance()
        if reader.peek().key in ("temp", "temporary"):
            reader.take_any("local", "global")
        persistence = None
        if is_name(reader.peek()) or reader.peek().key == "table":
            persistence = reader.take_any("temp", "temporary", "unlogged")
        reader.take("table")
        name = reader.object_name()
        if self._current_select != self.main_select:
            message = "SELECT ... INTO is not allowed here"
            reader.defer(SqlState.SYNTAX_ERROR.error(message, position=name.position))
        temporary = persistence in ("temp", "temporary")
        self.destination = Destination(name, temporary, persistence == "unlogged")

    def _parse_query_modifiers(self, this: Any) -> Any:
        """The clauses of a SELECT that follow FROM. sqlglot would take them in any order."""
        reader = self.reader
        this.set("where", self._parse_where())
        this.set("group", self._parse_group())
        this.set("having", self._parse_having())
        if reader.take("window"):
            this.set("windows", reader.separated(self._read_named_window))
        return this

    def _read_named_window(self) -> NamedWindow:
        name = self.reader.name()
        self.reader.expect("as")
        return NamedWindow(name, read_window(self.reader))

    def _parse_group(self, skip_group_by_token: bool = False) -> exp.Group | None:
        reader = self.reader
        if not reader.take("group"):
            return None
        reader.expect("by")
        distinct = reader.take_any("all", "distinct") == "distinct"
        keys, sets = read_grouping(reader)
        return exp.Group(keys=keys, sets=sets, distinct=distinct and bool(sets))

    def _parse_order(self, *_: Any, **__: Any) -> exp.Expr | None:
        if not self.reader.take("order"):
            return None
        self.reader.expect("by")
        return super()._parse_order(skip_order_token=True, allow_all=False)

    def _parse_ordered(self, parse_method: Any = None) -> exp.Ordered | None:
        reader = self.reader
        key = self._parse_disjunction()
        if reader.key == "using":
            return self._parse_sort_operator(key)
        if reader.at("asc", "desc"):  # sqlglot would take both.
            reader.advance()
            raise reader.syntax_error()
        ordered = super()._parse_ordered(lambda: key)
        if [reader.peek(back).key for back in (-4, -3, -2, -1)] == [
            "nulls",
            "first",
            "nulls",
            "last",
        ]:
            self._advance(-2)
            raise reader.syntax_error()
        return ordered

    def _parse_sort_operator(self, key: Finished) -> exp.Ordered:
        reader = self.reader
        position, name = reader.advance().position, read_operator_name(reader)
        if name not in ("<", ">"):
            reader.refuse(f"ORDER BY ... USING {name}", position)
        nulls_first = name == ">"
        if reader.take("nulls"):
            nulls_first = reader.expect_any("first", "last") == "first"
        return exp.Ordered(this=key, desc=name == ">", nulls_first=nulls_first)

    def _parse_bounds(self, query: exp.Subquery) -> None:
        """LIMIT or FETCH, and OFFSET, in either order."""
        reader = self.reader
        while reader.key in ("limit", "fetch", "offset"):
            clause = "offset" if reader.key == "offset" else "limit"
            if clause in query.args:
                return
            token = reader.advance()
            if token.key == "limit":
                count = self._limit_count(token.position)
            else:
                count = self._fetch_count(query) if token.key == "fetch" else self._offset_count()
            query.set(clause, Finished(this=count))

    def _limit_count(self, position: int) -> Expression | None:
        reader = self.reader
        count = None if reader.take("all") else reader.expression()
        if reader.take(","):
            reader.expression()
            raise SqlState.SYNTAX_ERROR.error(
                "LIMIT #,# syntax is not supported",
                hint="Use separate LIMIT and OFFSET clauses.",
                position=position,
            )
        return count

    def _fetch_count(self, query: exp.Subquery) -> Expression:
        reader = self.reader
        reader.expect_any("first", "next")
        is_implied = reader.key in ("row", "rows") and reader.peek().key in ("only", "with")
        count = Constant("number", "1") if is_implied else self._plain_count()
        reader.expect_any("row", "rows")
        if reader.key == "with":
            query.set("ties", True)
            reader.expect("with", "ties")
        else:
            reader.expect("only")
        return count

    def _offset_count(self) -> Expression:
        count = self.reader.expression()
        self.reader.take_any("row", "rows")
        return count

    def _plain_count(self) -> Expression:
        reader = self.reader
        sign = reader.take_any("+", "-")
        if sign is None:
            return read_operand(reader)
        digits = reader.require(lambda token: token.kind == "number")
        return Constant("number", sign.strip("+") + digits.value, digits.position)

    def _parse_row_locks(self) -> list[exp.Lock] | None:
        reader = self.reader
        if reader.key != "for":
            return None
        if reader.at("for", "read"):
            reader.expect("for", "read", "only")
            return []
        return self._parse_locks()

    def _parse_table(self, *_: Any, **__: Any) -> Finished:
        """A name after FOR UPDATE OF."""
        return Finished(this=self.reader.object_name())

    def _parse_with(self, skip_with_token: bool = False) -> exp.With | None:
        reader = self.reader
        if not reader.take("with"):
            return None
        recursive = reader.peek().key not in ("as", "(") and reader.take("recursive")
        return exp.With(expressions=self._parse_chain(self._parse_cte), recursive=recursive)

    def _parse_cte(self) -> exp.CTE:
        reader = self.reader
        alias = self._read_alias()
        reader.expect("as")
        materialized = None
        if reader.key in ("not", "materialized"):
            materialized = not reader.take("not")
            reader.expect("materialized")
        position = reader.peek().position
        query = reader.enclosed(self._parse_plannable)
        if isinstance(query, exp.Merge):
            raise unsupported("MERGE inside WITH", position)
        search = self._read_search() if reader.take("search") else None
        cycle = self._read_cycle() if reader.take("cycle") else None
        return exp.CTE(
            this=query, alias=alias, materialized=materialized, search=search, cycle=cycle
        )

    def _read_search(self) -> Search:
        reader = self.reader
        depth_first = reader.expect_any("depth", "breadth") == "depth"
        reader.expect("first", "by")
        columns = reader.separated(reader.name)
        reader.expect("set")
        return Search(depth_first, columns, reader.name())

    def _read_cycle(self) -> Cycle:
        reader = self.reader
        columns = reader.separated(reader.name)
        reader.expect("set")
        mark = reader.name()
        closed: Expression = Constant("boolean", "true")
        still_open: Expression = Constant("boolean", "false")
        if reader.take("to"):
            closed = self._read_mark()
            reader.expect("default")
            still_open = self._read_mark()
        reader.expect("using")
        return Cycle(columns, mark, closed, still_open, reader.name())

    def _read_mark(self) -> Expression:
        position, mark = self.reader.token.position, read_operand(self.reader)
        if not isinstance(mark.operand if isinstance(mark, Cast) else mark, Constant):
            raise SqlState.SYNTAX_ERROR.error("a cycle mark must be a constant", position=position)
        return mark
