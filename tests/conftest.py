import os
import uuid
from contextlib import ExitStack
from pathlib import Path

import psycopg
import pytest
from hypothesis import settings

import splicepy
from splicepy.cluster.secret import SECRET_FILE_VARIABLE, create_secret
from splicepy.server.devcluster import java
from tests.support import cluster, hdfs, mariadb, postgres, s3

RUN_DIRECTORY = pytest.StashKey[Path]()

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that would be skipped")


def pytest_configure(config):
    if hasattr(config, "workerinput"):  # One of xdist's workers.
        config.stash[RUN_DIRECTORY] = Path(config.workerinput["run_directory"])
    else:
        stack = ExitStack()
        config.stash[RUN_DIRECTORY] = stack.enter_context(cluster.run_directory())
        config.add_cleanup(stack.close)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node):
    node.workerinput["run_directory"] = str(node.config.stash[RUN_DIRECTORY])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome = "failed"
    return report


@pytest.hookimpl(tryfirst=True)  # Before -m selects.
def pytest_collection_modifyitems(items):
    for item in items:
        if "postgres_server" in item.fixturenames:
            item.add_marker(pytest.mark.postgres)
        if {"hbase_cluster", "hbase_jars"} & set(item.fixturenames):
            item.add_marker(pytest.mark.hbase)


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


@pytest.fixture(scope="session")
def mariadb_url():
    if not mariadb.find_program():
        pytest.skip(mariadb.HOW_TO_INSTALL)
    with mariadb.running_server() as url:
        yield url


@pytest.fixture
def db(tmp_path):
    """An autocommit connection to an empty splicepy database in `tmp_path / "db"`."""
    with splicepy.connect(tmp_path / "db", autocommit=True) as connection:
        yield connection


@pytest.fixture(scope="session")
def cluster_secret(pytestconfig):
    """Keep the run's secret out of the home directory. A running cluster has its own already."""
    with pytest.MonkeyPatch.context() as patch:
        if not os.environ.get(cluster.RUNNING_CLUSTER_VARIABLE):
            create_secret(path := pytestconfig.stash[RUN_DIRECTORY] / "secret")
            patch.setenv(SECRET_FILE_VARIABLE, str(path))
        yield


@pytest.fixture(scope="session")
def hbase_cluster(pytestconfig, cluster_secret):
    """The one cluster that every process of this run shares."""
    url = os.environ.get(cluster.RUNNING_CLUSTER_VARIABLE)
    url = url or cluster.shared_cluster_url(pytestconfig.stash[RUN_DIRECTORY])
    if url is None:
        pytest.skip(cluster.HOW_TO_INSTALL)
    return cluster.SharedCluster(url)


@pytest.fixture
def hbase_url(hbase_cluster):
    """The URL of a new database on the shared cluster."""
    return hbase_cluster.url(f"test_{uuid.uuid4().hex}")


@pytest.fixture(scope="session")
def hbase_jars(cluster_secret):
    """What a test needs to start a cluster of local processes."""
    if java.missing_program():
        pytest.skip(cluster.HOW_TO_INSTALL)
    return java.fetch_jars(print)


@pytest.fixture(scope="module")
def own_cluster(request, hbase_jars, tmp_path_factory):
    """A private cluster. An indirect parameter gives its options, such as {"workers": 0}."""
    options = getattr(request, "param", {})
    with cluster.OwnCluster(tmp_path_factory.mktemp("cluster"), report=print, **options) as own:
        yield own


@pytest.fixture(scope="session")
def hdfs_root(hbase_jars, tmp_path_factory):
    with hdfs.running_servers(hbase_jars, tmp_path_factory.mktemp("hdfs")) as url:
        yield url


@pytest.fixture
def hdfs_folder(hdfs_root):
    """The URL of one that is not there yet. Its tests need `hdfs.MARKS`."""
    return f"{hdfs_root}/{uuid.uuid4().hex}"


@pytest.fixture(scope="session")
def s3_endpoint():
    with s3.running_server() as endpoint:
        yield endpoint


@pytest.fixture
def bucket(s3_endpoint, monkeypatch):
    """An empty one, which the environment's credentials reach."""
    made = s3.Bucket.create(s3_endpoint)
    for name, value in made.environment.items():
        monkeypatch.setenv(name, value)
    return made
