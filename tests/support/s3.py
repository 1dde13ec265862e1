"""An S3 server on loopback. Its clients are given their credentials, and so look for none."""

import socket
import subprocess
import sys
import time
import urllib.request
import uuid
from contextlib import contextmanager
from dataclasses import dataclass

SECRET = "a-secret-for-tests"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def listening(command, port):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while True:
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", port)):
                        break
                assert server.poll() is None, f"{command[0]} did not start"
                time.sleep(0.05)
            yield
        finally:
            server.kill()


@contextmanager
def running_server():
    port = free_port()
    with listening([sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)], port):
        yield f"http://127.0.0.1:{port}"


@dataclass
class Bucket:
    url: str
    endpoint: str

    @classmethod
    def create(cls, endpoint):
        name = uuid.uuid4().hex
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        direct.open(urllib.request.Request(f"{endpoint}/{name}", method="PUT")).close()
        return cls(f"s3://{name}", endpoint)

    @property
    def options(self):
        """As a statement gives them."""
        return (
            f"endpoint_url '{self.endpoint}', key 'tester', secret '{SECRET}', region 'us-east-1'"
        )

    @property
    def environment(self):
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": "tester",
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
