"""How large and how deep a statement may be. Later passes may recurse over any tree within them."""

from __future__ import annotations

from msgspec import Struct
from msgspec.structs import astuple

from splicepy.errors import DatabaseError, SqlState
from splicepy.sql.syntax.queries import ColumnName, Constant, Parameter, Query

MAX_STATEMENT_BYTES = 64 * 1024 * 1024
MAX_PARENTHESES = 250  # Open at once, whether around expressions, arguments or subqueries.
MAX_DEPTH = 1000  # Each operator, join or set operation in a chain is a level; AND and OR are flat.
MAX_BLOCK_DEPTH = 250  # Of PL/pgSQL's blocks, loops and branches.
MAX_GROUPING_SETS = 4096
MAX_CUBE_ELEMENTS = 12

_LEAVES = frozenset({Constant, ColumnName, Parameter})


def check_text(text: str) -> None:
    """Refuse a text that is too long, or that UTF-8 as PostgreSQL stores it cannot hold."""
    size = len(text)
    if size <= MAX_STATEMENT_BYTES and not text.isascii():
        try:
            size = len(text.encode())
        except UnicodeEncodeError as error:
            raise _invalid_character(text, error.start) from None
    if size > MAX_STATEMENT_BYTES:
        raise SqlState.PROGRAM_LIMIT_EXCEEDED.error(
            f"statement is longer than the limit of {MAX_STATEMENT_BYTES >> 20} MiB",
            hint="Split it up, or load the rows with COPY.",
        )
    if "\0" in text:
        raise _invalid_character(text, text.index("\0"))


def check_depth(statement: Struct) -> None:
    pending: list[tuple[tuple[object, ...], int]] = [((statement,), 0)]
    while pending:
        children, depth = pending.pop()
        if depth > MAX_DEPTH:
            raise too_deep()
        for child in children:
            if type(child) in _LEAVES:
                continue
            if isinstance(child, tuple):
                pending.append((child, depth))
            elif isinstance(child, Struct):
                # A query and its body are one level.
                pending.append((astuple(child), depth + (not isinstance(child, Query))))


def too_deep() -> DatabaseError:
    return SqlState.STATEMENT_TOO_COMPLEX.error(
        "statement is nested too deeply",
        detail=f"The limits are {MAX_PARENTHESES} levels of parentheses, and {MAX_DEPTH} levels "
        "of operators, joins and set operations.",
    )


def _invalid_character(text: str, index: int) -> DatabaseError:
    spelling = " ".join(f"0x{byte:02x}" for byte in text[index].encode(errors="surrogatepass"))
    return SqlState.CHARACTER_NOT_IN_REPERTOIRE.error(
        f'invalid byte sequence for encoding "UTF8": {spelling}', position=index + 1
    )
