"""Syntax trees: immutable, typed, and holding exactly what the text said.

Names are already folded to lower case, unless quoted, and cut to 63 bytes. A `position`
counts characters of the parsed text from 1; 0 means unknown.

queries      expressions and queries
changes      INSERT, UPDATE, DELETE, MERGE and COPY
definitions  schemas, tables, indexes, views, sequences and types
routines     functions, procedures and triggers
roles        roles and privileges
commands     the session's statements, and the union of all statements
procedural   PL/pgSQL bodies
"""
