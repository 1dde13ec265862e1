"""The bytes that a cluster stores. Released databases hold them, so these cases never change."""

from contextlib import closing

import happybase
import pytest

import splicepy
from splicepy.cluster.address import parse_address
from splicepy.cluster.zookeeper import ZooKeeper
from splicepy.txn import records
from splicepy.txn.cluster.entries import ClusterRecord, Grave, Kind, Reached
from splicepy.txn.records import Change, LogRecord
from tests.support.transactions import eventually

COMMIT = ClusterRecord(
    8, 99, [Change(16385, [b"k"], [])], [5, 7], [3], Kind.COMMIT, [42], [7], [(9, 5)]
)
CASES = [
    (COMMIT, "019a08639193cd400191c4016b90920507910300912a910791920905c400"),
    (ClusterRecord(8, 99, [], [], [], Kind.FENCE, author=b"a"), "019a086390909001909090c40161"),
    (ClusterRecord(8, 99, [], [], [], Kind.FAREWELL), "019a086390909002909090c400"),
    (Grave(16385, [b"k"], [7]), "0193cd400191c4016b9107"),
    (Reached(300), "0191cd012c"),
]


@pytest.mark.parametrize(("record", "stored"), CASES)
def test_records_keep_their_bytes(record, stored):
    assert records.encode(record).hex() == stored
    assert records.decode(bytes.fromhex(stored), type(record)) == record


def test_a_clusters_record_reads_as_an_embedded_one():
    plain = records.decode(records.encode(COMMIT), LogRecord)
    assert plain == LogRecord(8, 99, COMMIT.changes, [5, 7], [3])


def test_tables_cells_and_nodes_keep_their_names(hbase_url):
    address = parse_address(hbase_url)
    with splicepy.connect(hbase_url, autocommit=True) as connection:
        connection.execute("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
        stem = f"splicepy.{address.database}."
        with closing(happybase.Connection(address.host, address.port)) as hbase:
            data, system = sorted(n.decode() for n in hbase.tables() if n.decode().startswith(stem))
            assert system == f"{stem}system"
            assert int(data.removeprefix(stem)) >= 16384

            def cells():
                ((_, columns),) = hbase.table(data).scan(include_timestamp=True)
                return columns

            eventually(lambda: cells().keys() == {b"v:d", b"v:t"})
            (stamp, stamped_at), (_, written_at) = cells()[b"v:t"], cells()[b"v:d"]
            assert stamped_at == written_at < int.from_bytes(stamp)
            assert (len(stamp), written_at % 2) == (8, 1)
            first = hbase.table(system).row(bytes(2) + (1).to_bytes(8))[b"v:d"]
            assert records.decode(first, ClusterRecord).kind is Kind.FENCE
            assert hbase.table(system).row(b"\0\1i")[b"v:d"] == b"\1"
        with closing(ZooKeeper(address)) as zookeeper:
            assert int(zookeeper.get(f"databases/{address.database}/clock").data) > written_at // 2
