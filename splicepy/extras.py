"""Optional dependencies, which are loaded when first needed."""

from __future__ import annotations

from functools import cache
from importlib.util import find_spec

from splicepy.errors import SqlState

_MODULES = {
    "columnar": ("duckdb", "pyarrow"),
    "datasets": ("deltalake", "duckdb", "pyarrow"),
    "foreign": ("duckdb", "pyarrow", "sqlalchemy"),
    "hbase": ("cryptography", "happybase", "kazoo"),
    "hdfs": ("hdfs_native",),
    "http": ("fastapi", "prometheus_client", "uvicorn"),
    "pandas": ("pandas", "pyarrow"),
    "postgres": ("psycopg",),
    "sketches": ("datasketches",),
    "workers": ("distributed",),
}


@cache
def has_extra(extra: str) -> bool:
    return all(map(find_spec, _MODULES[extra]))


def require_extra(extra: str, purpose: str) -> None:
    if not has_extra(extra):
        raise SqlState.FEATURE_NOT_SUPPORTED.error(
            f'{purpose} needs the "{extra}" extra',
            hint=f"Install splicepy again with that extra, as in: pip install '.[{extra}]'",
        )
