"""The background workers: sharing them, idling, trimming logs, and surviving what the server does.

Most tests poll for a result, since streamext.sync() would wake a worker that had missed a change.
"""

import time

import psycopg
import pytest

from harness import value
from support.waiting import sync, wait_for, wait_until, worker_at

TOTAL = """
CREATE TABLE t (v int);
CREATE STREAM total AS SELECT count(*), sum(v) FROM STREAMING t;
"""
WORKERS = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'streamext worker'"


def database_with_stream(cluster, name):
    db = cluster.create_database(name)
    db.psql(TOTAL)
    return db


def wait_for_sum(db, expected):
    with db.connect() as connection:
        wait_for(connection, "SELECT sum = %s FROM total", expected)


def logged_chunks(connection):
    logs = connection.execute(
        "SELECT oid::regclass::text FROM pg_class WHERE relkind = 'r' AND relname ~ '^log_'"
        " AND relnamespace = 'streamext_internal'::regnamespace"
    ).fetchall()
    assert logs
    return sum(value(connection, f"SELECT count(*) FROM {log}") for (log,) in logs)


def test_few_workers_serve_more_databases(private_cluster):
    private_cluster.restart(settings={"streamext.max_workers": 2})
    databases = [database_with_stream(private_cluster, f"shop_{n}") for n in range(5)]
    with private_cluster.database().connect() as monitor:
        for round_ in range(1, 4):
            for n, db in enumerate(databases):
                db.psql(f"INSERT INTO t VALUES ({n})")
            for n, db in enumerate(databases):
                wait_for_sum(db, n * round_)
                assert value(monitor, WORKERS) <= 2


def test_workers_trim_and_settle_when_databases_take_turns(private_cluster):
    private_cluster.restart(settings={"streamext.max_workers": 1})
    databases = [database_with_stream(private_cluster, f"shop_{n}") for n in range(3)]
    for db in databases:
        db.psql("INSERT INTO t VALUES (1)")
    for db in databases:
        wait_for_sum(db, 1)
        with db.connect() as connection:
            wait_until(lambda: logged_chunks(connection) == 0, "the log is trimmed")
    with private_cluster.database().connect() as monitor:
        wait_for(monitor, WORKERS + " AND backend_start < clock_timestamp() - interval '1 s'")


def test_busy_database_shares_the_only_worker(private_cluster):
    private_cluster.restart(settings={"streamext.max_workers": 1})
    busy, quiet = (database_with_stream(private_cluster, name) for name in ("busy", "quiet"))
    with busy.connect() as writer, quiet.connect() as reader:
        writer.execute("INSERT INTO t VALUES (1)")
        sync(writer)
        reader.execute("INSERT INTO t VALUES (1)")

        def served_under_load():
            writer.execute("INSERT INTO t SELECT generate_series(1, 1000)")
            return value(reader, "SELECT count FROM total") == 1

        wait_until(served_under_load, "the quiet database is served")


def test_slow_stream_does_not_starve_another(db, conn):
    conn.execute(TOTAL)
    conn.execute("""
        CREATE FUNCTION crawl(v int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS $$
        BEGIN
            PERFORM pg_advisory_xact_lock(2);
            WHILE NOT pg_try_advisory_xact_lock(1) LOOP
                PERFORM pg_sleep(0.01);
            END LOOP;
            RETURN v;
        END $$;
        CREATE TABLE other (v int);
        CREATE STREAM slow AS SELECT crawl(v) FROM STREAMING other;
    """)
    conn.execute("SELECT pg_advisory_lock(1)")
    conn.execute("INSERT INTO other VALUES (7)")
    wait_for(conn, "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND objid = 2")
    conn.execute("INSERT INTO t VALUES (1)")
    wait_for_sum(db, 1)
    assert value(conn, "SELECT count(*) FROM slow") == 0
    conn.execute("SELECT pg_advisory_unlock(1)")
    wait_for(conn, "SELECT count(*) FROM slow")


def test_batch_interval_spaces_batches(conn):
    conn.execute(TOTAL)
    conn.execute("ALTER STREAM total SET (batch_interval = '300ms')")
    batches = "SELECT batches FROM streamext.stat_streams"
    before, started = value(conn, batches), time.monotonic()

    def three_batches():
        conn.execute("INSERT INTO t VALUES (1)")
        return value(conn, batches) >= before + 3

    wait_until(three_batches, "three batches have run")
    assert time.monotonic() - started >= 0.6


