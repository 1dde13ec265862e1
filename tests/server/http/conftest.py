import pytest

from tests.support.certificates import self_signed
from tests.support.http import serving_http


@pytest.fixture(scope="session")
def service():
    """Shared, so each test takes table and role names of its own."""
    with serving_http() as running:
        yield running


@pytest.fixture(scope="session")
def secure(tmp_path_factory):
    """With TLS, and a password for the first user."""
    pem = str(self_signed(tmp_path_factory.mktemp("https") / "server.pem"))
    with serving_http("--tls-cert", pem, "--require-tls") as running:
        running.certificate = pem
        running.rows(
            "CREATE USER ann PASSWORD 'sésame'; CREATE USER bare; ALTER USER splicepy PASSWORD 'x'"
        )
        yield running
