"""Each kind of fault is planted beneath SQL, and must be named."""

from decimal import Decimal

import pytest
from msgspec.structs import replace

import splicepy
from splicepy.catalog.objects import StoredForm
from splicepy.catalog.rows import CATALOG_STORAGE, encode_object, name_key, object_key
from splicepy.catalog.statistics import STATISTICS_STORAGE
from splicepy.executor.write.row_format import RowFormat
from splicepy.txn.records import ID_COUNTER
from tests.support.backups import files, flip_a_bit, manager_of
from tests.support.transactions import commit_rows

SCHEMA = """
CREATE TABLE owners (id int PRIMARY KEY, name text NOT NULL, mail text, age int CHECK (age > 0));
CREATE UNIQUE INDEX by_mail ON owners (mail);
CREATE INDEX by_name ON owners (lower(name) DESC) INCLUDE (age);
CREATE INDEX adults ON owners (age) WHERE age >= 18;
CREATE TABLE pets (owner int REFERENCES owners, mail text REFERENCES owners (mail));
CREATE VIEW ages AS SELECT age FROM owners;
INSERT INTO owners VALUES (1, 'Ann', 'a@x', 30), (2, 'Bo', NULL, 9), (3, 'Cy', NULL, NULL);
INSERT INTO pets VALUES (1, 'a@x'), (NULL, NULL);
"""
ANN, BO, NEW = (1, "Ann", "a@x", 30), (2, "Bo", None, 9), (7, "Di", "d@x", 40)


class Planter:
    def __init__(self, connection):
        self.connection, self.manager = connection, manager_of(connection)
        self.catalog = connection._session.catalog()
        self.owners, self.pets = self.catalog.tables()

    def write(self, storage, key, value):
        commit_rows(self.manager, {key: value}, storage)

    def cells(self, row, table=None):
        """The storage, key and value of a row and of each of its entries, by name."""
        table = table or self.owners
        form = RowFormat(self.catalog, table)
        cells = {"row": (table.storage_id, *form.codec.encode(row))}
        for index in form.indexes:
            if entry := index.entry(self.connection._session.host, row):
                cells[index.index.name] = (index.storage_id, *entry)
        return cells

    def add(self, row, *parts, table=None):
        for name, cell in self.cells(row, table).items():
            if name in parts or not parts:
                self.write(*cell)

    def remove(self, row, part):
        self.write(*self.cells(row)[part][:2], None)

    def define(self, table, **changes):
        self.write(CATALOG_STORAGE, object_key(table.id), encode_object(replace(table, **changes)))

    def define_index(self, name, **changes):
        indexes = (replace(i, **changes) if i.name == name else i for i in self.owners.indexes)
        self.define(self.owners, indexes=tuple(indexes))


@pytest.fixture
def planter(db):
    db.execute(SCHEMA)
    return Planter(db)


