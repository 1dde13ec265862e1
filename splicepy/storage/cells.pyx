# cython: boundscheck=False, wraparound=False
"""Lay wide-column cells out as RocksDB keys, and find the newest cell of each row.

A cell's key is: the table id (8 bytes, big-endian); the row key, with each 00 written 00 FF;
00 01; and the complement of 2 * timestamp + column (8 bytes, big-endian). So rows sort by key,
a row's cells sort newest first, and a stamp (column 1) comes just before its data cell. The
table id alone is the table's marker.

Invariant: a read sees every write that was followed by `Reader.refresh`, and an iterator that
stops for an error is never taken to have reached the end. Iterators have no bounds, because
rocksdict does not keep a bound's bytes alive.
"""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from cpython.ref cimport Py_INCREF
from libc.stdint cimport uint64_t
from libc.string cimport memcmp

from rocksdict import ReadOptions

from splicepy.storage.contract import Cells

cdef enum:
    ID_BYTES = 8
    VERSION_BYTES = 8
    FRAME_BYTES = 18  # The id, the row key's terminator and the version.
    STEPS_PER_SEEK = 4  # A seek costs about as much as this many steps.
    BATCH_BYTES = 4194304
    BULK_ROWS = 2048  # A batch this long is part of a scan too large for the block cache's good.
    MAX_PASSED_ROWS = 4096  # Rows with no cell old enough that one batch may pass over.
    MAX_LISTED_CELLS = 256  # More cells of one row go in a range deletion, uncounted.
    RANGE_WEIGHT = 4096  # The count that stands for such a deletion.

cdef uint64_t NEWEST = 0xFFFFFFFFFFFFFFFF
cdef object PAST_THE_CACHE = ReadOptions()
PAST_THE_CACHE.fill_cache(False)


cdef inline unsigned char* data_of(bytes value) noexcept:
    return <unsigned char*>PyBytes_AS_STRING(value)


cdef inline void write_number(unsigned char* target, uint64_t number) noexcept:
    cdef int index
    for index in range(8):
        target[index] = <unsigned char>(number >> (56 - 8 * index))


cdef inline uint64_t read_number(const unsigned char* source) noexcept:
    cdef uint64_t number = 0
    cdef int index
    for index in range(8):
        number = (number << 8) | source[index]
    return number


cdef bytes encode(uint64_t table, bytes key, uint64_t version):
    if key is None:
        raise TypeError("a row key must be bytes")
    cdef const unsigned char* source = data_of(key)
    cdef Py_ssize_t size = PyBytes_GET_SIZE(key), zeros = 0, index
    for index in range(size):
        zeros += source[index] == 0
    cdef bytes stored = PyBytes_FromStringAndSize(NULL, size + zeros + FRAME_BYTES)
    cdef unsigned char* target = data_of(stored)
    write_number(target, table)
    target += ID_BYTES
    for index in range(size):
        target[0] = source[index]
        target += 1
        if source[index] == 0:
            target[0] = 0xFF
            target += 1
    target[0] = 0
    target[1] = 1
    write_number(target + 2, ~version)
    return stored


cdef bytes row_key(bytes stored):
    cdef const unsigned char* source = data_of(stored) + ID_BYTES
    cdef Py_ssize_t size = PyBytes_GET_SIZE(stored) - FRAME_BYTES, zeros = 0, index
    for index in range(size):
        zeros += source[index] == 0
    cdef bytes key = PyBytes_FromStringAndSize(NULL, size - zeros)
    cdef unsigned char* target = data_of(key)
    for index in range(size - zeros):
        target[index] = source[0]
        source += 1 + (source[0] == 0)
    return key


cdef inline uint64_t version_of(bytes stored) noexcept:
    return ~read_number(data_of(stored) + PyBytes_GET_SIZE(stored) - VERSION_BYTES)


cdef bytes with_version(bytes stored, uint64_t version):
    cdef Py_ssize_t size = PyBytes_GET_SIZE(stored)
    cdef bytes changed = PyBytes_FromStringAndSize(PyBytes_AS_STRING(stored), size)
    write_number(data_of(changed) + size - VERSION_BYTES, ~version)
    return changed


cdef inline bytes past_row(bytes stored):
    """Return a key above all of this row's cells, and below the next row's."""
    return stored[: PyBytes_GET_SIZE(stored) - VERSION_BYTES - 1] + b"\x02"


cdef inline bint same_row(bytes stored, bytes other) noexcept:
    if stored is None:
        return False
    cdef Py_ssize_t size = PyBytes_GET_SIZE(stored)
    return size == PyBytes_GET_SIZE(other) and (
        memcmp(data_of(stored), data_of(other), size - VERSION_BYTES) == 0
    )


cdef inline bint precedes(bytes left, bytes right) noexcept:
    cdef Py_ssize_t left_size = PyBytes_GET_SIZE(left), right_size = PyBytes_GET_SIZE(right)
    cdef int order = memcmp(data_of(left), data_of(right), min(left_size, right_size))
    return order < 0 or (order == 0 and left_size < right_size)


