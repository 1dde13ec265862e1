"""Bulk loading: text files into a table, through the one write path.

`reading` cuts a file into chunks of whole records, and `header` finds which column each field
is for. `batches` turns a chunk into encoded rows, using `records`, `shape`, `cells` and
`plain`, here or in `workers`. `load` writes the batches in file order.
"""
