import psycopg
import pytest
from hypothesis import settings

import splicepy
from tests.support import postgres

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that would be skipped")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome = "failed"
    return report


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


@pytest.fixture
def db(tmp_path):
    """An autocommit connection to an empty splicepy database in `tmp_path / "db"`."""
    with splicepy.connect(tmp_path / "db", autocommit=True) as connection:
        yield connection
