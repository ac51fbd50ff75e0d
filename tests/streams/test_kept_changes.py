"""SUBSCRIBE with numbers and progress lines, waiting in changes(), and trimming."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from psycopg import errors

from harness import value
from support.kept_copy import KeptCopy
from support.subscriber import Subscriber
from support.waiting import server_setting, sync, wait_for

TOTALS = "SELECT k, sum(v) FROM STREAMING t GROUP BY k"
NULL = "\\N"


@pytest.fixture(autouse=True)
def totals(conn):
    conn.execute("CREATE TABLE t (k text, v int); INSERT INTO t VALUES ('a', 10)")
    conn.execute(f"CREATE STREAM totals AS ({TOTALS}) WITH (keep_changes = '1 day')")


def write(conn, statement):
    conn.execute(statement)
    sync(conn)


def kept_table(conn):
    return value(conn, "SELECT 'streamext_internal.changes_' || id FROM streamext_internal.stream"
                 " WHERE target = 'totals'::regclass")


def wait_until_waiting(conn, connection):
    wait_for(conn, "SELECT wait_event_type = 'Extension' FROM pg_stat_activity WHERE pid = %s",
             connection.info.backend_pid)


def test_subscribe_uses_the_numbers(db, conn):
    write(conn, "INSERT INTO t VALUES ('a', 1)")
    with Subscriber(db, "SUBSCRIBE totals") as present, \
            Subscriber(db, "SUBSCRIBE totals SINCE 0 WITH (progress)") as resumed, \
            Subscriber(db, "subscribe totals since 1 with (progress = off)") as current:
        assert present.take(1) == [("1", "1", "a", "11")]
        assert resumed.take(3) == [
            ("1", "-1", "a", "10"), ("1", "1", "a", "11"), ("1", "0", NULL, NULL)]
        current.start()
        conn.execute("INSERT INTO t VALUES ('b', 2)")
        assert present.take(1) == current.take(1) == [("2", "1", "b", "2")]
        assert resumed.take(2) == [("2", "1", "b", "2"), ("2", "0", NULL, NULL)]
        assert value(conn, "SELECT count(*) FROM streamext.stat_streams") == 1

        # A subscription keeps the columns that it began with.
        conn.execute("""CREATE OR REPLACE STREAM totals AS (SELECT k, sum(v), 7 FROM STREAMING t
            WHERE k = 'a' GROUP BY k) WITH (keep_changes = '1 day')""")
        assert sorted(present.take(3)) == [
            ("3", "-1", "a", "11"), ("3", "-1", "b", "2"), ("3", "1", "a", "11")]


@pytest.mark.parametrize("statement", [
    "SUBSCRIBE totals WITH (progress)",
    "SUBSCRIBE plain WITH (progress true)",
    f"SUBSCRIBE ({TOTALS}) WITH (progress)",
    "COPY (SUBSCRIBE totals WITH (progress)) TO STDOUT",
    f"copy ( subscribe ({TOTALS}) with (progress) ) to stdout (FORMAT 'text');",
])
def test_progress_ends_the_present_rows_and_each_batch(db, conn, statement):
    write(conn, "TRUNCATE t")
    conn.execute(f"CREATE STREAM plain AS {TOTALS}")
    first = 1 if "totals" in statement else 0
    with Subscriber(db, statement) as s:
        assert s.take(1) == [(str(first), "0", NULL, NULL)]
        conn.execute("INSERT INTO t VALUES ('b', 2)")
        assert s.take(2) == [(str(first + 1), "1", "b", "2"), (str(first + 1), "0", NULL, NULL)]


def test_refusals(db, conn):
    conn.execute(f"CREATE STREAM plain AS {TOTALS}; CREATE STREAM input (v int)")
    for statement, sqlstate in {
        "SUBSCRIBE input SINCE 0": "0A000",
        "ALTER STREAM input SET (keep_changes = '1 h')": "22023",
        "SUBSCRIBE totals SINCE 1": "55000",
        "SUBSCRIBE plain SINCE 0": "55000",
        "SUBSCRIBE (TABLE t) SINCE 0": "0A000",
        "SUBSCRIBE totals SINCE": "42601",
        "SUBSCRIBE totals SINCE 1.5": "42601",
        "SUBSCRIBE totals SINCE 99999999999999999999": "22003",
        "SUBSCRIBE totals WITH (snapshot)": "42601",
        "SUBSCRIBE totals WITH (progress = 7)": "42601",
        "SUBSCRIBE totals WITH (progress) SINCE 0": "42601",
        "COPY (SUBSCRIBE": "42601",
        "COPY (SUBSCRIBE totals totals) TO STDOUT": "42601",
        "COPY (SUBSCRIBE totals) TO 'file'": "42601",
        "COPY (SUBSCRIBE totals) TO STDOUT (FORMAT csv)": "0A000",
        "SELECT 1; COPY (SUBSCRIBE totals) TO STDOUT": "25001",
        "SELECT streamext.execute('COPY (SUBSCRIBE totals) TO STDOUT')": "0A000",
    }.items():
        with pytest.raises(psycopg.Error) as caught:
            conn.execute(statement)
        assert caught.value.sqlstate == sqlstate, statement


@pytest.mark.parametrize("statement, sqlstate", [
    ("DROP STREAM totals", "42P01"),
    ("ALTER STREAM totals RESET (keep_changes)", "55000"),
    ("ALTER STREAM totals RESET (keep_changes); ALTER STREAM totals SET (keep_changes = '1 h')",
     "55000"),
    ("REVOKE SELECT ON totals FROM bob; INSERT INTO t VALUES ('secret', 1)", "42501"),
    ("ALTER TABLE totals ENABLE ROW LEVEL SECURITY; INSERT INTO t VALUES ('secret', 1)", "42501"),
])
def test_waiting_clients_block_no_ddl_and_notice_it(roles, db, conn, statement, sqlstate):
    conn.execute("GRANT SELECT ON totals TO bob")
    with Subscriber(db, "SUBSCRIBE totals SINCE 0", user="bob") as subscriber, \
            db.connect(user="bob") as poller, ThreadPoolExecutor(1) as pool:
        poll = pool.submit(poller.execute, "SELECT streamext.changes(NULL::totals, 0, '1 min')")
        subscriber.start()
        wait_until_waiting(conn, poller)
        conn.execute(statement)
        with pytest.raises(psycopg.Error) as caught:
            subscriber.take(1)
        assert caught.value.sqlstate == poll.exception().sqlstate == sqlstate


def test_a_client_resumes_after_its_stream_was_broken(db, conn):
    client = KeptCopy(conn, "totals")
    write(conn, "INSERT INTO t VALUES ('b', 2)")
    with server_setting(conn, "streamext.max_backlog", "1MB"):
        conn.execute("ALTER STREAM totals PAUSE")
        conn.execute("""INSERT INTO t SELECT string_agg(md5(n || '/' || i), ''), n
            FROM generate_series(1, 100) n, generate_series(1, 1000) i GROUP BY n""")
        wait_for(conn, "SELECT state = 'broken' FROM streamext.streams")
    client.follow(conn)
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="broken"):
        client.follow(conn)
    conn.execute("REFRESH STREAM totals")
    client.follow(conn)
    assert client.batch == 2


def test_the_option_takes_effect_between_two_batches(conn):
    conn.execute(f"CREATE STREAM plain AS {TOTALS}")
    for _ in range(2):
        write(conn, "INSERT INTO t VALUES ('a', 1)")
        conn.execute("INSERT INTO t VALUES ('a', 1)")
        conn.execute("ALTER STREAM plain SET (keep_changes = '1 h')")
        client = KeptCopy(conn, "plain")
        write(conn, "INSERT INTO t VALUES ('a', 1)")
        client.follow(conn)
        conn.execute("ALTER STREAM plain RESET (keep_changes)")


def test_only_a_call_that_waits_sees_past_its_snapshot(db, conn):
    with db.connect() as poller, ThreadPoolExecutor(1) as pool:
        poller.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        poll = pool.submit(
            poller.execute,
            "SELECT batch, data::text FROM streamext.changes(NULL::totals, 0, '1 min')")
        wait_until_waiting(conn, poller)
        conn.execute("INSERT INTO t VALUES ('b', 2)")
        assert poll.result().fetchall() == [(1, "(b,2)")]
        assert value(poller, "SELECT streamext.last_batch('totals')") == 0
        assert value(poller, "SELECT count(*) FROM streamext.changes(NULL::totals, 0)") == 0


@pytest.mark.parametrize(
    "clause", ["", "PARTITION BY RANGE (id) (START (0) END (9) EVERY (5))"],
    ids=["plain", "parted"])
def test_a_snapshot_from_before_a_rewrite_gets_no_number(db, conn, clause):
    conn.execute("CREATE TABLE items (id int, v int); INSERT INTO items VALUES (1, 1)")
    conn.execute(f"""CREATE STREAM copied AS (SELECT * FROM STREAMING items)
                     WITH (keep_changes = '1 day') {clause}""")
    with db.connect() as client:
        client.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
        conn.execute("ALTER TABLE items ALTER v TYPE bigint")
        with pytest.raises(errors.SerializationFailure):
            client.execute("SELECT streamext.last_batch('copied')")
        client.execute("ROLLBACK; BEGIN ISOLATION LEVEL REPEATABLE READ")
        assert value(client, "SELECT streamext.last_batch('copied')") == 0
        assert client.execute("TABLE copied").fetchall() == [(1, 1)]


def test_the_table_of_changes_hides_what_the_stream_hides(roles, db, conn):
    write(conn, "INSERT INTO t VALUES ('b', 2); ALTER TABLE totals ENABLE ROW LEVEL SECURITY")
    with db.connect(user="writer") as other:
        for statement in ("SELECT batch FROM {}", "COPY {} TO STDOUT", "DELETE FROM {}"):
            with pytest.raises(errors.InsufficientPrivilege):
                other.execute(statement.format(kept_table(conn)))


def test_changes_go_after_their_time_while_the_stream_is_idle(db, conn):
    table = kept_table(conn)
    write(conn, "INSERT INTO t VALUES ('b', 2)")
    with db.connect() as earlier:
        earlier.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
        conn.execute("ALTER STREAM totals SET (keep_changes = '1 ms')")
        wait_for(conn, f"SELECT count(chunk) = 0 FROM {table}")
        assert value(earlier, "SELECT count(*) FROM streamext.changes(NULL::totals, 0)") == 1
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="no longer keeps"):
        conn.execute("SELECT streamext.changes(NULL::totals, 0)")

    # A client that has missed nothing can resume however late.
    assert value(conn, "SELECT count(*) FROM streamext.changes(NULL::totals, 1)") == 0
    write(conn, "INSERT INTO t VALUES ('c', 3)")
    wait_for(conn, f"SELECT count(chunk) = 0 FROM {table}")
    assert conn.execute(f"SELECT batch FROM {table}").fetchall() == [(2,)]
    assert value(conn, "SELECT streamext.last_batch('totals')") == 2


def test_a_long_history_is_no_backlog(db, conn):
    conn.execute("CREATE STREAM wide AS (SELECT * FROM STREAMING t) WITH (keep_changes = '1 day')")
    with server_setting(conn, "streamext.max_backlog", "1MB"), \
            Subscriber(db, "SUBSCRIBE wide SINCE 0") as stalled:
        conn.execute("DROP STREAM totals")
        stalled.start()
        for v in range(4):
            write(conn, f"""INSERT INTO t SELECT string_agg(md5(n || '/' || i), ''), {v}
                FROM generate_series(1, 30) n, generate_series(1, 1000) i GROUP BY n""")
        assert value(conn, "SELECT pending_bytes = 0 AND state_bytes > 1e6"
                     " FROM streamext.stat_streams")
        with Subscriber(db, "SUBSCRIBE wide SINCE 0") as late:
            lines = late.take(120)
        assert [(batch, v) for batch, _, _, v in lines] == [
            (str(v + 1), str(v)) for v in range(4) for _ in range(30)]
        assert stalled.take(120) == lines


@pytest.mark.parametrize("query, is_stored", [
    ("SELECT k, v FROM STREAMING INSERT t", False),
    ("SELECT k, v FROM t", False),
    ("SELECT k, max(v) FROM t GROUP BY k", False),
    ("SELECT k, v FROM STREAMING replaceable", True),
])
def test_a_subscribed_query_keeps_no_rows(db, conn, query, is_stored):
    conn.execute("CREATE VIEW replaceable AS TABLE t")
    with Subscriber(db, f"SUBSCRIBE ({query})") as s:
        assert s.take(1) == [("0", "1", "a", "10")]
        conn.execute("INSERT INTO t SELECT i, i FROM generate_series(1, 2000) i")
        added = [(str(i), str(i)) for i in range(1, 2001)]
        assert sorted(s.take(2000)) == sorted(("1", "1", *row) for row in added)
        if "INSERT" not in query:
            conn.execute("DELETE FROM t WHERE k <> 'a'")
            assert sorted(s.take(2000)) == sorted(("2", "-1", *row) for row in added)
            conn.execute("UPDATE t SET v = 11")
            assert s.take(2) == [("3", "-1", "a", "10"), ("3", "1", "a", "11")]
        assert is_stored == value(conn, """SELECT pg_relation_size(stream) > 0
            FROM streamext.stat_streams WHERE stream::text LIKE '%subscribed_query%'""")
