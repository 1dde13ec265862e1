"""One varied schema, described by splicepy and by PostgreSQL: to SQL, to ORMs and to pg_dump."""

import re
import subprocess
import sys
import warnings
from pathlib import Path

import psycopg
import pytest

from splicepy.introspection.declared import SYSTEM
from tests.support import postgres
from tests.support.wire import serving

SCHEMA = Path(__file__).with_name("varied.sql").read_text()
OWN = "(SELECT oid FROM pg_namespace WHERE nspname IN ('public', 'app'))"
RELATIONS = f"(SELECT oid FROM pg_class WHERE relnamespace IN {OWN})"

# For each catalog: which rows, what to compute, and the columns that may differ, mostly oids.
CATALOGS = {
    "pg_class": (
        f"oid IN {RELATIONS}",
        "reltype::regtype, obj_description(oid, 'pg_class')",
        "oid relnamespace reltype relfilenode reltoastrelid relfrozenxid relminmxid relpages"
        " reltuples",
    ),
    "pg_attribute": (
        f"attnum > 0 AND attrelid IN {RELATIONS}",
        "attrelid::regclass, format_type(atttypid, atttypmod), col_description(attrelid, attnum)",
        "attrelid atttypid attcollation",
    ),
    "pg_attrdef": (
        "true",
        "adrelid::regclass, pg_get_expr(adbin, adrelid), pg_get_expr(adbin, adrelid, true)",
        "oid adrelid adbin",
    ),
    "pg_constraint": (
        f"connamespace IN {OWN}",
        """conindid::regclass, confrelid::regclass, pg_get_constraintdef(oid),
        pg_get_constraintdef(oid, true), ARRAY(SELECT unnest(conkey) ORDER BY 1)""",
        "oid connamespace conrelid conindid confrelid conkey conbin conpfeqop conppeqop conffeqop",
    ),
    "pg_index": (
        f"indrelid IN {RELATIONS}",
        """pg_get_indexdef(indexrelid), pg_get_indexdef(indexrelid, 0, true),
        pg_get_indexdef(indexrelid, 2, true), pg_get_expr(indexprs, indrelid),
        pg_get_expr(indpred, indrelid), (SELECT opcname FROM pg_opclass WHERE oid = indclass[0])""",
        "indexrelid indrelid indclass indexprs indpred",
    ),
    "pg_type": (
        f"typnamespace IN {OWN} OR oid IN (SELECT atttypid FROM pg_attribute"
        f" WHERE attnum > 0 AND attrelid IN {RELATIONS})",
        "oid::regtype, typelem::regtype, typarray::regtype, typrelid::regclass",
        "oid typnamespace typrelid typelem typarray typsubscript typmodin typmodout typanalyze",
    ),
    "pg_enum": ("true", "enumtypid::regtype", "oid enumtypid"),
    "pg_proc": (
        f"pronamespace IN {OWN}",
        """oid::regprocedure, pg_get_functiondef(oid), pg_get_function_identity_arguments(oid),
        proallargtypes::regtype[], pg_get_expr(proargdefaults, 0)""",
        "oid pronamespace prolang prorettype proargtypes proallargtypes proargdefaults",
    ),
    "pg_trigger": (
        "NOT tgisinternal",
        "pg_get_triggerdef(oid), pg_get_triggerdef(oid, true)",
        "oid tgrelid tgfoid tgqual",
    ),
    "pg_depend": (
        f"refobjid IN {RELATIONS} AND classid = 'pg_attrdef'::regclass",
        """pg_describe_object(classid, objid, objsubid),
        pg_describe_object(refclassid, refobjid, refobjsubid)""",
        "objid refobjid",
    ),
    "pg_description": ("objoid > 16383", "classoid::regclass", "objoid"),
    "pg_sequences": ("true", "1", ""),
    "pg_tables": ("schemaname IN ('public', 'app')", "1", ""),
    "pg_indexes": ("schemaname IN ('public', 'app')", "1", ""),
}
STANDARD_VIEWS = """
    check_constraints column_privileges columns constraint_column_usage constraint_table_usage
    key_column_usage parameters referential_constraints role_table_grants routine_privileges
    routines sequences table_constraints table_privileges tables triggered_update_columns triggers
    view_table_usage views
"""


@pytest.fixture(scope="module")
def urls(postgres_server, tmp_path_factory):
    """Of splicepy and of PostgreSQL."""
    with (
        serving(tmp_path_factory.mktemp("varied") / "db") as server,
        postgres.empty_database(postgres_server) as oracle_url,
    ):
        for url in (server.url, oracle_url):
            with psycopg.connect(url, autocommit=True) as connection:
                connection.execute(SCHEMA)
        yield server.url, oracle_url


