"""Changes of meaning and their rebuilds, beside other sessions, crashes and dumps.

Every test runs with each kind of capture that CAPTURE lists.
"""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from psycopg import errors

from harness import value
from support.contents import rows, states
from support.subscriber import Subscriber
from support.waiting import blocked, server_setting, sync, wait_for, worker_at

pytestmark = pytest.mark.parametrize("capture", os.environ.get("CAPTURE", "trigger").split())

TOTALS = "SELECT k, sum(f(v)) FROM STREAMING t GROUP BY k"
SCHEMA = """
    CREATE TABLE t (id int PRIMARY KEY, k int, v int, w int);
    INSERT INTO t SELECT i, i % 2, i, -i FROM generate_series(1, 10) i;
    CREATE TABLE u (LIKE t INCLUDING ALL);
    INSERT INTO u VALUES (1, 1, 1000, 0);
    ALTER TABLE t REPLICA IDENTITY FULL;
    ALTER TABLE u REPLICA IDENTITY FULL;
    CREATE VIEW amounts AS SELECT id, v FROM t;
    CREATE FUNCTION f(v int) RETURNS int IMMUTABLE LANGUAGE sql RETURN v;

    -- Waits while another session has advisory lock v. A worker gives up on a lock after 10 ms.
    CREATE FUNCTION stall(v int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
    BEGIN
        WHILE NOT pg_try_advisory_xact_lock_shared(v) LOOP
            PERFORM pg_sleep(0.01);
        END LOOP;
        RETURN v;
    END $$"""
AT_FOURTH_ROW = "SELECT count(*) > 0 FROM streamext.stat_progress_fill WHERE rows_done = 3"
OTHER_AMOUNTS = {"column": "SELECT id, w AS v FROM t", "table": "SELECT id, v FROM u"}


@pytest.fixture
def schema(conn):
    conn.execute(SCHEMA)


@pytest.fixture
def totals(conn, schema):
    conn.execute(f"CREATE STREAM s AS {TOTALS}")
    conn.execute("CREATE STREAM below AS SELECT sum(sum) FROM STREAMING s")


def define(expression):
    return f"""CREATE OR REPLACE FUNCTION f(v int) RETURNS int IMMUTABLE LANGUAGE sql
        RETURN {expression}"""


def assert_follows(connection, query=TOTALS, stream="s"):
    sync(connection, stream)
    assert rows(connection, f"TABLE {stream}") == rows(connection, query.replace("STREAMING", ""))
    assert states(connection)[stream] == "running"


@contextmanager
def stalled_rebuild(connection):
    """Doubles f(), and holds the rebuild at the fourth row."""
    connection.execute("SELECT pg_advisory_lock(4)")
    connection.execute(define("2 * stall(v)"))
    wait_for(connection, AT_FOURTH_ROW)
    yield
    connection.execute("SELECT pg_advisory_unlock(4)")


@contextmanager
def warnings_of(connection):
    messages = []

    def note(notice):
        messages.append(f"{notice.message_primary} {notice.message_detail} {notice.message_hint}")

    connection.add_notice_handler(note)
    yield messages
    connection.remove_notice_handler(note)


def test_rebuild_blocks_neither_writers_nor_readers(conn, totals):
    conn.execute("SET lock_timeout = '10 s'")
    with stalled_rebuild(conn):
        conn.execute("INSERT INTO t VALUES (11, 2, 11); UPDATE t SET v = 50 WHERE id IN (1, 9)")
        conn.execute("DELETE FROM t WHERE id IN (2, 10)")
        assert rows(conn, "TABLE s") == [(0, 30), (1, 25)]
        assert value(conn, "TABLE below") == 55
        assert states(conn) == {"s": "rebuilding", "below": "waiting"}
        assert value(conn, "SELECT count(*) FROM streamext.stat_streams") == 2
        assert rows(conn, "SELECT stream, command, phase FROM streamext.stat_progress_fill") == [
            ("public.s", "rebuild", "computing")]
    assert_follows(conn)
    assert_follows(conn, "SELECT sum(f(v)) FROM t", "below")
    assert rows(conn, "TABLE streamext.stat_progress_fill") == []


