"""time_bucket: its laws, around every kind of clock change, and PostgreSQL where it can judge."""

import random
from itertools import pairwise, product

import pytest

import splicepy
from splicepy.values import zones
from splicepy.values.buckets import nests, time_bucket
from splicepy.values.gregorian import DAY, HOUR, MINUTE, to_days
from tests.support.engines import by_columnar, by_rows
from tests.support.errors import fails_with

WIDTHS = {
    "1 minute": (0, 0, MINUTE),
    **{f"{n} minutes": (0, 0, n * MINUTE) for n in (15, 20, 30, 45, 90)},
    "1 hour": (0, 0, HOUR),
    **{f"{n} hours": (0, 0, n * HOUR) for n in (2, 3, 12)},
    **{f"{n} days": (0, n, 0) for n in (1, 2, 7, 14)},
    **{f"{n} months": (n, 0, 0) for n in (1, 2, 3, 12, 60)},
}
ZONES = [
    "America/Chicago",
    "Australia/Lord_Howe",  # Changes by half an hour.
    "America/Sao_Paulo",  # Skips midnight.
    "America/Havana",  # Repeats midnight.
    "America/St_Johns",  # Went back from 00:01 to the day before.
    "Pacific/Chatham",  # Changes at 02:45.
    "Asia/Kathmandu",
    "Pacific/Apia",  # Skipped a day.
    "America/Juneau",  # Repeated a day, in 1867.
    "Antarctica/Troll",  # Changes by two hours.
]


def moments_near_changes(zone, first_year, count):
    """In order. The largest change is always among them."""
    generator = random.Random(zone)
    spans = zones.offsets_between(zones.named_zone(zone), to_days(first_year, 1, 1), 9500)
    jumps = [(abs(new - old), at) for (_, old), (at, new) in pairwise(spans)]
    chosen = [max(jumps), *generator.sample(jumps, min(count, len(jumps)))]
    steps = [0, -1, *(generator.randint(-n, n) for n in (HOUR, 3 * HOUR, DAY, 40 * DAY) * 4)]
    steps += range(-2 * HOUR, 2 * HOUR, 30 * MINUTE)
    return sorted({at + step for _, at in chosen for step in steps})


def load(connection, moments):
    connection.execute("CREATE TABLE t (zone text, at timestamptz)")
    for zone, some in moments.items():
        connection.execute(
            """INSERT INTO t SELECT %s, timestamptz '2000-01-01Z' + n * interval '1 microsecond'
            FROM unnest(%s::bigint[]) n""",
            [zone, some],
        )


@pytest.mark.parametrize("zone", ZONES)
def test_buckets_are_ordered_stable_and_nested(zone):
    moments = moments_near_changes(zone, 1860 if zone == "America/Juneau" else 1985, 5)
    starts = {w: [time_bucket(w, each, zone) for each in moments] for w in WIDTHS.values()}
    for width, found in starts.items():
        assert all(start <= moment for start, moment in zip(found, moments, strict=True)), width
        assert found == sorted(found), width
        assert [time_bucket(width, start, zone) for start in found] == found, width
    for fine, coarse in product(starts, repeat=2):
        if nests(fine, coarse):
            rolled_up = [time_bucket(coarse, start, zone) for start in starts[fine]]
            assert rolled_up == starts[coarse], (fine, coarse)


def test_nests_says_no_only_if_some_bucket_straddles():
    generator = random.Random(1)
    moments = [generator.randrange(10_000 * DAY) for _ in range(50)]
    moments += [to_days(year, 1, 1) * DAY for year in range(2000, 2100, 5)]
    for fine, coarse in product(WIDTHS.values(), repeat=2):
        if not nests(fine, coarse):
            assert any(
                time_bucket(coarse, time_bucket(fine, each)) != time_bucket(coarse, each)
                for each in moments
            ), (fine, coarse)
    assert nests((0, 0, DAY), (1, 0, 0)) and not nests((0, 0, 7 * MINUTE), (0, 0, 7 * MINUTE))


