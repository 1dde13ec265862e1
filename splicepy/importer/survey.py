"""Looking through a file's cells for their kinds, and for how it spells dates and numbers.

Invariant: a spelling is settled only by a cell that has no other reading, and only if no cell that
was seen contradicts it.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from splicepy.catalog.objects import Table
from splicepy.importer.cells import shown
from splicepy.importer.formats import Contents, open_source
from splicepy.importer.json_lines import JsonShape
from splicepy.importer.kinds import TEXT, kinds_of, kinds_of_json
from splicepy.importer.layout import Layout
from splicepy.importer.options import ImportOptions
from splicepy.importer.reading import CHUNK_SIZE, Chunk, Source
from splicepy.importer.shape import Shape
from splicepy.values import types as t

Kinds: TypeAlias = dict[str, str]  # Each with a cell that is of it.
_SAMPLE_CHARACTERS = 32 << 10
_SPELT = (t.NUMERIC, t.REAL, t.DOUBLE, t.DATE, t.TIMESTAMP, t.TIMESTAMPTZ)


class Findings(Struct):
    columns: dict[int, Kinds] = {}  # By position.

    def add(self, more: Findings) -> None:
        for position, kinds in more.columns.items():
            self.columns[position] = kinds | self.columns.get(position, {})

    def of_values(self) -> Kinds:
        """The kinds in all the columns that are not plain text."""
        return {
            k: v for each in self.columns.values() if "text" not in each for k, v in each.items()
        }


def survey_chunk(
    site: object, table: Table, layout: Layout, chunk: Chunk, wanted: frozenset[int]
) -> Findings:
    """A task for workers. A column's survey ends at its first cell that can only be text."""
    rows = (JsonShape if layout.is_json else Shape)(table, layout).rows(chunk).fields
    classify, findings = kinds_of_json if layout.is_json else kinds_of, Findings()
    for position, cells in zip(layout.targets, zip(*rows, strict=True), strict=False):
        if position not in wanted or position is None:
            continue
        examples: dict[tuple[str, ...], str] = {}
        for cell in dict.fromkeys(cells):
            kinds = ("null",) if cell is None else classify(cell)
            if kinds not in examples:
                examples[kinds] = cell or ""
                if kinds is TEXT and not layout.is_json:
                    break
        findings.columns[position] = {k: cell for kinds, cell in examples.items() for k in kinds}
    return findings


def settled(options: ImportOptions, kinds: Kinds) -> tuple[ImportOptions, list[str]]:
    """The options that the cells leave no doubt about, with a note on each."""
    notes = []
    if "comma" in kinds and "point" not in kinds and not options.decimal_comma:
        options = replace(options, decimal_comma=True)
        notes.append(f"numbers are read with a decimal comma, as in {shown(kinds['comma'])}")
    if ("DMY" in kinds) != ("MDY" in kinds) and not options.date_order:
        order, part = ("DMY", "day") if "DMY" in kinds else ("MDY", "month")
        options = replace(options, date_order=order)
        notes.append(f"dates are read with the {part} first, as in {shown(kinds[order])}")
    return options, notes


@contextmanager
def open_settled(source: Source, table: Table) -> Iterator[tuple[Layout, Contents]]:
    """As `open_source`. The file is looked through only for as long as its spelling is in doubt."""
    options, notes, findings = source.options, list[str](), Findings()
    wanted = frozenset(at for at, each in enumerate(table.columns) if each.type.base in _SPELT)
    if wanted and options.format in ("csv", "tsv"):
        with open_source(source, table) as (layout, contents):
            size = _SAMPLE_CHARACTERS
            while chunk := next(contents.chunks(size), None):
                findings.add(survey_chunk(None, table, layout, chunk, wanted))
                kinds, size = findings.of_values(), CHUNK_SIZE
                options, notes = settled(source.options, kinds)
                awaits_order = "either" in kinds and not options.date_order
                awaits_mark = "three after comma" in kinds and not options.decimal_comma
                if not (awaits_order and "DMY" not in kinds) and not (
                    awaits_mark and "point" not in kinds
                ):
                    break
    with open_source(replace(source, options=options), table) as (layout, contents):
        yield replace(layout, notes=(*layout.notes, *notes)), contents
