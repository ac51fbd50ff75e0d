"""What statements, functions and views do from the coordinator, and what is refused."""

import re
from pathlib import Path

import psycopg
import pytest

from harness import value
from shop import QUERIES, TABLES, assert_right, create, refusal, rows, run, status, stream
from support.dumps import load

TOTALS = f"CREATE STREAM totals AS ({QUERIES['totals']}) DISTRIBUTED BY (k)"
PAGE = Path(__file__).parents[2] / "docs" / "scale-out.md"


def on_workers(citus, query):
    return [int(node.database().psql(query)) for node in citus.workers]


def shard_streams(citus, condition="true"):
    return on_workers(citus, f"SELECT count(*) FROM streamext.streams WHERE {condition}")


def test_target_is_colocated_and_each_shard_is_a_stream(citus, conn):
    create(conn, "totals")
    assert rows(conn, """SELECT count(*), count(DISTINCT colocation_id), max(distribution_column)
        FROM public.citus_tables WHERE citus_table_type = 'distributed'""") == {(3, 1, "k"): 1}
    assert shard_streams(citus) == [2, 2]
    assert conn.execute("""SELECT stream::text, sources::text, distributed_by, definition
        FROM streamext.streams""").fetchall() == [("totals", "{orders}", ["k"], QUERIES["totals"])]
    assert "4 shards on 2 nodes" in value(conn, "SELECT streamext.execute('EXPLAIN STREAM totals')")
    for statement in "DELETE FROM totals", "INSERT INTO totals VALUES (1)", "TRUNCATE totals":
        refusal(conn, statement, "42809")
    refusal(conn, "ALTER TABLE totals ADD c int", "42809")
    run(conn, "CREATE INDEX ON totals (sum); DROP STREAM totals")
    assert shard_streams(citus) == [0, 0]
    assert on_workers(citus, "SELECT count(*) FROM pg_trigger WHERE tgname ~ 'streamext'") == [0, 0]


def test_creation_is_all_or_nothing(citus, conn):
    run(conn, TABLES)
    shards = "SET citus.override_table_visibility = off; SELECT count(*) FROM pg_class"
    before = on_workers(citus, shards)
    for k in range(6):  # Whichever node has it, the others have been or would be filled.
        with pytest.raises(psycopg.errors.DivisionByZero):
            conn.execute(f"""CREATE STREAM s AS (SELECT k, 1 / (k - {k}) FROM STREAMING orders)
                DISTRIBUTED BY (k)""")
    with conn.transaction(force_rollback=True):
        conn.execute(TOTALS)
        conn.execute("DELETE FROM orders WHERE id > 10")
        assert_right(conn, "totals")
    assert on_workers(citus, shards) == before
    assert value(conn, "SELECT count(*) FROM streamext.streams") == 0


def test_orders_reach_the_nodes_and_leave_no_label(citus, conn):
    create(conn, "totals")
    conn.execute("SET citus.enable_alter_role_propagation = off; ALTER STREAM totals PAUSE")
    assert shard_streams(citus, "state = 'paused'") == [2, 2]
    assert on_workers(citus, "SELECT count(*) FROM pg_seclabel") == [0, 0]
    for target in "TABLE totals IS '{drop}'", "TABLE totals IS '{set}'", "TABLE items IS '{pause}'":
        refusal(conn, f"SECURITY LABEL FOR streamext ON {target}", "42602")


def test_sync_times_out_and_needs_no_write(connect, conn):
    create(conn, "totals")
    conn.execute("SET default_transaction_read_only = on")
    with connect() as holder, holder.transaction():
        holder.execute("ALTER STREAM totals SET (batch_interval = '5 ms')")
        with connect() as writer:
            writer.execute("INSERT INTO orders VALUES (1, 1000)")
        for target in "'totals'", "NULL":
            message = refusal(conn, f"SELECT streamext.sync({target}, '0.2 s')", "57014")
            assert "timed out" in message
    assert_right(conn, "totals")
    conn.execute("RESET default_transaction_read_only")


def test_tables_and_streams_are_created_in_one_transaction(conn):
    with conn.transaction():
        conn.execute("SET LOCAL citus.multi_shard_modify_mode = sequential")
        create(conn)
        conn.execute("UPDATE orders SET amount = 1 WHERE id < 50")
    assert_right(conn)


