"""Which grammar reads a statement, by its opening words, and which statements have no tree."""

from __future__ import annotations

from functools import cache

from splicepy.errors import unsupported
from splicepy.sql.cursor import Cursor

_REFUSED = "refused"
# By the module of `utility` that reads them. The longest opening wins. In each, a bar separates
# the choices for one place, an underscore joins words, and a choice may be empty.
_OPENINGS = {
    "definitions": "create, drop, truncate",
    "alterations": "alter",
    "objects": """comment, refresh, reindex, create type|extension, alter type|trigger""",
    "routines": """call, do, create |or_replace function|procedure|trigger|constraint_trigger,
        drop function|procedure|routine|trigger, alter function|procedure|routine""",
    "cohorts": "create|refresh|drop cohort",
    "roles": """grant, revoke, reassign, drop owned, alter default,
        create|alter|drop role|user|group""",
    "session": """prepare, execute, deallocate, declare, fetch, move, close, discard, unlisten,
        checkpoint, lock, cache, uncache""",
    "aggregates": "create|alter|drop|refresh|comment_on continuous",
    "external": "consolidate, create|alter|drop|comment_on dataset|foreign_table",
    "publishing": "publish, unpublish, sync, unsync",
    _REFUSED: """cluster, import foreign schema, listen, load, notify, prepare transaction,
        commit|rollback prepared, security label, alter system|extension,
        alter|comment_on large object, alter table|index|materialized_view all in tablespace,
        create default_conversion|assertion,
        create |or_replace |trusted |procedural language,
        create or replace aggregate|rule|transform,
        create|alter|drop database, create|alter|drop user mapping for, create|drop user mapping if,
        create|alter|drop|comment_on access_method|aggregate|cast|collation|conversion|domain,
        create|alter|drop|comment_on event_trigger|foreign_data_wrapper|language,
        create|alter|drop|comment_on operator|policy|procedural_language|publication|rule|server,
        create|alter|drop|comment_on statistics|subscription|tablespace|text_search|transform""",
}


def choose_grammar(cursor: Cursor) -> str:
    """The module that reads the statement ahead. Raises 0A000 if it is one that has no tree."""
    openings = _openings()
    grammar = "commands"
    words: tuple[str, ...] = ()
    while (longer := (*words, cursor.peek(len(words)).key)) in openings:
        words = longer
        grammar = openings[words] or grammar
    if grammar == _REFUSED:
        raise unsupported(" ".join(words).upper(), cursor.token.position)
    cursor.valid_before = cursor.index + len(words)
    return grammar


@cache
def _openings() -> dict[tuple[str, ...], str]:
    """Each opening with its module, and each start of one with none."""
    whole = {}
    for grammar, patterns in _OPENINGS.items():
        for pattern in patterns.split(","):
            phrases = [""]
            for place in pattern.split():
                phrases = [f"{start} {choice}" for start in phrases for choice in place.split("|")]
            whole.update({tuple(phrase.replace("_", " ").split()): grammar for phrase in phrases})
    return {words[:length]: "" for words in whole for length in range(1, len(words))} | whole
