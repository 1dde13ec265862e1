"""Columnar copies of tables, which a reader brings up to its own snapshot.

A table's key ranges are copied as `segments`, each column on its own, into Arrow `arrays`. The
`tiers` keep those in memory or in `files`, within `limits`. The `cache` follows the commit log to
learn which keys have changed since, `scanning` puts copies and changes together, and `upkeep` does
what no statement should wait for. The `parts` of datasets' and foreign tables' files share the
tiers. Only `limits` can be imported without Arrow.
"""
