"""Running stored functions, procedures and triggers.

`calls` is the way in, and `nesting` says what the session must offer. A body is compiled to
closures once for each catalog. Its SQL is bound only when it first runs, as in PostgreSQL.

sql_functions   LANGUAGE sql
programs        a PL/pgSQL body as a whole
control         its blocks, branches and loops
actions         its statements that run SQL, return or raise
cursors         those that work with cursors
places          what it assigns to
expressions     its expressions, which need no statement unless they hold a query
variables       names, and how the binder sees them
triggers        NEW, OLD, TG_* and WHEN
"""
