"""Keeping a view that reads whole rows, as in `to_jsonb(t)`, true when the table's columns change.

Its stored form spells out the columns that the row had, so its text is bound again. That is
done only where the text cannot have come to mean anything else.
"""

from __future__ import annotations

from collections.abc import Collection

from msgspec.structs import replace

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import StoredForm, Table, View, kind_of
from splicepy.errors import Error
from splicepy.executor.ddl.context import SchemaChange
from splicepy.executor.ddl.forms import binding_for, is_alike, nodes_of, store_query
from splicepy.planner.binder.statements import bind_statement
from splicepy.sql.parser import parse
from splicepy.sql.syntax.queries import Query
from splicepy.sql.tokens import tokenize


def refit_views(
    change: SchemaChange, before: Catalog, table: Table, columns: Collection[str] = ()
) -> set[int]:
    """Fit views to the table as it is about to be, and give the ids of those that were.

    `columns` are the ones that come, go or change type, which a view must not read by name.
    """
    names, refitted = [column.name for column in before.table(table.id).columns], set()
    without = replace(table, columns=tuple(c for c in table.columns if c.name not in columns))
    for old in before.dependents(table.id):
        if not (isinstance(old, Table | View) and old.query and _has_row(old.query, names)):
            continue
        view = change.catalog.objects[old.id]
        assert isinstance(view, Table | View) and view.query
        query, was = None, _bound(change, old, before)
        is_current = was is not None and is_alike(was, old.query)
        is_safe = is_current and _is_indifferent(view.query.text, columns)
        if is_safe and _bound(change, view, change.catalog.changed(saved=[without])):
            query = _bound(change, view, change.catalog.changed(saved=[table]))
        if query is None:
            change.host.notice(
                f'whole rows in {kind_of(view)} "{view.name}" keep the columns that they had'
            )
        else:
            change.editor.save(replace(view, query=query))
            refitted.add(view.id)
    return refitted


def _has_row(query: StoredForm, names: list[str]) -> bool:
    records = (node for node in nodes_of(query.form) if isinstance(node, dict) and "fields" in node)
    return any([name for name, _ in record["fields"]] == names for record in records)


def _is_indifferent(text: str, columns: Collection[str]) -> bool:
    """Whether nothing in it would quietly take up these columns, or let go of them."""
    tokens = tokenize(text)[0]
    for previous, token, following in zip(tokens[-1:] + tokens, tokens, tokens[1:], strict=False):
        expands = token.key == "*" and following.key in (",", "from")
        is_bare = token.kind in ("word", "quoted") and previous.key not in (".", "as")
        if expands or (is_bare and token.value in columns) or token.key in ("natural", "table"):
            return False
    return True


def _bound(change: SchemaChange, view: Table | View, catalog: Catalog) -> StoredForm | None:
    """None if the text no longer gives the view's columns."""
    assert view.query is not None
    binding, node = binding_for(view.query, change.host, catalog), parse(view.query.text)
    assert isinstance(node, Query)
    try:
        bound = bind_statement(node, binding)
    except Error:
        return None
    if [value.type for value in bound.values] != [column.type for column in view.columns]:
        return None
    return store_query(bound, view.query.text, binding)
