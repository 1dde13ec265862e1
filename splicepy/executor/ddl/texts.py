"""Keeping the texts of stored expressions and queries true after a rename.

Stored forms go by id, so only the text beside them can go stale. The binder finds the words to
change: the text is bound in the new catalog, and each name that fails to resolve is respelled.
An outcome counts only if it binds just as the old text did in the old catalog.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import (
    Routine,
    SchemaObject,
    StoredForm,
    Table,
    View,
    forms_of,
    kind_of,
)
from splicepy.errors import Error, SqlState
from splicepy.executor.ddl.context import SchemaChange
from splicepy.executor.ddl.forms import (
    EXPRESSION_OFFSET,
    binding_for,
    parse_expression,
    store_expression,
    store_query,
)
from splicepy.planner.binder.statements import bind_in_table, bind_statement
from splicepy.sql.identifiers import parse_name, quote_identifier
from splicepy.sql.parser import parse
from splicepy.sql.syntax.queries import Query
from splicepy.sql.tokens import Token, tokenize

_SEQUENCE_FUNCTIONS = ("nextval", "currval", "setval")
_Edit = tuple[int, int, str]  # The slice of a text to replace, and what to put there.


class Renaming(Struct, frozen=True):
    kind: Literal["column", "label", "schema", "relation", "sequence", "type", "routine"]
    old: str
    new: str
    schema: str | None = None  # The one that the object has moved to.
    relation: Table | View | None = None  # A column's, as it was before.


def respell_texts(
    change: SchemaChange, before: Catalog, object_ids: Collection[int], renaming: Renaming
) -> None:
    """Bring up to date every text that uses these objects, which were as in `before`."""
    users = {item.id for used in object_ids for item in before.dependents(used)}
    for item_id in sorted(users.union(object_ids)):
        item = change.catalog.objects[item_id]
        texts = {}
        for form in forms_of(item):
            if any(used in object_ids for used, _ in form.uses):
                text = _Respelling(change, before, item, form, renaming).text()
                if text != form.text:
                    texts[id(form)] = text
        respelled = _with_texts(item, texts) if texts else item
        if isinstance(item, Routine) and any(used in object_ids for used, _ in item.uses):
            respelled = replace(respelled, body=_respelled_body(change, before, item, renaming))
        if respelled != item:
            change.editor.save(respelled)


def _respelled_body(
    change: SchemaChange, before: Catalog, routine: Routine, renaming: Renaming
) -> str:
    """An unquoted SQL body is run from its text, which must go on naming the same objects."""
    change.publish()
    form = StoredForm(None, routine.body, routine.uses)
    for body in _Respelling(change, before, routine, form, renaming).guesses():
        with suppress(Error):
            uses = change.host.routines.check_body(replace(routine, body=body))
            if uses == set(routine.uses):
                return body
    raise SqlState.FEATURE_NOT_SUPPORTED.error(
        f'cannot follow this change in the body of {kind_of(routine)} "{routine.name}"',
        hint="Drop it, and create it again afterwards.",
    )


def _with_texts(part: Any, texts: dict[int, str]) -> Any:
    if isinstance(part, StoredForm):
        return replace(part, text=texts.get(id(part), part.text))
    if isinstance(part, Struct):
        fields = part.__struct_fields__
        return replace(part, **{name: _with_texts(getattr(part, name), texts) for name in fields})
    return tuple(_with_texts(each, texts) for each in part) if isinstance(part, tuple) else part


def _shape(form: Any) -> Any:
    """A form without its words, which include the names that a rename changes."""
    if isinstance(form, dict):
        return _shape(list(form.values()))
    if isinstance(form, list | tuple):
        return [_shape(part) for part in form if not isinstance(part, str)]
    return form


def _is_name(token: Token, name: str) -> bool:
    return token.kind in ("word", "quoted") and token.value == name


def _edited(text: str, edits: list[_Edit]) -> str:
    for start, stop, words in sorted(edits, reverse=True):
        text = text[:start] + words + text[stop:]
    return text


class _Respelling:
    def __init__(
        self,
        change: SchemaChange,
        before: Catalog,
        item: SchemaObject,
        form: StoredForm,
        renaming: Renaming,
    ) -> None:
        self._host, self._before, self._after = change.host, before, change.catalog
        self._item_id, self._form, self._renaming = item.id, form, renaming
        self._is_query = isinstance(item, Table | View) and form is item.query

    def text(self) -> str:
        text = self._each(self._form.text, self._in_sequence_name)
        try:
            wanted = self._bound(self._form.text, self._before)
        except Error:  # Such as a trigger's WHEN, which has ranges of its own.
            return self._each(text, self._in_name)
        for attempt in self._attempts(text):
            try:
                if self._bound(attempt, self._after) == wanted:
                    return attempt
            except Error:
                continue
        return self._each(text, self._in_name)

    def guesses(self) -> Iterator[str]:
        text = self._each(self._form.text, self._in_sequence_name)
        yield text
        yield self._each(text, self._in_name)
        yield self._each(text, self._qualified)

    def _qualified(self, tokens: list[Token], place: int) -> _Edit | None:
        token, schema = tokens[place], self._renaming.schema
        is_bare = not (self._is_dot(tokens, place - 1) or self._is_dot(tokens, place + 1))
        if schema is None or not is_bare or not _is_name(token, self._renaming.old):
            return self._in_name(tokens, place)
        return token.position - 1, token.position - 1, f"{quote_identifier(schema)}."

    def _attempts(self, text: str) -> Iterator[str]:
        yield self._where_it_fails(text)
        yield self._each(text, self._in_name)
        if self._is_query and self._renaming.relation:
            # USING, or a name that has become ambiguous: the query goes on using the old names.
            yield self._each(text, self._column_aliases)

    def _bound(self, text: str, catalog: Catalog) -> Any:
        binding, item = binding_for(self._form, self._host, catalog), catalog.objects[self._item_id]
        if self._is_query:
            query = parse(text)
            assert isinstance(query, Query)
            stored = store_query(bind_statement(query, binding), text, binding)
        else:
            table = item if isinstance(item, Table) else None
            value = bind_in_table(parse_expression(text), table, "definitions", binding)
            stored = store_expression(value, text, binding)
        return _shape(stored.form), stored.uses

    def _where_it_fails(self, text: str) -> str:
        for _ in tokenize(text)[0]:
            try:
                self._bound(text, self._after)
                break
            except Error as error:
                position = (error.position or 0) - (0 if self._is_query else EXPRESSION_OFFSET)
            tokens, _ = tokenize(text)
            place = next((n for n, t in enumerate(tokens) if t.position == position), None)
            if place is None:
                break
            while not (edit := self._in_name(tokens, place)) and self._is_dot(tokens, place + 1):
                place += 2
            if edit is None:
                break
            text = _edited(text, [edit])
        return text

    @staticmethod
    def _is_dot(tokens: list[Token], place: int) -> bool:
        return 0 <= place < len(tokens) and tokens[place].key == "."

    @staticmethod
    def _each(text: str, find: Callable[[list[Token], int], _Edit | None]) -> str:
        tokens, _ = tokenize(text)
        return _edited(text, [edit for n in range(len(tokens) - 1) if (edit := find(tokens, n))])

    def _in_name(self, tokens: list[Token], place: int) -> _Edit | None:
        """The edit for this token, if it could be the old name."""
        token, renaming = tokens[place], self._renaming
        if renaming.kind == "label":
            return self._in_label(token)
        if not _is_name(token, renaming.old):
            return None
        previous, following = tokens[place - 1].key, tokens[place + 1].key
        fits = {
            "column": following not in ("(", ".") and previous not in ("::", "as"),
            "routine": following == "(",
            "schema": following == ".",
        }
        if not fits.get(renaming.kind, True):
            return None
        start, words = token.position - 1, quote_identifier(renaming.new)
        if renaming.schema is not None and previous == ".":
            start = tokens[place - 2].position - 1
            words = f"{quote_identifier(renaming.schema)}.{words}"
        if renaming.kind == "column" and self._is_query and self._names_a_result(tokens, place):
            words += f" AS {quote_identifier(renaming.old)}"
        return start, token.end, words

    def _names_a_result(self, tokens: list[Token], place: int) -> bool:
        """Whether the token ends an item of a select list that is just a column."""
        if tokens[place + 1].key not in (",", "from"):
            return False
        while self._is_dot(tokens, place - 1):
            place -= 2
        if tokens[place - 1].key not in (",", "select", "distinct", "all"):
            return False
        depth = 0
        for token in reversed(tokens[:place]):
            depth += (token.key in (")", "]")) - (token.key in ("(", "["))
            if depth < 0 or (depth == 0 and token.key in ("from", "by", "select")):
                return token.key == "select"
        return False

    def _in_label(self, token: Token) -> _Edit | None:
        if token.kind != "string":
            return None
        old, new = self._renaming.old, self._renaming.new
        element = rf'(?<=[{{,])\s*(?:{re.escape(old)}|"{re.escape(old)}")\s*(?=[,}}])'
        quoted = new if new.isalnum() else '"' + re.sub(r'["\\]', r"\\\g<0>", new) + '"'
        value = new if token.value == old else re.sub(element, lambda _: quoted, token.value)
        return None if value == token.value else _string_edit(token, value)

    def _in_sequence_name(self, tokens: list[Token], place: int) -> _Edit | None:
        token, renaming = tokens[place], self._renaming
        is_drawn_from = place >= 2 and tokens[place - 2].key in _SEQUENCE_FUNCTIONS
        is_cast = [each.key for each in tokens[place + 1 : place + 3]] == ["::", "regclass"]
        if token.kind != "string" or not (is_drawn_from or is_cast):
            return None
        try:
            name = parse_name(token.value)
        except Error:
            return None  # It is the start of a name that is computed.
        if renaming.kind == "schema" and name.schema == renaming.old:
            parts = [renaming.new, name.name]
        elif renaming.kind in ("sequence", "relation") and name.name == renaming.old:
            schema = renaming.schema or name.schema
            parts = [schema, renaming.new] if schema else [renaming.new]
        else:
            return None
        return _string_edit(token, ".".join(map(quote_identifier, parts)))

    def _column_aliases(self, tokens: list[Token], place: int) -> _Edit | None:
        relation = self._renaming.relation
        assert relation is not None
        if not _is_name(tokens[place], relation.name) or self._is_dot(tokens, place + 1):
            return None
        if tokens[place - 1].key not in ("from", "join", ",", ".", "("):
            return None
        names = [column.name for column in relation.columns]
        listed = ", ".join(map(quote_identifier, names[: names.index(self._renaming.old) + 1]))
        alias = tokens[place + 1 + (tokens[place + 1].key == "as")]
        if alias.kind == "quoted" or (
            alias.kind == "word" and quote_identifier(alias.value) == alias.value
        ):
            return alias.end, alias.end, f"({listed})"
        end = tokens[place].end
        return end, end, f" {quote_identifier(relation.name)}({listed})"


def _string_edit(token: Token, value: str) -> _Edit:
    return token.position - 1, token.end, "'" + value.replace("'", "''") + "'"
