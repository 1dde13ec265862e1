"""Turn sqlglot's trees into ours.

Invariant: nothing is dropped. A node or an argument that is not asked for by name is refused.
"""

from __future__ import annotations

from typing import Any

from msgspec.structs import replace
from sqlglot import exp

from splicepy.errors import SqlState, unsupported
from splicepy.sql.queries.bridge import Finished
from splicepy.sql.queries.changes import ChangeParser
from splicepy.sql.syntax.changes import Delete, Insert, Merge, Update
from splicepy.sql.syntax.commands import Plannable
from splicepy.sql.syntax.definitions import CreateTableAs
from splicepy.sql.syntax.queries import (
    CommonTable,
    DerivedTable,
    FromItem,
    Join,
    Locking,
    OrderItem,
    Query,
    Select,
    SetOperation,
    Values,
)

_SET_OPERATORS: dict[type, Any] = {
    exp.Union: "union",
    exp.Intersect: "intersect",
    exp.Except: "except",
}
# By sqlglot's `update` and `key` flags.
_LOCK_STRENGTHS: dict[tuple[bool, bool], Any] = {
    (True, False): "update",
    (True, True): "no key update",
    (False, False): "share",
    (False, True): "key share",
}
_LOCK_WAITS: dict[bool | None, Any] = {None: "block", True: "nowait", False: "skip"}


class Queries(ChangeParser):
    """The way into this package: each method reads on from the reader's place."""

    def query(self) -> Query:
        return _query(self._parse_statement())

    def order_by(self) -> tuple[OrderItem, ...]:
        return _order_by(self._parse_order())

    def plannable(self) -> Plannable:
        statement = self.outermost()
        if not isinstance(statement, CreateTableAs):
            return statement
        self.reader.refuse("SELECT INTO inside another statement", statement.name.position)
        return statement.query

    def outermost(self) -> Plannable | CreateTableAs:
        """A whole statement, which alone may be a SELECT ... INTO."""
        statement = _plannable(self._parse_plannable(outermost=True))
        if not self.destination or not isinstance(statement, Query):
            return statement
        name, temporary, unlogged = self.destination
        return CreateTableAs(name, (), statement, temporary=temporary, unlogged=unlogged)


def _plannable(node: exp.Expr) -> Plannable:
    if isinstance(node, exp.Merge):
        target, using, on, clauses, with_ = _arguments(node, "this using on whens with_")
        return Merge(target, _source(using), _part(on), clauses, _common_tables(with_))
    return _query_or_change(node)


def _query_or_change(node: exp.Expr) -> Query | Insert | Update | Delete:
    if isinstance(node, exp.Insert):
        target, columns, source, overriding, conflict, returning, with_ = _arguments(
            node, "this columns expression overriding conflict returning with_"
        )
        return Insert(
            target,
            columns or (),
            _query(source) if source else None,
            _parts(returning),
            _common_tables(with_),
            overriding == "system",
            overriding == "user",
            conflict,
        )
    if isinstance(node, exp.Update):
        target, assignments, from_, where, returning, with_ = _arguments(
            node, "this assignments from_ where returning with_"
        )
        return Update(
            target,
            assignments,
            _sources(from_),
            _part(where),
            _parts(returning),
            _common_tables(with_),
        )
    if isinstance(node, exp.Delete):
        target, using, where, returning, with_ = _arguments(
            node, "this using where returning with_"
        )
        return Delete(
            target, _sources(using), _part(where), _parts(returning), _common_tables(with_)
        )
    return _query(node)


def _arguments(node: exp.Expr, names: str) -> list[Any]:
    wanted = names.split()
    for name, value in node.args.items():
        if value and name not in wanted:
            raise unsupported(f"{name.strip('_').upper()} in {node.key.upper()}")
    return [node.args.get(name) for name in wanted]


def _part(node: exp.Expr | None) -> Any:
    """The finished part that a node holds, itself or inside a clause such as WHERE."""
    if node is None:
        return None
    (this,) = _arguments(node, "this")
    return this if isinstance(node, Finished) else _part(this)


def _parts(nodes: list[exp.Expr] | None) -> tuple[Any, ...]:
    return tuple(map(_part, nodes or ()))


def _members(clause: exp.Expr | None) -> list[exp.Expr]:
    return _arguments(clause, "expressions")[0] if clause else []


