# Rows whose columns are `Vector`s. Invariant: a value in a vector's buffers is written exactly as
# its Python object would be.

cdef enum:
    IS_NULL = 0
    IS_PLAIN = 1

cdef struct Lane:
    const uint8_t* states  # NULL if the column is a list.
    const int64_t* numbers
    const int32_t* sizes
    const char* text
    Py_ssize_t text_size, padded_length
    PyObject* boxed


@cython.final
@cython.internal
cdef class VectorRow:
    """One row of some columns."""

    cdef Lane* lanes
    cdef tuple columns
    cdef Py_ssize_t width, at

    def __cinit__(self, columns, Py_ssize_t count):
        self.columns = tuple(columns)
        self.width = len(self.columns)
        self.lanes = <Lane*>PyMem_Malloc(self.width * sizeof(Lane) + 1)
        if self.lanes == NULL:
            raise MemoryError
        for position, column in enumerate(self.columns):
            self.lanes[position] = lane_of(column, count)

    def __dealloc__(self):
        PyMem_Free(self.lanes)

    cdef inline const Lane* lane(self, Py_ssize_t position) except NULL:
        if position >= self.width:
            raise SqlState.INTERNAL_ERROR.error("row has fewer values than its layout")
        return &self.lanes[position]


cdef Lane lane_of(column, Py_ssize_t count) except *:
    if isinstance(column, list):
        if len(column) != count:
            wrong_type(column, "a value for each row")
        return Lane(NULL, NULL, NULL, NULL, 0, 0, <PyObject*>column)
    cdef bytes states = column.states, numbers = column.numbers, sizes = column.sizes
    cdef bytes text = column.text
    cdef list boxed = column.boxed
    if (len(states), len(numbers), len(sizes)) != (count, 8 * count, 4 * count):
        wrong_type(column, "a value for each row")
    return Lane(
        <const uint8_t*>PyBytes_AS_STRING(states),
        <const int64_t*>PyBytes_AS_STRING(numbers),
        <const int32_t*>PyBytes_AS_STRING(sizes),
        PyBytes_AS_STRING(text),
        len(text),
        column.padded_length,
        <PyObject*>boxed,
    )


cdef inline bint is_plain(const Lane* lane, Py_ssize_t at) noexcept:
    return lane.states != NULL and lane.states[at] == IS_PLAIN


cdef inline bint is_null(const Lane* lane, Py_ssize_t at) except -1:
    if lane.states != NULL:
        return lane.states[at] == IS_NULL
    return boxed_value(lane, at) is None


cdef inline object boxed_value(const Lane* lane, Py_ssize_t at):
    if at >= len(<list>lane.boxed):
        wrong_type(<list>lane.boxed, "a value for each row")
    return (<list>lane.boxed)[at]


cdef inline const char* string_in(const Lane* lane, Py_ssize_t at) except NULL:
    if not 0 <= lane.numbers[at] <= lane.numbers[at] + lane.sizes[at] <= lane.text_size:
        raise SqlState.INTERNAL_ERROR.error("a string lies outside its vector")
    return lane.text + lane.numbers[at]


cdef inline double float_in(const Lane* lane, Py_ssize_t at) noexcept:
    cdef double number
    memcpy(&number, &lane.numbers[at], 8)
    return number


cdef object value_in(const Lane* lane, Py_ssize_t at, Kind kind):
    if not is_plain(lane, at):
        return None if is_null(lane, at) else boxed_value(lane, at)
    if kind == INTEGER:
        return lane.numbers[at]
    if kind == FLOAT:
        return make_float(float_in(lane, at))
    if kind == NUMERIC:
        return short_decimal(lane.numbers[at], min(lane.sizes[at], MAX_SHORT_SCALE))
    text = make_string(kind, <const uint8_t*>string_in(lane, at), lane.sizes[at])
    return text.ljust(lane.padded_length) if lane.padded_length else text


cdef inline bint put_key_from(Output out, const Column* column, VectorRow row) except -1:
    cdef const Lane* lane = row.lane(column.position)
    if column.kind == INTEGER and not column.flip and is_plain(lane, row.at):
        put_key_integer(out, lane.numbers[row.at])
        return False
    return put_key_field(out, column, value_in(lane, row.at, column.kind))


cdef inline int put_value_from(Output out, const Column* column, VectorRow row) except -1:
    cdef const Lane* lane = row.lane(column.position)
    cdef Py_ssize_t at = row.at, spaces, i
    cdef const char* data
    if not is_plain(lane, at):
        return put_column(out, column, boxed_value(lane, at))
    if column.kind == INTEGER:
        return put_packed_integer(out, lane.numbers[at])
    if column.kind == FLOAT:
        return put_packed_float(out, float_in(lane, at))
    if column.kind == NUMERIC:
        return put_short_numeric(out, lane.numbers[at], min(lane.sizes[at], MAX_SHORT_SCALE))
    data = string_in(lane, at)
    if column.kind != PADDED_TEXT:
        return put_packed_bytes(out, data, lane.sizes[at])
    spaces = lane.padded_length
    for i in range(lane.sizes[at]):
        spaces -= (<uint8_t>data[i] & 0xC0) != 0x80
    return put_packed_char(out, data, lane.sizes[at], max(spaces, 0))


def vector_values(sql_type, column):
    """A vector's values as Python objects. A list is given back as it is."""
    if isinstance(column, list):
        return column
    cdef Py_ssize_t count = len(column.states), at
    cdef Lane lane = lane_of(column, count)
    cdef Kind kind = kind_of(sql_type)
    return [value_in(&lane, at, kind) for at in range(count)]
