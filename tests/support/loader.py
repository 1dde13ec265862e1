"""Loading files into a session's table `t`."""

import pytest

from splicepy.errors import Error
from splicepy.importer.load import Job
from splicepy.importer.options import ImportOptions, Policy
from splicepy.importer.reading import CHUNK_SIZE, find_sources
from splicepy.session.copying import copy_from
from splicepy.session.loading import import_files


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

    def load(self, *contents, suffix=".csv", **options):
        paths = [self.directory / f"{number}{suffix}" for number in range(1, len(contents) + 1)]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return self.load_files(*paths, **options)

    def load_files(
        self, *names, table="t", jobs=1, chunk_size=CHUNK_SIZE, progress=None, **options
    ):
        tell = self.session.host.notice
        policy = Policy(**{k: options.pop(k) for k in Policy.__struct_fields__ if k in options})
        names, options = list(map(str, names)), ImportOptions(**options)
        with find_sources(names, options, self.directory, tell) as sources:
            job = Job(
                sources=sources,
                tell=tell,
                policy=policy,
                jobs=jobs,
                chunk_size=chunk_size,
                progress=progress,
            )
            self.imported = import_files(self.session, table, job)
        return self.imported.rows

    def notices(self):
        taken = "\n".join(message for _, message in self.session.host.notices)
        self.session.host.notices.clear()
        return taken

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
