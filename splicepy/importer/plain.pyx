"""Reading a column's cells, with short cuts for the plainest strings and numbers.

Invariant: a short cut takes only text whose value is beyond doubt. Every other cell, and so
every error, is left to `others`, which maps a cell to its value.
"""

from decimal import Decimal

from cpython.unicode cimport PyUnicode_DATA, PyUnicode_KIND, PyUnicode_READ
from libc.string cimport memchr

cdef int MINUS = 45, POINT = 46, ZERO = 48, NINE = 57
cdef Py_ssize_t MOST_INTEGER_DIGITS = 18  # More could overflow while they are added up.


cdef bint is_clean(str text) noexcept:
    """Whether it has no NUL and no surrogate."""
    cdef void *data = PyUnicode_DATA(text)
    cdef int kind = PyUnicode_KIND(text)
    cdef unsigned int character
    cdef Py_ssize_t at
    if kind == 1:
        return memchr(data, 0, len(text)) == NULL
    for at in range(len(text)):
        character = PyUnicode_READ(kind, data, at)
        if character == 0 or 0xD800 <= character <= 0xDFFF:
            return False
    return True


cdef inline Py_ssize_t skip_digits(unsigned char *data, Py_ssize_t at) noexcept:
    while ZERO <= data[at] <= NINE:  # A string's data ends with a NUL.
        at += 1
    return at


cdef object plain_integer(str text, long long low, long long high):
    cdef unsigned char *data = <unsigned char *>PyUnicode_DATA(text)
    cdef Py_ssize_t start = data[0] == MINUS, at, size = len(text)
    cdef long long value = 0
    if not 0 < size - start <= MOST_INTEGER_DIGITS or skip_digits(data, start) != size:
        return None
    for at in range(start, size):
        value = value * 10 + (data[at] - ZERO)
    value = -value if start else value
    return value if low <= value <= high else None


cdef object plain_decimal(str text, Py_ssize_t whole_digits, Py_ssize_t scale):
    cdef unsigned char *data = <unsigned char *>PyUnicode_DATA(text)
    cdef Py_ssize_t start = data[0] == MINUS, point = skip_digits(data, start)
    cdef Py_ssize_t places = skip_digits(data, point + 1) - point - 1 if data[point] == POINT else 0
    if not 0 < point - start <= whole_digits or len(text) != point + places + (places > 0):
        return None
    if places != scale and not (scale < 0 and places <= whole_digits):
        return None
    value = Decimal(text)
    return value if not start or value else None  # Zero has no sign.


cdef inline bint is_narrow(str text) noexcept:
    return text is not None and PyUnicode_KIND(text) == 1


def strings(list rows, Py_ssize_t place, others, Py_ssize_t longest, Py_ssize_t padded_length):
    cdef list values = [], row
    cdef str text
    for row in rows:
        text = row[place]
        if text is None or len(text) > longest or not is_clean(text):
            values.append(others[text])
        else:
            values.append(text.ljust(padded_length) if len(text) < padded_length else text)
    return values


def integers(list rows, Py_ssize_t place, others, long long low, long long high):
    cdef list values = [], row
    cdef str text
    for row in rows:
        text = row[place]
        value = plain_integer(text, low, high) if is_narrow(text) else None
        values.append(others[text] if value is None else value)
    return values


def decimals(list rows, Py_ssize_t place, others, Py_ssize_t whole_digits, Py_ssize_t scale):
    """A negative scale allows any, up to `whole_digits`."""
    cdef list values = [], row
    cdef str text
    for row in rows:
        text = row[place]
        value = plain_decimal(text, whole_digits, scale) if is_narrow(text) else None
        values.append(others[text] if value is None else value)
    return values


def looked_up(list rows, Py_ssize_t place, others):
    cdef list row
    return [others[row[place]] for row in rows]
