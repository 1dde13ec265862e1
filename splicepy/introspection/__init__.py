"""pg_catalog and information_schema: the catalog, shown the way PostgreSQL shows its own.

Invariant: nothing here is stored. Rows and texts are derived from the catalog that the running
statement sees, once for each version of it. The package is imported only when one is asked for.

`declared` has the relations' columns and `model` the things that have oids. `viewer` names those
for one session, and `texts` writes their definitions. `rows` fills the relations, `functions`
answers the functions, and `introspector` is the session's way in.
"""
