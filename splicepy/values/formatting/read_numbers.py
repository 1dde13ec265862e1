"""Numbers from text, by a template. Each pattern takes about one character, digit or not."""

from __future__ import annotations

from decimal import Decimal

from splicepy.errors import SqlState
from splicepy.values import failures, numerics
from splicepy.values.formatting.number_layout import DIGIT_KEYS, Layout, layout_of

_DIGITS = frozenset("0123456789")
_SIGNS = frozenset("+-")


class _Reader:
    def __init__(self, text: str, layout: Layout) -> None:
        self.text, self.layout = text, layout
        self.position = 0
        self.sign = " "
        self.whole: list[str] = []
        self.fraction: list[str] | None = None  # None until the point is read.

    def peek(self, ahead: int = 0) -> str:
        return self.text[self.position + ahead : self.position + ahead + 1]

    def skip_other(self, count: int) -> None:
        for _ in range(count):
            self.position += self.peek() not in "0123456789.,+-"

    def digit(self, key: str) -> None:
        keys = self.layout.keys
        self.position += self.peek() == " "
        if self.sign == " " and key in ("9", "0") and not (self.whole or self.fraction):
            sign = "-" if "PR" in keys and self.peek() == "<" else self.peek()
            if sign in _SIGNS:
                self.sign = sign
                self.position += 1
        character, was_read = self.peek(), True
        if character in _DIGITS and self.fraction is None:
            self.whole.append(character)
        elif character in _DIGITS and self.fraction is not None:
            if len(self.fraction) == self.layout.fraction:
                return
            self.fraction.append(character)
        elif character == "." and "." in keys and self.fraction is None:
            self.fraction = []
        else:
            was_read = False
        if self.sign == " " and (self.whole or self.fraction):
            if "S" in keys and was_read and self.peek(1) in _SIGNS:
                self.position += 1
                self.sign = self.peek()
            elif not was_read and keys & {"MI", "PL", "SG"} and character in _SIGNS:
                self.sign = character

    def read(self, key: str) -> None:
        keys = self.layout.keys
        if key in DIGIT_KEYS:
            self.digit(key)
            self.position += 1
        elif key in (",", "G"):
            self.position += "FM" not in keys and self.peek() == ","
        elif (key, self.peek()) in (("MI", "-"), ("PL", "+"), ("SG", "-"), ("SG", "+")):
            self.sign = self.peek()
            self.position += 1
        elif key in ("MI", "PL", "SG", "L"):
            self.skip_other(1)
        elif key == "TH" and "." not in keys:
            self.skip_other(2)
        elif not key:
            self.position += 1


def read_number(text: str, template: str) -> Decimal | None:
    if not template:
        return None
    layout = layout_of(template)
    for key in ("EEEE", "RN"):
        if key in layout.keys:
            raise SqlState.FEATURE_NOT_SUPPORTED.error(f'"{key}" not supported for input')
    reader = _Reader(text, layout)
    for item in layout.items:
        if reader.peek():
            reader.read(item.key)
    whole, fraction = "".join(reader.whole), "".join(reader.fraction or ())
    if not whole + fraction:
        raise failures.invalid_input("numeric", reader.sign)
    if len(whole.lstrip("0")) > layout.whole + layout.shift:
        raise SqlState.NUMERIC_VALUE_OUT_OF_RANGE.error("numeric field overflow")
    value = numerics.canonical(Decimal(f"{reader.sign}{whole}.{fraction}"))
    if "V" not in layout.keys:
        return value
    scale = numerics.SIGNIFICANT_DIGITS
    return numerics.rounded(numerics.EXACT.scaleb(value, -layout.shift), scale)
