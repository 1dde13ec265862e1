"""A view's query: as it was written, with schemas added where the reader's path needs them."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec import Struct

from splicepy.catalog.objects import EnumType, Routine, SchemaObject, Table, View
from splicepy.introspection.model import is_system
from splicepy.introspection.viewer import Viewer
from splicepy.sql.parser import parse
from splicepy.sql.syntax import queries as syntax
from splicepy.sql.tokens import tokenize


def _nodes(node: object) -> Iterator[object]:
    pending = [node]
    while pending:
        yield (node := pending.pop())
        if isinstance(node, Struct):
            pending += (getattr(node, name) for name in node.__struct_fields__)
        elif isinstance(node, tuple):
            pending += node


def _is_hidden(viewer: Viewer, item: SchemaObject) -> bool:
    if isinstance(item, Routine):
        return not viewer.sees_routine(item)
    if isinstance(item, EnumType):
        return not viewer.sees_type(viewer.model.types[item.id])
    return isinstance(item, Table | View) and not viewer.sees_relation(item.schema_id, item.name)


def view_text(viewer: Viewer, oid: int) -> str | None:
    view = viewer.catalog.objects.get(oid)
    if not isinstance(view, Table | View) or view.query is None or is_system(view):
        return None
    text = view.query.text
    used = (viewer.catalog.objects[each] for each in {each for each, _ in view.query.uses})
    if hidden := [item for item in used if _is_hidden(viewer, item)]:
        text = _with_schemas(viewer, text, hidden)
    return f" {text.strip()};"


def _with_schemas(viewer: Viewer, text: str, hidden: list[SchemaObject]) -> str:
    nodes = list(_nodes(parse(text)))
    common = {node.alias.name for node in nodes if isinstance(node, syntax.CommonTable)}
    tokens = {token.position: token for token in tokenize(text)[0]}
    edits = {}
    for node in nodes:
        kinds: tuple[type, ...]
        match node:
            case syntax.TableReference(syntax.Name(name, None, position)) if name not in common:
                kinds = Table, View
            case syntax.TypeName(name=name, schema=None, position=position):
                kinds = EnumType, Table, View
            case syntax.FunctionCall(name=name, schema=None, position=position):
                kinds = (Routine,)
            case _:
                continue
        for item in hidden:
            if isinstance(item, kinds) and item.name == name and position in tokens:
                edits[position] = viewer.qualified(getattr(item, "schema_id", 0), name)
    for position, words in sorted(edits.items(), reverse=True):
        text = text[: position - 1] + words + text[tokens[position].end :]
    return text
