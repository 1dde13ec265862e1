# Writing and reading raw bytes. Invariant: input is consumed only through `take`, which checks
# the bounds, so damaged bytes raise XX001 and are never read past.

cdef enum:
    INLINE_BYTES = 512


@cython.final
@cython.internal
@cython.freelist(4)
cdef class Output:
    """A growing buffer. Each call makes its own, so threads can share a codec."""

    cdef uint8_t* data
    cdef Py_ssize_t size, capacity
    cdef uint8_t first_block[INLINE_BYTES]

    def __cinit__(self):
        self.data = self.first_block
        self.capacity = INLINE_BYTES

    def __dealloc__(self):
        if self.capacity > INLINE_BYTES:
            PyMem_Free(self.data)

    cdef int grow(self, Py_ssize_t count) except -1:
        cdef Py_ssize_t capacity = max(self.size + count, 2 * self.capacity)
        cdef uint8_t* data = <uint8_t*>PyMem_Malloc(capacity)
        if data == NULL:
            raise MemoryError
        memcpy(data, self.data, self.size)
        if self.capacity > INLINE_BYTES:
            PyMem_Free(self.data)
        self.data, self.capacity = data, capacity
        return 0

    cdef inline uint8_t* extend(self, Py_ssize_t count) except NULL:
        """Add `count` bytes for the caller to fill."""
        if count > self.capacity - self.size:
            self.grow(count)
        self.size += count
        return self.data + self.size - count

    cdef inline int byte(self, uint8_t byte) except -1:
        self.extend(1)[0] = byte
        return 0

    cdef inline int little_endian(self, uint64_t number, int width) except -1:
        cdef uint8_t* target = self.extend(8)  # All of it, which compiles to one store.
        cdef int i
        for i in range(8):
            target[i] = <uint8_t>(number >> (8 * i))
        self.size -= 8 - width
        return 0

    cdef inline int big_endian(self, uint64_t number, int width) except -1:
        cdef uint8_t* target = self.extend(width)
        cdef int i
        for i in range(width):
            target[i] = <uint8_t>(number >> (8 * (width - 1 - i)))
        return 0

    cdef inline int varint(self, uint64_t number) except -1:
        while number >= 0x80:
            self.byte(<uint8_t>number | 0x80)
            number >>= 7
        return self.byte(<uint8_t>number)

    cdef inline void invert_from(self, Py_ssize_t start) noexcept:
        cdef Py_ssize_t i
        for i in range(start, self.size):
            self.data[i] ^= 0xFF

    cdef inline bytes finish(self):
        """Hand over the contents, and start again empty."""
        cdef Py_ssize_t size = self.size
        self.size = 0
        return PyBytes_FromStringAndSize(<char*>self.data, size)


cdef struct Input:
    const uint8_t* at
    const uint8_t* end


cdef int damaged(str problem) except -1:
    raise SqlState.DATA_CORRUPTED.error(f"stored row is damaged: {problem}")


cdef inline Input input_of(bytes data) noexcept:
    cdef Input source
    source.at = <const uint8_t*>PyBytes_AS_STRING(data)
    source.end = source.at + PyBytes_GET_SIZE(data)
    return source


cdef inline const uint8_t* take(Input* source, Py_ssize_t count) except NULL:
    if count > source.end - source.at:
        damaged("it ends too soon")
    source.at += count
    return source.at - count


cdef inline uint64_t little_endian(const uint8_t* data, Py_ssize_t width) noexcept:
    cdef uint64_t number = 0
    cdef Py_ssize_t i
    for i in range(width):
        number |= <uint64_t>data[i] << (8 * i)
    return number


cdef inline uint64_t take_big_endian(Input* source, int width, uint8_t flip) except? 1:
    cdef const uint8_t* data = take(source, width)
    cdef uint64_t number = 0
    cdef int i
    for i in range(width):
        number = number << 8 | (data[i] ^ flip)
    return number


cdef inline Py_ssize_t take_varint(Input* source) except -1:
    """Read a count or a length, which is below 2**31."""
    cdef uint64_t number = 0
    cdef uint8_t byte
    cdef int shift
    for shift in range(0, 35, 7):
        byte = take(source, 1)[0]
        number |= <uint64_t>(byte & 0x7F) << shift
        if byte < 0x80 and number <= INT32_MAX:
            return <Py_ssize_t>number
    return damaged("a length is too large")