cpdef bytes table_marker(uint64_t table):
    cdef bytes marker = PyBytes_FromStringAndSize(NULL, ID_BYTES)
    write_number(data_of(marker), table)
    return marker


def cell_key(uint64_t table, bytes key, uint64_t timestamp):
    return encode(table, key, 2 * timestamp)


def write_cells(target, cells, bint stamp=False):
    """Add a `Put` to a write batch or a sorted file."""
    cdef uint64_t table = cells.table, version = 2 * <uint64_t>cells.timestamp + stamp
    for key, value in zip(cells.keys, cells.values):
        target[encode(table, key, version)] = value


cdef class Batch:
    """The rows of one scan call, bounded in number, in bytes and in the work of finding them."""

    cdef list keys, timestamps, values
    cdef dict stamps
    cdef Py_ssize_t limit, size, passed
    cdef uint64_t version
    cdef object timestamp  # Neighbours mostly share one, so the object is reused.

    def __init__(self, Py_ssize_t limit):
        self.limit = max(limit, 1)
        self.keys, self.timestamps, self.values, self.stamps = [], [], [], {}
        self.version = NEWEST

    cdef inline bint full(self) noexcept:
        return (
            len(self.keys) >= self.limit
            or self.size >= BATCH_BYTES
            or self.passed >= MAX_PASSED_ROWS
        )

    cdef inline int add(self, bytes stored, bytes value, bytes stamp) except -1:
        cdef bytes key = row_key(stored)
        if version_of(stored) != self.version:
            self.version = version_of(stored)
            self.timestamp = self.version >> 1
        self.keys.append(key)
        self.timestamps.append(self.timestamp)
        self.values.append(value)
        self.size += PyBytes_GET_SIZE(key) + PyBytes_GET_SIZE(value)
        if stamp is not None:
            self.stamps[key] = stamp
        return 0


cdef class Cursor:
    """A RocksDB iterator, used by one thread at a time."""

    cdef object iterator, translate, seek, step, key, value
    cdef bytes stored  # The key under the iterator, or None beyond either end.
    cdef bytes stamp  # Of the data cell that `settle` found.

    def __init__(self, iterator, translate):
        self.iterator = iterator
        self.translate = translate
        self.seek = iterator.seek
        self.step = iterator.next
        self.key = iterator.key
        self.value = iterator.value

    cdef inline int look(self) except -1:
        self.stored = self.key()
        if self.stored is None:
            try:
                self.iterator.status()
            except Exception as error:
                raise self.translate(error) from None
        return 0

    cdef inline int move_to(self, bytes target) except -1:
        self.seek(target)
        return self.look()

    cdef inline int move_before(self, bytes target) except -1:
        self.iterator.seek_for_prev(target)
        return self.look()

    cdef inline int advance(self) except -1:
        self.step()
        return self.look()

    cdef inline int retreat(self) except -1:
        self.iterator.prev()
        return self.look()

    cdef bint settle(self, bytes row, uint64_t ceiling) except -1:
        """Move on to the row's first data cell at or under `ceiling`, or else past the row."""
        cdef uint64_t version, stamped = 0
        cdef int steps = 0
        self.stamp = None
        while same_row(self.stored, row):
            version = version_of(self.stored)
            if version > ceiling:
                steps += 1
                if steps > STEPS_PER_SEEK:
                    self.move_to(with_version(row, ceiling))
                    continue
            elif version & 1:
                stamped = version
                self.stamp = self.value()
            else:
                if stamped != version + 1:
                    self.stamp = None
                return True
            self.advance()
        return False

    cdef inline int leave(self, bytes row) except -1:
        cdef int steps
        for steps in range(STEPS_PER_SEEK):
            self.advance()
            if not same_row(self.stored, row):
                return 0
        return self.move_to(past_row(row))

    cdef object newest(self, uint64_t table, bytes key, uint64_t below):
        if below == 0:
            return None
        cdef bytes target = encode(table, key, 2 * below - 1)
        self.move_to(target)
        if not self.settle(target, 2 * below - 1):
            return None
        return version_of(self.stored) >> 1, self.value(), self.stamp

    cdef object scan_up(self, Batch batch, bytes low, bytes high, uint64_t ceiling):
        cdef bytes row
        self.move_to(with_version(low, ceiling))
        while self.stored is not None and precedes(self.stored, high):
            row = self.stored
            if batch.full():
                return row_key(row)
            if self.settle(row, ceiling):
                batch.add(self.stored, self.value(), self.stamp)
                self.leave(row)
            else:
                batch.passed += 1
        return None

    cdef object scan_down(self, Batch batch, bytes low, bytes high, uint64_t ceiling):
        cdef bytes row = None, found, value, stamp
        cdef uint64_t version
        cdef int steps
        self.move_before(high)
        if self.stored == high:
            self.retreat()
        while self.stored is not None and precedes(low, self.stored):
            if batch.full():
                return row_key(row)
            row = self.stored
            found = value = stamp = None
            steps = 0
            # Going down, a row's cells come oldest first.
            while same_row(self.stored, row):
                steps += 1
                if steps > STEPS_PER_SEEK:
                    self.move_to(with_version(row, ceiling))
                    found = None
                    if self.settle(row, ceiling):
                        found, value, stamp = self.stored, self.value(), self.stamp
                    self.move_before(with_version(row, NEWEST))
                    break
                version = version_of(self.stored)
                if version <= ceiling:
                    if not version & 1:
                        found, value, stamp = self.stored, self.value(), None
                    elif found is not None and version == version_of(found) + 1:
                        stamp = self.value()
                self.retreat()
            if found is None:
                batch.passed += 1
            else:
                batch.add(found, value, stamp)
        return None

    cdef Py_ssize_t delete_from(self, batch, bytes newest) except -1:
        cdef list cells = []
        self.move_to(newest)
        while same_row(self.stored, newest):
            if len(cells) == MAX_LISTED_CELLS:
                batch.delete_range(newest, past_row(newest))
                return RANGE_WEIGHT
            cells.append(self.stored)
            self.advance()
        for stored in cells:
            batch.delete(stored)
        return len(cells)


