# Arrays and records, made of the encodings of their parts, and the keys of jsonb. Invariant: these
# keys are never decoded. They are wrapped as strings, so that a reader can pass them, and the
# value is always packed as well.

cdef enum:
    ELEMENTS_END = 0x02
    ELEMENT = 0x03
    MAX_DIMENSIONS = 6

cdef object ShapedArray = types.ShapedArray


cdef inline Column part_column(sql_type) except *:
    return Column(0, kind_of(sql_type), 0, 0, 0, False, <PyObject*>sql_type)


cdef int check_composite(sql_type, value) except -1:
    if not isinstance(value, tuple):
        wrong_type(value, "a tuple")
    if sql_type.fields is not None and len(value) != len(sql_type.fields):
        wrong_type(value, f"a record of {len(sql_type.fields)} fields")
    return 0


cdef bytes sort_bytes(Kind kind, sql_type, value):
    """Bytes that order, and are equal, as the values do."""
    if kind == JSONB:
        if not isinstance(value, str):
            wrong_type(value, "a str")
        return types.comparison_key(sql_type)(value)
    cdef Output out = Output.__new__(Output)
    cdef Column part
    check_composite(sql_type, value)
    if kind == RECORD:
        for (_, field_type), field in zip(sql_type.fields, value):
            part = part_column(field_type)
            put_key_field(out, &part, field)
        return out.finish()
    part = part_column(sql_type.element)
    for element in value:
        out.byte(ELEMENT)
        put_key_field(out, &part, element)
    out.byte(ELEMENTS_END)
    bounds = types.array_bounds(value)
    put_key_integer(out, len(bounds))
    for _, length in bounds:
        put_key_integer(out, as_integer(length))
    for lower, _ in bounds:
        put_key_integer(out, as_integer(lower))
    return out.finish()


cdef inline int put_column(Output out, const Column* column, value) except -1:
    if column.kind >= ARRAY:
        return put_composite(out, <object>column.type, value)
    return put_packed(out, column.kind, value)


cdef int put_part(Output out, const Column* part, value) except -1:
    if value is None:
        return out.byte(NULL_RUN)
    put_column(out, part, value)
    if out.size > ROW_LIMIT:
        too_large("row", ROW_LIMIT)
    return 0


cdef int put_composite(Output out, sql_type, value) except -1:
    cdef Output parts = Output.__new__(Output)
    cdef Column part
    check_composite(sql_type, value)
    if sql_type.element is None:
        for (_, field_type), field in zip(sql_type.fields, value):
            part = part_column(field_type)
            put_part(parts, &part, field)
    else:
        bounds = value.bounds if isinstance(value, ShapedArray) else ()
        parts.byte(len(bounds))
        for lower, length in bounds:
            parts.little_endian(<uint64_t>as_integer(lower), 4)
            parts.varint(as_integer(length))
        part = part_column(sql_type.element)
        for element in value:
            put_part(parts, &part, element)
    put_length(out, parts.size)
    memcpy(out.extend(parts.size), parts.data, parts.size)
    return 0


cdef inline object unpack_column(const Column* column, const uint8_t* data, Py_ssize_t size):
    if column.kind == ARRAY:
        return unpack_array(<object>column.type, Input(data, data + size))
    if column.kind == RECORD:
        return unpack_record(<object>column.type, Input(data, data + size))
    return unpack(column.kind, data, size)


cdef object take_part(Input* source, const Column* part):
    cdef Py_ssize_t size = take(source, 1)[0]
    if size == NULL_RUN:
        return None
    if size == LONG_PAYLOAD:
        size = take_varint(source)
    elif size > NULL_RUN:
        damaged("an element has a bad tag")
    return unpack_column(part, take(source, size), size)


cdef object unpack_array(sql_type, Input source):
    cdef Column part = part_column(sql_type.element)
    cdef list bounds = [], elements = []
    cdef int dimensions = take(&source, 1)[0]
    if dimensions > MAX_DIMENSIONS:
        damaged("an array has too many dimensions")
    count = 1
    for _ in range(dimensions):
        lower = unpack_integer(take(&source, 4), 4)
        length = take_varint(&source)
        bounds.append((lower, length))
        count *= <object>length
    while source.at < source.end:
        elements.append(take_part(&source, &part))
    if not dimensions:
        return tuple(elements)
    if count != len(elements) or not elements:
        damaged("an array's elements do not fill its bounds")
    return ShapedArray(elements, tuple(bounds))


cdef tuple unpack_record(sql_type, Input source):
    cdef Column part
    cdef list fields = []
    for _, field_type in sql_type.fields:
        part = part_column(field_type)
        fields.append(take_part(&source, &part))
    if source.at != source.end:
        damaged("a record has too many fields")
    return tuple(fields)
