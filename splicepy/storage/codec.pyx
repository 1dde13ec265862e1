# cython: boundscheck=False, wraparound=False, auto_pickle=False
"""Rows to and from their stored form: a key that sorts as SQL does, and a packed value.

Invariant: bytes once written stay readable, under the layout that wrote them and under any
later one that adds or drops columns outside the key. docs/encodings.md specifies them.
"""

cimport cython
from cpython.buffer cimport PyBUF_SIMPLE, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from cpython.float cimport PyFloat_AS_DOUBLE, PyFloat_Check
from cpython.long cimport PyLong_AsLongLongAndOverflow, PyLong_Check
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.pyport cimport PY_SSIZE_T_MAX
from cpython.ref cimport Py_INCREF, PyObject
from cpython.tuple cimport PyTuple_GET_ITEM, PyTuple_New, PyTuple_SET_ITEM
from cpython.unicode cimport PyUnicode_AsUTF8AndSize, PyUnicode_DecodeUTF8
from libc.math cimport isnan
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport strtoll
from libc.string cimport memchr, memcmp, memcpy, memset

cdef extern from "Python.h":
    void PyObject_GC_UnTrack(void*)

cdef extern from *:
    unsigned int leading_zeros "__builtin_clzll" (uint64_t)

import decimal
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, ROUND_HALF_EVEN, Context

from splicepy.errors import SqlState, unsupported
from splicepy.storage import forms
from splicepy.values import nan, types

cdef object Decimal = decimal.Decimal
cdef object FLOAT_NAN = nan.FLOAT_NAN
cdef object NUMERIC_NAN = nan.NUMERIC_NAN

cdef enum:
    ROW_VERSION = 1
    KEY_LIMIT = 32_767
    ROW_LIMIT = 10 * 1024 * 1024

KEY_FORMAT = 1  # Keys do not carry it: it belongs in the database's own format version.
ROW_FORMAT = ROW_VERSION
MAX_KEY_BYTES = KEY_LIMIT
MAX_ROW_BYTES = ROW_LIMIT

include "codec_bytes.pxi"
include "codec_types.pxi"

cdef struct Column:
    Py_ssize_t id
    Kind kind
    Py_ssize_t position  # In the tuple being encoded or built; -1 for a key field to pass over.
    Py_ssize_t key_index  # Of its first appearance in the key; -1 if it has none.
    uint8_t flip
    bint nulls_first
    PyObject* type  # The SqlType, which whoever made the Column keeps alive.

include "codec_decimal.pxi"
include "codec_keys.pxi"
include "codec_packed.pxi"
include "codec_composite.pxi"
include "codec_vectors.pxi"

ctypedef fused AnyRow:
    tuple
    VectorRow


def prefix_end(bytes prefix not None):
    """The least byte string above all that start with `prefix`; empty if there is none."""
    stem = prefix.rstrip(b"\xff")
    return stem[:len(stem) - 1] + bytes([stem[len(stem) - 1] + 1]) if stem else b""


cdef int too_large(str what, Py_ssize_t limit) except -1:
    raise SqlState.PROGRAM_LIMIT_EXCEEDED.error(f"{what} size exceeds the maximum of {limit} bytes")


@cython.final
@cython.internal
cdef class Columns:
    """A C array of Column."""

    cdef Column* items
    cdef Py_ssize_t count
    cdef list types

    def __cinit__(self, Py_ssize_t capacity):
        self.types = []
        self.items = <Column*>PyMem_Malloc(capacity * sizeof(Column))
        if self.items == NULL:
            raise MemoryError

    def __dealloc__(self):
        PyMem_Free(self.items)

    cdef Column* add(self, field, Py_ssize_t position, Py_ssize_t key_index) except NULL:
        sql_type = field.type
        self.types.append(sql_type)
        self.items[self.count] = Column(
            field.column_id, kind_of(sql_type), position, key_index, 0, False, <PyObject*>sql_type
        )
        self.count += 1
        return &self.items[self.count - 1]


cdef Columns key_columns(key_fields, positions):
    cdef Columns columns = Columns(len(key_fields))
    cdef Column* column
    for index, key_field in enumerate(key_fields):
        column = columns.add(key_field.field, positions[index], index)
        column.flip = 0xFF if key_field.descending else 0
        column.nulls_first = key_field.nulls_first
    return columns