def test_pause_statistics_and_verify(citus, conn):
    create(conn, "totals", "large")
    conn.execute("ALTER STREAM totals PAUSE")
    conn.execute("INSERT INTO orders SELECT k, 1000, 1, 1 FROM generate_series(0, 19) k")
    assert (status(conn, "totals")[0], status(conn, "large")[0]) == ("paused", "waiting")
    assert shard_streams(citus, "state = 'paused'") == [2, 2]
    assert refusal(conn, "SELECT streamext.sync('totals')", "55000") == 'stream "totals" is paused'
    conn.execute("SELECT streamext.sync()")
    assert value(conn, "SELECT streamext.verify('totals')") == 40

    statistics = """SELECT pending_bytes > 0, lag > '0', rows_in, state_bytes > 0
        FROM streamext.stat_streams WHERE stream = 'totals'::regclass"""
    assert rows(conn, statistics) == {(True, True, 0, True): 1}
    conn.execute("ALTER STREAM totals RESUME")
    assert_right(conn, "totals", "large")
    assert rows(conn, statistics) == {(False, False, 20, True): 1}


def test_options_names_and_owners_reach_the_shards(citus, connect, conn, schema):
    create(conn, "totals")
    conn.execute("ALTER STREAM totals SET (batch_interval = '20 ms', fillfactor = 70)")
    assert shard_streams(citus, "options @> '{batch_interval=20 ms,fillfactor=70}'") == [2, 2]
    conn.execute("ALTER STREAM totals RESET (batch_interval, capture)")
    assert shard_streams(citus, "options = '{fillfactor=70}'") == [2, 2]
    refusal(conn, "ALTER STREAM totals SET (capture = logical)")
    refusal(conn, "ALTER STREAM totals SET (keep_changes = '1 day')")

    odd = '"It\'s ""ö"" \\ %s"'
    conn.execute(f"CREATE SCHEMA {odd}; ALTER STREAM totals RENAME TO {odd}")
    conn.execute(f"ALTER STREAM {odd} SET SCHEMA {odd}")
    run(conn, "ALTER TABLE orders RENAME amount TO price; ALTER TABLE orders RENAME TO sold")
    for action in "ALTER STREAM {} PAUSE", "REFRESH STREAM {}", "ALTER STREAM {} RESUME":
        conn.execute(action.format(f"{odd}.{odd}"))
    conn.execute("DELETE FROM sold WHERE id > 20")
    conn.execute("SELECT streamext.sync(stream) FROM streamext.streams")
    assert conn.execute(f"SELECT sum(count) FROM {odd}.{odd}").fetchone() == (20,)
    conn.execute(f"DROP SCHEMA {odd} CASCADE")
    assert shard_streams(citus) == [0, 0]


def test_ordinary_roles_have_their_own_streams_only(citus, connect, conn, schema):
    for role in "ann", "bob":
        citus.create_role(role)
    run(conn, f"{TABLES} GRANT ALL ON SCHEMA {schema} TO ann, bob")
    with connect(user="ann") as ann, connect(user="bob") as bob:
        conn.execute("GRANT SELECT ON orders TO ann, bob")
        refusal(ann, TOTALS, "42501")
        conn.execute("GRANT TRIGGER ON orders TO ann, bob")
        ann.execute(TOTALS)
        conn.execute("DELETE FROM orders WHERE id > 20")
        assert_right(ann, "totals")
        assert status(bob, "totals") == ("running", None)
        with connect(citus.workers[0], user="bob") as bob_on_worker:
            for connection, statement in [
                (bob, "ALTER STREAM totals PAUSE"), (bob, "REFRESH STREAM totals"),
                (bob, "DROP STREAM totals"), (bob, "SELECT streamext.verify('totals')"),
                (bob_on_worker, "SECURITY LABEL FOR streamext ON TABLE totals IS '{pause}'"),
            ]:
                with pytest.raises(psycopg.errors.InsufficientPrivilege):
                    connection.execute(statement)

        run(conn, "ALTER STREAM totals OWNER TO bob; REVOKE SELECT ON orders FROM ann")
        bob.execute("REFRESH STREAM totals")
        conn.execute("REVOKE SELECT ON orders FROM bob")
        conn.execute("DELETE FROM orders WHERE id > 10")
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            bob.execute("SELECT streamext.sync('totals')")


