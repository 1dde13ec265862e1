"""Units of time and their spellings, for interval input, extract and date_trunc."""

from __future__ import annotations

from splicepy.values.gregorian import HOUR, MINUTE, SECOND

MICROSECONDS_IN = {
    "microsecond": 1,
    "millisecond": 1000,
    "second": SECOND,
    "minute": MINUTE,
    "hour": HOUR,
}
MONTHS_IN = {
    "month": 1,
    "quarter": 3,
    "year": 12,
    "decade": 120,
    "century": 1200,
    "millennium": 12_000,
}
_SIGNIFICANT_LETTERS = 10
_SPELLINGS = {
    spelling[:_SIGNIFICANT_LETTERS]: spellings.split()[0]
    for spellings in (
        "microsecond us usec usecs usecond useconds",
        "millisecond ms msec msecs msecond mseconds",
        "second seconds s sec secs",
        "minute minutes m min mins",
        "hour hours h hr hrs",
        "day days d",
        "week weeks w",
        "month months mon mons",
        "quarter qtr",
        "year years y yr yrs",
        "decade decades dec decs",
        "century centuries c cent",
        "millennium millennia mil mils",
        "timezone",
        "timezone_hour",
        "timezone_minute",
    )
    for spelling in spellings.split()
}


def find_unit(spelling: str) -> str | None:
    return _SPELLINGS.get(spelling[:_SIGNIFICANT_LETTERS])
