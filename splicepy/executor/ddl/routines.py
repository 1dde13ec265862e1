"""Creating, replacing and finding functions and procedures."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import pairwise

from msgspec.structs import replace

from splicepy.catalog.objects import Routine, RoutineArgument, StoredForm, kind_of
from splicepy.errors import Error, SqlState, unsupported
from splicepy.executor.ddl.context import SYSTEM_SCHEMAS, SchemaChange
from splicepy.executor.ddl.forms import store_expression
from splicepy.planner.binder.coercion import require, settle
from splicepy.planner.binder.routine_calls import OUTPUT_MODES
from splicepy.planner.binder.routine_types import declared_type
from splicepy.planner.binder.statements import bind_in_table
from splicepy.sql.identifiers import quote_identifier
from splicepy.sql.syntax.definitions import ArgumentTypes, SourceExpression
from splicepy.sql.syntax.queries import Name
from splicepy.sql.syntax.routines import AlterRoutine, Argument, CreateRoutine
from splicepy.values import routines as pseudo
from splicepy.values.overloads import POLYMORPHIC_TYPES
from splicepy.values.types import RECORD, TRIGGER, VOID, SqlType, format_type, record_of

MAX_ARGUMENTS = 100
_invalid = SqlState.INVALID_FUNCTION_DEFINITION.error
_COMPATIBLE = {pseudo.ANYCOMPATIBLE, pseudo.ANYCOMPATIBLEARRAY, pseudo.ANYCOMPATIBLENONARRAY}
_MISSING = (
    SqlState.UNDEFINED_FUNCTION,
    SqlState.UNDEFINED_OBJECT,
    SqlState.UNDEFINED_TABLE,
    SqlState.INVALID_SCHEMA_NAME,
)


def create_routine(change: SchemaChange, node: CreateRoutine) -> None:
    if change.means_temporary(node.name):
        raise unsupported("a temporary function or procedure")
    schema = change.schema_for(node.name)
    if node.language in ("c", "internal"):
        raise unsupported(f'a routine in language "{node.language}"')
    if node.language not in ("sql", "plpgsql"):
        raise SqlState.UNDEFINED_OBJECT.error(f'language "{node.language}" does not exist')
    arguments = tuple(_argument(change, each) for each in node.arguments)
    _check_arguments(arguments, node.procedure)
    result, result_relation = _result(change, node, arguments)
    routine = Routine(
        change.new_id(),
        schema.id,
        node.name.name,
        arguments,
        result,
        node.language,
        node.body,
        node.returns_set,
        node.procedure,
        node.volatility,
        node.strict,
        node.security_definer,
        _settings(change, (), node),
        result_relation=result_relation,
    )
    _check_pseudo_types(routine, node.standard_body)
    for old in change.catalog.routines(routine.name):
        if old.schema_id == schema.id and _inputs(old) == _inputs(routine):
            _check_replacement(old, routine, node.replace)
            routine = replace(routine, id=old.id, comment=old.comment, rights=old.rights)
            routine = replace(routine, extension=old.extension)
    change.editor.save(routine)  # Before its body is checked, since that may call it.
    if node.standard_body or change.host.setting("check_function_bodies", True) != "off":
        change.publish()
        uses = change.host.routines.check_body(routine)
        if node.standard_body:
            change.editor.save(replace(routine, uses=tuple(sorted(uses))))


def alter_routine(change: SchemaChange, node: AlterRoutine) -> None:
    routine = _find(change, node.kind, node.name, node.arguments)
    if routine.procedure and node.for_functions_only:
        raise _invalid("invalid attribute in procedure definition")
    given = {name: getattr(node, name) for name in ("volatility", "strict", "security_definer")}
    routine = replace(routine, **{name: v for name, v in given.items() if v is not None})
    change.editor.save(replace(routine, settings=_settings(change, routine.settings, node)))


def _settings(
    change: SchemaChange, old: Iterable[tuple[str, str]], node: CreateRoutine | AlterRoutine
) -> tuple[tuple[str, str], ...]:
    settings = dict(old)
    for name, values in node.settings:
        if values is None:
            settings[name] = change.host.checked_setting(name, change.host.setting(name, False))
        elif values:
            text = ", ".join(map(quote_identifier, values) if name == "search_path" else values)
            settings[name] = change.host.checked_setting(name, text)
        else:
            settings = {each: value for each, value in settings.items() if name and each != name}
    return tuple(settings.items())


def _argument(change: SchemaChange, node: Argument) -> RoutineArgument:
    kind, relation = declared_type(change.binding(), node.type)
    if node.default and node.mode in ("out", "table"):
        raise _invalid("only input parameters can have default values")
    default = _default(change, node.default, kind.base) if node.default else None
    return RoutineArgument(node.name, kind.base, node.mode, default, relation)


def _default(change: SchemaChange, node: SourceExpression, kind: SqlType) -> StoredForm:
    binding = change.binding()
    value = bind_in_table(node.expression, None, "DEFAULT expressions", binding)
    if kind in POLYMORPHIC_TYPES:
        return store_expression(settle(binding, value), node.text, binding)
    return store_expression(require(binding, value, kind, "DEFAULT"), node.text, binding)


def _check_arguments(arguments: Sequence[RoutineArgument], procedure: bool) -> None:
    passed = [each for each in arguments if procedure or each.mode not in ("out", "table")]
    if len(passed) > MAX_ARGUMENTS:
        message = f"functions cannot have more than {MAX_ARGUMENTS} arguments"
        raise SqlState.TOO_MANY_ARGUMENTS.error(message)
    for earlier, later in pairwise(passed):
        if earlier.mode == "variadic":
            raise _invalid("VARIADIC parameter must be the last input parameter")
        if earlier.default and not later.default:
            raise _invalid("parameters after one with a default value must also have defaults")
    for kind in (each.type for each in passed if each.mode == "variadic"):
        if kind.element is None and kind not in (pseudo.ANYARRAY, pseudo.ANYCOMPATIBLEARRAY):
            raise _invalid("VARIADIC parameter must be an array")
    for modes in (("in", "inout", "variadic"), OUTPUT_MODES):  # An input and an output may share.
        names = [each.name for each in arguments if each.name and each.mode in modes]
        for place, name in enumerate(names):
            if name in names[:place]:
                raise _invalid(f'parameter name "{name}" used more than once')


def _result(
    change: SchemaChange, node: CreateRoutine, arguments: Sequence[RoutineArgument]
) -> tuple[SqlType, int | None]:
    """The type, and the relation if it is the type of one's rows."""
    outputs = [each for each in arguments if each.mode in OUTPUT_MODES]
    declared = None if node.returns is None else declared_type(change.binding(), node.returns)
    if not outputs:
        if declared is None and not node.procedure:
            raise _invalid("function result type must be specified")
        return (declared[0].base, declared[1]) if declared else (VOID, None)
    if len(outputs) == 1 and not node.procedure:
        result = wanted = outputs[0].type
        relation = outputs[0].relation
    else:
        fields = ((each.name or f"column{n}", each.type) for n, each in enumerate(outputs, 1))
        result, wanted, relation = record_of(fields), RECORD, None
    if declared and (declared[0].oid, declared[1]) != (wanted.oid, relation):
        message = f"function result type must be {format_type(wanted)} because of OUT parameters"
        raise _invalid(message)
    return result, relation


