"""Finding the object that an ALTER or a COMMENT names."""

from __future__ import annotations

from splicepy.catalog.objects import EnumType, SchemaObject, Table, TableIndex, View, kind_of
from splicepy.errors import SqlState, unsupported
from splicepy.executor.ddl.context import SchemaChange
from splicepy.executor.ddl.routines import find_routine
from splicepy.sql.syntax import definitions as syntax
from splicepy.sql.syntax.queries import Name
from splicepy.values.types import is_built_in_name

BUILT_IN_EXTENSION = "plpgsql"


def find_subject(
    change: SchemaChange,
    kind: str,
    name: Name,
    arguments: syntax.ArgumentTypes = None,
    if_exists: bool = False,
) -> SchemaObject | TableIndex | None:
    """The kind "relation" takes a relation of any kind."""
    match kind:
        case "schema":
            return change.lasting_schema(name.name)
        case "type":
            return find_enum(change, name)
        case "function" | "procedure" | "routine":
            return find_routine(change, kind, name, arguments, if_exists)
        case "extension":
            if name.name == BUILT_IN_EXTENSION:
                raise unsupported(f"changing the extension {BUILT_IN_EXTENSION}")
            if extension := change.catalog.extension(name.name):
                return extension
            raise SqlState.UNDEFINED_OBJECT.error(f'extension "{name.name}" does not exist')
    if change.skips(name, if_exists):
        return None
    return change.resolve(name) if kind == "relation" else change.resolve(name, kind)


def find_enum(change: SchemaChange, name: Name) -> EnumType:
    change.check_schema(name)
    if name.schema is None and is_built_in_name(name.name):
        raise SqlState.WRONG_OBJECT_TYPE.error(f"{name.name} is not an enum")
    if found := change.catalog.find_type(name.schema, name.name, change.host.search_path):
        return found
    if isinstance(relation := change.find(name), Table | View):
        message = f"{name.name} is not an enum, but the row type of a {kind_of(relation)}"
        raise SqlState.WRONG_OBJECT_TYPE.error(message)
    raise SqlState.UNDEFINED_OBJECT.error(f'type "{name.name}" does not exist')
