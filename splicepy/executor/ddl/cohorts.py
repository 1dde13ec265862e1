"""Cohorts: materialized views that have a period, and whose columns are their primary key.

The stored query is ordinary SQL, with the period's bounds written in as constants, so it is
planned, renamed and dumped like any other. A comment marks each bound, for a change of period.
"""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from splicepy.catalog.objects import Period, Table
from splicepy.errors import Error, SqlState
from splicepy.executor.ddl import dropping, views
from splicepy.executor.ddl.context import SchemaChange
from splicepy.executor.ddl.forms import binding_for, is_alike, store_query
from splicepy.executor.ddl.keys import with_primary_key
from splicepy.executor.ddl.tables import renamed
from splicepy.planner.binder.statements import bind_statement
from splicepy.sql.identifiers import quote_identifier
from splicepy.sql.parser import parse
from splicepy.sql.syntax import cohorts as syntax
from splicepy.sql.syntax.definitions import KeyConstraint, TableAction
from splicepy.sql.syntax.queries import Name, Query
from splicepy.sql.tokens import tokenize


def _query(text: str) -> Query:
    query = parse(text)
    assert isinstance(query, Query)
    return query


def _mark(period: Period, side: str) -> str:
    return f"::{period.type} /* period.{side} */"


def _bound(period: Period, side: str) -> str:
    return f"'{getattr(period, side)}'{_mark(period, side)}"


def _with_bounds(text: str, period: Period) -> str:
    """Write in the period, wherever the text names a bound or has one of an earlier period."""

    def edits() -> Iterator[tuple[int, int, str]]:
        tokens, _ = tokenize(text)
        for place, token in enumerate(tokens):
            following = tokens[place : place + 3]
            words = [each.value if each.kind == "quoted" else each.key for each in following]
            for side in ("start", "end"):
                mark = _mark(period, side)
                if words == ["period", ".", side] and tokens[place - 1].key != ".":
                    yield token.position - 1, tokens[place + 2].end, f"({_bound(period, side)})"
                elif token.kind == "string" and text.startswith(mark, token.end):
                    yield token.position - 1, token.end + len(mark), _bound(period, side)

    for start, stop, words in reversed(list(edits())):
        text = text[:start] + words + text[stop:]
    return text


def _members(change: SchemaChange, node: syntax.CreateCohort, period: Period) -> str:
    """The query that makes a set of what the user's gives."""
    text = _with_bounds(node.text, period)
    try:
        found = bind_statement(_query(text), change.binding()).names
    except Error as error:
        error.position = None  # It counts in a text that the user has not seen.
        raise
    names = renamed(found, node.columns)
    if not names or len(set(names)) < len(names):
        message = "a cohort needs at least one column, and a different name for each"
        raise SqlState.INVALID_TABLE_DEFINITION.error(message)
    quoted = list(map(quote_identifier, names))
    listed, known = ", ".join(quoted), " AND ".join(f"{each} IS NOT NULL" for each in quoted)
    return f"SELECT DISTINCT {listed} FROM ({text}) AS members ({listed}) WHERE {known}"


def _key(table: Table, name: str | None = None) -> KeyConstraint:
    return KeyConstraint(name=name, columns=tuple(c.name for c in table.columns), primary=True)


def create_cohort(change: SchemaChange, node: syntax.CreateCohort, period: Period) -> Table | None:
    """Create it empty; the caller fills it."""
    if not node.is_dumped:
        text = _members(change, node, period)
        node = replace(node, columns=(), query=_query(text), text=text)
    table = views.create_materialized_view(change, node)
    if table is None:
        return None
    change.editor.save(replace(with_primary_key(change, table, _key(table)), period=period))
    return change.catalog.table(table.id)


def find_cohort(change: SchemaChange, name: Name) -> Table:
    table = change.resolve(name)
    if not isinstance(table, Table) or table.period is None:
        raise SqlState.WRONG_OBJECT_TYPE.error(f'"{name.name}" is not a cohort')
    return table


def change_period(change: SchemaChange, name: Name, period: Period) -> None:
    change.editor.lock(find_cohort(change, name).id)
    table = find_cohort(change, name)
    assert table.query is not None
    old, forms = table.query, []
    for text in (old.text, _with_bounds(old.text, period)):
        binding = binding_for(old, change.host, change.catalog)
        forms.append(store_query(bind_statement(_query(text), binding), text, binding))
    if not is_alike(forms[0], old):
        raise SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE.error(
            f'cannot change the period of cohort "{table.name}"',
            detail="Its query would now find other objects, or read a literal in another way.",
            hint="Use the settings that it was created with, such as the time zone.",
        )
    change.editor.save(replace(table, query=forms[1], period=period))


def restate_key(change: SchemaChange, table: Table, node: TableAction) -> bool:
    """Accept the primary key that a cohort already has, which pg_dump adds in its own statement."""
    if (
        table.period is None
        or not isinstance(node, KeyConstraint)
        or node != _key(table, node.name)
    ):
        return False
    if node.name not in (None, table.primary_key_name):
        change.claim(table.schema_id, str(node.name))
        change.editor.save(replace(table, primary_key_name=node.name))
    return True


def drop_cohorts(change: SchemaChange, node: syntax.DropCohorts) -> None:
    for name in node.names:
        if change.find(name) is not None:
            find_cohort(change, name)
        elif not node.if_exists:
            raise SqlState.UNDEFINED_TABLE.error(f'cohort "{name.name}" does not exist')
    dropping.drop(change, node)
