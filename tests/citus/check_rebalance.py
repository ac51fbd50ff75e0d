"""Shards move and split under writes. Recomputable streams are rebuilt, and the others carried."""

import itertools
from contextlib import suppress

import psycopg
import pytest

from harness import value
from harness.citus import LOOPBACK, citus_cluster
from shop import (
    QUERIES, TABLES, assert_right, create, move_a_shard, move_statement, refusal, rows, run,
    status, stream, write, writers,
)
from support.waiting import wait_for

# Writers put each reading into both tables, but delete only from the first.
READINGS = """
CREATE TABLE readings (k int, id bigint, item int, v int, PRIMARY KEY (k, id)) DISTRIBUTED BY (k);
CREATE TABLE archive (k int, id bigint, item int, v int) DISTRIBUTED BY (k);
ALTER TABLE archive REPLICA IDENTITY FULL
"""

# Streams with history, and one below them. Over the archive, each is its own plain query.
HISTORY = {
    "counted": "SELECT k, count(*), sum(v), max(v), count(DISTINCT v) AS kinds, avg(v)"
               " FROM STREAMING INSERT readings GROUP BY k",
    "copied": "SELECT k, id, v FROM STREAMING INSERT readings",
    "busy": "SELECT k, sum FROM STREAMING counted WHERE count > 2",
}

SPLIT = "SELECT isolate_tenant_to_new_shard('orders', {}, 'CASCADE', '{}')"

# Between transactions, in seconds. Logical replication scans a stream's shard for each changed row,
# and would never catch up with writers at full speed.
PAUSE = 0.2

_ids = itertools.count()


def create_with_history(conn):
    create(conn)
    run(conn, READINGS)
    for name, query in HISTORY.items():
        stream(conn, name, query)
    for k in range(20):
        for v in range(3):
            add_reading(conn, k, v)
    conn.execute("DELETE FROM readings")


def add_reading(conn, k, v):
    row = f"({k}, {next(_ids)}, {v % 5}, {v})"
    for table in "readings", "archive":
        conn.execute(f"INSERT INTO {table} VALUES {row}")


def write_all(conn, random):
    write(conn, random)
    add_reading(conn, random.randrange(20), random.randrange(9))
    conn.execute(f"DELETE FROM readings WHERE k = {random.randrange(20)}")


def assert_history_whole(conn):
    for name, query in HISTORY.items():
        plain = query.replace("INSERT readings", "archive").replace("STREAMING ", "")
        conn.execute("SELECT streamext.sync(%s::regclass)", [name])
        assert rows(conn, f"TABLE {name}") == rows(conn, plain), name
    assert rows(conn, "SELECT DISTINCT state FROM streamext.streams") == {("running",): 1}


def placements(conn):
    """How many shards of the orders each node has."""
    return sorted(count for count, in conn.execute("""
        SELECT count(*) FROM pg_dist_shard JOIN pg_dist_placement USING (shardid)
        WHERE logicalrelid = 'orders'::regclass GROUP BY groupid"""))


def beside_writers(conn, statement):
    """Citus's own lock against writers can deadlock with them, so this tries up to three times."""
    for _ in range(2):
        with suppress(psycopg.errors.DeadlockDetected):
            return conn.execute(statement)
    return conn.execute(statement)


def rebalance(conn, mode):
    beside_writers(conn, f"SELECT rebalance_table_shards(shard_transfer_mode => '{mode}',"
                   " rebalance_strategy => 'by_shard_count')")


@pytest.mark.parametrize("mode", ["block_writes", "auto"])
def test_rebalance_under_writes(citus, connect, conn, mode):
    create_with_history(conn)
    allow = f"SELECT citus_set_node_property('{LOOPBACK}', {citus.workers[0].port}," \
        " 'shouldhaveshards', {})"
    with writers(connect, citus.nodes, write=write_all, pause=PAUSE if mode == "auto" else 0):
        try:
            conn.execute(allow.format(False))
            rebalance(conn, mode)
        finally:
            conn.execute(allow.format(True))
        assert placements(conn) == [4]
        rebalance(conn, mode)
        assert placements(conn) == [2, 2]
    assert_right(conn)
    assert_history_whole(conn)
    for name in "totals", "counted":
        refusal(conn, f"DELETE FROM {name} WHERE k = 1", "42809")


