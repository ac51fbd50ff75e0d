"""Statements about a whole database with live streams, and dropping the extension."""

import psycopg
import pytest

from harness import value
from support.both_captures import (
    CAPTURES, STREAMS, TABLE, catches_up, create_database, decoding_cluster,
)
from support.waiting import server_setting, sync, wait_for, worker_at

WRITE = "INSERT INTO t VALUES (1), (2)"
OURS = "FROM pg_stat_activity WHERE backend_type ~ '^(streamext|mars3) ' AND datid IS NOT NULL"
NOTHING_LEFT = f"SELECT NOT EXISTS (SELECT {OURS}) AND NOT EXISTS (TABLE pg_replication_slots)"

pytestmark = pytest.mark.parametrize("kind", CAPTURES)


@pytest.fixture(scope="module")
def server(installation):
    with decoding_cluster(installation, "databases", allow_in_place_tablespaces="on") as cluster:
        cluster.database().psql("CREATE TABLESPACE elsewhere LOCATION ''")
        yield cluster


@pytest.fixture
def admin(server):
    """A connection to another database. Each test must leave no worker and no slot."""
    with server.database().connect() as connection:
        yield connection
        left = value(connection, """SELECT ARRAY(SELECT datname::text FROM pg_database
            WHERE oid >= 16384)""")
        for name in left:  # Only a test that has failed leaves one.
            server.drop_database(name)
        wait_for(connection, NOTHING_LEFT)
    server.check_log()


def test_database_is_copied_moved_renamed_and_dropped_in_mid_batch(server, admin, kind):
    db = create_database(server, "live", kind)
    with server_setting(admin, "streamext.wait_point", "before_commit"):
        for statement in (
            "CREATE DATABASE copied TEMPLATE live",
            "CREATE DATABASE cloned TEMPLATE live STRATEGY file_copy",
            *(["ALTER DATABASE live SET TABLESPACE elsewhere"] if kind == "trigger" else []),
            "ALTER DATABASE live RENAME TO renamed",
        ):
            with db.connect() as connection:
                connection.execute(WRITE)
                worker_at(connection, "before_commit")
            admin.execute(statement)
            if statement.startswith("CREATE"):
                # Its workers would stop at the wait point too, and use up the pool.
                admin.execute(f"ALTER DATABASE {statement.split()[2]} ALLOW_CONNECTIONS false")
                admin.execute(f"SELECT pg_terminate_backend(pid) {OURS} AND datname <> 'live'")
    catches_up(server.database("renamed"))

    for name in "copied", "cloned":
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
        copy = server.database(name)
        if kind == "logical":  # A slot cannot be copied with its database.
            assert copy.psql("SELECT state FROM streamext.streams").split() == ["broken"] * 3
            copy.psql("""REFRESH STREAM total; REFRESH STREAM events FORCE;
                REFRESH STREAM chained;""")
        catches_up(copy)
        copy.psql(WRITE)
        catches_up(copy)
        admin.execute(f"DROP DATABASE {name}")

    with server_setting(admin, "streamext.wait_point", "after_snapshot"):
        with server.database("renamed").connect() as connection:
            connection.execute(WRITE)
            worker_at(connection, "after_snapshot")
            admin.execute("DROP DATABASE renamed WITH (FORCE)")


def test_database_is_moved_once_it_has_no_slot(server, admin, kind):
    db = create_database(server, "moved", kind)
    switch = "ALTER STREAM total SET ({0}); ALTER STREAM events SET ({0});"
    switch += "ALTER STREAM chained SET ({0});"
    move = "ALTER DATABASE moved SET TABLESPACE elsewhere"
    db.psql(WRITE)
    if kind == "logical":
        with pytest.raises(psycopg.errors.ObjectInUse, match="logical capture"):
            admin.execute(move)
        db.psql(switch.format("capture = 'trigger'"))
        wait_for(admin, "SELECT count(*) = 0 FROM pg_replication_slots")
    admin.execute(move)
    db.psql(switch.format(f"capture = '{kind}'") + WRITE)
    catches_up(db)
    admin.execute("DROP DATABASE moved")


