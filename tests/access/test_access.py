"""What the recorded scripts cannot show: connecting, loading, the past, and what errors reveal."""

from contextlib import closing
from functools import partial

import pytest
from msgspec import Struct

import splicepy
from splicepy.access.logins import verifier_of
from splicepy.access.statements import StatementCheck
from splicepy.session.copying import copy_from
from splicepy.session.copying_out import copy_to
from splicepy.session.session import Session
from splicepy.sql.parser import parse
from tests.support.loader import Loader


@pytest.fixture
def connect(tmp_path):
    opened = []

    def connect(user=None):
        opened.append(splicepy.connect(tmp_path / "db", autocommit=True, user=user))
        return opened[-1]

    yield connect
    for connection in opened:
        connection.close()


@pytest.fixture
def admin(connect):
    connection = connect()
    connection.execute("""
        CREATE USER ann; CREATE USER bob;
        CREATE TABLE pay (id int PRIMARY KEY, name text NOT NULL, salary int UNIQUE DEFAULT 77);
        INSERT INTO pay VALUES (1, 'ann', 4321), (2, 'bob', 8765)
    """)
    return connection


@pytest.fixture
def ann(admin, connect):
    return connect("ann")


def rows(connection, sql, *parameters):
    return connection.execute(sql, parameters).fetchall()


def failure(action, *arguments):
    with pytest.raises(splicepy.Error) as caught:
        action(*arguments)
    return caught.value


def is_refused(connection, sql, *parameters):
    return failure(connection.execute, sql, parameters).sqlstate == "42501"


def test_connecting_takes_a_role_with_login_and_connect(admin, connect):
    assert rows(admin, "SELECT current_user, session_user") == [("splicepy", "splicepy")]
    admin.execute("CREATE ROLE staff; REVOKE CONNECT ON DATABASE splicepy FROM PUBLIC")
    codes = [failure(connect, user).sqlstate for user in ("nobody", "staff", "ann")]
    assert codes == ["28000", "28000", "42501"]
    admin.execute("GRANT CONNECT ON DATABASE splicepy TO ann")
    assert rows(connect("ann"), "SELECT current_user") == [("ann",)]


def test_only_a_superuser_becomes_another_user(admin, ann):
    for sql in ("SET SESSION AUTHORIZATION bob", "SET ROLE splicepy"):
        assert is_refused(ann, sql)
    for sql in ("SET SESSION AUTHORIZATION ann", "RESET SESSION AUTHORIZATION", "DISCARD ALL"):
        ann.execute(sql)
        assert rows(ann, "SELECT current_user") == [("ann",)]
    admin.execute("SET SESSION AUTHORIZATION ann")
    admin.execute("DISCARD ALL")
    assert rows(admin, "SELECT current_user") == [("splicepy",)]


def test_the_first_superuser_stays_one(admin):
    admin.execute("ALTER ROLE ann SUPERUSER; SET SESSION AUTHORIZATION ann")
    for change in ("NOSUPERUSER", "NOLOGIN", "RENAME TO root"):
        assert failure(admin.execute, f"ALTER ROLE splicepy {change}").sqlstate == "0A000"
    assert failure(admin.execute, "DROP ROLE splicepy").sqlstate == "2BP01"


def test_roles_and_privileges_outlast_the_process_that_made_them(admin, connect):
    admin.execute("GRANT SELECT (name) ON pay TO ann")
    admin.close()
    ann = connect("ann")
    assert rows(ann, "SELECT max(name) FROM pay") == [("bob",)]
    assert is_refused(ann, "SELECT salary FROM pay")