def _query(node: exp.Expr) -> Query:
    if isinstance(node, exp.Subquery):
        return _with_outer_clauses(node)
    if isinstance(node, exp.Select):
        return Query(_select(node))
    if isinstance(node, exp.Values):
        return Query(Values(*_arguments(node, "rows")))
    if type(node) not in _SET_OPERATORS:
        raise unsupported(node.key.upper())
    left, right, distinct = _arguments(node, "this expression distinct")
    operator = _SET_OPERATORS[type(node)]
    return Query(SetOperation(operator, not distinct, _query(left), _query(right)))


def _with_outer_clauses(node: exp.Subquery) -> Query:
    """As in PostgreSQL, clauses outside parentheses join those inside, and may not repeat them."""
    this, with_, order, limit, offset, locks, ties = _arguments(
        node, "this with_ order limit offset locks ties"
    )
    inner = _query(this)
    for clause, outer, present in (
        ("ORDER BY", order, inner.order_by),
        ("OFFSET", offset, inner.offset),
        ("LIMIT", limit, inner.limit),
        ("WITH", with_, inner.common_tables),
    ):
        if outer and present:
            raise SqlState.SYNTAX_ERROR.error(f"multiple {clause} clauses not allowed")
    query = Query(
        inner.body,
        inner.common_tables or _common_tables(with_),
        inner.order_by or _order_by(order),
        inner.limit or _part(limit),
        inner.offset or _part(offset),
        (*inner.locking, *map(_locking, locks or ())),
        inner.with_ties or bool(ties),
    )
    if query.with_ties and not query.order_by:
        raise SqlState.SYNTAX_ERROR.error("WITH TIES cannot be specified without ORDER BY clause")
    if query.with_ties and any(lock.wait == "skip" for lock in query.locking):
        raise SqlState.SYNTAX_ERROR.error(
            "SKIP LOCKED and WITH TIES options cannot be used together"
        )
    return query


def _select(node: exp.Select) -> Select:
    items, from_, where, group, having, distinct, windows = _arguments(
        node, "expressions from_ where group having distinct windows"
    )
    keys, sets, distinct_sets = (
        _arguments(group, "keys sets distinct") if group else ((), (), False)
    )
    distinct_on = _parts(_members(*_arguments(distinct, "on"))) if distinct else ()
    return Select(
        _parts(items),
        _sources(from_),
        _part(where),
        keys,
        _part(having),
        bool(distinct) and not distinct_on,
        distinct_on,
        windows or (),
        sets,
        distinct_sets,
    )


def _order_by(clause: exp.Expr | None) -> tuple[OrderItem, ...]:
    items = (_arguments(item, "this desc nulls_first") for item in _members(clause))
    return tuple(OrderItem(_part(key), bool(desc), nulls_first) for key, desc, nulls_first in items)


def _common_tables(clause: exp.With | None) -> tuple[CommonTable, ...]:
    if clause is None:
        return ()
    members, recursive = _arguments(clause, "expressions recursive")
    tables = (_arguments(table, "alias this materialized search cycle") for table in members)
    return tuple(
        CommonTable(alias, _query_or_change(body), kept, recursive, search, cycle)
        for alias, body, kept, search, cycle in tables
    )


def _locking(node: exp.Lock) -> Locking:
    update, key, tables, wait = _arguments(node, "update key expressions wait")
    return Locking(_LOCK_STRENGTHS[update, bool(key)], _parts(tables), _LOCK_WAITS[wait])


def _sources(clause: exp.From | None) -> tuple[FromItem, ...]:
    return tuple(map(_source, _members(clause)))


def _source(node: exp.Expr) -> FromItem:
    this, alias, joins = _arguments(node, "this alias joins")
    source: FromItem
    if isinstance(node, Finished):
        source = this
    elif isinstance(node, exp.Subquery):
        source = DerivedTable(_query(this), alias)
    elif isinstance(node, exp.Lateral):
        source = replace(_source(this), lateral=True)
    elif isinstance(node, exp.Paren):
        source = replace(_source(this), alias=alias)
    else:
        raise unsupported(f"{node.key.upper()} in FROM")
    for join in joins or ():
        right, kind, method, on, using, using_alias = _arguments(
            join, "this kind method on using using_alias"
        )
        source = Join(
            kind or "inner",
            source,
            _source(right),
            _part(on),
            using or (),
            method == "natural",
            using_alias=using_alias,
        )
    return source
