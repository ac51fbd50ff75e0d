"""Closing windows and final rows in a subscription, under logical capture and after a restore."""

import pytest

from harness import value
from support.subscriber import Subscriber
from support.waiting import sync, wait_for

TABLE = "CREATE TABLE ev (v int, ts timestamptz)"
CLOSING = """SELECT extract(second FROM window_start)::int AS start, sum(v), count(DISTINCT v)
    FROM tumble(STREAMING INSERT ev, ts, 10s) GROUP BY window_start
    EMIT AFTER WINDOW CLOSE WITH DELAY 2s"""


def write(conn, *events):
    """Commits each (value, second) by itself."""
    for event in events:
        conn.execute("INSERT INTO ev VALUES (%s, timestamptz '2020-01-01' + %s * interval '1 s')",
                     event)


def test_a_subscriber_gets_each_window_once(db, conn):
    conn.execute(TABLE)
    with Subscriber(db, f"SUBSCRIBE ({CLOSING})").start() as subscriber:
        write(conn, (1, 3), (2, 11), (4, 9), (8, 12), (16, 9), (32, 22))
        assert sorted(line[1:] for line in subscriber.take(2)) == [
            ("1", "0", "5", "2"), ("1", "10", "10", "2")]


@pytest.mark.parametrize("method", ["trigger", "logical"])
def test_a_backlog_also_after_a_restore(db, conn, restored, method):
    conn.execute(TABLE)
    conn.execute(f"CREATE STREAM closed AS ({CLOSING}) WITH (capture = {method})")
    conn.execute("""CREATE TABLE orders (day date, amount int);
        ALTER TABLE orders REPLICA IDENTITY FULL;
        INSERT INTO orders VALUES (current_date - 30, 10), (current_date, 5)""")
    conn.execute(f"""CREATE STREAM daily AS
        (SELECT day, sum(amount) FROM STREAMING orders GROUP BY 1)
        WITH (final_after = '7 days', time_column = day, capture = {method})""")
    write(conn, (1, 3), (2, 12))
    sync(conn)

    # These stay in the backlog. The first is late.
    conn.execute("ALTER STREAM closed PAUSE")
    write(conn, (4, 9), (8, 13))
    sync(conn, "daily")
    restored.psql(db.run("pg_dump"))

    # A dump carries no replication slot.
    with restored.connect() as other:
        for connection in (conn, other) if method == "trigger" else (conn,):
            connection.execute("ALTER STREAM closed RESUME")
            write(connection, (16, 8), (2, 19), (32, 22))
            connection.execute("UPDATE orders SET amount = 7")
            sync(connection)
            rows = connection.execute("TABLE closed ORDER BY 1").fetchall()
            assert rows == [(0, 1, 1), (10, 12, 2)]
            assert value(connection, "SELECT array_agg(sum ORDER BY day) FROM daily") == [10, 7]


def test_windows_over_the_time_of_processing(conn):
    conn.execute(TABLE)
    conn.execute("""CREATE STREAM closed AS SELECT sum(v)
        FROM tumble(STREAMING INSERT ev, now(), 50ms) GROUP BY window_start
        EMIT AFTER WINDOW CLOSE WITH DELAY 0s AND TIMEOUT 100ms""")
    for number in range(1, 4):
        write(conn, (number, 0))
        wait_for(conn, "SELECT count(*) = %s FROM closed", number)
    assert value(conn, "SELECT array_agg(sum ORDER BY sum) FROM closed") == [1, 2, 3]