def _check_pseudo_types(routine: Routine, standard_body: bool) -> None:
    inputs = set(routine.input_types)
    families = {kind in _COMPATIBLE for kind in inputs & POLYMORPHIC_TYPES}
    for kind in (routine.result, *(each.type for each in routine.arguments)):
        if kind in POLYMORPHIC_TYPES and (kind in _COMPATIBLE) not in families:
            detail = f"A result of type {kind.name} requires an input of the same family."
            raise _invalid("cannot determine result data type", detail=detail)
    if routine.language == "sql":
        if routine.result == TRIGGER:
            raise _invalid("SQL functions cannot return type trigger")
        for kind in inputs & {TRIGGER, VOID, RECORD}:
            raise _invalid(f"SQL functions cannot have arguments of type {kind.name}")
        if standard_body and families:
            raise _invalid("SQL function with unquoted body cannot have polymorphic arguments")
    elif routine.result == TRIGGER and routine.arguments:
        raise _invalid("trigger functions cannot have declared arguments")
    for kind in inputs & {TRIGGER, VOID}:
        raise unsupported(f"a PL/pgSQL argument of type {kind.name}")


def _identity(kind: SqlType, relation: int | None) -> int:
    return relation or kind.oid


def _inputs(routine: Routine) -> list[int]:
    inputs = (each for each in routine.arguments if each.mode not in ("out", "table"))
    return [_identity(each.type, each.relation) for each in inputs]


