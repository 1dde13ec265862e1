"""A MariaDB server on loopback, with one database and no accounts to check."""

import getpass
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.s3 import free_port, listening

HOW_TO_INSTALL = "MariaDB is missing: apt-get install mariadb-server-core, or the like"


def find_program():
    return shutil.which("mariadbd") or shutil.which("mariadbd", path="/usr/sbin")


@contextmanager
def running_server():
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="splicepy-mariadb-") as home:
        Path(home, "shop").mkdir()
        settings = {
            "user": getpass.getuser(),
            "datadir": home,
            "socket": f"{home}/socket",
            "bind-address": "127.0.0.1",
            "port": port,
            "innodb-log-file-size": "8M",
            "character-set-server": "utf8mb4",
        }
        words = [f"--{name}={value}" for name, value in settings.items()]
        with listening([find_program(), "--no-defaults", "--skip-grant-tables", *words], port):
            yield f"mysql://tester@127.0.0.1:{port}/shop"
