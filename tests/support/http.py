"""A `splicepy serve --http` process on loopback, and its clients."""

import json
import os
import shutil
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

import requests

from splicepy.server.wire.server import Limits, Server
from tests.support.wire import PATIENCE_SECONDS, serving, serving_here

HOW_TO_INSTALL = "Chromium is missing: apt-get install chromium, or name one in $CHROMIUM"


def find_chromium():
    names = [os.environ["CHROMIUM"]] if "CHROMIUM" in os.environ else []
    return next(filter(None, map(shutil.which, names or ("chromium", "chromium-browser"))), None)


class Service:
    def __init__(self, wire, url):
        self.wire, self.url, self.port = wire, url, urlsplit(url).port
        self.certificate = None  # To trust.

    def request(self, method, path, **options):
        with requests.Session() as client:
            client.trust_env = False  # No proxy, and no stored passwords.
            client.verify = self.certificate or True
            return client.request(method, self.url + path, timeout=PATIENCE_SECONDS, **options)

    def post(self, sql, headers=None, auth=None, **fields):
        body = {"sql": sql, **fields}
        return self.request("POST", "query", json=body, headers=headers, auth=auth)

    def rows(self, sql, **options):
        response = self.post(sql, **options)
        assert response.status_code == 200, response.text
        return response.json()["rows"]

    @contextmanager
    def asking(self, sql, accept="*/*"):
        """A connection that has sent its request, and read nothing yet."""
        with closing(HTTPConnection("127.0.0.1", self.port, PATIENCE_SECONDS)) as connection:
            headers = {"Content-Type": "application/json", "Accept": accept}
            connection.request("POST", "/query", json.dumps({"sql": sql}), headers)
            yield connection

    def running(self, sql):
        """The sessions that are running a statement."""
        found = "SELECT pid FROM pg_stat_activity WHERE query = $1 AND state = 'active'"
        return [pid for (pid,) in self.rows(found, parameters=[sql])]


@contextmanager
def serving_http(*options):
    with serving(":memory:", "--http", 0, *options) as wire:
        yield Service(wire, wire.process.stdout.readline().decode().split()[1])


@contextmanager
def serving_http_here(**limits):
    """In this process. The service's `wire` is the Server itself."""
    from splicepy.server.http import service  # Slow to import, and few tests need it.

    server = Server(":memory:", ["127.0.0.1"], 0, Limits(**limits))
    with service.serving_http(server, [], 0) as port, serving_here(server):
        yield Service(server, f"http://127.0.0.1:{port}/")


def refusal(response):
    return response.status_code, response.json()["error"]["sqlstate"]
