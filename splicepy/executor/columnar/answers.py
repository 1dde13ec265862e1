"""What DuckDB gives, held within `work_mem`, and its rows as the row engine's."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, repeat
from typing import Any

import pyarrow as pa
from msgspec import Struct

from splicepy.cache.arrays import Array, Batch
from splicepy.executor.run import Host
from splicepy.executor.runtime.spool import SpillFile
from splicepy.planner.columnar.terms import Kind, Term
from splicepy.planner.expressions import Var
from splicepy.storage.codec import unpack_values
from splicepy.values.nan import FLOAT_NAN
from splicepy.values.numerics import EXACT
from splicepy.values.types import Row, SqlType, Value

_FIRST_ROWS = 1024  # Made into Python's before any more are: the reader may want no more.


class Batches:
    """They can be read many times, and by several threads."""

    def __init__(self, host: Host) -> None:
        self.schema: Any = None
        self._held: list[Batch] = []
        self._room_bytes = host.work_mem_bytes
        self._file, self._reading = SpillFile(host), threading.Lock()
        self._offsets: list[int] = []

    def extend(self, reader: Any) -> Batches:
        self.schema = reader.schema
        for batch in reader:
            self._room_bytes -= batch.nbytes
            if self._room_bytes >= 0:
                self._held.append(batch)
            else:
                self._offsets.append(self._file.write([batch]))
        return self

    def all(self) -> list[Batch] | Iterator[Batch]:
        return chain(self._held, map(self._read, self._offsets)) if self._offsets else self._held

    def _read(self, offset: int) -> Batch:
        with self._reading:
            return self._file.read(offset)[0]


class Field(Struct, frozen=True):
    """One column of a batch, as the columnar engine holds it."""

    type: SqlType
    term: Term
    array: Array
    shown: Array | None

    def values(self) -> list[Value]:
        kind, array = self.term.kind, self.array
        if kind is Kind.NUMERIC:
            return self._numerics()
        values: list[Value] = array.to_pylist()
        if kind is Kind.FLOAT:
            return [value if value == value else FLOAT_NAN for value in values]
        if kind is Kind.CHAR:
            pairs = zip(values, self._showings(), strict=False)
            return [None if value is None else value.ljust(length) for value, length in pairs]
        return unpack_values(self.type, values) if kind is Kind.OPAQUE else values

    def _showings(self) -> Iterable[int]:
        if self.shown is None:
            return repeat(int(self.term.shown or 0))
        return list(self.shown.to_pylist())

    def _numerics(self) -> list[Value]:
        array, scale, shift = self.array, self.term.scale, EXACT.scaleb
        if pa.types.is_decimal(array.type):
            with suppress(pa.ArrowInvalid):  # Arrow is slow to make Decimals.
                array = array.cast(pa.int64())
        digits = array.to_pylist()
        if self.term.shown == str(scale):
            return [None if each is None else shift(each, -scale) for each in digits]
        return [
            None if each is None else shift(int(each) // 10 ** (scale - own), -own)
            for each, own in zip(digits, self._showings(), strict=False)
        ]


class Answer(Struct):
    columns: Sequence[Var]
    terms: Sequence[Term]
    batches: Batches

    def fields(self, batch: Batch) -> list[Field]:
        arrays = iter(batch.columns)
        return [
            Field(column.type, term, next(arrays), next(arrays) if term.varies else None)
            for column, term in zip(self.columns, self.terms, strict=True)
        ]

    def rows(self, host: Host) -> Iterator[Row]:
        return chain.from_iterable(self._runs(host))

    def _runs(self, host: Host) -> Iterator[Iterator[Row]]:
        for number, whole in enumerate(self.batches.all()):
            host.control.check()
            is_cut = number == 0 and whole.num_rows > _FIRST_ROWS
            for batch in (whole[:_FIRST_ROWS], whole[_FIRST_ROWS:]) if is_cut else (whole,):
                columns = [field.values() for field in self.fields(batch)]
                yield zip(*columns, strict=True) if columns else repeat((), batch.num_rows)
