"""PEP 249's cursor. Rows past the first thousand are computed as they are fetched."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from operator import length_hint
from typing import TYPE_CHECKING, Any, Self

from splicepy.dbapi.parameters import Parameters, in_order, numbered
from splicepy.dbapi.types import Column, describe
from splicepy.errors import Error, InterfaceError, ProgrammingError, SqlState
from splicepy.extras import require_extra
from splicepy.session.results import Columns, Result
from splicepy.sql.identifiers import parse_name, quote_identifier
from splicepy.sql.placeholders import original_position
from splicepy.values.python import to_python
from splicepy.values.routines import Environment
from splicepy.values.types import Row, Value

if TYPE_CHECKING:
    from splicepy.dbapi.connection import Connection
    from splicepy.session.session import Session

_Converters = list[tuple[int, Callable[[Value, Environment], object]]]


class Cursor:
    def __init__(self, connection: Connection, session: Session) -> None:
        self.connection = connection
        self.arraysize = 1
        self.closed = False
        self._session = session
        self._results: list[Result] = []  # The current one first.
        self._rows: Iterator[Row] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Row:
        return next(self._rows or self._no_rows())

    @property
    def description(self) -> list[Column] | None:
        columns = self._results[0].columns if self._results else None
        return None if columns is None else list(map(describe, columns.names, columns.types))

    @property
    def rowcount(self) -> int:
        """The rows changed or returned; -1 for a long query until all its rows are fetched."""
        return self._results[0].row_count if self._results else -1

    @property
    def statusmessage(self) -> str | None:
        return self._results[0].tag if self._results else None

    def execute(self, operation: str, parameters: Parameters | None = None) -> Self:
        self._results, self._rows = [], None
        if self.closed or type(operation) is not str:
            operation = self._checked(operation)
        if parameters is None:
            results = self._session.execute(operation)
        else:
            text, wanted = numbered(operation)
            values = in_order(wanted, parameters)
            try:
                results = self._session.execute(text, values)
            except Error as error:
                error.position = error.position and original_position(operation, error.position)
                raise
        self._results = results
        if results and results[0].columns is not None:
            self._open(results[0], results[0].columns)
        return self

    def executemany(self, operation: str, seq_of_parameters: Iterable[Parameters]) -> None:
        """All the rows are one transaction, in autocommit too. No result rows are kept."""
        self._results, self._rows = [], None
        text, wanted = numbered(self._checked(operation))
        failures: list[Exception] = []

        def rows() -> Iterator[Sequence[object]]:
            try:
                for row in seq_of_parameters:
                    yield in_order(wanted, row)
            except Exception as failure:
                failures.append(failure)
                raise

        try:
            self._results = [self._session.execute_many(text, rows())]
        except Error:
            if failures:  # The program's own iterator raised, so it gets its own exception.
                raise failures[0] from None
            raise

    def callproc(self, procname: str, parameters: Sequence[Any] = ()) -> Sequence[Any]:
        """Call a function. Its result is then fetched; the parameters come back unchanged."""
        name = parse_name(procname)
        quoted = ".".join(quote_identifier(part) for part in (name.schema, name.name) if part)
        placeholders = ", ".join(["%s"] * len(parameters))
        self.execute(f"SELECT * FROM {quoted.replace('%', '%%')}({placeholders})", parameters)
        return parameters

    def fetchone(self) -> Row | None:
        return next(self._rows or self._no_rows(), None)

    def fetchmany(self, size: int | None = None) -> list[Row]:
        count = self.arraysize if size is None else size
        return list(islice(self._rows or self._no_rows(), max(count, 0)))

    def fetchall(self) -> list[Row]:
        return list(self._rows or self._no_rows())

    def fetch_arrow(self) -> Any:
        """The remaining rows, as a `pyarrow.Table`."""
        rows = self._rows or self._no_rows()
        require_extra("columnar", "fetch_arrow")
        from splicepy.session.exporting import export_rows, export_whole

        session, result = self._session, self._results[0]
        rows = rows.rows if isinstance(rows, _Converted) else rows
        is_unread = isinstance(rows, _Streamed) and rows.is_unread
        table = session.go_on(result, partial(export_whole, session)) if is_unread else None
        if table is None:
            return export_rows(session, result, rows)
        self._rows = iter(())
        return table

    def fetch_df(self) -> Any:
        """The remaining rows, as a `pandas.DataFrame` whose columns have Arrow's types."""
        require_extra("pandas", "fetch_df")
        table = self.fetch_arrow()
        from pandas import ArrowDtype

        return table.to_pandas(types_mapper=ArrowDtype)

    def nextset(self) -> bool | None:
        """Move on to the result of the text's next statement, if there is one."""
        if len(self._results) < 2:
            return None
        _, result, *_ = self._results
        self._results = self._results[1:]
        self._rows = None
        if result.columns:
            self._open(result, result.columns)
        return True

    def setinputsizes(self, sizes: Sequence[Any]) -> None:
        """PEP 249 lets this do nothing: values are never cut, and need no reserved space."""

    def setoutputsize(self, size: int, column: int | None = None) -> None:
        """As `setinputsizes`."""

    def close(self) -> None:
        self.closed, self._results, self._rows = True, [], None

    def _open(self, result: Result, columns: Columns) -> None:
        converters: _Converters | None = columns.derived
        if converters is None:
            found = enumerate(map(to_python, columns.types))
            converters = columns.derived = [(place, convert) for place, convert in found if convert]
        rows = iter(result.rows) if result.rest is None else _Streamed(self._session, result)
        self._rows = _Converted(rows, converters, self._session.host) if converters else rows

    def _checked(self, operation: object) -> str:
        if self.closed:
            raise _cursor_error(InterfaceError, "the cursor is closed")
        if not isinstance(operation, str):
            message = f"the statement must be a str, not {type(operation).__name__}"
            raise SqlState.DATATYPE_MISMATCH.error(message)
        return str.__str__(operation)

    def _no_rows(self) -> Iterator[Row]:
        self._checked("")
        raise _cursor_error(ProgrammingError, "the last operation didn't produce a result")


def _cursor_error(kind: type[Error], message: str) -> Error:
    error = kind(message)
    error.sqlstate = SqlState.INVALID_CURSOR_STATE.value
    return error


class _Converted(Iterator[Row]):
    def __init__(self, rows: Iterator[Row], converters: _Converters, host: Environment) -> None:
        self.rows, self._converters, self._host = rows, converters, host

    def __next__(self) -> Row:
        values = list(next(self.rows))
        for place, convert in self._converters:
            if values[place] is not None:
                values[place] = convert(values[place], self._host)
        return tuple(values)


class _Streamed(Iterator[Row]):
    """Unlike a generator, this raises again after an error instead of seeming to have ended."""

    def __init__(self, session: Session, result: Result) -> None:
        self._session, self._result, self._batch = session, result, iter(result.rows)

    @property
    def is_unread(self) -> bool:
        return length_hint(self._batch) == self._result.fetched

    def __next__(self) -> Row:
        row = next(self._batch, None)
        if row is None and self._result.rest is not None:
            self._batch = iter(self._session.fetch(self._result))
            return next(self._batch)
        if row is None:
            raise StopIteration
        return row
