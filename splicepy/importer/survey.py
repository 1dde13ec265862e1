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
from splicepy.importer.formats import Contents, open_source, read_heading
from splicepy.importer.json_lines import JsonShape
from splicepy.importer.kinds import TEXT, kinds_of, kinds_of_json
from splicepy.importer.layout import Layout
from splicepy.importer.options import Dialect, ImportOptions
from splicepy.importer.reading import Chunk, Source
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
    findings = Findings()
    for position, cells in zip(layout.targets, zip(*rows, strict=True), strict=False):
        if position not in wanted or position is None:
            continue
        is_json = table.columns[position].type == t.JSON
        classify = kinds_of_json if is_json else kinds_of
        examples: dict[tuple[str, ...], str] = {}
        for cell in dict.fromkeys(cells):
            kinds = ("null",) if cell is None else classify(cell)
            if kinds not in examples:
                examples[kinds] = cell or ""
                if kinds is TEXT and not is_json:
                    break
        findings.columns[position] = {k: cell for kinds, cell in examples.items() for k in kinds}
    return findings


def settled(
    options: ImportOptions, findings: Findings, dialect: Dialect
) -> tuple[ImportOptions, list[str]]:
    """The options that the cells leave no doubt about, with a note on each."""
    kinds, notes = findings.of_values(), []
    # Where commas separate fields too, one column says little of the next: 1,5 may be a list.
    is_doubtful = dialect.delimiter == "," and any(
        "three after comma" in each and each.keys().isdisjoint(("comma", "text"))
        for each in findings.columns.values()
    )
    if "comma" in kinds and "point" not in kinds and not (options.decimal_comma or is_doubtful):
        options = replace(options, decimal_comma=True)
        notes.append(f"numbers are read with a decimal comma, as in {shown(kinds['comma'])}")
    if ("DMY" in kinds) != ("MDY" in kinds) and not options.date_order:
        order, part = ("DMY", "day") if "DMY" in kinds else ("MDY", "month")
        options = replace(options, date_order=order)
        notes.append(f"dates are read with the {part} first, as in {shown(kinds[order])}")
    return options, notes


def _is_in_doubt(given: ImportOptions, found: ImportOptions, kinds: Kinds) -> bool:
    """A later date could contradict an order, and would then only be a bad row."""
    orders = kinds.keys() & {"either", "DMY", "MDY"}
    if orders and not given.date_order and not orders >= {"DMY", "MDY"}:
        return True
    return "three after comma" in kinds and not found.decimal_comma and "point" not in kinds


@contextmanager
def open_settled(source: Source, table: Table) -> Iterator[tuple[Layout, Contents]]:
    """As `open_source`. The file is looked through only for as long as its spelling is in doubt."""
    options, notes, findings = source.options, list[str](), Findings()
    wanted = frozenset(at for at, each in enumerate(table.columns) if each.type.base in _SPELT)
    if options.format == "jsonl" and source.heading is None:
        source = replace(source, heading=read_heading(source))
    if wanted:
        with open_source(source, table) as (layout, contents):
            for chunk in contents.chunks(_SAMPLE_CHARACTERS):
                findings.add(survey_chunk(None, table, layout, chunk, wanted))
                options, notes = settled(source.options, findings, layout.dialect)
                if not _is_in_doubt(source.options, options, findings.of_values()):
                    break
    with open_source(replace(source, options=options), table) as (layout, contents):
        yield replace(layout, notes=(*layout.notes, *notes)), contents
