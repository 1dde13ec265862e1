# The entries of a packed value. Invariant: an entry's tag alone says how many column ids it
# covers and how many bytes follow, so a reader can pass a column without knowing its type.

cdef enum:
    # Tags below NULL_RUN are the length of the payload that follows.
    NULL_RUN = 0xC0
    ABSENT_RUN = 0xE0
    LONG_ABSENT_RUN = 0xFE
    LONG_PAYLOAD = 0xFF

    # UTF-8 never starts with 80 to BF, so before a char each stands for 1 to 64 trailing spaces.
    PADDING = 0x80
    PADDING_RUN = 64

    # A numeric's first byte, when it is not a scale.
    LONG_POSITIVE = 0xF0
    LONG_NEGATIVE = 0xF1
    PACKED_MINUS_INFINITY = 0xFD
    PACKED_INFINITY = 0xFE
    PACKED_NAN = 0xFF


cdef struct Walk:
    # Through a packed value, in order of column id.
    Input source
    int64_t id_span, next_id
    uint8_t tag  # Of the entry at hand, as are the next two.
    const uint8_t* payload
    Py_ssize_t size


cdef inline Walk start_walk(Input source) except *:
    cdef uint8_t version = take(&source, 1)[0]
    if version != ROW_VERSION:
        damaged(f"format version {version} is unknown")
    cdef int64_t id_span = take_varint(&source)
    return Walk(source, id_span, 0, 0, NULL, 0)


cdef inline int reach(Walk* walk, Py_ssize_t column_id) except -1:
    """Move on to the entry that covers the column."""
    cdef uint8_t tag
    if column_id >= walk.id_span:
        walk.tag = ABSENT_RUN
        return 0
    while walk.next_id <= column_id:
        tag = walk.tag = take(&walk.source, 1)[0]
        if tag < NULL_RUN or tag == LONG_PAYLOAD:
            walk.size = tag if tag < NULL_RUN else take_varint(&walk.source)
            walk.payload = take(&walk.source, walk.size)
            walk.next_id += 1
        elif tag == LONG_ABSENT_RUN:
            walk.next_id += take_varint(&walk.source)
        else:
            walk.next_id += 1 + tag - (NULL_RUN if tag < ABSENT_RUN else ABSENT_RUN)
    return 0


cdef inline int end_walk(const Walk* walk) except -1:
    if walk.next_id > walk.id_span or (
        walk.next_id == walk.id_span and walk.source.at != walk.source.end
    ):
        damaged("it has more entries than it declares")
    return 0


cdef int put_nulls(Output out, Py_ssize_t count) except -1:
    cdef Py_ssize_t run
    while count:
        run = min(count, <Py_ssize_t>(ABSENT_RUN - NULL_RUN))
        out.byte(<uint8_t>(NULL_RUN + run - 1))
        count -= run
    return 0


cdef int put_absent(Output out, Py_ssize_t count) except -1:
    if count <= LONG_ABSENT_RUN - ABSENT_RUN:
        return out.byte(<uint8_t>(ABSENT_RUN + count - 1))
    out.byte(LONG_ABSENT_RUN)
    return out.varint(count)


cdef inline int put_length(Output out, Py_ssize_t size) except -1:
    if size < NULL_RUN:
        return out.byte(<uint8_t>size)
    if size > ROW_LIMIT:
        too_large("row", ROW_LIMIT)
    out.byte(LONG_PAYLOAD)
    return out.varint(size)


cdef int put_packed(Output out, Kind kind, value) except -1:
    """Append the tag and payload of a value that is not NULL."""
    cdef Py_ssize_t size
    cdef const char* data
    if kind == INTEGER or kind == BOOLEAN:
        return put_packed_integer(out, as_integer(value) if kind == INTEGER else as_boolean(value))
    if kind == FLOAT:
        return put_packed_float(out, as_float(value))
    if kind == NUMERIC:
        return put_packed_numeric(out, value)
    if kind == INTERVAL:
        return put_packed_interval(out, as_interval(value))
    data = as_string(kind, value, &size)
    if kind == PADDED_TEXT:
        return put_packed_char(out, data, size, 0)
    return put_packed_bytes(out, data, size)


cdef inline int put_packed_integer(Output out, int64_t number) except -1:
    cdef int width = integer_width(number)
    out.byte(width)
    return out.little_endian(<uint64_t>number, width)


cdef inline int put_packed_bytes(Output out, const char* data, Py_ssize_t size) except -1:
    put_length(out, size)
    memcpy(out.extend(size), data, size)
    return 0


cdef inline object unpack(Kind kind, const uint8_t* data, Py_ssize_t size):
    if kind == INTEGER:
        return unpack_integer(data, size)
    if kind == NUMERIC:
        if size and data[0] <= MAX_SHORT_SCALE:
            return short_decimal(unpack_integer(data + 1, size - 1), data[0])
        return unpack_rare_numeric(Input(data, data + size))
    if kind == FLOAT:
        return make_float(unpack_double(data, size))
    if kind == BOOLEAN:
        return make_boolean(unpack_integer(data, size))
    if kind == INTERVAL:
        return unpack_interval(Input(data, data + size))
    if kind == PADDED_TEXT and size and is_padding(data[0]):
        return unpack_padded_char(Input(data, data + size))
    return make_string(kind, data, size)


