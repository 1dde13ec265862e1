"""HBase in memory, behind the Thrift calls that the real `HBaseStore` makes."""

from collections import namedtuple
from functools import partial
from itertools import islice
from unittest import mock

from sortedcontainers import SortedDict

from splicepy.cluster.address import parse_address
from splicepy.errors import SqlState
from splicepy.storage import failures, hbase
from splicepy.storage.gateway import Gateway
from splicepy.storage.hbase import thrift

_ADDRESS = parse_address("hbase://simulated:9090/simulated?zookeeper=simulated:2181")
_Result = namedtuple("_Result", "row columns")
_Cell = namedtuple("_Cell", "timestamp value")


class _Row:
    def __init__(self):
        self.columns = {}
        self.marker = -1  # Hides the cells at or below it, whenever they were put.

    def newest(self, below):
        found = {}
        for column, cells in self.columns.items():
            if visible := [at for at in cells if self.marker < at < below]:
                found[column] = _Cell(max(visible), cells[max(visible)])
        return found


class HBase:
    def __init__(self, on_append=lambda slot, record: None):
        self.tables = {}
        self._on_append = on_append

    def store(self, process):
        with mock.patch.object(hbase, "Gateway", lambda address: _Gateway(self, process)):
            store = hbase.HBaseStore(_ADDRESS)
        store.first_batch_rows = 2
        return store

    def compact(self):
        """A major compaction, which drops the markers with what they hide."""
        for rows in self.tables.values():
            for key, row in [(key, row) for key, row in rows.items() if row.marker >= 0]:
                for column, cells in row.columns.items():
                    row.columns[column] = {at: cells[at] for at in cells if at > row.marker}
                row.marker = -1
                if not any(row.columns.values()):
                    del rows[key]

    def mutate(self, name, batches, timestamp):
        for batch in batches if name in self.tables else ():
            row = self.tables[name].setdefault(batch.row, _Row())
            for mutation in batch.mutations:
                if mutation.isDelete:
                    row.marker = max(row.marker, timestamp)
                else:
                    row.columns.setdefault(mutation.column, {})[timestamp] = mutation.value

    def put_if_absent(self, name, key, mutation):
        row = self.tables[name].setdefault(key, _Row())
        if row.newest(float("inf")):
            return False
        row.columns[mutation.column] = {1: mutation.value}
        self._on_append(int.from_bytes(key[-8:]), mutation.value)
        return True


class _Gateway(Gateway):
    def __init__(self, cluster, process):
        self._client, self._fate = _Client(cluster, process), process.fate
        self._closed = False

    def check(self):
        if self._closed:
            raise failures.closed()

    def close(self):
        self._closed = True

    def run(self, work):
        while True:
            self.check()
            try:
                return work(self._client)
            except (TimeoutError, thrift.IOError) as error:
                self._refuse_to_repeat(error)
                if self._fate.strikes(0.7):
                    raise SqlState.CONNECTION_FAILURE.error("could not reach HBase") from None

    def run_all(self, works):
        for work in self._fate.chance.sample(works, len(works)):
            self.run(work)


class _Client:
    def __init__(self, cluster, process):
        self._cluster, self._fate = cluster, process.fate
        self._reach = partial(process.fate.reach, process)

    def getTableNames(self):
        return list(self._cluster.tables)

    def getTableRegions(self, name):
        return []

    def isTableEnabled(self, name):
        return False

    def createTable(self, name, families):
        self._change(lambda: self._cluster.tables.setdefault(name, SortedDict()))

    def deleteTable(self, name):
        self._change(lambda: self._cluster.tables.pop(name, None))

    def getRowWithColumnsTs(self, name, key, columns, below, attributes):
        return self.getRowsWithColumnsTs(name, [key], columns, below, attributes)

    def getRowsWithColumnsTs(self, name, keys, columns, below, attributes):
        return self._read(name, lambda rows: filter(rows.__contains__, keys), below)

    def scannerOpenWithScan(self, name, scan, attributes):
        def keys(rows):
            if scan.reversed:
                return rows.irange(scan.stopRow, scan.startRow, (False, True), reverse=True)
            return rows.irange(scan.startRow, scan.stopRow, (True, False))

        return iter(self._read(name, keys, scan.timestamp, scan.caching))

    def scannerGetList(self, scanner, count):
        return list(islice(scanner, count))

    def scannerClose(self, scanner):
        pass

    def mutateRowTs(self, name, key, mutations, timestamp, attributes):
        self.mutateRowsTs(name, [thrift.BatchMutation(key, mutations)], timestamp, attributes)

    def mutateRowsTs(self, name, batches, timestamp, attributes):
        self._reach("write")
        self._rows(name)
        mutate = partial(self._cluster.mutate, name, timestamp=timestamp)
        fault = self._fate.fault("write", "lost", "in part", "unanswered", "late")
        if fault == "late":
            self._fate.delay(partial(mutate, batches))
        elif fault == "in part":
            mutate(self._fate.chance.sample(batches, len(batches) // 2))
        elif fault != "lost":
            mutate(batches)
            self._perhaps_again("write", partial(mutate, batches))
        self._reach("write")
        if fault:
            raise TimeoutError

    def checkAndPut(self, name, key, column, expected, mutation, attributes):
        self._reach("append")
        put = partial(self._cluster.put_if_absent, name, key, mutation)
        fault = self._fate.fault("append", "lost", "denied", "unanswered", "late")
        done = False
        if fault == "late":
            self._fate.delay(put)
        elif fault != "lost":
            done = put()
            self._perhaps_again("append", put)
        self._reach("append")
        if fault not in (None, "denied"):
            raise TimeoutError
        return done and not fault

    def _perhaps_again(self, place, write):
        if self._fate.strikes(self._fate.weather.duplicates):
            self._fate.seen[f"{place} twice"] += 1
            self._fate.delay(write)

    def _change(self, change):
        self._reach("write")
        fault = self._fate.fault("write", "lost", "unanswered")
        if fault != "lost":
            change()
        self._reach("write")
        if fault:
            raise TimeoutError

    def _read(self, name, keys, below, limit=None):
        self._reach("read")
        if self._fate.fault("read", "lost"):
            raise TimeoutError
        rows = self._rows(name)
        results = (_Result(key, rows[key].newest(below)) for key in keys(rows))
        found = list(islice((each for each in results if each.columns), limit))
        self._reach("read")
        return found

    def _rows(self, name):
        if name not in self._cluster.tables:
            raise thrift.IOError(b"TableNotFoundException")
        return self._cluster.tables[name]
