import pytest


@pytest.fixture(params=["local", "s3"])
def location(request, tmp_path):
    """The clauses that put a dataset or a foreign table at a name, locally or on S3."""
    if request.param == "local":
        return lambda name: f"LOCATION '{tmp_path}/{name}'"
    bucket = request.getfixturevalue("bucket")
    return lambda name: f"LOCATION '{bucket.url}/{name}' OPTIONS ({bucket.options})"
