"""Functions about the catalog and the sessions. The session answers those that need either."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from decimal import Decimal

from splicepy.errors import SqlState
from splicepy.values import numerics
from splicepy.values import types as t
from splicepy.values.routines import (
    Environment,
    Function,
    Template,
    Volatility,
    contextual,
    infallible,
)
from splicepy.values.types import SqlType, Value

# A name, the arguments' types, and the result's. Arguments after "|" may all be left out.
_ANSWERED = """
    _pg_char_max_length oid int4 int4
    _pg_char_octet_length oid int4 int4
    _pg_datetime_precision oid int4 int4
    _pg_interval_type oid int4 text
    _pg_numeric_precision oid int4 int4
    _pg_numeric_precision_radix oid int4 int4
    _pg_numeric_scale oid int4 int4
    acldefault char oid _aclitem
    col_description oid int4 text
    current_query text
    current_schemas bool _name
    inet_client_addr text
    inet_client_port int4
    obj_description oid | name text
    oidvectortypes oidvector text
    pg_backend_pid int4
    pg_blocking_pids int4 _int4
    pg_collation_is_visible oid bool
    pg_database_size name int8
    pg_database_size oid int8
    pg_describe_object oid oid int4 text
    pg_function_is_visible oid bool
    pg_get_constraintdef oid | bool text
    pg_get_expr pg_node_tree oid | bool text
    pg_get_function_arg_default oid int4 text
    pg_get_function_arguments oid text
    pg_get_function_identity_arguments oid text
    pg_get_function_result oid text
    pg_get_functiondef oid text
    pg_get_indexdef oid | int4 bool text
    pg_get_ruledef oid | bool text
    pg_get_serial_sequence text text text
    pg_get_triggerdef oid | bool text
    pg_get_userbyid oid name
    pg_get_viewdef oid int4 text
    pg_get_viewdef oid | bool text
    pg_get_viewdef text | bool text
    pg_index_column_has_property regclass int4 text bool
    pg_indexes_size regclass int8
    pg_is_other_temp_schema oid bool
    pg_my_temp_schema oid
    pg_opclass_is_visible oid bool
    pg_operator_is_visible oid bool
    pg_opfamily_is_visible oid bool
    pg_postmaster_start_time timestamptz
    pg_relation_filenode regclass oid
    pg_relation_is_publishable regclass bool
    pg_relation_is_updatable regclass bool int4
    pg_relation_size regclass | text int8
    pg_sequence_last_value regclass int8
    pg_table_is_visible oid bool
    pg_table_size regclass int8
    pg_tablespace_size name int8
    pg_tablespace_size oid int8
    pg_total_relation_size regclass int8
    pg_type_is_visible oid bool
    shobj_description oid name text
