"""Routines that PostgreSQL has and splicepy lacks, so that a call is refused as unsupported."""

from __future__ import annotations

FUNCTIONS = """
    col_description convert current_query current_schemas current_time daterange format_type
    int4range int8range jsonb_path_exists_tz jsonb_path_match_tz jsonb_path_query_array_tz
    jsonb_path_query_first_tz jsonb_path_query_tz numrange obj_description pg_advisory_lock
    pg_advisory_unlock pg_advisory_xact_lock pg_backend_pid pg_cancel_backend pg_column_size
    pg_current_xact_id pg_database_size pg_get_constraintdef pg_get_expr pg_get_indexdef
    pg_get_serial_sequence pg_get_viewdef pg_is_in_recovery pg_notify pg_relation_size
    pg_table_is_visible pg_table_size pg_terminate_backend pg_total_relation_size
    pg_try_advisory_lock pg_try_advisory_xact_lock plainto_tsquery setseed to_ascii to_regclass
    to_tsquery to_tsvector ts_rank tsrange tstzrange txid_current xmlagg
"""