def test_second_change_waits_for_the_rebuild_and_gets_its_own(db, conn, totals):
    with ThreadPoolExecutor(1) as pool, db.connect() as other:
        with stalled_rebuild(conn):
            second = pool.submit(other.execute, define("v * 3"))
            wait_for(conn, "SELECT pg_blocking_pids(%s) <> '{}'", other.info.backend_pid)
        second.result()
    assert_follows(conn)
    assert rows(conn, "TABLE s") == [(0, 90), (1, 75)]


@pytest.mark.parametrize("is_prepared", [False, True])
@pytest.mark.parametrize("need", OTHER_AMOUNTS)
def test_only_the_rebuild_waits_for_an_earlier_writer(db, conn, schema, need, is_prepared):
    query = "SELECT sum(v) FROM STREAMING amounts"
    conn.execute(f"CREATE STREAM s AS {query}; SET lock_timeout = '10 s'")
    # To let go of a table that no stream reads any more does wait, as DROP STREAM does.
    conn.execute("CREATE STREAM counted AS SELECT count(*) FROM STREAMING t")
    with db.connect() as writer:
        writer.execute("BEGIN; UPDATE t SET w = 100 WHERE id = 1; UPDATE u SET v = 7")
        if is_prepared:
            writer.execute("PREPARE TRANSACTION 'early'")
        conn.execute(f"CREATE OR REPLACE VIEW amounts AS {OTHER_AMOUNTS[need]}")
        conn.execute("UPDATE t SET w = 200 WHERE id = 2; INSERT INTO u VALUES (2, 0, 20)")
        with pytest.raises(errors.QueryCanceled):
            conn.execute("SELECT streamext.sync('s', '300 ms')")
        assert (states(conn)["s"], value(conn, "TABLE s")) == ("rebuilding", 55)
        writer.execute("COMMIT PREPARED 'early'" if is_prepared else "COMMIT")
    assert_follows(conn, query)
    conn.execute("UPDATE t SET w = w + 1; DELETE FROM u WHERE id = 1")
    assert_follows(conn, query)


def test_rebuild_that_needs_no_more_waits_for_no_writer(db, conn, totals):
    with db.connect(autocommit=False) as writer:
        writer.execute("UPDATE t SET v = 100 WHERE id = 1")
        conn.execute(define("-v"))
        assert_follows(conn)
    assert_follows(conn)


@pytest.mark.parametrize("mode", ["", "CONCURRENTLY"])
def test_creation_waits_for_an_open_change(db, conn, schema, mode):
    with db.connect(autocommit=False) as changer:
        changer.execute(define("v * 2"))
        with blocked(db, conn, f"CREATE STREAM {mode} s AS {TOTALS}") as (_, creation):
            changer.commit()
            creation.result()
    conn.execute("DELETE FROM t WHERE id = 1")
    assert_follows(conn)


@pytest.mark.parametrize("mode", ["", "CONCURRENTLY"])
def test_change_waits_for_a_fill(db, conn, schema, mode):
    conn.execute(define("stall(v)") + "; SELECT pg_advisory_lock(4)")
    with ThreadPoolExecutor(1) as pool, db.connect() as creator:
        creation = pool.submit(creator.execute, f"CREATE STREAM {mode} s AS {TOTALS}")
        wait_for(conn, AT_FOURTH_ROW)
        with blocked(db, conn, define("v * 2")) as (_, change):
            conn.execute("SELECT pg_advisory_unlock(4)")
            creation.result()
            change.result()
    conn.execute("DELETE FROM t WHERE id = 1")
    assert_follows(conn)


@pytest.mark.parametrize("change", [
    define("v * 2"),
    *(f"CREATE OR REPLACE VIEW amounts AS {query}" for query in OTHER_AMOUNTS.values()),
], ids=["function", *OTHER_AMOUNTS])
def test_change_while_a_concurrent_build_waits_for_writers(db, conn, schema, change):
    query = "SELECT sum(f(v)) FROM STREAMING amounts"
    with db.connect(autocommit=False) as writer:
        writer.execute("UPDATE t SET v = 100, w = 200 WHERE id = 1")
        with blocked(db, conn, f"CREATE STREAM CONCURRENTLY s AS {query}") as (_, creation):
            conn.execute(change)
            writer.commit()
            creation.result()
    conn.execute("UPDATE t SET w = w + 1; UPDATE u SET v = 5; DELETE FROM t WHERE id = 1")
    assert_follows(conn, query)


