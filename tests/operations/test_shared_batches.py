"""Streams on one source share transactions, and one that has trouble does not harm the others.

On a busy machine any batch may count as slow, which keeps its stream apart for a while. So tests
repeat a write until they see it shared.
"""

from contextlib import ExitStack

import pytest

from harness import value
from support.subscriber import Subscriber
from support.waiting import sync, wait_for, wait_until

STREAMS = [f"s{n}" for n in range(8)]
LOG_IS_EMPTY = """
    SELECT every(query_to_xml('SELECT xid FROM ' || oid::regclass, false, true, '')::text = '')
    FROM pg_class
    WHERE relnamespace = 'streamext_internal'::regnamespace AND relkind = 'r' AND relname ~ '^log_'
"""


@pytest.fixture
def streams(conn):
    conn.execute("CREATE TABLE t (v int)")
    for name in STREAMS:
        conn.execute(f"CREATE STREAM {name} AS SELECT sum(v) FROM STREAMING t")


def wait_until_equal(conn, names):
    for name in names:
        wait_for(conn, f"SELECT sum = (SELECT sum(v) FROM t) FROM {name}")


def writers_after_insert(conn, names):
    """The transactions and subtransactions that bring one more row to these streams."""
    conn.execute("INSERT INTO t VALUES (1)")
    wait_until_equal(conn, names)
    return {value(conn, f"SELECT xmin::text FROM {name}") for name in names}


def wait_until_shared(conn, names):
    wait_until(lambda: len(writers_after_insert(conn, names)) == 1, "one transaction ID serves all")


def test_streams_on_one_stream_need_no_subtransactions(conn):
    conn.execute("CREATE TABLE t (v int); CREATE STREAM above AS SELECT v FROM STREAMING t")
    for name in STREAMS:
        conn.execute(f"CREATE STREAM {name} AS SELECT sum(v) FROM STREAMING above")
    wait_until_shared(conn, STREAMS)


def test_owners_share_no_transaction(streams, conn, roles):
    for name in STREAMS[4:]:
        conn.execute(f"GRANT ALL ON t TO alice; ALTER TABLE {name} OWNER TO alice")
    wait_until_shared(conn, STREAMS[:4])
    wait_until_shared(conn, STREAMS[4:])
    assert len(writers_after_insert(conn, [STREAMS[0], STREAMS[4]])) == 2


@pytest.mark.parametrize("trouble, cure", [
    ("ALTER TABLE s3 ADD CONSTRAINT small CHECK (sum < 1000)",
     "ALTER TABLE s3 DROP CONSTRAINT small"),
    ("BEGIN; LOCK TABLE s3", "COMMIT"),
    ("BEGIN; SELECT FROM s3 FOR UPDATE", "COMMIT"),
])
def test_neighbours_go_on_past_an_error_or_a_lock(streams, db, conn, trouble, cure):
    wait_until_shared(conn, STREAMS)
    with db.connect() as other:
        other.execute(trouble)
        conn.execute("INSERT INTO t VALUES (1000)")
        wait_until_shared(conn, [name for name in STREAMS if name != "s3"])
        assert value(other, "SELECT sum < 1000 FROM s3")
        other.execute(cure)
    sync(conn)
    wait_until_equal(conn, STREAMS)


def test_neighbours_go_on_past_a_slow_stream_that_ignores_cancellation(conn):
    conn.execute("""
        CREATE FUNCTION crawl(v int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS $$
        BEGIN
            WHILE NOT pg_try_advisory_xact_lock(1) LOOP
                PERFORM pg_sleep(0.01);
            END LOOP;
            RETURN v;
        EXCEPTION WHEN query_canceled THEN
            RETURN -1;
        END $$;
        CREATE TABLE t (v int);
        CREATE STREAM earlier AS SELECT sum(v) FROM STREAMING t;
        CREATE STREAM slow AS SELECT sum(crawl(v)) FROM STREAMING t;
        CREATE STREAM later AS SELECT sum(v) FROM STREAMING t;
    """)
    wait_until_shared(conn, ["earlier", "slow", "later"])
    conn.execute("SELECT pg_advisory_lock(1)")
    for _ in range(2):
        writers_after_insert(conn, ["earlier", "later"])
    conn.execute("SELECT pg_advisory_unlock(1)")
    wait_until_equal(conn, ["slow"])


def test_neighbour_sees_what_a_trigger_writes_to_their_source(streams, conn):
    conn.execute("""
        CREATE FUNCTION round_up() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN
            INSERT INTO public.t SELECT 1 WHERE NEW.sum % 2 = 1;
            RETURN NULL;
        END $$;
        CREATE TRIGGER round_up AFTER UPDATE ON s3 FOR EACH ROW EXECUTE FUNCTION round_up();
    """)
    for total in range(2, 22, 2):
        conn.execute("INSERT INTO t VALUES (1)")
        for name in STREAMS:
            wait_for(conn, f"SELECT sum = {total} FROM {name}")