@cython.final
cdef class RowCodec:
    """Encodes the rows of one layout. A column that the layout names twice is packed once."""

    cdef readonly object layout
    cdef dict fields  # By column id.
    cdef dict key_indexes  # By column id.
    cdef Columns keyed
    cdef Columns packed  # Those that a value may hold, in order of id.
    cdef Py_ssize_t unique_prefix, id_span

    def __cinit__(self, layout):
        self.layout = layout
        self.fields, self.key_indexes = {}, {}
        in_key = [key_field.field for key_field in layout.key]
        for field in (*in_key, *layout.others):
            first = self.fields.setdefault(field.column_id, field)
            in_range = 0 <= field.column_id < INT32_MAX and field.position >= 0
            if not in_range or kind_of(first.type) != kind_of(field.type):
                raise SqlState.INTERNAL_ERROR.error(f"layout has a bad field: {field}")
        for index, field in enumerate(in_key):
            self.key_indexes.setdefault(field.column_id, index)
        self.unique_prefix = len(in_key) if layout.unique_prefix is None else layout.unique_prefix
        if not 0 <= self.unique_prefix <= len(in_key):
            raise SqlState.INTERNAL_ERROR.error("layout's unique prefix is longer than its key")
        self.keyed = key_columns(layout.key, [field.position for field in in_key])
        self.packed = Columns(len(self.fields))
        for column_id, field in sorted(self.fields.items()):
            if self.may_pack(field):
                self.packed.add(field, field.position, self.key_indexes.get(column_id, -1))
                self.id_span = column_id + 1

    cdef bint may_pack(self, field) except -1:
        cdef Py_ssize_t index = self.key_indexes.get(field.column_id, -1)
        return index < 0 or index >= self.unique_prefix or key_can_lose(kind_of(field.type))

    def encode(self, tuple row not None):
        """The row's key and packed value."""
        cdef Output out = Output.__new__(Output), exact = Output.__new__(Output)
        key = build_key(self, out, row, exact)
        return key, build_value(self, out, row, exact)

    def encode_many(self, rows):
        """The rows' keys, and their packed values."""
        cdef Output out = Output.__new__(Output), exact = Output.__new__(Output)
        cdef list keys = [], values = []
        for row in rows:
            if not isinstance(row, tuple):
                wrong_type(row, "a tuple")
            keys.append(build_key(self, out, <tuple>row, exact))
            values.append(build_value(self, out, <tuple>row, exact))
        return keys, values

    def encode_columns(self, columns, Py_ssize_t count):
        """As `encode_many`, for rows whose columns are each a `Vector` or a list."""
        cdef Output out = Output.__new__(Output), exact = Output.__new__(Output)
        cdef VectorRow row = VectorRow(columns, count)
        cdef list keys = [], values = []
        while row.at < count:
            keys.append(build_key(self, out, row, exact))
            values.append(build_value(self, out, row, exact))
            row.at += 1
        return keys, values

    def key(self, tuple row not None):
        """The row's key. Only the key fields' positions are looked at."""
        cdef Output out = Output.__new__(Output), exact = Output.__new__(Output)
        return build_key(self, out, row, exact)

    def prefix(self, tuple values not None):
        """The bytes that start exactly the keys whose first fields equal `values`, of any size."""
        cdef Output out = Output.__new__(Output)
        cdef Py_ssize_t i
        if len(values) > self.keyed.count:
            raise SqlState.INTERNAL_ERROR.error("prefix has more values than the key has fields")
        for i in range(len(values)):
            put_key_field(out, &self.keyed.items[i], values[i])
        return out.finish()

    def reader(self, column_ids):
        """A reader of just these columns, in this order."""
        return RowReader(self, column_ids)


cdef bytes build_key(RowCodec codec, Output out, AnyRow row, Output exact):
    """Leaves in `exact` a flag for each field written: whether it reads back unchanged."""
    cdef bint has_null = False
    cdef Py_ssize_t i
    cdef const Column* column
    exact.size = 0
    for i in range(codec.keyed.count):
        if i == codec.unique_prefix and not has_null:
            break
        column = &codec.keyed.items[i]
        has_null |= is_null_at(row, column.position)
        if AnyRow is tuple:
            exact.byte(not put_key_field(out, column, row[column.position]))
        else:
            exact.byte(not put_key_from(out, column, row))
        if out.size > KEY_LIMIT:
            too_large("key", KEY_LIMIT)
    return out.finish()


cdef bytes build_value(RowCodec codec, Output out, AnyRow row, Output exact):
    cdef Py_ssize_t next_id = 0, nulls = 0, i
    cdef const Column* column
    cdef bint is_missing
    out.byte(ROW_VERSION)
    out.varint(codec.id_span)
    for i in range(codec.packed.count):
        column = &codec.packed.items[i]
        if 0 <= column.key_index < exact.size and exact.data[column.key_index]:
            continue
        is_missing = is_null_at(row, column.position)
        if nulls and (not is_missing or column.id > next_id):
            put_nulls(out, nulls)
            nulls = 0
        if column.id > next_id:
            put_absent(out, column.id - next_id)
        next_id = column.id + 1
        if is_missing:
            nulls += 1
        elif AnyRow is tuple:
            put_column(out, column, row[column.position])
        else:
            put_value_from(out, column, row)
        if out.size > ROW_LIMIT:
            too_large("row", ROW_LIMIT)
    put_nulls(out, nulls)
    if next_id < codec.id_span:
        put_absent(out, codec.id_span - next_id)
    if out.size > ROW_LIMIT:
        too_large("row", ROW_LIMIT)
    return out.finish()


