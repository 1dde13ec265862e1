"""What a round asks of a destination."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Protocol

from splicepy.catalog.objects import Publication
from splicepy.executor.run import Host
from splicepy.extras import require_extra
from splicepy.publishing.changes import Difference
from splicepy.publishing.courier import Courier
from splicepy.publishing.sources import Source
from splicepy.values.types import Row


class Target(Protocol):
    """Its readers see a round, and the position that it leads to, all at once or not at all.

    What has not been delivered when its courier closes is undone.
    """

    takes_changes: bool

    def begin(self, last_known: str) -> str:
        """The position that its rows are at, or "" if that is unknown.

        One that cannot keep a position gives `last_known`, and takes no changes.
        """

    def apply(self, differences: Iterable[Difference], position: str) -> bool:
        """Deliver changes, which it may read twice. False means that `replace` must follow."""

    def replace(self, rows: Iterable[Row], position: str) -> None:
        """Deliver these in place of all that it has."""


def target_of(host: Host, courier: Courier, publication: Publication, source: Source) -> Target:
    """This reaches nothing yet, but raises if the destination could never work."""
    if publication.destination.is_database:
        require_extra("foreign", "publishing to a database")
        from splicepy.publishing.databases import TableTarget

        return TableTarget(courier, publication, source)
    from splicepy.publishing.files import FileTarget

    return FileTarget(host, courier, publication.destination, source)
