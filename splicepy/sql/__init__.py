"""Text to syntax trees, by PostgreSQL 15's grammar.

parser       the way in: one statement's text to one tree of `syntax`
tokens       the one lexer; `cursor` walks its tokens and words the errors
queries      SELECT, INSERT, UPDATE and DELETE, through a private subclass of sqlglot's parser
utility      schema changes and session commands, through lark grammars
expressions  operators, calls and types, which both of those embed

`script`, `literals`, `placeholders` and `identifiers` work on text, and load neither library.
"""
