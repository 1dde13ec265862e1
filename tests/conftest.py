import psycopg
import pytest
from hypothesis import settings

from tests.support import postgres

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    for item in items:
        if "postgres_server" in item.fixturenames:
            item.add_marker(pytest.mark.postgres)


@pytest.fixture(scope="session")
def postgres_server():
    if postgres.find_programs() is None:
        pytest.skip(postgres.HOW_TO_INSTALL)
    with postgres.running_server() as url:
        yield url


@pytest.fixture
def postgres_url(postgres_server):
    with postgres.empty_database(postgres_server) as url:
        yield url


@pytest.fixture
def oracle(postgres_url):
    """An autocommit connection to an empty PostgreSQL database."""
    with psycopg.connect(postgres_url, autocommit=True, prepare_threshold=None) as connection:
        yield connection
