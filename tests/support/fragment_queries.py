"""A query for each kind of fragment, with the node that its plan must show."""

import time

from splicepy.storage.codec import RowCodec
from splicepy.storage.layout import Field, KeyField, Layout
from splicepy.values.types import INTEGER

SCHEMA = """
CREATE TABLE shop (id int PRIMARY KEY, name text, city char(6));
CREATE TABLE sale (id int PRIMARY KEY, shop_id int, amount numeric, note text, at timestamptz);
CREATE TABLE refund (note text, amount numeric);
CREATE INDEX ON sale (shop_id DESC);
INSERT INTO shop SELECT n, 'shop ' || n, 'c' || n % 3 FROM generate_series(0, 19) n;
INSERT INTO sale SELECT n, nullif(n % 23, 22), n % 101 / 4.0, 'n' || n * 7 % 1009,
    timestamptz '2020-01-01 00:00Z' + n * interval '1 hour' FROM generate_series(1, 3000) n;
INSERT INTO refund SELECT 'n' || nullif(n * 3 % 1201, 0), n % 50 FROM generate_series(1, 1500) n;
ANALYZE
"""

QUERIES = {
    "scan": ("SELECT id, amount * 2 FROM sale WHERE note LIKE 'n1%' ORDER BY id", "Gather"),
    "backward": ("SELECT id, note FROM sale WHERE id > 70 ORDER BY id DESC", "Backward"),
    "index": (
        "SELECT shop_id FROM sale WHERE shop_id IN (3, 11, 20) ORDER BY shop_id",
        "Index Only Scan",
    ),
    "aggregate": (
        "SELECT count(*), sum(amount), avg(id), min(note), stddev(amount),"
        " md5(string_agg(note, ',')), max(id) FILTER (WHERE id < 9) FROM sale",
        "Partial Aggregate",
    ),
    "groups": ("SELECT note, count(*), avg(amount) FROM sale GROUP BY 1", "Partial Hash"),
    "distinct aggregate": ("SELECT shop_id, count(DISTINCT note) FROM sale GROUP BY 1", "Distinct"),
    "ordered aggregate": (
        "SELECT count(DISTINCT amount), string_agg(note, '' ORDER BY note, id) FROM sale",
        "Gather",
    ),
    "distinct": ("SELECT DISTINCT amount FROM sale", "Distinct"),
    "top": ("SELECT id FROM sale ORDER BY amount DESC, note, id LIMIT 7 OFFSET 5", "Partial Limit"),
    "limit": (
        "SELECT id FROM sale WHERE amount > 3 ORDER BY id LIMIT 9 OFFSET 900",
        "Partial Limit",
    ),
    "broadcast": (
        "SELECT city, sum(amount) FROM sale LEFT JOIN shop ON shop.id = shop_id GROUP BY 1",
        "Broadcast",
    ),
    "anti": (
        "SELECT id FROM sale WHERE NOT EXISTS (SELECT FROM shop WHERE shop.id = shop_id)",
        "Broadcast",
    ),
    "partitioned": ("SELECT id, r.amount FROM sale JOIN refund r USING (note)", "Repartition"),
    "full": ("SELECT id, r.amount FROM sale FULL JOIN refund r USING (note)", "Repartition"),
    "partitioned twice": (
        "SELECT count(*), sum(b.id) FROM sale a JOIN refund r USING (note)"
        " JOIN sale b ON b.amount = r.amount + a.id",
        "Repartition",
    ),
}


def answer(connection, query):
    rows = connection.execute(query).fetchall()
    return rows if " ORDER BY " in query else sorted(rows, key=repr)


def explained(connection, query):
    return "\n".join(line for (line,) in connection.execute(f"EXPLAIN ANALYZE {query}"))


def spread_out(admin, connection, table, ids):
    """Split a table whose key is one integer at those values, and deal its regions out."""
    regions = "SELECT hbase_table FROM splicepy.regions WHERE relation = %s"
    (name,) = connection.execute(regions, [table]).fetchone()
    admin.split(name, [key_of(each) for each in ids])
    admin.spread(name)
    while len(connection.execute(regions, [table]).fetchall()) <= len(ids):
        time.sleep(0.2)  # The list of regions is cached for a moment.
    return name


def key_of(number):
    return RowCodec(Layout((KeyField(Field(1, INTEGER, 0)),), ())).prefix((number,))