def test_resume_is_never_missed(conn):
    conn.execute(TOTAL)
    for round_ in range(1, 301):
        conn.execute("ALTER STREAM total PAUSE")
        conn.execute("INSERT INTO t VALUES (1)")
        conn.execute("ALTER STREAM total RESUME")
        conn.execute("SELECT streamext.sync('total', '10 s')")
        assert value(conn, "SELECT count FROM total") == round_


def test_commit_of_prepared_transaction_wakes_a_worker(db, conn):
    conn.execute(TOTAL)
    db.psql("BEGIN; INSERT INTO t VALUES (1); PREPARE TRANSACTION 'late'")
    sync(conn)
    conn.execute("COMMIT PREPARED 'late'")
    wait_for_sum(db, 1)


def test_idle_server_runs_no_transaction_and_writes_no_wal(private_cluster):
    # These silence the server's own background writes.
    quiet = {"autovacuum": "off", "wal_level": "minimal", "max_wal_senders": 0}
    private_cluster.restart(settings=quiet)
    db = database_with_stream(private_cluster, "idle")
    db.psql("""
        CREATE STREAM paused AS SELECT v FROM STREAMING t;
        ALTER STREAM paused PAUSE;
        INSERT INTO t VALUES (1);
    """)
    wait_for_sum(db, 1)
    activity = """
        SELECT pg_current_wal_insert_lsn(), pg_snapshot_xmax(pg_current_snapshot())::text,
            (SELECT xact_commit + xact_rollback FROM pg_stat_database WHERE datname = 'idle'),
            ARRAY(SELECT (pid, state, state_change)::text FROM pg_stat_activity
                  WHERE backend_type LIKE 'streamext%' ORDER BY pid)
    """
    with private_cluster.database().connect() as monitor:
        first_seen = {}

        def still_for_three_seconds():
            now = time.monotonic()
            return now - first_seen.setdefault(str(monitor.execute(activity).fetchone()), now) > 3

        wait_until(still_for_three_seconds, "the server is idle")
    db.psql("INSERT INTO t VALUES (2)")
    wait_for_sum(db, 3)


def test_log_is_trimmed_once_every_stream_has_passed(conn):
    conn.execute(TOTAL)
    conn.execute("CREATE STREAM behind AS SELECT v FROM STREAMING t; ALTER STREAM behind PAUSE")
    for v in range(50):
        conn.execute("INSERT INTO t VALUES (%s)", [v])
    sync(conn)
    assert logged_chunks(conn) == 50
    conn.execute("ALTER STREAM behind RESUME")
    wait_until(lambda: logged_chunks(conn) == 0, "the log is empty")
    assert value(conn, "SELECT count(*) FROM behind") == 50


def test_log_is_trimmed_when_its_slowest_stream_is_dropped(conn):
    conn.execute(TOTAL)
    conn.execute("CREATE STREAM behind AS SELECT v FROM STREAMING t; ALTER STREAM behind PAUSE")
    conn.execute("INSERT INTO t VALUES (1)")
    sync(conn)
    conn.execute("DROP STREAM behind")
    wait_until(lambda: logged_chunks(conn) == 0, "the log is empty")


def test_update_of_unread_column_logs_nothing(conn):
    conn.execute("CREATE TABLE t (v int, unread int); INSERT INTO t VALUES (1, 1)")
    conn.execute("CREATE STREAM s AS SELECT v FROM STREAMING t; ALTER STREAM s PAUSE")
    conn.execute("UPDATE t SET unread = 2, v = v")
    assert logged_chunks(conn) == 0
    conn.execute("UPDATE t SET v = 2")
    assert logged_chunks(conn) == 1


def test_batch_lost_in_a_crash_is_redone_once(private_cluster):
    db = database_with_stream(private_cluster, "crashing")
    db.psql("INSERT INTO t VALUES (1); SELECT streamext.sync()")
    private_cluster.restart(settings={"streamext.wait_point": "before_commit"})
    with db.connect() as connection:
        connection.execute("INSERT INTO t VALUES (2)")
        worker_at(connection, "before_commit")
        connection.execute("INSERT INTO t VALUES (4)")
    private_cluster.restart("immediate", {"streamext.wait_point": ""})
    wait_for_sum(db, 7)
    assert db.psql("SELECT streamext.sync(); TABLE total").split() == ["3|7"]


