"""Creating and changing datasets and foreign tables."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import closing
from typing import TYPE_CHECKING

from msgspec.structs import replace

from splicepy.catalog.locations import has_unclear_login, names_database, shown_url
from splicepy.catalog.objects import Column, Dataset, ForeignSource, Table
from splicepy.errors import Error, SqlState, unsupported
from splicepy.executor.ddl.context import SchemaChange, existing_column
from splicepy.executor.ddl.tables import create_table
from splicepy.external.patience import patiently
from splicepy.external.service import require_libraries
from splicepy.importer.names import column_names
from splicepy.sql.parser import parse_type
from splicepy.sql.syntax import definitions as ddl
from splicepy.sql.syntax import external as syntax
from splicepy.values import types as t
from splicepy.values.text import names_objects

if TYPE_CHECKING:
    from splicepy.external.delta import Log

_COMPRESSIONS = ("zstd", "snappy", "gzip", "lz4", "brotli", "none")
_DATABASE_OPTIONS = ("table", "schema", "user", "password")
_PARTITION_TYPES = (*t.INTEGER_TYPES, t.TEXT, t.VARCHAR, t.BOOLEAN, t.DATE)
_invalid = SqlState.INVALID_PARAMETER_VALUE.error
_bad_definition = SqlState.INVALID_TABLE_DEFINITION.error


def define_external(
    change: SchemaChange, node: syntax.CreateExternal | syntax.AlterExternal
) -> str:
    """Give the command's tag."""
    change.host.control.before_wait()
    if isinstance(node, syntax.CreateExternal):
        _create(change, node)
        return f"CREATE {node.kind.upper()}"
    _alter(change, node)
    return f"ALTER {node.kind.upper()}"


def _create(change: SchemaChange, node: syntax.CreateExternal) -> None:
    schema = change.schema_for(node.name)
    if schema.process is not None:
        raise unsupported(f"a temporary {node.kind}")
    if not change.claim(schema.id, node.name.name, node.if_not_exists):
        return
    location, options = absolute_location(node.location), dict(node.options)
    if node.kind == "dataset":
        _create_dataset(change, node, _dataset(location, options))
        return
    source = foreign_source(location, options, node.name.name)
    require_libraries(source)
    inferred = {} if node.elements else _infer(change, source, node.name.name)
    table = replace(_define(change, node, inferred), external=source)
    if table.checks or any(each.default or each.generated for each in table.columns):
        raise unsupported("a default, a generated column or a CHECK in a foreign table")
    if node.elements:
        _verify(change, table, source)
    change.editor.save(table)


def _alter(change: SchemaChange, node: syntax.AlterExternal) -> None:
    if change.skips(node.name, node.if_exists):
        return
    table = change.resolve(node.name, node.kind)
    assert isinstance(table, Table) and table.external is not None
    change.editor.lock(table.id)
    old = table.external
    location = old.location if node.location is None else absolute_location(node.location)
    given = dict(old.options) | (
        {"compression": old.compression} if isinstance(old, Dataset) else {}
    )
    for name in (name for name, value in node.options if value is None and name not in given):
        raise SqlState.UNDEFINED_OBJECT.error(f'option "{name}" not found')
    options = {k: v for k, v in (given | dict(node.options)).items() if v is not None}
    if not isinstance(old, Dataset):
        source = foreign_source(location, options, table.name)
        require_libraries(source)
        _verify(change, table, source)
        change.editor.save(replace(table, external=source))
        return
    require_libraries(
        dataset := replace(_dataset(location, options), partition_by=old.partition_by)
    )
    from splicepy.external.delta import Log

    if location != old.location:
        raise unsupported("changing a dataset's location")
    Log(dataset)
    change.editor.save(replace(table, external=dataset))


