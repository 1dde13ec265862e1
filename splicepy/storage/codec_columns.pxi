# Stored rows to the buffers of Arrow arrays, in the forms of forms.py, with no Python object for
# a value. Invariant: every sink gets exactly one value for each row.

cdef enum ColumnForm:
    AS_BOOLEAN, AS_INT16, AS_INT32, AS_INT64, AS_FLOAT, AS_SCALED, AS_WIDE, AS_TAGGED
    AS_TEXT, AS_UNPADDED, AS_BYTES, AS_PACKED  # These have offsets.

cdef int TAG_BITS = forms.TAG_BITS, TAGGED_DIGITS = forms.TAGGED_DIGITS


cdef inline int put_bit(Output bits, Py_ssize_t index, bint value) except -1:
    if not index & 7:
        bits.byte(0)
    bits.data[index >> 3] |= value << (index & 7)
    return 0


cdef object copied(Output content, allocate):
    cdef Py_buffer view
    buffer = allocate(content.size)
    PyObject_GetBuffer(buffer, &view, PyBUF_WRITABLE)
    memcpy(view.buf, content.data, min(content.size, view.len))
    PyBuffer_Release(&view)
    return buffer


@cython.final
@cython.internal
cdef class Sink:
    """One array in the making. Values are little-endian, as the machine's are taken to be."""

    cdef ColumnForm form
    cdef int scale, width
    cdef Output nulls  # Where each is.
    cdef Output data, offsets, scratch
    cdef Py_ssize_t count
    cdef bint unfit

    def __cinit__(self, ColumnForm form, int scale):
        self.form, self.scale = form, scale
        self.width = {AS_INT16: 2, AS_INT32: 4, AS_WIDE: 16, AS_TAGGED: 16}.get(form, 8)
        self.nulls, self.data, self.offsets, self.scratch = Output(), Output(), Output(), Output()
        self.offsets.little_endian(0, 4)

    cdef inline int add_null(self) except -1:
        memcpy(self.nulls.extend(sizeof(Py_ssize_t)), &self.count, sizeof(Py_ssize_t))
        return self.add_bytes(self.data.data, 0) if self.form >= AS_TEXT else self.add_number(0)

    cdef inline int add_number(self, int64_t number) except -1:
        cdef uint8_t* target
        if self.form == AS_BOOLEAN:
            put_bit(self.data, self.count, number != 0)
        else:
            target = self.data.extend(16)
            self.data.size -= 16 - self.width
            memcpy(target, &number, 8)
            number >>= 63
            memcpy(target + 8, &number, 8)
        self.count += 1
        return 0

    cdef inline int add_bytes(self, const uint8_t* data, Py_ssize_t size) except -1:
        if size > INT32_MAX - self.data.size:
            self.unfit = True
        elif size == 1:
            self.data.byte(data[0])
        elif size:
            memcpy(self.data.extend(size), data, size)
        memcpy(self.offsets.extend(4), &self.data.size, 4)
        self.count += 1
        return 0

    cdef inline int add_packed(self, const uint8_t* data, Py_ssize_t size) except -1:
        cdef double number
        cdef int64_t bits
        if self.form <= AS_INT64:
            return self.add_number(unpack_integer(data, size))
        if self.form >= AS_TEXT:
            while self.form == AS_UNPADDED and size and is_padding(data[0]):
                data += 1
                size -= 1
            return self.add_bytes(data, size)
        if self.form == AS_FLOAT:
            number = unpack_double(data, size)
            memcpy(&bits, &number, 8)
            return self.add_number(bits)
        if not size or data[0] > MAX_SHORT_SCALE:
            return self.add_long_numeric(unpack(NUMERIC, data, size))
        bits = unpack_integer(data + 1, size - 1)
        if self.form != AS_TAGGED:
            self.unfit |= data[0] != self.scale
            return self.add_number(bits)
        if data[0] >> TAG_BITS or abs(bits) >> (63 - TAG_BITS):
            return self.add_long_numeric(unpack(NUMERIC, data, size))
        return self.add_number(<int64_t>(<uint64_t>bits << TAG_BITS | data[0]))

    cdef int add_long_numeric(self, value) except -1:
        scale = -value.as_tuple().exponent if value.is_finite() else -1
        if self.form == AS_TAGGED:
            fits = 0 <= scale < 1 << TAG_BITS and value.adjusted() + scale < TAGGED_DIGITS
        else:
            fits = self.form == AS_WIDE and scale == self.scale
        if not fits:
            self.unfit = True
            return self.add_null()
        digits = int(EXACT.scaleb(value, scale))
        if self.form == AS_TAGGED:
            digits = digits << TAG_BITS | scale
        cdef bytes content = digits.to_bytes(16, "little", signed=True)
        memcpy(self.data.extend(16), PyBytes_AS_STRING(content), 16)
        self.count += 1
        return 0

    cdef int add_value(self, const Column* column, value) except -1:
        cdef Walk walk
        if value is None:
            return self.add_null()
        self.scratch.size = 0
        put_column(self.scratch, column, value)
        walk = Walk(Input(self.scratch.data, self.scratch.data + self.scratch.size), 1, 0, 0, NULL, 0)
        reach(&walk, 0)
        return self.add_packed(walk.payload, walk.size)

    cdef list finish(self, allocate):
        if self.unfit:
            return None
        cdef Output valid = Output()
        cdef Py_ssize_t place, i
        memset(valid.extend(self.count // 8 + 1), 0xFF, self.count // 8 + 1)
        for i in range(0, self.nulls.size, sizeof(Py_ssize_t)):
            memcpy(&place, self.nulls.data + i, sizeof(Py_ssize_t))
            valid.data[place >> 3] &= ~(1 << (place & 7))
        offsets = [copied(self.offsets, allocate)] if self.form >= AS_TEXT else []
        bits = copied(valid, allocate) if self.nulls.size else None
        return [bits, *offsets, copied(self.data, allocate)]


@cython.final
cdef class ColumnWriter:
    """Gathers the keys of rows, and some of their columns, each of which is named once."""

    cdef RowReader reader
    cdef list sinks
    cdef Sink keys
    cdef readonly Py_ssize_t stored_bytes

    def __cinit__(self, RowCodec codec not None, column_ids):
        self.reader = RowReader(codec, column_ids)
        self.keys = Sink(AS_BYTES, 0)
        self.sinks = []
        for column_id in column_ids:
            sql_type = codec.fields[column_id].type
            form = forms.form_of(sql_type)
            self.sinks.append(Sink(form, sql_type.modifiers[1] if form in (AS_SCALED, AS_WIDE) else 0))

    def __len__(self):
        return self.keys.count

    def add(self, list keys not None, list values not None):
        cdef bytes key, value
        cdef Py_ssize_t i
        if len(keys) != len(values):
            raise SqlState.INTERNAL_ERROR.error("keys and values differ in number")
        for i in range(len(keys)):
            key, value = keys[i], values[i]
            if key is None or value is None:
                raise TypeError("keys and values must be bytes")
            self.keys.add_bytes(input_of(key).at, PyBytes_GET_SIZE(key))
            self.stored_bytes += PyBytes_GET_SIZE(key) + PyBytes_GET_SIZE(value)
            if self.reader.packed.count:
                self.add_from_value(input_of(value))
            if self.reader.keyed.count:
                self.add_from_key(input_of(key))

    def finish(self, allocate):
        """The buffers of the keys and then of each column; None for one that is unfit."""
        return [(<Sink>sink).finish(allocate) for sink in (self.keys, *self.sinks)]

    cdef int add_from_value(self, Input source) except -1:
        cdef Walk walk = start_walk(source)
        cdef const Column* column
        cdef Sink sink
        cdef Py_ssize_t i
        for i in range(self.reader.packed.count):
            column = &self.reader.packed.items[i]
            sink = <Sink>self.sinks[column.position]
            reach(&walk, column.id)
            if walk.tag < NULL_RUN or walk.tag == LONG_PAYLOAD:
                sink.add_packed(walk.payload, walk.size)
            elif walk.tag < ABSENT_RUN:
                sink.add_null()
            elif column.key_index < 0:
                sink.add_value(column, self.reader.missing[i])
        return end_walk(&walk)

    cdef int add_from_key(self, Input source) except -1:
        """A table's key is never cut short, and has NULLs only if it is an aggregate's."""
        cdef const Column* column
        cdef Sink sink
        cdef Py_ssize_t i
        for i in range(self.reader.keyed.count):
            column = &self.reader.keyed.items[i]
            sink = <Sink>self.sinks[column.position] if column.position >= 0 else self.keys
            if sink.count == self.keys.count:
                take_key_field(&source, column, False)
            elif source.at < source.end and source.at[0] == NULL_LAST:
                source.at += 1
                sink.add_null()
            elif column.kind == INTEGER and sink.form != AS_PACKED:
                sink.add_number(take_key_integer(&source, column.flip))
            else:
                sink.add_value(column, take_key_field(&source, column, True))
        return 0


def unpack_values(sql_type, payloads):
    """The values of a column in the PACKED form."""
    cdef Column column = part_column(sql_type)
    return [
        None if each is None else unpack_column(&column, input_of(each).at, len(each))
        for each in payloads
    ]


def find_keys(offsets, data, Py_ssize_t count, keys):
    """Search the buffers of an array of sorted keys.

    Give each key's place; or, for one that is absent, ~place of the first key above it.
    """
    cdef Py_buffer ends, content
    PyObject_GetBuffer(offsets, &ends, PyBUF_SIMPLE)
    try:
        PyObject_GetBuffer(data, &content, PyBUF_SIMPLE)
        try:
            if ends.len < 4 * (count + 1) or (<int32_t*>ends.buf)[count] > content.len:
                raise ValueError("the buffers are too short")
            return [find_key(<int32_t*>ends.buf, <uint8_t*>content.buf, count, key) for key in keys]
        finally:
            PyBuffer_Release(&content)
    finally:
        PyBuffer_Release(&ends)


cdef Py_ssize_t find_key(
    const int32_t* offsets, const uint8_t* data, Py_ssize_t count, bytes key
) except? -1:
    cdef Py_ssize_t low = 0, high = count, wanted = len(key), middle, size, order
    while low < high:
        middle = (low + high) >> 1
        size = offsets[middle + 1] - offsets[middle]
        order = memcmp(data + offsets[middle], PyBytes_AS_STRING(key), min(size, wanted))
        order = order or size - wanted
        if order == 0:
            return middle
        if order < 0:
            low = middle + 1
        else:
            high = middle
    return ~low
