# cython: boundscheck=False, wraparound=False, cdivision=True
"""Short cuts for the plainest records and cells, which make no Python object of either.

Invariant: a short cut takes only text whose meaning is beyond doubt. Every other cell, and so
every error, is left to the column's reader, and every other chunk to `records`.
"""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_GET_SIZE
from cpython.conversion cimport PyOS_string_to_double
from cpython.list cimport PyList_GET_ITEM
from cpython.unicode cimport PyUnicode_DATA, PyUnicode_DecodeUTF8, PyUnicode_KIND, PyUnicode_READ
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memchr, memcmp, memcpy, memset

from splicepy.storage.vectors import Vector

cdef extern from "Python.h":
    bint PyUnicode_IS_ASCII(object)

include "plain_cells.pxi"

cdef enum:
    IS_PLAIN = 1
    IS_BOXED = 2
    LF = 10
    CR = 13
    BACKSLASH = 92


cdef struct Slots:
    Shortcut shortcut
    uint8_t* states
    int64_t* numbers
    int32_t* sizes


cdef inline bint add_plain(
    const Slots* slots, Py_ssize_t row, const uint8_t* data, Py_ssize_t size, int64_t offset
) except -1:
    cdef int32_t extent = <int32_t>size
    if not read_cell(&slots.shortcut, data, size, &offset, &extent):
        return False
    slots.numbers[row], slots.sizes[row], slots.states[row] = offset, extent, IS_PLAIN
    return True


@cython.final
@cython.internal
cdef class Builder:
    """Makes one column's vector."""

    cdef object reader
    cdef Slots slots
    cdef bytes states, numbers, sizes
    cdef list boxed
    cdef Py_ssize_t capacity

    def __cinit__(self, reader, Py_ssize_t capacity):
        self.reader, self.capacity, self.boxed = reader, capacity, []
        kind, low, high = reader.shortcut
        self.states = bytes(capacity + 2)  # A shorter one would be shared.
        self.numbers, self.sizes = bytes(8 * capacity), bytes(4 * capacity)
        self.slots = Slots(
            Shortcut(KINDS[kind], low, high),
            <uint8_t*>PyBytes_AS_STRING(self.states),
            <int64_t*>PyBytes_AS_STRING(self.numbers),
            <int32_t*>PyBytes_AS_STRING(self.sizes),
        )

    cdef int add_value(self, Py_ssize_t row, value) except -1:
        if value is not None:
            self.boxed = self.boxed or [None] * self.capacity
            self.boxed[row] = value
            self.slots.states[row] = IS_BOXED
        return 0

    cdef int add_text(self, Py_ssize_t row, str text) except -1:
        if self.slots.shortcut.kind == STRING:
            if len(text) <= self.slots.shortcut.high and is_clean(text):
                return self.add_value(row, text.ljust(self.slots.shortcut.low))
        elif PyUnicode_IS_ASCII(text):
            if add_plain(&self.slots, row, <const uint8_t*>PyUnicode_DATA(text), len(text), 0):
                return 0
        return self.add_value(row, self.reader[text])

    cdef object finish(self, Py_ssize_t count, bytes text):
        buffers = self.states[:count], self.numbers[:8 * count], self.sizes[:4 * count]
        if self.slots.shortcut.kind == STRING:
            return Vector(*buffers, text, self.boxed, self.slots.shortcut.low)
        return Vector(*buffers, b"", self.boxed)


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


def read_cells(list rows, Py_ssize_t place, reader):
    """The vector of one field of records that are already split."""
    cdef Builder builder = Builder(reader, len(rows))
    cdef Py_ssize_t number
    for number, fields in enumerate(rows):
        if place >= len(fields):
            raise IndexError(place)
        if (text := fields[place]) is not None:
            builder.add_text(number, text)
    return builder.finish(len(rows), b"")


