"""Other processes that have a directory open."""

import os
import shutil
import subprocess
import sys

import psutil

_PROGRAM = """
import os, signal, sys, splicepy
db = splicepy.connect(sys.argv[1], autocommit=True)
print("ready", flush=True)
for line in sys.stdin:
    exec(eval(line))
    print("done", flush=True)
"""


def copy_database(source, target):
    """Copy one that is open or has crashed, and so has a socket."""
    return shutil.copytree(source, target, ignore=shutil.ignore_patterns("processes"))


def owns(pid, directory):
    lock = os.path.realpath(os.path.join(directory, "store", "LOCK"))
    return any(file.path == lock for file in psutil.Process(pid).open_files())


class Peer(subprocess.Popen):
    """A process with an autocommit connection, `db`."""

    def __init__(self, directory):
        words = [sys.executable, "-c", _PROGRAM, directory]
        super().__init__(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        assert self.stdout.readline() == "ready\n"

    def run(self, code):
        print(repr(code), file=self.stdin, flush=True)
        assert self.stdout.readline() == "done\n"

    def execute(self, statement):
        self.run(f"db.execute({statement!r})")

    def die(self):
        self.kill()
        self.wait()

    def __exit__(self, *exception):
        self.kill()
        super().__exit__(*exception)
