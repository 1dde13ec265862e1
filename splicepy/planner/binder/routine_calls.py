"""Choosing among stored routines for a call, and arranging its arguments."""

from __future__ import annotations

from collections.abc import Sequence

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import WHOLE_OBJECT, Routine, RoutineArgument, Table, View
from splicepy.errors import Error, SqlState, unsupported
from splicepy.planner.binder.coercion import apply
from splicepy.planner.binder.context import Binding
from splicepy.planner.binder.type_names import row_type
from splicepy.planner.expressions import Expr
from splicepy.planner.stored import load_expression
from splicepy.planner.user_routines import RoutineCall, function_for, routine_volatility, visible
from splicepy.sql.syntax.queries import FunctionCall
from splicepy.values import routines as r
from splicepy.values.lookup import Choice, choose, resolve_function
from splicepy.values.overloads import concrete_type
from splicepy.values.routines import Function, TableFunction, Template, identity
from splicepy.values.types import RECORD, TRIGGER, VOID, SqlType, format_type, record_of

OUTPUT_MODES = ("out", "inout", "table")
_ELEMENTS = {r.ANYARRAY: r.ANYELEMENT, r.ANYCOMPATIBLEARRAY: r.ANYCOMPATIBLE}


def current_type(catalog: Catalog, declared: SqlType, relation_id: int | None) -> SqlType:
    """A table's row type follows the table's columns."""
    relation = catalog.objects.get(relation_id or 0)
    return row_type(relation) if isinstance(relation, Table | View) else declared


def passed_arguments(routine: Routine) -> list[RoutineArgument]:
    """A call of a procedure also has a place for each OUT argument."""
    return [a for a in routine.arguments if routine.procedure or a.mode not in ("out", "table")]


def concrete(routine: Routine, wanted: SqlType, given: tuple[SqlType, ...]) -> SqlType:
    """What a declared type stands for when the passed arguments have the `given` types."""
    if wanted.fields is not None:
        return record_of((name, concrete(routine, each, given)) for name, each in wanted.fields)
    return concrete_type(wanted, tuple(a.type for a in passed_arguments(routine)), given)


def choose_function(
    binding: Binding,
    node: FunctionCall,
    arguments: Sequence[Expr],
    routines: Sequence[Routine],
    private: Sequence[Function],
    in_from: bool,
) -> tuple[Function | TableFunction, list[Expr]] | None:
    templates = {_template(routine, node.variadic): routine for routine in routines}
    try:
        choice = _choose(node, arguments, [*templates, *private], node.schema is None)
    except Error:
        if node.variadic and node.schema is None and not templates:
            return None
        raise
    if isinstance(choice.entry, Function) and choice.entry in private:
        return choice.entry, list(arguments)
    if not isinstance(choice.entry, Template) or choice.entry not in templates:
        return None
    routine = templates[choice.entry]
    if routine.procedure:
        message = f"{_spelled(node, arguments)} is a procedure"
        hint = "To call a procedure, use CALL."
        raise SqlState.WRONG_OBJECT_TYPE.error(message, hint=hint, position=node.position)
    if routine.result == TRIGGER:
        message = "trigger functions can only be called as triggers"
        raise SqlState.FEATURE_NOT_SUPPORTED.error(message)
    call, arranged = _arrange(binding, routine, choice, arguments, in_from)
    if call.result == RECORD and not in_from:
        raise unsupported("calling a function that returns an undescribed record outside FROM")
    outputs = [a.name for a in routine.arguments if a.mode in OUTPUT_MODES]
    return function_for(routine.name, call, outputs[0] if len(outputs) == 1 else None), arranged


def choose_procedure(
    binding: Binding, node: FunctionCall, arguments: Sequence[Expr]
) -> tuple[RoutineCall, list[Expr], tuple[int | None, ...]]:
    """The call, its arguments in order, and where each of those stands among the node's."""
    routines = visible(binding.catalog, binding.session.search_path, node.schema, node.name)
    templates = {_template(routine, node.variadic): routine for routine in routines}
    try:
        choice = _choose(node, arguments, list(templates), node.schema is None)
    except Error as error:
        error.message = error.message.replace("function", "procedure", 1)
        error.hint = error.hint and error.hint.replace("function", "procedure")
        raise
    routine = templates.get(choice.entry) if isinstance(choice.entry, Template) else None
    if routine is None or not routine.procedure:
        message = f"{_spelled(node, arguments)} is not a procedure"
        hint = "To call a function, use SELECT."
        raise SqlState.WRONG_OBJECT_TYPE.error(message, hint=hint, position=node.position)
    return *_arrange(binding, routine, choice, arguments, False), choice.sources


def _spelled(node: FunctionCall, arguments: Sequence[Expr]) -> str:
    return f"{node.name}({', '.join(format_type(each.type.base) for each in arguments)})"


def _choose(
    node: FunctionCall,
    arguments: Sequence[Expr],
    candidates: Sequence[Template | Function],
    built_in: bool,
) -> Choice:
    names = [name for name in node.argument_names if name is not None]
    try:
        return choose(node.name, tuple(a.type for a in arguments), names, candidates, built_in)
    except Error as error:
        error.position = error.position or node.position or None
        raise


def _template(routine: Routine, array_is_given: bool) -> Template:
    """The routine as overload resolution sees it."""
    passed = passed_arguments(routine)
    types = [RECORD if a.type.fields is not None else a.type for a in passed]
    spreads = bool(passed) and passed[-1].mode == "variadic" and not array_is_given
    if spreads:
        types[-1] = types[-1].element or _ELEMENTS[types[-1]]
    return Template(
        routine.name,
        tuple(types),
        lambda given: Function(routine.name, given, VOID, identity),
        spreads,
        tuple(a.name or "" for a in passed),
        tuple(None for a in passed if a.default is not None),
    )


def _arrange(
    binding: Binding, routine: Routine, choice: Choice, arguments: Sequence[Expr], in_from: bool
) -> tuple[RoutineCall, list[Expr]]:
    passed, catalog, types = passed_arguments(routine), binding.catalog, list(choice.types)
    values = []
    for place, source in enumerate(choice.sources):
        if source is None:
            default = passed[place].default
            assert default is not None
            values.append(load_expression(default, {}))
        else:
            values.append(arguments[source])
    if isinstance(choice.entry, Template) and choice.entry.variadic:
        last = len(passed) - 1
        if choice.sources[last] is not None:
            array = resolve_function("ARRAY", tuple(types[last:]))
            values[last:] = [apply(binding, array, values[last:])]
        types[last:] = [values[last].type]
    for place, argument in enumerate(passed):
        if argument.type.fields is not None:
            types[place] = current_type(catalog, argument.type, argument.relation)
    result = current_type(catalog, routine.result, routine.result_relation)
    binding.uses.add((routine.id, WHOLE_OBJECT))
    call = RoutineCall(
        routine.id,
        tuple(types),
        concrete(routine, result, tuple(types)),
        routine_volatility(routine),
        routine.returns_set or in_from,
    )
    return call, values