def read_records(chunk, dialect, readers, str line_end, str first_name):
    """Each record's line, and a vector for each reader; None unless every record is regular.

    A regular record has a field for each reader, each quoted whole or not at all and with no
    backslash escape. It is not blank, ends with `line_end` if that is given, and does not start
    as the header does.
    """
    if not is_clean(chunk.text):
        return None
    cdef bytes text = chunk.text.encode(), null = dialect.null.encode("utf-8", "surrogatepass")
    cdef bytes name = first_name.encode("utf-8", "surrogatepass")
    cdef const uint8_t* data = text
    cdef Py_ssize_t size = len(text), capacity = chunk.most_rows, width = len(readers)
    cdef Py_ssize_t at = 0, row = 0, line = chunk.first_line, place, start, stop
    cdef list builders = [Builder(reader, capacity) for reader in readers], lines = None
    cdef int delimiter = ord(dialect.delimiter), quote = ord(dialect.quote or "\0")
    cdef int backslash = BACKSLASH if dialect.backslashes else 0, ending = len(line_end)
    cdef Py_ssize_t first_line = line
    cdef bint is_blank, is_quoted, is_doubled, is_escaped
    cdef const Slots* slots
    cdef uint8_t[256] is_special
    if max(delimiter, quote) > 127 or line_end == "\r" or not width:
        return None
    memset(is_special, False, 256)
    for place in (0, LF, CR, delimiter, quote, backslash):
        is_special[place] = True
    while at < size:  # The NUL that ends the bytes stops every loop.
        if row == capacity:
            return None
        if lines is None and line != first_line + row:
            lines = list(range(first_line, first_line + row))
        if lines is not None:
            lines.append(line)
        is_blank = True
        for place in range(width):
            is_quoted, is_doubled, is_escaped = quote and data[at] == quote, False, False
            start = at = at + is_quoted
            while True:
                while not is_special[data[at]]:
                    at += 1
                if data[at] == 0 or (is_quoted and data[at] == quote and data[at + 1] != quote):
                    break
                if is_quoted:
                    line += data[at] == LF or (data[at] == CR and data[at + 1] != LF)
                    is_doubled |= data[at] == quote
                    at += 1 + (data[at] == quote)
                elif data[at] == backslash:
                    is_escaped = True
                    at += 1
                else:
                    break
            stop = at
            if is_quoted and at == size:
                return None
            at += is_quoted
            if place + 1 < width:
                if data[at] != delimiter:
                    return None
                at += 1
            if place == 0 and (data[start] == 0xEF or (name and same(data, start, stop, name))):
                return None  # A byte-order mark starts with that byte.
            is_blank &= not is_quoted and (start == stop or data[start] <= 32)
            if not is_quoted and same(data, start, stop, null):
                if is_escaped and data[stop - 1] == backslash:
                    return None
                continue
            if is_escaped:
                return None
            slots = &(<Builder>PyList_GET_ITEM(builders, place)).slots
            if is_doubled or not add_plain(slots, row, data + start, stop - start, start):
                cell = PyUnicode_DecodeUTF8(<const char*>data + start, stop - start, NULL)
                if is_doubled:
                    cell = cell.replace(2 * dialect.quote, dialect.quote)
                (<Builder>builders[place]).add_text(row, cell)
        if is_blank:
            return None
        if data[at] == LF and ending != 2:
            at += 1
        elif data[at] == CR and data[at + 1] == LF and ending != 1:
            at += 2
        elif at < size:
            return None
        row += 1
        line += 1
    vectors = [(<Builder>each).finish(row, text) for each in builders]
    return range(first_line, first_line + row) if lines is None else lines, vectors


cdef inline bint same(const uint8_t* data, Py_ssize_t start, Py_ssize_t stop, bytes text) noexcept:
    cdef Py_ssize_t size = stop - start
    return size == PyBytes_GET_SIZE(text) and not memcmp(data + start, PyBytes_AS_STRING(text), size)
