"""Long batches, the statements that interrupt them, and connected streams with other intervals."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from psycopg import errors

from harness import throwaway_cluster, value
from support.contents import rows, states
from support.waiting import sync, wait_for, wait_until

# A worker's batch lasts for as long as a session has advisory lock 1, or 2 for the value 100.  It
# counts its attempts, and swallows a cancellation, as a careless function might.
CRAWL = """
CREATE SEQUENCE attempts MINVALUE 0;
SELECT setval('attempts', 0);
CREATE FUNCTION attempt() RETURNS bigint LANGUAGE sql AS $$ SELECT nextval('public.attempts') $$;
CREATE FUNCTION crawl(v int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF (SELECT backend_type FROM pg_stat_get_activity(pg_backend_pid())) <> 'client backend' THEN
        PERFORM public.attempt();
        WHILE NOT pg_try_advisory_xact_lock_shared(1 + v / 100) LOOP
            PERFORM pg_sleep(0.01);
        END LOOP;
    END IF;
    RETURN v;
EXCEPTION WHEN query_canceled THEN
    RETURN -1;
END $$;
SELECT pg_advisory_lock(1);
SET statement_timeout = '30 s';
"""
ATTEMPTS = "SELECT last_value FROM attempts"
SMALL = "CREATE TABLE p (v int); CREATE STREAM small AS SELECT count(*) FROM STREAMING p"
BATCHES = "SELECT batches FROM streamext.stat_streams WHERE stream = %s::regclass"


def create_slow(conn, source="t", stream="s"):
    conn.execute(f"""
        CREATE TABLE {source} (v int) PARTITION BY RANGE (v);
        CREATE TABLE {source}_rest PARTITION OF {source} DEFAULT;
        CREATE STREAM {stream} AS SELECT crawl(v) FROM STREAMING {source}""")


def await_attempt(conn, number):
    wait_for(conn, "SELECT last_value >= %s FROM attempts", number)


def release(conn):
    conn.execute("SELECT pg_advisory_unlock(1)")
    sync(conn)


@pytest.fixture
def running(conn):
    """Stream s, with one below it, is in a batch that does not end by itself."""
    conn.execute(CRAWL)
    create_slow(conn)
    conn.execute("CREATE STREAM below AS SELECT sum(crawl) FROM STREAMING s")
    conn.execute("INSERT INTO t VALUES (7)")
    await_attempt(conn, 1)


@pytest.mark.parametrize("statement", [
    "DROP STREAM s CASCADE", "DROP TABLE s, below", "DROP STREAM below", "REFRESH STREAM s",
    "REFRESH STREAM CONCURRENTLY s", "REFRESH STREAM s WHERE crawl = 7",
    "DO $$ BEGIN PERFORM streamext.execute('ALTER STREAM s PAUSE'); END $$"])
def test_command_interrupts_a_batch(conn, running, statement):
    conn.execute("SET deadlock_timeout = '1 h'")
    conn.execute(statement)
    if statement.startswith("REFRESH"):
        assert rows(conn, "TABLE s") == rows(conn, "TABLE below") == [(7,)]
    elif "PAUSE" in statement:
        assert states(conn) == {"s": "paused", "below": "waiting"}
        assert rows(conn, "TABLE s") == []
    else:
        assert "below" not in states(conn)


@pytest.mark.parametrize("statement, expected", [
    ("ALTER TABLE t ADD z int", [(7,)]), ("TRUNCATE t", []), ("CREATE INDEX ON s (crawl)", [(7,)]),
    ("CREATE TABLE t_new (v int); ALTER TABLE t ATTACH PARTITION t_new FOR VALUES FROM (0) TO (1);"
     "LOCK t", [(7,)])])
def test_ddl_interrupts_a_batch(conn, running, statement, expected):
    conn.execute("SET deadlock_timeout = '50 ms'")
    conn.execute(statement)
    assert states(conn) == {"s": "running", "below": "running"}
    release(conn)
    assert rows(conn, "TABLE s") == expected


def test_ddl_interrupts_after_deadlock_timeout_and_only_once(conn, running):
    def assert_waits(statement):
        before = value(conn, ATTEMPTS)
        with pytest.raises(errors.LockNotAvailable):
            conn.execute(f"SET LOCAL lock_timeout = '600 ms'; {statement}")
        assert value(conn, ATTEMPTS) == before

    conn.execute("SET deadlock_timeout = '1 h'")
    assert_waits("ALTER TABLE t ADD a int")
    conn.execute("SET deadlock_timeout = '50 ms'")
    assert_waits("CREATE STREAM other AS SELECT crawl FROM STREAMING s")
    conn.execute("ALTER TABLE t ADD a int")
    await_attempt(conn, 2)
    assert_waits("ALTER TABLE t ADD b int")

    # A retry does yield to PAUSE, and the batch after it to DDL again.
    conn.execute("ALTER STREAM s PAUSE; ALTER STREAM s RESUME")
    release(conn)
    before = value(conn, ATTEMPTS)
    conn.execute("SELECT pg_advisory_lock(1); INSERT INTO t VALUES (1)")
    await_attempt(conn, before + 1)
    conn.execute("ALTER TABLE t ADD b int")
    release(conn)
    assert rows(conn, "TABLE below") == [(8,)]


def test_only_the_owner_interrupts(conn, running, roles, db):
    with db.connect(user="bob") as bob:
        for statement in ["ALTER STREAM s PAUSE", "DROP TABLE s", "TRUNCATE t", "REFRESH STREAM s"]:
            with pytest.raises(errors.InsufficientPrivilege):
                bob.execute(statement)
    assert value(conn, ATTEMPTS) == 1


def test_stream_that_is_created_during_a_long_batch_gets_a_worker(conn, running):
    conn.execute(SMALL)
    conn.execute("INSERT INTO p VALUES (1)")
    wait_for(conn, "SELECT count = 1 FROM small")
    assert value(conn, ATTEMPTS) == 1


@pytest.fixture(params=["streamext.max_workers", "max_worker_processes"])
def small_pool(installation, request):
    """A Cluster in which one of these settings leaves room for at most three workers."""
    limit = 3 if request.param == "streamext.max_workers" else 5
    settings = {request.param: limit, "max_logical_replication_workers": 0}
    with throwaway_cluster(installation, f"small_pool_{limit}", settings) as cluster:
        yield cluster


def test_long_batches_leave_a_worker(small_pool):
    busy, quiet = (small_pool.create_database(name) for name in ("busy", "quiet"))
    with busy.connect() as conn, quiet.connect() as elsewhere:
        conn.execute(CRAWL)
        for connection in conn, elsewhere:
            connection.execute(SMALL)
        for n in range(4):
            create_slow(conn, f"t{n}", f"s{n}")
        create_slow(conn, "rare", "unlucky")
        started = time.monotonic()
        conn.execute("".join(f"INSERT INTO t{n} VALUES ({n + 1});" for n in range(4)))
        await_attempt(conn, 4)

        for count in 1, 2, 3:
            for connection in conn, elsewhere:
                connection.execute("INSERT INTO p VALUES (1)")
                wait_for(connection, "SELECT count = %s FROM small", count)

        # Those that have made room are tried again only rarely.
        assert value(conn, ATTEMPTS) <= 4 + 2 * (time.monotonic() - started)

        # That serves a stream which was slow only once.
        conn.execute("SELECT pg_advisory_lock(2); INSERT INTO rare VALUES (100)")
        trying = """SELECT count(*) = %s FROM pg_stat_activity
            WHERE query = 'maintaining stream unlucky' AND state = 'active'"""
        wait_for(conn, trying, 1)
        wait_for(conn, trying, 0)
        conn.execute("SELECT pg_advisory_unlock(2)")
        wait_for(conn, "SELECT count(*) FROM unlucky")

        assert set(states(conn).values()) == {"running"}
        conn.execute("SELECT pg_advisory_unlock(1)")
        for n in range(4):
            wait_for(conn, f"SELECT sum(crawl) = {n + 1} FROM s{n}")


def test_long_streams_take_turns_although_one_is_always_awaited(installation):
    def write(connection):
        connection.execute("INSERT INTO t VALUES (1)")
        sync(connection)

    def keep_writing(db):
        with db.connect() as connection:
            while not is_done:
                write(connection)

    with throwaway_cluster(installation, "turns", {"streamext.max_workers": 2}) as cluster, \
            (greedy := cluster.create_database("greedy")).connect() as there, \
            cluster.create_database("patient").connect() as here, ThreadPoolExecutor(2) as pool:
        for connection in there, here:
            connection.execute("""CREATE FUNCTION crawl(v int) RETURNS int IMMUTABLE
                LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.26); RETURN v; END'""")
            create_slow(connection)
            write(connection)
            write(connection)

        is_done = False
        writers = [pool.submit(keep_writing, greedy) for _ in range(2)]
        try:
            wait_for(there, "SELECT count(*) > 2 FROM s")
            before = value(there, BATCHES, "s")
            for _ in range(3):
                write(here)
            assert value(there, BATCHES, "s") - before <= 25
        finally:
            is_done = True
        assert [writer.result() for writer in writers] == [None, None]


