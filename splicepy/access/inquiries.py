"""The answers of has_table_privilege and its like, and of pg_has_role."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from splicepy.access.authority import (
    COLUMN_PRIVILEGES,
    PRIVILEGES,
    Authority,
    Guarded,
    authority_of,
    existing_role,
)
from splicepy.access.context import named_database
from splicepy.catalog import objects
from splicepy.catalog.roles import PUBLIC
from splicepy.errors import SqlState, unsupported
from splicepy.planner import user_routines
from splicepy.planner.binder.context import Binding
from splicepy.planner.binder.type_names import resolve_type
from splicepy.sql.identifiers import parse_name
from splicepy.sql.parser import parse_type
from splicepy.sql.reader import StatementReader
from splicepy.sql.syntax.routines import Signature
from splicepy.sql.utility.signatures import SIGNATURE
from splicepy.values import registry

if TYPE_CHECKING:
    from splicepy.access.gate import Gate


def has_privilege(gate: Gate, function: str, name: str | None, *arguments: str) -> bool:
    """`name` is the role's, or None for the current user. Any one of the privileges will do."""
    catalog, (*subject, privileges) = gate.host.catalog, arguments
    if name is None:
        role = gate.authority()
    elif name == "public" and function != "pg_has_role":
        role = authority_of(catalog, PUBLIC)
    else:
        role = authority_of(catalog, existing_role(catalog, name).id)
    if function == "pg_has_role":
        return _has_role(role, existing_role(catalog, subject[0]).id, privileges)
    kind = function.removeprefix("has_").removesuffix("_privilege")
    item = _find(gate, kind, subject[0])
    asked = list(_read(privileges, PRIVILEGES.get(kind, COLUMN_PRIVILEGES)))
    if item is None:  # Built in: anyone may use it, and it is the superusers' to grant.
        return role.is_superuser or not all(option for _, option in asked)
    if kind == "any_column" and isinstance(item, objects.Table | objects.View):
        return any(role.has_any_column(item, privilege, option) for privilege, option in asked)
    column = _column_id(item, subject[1]) if kind == "column" else 0
    return any(role.has(item, privilege, column, option) for privilege, option in asked)


def _has_role(role: Authority, other: int, privileges: str) -> bool:
    asked = list(_read(privileges.lower().replace("admin", "grant"), ("usage", "member")))
    tests = {"usage": role.inherits, "member": role.is_member}
    return any((role.administers if option else tests[each])(other) for each, option in asked)


def _read(text: str, known: Sequence[str]) -> Iterator[tuple[str, bool]]:
    """Each privilege of a list, and whether the option to grant it is meant."""
    for part in text.split(","):
        words = part.strip().lower()
        name = words.removesuffix(" with grant option")
        privilege = "temporary" if name == "temp" else name
        if privilege not in known:
            message = f'unrecognized privilege type: "{part.strip()}"'
            raise SqlState.INVALID_PARAMETER_VALUE.error(message)
        yield privilege, name != words


def _find(gate: Gate, kind: str, text: str) -> Guarded | None:
    catalog = gate.host.catalog
    if kind == "database":
        return named_database(catalog, text)
    if kind == "schema":
        return None if text in ("pg_catalog", "splicepy") else catalog.schema(text)
    if kind == "function":
        return _routine(gate, text)
    if kind == "type":
        found = resolve_type(Binding(catalog, gate.host), parse_type(text))
        return catalog.objects.get((found.element or found).oid)
    name = parse_name(text)
    if name.schema is not None:
        gate.authority().require_schema(catalog.schema(name.schema).id)
    relation = catalog.resolve(name.schema, name.name, gate.host.search_path)
    if kind == "sequence" and not isinstance(relation, objects.Sequence):
        raise SqlState.WRONG_OBJECT_TYPE.error(f'"{name.name}" is not a sequence')
    if isinstance(relation, objects.TableIndex):
        raise unsupported("asking about the privileges on an index")
    return relation


def _routine(gate: Gate, text: str) -> objects.Routine | None:
    reader, catalog = StatementReader(text), gate.host.catalog
    signature = SIGNATURE.read(reader)
    assert isinstance(signature, Signature)
    if reader.token.kind != "end":
        raise reader.syntax_error()
    if signature.arguments is None:
        raise SqlState.INVALID_TEXT_REPRESENTATION.error("expected a left parenthesis")
    name, binding = signature.name, Binding(catalog, gate.host)
    types = [resolve_type(binding, each).oid for each in signature.arguments]
    for routine in user_routines.visible(catalog, gate.host.search_path, name.schema, name.name):
        if [each.oid for each in routine.input_types] == types:
            return routine
    built_in = registry.complete().overloads.get(name.name, ())
    if not any([a.oid for a in getattr(each, "arguments", ())] == types for each in built_in):
        raise SqlState.UNDEFINED_FUNCTION.error(f'function "{text}" does not exist')
    return None


def _column_id(item: Guarded, name: str) -> int:
    for column in item.columns if isinstance(item, objects.Table | objects.View) else ():
        if column.name == name:
            return column.id
    message = f'column "{name}" of relation "{item.name}" does not exist'
    raise SqlState.UNDEFINED_COLUMN.error(message)
