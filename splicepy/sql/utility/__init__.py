"""Statements other than queries and row changes, parsed by lark grammars.

Building a grammar takes time, so each family of statements has its own, built on first use:
`commands`, `definitions`, `alterations`, `objects`, `routines`, `roles` and `session`. Each of
those modules has a `grammar()`. The rest hold rules and builders that several of them share.
"""
