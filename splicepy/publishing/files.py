"""Files as a destination: one that each round replaces, or a folder that gains one each round.

Invariant: a round is one file, which appears only when it is whole. In a folder its name has
its position, so the two cannot come apart.
"""

from __future__ import annotations

import datetime
import io
import posixpath
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import IO, Any, cast

from splicepy.catalog.objects import ForeignSource
from splicepy.errors import SqlState
from splicepy.executor.run import Host
from splicepy.extras import require_extra
from splicepy.importer.cells import Clock
from splicepy.importer.copy_formats import RowEncoder
from splicepy.importer.copy_options import read_copy_options
from splicepy.importer.files import Place, file_errors, kind_of_name, output_file, through_codec
from splicepy.publishing.changes import Difference
from splicepy.publishing.courier import Courier
from splicepy.publishing.sources import Source
from splicepy.txn.control import serialization_failure
from splicepy.values.types import TEXT, Row

CHANGE_COLUMN = "_change"
_FORMATS = ("csv", "tsv", "jsonl", "parquet")
_ROUND = re.compile(r"(\d{10})-(?:all|changes)-(\d+-[0-9a-f]{16})\.\w+")
_DRAFT = re.compile(r"\.splicepy-[0-9a-f]{32}")
_ENVIRONMENT = Clock(datetime.UTC, "MDY", 0).environment
_BLOCK_BYTES = 1 << 20
_invalid = SqlState.INVALID_PARAMETER_VALUE.error


class FileTarget:
    def __init__(
        self, host: Host, courier: Courier, destination: ForeignSource, source: Source
    ) -> None:
        self._host, self._courier = host, courier
        options = dict(destination.options)
        named, self._compression = kind_of_name(destination.location)
        self._format = options.pop("format", named or "csv")
        self._place = Place(destination.location, options)
        self.takes_changes = named is None  # Then it is a folder.
        self._names, self._types = source.names, source.types
        self._newest = 0, ""  # The folder's last number, and its position.
        if self._format not in _FORMATS:
            raise _invalid(f"format must be one of {', '.join(_FORMATS)}")
        if self._format == "parquet":
            require_extra("columnar", "Parquet")
        for name in options if self._place.is_local else ():
            raise _invalid(f'option "{name}" not recognized')
        if self._compression and (named is None or self._format == "parquet"):
            raise _invalid("only a .csv, .tsv or .jsonl file can be compressed by its name")
        if self.takes_changes:
            if "?" in destination.location and not self._place.is_local:
                raise _invalid("a folder's URL cannot have a query", hint="Use OPTIONS.")
            if CHANGE_COLUMN in source.names:
                raise SqlState.RESERVED_NAME.error(f'a folder has its own column "{CHANGE_COLUMN}"')
            self._names, self._types = (*source.names, CHANGE_COLUMN), (*source.types, TEXT)

    def begin(self, last_known: str) -> str:
        if not self.takes_changes:
            return last_known if self._courier.call(self._exists) else ""
        self._newest = self._courier.call(partial(self._survey, tidy=True))
        return self._newest[1]

    def apply(self, differences: Iterable[Difference], position: str) -> bool:
        rows = ((*(new or old or ()), "upsert" if new else "delete") for old, new in differences)
        self._add("changes", rows, position)
        return True

    def replace(self, rows: Iterable[Row], position: str) -> None:
        if self.takes_changes:
            self._add("all", ((*row, "upsert") for row in rows), position)
        else:
            self._write(self._place, rows)
            self._courier.finish()

    def _add(self, kind: str, rows: Iterable[Row], position: str) -> None:
        name = f"{self._newest[0] + 1:010}-{kind}-{position}.{self._format}"
        self._write(Place(f"{self._place.url.rstrip('/')}/{name}", self._place.options), rows)
        if self._courier.call(self._survey) != self._newest:
            raise serialization_failure("another round", "The folder has changed meanwhile.")
        self._courier.finish()

    def _exists(self) -> bool:
        with file_errors(self._place.label, "write", self._place):
            system, path = self._place.reach()
            system.invalidate_cache()
            return bool(system.exists(path))

    def _survey(self, tidy: bool = False) -> tuple[int, str]:
        with file_errors(self._place.label, "write", self._place):
            system, path = self._place.reach()
            system.invalidate_cache()
            try:
                paths = system.ls(path, detail=False)
            except FileNotFoundError:
                paths = []
                if self._place.is_local:
                    system.makedirs(path, exist_ok=True)
            for each in paths:
                if tidy and _DRAFT.fullmatch(posixpath.basename(each)):  # A killed round's.
                    with suppress(FileNotFoundError):
                        system.rm_file(each)
        rounds = filter(None, (_ROUND.fullmatch(posixpath.basename(each)) for each in paths))
        return max(((int(each[1]), each[2]) for each in rounds), default=(0, ""))

    def _write(self, place: Place, rows: Iterable[Row]) -> None:
        """As a draft, until the courier finishes."""
        relay = _Relay(self._courier, self._courier.enter(output_file(place)))
        file = cast(IO[bytes], relay)
        with file_errors(place.label, "write", place):
            if self._format == "parquet":
                from splicepy.importer.parquet_output import write_parquet

                write_parquet(self._host, self._names, self._types, iter(rows), file, None)
            else:
                header = "off" if self._format == "jsonl" else "on"
                options = read_copy_options([("format", self._format), ("header", header)], False)
                encoder = RowEncoder(options, self._names, self._types, _ENVIRONMENT)
                with through_codec(file, self._compression, "wb") as packing:
                    packing.write(encoder.opening)
                    for row in rows:
                        packing.write(encoder.encode(row))
            relay.send()


class _Relay(io.RawIOBase):
    """Passes bytes to a file in blocks, through the courier. Closing it leaves that file open."""

    def __init__(self, courier: Courier, file: IO[bytes]) -> None:
        self._courier, self._file = courier, file
        self._block, self._sent = bytearray(), 0

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._block += data
        if len(self._block) >= _BLOCK_BYTES:
            self.send()
        return len(data)

    def tell(self) -> int:
        return self._sent + len(self._block)

    def send(self) -> None:
        block, self._block = bytes(self._block), bytearray()
        self._sent += len(block)
        self._courier.call(partial(self._file.write, block))
