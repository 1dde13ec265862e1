"""The one write path: constraints, index entries and foreign keys, for every stored row."""
