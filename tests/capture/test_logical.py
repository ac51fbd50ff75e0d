"""Capture by logical decoding: the slot's life, refusals, crashes, and switching under load."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from psycopg import errors

from harness import decoding_settings, throwaway_cluster, value
from support.waiting import server_setting, sync, wait_for, wait_until

TABLE = "CREATE TABLE t (v int); ALTER TABLE t REPLICA IDENTITY FULL"
TOTAL = """CREATE STREAM total AS (SELECT count(*), sum(v) FROM STREAMING t)
    WITH (capture = 'logical')"""
SLOT = "FROM pg_replication_slots WHERE database = current_database()"
DECODER = """FROM pg_stat_activity
    WHERE backend_type = 'streamext decoder' AND datname = current_database()"""
STATE = "SELECT state FROM streamext.streams WHERE stream = %s::regclass"
MEGABYTE = 1024 * 1024


@pytest.fixture
def server(installation, request):
    """A cluster of the test's own that allows logical capture."""
    name = request.node.originalname
    with throwaway_cluster(installation, name, decoding_settings(installation)) as private:
        yield private


def create_total(db):
    db.psql(f"{TABLE}; {TOTAL};")
    return db


def total(connection):
    sync(connection, "total")
    return connection.execute("TABLE total").fetchone()


def decoder_at(connection, wait_point):
    return wait_for(
        connection, f"SELECT min(pid) {DECODER} AND query = %s", f"waiting at {wait_point}"
    )


def take_slot(connection, action):
    """Apply a function to the slot, in the second after its decoder has been terminated."""
    def attempt():
        connection.execute(f"SELECT pg_terminate_backend(active_pid, 5000) {SLOT}")
        try:
            return connection.execute(f"SELECT {action} {SLOT}").fetchall()
        except errors.ObjectInUse:
            return None

    wait_until(attempt, "the slot is free")


def refusal(connection, statement):
    with pytest.raises(psycopg.Error) as raised:
        connection.execute(statement)
    return raised.value.sqlstate, raised.value.diag.message_hint


def test_refusals_give_the_statement_to_run(private_cluster):
    db = private_cluster.create_database("refusing")
    db.psql(TABLE)
    with db.connect() as connection:
        assert refusal(connection, TOTAL) == (
            "55000", "Run: ALTER SYSTEM SET wal_level = logical; and restart the server."
        )
    private_cluster.restart(settings={"wal_level": "logical", "max_replication_slots": 1})
    with db.connect() as connection:
        if "output_plugin_libraries" in decoding_settings(db.installation):
            db.psql(refusal(connection, TOTAL)[1].removeprefix("Run: "))
            wait_for(connection, "SELECT current_setting('output_plugin_libraries') ~ 'streamext'")
        connection.execute("SELECT pg_create_physical_replication_slot('other')")
        assert refusal(connection, TOTAL) == (
            "53400", "Run: ALTER SYSTEM SET max_replication_slots = 2; and restart the server."
        )
        connection.execute("SELECT pg_drop_replication_slot('other')")
        for statement in (
            f"SELECT 1; {TOTAL}",
            f"INSERT INTO t VALUES (1) RETURNING streamext.execute($${TOTAL}$$)",
        ):
            assert refusal(connection, statement)[0] == "25001"
        connection.execute(TOTAL)
        connection.execute(f"BEGIN; DROP STREAM total; {TOTAL}; COMMIT")
        connection.execute("DROP STREAM total")
        assert refusal(connection, f"SELECT 1; {TOTAL}")[0] == "25001"


def test_slot_comes_with_the_first_stream_and_goes_with_the_last(db, conn):
    conn.execute("CREATE TABLE t (v int)")
    assert "REPLICA IDENTITY FULL" in refusal(conn, TOTAL)[1]
    wait_for(conn, f"SELECT count(*) = 0 {SLOT}")

    conn.execute("ALTER TABLE t REPLICA IDENTITY FULL")
    endings = [
        "DROP STREAM total",
        "ALTER STREAM total SET (capture = 'trigger')",
        "BEGIN; DROP TABLE total; PREPARE TRANSACTION 'last'",
        "DROP EXTENSION streamext CASCADE",
    ]
    for count, ending in enumerate(endings, 1):
        conn.execute("DROP TABLE IF EXISTS total")
        conn.execute(TOTAL)
        conn.execute(TOTAL.replace("total", "second"))
        conn.execute("DROP STREAM second")
        conn.execute("INSERT INTO t VALUES (1)")
        assert total(conn) == (count, count)
        assert value(conn, f"SELECT count(*) {SLOT}") == 1
        conn.execute(ending)
        if "PREPARE" in ending:
            conn.execute("COMMIT PREPARED 'last'")
        wait_for(conn, f"SELECT NOT EXISTS (SELECT {SLOT}) AND NOT EXISTS (SELECT {DECODER})")