"""
# These ask about kinds of object that splicepy lacks, so every oid is unknown to them.
_UNKNOWN_OBJECTS = {
    t.TEXT: """pg_get_function_sqlbody pg_get_partition_constraintdef pg_get_partkeydef
        pg_get_statisticsobjdef pg_get_statisticsobjdef_columns""",
    t.BOOLEAN: """pg_conversion_is_visible pg_statistics_obj_is_visible pg_ts_config_is_visible
        pg_ts_dict_is_visible pg_ts_parser_is_visible pg_ts_template_is_visible""",
}
_ENCODINGS = {0: "SQL_ASCII", 6: "UTF8"}


def asking(name: str) -> Callable[..., Value]:
    def ask(environment: Environment, *arguments: Value) -> Value:
        return environment.introspect(name, *arguments)

    return ask


def _answered(
    name: str, arguments: tuple[SqlType, ...], result: SqlType, strict: bool = True
) -> Function:
    return contextual(name, arguments, result, asking(name), returns_null=True, strict=strict)


def _byte_of_name(name: str, place: int) -> str | None:
    """A name is an array of bytes that starts at 0. One that is not ASCII stands as "?"."""
    if not 0 <= place <= t.MAX_NAME_BYTES:
        return None
    byte = name.encode()[place : place + 1]
    return byte.decode() if byte.isascii() else "?"


def _size_bytes(text: str) -> int:
    units = "bytes", "kb", "mb", "gb", "tb", "pb"
    number = r"[+-]?(?:[0-9]{1,40}(?:\.[0-9]{0,40})?|\.[0-9]{1,40})(?:e[+-]?[0-9]{1,2})?"
    found = re.fullmatch(rf"\s*+({number})\s*+({'|'.join(units)})?\s*+", text.lower())
    if found is None:
        raise SqlState.INVALID_PARAMETER_VALUE.error(f'invalid size: "{text}"')
    exact = numerics.EXACT.multiply(Decimal(found[1]), 1024 ** units.index(found[2] or "bytes"))
    size = int(numerics.EXACT.to_integral_value(exact))
    if not -(2**63) <= size < 2**63:
        raise SqlState.NUMERIC_VALUE_OUT_OF_RANGE.error("bigint out of range")
    return size


def _encoding_number(name: str) -> int:
    spelled = re.sub("[^A-Z0-9]", "", name.upper())
    return next((n for n, each in _ENCODINGS.items() if each.replace("_", "") == spelled), -1)


def _field_of_attribute(name: str, field: str, result: SqlType) -> Template:
    """Of a row of pg_attribute. The row of pg_type beside it would matter only for a domain."""

    def instantiate(types: tuple[SqlType, ...]) -> Function:
        fields = types[0].fields or ()
        if (field, result) not in fields:
            raise SqlState.DATATYPE_MISMATCH.error(f"{name} takes a row of pg_attribute")
        place = fields.index((field, result))
        return Function(name, types, result, lambda row, _: row[place], returns_null=True)

    return Template(name, (t.RECORD, t.RECORD), instantiate)


def routines() -> Iterator[Function | Template]:
    yield _field_of_attribute("_pg_truetypid", "atttypid", t.OID)
    yield _field_of_attribute("_pg_truetypmod", "atttypmod", t.INTEGER)
    for line in _ANSWERED.strip().splitlines():
        name, *arguments, result = line.split()
        required = arguments[: arguments.index("|")] if "|" in arguments else arguments
        for names in dict.fromkeys((tuple(required), tuple(a for a in arguments if a != "|"))):
            yield _answered(name, tuple(map(t.lookup_type, names)), t.lookup_type(result))
    yield _answered("format_type", (t.OID, t.INTEGER), t.TEXT, strict=False)
    for type in t.REG_TYPES:
        yield _answered(f"to_{type.name}", (t.TEXT,), type)
    for name in ("pg_cancel_backend", "pg_terminate_backend"):
        yield contextual(name, (t.INTEGER,), t.BOOLEAN, asking(name), Volatility.WRITES)
    for type, listed in _UNKNOWN_OBJECTS.items():
        for name in listed.split():
            yield Function(name, (t.OID,), type, lambda oid: None, returns_null=True)
    yield Function("pg_size_bytes", (t.TEXT,), t.BIGINT, _size_bytes)
    yield infallible("pg_encoding_to_char", (t.INTEGER,), t.NAME, lambda n: _ENCODINGS.get(n, ""))
    yield infallible("pg_char_to_encoding", (t.NAME,), t.INTEGER, _encoding_number)
    for name in ("getdatabaseencoding", "pg_client_encoding"):
        yield infallible(name, (), t.NAME, lambda: "UTF8")
    yield Function(
        "NAME_SUBSCRIPT", (t.NAME, t.INTEGER), t.SINGLE_CHAR, _byte_of_name, returns_null=True
    )
    yield infallible("pg_is_in_recovery", (), t.BOOLEAN, lambda: False)  # There are no standbys.
    yield infallible("pg_tablespace_location", (t.OID,), t.TEXT, lambda oid: "")  # The default's.
