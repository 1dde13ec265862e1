# The plainest spelling of each common type. A cell's bytes are followed by at least one more.

cdef enum Kind:
    OTHER, STRING, INTEGER, NUMERIC, DOUBLE, DATE, TIMESTAMP, TIMESTAMPTZ

cdef dict KINDS = {
    "other": OTHER,
    "string": STRING,  # Its bounds are the length to pad to, and the greatest length.
    "integer": INTEGER,  # The least and the greatest value.
    "numeric": NUMERIC,  # The scale, or -1 for any, and the most digits before the point.
    "double": DOUBLE,
    "date": DATE,
    "timestamp": TIMESTAMP,
    "timestamptz": TIMESTAMPTZ,  # The first says whether a time with no offset is in UTC.
}

cdef struct Shortcut:
    Kind kind
    int64_t low, high

cdef enum:
    MOST_DIGITS = 18  # More could overflow while they are added up.
    LONGEST_DOUBLE = 40  # With an exponent of two digits, far from overflow and underflow.

cdef int64_t ROOM_FOR_A_DIGIT = 100_000_000_000_000_000
cdef int[13] MONTH_DAYS = [0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31]
cdef int[13] DAYS_BEFORE = [0, 0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334]


cdef inline bint read_cell(
    const Shortcut* way, const uint8_t* data, Py_ssize_t size, int64_t* number, int32_t* extent
) except -1:
    if way.kind == STRING:
        return size <= way.high
    if way.kind == INTEGER:
        return (
            read_digits(data, size, MOST_DIGITS, number, extent)
            and extent[0] == 0
            and way.low <= number[0] <= way.high
        )
    if way.kind == NUMERIC:
        return read_digits(data, size, way.high, number, extent) and rescale(way, number, extent)
    if way.kind == DATE:
        return size == 10 and read_date(data, number)
    if way.kind == DOUBLE:
        return read_double(data, size, number)
    return way.kind != OTHER and read_moment(way, data, size, number)


cdef inline bint is_digit(uint8_t byte) noexcept:
    return c"0" <= byte <= c"9"


cdef inline bint read_digits(
    const uint8_t* data, Py_ssize_t size, int64_t most_whole, int64_t* number, int32_t* scale
) noexcept:
    cdef Py_ssize_t start = data[0] == c"-", point = size, at
    cdef int64_t digits = 0
    if not 0 < size - start <= MOST_DIGITS:
        return False
    for at in range(start, size):
        if is_digit(data[at]):
            digits = 10 * digits + (data[at] - c"0")
        elif data[at] == c"." and point == size and start < at < size - 1:
            point = at
        else:
            return False
    number[0], scale[0] = -digits if start else digits, <int32_t>max(size - point - 1, 0)
    return point - start <= most_whole


cdef inline bint rescale(const Shortcut* way, int64_t* number, int32_t* scale) noexcept:
    while scale[0] < way.low:
        if scale[0] == MOST_DIGITS or not -ROOM_FOR_A_DIGIT < number[0] < ROOM_FOR_A_DIGIT:
            return False
        number[0] *= 10
        scale[0] += 1
    return way.low < 0 or scale[0] == way.low


cdef bint read_double(const uint8_t* data, Py_ssize_t size, int64_t* bits) except -1:
    cdef Py_ssize_t at = data[0] == c"-"
    cdef char* end
    if not (at < size <= LONGEST_DOUBLE and is_digit(data[at])):
        return False
    while at < size and (is_digit(data[at]) or data[at] == c"."):
        at += 1
    if at < size and size - at > 3 + (not is_digit(data[at + 1])):
        return False
    cdef double number = PyOS_string_to_double(<const char*>data, &end, NULL)
    memcpy(bits, &number, 8)
    return <const uint8_t*>end == data + size


cdef inline int pair(const uint8_t* data) noexcept:
    """Two digits, or else more than any field of a date may be."""
    if is_digit(data[0]) and is_digit(data[1]):
        return 10 * (data[0] - c"0") + data[1] - c"0"
    return 10_000


cdef inline bint read_date(const uint8_t* data, int64_t* days) noexcept:
    cdef int year = 100 * pair(data) + pair(data + 2), month = pair(data + 5), day = pair(data + 8)
    cdef bint is_leap = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    if data[4] != c"-" or data[7] != c"-" or not (0 < year < 10_000 and 0 < month <= 12):
        return False
    if not 0 < day <= MONTH_DAYS[month] + (is_leap and month == 2):
        return False
    year -= 1
    days[0] = 365 * year + year // 4 - year // 100 + year // 400 - 730_119  # Since 2000.
    days[0] += DAYS_BEFORE[month] + (is_leap and month > 2) + day - 1
    return True


cdef bint read_moment(
    const Shortcut* way, const uint8_t* data, Py_ssize_t size, int64_t* microseconds
) noexcept:
    cdef int64_t days, fraction = 0, unit = 1_000_000
    if size < 19 or data[10] not in b" T" or data[13] != c":" or data[16] != c":":
        return False
    cdef int hour = pair(data + 11), minute = pair(data + 14), second = pair(data + 17)
    if not (read_date(data, &days) and hour < 24 and minute < 60 and second < 60):
        return False
    cdef Py_ssize_t at = 19
    if size > 20 and data[19] == c"." and is_digit(data[20]):
        at = 20
        while at < size and unit > 1 and is_digit(data[at]):
            unit //= 10
            fraction += unit * (data[at] - c"0")
            at += 1
    cdef Py_ssize_t left = size - at
    cdef int east = 0
    if way.kind == TIMESTAMP or not left:
        if left or not (way.kind == TIMESTAMP or way.low):
            return False
    elif data[at] in b"+-" and (left == 3 or (left == 6 and data[at + 3] == c":")):
        if pair(data + at + 1) > 14 or (left == 6 and pair(data + at + 4) > 59):
            return False
        east = 60 * pair(data + at + 1) + (pair(data + at + 4) if left == 6 else 0)
        east = east if data[at] == c"+" else -east
    elif left != 1 or data[at] != c"Z":
        return False
    cdef int64_t minutes = (24 * days + hour) * 60 + minute - east
    microseconds[0] = (60 * minutes + second) * 1_000_000 + fraction
    return True
