"""A value as DuckDB's SQL, and how each type is held there."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from decimal import Decimal
from enum import Enum, auto
from typing import Protocol, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from splicepy.storage.forms import NARROW_DIGITS, TAG_BITS, WIDE_DIGITS, Form, form_of
from splicepy.values import types as t
from splicepy.values.numerics import EXACT, scale_of
from splicepy.values.routines import Environment
from splicepy.values.types import SqlType, Value

BEYOND_ROOM = "a numeric has too many decimal places"
_LONGEST_REPEATED = 120
_WIDENING_DIGITS = 7  # Adding so many zeros would often overflow 64 bits.


class Refusal(Exception):
    """Why the columnar engine leaves something to the row engine."""


class Kind(Enum):
    BOOLEAN = auto()
    INTEGER = auto()  # Also dates and times, as the row engine counts them.
    FLOAT = auto()
    NUMERIC = auto()  # An integer: the digits at a scale that is the same for all rows.
    TEXT = auto()
    CHAR = auto()  # Without its padding.
    BYTES = auto()
    OPAQUE = auto()


class Room(Struct, frozen=True):
    """How numerics are held. A query that overflows is tried again with more."""

    scale: int  # For columns that declare none.
    is_wide: bool  # Whether all arithmetic has 128 bits.


ROOMS = (Room(4, False), Room(8, True), Room(20, True))


class Term(Struct, frozen=True):
    text: str  # Safe as an operand of any operator.
    kind: Kind
    scale: int = 0
    is_wide: bool = False
    # What tells equal values apart: a numeric's own scale, or a character value's length. This is
    # a number if all rows agree, and otherwise SQL. It is empty for a NULL constant.
    shown: str = "0"

    @property
    def varies(self) -> bool:
        return bool(self.shown) and not self.shown.isdigit()


class Operands(Protocol):
    """Those of one call."""

    result: SqlType
    environment: Environment
    room: Room

    def __getitem__(self, place: int) -> Term: ...
    def constant(self, place: int) -> Value:
        """The operand's value. Refuses one that is NULL, or that is not the same for all rows."""


Writer: TypeAlias = Callable[[Operands], Term]
Signature: TypeAlias = tuple[str, tuple[SqlType, ...]]  # A cast is named after its target.

_KINDS = {
    Form.BOOLEAN: (Kind.BOOLEAN, "BOOLEAN"),
    Form.INT16: (Kind.INTEGER, "SMALLINT"),
    Form.INT32: (Kind.INTEGER, "INTEGER"),
    Form.INT64: (Kind.INTEGER, "BIGINT"),
    Form.FLOAT: (Kind.FLOAT, "DOUBLE"),
    Form.SCALED: (Kind.NUMERIC, "BIGINT"),
    Form.WIDE: (Kind.NUMERIC, "HUGEINT"),
    Form.TAGGED: (Kind.NUMERIC, "BIGINT"),
    Form.TEXT: (Kind.TEXT, "VARCHAR"),
    Form.UNPADDED: (Kind.CHAR, "VARCHAR"),
    Form.BYTES: (Kind.BYTES, "BLOB"),
    Form.PACKED: (Kind.OPAQUE, "BLOB"),
}


def type_name(type: SqlType) -> str:
    return _KINDS[form_of(type)][1]


def of_column(name: str, type: SqlType, room: Room) -> Term:
    """A column of the cache."""
    form = form_of(type)
    kind = _KINDS[form][0]
    if form is Form.UNPADDED:
        return Term(name, kind, shown=str(type.modifiers[0]))
    if form is Form.SCALED:
        return number(name, type.modifiers[1])
    if form is Form.WIDE:
        return number(name, type.modifiers[1], is_wide=True)
    if form is Form.TAGGED:
        tagged = f"CAST({name} AS {'HUGEINT' if room.is_wide else 'BIGINT'})"
        own = f"CAST({tagged} & {2**TAG_BITS - 1} AS INTEGER)"
        powers = [integer(10**zeros, room.is_wide) for zeros in range(room.scale, -1, -1)]
        digits = f"multiply({tagged} >> {TAG_BITS}, [{', '.join(powers)}][{own} + 1])"
        text = guarded(f"{own} > {room.scale}", digits, BEYOND_ROOM)
        return Term(text, kind, room.scale, room.is_wide, own)
    return Term(name, kind)


