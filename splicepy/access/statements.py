"""What each command takes. One that is not listed here is for superusers only.

A name that means nothing passes, so that the command itself reports it. Queries inside a
command are checked when they are planned, and what it saves is checked by `admission`.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec.structs import replace

from splicepy.access.admission import other_owner
from splicepy.access.authority import (
    Authority,
    Guarded,
    authority_of,
    database_of,
    owner_of,
    refusal,
)
from splicepy.access.context import ROUTINE_KINDS, Command
from splicepy.catalog.catalog import TEMPORARY_SCHEMA, Catalog
from splicepy.catalog.locations import names_database
from splicepy.catalog.objects import Routine, Schema, Sequence, Table, TableIndex, View
from splicepy.catalog.roles import Database
from splicepy.errors import Error
from splicepy.executor.ddl.subjects import BUILT_IN_EXTENSION
from splicepy.sql.syntax import aggregates, changes, commands, external, routines
from splicepy.sql.syntax import definitions as ddl
from splicepy.sql.syntax.queries import Name
from splicepy.sql.syntax.roles import RoleStatement

if TYPE_CHECKING:
    from splicepy.access.gate import Gate

T = TypeVar("T")

# These touch only the session, or reach data only by plans, loads and calls, which have checks.
_CHECKED_ELSEWHERE = (
    commands.Plannable
    | commands.Explain
    | changes.CopyFrom
    | changes.CopyTo
    | routines.Call
    | routines.Do
    | commands.SetConstraints
    | commands.Prepare
    | commands.Execute
    | commands.Deallocate
    | commands.DeclareCursor
    | commands.Fetch
    | commands.CloseCursor
    | commands.Discard
    | commands.Unlisten
    | RoleStatement
    | ddl.ChangeOwner
)
_TO_LOCK = {
    "access share": ("select",),
    "row exclusive": ("insert", "update", "delete", "truncate"),
}


class StatementCheck:
    def __init__(self, gate: Gate, catalog: Catalog, command: Command | None = None) -> None:
        """Finding a routine takes `command`; without it, that is left to `commands.define`."""
        self._host, self._catalog, self._command = gate.host, catalog, command
        self._gate, self._user = gate, gate.authority(catalog)

    def allowed_part(self, node: T) -> T | None:
        if self._user.is_superuser:
            return node
        if isinstance(node, changes.CopyTo | changes.CopyFrom) and node.file is not None:
            self._gate.require_files("read" if isinstance(node, changes.CopyFrom) else "write")
        if isinstance(node, _CHECKED_ELSEWHERE):
            return node
        if isinstance(node, commands.Analyze | commands.Vacuum):
            names = self._maintained(node)
            return replace(node, tables=names) if names else None
        if not (self._creates(node) or self._alters(node) or self._uses(node)):
            raise refusal("must be superuser to run this command")
        return node

    def _creates(self, node: object) -> bool:
        user = self._user
        match node:
            case ddl.CreateSchema():
                user.require(database_of(self._catalog), "create")
            case ddl.CreateExtension():
                if node.name != BUILT_IN_EXTENSION and not self._catalog.extension(node.name):
                    user.require(database_of(self._catalog), "create")
            case ddl.CreateTable():
                self._require_room(node.name, node.temporary)
                self._require_sources(node.elements)
            case external.CreateExternal():
                self._require_room(node.name)
                self._require_reach(node.kind, node.location, node.options)
            case aggregates.CreateAggregate():
                self._require_room(node.name)
            case ddl.CreateTableAs():
                self._require_room(node.name, node.temporary)
            case ddl.CreateSequence():
                self._require_room(node.name, node.temporary)
                self._require_linked_table(node.options)
            case ddl.CreateView():
                # One that reads a temporary table is temporary too, so either may be replaced.
                for schema in (node.name.schema or self._host.current_schema(), TEMPORARY_SCHEMA):
                    old = self._catalog.find(schema, node.name.name, self._path)
                    if node.replace and isinstance(old, View):
                        user.require_schema(old.schema_id, "create")
                        user.require_owner(old)
            case ddl.CreateMaterializedView() | ddl.CreateEnum() | routines.CreateRoutine():
                self._require_room(node.name)
            case ddl.CreateIndex():
                self._require_owner("table", node.table, then_create=True)
            case routines.CreateTrigger():
                if relation := self._find("table", node.table):
                    user.require(relation, "trigger")
                if function := self._find("function", node.function, ()):
                    user.require(function, "execute")
            case _:
                return False
        return True

    def _alters(self, node: object) -> bool:
        match node:
            case ddl.AlterTable():
                self._alter_table(node)
            case ddl.AlterSequence():
                self._require_owner("table", node.name)
                self._require_linked_table(node.options)
            case external.AlterExternal():
                table = self._require_owner("table", node.name)
                if isinstance(table, Table) and (old := table.external):
                    self._require_reach(node.kind, old.location, old.options)
                    self._require_reach(node.kind, node.location or old.location, node.options)
            case external.Absorb():
                self._require_owner("table", node.name)
                self._require_owner("table", node.other)
            case ddl.RefreshMaterializedView() | external.Consolidate():
                self._require_owner("table", node.name)
            case aggregates.RefreshAggregate():
                self._require_owner("table", node.name)
            case ddl.AddEnumValue() | ddl.RenameEnumValue():
                self._require_owner("type", node.type)
            case ddl.RenamePart() | routines.DropTrigger():
                self._require_owner("table", node.table)
            case ddl.Comment(kind="role" | "database"):
                pass  # `commands.define` runs these, and checks them.
            case ddl.Rename():
                self._require_owner(node.kind, node.name, node.arguments, node.kind != "type")
            case ddl.SetSchema() | ddl.Comment() | routines.AlterRoutine():
                self._require_owner(node.kind, node.name, node.arguments)
            case ddl.Reindex(kind="database" | "system"):
                self._user.require_owner(database_of(self._catalog))
            case ddl.Reindex():
                self._require_owner(node.kind, node.name)
            case ddl.Drop():
                for name in node.names:
                    self._require_dropper(self._find(node.kind, name))
            case routines.DropRoutines():
                for each in node.routines:
                    self._require_dropper(self._find(node.kind, each.name, each.arguments))
            case _:
                return False
        return True

    def _uses(self, node: object) -> bool:
        match node:
            case ddl.Truncate():
                self._truncate(node)
            case commands.CacheTable():
                self._require_owner("table", node.table)
            case commands.LockTables():
                privileges = _TO_LOCK.get(node.mode, ("update", "delete", "truncate"))
                for name in node.tables:
                    if relation := self._find("table", name):
                        self._lock(self._user, relation, privileges, set())
            case _:
                return False
        return True

    def _require_reach(
        self, kind: str, location: str, options: Iterable[tuple[str, str | None]]
    ) -> None:
        """A connection is made as the server's own user, whom another database may trust."""
        if names_database(location, dict(options)):
            raise refusal("must be superuser to name another database as a source")
        self._gate.require_files("read")
        if kind == "dataset":
            self._gate.require_files("write")

    def _lock(
        self, user: Authority, relation: Guarded, privileges: tuple[str, ...], seen: set[int]
    ) -> None:
        """Locking a view locks what it reads, which its owner must be allowed to."""
        user.require(relation, *privileges)
        if isinstance(relation, View) and relation.id not in seen:
            seen.add(relation.id)
            owner = authority_of(self._catalog, owner_of(relation))
            for used in (self._catalog.objects[used_id] for used_id, _ in relation.query.uses):
                if isinstance(used, Table | View):
                    self._lock(owner, used, privileges, seen)

    def _alter_table(self, node: ddl.AlterTable) -> None:
        table = self._require_owner("table", node.name)
        parts = [each.column if isinstance(each, ddl.AddColumn) else each for each in node.actions]
        self._require_sources(parts)
        for action in node.actions:
            if not isinstance(table, Table):
                break
            if isinstance(action, ddl.KeyConstraint) and action.index is None:
                self._user.require_schema(table.schema_id, "create")
            has_keys = table.foreign_keys or self._catalog.referencing(table.id)
            if isinstance(action, ddl.EnableTrigger) and action.internal and has_keys:
                raise refusal("permission denied: the checks of foreign keys are system triggers")

    def _require_sources(self, parts: Iterable[object]) -> None:
        """The other tables that the parts of a table's definition name."""
        for part in parts:
            if isinstance(part, ddl.ColumnDefinition):
                self._require_sources(part.constraints)
            elif isinstance(part, ddl.LikeTable):
                if model := self._find("table", part.table):
                    self._user.require(model, "select")
            elif isinstance(part, ddl.ForeignKeyConstraint):
                parent = self._find("table", part.parent)
                if isinstance(parent, Table):
                    named = [c.id for c in parent.columns if c.name in part.parent_columns]
                    self._user.require_columns(parent, "references", named or parent.key)

    def _require_linked_table(self, options: ddl.SequenceOptions) -> None:
        if options.owned_by is not None:
            table = self._find("table", options.owned_by[0])
            if table is not None and not self._user.owns(table):
                raise other_owner()

    def _truncate(self, node: ddl.Truncate) -> None:
        tables = [table for name in node.names if (table := self._find("table", name))]
        seen = {table.id for table in tables}
        for table in tables:
            self._user.require(table, "truncate")
            for item in self._catalog.dependents(table.id) if node.restart_identity else ():
                if isinstance(item, Sequence):
                    self._user.require_owner(item)
            for child, _ in self._catalog.referencing(table.id) if node.cascade else ():
                if child.id not in seen:
                    seen.add(child.id)
                    tables.append(child)

    def _maintained(self, node: commands.Analyze | commands.Vacuum) -> tuple[Name, ...]:
        """As in PostgreSQL, others' tables are passed over."""
        catalog, kept = self._catalog, []
        if not node.tables:
            lasting = (t for t in catalog.tables() if not catalog.is_temporary(t))
            owned = (table for table in lasting if self._user.owns(table))
            return tuple(Name(t.name, catalog.objects[t.schema_id].name) for t in owned)
        for name in node.tables:
            table = self._find("table", name)
            if table is None or self._user.owns(table):
                kept.append(name)
            else:
                verb = type(node).__name__.lower()
                message = f'skipping "{name.name}" --- only table or database owner can {verb} it'
                self._host.notice(message, "warning")
        return tuple(kept)

    def _require_room(self, name: Name, temporary: bool = False) -> None:
        if temporary or name.schema == TEMPORARY_SCHEMA:
            self._user.require_temporary()
            return
        path = self._path if name.schema is None else [name.schema]
        for schema in self._catalog.visible_schemas(path)[:1]:
            self._user.require_schema(schema.id, "create")

    def _require_owner(
        self, kind: str, name: Name, arguments: ddl.ArgumentTypes = None, then_create: bool = False
    ) -> Guarded | None:
        item = self._find(kind, name, arguments)
        if item is not None:
            self._user.require_owner(item)
            if then_create and isinstance(item, Schema | Database):
                self._user.require(database_of(self._catalog), "create")
            elif then_create and not isinstance(item, Schema | Database):
                self._user.require_schema(item.schema_id, "create")
        return item

    def _require_dropper(self, item: Guarded | None) -> None:
        """The owner of a schema may drop what is in it."""
        schema = self._catalog.objects.get(getattr(item, "schema_id", 0))
        if item is not None and not (schema and self._user.owns(schema)):
            self._user.require_owner(item)

    @property
    def _path(self) -> tuple[str, ...]:
        return self._host.search_path

    def _find(self, kind: str, name: Name, arguments: ddl.ArgumentTypes = None) -> Guarded | None:
        """What the name means, whichever kind of relation that is. An index means its table."""
        catalog = self._catalog
        if kind == "extension":
            return catalog.extension(name.name)
        if kind == "schema":
            return catalog.schemas.get(name.name)
        if name.schema in catalog.schemas:
            self._user.require_schema(catalog.schemas[name.schema].id)
        if kind == "type":
            return catalog.find_type(name.schema, name.name, self._path)
        if kind in ROUTINE_KINDS:
            return self._routine(kind, name, arguments)
        relation = catalog.find(name.schema, name.name, self._path)
        return relation.table if isinstance(relation, TableIndex) else relation

    def _routine(self, kind: str, name: Name, arguments: ddl.ArgumentTypes) -> Routine | None:
        found: Any = None
        if self._command is not None:
            with suppress(Error):  # The command looks for it in the same way, and says why not.
                found = self._command.find(kind, name, arguments)
        return found if isinstance(found, Routine) else None