def test_extension_is_created_again_over_a_slot_that_is_behind(db, conn):
    create_total(db)
    with server_setting(conn, "streamext.wait_point", "before_decoding"):
        decoder_at(conn, "before_decoding")
        conn.execute("INSERT INTO t VALUES (1)")
        conn.execute("DROP EXTENSION streamext CASCADE; CREATE EXTENSION streamext")
        conn.execute(TOTAL)
        conn.execute("INSERT INTO t VALUES (2)")
    assert total(conn) == (2, 3)


def test_database_is_copied_renamed_and_dropped(server):
    original = create_total(server.create_database("original"))
    admin = server.database()
    original.psql("INSERT INTO t VALUES (1)")
    admin.psql("CREATE DATABASE copied TEMPLATE original")
    admin.psql("ALTER DATABASE original RENAME TO renamed")

    with server.database("copied").connect() as connection:
        assert value(connection, STATE, "total") == "broken"
        connection.execute("REFRESH STREAM total")
        connection.execute("INSERT INTO t VALUES (10)")
        assert total(connection) == (2, 11)
    with server.database("renamed").connect() as connection:
        connection.execute("INSERT INTO t VALUES (100)")
        assert total(connection) == (2, 101)

    admin.psql("DROP DATABASE renamed; DROP DATABASE copied")
    with admin.connect() as connection:
        assert value(connection, "SELECT count(*) FROM pg_replication_slots") == 0
        wait_for(connection, "SELECT every(datname = 'postgres') FROM pg_stat_activity")


def test_failed_apply_is_redone_once_and_in_its_own_database(cluster, db, conn):
    other = cluster.create_database(f"{db.name}_twin")
    for database in db, other:
        database.psql(f"""{TABLE};
            CREATE STREAM copied AS (SELECT v FROM STREAMING INSERT t) WITH (capture = 'logical');
        """)
    conn.execute("ALTER TABLE copied ADD CONSTRAINT small CHECK (v < 3)")
    conn.execute("INSERT INTO t VALUES (1), (2), (3)")
    other.psql("INSERT INTO t VALUES (10)")
    with pytest.raises(errors.CheckViolation):
        sync(conn, "copied")
    conn.execute("INSERT INTO t VALUES (4)")
    conn.execute("ALTER TABLE copied DROP CONSTRAINT small")

    rows = "SELECT streamext.sync(); SELECT v FROM copied ORDER BY v"
    assert db.psql(rows).split() == ["1", "2", "3", "4"]
    assert other.psql(rows).split() == ["10"]
    cluster.drop_database(other.name)


@pytest.mark.parametrize("wait_point", ["before_store", "before_commit", "no_confirm"])
def test_crash_loses_and_repeats_nothing(server, wait_point):
    """The points are before chunks are stored, before they are applied, and after both."""
    db = create_total(server.create_database("crashing"))
    db.psql("INSERT INTO t VALUES (1); SELECT streamext.sync()")
    with db.connect() as connection, server_setting(connection, "streamext.wait_point", wait_point):
        wait_for(connection, f"SELECT count(*) {DECODER}")
        before = value(connection, "SELECT pg_current_wal_insert_lsn()::text")
        connection.execute("INSERT INTO t SELECT 1 FROM generate_series(1, 5000)")
        if wait_point == "no_confirm":
            assert total(connection) == (5001, 5001)
            assert value(connection, f"SELECT confirmed_flush_lsn <= %s::pg_lsn {SLOT}", before)
        else:
            waiting = "SELECT count(*) FROM pg_stat_activity WHERE query = %s"
            wait_for(connection, waiting, f"waiting at {wait_point}")
        connection.execute("INSERT INTO t VALUES (1)")  # This also flushes the WAL before it.
        server.restart("immediate", {"streamext.wait_point": ""})
        with pytest.raises(psycopg.OperationalError):
            connection.execute("SELECT")
    with db.connect() as connection:
        assert total(connection) == (5002, 5002)


def test_transaction_larger_than_the_decoders_memory(db, conn):
    for setting in "logical_decoding_work_mem", "work_mem":
        conn.execute(f"ALTER DATABASE {db.name} SET {setting} = '64kB'")
    create_total(db)
    conn.execute("""
        BEGIN;
        INSERT INTO t SELECT random() * 1e9 FROM generate_series(1, 40000);
        SAVEPOINT a;
        DELETE FROM t;
        ROLLBACK TO a;
        UPDATE t SET v = v + 1;
        COMMIT
    """)
    assert total(conn) == conn.execute("SELECT count(*), sum(v) FROM t").fetchone()
    wait_for(conn, f"SELECT spill_txns > 0 FROM pg_stat_replication_slots JOIN (SELECT * {SLOT}) s"
             " USING (slot_name)")


