"""Creating and altering sequences, on their own or behind a serial or identity column.

Invariant: only a restart changes a sequence's counter. Other sessions draw from it without a
lock, so any other change that left the counter behind could hand out a value twice.
"""

from __future__ import annotations

from msgspec.structs import replace

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import WHOLE_OBJECT, Column, Sequence, StoredForm, Table
from splicepy.errors import SqlState
from splicepy.executor.ddl.context import SchemaChange, existing_column, invent_name
from splicepy.planner.binder.coercion import assign
from splicepy.planner.binder.type_names import resolve_type
from splicepy.planner.expressions import call, constant
from splicepy.planner.stored import dump_expression
from splicepy.sql.identifiers import quote_identifier
from splicepy.sql.syntax.definitions import AlterSequence, CreateSequence, SequenceOptions
from splicepy.sql.syntax.queries import Name
from splicepy.values.lookup import resolve_function
from splicepy.values.types import BIGINT, INTEGER, SMALLINT, SqlType, format_type

_LARGEST = {SMALLINT: 2**15 - 1, INTEGER: 2**31 - 1, BIGINT: 2**63 - 1}


def create_sequence(change: SchemaChange, node: CreateSequence) -> None:
    schema, options = change.schema_for(node.name, node.temporary, node.unlogged), node.options
    if change.claim(schema.id, node.name.name, node.if_not_exists):
        kind = resolve_type(change.binding(), options.type) if options.type else BIGINT
        sequence = _define(change, schema.id, node.name.name, kind, options)
        change.editor.save(_with_owner(change, sequence, options.owned_by))


def sequence_default(
    change: SchemaChange, table: Table, column: Column, options: SequenceOptions
) -> StoredForm:
    """Create a sequence that the column owns; give the default that draws from it."""
    if options.type is not None:
        raise SqlState.SYNTAX_ERROR.error("an identity's sequence takes the type of its column")
    schema, taken = (
        change.catalog.objects[table.schema_id],
        change.catalog.relations(table.schema_id),
    )
    if options.name and options.name.schema not in (None, schema.name):
        raise _other_schema()
    name = (
        options.name.name if options.name else invent_name(table.name, [column.name], "seq", taken)
    )
    change.claim(table.schema_id, name)
    sequence = _define(change, table.schema_id, name, column.type, options)
    change.editor.save(replace(sequence, owner=(table.id, column.id)))
    draw = call(resolve_function("nextval", (BIGINT,)), constant(sequence.id, BIGINT))
    form = dump_expression(assign(change.binding(), draw, column), {})
    is_visible = change.find(Name(name)) is change.catalog.objects[sequence.id]
    parts = [name] if is_visible else [schema.name, name]
    shown = ".".join(map(quote_identifier, parts)).replace("'", "''")
    return StoredForm(form, f"nextval('{shown}'::regclass)", ((sequence.id, WHOLE_OBJECT),))


def identity_sequence(catalog: Catalog, table_id: int, column: Column) -> Sequence:
    assert column.identity and column.default
    return catalog.sequence(next(used for used, _ in column.default.uses if used != table_id))


def identity_column(catalog: Catalog, sequence: Sequence) -> Column | None:
    """The column whose identity the sequence is."""
    if sequence.owner is None:
        return None
    column = catalog.table(sequence.owner[0]).column(sequence.owner[1])
    if column.identity and identity_sequence(catalog, sequence.owner[0], column).id == sequence.id:
        return column
    return None


def alter_sequence(change: SchemaChange, node: AlterSequence) -> None:
    if change.skips(node.name, node.if_exists):
        return
    sequence = change.resolve(node.name, "sequence")
    assert isinstance(sequence, Sequence)
    if "owned_by" in node.options.given:
        if identity_column(change.catalog, sequence):
            message = "cannot change ownership of identity sequence"
            raise SqlState.FEATURE_NOT_SUPPORTED.error(message)
        sequence = _with_owner(change, sequence, node.options.owned_by)
    change.editor.save(_altered(change, sequence, node.options))


