# One field of a key. Invariant: fields compare bytewise as their values do in SQL, equal values
# have equal bytes, and no field is a prefix of another. A value's first byte is never 00 or FF,
# which are left for NULL. When reading, `flip` is FF for a descending field and otherwise 00.

cdef enum:
    NULL_FIRST = 0x00
    NULL_LAST = 0xFF
    PRESENT = 0x10  # Opens the types that have no header of their own.

    INTEGER_ZERO = 0x10  # Below it, the headers of negative numbers; from it, 0 to 223.
    INTEGER_LARGE = 0xF0

    STRING_END = 0x00
    STRING_ESCAPE = 0x01

    KEY_MINUS_INFINITY = 0x10
    KEY_NEGATIVE = 0x11
    KEY_ZERO = 0x12
    KEY_POSITIVE = 0x13
    KEY_INFINITY = 0x14
    KEY_NAN = 0x15

cdef uint64_t SIGN_BIT = 1ULL << 63
cdef uint64_t NAN_BITS = 0x7FF8000000000000ULL
cdef int64_t MICROSECONDS_PER_DAY = 86_400_000_000


cdef inline bint key_can_lose(Kind kind) noexcept:
    """Whether the type has values that are equal and yet can be told apart, or opaque keys."""
    return kind == FLOAT or kind == NUMERIC or kind == PADDED_TEXT or kind >= INTERVAL


cdef bint put_key_field(Output out, const Column* column, value) except -1:
    """Append the field, and say whether reading it back would give a different, equal value."""
    if value is None:
        out.byte(NULL_FIRST if column.nulls_first else NULL_LAST)
        return False
    cdef Py_ssize_t start = out.size
    cdef bint loses = False
    if column.kind == INTEGER:
        put_key_integer(out, as_integer(value))
    elif column.kind == BOOLEAN:
        put_key_integer(out, as_boolean(value))
    elif column.kind == FLOAT:
        loses = put_key_float(out, as_float(value))
    elif column.kind == NUMERIC:
        loses = put_key_numeric(out, value)
    elif column.kind == INTERVAL:
        loses = put_key_interval(out, as_interval(value))
    elif column.kind >= JSONB:
        put_key_string(out, BYTES, sort_bytes(column.kind, <object>column.type, value))
        loses = True
    else:
        loses = put_key_string(out, column.kind, value)
    if column.flip:
        out.invert_from(start)
    return loses


cdef inline object take_key_field(Input* source, const Column* column, bint wanted):
    """Read a field. If it is not `wanted`, only move past it."""
    cdef uint8_t flip = column.flip
    cdef int64_t number, microseconds
    if take(source, 1)[0] == (NULL_FIRST if column.nulls_first else NULL_LAST):
        return None
    source.at -= 1
    if column.kind == INTEGER:
        number = take_key_integer(source, flip)
        return <object>number if wanted else None
    if column.kind == BOOLEAN:
        return make_boolean(take_key_integer(source, flip))
    if column.kind == NUMERIC:
        return take_key_numeric(source, flip, wanted)
    if column.kind == INTERVAL:
        number = take_key_integer(source, flip)
        microseconds = take_key_integer(source, flip)
        return (0, number, microseconds) if wanted else None
    if take(source, 1)[0] ^ flip != PRESENT:
        damaged("a key field has a bad header")
    if column.kind == FLOAT:
        return take_key_float(source, flip)
    if wanted and column.kind >= JSONB:
        damaged("a key field is missing from the value")
    return take_key_string(source, column.kind, flip, wanted)


cdef int put_key_integer(Output out, int64_t number) except -1:
    if 0 <= number < INTEGER_LARGE - INTEGER_ZERO:
        return out.byte(<uint8_t>(INTEGER_ZERO + number))
    cdef uint64_t magnitude = ~number if number < 0 else number
    cdef int width = 1
    while width < 8 and magnitude >> (8 * width):
        width += 1
    out.byte(INTEGER_ZERO - width if number < 0 else INTEGER_LARGE + width - 1)
    return out.big_endian(<uint64_t>number, width)


cdef inline int64_t take_key_integer(Input* source, uint8_t flip) except? -1:
    cdef int header = take(source, 1)[0] ^ flip
    if INTEGER_ZERO <= header < INTEGER_LARGE:
        return header - INTEGER_ZERO
    cdef bint negative = header < INTEGER_ZERO
    cdef int width = INTEGER_ZERO - header if negative else header - INTEGER_LARGE + 1
    if width > 8:
        damaged("a key field has a bad header")
    cdef uint64_t magnitude = take_big_endian(source, width, flip ^ 0xFF if negative else flip)
    if magnitude & SIGN_BIT:
        damaged("an integer is too large")
    return ~<int64_t>magnitude if negative else <int64_t>magnitude


cdef bint put_key_float(Output out, double number) except -1:
    cdef uint64_t bits = NAN_BITS
    if not isnan(number):
        memcpy(&bits, &number, 8)
    cdef bint minus_zero = bits == SIGN_BIT
    out.byte(PRESENT)
    out.big_endian(~bits if number < 0 else bits | SIGN_BIT, 8)
    return minus_zero


