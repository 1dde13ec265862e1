# cython: boundscheck=False, wraparound=False
"""Finding records and their fields in CSV and in COPY's text format.

Invariant: cutting and splitting agree about where a record ends. As in PostgreSQL, a quote opens
a quoted part wherever in a field it stands. LF, CRLF and a lone CR each end a line.
"""

import re

cimport cython
from cpython.unicode cimport PyUnicode_DATA, PyUnicode_KIND, PyUnicode_READ, PyUnicode_Substring

cdef int NO_CHARACTER = -1, LF = 10, CR = 13, BACKSLASH = 92, POINT = 46, SPACE = 32, TAB = 9

_ESCAPE = re.compile(rb"\\(?:([0-7]{1,3})|x([0-9a-fA-F]{1,2})|(.?))", re.DOTALL)
_CONTROLS = {b"b": b"\b", b"f": b"\f", b"n": b"\n", b"r": b"\r", b"t": b"\t", b"v": b"\v"}


def _escaped_byte(match):
    octal, hexadecimal, other = match.groups()
    if other is not None:
        return _CONTROLS.get(other, other)
    return bytes([(int(octal, 8) if octal else int(hexadecimal, 16)) & 0xFF])


@cython.final
cdef class Records:
    cdef readonly list fields  # For each record, its fields; None is NULL.
    cdef readonly list lines  # The line on which each record starts.
    cdef readonly list blank  # The records with nothing but delimiters and white space.
    cdef readonly Py_ssize_t stray_quote  # The first record with a quote amid a field, or -1.
    cdef readonly Py_ssize_t runaway_quote  # The first where such a quote takes in a line end.
    cdef readonly Py_ssize_t end_marker  # The first with a backslash before a point.
    cdef readonly dict line_ends  # Each kind, with the first record that it ends.
    cdef readonly bint unterminated  # The last record ends inside quotes.


@cython.final
cdef class Scanner:
    cdef str text, null
    cdef void *data
    cdef int kind, delimiter, quote, escape, backslash
    cdef bint trim
    cdef unsigned char[256] is_special
    cdef Py_ssize_t size, at, line
    # About the field just passed:
    cdef Py_ssize_t marks  # Quoted parts and escapes.
    cdef bint stray, runaway, end_marker, unterminated

    def __init__(self, str text not None, dialect, Py_ssize_t line):
        self.text, self.size, self.line, self.null = text, len(text), line, dialect.null
        self.data, self.kind = PyUnicode_DATA(text), PyUnicode_KIND(text)
        self.delimiter = ord(dialect.delimiter)
        self.quote = ord(dialect.quote) if dialect.quote else NO_CHARACTER
        self.escape = ord(dialect.escape) if dialect.escape else NO_CHARACTER
        self.backslash = BACKSLASH if dialect.backslashes else NO_CHARACTER
        self.trim = dialect.trim
        for character in (0, LF, CR, self.delimiter, self.quote, self.escape, self.backslash):
            self.is_special[character & 0xFF] = True

    cdef inline Py_ssize_t skip_ordinary(self, Py_ssize_t at) noexcept:
        """A short cut for text of one byte a character. The NUL at its end stops the loop."""
        cdef unsigned char *data = <unsigned char *>self.data
        if self.kind == 1 and at < self.size:
            while not self.is_special[data[at]]:
                at += 1
        return at

    cdef inline int read(self, Py_ssize_t at) noexcept:
        return <int>PyUnicode_READ(self.kind, self.data, at) if at < self.size else NO_CHARACTER

    cdef inline bint ends_line(self, Py_ssize_t at) noexcept:
        cdef int character = self.read(at)
        return character == LF or (character == CR and self.read(at + 1) != LF)

    cdef inline bint is_escape(self, Py_ssize_t at) noexcept:
        return self.read(at) == self.escape and self.read(at + 1) in (self.quote, self.escape)

    cdef bint is_space(self, Py_ssize_t start, Py_ssize_t stop) noexcept:
        while start < stop and self.read(start) in (SPACE, TAB):
            start += 1
        return start == stop

    cdef void skip_field(self) noexcept:
        """Move to the delimiter or line end that follows the field, or to the text's end."""
        cdef Py_ssize_t start = self.at, at = self.at, line
        cdef int character
        cdef bint stray
        self.marks = self.stray = self.runaway = self.end_marker = 0
        while at < self.size:
            character = self.read(at)
            if character == self.delimiter or character == LF or character == CR:
                break
            if character == self.quote:
                stray, line = self.marks or not self.is_space(start, at), self.line
                at = self.skip_quoted(at + 1)
                stray |= self.read(at) not in (self.delimiter, LF, CR, SPACE, TAB, NO_CHARACTER)
                self.stray |= stray
                self.runaway |= stray and self.line > line
            elif character == self.backslash:
                self.marks += 1
                self.line += self.ends_line(at + 1)
                self.end_marker |= self.read(at + 1) == POINT
                at += 2
            else:
                at = self.skip_ordinary(at + 1)
        self.at = min(at, self.size)

    cdef Py_ssize_t skip_quoted(self, Py_ssize_t at) noexcept:
        self.marks += 1
        while at < self.size:
            if self.is_escape(at):
                self.marks += 1
                at += 2
            elif self.read(at) == self.quote:
                return at + 1
            else:
                self.line += self.ends_line(at)
                at = self.skip_ordinary(at + 1)
        self.unterminated = True
        return at

    cdef inline bint skip_separator(self) noexcept:
        """Pass what follows a field, and say whether the record goes on."""
        cdef int character = self.read(self.at)
        self.at += 2 if character == CR and self.read(self.at + 1) == LF else 1
        if character == self.delimiter:
            return True
        self.line += 1
        return False

    cdef object value(self, Py_ssize_t start):
        """The field just passed, which began at `start`."""
        cdef Py_ssize_t stop = self.at
        while self.trim and start < stop and self.is_space(start, start + 1):
            start += 1
        while self.trim and start < stop and self.is_space(stop - 1, stop):
            stop -= 1
        if self.marks == 1 and self.read(start) == self.quote == self.read(stop - 1):
            return PyUnicode_Substring(self.text, start + 1, stop - 1)
        if self.marks and self.backslash == NO_CHARACTER:
            return self.unquoted(start, stop)
        cdef str raw = PyUnicode_Substring(self.text, start, stop)
        if stop - start == len(self.null) and raw == self.null:
            return None
        if not self.marks:
            return raw
        # Escapes give bytes. Those that are not UTF-8 become surrogates, which no column takes.
        escaped = raw.encode("utf-8", "surrogatepass")
        return _ESCAPE.sub(_escaped_byte, escaped).decode("utf-8", "surrogateescape")

    cdef str unquoted(self, Py_ssize_t start, Py_ssize_t stop):
        cdef list pieces = []
        cdef bint inside = False, escaped
        cdef Py_ssize_t at = start
        while at < stop:
            escaped = inside and self.is_escape(at)
            if escaped or self.read(at) == self.quote:
                pieces.append(PyUnicode_Substring(self.text, start, at))
                start = at + 1
                at += escaped
                inside ^= not escaped
            at += 1
        pieces.append(PyUnicode_Substring(self.text, start, stop))
        return "".join(pieces)