def create_big(conn):
    """A stream that writes to t, and whose TOAST chunks come first for many rows at once."""
    conn.execute("""
        CREATE UNLOGGED TABLE numbers AS SELECT n FROM generate_series(1, 200000) n;
        CREATE TABLE switch (k int);
        CREATE STREAM big AS SELECT n, repeat('x', 60) AS padding, CASE WHEN n % 200 = 0 THEN
            (SELECT string_agg(md5(n || '.' || i), '') FROM generate_series(1, 200) i) END AS wide
        FROM STREAMING INSERT switch, numbers;
        CREATE FUNCTION tally() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN INSERT INTO t VALUES (1); RETURN NULL; END';
        CREATE TRIGGER tally AFTER INSERT ON big FOR EACH ROW WHEN (new.n % 100 = 0)
            EXECUTE FUNCTION tally()""")


def test_large_batch_is_not_queued_but_what_its_trigger_writes_is(db, conn):
    conn.execute(f"ALTER DATABASE {db.name} SET logical_decoding_work_mem = '64kB'")
    create_total(db)
    create_big(conn)
    conn.execute("INSERT INTO switch VALUES (1)")
    conn.execute("SELECT streamext.sync('big')")
    assert total(conn) == (2000, 2000)
    queued = f"SELECT spill_bytes FROM pg_stat_replication_slots JOIN (SELECT * {SLOT}) s"
    wait_for(conn, f"SELECT ({queued} USING (slot_name)) > 0")
    assert value(conn, f"{queued} USING (slot_name)") < 10 * MEGABYTE  # All of it is over 25.


def test_streams_toast_table_is_rewritten_before_its_batch_is_decoded(db, conn):
    create_total(db)
    create_big(conn)
    toast = value(conn, "SELECT reltoastrelid::regclass::text FROM pg_class WHERE relname = 'big'")
    with server_setting(conn, "streamext.wait_point", "before_decoding"):
        decoder_at(conn, "before_decoding")
        conn.execute("INSERT INTO switch VALUES (1)")
        sync(conn, "big")
        conn.execute(f"VACUUM FULL {toast}")
    assert total(conn) == (2000, 2000)


def test_ddl_amid_a_large_value_of_a_table_that_is_not_captured(db, conn):
    create_total(db)
    conn.execute("CREATE TABLE other (v text); ALTER TABLE other ALTER v SET STORAGE EXTERNAL")
    conn.execute("INSERT INTO other VALUES ('')")
    assert total(conn) == (0, None)
    decoder = value(conn, f"SELECT pid {DECODER}")
    with db.connect() as writer, ThreadPoolExecutor() as pool:
        write = pool.submit(writer.execute, """
            INSERT INTO other VALUES (repeat('x', 60000000)); INSERT INTO t VALUES (1)""")
        wait_for(conn, "SELECT pg_table_size('other') > %s", MEGABYTE)
        conn.execute("CREATE TABLE unrelated ()")
        write.result()
    assert total(conn) == (1, 1)
    assert value(conn, f"SELECT pid {DECODER}") == decoder


def test_every_kind_of_commit_arrives_unasked(db, conn):
    create_total(db)
    conn.execute("BEGIN; INSERT INTO t VALUES (100); PREPARE TRANSACTION 'undone'")
    conn.execute("BEGIN; INSERT INTO t VALUES (2); PREPARE TRANSACTION 'late'")
    conn.execute("INSERT INTO t VALUES (1)")
    wait_for(conn, "SELECT sum = 1 FROM total")
    conn.execute("ROLLBACK PREPARED 'undone'")
    conn.execute("COMMIT PREPARED 'late'")
    wait_for(conn, "SELECT sum = 3 FROM total")
    conn.execute("SET synchronous_commit = off")
    conn.execute("INSERT INTO t VALUES (4)")
    wait_for(conn, "SELECT sum = 7 FROM total")
    for count in range(4, 100):
        conn.execute("INSERT INTO t VALUES (0)")
        assert total(conn) == (count, 7)


