"""The types that routines declare for their arguments, results and variables."""

from __future__ import annotations

from splicepy.catalog.objects import Table, View
from splicepy.errors import SqlState, unsupported
from splicepy.planner.binder.context import Binding
from splicepy.planner.binder.type_names import resolve_type, row_type
from splicepy.sql.syntax.queries import Name, TypeName
from splicepy.sql.syntax.routines import TypeOf
from splicepy.values.overloads import POLYMORPHIC_TYPES
from splicepy.values.types import BUILT_IN_TYPES, RECORD, TRIGGER, VOID, SqlType

_PSEUDO_TYPES = {each.name: each for each in (*POLYMORPHIC_TYPES, RECORD, TRIGGER, VOID)}
_BUILT_IN_NAMES = frozenset(each.name for each in BUILT_IN_TYPES)


def declared_type(binding: Binding, node: TypeName | TypeOf) -> tuple[SqlType, int | None]:
    """The type, and the id of the table or view if it is the type of its rows."""
    if isinstance(node, TypeOf):
        return _type_of(binding, node)
    if node.schema is None and node.name in _PSEUDO_TYPES and not node.array:
        return _PSEUDO_TYPES[node.name], None
    if node.name == "event_trigger":
        raise unsupported("an event trigger", node.position)
    if not node.array and (node.schema is not None or node.name not in _BUILT_IN_NAMES):
        relation = binding.catalog.find(node.schema, node.name, binding.session.search_path)
        if isinstance(relation, Table | View):
            return row_type(relation), relation.id
    return resolve_type(binding, node), None


def _type_of(binding: Binding, node: TypeOf) -> tuple[SqlType, int | None]:
    path = node.path if node.row else node.path[:-1]
    if not 1 <= len(path) <= 2:
        message = f'invalid type name "{".".join(node.path)}%{"ROW" * node.row}TYPE"'
        raise SqlState.SYNTAX_ERROR.error(message, position=node.position)
    relation = binding.resolve(Name(path[-1], path[0] if len(path) > 1 else None, node.position))
    if not isinstance(relation, Table | View):
        raise SqlState.WRONG_OBJECT_TYPE.error(f'relation "{path[-1]}" has no composite type')
    if node.row:
        return row_type(relation), relation.id
    for column in relation.columns:
        if column.name == node.path[-1]:
            return column.type, None
    message = f'column "{node.path[-1]}" of relation "{relation.name}" does not exist'
    raise SqlState.UNDEFINED_COLUMN.error(message, position=node.position)
