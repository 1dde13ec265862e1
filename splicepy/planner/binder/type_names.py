"""What the name of a type means: a built-in type, an enum, or a table's row type."""

from __future__ import annotations

from msgspec.structs import replace

from splicepy.catalog.objects import WHOLE_OBJECT, EnumType, Table, View
from splicepy.errors import SqlState
from splicepy.planner.binder.context import Binding
from splicepy.planner.binder.operators import located
from splicepy.planner.system_views import STANDARD_DOMAINS
from splicepy.sql.syntax.queries import TypeName
from splicepy.values.types import (
    SqlType,
    array_of,
    interval_with_fields,
    is_built_in_name,
    lookup_type,
    record_of,
)


def resolve_type(binding: Binding, node: TypeName) -> SqlType:
    with located(node.position):
        element = _element(binding, node)
        return array_of(element) if node.array else element


def row_type(relation: Table | View) -> SqlType:
    fields = ((column.name, column.type) for column in relation.columns)
    return replace(record_of(fields), name=relation.name)


def _element(binding: Binding, node: TypeName) -> SqlType:
    if node.fields:
        return interval_with_fields(node.fields, *node.modifiers)
    if node.schema is None and is_built_in_name(node.name):
        return lookup_type(node.name, node.modifiers)
    if node.schema == "information_schema" and node.name in STANDARD_DOMAINS:
        return lookup_type(STANDARD_DOMAINS[node.name])
    catalog = binding.catalog
    for schema in catalog.searched_schemas(node.schema, binding.session.search_path):
        found = catalog.type_in(schema.id, node.name) or catalog.relations(schema.id).get(node.name)
        if not isinstance(found, EnumType | Table | View):
            continue
        if node.modifiers:
            message = f'type modifier is not allowed for type "{node.name}"'
            raise SqlState.SYNTAX_ERROR.error(message)
        binding.uses.add((found.id, WHOLE_OBJECT))
        return row_type(found) if isinstance(found, Table | View) else found.type
    if node.schema is None:
        return lookup_type(node.name)  # Which knows the types that only PostgreSQL has.
    catalog.schema(node.schema)
    raise SqlState.UNDEFINED_OBJECT.error(f'type "{node.schema}.{node.name}" does not exist')
