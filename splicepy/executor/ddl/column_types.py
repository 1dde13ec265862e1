"""ALTER COLUMN TYPE, with the defaults, checks, indexes and foreign keys that rest on a column."""

from __future__ import annotations

from collections.abc import Sequence as Items

from msgspec.structs import replace

from splicepy.catalog.constants import load_type
from splicepy.catalog.objects import (
    Column,
    ForeignKey,
    Index,
    IndexKey,
    StoredForm,
    Table,
    Use,
    kind_of,
    uses_of,
)
from splicepy.errors import DatabaseError, Error, SqlState
from splicepy.executor.ddl.columns import column_type, with_column
from splicepy.executor.ddl.constraints import check_key_types, validate_check, validate_key
from splicepy.executor.ddl.context import SchemaChange, existing_column
from splicepy.executor.ddl.forms import (
    binding_for,
    constants_in,
    enums_in,
    is_alike,
    parse_expression,
    store_expression,
    stored_form,
)
from splicepy.executor.ddl.indexes import check_order, fitted_key, rebuild_index, store_immutable
from splicepy.executor.ddl.rewriting import rewrite_table
from splicepy.executor.ddl.sequences import alter_identity_sequence
from splicepy.executor.ddl.triggers import with_current_conditions
from splicepy.executor.ddl.whole_rows import refit_views
from splicepy.executor.write.row_format import row_variables
from splicepy.planner.binder.coercion import as_condition, convert, settle, try_cast
from splicepy.planner.binder.context import Binding
from splicepy.planner.binder.statements import bind_in_table
from splicepy.planner.expressions import Call, Expr, Var, substitute
from splicepy.planner.stored import dump_expression, load_expression
from splicepy.sql.identifiers import quote_identifier
from splicepy.sql.syntax.definitions import SequenceOptions, SetColumnType
from splicepy.sql.syntax.queries import Cast
from splicepy.values import types
from splicepy.values.casts import find_cast, modifier_cast
from splicepy.values.routines import Coercion
from splicepy.values.types import SqlType, format_type

_INTEGERS = [kind.oid for kind in types.INTEGER_TYPES]  # All are stored alike.
_TEXTS = (types.TEXT.oid, types.VARCHAR.oid)
_TIMES = (types.TIME.oid, types.TIMESTAMP.oid, types.TIMESTAMPTZ.oid)
_FAMILIES = (  # The types within each can be compared with one another.
    (*_INTEGERS, types.NUMERIC.oid, types.REAL.oid, types.DOUBLE.oid),
    (*_TEXTS, types.CHAR.oid, types.NAME.oid),
    (types.DATE.oid, types.TIMESTAMP.oid, types.TIMESTAMPTZ.oid),
)


def change_types(change: SchemaChange, old: Table, nodes: Items[SetColumnType]) -> None:
    """All of a statement's changes at once, since each USING reads the row as it was."""
    change.editor.lock_with_dependents(old.id)
    new, row = old, row_variables(old)
    changed: set[int] = set()
    values: dict[int, Expr] = {}  # For the columns whose stored values change.
    for node in nodes:
        column = existing_column(old, node.column)
        if column.id in changed:
            message = f'cannot alter type of column "{column.name}" twice'
            raise SqlState.FEATURE_NOT_SUPPORTED.error(message)
        changed.add(column.id)
        kind = column_type(change, column.name, node.type, node.collation)
        if value := _new_value(change, old, row, column, kind, node):
            values[column.id] = value
        if column.identity:
            options = SequenceOptions(type=node.type, given=frozenset({"type"}))
            alter_identity_sequence(change, old, column, options)
        default = _converted(old, column, column.default, kind, "default")
        generated = _converted(old, column, column.generated, kind, "generation expression")
        new = with_column(new, replace(column, type=kind, default=default, generated=generated))
    refitted = refit_views(change, change.catalog, new, [node.column for node in nodes])
    for column_id in sorted(changed):
        _refuse_fixed_users(change, old, old.column(column_id), refitted)
    for column_id in changed.intersection(old.key):
        check_order(new.column(column_id).type)
    new = with_current_conditions(change, _Follower(change, old, new).table())
    for child, key in _links(change, new, changed):
        parent = new if key.parent_id == new.id else change.catalog.table(key.parent_id)
        check_key_types(child, key, parent)
    if values:
        new = rewrite_table(change, old, new, row, values)
    else:
        change.editor.save(new)
        for before, index in zip(old.stored_indexes, new.stored_indexes, strict=True):
            if before.forms != index.forms:
                new = rebuild_index(change, new, index)
    for was, check in zip(old.checks, new.checks, strict=True):
        reads_new_values = any((old.id, column) in check.condition.uses for column in values)
        if not check.not_valid and (reads_new_values or was != check):
            validate_check(change, new, check)
    for child, key in _links(change, new, set(values)):
        if not key.not_valid:
            validate_key(change, child, key)


