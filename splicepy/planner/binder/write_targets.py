"""What a statement that changes rows is aimed at.

A view with an INSTEAD OF trigger for the change takes the rows itself. Any other view must only
select from one relation, and then stands for that relation's rows, under its own names.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from msgspec import Struct

from splicepy.catalog.catalog import Catalog
from splicepy.catalog.objects import WHOLE_OBJECT, Column, Table, View, kind_of
from splicepy.errors import SqlState
from splicepy.planner import stored_plans
from splicepy.planner.binder.context import Binding, Write
from splicepy.planner.binder.scope import Names
from splicepy.planner.binder.sources import FromPlan, named
from splicepy.planner.change_plans import Event, ViewCheck
from splicepy.planner.expressions import Expr, Var, all_of, constant, substitute
from splicepy.planner.plans import (
    Branch,
    Filter,
    Plan,
    Project,
    Scan,
    Sort,
    Values,
    ViewScan,
    filtered,
    projected,
)
from splicepy.planner.stored import load_expression
from splicepy.sql.syntax.queries import Alias, Name, TableReference

_VERBS = {"insert": "insert into", "update": "update", "delete": "delete from"}


def default_value(column: Column) -> Expr:
    return load_expression(column.default, {}) if column.default else constant(None, column.type)


def target_column(relation: Table | View, name: Name) -> Column:
    for column in relation.columns:
        if column.name == name.name:
            return column
    message = f'column "{name.name}" of relation "{relation.name}" does not exist'
    raise SqlState.UNDEFINED_COLUMN.error(message, position=name.position)


def target_columns(relation: Table | View, names: Sequence[Name]) -> list[Column]:
    """The columns of an INSERT's or COPY's list; all of them where it has none."""
    columns: dict[str, Column] = {}
    for name in names:
        if name.name in columns:
            message = f'column "{name.name}" specified more than once'
            raise SqlState.DUPLICATE_COLUMN.error(message, position=name.position)
        columns[name.name] = target_column(relation, name)
    return list(columns.values() or relation.columns)


def refuse_if_external(relation: Table | View, event: Event) -> None:
    kind = kind_of(relation)
    if kind == "foreign table" or (kind == "dataset" and event != "insert"):
        raise SqlState.WRONG_OBJECT_TYPE.error(
            f'cannot {_VERBS[event]} {kind} "{relation.name}"',
            detail="A dataset can only be appended to."
            if kind == "dataset"
            else "It is read-only.",
        )


class _Layer(Struct, frozen=True):
    """One relation on the way down. Its expressions read the row of the lowest."""

    relation: Table | View
    values: dict[int, Expr]  # By column id.
    below: dict[int, Column] = {}  # The next relation's column that each simply shows.
    conditions: tuple[Expr, ...] = ()


class Target:
    def __init__(self, reference: TableReference, event: Event, binding: Binding) -> None:
        name, self._event, self._binding = reference.name, event, binding
        if reference.as_of:
            raise SqlState.SYNTAX_ERROR.error("AS OF SYSTEM TIME cannot name a table to change")
        relation = binding.resolve(name)
        if not isinstance(relation, Table | View) or kind_of(relation) == "materialized view":
            message = f'cannot change {kind_of(relation)} "{name.name}"'
            raise SqlState.WRONG_OBJECT_TYPE.error(message, position=name.position)
        self.named: Table | View = relation
        self._alias = reference.alias or Alias(relation.name)
        self._schema = None if reference.alias else binding.catalog.objects[relation.schema_id].name
        self._layers: list[_Layer] = []  # From the lowest up.
        self._scan = self._descend(relation)
        self.receiver = self._layers[0].relation
        self.row = self._scan.columns  # The receiver's stored row.
        self.variables = self.row if len(self._layers) == 1 else self.fresh(self._alias.name)
        binding.uses.add((relation.id, WHOLE_OBJECT))

    def _descend(self, relation: Table | View) -> Scan | ViewScan | Values:
        binding, event, alias = self._binding, self._event, self._alias.name
        scan: Scan | ViewScan | Values
        if isinstance(relation, View) and not _has_instead_trigger(relation, event):
            query = _query_of(relation, binding.catalog)
            if reason := _reason_against(query, needs_column=event != "delete"):
                raise _not_updatable(relation, event, reason)
            source = _steps(query)[1]
            assert isinstance(source, Scan | ViewScan)
            inner = source.table if isinstance(source, Scan) else source.view
            scan = self._descend(inner)
            self._layers.append(_layer(relation, query, self._layers[-1]))
            return scan
        if isinstance(relation, View):
            scan = ViewScan(_variables(relation.columns, alias), relation, binding.catalog)
        elif event == "insert":
            scan = Values(_variables(relation.stored_columns, alias), ())
        elif relation is self.named:
            scan = binding.scan(relation, alias)
        else:  # The text does not name it.
            row = _variables(relation.stored_columns, alias)
            scan = Scan(row, tuple(relation.positions), relation, relation.name)
        ids = [column.id for column in relation.columns]
        self._layers.append(_Layer(relation, dict(zip(ids, scan.columns, strict=False))))
        return scan

    def fresh(self, alias: str) -> tuple[Var, ...]:
        """Variables for one more row of the named relation."""
        return _variables(self.named.columns, alias)

    def names(self, variables: Sequence[Var], alias: str | None = None) -> Names:
        labels = [column.name for column in self.named.columns]
        if alias is None:
            return named(self._scan, variables, labels, self._alias, self._schema).names
        return named(Values(tuple(variables), ()), variables, labels, Alias(alias)).names

    def visible_rows(self) -> FromPlan:
        plan: Plan = self._scan
        if self.variables is not self.row:
            for layer in self._layers:
                plan = filtered(plan, layer.conditions)
            plan = projected(plan, self.shown(self.variables, self.row))
        return FromPlan(plan, self.names(self.variables))

    def shown(self, variables: Sequence[Var], row: Sequence[Var]) -> dict[Var, Expr]:
        """What the named relation's columns are, for a row of the receiver."""
        moved = self._moved(row)
        values = (substitute(value, moved) for value in self._layers[-1].values.values())
        return dict(zip(variables, values, strict=False))

    def checks(self, written: Sequence[Var]) -> tuple[ViewCheck, ...]:
        checks, cascaded, moved = [], False, self._moved(written)
        for layer in reversed(self._layers[1:]):
            view = layer.relation
            assert isinstance(view, View)
            if layer.conditions and (cascaded or view.check_option):
                checks.append(ViewCheck(view.name, substitute(all_of(layer.conditions), moved)))
            cascaded = cascaded or view.check_option == "cascaded"
        return tuple(reversed(checks))

    def _moved(self, row: Sequence[Var]) -> dict[Var, Expr]:
        return dict(zip(self.row, row, strict=False))

    def stored_column(self, column: Column, event: Event) -> Column:
        """The receiver's column that takes what is assigned to one of the named relation."""
        for layer in reversed(self._layers[1:]):
            if column.id not in layer.below:
                raise SqlState.FEATURE_NOT_SUPPORTED.error(
                    f'cannot {_VERBS[event]} column "{column.name}"'
                    f' of view "{layer.relation.name}"',
                    detail="View columns that are not columns of their base relation"
                    " are not updatable.",
                )
            column = layer.below[column.id]
        return column

    def defaults(self) -> dict[int, Column]:
        """For each of the receiver's columns, the uppermost one with a default for it."""
        chosen = {column.id: column for column in self.receiver.columns}
        stored = {column_id: column_id for column_id in chosen}
        for layer in self._layers[1:]:
            stored = {own: stored[c.id] for own, c in layer.below.items() if c.id in stored}
            with_default = (c for c in layer.relation.columns if c.default and c.id in stored)
            chosen.update((stored[column.id], column) for column in with_default)
        return chosen

    def record(self, event: Event, columns: Collection[Column], *rows: tuple[Var, ...]) -> None:
        """Note the change, for checking privileges. `rows` are further ways to read the target."""
        refuse_if_external(self.receiver, event)
        through, readable = None, (self.variables, *rows)
        for layer in reversed(self._layers):
            ids = tuple(column.id for column in columns)
            self._binding.writes.append(Write(layer.relation, event, ids, readable, through))
            if isinstance(layer.relation, View):
                columns = [layer.below[each] for each in ids if each in layer.below]
                through, readable = layer.relation, (self.row,)