LIVE_AND_SLOW = """
CREATE TABLE t (k int PRIMARY KEY);
CREATE STREAM live AS SELECT k, count(*) FROM STREAMING t GROUP BY k;
CREATE STREAM total AS SELECT sum(count) FROM STREAMING live;
CREATE STREAM report AS (SELECT sum(count) FROM STREAMING live) WITH (batch_interval = '{}');
CREATE STREAM surplus AS
    SELECT (SELECT count(*) FROM STREAMING t) - sum AS surplus, sum FROM STREAMING report;
INSERT INTO t VALUES (0);
"""


def test_longer_interval_lags_the_streams_above(conn):
    conn.execute(LIVE_AND_SLOW.format("1 hour"))
    sync(conn)
    for k in 1, 2, 3:
        conn.execute("INSERT INTO t VALUES (%s)", [k])
        wait_for(conn, "SELECT sum = %s FROM total", k + 1)
    sync(conn, "total")
    assert rows(conn, "TABLE report") == [(1,)]
    assert rows(conn, "TABLE surplus") == [(0, 1)]
    assert set(states(conn).values()) == {"running"}
    assert rows(conn, """
        SELECT stream::text, streamext.verify(stream) FROM streamext.stat_streams
        WHERE lag > '0'""") == [("report", 0), ("surplus", 0)]

    sync(conn, "surplus")
    assert rows(conn, "TABLE surplus") == [(0, 4)]

    # A shorter interval applies to the backlog that is waiting.
    conn.execute("INSERT INTO t VALUES (4)")
    conn.execute("ALTER STREAM report RESET (batch_interval)")
    wait_for(conn, "SELECT sum = 5 FROM surplus")