def test_final_rows(conn):
    run(conn, TABLES)
    conn.execute("""CREATE STREAM daily AS (
        SELECT k, at::date, count(*) FROM STREAMING orders GROUP BY 1, 2
    ) WITH (final_after = '7 days', time_column = at) DISTRIBUTED BY (k)""")
    run(conn, """INSERT INTO orders VALUES (1, 1000, 1, 1, now()), (1, 1001, 1, 1, now());
        DELETE FROM orders WHERE id <= 1000; SELECT streamext.sync()""")
    assert value(conn, "SELECT sum(count) FROM daily") == 201


def test_settings_views_events_and_retention(connect, conn):
    run(conn, f"""{TABLES}
        CREATE VIEW cheap AS SELECT k, at, amount FROM orders WHERE amount < 3.1::float8""")
    conn.execute("""SET TimeZone = 'Asia/Kolkata'; SET DateStyle = 'SQL, DMY';
        CREATE STREAM days AS (SELECT k, at::date::text, count(*) FROM STREAMING cheap
            WHERE at < '02/01/2024' GROUP BY 1, 2) DISTRIBUTED BY (k)""")
    conn.execute("""CREATE STREAM recent AS (
        SELECT k, at, lag(id) OVER (PARTITION BY k) FROM STREAMING INSERT orders WITH NO DATA
    ) WITH (retention = '1 day', time_column = at) DISTRIBUTED BY (k)""")
    with connect() as writer:  # Citus itself writes dates wrongly under that style.
        writer.execute("""INSERT INTO orders VALUES (1, 1000, 1, 1, '2023-12-31 20:00 UTC'),
            (1, 1001, 1, 1, now()), (2, 1000, 1, 1, now())""")
    conn.execute("SELECT streamext.sync()")
    # On a copy, since the nodes would run this under their own settings.
    conn.execute("CREATE TEMP TABLE copy AS TABLE cheap")
    plain = "SELECT k, at::date::text, count(*) FROM copy WHERE at < '02/01/2024' GROUP BY 1, 2"
    assert rows(conn, "TABLE days") == rows(conn, plain)
    assert rows(conn, "SELECT k, lag FROM recent") == {(1, 1000): 1, (2, None): 1}
    assert value(conn, "SELECT sum(rows_too_old) FROM streamext.stat_streams") == 1

    conn.execute("CREATE OR REPLACE VIEW cheap AS SELECT k, at, amount FROM orders WHERE id < 9")
    run(conn, "SELECT streamext.sync(); DROP TABLE copy; CREATE TEMP TABLE copy AS TABLE cheap")
    assert rows(conn, "TABLE days") == rows(conn, plain)
    conn.execute("ALTER TABLE orders DROP at CASCADE")
    assert value(conn, "SELECT count(*) FROM streamext.streams") == 0


def test_partitioned_source(conn):
    conn.execute("""
        CREATE TABLE t (k text, v int) PARTITION BY LIST (v) DISTRIBUTED BY (k);
        CREATE TABLE one PARTITION OF t FOR VALUES IN (1) DISTRIBUTED BY (k)""")
    conn.execute("""CREATE STREAM s AS (SELECT k, sum(v) FROM STREAMING t GROUP BY k)
        DISTRIBUTED BY (k) ORDER BY sum""")
    conn.execute("CREATE TABLE two PARTITION OF t FOR VALUES IN (2)")
    conn.execute("INSERT INTO t SELECT i / 2, i % 2 + 1 FROM generate_series(0, 19) i")
    conn.execute("SELECT streamext.sync('s')")
    assert rows(conn, "SELECT sum FROM s") == {(3,): 10}
    conn.execute("DROP TABLE one")
    conn.execute("SELECT streamext.sync('s')")
    assert rows(conn, "SELECT sum FROM s") == {(2,): 10}