def _links(change: SchemaChange, table: Table, columns: set[int]) -> list[tuple[Table, ForeignKey]]:
    """The foreign keys that have one of the columns at either end, each with its table."""
    own = [(table, key) for key in table.foreign_keys if columns.intersection(key.columns)]
    return own + [
        (table if child.id == table.id else child, key)
        for child, key in change.catalog.referencing(table.id)
        if columns.intersection(key.parent_columns)
    ]


def _new_value(
    change: SchemaChange,
    table: Table,
    row: dict[int, Var],
    column: Column,
    kind: SqlType,
    node: SetColumnType,
) -> Expr | None:
    """None if the stored values will do as they are."""
    binding, own = change.binding(), row[column.id]
    value: Expr = own
    if node.using:
        if column.generated:
            message = "cannot specify USING when altering type of generated column"
            raise SqlState.INVALID_COLUMN_DEFINITION.error(message)
        value = bind_in_table(node.using.expression, table, "transform expressions", binding)
        value = substitute(value, {var: row[c] for var, (_, c) in binding.origins.items()})
    result = try_cast(binding, value, kind, Coercion.ASSIGNMENT)
    if result is None:
        if node.using:
            what = "result of USING clause for column"
            raise _no_cast(what, column, kind, "You might need to add an explicit cast.")
        using = f"USING {quote_identifier(column.name)}::{format_type(kind)}"
        raise _no_cast("column", column, kind, f'You might need to specify "{using}".')
    source = result
    while _is_cast(source) and _holds_all(source.type, column.type):
        source = source.operands[0]
    return None if source is own and _holds_all(kind, column.type) else result


def _no_cast(what: str, column: Column, kind: SqlType, hint: str | None = None) -> DatabaseError:
    message = (
        f'{what} "{column.name}" cannot be cast automatically to type {format_type(kind.base)}'
    )
    return SqlState.DATATYPE_MISMATCH.error(message, hint=hint)


def _is_cast(value: Expr) -> bool:
    if not isinstance(value, Call) or len(value.operands) != 1:
        return False
    source, target = value.operands[0].type, value.type
    if source.oid != target.oid:
        return value.function is find_cast(source, target, Coercion.EXPLICIT)
    return any(value.function is modifier_cast(target, explicit) for explicit in (False, True))


def _holds_all(new: SqlType, old: SqlType) -> bool:
    """Whether each stored value of the old type is, unchanged, that value of the new one."""
    if new == old:
        return True
    if new.oid in _INTEGERS and old.oid in _INTEGERS:
        return _INTEGERS.index(new.oid) > _INTEGERS.index(old.oid)
    if new.oid != old.oid and not (new.oid in _TEXTS and old.oid in _TEXTS):
        return False
    if not new.modifiers:
        return True
    if not old.modifiers or new.oid not in (*_TEXTS, *_TIMES, types.NUMERIC.oid):
        return False
    return new.modifiers[0] >= old.modifiers[0] and new.modifiers[1:] == old.modifiers[1:]


def _refuse_fixed_users(
    change: SchemaChange, table: Table, column: Column, refitted: set[int]
) -> None:
    use: Use = table.id, column.id

    def refuse(place: str, user: str) -> DatabaseError:
        return SqlState.FEATURE_NOT_SUPPORTED.error(
            f"cannot alter type of a column used {place}",
            detail=f'{user} depends on column "{column.name}"',
        )

    for other in table.columns:
        if other.generated and use in other.generated.uses:
            raise refuse("by a generated column", f'column "{other.name}"')
    for trigger in table.triggers:
        if use in trigger.uses(table.id):
            raise refuse("in a trigger definition", f"trigger {trigger.name} on table {table.name}")
    for item in change.catalog.dependents(table.id):
        kind = kind_of(item)
        if kind not in ("table", "sequence") and item.id not in refitted and use in uses_of(item):
            place = "by a view or rule" if kind.endswith("view") else "by a function or procedure"
            place = f"by a {kind}" if kind in ("publication", "sync") else place
            raise refuse(place, f"{kind} {item.name}")