def neutral(value):
    """Without the names of the user and the database, and the oids that some names hold."""
    text = re.sub(r"test_[0-9a-f]{32}|oracle", "splicepy", str(value))
    return re.sub(r"\d{4,5}_\d{5}_|_\d{5}\b", "#", text)


def rows_of(url, relation, condition, computed="1", left_out=""):
    with psycopg.connect(url) as connection:
        heading = connection.execute(f"SELECT * FROM {relation} LIMIT 0").description
        names = ", ".join(c.name for c in heading if c.name not in left_out.split())
        query = f"SELECT ROW({names}, {computed})::text FROM {relation} WHERE {condition}"
        return sorted(neutral(text) for (text,) in connection.execute(query))


@pytest.mark.parametrize("name", CATALOGS)
def test_catalog(urls, name):
    ours, theirs = (rows_of(url, name, *CATALOGS[name]) for url in urls)
    assert theirs and ours == theirs


@pytest.mark.parametrize("name", STANDARD_VIEWS.split())
def test_information_schema(urls, name):
    view = SYSTEM.find("information_schema", name, ())
    schema = next(column.name for column in view.columns if column.name.endswith("_schema"))
    selection = f"information_schema.{name}", f"{schema} IN ('public', 'app')"
    ours, theirs = (rows_of(url, *selection, left_out="view_definition") for url in urls)
    assert theirs and ours == theirs


def test_every_relation_has_the_columns_of_postgres_and_can_be_read(urls):
    stand_ins = {869, 2277, 3220, 3361, 3402, 5017}  # Types that splicepy lacks, shown as text.
    with psycopg.connect(urls[0]) as ours, psycopg.connect(urls[1]) as theirs:
        for relation in (each for each in SYSTEM.objects.values() if hasattr(each, "columns")):
            name = f"{SYSTEM.objects[relation.schema_id].name}.{relation.name}"
            wanted = theirs.execute(f"SELECT * FROM {name} LIMIT 0").description
            found = ours.execute(f"SELECT * FROM {name}").description
            assert [c.name for c in found] == [c.name for c in wanted], name
            for column, other in zip(found, wanted, strict=True):
                is_lacking = other.type_code in stand_ins or other.type_code > 10_000
                assert column.type_code == (25 if is_lacking else other.type_code), (name, column)


def test_sqlalchemy_reflects_the_same(urls):
    import sqlalchemy

    def reflected(url):
        engine = sqlalchemy.create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
        kinds = "columns pk_constraint foreign_keys indexes unique_constraints check_constraints"
        with engine.connect() as connection, warnings.catch_warnings(action="ignore"):
            inspector = sqlalchemy.inspect(connection)
            found = [inspector.get_schema_names(), inspector.get_enums("*")]
            for schema in (None, "app"):
                for kind in kinds.split():
                    found += sorted(getattr(inspector, f"get_multi_{kind}")(schema).items())
        engine.dispose()
        return list(map(repr, found))

    assert reflected(urls[0]) == reflected(urls[1])


def test_django_inspects_the_same(urls):
    program = """if True:
        import sys, django.conf, django.core.management, psycopg.conninfo
        options = psycopg.conninfo.conninfo_to_dict(sys.argv[1])
        database = {"ENGINE": "django.db.backends.postgresql", "NAME": options.pop("dbname")}
        django.conf.settings.configure(DATABASES={"default": {**database, "OPTIONS": options}})
        django.setup()
        django.core.management.call_command("inspectdb", "author", "d", "k", "g")
    """
    ours, theirs = (run(sys.executable, "-c", program, url) for url in urls)
    assert "class Author" in theirs and ours == theirs


def run(*command, text=None):
    done = subprocess.run(command, input=text, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def dump(url):
    text = run(postgres.find_programs() / "pg_dump", "--no-owner", url)
    return re.sub(r"(?m)^(--.*|\\(un)?restrict .*|)\n", "", text)


def test_a_dump_restores_into_postgres_and_into_splicepy(urls, postgres_server, tmp_path):
    def through(url, text):
        run(postgres.find_programs() / "psql", "-Xq", "-v", "ON_ERROR_STOP=1", url, text=text)
        return dump(url)

    def without_queries(text):
        """PostgreSQL writes a view's query anew, and splicepy keeps the user's words."""
        return re.sub(r"(?s)(VIEW \S+ AS)\n.*?;", r"\1", neutral(text)).splitlines()

    ours, theirs = map(dump, urls)
    assert without_queries(ours) == without_queries(theirs)
    with (
        postgres.empty_database(postgres_server) as second,
        serving(tmp_path / "db") as server,
    ):
        there, here = through(second, ours), through(server.url, ours)
        assert without_queries(here) == without_queries(there)
        views = "information_schema.columns", "table_name ~ '^v[0-9]'"
        assert rows_of(second, *views) == rows_of(server.url, *views) == rows_of(urls[1], *views)
