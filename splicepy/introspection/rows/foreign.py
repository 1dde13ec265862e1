"""Foreign tables, as psql expects to find them: each on a server, here one of two fixed ones."""

from __future__ import annotations

from collections.abc import Iterator

from splicepy.catalog.locations import shown_options, shown_url
from splicepy.catalog.objects import ForeignSource, Table
from splicepy.catalog.roles import FIRST_USER
from splicepy.introspection.model import Model
from splicepy.introspection.rows.filling import Fields, Rows, fills, standard
from splicepy.introspection.rows.standard_fields import may_use, named
from splicepy.introspection.viewer import Viewer

_WRAPPER = 9000
_SERVERS = {False: (9001, "files"), True: (9002, "database")}  # By whether it is a database.


def _sources(model: Model) -> dict[int, ForeignSource]:
    return {t.id: t.external for t in model.all(Table) if isinstance(t.external, ForeignSource)}


def _usable(viewer: Viewer) -> Iterator[tuple[Fields, ForeignSource]]:
    """The foreign tables that information_schema shows, each with the fields that name it."""
    for table in viewer.model.all(Table):
        if isinstance(table.external, ForeignSource) and may_use(viewer, table):
            yield named(viewer, "foreign_table", table), table.external


def _options(source: ForeignSource) -> tuple[str, ...]:
    return f"location={shown_url(source.location)}", *shown_options(dict(source.options))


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
        yield {
            "ftrelid": table_id,
            "ftserver": _SERVERS[source.is_database][0],
            "ftoptions": _options(source),
        }


@standard("foreign_tables")
def _standard_tables(viewer: Viewer) -> Rows:
    for names, source in _usable(viewer):
        yield {
            **names,
            "foreign_server_catalog": viewer.model.database.name,
            "foreign_server_name": _SERVERS[source.is_database][1],
        }


@standard("foreign_table_options")
def _standard_options(viewer: Viewer) -> Rows:
    for names, source in _usable(viewer):
        for name, _, value in (each.partition("=") for each in _options(source)):
            yield {**names, "option_name": name, "option_value": value}
