"""What \\d prints for one relation. Expressions are shown as they were written."""

from __future__ import annotations

from collections.abc import Iterable

from splicepy.catalog.objects import (
    Column,
    ForeignKey,
    Index,
    IndexKey,
    Sequence,
    Table,
    TableIndex,
    View,
    kind_of,
)
from splicepy.cli.shell.listing import Finder, Found
from splicepy.cli.shell.tables import Grid
from splicepy.sql.identifiers import quote_identifier
from splicepy.values.types import format_type

_COLUMN_HEADINGS = ("Column", "Type", "Collation", "Nullable", "Default")


def describe(finder: Finder, found: Found) -> Grid:
    relation = found.relation
    title = f'{kind_of(relation).capitalize()} "{found.schema}.{found.name}"'
    if isinstance(relation, Sequence):
        return _sequence(finder, relation, title)
    if isinstance(relation, TableIndex):
        return _index(relation, found.schema, title)
    if isinstance(relation, View):
        footers = ["View definition:", f" {relation.query.text};"]
    else:
        footers = _table_footers(finder, relation)
    rows = list(map(_column_row, relation.columns))
    return Grid(_COLUMN_HEADINGS, [rows], title=title, footers=footers)


def _column_row(column: Column) -> list[str]:
    default = column.default.text if column.default else ""
    if column.identity:
        default = f"generated {column.identity} as identity"
    return [column.name, format_type(column.type), "", "not null" * column.not_null, default]


def _table_footers(finder: Finder, table: Table) -> list[str]:
    indexes = [
        _index_line(table, index) for index in sorted(table.indexes, key=lambda index: index.name)
    ]
    if table.primary_key_name:
        key = _names(table, table.key)
        indexes.insert(0, f'"{table.primary_key_name}" PRIMARY KEY, btree ({key})')
    referencing = sorted(finder.catalog.referencing(table.id), key=lambda pair: pair[1].name)
    sections = {
        "Indexes:": indexes,
        "Check constraints:": sorted(
            f'"{check.name}" CHECK ({check.condition.text})' for check in table.checks
        ),
        "Foreign-key constraints:": sorted(
            _foreign_key(finder, table, key) for key in table.foreign_keys
        ),
        "Referenced by:": [
            f'TABLE "{finder.spelled(child)}" CONSTRAINT {_foreign_key(finder, child, key)}'
            for child, key in referencing
        ],
    }
    footers = []
    for heading, lines in sections.items():
        footers += [heading, *(f"    {line}" for line in lines)] if lines else []
    return footers


def _names(table: Table, column_ids: Iterable[int]) -> str:
    return ", ".join(quote_identifier(table.column(each).name) for each in column_ids)


def _key_text(table: Table, key: IndexKey) -> str:
    return _names(table, [key.source]) if isinstance(key.source, int) else key.source.text


def _key_order(key: IndexKey) -> str:
    nulls = " NULLS FIRST" if key.nulls_first else " NULLS LAST"
    return " DESC" * key.descending + nulls * (key.nulls_first != key.descending)


def _index_line(table: Table, index: Index) -> str:
    kind = "UNIQUE CONSTRAINT, " if index.is_constraint else "UNIQUE, " * index.unique
    keys = ", ".join(_key_text(table, key) + _key_order(key) for key in index.keys)
    line = f'"{index.name}" {kind}btree ({keys})'
    line += f" INCLUDE ({_names(table, index.include)})" if index.include else ""
    line += f" WHERE {index.predicate.text}" if index.predicate else ""
    return line + " INVALID" * index.building


def _foreign_key(finder: Finder, child: Table, key: ForeignKey) -> str:
    parent = finder.catalog.table(key.parent_id)
    line = (
        f'"{key.name}" FOREIGN KEY ({_names(child, key.columns)}) '
        f"REFERENCES {finder.spelled(parent)}({_names(parent, key.parent_columns)})"
    )
    line += " MATCH FULL" * key.match_full
    for event, action in (("UPDATE", key.on_update), ("DELETE", key.on_delete)):
        line += f" ON {event} {action.upper()}" if action != "no action" else ""
    return line


def _index(relation: TableIndex, schema: str, title: str) -> Grid:
    table, index = relation.table, relation.index

    def plain(column_id: int, is_key: str) -> list[str]:
        column = table.column(column_id)
        return [column.name, format_type(column.type), is_key, quote_identifier(column.name)]

    footer = f'btree, for table "{schema}.{table.name}"'
    if index is None:
        rows, footer = [plain(each, "yes") for each in table.key], f"primary key, {footer}"
    else:
        rows = [
            plain(key.source, "yes")
            if isinstance(key.source, int)
            else ["expr", format_type(key.type), "yes", key.source.text]
            for key in index.keys
        ]
        rows += [plain(each, "no") for each in index.include]
        footer = "unique, " * index.unique + footer
        footer += f", predicate ({index.predicate.text})" if index.predicate else ""
    return Grid(("Column", "Type", "Key?", "Definition"), [rows], title=title, footers=[footer])


def _sequence(finder: Finder, sequence: Sequence, title: str) -> Grid:
    numbers = (sequence.start, sequence.minimum, sequence.maximum, sequence.increment)
    row = [format_type(sequence.type), *map(str, numbers), "yes" if sequence.cycle else "no"]
    footers = []
    if sequence.owner:
        table = finder.catalog.table(sequence.owner[0])
        column = table.column(sequence.owner[1])
        name = ".".join(map(quote_identifier, (finder.schema_of(table), table.name, column.name)))
        footers = [f"{'Sequence for identity column' if column.identity else 'Owned by'}: {name}"]
    headings = ("Type", "Start", "Minimum", "Maximum", "Increment", "Cycles?")
    return Grid(headings, [[row]], (False, True, True, True, True, False), title, footers)
