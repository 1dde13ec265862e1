"""Expressions and queries, which nest in one another."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, TypeAlias

from msgspec import Struct

if TYPE_CHECKING:
    from splicepy.sql.syntax.changes import Delete, Insert, Update


class Name(Struct, frozen=True):
    """The name of a schema object."""

    name: str
    schema: str | None = None
    position: int = 0


class TypeName(Struct, frozen=True):
    """The keyword CHAR is bpchar, so the name `char` is the one-byte type written "char"."""

    name: str  # SQL's keyword spellings become PostgreSQL's own: int4, float8, bpchar, ...
    modifiers: tuple[int, ...] = ()  # Bare CHAR has (1,), as in PostgreSQL's grammar.
    position: int = 0
    array: bool = False  # int[], int[3][] and int ARRAY alike: the bounds mean nothing.
    schema: str | None = None  # None also for pg_catalog, which is searched first.
    # An interval's, such as "day to second"; a precision is in `modifiers`. Those of a constant
    # are folded into its text instead, where that loses nothing: '1' day is '1 day'.
    fields: str = ""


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
    """`!=` is spelled `<>`; LIKE, ILIKE and their negations are ~~, ~~*, !~~ and !~~*.

    `s SIMILAR TO p` is `s ~ similar_to_escape(p)`, and OPERATOR(pg_catalog.op) is op.
    """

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


class Collate(Struct, frozen=True):
    """It names no collation, since the parser refuses those that do not sort by bytes."""

    operand: Expression
    position: int = 0


class FrameBound(Struct, frozen=True):
    kind: Literal[
        "unbounded preceding", "preceding", "current row", "following", "unbounded following"
    ]
    offset: Expression | None = None  # For "preceding" and "following".


class Frame(Struct, frozen=True):
    """The parser has checked the order of the bounds' kinds."""

    mode: Literal["rows", "range", "groups"]
    start: FrameBound
    end: FrameBound  # CURRENT ROW if only a start was written.
    exclude: Literal["no others", "current row", "group", "ties"] = "no others"


class Window(Struct, frozen=True):
    base: str | None = None  # The `w` of `(w ORDER BY x)`.
    partition_by: tuple[Expression, ...] = ()
    order_by: tuple[OrderItem, ...] = ()
    frame: Frame | None = None
    position: int = 0


class FunctionCall(Struct, frozen=True):
    """A call, under the name that PostgreSQL's grammar gives it.

    Keyword forms become plain calls: extract('year', x), substring(s, from, count),
    position(haystack, needle), btrim(s, characters), timezone(zone, x), like_escape(p, e),
    overlay(s, new, from, count), overlaps(start, end, start, end), current_date(),
    current_timestamp(3). COALESCE, NULLIF, GREATEST and LEAST are calls too.
    """

    name: str
    arguments: tuple[Expression, ...] = ()
    schema: str | None = None
    star: bool = False  # count(*)
    distinct: bool = False
    order_by: tuple[OrderItem, ...] = ()
    filter: Expression | None = None
    position: int = 0
    over: Window | str | None = None  # `OVER w` is the name; `OVER (w)` is a Window with a base.
    within_group: bool = False  # Then `order_by` holds its keys, and `arguments` the direct ones.
    # Empty unless an argument is named; then one for each, and the Nones all come first.
    argument_names: tuple[str | None, ...] = ()
    variadic: bool = False  # The last argument is marked VARIADIC.


class Grouping(Struct, frozen=True):
    """GROUPING(a, b)."""

    arguments: tuple[Expression, ...]
    position: int = 0


class ArrayConstructor(Struct, frozen=True):
    """ARRAY[a, b], perhaps empty. Inner brackets, as in ARRAY[[1], [2]], are these too."""

    items: tuple[Expression, ...]
    position: int = 0


class ArraySubquery(Struct, frozen=True):
    query: Query
    position: int = 0


class Slice(Struct, frozen=True):
    lower: Expression | None
    upper: Expression | None


class Subscript(Struct, frozen=True):
    """`a[1][2:3]` is one node with two subscripts; `(a[1])[2]` is two nodes."""

    operand: Expression
    subscripts: tuple[Expression | Slice, ...]
    position: int = 0


class FieldSelection(Struct, frozen=True):
    """`(x).f`, `$1.f` or `a[1].f`. Plain `x.f` is a ColumnName."""

    operand: Expression
    field: str | None  # None for `.*`.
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