def test_background_rebalance_to_a_new_node_and_from_the_coordinator(installation):
    def connect(node):
        return node.database().connect()

    with citus_cluster(installation, "citus_growing", 1, {"citus.shard_count": 4}) as citus:
        worker = f"'{LOOPBACK}', {citus.workers[0].port}"
        with citus.database().connect() as conn:
            run(conn, f"""SELECT citus_remove_node({worker});
                SELECT citus_set_node_property(nodename, nodeport, 'shouldhaveshards', true)
                FROM pg_dist_node""")
            create_with_history(conn)
            conn.execute(f"SELECT citus_add_node({worker})")
            with writers(connect, citus.nodes[:1], write=write_all, pause=PAUSE):
                conn.execute("""SELECT citus_rebalance_start(shard_transfer_mode => 'block_writes',
                    rebalance_strategy => 'by_shard_count')""")
                wait_for(conn, """SELECT state = 'finished' OR EXISTS (
                    SELECT FROM pg_dist_background_task WHERE retry_count > 0)
                    FROM pg_dist_background_job""")
                assert value(conn, "SELECT state FROM pg_dist_background_job") == "finished"
                assert placements(conn) == [2, 2]
                conn.execute("SET client_encoding = LATIN1")
                conn.execute(f"SELECT citus_drain_node({worker}, 'force_logical')")
                assert placements(conn) == [4]
            assert_right(conn)
            assert_history_whole(conn)


def test_split_under_writes(citus, connect, conn):
    create_with_history(conn)
    nodes = value(conn, "SELECT array_agg(nodeid) FROM pg_dist_node WHERE groupid > 0")
    shard, middle = conn.execute("""SELECT shardid, shardminvalue::int + 500000000
        FROM pg_dist_shard WHERE logicalrelid = 'orders'::regclass ORDER BY 1 LIMIT 1""").fetchone()
    in_two = f"SELECT citus_split_shard_by_split_points({shard}, '{{{middle}}}', ARRAY{nodes}," \
        " 'block_writes')"
    with writers(connect, citus.nodes, write=write_all):
        for statement in in_two, SPLIT.format(2, "block_writes"):
            assert refusal(conn, statement, "55000").startswith("cannot split a shard of stream")
    assert placements(conn) == [2, 2]
    assert_history_whole(conn)

    conn.execute("DROP STREAM labeled, counted, copied, busy")
    assert refusal(conn, SPLIT.format(2, "auto")).endswith("by logical replication")
    with writers(connect, citus.nodes, write=write_all):
        beside_writers(conn, in_two)
        beside_writers(conn, SPLIT.format(2, "block_writes"))
    assert sum(placements(conn)) == 7
    assert_right(conn, "totals", "joined", "running", "hourly", "large")


def test_rebuilt_shard_keeps_its_options_and_pause(citus, conn):
    run(conn, TABLES)
    conn.execute(f"""CREATE STREAM totals AS ({QUERIES['totals']}) USING mars3 ORDER BY k
        WITH (batch_interval = '20 ms') DISTRIBUTED BY (k)""")
    stream(conn, "large", QUERIES["large"])
    run(conn, "ALTER STREAM totals PAUSE; DELETE FROM orders WHERE id > 100")
    move_a_shard(conn, citus)
    conn.execute(SPLIT.format(2, "block_writes"))
    assert (status(conn, "totals")[0], status(conn, "large")[0]) == ("paused", "waiting")
    assert value(conn, "SELECT sum(count) FROM totals") == 200
    conn.execute("ALTER STREAM totals RESUME")
    assert_right(conn, "totals", "large")
    conn.execute("CALL citus_cleanup_orphaned_resources()")
    kept = "SELECT count(*) FROM streamext.streams WHERE options @> '{batch_interval=20 ms}'"
    assert sum(int(node.database().psql(kept)) for node in citus.workers) == 6


