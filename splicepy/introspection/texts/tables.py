"""The definitions of what belongs to a table: defaults, indexes, constraints and triggers."""

from __future__ import annotations

from collections.abc import Iterable

from splicepy.catalog.objects import (
    Check,
    Column,
    ForeignKey,
    Index,
    IndexKey,
    StoredForm,
    Table,
    Trigger,
    View,
)
from splicepy.introspection.model import Constraint, has_default
from splicepy.introspection.texts.expressions import (
    column_variables,
    expression_text,
    quote_literal,
)
from splicepy.introspection.viewer import Viewer
from splicepy.sql.identifiers import quote_identifier

TRIGGER_EVENTS = ("insert", "delete", "update", "truncate")


def over(viewer: Viewer, relation: Table | View, stored: StoredForm, pretty: bool = False) -> str:
    """An expression over the relation's columns."""
    used = {column for owner, column in stored.uses if owner == relation.id}
    columns = column_variables(column for column in relation.columns if column.id in used)
    return expression_text(viewer, stored, columns, pretty)


def default_text(
    viewer: Viewer, relation: Table | View, column: Column, pretty: bool = False
) -> str | None:
    stored = column.default or column.generated
    return over(viewer, relation, stored, pretty) if stored and has_default(column) else None


def _column_list(relation: Table | View, ids: Iterable[int]) -> str:
    names = {column.id: column.name for column in relation.columns}
    return ", ".join(quote_identifier(names[each]) for each in ids)


def _target(viewer: Viewer, relation: Table | View, pretty: bool) -> str:
    place = relation.schema_id, relation.name
    return viewer.qualified(*place, pretty and viewer.sees_relation(*place))


def key_text(viewer: Viewer, table: Table, source: int | StoredForm, pretty: bool) -> str:
    if isinstance(source, int):
        return _column_list(table, [source])
    return expression_text(viewer, source, column_variables(table.columns), pretty, as_key=True)


def _order(key: IndexKey) -> str:
    nulls = " NULLS FIRST" if key.nulls_first else " NULLS LAST"
    named = f" {key.operator_class}" if key.operator_class else ""
    return named + " DESC" * key.descending + nulls * (key.nulls_first != key.descending)


def _include(table: Table, index: Index) -> str:
    return f" INCLUDE ({_column_list(table, index.include)})" if index.include else ""


def is_unique(index: Index) -> bool:
    return index.unique or index.deferrable


def index_text(viewer: Viewer, table: Table, index: Index, pretty: bool = False) -> str:
    keys = ", ".join(key_text(viewer, table, k.source, pretty) + _order(k) for k in index.keys)
    text = (
        f"CREATE {'UNIQUE ' * is_unique(index)}INDEX {quote_identifier(index.name)}"
        f" ON {_target(viewer, table, pretty)} USING {index.method} ({keys})"
        f"{_include(table, index)}{' NULLS NOT DISTINCT' * (not index.nulls_distinct)}"
    )
    if index.predicate:
        text += f" WHERE {over(viewer, table, index.predicate, pretty)}"
    return text


def constraint_text(viewer: Viewer, constraint: Constraint, pretty: bool = False) -> str:
    table, part = constraint.table, constraint.part
    columns = _column_list(table, constraint.columns)
    match part:
        case Check():
            text = f"CHECK ({over(viewer, table, part.condition, pretty)})"
        case Index():
            unique = "UNIQUE" + " NULLS NOT DISTINCT" * (not part.nulls_distinct)
            text = f"{'PRIMARY KEY' if part.primary else unique} ({columns}){_include(table, part)}"
        case ForeignKey():
            parent = viewer.catalog.table(part.parent_id)
            text = (
                f"FOREIGN KEY ({columns}) REFERENCES {viewer.relation_name(parent.id)}"
                f"({_column_list(parent, part.parent_columns)}){' MATCH FULL' * part.match_full}"
            )
            for event, action in (("UPDATE", part.on_update), ("DELETE", part.on_delete)):
                text += f" ON {event} {action.upper()}" * (action != "no action")
            if part.cleared_columns:
                text += f" ({_column_list(table, part.cleared_columns)})"
    deferrable, deferred = constraint.deferral
    text += " DEFERRABLE" * deferrable + " INITIALLY DEFERRED" * deferred
    return text + " NOT VALID" * (not constraint.is_valid)


def trigger_condition(
    viewer: Viewer, relation: Table | View, trigger: Trigger, pretty: bool = False
) -> str | None:
    old = {-column: var for column, var in column_variables(relation.columns, "old.").items()}
    columns = column_variables(relation.columns, "new.") | old
    return expression_text(viewer, trigger.when, columns, pretty) if trigger.when else None


def trigger_action(viewer: Viewer, trigger: Trigger) -> str:
    function = viewer.model.routine(trigger.function_id)
    assert function is not None
    arguments = ", ".join(map(quote_literal, trigger.arguments))
    return f"EXECUTE FUNCTION {viewer.routine_name(function)}({arguments})"


def trigger_text(
    viewer: Viewer, relation: Table | View, trigger: Trigger, pretty: bool = False
) -> str:
    columns = f" OF {_column_list(relation, trigger.columns)}" * bool(trigger.columns)
    events = " OR ".join(
        event.upper() + columns * (event == "update")
        for event in TRIGGER_EVENTS
        if event in trigger.events
    )
    parts = [
        f"CREATE {'CONSTRAINT ' * trigger.constraint}TRIGGER {quote_identifier(trigger.name)}",
        f"{trigger.timing.upper()} {events} ON {_target(viewer, relation, pretty)}",
    ]
    if trigger.constraint:
        initially = "DEFERRED" if trigger.initially_deferred else "IMMEDIATE"
        parts.append(f"{'NOT ' * (not trigger.deferrable)}DEFERRABLE INITIALLY {initially}")
    transitions = (("OLD", trigger.old_table), ("NEW", trigger.new_table))
    if named := [f"{age} TABLE AS {quote_identifier(name)}" for age, name in transitions if name]:
        parts += ["REFERENCING", *named]
    parts.append("FOR EACH ROW" if trigger.for_each_row else "FOR EACH STATEMENT")
    if trigger.when:
        parts.append(f"WHEN ({trigger_condition(viewer, relation, trigger, pretty)})")
    return " ".join([*parts, trigger_action(viewer, trigger)])
