"""The columns of the views in the system schema. The session supplies their rows."""

from __future__ import annotations

from splicepy.values.types import (
    BIGINT,
    BOOLEAN,
    BYTEA,
    INTEGER,
    INTERVAL,
    TEXT,
    TIMESTAMPTZ,
    SqlType,
    array_of,
)

CATALOG_SCHEMAS = ("pg_catalog", "information_schema")  # The session knows their relations.
# The domains of information_schema stand for their base types.
STANDARD_DOMAINS = {
    "cardinal_number": "int4",
    "character_data": "varchar",
    "sql_identifier": "name",
    "time_stamp": "timestamptz",
    "yes_or_no": "varchar",
}
SEQUENCE_COLUMNS = {"last_value": BIGINT, "log_cnt": BIGINT, "is_called": BOOLEAN}
_OF_TRANSFERS = {
    "lag": INTERVAL,
    "error": TEXT,
    "schema_name": TEXT,
    "every": INTERVAL,
    "attempted_at": TIMESTAMPTZ,
    "rows_written": BIGINT,
    "rows_deleted": BIGINT,
}
SYSTEM_VIEWS: dict[str, dict[str, SqlType]] = {
    "transactions": {
        "session_id": BIGINT,
        "transaction_id": BIGINT,
        "isolation": TEXT,
        "started_at": TIMESTAMPTZ,
        "statement": TEXT,
        "waiting_for": BIGINT,
    },
    "aggregates": {
        "schema_name": TEXT,
        "name": TEXT,
        "refreshed_at": TIMESTAMPTZ,
        "lag": INTERVAL,
        "changed_rows": BIGINT,
        "error": TEXT,
    },
    "cache": {
        "place": TEXT,
        "relation": TEXT,
        "column_name": TEXT,
        **dict.fromkeys(("segments", "rows", "changed_rows", "memory_bytes", "disk_bytes"), BIGINT),
        **dict.fromkeys(("memory_hits", "disk_hits", "misses", "demotions", "evictions"), BIGINT),
        "kept": BOOLEAN,
    },
    "cohorts": {
        **dict.fromkeys(("schema_name", "name", "period_type", "period_start", "period_end"), TEXT),
        "id_columns": array_of(TEXT),
        "populated": BOOLEAN,
    },
    "external_tables": {
        **dict.fromkeys(("schema_name", "name", "kind", "location"), TEXT),
        **dict.fromkeys(("partition_by", "options"), array_of(TEXT)),
    },
    "log_followers": {"name": TEXT, "held_since": TIMESTAMPTZ, "held_until": TIMESTAMPTZ},
    "publications": {
        **dict.fromkeys(("name", "relation", "destination"), TEXT),
        "published_at": TIMESTAMPTZ,
        **_OF_TRANSFERS,
    },
    "syncs": {
        **dict.fromkeys(("name", "relation", "source"), TEXT),
        "synced_at": TIMESTAMPTZ,
        **_OF_TRANSFERS,
    },
    "regions": {
        "relation": TEXT,
        "hbase_table": TEXT,
        "start_key": BYTEA,
        "stop_key": BYTEA,
        "server": TEXT,
    },
    "roles": {
        "name": TEXT,
        "superuser": BOOLEAN,
        "inherit": BOOLEAN,
        "create_role": BOOLEAN,
        "create_database": BOOLEAN,
        "login": BOOLEAN,
        "replication": BOOLEAN,
        "bypass_row_security": BOOLEAN,
        "has_password": BOOLEAN,
        "valid_until": TIMESTAMPTZ,
        "member_of": array_of(TEXT),
        "admin_of": array_of(TEXT),
        "settings": array_of(TEXT),
        "comment": TEXT,
    },
    "privileges": {
        "kind": TEXT,
        "schema_name": TEXT,
        "name": TEXT,
        "column_name": TEXT,
        "owner": TEXT,
        "grantee": TEXT,
        "grantor": TEXT,
        "privilege": TEXT,
        "grantable": BOOLEAN,
    },
    "workers": {"address": TEXT, "region_server": TEXT, "threads": INTEGER, "scheduler": BOOLEAN},
    "locks": {
        "transaction_id": BIGINT,
        "relation": TEXT,
        "target": TEXT,
        "mode": TEXT,
        "granted": BOOLEAN,
    },
}