FAULTS = {
    "missing entry": (
        lambda p: p.remove(ANN, "by_name"),
        'index "by_name" of table "public.owners": row (id)=(1) has no entry',
    ),
    "missing partial entry": (lambda p: p.remove(ANN, "adults"), '"adults" of table'),
    "missing null entry": (lambda p: p.remove(BO, "by_mail"), "row (id)=(2) has no entry"),
    "entry of no row": (lambda p: p.add(NEW, "by_mail"), "row (id)=(7), which does not exist"),
    "entry outside the predicate": (
        lambda p: p.add((2, "Bo", None, 19), "adults"),
        "does not match row (id)=(2)",
    ),
    "stale expression": (
        lambda p: p.add((2, "Bob", None, 9), "by_name"),
        "does not match row (id)=(2)",
    ),
    "stale included value": (
        lambda p: p.add((2, "Bo", None, 8), "by_name"),
        "does not match row (id)=(2)",
    ),
    "one entry too few and one too many": (
        lambda p: (p.remove(ANN, "adults"), p.add(NEW, "adults")),
        "row (id)=(7), which does not exist",
    ),
    "unreadable entry": (
        lambda p: p.write(p.owners.indexes[1].storage_id, b"\x07", b"\x09"),
        r"the entry at key \x07 cannot be read",
    ),
    "duplicate": (
        lambda p: p.add((7, "Di", "a@x", 40)),
        "row (id)=(1) and row (id)=(7) violate its uniqueness",
    ),
    "unreadable row": (lambda p: p.write(*p.cells(BO)["row"][:2], b"\x01\x7f"), "cannot be read"),
    "row under a wrong key": (
        lambda p: p.write(p.owners.storage_id, p.cells(BO)["row"][1] + b"!", p.cells(BO)["row"][2]),
        "row (id)=(2) is stored under another key",
    ),
    "null": (
        lambda p: p.add((7, None, None, 1)),
        'row (id)=(7) has a null in the NOT NULL column "name"',
    ),
    "check": (
        lambda p: p.add((7, "Di", None, -1)),
        'row (id)=(7) violates check constraint "owners_age_check"',
    ),
    "orphan": (
        lambda p: p.add((9, None, 1), table=p.pets),
        'Key (owner)=(9) is not present in table "owners"',
    ),
    "orphan of a unique index": (
        lambda p: p.add((1, "z@x", 1), table=p.pets),
        'row (row id)=(1) violates foreign key constraint "pets_mail_fkey"',
    ),
    "row id ahead of its counter": (
        lambda p: p.add((1, None, 3), table=p.pets),
        "row id that would be given out again",
    ),
    "id ahead of its counter": (
        lambda p: p.manager.counters.set(ID_COUNTER, p.pets.id),
        "would be given out again",
    ),
    "unreadable object": (
        lambda p: p.write(CATALOG_STORAGE, object_key(p.pets.id), b"\x01{"),
        "catalog row is damaged",
    ),
    "missing name": (
        lambda p: p.write(CATALOG_STORAGE, name_key(p.owners.schema_id, "adults"), None),
        'the name "adults" is not held',
    ),
    "stray name": (
        lambda p: p.write(CATALOG_STORAGE, name_key(p.pets.schema_id, "x"), object_key(p.pets.id)),
        'the name "x" is held for an object that does not bear it',
    ),
    "missing object": (
        lambda p: p.write(CATALOG_STORAGE, object_key(p.owners.id), None),
        'view "public.ages": it refers to object',
    ),
    "missing column": (
        lambda p: p.define(p.owners, columns=p.owners.columns[:3]),
        'index "adults" refers to column 4, which does not exist',
    ),
    "missing storage": (
        lambda p: p.define_index("adults", storage_id=p.manager.new_id()),
        'of "adults", does not exist',
    ),
    "shared storage": (
        lambda p: p.define_index("adults", storage_id=p.pets.storage_id),
        "is used twice",
    ),
    "foreign key without a key": (
        lambda p: p.define_index("by_mail", unique=False),
        '"pets_mail_fkey" does not refer to a unique key',
    ),
    "malformed expression": (
        lambda p: p.define_index("adults", predicate=StoredForm([], "")),
        'table "public.owners": ',
    ),
    "statistics": (lambda p: p.write(STATISTICS_STORAGE, b"k", b"\x01["), "statistics: "),
}


@pytest.mark.parametrize("kind", FAULTS)
def test_a_planted_fault_is_named(kind, planter, command, tmp_path):
    plant, expected = FAULTS[kind]
    plant(planter)
    status, output = command("check", tmp_path / "db")
    assert status == 1 and expected in output and "FAILED" in output, output


RICH_SCHEMA = """
CREATE TYPE size AS ENUM ('s', 'l');
CREATE FUNCTION twice(n int) RETURNS int IMMUTABLE RETURN n * 2;
CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
CREATE TABLE owners (id int PRIMARY KEY, place int UNIQUE DEFERRABLE, size size,
    tag text UNIQUE NULLS NOT DISTINCT, double int GENERATED ALWAYS AS (twice(id)) STORED);
CREATE TRIGGER pass BEFORE UPDATE OF tag ON owners FOR EACH ROW EXECUTE FUNCTION pass();
CREATE TABLE pets (owner int);
INSERT INTO owners VALUES (1, 1, 's', NULL), (2, NULL, NULL, 'b'), (3, NULL, 'l', 'c');
INSERT INTO pets VALUES (-1);
ALTER TABLE pets ADD CHECK (owner > 0) NOT VALID,
    ADD FOREIGN KEY (owner) REFERENCES owners NOT VALID;
CREATE ROLE keeper;
GRANT SELECT ON pets TO keeper;
"""


def _change_trigger(planter, **changes):
    planter.define(planter.owners, triggers=(replace(planter.owners.triggers[0], **changes),))


def _lose_a_label(planter):
    enum = planter.catalog.find_type(None, "size", ["public"])
    planter.define(enum, type=replace(enum.type, labels=enum.type.labels[:1]))


RICH_FAULTS = {
    "none": (lambda p: None, "ok: 2 tables"),
    "deferrable duplicate": (
        lambda p: p.add((7, 1, None, "x", 14)),
        "row (id)=(1) and row (id)=(7) violate its uniqueness",
    ),
    "second null": (lambda p: p.add((7, 7, None, None, 14)), '"owners_tag_key" of table'),
    "generated": (lambda p: p.add((7, 7, None, "x", 15)), 'generated column "double"'),
    "label": (lambda p: p.add((7, 7, Decimal(3), "x", 14)), "that its enum lacks"),
    "stale enum": (_lose_a_label, 'column "size" has other labels than type "public.size"'),
    "trigger's column": (lambda p: _change_trigger(p, columns=(9,)), "refers to column 9"),
    "trigger's function": (
        lambda p: _change_trigger(p, function_id=p.pets.id),
        "does not refer to a trigger function",
    ),
    "role": (
        lambda p: p.write(CATALOG_STORAGE, object_key(p.catalog.roles["keeper"].id), None),
        'table "public.pets": it refers to role',
    ),
}


