"""Inserting a load's batches, several at a time, as sorted runs if there are enough of them."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Mapping

from msgspec import Struct

from splicepy.errors import Error
from splicepy.executor.run import Run
from splicepy.executor.runtime.sampling import Sample
from splicepy.executor.write.row_format import EncodedRows
from splicepy.executor.write.screening import obstacles
from splicepy.executor.write.writer import TableWriter
from splicepy.importer.batches import Batch, BatchMaker
from splicepy.importer.reading import Chunk, located
from splicepy.importer.rejects import Fault, Rejects

_MOST_RUN_CHARACTERS = 16 << 20
_MOST_RUN_ROWS = 250_000
_RUNS_IN_A_BUFFER = 4  # As Python objects, a run takes a few times the size of its text.


class Piece(Struct, frozen=True):
    """A chunk, with what was made of it."""

    maker: BatchMaker
    chunk: Chunk
    batch: Batch

    def where(self, place: int) -> str:
        return f"{self.maker.recipe.layout.label}, line {self.batch.lines[place]}"

    def fault(self, place: int, error: Error) -> Fault:
        line = self.batch.lines[place]
        return Fault(line, located(error, self.maker.recipe.layout.label, line))


class Inserter:
    def __init__(self, run: Run, writer: TableWriter, rejects: Rejects) -> None:
        self._run, self._writer, self._rejects = run, writer, rejects
        self._room = min(run.host.control.buffer_bytes // _RUNS_IN_A_BUFFER, _MOST_RUN_CHARACTERS)
        self._waiting: list[tuple[int, Piece]] = []  # With the place of each one's first row.
        self._rows: EncodedRows | None = None
        self._characters = 0
        self.sample = Sample(writer.table.id)
        self._in_bulk = False  # Smaller loads lock only their own keys, and name them in the log.

    def add(self, piece: Piece) -> None:
        batch = piece.batch
        rows, batch.encoded = batch.encoded or piece.maker.encode(batch, self._run.host), None
        self._waiting.append((0 if self._rows is None else self._rows.count, piece))
        if self._rows is None:
            self._rows = rows
        else:
            self._rows.extend(rows)
        self._characters += len(piece.chunk.text)
        is_full = self._characters >= self._room or self._rows.count >= _MOST_RUN_ROWS
        self._in_bulk |= is_full and len(self._waiting) > 1
        if is_full or (batch.faults and not self._rejects.limit):
            self.flush()

    def flush(self) -> None:
        rows, waiting, run = self._rows, self._waiting, self._run
        self._rows, self._waiting, self._characters = None, [], 0
        if rows is None:
            return

        def origin(place: int) -> tuple[Piece, int]:
            first, piece = waiting[bisect_right(waiting, place, key=lambda each: each[0]) - 1]
            return piece, place - first

        refused: Mapping[int, Error] = {}
        if self._rejects.limit or self._rejects.has_file:
            refused = obstacles(run, self._writer, rows, self._in_bulk)
        for place, error in refused.items():
            piece, number = origin(place)
            piece.batch.faults.append(piece.fault(number, error))
        kept = [place for place in range(rows.count) if place not in refused] if refused else None
        rows = rows.without(refused) if refused else rows
        self.sample.add(rows.table.keys, rows.table.values)
        self._writer.insert_encoded(
            run,
            rows,
            lambda place: Piece.where(*origin(place if kept is None else kept[place])),
            parents_are_final=True,
            in_bulk=self._in_bulk,
        )
        run.row_count += rows.count
        for _, piece in waiting:
            layout = piece.maker.recipe.layout
            self._rejects.add(piece.batch.faults, self._writer.table, layout, piece.chunk)

    finish = flush
