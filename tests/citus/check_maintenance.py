"""Distributed streams under random writes, and through lost nodes."""

from random import Random

import psycopg
import pytest

from harness import value
from harness.citus import citus_cluster
from shop import (
    QUERIES, TABLES, assert_right, create, refusal, rows, run, status, write, writers,
)
from support.waiting import wait_until


def test_streams_follow_writes_through_every_node(citus, connect, conn):
    create(conn)
    assert_right(conn)
    with writers(connect, citus.nodes):
        for name in ["totals", "joined", "running", "hourly", "large"] * 3:
            assert value(conn, "SELECT streamext.verify(%s::regclass)", name) == 0
    assert_right(conn)
    conn.execute("TRUNCATE orders")
    with conn.cursor().copy("COPY orders (k, id, item, amount, at) FROM STDIN") as copy:
        for number in range(100):
            copy.write_row([number % 7, number, 1, number, "2024-01-01"])
    assert_right(conn)


def test_streams_are_created_and_refreshed_under_writes(citus, connect, conn):
    run(conn, TABLES)
    with writers(connect, citus.nodes[:1]):
        for name in "totals", "running":
            conn.execute(f"CREATE STREAM {name} AS ({QUERIES[name]}) DISTRIBUTED BY (k)")
        conn.execute("REFRESH STREAM totals")
    assert_right(conn, "totals", "running")


def test_killed_node_catches_up(citus, connect, conn):
    create(conn)
    lost = citus.workers[0]
    with connect(lost) as node:
        node.execute("ALTER SYSTEM SET streamext.wait_point = 'before_commit'")
        node.execute("SELECT pg_reload_conf()")
        node.execute("ALTER SYSTEM RESET streamext.wait_point")
    # Citus reports a lost connection in either way.
    node_lost = (psycopg.OperationalError, psycopg.InternalError)
    with writers(connect, citus.nodes[:1], node_lost):
        conn.execute("UPDATE orders SET amount = 3 WHERE id < 30")
        lost.stop("immediate")
        state, error = status(conn, "totals")
        assert (state, f":{lost.port}: " in error) == ("waiting", True)
        assert value(conn, "SELECT count(lag) FROM streamext.stat_streams") == 0
        assert f":{lost.port}" in refusal(conn, "SELECT streamext.sync('totals')", "08006")
        with pytest.raises(node_lost, match=f":{lost.port}"):
            conn.execute("ALTER STREAM totals PAUSE")
        lost.start()
    conn.execute("SELECT recover_prepared_transactions()")
    assert status(conn, "totals") == ("running", None)
    assert_right(conn)


def test_failing_shard_holds_up_no_other_and_heals(conn):
    run(conn, TABLES)
    conn.execute("""CREATE STREAM inverse AS (SELECT k, id, 1 / (amount - 9) AS inverse
        FROM STREAMING orders) DISTRIBUTED BY (k)""")
    conn.execute("INSERT INTO orders VALUES (1, 1000, 1, 9), (2, 1000, 1, 8)")
    refusal(conn, "SELECT streamext.sync('inverse')", "22012")
    state, error = status(conn, "inverse")
    assert (state, error.endswith(": division by zero")) == ("failing", True)
    wait_until(lambda: rows(conn, "SELECT k FROM inverse WHERE id = 1000") == {(2,): 1}, "k = 2")

    conn.execute("ALTER STREAM inverse SET (on_error = skip)")
    conn.execute("SELECT streamext.sync('inverse')")
    rejected = """SELECT stream::text, source::text, data->>'k', sqlstate
        FROM streamext.rejected_rows"""
    assert rows(conn, rejected) == {("inverse", "orders", "1", "22012"): 1}
    conn.execute("UPDATE orders SET amount = 10 WHERE id = 1000")
    conn.execute("SELECT streamext.sync('inverse')")
    assert (rows(conn, rejected), status(conn, "inverse")) == ({}, ("running", None))
    assert value(conn, "SELECT sum(inverse) FROM inverse WHERE id = 1000") == 2


def test_coordinator_maintains_shards_of_its_own(installation):
    with citus_cluster(installation, "citus_alone", 0, {"citus.shard_count": 4}) as citus:
        with citus.database().connect() as conn:
            conn.execute("SELECT citus_set_node_property(nodename, nodeport, 'shouldhaveshards',"
                         " true) FROM pg_dist_node")
            create(conn)
            random = Random(2)
            for statement in "ALTER STREAM totals PAUSE", "REFRESH STREAM joined":
                conn.execute(statement)
                for _ in range(20):
                    write(conn, random)
            conn.execute("ALTER STREAM totals RESUME; ALTER STREAM totals RENAME TO other")
            conn.execute("ALTER STREAM other RENAME TO totals")
            assert_right(conn)
            assert value(conn, "SELECT streamext.verify('large')") == 0
            conn.execute("CREATE VIEW keys AS SELECT k FROM orders")
            conn.execute("CREATE STREAM s AS (SELECT k FROM STREAMING keys) DISTRIBUTED BY (k)")
            conn.execute("CREATE OR REPLACE VIEW keys AS SELECT k FROM customers")
            conn.execute("SELECT streamext.sync('s')")
            assert rows(conn, "TABLE s") == rows(conn, "TABLE keys")
            conn.execute(f"DROP STREAM s, {', '.join(QUERIES)}")
            assert value(conn, "SELECT count(*) FROM streamext.streams") == 0
