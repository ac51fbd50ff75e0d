"""SUBSCRIBE, CREATE STREAM CONCURRENTLY and streamext.max_backlog."""

import random
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psycopg
import pytest
from psycopg import errors

from harness import value
from support.subscriber import Subscriber
from support.waiting import (
    server_setting, sync, wait_for, wait_until, wait_until_blocked, worker_at,
)

FOOTPRINT = """
    SELECT (SELECT count(*) FROM pg_class WHERE relnamespace = 'streamext_internal'::regnamespace)
        + (SELECT count(*) FROM pg_trigger) + (SELECT count(*) FROM pg_depend)
        + (SELECT count(*) FROM streamext_internal.stream)
        + (SELECT count(*) FROM streamext_internal.source)
        + (SELECT count(*) FROM streamext_internal.progress)"""
TOTALS = "SELECT k, count(*) AS n, sum(v) AS total FROM {} t GROUP BY k"
NOISE = "(SELECT string_agg(md5(n || '/' || i), '') FROM generate_series(1, 30) i)"


@pytest.fixture(autouse=True)
def table(conn):
    conn.execute("CREATE TABLE t (id int PRIMARY KEY, k text, v int)")
    conn.execute("INSERT INTO t VALUES (1, 'a', 10), (2, 'b', 20)")


@pytest.fixture
def totals(conn):
    conn.execute(f"CREATE STREAM totals AS {TOTALS.format('STREAMING t')}")


@pytest.fixture
def reader(conn):
    conn.execute("CREATE ROLE reader LOGIN")
    yield "reader"
    wait_for(conn, "SELECT count(*) = 0 FROM pg_class WHERE relowner = 'reader'::regrole")
    conn.execute("DROP OWNED BY reader; DROP ROLE reader")


@contextmanager
def leaving_nothing(conn):
    before = value(conn, FOOTPRINT)
    yield
    wait_for(conn, f"SELECT ({FOOTPRINT}) = {before}")


def wait_until_trimmed(conn, source):
    logs = "SELECT min(log_id) FROM streamext_internal.source WHERE source = %s::regclass"
    log = value(conn, logs, source)
    wait_for(conn, f"SELECT count(*) = 0 FROM streamext_internal.log_{log}")


def state(conn, stream):
    return value(conn, "SELECT state FROM streamext.streams WHERE stream = %s::regclass", stream)


@pytest.mark.parametrize("what", ["totals", f"({TOTALS.format('t')})"])
def test_rows_then_changes(db, conn, totals, what):
    with leaving_nothing(conn), Subscriber(db, f"SUBSCRIBE {what}") as s:
        assert sorted(s.take(2)) == [("0", "1", "a", "1", "10"), ("0", "1", "b", "1", "20")]
        conn.execute("INSERT INTO t VALUES (3, 'a', 5)")
        assert s.take(2) == [("1", "-1", "a", "1", "10"), ("1", "1", "a", "2", "15")]
        conn.execute("DELETE FROM t WHERE k = 'b'")
        assert s.take(1) == [("2", "-1", "b", "1", "20")]
        assert value(conn, "SELECT array_agg(stream::text) FROM streamext.streams") == ["totals"]

        s.connection.cancel()
        with pytest.raises(errors.QueryCanceled):
            s.take(1)
        assert value(s.connection, "SELECT count(*) FROM pg_locks WHERE locktype = 'object'"
                     " AND pid = pg_backend_pid()") == 0


def test_psycopg_copy(db, conn, totals):
    with leaving_nothing(conn), db.connect() as connection, pytest.raises(errors.QueryCanceled):
        with connection.cursor().copy("SUBSCRIBE (SELECT total FROM totals WHERE k = 'a')") as copy:
            copy.set_types(["int8", "int4", "int8"])
            assert copy.read_row() == (0, 1, 10)
            conn.execute("UPDATE t SET v = NULL")
            assert [copy.read_row(), copy.read_row()] == [(1, -1, 10), (1, 1, None)]
            connection.cancel()
            copy.read_row()


def test_extended_protocol(db, conn):
    with leaving_nothing(conn), db.connect() as connection:
        connection.pgconn.send_query_params(b"SUBSCRIBE (SELECT sum(v) FROM t)", [])
        assert connection.pgconn.get_result().status == psycopg.pq.ExecStatus.COPY_OUT
        assert bytes(connection.pgconn.get_copy_data(0)[1]) == b"0\t1\t30\n"
        connection.close()