def test_a_role_starts_with_its_settings(admin, connect):
    admin.execute("""
        CREATE ROLE staff ROLE ann;
        ALTER ROLE ALL SET work_mem = '8MB'; ALTER ROLE ALL SET lock_timeout = 2000;
        ALTER ROLE ann SET work_mem = '16MB'; ALTER ROLE ann SET search_path = "Mine", public;
        ALTER ROLE ann SET role = staff; ALTER ROLE bob SET role = staff;
        ALTER ROLE ann SET default_transaction_read_only = on
    """)
    shown = "SELECT current_setting('work_mem'), current_setting('lock_timeout'), current_user"
    ann = connect("ann")
    assert failure(ann.execute, "CREATE TEMP TABLE t ()").sqlstate == "25006"
    for reset in ("SELECT 1", "SET work_mem = '1MB'; RESET work_mem", "SET jit = on; RESET ALL"):
        ann.execute(reset)
        assert rows(ann, shown) == [("16MB", "2s", "staff")]
    for reset in ("RESET ROLE", "DISCARD ALL"):
        ann.execute("SET ROLE NONE")
        assert rows(ann, "SELECT current_user") == [("ann",)]
        ann.execute(reset)
        assert rows(ann, "SELECT current_user") == [("staff",)]
    assert rows(ann, "SHOW search_path") == [('"Mine", public',)]
    assert rows(connect("bob"), shown) == [("8MB", "2s", "bob")]
    admin.execute("ALTER ROLE ann RESET ALL; ALTER ROLE ALL RESET lock_timeout")
    assert rows(connect("ann"), shown) == [("8MB", "0", "ann")]


def test_the_database_has_privileges_and_settings_of_its_own(admin, ann):
    admin.execute("REVOKE TEMPORARY ON DATABASE splicepy FROM PUBLIC")
    commands = ["CREATE SCHEMA mine", "CREATE TEMP TABLE a ()", "CREATE VIEW pg_temp.b AS SELECT 1"]
    assert all(is_refused(ann, sql) for sql in commands)
    admin.execute("GRANT ALL ON DATABASE splicepy TO ann")
    for sql in commands:
        ann.execute(sql)
    assert is_refused(ann, "SET version_retention = '1s'")
    assert is_refused(ann, "SELECT set_config('version_retention', '1s', false)")
    assert is_refused(ann, "COMMENT ON DATABASE splicepy IS 'mine'")
    assert is_refused(ann, "COPY (SELECT 1) TO 'anywhere'")
    assert rows(ann, "SHOW version_retention") == [("1h",)]


def test_a_dump_may_name_an_owner_that_does_not_exist(admin):
    admin.execute("ALTER TABLE pay OWNER TO postgres; ALTER SCHEMA public OWNER TO postgres")
    assert 'role "postgres" does not exist' in str(admin.notices[-1])
    owners = "SELECT DISTINCT owner FROM splicepy.privileges"
    assert rows(admin, owners) == [("splicepy",)]


def test_a_repeated_statement_is_checked_again(admin, ann):
    insert = "INSERT INTO pay VALUES (%s, 'x', NULL)"
    admin.execute("CREATE ROLE clerk ROLE ann; GRANT INSERT ON pay TO clerk")
    assert failure(ann.cursor().executemany, "DELETE FROM pay", [(), ()]).sqlstate == "42501"
    ann.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
    ann.execute(insert, (3,))
    ann.execute(insert, (4,))
    ann.execute("COMMIT")
    admin.execute("BEGIN; GRANT clerk TO bob; SET ROLE bob")
    admin.execute(insert, (5,))
    admin.execute("RESET ROLE; REVOKE clerk FROM bob; SET ROLE bob")
    assert is_refused(admin, insert, 6)
    admin.execute("ROLLBACK; REVOKE clerk FROM ann")
    assert failure(ann.cursor().executemany, insert, [(7,), (8,)]).sqlstate == "42501"
    assert rows(admin, "SELECT count(*) FROM pay") == [(4,)]


