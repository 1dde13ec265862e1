"""The life cycle of statements, and the wiring of the layers below.

A `session` takes text through the `statement_cache`, `preparing` and the engine, inside the
`transaction_block` that it keeps; `commands` runs what needs no plan. `host` is the session as
the planner, the engine and SQL functions see it. Sessions on one directory share a `database`.
"""
