"""COPY FROM, as one statement of a session: from a client, or from files beside the session.

A client's data is spooled before any of it is loaded, since the statement may have to start over.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TYPE_CHECKING, TypeAlias

from msgspec.structs import replace

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import Column, Table
from splicepy.errors import SqlState, unsupported
from splicepy.executor.codegen.scalars import compile_row_function
from splicepy.executor.recursion import deep_recursion
from splicepy.executor.run import Run
from splicepy.importer.copy_formats import binary_as_text
from splicepy.importer.copy_options import read_copy_options
from splicepy.importer.formats import Contents, open_for_copy
from splicepy.importer.layout import Layout
from splicepy.importer.load import Job
from splicepy.importer.options import ImportOptions
from splicepy.importer.reading import CHUNK_SIZE, Source, find_sources, spooled_source
from splicepy.importer.survey import open_settled
from splicepy.planner.binder.coercion import as_condition
from splicepy.planner.binder.statements import bind_in_table
from splicepy.planner.binder.write_targets import target_columns
from splicepy.session.loading import load, table_to_load
from splicepy.session.preparing import binding_for
from splicepy.session.results import Result
from splicepy.sql.syntax.changes import CopyFrom, CopyTo
from splicepy.sql.syntax.queries import Expression, Name
from splicepy.values.types import Row

if TYPE_CHECKING:
    from splicepy.session.session import Session

# Told whether the format is binary, and the number of columns, once the data may start.
Announce: TypeAlias = Callable[[bool, int], None]


def unannounced(binary: bool, width: int) -> None:
    pass


def copy_from(
    session: Session,
    node: CopyFrom,
    chunks: Iterable[bytes],
    announce: Announce = unannounced,
    *,
    chunk_size: int = CHUNK_SIZE,
) -> Result:
    """The data may be cut anywhere. It is not asked for if the statement names a file."""
    action = partial(_copy_in, session, node, chunks, announce, chunk_size)
    return session.perform(f"COPY {node.table.name} FROM STDIN", action)


def run_copy(session: Session, node: CopyFrom | CopyTo) -> Result:
    """Run it where there is no client to send or take the data."""
    if node.file is None:
        raise SqlState.FEATURE_NOT_SUPPORTED.error(
            "COPY FROM STDIN needs a client that sends the rows"
            if isinstance(node, CopyFrom)
            else "COPY TO STDOUT needs a client that takes the rows",
            hint="Name a file, or use splicepy import, export or shell.",
        )
    if isinstance(node, CopyFrom):
        return _copy_in(session, node, (), unannounced, CHUNK_SIZE)
    from splicepy.session.copying_out import copy_out

    return copy_out(session, node, lambda row: None, unannounced)


def _copy_in(
    session: Session, node: CopyFrom, chunks: Iterable[bytes], announce: Announce, chunk_size: int
) -> Result:
    session.check_not_failed()
    host, label = session.host, f"COPY {node.table.name}"
    options = read_copy_options(node.options, True, node.file)
    condition = None if node.where is None else partial(_condition, session, node.where)

    def find_columns(run: Run, catalog: Catalog) -> list[Column]:
        if node.file is not None:
            host.gate.require_files("read")
        if options.policy.bad_file is not None:
            host.gate.require_files("write")
        names = [name.name for name in node.columns]
        table = table_to_load(session, catalog, node.table, names, options.policy.upsert)
        if condition is not None:
            condition(catalog, table)
        return copied_columns(table, node.columns)

    def checked(parts: Iterable[bytes]) -> Iterator[bytes]:
        for part in parts:
            host.control.check()
            yield part

    @contextmanager
    def open_source(source: Source, table: Table) -> Iterator[tuple[Layout, Contents]]:
        allowed = [each for each in table.columns if each.name in names]
        if options.by_name is None:
            allowed = copied_columns(table, tuple(map(Name, names)))
            opening = open_for_copy(source, table, allowed, options)
        else:
            opening = open_settled(source, table)
        with opening as (layout, contents):
            for column in map(table.columns.__getitem__, layout.given):
                if column not in allowed and not column.generated:
                    message = f'{source.label} has column "{column.name}", which COPY does not list'
                    raise SqlState.BAD_COPY_FILE_FORMAT.error(message)
            yield layout, contents

    def as_text(source: Source) -> Source:
        with source.open() as (_, content), source.errors():
            text = checked(binary_as_text(content, source.label, columns, host))
            return stack.enter_context(spooled_source(source.label, text, host.spill_directory))

    columns = session.in_statement(find_columns)
    names = [column.name for column in columns]
    for option in options.forced:
        options.forced_places(option, names)
    plain = ImportOptions(format="csv", compression=options.compression, encoding=options.encoding)
    reading, spool = options.by_name or plain, host.spill_directory
    with ExitStack() as stack:
        if node.file is None:
            announce(options.format in ("binary", "parquet"), len(columns))
            sources = [stack.enter_context(spooled_source(label, checked(chunks), spool, reading))]
        else:
            name = f"./{node.file}" if node.file == "-" else node.file
            sources = stack.enter_context(find_sources([name], reading, spool, host.notice))
            if [each.label for each in sources] == [f'file "{name}"']:
                sources = [replace(sources[0], label=label)]
        job = Job(
            sources=list(map(as_text, sources)) if options.format == "binary" else sources,
            open=open_source,
            tell=host.notice,
            policy=options.policy,
            condition=condition,
            chunk_size=chunk_size,
        )
        written, rejected = load(session, node.table, job, names)
    if rejected:
        host.notice(f"{rejected} bad {'row was' if rejected == 1 else 'rows were'} skipped")
    return Result("COPY", written)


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


def copied_columns(table: Table, names: tuple[Name, ...]) -> list[Column]:
    columns = target_columns(table, names)
    for column in columns:
        if column.generated and names:
            raise SqlState.INVALID_COLUMN_REFERENCE.error(
                f'column "{column.name}" is a generated column',
                detail="Generated columns cannot be used in COPY.",
            )
    return [column for column in columns if not column.generated]