def test_psql(db, conn):
    command = ["stdbuf", "-oL", db.installation.program("psql"), "-Xc",
               "subscribe (SELECT sum(v) FROM t)"]
    with leaving_nothing(conn), subprocess.Popen(
        command, env={**db.environment, "PATH": "/usr/bin:/bin"},
        stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True,
    ) as psql:
        try:
            assert psql.stdout.readline() == "0\t1\t30\n"
            conn.execute("INSERT INTO t VALUES (3, 'c', 12)")
            assert [psql.stdout.readline() for _ in range(2)] == ["1\t-1\t30\n", "1\t1\t42\n"]
        finally:
            psql.send_signal(signal.SIGINT)
        assert "canceling statement due to user request" in psql.stderr.read()


@pytest.mark.parametrize("encoding", ["UTF8", "SJIS"])
def test_text_is_that_of_copy(db, conn, encoding):
    """In SJIS the second byte of the katakana is a backslash. The rows exceed work_mem."""
    conn.execute(r"""
        INSERT INTO t VALUES (3, E'\t\n\r\b\f\x0b\\N \\. \x01 ソ', NULL), (4, '', 0),
            (5, repeat('long ', 100000), 0);
        INSERT INTO t SELECT n, md5(n::text), n FROM generate_series(6, 5000) n""")
    query = "SELECT k, v, v, to_json(k), ARRAY[k] FROM t"
    options = {"client_encoding": encoding, "options": "-cwork_mem=64kB"}
    with db.connect(**options) as other, other.cursor().copy(f"COPY ({query}) TO STDOUT") as copy:
        lines = [bytes(line).decode(other.info.encoding)[:-1] for line in copy]
    with Subscriber(db, f"SUBSCRIBE ({query})", **options) as s:
        assert sorted("\t".join(row[2:]) for row in s.take(len(lines))) == sorted(lines)


def test_marks(db, conn):
    """With a mark, other tables are lookups; without one, all stream, also through views."""
    conn.execute("""
        CREATE TABLE d (k text PRIMARY KEY, name text); INSERT INTO d VALUES ('a', 'old');
        CREATE INDEX ON t (k); CREATE VIEW names AS TABLE d""")
    query = "SUBSCRIBE (SELECT id, name FROM {} t JOIN names USING (k) ORDER BY 1)"
    with (
        Subscriber(db, query.format("STREAMING")).start() as marked,
        Subscriber(db, query.format("")).start() as unmarked,
    ):
        conn.execute("UPDATE d SET name = 'new'; INSERT INTO t VALUES (3, 'a', 0)")
        marked.follow_until([(1, "old"), (3, "new")])
        unmarked.follow_until([(1, "new"), (3, "new")])


def test_streaming_functions(db, conn):
    """A function's input is no mark, so other tables stream too, but not those in table()."""
    conn.execute("""
        CREATE TABLE d (k text PRIMARY KEY, name text); INSERT INTO d VALUES ('a', 'old');
        CREATE TABLE ev (k text, ts timestamptz); CREATE INDEX ON ev (k);
        INSERT INTO ev VALUES ('a', '2024-03-04 12:00:01+00')""")
    query = """SUBSCRIBE (SELECT name, extract(second FROM window_start)::int, count(*)
        FROM tumble({} ev, ts, 5s) JOIN {} USING (k) GROUP BY name, window_start)"""
    with (
        Subscriber(db, query.format("", "d")).start() as unmarked,
        Subscriber(db, query.format("", "table(d)")).start() as lookup,
        Subscriber(db, query.format("STREAMING", "d")).start() as marked,
        Subscriber(db, "SUBSCRIBE (SELECT id, lag(v) FROM t)").start() as by_arrival,
    ):
        conn.execute("""
            UPDATE d SET name = 'new'; INSERT INTO ev VALUES ('a', '2024-03-04 12:00:06+00');
            INSERT INTO t VALUES (3, 'c', 30)""")
        unmarked.follow_until([("new", 0, 1), ("new", 5, 1)])
        lookup.follow_until([("old", 0, 1), ("new", 5, 1)])
        marked.follow_until([("old", 0, 1), ("new", 5, 1)])
        by_arrival.follow_until([(1, None), (2, 10), (3, 20)])


