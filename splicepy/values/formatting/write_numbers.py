"""Numbers as text, by a template."""

from __future__ import annotations

import math
from decimal import Decimal

from splicepy.errors import SqlState
from splicepy.values import numerics
from splicepy.values.casts import find_cast
from splicepy.values.formatting.number_layout import DIGIT_KEYS, Layout, layout_of
from splicepy.values.formatting.templates import Item, in_case_of, ordinal_suffix, roman
from splicepy.values.numerics import EXACT
from splicepy.values.routines import Coercion
from splicepy.values.types import DOUBLE, INTEGER, REAL, SqlType, Value

_FLOAT_DIGITS = {REAL: 6, DOUBLE: 15}
_ROMAN_WIDTH = 15


def _scientific(type: SqlType, value: Value, layout: Layout) -> str:
    exact = EXACT.create_decimal(value)
    if not exact.is_finite():
        return f" {'#' * layout.whole}.{'#' * (layout.fraction + 4)}"
    if type in (INTEGER, REAL, DOUBLE):
        return f"{value: .{layout.fraction}e}"
    exponent = exact.adjusted() if exact else 0
    return f"{numerics.rounded(EXACT.scaleb(exact, -exponent), layout.fraction): f}e{exponent:+03d}"


def _roman(type: SqlType, value: Value) -> str:
    if type in _FLOAT_DIGITS:
        number = round(value) if math.isfinite(value) else 0
    else:
        cast = find_cast(type, INTEGER, Coercion.ASSIGNMENT) if type != INTEGER else None
        number = cast.call(value) if cast else value
    return roman(number) if 0 < number < 4000 else "#" * _ROMAN_WIDTH


def _decimal(type: SqlType, value: Value, layout: Layout) -> tuple[str, int]:
    """The rounded digits, and how many follow the point: a float shows only those it has."""
    places = layout.fraction
    if type not in _FLOAT_DIGITS:
        return f"{numerics.rounded(EXACT.scaleb(value, layout.shift), places):f}", places
    value *= float(f"1e{layout.shift}")
    special = "" if math.isfinite(value) else str(Decimal.from_float(value))
    whole = (special or f"{value:.0f}").removeprefix("-")
    places = max(min(places, _FLOAT_DIGITS[type] - len(whole)), 0)
    return special or f"{value:.{places}f}", places


class _Writer:
    """Walks the template and the digits together. The sign floats up to the first digit."""

    def __init__(self, layout: Layout, number: str, places: int) -> None:
        self.layout, self.places, keys = layout, places, layout.keys
        self.sign = "-" if number.startswith("-") else "+"
        self.digits = number.removeprefix("-")
        width = layout.whole + layout.shift
        self.blanks = width - len(self.digits.partition(".")[0])
        if self.blanks < 0:
            self.digits, self.blanks = f"{'#' * width}.{'#' * places}", 0
        self.pad = "" if "FM" in keys else " "
        self.brackets, self.sign_leads = "PR" in keys, layout.digits_before_sign is not None
        if keys & {"MI", "PL", "SG"}:
            self.sign_done = bool(keys & {"MI", "SG"})
        else:
            self.sign_done = self.sign == "+" and not self.pad and "S" not in keys
            self.brackets = self.brackets and not self.sign_done
            self.sign_leads = self.sign_leads and layout.digits_before_sign != width
        self.last_needed: int | None = None  # With FM, zeros after this index are dropped.
        if not self.pad and "." in keys and "." in self.digits:
            forced = min(layout.zeros_end - self.blanks, len(self.digits) - 1)
            self.last_needed = max(len(self.digits.rstrip("0")) - 1, forced)
        self.end = width + places - 1 + bool(self.blanks or not self.sign_done) + ("." in keys)
        self.slot = self.index = 0
        self.after_digit = False

    def leading_sign(self) -> str:
        if "S" in self.layout.keys:
            self.sign_done = self.sign_leads
            return self.sign * self.sign_leads
        self.sign_done = True
        if self.sign == "+":
            return " " if self.brackets else self.pad
        return "<" if self.brackets else "-"

    def digit(self, key: str) -> str:
        first_zero, last = self.layout.first_zero, self.last_needed
        started = self.slot >= self.blanks or (first_zero is not None and self.slot >= first_zero)
        lone_zero = first_zero is None and not self.index and self.digits[0] == "0" and self.places
        ends_at_point = last is not None and self.digits[last] == "."
        text = ""
        if not self.sign_done and started and (not lone_zero or ends_at_point):
            text = self.leading_sign()
        self.after_digit = False
        if self.slot < self.blanks:
            text, self.after_digit = text + ("0" if started else self.pad), started
        else:
            character = self.digits[self.index : self.index + 1]
            if character == ".":
                text += "."
            elif last is None or self.index <= last or key == "0":
                text += (self.pad or "0" * ends_at_point) if lone_zero else character or "\0"
                self.after_digit = not lone_zero
            self.index += len(character)
        self.slot += 1
        if self.slot == self.end and last != self.index:
            if self.sign_done and self.brackets:
                text += " " if self.sign == "+" else ">"
            elif "S" in self.layout.keys and not self.sign_leads:
                text += self.sign
        return text

    def write(self, item: Item) -> str:
        match item.key:
            case key if key in DIGIT_KEYS:
                return self.digit(key)
            case "," | "G":
                return "," if self.after_digit else self.pad
            case "MI" | "PL" | "SG":
                hidden = item.key == ("MI" if self.sign == "+" else "PL")
                return self.pad if hidden else self.sign
            case "TH" if self.sign == "+" and self.digits[0] != "#" and "." not in self.layout.keys:
                if not self.digits[-1].isdigit():
                    raise SqlState.INVALID_TEXT_REPRESENTATION.error(
                        f'"{self.digits}" is not a number'
                    )
                return ordinal_suffix(self.digits, item.text)
        return _fixed_text(item)


def _fixed_text(item: Item) -> str:
    return " " if item.key == "L" else "" if item.key else item.text


def write_number(type: SqlType, value: Value, template: str) -> str:
    layout = layout_of(template)
    if "EEEE" in layout.keys:
        return _scientific(type, value, layout)
    if "RN" in layout.keys:
        numeral = _roman(type, value).rjust(0 if "FM" in layout.keys else _ROMAN_WIDTH)
        return "".join(
            in_case_of(item.text, numeral) if item.key == "RN" else _fixed_text(item)
            for item in layout.items
        )
    writer = _Writer(layout, *_decimal(type, value, layout))
    # The text ends where the digits run out, as they do for NaN or for a float's precision.
    return "".join(map(writer.write, layout.items)).partition("\0")[0]
