"""What this package asks of the session that it serves."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Protocol

from msgspec import Struct

from splicepy.access.gate import Gate
from splicepy.catalog.objects import Table
from splicepy.executor.run import Host
from splicepy.values.types import Value


class Backend(Struct, frozen=True):
    """A session. Times are timestamptz values. Little is known of those in other processes."""

    pid: int
    state: str | None
    statement: str
    role_id: int | None = None
    application: str | None = None
    client: tuple[str, int] | None = None
    connected_at: int | None = None
    transaction_at: int | None = None
    statement_at: int | None = None
    is_waiting: bool = False


class Overview(Protocol):
    """The last three give the rows of the views of their names, by column."""

    def backends(self) -> list[Backend]: ...
    def signal(self, pid: int, terminate: bool) -> bool:
        """Cancel a session's statement, or end the session. False if it is not in this process."""

    def known_rows(self, table: Table) -> int | None:
        """How many rows the table had when it was last analysed."""

    def opened_at(self) -> int: ...
    def pg_settings(self) -> Iterable[Mapping[str, Value]]: ...
    def pg_prepared_statements(self) -> Iterable[Mapping[str, Value]]: ...
    def pg_cursors(self) -> Iterable[Mapping[str, Value]]: ...


class InspectedHost(Host, Protocol):
    gate: Gate
    client: tuple[str, int] | None
    plan_key: str  # Changes with the user, the search path and the time zone.

    @property
    def overview(self) -> Overview: ...
