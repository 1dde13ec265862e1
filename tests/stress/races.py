"""Race for a few unique values and parent rows. No snapshot may show a duplicate or an orphan."""

from collections import Counter
from contextlib import closing

import splicepy
from tests.stress.crowd import CONFLICTS, assert_check_is_clean, connect, run_crowd, tolerating

VALUES = 6
SCHEMA = """
    CREATE TABLE teams (id int PRIMARY KEY, code int UNIQUE, wins int DEFAULT 0);
    CREATE TABLE players (id int PRIMARY KEY, shirt int UNIQUE, locker int,
        team int REFERENCES teams ON DELETE CASCADE ON UPDATE CASCADE);
    CREATE TABLE fans (id int, code int REFERENCES teams (code), idol int)
"""
CHANGES = [
    *["INSERT INTO teams (id, code) VALUES (%(a)s, %(b)s)"] * 3,
    *["INSERT INTO players VALUES (%(a)s, %(b)s, %(b)s + %(c)s, %(c)s)"] * 3,
    "INSERT INTO fans VALUES (%(a)s, %(b)s, NULL)",
    "UPDATE teams SET id = %(b)s WHERE id = %(a)s",
    "UPDATE teams SET code = %(b)s WHERE code = %(a)s",
    "UPDATE teams SET wins = wins + 1 WHERE id = %(a)s",
    "UPDATE players SET shirt = %(b)s, locker = %(c)s WHERE id = %(a)s",
    "UPDATE players SET id = %(b)s WHERE shirt = %(a)s",
    "UPDATE players SET team = %(b)s WHERE team = %(a)s",
    "UPDATE fans SET code = %(b)s WHERE id = %(a)s",
    "DELETE FROM teams WHERE id = %(a)s",
    "DELETE FROM players WHERE shirt = %(a)s",
    "DELETE FROM fans WHERE code <= %(a)s",
]
UPKEEP = [
    ["CREATE INDEX CONCURRENTLY IF NOT EXISTS by_team ON players (team)"],
    ["CREATE INDEX IF NOT EXISTS by_code ON fans (code)"],
    ["DROP INDEX IF EXISTS by_team, by_code"],
]
# These may fail, for the rows that are there or because they have been done already.
CONSTRAINTS = [
    "CREATE UNIQUE INDEX CONCURRENTLY by_locker ON players (locker)",
    "DROP INDEX by_locker",
    "ALTER TABLE fans ADD CONSTRAINT follows FOREIGN KEY (id) REFERENCES players",
    "ALTER TABLE fans DROP CONSTRAINT follows",
]
# The sums keep each query off the indexes that it is there to doubt.
VIOLATIONS = """
    SELECT 'code', code + 0 FROM teams GROUP BY 2 HAVING count(*) > 1
    UNION ALL SELECT 'shirt', shirt + 0 FROM players GROUP BY 2 HAVING count(*) > 1
    UNION ALL SELECT 'player', id FROM players WHERE team + 0 NOT IN (SELECT id + 0 FROM teams)
    UNION ALL SELECT 'fan', id FROM fans WHERE code + 0 NOT IN (SELECT code + 0 FROM teams)
"""


def run_races(directory, seed, level, mode, rounds):
    """Return how often statements were refused, by SQLSTATE, and how often they were not."""
    outcomes = []

    def change(connection, chance):
        with tolerating(*CONFLICTS), connection.transaction():
            for _ in range(chance.randint(1, 3)):
                values = {name: chance.randrange(VALUES) for name in "abc"}
                try:
                    with connection.transaction():
                        connection.execute(chance.choice(CHANGES), values)
                    outcomes.append("done")
                except splicepy.IntegrityError as error:
                    outcomes.append(error.sqlstate)

    def observe(connection, chance):
        assert connection.execute(VIOLATIONS).fetchall() == []
        if chance.random() < 0.1:
            with tolerating(*CONFLICTS, "23503", "23505", "42704", "42710", "42P07"):
                connection.execute(chance.choice(CONSTRAINTS))
        else:
            change(connection, chance)

    with closing(connect(directory)) as connection:
        connection.execute(SCHEMA)
        run_crowd(directory, seed, level, mode, [change, change, change, observe], rounds, UPKEEP)
        assert connection.execute(VIOLATIONS).fetchall() == []
    assert_check_is_clean(directory)
    return Counter(outcomes)
