"""Each streaming function in its shortest form, which takes the time from an input's _tp_time."""

import pytest

from harness import value
from support.subscriber import Subscriber

TRUCKS = "CREATE STREAM trucks (truck text, load int, gate text) {}"
EVENTS = """INSERT INTO trucks VALUES
    ('a', 3, 'in', '2020-01-01 00:00:01'), ('a', 9, '', '2020-01-01 00:00:04'),
    ('b', 5, 'in', '2020-01-01 00:00:06'), ('a', 1, 'out', '2020-01-01 00:00:08'),
    ('a', 7, 'in', '2020-01-01 00:10:00'), ('b', 2, '', '2020-01-01 00:00:02')"""

# The rows that a subscriber to each query holds after those events
UNBOUNDED = {
    "SELECT count(*) FROM trucks": [(6,)],
    "SELECT count(*) FROM tumble(trucks,5s) GROUP BY window_start, window_end": [(3,), (2,), (1,)],
    "SELECT sum(load) FROM hop(trucks,5m,10m) GROUP BY window_end": [(20,), (20,), (7,), (7,)],
    "SELECT truck, sum(load) FROM session(trucks, 2m) partition by truck GROUP BY window_start":
        [("a", 13), ("a", 7), ("b", 7)],
    "SELECT truck, sum(load) FROM session(trucks, 2m, [load>4,load<4)) partition by truck"
    " GROUP BY window_start": [("a", 9), ("a", 7), ("b", 5)],
    "SELECT truck, sum(load) FROM session(trucks, 2m, [gate='in',gate='out']) partition by truck"
    " GROUP BY window_start": [("a", 13), ("a", 7), ("b", 5)],
    "WITH light AS (SELECT * FROM trucks WHERE load < 9) SELECT load FROM dedup(light,truck,90s)":
        [(3,), (5,)],
    "SELECT sum(load) FROM tumble(dedup(trucks, truck), 1h) GROUP BY window_start": [(8,)],
    "SELECT lag(load), lag(load, 5), lag(load, 5, 0), lags(load,1,2) FROM trucks WHERE load < 4":
        [(None, None, 0, "{NULL,NULL}"), (3, None, 0, "{3,NULL}"), (1, None, 0, "{1,3}")],
    "SELECT x.load, y.load FROM trucks x JOIN trucks y"
    " ON x.truck < y.truck AND date_diff_within(1s,x._tp_time,y._tp_time)": [(3, 2)],
    "SELECT truck, earliest(load), latest(load) FROM trucks GROUP BY truck":
        [("a", 3, 7), ("b", 5, 2)],
    "SELECT now() - now64() < 1ms FROM trucks WHERE load = 9": [("t",)],
    "select emit_version(),count(*) from trucks": [(1, 6)],
    "select load, _tp_delta from changelog(trucks,truck) where truck = 'b'":
        [(5, 1), (5, -1), (2, 1)],
    "select load, _tp_delta from changelog(trucks, truck, _tp_time, true) where truck = 'b'":
        [(5, 1)],
}


@pytest.mark.parametrize("clause", ["", "WITH (retention = '0')"])
def test_unbounded_queries(db, conn, clause):
    conn.execute(TRUCKS.format(clause))
    subscribers = [Subscriber(db, f"SUBSCRIBE ({query})").start() for query in UNBOUNDED]
    conn.execute(EVENTS)
    for subscriber, rows in zip(subscribers, UNBOUNDED.values()):
        with subscriber:
            subscriber.follow_until(rows)


def test_every_column_of_a_held_back_join_and_of_a_changelog(db, conn):
    conn.execute("""CREATE STREAM orders (id int, step int, placed timestamptz);
                    CREATE STREAM quotes (id int PRIMARY KEY, step int, quoted timestamptz)""")
    join = """SELECT * FROM orders ASOF JOIN quotes ON orders.id=quotes.id
              AND orders.step>=quotes.step AND lag_behind(20ms, orders.placed, quotes.quoted)"""
    with Subscriber(db, f"SUBSCRIBE ({join})").start() as joined, \
            Subscriber(db, "SUBSCRIBE (select * from changelog(quotes))").start() as changes:
        conn.execute("""INSERT INTO orders VALUES (1, 5, '2020-01-01');
                        INSERT INTO quotes VALUES (1, 4, '2020-01-02')""")
        ((_, _, *row),) = joined.take(1)
        assert (len(row), row[1], row[5]) == (8, "5", "4")
        ((_, _, *row),) = changes.take(1)
        assert (len(row), row[1], row[4]) == (5, "4", "1")


def test_historical_queries(conn):
    conn.execute(TRUCKS.format("USING heap"))
    conn.execute(EVENTS)
    conn.execute("create view past as select * from table(trucks)")
    assert value(conn, "select count(*) from table(trucks)") == 6
    assert value(conn, "select count(*) from past") == 6
    assert value(conn, "SELECT sum(load) FROM dedup(table(trucks),truck)") == 8
    assert value(conn, """WITH newest AS (SELECT * FROM table(trucks) ORDER by _tp_time DESC)
                          SELECT sum(load) FROM dedup(newest, truck)""") == 12
    windows = """SELECT sum(load) FROM tumble(dedup(table(trucks), truck), 5s)
                 GROUP BY window_start ORDER BY window_start"""
    assert conn.execute(windows).fetchall() == [(3,), (5,)]
