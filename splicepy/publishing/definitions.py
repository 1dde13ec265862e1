"""Declaring and dropping publications and syncs. Nothing outside is reached until a round runs."""

from __future__ import annotations

from collections.abc import Iterable

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.locations import names_database
from splicepy.catalog.objects import (
    EXTERNAL_KINDS,
    ForeignSource,
    Publication,
    Sync,
    Table,
    Transfer,
    View,
    kind_of,
)
from splicepy.errors import Error, SqlState, unsupported
from splicepy.executor.ddl.context import SchemaChange, existing_column
from splicepy.external.definitions import absolute_location, foreign_source
from splicepy.planner.binder.statements import bind_statement
from splicepy.publishing.courier import Courier
from splicepy.publishing.progress import Progress, shown_destination, write_progress
from splicepy.publishing.sources import source_of, stored_form
from splicepy.publishing.syncing import sync_statement
from splicepy.publishing.targets import target_of
from splicepy.sql.syntax import publishing as syntax
from splicepy.sql.syntax.queries import Name
from splicepy.values.interval_input import parse_interval
from splicepy.values.text import names_objects
from splicepy.values.types import format_type, interval_span

_KINDS = {"PUBLISH": "publication", "SYNC": "sync"}
_LONGEST_PAUSE_DAYS = 366
_invalid = SqlState.INVALID_PARAMETER_VALUE.error


def define_transfer(
    change: SchemaChange, node: syntax.Publish | syntax.Synchronize | syntax.DropTransfer
) -> str:
    """Give the command's tag."""
    if isinstance(node, syntax.DropTransfer):
        if found := find_transfer(change.catalog, change.host.search_path, node.verb, node.name):
            change.editor.remove(found.id)
        elif node.if_exists:
            change.host.notice(f"{no_transfer(node.verb, node.name).message}, skipping")
        else:
            raise no_transfer(node.verb, node.name)
        return f"UN{node.verb}"
    is_outward = isinstance(node, syntax.Publish)
    made = _publication(change, node) if isinstance(node, syntax.Publish) else _sync(change, node)
    change.editor.save(made)
    feed = change.host.manager.feed
    change.host.control.before_wait()
    feed.persist()
    write_progress(change.run.transaction, made, Progress(feed.identity.hex()))
    return "PUBLISH" if is_outward else "SYNC"


def find_transfer(
    catalog: Catalog, search_path: Iterable[str], verb: syntax.Verb, name: Name
) -> Transfer | None:
    for schema in catalog.searched_schemas(name.schema, search_path):
        for each in catalog.transfers:
            if (each.schema_id, each.name, kind_of(each)) == (schema.id, name.name, _KINDS[verb]):
                return each
    return None


def no_transfer(verb: syntax.Verb, name: Name) -> Error:
    return SqlState.UNDEFINED_OBJECT.error(f'{_KINDS[verb]} "{name.name}" does not exist')


def _publication(change: SchemaChange, node: syntax.Publish) -> Publication:
    catalog, relation = change.catalog, change.resolve(node.relation)
    stored_form(catalog, relation)
    assert isinstance(relation, Table | View)
    pairs = node.columns or tuple((column.name, column.name) for column in relation.columns)
    _check_targets(pairs)
    columns = [existing_column(relation, name) for name, _ in pairs]
    for column in columns:
        if names_objects(column.type):
            raise unsupported(f"publishing a column of type {format_type(column.type)}")
    made = Publication(
        change.new_id(),
        _schema_id(change, node.name),
        node.name.name,
        relation.id,
        tuple((column.id, name) for column, (_, name) in zip(columns, pairs, strict=True)),
        _destination(node),
        _every(change, node.every),
    )
    place = shown_destination(made.destination)
    for other in catalog.transfers:
        is_rival = isinstance(other, Publication) and shown_destination(other.destination) == place
        if is_rival and (other.schema_id, other.name) != (made.schema_id, made.name):
            raise SqlState.OBJECT_IN_USE.error(f'publication "{other.name}" writes to {place}')
    source = source_of(catalog, made)
    target_of(change.host, Courier(change.host.control), made, source)
    if not source.key:
        change.host.notice(f'the columns of "{made.name}" hold no key: any change sends all rows')
    return made


def _destination(node: syntax.Publish) -> ForeignSource:
    options = dict(node.options)
    if node.table is not None and options.setdefault("table", node.table) != node.table:
        raise SqlState.SYNTAX_ERROR.error("conflicting or redundant options")
    if options.get("table") == "":
        raise _invalid("the name of the table is empty")
    location = absolute_location(node.location)
    if "table" in options and not names_database(location, options):
        raise _invalid("TABLE goes with a database's URL, not with a path")
    return foreign_source(location, options, node.relation.name)


def _sync(change: SchemaChange, node: syntax.Synchronize) -> Sync:
    table = change.resolve(node.relation, "table")
    source = change.resolve(node.source, *reversed(EXTERNAL_KINDS), "view")
    assert isinstance(table, Table) and isinstance(source, Table | View)
    offered = {column.name for column in source.columns}
    shared = (c.name for c in table.columns if c.name in offered and not c.generated)
    pairs = node.columns or tuple((name, name) for name in shared)
    _check_targets(pairs)
    made = Sync(
        change.new_id(),
        _schema_id(change, node.name),
        node.name.name,
        table.id,
        source.id,
        tuple((existing_column(source, a).id, existing_column(table, b).id) for a, b in pairs),
        _every(change, node.every),
    )
    for other in change.catalog.transfers:
        is_rival = isinstance(other, Sync) and other.relation_id == table.id
        if is_rival and (other.schema_id, other.name) != (made.schema_id, made.name):
            raise SqlState.OBJECT_IN_USE.error(f'sync "{other.name}" writes to "{table.name}"')
    try:
        bind_statement(sync_statement(change.catalog, made), change.binding())
    except Error as error:
        error.position = None  # It is not in the user's text.
        raise
    return made


def _check_targets(pairs: syntax.ColumnPairs) -> None:
    if not pairs:
        raise SqlState.INVALID_OBJECT_DEFINITION.error("there are no columns to copy")
    targets = [target for _, target in pairs]
    for name in (each for each in targets if targets.count(each) > 1):
        raise SqlState.DUPLICATE_COLUMN.error(f'column "{name}" specified more than once')


def _schema_id(change: SchemaChange, name: Name) -> int:
    if change.means_temporary(name):
        raise unsupported("a temporary publication or sync")
    return change.schema_for(name).id


def _every(change: SchemaChange, text: str | None) -> int | None:
    if text is None:
        return None
    microseconds = interval_span(parse_interval(text, change.host))
    if not 0 < microseconds <= interval_span((0, _LONGEST_PAUSE_DAYS, 0)):
        raise _invalid(f"EVERY must be above zero, and at most {_LONGEST_PAUSE_DAYS} days")
    return microseconds
