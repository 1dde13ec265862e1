"""COPY TO, as one statement of a session: to a client, or to a file beside the session."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, cast

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import Table, kind_of
from splicepy.errors import SqlState
from splicepy.executor.run import Run
from splicepy.extras import require_extra
from splicepy.importer.copy_formats import RowEncoder
from splicepy.importer.copy_options import CopyOptions, read_copy_options
from splicepy.importer.files import Place, output_file, through_codec
from splicepy.session.copying import Announce, copied_columns, unannounced
from splicepy.session.preparing import Planning
from splicepy.session.results import Columns, Result
from splicepy.sql.syntax.changes import CopyTo
from splicepy.sql.syntax.queries import ColumnName, Name, Query, Select, SelectItem, TableReference
from splicepy.values.types import Row

if TYPE_CHECKING:
    from splicepy.session.session import Session


def copy_to(
    session: Session,
    node: CopyTo,
    write: Callable[[bytes], None],
    announce: Announce = unannounced,
) -> Result:
    """`write` is given plain text one row at a time, and nothing if the statement names a file."""
    subject = node.source.name if isinstance(node.source, Name) else "(...)"
    action = partial(copy_out, session, node, write, announce)
    return session.perform(f"COPY {subject} TO STDOUT", action)


def copy_out(
    session: Session, node: CopyTo, write: Callable[[bytes], object], announce: Announce
) -> Result:
    session.check_not_failed()
    host, options = session.host, read_copy_options(node.options, False, node.file)
    if options.format == "parquet":
        require_extra("columnar", "Parquet")

    def start(run: Run, catalog: Catalog) -> tuple[Result, RowEncoder]:
        if node.file is not None:
            host.gate.require_files("write")
            if "://" not in node.file and not Path(node.file).is_absolute():
                raise SqlState.INVALID_NAME.error("relative path not allowed for COPY to file")
        source = node.source
        if isinstance(source, Name):
            source = _whole_table(session, catalog, source, node.columns)
        planning = Planning(source, [], (), host, catalog, run.view)
        encoder = RowEncoder(options, planning.columns.names, planning.columns.types, host)
        return session.run_program(planning.compile(), planning.binding.arguments, run), encoder

    result, encoder = session.in_statement(start)
    columns, rows = result.columns, _Counted(session, result)
    assert columns is not None
    with ExitStack() as stack:
        if node.file is not None:
            file = stack.enter_context(output_file(Place(node.file)))
        else:
            is_packed = options.format == "parquet" or options.compression in ("gzip", "zstd")
            announce(options.format == "binary" or is_packed, len(columns.names))
            file = cast(IO[bytes], _Sink(write))
        if options.format == "parquet":
            _write_parquet(session, columns, rows, file, options)
            return Result("COPY", rows.count)
        if (packing := through_codec(file, options.compression, "wb")) is not file:
            stack.enter_context(packing)
        # Clients expect the binary signature in one message with the first row.
        lead, put = encoder.opening, packing.write
        if lead and options.format != "binary":
            put(lead)
            lead = b""
        for row in rows:
            put(lead + encoder.encode(row))
            lead = b""
        if encoder.ending:
            put(lead + encoder.ending)
    return Result("COPY", rows.count)


def _write_parquet(
    session: Session, columns: Columns, rows: _Counted, file: IO[bytes], options: CopyOptions
) -> None:
    from splicepy.importer.parquet_output import write_parquet

    write_parquet(session.host, columns.names, columns.types, iter(rows), file, options.compression)


class _Counted:
    def __init__(self, session: Session, result: Result) -> None:
        self._session, self._result, self.count = session, result, 0

    def __iter__(self) -> Iterator[Row]:
        rows = self._result.rows
        while True:
            self.count += len(rows)
            yield from rows
            if self._result.rest is None:
                return
            self._session.host.control.check()
            rows = self._session.streams.fetch(self._result)


class _Sink(io.RawIOBase):
    def __init__(self, write: Callable[[bytes], object]) -> None:
        self._write, self._position = write, 0

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        if content := bytes(data):
            self._write(content)
        self._position += len(content)
        return len(content)

    def tell(self) -> int:
        return self._position


def _whole_table(session: Session, catalog: Catalog, name: Name, names: tuple[Name, ...]) -> Query:
    table = catalog.resolve(name.schema, name.name, session.host.search_path, name.position)
    if not isinstance(table, Table) or kind_of(table) not in ("table", "dataset"):
        raise SqlState.WRONG_OBJECT_TYPE.error(
            f'cannot copy from {kind_of(table)} "{name.name}"',
            hint="Try the COPY (SELECT ...) TO variant.",
        )
    items = tuple(SelectItem(ColumnName(column.name)) for column in copied_columns(table, names))
    return Query(Select(items, (TableReference(name),)))