cdef inline bint is_null_at(AnyRow row, Py_ssize_t position) except -1:
    """This also checks that the row has the position."""
    if AnyRow is tuple:
        if position >= len(row):
            raise SqlState.INTERNAL_ERROR.error("row has fewer values than its layout")
        return row[position] is None
    else:
        return is_null(row.lane(position), row.at)


cdef inline void fill(tuple row, Py_ssize_t position, value) noexcept:
    Py_INCREF(value)
    PyTuple_SET_ITEM(row, position, value)


@cython.final
cdef class RowReader:
    """Decodes chosen columns, and reads no further into a key or value than they require."""

    cdef Columns keyed  # The key's fields, up to the last one wanted.
    cdef Columns packed  # Those to look for in the value, in order of id.
    cdef list missing  # For each of `packed`.
    cdef list repeats  # (position, earlier position) for a column asked for again.
    cdef Py_ssize_t width

    def __cinit__(self, RowCodec codec not None, column_ids):
        positions = {}
        self.repeats, self.missing = [], []
        for column_id in column_ids:
            if column_id not in codec.fields:
                raise SqlState.INTERNAL_ERROR.error(f"layout has no column {column_id}")
            if positions.setdefault(column_id, self.width) != self.width:
                self.repeats.append((self.width, positions[column_id]))
            self.width += 1
        self.packed = Columns(len(positions))
        from_key = {}
        for column_id, position in sorted(positions.items()):
            field, key_index = codec.fields[column_id], codec.key_indexes.get(column_id, -1)
            if key_index >= 0:
                from_key[key_index] = position
            if codec.may_pack(field):
                self.packed.add(field, position, key_index)
                self.missing.append(field.missing)
        count = max(from_key, default=-1) + 1
        self.keyed = key_columns(
            codec.layout.key[:count], [from_key.get(index, -1) for index in range(count)]
        )

    def read(self, bytes key not None, bytes value not None):
        return self.build_row(key, value)

    def read_many(self, list keys not None, list values not None):
        cdef list rows = []
        cdef Py_ssize_t i = 0
        if len(keys) != len(values):
            raise SqlState.INTERNAL_ERROR.error("keys and values differ in number")
        while i < len(keys) and i < len(values):
            key, value = keys[i], values[i]
            if not isinstance(key, bytes) or not isinstance(value, bytes):
                raise TypeError("keys and values must be bytes")
            rows.append(self.build_row(<bytes>key, <bytes>value))
            i += 1
        return rows

    cdef tuple build_row(self, bytes key, bytes value):
        if self.width == 0:
            return ()
        cdef tuple row = PyTuple_New(self.width)
        # Values never refer back to a row, so the cycle collector need not visit it.
        PyObject_GC_UnTrack(<void*>row)
        if self.packed.count:
            self.fill_from_value(row, input_of(value))
        if self.keyed.count:
            self.fill_from_key(row, input_of(key))
        for position, earlier in self.repeats:
            fill(row, position, row[earlier])
        return row

    cdef int fill_from_value(self, tuple row, Input source) except -1:
        """Fill every wanted column, except key fields that the value does not repeat."""
        cdef Walk walk = start_walk(source)
        cdef const Column* column
        cdef Py_ssize_t i
        for i in range(self.packed.count):
            column = &self.packed.items[i]
            reach(&walk, column.id)
            if walk.tag < NULL_RUN or walk.tag == LONG_PAYLOAD:
                fill(row, column.position, unpack_column(column, walk.payload, walk.size))
            elif walk.tag < ABSENT_RUN:
                fill(row, column.position, None)
            elif column.key_index < 0:
                fill(row, column.position, self.missing[i])
        return end_walk(&walk)

    cdef int fill_from_key(self, tuple row, Input source) except -1:
        """Fill what the value left empty. A key cut short has left nothing beyond its end."""
        cdef Py_ssize_t count = self.keyed.count, i
        cdef const Column* column
        while count and not is_empty(row, self.keyed.items[count - 1].position):
            count -= 1
        for i in range(count):
            column = &self.keyed.items[i]
            if is_empty(row, column.position):
                fill(row, column.position, take_key_field(&source, column, True))
            else:
                take_key_field(&source, column, False)
        return 0


cdef inline bint is_empty(tuple row, Py_ssize_t position) noexcept:
    return position >= 0 and PyTuple_GET_ITEM(row, position) == NULL


include "codec_columns.pxi"