def test_loading_takes_insert_on_its_columns(admin, tmp_path):
    file = tmp_path / "pay.csv"
    file.write_text("id,name,salary\n5,eve,5\n")
    session = Session(tmp_path / "db", True, "ann")
    try:
        copy = parse("COPY pay (id, name) FROM STDIN")
        assert failure(copy_from, session, copy, [b"3\tcat\n"]).sqlstate == "42501"
        admin.execute("GRANT INSERT (id, name) ON pay TO ann")
        assert copy_from(session, copy, [b"3\tcat\n"]).row_count == 1
        clash = failure(copy_from, session, copy, [b"4\tdan\n"])
        assert clash.sqlstate == "23505"
        assert "77" not in str(clash)
        empty = failure(copy_from, session, copy, [b"4\t\\N\n"])
        assert (empty.sqlstate, empty.detail) == ("23502", None)
        whole = parse("COPY pay FROM STDIN")
        assert failure(copy_from, session, whole, [b"4\tdan\t4\n"]).sqlstate == "42501"
        load = partial(Loader(session, file.parent).load_files, file, table="pay")
        assert failure(load).sqlstate == "42501"
        out = parse("COPY pay (name) TO STDOUT")
        assert failure(copy_to, session, out, print).sqlstate == "42501"
        admin.execute("GRANT INSERT ON pay TO ann")
        assert load() == 1
        assert failure(partial(load, upsert=True)).sqlstate == "42501"
    finally:
        session.close()


def test_the_past_is_read_with_the_privileges_of_today(admin, ann):
    admin.execute("""
        CREATE VIEW names AS SELECT name FROM pay; CREATE TABLE gone AS SELECT 1 AS n;
        GRANT SELECT ON pay, gone TO ann; GRANT SELECT ON pay TO bob; ALTER VIEW names OWNER TO bob
    """)
    [(then,)] = rows(admin, "SELECT clock_timestamp()")
    admin.execute("""
        REVOKE SELECT ON pay FROM ann; DROP TABLE gone; ALTER TABLE pay DROP salary;
        CREATE TABLE gone (n int); GRANT SELECT ON gone, names TO ann
    """)
    assert is_refused(ann, "SELECT name FROM pay AS OF SYSTEM TIME %s", then)
    assert is_refused(ann, "SELECT n FROM gone AS OF SYSTEM TIME %s", then)
    assert rows(admin, "SELECT n FROM gone AS OF SYSTEM TIME %s", then) == [(1,)]
    admin.execute("ALTER TABLE pay ADD salary int; GRANT SELECT (name, salary) ON pay TO ann")
    assert rows(ann, "SELECT max(name) FROM pay AS OF SYSTEM TIME %s", then) == [("bob",)]
    assert is_refused(ann, "SELECT salary FROM pay AS OF SYSTEM TIME %s", then)
    assert rows(ann, "SELECT count(*) FROM names AS OF SYSTEM TIME %s", then) == [(2,)]
    admin.execute("REVOKE SELECT ON pay FROM bob")
    assert is_refused(ann, "SELECT count(*) FROM names AS OF SYSTEM TIME %s", then)


@pytest.mark.parametrize(
    ("sql", "secret"),
    [
        ("UPDATE pay SET name = NULL WHERE id = 1", "4321"),
        ("UPDATE pay SET name = '' WHERE id = 1", "4321"),
        ("INSERT INTO pay VALUES (3, 'cat'), (4, 'dan')", "77"),
        ("DELETE FROM pay WHERE id = 2", "8765"),
        ("UPDATE short SET name = 'much too long' WHERE id = 1", "4321"),
    ],
)
def test_an_error_shows_only_readable_columns(admin, ann, sql, secret):
    admin.execute("""
        ALTER TABLE pay ADD CHECK (name <> '');
        CREATE TABLE bonus (salary int REFERENCES pay (salary)); INSERT INTO bonus VALUES (8765);
        CREATE VIEW short AS SELECT id, name FROM pay WHERE length(name) < 5 WITH CHECK OPTION;
        GRANT SELECT (id), INSERT, UPDATE, DELETE ON pay TO ann; GRANT ALL ON short TO ann
    """)
    hidden = failure(ann.execute, sql)
    assert secret not in str(hidden)
    admin.execute("GRANT SELECT ON pay TO ann")
    shown = failure(ann.execute, sql)
    assert (shown.sqlstate, secret in str(shown)) == (hidden.sqlstate, True)


