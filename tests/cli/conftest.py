import subprocess

import pytest

from tests.support.shell import SPLICEPY, shell


@pytest.fixture(scope="session")
def own_server(tmp_path_factory):
    words = [*SPLICEPY, "serve", tmp_path_factory.mktemp("served"), "--port", "0"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        try:
            word, url = process.stdout.readline().split()
            assert word == "ready"
            yield url
        finally:
            process.terminate()


@pytest.fixture(params=[pytest.param("postgres", marks=pytest.mark.postgres), "splicepy"])
def server_url(request):
    """An empty database on each kind of server."""
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    url = request.getfixturevalue("own_server")
    assert not shell(url, "-c", "DROP SCHEMA public CASCADE; CREATE SCHEMA public").returncode
    return url
