"""PL/pgSQL bodies to the trees of `syntax.procedural`.

As in PostgreSQL, embedded SQL runs up to a word such as THEN or LOOP, and is then parsed alone.

fragments   finds where embedded SQL ends, and parses it
statements  the statements that hold no others
cursors     those that work with cursors
blocks      declarations, and the statements that nest
"""

from splicepy.sql.plpgsql.blocks import parse_body

__all__ = ["parse_body"]
