import pytest

from tests.support import hdfs


@pytest.fixture(params=["local", "s3", pytest.param("hdfs", marks=hdfs.MARKS)])
def location(request, tmp_path):
    """The clauses that put a dataset or a foreign table at a name, locally, on S3 or on HDFS."""
    if request.param == "local":
        return lambda name: f"LOCATION '{tmp_path}/{name}'"
    if request.param == "hdfs":
        folder = request.getfixturevalue("hdfs_folder")
        return lambda name: f"LOCATION '{folder}/{name}'"
    bucket = request.getfixturevalue("bucket")
    return lambda name: f"LOCATION '{bucket.url}/{name}' OPTIONS ({bucket.options})"
