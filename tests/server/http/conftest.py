import pytest

from tests.support.http import serving_http


@pytest.fixture(scope="session")
def service():
    """Shared, so each test takes table and role names of its own."""
    with serving_http() as running:
        yield running
