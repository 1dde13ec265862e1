"""Queries and row changes, parsed by a private subclass of sqlglot's parser.

`bridge` puts that parser on our tokens; `sources`, `selects` and `changes` each extend the one
before, overriding the methods that would accept more than PostgreSQL does; `conversion` turns
the result into syntax trees. Nothing is registered with sqlglot, and its trees stay in here.
"""
