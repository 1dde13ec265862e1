import pytest

from splicepy.cli.main import main


@pytest.fixture
def command(capsys):
    """A function that runs the `splicepy` command, and returns its status and all its output."""

    def run(*words):
        status = main([str(word) for word in words])
        printed = capsys.readouterr()
        return status, printed.out + printed.err

    return run