def test_commit_that_waits_for_a_standby_arrives_once_it_is_visible(server):
    db = create_total(server.create_database("waiting"))
    with db.connect() as monitor, db.connect() as writer, ThreadPoolExecutor() as pool:
        with server_setting(monitor, "synchronous_standby_names", "absent"):
            def commit_waits():
                commit = pool.submit(writer.execute, "INSERT INTO t VALUES (1)")
                stuck = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
                wait_until(lambda: commit.done() or value(monitor, stuck), "it commits or waits")
                return not commit.done()

            wait_until(commit_waits, "the setting is in force")
            visible = value(monitor, "SELECT count(*) FROM t")
            assert total(monitor)[0] == visible
        wait_for(monitor, "SELECT count = %s FROM total", visible + 1)


def test_ddl_with_wal_pending(db, conn):
    conn.execute("CREATE TABLE t (gone text, v int, retyped int)")
    conn.execute("ALTER TABLE t REPLICA IDENTITY FULL")
    conn.execute(TOTAL)
    log = value(conn, "SELECT 'streamext_internal.log_' || log_id FROM streamext_internal.source")
    queries = {
        "doubled": "SELECT amount, twice, added FROM {} renamed",
        "total": "SELECT count(*), sum(amount) FROM {} renamed",
    }
    with server_setting(conn, "streamext.wait_point", "before_decoding"):
        decoder_at(conn, "before_decoding")
        db.psql(f"""
            INSERT INTO t VALUES ('a', 1, 1), ('b', 2, 2);
            TRUNCATE t;
            INSERT INTO t VALUES ('c', 3, 3), ('d', 4, 4);
            CREATE STREAM passing AS (SELECT retyped FROM STREAMING t) WITH (capture = 'logical');
            UPDATE t SET retyped = 0, v = v + 10;
            DROP STREAM passing;
            ALTER TABLE t DROP gone, ALTER retyped TYPE text;
            ALTER TABLE t ADD twice int GENERATED ALWAYS AS (v * 2) STORED;
            ALTER TABLE t ADD added text DEFAULT 'old rows lack this';
            ALTER TABLE t RENAME v TO amount;
            ALTER TABLE t RENAME TO renamed;
            CREATE STREAM doubled AS ({queries["doubled"].format("STREAMING")})
            WITH (capture = 'logical');
            DELETE FROM renamed WHERE amount = 13;
            VACUUM FULL renamed, {log}, streamext_internal.source, streamext_internal.decoder;
            UPDATE renamed SET amount = 20;
        """)
        assert conn.execute("TABLE total").fetchone() == (0, None)
    assert total(conn) == (1, 20)
    sync(conn)
    assert conn.execute("TABLE doubled").fetchall() == [(20, 40, "old rows lack this")]


def test_stopped_decoder_shows_as_lag_and_holds_up_only_its_streams(db, conn):
    create_total(db)
    conn.execute("CREATE TABLE u (v int); CREATE STREAM other AS SELECT v FROM STREAMING u")
    with server_setting(conn, "streamext.wait_point", "before_decoding"):
        decoder_at(conn, "before_decoding")
        conn.execute("INSERT INTO t SELECT generate_series(1, 20000); INSERT INTO u VALUES (1)")
        sync(conn, "other")
        with pytest.raises(errors.QueryCanceled):
            conn.execute("SELECT streamext.sync('total', '50 ms')")
        wait_for(conn, f"""SELECT lag > '1 s' AND retained_wal_bytes > {MEGABYTE}
            FROM streamext.stat_streams WHERE stream = 'total'::regclass""")
        wait_for(conn, "SELECT max(last_error) ~ 'decoder' FROM streamext.streams")
        assert value(conn, STATE, "total") in ("waiting", "failing")
        conn.execute("SET lock_timeout = '50ms'")
        assert refusal(conn, "SELECT streamext.verify('total')")[0] == "55P03"
        conn.execute("RESET lock_timeout")
    assert total(conn)[0] == 20000


def test_failing_decoder_is_reported_and_loses_nothing(db, conn):
    conn.execute(f"ALTER DATABASE {db.name} SET work_mem = '64kB'")
    conn.execute(f"ALTER DATABASE {db.name} SET temp_file_limit = '64kB'")
    create_total(db)
    conn.execute("INSERT INTO t SELECT random() * 1e9 FROM generate_series(1, 100000)")
    with pytest.raises(errors.ConfigurationLimitExceeded, match="decoding is failing"):
        sync(conn, "total")
    conn.execute(f"ALTER DATABASE {db.name} RESET ALL")
    conn.execute("""SELECT pg_terminate_backend(pid) FROM pg_stat_activity
        WHERE backend_type = 'streamext worker' AND datname = current_database()""")
    wait_for(conn, "SELECT count = 100000 FROM total")


