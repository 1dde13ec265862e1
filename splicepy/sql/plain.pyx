"""Split off a plain statement and lift its literals, in one pass over its characters.

Clients that paste values into their SQL send a new text every time, and reading it with patterns
would cost as much as running it.

Invariant: where this answers at all, it agrees with `split_statements` and `lift_literals`. It
gives up on comments, prefixed and dollar-quoted strings, unusual numbers and a second statement.
"""

from splicepy.sql.literals import Literal

cdef enum:
    LONGEST_INT4_DIGITS = 9


cdef inline Py_UCS4 at(str text, Py_ssize_t index):
    return text[index] if index < len(text) else 0


cdef inline bint is_blank(Py_UCS4 character) noexcept:
    return character in " \t\n\r\f"


cdef inline bint is_digit(Py_UCS4 character) noexcept:
    return "0" <= character <= "9"


cdef inline bint is_letter(Py_UCS4 character) noexcept:
    return "a" <= character <= "z" or "A" <= character <= "Z" or character == "_" or character > 127


cdef inline Py_ssize_t past_blanks(str text, Py_ssize_t index) except -1:
    while is_blank(at(text, index)):
        index += 1
    return index


cdef inline Py_ssize_t past_digits(str text, Py_ssize_t index) except -1:
    while is_digit(at(text, index)):
        index += 1
    return index


# These take a token's start and give its end, or 0 if it is not plain.


cdef Py_ssize_t past_word(str text, Py_ssize_t index) except -1:
    cdef Py_UCS4 character = text[index]
    while is_letter(character) or is_digit(character) or character == "$":
        index += 1
        character = at(text, index)
    return 0 if character in "'&" else index


cdef Py_ssize_t past_number(str text, Py_ssize_t start) except -1:
    cdef Py_ssize_t end = past_digits(text, start)
    if at(text, end) == "." and is_digit(at(text, end + 1)):
        end = past_digits(text, end + 1)
    elif end - start > LONGEST_INT4_DIGITS:
        return 0
    return 0 if at(text, end) == "." or is_letter(at(text, end)) else end


cdef Py_ssize_t past_string(str text, Py_ssize_t start) except -1:
    cdef Py_ssize_t end = text.find("'", start + 1) + 1
    while end and at(text, end) == "'":
        end = text.find("'", end + 1) + 1
    return 0 if end and at(text, past_blanks(text, end)) in "'-" else end  # It may be continued.


cdef Py_ssize_t past_symbol(str text, Py_ssize_t start) except -1:
    cdef Py_UCS4 character = text[start], following = at(text, start + 1)
    if character == '"':
        return text.find('"', start + 1) + 1
    if character == "$":
        return past_digits(text, start + 1) if is_digit(following) else 0
    if character == "\\" or (character == "." and is_digit(following)):
        return 0
    if (character == "-" and following == "-") or (character == "/" and following == "*"):
        return 0
    return start + 1


def read_plain(str text not None):
    cdef Py_ssize_t offset = past_blanks(text, 0), index = offset, kept = offset, end, depth = 0
    cdef Py_UCS4 character = at(text, offset)
    cdef list shape = [], literals = []
    cdef str kind, source
    if not is_letter(character) or character in "cC":  # CREATE may have semicolons in its body.
        return None
    while index < len(text) and (character := text[index]) != ";":
        kind = None
        if is_letter(character):
            end = past_word(text, index)
        elif is_digit(character):
            end = past_number(text, index)
            source = text[index:end]
            kind = "int4" if end == past_digits(text, index) else "numeric"
        elif character == "'":
            end = past_string(text, index)
            source, kind = text[index + 1 : end - 1].replace("''", "'"), "string"
        else:
            end = past_symbol(text, index)
            depth += (character == "(") - (character == ")" and depth > 0)
        if not end:
            return None
        if kind is not None:
            literals.append(Literal(index - offset + 1, kind, source))
            shape.append(text[kept:index])
            shape.append(kind)
            kept = end
        index = end
    if index < len(text) and (depth or past_blanks(text, index + 1) < len(text)):
        return None
    shape.append(text[kept:index])
    return offset, text[offset:index], tuple(shape), literals