def test_carried_state_of_every_kind(citus, connect, conn):
    """Twin streams get the same writes, but only the shards of one twin move."""
    queries = {
        "lagged": "SELECT k, id, lag(id) OVER (PARTITION BY k) FROM STREAMING INSERT {}",
        "firsts": "SELECT k, item, id FROM dedup({}, k, item)",
        "latest": "SELECT k, latest(id), earliest(id) FROM STREAMING INSERT {} GROUP BY k",
        "looked_up": "SELECT k, id, label FROM STREAMING {} JOIN items USING (item)",
        "unfilled": "SELECT k, min(amount), count(*) FROM STREAMING {} GROUP BY k WITH NO DATA",
        "sums": "SELECT k, item, sum(amount) FROM STREAMING {} GROUP BY 1, 2",
        "revisions": "SELECT k, count(*) FROM STREAMING UPDATE sums_{} GROUP BY k",
    }
    options = {
        "final": ("SELECT k, at::date, max(id) FROM STREAMING {} GROUP BY 1, 2",
                  "WITH (final_after = '7 days', time_column = at)"),
        "recent": ("SELECT k, at, id FROM STREAMING INSERT {}",
                   "USING mars3 ORDER BY k WITH (retention = '1 day', time_column = at)"),
        "inverse": ("SELECT k, id, 1 / amount AS inverse FROM STREAMING {} WITH NO DATA",
                    "WITH (on_error = skip)"),
        **{name: (query, "") for name, query in queries.items()},
    }
    run(conn, f"""{TABLES} TRUNCATE orders; CREATE TABLE twin (LIKE orders INCLUDING ALL);
        SELECT create_distributed_table('twin', 'k', colocate_with => 'none')""")

    def on_both(statement):
        for table in "orders", "twin":
            conn.execute(statement.replace("{}", table))
        conn.execute("SELECT streamext.sync()")

    def insert(first, at):
        on_both(f"""INSERT INTO {{}} SELECT i % 8, i, i % 3, i % 7, {at}
            FROM generate_series({first}, {first} + 39) i""")

    insert(0, "'2024-01-01'")
    for name, (query, clauses) in options.items():
        on_both(f"CREATE STREAM {name}_{{}} AS ({query}) {clauses} DISTRIBUTED BY (k)")
    for step in 1, 2:
        insert(100 * step, "date_trunc('hour', now())" if step == 1 else "'2024-01-01'")
        on_both(f"DELETE FROM {{}} WHERE id % 5 = {step}")
        conn.execute(f"UPDATE items SET label = E'\\\\ \"é\", {step}:'")
        move_a_shard(conn, citus, "block_writes" if step == 1 else "auto")
        insert(100 * step + 50, "date_trunc('hour', now())")
        on_both(f"UPDATE {{}} SET amount = amount + 1, item = 1 WHERE id % 3 = {step}")
        on_both(f"DELETE FROM {{}} WHERE id % 11 = {step}")
        for name in options:
            moved, still = (rows(conn, f"TABLE {name}_{table}") for table in ("orders", "twin"))
            assert moved == still and moved, name
    for view, column in ("rejected_rows", "data"), ("stat_streams", "rows_too_old"):
        moved, still = (rows(conn, f"""SELECT {column}::text FROM streamext.{view}
            WHERE stream::text ~ '_{table}$'""") for table in ("orders", "twin"))
        assert moved == still and moved, view


def test_backlog_and_reference_tables_are_carried(citus, connect, conn):
    query = "SELECT k, label, sum(amount) FROM STREAMING orders JOIN STREAMING items USING (item)" \
        " GROUP BY 1, 2"
    run(conn, f"{TABLES} CREATE INDEX ON orders (item)")
    stream(conn, "rebuilt", query)
    conn.execute(f"""CREATE STREAM carried AS ({query.replace('GROUP', 'WHERE random() < 2 GROUP')})
        WITH (batch_interval = '1 h') DISTRIBUTED BY (k)""")

    def relabel(connection, random):
        connection.execute(
            f"UPDATE items SET label = '{random.randrange(9)}' WHERE item = {random.randrange(5)}")

    with writers(connect, citus.nodes[:1], write=relabel):
        for k in 1, 2, 1:
            conn.execute("UPDATE orders SET amount = amount + 1")
            move_a_shard(conn, citus, k=k)
    conn.execute("SELECT streamext.sync()")
    for name in "rebuilt", "carried":
        assert rows(conn, f"TABLE {name}") == rows(
            conn, query.replace("STREAMING ", "")), name


def test_shard_of_many_pages_is_carried_by_an_ordinary_owner(citus, connect, conn, schema):
    citus.create_role("mover")
    conn.execute(f"GRANT ALL ON SCHEMA {schema} TO mover")
    with connect(user="mover") as mover:
        mover.execute("CREATE TABLE orders (k int, id int, note text) DISTRIBUTED BY (k)")
        stream(mover, "notes", "SELECT k, id, note FROM STREAMING INSERT orders")
        mover.execute("""INSERT INTO orders SELECT 1, i, repeat(md5(i::text), 300)
            FROM generate_series(1, 1000) i""")
        mover.execute("DELETE FROM orders")
        move_a_shard(mover, citus)
        mover.execute("INSERT INTO orders VALUES (1, 0, repeat(md5('0'), 300))")
        mover.execute("SELECT streamext.sync('notes')")
        assert rows(mover, """SELECT count(*), count(DISTINCT id) FROM notes
            WHERE note = repeat(md5(id::text), 300)""") == {(1001, 1001): 1}


