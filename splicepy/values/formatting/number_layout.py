"""What the template of a number asks for: digit positions, and the kind and place of its sign."""

from __future__ import annotations

from functools import lru_cache

from splicepy.errors import SqlState
from splicepy.values.formatting.templates import number_items

_syntax = SqlState.SYNTAX_ERROR.error
DIGIT_KEYS = ("9", "0", ".", "D")
_SIGNS = {"MI", "PL", "SG", "PR"}


class Layout:
    def __init__(self, template: str) -> None:
        self.items = number_items(template)
        self.keys: set[str] = set()
        self.whole = self.fraction = self.shift = 0  # Digits before the point, after it, after V.
        self.first_zero: int | None = None  # Zeros fill the whole part from this position.
        self.zeros_end = 0
        self.digits_before_sign: int | None = None  # If S comes before the point.
        for item in self.items:
            if item.key:
                self._check(item.key)
                self._add("." if item.key == "D" else item.key)

    def _check(self, key: str) -> None:
        keys = self.keys
        if "EEEE" in keys:
            twice = key == "EEEE"
            raise _syntax(
                'cannot use "EEEE" twice' if twice else '"EEEE" must be the last pattern used'
            )
        if key in ("9", "0") and "PR" in keys:
            raise _syntax(f'"{key}" must be ahead of "PR"')
        if key in (".", "D") and "." in keys:
            raise _syntax("multiple decimal points")
        if (key in (".", "D") and "V" in keys) or (key == "V" and "." in keys):
            raise _syntax('cannot use "V" and decimal point together')
        if key == "S" and "S" in keys:
            raise _syntax('cannot use "S" twice')
        if key == "S" and keys & _SIGNS:
            raise _syntax('cannot use "S" and "PL"/"MI"/"SG"/"PR" together')
        if key == "PR" and keys & {"S", "MI", "PL", "SG"}:
            raise _syntax('cannot use "PR" and "S"/"PL"/"MI"/"SG" together')
        if key in _SIGNS and "S" in keys:
            raise _syntax(f'cannot use "S" and "{key}" together')
        if key == "EEEE" and keys & {*_SIGNS, "B", "FM", "S", "RN", "V"}:
            raise _syntax('"EEEE" is incompatible with other formats')

    def _add(self, key: str) -> None:
        has_point = "." in self.keys
        if key == "0" and self.first_zero is None and not has_point:
            self.first_zero = self.whole
        if key == "9" and "V" in self.keys:
            self.shift += 1
        elif key in ("9", "0"):
            self.fraction += has_point
            self.whole += not has_point
        if key == "0":
            self.zeros_end = self.whole + self.fraction
        elif key == "S" and not has_point:
            self.digits_before_sign = self.whole
        if key != "B" or not self.whole + self.fraction:
            self.keys.add(key)


layout_of = lru_cache(maxsize=128)(Layout)