def test_no_data_and_events(db, conn):
    with (
        Subscriber(db, "SUBSCRIBE (SELECT id FROM t WITH NO DATA)").start() as fresh,
        Subscriber(db, "SUBSCRIBE (SELECT id FROM STREAMING DELETE t)").start() as deleted,
    ):
        conn.execute("DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (3)")
        assert fresh.take(1) == [("1", "1", "3")]
        assert deleted.take(1) == [("1", "1", "1")]


def test_partitions_refresh_and_pause(db, conn):
    conn.execute("CREATE STREAM p AS (SELECT id FROM STREAMING t)"
                 " PARTITION BY RANGE (id) (START (0) END (4) EVERY (2))")
    with Subscriber(db, "SUBSCRIBE p") as s:
        s.follow_until([(1,), (2,)])
        conn.execute("INSERT INTO t VALUES (50)")
        s.follow_until([(1,), (2,), (50,)])
        conn.execute("ALTER STREAM p PAUSE")
        conn.execute("DELETE FROM t WHERE id = 1")
        conn.execute("REFRESH STREAM p")
        assert s.take(1) == [("2", "-1", "1")]


def test_batches_come_in_commit_order(db, conn, totals):
    """The REFRESH has the earlier transaction ID, and the subscriber reads both at once."""
    conn.execute("CREATE STREAM wide AS SELECT id, k FROM STREAMING t")
    conn.execute(f"INSERT INTO t SELECT n, {NOISE} FROM generate_series(3, 3000) n")
    sync(conn)
    with Subscriber(db, "SUBSCRIBE wide").start() as s, db.connect(autocommit=False) as old:
        old.execute("SELECT pg_current_xact_id()")
        conn.execute("INSERT INTO t VALUES (0, 'new')")
        sync(conn)
        old.execute("DELETE FROM t WHERE id = 0")
        old.execute("REFRESH STREAM wide")
        old.commit()
        assert s.take(3002)[-2:] == [("1", "1", "0", "new"), ("2", "-1", "0", "new")]


@pytest.mark.parametrize("statement", [
    f"SUBSCRIBE ({TOTALS.format('t')})",
    f"CREATE STREAM CONCURRENTLY totals AS {TOTALS.format('STREAMING t')}",
])
def test_waits_for_a_writer_without_blocking_others(db, conn, statement):
    conn.execute("SET lock_timeout = '10s'")
    with db.connect(autocommit=False) as early:
        early.execute("INSERT INTO t VALUES (3, 'a', 1)")
        with Subscriber(db, statement) as s:
            wait_until_blocked(conn, s.pid)
            conn.execute("INSERT INTO t VALUES (4, 'a', 2)")
            with db.connect(autocommit=False) as late:
                late.execute("INSERT INTO t VALUES (5, 'a', 4)")
                early.execute("INSERT INTO t VALUES (6, 'a', 8)")
                early.commit()
                if statement.startswith("SUBSCRIBE"):
                    s.follow_until([("a", 4, 21), ("b", 1, 20)])
                    late.commit()
                    s.follow_until([("a", 5, 25), ("b", 1, 20)])
                else:
                    assert s.pgconn.get_result().command_status == b"CREATE STREAM"
                    assert db.psql("TABLE totals ORDER BY k") == "a|4|21\nb|1|20\n"
                    late.commit()
                    sync(conn)
                    assert db.psql("TABLE totals ORDER BY k") == "a|5|25\nb|1|20\n"


def test_changes_during_the_fill_are_kept(db, conn, totals):
    """Another stream consumes them meanwhile. That a later log is trimmed shows that one tried."""
    conn.execute("""
        CREATE TABLE later (id int); CREATE STREAM after AS SELECT id FROM STREAMING later;
        CREATE FUNCTION stall(v int) RETURNS int IMMUTABLE LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN v; END';
        SELECT pg_advisory_lock(1)""")
    with Subscriber(db, "SUBSCRIBE (SELECT stall(v) FROM t)") as s:
        wait_for(conn, "SELECT wait_event = 'advisory' FROM pg_stat_activity WHERE pid = %s", s.pid)
        conn.execute("INSERT INTO t VALUES (3, 'c', 30); INSERT INTO later VALUES (1)")
        sync(conn)
        wait_until_trimmed(conn, "later")
        conn.execute("SELECT pg_advisory_unlock(1)")
        s.follow_until([(10,), (20,), (30,)])


