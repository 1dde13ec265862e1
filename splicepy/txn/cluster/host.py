"""A process that leads whichever databases its clients ask it to, if nobody else does.

Invariant: winning the node in ZooKeeper only says who should lead. What keeps two leaders from
both committing is the fence in the log.
"""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress

import msgspec
from msgspec.structs import replace

from splicepy.cluster.address import Address
from splicepy.cluster.zookeeper import ZooKeeper
from splicepy.errors import DatabaseError, SqlState
from splicepy.storage.hbase import HBaseStore
from splicepy.txn.cluster import election
from splicepy.txn.cluster.clock import Clock
from splicepy.txn.cluster.messages import (
    PROTOCOL,
    Failure,
    Reply,
    Welcome,
    decode_call,
    encode,
)
from splicepy.txn.cluster.term import Term
from splicepy.txn.cluster.timing import Time
from splicepy.txn.cluster.transport import TcpServer
from splicepy.txn.records import STATE_TABLE

_STAMP_SECONDS = 0.05
_WATCH_SECONDS = 0.5
_IDLE_SECONDS = 15.0  # How long a database with no clients keeps its leader.

_log = logging.getLogger("splicepy")


class Host:
    def __init__(
        self,
        address: Address,
        zookeeper: ZooKeeper,
        secret: bytes,
        host: str | None = None,
        port: int = 0,
    ) -> None:
        self._address, self._zookeeper = address, zookeeper
        self._terms: dict[str, Term] = {}
        self._candidacies: dict[str, threading.Thread] = {}  # Until the node is given up.
        self._mutex = threading.Lock()
        self._stopping = threading.Event()
        host = host or zookeeper.own_host()
        self._server = TcpServer(host, port, secret, self._conversation)
        self.candidate = election.Candidate.at(host, self._server.port)

    def close(self) -> None:
        with self._mutex:
            self._stopping.set()
        self._server.close()
        for thread in tuple(self._candidacies.values()):
            thread.join(self._address.timeout_seconds)

    @contextmanager
    def _conversation(self) -> Iterator[Callable[[bytes], bytes]]:
        def answer(request: bytes) -> bytes:
            call = decode_call(request)
            term = self._terms.get(call.database)
            try:
                if call.protocol != PROTOCOL:
                    message = "the oracle runs another version of splicepy"
                    raise SqlState.PROTOCOL_VIOLATION.error(message)
                if term is None and not call.attachment:
                    term = self._stand_for(call.database)
            except DatabaseError as error:
                return encode(Reply(call.protocol != PROTOCOL, Failure.of(error)))
            reply = Reply(False) if term is None else term.answer(call)
            if term and reply.attached and not call.attachment and reply.failure is None:
                welcome = msgspec.msgpack.decode(reply.result, type=Welcome)
                hanging_up.callback(term.hang_up, welcome.attachment)
            return encode(reply)

        with ExitStack() as hanging_up:
            yield answer

    def _stand_for(self, database: str) -> Term | None:
        """Return the new term, or None if another leads or is about to."""
        elected: Future[Term | None] = Future()
        with self._mutex:
            if database in self._candidacies or self._stopping.is_set():
                return None
            self._candidacies[database] = _start(self._lead, database, elected)
        return elected.result()

    def _lead(self, database: str, elected: Future[Term | None]) -> None:
        try:
            with ExitStack() as leaving:
                leaving.callback(self._give_up, database)
                if election.win(self._zookeeper, database, self.candidate):
                    store = HBaseStore(replace(self._address, database=database))
                    leaving.callback(store.close)
                    store.create_table(STATE_TABLE)
                    clock = Clock(self._zookeeper, election.clock_path(database), store)
                    term = self._terms[database] = Term(store, clock, Time())
                    leaving.callback(term.close)
                    leaving.callback(self._terms.pop, database)
                    _log.info("leading %s", database)
                    elected.set_result(term)
                    term.reclaimer.start()
                    _start(_stamp, term)
                    self._watch(database, term)
                    _log.info("no longer leading %s", database)
        except BaseException as error:
            if elected.done():
                raise
            elected.set_exception(error)
        finally:
            if not elected.done():
                elected.set_result(None)

    def _watch(self, database: str, term: Term) -> None:
        while not self._stopping.wait(_WATCH_SECONDS) and not term.store.deposed:
            term.let_go_of_the_dead()
            if term.time.now() - term.idle_since > _IDLE_SECONDS:
                return
            with suppress(DatabaseError):  # Without ZooKeeper, nobody else can be elected either.
                if not election.win(self._zookeeper, database, self.candidate):
                    return

    def _give_up(self, database: str) -> None:
        try:
            while True:  # While our session lasts, the node keeps everyone else from leading.
                with suppress(DatabaseError):
                    election.concede(self._zookeeper, database)
                    return
                if self._stopping.wait(_WATCH_SECONDS):
                    return
        finally:
            with self._mutex:
                del self._candidacies[database]


def _stamp(term: Term) -> None:
    time, saved = term.time, term.time.now()
    while not term.store.deposed:
        time.sleep(_STAMP_SECONDS)
        with suppress(DatabaseError):  # HBase will be back, or else we will be deposed.
            term.oracle.finish_commits()
            if time.now() - saved > 1:
                saved = time.now()
                term.oracle.save_progress()


def _start(target: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=target, args=arguments, name="splicepy-leader", daemon=True)
    thread.start()
    return thread