def test_stream_is_dropped_while_the_decoder_has_chunks_for_its_log(db, conn):
    create_total(db)
    conn.execute("CREATE TABLE u (v int)")
    conn.execute("""CREATE STREAM other AS (SELECT v FROM STREAMING INSERT u)
        WITH (capture = 'logical')""")
    for count, ending in enumerate(["ROLLBACK", "COMMIT"], 1):
        with db.connect() as dropper:
            with server_setting(conn, "streamext.wait_point", "before_store"):
                conn.execute("INSERT INTO t VALUES (1); INSERT INTO u VALUES (1)")
                decoder_at(conn, "before_store")
                dropper.execute("BEGIN; DROP STREAM other")
            wait_for(conn, f"SELECT wait_event = 'relation' {DECODER}")
            dropper.execute(ending)
        assert total(conn) == (count, count)
        if ending == "ROLLBACK":
            wait_for(conn, "SELECT count(*) = 1 FROM other")


def test_subscribers_table_is_a_source(server):
    publisher = server.create_database("publisher", extension=False)
    publisher.psql(f"""{TABLE}; INSERT INTO t VALUES (1); CREATE PUBLICATION p FOR TABLE t;
        SELECT pg_create_logical_replication_slot('s', 'pgoutput');""")
    db = create_total(server.create_database("subscriber"))
    db.psql(f"""CREATE SUBSCRIPTION s
        CONNECTION 'host={db.socket_dir} port={db.port} user=postgres dbname=publisher'
        PUBLICATION p WITH (create_slot = false)""")
    with db.connect() as connection:
        wait_for(connection, "SELECT sum = 1 FROM total")
        publisher.psql("""BEGIN; INSERT INTO t VALUES (2); TRUNCATE t;
            INSERT INTO t VALUES (4), (8); UPDATE t SET v = 16 WHERE v = 8; COMMIT""")
        wait_for(connection, "SELECT sum = 20 AND count = 2 FROM total")


def test_slot_follows_other_tables_and_databases_and_then_idles(server):
    server.restart(settings={"autovacuum": "off"})
    db = create_total(server.create_database("quiet"))
    with db.connect() as connection:
        for writer in db, server.database():
            writer.psql("""CREATE TABLE busy AS SELECT generate_series(1, 10000);
                SELECT pg_switch_wal(); INSERT INTO busy VALUES (1); SELECT pg_switch_wal();""")
            end = value(connection, "SELECT pg_current_wal_lsn()::text")
            wait_for(connection, f"SELECT restart_lsn >= %s::pg_lsn {SLOT}", end)
        assert value(connection, "SELECT retained_wal_bytes FROM streamext.stat_streams") < MEGABYTE

        # Only the server's own record of the running transactions may follow.
        newest = "SELECT pg_snapshot_xmax(pg_current_snapshot())::text"
        first_seen = {}

        def still_for_three_seconds():
            now = value(connection, "SELECT extract(epoch FROM now())")
            return now - first_seen.setdefault(value(connection, newest), now) > 3

        wait_until(still_for_three_seconds, "no transaction writes")


@pytest.mark.parametrize("loss", ["dropped", "advanced", "replaced"])
def test_lost_slot_breaks_its_streams(db, conn, loss):
    create_total(db)
    conn.execute("""
        CREATE STREAM events AS (SELECT v FROM STREAMING INSERT t) WITH (capture = 'logical');
        INSERT INTO t VALUES (1);
    """)
    sync(conn)
    conn.execute("ALTER STREAM events PAUSE")
    with server_setting(conn, "streamext.wait_point", "before_decoding"):
        decoder_at(conn, "before_decoding")
        conn.execute("INSERT INTO t VALUES (2)")
        take_slot(conn, {
            "dropped": "pg_drop_replication_slot(slot_name)",
            "advanced": "pg_replication_slot_advance(slot_name, pg_current_wal_lsn())",
            "replaced": "pg_drop_replication_slot(slot_name),"
                        " pg_create_logical_replication_slot(slot_name, plugin)",
        }[loss])
    wait_for(conn, "SELECT every(state = 'broken' AND last_error ~ 'slot') FROM streamext.streams")
    wait_for(conn, "SELECT count(broken) FROM streamext_internal.stream")
    assert refusal(conn, "SELECT streamext.sync('total')")[1] == "Run: REFRESH STREAM total;"
    assert "RESUME FORCE" in refusal(conn, "ALTER STREAM events RESUME")[1]

    conn.execute("REFRESH STREAM total")
    conn.execute("INSERT INTO t VALUES (4)")
    assert total(conn) == (3, 7)
    assert value(conn, STATE, "events") == "broken"
    conn.execute("ALTER STREAM events RESUME FORCE")
    conn.execute("INSERT INTO t VALUES (8)")
    sync(conn)
    assert value(conn, "SELECT sum(v) FROM events") == 9


