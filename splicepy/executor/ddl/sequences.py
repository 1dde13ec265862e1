"""Creating sequences, on their own or behind a serial or identity column."""

from __future__ import annotations

from msgspec.structs import replace

from splicepy.catalog.objects import WHOLE_OBJECT, Column, Sequence, StoredForm, Table
from splicepy.errors import SqlState
from splicepy.executor.ddl.context import SchemaChange, existing_column, invent_name
from splicepy.planner.binder.coercion import assign
from splicepy.planner.binder.scalars import bind_type
from splicepy.planner.expressions import call, constant
from splicepy.planner.stored import dump_expression
from splicepy.sql.identifiers import quote_identifier
from splicepy.sql.syntax.definitions import CreateSequence, OwnSequence, SequenceOptions
from splicepy.values.lookup import resolve_function
from splicepy.values.types import BIGINT, INTEGER, SMALLINT, SqlType, format_type

_LARGEST = {SMALLINT: 2**15 - 1, INTEGER: 2**31 - 1, BIGINT: 2**63 - 1}


def create_sequence(change: SchemaChange, node: CreateSequence) -> None:
    schema = change.schema_for(node.name)
    if change.claim(schema.id, node.name.name, node.if_not_exists):
        kind = bind_type(node.options.type) if node.options.type else BIGINT
        change.editor.save(_define(change, schema.id, node.name.name, kind, node.options))


def own_sequence(change: SchemaChange, node: OwnSequence) -> None:
    sequence, table = change.resolve(node.name, "sequence"), change.resolve(node.table, "table")
    assert isinstance(sequence, Sequence) and isinstance(table, Table)
    change.editor.save(replace(sequence, owner=(table.id, existing_column(table, node.column).id)))


def sequence_default(
    change: SchemaChange, table: Table, column: Column, options: SequenceOptions
) -> StoredForm:
    """Create a sequence that the column owns; give the default that draws from it."""
    taken = change.catalog.relations(table.schema_id)
    name = (
        options.name.name if options.name else invent_name(table.name, [column.name], "seq", taken)
    )
    change.claim(table.schema_id, name)
    sequence = _define(change, table.schema_id, name, column.type, options)
    change.editor.save(replace(sequence, owner=(table.id, column.id)))
    draw = call(resolve_function("nextval", (BIGINT,)), constant(sequence.id, BIGINT))
    form = dump_expression(assign(change.binding(), draw, column), {})
    shown = quote_identifier(name).replace("'", "''")
    return StoredForm(form, f"nextval('{shown}'::regclass)", ((sequence.id, WHOLE_OBJECT),))


def _define(
    change: SchemaChange, schema_id: int, name: str, kind: SqlType, options: SequenceOptions
) -> Sequence:
    def require(holds: bool, message: str) -> None:
        if not holds:
            raise SqlState.INVALID_PARAMETER_VALUE.error(message)

    def given(value: int | None, default: int) -> int:
        return default if value is None else value

    require(kind in _LARGEST, "sequence type must be smallint, integer, or bigint")
    step, largest = given(options.increment, 1), _LARGEST[kind]
    require(step != 0, "INCREMENT must not be zero")
    low = given(options.minimum, 1 if step > 0 else -largest - 1)
    high = given(options.maximum, largest if step > 0 else -1)
    start = given(options.start, low if step > 0 else high)
    in_range = -largest - 1 <= low and high <= largest
    require(in_range, f"MINVALUE or MAXVALUE is out of range for data type {format_type(kind)}")
    require(low < high, f"MINVALUE ({low}) must be less than MAXVALUE ({high})")
    require(start >= low, f"START value ({start}) cannot be less than MINVALUE ({low})")
    require(start <= high, f"START value ({start}) cannot be greater than MAXVALUE ({high})")
    ids = change.new_id(), change.new_id()
    return Sequence(ids[0], schema_id, name, ids[1], kind, start, step, low, high, options.cycle)
