"""The files of a dataset or a foreign table: listing them, pruning them, and having them read."""

from __future__ import annotations

from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing

import pyarrow as pa
from msgspec import Struct
from msgspec.structs import replace

from splicepy.cache.parts import Parts
from splicepy.catalog.objects import Column, Dataset, ForeignSource, Table
from splicepy.errors import Error, SqlState
from splicepy.executor.fragments import dispatch
from splicepy.executor.fragments.pages import Site
from splicepy.executor.run import Host
from splicepy.external.arrays import Cells, from_values, read_texts
from splicepy.external.file_reading import FileReader, Part, Request, any_heading
from splicepy.external.filters import Filter
from splicepy.external.patience import ahead
from splicepy.importer.files import File, Place, find_files
from splicepy.importer.names import find_names
from splicepy.importer.options import ImportOptions
from splicepy.importer.reading import file_source
from splicepy.values.types import Value

_PAGE_BYTES = 64 << 20
_SWITCHES = {"true": True, "on": True, "yes": True, "false": False, "off": False, "no": False}


def reading_of(source: ForeignSource) -> tuple[Place, ImportOptions]:
    """The options that are not import's are the file system's."""
    options, reading = dict(source.options), dict[str, object]()
    for name in filter(options.__contains__, ImportOptions.__struct_fields__):
        text = reading[name] = options.pop(name)
        if name in ("header", "decimal_comma", "trim", "skip_lines"):
            number = int(text) if text.isascii() and text.isdigit() else None
            reading[name] = number if name == "skip_lines" else _SWITCHES.get(text.lower())
            if reading[name] is None:
                raise SqlState.INVALID_PARAMETER_VALUE.error(f'invalid value for option "{name}"')
    place = Place(source.location, options)
    for name in options if place.is_local else ():
        raise SqlState.INVALID_PARAMETER_VALUE.error(f'option "{name}" not recognized')
    return place, ImportOptions(**reading)  # type: ignore[arg-type]


def list_files(source: ForeignSource) -> list[File]:
    return find_files(reading_of(source)[0], may_be_empty=True)[0]


def check_columns(table: Table, source: ForeignSource) -> None:
    """Against the first file. A column that a Parquet or JSON file lacks is read as NULL."""
    for file in list_files(source)[:1]:
        opened = file_source(file, reading_of(source)[1])
        if opened.options.header is not False:
            names = [*dict(file.partition), *any_heading(opened, table).names]
            for column in (c for c in table.columns if c.id not in find_names(names, table)):
                raise SqlState.UNDEFINED_COLUMN.error(f'{file.label} has no column "{column.name}"')


class Page(Struct):
    """Some parts of a file, from a worker."""

    place: str
    parts: list[Part]
    tally: Counter[str]
    rest: int | None  # The part to go on from.

    @property
    def size_bytes(self) -> int:
        return sum(array.nbytes for part in self.parts for array in part.arrays.values())


def read_page(site: Site, request: Request) -> Page:
    """A task for workers. A text file is read to its end all the same, which fills the cache."""
    page, size = Page(site.name, [], Counter(), None), 0
    reader = FileReader(request, Parts(site.columnar().cache, request.table.storage_id), page.tally)
    for part in reader.parts():
        site.control.check()
        if page.rest is None:
            page.parts.append(part)
            size += sum(array.nbytes for array in part.arrays.values())
            page.rest = part.number + 1 if size >= _PAGE_BYTES else None
        if page.rest is not None and not reader.is_parsing:
            break
    return page


class FileTable:
    def __init__(self, host: Host, table: Table, files: Sequence[File]) -> None:
        self._host, self._table, external = host, table, table.external
        self._options = ImportOptions(format="parquet")
        if not isinstance(external, Dataset | None):
            self._options = reading_of(external)[1]
        self._files = files
        self._constants = {each: self._read_folders(each) for each in {f.partition for f in files}}
        self.tallies: dict[str, Counter[str]] = {}  # By where the files were read.

    def _read_folders(self, partition: Sequence[tuple[str, str | None]]) -> dict[int, Value]:
        texts, values = dict(partition), {}
        for column_id, name in find_names(list(texts), self._table).items():
            column = self._table.column(column_id)
            try:
                (values[column_id],) = read_texts([[texts[name]]], 0, column.type)
            except Error as error:
                error.context = f'a folder of "{self._table.name}", for column {column.name}'
                raise
        return values

    def pruned(self, filters: Sequence[Filter]) -> list[File]:
        wanted = {
            partition
            for partition, values in self._constants.items()
            if all(f.passes(values[f.column.id]) for f in filters if f.column.id in values)
        }
        return [file for file in self._files if file.partition in wanted]

    def describe(self, filters: Sequence[Filter]) -> dict[str, str]:
        files = self.pruned(filters)
        partitions = f"{len({file.partition for file in files})} of {len(self._constants)}"
        return {
            "Partitions": partitions if any(self._constants) else "",
            "Files": f"{len(files)} of {len(self._files)}",
        }

    def read(
        self, columns: Sequence[Column], filters: Sequence[Filter]
    ) -> Iterator[tuple[int, list[Cells]]]:
        """Each batch's number of rows, and its columns."""
        requests = []
        for file in self.pruned(filters):
            constants = self._constants[file.partition]
            stored = tuple(each for each in columns if each.id not in constants)
            tests = tuple(each for each in filters if each.column.id not in constants)
            requests.append(Request(self._table, file, self._options, stored, tests))
        with closing(self._parts(requests)) as parts:
            for request, part in parts:
                constants, arrays = self._constants[request.file.partition], part.arrays
                for column in (each for each in columns if each.id in constants):
                    (value,) = from_values([constants[column.id]], column.type)
                    arrays[column.id] = pa.repeat(value, part.rows)
                yield part.rows, [arrays[column.id] for column in columns]

    def _parts(self, requests: list[Request]) -> Generator[tuple[Request, Part], None, None]:
        host = self._host
        is_remote = requests and not requests[0].file.place.is_local
        if not is_remote or (pool := host.workers()) is None:
            yield from self._here(requests)
            return

        def submit(request: Request) -> Future[Page]:
            return pool.submit(read_page, request, home=request.file.label.encode(errors="replace"))

        def rest_of(request: Request, page: Page) -> Request | None:
            return None if page.rest is None else replace(request, first_part=page.rest)

        room = host.work_mem_bytes
        pages = dispatch.in_order(pool, requests, submit, rest_of, host.control.check, room)
        with closing(pages):
            for request, page in pages:
                if page is None:
                    yield from self._here([request])
                    continue
                self.tallies.setdefault(f" on {page.place}", Counter()).update(page.tally)
                yield from ((request, part) for part in page.parts)

    def _here(self, requests: Sequence[Request]) -> Generator[tuple[Request, Part], None, None]:
        cache = Parts(self._host.columnar().cache, self._table.storage_id)
        tally = self.tallies.setdefault("", Counter())
        parts = ((r, part) for r in requests for part in FileReader(r, cache, tally).parts())
        return ahead(parts, self._host.control)
