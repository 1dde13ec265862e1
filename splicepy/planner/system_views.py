"""The columns of the views in the system schema. The session supplies their rows."""

from __future__ import annotations

from splicepy.values.types import BIGINT, BOOLEAN, BYTEA, INTEGER, TEXT, TIMESTAMPTZ, SqlType

SYSTEM_VIEWS: dict[str, dict[str, SqlType]] = {
    "transactions": {
        "session_id": BIGINT,
        "transaction_id": BIGINT,
        "isolation": TEXT,
        "started_at": TIMESTAMPTZ,
        "statement": TEXT,
        "waiting_for": BIGINT,
    },
    "log_followers": {"name": TEXT, "held_since": TIMESTAMPTZ, "held_until": TIMESTAMPTZ},
    "regions": {
        "relation": TEXT,
        "hbase_table": TEXT,
        "start_key": BYTEA,
        "stop_key": BYTEA,
        "server": TEXT,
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
