"""POSIX time zones that have daylight saving time, such as CET-1CEST,M3.5.0,M10.5.0/3."""

from __future__ import annotations

import re
import struct
from datetime import tzinfo
from io import BytesIO
from typing import Any
from zoneinfo import ZoneInfo

_DEFAULT_RULES = ",M3.2.0,M11.1.0"
# Python reads such rules only at the end of a zone file. This is one with no transitions.
_EMPTY_FILE = 2 * struct.pack("!5s15x6iiBB2s", b"TZif2", 0, 0, 0, 0, 1, 2, 0, 0, 0, b"X")


class _Seasonal(ZoneInfo):
    def __reduce__(self) -> tuple[Any, ...]:
        return _from_footer, (self.key,)


def _from_footer(footer: str) -> tzinfo:
    return _Seasonal.from_file(BytesIO(_EMPTY_FILE + f"\n{footer}\n".encode()), footer)


def seasonal_zone(seasons: list[tuple[str, int]], rules: str | None) -> tzinfo | None:
    """Each season has a name, and its seconds west of Greenwich. None if the rules are invalid."""
    footer = "".join(
        f"<{re.sub('[^-+A-Z0-9]', '', name.upper()) or 'X'}>{'-' * (west < 0)}"
        f"{abs(west) // 3600}:{abs(west) // 60 % 60:02d}:{abs(west) % 60:02d}"
        for name, west in seasons
    )
    try:
        return _from_footer(footer + (rules or _DEFAULT_RULES).upper())
    except ValueError:
        return None
