"""Expressions, read straight into syntax trees.

sqlglot ranks operators differently from PostgreSQL and rewrites calls and types as it reads
them, so its dialect hands every expression to this package, as the lark grammars do.
"""
