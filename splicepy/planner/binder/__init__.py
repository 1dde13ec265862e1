"""Resolves the names and types of a syntax tree into a logical plan.

`statements` is the way in. `queries`, `sources` and `changes` bind the clauses; `scalars` and
`calls` bind expressions; `scope` says which names mean what; `coercion` adds casts.
"""