def test_the_system_views_keep_others_statements_and_keys(admin, ann, connect):
    bob = connect("bob")
    admin.execute("BEGIN; UPDATE pay SET salary = 999 WHERE id = 1")
    statements, targets = (
        "SELECT statement FROM splicepy.transactions",
        "SELECT target FROM splicepy.locks WHERE relation = 'pay' AND target LIKE 'key%%'",
    )
    ann.execute("BEGIN")
    assert set(rows(ann, statements)) == {("<insufficient privilege>",), (statements,)}
    assert set(rows(ann, targets)) == {("key",)}
    connect().execute("GRANT pg_read_all_stats, pg_read_all_data TO bob")
    assert "999" in str(rows(bob, statements))
    assert ("key",) not in rows(bob, targets)


def test_roles_and_privileges_are_listed(admin, ann):
    admin.execute("""
        CREATE ROLE staff ADMIN ann; ALTER ROLE ann PASSWORD 'x'; ALTER ROLE ann SET jit = true;
        COMMENT ON ROLE ann IS 'pays'; GRANT UPDATE (name) ON pay TO staff WITH GRANT OPTION;
        ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT USAGE ON SEQUENCES TO staff
    """)
    about = "SELECT login, has_password, admin_of, settings, comment FROM splicepy.roles"
    about += " WHERE name = 'ann'"
    assert rows(admin, about) == [(True, True, ["staff"], ["jit=on"], "pays")]
    assert rows(ann, about)[0][1] is None
    assert rows(ann, "SELECT * FROM splicepy.privileges WHERE grantee = 'staff' ORDER BY 1") == [
        ("new sequence", "public", None, None, "splicepy", "staff", "splicepy", "USAGE", False),
        ("table", "public", "pay", "name", "splicepy", "staff", "splicepy", "UPDATE", True),
    ]
    assert failure(admin.execute, "DROP ROLE staff").detail.splitlines() == [
        "privileges for table pay",
        "privileges for default privileges on new sequences belonging to role splicepy",
    ]


def test_upkeep_passes_over_the_tables_of_others(admin, ann):
    ann.execute("ANALYZE pay")
    assert 'skipping "pay"' in str(ann.notices[-1])
    admin.execute("ALTER TABLE pay OWNER TO ann")
    told = len(ann.notices)
    ann.execute("VACUUM ANALYZE pay")
    assert len(ann.notices) == told


def test_an_unknown_kind_of_statement_is_for_superusers(admin, tmp_path):
    class Novelty(Struct):
        pass

    session = Session(tmp_path / "db", True, "ann")
    try:
        check = StatementCheck(session.host.gate, session.catalog())
        assert failure(check.allowed_part, Novelty()).sqlstate == "42501"
    finally:
        session.close()


def test_a_connection_limit_counts_open_connections(admin, ann, connect):
    admin.execute("ALTER ROLE ann CONNECTION LIMIT 2; ALTER ROLE bob SUPERUSER CONNECTION LIMIT 0")
    second = connect("ann")
    assert failure(connect, "ann").sqlstate == "53300"
    second.close()
    assert rows(connect("ann"), "SELECT 1") == rows(connect("bob"), "SELECT 1")
    assert failure(admin.execute, "ALTER ROLE ann CONNECTION LIMIT -2").sqlstate == "22023"