def test_invalidated_slot_breaks_its_streams_and_is_dropped(server):
    server.restart(settings={"max_slot_wal_keep_size": "1MB"})
    db = create_total(server.create_database("overrun"))
    with db.connect() as connection:
        with server_setting(connection, "streamext.wait_point", "before_decoding"):
            decoder_at(connection, "before_decoding")
            db.psql("INSERT INTO t VALUES (1); SELECT pg_switch_wal();" * 3 + "CHECKPOINT")
        wait_for(connection, f"SELECT count(*) = 0 {SLOT}")
        assert value(connection, STATE, "total") == "broken"
        connection.execute("ALTER STREAM total SET (capture = 'trigger')")
        assert value(connection, STATE, "total") == "broken"
        connection.execute("REFRESH STREAM total")
        connection.execute("INSERT INTO t VALUES (1)")
        assert total(connection) == (4, 4)


def test_mars3_table_is_captured_by_the_trigger_beside_the_decoder(db, conn):
    create_total(db)
    conn.execute("CREATE TABLE m (v int, body text) USING mars3")
    conn.execute("ALTER TABLE m REPLICA IDENTITY FULL")
    query = "SELECT count(*), sum(v), sum(length(body)) AS length FROM {} m"
    create = f"CREATE STREAM of_m AS ({query.format('STREAMING')})"
    assert refusal(conn, f"{create} WITH (capture = 'logical')") == (
        "0A000", "Give the streams that read it capture = 'trigger'."
    )
    assert refusal(conn, "ALTER TABLE t SET ACCESS METHOD mars3")[0] == "55000"
    conn.execute("SET streamext.default_capture = 'logical'")
    conn.execute(create)
    assert refusal(conn, "ALTER STREAM of_m SET (capture = 'logical')")[0] == "0A000"

    # Its groups are in its TOAST table, with no row in the WAL to follow them.
    for count in range(1, 4):
        conn.execute("""
            INSERT INTO m SELECT i, md5(i::text) FROM generate_series(1, 20000) i;
            INSERT INTO t VALUES (1);
            INSERT INTO m SELECT 0, string_agg(md5(i::text), '') FROM generate_series(1, 300) i;
            DELETE FROM m WHERE v % 100 = 1;
            UPDATE t SET v = 2;
        """)
        conn.execute("VACUUM m")
        assert total(conn) == (count, 2 * count)
    sync(conn)
    assert conn.execute("TABLE of_m").fetchall() == conn.execute(query.format("")).fetchall()


def test_clients_cannot_read_the_slot(db, conn):
    create_total(db)
    conn.execute("INSERT INTO t VALUES (1)")
    with pytest.raises(errors.FeatureNotSupported):
        take_slot(conn, "pg_logical_slot_get_binary_changes(slot_name, NULL, NULL)")
    assert total(conn) == (1, 1)


def test_changes_made_without_the_preload_wait_for_it(server):
    db = create_total(server.create_database("unloaded"))
    server.restart(settings={"shared_preload_libraries": ""})
    db.psql("BEGIN; INSERT INTO t VALUES (1); TRUNCATE t; INSERT INTO t VALUES (2); COMMIT")
    server.restart(settings={"shared_preload_libraries": "streamext"})
    with db.connect() as connection:
        assert total(connection) == (1, 2)

    # With the event trigger off nothing can refuse this, but it is noticed.
    server.restart(settings={"shared_preload_libraries": ""})
    db.psql("""ALTER EVENT TRIGGER streamext_ddl_start DISABLE;
        ALTER TABLE t REPLICA IDENTITY NOTHING; DELETE FROM t;
        ALTER TABLE t REPLICA IDENTITY FULL;""")
    server.restart(settings={"shared_preload_libraries": "streamext"})
    with db.connect() as connection:
        wait_for(connection, f"SELECT ({STATE}) = 'broken'", "total")


def test_chunks_are_stamped_in_commit_order(db, conn):
    create_total(db)
    conn.execute("ALTER STREAM total PAUSE")
    with db.connect() as early:
        early.execute("BEGIN; INSERT INTO t SELECT generate_series(1, 30000)")
        xids = [value(conn, "INSERT INTO t VALUES (1) RETURNING pg_current_xact_id()::text")]
        xids.append(value(early, "SELECT pg_current_xact_id()::text"))
        before = value(conn, "SELECT now()")
        early.execute("COMMIT")
        after = value(conn, "SELECT now()")
    log = value(conn, "SELECT 'streamext_internal.log_' || log_id FROM streamext_internal.source")
    wait_for(conn, f"SELECT count(DISTINCT xid::text) = 2 FROM {log}")
    chunks = conn.execute(  # The high bits of a logged ID are its era.
        f"SELECT (xid::text::bigint % (1::bigint << 52))::text, stamp FROM {log}"
        " ORDER BY stamp, number"
    ).fetchall()
    assert len(chunks) > 2
    assert [xid for xid, _ in chunks] == [xids[0]] + [xids[1]] * (len(chunks) - 1)
    assert before <= chunks[-1][1] <= after


