"""CONSOLIDATE, and one dataset absorbing another."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from splicepy.cache.arrays import Array
from splicepy.catalog.objects import Table
from splicepy.errors import SqlState
from splicepy.executor.ddl.context import SchemaChange
from splicepy.executor.ddl.dropping import drop_objects
from splicepy.executor.run import Host
from splicepy.executor.write.writer import table_writer
from splicepy.external import datasets
from splicepy.external.arrays import to_values
from splicepy.external.delta import DataFile
from splicepy.external.service import External
from splicepy.sql.syntax.external import Absorb


def consolidate(host: Host, external: External, table: Table) -> str:
    def read(files: Sequence[DataFile]) -> Iterator[Sequence[Array]]:
        return (cells for _, cells in external.of_data_files(table, files).read(table.columns, ()))

    host.control.before_wait()
    merged, added = datasets.consolidate(host.manager, table, read, host.control.check)
    return f'dataset "{table.name}": {merged} small files were merged into {added}'


def absorb(change: SchemaChange, external: External, node: Absorb) -> None:
    """Append the other's rows and drop it, so that no snapshot has them twice, or not at all."""
    target, source = (change.resolve(name, "dataset") for name in (node.name, node.other))
    assert isinstance(target, Table) and isinstance(source, Table)
    ours, theirs = ({c.name: c.type for c in each.columns} for each in (target, source))
    if target.id == source.id or ours != theirs:
        raise SqlState.DATATYPE_MISMATCH.error(
            f'dataset "{target.name}" cannot absorb "{source.name}"',
            detail="It must be another dataset, whose columns have the same names and types.",
        )
    run, writer = change.run, table_writer(change.catalog, target)
    writer.open(run)
    change.editor.lock(source.id)
    files = external.file_table(source, run.transaction.latest())
    drop_objects(change, [source], cascade=False)
    by_name = {column.name: column for column in source.columns}
    is_plain = not (target.checks or writer.format.generate)
    append = external.start_append(run, target)
    for count, arrays in files.read([by_name[each.name] for each in target.columns], ()):
        pairs = list(zip(arrays, target.columns, strict=True))
        if is_plain and not any(array.null_count and column.not_null for array, column in pairs):
            append.add_arrays(arrays)
        else:
            values = (to_values(array, column.type) for array, column in pairs)
            run.new_rows += zip(*values, strict=True)
            writer.flush(run)
        run.row_count += count
    append.finish(run)
    writer.close(run)
