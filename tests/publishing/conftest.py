import uuid
from collections import Counter

import pytest
import sqlalchemy


class Remote:
    """Another database, with the name of a table that it does not have yet."""

    def __init__(self, kind, url):
        self.kind, self.url, self.table = kind, url, f"t{uuid.uuid4().hex[:8]}"
        self.clause = f"'{url}' TABLE '{self.table}'"
        url = url.replace("postgresql:", "postgresql+psycopg:").replace("mysql:", "mysql+pymysql:")
        self.engine = sqlalchemy.create_engine(url)

    def run(self, *statements):
        """{} stands for the table. Gives the last one's rows."""
        with self.engine.begin() as connection:
            for each in statements:
                result = connection.execute(sqlalchemy.text(each.replace("{}", self.table)))
            return [tuple(row) for row in result] if result.returns_rows else None

    def rows(self, columns="*"):
        return Counter(self.run(f"SELECT {columns} FROM {{}}"))


@pytest.fixture(params=[pytest.param("postgres", marks=pytest.mark.postgres), "mariadb", "sqlite"])
def remote(request, tmp_path):
    servers = {"postgres": "postgres_server", "mariadb": "mariadb_url"}
    if request.param in servers:
        made = Remote(request.param, request.getfixturevalue(servers[request.param]))
    else:
        made = Remote("sqlite", f"sqlite:///{tmp_path}/other.db")
    yield made
    made.run("DROP TABLE IF EXISTS {}")
    made.engine.dispose()
