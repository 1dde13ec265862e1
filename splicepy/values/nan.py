"""NaNs that compare as in SQL: equal to themselves and greater than every number.

Invariant: these two are the only NaNs in the engine, so `is` recognises them. Python tries a
subclass's reflected comparison first, so they also decide `1.0 < FLOAT_NAN`.
"""

from __future__ import annotations

from decimal import Decimal


class _Greatest:
    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        return other is self

    def __ne__(self, other: object) -> bool:
        return other is not self

    def __lt__(self, other: object) -> bool:
        return False

    def __le__(self, other: object) -> bool:
        return other is self

    def __gt__(self, other: object) -> bool:
        return other is not self

    def __ge__(self, other: object) -> bool:
        return True

    def __hash__(self) -> int:
        return 0x7FF80000


class _FloatNan(_Greatest, float):
    __slots__ = ()

    def __reduce__(self) -> str:
        return "FLOAT_NAN"


class _NumericNan(_Greatest, Decimal):
    __slots__ = ()

    def __reduce__(self) -> str:  # type: ignore[override]
        return "NUMERIC_NAN"


FLOAT_NAN: float = _FloatNan("nan")
NUMERIC_NAN: Decimal = _NumericNan("NaN")
