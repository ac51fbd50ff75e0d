"""The clock, refreshes, recursions and whole rows, which each shard maintains by itself."""

from harness import value
from shop import TABLES, move_a_shard, refusal, rows, run, stream
from support.waiting import wait_for

FOLLOWED = {
    "due": "SELECT k, count(*) FROM STREAMING orders WHERE at <= now() GROUP BY k",
    "flagged": "SELECT k, id, at > now() AS is_future, to_jsonb(c) - 'k' AS customer"
               " FROM STREAMING orders JOIN STREAMING customers c USING (k)",
    "chained": """WITH RECURSIVE chain AS (
            SELECT 0 AS item
            UNION SELECT i.item FROM chain JOIN STREAMING items i ON i.item = chain.item + 1)
        SELECT k, id FROM STREAMING orders JOIN chain USING (item) WHERE at <= now()""",
}


def test_rows_cross_on_each_shard_without_a_commit(citus, conn):
    run(conn, f"{TABLES} CREATE INDEX ON orders (item)")
    for name, query in FOLLOWED.items():
        stream(conn, name, query)
    stream(conn, "events", "SELECT k, id FROM STREAMING INSERT orders WHERE at <= now()")
    conn.execute("DELETE FROM items WHERE item = 3")
    soon = value(conn, "SELECT now() + '1 s'")
    conn.execute("INSERT INTO orders SELECT generate_series(0, 19), 1000, 1, 1, %s", [soon])
    conn.execute("INSERT INTO orders VALUES (1, 1001, 1, 1, 'infinity')")
    move_a_shard(conn, citus)
    wait_for(conn, "SELECT sum(count) = 220 FROM due")
    wait_for(conn, "SELECT count(*) = 220 FROM events")

    # On copies, since Citus cannot run the plain recursion.
    conn.execute("SELECT streamext.sync()")
    for table in "orders", "customers", "items":
        conn.execute(f"CREATE TEMP TABLE {table} AS TABLE {table}")
    for name, query in FOLLOWED.items():
        assert rows(conn, f"SELECT s::text FROM {name} s") == rows(
            conn, f"SELECT q::text FROM ({query.replace('STREAMING ', '')}) q"), name
        assert value(conn, "SELECT streamext.verify(%s::regclass)", name) == 0


def test_each_shard_refreshes_at_the_interval_that_was_given(citus, conn):
    run(conn, TABLES)
    conn.execute("""CREATE STREAM aged AS (SELECT k, id, now() - at AS age FROM STREAMING orders)
        WITH (refresh_interval = '100 ms') DISTRIBUTED BY (k)""")
    move_a_shard(conn, citus)
    given = "SELECT count(*) FROM streamext.streams WHERE options @> '{refresh_interval=100 ms}'"
    conn.execute("CALL citus_cleanup_orphaned_resources()")
    assert sum(int(node.database().psql(given)) for node in citus.workers) == 4
    moved = value(conn, "SELECT now()")
    wait_for(conn, "SELECT bool_and(at + age > %s) FROM aged JOIN orders USING (k, id)", moved)
    assert value(conn, "SELECT refreshed_at IS NOT NULL FROM streamext.stat_streams")


def test_what_would_span_shards_is_refused(conn):
    run(conn, TABLES)
    assert "a recursion over a distributed table" in refusal(conn, """
        CREATE STREAM s AS (WITH RECURSIVE r AS (
            SELECT k FROM STREAMING customers
            UNION SELECT o.k FROM r JOIN STREAMING orders o ON o.id = r.k) TABLE r)
        DISTRIBUTED BY (k)""")
    refusal(conn, """CREATE STREAM s AS (SELECT k FROM STREAMING orders TABLESAMPLE SYSTEM (50))
        WITH (refresh_interval = '1 min') DISTRIBUTED BY (k)""")
