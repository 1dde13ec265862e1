import pytest

from tests.support.wire import serving


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """Shared, so each test takes table names of its own."""
    with serving(tmp_path_factory.mktemp("wire") / "db") as running:
        yield running