@pytest.mark.parametrize(
    ("zone", "width", "moment", "start"),
    [
        ("America/Chicago", "1 hour", "2024-11-03 01:40-05", "2024-11-03 01:00:00-05"),
        ("America/Chicago", "1 hour", "2024-11-03 01:40-06", "2024-11-03 01:00:00-06"),
        ("America/Chicago", "6 hours", "2024-11-03 05:59-06", "2024-11-03 00:00:00-05"),
        ("America/Chicago", "2 hours", "2024-03-10 03:30-05", "2024-03-10 03:00:00-05"),
        ("America/Chicago", "24 hours", "2024-11-03 23:30-06", "2024-11-03 00:00:00-05"),
        ("Australia/Lord_Howe", "1 hour", "2024-04-07 01:45+11", "2024-04-07 01:00:00+11"),
        ("Australia/Lord_Howe", "1 hour", "2024-04-07 01:45+10:30", "2024-04-07 01:30:00+10:30"),
        ("Australia/Lord_Howe", "1 hour", "2024-10-06 02:45+11", "2024-10-06 02:30:00+11"),
        ("America/Sao_Paulo", "1 day", "2018-11-04 12:00-02", "2018-11-04 01:00:00-02"),
        ("America/Sao_Paulo", "1 day", "2018-02-17 23:30-03", "2018-02-17 00:00:00-02"),
        ("America/Havana", "1 day", "2024-11-03 00:30-05", "2024-11-03 00:00:00-04"),
        ("America/St_Johns", "1 day", "2006-10-28 23:30-03:30", "2006-10-29 00:00:00-02:30"),
        ("Pacific/Apia", "1 day", "2011-12-31 08:00+14", "2011-12-31 00:00:00+14"),
        ("Asia/Kathmandu", "1 hour", "2024-01-01 10:10+05:45", "2024-01-01 10:00:00+05:45"),
        ("UTC", "1 year", "0044-03-15 12:00Z BC", "0044-01-01 00:00:00+00 BC"),
        ("UTC", "1 week", "-infinity", "-infinity"),
    ],
)
def test_known_buckets(shared_db, zone, width, moment, start):
    shared_db.execute(f"SET TIME ZONE '{zone}'")
    query = f"SELECT time_bucket('{width}', '{moment}', '{zone}')::text"
    assert shared_db.execute(query).fetchone() == (start,)


@pytest.fixture(scope="module")
def shared_db():
    with splicepy.connect(":memory:", autocommit=True) as connection:
        yield connection


def test_other_forms_ignore_the_sessions_zone(shared_db):
    shared_db.execute("SET TIME ZONE 'Asia/Tokyo'")
    assert shared_db.execute("""
        SELECT time_bucket('1 day', timestamptz '2024-05-15 20:00Z')::text,
            time_bucket('3 months', timestamp '2024-05-15 20:00')::text,
            time_bucket('1 week', date '2024-05-15')::text,
            time_bucket('1 month', date 'infinity')::text, time_bucket('1 day', now(), NULL)
    """).fetchone() == (
        "2024-05-15 09:00:00+09",
        "2024-04-01 00:00:00",
        "2024-05-13",
        "infinity",
        None,
    )


@pytest.mark.parametrize(
    ("arguments", "sqlstate"),
    [
        *((f"'{w}', now()", "22023") for w in ("0", "-1 day", "-1 mon", "7 min", "36 hours")),
        ("'1 month 1 day', timestamp 'infinity'", "22023"),
        ("'1 hour', current_date", "22023"),
        ("'1 day', now(), 'Mars/Olympus'", "22023"),
        ("'1 year', timestamp '4714-12-01 BC'", "22008"),
        ("'1 year', date '4714-12-01 BC'", "22008"),
        ("'2000000000 days', timestamp '1999-01-01'", "22008"),
        ("'1 hour', '4714-11-24 00:00Z BC', 'Asia/Kolkata'", "22008"),
    ],
)
def test_bad_arguments(shared_db, arguments, sqlstate):
    with fails_with(sqlstate):
        shared_db.execute(f"SELECT time_bucket({arguments})")


def test_buckets_equal_postgresql(db, oracle):
    """date_trunc judges where clocks change by whole hours, and never go back over a midnight."""
    judged = ["America/Chicago", "America/Sao_Paulo", "Europe/Berlin", "Australia/Adelaide"]
    for connection in (db, oracle):
        load(connection, {zone: moments_near_changes(zone, 2005, 3) for zone in judged})
    units = ("minute", "hour", "day", "week", "month", "quarter", "year")
    ours, theirs = [], []
    for unit in units:
        width = "3 months" if unit == "quarter" else f"1 {unit}"
        for operands in ("at, zone", "at AT TIME ZONE zone"):
            ours.append(f"time_bucket('{width}', {operands})")
            theirs.append(f"date_trunc('{unit}', {operands})")
    for width in ("20 minutes", "3 hours", "10 days"):
        ours.append(f"time_bucket('{width}', at)")
        theirs.append(f"date_bin('{width}', at, '2000-01-03Z')")
    query = "SELECT {} FROM t ORDER BY zone, at"
    oracle.execute("SET TIME ZONE 'UTC'")
    expected = oracle.execute(query.format(", ".join(theirs))).fetchall()
    assert db.execute(query.format(", ".join(ours))).fetchall() == expected


def test_the_columnar_engine_gives_the_same_buckets(db):
    cases = {
        "at, 'Australia/Lord_Howe'": ["1 hour", "2 hours"],
        "at, 'America/Havana'": ["1 day", "1 month"],
        "at, 'America/St_Johns'": ["1 week"],
        "at, 'NPT'": ["1 hour", "5 months"],
        "at::date": ["1 week", "1 year"],
    }
    named = ["Australia/Lord_Howe", "America/Havana", "America/St_Johns"]
    load(db, {zone: moments_near_changes(zone, 2004, 5) for zone in named})
    for operands, widths in cases.items():
        calls = ", ".join(f"time_bucket('{width}', {operands})" for width in widths)
        query = f"SELECT at, {calls} FROM t ORDER BY at, 2"
        assert by_columnar(db, query) == by_rows(db, query), operands
