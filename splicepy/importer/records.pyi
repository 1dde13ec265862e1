from typing import final

from splicepy.importer.options import Dialect

@final
class Records:
    fields: list[list[str | None]]
    lines: list[int]
    blank: list[int]
    stray_quote: int
    runaway_quote: int
    end_marker: int
    line_ends: dict[str, int]
    unterminated: bool

def whole_records(text: str, dialect: Dialect, only_first: bool) -> tuple[int, int]: ...
def split_records(text: str, dialect: Dialect, first_line: int) -> Records: ...
