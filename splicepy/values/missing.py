"""Routines that PostgreSQL has and splicepy lacks, so that a call is refused as unsupported."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec import Struct

from splicepy.values.types import INTERVAL, NUMERIC, TEXT, TIME, SqlType

FUNCTIONS = """
    acosd acosh array_agg array_append array_cat array_dims array_fill array_length array_lower
    array_ndims array_position array_positions array_prepend array_remove array_replace
    array_to_json array_to_string array_upper asind asinh atan2d atand atanh bit_count cardinality
    col_description convert corr cosd cosh cot cotd covar_pop covar_samp cume_dist current_query
    current_schemas current_time date_bin daterange dense_rank factorial first_value format
    format_type generate_subscripts get_bit get_byte grouping int4range int8range json_agg
    json_array_elements json_array_length json_build_array json_build_object json_each
    json_extract_path json_extract_path_text json_object json_object_agg json_typeof jsonb_agg
    jsonb_array_elements jsonb_array_length jsonb_build_array jsonb_build_object jsonb_each
    jsonb_extract_path jsonb_extract_path_text jsonb_object_agg jsonb_path_query jsonb_pretty
    jsonb_set jsonb_typeof lag last_value lead make_interval make_timestamptz min_scale mode
    normalize nth_value ntile num_nonnulls num_nulls numrange obj_description overlaps parse_ident
    percent_rank percentile_cont percentile_disc pg_advisory_lock pg_advisory_unlock
    pg_advisory_xact_lock pg_backend_pid pg_cancel_backend pg_column_size pg_current_xact_id
    pg_database_size pg_get_constraintdef pg_get_expr pg_get_indexdef pg_get_serial_sequence
    pg_get_viewdef pg_is_in_recovery pg_notify pg_relation_size pg_size_pretty pg_sleep_for
    pg_sleep_until pg_table_is_visible pg_table_size pg_terminate_backend pg_total_relation_size
    pg_try_advisory_lock pg_try_advisory_xact_lock pg_typeof plainto_tsquery quote_ident
    quote_literal quote_nullable rank regexp_count regexp_instr regexp_like regexp_match
    regexp_matches regexp_replace regexp_split_to_array regexp_split_to_table regexp_substr
    regr_avgx regr_avgy regr_count regr_intercept regr_r2 regr_slope regr_sxx regr_sxy regr_syy
    row_number row_to_json set_bit set_byte setseed sha224 sha384 similar_to_escape sind sinh
    string_to_array string_to_table tand tanh timeofday to_ascii to_char to_date to_json to_jsonb
    to_number to_regclass to_tsquery to_tsvector ts_rank tsrange tstzrange txid_current unistr
    unnest width_bucket xmlagg
"""


class MissingOverload(Struct, frozen=True):
    """It takes part in resolution, so that its calls do not fall to another overload."""

    name: str
    arguments: tuple[SqlType, ...]


def routines() -> Iterator[MissingOverload]:
    yield MissingOverload("substring", (TEXT, TEXT))
    yield MissingOverload("substring", (TEXT, TEXT, TEXT))
    yield MissingOverload("to_timestamp", (TEXT, TEXT))
    yield MissingOverload("timezone", (TEXT, TIME))
    yield MissingOverload("timezone", (INTERVAL, TIME))
    yield MissingOverload("gcd", (NUMERIC, NUMERIC))
    yield MissingOverload("lcm", (NUMERIC, NUMERIC))