def _returned(routine: Routine) -> object:
    fields = [(name, kind.oid) for name, kind in routine.result.fields or ()]
    return routine.returns_set, routine.result_relation or (routine.result.oid, fields)


def _check_replacement(old: Routine, new: Routine, may_replace: bool) -> None:
    if not may_replace:
        message = f'function "{old.name}" already exists with same argument types'
        raise SqlState.DUPLICATE_FUNCTION.error(message)
    if old.procedure != new.procedure:
        detail = f'"{old.name}" is a {kind_of(old)}.'
        raise SqlState.WRONG_OBJECT_TYPE.error("cannot change routine kind", detail=detail)
    hint = f"Use DROP {kind_of(old).upper()} {quote_identifier(old.name)} first."
    if _returned(old) != _returned(new):
        raise _invalid("cannot change return type of existing function", hint=hint)
    inputs = ([a for a in each.arguments if a.mode not in ("out", "table")] for each in (old, new))
    for before, after in zip(*inputs, strict=True):
        if before.name and before.name != after.name:
            raise _invalid(f'cannot change name of input parameter "{before.name}"', hint=hint)
        if before.default and not after.default:
            raise _invalid("cannot remove parameter defaults from existing function", hint=hint)


def find_routine(
    change: SchemaChange, kind: str, name: Name, arguments: ArgumentTypes, if_exists: bool = False
) -> Routine | None:
    """`kind` is "function", "procedure" or, for either, "routine"."""
    try:
        return _find(change, kind, name, arguments)
    except Error as error:
        if not if_exists or error.sqlstate not in _MISSING:
            raise
        change.host.notice(f"{error.message}, skipping")
        return None


def _find(change: SchemaChange, kind: str, name: Name, arguments: ArgumentTypes) -> Routine:
    catalog, noun = change.catalog, "procedure" if kind == "procedure" else "function"
    if name.schema is None:
        schemas = catalog.visible_schemas(change.host.search_path)
    else:
        schemas = [] if name.schema in SYSTEM_SCHEMAS else [catalog.schema(name.schema)]
    visible: dict[tuple[int, ...], Routine] = {}
    for schema in schemas:
        for routine in catalog.routines(name.name):
            if routine.schema_id == schema.id:
                visible.setdefault(tuple(_inputs(routine)), routine)
    if arguments is None:
        found = [each for each in visible.values() if kind in ("routine", kind_of(each))]
        if not found:
            raise SqlState.UNDEFINED_FUNCTION.error(f'could not find a {noun} named "{name.name}"')
        if len(found) > 1:
            raise SqlState.AMBIGUOUS_FUNCTION.error(
                f'{noun} name "{name.name}" is not unique',
                hint=f"Specify the argument list to select the {noun} unambiguously.",
            )
        return found[0]
    declared = [declared_type(change.binding(), each) for each in arguments]
    wanted = tuple(_identity(*each) for each in declared)
    for each in visible.values():  # A procedure's list may also have its OUT arguments, unmarked.
        if each.procedure and wanted == tuple(
            _identity(a.type, a.relation) for a in each.arguments
        ):
            visible = {wanted: each, **visible}
    spelled = f"{name.name}({', '.join(format_type(each.base) for each, _ in declared)})"
    if wanted not in visible:
        raise SqlState.UNDEFINED_FUNCTION.error(f"{noun} {spelled} does not exist")
    if kind not in ("routine", kind_of(visible[wanted])):
        raise SqlState.WRONG_OBJECT_TYPE.error(f"{spelled} is not a {noun}")
    return visible[wanted]
