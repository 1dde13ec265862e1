"""Binding FROM: tables, views, common tables, subqueries, functions and joins."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from splicepy.catalog.objects import WHOLE_OBJECT, Table, View, kind_of
from splicepy.catalog.objects import Sequence as SequenceObject
from splicepy.errors import SqlState, unsupported
from splicepy.planner.binder.coercion import require, settle, unify
from splicepy.planner.binder.composites import applied, make_row
from splicepy.planner.binder.context import Binding, Bound
from splicepy.planner.binder.operators import operate
from splicepy.planner.binder.scalars import bind, bind_condition
from splicepy.planner.binder.scope import NamedColumn, Names, Range, Scope, null_extended
from splicepy.planner.binder.system_relations import find_catalog_relation, own_view, system_scan
from splicepy.planner.binder.table_calls import bind_from_call
from splicepy.planner.binder.time_travel import bind_moment
from splicepy.planner.expressions import Coalesce, Expr, Var, conjuncts, constant, in_order
from splicepy.planner.plans import (
    CommonScan,
    FunctionScan,
    Join,
    Plan,
    Scan,
    SystemScan,
    TableCall,
    ViewScan,
    as_columns,
    filtered,
    one_row,
    projected,
)
from splicepy.planner.system_views import SEQUENCE_COLUMNS
from splicepy.sql.syntax import queries as syntax
from splicepy.values.types import BIGINT, DOUBLE, OID, REAL, TEXT


class FromPlan(Struct, frozen=True):
    plan: Plan
    names: Names


def bind_sources(
    items: Sequence[syntax.FromItem], outer: Scope, first: FromPlan | None = None
) -> FromPlan:
    """Join the items of a FROM clause. `outer` holds what the enclosing queries offer."""
    result = first
    for item in items:
        source = _item(item, outer, result.names if result else Names())
        if result is not None:
            joined = Join("inner", result.plan, source.plan)
            source = FromPlan(joined, result.names.beside(source.names))
        result = source
    return result or FromPlan(one_row(), Names())


def named(
    plan: Plan,
    columns: Sequence[Var],
    names: Sequence[str],
    alias: syntax.Alias,
    schema: str | None = None,
) -> FromPlan:
    if len(alias.columns) > len(names):
        raise SqlState.INVALID_COLUMN_REFERENCE.error(
            f'table "{alias.name}" has {len(names)} columns available'
            f" but {len(alias.columns)} columns specified"
        )
    visible = tuple(map(NamedColumn, (*alias.columns, *names[len(alias.columns) :]), columns))
    item = Range(alias.name, visible, schema, plan)
    return FromPlan(plan, Names((item,), visible))


def _item(node: syntax.FromItem, outer: Scope, lateral: Names) -> FromPlan:
    match node:
        case syntax.TableReference():
            source = bind_table(node, outer)
            if node.sample is None:
                return source
            return replace(source, plan=_sampled(source.plan, node.sample, outer.child(lateral)))
        case syntax.DerivedTable():
            if node.alias is None:
                raise SqlState.SYNTAX_ERROR.error(
                    "subquery in FROM must have an alias",
                    hint="For example, FROM (SELECT ...) AS name.",
                )
            scope = outer.child(lateral if node.lateral else None, "FROM")
            return _derived(scope.bind_query(node.query, scope), node.alias, outer)
        case syntax.FunctionTable() | syntax.RowsFrom():
            return _functions(node, outer.child(lateral, "functions in FROM"))
        case syntax.Join():
            return _join(node, outer, lateral)


def _derived(query: Bound, alias: syntax.Alias, scope: Scope) -> FromPlan:
    # Fresh columns, so that GROUP BY cannot mistake them for those of the tables inside.
    values = [settle(scope.binding, value) for value in query.values]
    pairs = zip(query.names, values, strict=True)
    definitions = {Var(f"{alias.name}.{name}", type=value.type): value for name, value in pairs}
    return named(projected(query.plan, definitions), list(definitions), query.names, alias)


def bind_table(node: syntax.TableReference, scope: Scope) -> FromPlan:
    binding, name = scope.binding, node.name
    alias = node.alias or syntax.Alias(name.name)
    common = None if name.schema else scope.common_table(name.name)
    system = None if common else _system_relation(name, node.alias, binding)
    if node.as_of and (common or system):
        raise unsupported("AS OF SYSTEM TIME on anything but a table or view", name.position)
    lender = None if common or name.schema else binding.variables
    if lender is not None and (rows := lender.relation(name.name)):
        fields = rows.result.fields or ()
        columns = tuple(Var(f"{alias.name}.{label}", type=kind) for label, kind in fields)
        reading = FunctionScan(columns, (TableCall(rows, (), len(fields)),))
        return named(reading, columns, [label for label, _ in fields], alias)
    if common:
        query = common.definition
        if common.changes and not query.names:
            message = f'WITH query "{name.name}" does not have a RETURNING clause'
            raise SqlState.FEATURE_NOT_SUPPORTED.error(message, position=name.position)
        pairs = zip(query.names, query.values, strict=True)
        columns = tuple(Var(f"{alias.name}.{label}", type=value.type) for label, value in pairs)
        reads = (common.identity,) if common.is_previous_round else in_order(query.plan.free)
        scan = CommonScan(columns, common.identity, reads)
        (item,) = named(scan, columns, query.names, alias).names.ranges
        visible = tuple(replace(c, starred=c.name not in common.unstarred) for c in item.columns)
        return FromPlan(scan, Names((replace(item, columns=visible),), visible))
    if system:
        return system

    as_of = bind_moment(node.as_of, scope) if node.as_of else None
    catalog = binding.catalog if as_of is None else binding.session.catalog_at(as_of)
    relation = binding.resolve(name, catalog)
    if isinstance(relation, SequenceObject):
        if node.as_of:
            raise unsupported("AS OF SYSTEM TIME on a sequence", name.position)
        binding.uses.add((relation.id, WHOLE_OBJECT))
        state = system_scan(f"sequence.{relation.id}", alias.name, SEQUENCE_COLUMNS)
        return named(state, state.columns, list(SEQUENCE_COLUMNS), alias)
    if not isinstance(relation, Table | View):
        message = f'cannot read from {kind_of(relation)} "{name.name}"'
        raise SqlState.WRONG_OBJECT_TYPE.error(message, position=name.position)
    if as_of is not None and kind_of(relation) == "foreign table":
        raise unsupported("AS OF SYSTEM TIME on a foreign table", name.position)
    names = [column.name for column in relation.columns]
    schema = None if node.alias else catalog.objects[relation.schema_id].name
    if isinstance(relation, Table):
        table_scan = binding.scan(relation, alias.name, as_of)
        return named(table_scan, table_scan.columns, names, alias, schema)
    binding.uses.add((relation.id, WHOLE_OBJECT))
    columns = tuple(Var(f"{alias.name}.{c.name}", type=c.type) for c in relation.columns)
    return named(ViewScan(columns, relation, catalog, as_of), columns, names, alias, schema)


def _sampled(scan: Plan, node: syntax.Sample, scope: Scope) -> Plan:
    """Both methods decide row by row; with a seed, by a hash of the row's key."""
    binding, method = scope.binding, node.method
    scope.clause = "functions in FROM"
    if not isinstance(scan, Scan):
        raise SqlState.FEATURE_NOT_SUPPORTED.error(
            "TABLESAMPLE clause can only be applied to tables and materialized views"
        )
    if method.name not in ("bernoulli", "system") or method.schema not in (None, "pg_catalog"):
        message = f"tablesample method {method.name} does not exist"
        raise SqlState.UNDEFINED_OBJECT.error(message, position=method.position)
    if len(method.arguments) != 1:
        message = f"tablesample method {method.name} requires 1 argument"
        raise SqlState.INVALID_TABLESAMPLE_ARGUMENT.error(message, position=method.position)
    arguments = [require(binding, bind(method.arguments[0], scope), REAL, "TABLESAMPLE")]
    if node.seed is None:
        arguments.append(applied(binding, "random", []))
    else:
        key = make_row(binding, [scan.columns[scan.column_ids.index(c)] for c in scan.table.key])
        seed = require(binding, bind(node.seed, scope), DOUBLE, "REPEATABLE")
        arguments += seed, require(binding, key, TEXT, "REPEATABLE")
    return filtered(scan, [applied(binding, "SAMPLE", arguments)])


