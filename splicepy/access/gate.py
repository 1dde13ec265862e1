"""The one place where a session asks whether its user may do something.

The first superuser can never lose that standing, so for it every answer is immediate. Plans are
checked once, when they are made: a cached one is used again only by the same user with the same
catalog, and every GRANT, REVOKE or change of a role makes a new catalog.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar

from msgspec.structs import replace

from splicepy.access.authority import (
    Authority,
    all_roles,
    authority_of,
    database_of,
    find_role,
    owner_of,
    refusal,
    role_name,
)
from splicepy.access.identity import FIRST_IDENTITY, Identity
from splicepy.catalog import objects
from splicepy.catalog.catalog import Catalog, OwnSchema
from splicepy.catalog.roles import FIRST_ROLE, FIRST_USER, READ_SERVER_FILES, WRITE_SERVER_FILES
from splicepy.errors import SqlState
from splicepy.executor.run import Host
from splicepy.sql.syntax import definitions as ddl
from splicepy.sql.syntax.roles import RoleStatement
from splicepy.values.types import Row, Value

if TYPE_CHECKING:
    from splicepy.executor.ddl.context import SchemaChange
    from splicepy.planner.binder.context import Binding, Bound

T = TypeVar("T")
_SEQUENCE_PRIVILEGES = {
    "nextval": ("usage", "update"),
    "currval": ("usage", "select"),
    "setval": ("update",),
}


class Settings(Protocol):
    identity: Identity
    values: dict[str, str]

    def acting(self, identity: Identity) -> Any: ...
    def changed(self, name: str, text: str | None) -> Any: ...


class GuardedHost(Host, Protocol):
    lasting_settings: Any

    @property
    def settings(self) -> Settings: ...
    def adopt(self, settings: Any) -> None: ...
    def notice(self, message: str, level: str = "notice") -> None: ...


class Gate:
    def __init__(self, host: GuardedHost) -> None:
        self.host = host

    @property
    def identity(self) -> Identity:
        return self.host.settings.identity

    def authority(self, catalog: Catalog | None = None) -> Authority:
        return authority_of(catalog or self.host.catalog, self.identity.user)

    def log_in(self, catalog: Catalog, user: str | None) -> tuple[Identity, dict[str, str]]:
        """Who a new session is, and its settings. The caller answers for the user being genuine."""
        role = find_role(catalog, FIRST_ROLE.name if user is None else user)
        if role is None:
            raise SqlState.INVALID_AUTHORIZATION.error(f'role "{user}" does not exist')
        database = database_of(catalog)
        settings = dict(database.settings + role.settings)
        identity, authority = Identity(role.id, role.id), authority_of(catalog, role.id)
        if role.id == FIRST_USER:
            identity = FIRST_IDENTITY
        elif not role.login:
            raise SqlState.INVALID_AUTHORIZATION.error(f'role "{user}" is not permitted to log in')
        elif not authority.has(database, "connect"):
            raise SqlState.INSUFFICIENT_PRIVILEGE.error(
                f'permission denied for database "{database.name}"',
                detail="User does not have CONNECT privilege.",
            )
        first = find_role(catalog, settings.pop("role", "none"))
        if first is not None and authority.is_member(first.id):
            identity = replace(identity, role=first.id)
        if role.id != FIRST_USER:
            from splicepy.access.logins import count_in

            count_in(self, self.host.manager, role)
        return identity, settings

    def log_out(self) -> None:
        if self.identity.connected != FIRST_USER:
            from splicepy.access.logins import count_out

            count_out(self)

    def switched(self, name: str, value: str | None) -> Identity:
        """The identity after SET ROLE or SET SESSION AUTHORIZATION; None stands for RESET."""
        identity, catalog = self.identity, self.host.catalog
        if identity.definer is not None:
            raise refusal(f'cannot set parameter "{name}" within security-definer function')
        if name == "role" and value in (None, "none"):
            return replace(identity, role=None if value else identity.first_role)
        if value is None:
            return replace(identity, session=identity.connected, role=identity.first_role)
        role = find_role(catalog, value)
        if role is None:
            raise SqlState.INVALID_PARAMETER_VALUE.error(f'role "{value}" does not exist')
        if name == "role":
            if not authority_of(catalog, identity.session).is_member(role.id):
                raise refusal(f'permission denied to set role "{value}"')
            return replace(identity, role=role.id)
        is_superuser = authority_of(catalog, identity.connected).is_superuser
        if role.id != identity.connected and not is_superuser:
            raise refusal(f'permission denied to set session authorization "{value}"')
        return replace(identity, session=role.id, role=None)

    def definer(self, item: objects.SchemaObject) -> Identity:
        return replace(self.identity, definer=owner_of(item))

    @contextmanager
    def as_owner(self, item: objects.SchemaObject) -> Iterator[None]:
        """Run code that a relation's owner chose. It never gets the user's rights, even later."""
        host = self.host
        if owner_of(item) == self.identity.user:
            yield
            return
        settings, lasting = host.settings, host.lasting_settings
        put_off = len(host.deferred.agenda) if host.deferred else 0
        host.adopt(settings.acting(replace(self.definer(item), restricted=True)))
        try:
            yield
            if host.deferred and len(host.deferred.agenda) > put_off:
                self.require_unrestricted("defer a trigger or a check")
        finally:
            host.lasting_settings = lasting
            host.adopt(settings)

    def require_unrestricted(self, action: str) -> None:
        if self.identity.restricted:
            raise refusal(f"cannot {action} within security-restricted operation")

    def settings(self) -> dict[str, str]:
        identity, catalog = self.identity, self.host.catalog

        def shown(role_id: int) -> str:
            role = all_roles(catalog).get(role_id)
            return role.name if role else str(role_id)

        outer = authority_of(catalog, identity.role or identity.session)
        return {
            "is_superuser": "on" if outer.is_superuser else "off",
            "role": "none" if identity.role is None else shown(identity.role),
            "session_authorization": shown(identity.session),
        }

    def search_path(self, path: tuple[str, ...]) -> tuple[str, ...]:
        """With the user's name for "$user", and without the schemas that it may not use."""
        if self.identity.user == FIRST_USER:  # No schema can have its name.
            return path
        authority = self.authority()
        schemas, role = authority.catalog.schemas, authority.catalog.authorities.get(authority.id)
        names = (role.name if name == "$user" and role else name for name in path)
        return tuple(
            name
            for name in names
            if isinstance(name, OwnSchema)
            or name not in schemas
            or authority.has(schemas[name], "usage")
        )

    def require_superuser(self, action: str) -> None:
        if self.identity.user != FIRST_USER and not self.authority().is_superuser:
            raise refusal(f"permission denied to {action}")

    def check_setting(self, name: str, value: str, user: int) -> None:
        """Only a superuser switches checks off, or raises the priority that its role was given."""
        is_guarded = name == "session_replication_role"
        if is_guarded and not authority_of(self.host.catalog, user).is_superuser:
            raise refusal(f'permission denied to set parameter "{name}"')
        if name == "fragment_priority" and self.identity.user != FIRST_USER:
            catalog = self.host.catalog
            role = all_roles(catalog).get(self.identity.session)
            given = dict(database_of(catalog).settings + (role.settings if role else ()))
            if int(value) > (most := int(given.get(name, "0"))):
                self.require_superuser(f'set parameter "{name}" above {most}')

    def require_files(self, access: Literal["read", "write"]) -> None:
        """The privilege to reach the files of the machine that runs the session."""
        role = READ_SERVER_FILES if access == "read" else WRITE_SERVER_FILES
        if self.identity.user != FIRST_USER and not self.authority().inherits(role.id):
            raise refusal(
                f"must be superuser or have privileges of the {role.name} role to {access} files",
                hint="Anyone can COPY to stdout or from stdin, as psql's \\copy does.",
            )

    def require_schema(self, item: objects.Member) -> None:
        if self.identity.user != FIRST_USER:
            self.authority().require_schema(item.schema_id)

    def require_execute(self, routine: objects.Routine) -> None:
        if self.identity.user != FIRST_USER:
            self.authority().require(routine, "execute")

    def require_sequence(self, sequence: objects.Sequence, function: str) -> None:
        if self.identity.user == FIRST_USER:
            return
        authority = self.authority()
        passed = authority.catalog.derived.setdefault(Gate, set())  # It is asked for every row.
        if (asked := (authority.id, sequence.id, function)) not in passed:
            from splicepy.access.plans import fills_identity

            if not (function == "nextval" and fills_identity(authority, sequence)):
                authority.require(sequence, *_SEQUENCE_PRIVILEGES[function])
            passed.add(asked)

    def check_plan(self, bound: Bound, binding: Binding) -> None:
        # Even a superuser reads a view only with the privileges of its owner.
        if self.identity.user != FIRST_USER or binding.catalog.roles:
            from splicepy.access.plans import check_plan

            check_plan(self.authority(binding.catalog), bound, binding)

    def check_names(self, binding: Binding) -> None:
        """For expressions that are bound outside any plan."""
        if self.identity.user != FIRST_USER:
            from splicepy.access.plans import check_names

            check_names(self.authority(binding.catalog), binding)

    def check_load(self, table: objects.Table, names: Sequence[str] | None, privilege: str) -> None:
        if self.identity.user != FIRST_USER:
            columns = [c.id for c in table.columns if not names or c.name in names]
            self.require_schema(table)
            self.authority().require_columns(table, privilege, columns)

    def check(self, node: T, catalog: Catalog) -> T | None:
        """Refuse a command, or give the part of it that is allowed; None if that is nothing."""
        if self.identity.user == FIRST_USER:
            return node
        from splicepy.access.statements import StatementCheck

        return StatementCheck(self, catalog).allowed_part(node)

    def define(self, change: SchemaChange, node: Any, apply: Callable[[Any], T]) -> T | str:
        """Check and run a change of the catalog. `apply` runs those that are not about roles."""
        if self.identity.user == FIRST_USER and not _names_role(node, change.catalog):
            return apply(node)
        from splicepy.access.commands import define
        from splicepy.access.context import Command

        return define(Command(self, change), node, apply)

    def admit(self, catalog: Catalog, item: Any) -> Any:
        """What to store for an object that is being created or changed."""
        is_plain = getattr(catalog.objects.get(item.id), "rights", None) is None
        if is_plain and self.identity.user == FIRST_USER and not catalog.roles:
            return item
        from splicepy.access.admission import admit

        if self.identity.restricted and _is_temporary(catalog, item):
            self.require_unrestricted("create or change a temporary object")
        return admit(self.authority(catalog), item)

    def inquire(self, function: str, *arguments: Value) -> Value:
        """Answer an SQL function, or say which columns an error may show; None means all."""
        identity, catalog = self.identity, self.host.catalog
        if function == "current_user":
            return role_name(catalog, identity.user)
        if function == "session_user":
            return role_name(catalog, identity.session)
        assert function == "readable columns"
        return None if identity.user == FIRST_USER else self._readable_columns(*arguments)

    def _readable_columns(self, relation_id: int) -> set[int] | None:
        user, relation = self.authority(), self.host.catalog.objects.get(relation_id)
        if not isinstance(relation, objects.Table | objects.View):
            return None  # The running statement is creating it.
        if user.has(relation, "select"):
            return None
        return {c.id for c in relation.columns if user.has(relation, "select", c.id)}

    def system_rows(self, view: str, others: Callable[[], list[Row]]) -> list[Row]:
        """The rows of a system view as the user may see them. `others` gives those not ours."""
        from splicepy.access.system_rows import visible_rows

        return visible_rows(self, view, others)


def _is_temporary(catalog: Catalog, item: object) -> bool:
    return isinstance(item, objects.SchemaObject) and catalog.is_temporary(item)


def _names_role(node: object, catalog: Catalog) -> bool:
    """Whether even the first superuser needs this package for a change of the catalog."""
    match node:
        case ddl.CreateSchema():
            return node.owner is not None
        case ddl.AlterTable():
            return any(isinstance(action, ddl.SetOwner) for action in node.actions)
        case ddl.Comment():
            return node.kind in ("role", "database")
        case ddl.RefreshMaterializedView():
            return bool(catalog.roles)
    return isinstance(node, RoleStatement | ddl.ChangeOwner)