cdef int put_packed_char(Output out, const char* data, Py_ssize_t size, Py_ssize_t spaces) except -1:
    """`spaces` follow the bytes."""
    cdef Py_ssize_t run
    while size and data[size - 1] == c" ":
        size -= 1
        spaces += 1
    put_length(out, (spaces + PADDING_RUN - 1) // PADDING_RUN + size)
    while spaces:
        run = min(spaces, <Py_ssize_t>PADDING_RUN)
        out.byte(<uint8_t>(PADDING + run - 1))
        spaces -= run
    memcpy(out.extend(size), data, size)
    return 0


cdef inline bint is_padding(uint8_t byte) noexcept:
    return PADDING <= byte < PADDING + PADDING_RUN


cdef object unpack_padded_char(Input source):
    cdef Py_ssize_t spaces = 0
    while source.at < source.end and is_padding(source.at[0]):
        spaces += take(&source, 1)[0] - PADDING + 1
    cdef Output text = Output.__new__(Output)
    memcpy(text.extend(source.end - source.at), source.at, source.end - source.at)
    memset(text.extend(spaces), c" ", spaces)
    return make_string(PADDED_TEXT, text.data, text.size)


cdef inline int integer_width(int64_t number) noexcept:
    """The fewest bytes that hold the number in two's complement; none for zero."""
    cdef uint64_t magnitude = ~number if number < 0 else number
    return (72 - leading_zeros(magnitude | 1)) // 8 if number else 0


cdef inline int64_t unpack_integer(const uint8_t* data, Py_ssize_t size) except? -1:
    if size == 0:
        return 0
    if size > 8:
        damaged("an integer is too large")
    cdef uint64_t sign = 1ULL << (8 * size - 1)
    return <int64_t>((little_endian(data, size) ^ sign) - sign)


cdef int put_packed_float(Output out, double number) except -1:
    cdef uint64_t bits
    cdef uint32_t single_bits = 0x7FC00000  # NaN
    cdef float single = <float>number
    if single == number:
        memcpy(&single_bits, &single, 4)
    elif not isnan(number):
        memcpy(&bits, &number, 8)
        out.byte(8)
        return out.little_endian(bits, 8)
    out.byte(4)
    return out.little_endian(single_bits, 4)


cdef inline double unpack_double(const uint8_t* data, Py_ssize_t size) except? -1:
    cdef uint64_t bits
    cdef uint32_t single_bits
    cdef double number
    cdef float single
    if size == 8:
        bits = little_endian(data, 8)
        memcpy(&number, &bits, 8)
        return number
    if size != 4:
        damaged("a float has the wrong length")
    single_bits = <uint32_t>little_endian(data, 4)
    memcpy(&single, &single_bits, 4)
    return single


cdef int put_packed_interval(Output out, Interval span) except -1:
    cdef int months = integer_width(span.months), days = integer_width(span.days)
    cdef int microseconds = integer_width(span.microseconds)
    out.byte(1 + months + days + microseconds)
    out.byte(months << 4 | days)
    out.little_endian(<uint64_t>span.months, months)
    out.little_endian(<uint64_t>span.days, days)
    return out.little_endian(<uint64_t>span.microseconds, microseconds)


cdef tuple unpack_interval(Input source):
    cdef uint8_t widths = take(&source, 1)[0]
    if widths >> 4 > 4 or widths & 0xF > 4:
        damaged("an interval is too large")
    months = unpack_integer(take(&source, widths >> 4), widths >> 4)
    days = unpack_integer(take(&source, widths & 0xF), widths & 0xF)
    return months, days, unpack_integer(source.at, source.end - source.at)


cdef int put_packed_numeric(Output out, value) except -1:
    cdef Digits digits
    cdef int64_t coefficient = 0
    cdef Py_ssize_t i
    text = split_decimal(value, &digits)
    if digits.form != FINITE:
        out.byte(1)
        if digits.form == NOT_A_NUMBER:
            return out.byte(PACKED_NAN)
        return out.byte(PACKED_MINUS_INFINITY if digits.negative else PACKED_INFINITY)
    if digits.count <= MAX_SHORT_DIGITS and 0 <= digits.scale <= MAX_SHORT_SCALE:
        for i in range(digits.count):
            coefficient = coefficient * 10 + digit_at(&digits, i)
        return put_short_numeric(out, -coefficient if digits.negative else coefficient, digits.scale)
    put_length(out, 5 + (digits.count + 1) // 2)
    out.byte(LONG_NEGATIVE if digits.negative and digits.count else LONG_POSITIVE)
    out.little_endian(<uint64_t>digits.scale, 4)
    for i in range(-(digits.count & 1), digits.count, 2):
        out.byte(10 * digit_at(&digits, i) + digit_at(&digits, i + 1))
    return 0


cdef inline int put_short_numeric(Output out, int64_t coefficient, int64_t scale) except -1:
    cdef int width = integer_width(coefficient)
    out.byte(1 + width)
    out.byte(<uint8_t>scale)
    return out.little_endian(<uint64_t>coefficient, width)


cdef object unpack_rare_numeric(Input source):
    cdef uint8_t header = take(&source, 1)[0]
    if header >= PACKED_MINUS_INFINITY and source.at == source.end:
        if header == PACKED_NAN:
            return NUMERIC_NAN
        return INFINITY if header == PACKED_INFINITY else MINUS_INFINITY
    if header != LONG_POSITIVE and header != LONG_NEGATIVE:
        damaged("a numeric has a bad header")
    cdef int64_t scale = unpack_integer(take(&source, 4), 4)
    if not -MAX_EXPONENT <= scale <= MAX_EXPONENT:
        damaged("a numeric is too large")
    cdef Output digits = Output.__new__(Output)
    while source.at < source.end:
        spell_pair(digits, take(&source, 1)[0])
    return spelt_decimal(header == LONG_NEGATIVE, digits, scale)
