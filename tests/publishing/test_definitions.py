"""Publications as catalog objects, and what the system view says of them."""

import datetime

import pytest

import splicepy
from splicepy.catalog.objects import ForeignSource, Publication, Sync
from splicepy.catalog.rows import encode_object
from splicepy.maintenance.restore import restore
from splicepy.session import upkeep
from tests.support.external import rows, sqlstate_of
from tests.support.publishing import publish, state


@pytest.fixture(autouse=True)
def publication(db, tmp_path):
    db.execute("CREATE TYPE mood AS ENUM ('up'); CREATE TABLE t (id int PRIMARY KEY, mood mood)")
    db.execute(f"INSERT INTO t VALUES (1, 'up'), (2, NULL); PUBLISH t AS p TO '{tmp_path}/out'")


def test_what_is_refused(db, tmp_path):
    db.execute("CREATE VIEW v AS SELECT 1 AS n; CREATE TEMP TABLE brief (n int)")
    cases = f"""
        42P01 PUBLISH missing AS q TO '@'
        42809 PUBLISH v AS q TO '@'
        0A000 PUBLISH brief AS q TO '@'
        0A000 PUBLISH t AS pg_temp.q TO '@'
        42710 PUBLISH t AS p TO '@'
        55006 PUBLISH t AS q TO '{tmp_path}/out'
        42703 PUBLISH t AS q TO '@' (missing)
        42701 PUBLISH t AS q TO '@' (id, mood AS id)
        42939 PUBLISH t AS q TO '@' (id AS _change)
        42939 PUBLISH t AS q TO 'sqlite:///@' TABLE 'splicepy_positions'
        22023 PUBLISH t AS q TO ''
        22023 PUBLISH t AS q TO 'sqlite://'
        22023 PUBLISH t AS q TO '@' TABLE 't'
        22023 PUBLISH t AS q TO '@' OPTIONS (format 'xml')
        22023 PUBLISH t AS q TO '@' OPTIONS (colour 'red')
        22023 PUBLISH t AS q TO 'sqlite:///@' OPTIONS (format 'csv')
        22023 PUBLISH t AS q TO '@' EVERY '0s'
        22007 PUBLISH t AS q TO '@' EVERY 'often'
        42601 PUBLISH t AS q TO '@' EVERY '1s' EVERY '2s'
        0A000 PUBLISH t AS q TO 'nosuchdatabase://' TABLE 't'
        42704 PUBLISH q NOW
        42704 SYNC p NOW
        42704 UNPUBLISH q
        25001 SELECT 1; PUBLISH p NOW
        2BP01 DROP TABLE t
        2BP01 ALTER TABLE t DROP mood
        0A000 ALTER TABLE t ALTER id TYPE bigint
        0A000 CREATE PUBLICATION q FOR TABLE t
    """
    for line in cases.replace("@", f"{tmp_path}/other").strip().splitlines():
        expected, statement = line.split(maxsplit=1)
        assert sqlstate_of(db, statement) == expected, statement


def test_definitions_are_transactional_and_follow_their_relation(db, tmp_path):
    publish(db)
    db.execute("BEGIN; UNPUBLISH p; ROLLBACK")
    db.execute("CREATE SCHEMA s; ALTER TABLE t RENAME id TO n; ALTER TABLE t RENAME TO u")
    db.execute("ALTER TABLE u SET SCHEMA s; DELETE FROM s.u WHERE n = 2")
    assert publish(db, "public.p") == 1
    db.execute("ALTER TYPE mood RENAME VALUE 'up' TO 'high'")
    publish(db)
    assert max(tmp_path.glob("out/*")).read_text() == "id,mood,_change\n1,high,upsert\n"
    assert state(db, "relation, destination") == ("u", f"{tmp_path}/out")
    assert rows(db, "SELECT count(*) > 0 FROM pg_depend") == [(True,)]
    assert len(rows(db, "TABLE splicepy.log_followers")) == 1
    db.execute("DROP SCHEMA s CASCADE; UNPUBLISH IF EXISTS p")
    assert rows(db, "TABLE splicepy.publications") == rows(db, "TABLE splicepy.log_followers") == []