cdef class Reader:
    """Reads cells, keeping one idle iterator until the next write since new ones are slow."""

    cdef object database, translate, refusal
    cdef Cursor idle
    cdef uint64_t writes

    def __init__(self, translate):
        self.translate = translate

    def attach(self, database):
        self.database = database

    def refresh(self):
        """Let later reads see what has been written."""
        self.writes += 1
        self.idle = None

    def refuse(self, refusal):
        """Let go of the database, and raise `refusal()` at every later read."""
        self.refusal = refusal
        self.database = None
        self.refresh()

    def leak(self):
        """Keep RocksDB's destructors from ever running, as they must not in a forked child."""
        Py_INCREF(self.database)
        Py_INCREF(self.idle)

    cdef inline Cursor borrow(self):
        cdef Cursor cursor = self.idle
        self.idle = None
        if cursor is not None:
            return cursor
        if self.refusal is not None:
            raise self.refusal()
        return Cursor(self.database.iter(), self.translate)

    cdef inline void give_back(self, Cursor cursor, uint64_t writes) noexcept:
        if writes == self.writes:
            self.idle = cursor

    def get(self, uint64_t table, bytes key, uint64_t below):
        cdef uint64_t writes = self.writes
        cdef Cursor cursor = self.borrow()
        cell = cursor.newest(table, key, below)
        self.give_back(cursor, writes)
        return cell

    def get_many(self, uint64_t table, keys, uint64_t below):
        cdef uint64_t writes = self.writes
        cdef Cursor cursor = self.borrow()
        cells = [cursor.newest(table, key, below) for key in keys]
        self.give_back(cursor, writes)
        return cells

    def scan(
        self, uint64_t table, bytes start, bytes stop, uint64_t below, Py_ssize_t limit, bint reverse
    ):
        cdef uint64_t writes = self.writes
        cdef bint is_bulk = limit >= BULK_ROWS and self.refusal is None
        cdef Cursor cursor = (
            Cursor(self.database.iter(PAST_THE_CACHE), self.translate) if is_bulk else self.borrow()
        )
        cdef Batch batch = Batch(limit)
        cdef bytes low = encode(table, start, NEWEST)
        cdef bytes high = encode(table, stop, NEWEST) if stop else table_marker(table + 1)
        if below == 0:
            resume = None
        elif reverse:
            resume = cursor.scan_down(batch, low, high, 2 * below - 1)
        else:
            resume = cursor.scan_up(batch, low, high, 2 * below - 1)
        if not is_bulk:
            self.give_back(cursor, writes)
        return Cells(batch.keys, batch.timestamps, batch.values, batch.stamps, resume)

    def tables(self):
        cdef Cursor cursor = self.borrow()
        tables = []
        cursor.move_to(table_marker(1))
        while cursor.stored is not None:
            table = read_number(data_of(cursor.stored))
            if PyBytes_GET_SIZE(cursor.stored) == ID_BYTES:
                tables.append(table)
            cursor.move_to(table_marker(table + 1))
        return tables

    def list_deletions(self, batch, uint64_t table, keys, timestamps):
        """Add to `batch` the deletion of each key's cells at or below its timestamp.

        Return roughly how many cells that is.
        """
        cdef uint64_t writes = self.writes, timestamp
        cdef Cursor cursor = self.borrow()
        cdef Py_ssize_t count = 0
        for key, timestamp in zip(keys, timestamps):
            count += cursor.delete_from(batch, encode(table, key, 2 * timestamp + 1))
        self.give_back(cursor, writes)
        return count
