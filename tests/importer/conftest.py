from contextlib import closing

import pytest

from splicepy.errors import Error
from splicepy.importer.load import CHUNK_SIZE
from splicepy.importer.options import ImportOptions
from splicepy.session.copying import copy_from
from splicepy.session.loading import import_files
from splicepy.session.session import Session


class Loader:
    """A session, with short ways to load its table `t`."""

    def __init__(self, session, directory):
        self.session, self.directory = session, directory

    def sql(self, text):
        result = self.session.execute(text)[-1]
        rows = list(result.rows)
        while result.rest is not None:
            rows += self.session.fetch(result)
        return rows

    def load(self, *contents, jobs=1, chunk_size=CHUNK_SIZE, progress=None, **options):
        paths = [self.directory / f"{number}.csv" for number in range(1, len(contents) + 1)]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return import_files(
            self.session,
            "t",
            paths,
            options=ImportOptions(**options),
            jobs=jobs,
            chunk_size=chunk_size,
            progress=progress,
        )

    def refusal(self, *contents, **options):
        before = self.sql("SELECT count(*) FROM t")
        with pytest.raises(Error) as caught:
            self.load(*contents, **options)
        assert self.sql("SELECT count(*) FROM t") == before
        return caught.value

    def copy(self, statement, data, **keywords):
        (request,) = self.session.database.statements.read(statement)
        lines = iter(data.splitlines(keepends=True))
        data = (line.encode(errors="surrogateescape") for line in lines)
        return copy_from(self.session, request.node(), data, **keywords)


@pytest.fixture
def loader(tmp_path):
    with closing(Session(tmp_path / "db", autocommit=True)) as session:
        session.execute("SET synchronous_commit = off")
        yield Loader(session, tmp_path)
