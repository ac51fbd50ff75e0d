"""Streaming functions in SUBSCRIBE, in historical queries from a driver, and in the manual."""

import re
from datetime import timedelta
from pathlib import Path

import psycopg
import pytest

from harness import value
from support.subscriber import Subscriber
from support.waiting import sync

MANUAL = Path(__file__).parents[2] / "docs" / "streaming-functions.md"

SCHEMA = """
SET timezone = 'UTC';
CREATE TABLE cars (cid text PRIMARY KEY, speed int, _tp_time timestamptz);
CREATE TABLE quotes (cid text, speed int, _tp_time timestamptz);
INSERT INTO quotes VALUES ('a', 10, '2024-03-04 12:00:09');
INSERT INTO cars VALUES ('a', 60, '2024-03-04 12:00:01'), ('b', 40, '2024-03-04 12:00:07');
"""

# The query, its rows at first, and its rows once the speed of b is 70.
SUBSCRIPTIONS = [
    ("select count(*) from cars where speed > 50", [(1,)], [(2,)]),
    ("select emit_version(), max(speed) from cars", [(0, 60)], [(1, 70)]),
    ("select max(speed) from tumble(cars, 5s) group by window_end", [(60,), (40,)], [(60,), (70,)]),
    ("select max(speed) from hop(cars, 5s, 10s) group by window_end", [(60,), (60,), (40,)],
     [(60,), (70,), (70,)]),
    ("select cid from session(cars, 1m, [speed>50,speed<50)) partition by cid", [("a",)],
     [("a",), ("b",)]),
    ("select speed, _tp_delta from changelog(cars) where cid = 'b'", [(40, 1)],
     [(40, 1), (40, -1), (70, 1)]),
    ("select cars.speed, q.cid from cars, table(quotes) q where cars.cid = 'b'", [(40, "a")],
     [(70, "a")]),
]


def test_subscriptions(db, conn):
    conn.execute(SCHEMA)
    subscribers = [Subscriber(db, f"SUBSCRIBE ({query})") for query, _, _ in SUBSCRIPTIONS]
    for subscriber, (_, before, _) in zip(subscribers, SUBSCRIPTIONS):
        subscriber.follow_until(before)
    conn.execute("UPDATE cars SET speed = 70 WHERE cid = 'b'")
    for subscriber, (_, _, after) in zip(subscribers, SUBSCRIPTIONS):
        with subscriber:
            subscriber.follow_until(after)


def test_subscription_to_all_columns_of_a_waiting_join(db, conn):
    conn.execute(SCHEMA)
    statement = """SUBSCRIBE (SELECT * FROM cars ASOF JOIN quotes ON cars.cid=quotes.cid
        AND cars.speed>=quotes.speed AND lag_behind(10ms, cars._tp_time, quotes._tp_time))"""
    with Subscriber(db, statement, options="-c timezone=UTC") as subscriber:
        subscriber.follow_until(
            [("a", 60, "2024-03-04 12:00:01+00", "a", 10, "2024-03-04 12:00:09+00")]
        )


@pytest.mark.parametrize("prepare", [False, True])
def test_historical_query_with_parameters(conn, prepare):
    conn.execute(SCHEMA)
    query = """SELECT cid, window_end - window_start
        FROM tumble(dedup((SELECT * FROM table(cars) WHERE speed > %s), cid), 5s) WHERE cid <> %s"""
    for change in "SELECT", "ALTER TABLE cars ADD extra int", "CREATE INDEX ON cars (speed)":
        conn.execute(change)
        with conn.transaction():
            rows = conn.execute(query, [10, "a"], prepare=prepare).fetchall()
        assert rows == [("b", timedelta(seconds=5))]


def test_historical_query_shows_as_written(conn):
    query = "SELECT query, 1s FROM pg_stat_activity WHERE pid = pg_backend_pid()"
    assert conn.execute(query).fetchone()[0] == query
    assert conn.execute("CREATE VIEW v AS SELECT 1s").statusmessage == "CREATE VIEW"
    conn.execute("SET streamext.native_syntax = off")
    assert value(conn, "TABLE v") == timedelta(seconds=1)
    with pytest.raises(psycopg.errors.SyntaxError):
        conn.execute(query)


def test_examples_in_the_manual(conn):
    for example in re.findall(r"```sql\n(.*?)```", MANUAL.read_text(), re.DOTALL):
        conn.execute(example)
    conn.execute("""INSERT INTO r VALUES ('a', 1, now() - interval '2 s'), ('b', 1, now());
        INSERT INTO l VALUES ('a', 2, now() - interval '1 s');
        INSERT INTO ev VALUES ('a', 60, now())""")
    sync(conn)
    streams = conn.execute("SELECT stream::text FROM streamext.streams").fetchall()
    assert len(streams) > 10
    assert [name for (name,) in streams if not value(conn, f"SELECT count(*) FROM {name}")] == []
