"""`splicepy shell`: SQL from a terminal or from scripts, printed as psql prints it.

`command` reads the arguments. `runner` takes lines from a `sources.Source`, sends statements to
the `backend` and backslash commands to `backslash` and `describe`, and prints through `tables`
and `diagnostics`. `terminal`, `completion` and `pager` are imported only for a person at a prompt.
"""
