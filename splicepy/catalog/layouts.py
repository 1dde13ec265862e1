"""How a table's rows and an index's entries are laid out in the store.

An index entry is encoded from the table's row with the values of the index's expression
keys appended. It ends in the table's key, which makes it distinct and leads back to the row.
"""

from __future__ import annotations

from splicepy.catalog.constants import load_value
from splicepy.catalog.objects import Index, Table
from splicepy.storage.layout import Field, KeyField, Layout


def table_layout(table: Table) -> Layout:
    fields = {
        column.id: Field(column.id, column.type, position, load_value(column.missing))
        for position, column in enumerate(table.stored_columns)
    }
    key = tuple(KeyField(fields.pop(column_id)) for column_id in table.key)
    return Layout(key, tuple(fields.values()))


def index_columns(table: Table, index: Index) -> list[int | None]:
    """The column that each field of an entry holds, None for an expression.

    A field's id in the entry's layout is its place in this list, counted from 1.
    """
    columns = list(index.key_columns)
    for column_id in (*table.key, *index.include):
        if column_id not in columns:
            columns.append(column_id)
    return columns


def index_layout(table: Table, index: Index) -> Layout:
    positions = table.positions
    expression_position = len(positions)
    key: list[KeyField] = []
    others: list[Field] = []
    for place, column_id in enumerate(index_columns(table, index)):
        if column_id is None:
            field = Field(place + 1, index.keys[place].type, expression_position)
            expression_position += 1
        else:
            field = Field(place + 1, table.column(column_id).type, positions[column_id])
        if place < len(index.keys):
            key.append(KeyField(field, index.keys[place].descending, index.keys[place].nulls_first))
        elif column_id in table.key:
            key.append(KeyField(field))
        else:
            others.append(field)
    return Layout(tuple(key), tuple(others), len(index.keys) if index.unique else None)