cdef inline bint ends_line(const unsigned char *data, Py_ssize_t at) noexcept:
    return (data[at] == LF) | ((data[at] == CR) & (data[at + 1] != LF))


cdef tuple by_counting_quotes(const unsigned char *data, Py_ssize_t size, unsigned char quote):
    """Where a quote is escaped by doubling it, a line end after an even number ends a record."""
    cdef unsigned int quotes = 0, lines = 0
    cdef Py_ssize_t at
    size -= size and data[size - 1] == CR  # LF may follow.
    for at in range(size):
        quotes += data[at] == quote
        lines += ends_line(data, at)
    while size and (quotes % 2 or not ends_line(data, size - 1)):
        size -= 1
        quotes -= data[size] == quote
        lines -= ends_line(data, size)
    return size, lines


def whole_records(str text, dialect, bint only_first):
    """The length and the line count of the records that no further text could change."""
    cdef Scanner scanner = Scanner(text, dialect, 0)
    cdef Py_ssize_t length = 0, lines = 0
    if scanner.kind == 1 and 0 < scanner.quote == scanner.escape < 256 and not only_first:
        return by_counting_quotes(<unsigned char *>scanner.data, scanner.size, scanner.quote)
    while not (only_first and length):
        scanner.skip_field()
        if scanner.at >= scanner.size - (scanner.read(scanner.at) == CR):  # LF may follow.
            break
        if not scanner.skip_separator():
            length, lines = scanner.at, scanner.line
    return length, lines


def split_records(str text, dialect, Py_ssize_t first_line):
    cdef Scanner scanner = Scanner(text, dialect, first_line)
    cdef Records found = Records()
    cdef Py_ssize_t start, stop = 0
    cdef list fields
    cdef bint blank, goes_on
    found.fields, found.lines, found.blank, found.line_ends = [], [], [], {}
    found.stray_quote = found.runaway_quote = found.end_marker = -1
    while scanner.at < scanner.size:
        found.lines.append(scanner.line)
        fields, blank, goes_on = [], True, True
        while goes_on:
            start = scanner.at
            scanner.skip_field()
            fields.append(scanner.value(start))
            blank = blank and scanner.is_space(start, scanner.at)
            if scanner.stray and found.stray_quote < 0:
                found.stray_quote = len(found.fields)
            if scanner.runaway and found.runaway_quote < 0:
                found.runaway_quote = len(found.fields)
            if scanner.end_marker and found.end_marker < 0:
                found.end_marker = len(found.fields)
            stop = scanner.at
            goes_on = scanner.skip_separator()
        if stop < scanner.size:
            found.line_ends.setdefault(text[stop : scanner.at], len(found.fields))
        if blank:
            found.blank.append(len(found.fields))
        found.fields.append(fields)
    found.unterminated = scanner.unterminated
    return found
