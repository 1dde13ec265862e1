"""The background's chore for publications and syncs: starting the rounds that are due.

Each other system has a lane, in which its rounds run in turn. So one that is slow or dead holds
up only its own, and none gets a connection for every publication at once.
"""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.locations import shown_url
from splicepy.catalog.objects import Publication, Transfer, kind_of
from splicepy.errors import Error
from splicepy.publishing.status import Schedule
from splicepy.session.transfers import run_round
from splicepy.txn import Control

if TYPE_CHECKING:
    from splicepy.session.database import Database
    from splicepy.session.session import Session


class Chore:
    def __init__(self) -> None:
        self._lanes: dict[str, list[Transfer]] = {}

    def is_due(self, database: Database, catalog: Catalog) -> bool:
        self._lanes = {}
        if catalog.transfers:
            schedule = Schedule(database.manager, catalog, database.manager.read_view(Control(0)))
            for each in filter(schedule.is_due, catalog.transfers):
                if not database.background.is_running(lane := _lane(catalog, each)):
                    self._lanes.setdefault(lane, []).append(each)
        return bool(self._lanes)

    def run(self, session: Session) -> None:
        for lane, transfers in self._lanes.items():
            session.database.background.run_apart(lane, partial(_run_all, transfers))


def _lane(catalog: Catalog, transfer: Transfer) -> str:
    if isinstance(transfer, Publication):
        url = transfer.destination.location
    elif external := getattr(catalog.objects[transfer.source_id], "external", None):
        url = external.location
    else:  # A view may read any systems.
        return f"view {transfer.source_id}"
    scheme, _, rest = shown_url(url).rpartition("://")
    return f"{scheme}://{rest.partition('/')[0]}"


def _run_all(transfers: list[Transfer], session: Session) -> None:
    session.execute("SET statement_timeout = 0")  # The database's default is meant for clients.
    for each in transfers:
        if session.database.background.is_stopping:
            return
        with suppress(Error):  # The round has recorded it.
            work = partial(run_round, session, each, scheduled=True)
            session.perform(f"{kind_of(each)} {each.name}", work)