def _other_uses(stored: StoredForm) -> list[Use]:
    """Without the enums in the form, which a new form finds for itself."""
    enums = enums_in(stored.form)
    return [use for use in stored.uses if use not in enums]


def _converted(
    table: Table, column: Column, stored: StoredForm | None, kind: SqlType, what: str
) -> StoredForm | None:
    """A column's own expression, cast to the new type in place of the old one."""
    if stored is None or kind == column.type:
        return stored
    row = row_variables(table)
    value, written, casts = load_expression(stored, row), parse_expression(stored.text), 0
    while isinstance(written, Cast):
        written, casts = written.operand, casts + 1
    if not casts:  # Then the casts on top are only those that fitted it to the old type.
        while _is_cast(value):
            value = value.operands[0]
    elif isinstance(value, Call) and value.function is modifier_cast(column.type, False):
        value = value.operands[0]
    result = convert(value, kind, Coercion.ASSIGNMENT)
    if result is None:
        raise _no_cast(f"{what} for column", column, kind)
    form = dump_expression(result, {var: column_id for column_id, var in row.items()})
    return stored_form(form, stored.text, _other_uses(stored))


def _literal_kinds(stored: StoredForm) -> set[object]:
    found = (load_type(kind) for _, kind, value in constants_in(stored) if value is not None)
    oids = {(kind.element or kind).oid for kind in found}
    return {next((family for family in _FAMILIES if oid in family), oid) for oid in oids}


class _Follower:
    """Makes a table's checks and indexes fit the new types of its columns."""

    def __init__(self, change: SchemaChange, old: Table, new: Table) -> None:
        self._change, self._old, self._new = change, old, new
        self._retyped = {c.id for c in new.columns if c.type.oid != old.column(c.id).type.oid}

    def table(self) -> Table:
        checks = tuple(replace(c, condition=self._condition(c.condition)) for c in self._new.checks)
        return replace(self._new, checks=checks, indexes=tuple(map(self._index, self._new.indexes)))

    def _index(self, index: Index) -> Index:
        predicate = index.predicate and self._condition(index.predicate, "predicate")
        keys = tuple(fitted_key(index.method, self._key(key)) for key in index.keys)
        return replace(index, keys=keys, predicate=predicate)

    def _key(self, key: IndexKey) -> IndexKey:
        if isinstance(key.source, int):
            key = replace(key, type=self._new.column(key.source).type)
        elif rebound := self._rebound(key.source):
            value, binding = settle(rebound[1], rebound[0]), rebound[1]
            source = store_immutable(value, key.source.text, binding, "expression")
            key = replace(key, source=source, type=value.type)
        return key

    def _condition(self, stored: StoredForm, index_part: str | None = None) -> StoredForm:
        if (rebound := self._rebound(stored)) is None:
            return stored
        value, binding = as_condition(rebound[1], rebound[0], "CHECK"), rebound[1]
        if index_part:
            return store_immutable(value, stored.text, binding, index_part)
        return store_expression(value, stored.text, binding)

    def _rebound(self, stored: StoredForm) -> tuple[Expr, Binding] | None:
        if not any((self._old.id, column_id) in stored.uses for column_id in self._retyped):
            return None
        self._require_same_meaning(stored)
        try:
            value, binding = self._bind(stored, self._new)
        except Error as error:
            error.position = None  # It is a place in the stored text, not in the statement.
            raise
        # A literal that was a number or a label would compare differently as text.
        again = store_expression(value, stored.text, binding)
        if _literal_kinds(again) != _literal_kinds(stored):
            raise SqlState.UNDEFINED_FUNCTION.error(
                f"operator does not exist for the column's new type in {stored.text}",
                hint="Drop the constraint or index, and add it again afterwards.",
            )
        return value, binding

    def _bind(self, stored: StoredForm, table: Table) -> tuple[Expr, Binding]:
        binding = binding_for(stored, self._change.host, self._change.catalog)
        return bind_in_table(parse_expression(stored.text), table, "definitions", binding), binding

    def _require_same_meaning(self, stored: StoredForm) -> None:
        """A text can mean something else by now, as a timestamp does in another time zone."""
        try:
            value, binding = self._bind(stored, self._old)
            again = store_expression(value, stored.text, binding)
        except Error:
            again = None
        if again is None or not is_alike(again, stored):
            raise SqlState.FEATURE_NOT_SUPPORTED.error(
                f"cannot alter type of a column used by the expression {stored.text}",
                detail="Its text no longer means what it did when it was defined.",
                hint="Drop the constraint or index, and add it again afterwards.",
            )
