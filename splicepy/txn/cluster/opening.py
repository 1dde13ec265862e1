"""Open a database on real HBase and ZooKeeper.

If no host stands by to lead it, this process does, for as long as it has the database open.
"""

from __future__ import annotations

import threading
from contextlib import ExitStack, suppress

from splicepy.cluster.address import Address
from splicepy.cluster.secret import read_secret
from splicepy.cluster.zookeeper import ZooKeeper
from splicepy.errors import DatabaseError, Error, SqlState
from splicepy.storage.hbase import HBaseStore
from splicepy.txn.cluster import election
from splicepy.txn.cluster.host import Host
from splicepy.txn.cluster.link import Channel, ChannelLost, Link
from splicepy.txn.cluster.manager import ClusterManager
from splicepy.txn.cluster.timing import HEARTBEAT_SECONDS, Time
from splicepy.txn.cluster.transport import TcpChannel


class HBaseManager(ClusterManager):
    address: Address
    may_lead = True  # Not in a worker, where commits would wait behind reports.

    def __init__(self, address: Address, must_exist: bool = False) -> None:
        self.address, self._secret = address, read_secret()
        self._host: Host | None = None
        self._presence = ""
        self._stopping = threading.Event()
        with ExitStack() as closing:
            self._hbase = HBaseStore(address)
            closing.callback(self._hbase.close)
            if must_exist and not self._hbase.exists():
                raise SqlState.INVALID_CATALOG_NAME.error(f'there is no database at "{address}"')
            self._zookeeper = ZooKeeper(address)
            closing.callback(self._zookeeper.close)
            closing.callback(self._stop_leading)
            link = Link(address.database, self._dial, Time(), address.timeout_seconds)
            closing.callback(link.close)
            super().__init__(self._hbase, link)
            self._closing = closing.pop_all()
        threading.Thread(target=self._keep_beating, name="splicepy-heartbeat", daemon=True).start()

    def storage_name(self, storage_id: int) -> str:
        return self._hbase.name_of(storage_id)

    def process_is_alive(self, process_id: int) -> bool:
        path = election.presence_path(self.address.database, process_id)
        return path == self._presence or self._zookeeper.get(path) is not None

    def _new_process_id(self) -> int:
        process_id = super()._new_process_id()
        self._presence = election.presence_path(self.address.database, process_id)
        self._zookeeper.create(self._presence, b"", ephemeral=True)
        return process_id

    def _dial(self) -> Channel:
        zookeeper, database = self._zookeeper, self.address.database
        chosen = election.leader(zookeeper, database) or election.any_standby(zookeeper)
        if chosen is None:
            if not self.may_lead:
                raise ChannelLost("None leads, and none stands by.")
            self._host = self._host or Host(self.address, zookeeper, self._secret)
            chosen = self._host.candidate

        def leads() -> bool:
            try:
                return election.leader(zookeeper, database) == chosen
            except DatabaseError:
                return True  # For all we know. The call's own time-out ends the wait.

        return TcpChannel(chosen.host, chosen.port, self._secret, leads)

    def _stop_leading(self) -> None:
        if self._host is not None:
            self._host.close()

    def _keep_beating(self) -> None:
        while not self._stopping.wait(HEARTBEAT_SECONDS):
            with suppress(DatabaseError):  # A statement will meet the same, and can report it.
                self.beat()
                if self._presence and self._zookeeper.get(self._presence) is None:
                    self._zookeeper.create(self._presence, b"", ephemeral=True)  # A new session.

    def _shut_down(self) -> None:
        try:
            self._hbase.check()
        except Error:
            return  # It is closed already, or is a parent process's to close.
        self._stopping.set()
        if self._written:
            with suppress(DatabaseError):
                self.beat()
        self._closing.close()
