"""Looking after a database: verifying it, backing it up and restoring it.

`check` runs `check_catalog` and `check_table`, which add to its `findings`. `backup` writes
`pieces` and lists them in a `manifest`; `restore` reads them back.
"""