def of_constant(value: Value, type: SqlType) -> Term:
    kind, name = _KINDS[Form.UNPADDED if type.oid == t.CHAR.oid else form_of(type)]
    if value is None:
        return Term(f"CAST(NULL AS {name})", kind, is_wide=name == "HUGEINT", shown="")
    match kind:
        case Kind.BOOLEAN:
            return boolean("true" if value else "false")
        case Kind.INTEGER:
            return Term(f"CAST('{int(value)}' AS {name})", kind)
        case Kind.FLOAT:
            return Term(f"CAST('{float.__repr__(value)}' AS DOUBLE)", kind)
        case Kind.NUMERIC:
            return _of_decimal(value)
        case Kind.TEXT:
            return Term(string(value), kind)
        case Kind.CHAR:
            return Term(string(value.rstrip(" ")), kind, shown=str(len(value)))
        case Kind.BYTES:
            return Term(f"from_hex('{value.hex()}')", kind)
    raise Refusal(f"a constant of type {t.format_type(type)}")


def _of_decimal(value: Decimal) -> Term:
    if (
        not value.is_finite()
        or max(value.adjusted() + 1, 1) + max(scale_of(value), 0) > WIDE_DIGITS
    ):
        raise Refusal(f"the number {value:.3e}")
    scale = max(scale_of(value), 0)
    digits = int(EXACT.scaleb(value, scale))
    is_wide = abs(digits) >= 10**NARROW_DIGITS
    return number(integer(digits, is_wide), scale, is_wide)


def string(text: str) -> str:
    return f"decode(from_hex('{text.encode().hex()}'))"


def integer(value: int, is_wide: bool = False) -> str:
    return f"CAST('{value}' AS {'HUGEINT' if is_wide else 'BIGINT'})"


def boolean(text: str) -> Term:
    return Term(text, Kind.BOOLEAN)


def number(text: str, scale: int = 0, is_wide: bool = False) -> Term:
    return Term(text, Kind.NUMERIC, scale, is_wide, str(scale))


def guarded(is_beyond: str, text: str, message: str = "a value is unusual") -> str:
    """`text`, unless the row is one for which only the row engine knows the answer."""
    return f"CASE WHEN {is_beyond} THEN error('{message}') ELSE {text} END"


def once(text: str, write: Callable[[str], str]) -> str:
    """What `write` makes of the text, which it may repeat without nested calls growing for it."""
    if len(text) <= _LONGEST_REPEATED:
        return write(text)
    name = f"x{len(text)}"  # Longer than the text of any that it holds, so it differs from theirs.
    return f"list_transform([{text}], lambda {name}: {write(name)})[1]"


def widened(term: Term) -> Term:
    if term.is_wide:
        return term
    return replace(term, text=f"CAST({term.text} AS HUGEINT)", is_wide=True)


def alike(terms: Sequence[Term], room: Room) -> list[Term]:
    """The terms, held so that they can be compared or can stand in one column."""
    kind = terms[0].kind
    if any(term.kind is not kind for term in terms):
        raise Refusal("values that are held in different ways")
    if kind is not Kind.NUMERIC:
        return list(terms)
    scale = max(term.scale for term in terms)
    is_wide = room.is_wide or any(
        term.is_wide or scale - term.scale >= _WIDENING_DIGITS for term in terms
    )
    return [rescaled(widened(term) if is_wide else term, scale) for term in terms]


def rescaled(term: Term, scale: int) -> Term:
    """At a scale no less than its own. By name, since DuckDB rearranges operators past overflow."""
    zeros = scale - term.scale
    if not zeros:
        return term
    if zeros > WIDE_DIGITS:
        raise Refusal(f"a scale of {scale}")
    term = widened(term) if zeros > NARROW_DIGITS else term
    factor = integer(10**zeros, term.is_wide)
    return replace(term, text=f"multiply({term.text}, {factor})", scale=scale)


def comparable(term: Term) -> Term:
    if term.kind is Kind.OPAQUE:
        raise Refusal("a value of a type that it can only carry")
    return term


def shared_showing(terms: Sequence[Term]) -> str | None:
    """`shown`, if it is one number for all the terms."""
    found = {term.shown for term in terms if term.shown}
    return None if len(found) > 1 or any(term.varies for term in terms) else "".join(found)


def first_true(tests: Sequence[str], results: Sequence[Term], room: Room) -> Term:
    """CASE. There is one more result than there are tests."""

    def write(texts: list[str]) -> str:
        branches = (f"WHEN {test} THEN {text}" for test, text in zip(tests, texts, strict=False))
        return f"CASE {' '.join(branches)} ELSE {texts[-1]} END"

    results = alike(results, room)
    shown = shared_showing(results)
    if shown is None:
        shown = write([term.shown or "0" for term in results])
    return replace(results[0], text=write([term.text for term in results]), shown=shown)