@pytest.mark.parametrize("is_created_first", [False, True])
def test_creation_beside_a_function_that_takes_over_a_name(db, conn, schema, is_created_first):
    conn.execute("""
        CREATE FUNCTION leaf(bigint) RETURNS int IMMUTABLE LANGUAGE sql RETURN 1;
        CREATE OR REPLACE FUNCTION f(v int) RETURNS int IMMUTABLE LANGUAGE sql
            AS 'SELECT leaf(v)'""")
    statements = ["CREATE FUNCTION leaf(int) RETURNS int IMMUTABLE LANGUAGE sql RETURN 2",
                  f"CREATE STREAM s AS {TOTALS}"]
    with db.connect(autocommit=False) as first:
        first.execute(statements.pop(is_created_first))
        with blocked(db, conn, statements.pop()) as (_, second):
            first.commit()
            second.result()
    assert_follows(conn)
    assert rows(conn, "TABLE s") == [(0, 10), (1, 10)]


def test_change_under_an_old_snapshot_finds_a_later_stream(db, conn, schema):
    with db.connect() as changer:
        changer.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        changer.execute("CREATE FUNCTION unused() RETURNS int LANGUAGE sql RETURN 1")
        conn.execute(f"CREATE STREAM s AS {TOTALS}; INSERT INTO t VALUES (11, 2, 11)")
        sync(conn)
        changer.execute(define("v * 2"))
        changer.execute("COMMIT")
    assert_follows(conn)


def test_creation_under_an_old_snapshot_uses_a_later_function(db, conn, schema):
    with db.connect() as creator:
        creator.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT f(v) FROM t")
        conn.execute(define("v * 2"))
        creator.execute(f"CREATE STREAM s AS {TOTALS}; COMMIT")
    assert_follows(conn)


def test_old_snapshot_keeps_the_old_rows(db, conn, totals):
    with db.connect() as reader:
        reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE s")
        conn.execute(define("v * 2"))
        assert_follows(conn)
        assert rows(reader, "TABLE s") == [(0, 30), (1, 25)]


@pytest.mark.parametrize("outcome", ["COMMIT", "ROLLBACK"])
def test_prepared_change(conn, totals, outcome):
    conn.execute(f"BEGIN; {define('v * 2')}; PREPARE TRANSACTION 'change'")
    conn.execute("DELETE FROM t WHERE id = 1")
    conn.execute(f"{outcome} PREPARED 'change'")
    assert_follows(conn)


@pytest.mark.parametrize("point", ["after_snapshot", "before_commit"])
def test_crash_during_a_rebuild(private_cluster, point):
    db = private_cluster.create_database("crashing")
    with db.connect() as conn:
        conn.execute(f"{SCHEMA}; CREATE STREAM s AS {TOTALS}; ALTER STREAM s PAUSE")
        conn.execute(define("v * 2"))
        with server_setting(conn, "streamext.wait_point", point):
            conn.execute("ALTER STREAM s RESUME")
            worker_at(conn, point)
            conn.execute("SET synchronous_commit = on; DELETE FROM t WHERE id = 1")
            private_cluster.restart("immediate")
            with pytest.raises(errors.OperationalError):
                conn.execute("SELECT")
    with db.connect() as conn:
        assert (states(conn), rows(conn, "TABLE s")) == ({"s": "rebuilding"}, [(0, 30), (1, 25)])
        conn.execute("ALTER SYSTEM RESET streamext.wait_point")
        conn.execute("SELECT pg_reload_conf()")
        assert_follows(conn)
        assert rows(conn, "TABLE s") == [(0, 60), (1, 48)]


