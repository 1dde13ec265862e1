"""The relations of pg_catalog about schemas, tables, views, indexes and sequences."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import cache, partial

from splicepy.access.authority import owner_of
from splicepy.catalog.objects import (
    Check,
    Column,
    ForeignKey,
    Index,
    Schema,
    Sequence,
    Table,
    View,
    kind_of,
)
from splicepy.executor.ddl.forms import parse_expression
from splicepy.introspection import oids
from splicepy.introspection.acl import acl_of, column_acl
from splicepy.introspection.measures import sequence_state
from splicepy.introspection.model import Model, has_default, is_system
from splicepy.introspection.rows.filling import Fields, Rows, fills, personal
from splicepy.introspection.rows.fixtures import operator_class
from splicepy.introspection.texts.tables import index_text, is_unique
from splicepy.introspection.texts.views import view_text
from splicepy.introspection.trees import tree
from splicepy.introspection.types import TypeEntry
from splicepy.introspection.viewer import Viewer
from splicepy.planner.binder.column_names import UNNAMED, column_name
from splicepy.planner.system_views import SEQUENCE_COLUMNS
from splicepy.values.binary_forms import type_modifier
from splicepy.values.identifiers import vector

_ACTIONS = {"no action": "a", "restrict": "r", "cascade": "c", "set null": "n", "set default": "d"}
_TRIGGER_BITS = {
    "before": 2,
    "after": 0,
    "instead of": 64,
    "insert": 4,
    "delete": 8,
    "update": 16,
    "truncate": 32,
}
_FIRING = {None: "O", "always": "A", "replica": "R"}
_LOCAL = {"attcacheoff": -1, "attislocal": True}


@fills("pg_namespace")
def _schemas(viewer: Viewer) -> Rows:
    for each in viewer.model.all(Schema):
        acl = acl_of(viewer.model, each)
        yield {"oid": each.id, "nspname": each.name, "nspowner": owner_of(each), "nspacl": acl}


def _row_counts(viewer: Viewer) -> tuple[int | None, ...]:
    return tuple(map(viewer.host.overview.known_rows, viewer.model.stored_tables))


@fills("pg_class", _row_counts)
def _classes(viewer: Viewer) -> Rows:
    model = viewer.model

    def placed(item: Table | View | Sequence) -> Fields:
        rows = None
        if isinstance(item, Table) and not is_system(item):
            rows = viewer.host.overview.known_rows(item)
        return {
            "oid": item.id,
            "relname": item.name,
            "relnamespace": item.schema_id,
            "relowner": owner_of(item),
            "reltuples": -1.0 if rows is None else float(rows),
            "relpersistence": "t" if model.catalog.is_temporary(item) else "p",
            "relispopulated": True,
            "relreplident": "n",
        }

    for item in model.tables_and_views:
        fields = {
            **placed(item),
            "reltype": oids.ROW_TYPE + item.id,
            "relhasrules": item.query is not None,
            "relhastriggers": bool(item.triggers),
            "relacl": acl_of(model, item),
        }
        if isinstance(item, View):
            options = (f"check_option={item.check_option}",) if item.check_option else None
            yield {**fields, "relkind": "v", "relnatts": len(item.columns), "reloptions": options}
            continue
        yield {
            **fields,
            "relkind": {"materialized view": "m", "foreign table": "f"}.get(kind_of(item), "r"),
            "relam": oids.HEAP,
            "relfilenode": item.storage_id,
            "relnatts": _last_column(item),
            "relchecks": len(item.checks),
            "relhasindex": bool(item.indexes or item.primary_key_name),
            # PostgreSQL enforces foreign keys by triggers, and clients look for keys only if so.
            "relhastriggers": bool(
                item.triggers or item.foreign_keys or item.id in model.referenced
            ),
            "relispopulated": item.populated,
            "reloptions": (period := item.period)
            and (
                f"cohort_type={period.type}",
                f"cohort_from={period.start}",
                f"cohort_to={period.end}",
            ),
            "relreplident": "n" if is_system(item) else "d",
        }
    for each in model.all(Sequence):
        own = {"relkind": "S", "relnatts": 3, "reltuples": 1.0, "relacl": acl_of(model, each)}
        yield {**placed(each), **own}
    for table, index in model.indexes.values():
        yield {
            **placed(table),
            "oid": index.id,
            "relname": index.name,
            "relkind": "i",
            "relam": oids.GIN if index.method == "gin" else oids.BTREE,
            "relfilenode": index.storage_id,
            "relnatts": len(index.keys) + len(index.include),
        }


def _last_column(item: Table | View) -> int:
    """A column's id is its attnum, and as there, a dropped one leaves a gap."""
    return max(getattr(item, "next_column_id", 0) - 1, *(c.id for c in item.columns), 0)


