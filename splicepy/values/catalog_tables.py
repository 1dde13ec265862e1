"""The table functions that queries over the catalog use."""

from __future__ import annotations

from collections.abc import Iterator

from splicepy.values import types as t
from splicepy.values.catalog_functions import asking
from splicepy.values.routines import ANYARRAY, TableFunction, Template
from splicepy.values.types import Row, SqlType, array_of, record_of


def _numbered(types: tuple[SqlType, ...]) -> TableFunction:
    assert types[0].element is not None
    result = record_of((("x", types[0].element), ("n", t.INTEGER)))
    return TableFunction(
        "_pg_expandarray", types, result, lambda array: ((x, n) for n, x in enumerate(array, 1))
    )


def _options(array: Row) -> Iterator[Row]:
    for name, equals, value in (each.partition("=") for each in array if each is not None):
        yield name, value if equals else None


def _answered(name: str, arguments: tuple[SqlType, ...], **columns: SqlType) -> TableFunction:
    result = record_of(columns.items())
    return TableFunction(name, arguments, result, asking(name), needs_environment=True)


def routines() -> Iterator[TableFunction | Template]:
    yield Template("_pg_expandarray", (ANYARRAY,), _numbered)
    yield _answered(
        "aclexplode",
        (array_of(t.ACLITEM),),
        grantor=t.OID,
        grantee=t.OID,
        privilege_type=t.TEXT,
        is_grantable=t.BOOLEAN,
    )
    yield _answered(
        "pg_get_keywords",
        (),
        word=t.TEXT,
        catcode=t.SINGLE_CHAR,
        barelabel=t.BOOLEAN,
        catdesc=t.TEXT,
        baredesc=t.TEXT,
    )
    options = record_of((("option_name", t.TEXT), ("option_value", t.TEXT)))
    yield TableFunction("pg_options_to_table", (array_of(t.TEXT),), options, _options)
    # No table is a partition or has any, and for such a table this gives no rows.
    yield TableFunction(
        "pg_partition_ancestors", (t.REGCLASS,), t.REGCLASS, lambda oid: iter(()), column="relid"
    )
