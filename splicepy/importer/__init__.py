"""Files into tables, through the one write path, and rows into files.

`files` finds and opens them, and `reading` cuts one into chunks of whole records. `formats` gives
a file's `layout`, from its `header` and its `names`, or from `json_lines` or `parquet`. A `survey`
of its cells' `kinds` settles how they are spelt, and gives `inference` a new table's types.
`batches` turns a chunk into encoded rows, by way of `plain`, or else of `records`, `shape` and
`cells`, here or in `workers`, which are `children` or a cluster's. `load` hands the batches in file
order to `inserting` or `merging`, and what those refuse to `rejects`. `copy_formats` and
`parquet_output` write rows out.
"""