def absolute_location(location: str) -> str:
    """Whatever directory a later process runs in."""
    if not location or "\0" in location:
        raise _invalid("the location is empty")
    if location.startswith("sqlite:///"):
        return "sqlite:///" + os.path.abspath(location.removeprefix("sqlite:///"))
    path = location.removeprefix("file://")
    return location if "://" in path else os.path.abspath(path)


def foreign_source(location: str, options: dict[str, str], name: str) -> ForeignSource:
    is_database = names_database(location, options)
    if is_database and has_unclear_login(location):
        hint = "Write @, / and ? as %40, %2F and %3F, or give OPTIONS (password '...')."
        raise _invalid("the location has a character that makes its login unclear", hint=hint)
    if is_database:
        options.setdefault("table", name)
        for each in options.keys() - _DATABASE_OPTIONS:
            hint = f"A database takes {', '.join(_DATABASE_OPTIONS)}. Put the rest in its URL."
            raise _invalid(f'option "{each}" not recognized', hint=hint)
    return ForeignSource(location, tuple(options.items()), is_database)


def _dataset(location: str, options: dict[str, str]) -> Dataset:
    compression = options.pop("compression", _COMPRESSIONS[0])
    if compression not in _COMPRESSIONS:
        raise _invalid(f"compression must be one of {', '.join(_COMPRESSIONS)}")
    for name in options if "://" not in location else ():
        raise _invalid(f'option "{name}" not recognized')
    if "%" in location:  # deltalake decodes it for some of its files, and not for others.
        raise _invalid("a dataset's location cannot have a percent sign")
    return Dataset(location.rstrip("/") or "/", tuple(options.items()), compression)


def _define(
    change: SchemaChange, node: syntax.CreateExternal, inferred: Mapping[str, tuple[str, bool]]
) -> Table:
    """As a plain table. `inferred` has each column's type, and whether it is NOT NULL."""
    for element in node.elements:
        parts = element.constraints if isinstance(element, ddl.ColumnDefinition) else [element]
        if any(isinstance(each, ddl.KeyConstraint | ddl.ForeignKeyConstraint) for each in parts):
            raise unsupported(f"a primary, unique or foreign key in a {node.kind}")
    elements = node.elements or tuple(
        ddl.ColumnDefinition(name, parse_type(type), not_null)
        for name, (type, not_null) in inferred.items()
    )
    create_table(change, ddl.CreateTable(node.name, elements))
    table = change.resolve(replace(node.name, schema=change.schema_for(node.name).name))
    assert isinstance(table, Table)
    if table.indexes or table.primary_key_name:
        raise unsupported(f"an index in a {node.kind}")
    for column in table.columns:
        _check_column(table, column, node.kind)
    return table


def _check_column(table: Table, column: Column, kind: str) -> None:
    """The rows outlast any change to the database's own types and functions."""
    element = column.type.element or column.type
    if element.labels is not None or element.fields is not None or names_objects(element):
        raise unsupported(f"a column of type {t.format_type(column.type)} in a {kind}")
    if column.generated and any(used != table.id for used, _ in column.generated.uses):
        raise unsupported(f"a generated column that calls a stored function in a {kind}")


def _infer(change: SchemaChange, source: ForeignSource, name: str) -> dict[str, tuple[str, bool]]:
    host = change.host
    if source.is_database:
        from splicepy.external.databases import RemoteTable

        types = patiently(lambda: RemoteTable(source, name), host.control).types
        types = dict(zip(column_names(list(types)), types.values(), strict=True))
    else:
        from splicepy.external.file_reading import as_options, hints_as_options
        from splicepy.external.file_tables import list_files, reading_of
        from splicepy.importer.inference import infer_columns
        from splicepy.importer.reading import CHUNK_SIZE, file_source
        from splicepy.importer.workers import Workers

        files = patiently(lambda: list_files(source), host.control)
        if not files:
            message = f'there are no files at "{shown_url(source.location)}" to take columns from'
            raise SqlState.UNDEFINED_FILE.error(message)

        def tell(message: str, level: str) -> None:
            host.notice(as_options(message), level)

        sources = [file_source(file, reading_of(source)[1]) for file in files]
        with (
            closing(
                Workers(sources, CHUNK_SIZE, None, host.workers, host.control.check)
            ) as workers,
            hints_as_options(),
        ):
            types = infer_columns(sources, workers, CHUNK_SIZE, tell).columns
    return {name: (t.format_type(type), False) for name, type in types.items()}


