"""The columnar engine: DuckDB over the cache.

`running` is the operator, and decides between DuckDB and the row engine as it starts. `engine` is
DuckDB itself, `service` is all that a process keeps for one database, and `remote` has the workers
run the scans. `answers` holds what comes back, and `export` turns that into the user's Arrow.
"""