class QuantifiedArray(Struct, frozen=True):
    """`x op ANY (array)` or `x op ALL (array)`."""

    operand: Expression
    operator: str
    quantifier: Literal["any", "all"]
    array: Expression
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
    | Collate
    | FunctionCall
    | RowConstructor
    | ScalarSubquery
    | Exists
    | Quantified
    | QuantifiedArray
    | Grouping
    | ArrayConstructor
    | ArraySubquery
    | Subscript
    | FieldSelection
)


class Alias(Struct, frozen=True):
    name: str
    columns: tuple[str, ...] = ()


class Sample(Struct, frozen=True):
    method: FunctionCall
    seed: Expression | None = None  # REPEATABLE


class TableReference(Struct, frozen=True):
    name: Name
    alias: Alias | None = None
    as_of: Expression | None = None  # AS OF SYSTEM TIME
    sample: Sample | None = None


class DerivedTable(Struct, frozen=True):
    query: Query
    alias: Alias | None
    lateral: bool = False


class TypedName(Struct, frozen=True):
    name: str
    type: TypeName


class FunctionTable(Struct, frozen=True):
    """A function in FROM. It sees the items to its left, with or without LATERAL."""

    call: FunctionCall
    alias: Alias | None = None
    ordinality: bool = False
    definitions: tuple[TypedName, ...] = ()  # `AS t (a int)`; the alias then has no columns.


class RowsFrom(Struct, frozen=True):
    """Two or more functions side by side. `unnest(a, b)` is ROWS FROM (unnest(a), unnest(b))."""

    functions: tuple[FunctionTable, ...]  # Each has only a call, and perhaps definitions.
    alias: Alias | None = None
    ordinality: bool = False


class Join(Struct, frozen=True):
    """CROSS JOIN is an inner join with no condition."""

    kind: Literal["inner", "left", "right", "full"]
    left: FromItem
    right: FromItem
    on: Expression | None = None
    using: tuple[str, ...] = ()
    natural: bool = False
    alias: Alias | None = None
    using_alias: str | None = None  # USING (a) AS j, which names only those columns.


FromItem: TypeAlias = TableReference | DerivedTable | FunctionTable | RowsFrom | Join


class SelectItem(Struct, frozen=True):
    expression: Expression
    alias: str | None = None


class OrderItem(Struct, frozen=True):
    expression: Expression
    descending: bool = False
    nulls_first: bool = False  # With the default filled in: true under DESC.


class NamedWindow(Struct, frozen=True):
    name: str
    window: Window


class Select(Struct, frozen=True):
    """`TABLE t` is SELECT * FROM t. SELECT INTO is read as a CreateTableAs."""

    items: tuple[SelectItem, ...]
    sources: tuple[FromItem, ...] = ()  # The comma-separated items of FROM.
    where: Expression | None = None
    group_by: tuple[Expression, ...] = ()
    having: Expression | None = None
    distinct: bool = False
    distinct_on: tuple[Expression, ...] = ()
    windows: tuple[NamedWindow, ...] = ()
    # Empty for a plain GROUP BY. Otherwise every set, with ROLLUP, CUBE and products expanded,
    # as indexes into `group_by`, which lists each key as often as it was written. So
    # `a, ROLLUP (b, a)` has the keys a, b, a and the sets (0, 1, 2), (0, 1), (0,);
    # `GROUP BY ()` has no keys and the one set ().
    grouping_sets: tuple[tuple[int, ...], ...] = ()
    distinct_sets: bool = False  # GROUP BY DISTINCT: of sets with equal keys, keep one.


class Values(Struct, frozen=True):
    rows: tuple[tuple[Expression, ...], ...]


class SetOperation(Struct, frozen=True):
    operator: Literal["union", "intersect", "except"]
    all: bool
    left: Query
    right: Query


class Search(Struct, frozen=True):
    depth_first: bool
    columns: tuple[str, ...]
    order: str


class Cycle(Struct, frozen=True):
    columns: tuple[str, ...]
    mark: str
    closed: Expression  # The mark of a row that closes a cycle.
    open: Expression
    path: str


class CommonTable(Struct, frozen=True):
    alias: Alias
    query: Query | Insert | Update | Delete
    materialized: bool | None = None
    recursive: bool = False  # True for each table of a WITH RECURSIVE, whatever it refers to.
    search: Search | None = None
    cycle: Cycle | None = None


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
    with_ties: bool = False  # Then there is an ORDER BY.
