"""Tables whose rows are kept elsewhere: datasets, and foreign tables over files or databases.

A session reaches them through `service`, and changes them by `definitions`. A `scanning` applies
`filters` to what `databases` or `file_reading` give, the latter through the cache, as `arrays`. A
dataset is a `delta` table: `appending` writes its files, and `datasets` says which of them count.
"""