def test_an_expired_password_has_no_verifier(admin, tmp_path):
    with closing(Session(tmp_path / "db", True)) as session:
        admin.execute("""
            ALTER ROLE ann PASSWORD 'a' VALID UNTIL 'infinity';
            ALTER ROLE bob PASSWORD 'b' VALID UNTIL '2001-01-01'
        """)
        catalog = session.catalog()
    assert verifier_of(catalog, "ann").startswith("SCRAM-SHA-256$")
    assert [verifier_of(catalog, name) for name in ("bob", "splicepy", "nobody")] == [None] * 3


def test_a_user_may_lower_its_priority_but_not_raise_it(admin, connect):
    admin.execute("ALTER ROLE ann SET fragment_priority = -5")
    ann = connect("ann")
    ann.execute("ALTER ROLE ann RESET ALL; SET fragment_priority = -9; RESET fragment_priority")
    assert rows(connect("ann"), "SHOW fragment_priority") == [("-5",)]
    for sql in (
        "SET fragment_priority = 0",
        "SELECT set_config('fragment_priority', '0', true)",
        "ALTER ROLE ann SET fragment_priority = 0",
        "ALTER ROLE ann RESET fragment_priority",
    ):
        assert is_refused(ann, sql)


def test_a_superuser_may_make_a_loader_start_as_a_replica(admin, connect):
    admin.execute("ALTER ROLE ann SET session_replication_role = replica")
    ann = connect("ann")
    assert rows(ann, "SHOW session_replication_role") == [("replica",)]
    assert is_refused(ann, "SET session_replication_role = replica")


def test_files_and_backups_take_privileges_of_their_own(admin, ann, tmp_path):
    out, back = (f"COPY pay {way} '{tmp_path / 'pay.txt'}'" for way in ("TO", "FROM"))
    admin.execute("GRANT ALL ON pay TO ann")
    assert is_refused(ann, out)
    admin.execute("GRANT pg_write_server_files TO ann")
    ann.execute(f"{out}; DELETE FROM pay")
    assert is_refused(ann, back)
    admin.execute("GRANT pg_read_server_files TO ann")
    assert ann.execute(back).rowcount == 2
    assert failure(ann.backup, tmp_path / "backup").sqlstate == "42501"
    assert is_refused(ann, "CHECKPOINT")


@pytest.mark.parametrize(
    "upkeep",
    [
        "REINDEX SCHEMA public",
        "CREATE INDEX ON mine (plain(n))",
        "CREATE INDEX CONCURRENTLY ON mine (plain(n))",
        "REFRESH MATERIALIZED VIEW kept",
    ],
)
def test_upkeep_lends_an_owners_code_nothing(admin, ann, upkeep):
    def with_body(statement):
        ann.execute(f"""
            CREATE OR REPLACE FUNCTION act() RETURNS void LANGUAGE plpgsql
            AS $$ BEGIN {statement}; END $$
        """)

    admin.execute("GRANT CREATE ON SCHEMA public TO ann")
    with_body("NULL")
    ann.execute("""
        CREATE FUNCTION plain(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql
        AS $$ BEGIN PERFORM act(); RETURN n; END $$;
        CREATE TABLE mine AS SELECT 1 AS n; CREATE INDEX ON mine (plain(n));
        CREATE MATERIALIZED VIEW kept AS SELECT plain(n) FROM mine;
        CREATE TABLE later (n int);
        CREATE FUNCTION fire() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN PERFORM FROM pay; RETURN NULL; END $$;
        CREATE CONSTRAINT TRIGGER fire AFTER INSERT ON later INITIALLY DEFERRED
        FOR EACH ROW EXECUTE FUNCTION fire()
    """)
    for statement in (
        "PERFORM FROM pay",
        "RESET ROLE",
        "CREATE TEMP VIEW pay AS SELECT 1",
        "PREPARE usual AS SELECT 1",
        "INSERT INTO later VALUES (1)",
    ):
        with_body(statement)
        assert is_refused(admin, upkeep), statement
    with_body("SET app.trace = 'behind'")
    admin.execute(upkeep)
    assert rows(admin, "SELECT current_setting('app.trace', true)") == [(None,)]
