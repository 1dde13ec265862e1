"""Temporary objects end with their session, however it ends, and reach no backup."""

import gzip

import splicepy
from splicepy.session import upkeep
from tests.support.backups import checked_contents, contents
from tests.support.errors import fails_with
from tests.support.processes import Peer

LASTING = "CREATE TABLE kept (id int); INSERT INTO kept VALUES (1)"
TEMPORARY = """
    CREATE TEMP TABLE hush_table (id serial PRIMARY KEY, words text UNIQUE);
    INSERT INTO hush_table (words) VALUES ('hush row');
    CREATE TEMP VIEW hush_view AS SELECT * FROM kept;
"""


def names(connection):
    return sorted(item.name for item in connection._session.catalog().objects.values())


def test_they_go_when_the_session_closes(db, tmp_path):
    db.execute(LASTING)
    with splicepy.connect(tmp_path / "db", autocommit=True) as other:
        other.execute(TEMPORARY)
        with fails_with("2BP01"):
            db.execute("DROP TABLE kept")
        other.execute("BEGIN; DROP VIEW hush_view; CREATE TEMP TABLE unfinished ()")
        other.close()
    assert names(db) == ["kept", "public"]


def test_they_go_when_the_database_opens_after_a_crash(tmp_path):
    with Peer(tmp_path) as peer:
        peer.execute(LASTING)
        peer.execute(TEMPORARY)
        peer.die()
    with splicepy.connect(tmp_path) as db:
        assert names(db) == ["kept", "public"]
    assert upkeep.check(tmp_path).faults == []


def test_those_of_a_dead_guest_do_not_hold_up_a_drop(db, tmp_path):
    db.execute(LASTING)
    with Peer(tmp_path / "db") as peer:
        peer.execute(TEMPORARY)
        with fails_with("2BP01"):
            db.execute("DROP TABLE kept")
        peer.die()
    db.execute("DROP TABLE kept")
    assert names(db) == ["public"]


def test_backups_hold_nothing_of_them(db, command, tmp_path):
    backups = tmp_path / "backups"
    db.execute(LASTING)
    with (
        splicepy.connect(tmp_path / "db", autocommit=True) as early,
        splicepy.connect(tmp_path / "db", autocommit=True) as late,
    ):
        early.execute(TEMPORARY + "ANALYZE hush_table")
        assert db.backup(backups).full
        early.execute("UPDATE hush_table SET words = 'hush again'; INSERT INTO kept VALUES (2)")
        late.execute(TEMPORARY + "ALTER TABLE hush_table ADD r float8 DEFAULT random()")
        late.execute("ANALYZE hush_table")
        assert not db.backup(backups).full
    for piece in backups.glob("*.gz"):
        assert b"hush" not in gzip.decompress(piece.read_bytes())
    assert command("restore", backups, tmp_path / "restored")[0] == 0
    assert checked_contents(tmp_path / "restored") == contents(db)
