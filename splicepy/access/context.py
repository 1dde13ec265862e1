"""What the commands about roles and privileges share: the user, and what names stand for."""

from __future__ import annotations

from typing import TYPE_CHECKING

from splicepy.access.authority import (
    Authority,
    Guarded,
    all_roles,
    database_of,
    existing_role,
    role_name,
)
from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import EnumType, Routine, TableIndex, kind_of
from splicepy.catalog.roles import PUBLIC, Database, Role
from splicepy.errors import SqlState
from splicepy.executor.ddl.context import SchemaChange
from splicepy.sql.syntax.definitions import ArgumentTypes
from splicepy.sql.syntax.queries import Name

if TYPE_CHECKING:
    from splicepy.access.gate import Gate

ROUTINE_KINDS = ("function", "procedure", "routine")


class Command:
    def __init__(self, gate: Gate, change: SchemaChange) -> None:
        self.gate, self.change, self.notice = gate, change, gate.host.notice
        self.save = change.editor.save

    @property
    def catalog(self) -> Catalog:
        return self.change.catalog

    @property
    def user(self) -> Authority:
        return self.gate.authority(self.catalog)

    def spelled(self, name: str) -> str:
        """The name of a role that may be written as CURRENT_USER or the like."""
        identity = self.gate.identity
        if name in ("current_user", "current_role"):
            return role_name(self.catalog, identity.user)
        return role_name(self.catalog, identity.session) if name == "session_user" else name

    def role(self, name: str) -> Role:
        return existing_role(self.catalog, self.spelled(name))

    def current(self, role: Role) -> Role:
        return all_roles(self.catalog)[role.id]

    def grantee(self, name: str) -> int:
        return PUBLIC if name == "public" else self.role(name).id

    def everything(self) -> list[Guarded]:
        objects = [item for _, item in sorted(self.catalog.objects.items())]
        return [database_of(self.catalog), *objects]

    def find(self, kind: str, name: Name, arguments: ArgumentTypes = None) -> Guarded | TableIndex:
        """The object of this kind that a name means. Any relation counts as a table."""
        if kind == "schema":
            return self.catalog.schema(name.name)
        if kind == "database":
            return named_database(self.catalog, name.name)
        if name.schema in self.catalog.schemas:
            self.user.require_schema(self.catalog.schemas[name.schema].id)
        if kind in ROUTINE_KINDS:
            return self._routine(kind, name, arguments)
        if kind == "type":
            return self._type(name)
        relation = self.change.binding().resolve(name)
        if kind not in ("table", kind_of(relation)):
            article = "an" if kind == "index" else "a"
            raise SqlState.WRONG_OBJECT_TYPE.error(f'"{name.name}" is not {article} {kind}')
        return relation

    def _routine(self, kind: str, name: Name, arguments: ArgumentTypes) -> Routine:
        from splicepy.executor.ddl.routines import find_routine

        routine = find_routine(self.change, kind, name, arguments, False)
        assert routine is not None
        return routine

    def _type(self, name: Name) -> EnumType:
        found = self.catalog.find_type(name.schema, name.name, self.gate.host.search_path)
        if found is None:
            raise SqlState.UNDEFINED_OBJECT.error(f'type "{name.name}" does not exist')
        return found


def named_database(catalog: Catalog, name: str) -> Database:
    database = database_of(catalog)
    if name != database.name:
        raise SqlState.INVALID_CATALOG_NAME.error(f'database "{name}" does not exist')
    return database