@pytest.mark.parametrize("kind", RICH_FAULTS)
def test_a_fault_among_types_triggers_and_roles_is_named(kind, db, command, tmp_path):
    db.execute(RICH_SCHEMA)
    plant, expected = RICH_FAULTS[kind]
    plant(Planter(db))
    status, output = command("check", tmp_path / "db")
    assert status == (kind != "none") and expected in output, output


def test_a_sound_database_gets_a_summary(planter, command, tmp_path):
    planter.add(NEW)
    assert command("check", tmp_path / "db") == (0, "ok: 2 tables, 6 rows, 3 indexes, 10 entries\n")


def test_rows_older_than_their_definition_are_sound(db, command, tmp_path):
    db.execute("""
        CREATE TABLE t (k numeric PRIMARY KEY, gone text, f float8, i interval);
        INSERT INTO t VALUES (1.50, 'x', '-0', '1 mon'), ('NaN', 'y', 'NaN', '30 days');
        ALTER TABLE t ADD added numeric NOT NULL DEFAULT 2.00;
        CREATE UNIQUE INDEX ON t (f, added) INCLUDE (i);
        CREATE INDEX ON t (i NULLS FIRST, (added * 2));
        ALTER TABLE t DROP gone;
        UPDATE t SET k = 1.5, f = 0 WHERE k = 1.5;
    """)
    assert command("check", tmp_path / "db") == (0, "ok: 1 table, 2 rows, 2 indexes, 4 entries\n")


def test_an_index_being_built_may_lack_entries_but_not_have_wrong_ones(planter, command, tmp_path):
    planter.define_index("by_name", building=True)
    planter.remove(ANN, "by_name")
    assert command("check", tmp_path / "db")[0] == 0
    planter.add(NEW, "by_name")
    assert "row (id)=(7), which does not exist" in command("check", tmp_path / "db")[1]


def test_a_condition_that_may_since_have_turned_false_is_only_noted(db, command, tmp_path):
    db.execute("CREATE TABLE t (at timestamptz CHECK (at >= now())); INSERT INTO t VALUES (now())")
    status, output = command("check", tmp_path / "db")
    assert status == 0 and '"t_at_check" was not verified' in output


def test_many_faults_are_counted_and_hide_no_others(planter, db, command, tmp_path):
    db.execute("INSERT INTO owners SELECT g, 'n', NULL, 1 FROM generate_series(100, 599) g")
    planter.define_index("adults", predicate=None)
    planter.add((9, None, 1), table=planter.pets)
    *faults, summary = command("check", tmp_path / "db")[1].splitlines()
    assert len(faults) == 11 and "pets_owner_fkey" in faults[-1]
    assert summary.startswith("FAILED: 503 faults (492 not shown)")


def test_a_damaged_file_is_found(command, tmp_path):
    with splicepy.connect(tmp_path / "db", autocommit=True) as db:
        db.execute("CREATE TABLE t (k int PRIMARY KEY, v text)")
        db.execute("INSERT INTO t SELECT g, md5(g::text) FROM generate_series(1, 5000) g")
        db.execute("VACUUM")
    flip_a_bit(max((tmp_path / "db").rglob("*.sst"), key=lambda path: path.stat().st_size))
    status, output = command("check", tmp_path / "db")
    assert status == 1 and 'table "public.t": cannot be read' in output and "damaged" in output


@pytest.mark.parametrize("name", ["missing", "empty", "file"])
def test_no_database_is_made(name, command, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "file").write_text("mine")
    for words in (["check", tmp_path / name], ["backup", tmp_path / name, tmp_path / "backups"]):
        status, output = command(*words)
        assert status == 1 and "3D000" in output
    assert {path.name for path in tmp_path.rglob("*")} == {"empty", "file"}
    assert files(tmp_path) == {tmp_path / "file": b"mine"}


def test_the_password_of_a_url_is_not_shown(command, tmp_path):
    url = "postgresql://ann:sesame@127.0.0.1:1/shop"
    for sqlstate, *words in (
        ("0A000", "check", url),
        ("0A000", "backup", url, tmp_path),
        ("22023", "backup", tmp_path, url),
        ("22023", "restore", tmp_path, url),
    ):
        status, output = command(*words)
        assert status == 1 and sqlstate in output and "sesame" not in output