def test_what_cannot_be_distributed_is_refused(citus, connect, conn):
    create(conn, "totals")
    conn.execute("""CREATE TABLE here (k int PRIMARY KEY); CREATE TABLE apart (k int PRIMARY KEY);
        SELECT create_distributed_table('apart', 'k', colocate_with => 'none')""")
    select = "AS (SELECT k FROM STREAMING orders"
    for statement, words in {
        f"CREATE STREAM s {select})": "only a distributed stream can read",
        "CREATE STREAM s AS SELECT item FROM STREAMING items": "only a distributed",
        "CREATE STREAM s AS SELECT k FROM STREAMING here JOIN orders USING (k)": "only a",
        "CREATE STREAM s AS SELECT sum(count) FROM STREAMING totals": "only a distributed",
        "SUBSCRIBE (SELECT k FROM orders)": "only a distributed",
        "SUBSCRIBE totals": "SUBSCRIBE to a distributed stream",
        f"CREATE STREAM s {select} JOIN here USING (k)) DISTRIBUTED BY (k)": "cannot read table",
        f"CREATE STREAM s {select} JOIN apart USING (k)) DISTRIBUTED BY (k)": "not colocated",
        "CREATE STREAM s AS (SELECT k, count(*) FROM session(orders, at, 1m) PARTITION BY k"
        " GROUP BY window_end EMIT AFTER WINDOW CLOSE) DISTRIBUTED BY (k)": "closing the windows",
        f"CREATE STREAM CONCURRENTLY s {select}) DISTRIBUTED BY (k)": "CONCURRENTLY",
        f"CREATE STREAM s {select}) DISTRIBUTED BY (k) WITH (capture = logical)": "logical",
        f"CREATE STREAM s {select}) DISTRIBUTED BY (k) WITH (keep_changes = '1 h')": "keep_changes",
        f"CREATE STREAM s {select}) DISTRIBUTED BY (k)"
        " PARTITION BY RANGE (k) (START (0) END (9) EVERY (3))": "PARTITION BY",
        TOTALS.replace("CREATE", "CREATE OR REPLACE"): "OR REPLACE",
    }.items():
        assert words in refusal(conn, statement), statement
    with connect(citus.workers[0]) as worker:
        assert "worker node" in refusal(worker, f"CREATE STREAM s {select}) DISTRIBUTED BY (k)")
        assert "only a distributed" in refusal(worker, f"CREATE STREAM s {select})")
    assert refusal(conn, """CREATE STREAM s AS (SELECT k FROM STREAMING orders o JOIN STREAMING
        items ON label = o.at::text WHERE false) DISTRIBUTED BY (k)""", "55000").endswith(
        ('table "orders"', 'table "items"'))


def test_commit_wait_warns_and_own_writes_are_refused(conn):
    create(conn, "totals")
    warnings = []
    conn.add_notice_handler(lambda notice: warnings.append(notice.message_primary))
    run(conn, "SET streamext.synchronous_commit = on; TABLE orders; DELETE FROM customers")
    assert warnings == []
    run(conn, "DELETE FROM orders WHERE k = 1; DELETE FROM orders WHERE id < 9")
    assert warnings == ['commit does not wait for stream "totals", which is distributed'] * 2
    for own_writes, sqlstate in (False, "55000"), (True, "0A000"):
        with conn.transaction(force_rollback=True):
            conn.execute("DELETE FROM orders WHERE k = 2")
            refusal(conn, f"SELECT streamext.sync('totals', own_writes => {own_writes})", sqlstate)
    assert_right(conn, "totals")


def test_migrations_and_partial_refreshes_are_refused(conn):
    create(conn, "totals")
    events = "CREATE {} STREAM events AS (SELECT k, count(*){} FROM STREAMING INSERT orders" \
        " GROUP BY k) DISTRIBUTED BY (k)"
    conn.execute(events.format("", ""))
    for statement in [
        "REFRESH STREAM CONCURRENTLY totals", "REFRESH STREAM totals WHERE k = 1",
        "REFRESH STREAM events FORCE WHERE k = 1", events.format("OR REPLACE", ", max(id)"),
        "CALL streamext.run('REFRESH STREAM CONCURRENTLY totals')",
    ]:
        assert "distributed stream" in refusal(conn, statement), statement
    assert '"totals"' in refusal(conn, "ALTER TABLE orders ALTER amount TYPE float8", "2BP01")

    # No stream reads these columns, but the shards are rewritten.
    run(conn, """DELETE FROM orders WHERE id < 9; ALTER TABLE orders ALTER item TYPE bigint;
        ALTER TABLE orders ADD note text DEFAULT md5(''); INSERT INTO orders VALUES (1, 1000)""")
    assert_right(conn, "totals")
    conn.execute("SELECT streamext.sync('events')")
    assert value(conn, "SELECT sum(count) FROM events") == 201


