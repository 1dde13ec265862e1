"""The input and output functions of regclass and its kin."""

from __future__ import annotations

import re
from collections.abc import Callable

from splicepy.access.authority import existing_role
from splicepy.catalog.catalog import TEMPORARY_SCHEMA
from splicepy.errors import SqlState
from splicepy.introspection import oids
from splicepy.introspection.model import relation_oid
from splicepy.introspection.viewer import Viewer
from splicepy.sql.identifiers import parse_name, quote_identifier
from splicepy.sql.parser import parse_type
from splicepy.sql.reader import StatementReader
from splicepy.sql.syntax.queries import TypeName
from splicepy.sql.syntax.routines import Signature
from splicepy.sql.utility.signatures import SIGNATURE
from splicepy.values.identifiers import read_oid
from splicepy.values.types import lookup_type


def _schemas(viewer: Viewer, schema: str | None) -> list[int]:
    if schema is None:
        return viewer.searched
    if schema == TEMPORARY_SCHEMA and viewer.temporary_schema:
        return [viewer.temporary_schema]
    found = viewer.catalog.schema(schema)
    if found.process is None:
        viewer.user.require(found, "usage")
    return [found.id]


def _simple_name(text: str) -> str:
    name = parse_name(text)
    if name.schema is not None:
        raise SqlState.INVALID_NAME.error("invalid name syntax")
    return name.name


def find_relation(viewer: Viewer, text: str) -> int:
    name = parse_name(text)
    for schema_id in _schemas(viewer, name.schema):
        if relation := viewer.catalog.relations(schema_id).get(name.name):
            return relation_oid(relation)
    shown = f"{name.schema}.{name.name}" if name.schema else name.name
    raise SqlState.UNDEFINED_TABLE.error(f'relation "{shown}" does not exist')


def _type(viewer: Viewer, node: TypeName) -> int:
    for schema_id in _schemas(viewer, node.schema):
        if entry := viewer.type_in(schema_id, node.name):
            if entry.built_in and node.modifiers and not node.fields:
                lookup_type(node.name, node.modifiers)  # Which checks them.
            if oid := entry.array if node.array and not entry.is_array else entry.oid:
                return oid
    shown = f"{node.schema}.{node.name}" if node.schema else node.name
    raise SqlState.UNDEFINED_OBJECT.error(f'type "{shown}{"[]" * node.array}" does not exist')


def _no_function(text: str) -> Exception:
    return SqlState.UNDEFINED_FUNCTION.error(f'function "{text}" does not exist')


def _routine_by_name(viewer: Viewer, text: str) -> int:
    name = parse_name(text)
    found = list(viewer.routines_in(_schemas(viewer, name.schema), name.name))
    if len(found) > 1:
        raise SqlState.AMBIGUOUS_FUNCTION.error(f'more than one function named "{text}"')
    if not found:
        raise _no_function(text)
    return found[0].id


def _routine_by_signature(viewer: Viewer, text: str) -> int:
    reader = StatementReader(text)
    signature = SIGNATURE.read(reader)
    assert isinstance(signature, Signature)
    if signature.arguments is None or reader.token.kind != "end":
        raise SqlState.INVALID_TEXT_REPRESENTATION.error("expected a function's name and types")
    types, name = tuple(_type(viewer, each) for each in signature.arguments), signature.name
    for routine in viewer.routines_in(_schemas(viewer, name.schema), name.name):
        if viewer.model.input_oids(routine) == types:
            return routine.id
    raise _no_function(text)


def _routine_name(viewer: Viewer, oid: int) -> str | None:
    routine = viewer.model.routine(oid)
    if routine is None:
        return None
    is_only = [each.id for each in viewer.visible_routines(routine.name)] == [oid]
    return viewer.qualified(routine.schema_id, routine.name, is_only)


def _signature(viewer: Viewer, oid: int) -> str | None:
    routine = viewer.model.routine(oid)
    if routine is None:
        return None
    types = (viewer.type_name(each) or "" for each in viewer.model.input_oids(routine))
    return f"{viewer.routine_name(routine)}({','.join(types)})"


def _schema_name(viewer: Viewer, oid: int) -> str | None:
    schema = viewer.catalog.objects.get(oid)
    is_schema = schema is not None and viewer.catalog.schemas.get(schema.name) is schema
    return quote_identifier(schema.name) if schema and is_schema else None


def _role_name(viewer: Viewer, oid: int) -> str | None:
    role = viewer.model.roles.get(oid)
    return quote_identifier(role.name) if role else None


def _collation(viewer: Viewer, text: str) -> int:
    name = parse_name(text)
    if name.schema not in (None, "pg_catalog") or name.name not in oids.COLLATIONS:
        raise SqlState.UNDEFINED_OBJECT.error(f'collation "{name.name}" does not exist')
    return oids.COLLATIONS[name.name]


def _collation_name(viewer: Viewer, oid: int) -> str | None:
    names = (name for name, each in oids.COLLATIONS.items() if each == oid)
    return next(map(quote_identifier, names), None)


FINDERS: dict[str, Callable[[Viewer, str], int]] = {
    "regclass": find_relation,
    "regcollation": _collation,
    "regnamespace": lambda viewer, text: viewer.catalog.schema(_simple_name(text)).id,
    "regproc": _routine_by_name,
    "regprocedure": _routine_by_signature,
    "regrole": lambda viewer, text: existing_role(viewer.host.catalog, _simple_name(text)).id,
    "regtype": lambda viewer, text: _type(viewer, parse_type(text)),
}
_NAMERS: dict[str, Callable[[Viewer, int], str | None]] = {
    "regclass": Viewer.relation_name,
    "regcollation": _collation_name,
    "regnamespace": _schema_name,
    "regproc": _routine_name,
    "regprocedure": _signature,
    "regrole": _role_name,
    "regtype": Viewer.type_name,
}


def read_reference(viewer: Viewer, type_name: str, text: str) -> int:
    if text == "-":
        return 0
    return read_oid(text) if re.fullmatch("[0-9]+", text) else FINDERS[type_name](viewer, text)


def write_reference(viewer: Viewer, type_name: str, oid: int) -> str:
    return (_NAMERS[type_name](viewer, oid) or str(oid)) if oid else "-"