def test_lag_is_the_age_of_the_first_commit_that_was_not_sent(db):
    assert state(db, "published_at, lag, error") == (None, None, None)
    publish(db)
    db.execute("CREATE TABLE other AS SELECT 1")
    assert state(db, "lag") == (datetime.timedelta(0),)
    ((before,),) = rows(db, "SELECT clock_timestamp()")
    db.execute("INSERT INTO t VALUES (3)")
    ((after,),) = rows(db, "SELECT clock_timestamp()")
    db.execute("INSERT INTO t VALUES (4)")
    early, lag, late = state(db, "statement_timestamp(), lag, clock_timestamp()")
    assert early - after <= lag <= late - before
    assert publish(db) == 2
    assert state(db, "lag") == (datetime.timedelta(0),)


def test_without_a_key_any_change_sends_all_rows(db, tmp_path):
    db.execute("CREATE MATERIALIZED VIEW m AS SELECT 1 AS n FROM t WITH NO DATA")
    db.execute(f"PUBLISH m AS q TO '{tmp_path}/q'; PUBLISH t AS r TO '{tmp_path}/r' (mood)")
    assert sqlstate_of(db, "PUBLISH q NOW") == "55000"
    for count in 3, 4:
        db.execute(f"INSERT INTO t VALUES ({count}); REFRESH MATERIALIZED VIEW m")
        assert [publish(db, name) for name in "qrqr"] == [count, count, 0, 0]


def test_aggregates_whose_rows_have_no_key(db, tmp_path):
    db.execute(f"""
        CREATE CONTINUOUS AGGREGATE one AS SELECT count(*) FROM t;
        CREATE CONTINUOUS AGGREGATE twins AS SELECT count(*) FROM t GROUP BY id;
        PUBLISH one AS q TO '{tmp_path}/q.csv'; PUBLISH twins AS r TO '{tmp_path}/r.csv'
    """)
    assert [publish(db, name) for name in "qr"] == [1, 2]
    db.execute("INSERT INTO t VALUES (3)")
    assert state(db, "lag > '0'", name="q") == (True,)  # Even before it is refreshed.
    assert [publish(db, name) for name in "qrqr"] == [1, 3, 0, 0]
    assert state(db, "lag", name="q") == (datetime.timedelta(0),)
    assert (tmp_path / "q.csv").read_text() == "count\n3\n"
    assert (tmp_path / "r.csv").read_text() == "count\n1\n1\n1\n"
    assert sqlstate_of(db, "DROP CONTINUOUS AGGREGATE one") == "2BP01"


def test_only_superusers_publish_or_read_errors(db, tmp_path):
    db.execute(f"PUBLISH t AS q TO '{tmp_path}/missing/t.csv'")
    assert sqlstate_of(db, "PUBLISH q NOW") == "58P01"
    db.execute("CREATE ROLE ann IN ROLE pg_write_server_files; ALTER TABLE t OWNER TO ann")
    db.execute("SET ROLE ann")
    declaring = f"PUBLISH t AS r TO '{tmp_path}/r'"
    for each in declaring, "PUBLISH p NOW", "UNPUBLISH p", "SYNC t AS s FROM t", "SYNC s NOW":
        assert sqlstate_of(db, each) == "42501"
    assert state(db, "error", name="q") == ("<insufficient privilege>",)
    assert rows(db, "SELECT * FROM splicepy.privileges WHERE name = 'p'") == []


def test_a_restored_database_waits_to_be_told(db, tmp_path):
    publish(db)
    upkeep.backup(tmp_path / "db", tmp_path / "backup")
    restore(tmp_path / "backup", tmp_path / "copy")
    assert not upkeep.check(tmp_path / "copy").faults
    with splicepy.connect(tmp_path / "copy", autocommit=True) as copy:
        assert state(copy, "error")[0].startswith("paused")
        assert publish(copy) == 2
        assert state(copy, "error") == (None,)


def test_stored_forms():
    destination = ForeignSource("sqlite:///x", (("table", "t"),), True)
    assert encode_object(Publication(5, 1, "p", 3, ((1, "a"),), destination, 9)) == (
        b'\x01{"kind":"publication","id":5,"schema_id":1,"name":"p","relation_id":3,'
        b'"columns":[[1,"a"]],"destination":{"kind":"foreign","location":"sqlite:///x",'
        b'"options":[["table","t"]],"is_database":true},"every_microseconds":9}'
    )
    assert encode_object(Sync(5, 1, "s", 3, 4, ((1, 2),))) == (
        b'\x01{"kind":"sync","id":5,"schema_id":1,"name":"s","relation_id":3,"source_id":4,'
        b'"columns":[[1,2]]}'
    )
