"""Rows into a Parquet file, with the types that `fetch_arrow` gives."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import IO, Any

import pyarrow as pa
from pyarrow import compute, parquet

from splicepy.executor.columnar.export import Exporter, beyond_arrow, decimal_type
from splicepy.executor.run import Host
from splicepy.executor.runtime.spool import SpillFile
from splicepy.values import types as t
from splicepy.values.types import Row, SqlType

_CONVERTED_ROWS = 4096
_GROUP_BYTES = 32 << 20


def write_parquet(
    host: Host,
    names: Sequence[str],
    types: Sequence[SqlType],
    rows: Iterator[Row],
    file: IO[bytes],
    compression: str | None,
) -> None:
    exporter = Exporter(names, types, host, for_parquet=True)
    parts = iter(lambda: list(islice(rows, _CONVERTED_ROWS)), [])
    tables: Iterator[Any] = map(exporter.of_rows, parts)
    schema = exporter.of_rows(()).schema
    open_ended = [n for n, each in enumerate(types) if (each.element or each) == t.NUMERIC]
    if open_ended:  # The file's scale must be known before its first row is written.
        spool, extents = SpillFile(host), dict.fromkeys(open_ended, (0, 0))
        for table in tables:
            spool.write([table])
            for place, known in extents.items():
                found = _extent(table.column(place))
                extents[place] = max(known[0], found[0]), max(known[1], found[1])
        for place, extent in extents.items():
            number = decimal_type(*extent)
            field = schema.field(place)
            schema = schema.set(
                place, field.with_type(pa.list_(number) if types[place].element else number)
            )
        tables = chain.from_iterable(spool.chunks())
    with parquet.ParquetWriter(file, schema, compression=compression or "snappy") as writer:
        group: list[Any] = []
        size = 0
        for table in tables:
            group.append(_cast(table, schema))
            if (size := size + table.nbytes) >= _GROUP_BYTES:
                writer.write_table(pa.concat_tables(group))
                group, size = [], 0
        if group:
            writer.write_table(pa.concat_tables(group))


def _extent(column: Any) -> tuple[int, int]:
    """The most digits before the point, and after it."""
    numbers = compute.list_flatten(column) if pa.types.is_list(column.type) else column
    extremes = filter(None, compute.min_max(numbers).as_py().values())
    return max((each.adjusted() + 1 for each in extremes), default=0), numbers.type.scale


def _cast(table: Any, schema: Any) -> Any:
    columns = []
    for column, field in zip(table.columns, schema, strict=True):
        try:
            columns.append(column.cast(field.type))
        except pa.ArrowInvalid:
            raise beyond_arrow(field.name) from None
    return pa.Table.from_arrays(columns, schema=schema)
