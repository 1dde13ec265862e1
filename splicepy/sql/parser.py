"""Parse one statement. Calls share nothing that changes, so any thread may make them."""

from __future__ import annotations

from importlib import import_module

from splicepy.errors import SqlState
from splicepy.sql import limits
from splicepy.sql.expressions.type_names import read_type
from splicepy.sql.openings import choose_grammar
from splicepy.sql.reader import PLANNABLE_STARTS, StatementReader
from splicepy.sql.syntax.commands import Statement
from splicepy.sql.syntax.queries import TypeName


def parse(text: str) -> Statement:
    """The tree of the one statement in `text`.

    Raises 42601 for what PostgreSQL's grammar rejects, 0A000 for what the trees cannot hold,
    and 54000 or 54001 beyond the bounds in `limits`.
    """
    limits.check_text(text)
    return read_whole(StatementReader(text))


def parse_type(text: str) -> TypeName:
    """Read a type's name, as regtype does."""
    reader = StatementReader(text)
    name = read_type(reader)
    if reader.token.kind != "end":
        raise reader.syntax_error()
    if reader.deferred:
        raise reader.deferred
    return name


def read_whole(reader: StatementReader) -> Statement:
    """The one statement that the reader's tokens make up."""
    _skip_semicolons(reader)
    try:
        statement = _statement(reader)
    except RecursionError:  # The host program left less stack than the limits assume.
        raise limits.too_deep() from None
    terminated = _skip_semicolons(reader)
    if reader.token.kind != "end":
        if terminated and reader.token.kind != "error":
            raise SqlState.SYNTAX_ERROR.error(
                "cannot insert multiple commands into a prepared statement"
            )
        raise reader.syntax_error()
    if reader.deferred:
        raise reader.deferred
    if len(reader.tokens) > limits.MAX_DEPTH // 2:  # No token adds more than two levels.
        limits.check_depth(statement)
    return statement


def _statement(reader: StatementReader) -> Statement:
    if reader.key in PLANNABLE_STARTS:
        return reader.outermost()
    family = import_module(f"splicepy.sql.utility.{choose_grammar(reader)}")
    statement: Statement = family.grammar().read(reader)
    return statement


def _skip_semicolons(reader: StatementReader) -> bool:
    start = reader.index
    while reader.key == ";":
        reader.advance()
    return reader.index > start