def test_goes_while_a_writer_is_open(db, conn):
    with db.connect(autocommit=False) as writer:
        with leaving_nothing(conn), Subscriber(db, "SUBSCRIBE (TABLE t)").start():
            writer.execute("INSERT INTO t VALUES (3)")
        writer.execute("INSERT INTO t VALUES (4)")
    assert value(conn, "SELECT count(*) FROM t") == 4


def test_cancelled_concurrent_build_is_broken(db, conn):
    with db.connect(autocommit=False) as writer:
        writer.execute("INSERT INTO t VALUES (3, 'a', 1)")
        statement = "CREATE STREAM CONCURRENTLY c AS SELECT id FROM STREAMING INSERT t"
        with Subscriber(db, statement) as s:
            wait_until_blocked(conn, s.pid)
            s.connection.cancel()
            with pytest.raises(errors.QueryCanceled):
                s.start()
    assert state(conn, "c") == "broken"
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="never been filled"):
        conn.execute("ALTER STREAM c RESUME FORCE")
    conn.execute("REFRESH STREAM c FORCE")
    assert value(conn, "SELECT count(*) FROM c") == 3


@pytest.mark.parametrize("isolation", ["read\\ committed", "serializable"])
def test_under_random_writes(db, conn, isolation):
    """Streams and subscribers come and go, on a partitioned table, under three writers."""
    conn.execute("""
        DROP TABLE t; CREATE TABLE t (id int PRIMARY KEY, k text, v int) PARTITION BY HASH (id);
        CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE t1 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1)""")
    options = {"options": f"-cdefault_transaction_isolation={isolation}"}
    stop = threading.Event()

    def write(number):
        rng = random.Random(number)
        with db.connect() as connection:
            while not stop.is_set():
                with connection.transaction():
                    for _ in range(3):
                        row = [3 * rng.randrange(50) + number, rng.choice("abc"), rng.randrange(99)]
                        connection.execute("DELETE FROM t WHERE id = %s", row[:1])
                        if rng.random() < 0.7:
                            connection.execute("INSERT INTO t VALUES (%s, %s, %s)", row)

    with ThreadPoolExecutor() as pool, db.connect(**options) as builder:
        writers = [pool.submit(write, number) for number in range(3)]
        try:
            for _ in range(2):
                with leaving_nothing(conn), Subscriber(db, "SUBSCRIBE (TABLE t)", **options) as s:
                    s.take(200)
            builder.execute("CREATE STREAM CONCURRENTLY keys AS SELECT k FROM STREAMING t")
            builder.execute(f"CREATE STREAM CONCURRENTLY totals AS {TOTALS.format('STREAMING t')}")
            subscribers = {
                query: Subscriber(db, f"SUBSCRIBE {what}", **options) for what, query in [
                    ("totals", TOTALS.format("t")),
                    ("(TABLE t)", "TABLE t"),
                    ("(SELECT sum(total) FROM totals)", "SELECT sum(v) FROM t"),
                    ("(SELECT max(n) FROM totals)", f"SELECT max(n) FROM ({TOTALS.format('t')}) s"),
                ]
            }
            for subscriber in subscribers.values():
                subscriber.start()
        finally:
            stop.set()
        for writer in writers:
            writer.result()

    conn.execute("INSERT INTO t SELECT n, 'last', 1000 FROM generate_series(1000, 1200) n")
    for query, subscriber in subscribers.items():
        with subscriber:
            subscriber.follow_until(conn.execute(query).fetchall())
    assert value(conn, "SELECT sum(streamext.verify(stream)) FROM streamext.streams") == 0


@pytest.mark.parametrize("ending", ["timeout", "terminate", "failure", "drop", "first rows"])
def test_goes_however_it_ends(db, conn, ending):
    conn.execute("CREATE FUNCTION f(v int) RETURNS int IMMUTABLE RETURN 100 / v")
    if ending == "first rows":
        conn.execute("INSERT INTO t VALUES (3, 'c', 0)")
    options = {"options": "-cstatement_timeout=200"} if ending == "timeout" else {}
    action, error = {
        "timeout": ("SELECT", errors.QueryCanceled),
        "terminate": ("SELECT pg_terminate_backend({})", psycopg.OperationalError),
        "failure": ("INSERT INTO t VALUES (3, 'c', 0)", errors.DivisionByZero),
        "drop": ("DROP FUNCTION f CASCADE; CREATE FUNCTION f(v int) RETURNS int RETURN 100 / v",
                 errors.UndefinedTable),
        "first rows": ("SELECT", errors.DivisionByZero),
    }[ending]
    with leaving_nothing(conn), Subscriber(db, "SUBSCRIBE (SELECT f(v) FROM t)", **options) as s:
        with pytest.raises(error):
            s.start()
            conn.execute(action.format(s.pid))
            s.read_to_error()


