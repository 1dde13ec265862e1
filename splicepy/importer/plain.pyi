from collections.abc import Mapping
from typing import TypeAlias

from splicepy.values.types import Value

_Rows: TypeAlias = list[list[str | None]]
_Others: TypeAlias = Mapping[str | None, Value]

def strings(
    rows: _Rows, place: int, others: _Others, longest: int, padded_length: int
) -> list[Value]: ...
def integers(rows: _Rows, place: int, others: _Others, low: int, high: int) -> list[Value]: ...
def decimals(
    rows: _Rows, place: int, others: _Others, whole_digits: int, scale: int
) -> list[Value]: ...
def looked_up(rows: _Rows, place: int, others: _Others) -> list[Value]: ...
