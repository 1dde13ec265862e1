"""Text to syntax trees, by PostgreSQL 15's grammar.

parser       the way in: one statement's text to one tree of `syntax`
tokens       the one lexer; `cursor` walks its tokens and words the errors
queries      SELECT and the row changes, through a private subclass of sqlglot's parser
utility      the other statements, through lark grammars; `openings` picks the grammar
expressions  operators, calls and types, which both of those embed
plpgsql      the bodies of routines, which embed all of the above

`script`, `literals`, `placeholders` and `identifiers` work on text, and load neither library.
"""
