"""Errors that several types raise in the same words."""

from __future__ import annotations

from splicepy.errors import DatabaseError, SqlState
from splicepy.values.types import SqlType, format_type


def invalid_byte(spelling: str = "0x00") -> DatabaseError:
    return SqlState.CHARACTER_NOT_IN_REPERTOIRE.error(
        f'invalid byte sequence for encoding "UTF8": {spelling}'
    )


def invalid_input(
    type_name: str, text: str, state: SqlState = SqlState.INVALID_TEXT_REPRESENTATION
) -> DatabaseError:
    if "\0" in text:
        return invalid_byte()
    return state.error(f'invalid input syntax for type {type_name}: "{text}"')


def no_equality(type: SqlType) -> DatabaseError:
    return SqlState.UNDEFINED_FUNCTION.error(
        f"could not identify an equality operator for type {format_type(type)}"
    )


def no_ordering(type: SqlType) -> DatabaseError:
    return SqlState.UNDEFINED_FUNCTION.error(
        f"could not identify a comparison function for type {format_type(type)}"
    )


def division_by_zero() -> DatabaseError:
    return SqlState.DIVISION_BY_ZERO.error("division by zero")


def number_out_of_range(what: str) -> DatabaseError:
    return SqlState.NUMERIC_VALUE_OUT_OF_RANGE.error(f"{what} out of range")


def datetime_out_of_range(what: str) -> DatabaseError:
    return SqlState.DATETIME_FIELD_OVERFLOW.error(f"{what} out of range")


def negative_square_root() -> DatabaseError:
    return SqlState.INVALID_ARGUMENT_FOR_POWER.error("cannot take square root of a negative number")


def undefined_logarithm(of_zero: bool) -> DatabaseError:
    what = "zero" if of_zero else "a negative number"
    return SqlState.INVALID_ARGUMENT_FOR_LOGARITHM.error(f"cannot take logarithm of {what}")


def undefined_power(of_zero: bool) -> DatabaseError:
    return SqlState.INVALID_ARGUMENT_FOR_POWER.error(
        "zero raised to a negative power is undefined"
        if of_zero
        else "a negative number raised to a non-integer power yields a complex result"
    )
