"""Publishing to a file, or to a folder of changes."""

import gzip

import pytest

from splicepy.publishing import files
from splicepy.session import transfers
from tests.support.errors import fails_with
from tests.support.external import rows
from tests.support.publishing import bag, publish, state


@pytest.fixture(autouse=True)
def table(db):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, word text)")
    db.execute("INSERT INTO t VALUES (1, 'a,\"'), (2, ''), (3, NULL)")


def contents(folder):
    return [(path.name[:14], path.read_text()) for path in sorted(folder.iterdir())]


def test_a_folder_gains_a_file_for_each_round_with_changes(db, tmp_path):
    db.execute(f"PUBLISH t AS p TO '{tmp_path}/out' (id, word AS label)")
    assert publish(db) == 3
    db.execute("UPDATE t SET word = word")
    assert publish(db) == 0
    db.execute("SET version_retention = 0")
    db.execute("VACUUM")  # The log now starts after the position of the newest file.
    db.execute("UPDATE t SET word = 'b' WHERE id = 2; DELETE FROM t WHERE id = 3")
    assert publish(db) == 2
    assert contents(tmp_path / "out") == [
        ("0000000001-all", 'id,label,_change\n1,"a,""",upsert\n2,"",upsert\n3,,upsert\n'),
        ("0000000002-cha", "id,label,_change\n2,b,upsert\n3,,delete\n"),
    ]


def test_a_round_that_stops_before_or_after_its_file_appears(db, tmp_path, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    db.execute(f"PUBLISH t AS p TO '{tmp_path}/out' OPTIONS (format 'jsonl')")
    publish(db)
    db.execute("INSERT INTO t VALUES (4)")
    for owner, name, count in (files._Relay, "send", 1), (transfers, "save_progress", 2):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(owner, name, stop)
            publish(db)
        assert len(list(tmp_path.glob("out/0*"))) == count
    (tmp_path / "out" / f".splicepy-{'0' * 32}").write_text("a killed round's draft")
    db.execute("DELETE FROM t WHERE id = 4")
    assert publish(db) == 1
    assert [text for _, text in contents(tmp_path / "out")[1:]] == [
        '{"id":4,"word":null,"_change":"upsert"}\n',
        '{"id":4,"word":null,"_change":"delete"}\n',
    ]


def test_a_single_file_is_replaced_when_it_is_stale_or_gone(db, tmp_path):
    file = tmp_path / "t.csv.gz"
    db.execute(f"PUBLISH t AS p TO '{file}' (id)")
    assert [publish(db), publish(db)] == [3, 0]
    file.unlink()
    assert publish(db) == 3
    db.execute("DELETE FROM t WHERE id = 2")
    assert publish(db) == 2
    assert gzip.decompress(file.read_bytes()) == b"id\n1\n3\n"


def test_parquet_on_s3(db, bucket):
    place = f"'{bucket.url}/out' OPTIONS (format 'parquet', {bucket.options})"
    db.execute(f"PUBLISH t AS p TO {place}")
    publish(db)
    db.execute("DELETE FROM t WHERE id = 2")
    assert publish(db) == 1
    db.execute(f"CREATE FOREIGN TABLE f LOCATION {place}")
    assert bag(db, "SELECT id, word FROM f WHERE _change = 'delete'") == {(2, ""): 1}
    assert rows(db, "SELECT count(*) FROM f") == [(4,)]


def test_a_failure_shows_until_a_round_succeeds(db, tmp_path):
    db.execute(f"PUBLISH t AS p TO '{tmp_path}/later/t.csv'")
    with fails_with("58P01"):
        publish(db)
    assert "No such file" in state(db, "error")[0]
    (tmp_path / "later").mkdir()
    publish(db)
    assert state(db, "error, rows_written") == (None, 3)