def test_lagging_streams_catch_up_unasked_and_never_mix_moments(conn):
    conn.execute(LIVE_AND_SLOW.format("200 ms"))
    conn.execute("""
        CREATE STREAM other AS (SELECT count(*) FROM STREAMING t) WITH (batch_interval = '130 ms');
        CREATE STREAM slowest AS (SELECT sum - count AS surplus, sum FROM STREAMING report,
            STREAMING other) WITH (batch_interval = '310 ms')""")
    before, started = value(conn, BATCHES, "report"), time.monotonic()
    slowest_before = value(conn, BATCHES, "slowest")

    def write_until_slowest_has_run():
        conn.execute("INSERT INTO t SELECT max(k) + 1 FROM t")
        assert rows(conn, "SELECT surplus FROM surplus UNION SELECT surplus FROM slowest") == [(0,)]
        return value(conn, BATCHES, "slowest") >= slowest_before + 4

    wait_until(write_until_slowest_has_run, "the slowest stream has had four batches")
    assert value(conn, BATCHES, "report") - before <= (time.monotonic() - started) / 0.2 + 2
    conn.execute("INSERT INTO t VALUES (-1)")
    wait_for(conn, "SELECT sum = (SELECT count(*) FROM t) FROM slowest")


def test_idle_stream_below_does_not_hurry_the_one_above(conn):
    conn.execute("""
        CREATE TABLE t (k int); CREATE TABLE p (v int);
        CREATE STREAM hourly AS (SELECT k FROM STREAMING t) WITH (batch_interval = '1 hour');
        CREATE STREAM fast AS SELECT v FROM STREAMING p;
        CREATE STREAM daily AS (SELECT v FROM STREAMING fast
            UNION ALL SELECT k FROM STREAMING hourly) WITH (batch_interval = '1 day');
        INSERT INTO t VALUES (1)""")
    sync(conn, "hourly")
    conn.execute("INSERT INTO t VALUES (2); INSERT INTO p VALUES (1)")
    wait_for(conn, "SELECT count(*) FROM fast")
    assert rows(conn, "TABLE hourly") == [(1,)]


