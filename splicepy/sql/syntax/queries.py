"""Expressions and queries, which nest in one another."""

from __future__ import annotations

from typing import Literal, TypeAlias

from msgspec import Struct


class Name(Struct, frozen=True):
    """The name of a schema object."""

    name: str
    schema: str | None = None
    position: int = 0


class TypeName(Struct, frozen=True):
    name: str  # SQL's keyword spellings become PostgreSQL's own: int4, float8, bpchar, ...
    modifiers: tuple[int, ...] = ()  # Bare CHAR has (1,), as in PostgreSQL's grammar.
    position: int = 0


class Constant(Struct, frozen=True):
    kind: Literal["number", "string", "boolean", "null"]
    text: str  # A string's value; a number's digits, with its minus sign; "true" or "false".
    position: int = 0  # Of the token: the opening quote, or the first digit after any sign.


class Parameter(Struct, frozen=True):
    number: int  # $1 is 1.
    position: int = 0


class ColumnName(Struct, frozen=True):
    name: str
    qualifier: tuple[str, ...] = ()  # (), (table,) or (schema, table).
    position: int = 0


class Star(Struct, frozen=True):
    qualifier: tuple[str, ...] = ()
    position: int = 0


class Default(Struct, frozen=True):
    """The keyword DEFAULT, in VALUES or SET."""

    position: int = 0


class Operator(Struct, frozen=True):
    """`!=` is spelled `<>`; LIKE, ILIKE and their negations are ~~, ~~*, !~~ and !~~*."""

    name: str
    operands: tuple[Expression, ...]  # One for a prefix operator, else two.
    position: int = 0


class Logical(Struct, frozen=True):
    operator: Literal["and", "or", "not"]
    operands: tuple[Expression, ...]  # A chain of ANDs or ORs is flat.
    position: int = 0


class Is(Struct, frozen=True):
    operand: Expression
    test: Literal["null", "true", "false", "unknown"]
    negated: bool = False


class IsDistinct(Struct, frozen=True):
    left: Expression
    right: Expression
    negated: bool = False
    position: int = 0


class Between(Struct, frozen=True):
    operand: Expression
    low: Expression
    high: Expression
    negated: bool = False
    symmetric: bool = False
    position: int = 0


class InList(Struct, frozen=True):
    operand: Expression
    items: tuple[Expression, ...]
    negated: bool = False
    position: int = 0


class Case(Struct, frozen=True):
    operand: Expression | None
    branches: tuple[tuple[Expression, Expression], ...]
    otherwise: Expression | None = None
    position: int = 0


class Cast(Struct, frozen=True):
    """CAST(x AS t), x::t, t 'x' and N'x'."""

    operand: Expression
    type: TypeName
    position: int = 0


class FunctionCall(Struct, frozen=True):
    """A call, under the name that PostgreSQL's grammar gives it.

    Keyword forms become plain calls: extract('year', x), substring(s, from, count),
    position(haystack, needle), btrim(s, characters), timezone(zone, x), like_escape(p, e),
    current_date(). COALESCE, NULLIF, GREATEST and LEAST are calls too.
    """

    name: str
    arguments: tuple[Expression, ...] = ()
    schema: str | None = None
    star: bool = False  # count(*)
    distinct: bool = False
    order_by: tuple[OrderItem, ...] = ()
    filter: Expression | None = None
    position: int = 0


class RowConstructor(Struct, frozen=True):
    items: tuple[Expression, ...]
    position: int = 0


class ScalarSubquery(Struct, frozen=True):
    query: Query
    position: int = 0


class Exists(Struct, frozen=True):
    query: Query


class Quantified(Struct, frozen=True):
    """`x op ANY (query)` or `x op ALL (query)`. IN is `= ANY`, and NOT IN is NOT around it."""

    operand: Expression
    operator: str
    quantifier: Literal["any", "all"]
    query: Query
    position: int = 0


Expression: TypeAlias = (
    Constant
    | Parameter
    | ColumnName
    | Star
    | Default
    | Operator
    | Logical
    | Is
    | IsDistinct
    | Between
    | InList
    | Case
    | Cast
    | FunctionCall
    | RowConstructor
    | ScalarSubquery
    | Exists
    | Quantified
)


class Alias(Struct, frozen=True):
    name: str
    columns: tuple[str, ...] = ()


class TableReference(Struct, frozen=True):
    name: Name
    alias: Alias | None = None
    as_of: Expression | None = None  # AS OF SYSTEM TIME


class DerivedTable(Struct, frozen=True):
    query: Query
    alias: Alias | None
    lateral: bool = False


class FunctionTable(Struct, frozen=True):
    call: FunctionCall
    alias: Alias | None = None


class Join(Struct, frozen=True):
    """CROSS JOIN is an inner join with no condition."""

    kind: Literal["inner", "left", "right", "full"]
    left: FromItem
    right: FromItem
    on: Expression | None = None
    using: tuple[str, ...] = ()
    natural: bool = False
    alias: Alias | None = None


FromItem: TypeAlias = TableReference | DerivedTable | FunctionTable | Join


class SelectItem(Struct, frozen=True):
    expression: Expression
    alias: str | None = None


class OrderItem(Struct, frozen=True):
    expression: Expression
    descending: bool = False
    nulls_first: bool = False  # With the default filled in: true under DESC.


class Select(Struct, frozen=True):
    items: tuple[SelectItem, ...]
    sources: tuple[FromItem, ...] = ()  # The comma-separated items of FROM.
    where: Expression | None = None
    group_by: tuple[Expression, ...] = ()
    having: Expression | None = None
    distinct: bool = False
    distinct_on: tuple[Expression, ...] = ()


class Values(Struct, frozen=True):
    rows: tuple[tuple[Expression, ...], ...]


class SetOperation(Struct, frozen=True):
    operator: Literal["union", "intersect", "except"]
    all: bool
    left: Query
    right: Query


class CommonTable(Struct, frozen=True):
    alias: Alias
    query: Query
    materialized: bool | None = None


class Locking(Struct, frozen=True):
    strength: Literal["key share", "share", "no key update", "update"]
    tables: tuple[Name, ...] = ()
    wait: Literal["block", "nowait", "skip"] = "block"


class Query(Struct, frozen=True):
    """A body with its outer clauses. Parentheses around a query leave no node of their own."""

    body: Select | Values | SetOperation
    common_tables: tuple[CommonTable, ...] = ()
    order_by: tuple[OrderItem, ...] = ()
    limit: Expression | None = None  # Also FETCH FIRST; LIMIT ALL is None.
    offset: Expression | None = None
    locking: tuple[Locking, ...] = ()