def test_move_that_cannot_carry_is_refused_and_changes_nothing(citus, conn):
    run(conn, TABLES)
    stream(conn, "s", "SELECT k, sum(1 / (amount - 9)) FROM STREAMING orders GROUP BY k"
                      " WITH NO DATA")
    move = move_statement(conn, citus)
    stream(conn, "unequal", "SELECT k, to_json(id) FROM STREAMING orders")
    assert refusal(conn, move_statement(conn, citus, "auto")).endswith("by logical replication")
    conn.execute("SET default_transaction_isolation = 'repeatable read'")
    refusal(conn, move, "55000")
    run(conn, "RESET default_transaction_isolation; ALTER STREAM s PAUSE")
    assert refusal(conn, move, "55000") == 'cannot move a shard of stream "s"'
    run(conn, "ALTER STREAM s RESUME; INSERT INTO orders VALUES (1, 1000, 1, 10), (1, 1001, 1, 9)")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="division by zero"):
        conn.execute(move)
    conn.execute("UPDATE orders SET amount = 10 WHERE id = 1001")
    with conn.transaction(force_rollback=True):
        conn.execute(move)
    assert placements(conn) == [2, 2]

    conn.execute(move)
    run(conn, "INSERT INTO orders VALUES (1, 1002, 1, 10); SELECT streamext.sync()")
    assert (placements(conn), rows(conn, "TABLE s")) == ([1, 3], {(1, 3): 1})


def test_final_rows_are_history_after_their_option_is_reset(citus, conn):
    run(conn, TABLES)
    conn.execute("""CREATE STREAM daily AS (
        SELECT k, at::date, count(*) FROM STREAMING orders GROUP BY 1, 2
    ) WITH (final_after = '7 days', time_column = at) DISTRIBUTED BY (k)""")
    run(conn, "DELETE FROM orders; SELECT streamext.sync(); ALTER STREAM daily RESET (final_after)")
    move_a_shard(conn, citus)
    for statement in SPLIT.format(1, "block_writes"), "REFRESH STREAM daily":
        refusal(conn, statement, "55000")
    conn.execute("SELECT streamext.sync()")
    assert value(conn, "SELECT sum(count) FROM daily") == 200
    run(conn, f"REFRESH STREAM daily FORCE; {SPLIT.format(1, 'block_writes')}")
    assert value(conn, "SELECT count(*) FROM daily") == 0


def test_enums_are_carried_unless_state_rests_on_their_oids(citus, conn):
    run(conn, """CREATE TYPE phase AS ENUM ('new', 'paid', 'sent');
        CREATE TABLE orders (k int, phase phase) DISTRIBUTED BY (k)""")
    stream(conn, "s", "SELECT k, max(phase) FROM STREAMING orders GROUP BY k WITH NO DATA")
    stream(conn, "tied", "SELECT k, phase, row_number() OVER (PARTITION BY k ORDER BY k)"
                         " FROM STREAMING orders WITH NO DATA")
    conn.execute("INSERT INTO orders VALUES (1, 'new'), (1, 'sent'), (1, 'paid')")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="OIDs of types"):
        move_a_shard(conn, citus)
    conn.execute("DROP STREAM tied")
    move_a_shard(conn, citus)
    run(conn, "DELETE FROM orders WHERE phase = 'sent'; SELECT streamext.sync()")
    assert rows(conn, "TABLE s") == {(1, "paid"): 1}


def test_function_that_has_become_a_lookup_keeps_its_results(citus, conn):
    define = "CREATE OR REPLACE FUNCTION rate(numeric) RETURNS numeric LANGUAGE plpgsql {}" \
        " AS 'BEGIN RETURN $1 * {}; END'"
    run(conn, TABLES)
    conn.execute(define.format("IMMUTABLE", 2))
    stream(conn, "s", "SELECT k, sum(rate(amount)) FROM STREAMING orders GROUP BY k")
    run(conn, "ALTER FUNCTION rate STABLE; SELECT streamext.sync()")
    conn.execute(define.format("STABLE", 3))
    refusal(conn, SPLIT.format(1, "block_writes"), "55000")
    move_a_shard(conn, citus)
    run(conn, "DELETE FROM orders WHERE id < 50; SELECT streamext.sync('s')")
    assert rows(conn, "TABLE s") == rows(conn, "SELECT k, sum(amount * 2) FROM orders GROUP BY k")