def _system_relation(
    name: syntax.Name, given: syntax.Alias | None, binding: Binding
) -> FromPlan | None:
    alias = given or syntax.Alias(name.name)
    if types := own_view(name):
        scan = SystemScan(tuple(Var(label, type=kind) for label, kind in types.items()), name.name)
        return named(scan, scan.columns, list(types), alias)
    found = find_catalog_relation(binding, name)
    if found is None:
        return None
    schema, relation = found
    types = {column.name: column.type for column in relation.columns}
    scan = system_scan(f"{schema}.{name.name}", alias.name, types)
    source = named(scan, scan.columns, list(types), alias, None if given else schema)
    if isinstance(relation, View):
        return source
    own_oid = Var(f"{alias.name}.tableoid", type=OID)
    visible = (*source.names.columns, NamedColumn("tableoid", own_oid, starred=False))
    item = replace(source.names.ranges[0], columns=visible)
    return FromPlan(projected(scan, {own_oid: constant(relation.id, OID)}), Names((item,), visible))


def _functions(node: syntax.FunctionTable | syntax.RowsFrom, scope: Scope) -> FromPlan:
    functions = node.functions if isinstance(node, syntax.RowsFrom) else (node,)
    alias = node.alias or syntax.Alias(functions[0].call.name)
    lone_name = alias.name if len(functions) == 1 else None
    bound = [bind_from_call(function, scope, bind, lone_name) for function in functions]
    calls, fields = tuple(call for call, _ in bound), [each for _, own in bound for each in own]
    if node.ordinality:
        fields.append(("ordinality", BIGINT))
    columns = tuple(Var(f"{alias.name}.{name}", type=kind) for name, kind in fields)
    is_scalar = len(columns) == 1 and calls[0].width is None
    plan: Plan = FunctionScan(columns, calls, node.ordinality)
    if is_scalar and calls[0].function is None:
        plan = projected(one_row(), {columns[0]: calls[0].arguments[0]})
    names = named(plan, columns, [name for name, _ in fields], alias).names
    item = replace(names.ranges[0], plan=None, scalar=is_scalar)
    return FromPlan(plan, replace(names, ranges=(item,)))