def why_not_updatable(view: View, catalog: Catalog) -> str | None:
    """The reason that rows cannot be written through the view without a trigger, if any."""
    return _reason_against(_query_of(view, catalog), needs_column=True)


def computed_columns(view: View, catalog: Catalog) -> set[int]:
    """The ids of an updatable view's columns that cannot be written, as they show no column."""
    pairs = zip(view.columns, _inlined(_query_of(view, catalog))[0], strict=True)
    return {column.id for column, value in pairs if not isinstance(value, Var)}


def _variables(columns: Sequence[Column], alias: str) -> tuple[Var, ...]:
    return tuple(Var(f"{alias}.{column.name}", type=column.type) for column in columns)


def _has_instead_trigger(view: View, event: Event) -> bool:
    return any(each.timing == "instead of" and event in each.events for each in view.triggers)


def _query_of(view: View, catalog: Catalog) -> Branch:
    return stored_plans.view_query(ViewScan(_variables(view.columns, view.name), view, catalog))


def _steps(query: Branch) -> tuple[list[Plan], Plan]:
    """The nodes that keep one row for each row that they pass, lowest first, and their source."""
    steps, plan = [], query.plan
    while isinstance(plan, Project | Filter | Sort):
        steps.append(plan)
        plan = plan.source
    return list(reversed(steps)), plan