@pytest.mark.parametrize("change", [
    define("v * 2"),
    *(f"CREATE OR REPLACE VIEW amounts AS {query}" for query in OTHER_AMOUNTS.values()),
    "CREATE OR REPLACE VIEW amounts AS SELECT k AS id, max(v) AS v FROM t GROUP BY k",
], ids=["function", *OTHER_AMOUNTS, "state"])
def test_dump_while_a_rebuild_is_pending(private_cluster, capture, change):
    db = private_cluster.create_database("dumped")
    query = "SELECT sum(f(v)) FROM STREAMING amounts"
    with db.connect() as conn:
        conn.execute(f"{SCHEMA}; CREATE STREAM s AS {query}; ALTER STREAM s PAUSE")
        conn.execute(f"DELETE FROM t WHERE id = 1; {change}; DELETE FROM t WHERE id = 10")
    private_cluster.database().psql("CREATE DATABASE restored TEMPLATE template0")
    restored = private_cluster.database("restored")
    restored.psql(db.run("pg_dump"))
    with restored.connect() as conn:
        if capture == "logical":  # A dump carries no replication slot.
            assert states(conn) == {"s": "broken"}
            conn.execute("REFRESH STREAM s")
        conn.execute("ALTER STREAM s RESUME")
        assert_follows(conn, query)
        conn.execute("UPDATE t SET v = v + 1, w = 3; UPDATE u SET v = 1")
        assert_follows(conn, query)


@pytest.mark.parametrize("statement", [
    "ALTER STREAM s SET (on_error = 'skip')",
    "ALTER STREAM s SET (capture = 'trigger')",
    "ALTER STREAM s SET (capture = 'logical')",
    "ALTER STREAM s OWNER TO pg_database_owner; ALTER STREAM s OWNER TO postgres",
    "EXPLAIN STREAM s",
    "REFRESH STREAM s",
    "SELECT streamext.verify('s'), streamext.forget_rejected_rows('s')",
    "TABLE streamext.stat_streams; TABLE streamext.rejected_rows",
    "CREATE STREAM below AS SELECT count(*) FROM STREAMING s",
    "TRUNCATE t",
])
def test_statement_while_the_state_is_of_a_former_plan(conn, schema, statement):
    query = "SELECT id, sum(v) FROM STREAMING amounts GROUP BY id"
    conn.execute(f"""GRANT ALL ON t, amounts TO pg_database_owner;
        CREATE STREAM s AS {query}; ALTER STREAM s PAUSE""")
    conn.execute("""DELETE FROM t WHERE id = 1;
        CREATE OR REPLACE VIEW amounts AS SELECT k AS id, max(w) AS v FROM t GROUP BY k""")
    conn.execute(statement)
    conn.execute("INSERT INTO t VALUES (11, 1, 0, 7); ALTER STREAM s RESUME")
    assert_follows(conn, query)
    conn.execute("DELETE FROM t WHERE id IN (2, 11)")
    assert_follows(conn, query)


def test_failing_rebuild_backs_off(conn, totals):
    conn.execute("""
        CREATE SEQUENCE attempts;
        CREATE SEQUENCE last_xid;
        CREATE FUNCTION checked(v int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
        BEGIN
            IF v = 10 THEN
                -- The search for the bad row calls this again in the same transaction.
                PERFORM nextval('attempts') FROM last_xid WHERE last_value <> txid_current();
                PERFORM setval('last_xid', txid_current());
                RAISE 'bad value';
            END IF;
            RETURN -v;
        END $$""")
    began = time.monotonic()
    conn.execute(define("checked(v)"))
    wait_for(conn, "SELECT last_value >= 5 FROM attempts")
    # The pauses begin at 0.1 s and double. Reading the catalog anew may bring one further attempt.
    assert time.monotonic() - began > 0.7
    assert states(conn) == {"s": "failing", "below": "waiting"}
    assert rows(conn, "TABLE s") == [(0, 30), (1, 25)]
    conn.execute("DELETE FROM t WHERE id = 10")
    assert_follows(conn)
    assert rows(conn, "TABLE streamext.stat_progress_fill") == []


@pytest.mark.parametrize("subject", ["s", f"({TOTALS})"], ids=["stream", "query"])
def test_subscriber_gets_the_difference(db, conn, totals, subject):
    with Subscriber(db, f"SUBSCRIBE {subject}") as subscriber:
        subscriber.follow_until([(0, 30), (1, 25)])
        conn.execute(define("v * 2"))
        subscriber.follow_until([(0, 60), (1, 50)])
        conn.execute("DELETE FROM t WHERE id = 1")
        subscriber.follow_until([(0, 60), (1, 48)])


