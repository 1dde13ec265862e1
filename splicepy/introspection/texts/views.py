"""A view's query: as it was written, with schemas added where the reader's path needs them."""

from __future__ import annotations

from splicepy.catalog.objects import EnumType, Routine, Schema, SchemaObject, Sequence, Table, View
from splicepy.introspection.model import is_system
from splicepy.introspection.texts.expressions import quote_literal
from splicepy.introspection.texts.queries import current_text, edited, nodes_in
from splicepy.introspection.viewer import Viewer
from splicepy.sql.identifiers import parse_name
from splicepy.sql.parser import parse
from splicepy.sql.syntax import queries as syntax
from splicepy.sql.tokens import tokenize


def _is_hidden(viewer: Viewer, item: SchemaObject) -> bool:
    if isinstance(item, Routine):
        return not viewer.sees_routine(item)
    if isinstance(item, EnumType):
        return not viewer.sees_type(viewer.model.types[item.id])
    return not isinstance(item, Schema) and not viewer.sees_relation(item.schema_id, item.name)


def view_text(viewer: Viewer, oid: int) -> str | None:
    view = viewer.catalog.objects.get(oid)
    if not isinstance(view, Table | View) or view.query is None or is_system(view):
        return None
    text = current_text(viewer, view, view.query)
    used = (viewer.catalog.objects[each] for each in {each for each, _ in view.query.uses})
    if hidden := [item for item in used if _is_hidden(viewer, item)]:
        text = _with_schemas(viewer, text, hidden)
    return f" {text.strip()};"


def _with_schemas(viewer: Viewer, text: str, hidden: list[SchemaObject]) -> str:
    nodes = list(nodes_in(parse(text)))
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
            case syntax.Cast(
                syntax.Constant("string", name, position), syntax.TypeName("regclass")
            ) | syntax.FunctionCall(
                "nextval" | "currval" | "setval", (syntax.Constant("string", name, position), *_)
            ):
                name, kinds = parse_name(name).name, (Sequence, Table, View)
            case syntax.FunctionCall(name=name, schema=None, position=position):
                kinds = (Routine,)
            case _:
                continue
        for item in hidden:
            if isinstance(item, kinds) and item.name == name and position in tokens:
                words = viewer.qualified(getattr(item, "schema_id", 0), name)
                is_string = tokens[position].kind == "string"
                edits[position] = quote_literal(words) if is_string else words
    return edited(text, [(at - 1, tokens[at].end, words) for at, words in edits.items()])
