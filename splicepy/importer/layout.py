"""How one file's records map to a table."""

from __future__ import annotations

from msgspec import Struct

from splicepy.importer.options import Dialect, ImportOptions


class Heading(Struct, frozen=True):
    """What a file says of its fields, whatever the table."""

    names: tuple[str, ...]  # As it spells them.
    dialect: Dialect
    line: int = 1  # Of the header, or of the first row if there is none.
    notes: tuple[str, ...] = ()  # For the user, on how it was read.


class Layout(Struct, frozen=True):
    label: str
    dialect: Dialect
    targets: tuple[int | None, ...]  # For each field, its column's position; None if it has none.
    options: ImportOptions | None = None  # None for COPY, which takes its data as it comes.
    names: tuple[str, ...] = ()  # As the header spells them.
    line_end: str | None = None  # If every record must end alike.
    never_null: tuple[int, ...] = ()  # The fields in which the NULL text is only a text.
    null_if_quoted: tuple[int, ...] = ()  # Those in which it is NULL even in quotes.
    constants: tuple[tuple[int, str | None], ...] = ()  # By position: the cells that folders give.
    is_json: bool = False
    notes: tuple[str, ...] = ()

    @property
    def date_order(self) -> str | None:
        return self.options.date_order if self.options else None

    @property
    def given(self) -> list[int]:
        """The positions of the columns that the file fills, in the order of a batch's."""
        named = (target for target in self.targets if target is not None)
        return [*named, *(position for position, _ in self.constants)]
