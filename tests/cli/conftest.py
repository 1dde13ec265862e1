import pytest

from tests.support.shell import shell
from tests.support.wire import serving


@pytest.fixture(scope="session")
def own_server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("served")) as server:
        yield server.url


@pytest.fixture(params=[pytest.param("postgres", marks=pytest.mark.postgres), "splicepy"])
def server_url(request):
    """An empty database on each kind of server."""
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    url = request.getfixturevalue("own_server")
    assert not shell(url, "-c", "DROP SCHEMA public CASCADE; CREATE SCHEMA public").returncode
    return url
