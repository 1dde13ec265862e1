"""What a trigger's function is given, and the trigger's WHEN condition."""

from __future__ import annotations

from collections.abc import Callable

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import Routine, Schema, Table, Trigger, View
from splicepy.executor.codegen.scalars import compile_row_function
from splicepy.planner.binder.context import Binding
from splicepy.planner.binder.type_names import row_type
from splicepy.planner.expressions import Var
from splicepy.planner.stored import load_expression
from splicepy.procedures.programs import Program
from splicepy.procedures.unit import Unit
from splicepy.values.routines import Environment
from splicepy.values.types import INTEGER, NAME, OID, TEXT, Row, array_of, make_array

_FIXED_VARIABLES = {
    "tg_name": NAME,
    "tg_when": TEXT,
    "tg_level": TEXT,
    "tg_relid": OID,
    "tg_relname": NAME,
    "tg_table_name": NAME,
    "tg_table_schema": NAME,
    "tg_nargs": INTEGER,
    "tg_argv": array_of(TEXT),
}


def compile_trigger(
    routine: Routine, relation: Table | View, trigger: Trigger, binding: Binding
) -> Program:
    """Its arguments are NEW, OLD, TG_OP and then `fixed_values`."""
    row = row_type(relation)
    unit = Unit(binding, f"{routine.name}()", "trigger", row)
    tables = (trigger.old_table, False), (trigger.new_table, True)
    unit.transitions = tuple((name, row, is_new) for name, is_new in tables if name)
    types = {"new": row, "old": row, "tg_op": TEXT, **_FIXED_VARIABLES}
    slots = {name: unit.declare(name, each) for name, each in types.items()}
    return Program(unit, routine.name, routine.body, slots, list(slots.values()))


def fixed_values(trigger: Trigger, relation: Table | View, catalog: Catalog) -> Row:
    schema, count = catalog.objects[relation.schema_id], len(trigger.arguments)
    assert isinstance(schema, Schema)
    return (
        trigger.name,
        trigger.timing.upper(),
        "ROW" if trigger.for_each_row else "STATEMENT",
        relation.id,
        relation.name,
        relation.name,
        schema.name,
        count,
        make_array(trigger.arguments, ((0, count),)) or None,
    )


def compile_condition(
    trigger: Trigger, relation: Table | View
) -> Callable[[Environment, Row], Row]:
    """It reads the new row followed by the old one, whose columns have their ids negated."""
    assert trigger.when is not None
    columns = {
        sign * column.id: Var(column.name, type=column.type)
        for sign in (1, -1)
        for column in relation.columns
    }
    return compile_row_function(list(columns.values()), [load_expression(trigger.when, columns)])