def test_streams_go_on_after_a_statement_that_fails_or_is_undone(server, admin, kind):
    db = create_database(server, "kept", kind)
    admin.execute("ALTER DATABASE kept IS_TEMPLATE true")
    db.psql(WRITE)
    with pytest.raises(psycopg.Error, match="template"):
        admin.execute("DROP DATABASE kept")
    admin.execute("BEGIN; ALTER DATABASE kept RENAME TO other; ROLLBACK")
    db.psql(f"BEGIN; DROP EXTENSION streamext CASCADE; ROLLBACK; {WRITE}")
    catches_up(db)
    admin.execute("ALTER DATABASE kept IS_TEMPLATE false")
    admin.execute("DROP DATABASE kept")


def test_backlog_is_applied_when_a_database_is_opened_again(server, admin, kind):
    db = create_database(server, "closed", kind)
    with db.connect() as connection:
        admin.execute("ALTER DATABASE closed ALLOW_CONNECTIONS false")
        admin.execute(
            f"SELECT pg_terminate_backend(pid, 60000) {OURS} AND backend_type = 'streamext worker'"
        )
        connection.execute(WRITE)
        admin.execute("ALTER DATABASE closed ALLOW_CONNECTIONS true")
    catches_up(db)
    admin.execute("DROP DATABASE closed")


def test_dropped_extension_leaves_no_trigger_slot_or_worker(server, admin, kind):
    db = create_database(server, "removed", kind, f"""{TABLE} {STREAMS}
        CREATE TABLE parts (k int, at timestamptz) PARTITION BY LIST (k);
        CREATE TABLE part PARTITION OF parts DEFAULT;
        ALTER TABLE part REPLICA IDENTITY FULL;
        CREATE STREAM split AS (SELECT k FROM STREAMING parts JOIN t ON v = k)
            PARTITION BY RANGE (k) (START (0) END (2) EVERY (1));
        CREATE STREAM paused AS SELECT window_start, count(*) FROM tumble(part, at, 1m) GROUP BY 1;
        ALTER STREAM paused PAUSE;
        CREATE STREAM failing AS SELECT 1 / k FROM STREAMING parts;
    """)
    write = f"{WRITE}; INSERT INTO parts VALUES (0, now())"
    with (
        server_setting(admin, "streamext.keep_slot", "on"),
        db.connect() as connection, db.connect() as subscriber,
    ):
        subscriber.pgconn.send_query(b"SUBSCRIBE (SELECT v FROM t)")
        assert subscriber.pgconn.get_result().status == psycopg.pq.ExecStatus.COPY_OUT
        connection.execute(write)
        with pytest.raises(psycopg.errors.DivisionByZero):
            sync(connection)
        connection.execute("DROP EXTENSION streamext CASCADE")
        wait_for(admin, NOTHING_LEFT)
        wait_for(admin, "SELECT count(*) = 0 FROM pg_stat_activity WHERE pid = %s"
                 " AND state = 'active'", subscriber.info.backend_pid)
        subscriber.close()
        connection.execute(write)
        assert connection.execute("""SELECT
            ARRAY(SELECT relname::text FROM pg_class WHERE oid >= 16384 ORDER BY 1),
            ARRAY(SELECT tgname::text FROM pg_trigger UNION SELECT evtname FROM pg_event_trigger
                  UNION SELECT nspname FROM pg_namespace WHERE oid >= 16384)
        """).fetchone() == (["part", "parts", "t"], [])
    admin.execute("DROP DATABASE removed")


def test_sleeping_worker_exits_with_the_extension(server, admin, kind):
    db = create_database(server, "asleep", kind)
    db.psql("SELECT streamext.sync()")
    # With nothing left to trim, it would look again only after a minute.
    slept = wait_for(admin, f"""SELECT min(state_change) {OURS}
        AND backend_type = 'streamext worker' AND state_change < now() - interval '1.2 s'""")
    db.psql("DROP EXTENSION streamext CASCADE")
    wait_for(admin, f"{NOTHING_LEFT} AND now() < %s + interval '55 s'", slept)
    admin.execute("DROP DATABASE asleep")
