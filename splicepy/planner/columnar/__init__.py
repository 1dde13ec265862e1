"""Giving parts of a plan to the columnar engine, as DuckDB's SQL.

Invariant: the SQL either gives the row engine's answer or fails, and then the row engine runs. So
where the two differ only for some values, a guard in the SQL fails for those. No name or text of
the user's is in it: names are numbered, and strings are spelt in hexadecimal.

`choosing` decides, after some `reshaping`, and leaves the `nodes`. `queries`, `joins`, `grouping`
and `subqueries` write a plan's `relations`, and `scalars` writes its expressions as `terms`. What
is listed in `numbers`, `strings`, `moments` and `aggregates` is all the functions that there are.
None of this imports DuckDB.
"""