def test_extension_is_dropped_and_created_again(db, conn):
    conn.execute(TOTAL)
    conn.execute("INSERT INTO t VALUES (1)")
    conn.execute("DROP EXTENSION streamext CASCADE")
    conn.execute("INSERT INTO t VALUES (2)")
    assert value(conn, "SELECT count(*) FROM pg_trigger WHERE tgrelid = 't'::regclass") == 0
    conn.execute("DROP TABLE IF EXISTS total, t; CREATE EXTENSION streamext")
    conn.execute(TOTAL)
    conn.execute("INSERT INTO t VALUES (4)")
    wait_for_sum(db, 4)


def test_changes_made_without_the_preload_wait_for_it(private_cluster):
    db = database_with_stream(private_cluster, "unloaded")
    db.psql("INSERT INTO t VALUES (1), (2); SELECT streamext.sync()")

    private_cluster.restart(settings={"shared_preload_libraries": ""})
    db.psql("TRUNCATE t")
    db.psql("INSERT INTO t VALUES (4), (8); UPDATE t SET v = 16 WHERE v = 8")
    with db.connect() as connection:
        assert value(connection, "SELECT sum FROM total") == 3
        with pytest.raises(psycopg.Error, match="shared_preload_libraries"):
            sync(connection)
        with pytest.raises(psycopg.Error, match="stream"):
            connection.execute("DELETE FROM total")

    private_cluster.restart(settings={"shared_preload_libraries": "streamext"})
    wait_for_sum(db, 20)


def test_create_extension_needs_the_preload(private_cluster):
    private_cluster.restart(settings={"shared_preload_libraries": ""})
    with private_cluster.database().connect() as connection:
        with pytest.raises(psycopg.Error) as refusal:
            connection.execute("CREATE EXTENSION streamext")
        assert "shared_preload_libraries = 'streamext'" in refusal.value.diag.message_hint
        assert value(connection, "SELECT to_regnamespace('streamext')") is None


def test_trigger_disabled_while_nothing_watches_breaks_the_stream(private_cluster):
    db = private_cluster.create_database("unloaded")
    db.psql(TOTAL)
    private_cluster.restart(settings={"shared_preload_libraries": ""})
    db.psql("""ALTER EVENT TRIGGER streamext_ddl_start DISABLE;
        INSERT INTO t VALUES (1); ALTER TABLE t DISABLE TRIGGER ALL;""")
    private_cluster.restart(settings={"shared_preload_libraries": "streamext"})
    with db.connect() as connection:
        wait_for(connection, "SELECT state = 'broken' FROM streamext.streams")


def test_next_worker_takes_over_what_is_left_to_do(private_cluster):
    """It skips the groups that are settled, but not one that is failing or has work coming due."""
    private_cluster.restart(settings={"streamext.max_workers": 1})
    db, other = (database_with_stream(private_cluster, name) for name in ("first", "other"))
    db.psql("""
        CREATE TABLE u (v int, at timestamptz);
        CREATE TABLE idle (v int);
        CREATE STREAM settled AS SELECT v FROM STREAMING idle;
        CREATE STREAM recent AS (SELECT at FROM STREAMING u)
            WITH (retention = '1 s', time_column = at);
        CREATE STREAM checked AS SELECT v FROM STREAMING u;
        ALTER TABLE checked ADD CONSTRAINT small CHECK (v < 1);
        INSERT INTO u VALUES (1, now());
    """)
    with db.connect() as connection:
        wait_for(connection, "SELECT count(*) FROM streamext.streams WHERE state = 'failing'")
        other.psql("INSERT INTO t VALUES (1); SELECT streamext.sync()")
        connection.execute("ALTER TABLE checked DROP CONSTRAINT small")
        wait_for(connection, "SELECT EXISTS (TABLE checked) AND NOT EXISTS (TABLE recent)")

        # A batch of the settled stream would fail, now that its trigger is off.
        other.psql("SELECT streamext.sync()")
        connection.execute("UPDATE pg_trigger SET tgenabled = 'D' WHERE tgrelid = 'idle'::regclass")
        connection.execute("INSERT INTO t VALUES (5)")
        sync(connection, "total")
        other.psql("SELECT streamext.sync()")
        assert value(connection, "SELECT every(state = 'running') FROM streamext.streams")
        with pytest.raises(psycopg.Error, match="not being captured|broken"):
            sync(connection, "settled")