@pytest.mark.parametrize("need", OTHER_AMOUNTS)
def test_subscriber_to_a_query_follows_a_view(db, conn, schema, need):
    query = "SELECT sum(v) FROM STREAMING amounts"
    with Subscriber(db, f"SUBSCRIBE ({query})") as subscriber:
        subscriber.follow_until([(55,)])
        for statement in [f"CREATE OR REPLACE VIEW amounts AS {OTHER_AMOUNTS[need]}",
                          "UPDATE t SET w = 1; UPDATE u SET v = 2"]:
            conn.execute(statement)
            subscriber.follow_until(rows(conn, query.replace("STREAMING", "")))


def test_rebuild_judges_rejected_rows_again(conn, schema):
    conn.execute(define("60 / (v - 1)"))
    conn.execute(f"CREATE STREAM s AS ({TOTALS}) WITH (on_error = 'skip')")
    rejected = "SELECT data->>'v' FROM streamext.rejected_rows"
    assert rows(conn, rejected) == [("1",)]
    conn.execute(define("60 / (v - 2)"))
    assert_follows(conn, "SELECT k, sum(f(v)) FROM t WHERE v <> 2 GROUP BY k")
    assert rows(conn, rejected) == [("2",)]
    conn.execute("DELETE FROM t WHERE id < 3")
    assert_follows(conn)
    assert rows(conn, rejected) == []


@pytest.mark.parametrize("method", ["heap", "mars3"])
def test_rebuild_brings_back_no_expired_row(conn, schema, method):
    query = "SELECT at, sum(f(v)) FROM STREAMING readings GROUP BY at"
    conn.execute(f"""
        CREATE TABLE readings AS SELECT now() - v * interval '1 day' AS at, v FROM t;
        CREATE STREAM s AS ({query}) USING {method}
            WITH (retention = '84 hours', time_column = at)""")
    conn.execute(define("v * 2"))
    sync(conn)
    assert rows(conn, "SELECT sum FROM s") == [(2,), (4,), (6,)]
    conn.execute("DELETE FROM readings WHERE v IN (1, 9)")
    sync(conn)
    assert rows(conn, "SELECT sum FROM s") == [(4,), (6,)]


@pytest.fixture
def strangers(conn, schema):
    """The author owns f() and the type mood, and may read nothing. The keeper owns the streams."""
    conn.execute("""
        CREATE ROLE author; CREATE ROLE keeper;
        GRANT CREATE ON SCHEMA public TO author, keeper;
        CREATE TYPE mood AS ENUM ('calm');
        ALTER TYPE mood OWNER TO author;
        ALTER FUNCTION f OWNER TO author;
        ALTER TABLE t OWNER TO keeper;
        ALTER TABLE u OWNER TO keeper""")
    yield
    conn.execute("RESET SESSION AUTHORIZATION")
    conn.execute("SET client_min_messages = error; DROP OWNED BY keeper, author CASCADE")
    conn.execute("DROP ROLE author, keeper")


@pytest.mark.parametrize("changer", ["author", "postgres"])
def test_code_runs_as_the_owner_whoever_changes_it(conn, strangers, changer):
    """The call in LIMIT runs while the changing statement plans the stream."""
    conn.execute(f"""SET SESSION AUTHORIZATION keeper;
        CREATE STREAM s AS SELECT f(v) FROM STREAMING t ORDER BY id LIMIT f(1);
        SET SESSION AUTHORIZATION {changer}""")
    with warnings_of(conn) as messages:
        conn.execute("""
            CREATE OR REPLACE FUNCTION f(v int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
            BEGIN
                ASSERT current_user = 'keeper' AND session_user = 'keeper';
                RETURN 2;
            END $$""")
    assert (messages, value(conn, "SELECT current_user")) == ([], changer)
    conn.execute("RESET SESSION AUTHORIZATION")
    assert_follows(conn, "VALUES (2), (2)")