def test_a_later_snapshot_does_not_share_the_read_of_a_log(db, conn):
    """The two snapshots differ only in a running transaction, not in their xmax."""
    conn.execute("""
        CREATE TABLE t (v int);
        CREATE TABLE verdicts (differences bigint);
        CREATE STREAM above AS SELECT v FROM STREAMING t;
        CREATE STREAM below AS SELECT v FROM STREAMING above;
        CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN
            WHILE NOT pg_try_advisory_xact_lock(1) LOOP
                PERFORM pg_sleep(0.01);
            END LOOP;
            INSERT INTO public.verdicts SELECT streamext.verify('public.above');
            RETURN NULL;
        END $$;
        CREATE TRIGGER audit AFTER INSERT ON below
            FOR EACH ROW WHEN (NEW.v = 2) EXECUTE FUNCTION audit();
    """)
    with db.connect() as late:
        late.execute("BEGIN; SELECT pg_advisory_xact_lock(1); INSERT INTO t VALUES (1)")
        conn.execute("INSERT INTO t VALUES (2)")
        wait_for(conn, """SELECT count(*) FROM pg_stat_activity
            WHERE datname = current_database() AND wait_event = 'PgSleep'""")
        late.execute("COMMIT")
    sync(conn)
    assert conn.execute("TABLE verdicts").fetchall() == [(0,)]


def test_backlogs_that_differ_or_exceed_work_mem(db, conn):
    conn.execute(f"ALTER DATABASE {db.name} SET work_mem = '64kB'; CREATE TABLE t (v bigint)")
    for name in STREAMS:
        conn.execute(f"CREATE STREAM {name} AS SELECT sum(v) FROM STREAMING t")
    for rows, behind in (3, "s0"), (3, "s5"), (20000, "s3"):
        insert = f"INSERT INTO t SELECT hashint8extended(i, 0) FROM generate_series(1, {rows}) i"
        conn.execute(f"ALTER STREAM {behind} PAUSE; {insert}")
        sync(conn)
        conn.execute(f"ALTER STREAM {behind} RESUME; {insert}")
        wait_until_equal(conn, STREAMS)


def test_stream_that_writes_nothing_stores_its_frontier_now_and_then(conn):
    conn.execute("CREATE TABLE t (v int)")
    conn.execute("CREATE STREAM rare AS SELECT v, count(*) FROM STREAMING t WHERE v > 1 GROUP BY v")
    conn.execute("CREATE STREAM s0 AS SELECT sum(v) FROM STREAMING t")
    statistic = "SELECT {} FROM streamext.stat_streams WHERE stream = %s::regclass"
    batches = statistic.format("batches")

    def has_fallen_behind():
        writers_after_insert(conn, ["s0"])
        return value(conn, batches, "s0") >= value(conn, batches, "rare") + 10

    wait_until(has_fallen_behind, "ten batches have not been stored")
    sync(conn, "rare")
    assert value(conn, statistic.format("pending_bytes"), "rare") == 0
    assert value(conn, statistic.format("rows_in"), "rare") == value(conn, "SELECT sum FROM s0")

    # Nothing else makes it store its frontier for these rows.
    for _ in range(3):
        writers_after_insert(conn, ["s0"])
    wait_for(conn, LOG_IS_EMPTY)
    conn.execute("INSERT INTO t VALUES (2)")
    wait_for(conn, "SELECT array_agg((v, count)::text) = '{\"(2,1)\"}' FROM rare")


def test_subscribers_write_nothing_and_the_log_is_trimmed(db, conn):
    conn.execute("CREATE TABLE t (v int); CREATE STREAM s AS SELECT count(*) FROM STREAMING t")
    frontiers = """
        SELECT array_agg(p.xmin::text ORDER BY p.stream_id)
        FROM streamext_internal.progress p JOIN streamext_internal.stream s ON s.id = p.stream_id
        WHERE s.paused
    """
    with ExitStack() as stack:
        subscribers = [stack.enter_context(Subscriber(db, "SUBSCRIBE s")).start() for _ in range(3)]
        first = value(conn, frontiers)
        assert len(first) == 3
        for count in range(1, 6):
            conn.execute("INSERT INTO t VALUES (1)")
            for subscriber in subscribers:
                subscriber.follow_until([(count,)])

        # A trim can come before the last read, and an idle worker does not look again.
        wait_until(lambda: sync(conn) or value(conn, LOG_IS_EMPTY), "the logs are empty")
        assert value(conn, frontiers) == first
