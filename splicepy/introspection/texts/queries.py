"""A view's text, mended so that it means today what the view does.

The view keeps the columns that it was bound with. Its text may not: the columns may have names of
their own, and a table may have gained columns that `*` would take in. A mended text counts only if
it binds to the view's names and uses what the view uses.
"""

from __future__ import annotations

from collections.abc import Iterator

from msgspec import Struct

from splicepy.catalog.objects import StoredForm, Table, View
from splicepy.errors import Error
from splicepy.executor.ddl.forms import binding_for, store_query
from splicepy.introspection.viewer import Viewer
from splicepy.planner.binder.column_names import column_name
from splicepy.planner.binder.statements import bind_statement
from splicepy.sql.identifiers import quote_identifier
from splicepy.sql.parser import parse
from splicepy.sql.syntax import queries as syntax
from splicepy.sql.tokens import Token, tokenize

Edit = tuple[int, int, str]  # The slice of a text to replace, and what to put there.
_AFTER_ITEMS = "from where group having window order limit offset fetch union intersect except"


def nodes_in(node: object) -> Iterator[object]:
    pending = [node]
    while pending:
        yield (node := pending.pop())
        if isinstance(node, Struct):
            pending += (getattr(node, name) for name in node.__struct_fields__)
        elif isinstance(node, tuple):
            pending += node


def edited(text: str, edits: list[Edit]) -> str:
    for start, stop, words in sorted(edits, reverse=True):
        text = text[:start] + words + text[stop:]
    return text


def _query(text: str) -> syntax.Query:
    query = parse(text)
    assert isinstance(query, syntax.Query)
    return query


def _items(text: str) -> list[tuple[syntax.SelectItem, Token]]:
    """Each item of the select list that names the columns, with its last token."""
    body = _query(text).body
    while isinstance(body, syntax.SetOperation):
        body = body.left.body
    tokens, depth, is_inside, ends = tokenize(text)[0], 0, False, []
    for previous, token in zip([tokens[0], *tokens], tokens, strict=False):
        is_clause = token.key in _AFTER_ITEMS.split() and previous.key not in ("distinct", "within")
        if is_inside and not depth and (token.key == "," or is_clause or token.kind == "end"):
            ends.append(previous)
            if token.key != ",":
                break
        is_inside = is_inside or (token.key == "select" and not depth)
        depth += (token.key in ("(", "[")) - (token.key in (")", "]"))
    items = body.items if isinstance(body, syntax.Select) else ()
    return list(zip(items, ends, strict=True)) if len(items) == len(ends) else []


def _listed(names: list[str]) -> str:
    return ", ".join(map(quote_identifier, names))


class _Mending:
    def __init__(self, viewer: Viewer, view: Table | View, stored: StoredForm) -> None:
        self._viewer, self._view, self._stored = viewer, view, stored
        self._names = [column.name for column in view.columns]
        used = (viewer.model.get(Table, oid) for oid in dict(stored.uses))
        # By its name, the columns that the view reads of each table.
        self._read = {
            table.name: [c.name for c in table.columns if (table.id, c.id) in stored.uses]
            for table in filter(None, used)
        }

    def text(self) -> str:
        text = self._stored.text
        written = [item.alias or column_name(item.expression) for item, _ in _items(text)]
        if written == self._names and "*" not in text and len(self._read) < 2:
            return text
        for change in (str, self._spelled_out, self._narrowed):
            if (names := self._bound_names(attempt := change(text))) is None:
                continue
            if names == self._names:
                return attempt
            for renamed in (self._aliased(self._spelled_out(attempt)), self._wrapped(attempt)):
                if self._bound_names(renamed) == self._names:
                    return renamed
        return text

    def _bound_names(self, text: str) -> list[str] | None:
        host = self._viewer.host
        binding = binding_for(self._stored, host, host.catalog)
        try:
            bound = bind_statement(_query(text), binding)
            is_same = set(store_query(bound, text, binding).uses) == set(self._stored.uses)
        except Error:
            return None
        return list(bound.names) if is_same else None

    def _spelled_out(self, text: str) -> str:
        """For the common case of all the columns of one table."""
        if len(self._read) != 1:
            return text
        (columns,) = self._read.values()
        stars = (end for item, end in _items(text) if item.expression.__class__ is syntax.Star)
        return edited(text, [(star.position - 1, star.end, _listed(columns)) for star in stars])

    def _narrowed(self, text: str) -> str:
        """With each table cut down to the columns that the view reads."""
        tokens, edits = tokenize(text)[0], []
        places = {token.position: place for place, token in enumerate(tokens)}
        for node in nodes_in(_query(text)):
            if isinstance(node, syntax.TableReference) and node.name.name in self._read:
                name = node.name
                start, last = name.position - 1, places[name.position] + 2 * bool(name.schema)
                columns, stop = _listed(self._read[name.name]), tokens[last].end
                alias = "" if node.alias else f" {quote_identifier(name.name)}"
                edits.append((start, stop, f"(SELECT {columns} FROM {text[start:stop]}){alias}"))
        return edited(text, edits)

    def _aliased(self, text: str) -> str:
        edits = []
        for (item, end), name in zip(_items(text), self._names, strict=False):
            if item.alias is not None and item.alias != name:
                edits.append((end.position - 1, end.end, quote_identifier(name)))
            elif item.alias is None and column_name(item.expression) != name:
                edits.append((end.end, end.end, f" AS {quote_identifier(name)}"))
        return edited(text, edits)

    def _wrapped(self, text: str) -> str:
        names = _listed(self._names)
        return f"SELECT {names} FROM ({text}) {quote_identifier(self._view.name)}({names})"


def current_text(viewer: Viewer, view: Table | View, stored: StoredForm) -> str:
    texts = viewer.model.view_texts
    if view.id not in texts:
        texts[view.id] = _Mending(viewer, view, stored).text()
    return texts[view.id]