@pytest.mark.parametrize("level", ["NOTICE", "WARNING", "EXCEPTION"])
def test_only_an_owner_hears_from_the_owners_code(conn, strangers, level):
    conn.execute(f"""SET SESSION AUTHORIZATION keeper;
        CREATE FUNCTION audited(m text) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
        BEGIN
            IF enum_last(NULL::mood)::text <> m THEN
                RAISE {level} 'the amount is %', (SELECT v FROM u);
            END IF;
            RETURN 1;
        END $$;
        CREATE STREAM s AS SELECT v FROM STREAMING t ORDER BY id LIMIT audited('calm');
        RESET SESSION AUTHORIZATION""")
    with warnings_of(conn) as messages, conn.transaction(force_rollback=True):
        conn.execute("ALTER TYPE mood RENAME VALUE 'calm' TO 'cross'")
    assert ("SQLSTATE P0001" if level == "EXCEPTION" else "the amount is 1000") in str(messages)

    conn.execute("SET SESSION AUTHORIZATION author")
    with warnings_of(conn) as messages:
        conn.execute("ALTER TYPE mood RENAME VALUE 'calm' TO 'cross'")
    assert "1000" not in str(messages + rows(conn, "SELECT last_error FROM streamext.streams"))


def test_function_in_a_policy_of_a_lookup(conn, strangers):
    conn.execute("""
        CREATE TABLE rate AS SELECT generate_series(0, 1) AS k;
        GRANT SELECT ON rate TO keeper;
        ALTER TABLE rate ENABLE ROW LEVEL SECURITY;
        CREATE POLICY open ON rate USING (true);
        SET SESSION AUTHORIZATION keeper;
        CREATE STREAM s AS SELECT id FROM STREAMING t JOIN rate USING (k);
        RESET SESSION AUTHORIZATION""")
    with warnings_of(conn) as messages, conn.transaction():
        conn.execute(define("v + 0"))
        assert messages == []
        conn.execute("ALTER POLICY open ON rate USING (f(k) = 1)")
        conn.execute(define("1 - v"))
    assert len(messages) == 1 and "keeps its past results" in messages[0]
    conn.execute("INSERT INTO t VALUES (11, 1), (12, 0); DELETE FROM t WHERE id > 2 AND id < 11")
    assert_follows(conn, "VALUES (1), (2), (12)")


@pytest.fixture
def folder(conn):
    """Where the private installation keeps its extensions' scripts."""
    return Path(value(conn, "SELECT setting FROM pg_config WHERE name = 'SHAREDIR'"), "extension")


@pytest.mark.parametrize("need", OTHER_AMOUNTS)
def test_change_in_an_extension_script(conn, schema, folder, need):
    (folder / "tariff.control").write_text("default_version = '1'\nrelocatable = true\n")
    (folder / "tariff--1.sql").write_text("""
        CREATE FUNCTION tariff(v int) RETURNS int IMMUTABLE LANGUAGE sql RETURN v;
        CREATE VIEW billed AS SELECT id, v FROM t;""")
    (folder / "tariff--1--2.sql").write_text(f"""
        CREATE OR REPLACE FUNCTION tariff(v int) RETURNS int IMMUTABLE LANGUAGE sql RETURN v * 2;
        CREATE OR REPLACE VIEW billed AS {OTHER_AMOUNTS[need]};""")
    query = "SELECT sum(tariff(v)) FROM STREAMING billed"
    conn.execute(f"CREATE EXTENSION tariff; CREATE STREAM s AS {query}")
    conn.execute("ALTER EXTENSION tariff UPDATE TO '2'")
    conn.execute("UPDATE t SET w = 1; UPDATE u SET v = 2")
    assert_follows(conn, query)
    assert value(conn, """SELECT count(*) FROM pg_depend JOIN pg_extension e ON e.oid = refobjid
        WHERE deptype = 'e' AND extname = 'tariff'""") in (2, 4)  # From 17, with the view's types.


def test_extension_script_takes_over_a_name(conn, schema, folder):
    (folder / "leaves.control").write_text("default_version = '1'\nrelocatable = true\n")
    (folder / "leaves--1.sql").write_text(
        "CREATE FUNCTION leaf(int) RETURNS int IMMUTABLE LANGUAGE sql RETURN 2;")
    conn.execute(f"""
        CREATE FUNCTION leaf(bigint) RETURNS int IMMUTABLE LANGUAGE sql RETURN 1;
        CREATE OR REPLACE FUNCTION f(v int) RETURNS int IMMUTABLE LANGUAGE sql
            AS 'SELECT leaf(v)';
        CREATE STREAM s AS {TOTALS}""")
    for statement, total in [("CREATE EXTENSION leaves", 10), ("DROP EXTENSION leaves", 5)]:
        conn.execute(statement)
        assert_follows(conn, f"VALUES (0, {total}), (1, {total})")
