"""Continuous aggregates of every kind over a small star schema, and random changes to it."""

import re
from datetime import UTC, datetime, timedelta

SCHEMA = """
CREATE TABLE network (id int PRIMARY KEY, name text);
CREATE TABLE series (id int PRIMARY KEY, network int, title text, weight numeric(5, 2));
CREATE TABLE play (id int PRIMARY KEY, at timestamptz, series int, viewer int, seconds bigint,
                   paid numeric, detail jsonb, note text);
CREATE TABLE banned (viewer int);
CREATE INDEX ON play (series);
"""

DEFINITIONS = {
    "hourly": """SELECT time_bucket('1 hour', at, 'America/Chicago') AS hour, count(*) AS plays,
        sum(paid) AS paid, avg(seconds) AS seconds FROM play GROUP BY 1""",
    "daily": """SELECT time_bucket('1 day', at, 'Australia/Lord_Howe') AS day, title,
        count(*) AS plays, count(DISTINCT viewer) AS viewers, min(at) AS first, max(note) AS note,
        sum(seconds * weight) AS score, avg(paid) FILTER (WHERE seconds > 20) AS paid
        FROM play JOIN series s ON s.id = play.series WHERE seconds <> 13 GROUP BY 1, 2""",
    "monthly": """SELECT time_bucket('1 month', day, 'Australia/Lord_Howe') AS month,
        sum(plays) AS plays, max(viewers) AS peak, min(first) AS first FROM daily GROUP BY 1""",
    "busiest": "SELECT max(plays) AS plays, count(*) AS months FROM monthly",
    "snowflake": """SELECT n.name, count(*) AS plays, count(s.id) AS known, min(seconds) AS least,
        sum(DISTINCT seconds) AS lengths FROM play p LEFT JOIN series s ON s.id = p.series
        LEFT JOIN network n ON n.id = s.network GROUP BY 1""",
    "by_device": """SELECT detail ->> 'device' AS device, tag, bool_or(seconds > 40) AS long,
        sum((detail ->> 'pauses')::int) AS pauses FROM play,
        jsonb_array_elements_text(detail -> 'tags') tag GROUP BY 1, 2 HAVING count(*) > 1""",
    "allowed": """SELECT viewer, sum(make_interval(secs => seconds)) AS watched FROM play p
        WHERE NOT EXISTS (SELECT FROM banned b WHERE b.viewer = p.viewer)
        AND series IN (SELECT id FROM series WHERE weight > 1) GROUP BY 1""",
    "rolled": """SELECT series, viewer % 2 AS parity, grouping(series, viewer % 2) AS level,
        count(*) AS plays FROM play GROUP BY ROLLUP (series, viewer % 2)""",
    "rivals": """SELECT a.id, a.title, count(*) AS rivals FROM series a
        JOIN series b ON a.network = b.network AND a.id <> b.id GROUP BY a.id""",
    "everyone": """SELECT viewer, count(*) AS mentions FROM
        (SELECT viewer FROM play UNION ALL SELECT viewer FROM banned) both_kinds GROUP BY 1""",
}

# On the base tables. Each can be answered from the aggregate that it is listed with.
QUERIES = [
    (
        "hourly",
        """SELECT time_bucket('1 day', at, 'America/Chicago'), count(*), sum(paid), avg(seconds)
        FROM play WHERE at >= '2024-03-10 07:00+00' GROUP BY 1""",
    ),
    ("hourly", "SELECT count(*), sum(paid) FROM play"),
    (
        "daily",
        """SELECT title, time_bucket('1 week', at, 'Australia/Lord_Howe'), min(at), max(note)
        FROM series, play WHERE 13 <> seconds AND play.series = series.id AND title > 'a'
        GROUP BY 1, 2""",
    ),
]

# Clocks change at each: by an hour in Chicago, and by half an hour on Lord Howe Island.
CHANGES = [
    datetime(2024, 3, 10, 8, tzinfo=UTC),
    datetime(2024, 11, 3, 7, tzinfo=UTC),
    datetime(2024, 4, 6, 15, tzinfo=UTC),
    datetime(2024, 10, 5, 15, 30, tzinfo=UTC),
]


def for_postgres(query):
    return re.sub(r"time_bucket\('1 (\w+)'", r"date_trunc('\1'", query)


def create(ours, oracle):
    for connection in (ours, oracle):
        connection.execute(SCHEMA)
        connection.execute("SET TIME ZONE 'UTC'")
    for name, query in DEFINITIONS.items():
        ours.execute(f"CREATE CONTINUOUS AGGREGATE {name} AS {query}")
        oracle.execute(f"CREATE VIEW {name} AS {for_postgres(query)}")


def rows_as_text(connection, query):
    found = connection.execute(f"SELECT found::text FROM ({query}) found").fetchall()
    return sorted(row for (row,) in found)


def compare(ours, oracle):
    for query in [*(f"TABLE {name}" for name in DEFINITIONS), *(each for _, each in QUERIES)]:
        assert rows_as_text(ours, query) == rows_as_text(oracle, for_postgres(query)), query


def _values(random):
    def some(*choices):
        return "NULL" if random.random() < 0.1 else random.choice(choices)

    minutes = random.choice([20, 360]) * random.randint(-5, 5)
    tags = ", ".join(f'"{tag}"' for tag in random.sample("xyz", random.randint(0, 2)))
    detail = f'{{"device": "{random.choice("tp")}", "pauses": {minutes % 7}, "tags": [{tags}]}}'
    return {
        "at": some(f"'{random.choice(CHANGES) + timedelta(minutes=minutes)}'"),
        "series": some(1, 2, 3, 4, 5),
        "viewer": some(1, 2, 3, 4, 5, 6),
        "seconds": some(5, 13, 30, 45, 60),
        "paid": some("2", "0.5", "1.250", "-0.5"),
        "detail": some(f"'{detail}'"),
        "note": some("'a'", "'b'", "repeat('n', 300) || 'x'", "repeat('n', 300) || 'y'"),
    }


def random_change(random):
    """A statement that means the same to PostgreSQL."""
    pick, upsert = random.randint, "ON CONFLICT (id) DO UPDATE SET"
    name, value = random.choice(list(_values(random).items()))
    plays = ", ".join(
        f"({key}, {', '.join(map(str, _values(random).values()))})"
        for key in random.sample(range(60), pick(1, 8))
    )
    choices = {
        f"INSERT INTO play VALUES {plays} ON CONFLICT DO NOTHING": 8,
        f"UPDATE play SET {name} = {value} WHERE id % 7 = {pick(0, 6)}": 5,
        f"DELETE FROM play WHERE id % 6 = {pick(0, 5)}": 3,
        f"INSERT INTO series VALUES ({pick(1, 5)}, {pick(1, 3)}, '{random.choice('abc')}',"
        f" {pick(5, 20) / 10}) {upsert} (network, title, weight) ="
        " (excluded.network, excluded.title, excluded.weight)": 6,
        f"DELETE FROM series WHERE id = {pick(1, 5)}": 1,
        f"INSERT INTO network VALUES ({pick(1, 3)}, '{random.choice('mn')}')"
        f" {upsert} name = excluded.name": 2,
        f"DELETE FROM network WHERE id = {pick(1, 3)}": 1,
        f"INSERT INTO banned VALUES ({pick(1, 6)})": 1,
        f"DELETE FROM banned WHERE viewer <= {pick(1, 6)}": 1,
    }
    return random.choices(list(choices), list(choices.values()))[0]
