"""The views of information_schema about routines and triggers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from splicepy.catalog.objects import Routine, Table, Trigger, View
from splicepy.introspection.rows.filling import Fields, Rows, standard
from splicepy.introspection.rows.standard_fields import (
    may_use,
    named,
    placed,
    type_names,
    yes_or_no,
)
from splicepy.introspection.texts.routines import argument_default
from splicepy.introspection.texts.tables import trigger_action, trigger_condition
from splicepy.introspection.viewer import Viewer

_MODES = {"variadic": "IN", "table": "OUT"}


def specific_name(viewer: Viewer, routine: Routine) -> Fields:
    return placed(viewer, "specific", routine.schema_id, f"{routine.name}_{routine.id}")


def _usable_routines(viewer: Viewer) -> Iterator[Routine]:
    user = viewer.user
    return (
        each for each in viewer.model.routines() if user.owns(each) or user.has(each, "execute")
    )


@standard("routines")
def _routines(viewer: Viewer) -> Rows:
    for each in _usable_routines(viewer):
        fields = {
            **specific_name(viewer, each),
            **named(viewer, "routine", each),
            "routine_type": "PROCEDURE" if each.procedure else "FUNCTION",
            "routine_body": "SQL" if each.language == "sql" else "EXTERNAL",
            "routine_definition": each.body if viewer.user.owns(each) else None,
            "external_language": each.language.upper(),
            "parameter_style": "GENERAL",
            "is_deterministic": yes_or_no(each.volatility == "immutable"),
            "sql_data_access": "MODIFIES",
            "schema_level_routine": "YES",
            "max_dynamic_result_sets": 0,
            "security_type": "DEFINER" if each.security_definer else "INVOKER",
            "as_locator": "NO",
            "is_udt_dependent": "NO",
        }
        if not each.procedure:
            fields |= type_names(viewer, each.result, each.result_relation, "type_udt")
            fields |= {"dtd_identifier": "0", "is_null_call": yes_or_no(each.strict)}
        yield fields


@standard("parameters")
def _parameters(viewer: Viewer) -> Rows:
    for routine in _usable_routines(viewer):
        is_owner = viewer.user.owns(routine)
        for number, argument in enumerate(routine.arguments, 1):
            yield {
                **specific_name(viewer, routine),
                **type_names(viewer, argument.type, argument.relation),
                "ordinal_position": number,
                "parameter_mode": _MODES.get(argument.mode, argument.mode.upper()),
                "is_result": "NO",
                "as_locator": "NO",
                "parameter_name": argument.name,
                "dtd_identifier": str(number),
                "parameter_default": argument_default(viewer, argument) if is_owner else None,
            }


def _usable_triggers(viewer: Viewer) -> Iterator[tuple[Table | View, Trigger, Fields]]:
    for item, trigger in viewer.model.parts.triggers.values():
        if may_use(viewer, item, beyond_reading=True) and not viewer.is_foreign(item):
            target = placed(viewer, "event_object", item.schema_id, item.name, "table")
            yield (
                item,
                trigger,
                {**placed(viewer, "trigger", item.schema_id, trigger.name), **target},
            )


@standard("triggers")
def _triggers(viewer: Viewer) -> Rows:
    order: Counter[object] = Counter()
    for item, trigger, names in _usable_triggers(viewer):
        condition = trigger_condition(viewer, item, trigger) if viewer.user.owns(item) else None
        for event in ("insert", "delete", "update"):
            if event in trigger.events:
                order[group := (item.id, event, trigger.timing, trigger.for_each_row)] += 1
                yield {
                    **names,
                    "event_manipulation": event.upper(),
                    "action_order": order[group],
                    "action_condition": condition,
                    "action_statement": trigger_action(viewer, trigger),
                    "action_orientation": "ROW" if trigger.for_each_row else "STATEMENT",
                    "action_timing": trigger.timing.upper(),
                    "action_reference_old_table": trigger.old_table,
                    "action_reference_new_table": trigger.new_table,
                }


@standard("triggered_update_columns")
def _trigger_columns(viewer: Viewer) -> Rows:
    for item, trigger, names in _usable_triggers(viewer):
        for column in item.columns:
            if column.id in trigger.columns:
                yield {**names, "event_object_column": column.name}
