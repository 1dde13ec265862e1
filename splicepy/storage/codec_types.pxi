# The boundary with Python's values: which encoding each SQL type has, and checked conversions.
# A new type needs a Kind, and a case in each dispatch of codec_keys.pxi and codec_packed.pxi.

cdef enum Kind:
    BOOLEAN, INTEGER, FLOAT, NUMERIC, TEXT, PADDED_TEXT, BYTES, UUID
    INTERVAL, JSONB, ARRAY, RECORD  # Last and in this order, since ranges of them are tested.

cdef dict KINDS = {
    types.BOOLEAN.oid: BOOLEAN,
    types.SMALLINT.oid: INTEGER,
    types.INTEGER.oid: INTEGER,
    types.BIGINT.oid: INTEGER,
    types.DATE.oid: INTEGER,
    types.TIME.oid: INTEGER,
    types.TIMETZ.oid: INTEGER,
    types.TIMESTAMP.oid: INTEGER,
    types.TIMESTAMPTZ.oid: INTEGER,
    types.REAL.oid: FLOAT,
    types.DOUBLE.oid: FLOAT,
    types.NUMERIC.oid: NUMERIC,
    types.TEXT.oid: TEXT,
    types.VARCHAR.oid: TEXT,
    types.CHAR.oid: PADDED_TEXT,
    types.BYTEA.oid: BYTES,
    types.UUID.oid: UUID,
    types.INTERVAL.oid: INTERVAL,
    types.OID.oid: INTEGER,
    types.NAME.oid: TEXT,
    types.SINGLE_CHAR.oid: TEXT,
    types.JSON.oid: TEXT,
    types.JSONPATH.oid: TEXT,
    types.JSONB.oid: JSONB,
    types.ACLITEM.oid: TEXT,
    types.NODE_TREE.oid: TEXT,
    **{each.oid: INTEGER for each in (types.XID, *types.REG_TYPES)},
}

cdef enum:
    UUID_BYTES = 16

cdef struct Interval:
    int64_t months, days, microseconds


cdef Kind kind_of(sql_type) except *:
    if sql_type.oid in KINDS:
        return KINDS[sql_type.oid]
    if sql_type.labels is not None:
        return NUMERIC
    if sql_type.element is not None:
        kind_of(sql_type.element)
        return ARRAY
    if sql_type.fields is None:
        raise unsupported(f"storing a column of type {sql_type.name}")
    for _, field_type in sql_type.fields:
        kind_of(field_type)
    return RECORD


cdef int wrong_type(value, str expected) except -1:
    raise SqlState.INTERNAL_ERROR.error(
        f"cannot encode a Python {type(value).__name__} where {expected} is expected"
    )


cdef inline bint as_boolean(value) except -1:
    if value is not True and value is not False:
        wrong_type(value, "a bool")
    return value is True


cdef inline int64_t as_integer(value) except? -1:
    cdef int overflow = 0
    if not PyLong_Check(value) or value is True or value is False:
        wrong_type(value, "an int")
    cdef int64_t number = PyLong_AsLongLongAndOverflow(value, &overflow)
    if overflow:
        raise SqlState.NUMERIC_VALUE_OUT_OF_RANGE.error("bigint out of range")
    return number


cdef inline double as_float(value) except? -1:
    if not PyFloat_Check(value):
        wrong_type(value, "a float")
    return PyFloat_AS_DOUBLE(value)


cdef Interval as_interval(value) except *:
    if not isinstance(value, tuple) or len(value) != 3:
        wrong_type(value, "(months, days, microseconds)")
    cdef Interval span = Interval(as_integer(value[0]), as_integer(value[1]), as_integer(value[2]))
    if span.months != <int32_t>span.months or span.days != <int32_t>span.days:
        raise SqlState.DATETIME_FIELD_OVERFLOW.error("interval out of range")
    return span


cdef inline const char* as_string(Kind kind, value, Py_ssize_t* size) except NULL:
    """The bytes of a text, bytea or uuid, which live as long as `value` does."""
    if kind == BYTES or kind == UUID:
        if not isinstance(value, bytes):
            wrong_type(value, "bytes")
        size[0] = PyBytes_GET_SIZE(value)
        if kind == UUID and size[0] != UUID_BYTES:
            wrong_type(value, "a uuid's 16 bytes")
        return PyBytes_AS_STRING(value)
    if not isinstance(value, str):
        wrong_type(value, "a str")
    try:
        return PyUnicode_AsUTF8AndSize(value, size)
    except UnicodeEncodeError:
        raise SqlState.CHARACTER_NOT_IN_REPERTOIRE.error(
            'invalid character for encoding "UTF8"', detail="The text holds a lone surrogate."
        ) from None


cdef inline object make_boolean(int64_t number):
    if number != 0 and number != 1:
        damaged("a boolean is neither true nor false")
    return number == 1


cdef inline object make_float(double number):
    if isnan(number):
        return FLOAT_NAN
    return number


cdef inline object make_string(Kind kind, const uint8_t* data, Py_ssize_t size):
    if kind == BYTES or kind == UUID:
        if kind == UUID and size != UUID_BYTES:
            damaged("a uuid has the wrong length")
        return PyBytes_FromStringAndSize(<const char*>data, size)
    try:
        return PyUnicode_DecodeUTF8(<const char*>data, size, NULL)
    except UnicodeDecodeError:
        damaged("text is not UTF-8")
