"""Real HDFS on loopback: a name node and a data node, from the jars that HBase brings."""

import time
from contextlib import ExitStack, contextmanager

import pytest

from splicepy.server.devcluster.java import java_command
from splicepy.server.devcluster.process import Process
from tests.support.s3 import free_port

MARKS = [pytest.mark.hbase, pytest.mark.xdist_group("hdfs")]  # So that a run starts it once.

_NAME_NODE = "org.apache.hadoop.hdfs.server.namenode.NameNode"
_DATA_NODE = "org.apache.hadoop.hdfs.server.datanode.DataNode"
_ADDRESSES = "namenode.http-address datanode.address datanode.http.address datanode.ipc.address"
_LOGGING = """log4j.rootLogger=INFO,console
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.layout=org.apache.log4j.SimpleLayout
"""
_START_SECONDS = 300


def _configure(home, url):
    settings = {
        "fs.defaultFS": url,
        "hadoop.tmp.dir": home,
        "dfs.replication": 1,
        "dfs.datanode.hostname": "127.0.0.1",
        **{f"dfs.{name}": "127.0.0.1:0" for name in _ADDRESSES.split()},
    }
    for pages in ("hdfs", "datanode", "static"):  # Neither server starts without them.
        (home / "conf" / "webapps" / pages).mkdir(parents=True)
    entries = (
        f"<property><name>{k}</name><value>{v}</value></property>" for k, v in settings.items()
    )
    text = f"<configuration>{''.join(entries)}</configuration>"
    for name in ("core-site.xml", "hdfs-site.xml"):
        (home / "conf" / name).write_text(text)
    (home / "conf" / "log4j.properties").write_text(_LOGGING)


@contextmanager
def running_servers(jars, home):
    url = f"hdfs://127.0.0.1:{free_port()}"
    _configure(home, url)
    with ExitStack() as stopping:

        def start(log_name, *words):
            process = Process([*java_command(jars, 256), *words], home / log_name, home)
            stopping.callback(process.kill)
            return process

        formatting = start("format.log", _NAME_NODE, "-format")
        assert formatting.wait(_START_SECONDS) == 0, formatting.log.read_text()
        names, data = start("names.log", _NAME_NODE), start("data.log", _DATA_NODE)
        deadline = time.monotonic() + _START_SECONDS
        while not data.has_logged(b"Successfully sent block report"):
            for each in (names, data):
                assert not each.ending() and time.monotonic() < deadline, each.log.read_text()
            time.sleep(0.1)
        yield url
