"""What `shell` and `import` may be pointed at."""

from __future__ import annotations

from splicepy.extras import require_extra

TARGET_HELP = "a database's directory, an hbase:// URL, or a server's postgresql:// URL"


def names_server(target: str) -> bool:
    """Raises if it does, and the means of reaching one are not installed."""
    if is_url := target.startswith(("postgresql://", "postgres://")):
        require_extra("postgres", "a postgresql:// URL")
    return is_url
