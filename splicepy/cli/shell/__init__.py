"""`splicepy shell`: SQL from a terminal or from scripts, printed as psql prints it.

`command` reads the arguments. `runner` takes lines from a `sources.Source`, sends statements to
a `backend`, local or on a server, and backslash commands to `backslash`, and prints through
`tables` and `diagnostics`. `listing` and `describe` query the system catalogs, by `patterns`.
`terminal`, `completion` and `pager` are imported only for a person at a prompt.
"""
