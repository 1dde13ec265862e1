"""Creating, dropping, enabling and disabling triggers."""

from __future__ import annotations

from collections.abc import Iterable

from msgspec.structs import replace

from splicepy.catalog.objects import WHOLE_OBJECT, StoredForm, Table, Trigger, View, kind_of
from splicepy.errors import SqlState, unsupported
from splicepy.executor.ddl.context import (
    SchemaChange,
    claim_constraint,
    existing_column,
    existing_trigger,
)
from splicepy.executor.ddl.forms import binding_for, parse_expression, stored_form
from splicepy.executor.ddl.routines import find_routine
from splicepy.planner.binder.coercion import as_condition
from splicepy.planner.binder.context import Binding
from splicepy.planner.binder.queries import bind_query
from splicepy.planner.binder.scalars import bind
from splicepy.planner.binder.scope import Scope
from splicepy.planner.binder.sources import named
from splicepy.planner.expressions import Var
from splicepy.planner.plans import Values
from splicepy.planner.stored import dump_expression
from splicepy.sql.syntax.definitions import EnableTrigger, SourceExpression
from splicepy.sql.syntax.queries import Alias
from splicepy.sql.syntax.routines import CreateTrigger, DropTrigger
from splicepy.sql.tokens import tokenize
from splicepy.values.types import TRIGGER

_BUILT_IN = ("suppress_redundant_updates_trigger", "tsvector_update_trigger")  # PostgreSQL's.


def create_trigger(change: SchemaChange, node: CreateTrigger) -> None:
    relation = change.resolve(node.table, "table", "view")
    assert isinstance(relation, Table | View)
    change.editor.lock(relation.id)
    _check_form(relation, node)
    trigger = Trigger(
        node.name,
        node.timing,
        node.events,
        0,
        node.arguments,
        node.for_each_row,
        constraint=node.constraint,
        deferrable=node.deferrable,
        initially_deferred=node.initially_deferred,
        old_table=node.old_table,
        new_table=node.new_table,
    )
    when = node.when and _condition(change.binding(), relation, trigger, node.when)
    if node.function.name in _BUILT_IN and not change.catalog.routines(node.function.name):
        raise unsupported(f"the trigger function {node.function.name}", node.function.position)
    function = find_routine(change, "function", node.function, ())
    assert function is not None
    if function.result != TRIGGER:
        message = f"function {function.name} must return type trigger"
        raise SqlState.INVALID_OBJECT_DEFINITION.error(message)
    old = next((each for each in relation.triggers if each.name == node.name), None)
    if old and (old.constraint or not node.replace):
        message = f'trigger "{node.name}" for relation "{relation.name}" already exists'
        raise SqlState.DUPLICATE_OBJECT.error(message)
    if node.constraint and isinstance(relation, Table):
        claim_constraint(relation, node.name)
    for place, name in enumerate(node.columns):
        if name in node.columns[:place]:
            raise SqlState.DUPLICATE_COLUMN.error(f'column "{name}" specified more than once')
    columns = tuple(existing_column(relation, name).id for name in node.columns)
    trigger = replace(trigger, function_id=function.id, when=when, columns=columns)
    others = [each for each in relation.triggers if each is not old]
    _save(change, relation, [*others, replace(trigger, comment=old and old.comment)])


def _save(change: SchemaChange, relation: Table | View, triggers: Iterable[Trigger]) -> None:
    in_order = sorted(triggers, key=lambda trigger: trigger.name)
    change.editor.save(replace(relation, triggers=tuple(in_order)))


def _check_form(relation: Table | View, node: CreateTrigger) -> None:
    instead, truncates = node.timing == "instead of", "truncate" in node.events
    if isinstance(relation, Table):
        fault = instead and "Tables cannot have INSTEAD OF triggers."
    elif node.for_each_row and not instead:
        fault = "Views cannot have row-level BEFORE or AFTER triggers."
    else:
        fault = truncates and "Views cannot have TRUNCATE triggers."
    if fault:
        message = f'"{relation.name}" is a {kind_of(relation)}'
        raise SqlState.WRONG_OBJECT_TYPE.error(message, detail=fault)
    if truncates and node.for_each_row:
        raise unsupported("a TRUNCATE trigger FOR EACH ROW")
    if instead and (node.when or node.columns or not node.for_each_row):
        raise unsupported("an INSTEAD OF trigger with WHEN, a column list or FOR EACH STATEMENT")
    if node.old_table or node.new_table:
        _check_transition_tables(relation, node)