def test_goes_after_a_crash(private_cluster):
    db = private_cluster.create_database("crash")
    db.psql("CREATE TABLE t (id int)")
    before = db.psql(FOOTPRINT)
    with Subscriber(db, "SUBSCRIBE (SELECT count(*) FROM t)").start() as s:
        assert db.psql(f"CHECKPOINT; {FOOTPRINT}") != before
        private_cluster.kill_backend(s.pid)
    wait_until(lambda: db.psql(FOOTPRINT) == before, "the temporary stream has gone")


def test_does_not_keep_its_stream(db, conn):
    with leaving_nothing(conn):
        conn.execute("CREATE STREAM copy AS SELECT id FROM STREAMING t")
        with Subscriber(db, "SUBSCRIBE copy").start() as s:
            conn.execute("DROP STREAM copy")
            with pytest.raises(errors.UndefinedTable, match='stream "copy" was dropped'):
                s.read_to_error()


def test_slow_subscriber(db, conn):
    """It holds no snapshot and no table's lock, batches go on, and in the end it gets an error."""
    conn.execute(f"INSERT INTO t SELECT n, {NOISE} FROM generate_series(3, 3000) n")
    conn.execute("CREATE STREAM wide AS SELECT * FROM STREAMING t")
    with (
        server_setting(conn, "streamext.max_backlog", "256kB"),
        leaving_nothing(conn),
        Subscriber(db, "SUBSCRIBE wide").start() as s,
    ):
        activity = f"FROM pg_stat_activity WHERE pid = {s.pid}"
        wait_for(conn, f"SELECT wait_event = 'ClientWrite' {activity}")
        assert value(conn, f"SELECT backend_xmin IS NULL AND backend_xid IS NULL {activity}")
        assert value(conn, "SELECT count(relation) FROM pg_locks WHERE pid = %s", s.pid) == 0

        conn.execute("UPDATE t SET v = 1")
        sync(conn)
        wait_until_trimmed(conn, "wide")
        with pytest.raises(errors.ConfigurationLimitExceeded, match="max_backlog"):
            s.read_to_error()


def test_a_failing_query_is_nothing_to_other_sessions(db, conn):
    """The subscriber is stuck sending, and so does not yet end."""
    conn.execute(f"INSERT INTO t SELECT n, {NOISE}, 1 FROM generate_series(3, 3000) n")
    with Subscriber(db, "SUBSCRIBE (SELECT k, 1 / v FROM t)").start() as s:
        conn.execute("INSERT INTO t VALUES (0, 'zero', 0)")
        sync(conn)
        with pytest.raises(errors.DivisionByZero):
            s.read_to_error()


def test_idle_subscriber_holds_no_snapshot_and_keeps_no_log(db, conn, totals):
    with Subscriber(db, "SUBSCRIBE totals").start() as s:
        conn.execute("INSERT INTO t VALUES (3, 'c', 1)")
        s.take(3)
        wait_until_trimmed(conn, "totals")
        assert value(conn, "SELECT pending_bytes FROM streamext.stat_streams"
                     " WHERE stream::text ^@ 'streamext_internal.subscriber_'") == 0
        wait_for(conn, "SELECT backend_xmin IS NULL FROM pg_stat_activity WHERE pid = %s", s.pid)


def test_backlog_of_stopped_streams(cluster, db, conn):
    conn.execute("""
        CREATE STREAM paused AS SELECT k FROM STREAMING t;
        CREATE STREAM failing AS SELECT k, 1 / v FROM STREAMING t;
        CREATE STREAM running AS SELECT k FROM STREAMING t;
        ALTER STREAM paused PAUSE""")
    insert = f"INSERT INTO t SELECT n, {NOISE}, 0 FROM generate_series(%s::int, %s) n"
    with server_setting(conn, "streamext.max_backlog", "256kB"):
        conn.execute(insert, [3, 350])
        for name in ["paused", "failing"]:
            wait_until(lambda: f'backlog of stream "{name}" is at' in cluster.log(), "it warns")
            assert state(conn, name) == name

        conn.execute(insert, [351, 700])
        wait_for(conn, "SELECT count(*) = 2 FROM streamext.streams WHERE state = 'broken'"
                 " AND last_error = 'its backlog exceeded streamext.max_backlog'")
        assert state(conn, "running") == "running"

    # Their log is trimmed even when no stream on it runs.
    conn.execute("DROP STREAM running")
    for number in range(2):
        conn.execute("DELETE FROM t WHERE v = 0 AND id %% 2 = %s", [number])
        wait_until_trimmed(conn, "t")
    conn.execute("REFRESH STREAM failing")
    assert (state(conn, "failing"), value(conn, "SELECT count(*) FROM failing")) == ("running", 2)