cdef object take_key_float(Input* source, uint8_t flip):
    cdef uint64_t bits = take_big_endian(source, 8, flip)
    cdef double number
    bits = bits ^ SIGN_BIT if bits & SIGN_BIT else ~bits
    memcpy(&number, &bits, 8)
    return make_float(number)


cdef bint put_key_interval(Output out, Interval span) except -1:
    cdef int64_t days = span.months * 30 + span.days + span.microseconds // MICROSECONDS_PER_DAY
    cdef int64_t microseconds = span.microseconds % MICROSECONDS_PER_DAY
    put_key_integer(out, days)
    put_key_integer(out, microseconds)
    return span.months != 0 or microseconds != span.microseconds


cdef bint put_key_string(Output out, Kind kind, value) except -1:
    cdef Py_ssize_t full_size, i
    cdef const uint8_t* data = <const uint8_t*>as_string(kind, value, &full_size)
    cdef Py_ssize_t size = full_size
    out.byte(PRESENT)
    if kind == UUID:
        memcpy(out.extend(size), data, size)
        return False
    while kind == PADDED_TEXT and size and data[size - 1] == c" ":
        size -= 1
    for i in range(size):
        if data[i] <= STRING_ESCAPE:
            out.byte(STRING_ESCAPE)
            out.byte(data[i] + 1)
        else:
            out.byte(data[i])
    out.byte(STRING_END)
    return size != full_size


cdef object take_key_string(Input* source, Kind kind, uint8_t flip, bint wanted):
    cdef Py_ssize_t size = UUID_BYTES
    cdef const uint8_t* end
    if kind != UUID:
        end = <const uint8_t*>memchr(source.at, STRING_END ^ flip, source.end - source.at)
        if end == NULL:
            damaged("it ends too soon")
        size = end - source.at
    cdef const uint8_t* data = take(source, size + (kind != UUID))
    if not wanted:
        return None
    if not flip and (kind == UUID or memchr(data, STRING_ESCAPE, size) == NULL):
        return make_string(kind, data, size)
    cdef Output plain = Output.__new__(Output)
    cdef Input escaped = Input(data, data + size)
    cdef uint8_t byte
    while escaped.at < escaped.end:
        byte = take(&escaped, 1)[0] ^ flip
        if byte == STRING_ESCAPE and kind != UUID:
            byte = (take(&escaped, 1)[0] ^ flip) - 1
            if byte > STRING_ESCAPE:
                damaged("a key has a bad escape")
        plain.byte(byte)
    return make_string(kind, plain.data, plain.size)


cdef bint put_key_numeric(Output out, value) except -1:
    cdef Digits digits
    text = split_decimal(value, &digits)
    if digits.form == NOT_A_NUMBER:
        out.byte(KEY_NAN)
        return False
    if digits.form == INFINITE:
        out.byte(KEY_MINUS_INFINITY if digits.negative else KEY_INFINITY)
        return False
    if digits.count == 0:
        out.byte(KEY_ZERO)
        return digits.scale != 0
    cdef Py_ssize_t significant = digits.count, i
    while digit_at(&digits, significant - 1) == 0:
        significant -= 1
    out.byte(KEY_NEGATIVE if digits.negative else KEY_POSITIVE)
    cdef Py_ssize_t start = out.size
    cdef int64_t exponent = digits.count - digits.scale
    put_key_integer(out, exponent)
    for i in range(0, significant, 2):
        out.byte(2 * (10 * digit_at(&digits, i) + digit_at(&digits, i + 1)) + (i + 2 < significant))
    if digits.negative:
        out.invert_from(start)
    return digits.scale != max(significant - exponent, 0)


cdef object take_key_numeric(Input* source, uint8_t flip, bint wanted):
    cdef uint8_t header = take(source, 1)[0] ^ flip
    if header == KEY_ZERO:
        return short_decimal(0, 0)
    if header == KEY_NAN:
        return NUMERIC_NAN
    if header == KEY_INFINITY or header == KEY_MINUS_INFINITY:
        return INFINITY if header == KEY_INFINITY else MINUS_INFINITY
    if header == KEY_NEGATIVE:
        flip ^= 0xFF
    elif header != KEY_POSITIVE:
        damaged("a key field has a bad header")
    cdef int64_t exponent = take_key_integer(source, flip)
    if not -MAX_EXPONENT <= exponent <= MAX_EXPONENT:
        damaged("a numeric is too large")
    cdef Output digits = Output.__new__(Output)
    cdef uint8_t byte = 1
    while byte & 1:
        byte = take(source, 1)[0] ^ flip
        spell_pair(digits, byte >> 1)
    if not wanted:
        return None
    if digits.data[digits.size - 1] == c"0":
        digits.size -= 1
    while digits.size < exponent:
        digits.byte(c"0")
    return spelt_decimal(header == KEY_NEGATIVE, digits, digits.size - exponent)