def test_switching_and_creating_under_load(db, conn):
    queries = {
        "joined": "SELECT a.id, a.v + b.v AS v FROM STREAMING a JOIN STREAMING b USING (id)",
        "summed": "SELECT count(*), sum(v) FROM STREAMING a",
        "chained": "SELECT sum(j.v * b.v) FROM STREAMING joined j JOIN STREAMING b USING (id)",
    }
    for table in "ab":
        conn.execute(f"CREATE TABLE {table} (id int PRIMARY KEY, v int)")
        conn.execute(f"ALTER TABLE {table} REPLICA IDENTITY FULL")
    conn.execute("CREATE TABLE ledger (n int)")
    for name, query in queries.items():
        conn.execute(f"CREATE STREAM {name} AS ({query}) WITH (capture = 'logical')")
    conn.execute("CREATE STREAM events AS SELECT count(*) FROM STREAMING INSERT ledger")
    done = threading.Event()

    def write(seed):
        choices = random.Random(seed)
        with db.connect() as connection:
            connection.execute(f"SET synchronous_commit = {choices.choice(['on', 'off'])}")
            while not done.is_set():
                table, row = choices.choice("ab"), choices.randrange(20)
                connection.execute(choices.choice([
                    f"INSERT INTO {table} VALUES ({row}, 1) ON CONFLICT (id) DO UPDATE"
                    f" SET v = {table}.v + 1",
                    f"DELETE FROM {table} WHERE id = {row} AND v % 3 = 0",
                    "INSERT INTO ledger VALUES (1)",
                ]))

    choices = random.Random(1)
    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(write, seed) for seed in range(3)]
        try:
            for round_ in range(40):
                name = choices.choice([*queries, "events"])
                kind = choices.choice(["trigger", "logical", "logical"])
                conn.execute(f"ALTER STREAM {name} SET (capture = '{kind}')")
                if round_ % 4 == 0:
                    how = choices.choice(["", "CONCURRENTLY"])
                    conn.execute("DROP STREAM summed")
                    conn.execute(f"CREATE STREAM {how} summed AS ({queries['summed']})"
                                 f" WITH (capture = '{kind}')")
                for name in queries:
                    assert value(conn, "SELECT streamext.verify(%s)", name) == 0
                sync(conn)
        finally:
            done.set()
        for writer in writers:
            writer.result()
    sync(conn)
    for name, query in {**queries, "events": "SELECT count(*) FROM ledger"}.items():
        due = conn.execute(query.replace("STREAMING ", "")).fetchall()
        assert sorted(conn.execute(f"TABLE {name}")) == sorted(due), name


def test_concurrent_build_does_not_miss_a_table_that_an_open_writer_has_used(db, conn):
    create_total(db)
    conn.execute("CREATE TABLE u (v int)")
    with db.connect() as writer, db.connect() as builder, ThreadPoolExecutor() as pool:
        writer.execute("BEGIN; INSERT INTO u VALUES (1)")
        build = pool.submit(builder.execute, """
            CREATE STREAM CONCURRENTLY late AS (SELECT sum(v) FROM STREAMING INSERT u)
            WITH (capture = 'logical')""")
        wait_for(conn, "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'virtualxid'")
        conn.execute("INSERT INTO u VALUES (2)")
        writer.execute("COMMIT")
        build.result()
    for v in 4, 8:
        conn.execute("INSERT INTO u VALUES (%s)", [v])
        sync(conn)
    assert value(conn, "TABLE late") == 15


def test_subscribed_query_leaves_a_decoded_table_without_row_triggers(db, conn):
    create_total(db)
    with db.connect() as subscriber:
        subscriber.pgconn.send_query(b"SUBSCRIBE (SELECT v + 1 FROM t)")
        assert subscriber.pgconn.get_result().status == psycopg.pq.ExecStatus.COPY_OUT
        conn.execute("INSERT INTO t VALUES (6)")
        assert bytes(subscriber.pgconn.get_copy_data(0)[1]).split()[1:] == [b"1", b"7"]
        triggers = "SELECT count(*) FROM pg_trigger WHERE tgrelid = 't'::regclass"
        assert value(conn, f"{triggers} AND tgtype & 1 = 1") == 0
        subscriber.close()
    assert total(conn) == (1, 6)


