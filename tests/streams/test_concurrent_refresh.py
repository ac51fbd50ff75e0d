"""REFRESH STREAM beside writers, and the procedure through which schedulers run it."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
from psycopg import errors

from harness import throwaway_cluster, value
from support.both_captures import CAPTURES
from support.contents import rows, states
from support.waiting import blocked, sync, wait_for

SCHEMA = """
CREATE TABLE t (id serial PRIMARY KEY, k int, v int);
ALTER TABLE t REPLICA IDENTITY FULL;
CREATE TABLE rates (rate int);
INSERT INTO rates VALUES (1);
INSERT INTO t (k, v) VALUES (1, 10), (2, 20);
"""
CONVERTED = "SELECT k, sum(v / (SELECT rate FROM rates)) FROM STREAMING t GROUP BY k"
EXTREMES = "SELECT k, count(*), max(v) FROM STREAMING t GROUP BY k"
CALL = "CALL streamext.run('REFRESH STREAM CONCURRENTLY s')"

# Holds whoever changes stream s, for as long as another session has advisory lock 1.
HOLD = """
CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(1);
    RETURN NULL;
END $$;
CREATE TRIGGER hold AFTER UPDATE ON s EXECUTE FUNCTION hold();
"""


def assert_follows(conn, query):
    sync(conn, "s")
    assert rows(conn, "TABLE s") == rows(conn, query.replace("STREAMING", ""))


@pytest.mark.parametrize("kind", CAPTURES)
@pytest.mark.parametrize("statement", ["CONCURRENTLY s", "CONCURRENTLY s WHERE k < 3"])
def test_blocks_no_writer(db, conn, kind, statement):
    conn.execute(SCHEMA)
    conn.execute(f"CREATE STREAM s AS ({CONVERTED}) WITH (capture = '{kind}')")
    conn.execute(f"{HOLD}; UPDATE rates SET rate = 2; SELECT pg_advisory_lock(1)")
    with db.connect(autocommit=False) as earlier:
        earlier.execute("INSERT INTO t (k, v) VALUES (1, 100)")
        with blocked(db, conn, f"REFRESH STREAM {statement}") as (_, refresh):
            conn.execute("UPDATE t SET v = 40 WHERE k = 2")
            assert rows(conn, "TABLE s") == [(1, 10), (2, 20)]
            conn.execute("SELECT pg_advisory_unlock(1)")
            refresh.result()
    assert_follows(conn, CONVERTED)


def test_counts_each_write_once(db, conn):
    conn.execute(f"{SCHEMA}; CREATE STREAM s AS {EXTREMES}")
    conn.execute("CREATE STREAM below AS SELECT sum(count) FROM STREAMING s")
    done = Event()

    def write():
        with db.connect() as writer:
            while not done.wait(0.002):
                writer.execute("""
                    INSERT INTO t (k, v) SELECT i % 3, random() * 99 FROM generate_series(1, 3) i;
                    DELETE FROM t WHERE id = (SELECT min(id) FROM t)""")

    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write)
        try:
            for i in range(4):
                conn.execute("REFRESH STREAM CONCURRENTLY s")
                assert value(conn, "SELECT streamext.verify('s')") == 0
                conn.execute(f"REFRESH STREAM s WHERE k = {i % 3}")
                assert value(conn, "SELECT streamext.verify('s')") == 0
        finally:
            done.set()
        writing.result()
    assert_follows(conn, EXTREMES)
    assert value(conn, "TABLE below") == value(conn, "SELECT count(*) FROM t")


def test_failure_leaves_the_stream_as_it_was(db, conn):
    conn.execute(f"{SCHEMA}; CREATE STREAM s AS {CONVERTED} WITH NO DATA")
    conn.execute("INSERT INTO t (k, v) VALUES (1, 5)")
    sync(conn)
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="CONCURRENTLY s FORCE"):
        conn.execute("REFRESH STREAM CONCURRENTLY s")
    conn.execute("UPDATE rates SET rate = 0")
    with pytest.raises(errors.DivisionByZero):
        conn.execute("REFRESH STREAM CONCURRENTLY s FORCE")

    conn.execute(f"{HOLD}; UPDATE rates SET rate = 1; SELECT pg_advisory_lock(1)")
    with blocked(db, conn, "REFRESH STREAM CONCURRENTLY s FORCE") as (pid, refresh):
        conn.execute("SELECT pg_cancel_backend(%s)", [pid])
        assert isinstance(refresh.exception(), errors.QueryCanceled)
    conn.execute("SELECT pg_advisory_unlock(1); DELETE FROM t WHERE v = 10")
    conn.execute("INSERT INTO t (k, v) VALUES (1, 1)")
    sync(conn, "s")
    assert rows(conn, "TABLE s") == [(1, 6)]

    conn.execute("REFRESH STREAM CONCURRENTLY s FORCE")
    assert_follows(conn, CONVERTED)


def test_mends_a_broken_stream_once_earlier_writers_have_ended(db, conn):
    conn.execute(f"{SCHEMA}; CREATE STREAM s AS {EXTREMES}; SET lock_timeout = '20 s'")
    conn.execute("""
        UPDATE pg_trigger SET tgenabled = 'D' WHERE tgrelid = 't'::regclass;
        GRANT SELECT ON t TO PUBLIC  -- makes sessions read the triggers again""")
    with db.connect(autocommit=False) as earlier:
        earlier.execute("INSERT INTO t (k, v) VALUES (3, 30)")
        with blocked(db, conn, "REFRESH STREAM CONCURRENTLY s") as (pid, refresh):
            conn.execute("SELECT pg_cancel_backend(%s)", [pid])
            assert isinstance(refresh.exception(), errors.QueryCanceled)
        assert states(conn) == {"s": "broken"}
        with pytest.raises(errors.ObjectNotInPrerequisiteState, match="is broken"):
            conn.execute("REFRESH STREAM s WHERE k = 1")

        with blocked(db, conn, CALL) as (_, refresh):
            conn.execute("INSERT INTO t (k, v) VALUES (4, 40)")
            earlier.commit()
            refresh.result()
    conn.execute("DELETE FROM t WHERE k = 1")
    assert_follows(conn, EXTREMES)


def test_procedure_commits_where_it_may(conn):
    conn.execute(SCHEMA)
    conn.execute("SET default_transaction_isolation = 'repeatable read'")
    conn.execute("CALL streamext.run(%s)", [f"CREATE STREAM CONCURRENTLY s AS {CONVERTED}"])
    conn.execute("""DO $$
        DECLARE
            next_rate int;
        BEGIN
            FOR next_rate IN SELECT generate_series(2, 5) LOOP
                UPDATE rates SET rate = next_rate;
                CALL streamext.run('REFRESH STREAM CONCURRENTLY s; ALTER STREAM s PAUSE');
                ASSERT (SELECT sum FROM s WHERE k = 2) = 20 / next_rate;
            END LOOP;
        END $$""")
    conn.execute("BEGIN; CALL streamext.run('ALTER STREAM s RESUME'); COMMIT")
    assert_follows(conn, CONVERTED)

    for statement, error in {
        "SELECT 1; REFRESH STREAM CONCURRENTLY s": errors.ActiveSqlTransaction,
        f"SELECT 1; {CALL}": errors.ActiveSqlTransaction,
        f"DO $$ BEGIN {CALL}; EXCEPTION WHEN no_data_found THEN END $$":
            errors.ActiveSqlTransaction,
        "SELECT streamext.execute('REFRESH STREAM CONCURRENTLY s')": errors.FeatureNotSupported,
        "CALL streamext.run('REFRESH STREAM CONCURRENTLY nothing')": errors.UndefinedTable,
        "CALL streamext.run('EXPLAIN STREAM s')": errors.FeatureNotSupported,
        "CALL streamext.run('SUBSCRIBE s')": errors.FeatureNotSupported,
        "CALL streamext.run('SELECT 1')": errors.SyntaxError,
        "CALL streamext.run(NULL)": errors.SyntaxError,
    }.items():
        with pytest.raises(error):
            conn.execute(statement)


@pytest.mark.parametrize("in_workers", ["off", "on"])
def test_pg_cron_runs_the_concurrent_statements(installation, conn, in_workers):
    if not value(conn, "SELECT count(*) FROM pg_available_extensions WHERE name = 'pg_cron'"):
        pytest.skip("needs pg_cron")
    settings = {"shared_preload_libraries": "streamext,pg_cron", "max_worker_processes": 16,
                "cron.use_background_workers": in_workers}
    create = f"CALL streamext.run('CREATE STREAM CONCURRENTLY extremes AS {EXTREMES}')"
    with throwaway_cluster(installation, f"pg_cron_{in_workers}", settings) as cluster:
        db = cluster.database()
        db.psql(f"""
            CREATE EXTENSION streamext; CREATE EXTENSION pg_cron; {SCHEMA}
            CREATE STREAM s AS {CONVERTED}; UPDATE rates SET rate = 5;
            INSERT INTO cron.job (schedule, command, nodename, nodeport)
            SELECT '@reboot', unnest(ARRAY[$${CALL}$$, $${create}$$]), '{db.socket_dir}', {db.port}
        """)
        cluster.restart()
        with db.connect() as admin:
            wait_for(admin, """
                SELECT count(*) = 2 FROM cron.job_run_details
                WHERE status IN ('succeeded', 'failed')""")
            outcomes = rows(admin, "SELECT status, return_message FROM cron.job_run_details")
            assert outcomes == [("succeeded", "CALL")] * 2
            assert rows(admin, "TABLE s") == [(1, 2), (2, 4)]
            admin.execute("INSERT INTO t (k, v) VALUES (1, 30)")
            sync(admin)
            assert rows(admin, "TABLE extremes") == [(1, 2, 30), (2, 1, 20)]