def _verify(change: SchemaChange, table: Table, source: ForeignSource) -> None:
    """A source may be away for now, so what is wrong with it is only warned of."""
    if source.is_database:
        from splicepy.external.databases import RemoteTable

        def check() -> None:
            RemoteTable(source, table.name).check_columns(table)
    else:
        from splicepy.external.file_tables import check_columns, reading_of

        reading_of(source)

        def check() -> None:
            check_columns(table, source)

    try:
        patiently(check, change.host.control)
    except Error as error:
        if error.sqlstate == SqlState.QUERY_CANCELED:
            raise
        change.host.notice(error.message, "warning")


def _create_dataset(change: SchemaChange, node: syntax.CreateExternal, dataset: Dataset) -> None:
    """A Delta table that is at the location already is attached, if it has the same columns."""
    require_libraries(dataset)
    from splicepy.external.datasets import set_head
    from splicepy.external.delta import Log

    where = f'"{shown_url(dataset.location)}"'
    for other in change.catalog.tables():
        if isinstance(other.external, Dataset) and _overlaps(other.external, dataset):
            raise SqlState.OBJECT_IN_USE.error(f'{where} is in use by dataset "{other.name}"')
    log = Log.find(dataset)
    if log is None and not node.elements:
        raise _bad_definition(f"there is no dataset at {where} to take columns from")
    table = _define(change, node, {} if node.elements or log is None else log.columns())
    names = node.partition_by or (log.partition_names if log else ())
    if log is not None and not all(map(table.find_column, log.partition_names)):
        raise _other_columns(where, log)
    keys = [existing_column(table, name, "named in PARTITION BY ") for name in names]
    if len(set(names)) < len(names) or len(keys) >= len(table.columns):
        raise _bad_definition("PARTITION BY must name different columns, and leave one out")
    for column in (each for each in keys if each.type.base not in _PARTITION_TYPES):
        raise _bad_definition(
            f"a dataset cannot be partitioned by a column of type {t.format_type(column.type)}",
            hint="Use an integer, text, boolean or date column, which may be a generated one.",
        )
    dataset = replace(dataset, partition_by=tuple(column.id for column in keys))
    required = [name for name in names if log is None or log.columns().get(name, ("", False))[1]]
    columns = (replace(c, not_null=True) if c.name in required else c for c in table.columns)
    table = replace(table, columns=tuple(columns), external=dataset)
    if log is None:
        log = Log.create(dataset, table)
    elif misfit := log.misfit(table, whole=True):
        if not node.elements and not node.partition_by:
            raise unsupported(f"the type of {misfit} in the Delta table at {where}")
        raise _other_columns(where, log)
    change.editor.save(table)
    set_head(change.run.transaction, table, log.version)


def _other_columns(where: str, log: Log) -> Error:
    theirs = ", ".join(f"{name} {type}" for name, (type, _) in log.columns().items())
    return _bad_definition(
        f"the dataset at {where} has other columns or partitions",
        detail=f"It has ({theirs}), partitioned by ({', '.join(log.partition_names)}).",
    )


def _overlaps(one: Dataset, other: Dataset) -> bool:
    """Each would take the other's files for leftovers."""
    low, high = sorted(
        os.path.realpath(d.location) + "/" if "://" not in d.location else d.location + "/"
        for d in (one, other)
    )
    endpoints = (dict(each.options).get("endpoint_url") for each in (one, other))
    return high.startswith(low) and len(set(endpoints)) == 1
