"""How a column of each SQL type is laid out as an Arrow array.

Invariant: a form loses nothing. A value that its column's form cannot hold, such as a numeric NaN,
makes the column unfit, and is never rounded to fit.
"""

from __future__ import annotations

from enum import IntEnum

from splicepy.values import types as t
from splicepy.values.types import SqlType

NARROW_DIGITS, WIDE_DIGITS = 18, 38  # What integers of 64 and of 128 bits always hold.
TAG_BITS, TAGGED_DIGITS = 5, 36


class Form(IntEnum):
    """Dates and times are the engine's own integers, infinities included."""

    BOOLEAN = 0
    INT16 = 1
    INT32 = 2
    INT64 = 3
    FLOAT = 4  # Of 64 bits, also for a real.
    SCALED = 5  # A numeric's digits at the column's scale, in 64 bits.
    WIDE = 6  # The same, in 128 bits.
    TAGGED = 7  # In 128 bits, a numeric's digits, above TAG_BITS bits that hold its own scale.
    TEXT = 8
    UNPADDED = 9  # A char(n) without its trailing spaces.
    BYTES = 10
    PACKED = 11  # As in a stored row. Such values can be carried, but not compared.


_BY_OID = {
    type.oid: form
    for form, types in {
        Form.BOOLEAN: (t.BOOLEAN,),
        Form.INT16: (t.SMALLINT,),
        Form.INT32: (t.INTEGER, t.DATE),
        Form.INT64: (t.BIGINT, t.TIME, t.TIMETZ, t.TIMESTAMP, t.TIMESTAMPTZ, t.OID),
        Form.FLOAT: (t.REAL, t.DOUBLE),
        Form.TEXT: (t.TEXT, t.VARCHAR, t.NAME, t.SINGLE_CHAR),
        Form.BYTES: (t.BYTEA, t.UUID),
    }.items()
    for type in types
}


def form_of(type: SqlType) -> Form:
    if type.oid == t.CHAR.oid and type.modifiers:
        return Form.UNPADDED
    if type.oid == t.NUMERIC.oid or type.labels is not None:
        precision, scale = type.modifiers or (0, -1)
        if not 0 <= scale <= precision <= WIDE_DIGITS:
            return Form.TAGGED
        return Form.SCALED if precision <= NARROW_DIGITS else Form.WIDE
    return _BY_OID.get(type.oid, Form.PACKED)
