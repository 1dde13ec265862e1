"""Writing a load's rows where some update stored ones, or where routines run between them.

Invariant: the outcome is that of taking the rows one by one in file order, so the last row with a
key wins. An update changes only the columns that the file has.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from splicepy.catalog.objects import Table
from splicepy.errors import DataError, Error, IntegrityError, SqlState
from splicepy.executor.run import Run
from splicepy.executor.write.changers import TableChanger
from splicepy.executor.write.row_format import IndexFormat
from splicepy.executor.write.screening import obstacle_to_update, obstacles
from splicepy.executor.write.writer import TableWriter
from splicepy.importer.batches import Batch
from splicepy.importer.inserting import Inserter, Piece
from splicepy.importer.names import match_names
from splicepy.importer.options import Policy
from splicepy.importer.rejects import Fault, Rejects
from splicepy.values.types import Row


class UpsertKey:
    """The primary key or the unique index by which a row finds the one that it updates."""

    def __init__(self, writer: TableWriter, names: Sequence[str]) -> None:
        table, self._format = writer.table, writer.format
        keys: dict[frozenset[int | None], IndexFormat | None] = {
            frozenset(each.index.key_columns): each
            for each in writer.format.indexes
            if each.index.unique and not (each.index.forms or each.index.building)
        }
        if table.primary_key_name:
            keys = {**(keys if names else {}), frozenset(table.key): None}
        if names:
            wanted = frozenset(table.columns[at or 0].id for at in match_names(names, table))
            keys = {wanted: keys[wanted]} if wanted in keys else {}
        if len(keys) != 1:
            raise SqlState.INVALID_COLUMN_REFERENCE.error(
                f'"{table.name}" has no one primary key or unique constraint to find rows by',
                hint="Name the columns of one with --key.",
            )
        ((column_ids, self._index),) = keys.items()
        self.positions = {table.positions[each or 0] for each in column_ids}
        self._storage = (self._index or table).storage_id

    def of(self, run: Run, row: Row) -> bytes | None:
        """None if it has a NULL."""
        if self._format.generate is not None:
            row = self._format.generate(run.host, row)
        if any(row[position] is None for position in self.positions):
            return None
        return (self._index or self._format).codec.key(row)

    def find(self, run: Run, keys: Sequence[bytes]) -> dict[bytes, Row]:
        """Lock the keys, and give the rows that have them."""
        transaction, table = run.transaction, self._format.table
        taken = list(transaction.taken_keys(self._storage, keys))
        if not taken:
            return {}
        view, row_keys = transaction.latest(), taken
        if self._index is not None:
            entries = zip(taken, view.get_many(self._storage, taken), strict=True)
            row_keys = [self._index.stored_row_key(key, value or b"") for key, value in entries]
        stored = zip(taken, row_keys, view.get_many(table.storage_id, row_keys), strict=True)
        return {key: self._format.read(row_key, value or b"") for key, row_key, value in stored}


class Merger:
    """Takes the place of an `Inserter`."""

    def __init__(
        self,
        run: Run,
        writer: TableWriter,
        rejects: Rejects,
        policy: Policy,
        is_wanted: Callable[[Row], object] | None,
    ) -> None:
        self._run, self._writer, self._rejects, self._is_wanted = run, writer, rejects, is_wanted
        self._table: Table = writer.table
        self._key = UpsertKey(writer, policy.key) if policy.upsert else None
        # With a second unique key, a row may take or free a value that another wants.
        unique = sum(each.index.unique for each in writer.format.indexes)
        self._is_order_felt = unique + (not writer.has_row_ids) > 1
        self._inserter = Inserter(run, writer, rejects)
        self._inserts = TableChanger(writer, "insert")
        self._updates: dict[tuple[int, ...], TableChanger] = {}  # By the columns that they assign.
        self._inserts.triggers.begin(run)

    def add(self, piece: Piece) -> None:
        given = piece.maker.recipe.layout.given
        if self._key is not None and piece.batch.lines:
            for position in self._key.positions.difference(given):
                if not (column := self._table.columns[position]).generated:
                    message = f'{piece.maker.recipe.layout.label} lacks key column "{column.name}"'
                    raise SqlState.UNDEFINED_COLUMN.error(message)
        if self._run.interleaved:
            self._each_in_turn(piece)
        else:
            self._in_rounds(piece)

    def flush(self) -> None:
        pass

    def finish(self) -> None:
        for changer in (*self._updates.values(), self._inserts):
            changer.triggers.end(self._run)

    def _in_rounds(self, piece: Piece) -> None:
        """No two rows of a round have one key, so they can be looked up and inserted together."""
        assert self._key is not None
        run, hidden = self._run, (0,) * self._writer.has_row_ids
        current: dict[bytes | int, tuple[int, Row]] = {}
        for place, row in enumerate(piece.maker.rows(piece.batch, run.host)):
            try:
                key = self._key.of(run, row + hidden) or place
            except Error:
                key = place  # Inserting it will say what is wrong.
            if key in current:
                self._write_round(piece, current, piece.batch.lines[place])
                current = {}
            current[key] = place, row
        self._write_round(piece, current, None)

    def _write_round(
        self, piece: Piece, rows: dict[bytes | int, tuple[int, Row]], before_line: int | None
    ) -> None:
        assert self._key is not None
        stored = self._key.find(self._run, [key for key in rows if isinstance(key, bytes)])
        added: list[tuple[int, Row]] = []
        faults: list[Fault] = []
        for key, (place, row) in rows.items():
            if key not in stored:
                added.append((place, row))
                continue
            if added and self._is_order_felt:
                self._insert(piece, added, faults, piece.batch.lines[place])
                added, faults = [], []
            if error := self._update(piece, place, stored[key], row):
                faults.append(piece.fault(place, error))
        self._insert(piece, added, faults, before_line)

    def _insert(
        self,
        piece: Piece,
        added: list[tuple[int, Row]],
        faults: list[Fault],
        before_line: int | None,
    ) -> None:
        """This also reports the faults so far, in order with those of the new rows."""
        run, lines = self._run, [piece.batch.lines[place] for place, _ in added]
        new = Batch(lines, faults=faults + _take_faults(piece.batch, before_line))
        whole = [added[place][1] for place in new.reject({}, self._rejects.limit)]
        if whole and self._writer.has_row_ids:
            first = self._writer.take_row_ids(run, len(whole))
            whole = [(*row, row_id) for row_id, row in enumerate(whole, first)]
        new.encoded = piece.maker.encode_rows(new, whole, run.host)
        self._inserter.add(Piece(piece.maker, piece.chunk, new))
        self._inserter.flush()

    def _each_in_turn(self, piece: Piece) -> None:
        batch, layout = piece.batch, piece.maker.recipe.layout
        rows = piece.maker.rows(batch, self._run.host)
        for place, line in enumerate(batch.lines):
            if batch.faults:
                self._rejects.add(_take_faults(batch, line), self._table, layout, piece.chunk)
            try:
                error = self._write_one(piece, place, next(rows))
            except Error as failure:
                failure.context = "\n".join(filter(None, (failure.context, piece.where(place))))
                raise
            if error is not None:
                self._rejects.add([piece.fault(place, error)], self._table, layout, piece.chunk)
        self._rejects.add(batch.faults, self._table, layout, piece.chunk)

    def _write_one(self, piece: Piece, place: int, row: Row) -> Error | None:
        """Give the error for which the row is refused. One that a trigger raises is not that."""
        run, writer = self._run, self._writer
        if self._is_wanted is not None and not self._is_wanted(row):
            return None
        chosen = self._inserts.triggers.before_row(run, None, row)
        if chosen is None:
            return None
        if writer.has_row_ids:
            chosen = (*chosen, writer.take_row_ids(run, 1))
        key = self._key and self._key.of(run, chosen)
        if self._key and key and (stored := self._key.find(run, [key])):
            return self._update(piece, place, stored[key], chosen)
        try:
            chosen = self._inserts.finished(run, chosen)
        except (DataError, IntegrityError) as error:
            if error.context:
                raise
            return error
        if self._rejects.limit:
            for refusal in obstacles(
                run, writer, writer.format.encode(run.host, [chosen])
            ).values():
                return refusal
        self._inserts.store(run, chosen)
        run.row_count += 1
        return None

    def _update(self, piece: Piece, place: int, old: Row, row: Row) -> Error | None:
        run, given = self._run, tuple(sorted(piece.maker.recipe.layout.given))
        if (changer := self._updates.get(given)) is None:
            assigned = [self._table.columns[position].id for position in given]
            changer = self._updates[given] = TableChanger(self._writer, "update", assigned)
            changer.triggers.begin(run)
        new = list(old)
        for position in given:
            new[position] = row[position]
        # A trigger may yet mend the row, so then only the write itself can tell.
        is_final = not changer.triggers.leading
        if is_final and (error := obstacle_to_update(run, self._writer, old, tuple(new))):
            return error
        run.row_count += changer.cascade(run, old, tuple(new))
        return None


def _take_faults(batch: Batch, before_line: int | None) -> list[Fault]:
    taken = [each for each in batch.faults if before_line is None or each.line < before_line]
    del batch.faults[: len(taken)]
    return taken
