"""What a request to /query asks for, and running it as one transaction."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Annotated

import msgspec
from msgspec import Meta, Raw, Struct

from splicepy.errors import SqlState
from splicepy.server.http.arguments import read_arguments
from splicepy.server.http.failures import Refusal
from splicepy.server.http.formats import Format, Outcome
from splicepy.session.conversation import Conversation, Descriptions
from splicepy.session.preparing import Typed
from splicepy.session.results import Columns, Result
from splicepy.values.failures import invalid_byte
from splicepy.values.types import Row

_NO_ARGUMENTS = Typed((), ())


class Query(Struct, forbid_unknown_fields=True):
    """Statements to run as one transaction. The last one's rows are returned."""

    sql: Annotated[str, Meta(examples=["SELECT $1::int + 1 AS next"])]
    parameters: Annotated[
        list[Raw] | None,
        Meta(description="For $1, $2 and so on. With these, even none, sql is one statement."),
    ] = None
    settings: Annotated[
        dict[str, str], Meta(description="Such as TimeZone or statement_timeout.")
    ] = {}
    max_rows: Annotated[int, Meta(ge=0, description="Further rows are left out.")] | None = None


def read_query(body: bytes) -> Query:
    try:
        query = msgspec.json.decode(body, type=Query)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        hint = 'Send an object such as {"sql": "SELECT $1::int", "parameters": [1]}.'
        raise Refusal(400, f"invalid request: {error}", hint) from None
    if any("\0" in name + value for name, value in query.settings.items()):
        raise invalid_byte()
    return query


def answer(
    session: Conversation,
    query: Query,
    known: Descriptions,
    format: Format,
    write: Callable[[bytes], None],
) -> bytes:
    """Write all but the end of the answer, commit, and give the end."""
    host, result = session.host, _start(session, query, known)
    write(format.opening(result.columns or Columns((), ()), host))
    count, is_truncated = 0, False
    for rows in _batches(session, result):
        if query.max_rows is not None and count + len(rows) > query.max_rows:
            rows, is_truncated = rows[: query.max_rows - count], True
        write(format.rows(rows))
        count += len(rows)
        if is_truncated:
            break
    was_query = result.command == "SELECT" or result.row_count < 0
    row_count = count if result.columns and was_query else result.row_count
    session.streams.finish(result, row_count)  # Or committing would compute the remaining rows.
    if session.block is not None and session.block.explicit:
        raise SqlState.ACTIVE_SQL_TRANSACTION.error(
            "the request left its transaction open, so it was rolled back",
            hint="A transaction cannot span requests. End with COMMIT, or leave out BEGIN.",
        )
    host.control.check()
    session.finish()
    notices = [f"{level}: {message}" for level, message in host.notices]
    counted = None if row_count < 0 else row_count
    return format.ending(Outcome(result.command, counted, is_truncated, notices))


def _start(session: Conversation, query: Query, known: Descriptions) -> Result:
    """Run the statements, the last only as far as its first rows."""
    result = Result("")
    if query.parameters is not None:
        statement = session.parse(query.sql, (), known)
        arguments = read_arguments(statement.types, query.parameters, session.host)
        return session.start(statement.request, arguments, True) if statement.request else result
    requests = session.statements_of(query.sql)
    for request in requests:
        for _ in _batches(session, result):  # Its later rows may fail, or have effects.
            pass
        result = session.start(request, _NO_ARGUMENTS, len(requests) == 1)
    return result


def _batches(session: Conversation, result: Result) -> Iterator[list[Row]]:
    yield result.rows
    while result.rest is not None:
        session.host.control.check()
        yield session.streams.fetch(result)
