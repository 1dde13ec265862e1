"""What a session keeps by name: prepared statements and cursors.

SQL and the wire protocol share both. Prepared statements outlast transactions, even failed ones.
"""

from __future__ import annotations

from time import time
from typing import TYPE_CHECKING

from msgspec import Struct, field

from splicepy.errors import SqlState

if TYPE_CHECKING:
    from splicepy.session.cursors import Cursor
    from splicepy.session.results import Columns
    from splicepy.session.statement_cache import Request
    from splicepy.values.types import SqlType


class NamedStatement(Struct):
    text: str  # As the client sent it.
    request: Request | None  # None for an empty text, which only the protocol can prepare.
    types: list[SqlType]  # Of its parameters.
    columns: Columns | None  # None if it gives no rows.
    from_sql: bool = False
    prepared_at: float = field(default_factory=time)


class Named:
    def __init__(self) -> None:
        self.statements: dict[str, NamedStatement] = {}  # The protocol's unnamed one is "".
        self.cursors: dict[str, Cursor] = {}

    def add_statement(self, name: str, statement: NamedStatement) -> None:
        if name and name in self.statements:
            message = f'prepared statement "{name}" already exists'
            raise SqlState.DUPLICATE_PREPARED_STATEMENT.error(message)
        self.statements[name] = statement

    def statement(self, name: str) -> NamedStatement:
        if name not in self.statements:
            subject = f'prepared statement "{name}"' if name else "unnamed prepared statement"
            raise SqlState.INVALID_STATEMENT_NAME.error(f"{subject} does not exist")
        return self.statements[name]

    def drop_statements(self) -> None:
        for name in [name for name in self.statements if name]:
            del self.statements[name]

    def cursor(self, name: str) -> Cursor:
        if name not in self.cursors:
            raise SqlState.INVALID_CURSOR_NAME.error(f'cursor "{name}" does not exist')
        return self.cursors[name]

    def close_cursors(self) -> None:
        for cursor in list(self.cursors.values()):
            cursor.close()
