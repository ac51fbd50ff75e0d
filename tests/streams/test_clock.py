"""Streams follow the clock by themselves, and keep it through crashes, restores and turns."""

from harness import value
from support.contents import rows
from support.subscriber import Subscriber
from support.waiting import sync, wait_for, wait_until

SETUP = """
CREATE TABLE job (id int PRIMARY KEY, due timestamptz);
CREATE STREAM ready AS SELECT id FROM STREAMING job WHERE due <= now();
CREATE STREAM ever_ready AS SELECT count(*) FROM STREAMING INSERT ready;
"""
HOURLY_JOBS = """
INSERT INTO job SELECT i, timestamptz '2090-01-01 00:00+00' + i * interval '1 hour'
FROM generate_series(1, 5) i
"""


def set_clock(conn, hour):
    moment = f"2090-01-01 {hour}:00+00"
    conn.execute(f"ALTER DATABASE {conn.info.dbname} SET streamext.test_clock = '{moment}'")


def assert_ready(conn, count):
    """The first jobs are ready, and each has become so exactly once."""
    sync(conn)
    assert rows(conn, "TABLE ready") == [(i,) for i in range(1, count + 1)]
    assert value(conn, "TABLE ever_ready") == count
    assert value(conn, "SELECT streamext.verify('ready')") == 0


def test_rows_cross_with_no_commit_and_no_sync(db, conn):
    conn.execute(SETUP)
    with Subscriber(db, "SUBSCRIBE ready") as subscriber:
        subscriber.start()
        conn.execute("INSERT INTO job VALUES (1, now() + '1.2 s'), (2, now() + '1 day')")
        subscriber.follow_until([(1,)])
    assert value(conn, "SELECT due <= now() FROM job WHERE id = 1")
    assert_ready(conn, 1)


def test_sync_reaches_the_moment_of_its_call(conn):
    """Also in a transaction that has begun before, and has the stream to itself."""
    conn.execute(f"{SETUP} ALTER STREAM ready SET (batch_interval = '1 hour')")
    wait = "SELECT pg_sleep_until(max(due) + '1 ms') FROM job"
    conn.execute("INSERT INTO job VALUES (1, clock_timestamp() + '50 ms')")
    conn.execute(wait)
    assert_ready(conn, 1)
    with conn.transaction():
        conn.execute("INSERT INTO job VALUES (2, clock_timestamp() + '50 ms')")
        conn.execute("REFRESH STREAM ready")
        conn.execute(f"{wait}; SELECT streamext.sync()")
        assert value(conn, "SELECT count(*) FROM ready") == 2


def test_time_that_passes_no_row_writes_no_wal(conn):
    """Autovacuum and the like do write, so one quiet period of two ticks is enough."""
    conn.execute(f"{SETUP} {HOURLY_JOBS}")

    def is_quiet():
        before = value(conn, "SELECT pg_current_wal_insert_lsn()")
        conn.execute("SELECT pg_sleep(1.1)")
        sync(conn)
        return value(conn, "SELECT pg_current_wal_insert_lsn()") == before

    sync(conn)
    wait_until(is_quiet, "no WAL is written")


def test_database_without_a_worker_gets_one_in_time(private_cluster):
    """After a restart, and after it has lost its turn to another database."""
    db, other = private_cluster.create_database("timed"), private_cluster.create_database("other")
    other.psql(SETUP)
    db.psql(f"{SETUP} INSERT INTO job VALUES (1, now() + '2 s')")
    private_cluster.restart(settings={"streamext.max_workers": 1})
    other.psql("SELECT streamext.sync()")
    with db.connect() as conn:
        wait_for(conn, "SELECT count(*) = 1 FROM ready")


def test_crash_undoes_a_tick_whole(private_cluster):
    """The batch stalls after it has written both streams. The crash empties the unlogged table."""
    db = private_cluster.create_database("crashed")
    with db.connect() as conn:
        set_clock(conn, 2)
        conn.execute(f"{SETUP} {HOURLY_JOBS}")
        assert_ready(conn, 2)
        conn.execute("""
            CREATE UNLOGGED TABLE stall AS SELECT 600 AS seconds;
            CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql
                AS 'BEGIN PERFORM pg_sleep(seconds) FROM stall; RETURN NULL; END';
            CREATE TRIGGER stall AFTER INSERT OR UPDATE ON ever_ready
                FOR EACH ROW EXECUTE FUNCTION stall()""")
        set_clock(conn, 4)
        conn.execute("INSERT INTO job VALUES (9, 'infinity')")
        wait_for(conn, "SELECT count(*) > 0 FROM pg_stat_activity WHERE wait_event = 'PgSleep'")
        assert value(conn, "SELECT count(*) FROM ready") == 2
    private_cluster.restart("immediate")
    with db.connect() as conn:
        assert_ready(conn, 4)


def test_restore_keeps_the_clock(cluster, db, conn):
    """The copy's own time is decades earlier, and then later."""
    set_clock(conn, 2)
    conn.execute(f"{SETUP} {HOURLY_JOBS}")
    assert_ready(conn, 2)
    conn.execute("ALTER STREAM ready PAUSE; INSERT INTO job VALUES (0, '2090-01-01 01:00+00')")
    copy = cluster.create_database("clock_copy", extension=False)
    copy.psql(db.run("pg_dump"))
    with copy.connect() as restored:
        restored.execute("ALTER STREAM ready RESUME")
        sync(restored)
        assert rows(restored, "TABLE ready") == [(0,), (1,), (2,)]
        set_clock(restored, 3)
        sync(restored)
        assert value(restored, "TABLE ever_ready") == 4
        assert value(restored, "SELECT streamext.verify('ready')") == 0
    cluster.drop_database("clock_copy")
