from contextlib import closing

import pytest

from splicepy.session.session import Session
from tests.support.loader import Loader


@pytest.fixture
def loader(tmp_path):
    with closing(Session(tmp_path / "db", autocommit=True)) as session:
        session.execute("SET synchronous_commit = off")
        yield Loader(session, tmp_path)
