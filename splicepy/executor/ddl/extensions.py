"""Creating extensions. Their functions are stored routines, so they have a schema and grants."""

from __future__ import annotations

from splicepy.catalog.objects import Extension, Routine, RoutineArgument
from splicepy.errors import SqlState, unsupported
from splicepy.executor.ddl.context import SYSTEM_SCHEMAS, SchemaChange
from splicepy.executor.ddl.subjects import BUILT_IN_EXTENSION
from splicepy.sql.syntax.definitions import CreateExtension
from splicepy.sql.syntax.queries import Name


def create_extension(change: SchemaChange, node: CreateExtension) -> None:
    """None needs another, so CASCADE has nothing to add."""
    from splicepy.values.extensions import PACKAGES

    if node.name == BUILT_IN_EXTENSION or change.catalog.extension(node.name):
        message = f'extension "{node.name}" already exists'
        if not node.if_not_exists:
            raise SqlState.DUPLICATE_OBJECT.error(message)
        change.host.notice(f"{message}, skipping")
        return
    if (package := PACKAGES.get(node.name)) is None:
        raise unsupported(f'the extension "{node.name}"')
    if node.version not in (None, package.version):
        raise unsupported(f'version "{node.version}" of the extension "{node.name}"')
    place = Name(node.name, node.schema)
    if node.schema in SYSTEM_SCHEMAS or change.means_temporary(place):
        raise unsupported("an extension in a system or temporary schema")
    schema_id = change.schema_for(place).id
    extension = Extension(change.new_id(), schema_id, node.name, package.version, package.comment)
    change.editor.save(extension)
    for member in package.members:
        routine = Routine(
            change.new_id(),
            schema_id,
            member.name,
            tuple(RoutineArgument(None, each) for each in member.arguments),
            member.result,
            "c",
            member.symbol,
            volatility="volatile" if member.volatile else "immutable",
            strict=True,
            extension=extension.id,
        )
        change.editor.save(routine)
