"""Who may open a directory, and what happens when its files are damaged or the disk fails."""

import random
import shutil
import subprocess
import sys
import textwrap

import pytest

from splicepy.storage.contract import END_OF_TIME, Put
from splicepy.storage.rocks import RocksStore
from tests.support.errors import fails_with


def contents(path):
    return {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}


def run(script, *arguments):
    command = [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def test_a_missing_directory_is_made(tmp_path):
    RocksStore(tmp_path / "a" / "b").close()
    assert (tmp_path / "a" / "b" / "splicepy-format").read_text() == "splicepy 1\n"


@pytest.mark.parametrize("target", [".", "notes.txt", "notes.txt/db"])
def test_what_is_not_ours_is_refused_untouched(tmp_path, target):
    (tmp_path / "notes.txt").write_text("mine")
    with fails_with("55000"):
        RocksStore(tmp_path / target)
    assert list(tmp_path.iterdir()) == [tmp_path / "notes.txt"]
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(("marker", "sqlstate"), [("splicepy 2\n", "55000"), ("", "XX001")])
def test_another_format_is_refused_untouched(tmp_path, marker, sqlstate):
    RocksStore(tmp_path).close()
    (tmp_path / "splicepy-format").write_text(marker)
    before = contents(tmp_path)
    with fails_with(sqlstate):
        RocksStore(tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("draft", ["", "splicepy 1\n"])
def test_an_interrupted_creation_is_finished(tmp_path, draft):
    (tmp_path / "splicepy-format.new").write_text(draft)
    (tmp_path / "store").mkdir()
    (tmp_path / "store" / "000004.log").write_bytes(b"")
    (tmp_path / "store" / "MANIFEST-000001").write_bytes(b"half")
    RocksStore(tmp_path).close()
    assert (tmp_path / "splicepy-format").read_text() == "splicepy 1\n"


def test_a_lost_store_is_not_replaced_by_an_empty_one(tmp_path):
    RocksStore(tmp_path).close()
    shutil.rmtree(tmp_path / "store")
    with fails_with("XX001"):
        RocksStore(tmp_path)


def test_a_second_process_is_refused_until_the_first_closes(tmp_path):
    script = """
        import pathlib, sys
        from splicepy.errors import Error
        from splicepy.storage.rocks import RocksStore
        try:
            RocksStore(pathlib.Path(sys.argv[1])).close()
        except Error as error:
            print(error.sqlstate)
    """
    store = RocksStore(tmp_path)
    assert run(script, tmp_path) == ["55006"]
    store.close()
    assert run(script, tmp_path) == []


def test_a_forked_child_is_refused_and_leaves_the_parent_whole(tmp_path):
    script = """
        import os, pathlib, signal, sys
        from splicepy.errors import Error
        from splicepy.txn import Control, Isolation
        from splicepy.txn.embedded import EmbeddedManager
        path, control = pathlib.Path(sys.argv[1]), Control(1)

        def write(manager, key):
            transaction = manager.begin(control, Isolation.REPEATABLE_READ)
            transaction.insert(3, key, b"v")
            return transaction

        manager = EmbeddedManager.open(path / "parent")
        write(manager, b"before").commit()
        manager.vacuum()
        during = write(manager, b"during")
        if os.fork() == 0:
            signal.alarm(20)
            for call in (
                during.commit,
                lambda: manager.read_view(control).get(3, b"before"),
                lambda: manager.counters.take(1),
                lambda: EmbeddedManager.open(path / "another"),
            ):
                try:
                    call()
                except Error as error:
                    print(error.sqlstate, flush=True)
            manager.close()
            sys.exit()
        print(os.wait()[1], flush=True)
        during.commit()
        manager.close()
        if os.fork() == 0:  # With nothing open, a child is free to open anything.
            signal.alarm(20)
            manager = EmbeddedManager.open(path / "parent")
            write(manager, b"own").commit()
            manager.vacuum()
            sys.exit()
        print(os.wait()[1])
        manager = EmbeddedManager.open(path / "parent")
        manager.vacuum()
        print(*map(bytes.decode, next(manager.read_view(control).scan(3, b"", b""))[0]))
    """
    assert run(script, tmp_path) == [*["55006"] * 4, "0", "0", "before", "during", "own"]


def test_a_full_disk_fails_the_write_and_all_later_ones(tmp_path):
    script = """
        import pathlib, resource, signal, sys
        from splicepy.errors import Error
        from splicepy.storage.contract import Put
        from splicepy.storage.rocks import RocksStore
        store = RocksStore(pathlib.Path(sys.argv[1]))
        _, ceiling = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (250_000, ceiling))
        for slot in range(1, 5):
            try:
                store.commit(slot, b"record", [Put(1, slot, [b"k"], [bytes(100_000)])], True)
                print("done")
            except Error as error:
                print(error.sqlstate)
                resource.setrlimit(resource.RLIMIT_FSIZE, (ceiling, ceiling))
        print(store.get(1, b"k", 9)[0])
        store.close()
        store = RocksStore(pathlib.Path(sys.argv[1]))
        print(store.last_slot(), store.append(3, b"record"))
    """
    assert run(script, tmp_path) == ["done", "done", "53100", "53100", "2", "2", "True"]


def test_a_damaged_table_file_is_an_error_and_never_a_short_scan(tmp_path):
    chance = random.Random(0)
    keys = [number.to_bytes(4) for number in range(10_000)]
    store = RocksStore(tmp_path)
    store.ingest(Put(1, 1, keys, [chance.randbytes(100) for _ in keys]))
    store.close()
    file = max((tmp_path / "store").glob("*.sst"), key=lambda path: path.stat().st_size)
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)
    store = RocksStore(tmp_path)
    for reverse in (False, True):
        with fails_with("XX001"):
            store.scan(1, b"", b"", END_OF_TIME, len(keys), reverse)
    with fails_with("XX001"):
        store.get_many(1, keys, END_OF_TIME)
    assert store.get(1, keys[0], END_OF_TIME) is not None
    store.put(Put(1, 2, [keys[0], keys[-1]], [b"v", b"v"]))
    with fails_with("XX001"):
        store.compact()
    store.close()
    file.unlink()
    with fails_with("XX001"):
        RocksStore(tmp_path)


@pytest.fixture
def crashed(tmp_path):
    """The write-ahead log of a database that stopped after 1,000 commits."""
    store = RocksStore(tmp_path / "live")
    for slot in range(1, 1001):
        store.commit(slot, b"record", [Put(1, slot, [b"k"], [b"v" * 40])], sync=slot == 1000)
    shutil.copytree(tmp_path / "live", tmp_path / "db")
    store.close()
    (wal,) = (tmp_path / "db" / "store").glob("*.log")
    return wal


def record_offsets(content):
    """Return where the records in the log's last 32 KiB block begin."""
    offsets = [len(content) // 32768 * 32768]
    while offsets[-1] < len(content):
        length = int.from_bytes(content[offsets[-1] + 4 : offsets[-1] + 6], "little")
        offsets.append(offsets[-1] + 7 + length)
    return offsets[:-1]


def flip_a_bit(content):
    content[len(content) // 2] ^= 1


def lengthen_a_late_record(content):
    content[record_offsets(content)[2] + 5] = 0x7F


def zero_a_block(content):
    content[32768:65536] = bytes(32768)


def lose_the_end(content):
    del content[record_offsets(content)[-1] :]


@pytest.mark.parametrize(
    "damage", [flip_a_bit, lengthen_a_late_record, zero_a_block, lose_the_end, bytearray.clear]
)
def test_a_damaged_write_ahead_log_is_refused_untouched(crashed, damage):
    content = bytearray(crashed.read_bytes())
    damage(content)
    crashed.write_bytes(content)
    before = contents(crashed.parents[1])
    with fails_with("XX001"):
        RocksStore(crashed.parents[1])
    assert contents(crashed.parents[1]) == before


def test_a_write_cut_short_by_a_crash_is_not_damage(crashed):
    content = crashed.read_bytes()
    crashed.write_bytes(content + content[record_offsets(content)[-1] : -10])
    store = RocksStore(crashed.parents[1])
    assert store.last_slot() == 1000
    store.close()


@pytest.fixture
def padded(tmp_path):
    """The log of a database that stopped after 200 synced commits, and where its records end."""
    store = RocksStore(tmp_path / "live")
    for slot in range(1, 201):
        store.commit(slot, b"record", [Put(1, slot, [b"k"], [b"v" * 400])], sync=True)
        if slot == 199:
            shutil.copy(tmp_path / "live" / "acknowledged", tmp_path)
    shutil.copytree(tmp_path / "live", tmp_path / "db")
    store.close()
    (wal,) = (tmp_path / "db" / "store").glob("*.log")
    end = len(wal.read_bytes().rstrip(b"\0"))
    assert wal.stat().st_size > end + 100_000
    return wal, end


@pytest.mark.parametrize("lost", [slice(0, 0), slice(-100, 0), slice(-400, -300)])
def test_a_torn_write_in_a_padded_log_loses_only_itself(padded, tmp_path, lost):
    wal, end = padded
    with wal.open("r+b") as log:
        log.seek(end + lost.start)
        is_torn = log.write(bytes(lost.stop - lost.start)) > 0
    if is_torn:
        with fails_with("XX001"):  # Had it been acknowledged, this would be damage.
            RocksStore(tmp_path / "db")
        shutil.copy(tmp_path / "acknowledged", tmp_path / "db")
    for slot in (200 - is_torn, 201 - is_torn):
        store = RocksStore(tmp_path / "db")
        assert store.last_slot() == store.get(1, b"k", END_OF_TIME)[0] == slot
        store.commit(slot + 1, b"record", [Put(1, slot + 1, [b"k"], [b"v"])], sync=True)
        store.close()
