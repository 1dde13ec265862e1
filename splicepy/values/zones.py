"""Time zones: finding them by name, and converting between their clocks and UTC."""

from __future__ import annotations

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache

from splicepy.errors import SqlState, unsupported
from splicepy.values.gregorian import CYCLE_DAYS, DAY, HOUR, SECOND

_EPOCH = datetime(2000, 1, 1)
_MICROSECOND = timedelta(microseconds=1)
_CYCLE = CYCLE_DAYS * DAY
_OFFSET = r"([+-]?\d+(?::\d+){0,2})"
_RULE = r",[JjMm]?[\d.]{1,8}(?:/[-+:\d]{1,9})?"
_POSIX = (
    rf"(<[^>]*>|[^-+,<\d]*){_OFFSET}(?:(<[^>]*>|[^-+,:<\d][^-+,\d]*){_OFFSET}?({_RULE}{_RULE})?)?"
)

# Hours east of Greenwich, with the meanings that PostgreSQL gives by default.
ABBREVIATIONS = {
    name: hours
    for hours, names in {
        -10: "hst",
        -9: "akst",
        -8: "pst akdt",
        -7: "mst pdt",
        -6: "cst mdt",
        -5: "est cdt cot pet",
        -4: "ast edt",
        -3.5: "nst",
        -3: "adt brt art",
        -2.5: "ndt",
        0: "z zulu ut utc uct gmt wet",
        1: "cet met bst wat",
        2: "cest mest eet sast ist",
        3: "eest eat idt msk",
        5: "pkt",
        5.75: "npt",
        7: "ict",
        8: "hkt awst myt pht sgt",
        9: "jst kst",
        9.5: "acst",
        10: "aest",
        10.5: "acdt",
        11: "aedt",
        12: "nzst",
        13: "nzdt",
    }.items()
    for name in names.split()
}


@cache
def iana_names() -> dict[str, str]:
    from importlib.resources import files

    return {name.lower(): name for name in files("tzdata").joinpath("zones").read_text().split()}


def fixed_zone(offset: int, name: str | None = None) -> tzinfo:
    """The zone that is always `offset` microseconds ahead of UTC."""
    if abs(offset) >= DAY:
        raise unsupported("a time zone offset of 24 hours or more")
    shift = timedelta(microseconds=offset)
    return timezone(shift, name) if name else timezone(shift)


def _find_by_name(name: str) -> tzinfo | None:
    if name.lower() == "utc":
        return UTC
    if key := iana_names().get(name.lower()):
        from zoneinfo import ZoneInfo

        return ZoneInfo(key)
    match = re.fullmatch(_POSIX, name, re.ASCII)
    if not match:
        return None
    standard, summer = _seconds_west(match[2]), match[3] and _seconds_west(match[4] or "0")
    if standard is None or (match[3] and summer is None):
        return None
    zone = fixed_zone(-standard * SECOND, name.upper())
    if not match[3]:
        return zone
    summer = int(summer or 0) if match[4] else standard - 3600
    fixed_zone(summer * SECOND)  # Refuses one that is too large.
    from splicepy.values.seasons import seasonal_zone

    return seasonal_zone([(match[1], standard), (match[3], summer)], match[5])


def _seconds_west(offset: str) -> int | None:
    hours, minutes, seconds, *_ = *(int(n[:9]) for n in offset.lstrip("+-").split(":")), 0, 0
    if hours > 167 or minutes > 59 or seconds > 60:
        return None
    return (hours * 3600 + minutes * 60 + seconds) * (-1 if offset[0] == "-" else 1)


def find_zone(name: str) -> tzinfo | None:
    """An abbreviation, an IANA name or a POSIX offset, which counts hours west of Greenwich."""
    hours = ABBREVIATIONS.get(name.lower())
    return _find_by_name(name) if hours is None else fixed_zone(int(hours * HOUR))


def _found(zone: tzinfo | None, name: str) -> tzinfo:
    if zone is None:
        raise SqlState.INVALID_PARAMETER_VALUE.error(f'time zone "{name}" not recognized')
    return zone


def named_zone(name: str) -> tzinfo:
    """The zone that a function's argument names."""
    return _found(find_zone(name), name)


def lookup_time_zone(name: str) -> tzinfo:
    """The zone that the TimeZone setting names. There a bare number counts hours east."""
    if re.fullmatch(r"[+-]?\d{1,3}(?:\.\d*)?", name, re.ASCII):
        return fixed_zone(int(float(name) * 3600) * SECOND)
    return _found(_find_by_name(name), name)


def _clock(moment: int) -> datetime:
    """A datetime under the same rules: none changed before 1600, and the last ones repeat."""
    if moment > 2 * _CYCLE:
        moment = _CYCLE + moment % _CYCLE
    return _EPOCH + timedelta(microseconds=max(moment, -_CYCLE))


def _microseconds(offset: timedelta | None) -> int:
    return offset // _MICROSECOND if offset else 0


def offset_at(zone: tzinfo, moment: int) -> int:
    """How far the zone's clocks are ahead of UTC at a moment."""
    if isinstance(zone, timezone):
        return _microseconds(zone.utcoffset(None))
    return _microseconds(zone.fromutc(_clock(moment).replace(tzinfo=zone)).utcoffset())


def offsets_between(zone: tzinfo, first_day: int, end_day: int) -> list[tuple[int, int]]:
    """Moments, each with the offset from then on: the first day's start in UTC, then the changes.

    No zone has changed its offset twice in a day.
    """
    start = first_day * DAY
    found = [(start, offset_at(zone, start))]
    for high in range(start + DAY, end_day * DAY + 1, DAY):
        if (offset := offset_at(zone, high)) != found[-1][1]:
            low = high - DAY
            while high - low > SECOND:
                middle = (low + high) // (2 * SECOND) * SECOND
                is_past = offset_at(zone, middle) == offset
                low, high = (low, middle) if is_past else (middle, high)
            found.append((high, offset))
    return found


def is_daylight_time(zone: tzinfo, moment: int) -> bool:
    return bool(zone.fromutc(_clock(moment).replace(tzinfo=zone)).dst())


def abbreviation_at(zone: tzinfo, moment: int) -> str:
    name = zone.fromutc(_clock(moment).replace(tzinfo=zone)).tzname() or ""
    if isinstance(zone, timezone) and name != "UTC":
        if name == timezone(zone.utcoffset(None)).tzname(None):  # Given as a number of hours.
            return name.removeprefix("UTC").removesuffix(":00")
        return re.sub(r"^<([^>]*)>.*|[-+0-9].*", r"\1", name)
    return name


def to_local(zone: tzinfo, moment: int) -> int:
    return moment + offset_at(zone, moment)


def from_local(zone: tzinfo, local: int) -> int:
    """The moment that a clock time names; the later reading, if it was skipped or repeated."""
    if isinstance(zone, timezone):
        return local - _microseconds(zone.utcoffset(None))
    clock = _clock(local)
    return local - min(_microseconds(zone.utcoffset(clock.replace(fold=fold))) for fold in (0, 1))