def _inlined(query: Branch) -> tuple[list[Expr], list[Expr]]:
    """The query's values and conditions, in terms of its source's columns."""
    definitions: dict[Var, Expr] = {}
    conditions = []
    for step in _steps(query)[0]:
        if isinstance(step, Project):
            definitions |= {var: substitute(v, definitions) for var, v in step.definitions.items()}
        elif isinstance(step, Filter):
            conditions += [substitute(condition, definitions) for condition in step.conditions]
    return [substitute(value, definitions) for value in query.values], conditions


def _reason_against(query: Branch, needs_column: bool) -> str | None:
    source = _steps(query)[1]
    if not isinstance(source, Scan | ViewScan) or (isinstance(source, Scan) and source.table.query):
        return (
            "Only views that select from a single table or view, without grouping, DISTINCT, WITH,"
            " LIMIT, window functions or set-returning functions, are automatically updatable."
        )
    if needs_column and not any(isinstance(value, Var) for value in _inlined(query)[0]):
        return "Views that have no updatable columns are not automatically updatable."
    return None


def _layer(view: View, query: Branch, inner: _Layer) -> _Layer:
    source = _steps(query)[1]
    by_id = {column.id: column for column in inner.relation.columns}
    ids = source.column_ids if isinstance(source, Scan) else by_id
    pairs = zip(source.outputs, ids, strict=False)
    columns: dict[Expr, Column] = {var: by_id[each] for var, each in pairs if each in by_id}
    lowest = {var: inner.values[columns[var].id] for var in source.outputs if var in columns}
    values, conditions = _inlined(query)
    own = {column.id: value for column, value in zip(view.columns, values, strict=True)}
    return _Layer(
        view,
        {column_id: substitute(value, lowest) for column_id, value in own.items()},
        {column_id: columns[value] for column_id, value in own.items() if isinstance(value, Var)},
        tuple(substitute(condition, lowest) for condition in conditions),
    )


def _not_updatable(view: View, event: Event, reason: str) -> Exception:
    return SqlState.OBJECT_NOT_IN_PREREQUISITE_STATE.error(
        f'cannot {_VERBS[event]} view "{view.name}"',
        detail=reason,
        hint=f"Give the view an INSTEAD OF {event.upper()} trigger.",
    )
