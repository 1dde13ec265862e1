"""ALTER TABLE: putting a statement's actions in order, and running each."""

from __future__ import annotations

from msgspec.structs import replace

from splicepy.catalog.objects import Table, View, kind_of
from splicepy.errors import SqlState
from splicepy.executor.ddl.cohorts import restate_key
from splicepy.executor.ddl.column_types import change_types
from splicepy.executor.ddl.columns import add_column, alter_column, set_view_default
from splicepy.executor.ddl.constraints import add_constraint, alter_constraint, validate_constraint
from splicepy.executor.ddl.context import SchemaChange
from splicepy.executor.ddl.dropping import drop_column, drop_constraint
from splicepy.executor.ddl.triggers import enable_triggers
from splicepy.executor.ddl.views import save_view
from splicepy.sql.syntax import definitions as syntax
from splicepy.sql.syntax.queries import Name

# As in PostgreSQL, actions run in these passes, whatever the order written.
_DROPS, _TYPES, _NEW_COLUMNS, _NOT_NULL, _KEYS, _OTHER_CONSTRAINTS, _REST = range(7)


def _pass_of(action: syntax.TableAction) -> int:
    match action:
        case (
            syntax.DropColumn()
            | syntax.DropConstraint()
            | syntax.DropIdentity()
            | syntax.DropExpression()
            | syntax.SetDefault(default=None)
            | syntax.SetNotNull(not_null=False)
        ):
            return _DROPS
        case syntax.SetColumnType():
            return _TYPES
        case syntax.AddColumn():
            return _NEW_COLUMNS
        case syntax.SetNotNull():
            return _NOT_NULL
        case syntax.KeyConstraint():
            return _KEYS
    later = syntax.Constraint | syntax.SetDefault | syntax.AddIdentity
    return _OTHER_CONSTRAINTS if isinstance(action, later) else _REST


def alter_table(change: SchemaChange, node: syntax.AlterTable) -> None:
    if change.skips(node.name, node.if_exists):
        return
    relation = change.resolve(node.name, *([] if node.kind == "table" else [node.kind]))
    if not isinstance(relation, Table) or kind_of(relation) != "table":
        for each in node.actions:
            _alter_view(change, node.name, each)
        return
    change.editor.lock(relation.id)
    actions = list(node.actions)
    for number in range(_REST + 1):
        due = [action for action in actions if _pass_of(action) == number]
        if retyped := [action for action in due if isinstance(action, syntax.SetColumnType)]:
            change_types(change, change.catalog.table(relation.id), retyped)
            continue
        implied: list[syntax.TableAction] = []
        for action in due:
            table = change.catalog.table(relation.id)
            if not isinstance(action, syntax.AddColumn):
                _apply(change, table, action)
            elif add_column(change, table, action):
                implied += action.column.constraints
        actions = implied + actions


def _alter_view(change: SchemaChange, name: Name, action: syntax.TableAction) -> None:
    view = change.resolve(name)
    if isinstance(view, View) and isinstance(action, syntax.SetDefault):
        set_view_default(change, view, action)
    elif isinstance(view, View) and isinstance(action, syntax.SetCheckOption):
        save_view(change, replace(view, check_option=action.option))
    elif not (isinstance(view, Table) and restate_key(change, view, action)):
        message = f'this ALTER action cannot be performed on {kind_of(view)} "{name.name}"'
        raise SqlState.WRONG_OBJECT_TYPE.error(message)


def _apply(change: SchemaChange, table: Table, action: syntax.TableAction) -> None:
    assert not isinstance(action, syntax.AddColumn | syntax.SetColumnType)
    assert not isinstance(action, syntax.SetOwner), "owners are changed by `access`"
    match action:
        case syntax.DropColumn():
            drop_column(change, table, action)
        case syntax.DropConstraint():
            drop_constraint(change, table, action)
        case syntax.KeyConstraint() | syntax.CheckConstraint() | syntax.ForeignKeyConstraint():
            add_constraint(change, table, action)
        case syntax.ValidateConstraint():
            validate_constraint(change, table, action.name)
        case syntax.AlterConstraint():
            alter_constraint(change, table, action)
        case syntax.EnableTrigger():
            enable_triggers(change, table, action)
        case syntax.SetLogged():  # Every lasting table is logged.
            if change.catalog.is_temporary(table):
                message = f'cannot change logged status of temporary table "{table.name}"'
                raise SqlState.INVALID_TABLE_DEFINITION.error(message)
        case syntax.SetCheckOption():
            if action.option is not None:
                message = 'unrecognized parameter "check_option"'
                raise SqlState.INVALID_PARAMETER_VALUE.error(message)
        case _:
            alter_column(change, table, action)
