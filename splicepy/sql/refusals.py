"""PostgreSQL's statements that have no tree, known by their opening words."""

from __future__ import annotations

from functools import cache

from splicepy.errors import unsupported
from splicepy.sql.cursor import Cursor

_STATEMENTS = """
    call, checkpoint, close, cluster, deallocate, declare, discard, do, execute, fetch, grant,
    import foreign schema, listen, load, lock, move, notify, prepare, prepare transaction,
    commit prepared, rollback prepared, reassign owned, refresh materialized view, reindex,
    revoke, security label, unlisten, set constraints, alter system, alter default privileges,
    alter large object, alter routine, drop routine, drop owned, alter table all in tablespace,
    alter index all in tablespace, create constraint trigger, create default conversion,
    create trusted language, create trusted procedural language, create recursive view,
    create assertion, create temp, create temporary, create local temp, create local temporary,
    create global temp, create global temporary, create unlogged, comment on constraint,
    comment on large object, comment on routine
"""
_OBJECTS = """
    access method, aggregate, cast, collation, conversion, database, domain, event trigger,
    extension, foreign data wrapper, foreign table, function, group, language, materialized view,
    operator, policy, procedural language, procedure, publication, role, rule, server, statistics,
    subscription, tablespace, text search, transform, trigger, type, user, user mapping
"""
_REPLACEABLE = """
    aggregate, constraint trigger, function, language, procedural language, procedure,
    recursive view, rule, temp, temporary, transform, trigger, trusted language
"""
_ADJECTIVES = ("temp", "temporary", "unlogged")


def refuse_statement(cursor: Cursor) -> None:
    """Raise 0A000 if the statement ahead is one of these."""
    openings = _openings()
    words: tuple[str, ...] = ()
    while (longer := (*words, cursor.peek(len(words)).key)) in openings:
        words = longer
    if openings.get(words):
        if words[-1] in _ADJECTIVES:
            words += (cursor.peek(len(words)).key,)
        raise unsupported(" ".join(words).strip().upper(), cursor.token.position)
    cursor.valid_before = cursor.index + len(words)


@cache
def _openings() -> dict[tuple[str, ...], bool]:
    """Each opening and each start of one, with whether it is whole."""
    phrases = _STATEMENTS.split(",")
    phrases += [f"create or replace {kind}" for kind in _REPLACEABLE.split(",")]
    for verb in ("create", "alter", "drop", "comment on"):
        phrases += [f"{verb} {kind}" for kind in _OBJECTS.split(",")]
    whole = [tuple(phrase.split()) for phrase in phrases]
    starts = {words[:length]: False for words in whole for length in range(1, len(words))}
    return starts | dict.fromkeys(whole, True)
