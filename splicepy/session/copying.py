"""COPY, as one statement of a session: from and to a client, or a file beside the session.

Input is spooled before any of it is loaded, since the statement may have to start over.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import Column, Table, kind_of
from splicepy.errors import SqlState, unsupported
from splicepy.executor.codegen.scalars import compile_row_function
from splicepy.executor.recursion import deep_recursion
from splicepy.executor.run import Run
from splicepy.importer.copy_formats import RowEncoder, binary_as_text
from splicepy.importer.copy_options import read_copy_options
from splicepy.importer.header import copy_layout
from splicepy.importer.load import CHUNK_SIZE, Job
from splicepy.importer.reading import file_errors, spooled_source, without_end_marker
from splicepy.planner.binder.coercion import as_condition
from splicepy.planner.binder.statements import bind_in_table
from splicepy.planner.binder.write_targets import target_columns
from splicepy.session.loading import load, table_to_load
from splicepy.session.preparing import Planning, binding_for
from splicepy.session.results import Result
from splicepy.sql.syntax.changes import CopyFrom, CopyTo
from splicepy.sql.syntax.queries import (
    ColumnName,
    Expression,
    Name,
    Query,
    Select,
    SelectItem,
    TableReference,
)
from splicepy.values.types import Row

if TYPE_CHECKING:
    from splicepy.session.session import Session

# Told whether the format is binary, and the number of columns, once the data may start.
Announce: TypeAlias = Callable[[bool, int], None]
_READ_BYTES = 1 << 20


def _unannounced(binary: bool, width: int) -> None:
    pass


def copy_from(
    session: Session,
    node: CopyFrom,
    chunks: Iterable[bytes],
    announce: Announce = _unannounced,
    *,
    chunk_size: int = CHUNK_SIZE,
) -> Result:
    """The data may be cut anywhere. It is not asked for if the statement names a file."""
    action = partial(_copy_in, session, node, chunks, announce, chunk_size)
    return session.perform(f"COPY {node.table.name} FROM STDIN", action)


def copy_to(
    session: Session,
    node: CopyTo,
    write: Callable[[bytes], None],
    announce: Announce = _unannounced,
) -> Result:
    """`write` is given one row at a time, or nothing if the statement names a file."""
    subject = node.source.name if isinstance(node.source, Name) else "(...)"
    action = partial(_copy_out, session, node, write, announce)
    return session.perform(f"COPY {subject} TO STDOUT", action)


def run_copy(session: Session, node: CopyFrom | CopyTo) -> Result:
    """Run it where there is no client to send or take the data."""
    if node.file is not None:
        if isinstance(node, CopyFrom):
            return _copy_in(session, node, (), _unannounced, CHUNK_SIZE)
        return _copy_out(session, node, lambda row: None, _unannounced)
    raise SqlState.FEATURE_NOT_SUPPORTED.error(
        "COPY FROM STDIN needs a client that sends the rows"
        if isinstance(node, CopyFrom)
        else "COPY TO STDOUT needs a client that takes the rows",
        hint="Name a file, or use splicepy import or splicepy shell.",
    )


def _copy_in(
    session: Session, node: CopyFrom, chunks: Iterable[bytes], announce: Announce, chunk_size: int
) -> Result:
    session.check_not_failed()
    host, label = session.host, f"COPY {node.table.name}"
    options = read_copy_options(node.options, inward=True)
    condition = None if node.where is None else partial(_condition, session, node.where)

    def find_columns(run: Run, catalog: Catalog) -> list[Column]:
        if node.file is not None:
            host.gate.require_files("read")
        names = [name.name for name in node.columns]
        table = table_to_load(session, catalog, node.table, names)
        if condition is not None:
            condition(catalog, table)
        return _columns(table, node.columns)

    def checked(parts: Iterable[bytes]) -> Iterator[bytes]:
        for part in parts:
            host.control.check()
            yield part

    columns = session.in_statement(find_columns)
    names = [column.name for column in columns]
    for option in options.forced:
        options.forced_places(option, names)
    if node.file is None:
        announce(options.binary, len(columns))
    else:
        chunks = _file_chunks(node.file)
    with ExitStack() as stack:
        spool = partial(spooled_source, label, directory=host.spill_directory)
        if options.binary:
            sent = stack.enter_context(spool(checked(chunks))).content
            assert not isinstance(sent, Path)
            sent.seek(0)
            chunks = binary_as_text(sent, label, columns, host)
        else:
            chunks = without_end_marker(chunks)
        job = Job(
            sources=[stack.enter_context(spool(checked(chunks)))],
            encoding=options.encoding,
            read_layout=lambda reader, table: copy_layout(
                reader, table, _columns(table, tuple(map(Name, names))), options
            ),
            warn=host.notice,
            condition=condition,
            chunk_size=chunk_size,
        )
        return Result("COPY", load(session, node.table, job, names))


def _condition(
    session: Session, node: Expression, catalog: Catalog, table: Table
) -> Callable[[Row], object]:
    host = session.host
    binding = binding_for(host, catalog, [], ())
    with deep_recursion():
        bound = bind_in_table(node, table, "COPY FROM WHERE conditions", binding)
        test = as_condition(binding, bound, "WHERE")
        if test.has_subquery:
            raise unsupported("a subquery in a COPY FROM WHERE condition")
        host.gate.check_names(binding)
        variables = {column_id: var for var, (_, column_id) in binding.origins.items()}
        if any(each.generated and variables[each.id] in test.free for each in table.columns):
            raise unsupported("a generated column in a COPY FROM WHERE condition")
        holds = compile_row_function([variables[each.id] for each in table.columns], [test])
    return lambda row: holds(host, row)[0]


def _file_chunks(name: str) -> Iterator[bytes]:
    with file_errors(f'file "{name}"'), open(name, "rb") as file:
        yield from iter(partial(file.read, _READ_BYTES), b"")


def _columns(table: Table, names: tuple[Name, ...]) -> list[Column]:
    columns = target_columns(table, names)
    for column in columns:
        if column.generated and names:
            raise SqlState.INVALID_COLUMN_REFERENCE.error(
                f'column "{column.name}" is a generated column',
                detail="Generated columns cannot be used in COPY.",
            )
    return [column for column in columns if not column.generated]


def _copy_out(
    session: Session, node: CopyTo, write: Callable[[bytes], None], announce: Announce
) -> Result:
    session.check_not_failed()
    host, options = session.host, read_copy_options(node.options, inward=False)

    def start(run: Run, catalog: Catalog) -> tuple[Result, RowEncoder]:
        if node.file is not None:
            host.gate.require_files("write")
            if not Path(node.file).is_absolute():
                raise SqlState.INVALID_NAME.error("relative path not allowed for COPY to file")
        source = node.source
        if isinstance(source, Name):
            source = _whole_table(session, catalog, source, node.columns)
        planning = Planning(source, [], (), host, catalog, run.view)
        encoder = RowEncoder(options, planning.columns.names, planning.columns.types, host)
        return session.run_program(planning.compile(), planning.binding.arguments, run), encoder

    result, encoder = session.in_statement(start)
    assert result.columns is not None
    if node.file is None:
        announce(options.binary, len(result.columns.names))
        return _write_all(session, result, encoder, write, options.binary)
    with file_errors(f'file "{node.file}"', "write"), open(node.file, "wb") as file:
        return _write_all(session, result, encoder, file.write, options.binary)


def _write_all(
    session: Session,
    result: Result,
    encoder: RowEncoder,
    write: Callable[[bytes], object],
    is_binary: bool,
) -> Result:
    # Clients expect the binary signature in one message with the first row.
    lead, count, rows = encoder.opening, 0, result.rows
    if lead and not is_binary:
        write(lead)
        lead = b""
    while True:
        for row in rows:
            write(lead + encoder.encode(row))
            lead = b""
        count += len(rows)
        if result.rest is None:
            break
        session.host.control.check()
        rows = session.streams.fetch(result)
    if encoder.ending:
        write(lead + encoder.ending)
    return Result("COPY", count)


def _whole_table(session: Session, catalog: Catalog, name: Name, names: tuple[Name, ...]) -> Query:
    table = catalog.resolve(name.schema, name.name, session.host.search_path, name.position)
    if not isinstance(table, Table) or kind_of(table) != "table":
        raise SqlState.WRONG_OBJECT_TYPE.error(
            f'cannot copy from {kind_of(table)} "{name.name}"',
            hint="Try the COPY (SELECT ...) TO variant.",
        )
    items = tuple(SelectItem(ColumnName(column.name)) for column in _columns(table, names))
    return Query(Select(items, (TableReference(name),)))
