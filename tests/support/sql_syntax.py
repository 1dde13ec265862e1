"""Compare the parser's verdict on a text with that of PostgreSQL's grammar."""

import re

import psycopg

from splicepy.errors import DatabaseError
from splicepy.sql.parser import parse

_PIECE = re.compile(r"""\w?&?'[^']*'|"[^"]*"|\$\w*\$|\$?\w+|::|[<>=!|]+|\S""")
_STRAYS = ["(", ")", ",", ".", "*", "-", "1", "'s'", "x", "AS", "NOT", "SELECT", "FROM", "ON"]


def grammar_of(connection):
    """A function from text to PostgreSQL's syntax error, if any, that runs nothing."""

    # A failed transaction still parses each statement before it refuses to run it.
    def syntax_error(text):
        if connection.info.transaction_status != psycopg.pq.TransactionStatus.INERROR:
            connection.pgconn.exec_(b"BEGIN; SELECT 1 / 0")
        result = connection.pgconn.exec_(text.encode())
        field = psycopg.pq.DiagnosticField
        if result.error_field(field.SQLSTATE) != b"42601":
            return None
        position = result.error_field(field.STATEMENT_POSITION)
        return result.error_field(field.MESSAGE_PRIMARY).decode(), position and int(position)

    return syntax_error


def error_of(text):
    try:
        parse(text)
    except DatabaseError as error:
        return error
    return None


def mutate(text, random):
    """The text with one token dropped, doubled, moved or replaced."""
    pieces = _PIECE.findall(text)
    place, other = random.randrange(len(pieces)), random.choice(pieces + _STRAYS)
    pieces[place : place + 1] = random.choice([[], [other], [other, pieces[place]]])
    return " ".join(pieces)
