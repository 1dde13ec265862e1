"""Splitting a template into patterns and literal characters, and the words that patterns use."""

from __future__ import annotations

import re
from functools import lru_cache

from msgspec import Struct

from splicepy.errors import SqlState

MAX_TEMPLATE_LENGTH = 100_000
MONTHS = (
    *("January", "February", "March", "April", "May", "June", "July"),
    *("August", "September", "October", "November", "December"),
)
WEEKDAYS = ("Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday")
JULIAN_EPOCH = 2_451_545
BLANKS = " \t\n\r\f\v"

_MOMENT_PATTERNS = r"""A\.D\. A\.M\. AD AM B\.C\. BC CC DAY DDD DD DY D FF[1-6] FX HH24 HH12 HH IDDD
    ID IW IYYY IYY IY I J MI MM MONTH MON MS OF P\.M\. PM Q RM SSSSS SSSS SS TZH TZM TZ US WW W
    Y,YYY YYYY YYY YY Y"""
_NUMBER_PATTERNS = r"[,.09BCD] EEEE FM G L MI PL PR RN SG SP S TH V"
_LITERALS = r'"(?P<quoted>(?:\\.|[^"])*+)"?|(?P<plain>\\"|.)'
_ROMAN = (
    *((1000, "M"), (900, "CM"), (500, "D"), (400, "CD"), (100, "C"), (90, "XC"), (50, "L")),
    *((40, "XL"), (10, "X"), (9, "IX"), (5, "V"), (4, "IV"), (1, "I")),
)


class Item(Struct, frozen=True):
    key: str  # The pattern in upper case; empty for a literal character.
    text: str  # As it was written.
    prefix: str = ""  # FM or TM.
    suffix: str = ""  # TH or th.
    quoted: bool = False


def _either_case(patterns: str) -> str:
    return "|".join(patterns.split() + patterns.lower().split())


def _split(template: str, pattern: str) -> tuple[Item, ...]:
    if len(template) > MAX_TEMPLATE_LENGTH:
        raise SqlState.PROGRAM_LIMIT_EXCEEDED.error(
            f"a template cannot be longer than {MAX_TEMPLATE_LENGTH} characters"
        )
    items = []
    for match in re.finditer(pattern, template, re.DOTALL):
        found = match.groupdict("")
        if key := found["key"]:
            prefix, suffix = found.get("prefix", "").upper(), found.get("suffix", "")
            items.append(Item(key.upper(), key, prefix, suffix))
        elif found["plain"]:
            items.append(Item("", found["plain"][-1]))
        else:
            characters = re.findall(r"(?s)\\?(.)", found["quoted"])
            items += (Item("", character, quoted=True) for character in characters)
    return tuple(items)


@lru_cache(maxsize=128)
def moment_items(template: str) -> tuple[Item, ...]:
    key = f"(?P<key>Day|Dy|Month|Mon|{_either_case(_MOMENT_PATTERNS)})(?:(?P<suffix>TH|th)|SP)?"
    return _split(template, rf"(?P<prefix>FM|fm|TM|tm)?(?:{key}|{_LITERALS}|\Z)")


def number_items(template: str) -> tuple[Item, ...]:
    return _split(template, f"(?P<key>{_either_case(_NUMBER_PATTERNS)})|{_LITERALS}")


def in_case_of(pattern: str, word: str) -> str:
    return word.upper() if pattern.isupper() else word.lower() if pattern.islower() else word


def ordinal_suffix(digits: str, pattern: str) -> str:
    suffixes = {} if digits[-2:-1] == "1" else {"1": "st", "2": "nd", "3": "rd"}
    return in_case_of(pattern, suffixes.get(digits[-1], "th"))


def roman(number: int) -> str:
    numeral = ""
    for size, letters in _ROMAN:
        count, number = divmod(number, size)
        numeral += letters * count
    return numeral