def _check_transition_tables(relation: Table | View, node: CreateTrigger) -> None:
    refuse = SqlState.INVALID_OBJECT_DEFINITION.error
    if isinstance(relation, View):
        detail = "Triggers on views cannot have transition tables."
        raise SqlState.WRONG_OBJECT_TYPE.error(f'"{relation.name}" is a view', detail=detail)
    if node.timing != "after":
        raise refuse("transition table name can only be specified for an AFTER trigger")
    if "truncate" in node.events or len(node.events) > 1 or node.columns:
        raise unsupported("a transition table with TRUNCATE, several events or a column list")
    if node.new_table and "delete" in node.events:
        raise refuse("NEW TABLE can only be specified for an INSERT or UPDATE trigger")
    if node.old_table and "insert" in node.events:
        raise refuse("OLD TABLE can only be specified for a DELETE or UPDATE trigger")
    if node.old_table == node.new_table:
        raise refuse("OLD TABLE name and NEW TABLE name cannot be the same")


def _condition(
    binding: Binding, relation: Table | View, trigger: Trigger, node: SourceExpression
) -> StoredForm:
    """OLD's columns have their ids negated. Reading a whole row counts as a use of the whole."""
    scope, ids = Scope(binding, bind_query), {}
    scope.clause = "trigger WHEN conditions"
    labels = [column.name for column in relation.columns]
    for alias, sign in (("new", 1), ("old", -1)):
        row = {Var(f"{alias}.{c.name}", type=c.type): sign * c.id for c in relation.columns}
        names = named(Values(tuple(row), ()), list(row), labels, Alias(alias)).names
        scope.names = scope.names.beside(names)
        ids.update(row)
    value = as_condition(binding, bind(node.expression, scope), "WHEN")
    read = {number for var, number in ids.items() if var in value.free}
    _check_reads(relation, trigger, read)
    spelled = {token.value for token in tokenize(node.text)[0]}
    columns = [column for column in relation.columns if {column.id, -column.id} & read]
    uses = {(relation.id, c.id if c.name in spelled else WHOLE_OBJECT) for c in columns}
    if len(columns) == len(relation.columns):
        uses.add((relation.id, WHOLE_OBJECT))
    return stored_form(dump_expression(value, ids), node.text, uses | binding.uses)


def _check_reads(relation: Table | View, trigger: Trigger, read: set[int]) -> None:
    generated = {column.id for column in relation.columns if column.generated}
    if read and not trigger.for_each_row:
        fault = "statement trigger's WHEN condition cannot reference column values"
    elif "insert" in trigger.events and min(read, default=0) < 0:
        fault = "INSERT trigger's WHEN condition cannot reference OLD values"
    elif "delete" in trigger.events and max(read, default=0) > 0:
        fault = "DELETE trigger's WHEN condition cannot reference NEW values"
    elif trigger.timing == "before" and read & generated:
        fault = "BEFORE trigger's WHEN condition cannot reference NEW generated columns"
    else:
        return
    raise SqlState.INVALID_OBJECT_DEFINITION.error(fault)


def with_current_conditions(change: SchemaChange, table: Table) -> Table:
    """After its columns have changed: a WHEN that reads whole rows must read the new ones."""

    def current(trigger: Trigger) -> Trigger:
        when = trigger.when
        if when is None or (table.id, WHOLE_OBJECT) not in when.uses:
            return trigger
        binding = binding_for(when, change.host, change.catalog)
        source = SourceExpression(parse_expression(when.text), when.text)
        return replace(trigger, when=_condition(binding, table, trigger, source))

    return replace(table, triggers=tuple(map(current, table.triggers)))


def drop_trigger(change: SchemaChange, node: DropTrigger) -> None:
    """Nothing can depend on a trigger, so CASCADE has nothing to add."""
    if change.skips(node.table, node.if_exists):
        return
    relation = change.resolve(node.table, "table", "view")
    assert isinstance(relation, Table | View)
    if node.if_exists and all(each.name != node.name for each in relation.triggers):
        message = f'trigger "{node.name}" for relation "{relation.name}" does not exist, skipping'
        change.host.notice(message)
        return
    trigger = existing_trigger(relation, node.name)
    _save(change, relation, (each for each in relation.triggers if each is not trigger))


def _switch_foreign_keys(change: SchemaChange, table: Table, disabled: bool) -> None:
    """Only the table's own end of each. Enabling checks no row, as in PostgreSQL."""
    keys = tuple(replace(key, child_disabled=disabled) for key in table.foreign_keys)
    change.editor.save(replace(table, foreign_keys=keys))
    for child_id in sorted({child.id for child, _ in change.catalog.referencing(table.id)}):
        child = change.catalog.table(child_id)
        keys = tuple(
            replace(key, parent_disabled=disabled) if key.parent_id == table.id else key
            for key in child.foreign_keys
        )
        change.editor.save(replace(child, foreign_keys=keys))


def enable_triggers(change: SchemaChange, table: Table, node: EnableTrigger) -> None:
    if node.internal:
        _switch_foreign_keys(change, table, node.state == "disabled")
        table = change.catalog.table(table.id)
    chosen = table.triggers if node.name is None else (existing_trigger(table, node.name),)
    enabled = node.state != "disabled"
    replication = node.state if node.state in ("always", "replica") else None
    triggers = (
        replace(each, enabled=enabled, replication=replication) if each in chosen else each
        for each in table.triggers
    )
    _save(change, table, triggers)