def alter_identity_sequence(
    change: SchemaChange, table: Table, column: Column, options: SequenceOptions
) -> None:
    sequence = identity_sequence(change.catalog, table.id, column)
    change.editor.save(_altered(change, sequence, options))


def restarted(change: SchemaChange, sequence: Sequence, value: int | None = None) -> Sequence:
    return replace(sequence, counter_id=change.new_id(), first=value, shift=0)


def _with_owner(
    change: SchemaChange, sequence: Sequence, owner: tuple[Name, str] | None
) -> Sequence:
    if owner is None:
        return replace(sequence, owner=None)
    table = change.resolve(owner[0], "table")
    assert isinstance(table, Table)
    if table.schema_id != sequence.schema_id:
        raise _other_schema()
    return replace(sequence, owner=(table.id, existing_column(table, owner[1]).id))


def _other_schema() -> Exception:
    message = "sequence must be in same schema as table it is linked to"
    return SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE.error(message)


def _altered(change: SchemaChange, old: Sequence, options: SequenceOptions) -> Sequence:
    kind = resolve_type(change.binding(), options.type) if options.type else old.type
    kept = {name: getattr(old, name) for name in ("start", "increment", "cycle", "cache")}
    kept.update(minimum=old.minimum, maximum=old.maximum)
    if options.type and kind in _LARGEST:  # A limit that was its type's follows the type.
        if old.minimum == -_LARGEST[old.type] - 1:
            kept["minimum"] = -_LARGEST[kind] - 1
        if old.maximum == _LARGEST[old.type]:
            kept["maximum"] = _LARGEST[kind]
    merged = replace(options, **{k: v for k, v in kept.items() if k not in options.given})
    new = _with_options(old, kind, merged)
    if "restart" in options.given:
        return restarted(change, new, new.first)
    counted = change.host.manager.counters.peek(old.counter_id)
    following = old.first_value if counted is None else counted + old.shift
    last = following - old.increment
    if counted is None or not old.minimum <= last <= old.maximum:  # Nothing has been drawn.
        _require_within(new, "RESTART", following)
        return replace(new, first=None if following == new.start else following)
    _require_within(new, "RESTART", last)
    return replace(new, shift=old.shift + new.increment - old.increment)


def _define(
    change: SchemaChange, schema_id: int, name: str, kind: SqlType, options: SequenceOptions
) -> Sequence:
    change.claim_type(schema_id, name)
    blank = Sequence(change.new_id(), schema_id, name, change.new_id(), kind, 1, 1, 1, 1)
    return _with_options(blank, kind, options)


def _with_options(sequence: Sequence, kind: SqlType, options: SequenceOptions) -> Sequence:
    def given(value: int | None, default: int) -> int:
        return default if value is None else value

    _require(kind in _LARGEST, "sequence type must be smallint, integer, or bigint")
    step, largest = given(options.increment, 1), _LARGEST[kind]
    _require(step != 0, "INCREMENT must not be zero")
    low = given(options.minimum, 1 if step > 0 else -largest - 1)
    high = given(options.maximum, largest if step > 0 else -1)
    in_range = -largest - 1 <= low and high <= largest
    _require(in_range, f"MINVALUE or MAXVALUE is out of range for data type {format_type(kind)}")
    _require(low < high, f"MINVALUE ({low}) must be less than MAXVALUE ({high})")
    sequence = replace(
        sequence,
        type=kind,
        start=given(options.start, low if step > 0 else high),
        increment=step,
        minimum=low,
        maximum=high,
        cycle=options.cycle,
        cache=given(options.cache, 1),
        first=options.restart,
    )
    _require_within(sequence, "START", sequence.start)
    _require_within(sequence, "RESTART", sequence.first_value)
    return sequence


def _require_within(sequence: Sequence, option: str, value: int) -> None:
    low, high = sequence.minimum, sequence.maximum
    _require(value >= low, f"{option} value ({value}) cannot be less than MINVALUE ({low})")
    _require(value <= high, f"{option} value ({value}) cannot be greater than MAXVALUE ({high})")


def _require(holds: bool, message: str) -> None:
    if not holds:
        raise SqlState.INVALID_PARAMETER_VALUE.error(message)
