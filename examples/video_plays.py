"""Hourly video plays in; plays and unique viewers by day and month out, in two time zones.

Run it with `python examples/video_plays.py`. It needs the `sketches` extra.
"""

from __future__ import annotations

from datetime import UTC, datetime, timedelta
from random import Random

import splicepy

ZONES = {"chicago": "America/Chicago", "sydney": "Australia/Sydney"}
FIRST_HOUR = datetime(2024, 3, 1, 6, tzinfo=UTC)  # Both zones change their clocks within 45 days.


def show(db: splicepy.Connection, title: str, query: str) -> None:
    cursor = db.execute(query)
    print(f"\n{title}")
    for row in ([column[0] for column in cursor.description or ()], *cursor.fetchall()):
        print("".join(f"{value!s:>16}" for value in row))


def declare(db: splicepy.Connection) -> None:
    db.execute("""
        CREATE TABLE episode (id int PRIMARY KEY, series text NOT NULL);
        CREATE TABLE play (at timestamptz, episode int REFERENCES episode, viewer int);
        CREATE INDEX ON play (episode);  -- A changed episode finds its plays by this.
        INSERT INTO episode VALUES (1, 'Harbour'), (2, 'Harbour'), (3, 'Orbit'), (4, 'Orbit');
    """)
    for city, zone in ZONES.items():
        db.execute(f"""
            CREATE CONTINUOUS AGGREGATE daily_{city} AS
                SELECT time_bucket('1 day', at, '{zone}') AS day, series, count(*) AS plays,
                       count(DISTINCT viewer) AS uniques, distinct_sketch(viewer) AS viewers
                FROM play JOIN episode ON episode.id = play.episode GROUP BY 1, 2;
            CREATE CONTINUOUS AGGREGATE monthly_{city} AS
                SELECT time_bucket('1 month', day, '{zone}') AS month, series,
                       sum(plays) AS plays, sketch_count(sketch_union(viewers)) AS uniques
                FROM daily_{city} GROUP BY 1, 2;
        """)


def play_for_45_days(db: splicepy.Connection) -> None:
    random = Random(1)
    for hour in range(45 * 24):
        moments = (FIRST_HOUR + timedelta(hours=hour + random.random()) for _ in range(6))
        plays = [(at, random.randint(1, 4), random.randint(1, 900)) for at in moments]
        db.cursor().executemany("INSERT INTO play VALUES (%s, %s, %s)", plays)


def show_months(db: splicepy.Connection) -> None:
    for city, zone in ZONES.items():
        query = f"""SELECT to_char(month AT TIME ZONE '{zone}', 'YYYY-MM') AS month,
            series, plays, uniques FROM monthly_{city} ORDER BY 1, 2"""
        show(db, f"By month, in {zone}", query)


def main() -> None:
    with splicepy.connect(":memory:", autocommit=True) as db:
        db.execute("SET synchronous_commit = off")
        declare(db)
        play_for_45_days(db)
        for city, zone in ZONES.items():
            query = f"""
                SELECT (day AT TIME ZONE '{zone}')::date AS day, plays, uniques,
                       sum(plays) OVER month AS month_to_date,
                       sketch_count(sketch_union(viewers) OVER last_30) AS uniques_30d
                FROM daily_{city} WHERE series = 'Orbit'
                WINDOW month AS (PARTITION BY time_bucket('1 month', day, '{zone}') ORDER BY day),
                       last_30 AS (ORDER BY day AT TIME ZONE '{zone}' RANGE '29 days' PRECEDING)
                ORDER BY 1 DESC LIMIT 3"""
            show(db, f"Orbit's last days, in {zone}", query)
        show_months(db)

        print("\nA play arrives weeks late, and episode 2 moves to a series of its own.")
        db.execute("INSERT INTO play VALUES ('2024-03-31 20:00+00', 3, 5000)")
        db.execute("UPDATE episode SET series = 'Harbour Nights' WHERE id = 2")
        show_months(db)

        db.execute("""
            CREATE COHORT march_regulars
            FOR PERIOD FROM '2024-03-01 America/Chicago' TO '2024-04-01 America/Chicago' AS
                SELECT viewer FROM play WHERE at >= period.start AND at < period.end
                GROUP BY viewer HAVING count(*) >= 8
        """)
        query = """
            SELECT series, count(*) AS plays, count(DISTINCT viewer) AS uniques
            FROM play JOIN march_regulars USING (viewer) JOIN episode ON episode.id = play.episode
            WHERE at >= '2024-04-01 America/Chicago' GROUP BY 1 ORDER BY 1"""
        show(db, "What March's regular viewers played in April", query)


if __name__ == "__main__":
    main()