def test_subscriber_waits_for_the_catalog_without_other_locks(db, conn, totals):
    """DROP EXTENSION locks the catalog and the streams in no fixed order."""
    with (
        Subscriber(db, "SUBSCRIBE totals") as s, db.connect(autocommit=False) as dropper,
        ThreadPoolExecutor() as pool,
    ):
        s.take(2)
        with server_setting(conn, "streamext.wait_point", "before_commit"):
            conn.execute("UPDATE t SET v = 11 WHERE id = 1")
            worker_at(conn, "before_commit")
            lock = pool.submit(dropper.execute, "LOCK streamext_internal.progress")
            wait_for(conn, "SELECT pg_blocking_pids(%s) <> '{}'", dropper.info.backend_pid)
        lock.result()
        wait_until_blocked(conn, s.pid)
        held = "SELECT count(*) FROM pg_locks WHERE pid = %s AND relation = 'totals'::regclass"
        assert value(conn, held, s.pid) == 0
        dropper.commit()
        assert [line[1:] for line in s.take(2)] == [("-1", "a", "1", "10"), ("1", "a", "1", "11")]


def test_privileges(db, conn, totals, reader):
    def refused(what, message):
        with Subscriber(db, f"SUBSCRIBE {what}", user=reader) as s:
            with pytest.raises(errors.InsufficientPrivilege, match=message):
                s.start()

    query = f"({TOTALS.format('t')})"
    refused("totals", "stream totals")
    refused(query, "table t")
    conn.execute("GRANT SELECT ON t, totals TO reader")
    refused(query, "TRIGGER")
    conn.execute("GRANT TRIGGER ON t TO reader")

    for what, relation in [("totals", "totals"), (query, "t")]:
        with Subscriber(db, f"SUBSCRIBE {what}", user=reader) as s:
            s.take(2)
            conn.execute(f"REVOKE SELECT ON {relation} FROM reader")
            conn.execute("UPDATE t SET v = v + 1")
            with pytest.raises(errors.InsufficientPrivilege):
                s.take(1)

    conn.execute("GRANT SELECT ON totals TO reader; ALTER TABLE totals ENABLE ROW LEVEL SECURITY")
    refused("totals", "row security")
    conn.execute(f"REVOKE TEMPORARY ON DATABASE {db.name} FROM PUBLIC")
    refused(query, "TEMPORARY")


@pytest.mark.parametrize("statement, sqlstate", [
    ("SUBSCRIBE", "42601"),
    ("SUBSCRIBE SELECT 1", "42601"),
    ("SUBSCRIBE totals totals", "42601"),
    ("SUBSCRIBE (TABLE t) ORDER BY id", "42601"),
    ("SUBSCRIBE missing", "42P01"),
    ("SUBSCRIBE t", "42809"),
    ("SUBSCRIBE (SELECT 1)", "42P17"),
    ("SUBSCRIBE (SELECT missing FROM t)", "42703"),
    ("SUBSCRIBE (DELETE FROM t)", "0A000"),
    ("SUBSCRIBE (SELECT * INTO u FROM t)", "0A000"),
    ("SUBSCRIBE (WITH d AS (DELETE FROM t RETURNING *) TABLE d)", "0A000"),
    ("SUBSCRIBE (SELECT 1 FROM t JOIN totals ON total = id)", "55000"),
    ("SELECT 1; SUBSCRIBE totals", "25001"),
    ("BEGIN; SUBSCRIBE totals", "25001"),
    ("BEGIN; CREATE STREAM CONCURRENTLY c AS SELECT id FROM STREAMING t", "25001"),
    ("SELECT streamext.execute('SUBSCRIBE totals')", "0A000"),
])
def test_refusals(db, conn, totals, statement, sqlstate):
    with leaving_nothing(conn), db.connect() as other, pytest.raises(psycopg.Error) as caught:
        other.execute(statement)
    assert caught.value.sqlstate == sqlstate
