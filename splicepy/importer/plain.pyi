from collections.abc import Sequence

from splicepy.importer.cells import CellReader
from splicepy.importer.options import Dialect
from splicepy.importer.reading import Chunk
from splicepy.storage.vectors import Vector

def read_cells(rows: list[list[str | None]], place: int, reader: CellReader) -> Vector: ...
def read_records(
    chunk: Chunk, dialect: Dialect, readers: Sequence[CellReader], line_end: str, first_name: str
) -> tuple[Sequence[int], list[Vector]] | None: ...
