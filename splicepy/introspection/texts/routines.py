"""The definitions of functions and procedures."""

from __future__ import annotations

from splicepy.catalog.objects import Routine, RoutineArgument
from splicepy.introspection.texts.expressions import expression_text, quote_literal
from splicepy.introspection.viewer import Viewer
from splicepy.sql.identifiers import quote_identifier, split_identifiers


def argument_default(viewer: Viewer, argument: RoutineArgument) -> str | None:
    return expression_text(viewer, argument.default, {}) if argument.default else None


def _declaration(viewer: Viewer, argument: RoutineArgument) -> str:
    name = f"{quote_identifier(argument.name)} " if argument.name else ""
    return f"{name}{viewer.type_name(viewer.model.type_oid(argument.type, argument.relation))}"


def arguments_text(viewer: Viewer, routine: Routine, with_defaults: bool = True) -> str:
    parts = []
    for argument in routine.arguments:
        if argument.mode != "table":
            mode = f"{argument.mode.upper()} " * (routine.procedure or argument.mode != "in")
            default = argument_default(viewer, argument) if with_defaults else None
            parts.append(
                mode + _declaration(viewer, argument) + f" DEFAULT {default}" * bool(default)
            )
    return ", ".join(parts)


def result_text(viewer: Viewer, routine: Routine) -> str | None:
    if routine.procedure:
        return None
    if columns := [_declaration(viewer, a) for a in routine.arguments if a.mode == "table"]:
        return f"TABLE({', '.join(columns)})"
    result = viewer.type_name(viewer.model.type_oid(routine.result, routine.result_relation))
    return f"{'SETOF ' * routine.returns_set}{result}"


def routine_text(viewer: Viewer, routine: Routine) -> str:
    kind = "procedure" if routine.procedure else "function"
    name = viewer.qualified(routine.schema_id, routine.name)
    lines = [f"CREATE OR REPLACE {kind.upper()} {name}({arguments_text(viewer, routine)})"]
    if not routine.procedure:
        lines.append(f" RETURNS {result_text(viewer, routine)}")
    lines.append(f" LANGUAGE {routine.language}")
    volatility = f" {routine.volatility.upper()}" * (routine.volatility != "volatile")
    lines.append(
        volatility + " STRICT" * routine.strict + " SECURITY DEFINER" * routine.security_definer
    )
    for setting, value in routine.settings:
        values = (split_identifiers(value) if setting == "search_path" else None) or [value]
        lines.append(f" SET {quote_identifier(setting)} TO {', '.join(map(quote_literal, values))}")
    tag = f"${kind}"
    while tag in routine.body:
        tag += "x"
    lines.append(f"AS {tag}${routine.body}{tag}$")
    return "".join(f"{line}\n" for line in lines if line)
