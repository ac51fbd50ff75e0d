"""Streams that skip errors, and one that keeps being replaced, under seeded random writes.

STREAMEXT_SEED repeats a run. STREAMEXT_ROUNDS sets its length.
"""

import os
import random
from collections import Counter

import pytest

from harness import value
from support.waiting import sync

ROUNDS = int(os.environ.get("STREAMEXT_ROUNDS", 12))

# In each, every row with v = 0 raises an error by itself, and no other row does.
SKIPPING = [
    "SELECT id, 60 / v FROM STREAMING {t}",
    "SELECT k, count(*), sum(60 / v), min(v), array_agg(v ORDER BY v)"
    " FROM STREAMING {t} GROUP BY k",
    "SELECT DISTINCT k, 60 / v FROM STREAMING {t}",
    "SELECT id, label, 60 / v FROM STREAMING {t} LEFT JOIN label USING (k)",
    "SELECT label, sum(60 / v) FROM STREAMING {t} LEFT JOIN label USING (k) GROUP BY label",
    "SELECT k, r, rank() OVER (PARTITION BY k ORDER BY r) FROM (SELECT k, 60 / v AS r"
    " FROM STREAMING {t}) q",
    "SELECT a.id, b.v, 60 / a.v AS r FROM STREAMING {t} a JOIN STREAMING {t} b USING (k)",
    "SELECT k, count(*), sum(60 / a.v + b.v * c.v * d.v) FROM STREAMING {t} a"
    " JOIN STREAMING {t} b USING (k) JOIN STREAMING {t} c USING (k)"
    " JOIN STREAMING {t} d USING (k) GROUP BY k",
    "SELECT a.id, b.id AS other, 60 / a.v FROM STREAMING {t} a"
    " LEFT JOIN STREAMING {t} b ON b.k = a.id",
    "SELECT id, 60 / v, EXISTS (SELECT FROM STREAMING {t} b WHERE b.k = a.id) FROM STREAMING {t} a",
    "SELECT a.id, b.v FROM STREAMING {t} a JOIN STREAMING {t} b USING (k)"
    " WHERE 60 / a.v - b.id > 20",
    "SELECT 60 / v, (SELECT count(*) FROM STREAMING {t} b WHERE b.id < a.k) FROM STREAMING {t} a",
    "SELECT id FROM STREAMING {t} WHERE v > (SELECT avg(4 / v) FROM STREAMING {t})",
]

# Each has two integer columns, with another key or none.
REPLACEMENTS = [
    "SELECT id AS a, v AS b{} FROM STREAMING keyed",
    "SELECT v AS a, id AS b{} FROM STREAMING keyed WHERE k < 4",
    "SELECT k AS a, v AS b{} FROM STREAMING bag",
    "SELECT k AS a, sum(v)::int AS b{} FROM STREAMING bag GROUP BY k",
    "SELECT max(k) AS a, min(v) AS b{} FROM STREAMING keyed",
    "SELECT keyed.id AS a, bag.v AS b{} FROM STREAMING keyed JOIN STREAMING bag USING (k)",
]


@pytest.fixture
def choices(conn):
    seed = int(os.environ.get("STREAMEXT_SEED", random.randrange(10**9)))
    print(f"STREAMEXT_SEED={seed}")
    conn.execute("""
        CREATE TABLE keyed (id int PRIMARY KEY, k int NOT NULL, v int);
        CREATE TABLE bag (id int, k int NOT NULL, v int);
        CREATE INDEX ON keyed (k); CREATE INDEX ON bag (k); CREATE INDEX ON bag (id);
        CREATE TABLE label (k, label) AS SELECT i % 4, 'label ' || i FROM generate_series(0, 5) i;
        CREATE VIEW good_keyed AS SELECT * FROM keyed WHERE v IS DISTINCT FROM 0 OFFSET 0;
        CREATE VIEW good_bag AS SELECT * FROM bag WHERE v IS DISTINCT FROM 0 OFFSET 0""")
    return random.Random(seed)


def write(conn, choices):
    """A few transactions over few values, so that duplicates and bad rows are common."""
    for _ in range(choices.randint(1, 3)):
        with conn.transaction():
            for _ in range(choices.randint(1, 10)):
                table = choices.choice(["keyed", "bag"])
                row, k = choices.randrange(12), choices.randrange(6)
                v = choices.choice([0, 0, 1, 2, 3, 4, "NULL"])
                insert = f"INSERT INTO {table} VALUES ({row}, {k}, {v}) ON CONFLICT DO NOTHING"
                conn.execute(choices.choice([insert] * 5 + [
                    f"UPDATE {table} SET v = {v} WHERE id = {row}",
                    f"UPDATE {table} SET v = (v + 1) % 5 WHERE k = {k}",
                    f"UPDATE {table} SET k = {k} WHERE id = {row}",
                    f"DELETE FROM {table} WHERE id = {row}",
                    f"DELETE FROM {table} WHERE ctid = (SELECT min(ctid) FROM {table})",
                ]))


def bag_of(conn, query):
    return Counter(line for line, in conn.execute(f"SELECT q::text FROM ({query}) q"))


def test_skipping(conn, choices):
    streams = {f"{table}_{number}": (table, query)
               for table in ["keyed", "bag"] for number, query in enumerate(SKIPPING)}
    for name, (table, query) in streams.items():
        conn.execute(f"CREATE STREAM {name} AS {query.format(t=table)}")
    write(conn, choices)
    for name in streams:
        conn.execute(f"ALTER STREAM {name} SET (on_error = 'skip')")

    for _ in range(ROUNDS):
        write(conn, choices)
        conn.execute(f"REFRESH STREAM {choices.choice(list(streams))}")
        sync(conn)
        for name, (table, query) in streams.items():
            plain = query.replace("STREAMING ", "").format(t=f"good_{table}")
            assert bag_of(conn, f"TABLE {name}") == bag_of(conn, plain), name
            assert bag_of(conn, "SELECT data->>'v' FROM streamext.rejected_rows"
                          f" WHERE stream = '{name}'::regclass") \
                == bag_of(conn, f"SELECT v FROM {table} WHERE v = 0"), name
            if "label" not in query:
                assert value(conn, "SELECT streamext.verify(%s)", name) == 0, name


def test_replacing(conn, choices):
    conn.execute(f"CREATE STREAM s AS {REPLACEMENTS[0].format('')}")
    below = {"copied": "SELECT a, b FROM STREAMING s",
             "summed": "SELECT a, sum(b), count(*) FROM STREAMING s GROUP BY a",
             "labelled": "SELECT a, b, label FROM STREAMING s JOIN label ON k = a"}
    for name, query in below.items():
        conn.execute(f"CREATE STREAM {name} AS {query}")
    appended = ""

    for number in range(ROUNDS * 2):
        write(conn, choices)
        if choices.random() < 0.3:
            appended += f", {choices.choice([number, 'NULL'])}::int AS c{number}"
        query = choices.choice(REPLACEMENTS).format(appended)
        how = choices.choice(["", "CONCURRENTLY"])
        conn.execute(f"CREATE OR REPLACE STREAM {how} s AS {query}")
        write(conn, choices)
        sync(conn)
        for name, own in {"s": query, **below}.items():
            plain = own.replace("STREAMING ", "")
            assert bag_of(conn, f"TABLE {name}") == bag_of(conn, plain), name
