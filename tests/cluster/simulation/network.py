"""ZooKeeper's nodes, and the channel from a client to a leader."""

from functools import partial

from splicepy.cluster.zookeeper import Node
from splicepy.errors import SqlState
from splicepy.txn.cluster.link import ChannelLost
from tests.cluster.simulation.fate import Interrupt


class Nodes:
    def __init__(self, nodes, process):
        self._nodes, self._process = nodes, process

    def get(self, path):
        return self._call(lambda: self._nodes.get(path))

    def create(self, path, data, ephemeral=False):
        node = Node(data, 0, False)
        return self._call(lambda: self._nodes.setdefault(path, node) is node)

    def set(self, path, data, version):
        def write():
            if self._nodes[path].version != version:
                return None
            self._nodes[path] = Node(data, version + 1, False)
            return version + 1

        return self._call(write)

    def _call(self, work):
        fate = self._process.fate
        fate.reach(self._process, "zookeeper")
        fault = fate.fault("zookeeper", "lost", "unanswered")
        result = None if fault == "lost" else work()
        fate.reach(self._process, "zookeeper")
        if fault:
            raise SqlState.CONNECTION_FAILURE.error("could not reach ZooKeeper")
        return result


class Channel:
    def __init__(self, client, host):
        self._client, self._host = client, host
        self.attachments = []  # Those that the host is told of when this closes.

    def exchange(self, request, check):
        client, fate = self._client, self._client.fate
        fate.reach(client, "channel")
        fault = fate.fault("channel", "lost", "unanswered", "late")
        deliver = partial(self._host.answer, request, self)
        reply = None
        if fault == "late":
            fate.delay(deliver)
        elif fault != "lost":
            reply = deliver()
        fate.reach(client, "channel")
        if fault and client.takes_interrupt():
            raise Interrupt
        if fault or reply is None:
            raise ChannelLost("It did not answer.")
        return reply

    def close(self):
        if self._client.fate.strikes(0.7):  # A partition hides it.
            for number in self.attachments:
                self._host.term.hang_up(number)
