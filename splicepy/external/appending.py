"""Writing rows to new Parquet files in a dataset's folders. No reader knows of them yet.

Invariant: a file is durable before its name is given out.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote
from uuid import uuid4

import pyarrow as pa
from pyarrow import parquet

from splicepy.cache.arrays import Array
from splicepy.catalog.objects import Dataset, Table
from splicepy.errors import Error, SqlState
from splicepy.external.arrays import portable_type
from splicepy.external.delta import DataFile, place_of
from splicepy.importer.files import NO_VALUE, file_errors
from splicepy.storage.directory import sync_path
from splicepy.values.types import DATE

FILE_BYTES = 128 << 20  # In memory. The partitions that are being written share so much.
MAX_PARTITIONS = 10_000  # In one statement.
_UNSPLIT_BYTES = 16 << 20
_GROUP_ROWS = 122_880
_LONGEST_FOLDER = 255


def _refused_partition(table: Table, name: str, value: str | None) -> Error | None:
    column = table.find_column(name)
    is_date = column is not None and column.type == DATE
    is_spellable = not is_date or re.fullmatch(r"(?!0000)\d{4}-\d\d-\d\d", value or "")
    if (
        value
        and value != NO_VALUE
        and is_spellable
        and len(_folder(name, value)) <= _LONGEST_FOLDER
    ):
        return None
    rule = "be in the years 1 to 9999" if is_date else "not be empty, and must fit a folder's name"
    return SqlState.CHECK_VIOLATION.error(
        f'no partition of dataset "{table.name}" can hold the row',
        detail=f'Column "{name}" must {rule}.',
        table=table.name,
        column=name,
    )


def _folder(name: str, value: str) -> str:
    return f"{quote(name, safe='')}={quote(value, safe='')}"


class FileWriter:
    def __init__(self, table: Table, dataset: Dataset, check: Callable[[], None]) -> None:
        self._table, self._dataset, self._check = table, dataset, check
        self._place, self._names = place_of(dataset), [column.name for column in table.columns]
        self._keys = [table.column(each).name for each in dataset.partition_by]
        self._unsplit: list[Any] = []
        self._unsplit_bytes = 0
        self._held: dict[tuple[str, ...], list[Any]] = {}  # By partition.
        self._sizes: dict[tuple[str, ...], int] = {}
        self.files: list[DataFile] = []

    def add(self, arrays: Sequence[Array]) -> None:
        """One for each column."""
        for column, array in zip(self._table.columns, arrays, strict=True):
            if array.type != portable_type(column.type):
                raise SqlState.DATA_EXCEPTION.error(
                    f'column "{column.name}" has a value that a dataset cannot hold',
                    detail="Parquet has no infinite dates or times, and no NaN among numerics.",
                )
        self._unsplit.append(rows := pa.Table.from_arrays(list(arrays), self._names))
        self._unsplit_bytes += rows.nbytes
        if self._unsplit_bytes >= _UNSPLIT_BYTES:
            self._split()
            while sum(self._sizes.values()) >= FILE_BYTES:
                self._write(max(self._sizes, key=self._sizes.__getitem__))

    def finish(self) -> list[DataFile]:
        self._split()
        for partition in [each for each, held in self._held.items() if held]:
            self._write(partition)
        return self.files

    def discard(self) -> None:
        """What this leaves behind is removed by a later CONSOLIDATE."""
        files, self.files = self.files, []
        with suppress(Error), file_errors(self._place.label, "remove", self._place):
            system, root = self._place.reach()
            for file in files:
                system.rm_file(f"{root}/{file.path}")

    def _split(self) -> None:
        tables, self._unsplit, self._unsplit_bytes = self._unsplit, [], 0
        for partition, rows in self._by_partition(pa.concat_tables(tables)) if tables else ():
            if partition not in self._held and len(self._held) == MAX_PARTITIONS:
                raise SqlState.PROGRAM_LIMIT_EXCEEDED.error(
                    f"one statement can write at most {MAX_PARTITIONS} partitions of a dataset",
                    hint="Partition by a column with fewer values, such as a day or a month.",
                )
            if rows.num_rows:
                self._held.setdefault(partition, []).append(rows)
                self._sizes[partition] = self._sizes.get(partition, 0) + rows.nbytes

    def _by_partition(self, rows: Any) -> Iterable[tuple[tuple[str, ...], Any]]:
        if not self._keys:
            yield (), rows
            return
        places = [str(place) for place in range(len(self._keys))]
        columns = [*rows.select(self._keys).columns, pa.arange(0, rows.num_rows)]
        numbered = pa.Table.from_arrays(columns, [*places, "row"])
        groups = numbered.group_by(places, use_threads=False).aggregate([("row", "list")])
        texts = zip(*(groups.column(p).cast(pa.string()).to_pylist() for p in places), strict=True)
        rest = rows.drop_columns(self._keys).combine_chunks()
        for partition, members in zip(texts, groups.column("row_list"), strict=True):
            for name, value in zip(self._keys, partition, strict=True):
                if refusal := _refused_partition(self._table, name, value):
                    raise refusal
            yield partition, rest.take(members.values)

    def _write(self, partition: tuple[str, ...]) -> None:
        self._check()
        rows, sink = pa.concat_tables(self._held[partition]), pa.BufferOutputStream()
        self._held[partition] = []
        del self._sizes[partition]
        parquet.write_table(rows, sink, _GROUP_ROWS, compression=self._dataset.compression)
        content, values = sink.getvalue(), dict(zip(self._keys, partition, strict=True))
        folders = [_folder(name, value) for name, value in values.items()]
        path = "/".join([*folders, f"part-{uuid4().hex}.parquet"])
        self.files.append(DataFile(path, content.size, rows.num_rows, dict(values)))
        with file_errors(self._place.label, "write", self._place):
            system, root = self._place.reach()
            if not system.async_impl:  # Object stores have no folders, and would make a bucket.
                system.makedirs("/".join([root, *folders]), exist_ok=True)
            system.pipe_file(f"{root}/{path}", content.to_pybytes())
            if self._place.is_local:
                steps = path.split("/")
                for depth in range(len(steps), -1, -1):
                    sync_path(Path(root, *steps[:depth]))
