"""Build the trees of CREATE and DROP, for schemas and relations, and of TRUNCATE."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import lark
from msgspec.structs import replace

from splicepy.errors import SqlState, unsupported
from splicepy.sql.cursor import is_function_name, is_name
from splicepy.sql.expressions.calls import KEYWORD_CALLS
from splicepy.sql.expressions.operands import read_index_key
from splicepy.sql.identifiers import quote_identifier
from splicepy.sql.syntax import definitions as tree
from splicepy.sql.syntax.cohorts import CreateCohort
from splicepy.sql.syntax.queries import (
    Alias,
    Cast,
    ColumnName,
    CommonTable,
    Constant,
    Expression,
    Name,
    OrderItem,
    Query,
    Select,
    SelectItem,
    TableReference,
    TypeName,
)
from splicepy.sql.tokens import Token
from splicepy.sql.utility.grammar import Grammar, Phrase
from splicepy.sql.utility.tables import TABLE_PHRASES, TableParts, check_option, sequence_options

# Under the C collation each of these orders as its type's default class does.
_PLAIN_OPERATOR_CLASSES = frozenset(
    {"text_pattern_ops", "varchar_pattern_ops", "bpchar_pattern_ops"}
)
_GIN_OPERATOR_CLASSES = frozenset({"array_ops", "jsonb_ops", "jsonb_path_ops"})
_COPIED = frozenset(
    {"comments", "compression", "constraints", "defaults", "generated", "identity", "indexes"}
    | {"statistics", "storage"}
)


class _Persistence(NamedTuple):
    temporary: bool
    unlogged: bool


@cache
def grammar() -> Grammar:
    phrases = TABLE_PHRASES | {"INDEX_KEY": Phrase(_starts_key, read_index_key)}
    return Grammar(("definitions", "tables"), _Definitions(), phrases)


def _starts_key(token: Token) -> bool:
    return (
        is_name(token) or is_function_name(token) or token.key in KEYWORD_CALLS or token.key == "("
    )


@lark.v_args(inline=True)
class _Definitions(TableParts):
    def create_schema(
        self, if_not_exists: bool, name: str, owner: str | None, _: object
    ) -> tree.CreateSchema:
        return tree.CreateSchema(name, if_not_exists, owner)

    def create_own_schema(self, if_not_exists: bool, owner: str, _: object) -> tree.CreateSchema:
        return tree.CreateSchema("", if_not_exists, owner)

    def persistence(self, *words: str) -> _Persistence:
        return _Persistence("temp" in words or "temporary" in words, "unlogged" in words)

    def on_commit(self, *words: str) -> str | None:
        return " ".join(words[2:]) or None

    def storage(self, *parts: Any) -> Any:
        """Only ON COMMIT matters."""
        return parts[-2]

    def create_table(
        self, persistence: _Persistence, if_not_exists: bool, name: Name, *rest: Any
    ) -> tree.CreateTable:
        elements, _, on_commit = rest
        temporary, unlogged = persistence
        return tree.CreateTable(name, elements, if_not_exists, temporary, on_commit, unlogged)

    def create_table_as(
        self, persistence: _Persistence, if_not_exists: bool, name: Name, *rest: Any
    ) -> tree.CreateTableAs:
        columns, on_commit, source, with_data = rest
        temporary, unlogged = persistence
        return tree.CreateTableAs(
            name, columns, source.tree, with_data, if_not_exists, temporary, on_commit, unlogged
        )

    def like(self, table: Name, *options: tuple[str, str]) -> tree.LikeTable:
        including: frozenset[str] = frozenset()
        for verb, word in options:
            words = _COPIED if word == "all" else {word}
            including = including | words if verb == "including" else including - words
        return tree.LikeTable(table, including)

    def create_index(
        self, unique: bool, concurrently: bool, naming: tuple[str | None, bool], *rest: Any
    ) -> tree.CreateIndex:
        name, if_not_exists = naming
        table, method, pairs, include, nulls_distinct, _storage, where = rest
        keys, classes = zip(*pairs, strict=True)
        if unique and method != "btree":
            raise unsupported(f'a unique index with the method "{method}"')
        if method == "gin" and (include or any(k.descending or k.nulls_first for k in keys)):
            raise unsupported('INCLUDE, DESC or NULLS FIRST with the index method "gin"')
        for named in filter(None, classes):
            if (named in _GIN_OPERATOR_CLASSES) != (method == "gin") or method == "gist":
                message = f'operator class "{named}" does not exist for access method "{method}"'
                raise SqlState.UNDEFINED_OBJECT.error(message)
        index = tree.CreateIndex(
            name, table, keys, unique, include, where, concurrently, if_not_exists, nulls_distinct
        )
        is_ordered = method not in ("gin", "gist")
        return index if is_ordered else replace(index, method=method, operator_classes=classes)

    def table_method(self, name: str = "heap") -> None:
        if name != "heap":
            raise unsupported(f'the table access method "{name}"')

    def index_method(self, name: str = "btree") -> str:
        """An ordered index answers all that a hash or a block range index would."""
        if name not in ("btree", "hash", "brin", "gin", "gist"):
            raise unsupported(f'the index method "{name}"')
        return name

    def operator_class(self, name: Name | None = None) -> str | None:
        known = _PLAIN_OPERATOR_CLASSES | _GIN_OPERATOR_CLASSES
        if name and (name.name not in known or name.schema not in (None, "pg_catalog")):
            raise unsupported(f'the operator class "{name.name}"', name.position)
        return name.name if name else None

    def key(
        self, value: Expression, _collation: object, named: str | None, direction: str, nulls: str
    ) -> tuple[OrderItem, str | None]:
        descending = direction == "desc"
        return OrderItem(value, descending, nulls == "nulls first" if nulls else descending), named

    def index_name(self, name: str | None = None) -> tuple[str | None, bool]:
        return name, False

    def optional_index_name(self, name: str) -> tuple[str, bool]:
        return name, True

    def view_option(self, name: str, *value: str | None) -> str:
        if name != "check_option":
            raise unsupported(f'the view option "{name}"')
        return check_option(value[-1])

    def check_option(self, *words: str) -> tuple[str, ...]:
        return ("local" if "local" in words else "cascaded",) if words else ()

    def view(
        self, persistence: _Persistence, name: Name, columns: tuple[str, ...], *rest: Any
    ) -> tree.CreateView:
        options, source, clause = rest
        if persistence.unlogged:
            raise SqlState.SYNTAX_ERROR.error(
                "views cannot be unlogged because they do not have storage"
            )
        option, *others = options + clause or (None,)
        if others:
            raise SqlState.INVALID_PARAMETER_VALUE.error(
                'parameter "check_option" specified more than once'
            )
        return tree.CreateView(
            name, columns, source.tree, source.text, False, persistence.temporary, option
        )

    def recursive_view(
        self, persistence: _Persistence, name: Name, columns: tuple[str, ...], *rest: Any
    ) -> tree.CreateView:
        """It is short for a view that selects all of a recursive common table of its name."""
        view = self.view(persistence, name, columns, *rest)
        own, listed = quote_identifier(name.name), ", ".join(map(quote_identifier, columns))
        table = CommonTable(Alias(name.name, columns), view.query, recursive=True)
        items = tuple(SelectItem(ColumnName(column)) for column in columns)
        query = Query(Select(items, (TableReference(Name(name.name)),)), (table,))
        text = f"WITH RECURSIVE {own}({listed}) AS ({view.text}) SELECT {listed} FROM {own}"
        return replace(view, query=query, text=text)

    def replace_view(self, view: tree.CreateView) -> tree.CreateView:
        return replace(view, replace=True)

    def create_materialized_view(
        self, if_not_exists: bool, name: Name, columns: tuple[str, ...], *rest: Any
    ) -> tree.CreateMaterializedView:
        *_storage, source, with_data = rest
        return tree.CreateMaterializedView(
            name, columns, source.tree, source.text, with_data, if_not_exists
        )

    def create_dumped_cohort(
        self, if_not_exists: bool, name: Name, columns: tuple[str, ...], *rest: Any
    ) -> CreateCohort:
        _method, (kind, *bounds), source, with_data = rest
        start, end = (Cast(Constant("string", each), TypeName(kind)) for each in bounds)
        given = name, columns, source.tree, source.text, with_data, if_not_exists
        return CreateCohort(*given, period=(start, end), is_dumped=True)

    def create_sequence(
        self, persistence: _Persistence, if_not_exists: bool, name: Name, given: dict[str, Any]
    ) -> tree.CreateSequence:
        options = sequence_options(given, forbidden=("name",))
        return tree.CreateSequence(name, options, if_not_exists, *persistence)

    def drop(
        self, kind: tree.ObjectKind, if_exists: bool, names: tuple[Name, ...], cascade: bool
    ) -> tree.Drop:
        return tree.Drop(kind, names, if_exists, cascade)

    def drop_concurrently(
        self, if_exists: bool, names: tuple[Name, ...], cascade: bool
    ) -> tree.Drop:
        if cascade or len(names) > 1:
            raise unsupported(
                f"DROP INDEX CONCURRENTLY with {'CASCADE' if cascade else 'several indexes'}"
            )
        return tree.Drop("index", names, if_exists, concurrently=True)

    def drop_unqualified(
        self, kind: tree.ObjectKind, if_exists: bool, names: tuple[str, ...], cascade: bool
    ) -> tree.Drop:
        return tree.Drop(kind, tuple(map(Name, names)), if_exists, cascade)

    def truncate(self, names: tuple[Name, ...], identity: str, cascade: bool) -> tree.Truncate:
        return tree.Truncate(names, identity == "restart identity", cascade)

    def refuse_in_create_schema(self, *parts: object) -> None:
        self.refuse(*parts, prefix="CREATE SCHEMA ... ")

    def refuse_in_create_table(self, *parts: object) -> None:
        self.refuse(*parts, prefix="CREATE TABLE ... ")
