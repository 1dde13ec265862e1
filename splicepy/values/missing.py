"""Routines that PostgreSQL has and splicepy lacks, so that a call is refused as unsupported."""

from __future__ import annotations

FUNCTIONS = """
    daterange host inet_server_addr inet_server_port int4range int8range jsonb_path_exists_tz
    jsonb_path_match_tz jsonb_path_query_array_tz jsonb_path_query_first_tz jsonb_path_query_tz
    masklen numrange pg_collation_for pg_column_is_updatable pg_column_size pg_current_wal_lsn
    pg_current_xact_id pg_export_snapshot pg_identify_object pg_index_has_property
    pg_indexam_has_property pg_notify pg_partition_tree pg_relation_filepath phraseto_tsquery
    plainto_tsquery range_agg setweight to_ascii to_tsquery to_tsvector ts_headline ts_rank
    ts_rank_cd tsrange tstzrange txid_current websearch_to_tsquery xmlagg xpath
"""