def _index_columns(table: Table, index: Index) -> Iterator[Column]:
    taken: Counter[str] = Counter()
    sources = [(key.source, key.type) for key in index.keys]
    sources += [(column, table.column(column).type) for column in index.include]
    for number, (source, type) in enumerate(sources, 1):
        if isinstance(source, int):
            name = table.column(source).name
        else:
            name = column_name(parse_expression(source.text)).replace(UNNAMED, "expr")
        yield Column(number, f"{name}{taken[name] or ''}", type)
        taken[name] += 1


@cache
def _layout(length: int, by_value: bool, alignment: str, storage: str) -> Fields:
    sizes = {"attlen": length, "attbyval": by_value, "attalign": alignment, "attstorage": storage}
    return {**_LOCAL, **sizes}


def _attribute(relation_oid: int, column: Column, type: TypeEntry) -> Fields:
    return {
        **_layout(type.length, type.by_value, type.alignment, type.storage),
        "attrelid": relation_oid,
        "attname": column.name,
        "attnum": column.id,
        "atttypid": type.oid,
        "atttypmod": type_modifier(column.type),
        "attndims": int(type.is_array),
        "attstattarget": -1,
        "attcollation": type.collation,
        "attnotnull": column.not_null,
        "atthasdef": has_default(column),
        "atthasmissing": column.missing is not None,
        "attidentity": {None: "", "always": "a", "by default": "d"}[column.identity],
        "attgenerated": "s" if column.generated else "",
    }


@fills("pg_attribute")
def _attributes(viewer: Viewer) -> Rows:
    model = viewer.model
    for item in model.tables_and_views:
        columns = {column.id: column for column in item.columns}
        for number in range(1, _last_column(item) + 1):
            if column := columns.get(number):
                fields = _attribute(item.id, column, model.type_of(column.type))
                yield {**fields, "attacl": column_acl(model, item, number)}
            else:
                name = f"........pg.dropped.{number}........"
                gap = {"attrelid": item.id, "attname": name, "attnum": number, "atttypmod": -1}
                yield {**_layout(4, True, "i", "p"), **gap, "attisdropped": True}
    for sequence in model.all(Sequence):
        for number, (name, type) in enumerate(SEQUENCE_COLUMNS.items(), 1):
            yield _attribute(sequence.id, Column(number, name, type, True), model.type_of(type))
    for table, index in model.indexes.values():
        for column in _index_columns(table, index):
            yield _attribute(index.id, column, model.type_of(column.type))


@fills("pg_attrdef")
def _defaults(viewer: Viewer) -> Rows:
    for oid, (item, column) in viewer.model.parts.defaults.items():
        yield {"oid": oid, "adrelid": item.id, "adnum": column.id, "adbin": tree("DEFAULT", oid)}


@fills("pg_index")
def _indexes(viewer: Viewer) -> Rows:
    for table, index in viewer.model.indexes.values():
        types = [viewer.model.type_of(key.type) for key in index.keys]
        yield {
            "indexrelid": index.id,
            "indrelid": table.id,
            "indnatts": len(index.keys) + len(index.include),
            "indnkeyatts": len(index.keys),
            "indisunique": is_unique(index),
            "indnullsnotdistinct": not index.nulls_distinct,
            "indisprimary": index.primary,
            "indimmediate": not index.deferrable,
            "indisvalid": not index.building,
            "indisready": True,
            "indislive": True,
            "indkey": vector([*(column or 0 for column in index.key_columns), *index.include]),
            "indcollation": vector(type.collation for type in types),
            "indclass": vector(map(partial(operator_class, index), index.keys, types)),
            "indoption": vector(key.descending + 2 * key.nulls_first for key in index.keys),
            "indexprs": tree("KEYS", index.id) if None in index.key_columns else None,
            "indpred": index.predicate and tree("PREDICATE", index.id),
        }


@fills("pg_constraint")
def _constraints(viewer: Viewer) -> Rows:
    for oid, each in viewer.model.parts.constraints.items():
        part, (deferrable, deferred) = each.part, each.deferral
        fields = {
            "oid": oid,
            "conname": part.name,
            "connamespace": each.table.schema_id,
            "contype": each.kind,
            "condeferrable": deferrable,
            "condeferred": deferred,
            "convalidated": each.is_valid,
            "conrelid": each.table.id,
            "conindid": each.index_oid,
            **dict.fromkeys(("confupdtype", "confdeltype", "confmatchtype"), " "),
            "conislocal": True,
            "connoinherit": not isinstance(part, Check),
            "conkey": each.columns or None,
            "conbin": tree("CHECK", oid) if isinstance(part, Check) else None,
        }
        if isinstance(part, ForeignKey):
            fields |= {
                "confrelid": part.parent_id,
                "confkey": part.parent_columns,
                "confupdtype": _ACTIONS[part.on_update],
                "confdeltype": _ACTIONS[part.on_delete],
                "confdelsetcols": part.cleared_columns or None,
                "confmatchtype": "f" if part.match_full else "s",
            }
        yield fields


