"""Import each CSV file into a new table, and compare its cells with those of Python's own reader.

python -m tests.support.compare_samples FOLDER...
"""

import csv
import io
import sys
import tempfile
from contextlib import closing, redirect_stderr, redirect_stdout
from pathlib import Path

import splicepy
from splicepy.cli.main import main as command


def imported(directory, path, encoding):
    """The exit status, and what was written to standard error."""
    words = ["import", directory, f'"{path.stem}"', str(path), "--encoding", encoding]
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as messages:
        return command(words), messages.getvalue()


def is_same(directory, path):
    encoding = "utf-8"
    if "\ufffd" in path.read_text(encoding, errors="replace"):
        status, message = imported(directory, path, encoding)
        if not (status and ", line " in message and "--encoding" in message):
            return False
        encoding = "latin1"
    if imported(directory, path, encoding)[0]:
        return False
    with path.open(encoding=encoding, newline="") as file:
        _, *expected = csv.reader(file)
    with closing(splicepy.connect(directory)) as connection:
        rows = connection.execute(f'SELECT * FROM "{path.stem}"')
        return [["" if cell is None else str(cell) for cell in row] for row in rows] == expected


def main(*folders):
    paths = sorted(path for folder in folders for path in Path(folder).glob("*.csv"))
    with tempfile.TemporaryDirectory() as directory:
        different = [path.name for path in paths if not is_same(directory, path)]
    print(f"{len(paths) - len(different)} of {len(paths)} files import cell for cell")
    return f"different: {', '.join(different)}" if different or not paths else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