def test_truncate_inside_a_statement_that_writes_a_sibling_is_refused(server):
    with server.create_database("nested").connect() as connection:
        connection.execute("""
            CREATE TABLE t (k int, v int) PARTITION BY LIST (k);
            CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1);
            CREATE TABLE t2 PARTITION OF t FOR VALUES IN (2);
            ALTER TABLE t1 REPLICA IDENTITY FULL;
            ALTER TABLE t2 REPLICA IDENTITY FULL;
            CREATE FUNCTION f(i int) RETURNS int LANGUAGE plpgsql
                AS 'BEGIN TRUNCATE t2; RETURN i; END'""")
        connection.execute(TOTAL)
        with pytest.raises(errors.ObjectInUse):
            connection.execute("TRUNCATE t1; INSERT INTO t1 SELECT 1, f(generate_series(1, 3))")
        connection.execute("INSERT INTO t1 VALUES (1, 5); SELECT f(1)")
        assert total(connection) == (1, 5)


def test_no_row_is_lost_to_ddl_inside_the_statement_that_writes_it(db, conn):
    conn.execute("""
        CREATE TABLE t (k int, v int) PARTITION BY LIST (k);
        CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1);
        CREATE TABLE t2 PARTITION OF t FOR VALUES IN (2);
        CREATE TABLE t3 (LIKE t);
        ALTER TABLE t1 REPLICA IDENTITY FULL;
        ALTER TABLE t2 REPLICA IDENTITY FULL;
        CREATE FUNCTION run(statement text) RETURNS int LANGUAGE plpgsql
            AS 'BEGIN PERFORM streamext.execute(statement); RETURN 1; END';
        CREATE FUNCTION run_plain(statement text) RETURNS int LANGUAGE plpgsql
            AS 'BEGIN EXECUTE statement; RETURN 1; END'""")
    conn.execute(TOTAL)
    for table, call in (
        ("t", "run_plain('TRUNCATE t1')"),
        ("t1", "run_plain('ALTER TABLE t ATTACH PARTITION t3 FOR VALUES IN (3)')"),
        ("t1", "run_plain('CREATE TABLE t4 PARTITION OF t FOR VALUES IN (4)')"),
        ("t1", "run_plain('ALTER TABLE t DETACH PARTITION t2')"),
        ("t1", "run_plain('DROP TABLE t2')"),
        ("t", "run($$CREATE STREAM part AS (SELECT v FROM STREAMING t1)"
              " WITH (capture = 'logical')$$)"),
    ):
        for lock in ("ROW EXCLUSIVE", "ACCESS EXCLUSIVE"):
            write = f"LOCK ONLY {table} IN {lock} MODE; INSERT INTO {table} SELECT 1, {call}"
            assert refusal(conn, write) == ("55006", "Run this as a statement of its own."), write

    conn.execute("""
        INSERT INTO t VALUES (1, 1), (2, 2); TRUNCATE t;
        INSERT INTO t VALUES (1, 10), (2, 20); SELECT run_plain('DROP TABLE t2')""")
    assert total(conn) == (1, 10)


def test_switching_needs_the_trigger_privilege(server):
    with server.create_database("revoked").connect() as connection:
        connection.execute(f"""{TABLE}; CREATE ROLE author; GRANT CREATE ON SCHEMA public TO author;
            GRANT SELECT, TRIGGER ON t TO author; SET ROLE author""")
        connection.execute(TOTAL)
        connection.execute("RESET ROLE; REVOKE TRIGGER ON t FROM author; SET ROLE author")
        assert refusal(connection, "ALTER STREAM total SET (capture = 'trigger')")[0] == "42501"


def test_change_too_large_for_the_log_breaks_only_its_streams(server):
    with create_total(server.create_database("large")).connect() as connection:
        connection.execute("""
            CREATE TABLE big (k int, x text); ALTER TABLE big REPLICA IDENTITY FULL;
            INSERT INTO big VALUES (1, repeat(repeat('x', 1000), 540000))""")
        connection.execute("""
            CREATE STREAM sizes AS (SELECT octet_length(x) FROM STREAMING UPDATE big)
            WITH (capture = 'logical')""")
        connection.execute("UPDATE big SET k = 2; INSERT INTO t VALUES (1)")
        assert total(connection) == (1, 1)
        wait_until(lambda: value(connection, STATE, "sizes") == "broken", "the stream is broken")
