"""Build the trees of CREATE, ALTER, DROP, COMMENT and TRUNCATE."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import lark

from splicepy.errors import SqlState, unsupported
from splicepy.sql.cursor import is_function_name, is_name
from splicepy.sql.expressions.calls import KEYWORD_CALLS
from splicepy.sql.expressions.operands import read_windowless_call
from splicepy.sql.expressions.operators import read_collation
from splicepy.sql.expressions.type_names import read_type, starts_type
from splicepy.sql.identifiers import qualified_name
from splicepy.sql.reader import StatementReader
from splicepy.sql.syntax import definitions as tree
from splicepy.sql.syntax.queries import ColumnName, Expression, Name, OrderItem, Query
from splicepy.sql.tokens import Token
from splicepy.sql.utility.grammar import Grammar, Phrase, is_inside
from splicepy.sql.utility.tables import TableParts, sequence_options

_QUERY_STARTS = ("select", "values", "table", "with", "(")


class _SourceQuery(NamedTuple):
    query: Query
    text: str


class _Owner(NamedTuple):
    role: str


def read_definition(reader: StatementReader) -> tree.Definition:
    definition: tree.Definition = _grammar().read(reader)
    return definition


@cache
def _grammar() -> Grammar:
    phrases = {
        "RELATION": Phrase(
            lambda token: is_name(token) or token.key == "only", StatementReader.relation
        ),
        "TYPE_NAME": Phrase(starts_type, read_type),
        "EXPRESSION": Phrase(
            is_inside, _with_text(StatementReader.expression, tree.SourceExpression)
        ),
        "DEFAULT_VALUE": Phrase(
            is_inside, _with_text(StatementReader.restricted_expression, tree.SourceExpression)
        ),
        "QUERY": Phrase(
            lambda token: token.key in _QUERY_STARTS,
            _with_text(StatementReader.query, _SourceQuery),
        ),
        "INDEX_KEY": Phrase(_starts_key, _read_key),
        "_COLLATION": Phrase(is_name, read_collation),
    }
    return Grammar("definitions.lark", _Definitions(), phrases)


def _with_text(
    read: Callable[[StatementReader], Any], pair: Callable[[Any, str], object]
) -> Callable[[StatementReader], object]:
    def read_with_text(reader: StatementReader) -> object:
        first = reader.token
        return pair(read(reader), reader.text_since(first))

    return read_with_text


def _starts_key(token: Token) -> bool:
    return (
        is_name(token) or is_function_name(token) or token.key in KEYWORD_CALLS or token.key == "("
    )


def _read_key(reader: StatementReader) -> Expression:
    if reader.key == "(":
        return reader.enclosed(reader.expression)
    key = read_windowless_call(reader)
    if not isinstance(key, Name):
        return key
    if key.schema:  # Only a function's name may be qualified here.
        raise reader.syntax_error()
    return ColumnName(key.name, (), key.position)


def _column_path(path: tuple[str, ...]) -> tuple[Name, str]:
    if len(path) < 2:
        raise SqlState.SYNTAX_ERROR.error("column name must be qualified")
    return qualified_name(list(path[:-1])), path[-1]


def _change_owner(
    kind: tree.ObjectKind, if_exists: bool, name: Name, owner: _Owner
) -> tree.ChangeOwner:
    if if_exists:
        raise unsupported(f"ALTER {kind.upper()} IF EXISTS ... OWNER TO")
    return tree.ChangeOwner(kind, name, owner.role)


@lark.v_args(inline=True)
class _Definitions(TableParts):
    def create_schema(self, if_not_exists: bool, name: str, _: object) -> tree.CreateSchema:
        return tree.CreateSchema(name, if_not_exists)

    def create_table(
        self, if_not_exists: bool, name: Name, elements: tuple[Any, ...], *_: object
    ) -> tree.CreateTable:
        return tree.CreateTable(name, elements, if_not_exists)

    def create_table_as(
        self, if_not_exists: bool, name: Name, columns: tuple[str, ...], *rest: Any
    ) -> tree.CreateTableAs:
        *_storage, source, data = rest
        return tree.CreateTableAs(
            name, columns, source.query, data != "with no data", if_not_exists
        )

    def create_index(
        self,
        unique: bool,
        concurrently: bool,
        naming: tuple[str | None, bool],
        table: Name,
        _method: None,
        keys: tuple[OrderItem, ...],
        include: tuple[str, ...],
        *rest: Any,
    ) -> tree.CreateIndex:
        name, if_not_exists = naming
        *_storage, where = rest
        return tree.CreateIndex(
            name, table, keys, unique, include, where, concurrently, if_not_exists
        )

    def index_name(self, name: str | None = None) -> tuple[str | None, bool]:
        return name, False

    def optional_index_name(self, name: str) -> tuple[str, bool]:
        return name, True

    def create_view(
        self,
        replace: bool,
        name: Name,
        columns: tuple[str, ...],
        _: object,
        source: _SourceQuery,
        __: object,
    ) -> tree.CreateView:
        return tree.CreateView(name, columns, source.query, source.text, replace)

    def create_sequence(
        self, if_not_exists: bool, name: Name, given: dict[str, Any]
    ) -> tree.CreateSequence:
        if "sequence" in given:
            raise SqlState.SYNTAX_ERROR.error("invalid sequence option SEQUENCE NAME")
        if given.get("owned") == ("none",):
            del given["owned"]
        return tree.CreateSequence(name, sequence_options(given), if_not_exists)

    def alter_table(
        self, if_exists: bool, name: Name, actions: tuple[Any, ...]
    ) -> tree.AlterTable | tree.ChangeOwner:
        actions = tuple(action for action in actions if action is not None)  # Drops the hints.
        if not any(isinstance(action, _Owner) for action in actions):
            return tree.AlterTable(name, actions, if_exists)
        if len(actions) > 1:
            raise unsupported("OWNER TO together with other actions")
        return _change_owner("table", if_exists, name, actions[0])

    def alter_object(
        self, kind: tree.ObjectKind, if_exists: bool, name: Name, owner: _Owner
    ) -> tree.ChangeOwner:
        return _change_owner(kind, if_exists, name, owner)

    def alter_schema(self, name: str, owner: _Owner) -> tree.ChangeOwner:
        return tree.ChangeOwner("schema", Name(name), owner.role)

    def alter_sequence(
        self, if_exists: bool, name: Name, change: _Owner | dict[str, Any]
    ) -> tree.ChangeOwner | tree.OwnSequence:
        if isinstance(change, _Owner):
            return _change_owner("sequence", if_exists, name, change)
        for word in change:
            if word != "owned":
                raise unsupported(f"ALTER SEQUENCE ... {word.upper()}")
        if if_exists:
            raise unsupported("ALTER SEQUENCE IF EXISTS")
        if change["owned"] == ("none",):
            raise unsupported("ALTER SEQUENCE ... OWNED BY NONE")
        return tree.OwnSequence(name, *_column_path(change["owned"]))

    def owner(self, role: str) -> _Owner:
        return _Owner(role)

    def add_column(self, if_not_exists: bool, column: tree.ColumnDefinition) -> tree.AddColumn:
        return tree.AddColumn(column, if_not_exists)

    def drop_column(self, if_exists: bool, name: str, cascade: bool) -> tree.DropColumn:
        return tree.DropColumn(name, if_exists, cascade)

    def drop_constraint(self, if_exists: bool, name: str, cascade: bool) -> tree.DropConstraint:
        return tree.DropConstraint(name, if_exists, cascade)

    def alter_column(
        self, name: str, change: bool | tree.Identity | tree.SourceExpression | None
    ) -> tree.TableAction:
        if isinstance(change, bool):
            return tree.SetNotNull(name, change)
        if isinstance(change, tree.Identity):
            return tree.AddIdentity(name, change)
        return tree.SetDefault(name, change)

    def cascade(self, word: str = "restrict") -> bool:
        return word == "cascade"

    def drop(
        self, kind: tree.ObjectKind, if_exists: bool, names: tuple[Name, ...], cascade: bool
    ) -> tree.Drop:
        return tree.Drop(kind, names, if_exists, cascade)

    def drop_schemas(self, if_exists: bool, names: tuple[str, ...], cascade: bool) -> tree.Drop:
        return tree.Drop("schema", tuple(map(Name, names)), if_exists, cascade)

    def comment(self, kind: tree.ObjectKind, name: Name, text: str | None) -> tree.Comment:
        return tree.Comment(kind, name, text)

    def comment_on_schema(self, name: str, text: str | None) -> tree.Comment:
        return tree.Comment("schema", Name(name), text)

    def comment_on_column(self, path: tuple[str, ...], text: str | None) -> tree.Comment:
        table, column = _column_path(path)
        return tree.Comment("table", table, text, column)

    def truncate(self, names: tuple[Name, ...], identity: str, cascade: bool) -> tree.Truncate:
        return tree.Truncate(names, identity == "restart identity", cascade)

    def refuse_in_create_schema(self, *parts: object) -> None:
        self.refuse(*parts, prefix="CREATE SCHEMA ... ")

    def refuse_in_create_table(self, *parts: object) -> None:
        self.refuse(*parts, prefix="CREATE TABLE ... ")

    def refuse_in_alter(self, *parts: object) -> None:
        self.refuse(*parts, prefix="ALTER ... ")

    def refuse_in_alter_column(self, *parts: object) -> None:
        self.refuse(*parts, prefix="ALTER COLUMN ... ")

    def refuse_view_options(self) -> None:
        raise unsupported("CREATE VIEW ... WITH options")

    def refuse_in_drop(self, *parts: object) -> None:
        self.refuse(*parts, prefix="DROP ")