def test_whole_rows_follow_new_and_retyped_columns(conn):
    query = "SELECT k, to_jsonb(c)::text FROM STREAMING customers c"
    run(conn, TABLES)
    stream(conn, "whole", query)
    for change in "ADD score numeric DEFAULT 1.5", "ALTER score TYPE int":
        run(conn, f"ALTER TABLE customers {change}; SELECT streamext.sync('whole')")
        assert rows(conn, "TABLE whole") == rows(conn, query.replace("STREAMING ", "")), change


def test_citus_converts_no_table_under_a_stream(conn):
    create(conn, "totals", "labeled")
    conn.execute("""CREATE TABLE here (k int); CREATE TABLE names (k int, name text);
        CREATE STREAM own AS SELECT k, name FROM STREAMING here JOIN names USING (k)""")
    conn.execute("SET citus.enable_unsafe_triggers = on")
    for call in [
        "undistribute_table('orders')", "undistribute_table('totals')",
        "undistribute_table('items')", "alter_distributed_table('totals', shard_count => 3,"
        " cascade_to_colocated => false)",
        "alter_distributed_table('customers', shard_count => 3, cascade_to_colocated => true)",
        "update_distributed_table_colocation('orders', 'none')",
        "create_distributed_table('here', 'k')", "create_distributed_table('own', 'k')",
        "create_reference_table('names')", "citus_add_local_table_to_metadata('here')",
    ]:
        with pytest.raises(psycopg.Error):
            conn.execute(f"SELECT {call}")
    conn.execute("SELECT undistribute_table('customers'); DELETE FROM orders WHERE id > 20")
    conn.execute("INSERT INTO names VALUES (1, 'one'); INSERT INTO here VALUES (1)")
    assert_right(conn, "totals", "labeled")
    conn.execute("SELECT streamext.sync()")
    assert rows(conn, "TABLE own") == {(1, "one"): 1}


def test_dump_of_the_coordinator_gives_a_plain_table(citus, conn, cluster, schema):
    create(conn, "totals")
    copy = cluster.create_database("from_citus", extension=False)
    assert '"totals" was distributed' in load(copy, citus.database().run("pg_dump"))
    with copy.connect() as restored:
        assert rows(restored, f"TABLE {schema}.totals") == rows(conn, "TABLE totals")
        assert value(restored, "SELECT count(*) FROM streamext.streams") == 0
    cluster.drop_database("from_citus")


def test_examples_of_the_page_run(citus, conn, schema):
    examples = re.findall(r"```sql\n(.*?)```", PAGE.read_text(), re.DOTALL)
    printed = citus.database().psql("".join([f"SET search_path = {schema};", *examples]))
    assert printed.split() == ["3|22"]


def test_an_input_stream_stays_on_the_coordinator(conn):
    run(conn, """CREATE STREAM feed (k int) WITH (retention = '0'); CREATE STREAM kept (k int);
        CREATE STREAM counted AS SELECT count(*), latest(k ORDER BY k) FROM STREAMING feed""")
    refusal(conn, "CREATE STREAM spread (k int) DISTRIBUTED BY (k)", "0A000")
    conn.execute("SET citus.enable_unsafe_triggers = on")
    for call in "create_distributed_table('kept', 'k')", "create_reference_table('kept')":
        refusal(conn, f"SELECT {call}", "0A000")
    conn.execute("INSERT INTO feed VALUES (1), (2)")
    conn.execute("SELECT streamext.sync('counted')")
    assert conn.execute("TABLE counted").fetchall() == [(2, 2)]