@fills("pg_trigger")
def _triggers(viewer: Viewer) -> Rows:
    for oid, (item, trigger) in viewer.model.parts.triggers.items():
        bits = sum(_TRIGGER_BITS[each] for each in (trigger.timing, *trigger.events))
        yield {
            "oid": oid,
            "tgrelid": item.id,
            "tgname": trigger.name,
            "tgfoid": trigger.function_id,
            "tgtype": bits + trigger.for_each_row,
            "tgenabled": _FIRING[trigger.replication] if trigger.enabled else "D",
            "tgdeferrable": trigger.deferrable,
            "tginitdeferred": trigger.initially_deferred,
            "tgnargs": len(trigger.arguments),
            "tgattr": vector(trigger.columns),
            "tgargs": "".join(f"{each}\0" for each in trigger.arguments).encode(),
            "tgqual": trigger.when and tree("WHEN", oid),
            "tgoldtable": trigger.old_table,
            "tgnewtable": trigger.new_table,
        }


@fills("pg_rewrite")
def _rules(viewer: Viewer) -> Rows:
    for item in viewer.model.tables_and_views:
        if item.query:
            yield {
                "oid": oids.COMPANION + item.id,
                "rulename": "_RETURN",
                "ev_class": item.id,
                "ev_type": "1",
                "ev_enabled": "O",
                "is_instead": True,
                "ev_qual": "<>",
                "ev_action": tree("QUERY", item.id),
            }


@fills("pg_sequence")
def _sequence_options(viewer: Viewer) -> Rows:
    for each in viewer.model.all(Sequence):
        yield {
            "seqrelid": each.id,
            "seqtypid": each.type.oid,
            "seqstart": each.start,
            "seqincrement": each.increment,
            "seqmax": each.maximum,
            "seqmin": each.minimum,
            "seqcache": each.cache,
            "seqcycle": each.cycle,
        }


def _named(model: Model, item: Table | View | Sequence, kind: str) -> Fields:
    return {
        "schemaname": model.schema_name(item.schema_id),
        f"{kind}name": item.name,
        f"{kind}owner": model.owner_name(item),
    }


@fills("pg_sequences", None)
def _sequences(viewer: Viewer) -> Rows:
    for each in viewer.model.all(Sequence):
        if viewer.is_foreign(each):
            continue
        value, is_called = sequence_state(viewer, each)
        may_see = viewer.user.has(each, "select") or viewer.user.has(each, "usage")
        yield {
            **_named(viewer.model, each, "sequence"),
            "data_type": each.type.oid,
            "start_value": each.start,
            "min_value": each.minimum,
            "max_value": each.maximum,
            "increment_by": each.increment,
            "cycle": each.cycle,
            "cache_size": each.cache,
            "last_value": value if is_called and may_see else None,
        }


@fills("pg_tables")
def _tables(viewer: Viewer) -> Rows:
    model = viewer.model
    for each in model.all(Table):
        if kind_of(each) in ("table", "dataset"):
            yield {
                **_named(model, each, "table"),
                "hasindexes": bool(each.indexes or each.primary_key_name),
                "hasrules": False,
                "hastriggers": bool(
                    each.triggers or each.foreign_keys or each.id in model.referenced
                ),
                "rowsecurity": False,
            }


@fills("pg_views", personal)
def _views(viewer: Viewer) -> Rows:
    for each in viewer.model.all(View):
        yield {**_named(viewer.model, each, "view"), "definition": view_text(viewer, each.id)}


@fills("pg_matviews", personal)
def _materialized_views(viewer: Viewer) -> Rows:
    for each in viewer.model.stored_tables:
        if each.query:
            yield {
                **_named(viewer.model, each, "matview"),
                "hasindexes": bool(each.indexes),
                "ispopulated": each.populated,
                "definition": view_text(viewer, each.id),
            }


@fills("pg_indexes", personal)
def _index_texts(viewer: Viewer) -> Rows:
    for table, index in viewer.model.indexes.values():
        yield {
            "schemaname": viewer.model.schema_name(table.schema_id),
            "tablename": table.name,
            "indexname": index.name,
            "indexdef": index_text(viewer, table, index),
        }