def _join(node: syntax.Join, outer: Scope, lateral: Names) -> FromPlan:
    left = _item(node.left, outer, lateral)
    right = _item(node.right, outer, lateral.beside(left.names))
    if node.kind in ("right", "full") and not right.plan.free.isdisjoint(left.plan.output_set):
        raise SqlState.INVALID_COLUMN_REFERENCE.error(
            "invalid reference to FROM-clause entry",
            detail="The combining JOIN type must be INNER or LEFT for a LATERAL reference.",
        )
    if node.kind in ("right", "full"):
        left = FromPlan(*null_extended(left.plan, left.names, outer.binding))
    if node.kind in ("left", "full"):
        right = FromPlan(*null_extended(right.plan, right.names, outer.binding))
    names = left.names.beside(right.names)
    scope = outer.child(names, "JOIN conditions")
    conditions = conjuncts(bind_condition(node.on, scope, "JOIN/ON")) if node.on else ()
    shared = node.using
    if node.natural:
        on_right = {column.name for column in right.names.columns if column.starred}
        shared = tuple(column.name for column in left.names.columns if column.name in on_right)
    merged, equalities = _merge(shared, node.kind, left.names, right.names, scope)
    conditions += equalities
    if node.kind == "right":
        plan: Plan = Join("left", right.plan, left.plan, conditions)
    else:
        plan = Join(node.kind, left.plan, right.plan, conditions)
    plan, variables = as_columns(plan, merged)
    rest = (column for column in names.columns if column.name not in shared)
    columns = (*map(NamedColumn, shared, variables), *rest)
    if node.using_alias:
        names = names.beside(Names((Range(node.using_alias, columns[: len(shared)]),)))
    if node.alias:
        shown = [column for column in columns if column.starred]
        names = named(plan, [c.var for c in shown], [c.name for c in shown], node.alias).names
        return FromPlan(plan, Names((replace(names.ranges[0], is_join=True),), names.columns))
    return FromPlan(plan, Names(names.ranges, columns))


def _merge(
    shared: Sequence[str], kind: str, left: Names, right: Names, scope: Scope
) -> tuple[list[Expr], tuple[Expr, ...]]:
    """For USING: the value of each merged column, and the join's conditions."""
    merged: list[Expr] = []
    conditions = []
    for place, name in enumerate(shared):
        if name in shared[:place]:
            message = f'column name "{name}" appears more than once in USING clause'
            raise SqlState.DUPLICATE_COLUMN.error(message)
        pair = [_shared_column(name, left, "left"), _shared_column(name, right, "right")]
        scope.binding.read.update(pair)
        result_type, values = unify(scope.binding, pair, "JOIN/USING")
        conditions.append(operate(scope.binding, "=", *pair))
        if kind == "full":
            merged.append(Coalesce(type=result_type, operands=tuple(values)))
        else:
            # An inner join shows whichever side needs no cast.
            takes_right = kind == "inner" and values[0] is not pair[0] and values[1] is pair[1]
            merged.append(values[kind == "right" or takes_right])
    return merged, tuple(conditions)


def _shared_column(name: str, names: Names, side: str) -> Var:
    found = [column.var for column in names.columns if column.name == name]
    if len(found) > 1:
        message = f'common column name "{name}" appears more than once in {side} table'
        raise SqlState.AMBIGUOUS_COLUMN.error(message)
    if not found:
        message = f'column "{name}" specified in USING clause does not exist in {side} table'
        raise SqlState.UNDEFINED_COLUMN.error(message)
    return found[0]