def test_stream_below_loses_nothing_that_expires_while_it_lags(conn):
    conn.execute("""
        CREATE TABLE t (at timestamptz);
        CREATE STREAM recent AS (SELECT at FROM STREAMING t)
            WITH (retention = '1 s', time_column = at);
        CREATE STREAM total AS (SELECT count(*) FROM STREAMING recent)
            WITH (batch_interval = '1 hour');
        INSERT INTO t VALUES (now() + '1 h')""")
    sync(conn)
    conn.execute("INSERT INTO t VALUES (now() + '0.5 s')")
    sync(conn, "recent")
    wait_for(conn, "SELECT count(*) = 1 FROM recent")
    assert rows(conn, "TABLE total") == [(1,)]
    sync(conn)
    assert rows(conn, "TABLE total") == [(2,)]


@pytest.mark.parametrize("option", ["final_after", "retention"])
def test_lagging_stream_expires_rows_although_each_batch_has_a_backlog(conn, option):
    conn.execute(f"""
        CREATE TABLE t (at timestamptz, v int);
        CREATE STREAM live AS SELECT at, v FROM STREAMING t;
        CREATE STREAM recent AS (SELECT at, v FROM STREAMING live)
            WITH (retention = '1 day', time_column = at, batch_interval = '1 hour');
        CREATE STREAM sums AS (SELECT at, sum(v) FROM STREAMING recent GROUP BY at)
            WITH ({option} = '1 day', time_column = at);
        CREATE STREAM total AS SELECT sum(sum) FROM STREAMING sums;
        INSERT INTO t VALUES (now(), 1)""")
    sync(conn)
    conn.execute("INSERT INTO t VALUES (now(), 2), (now() + '1 week', 4)")
    sync(conn, "live")
    later = value(conn, "SELECT (now() + '2 days')::text")
    conn.execute(f"ALTER DATABASE {conn.info.dbname} SET streamext.test_clock = '{later}'")
    assert rows(conn, "SELECT v FROM recent") == [(1,)]

    # The row that was on time reaches the streams below before it expires.
    sync(conn)
    assert rows(conn, "SELECT v FROM recent") == [(4,)]
    assert rows(conn, "TABLE total") == [(7,)]
    assert set(states(conn).values()) == {"running"}


def test_fill_below_a_lagging_stream_of_another_user_is_followed_by_a_batch(conn, alice):
    conn.execute("""
        CREATE TABLE p (v int);
        CREATE STREAM report AS (SELECT count(*) FROM STREAMING p) WITH (batch_interval = '1 hour');
        GRANT ALL ON p, report TO alice;
        INSERT INTO p VALUES (1)""")
    sync(conn)
    query = "SELECT count, (SELECT count(*) FROM STREAMING p) AS present FROM STREAMING report"
    for count, statement in enumerate([
            f"CREATE STREAM s AS {query}", "REFRESH STREAM s", "REFRESH STREAM CONCURRENTLY s",
            "REFRESH STREAM s WHERE true", f"CREATE OR REPLACE STREAM s AS {query} WHERE count > 0",
            f"CREATE STREAM CONCURRENTLY other AS {query}"], start=2):
        conn.execute("INSERT INTO p VALUES (1)")
        alice.execute(statement)
        wait_for(conn, "SELECT count = present AND count = %s FROM s", count)
