"""Foreign tables, as psql expects to find them: each on a server, here one of two fixed ones."""

from __future__ import annotations

from splicepy.catalog.locations import shown_options, shown_url
from splicepy.catalog.objects import ForeignSource, Table
from splicepy.catalog.roles import FIRST_USER
from splicepy.introspection.model import Model
from splicepy.introspection.rows.filling import Rows, fills
from splicepy.introspection.viewer import Viewer

_WRAPPER = 9000
_SERVERS = {False: (9001, "files"), True: (9002, "database")}  # By whether it is a database.


def _sources(model: Model) -> dict[int, ForeignSource]:
    return {t.id: t.external for t in model.all(Table) if isinstance(t.external, ForeignSource)}


@fills("pg_foreign_data_wrapper")
def _wrappers(viewer: Viewer) -> Rows:
    if _sources(viewer.model):
        unset = {"fdwhandler": 0, "fdwvalidator": 0}
        yield {"oid": _WRAPPER, "fdwname": "splicepy", "fdwowner": FIRST_USER, **unset}


@fills("pg_foreign_server")
def _servers(viewer: Viewer) -> Rows:
    for oid, name in {_SERVERS[each.is_database] for each in _sources(viewer.model).values()}:
        yield {"oid": oid, "srvname": name, "srvowner": FIRST_USER, "srvfdw": _WRAPPER}


@fills("pg_foreign_table")
def _tables(viewer: Viewer) -> Rows:
    for table_id, source in _sources(viewer.model).items():
        options = f"location={shown_url(source.location)}", *shown_options(dict(source.options))
        yield {
            "ftrelid": table_id,
            "ftserver": _SERVERS[source.is_database][0],
            "ftoptions": options,
        }
