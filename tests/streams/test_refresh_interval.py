"""refresh_interval together with workers, locks, other servers and dumps."""

import psycopg
import pytest

from harness import value
from support.contents import rows, states
from support.dumps import load
from support.waiting import sync, wait_for, wait_until

POLLED = """
CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 10);
CREATE MATERIALIZED VIEW m AS SELECT sum(v) AS total FROM t;
CREATE STREAM polled AS (SELECT total FROM STREAMING m) WITH (refresh_interval = '{0}');
CREATE STREAM joined AS (SELECT id, total FROM STREAMING t, STREAMING m)
    WITH (refresh_interval = '{0}');
"""

FUNCTIONS = """
CREATE TYPE mood AS ENUM ('sad', 'happy');
CREATE TABLE label (id int PRIMARY KEY, mood mood);
INSERT INTO label VALUES (1, 'sad');
CREATE FUNCTION expanded(int) RETURNS mood STABLE LANGUAGE sql
    AS 'SELECT mood FROM label WHERE id = $1';
CREATE FUNCTION called(int) RETURNS mood STABLE LANGUAGE plpgsql
    AS 'BEGIN RETURN expanded($1); END';
CREATE VIEW moods AS SELECT expanded(id), called(id), expanded(id)::text AS word FROM t;
CREATE STREAM events AS SELECT * FROM STREAMING INSERT moods;
"""


def set_clock(db, conn, year):
    conn.execute(f"ALTER DATABASE {db.name} SET streamext.test_clock = '{year}-01-01'")


def test_refreshes_go_on_unasked_after_a_restart(private_cluster):
    db = private_cluster.create_database("restarted")
    db.psql(POLLED.format("100 ms"))
    private_cluster.restart()

    # Nothing that is captured changes, and nothing calls sync().
    with db.connect() as conn:
        first = value(conn, "SELECT now()")
        wait_for(conn, "SELECT min(refreshed_at) > %s FROM streamext.stat_streams", first)
        conn.execute("REFRESH MATERIALIZED VIEW m WITH NO DATA")
        wait_until(lambda: set(states(conn).values()) == {"failing"}, "failing")
        conn.execute("UPDATE t SET v = 20; REFRESH MATERIALIZED VIEW m")
        wait_for(conn, "SELECT (TABLE polled) = 20 AND (SELECT total FROM joined) = 20")


def test_refreshes_take_a_tenth_of_the_time(conn):
    conn.execute("""
        CREATE TABLE t AS SELECT 1 AS id;
        CREATE FUNCTION slow(int) RETURNS int STABLE LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_sleep(0.03); RETURN $1; END';
        CREATE STREAM s AS (SELECT slow(id) FROM STREAMING t) WITH (refresh_interval = '1 ms')""")
    times = ["-infinity"]
    for _ in range(3):
        later = "SELECT max(refreshed_at) FROM streamext.stat_streams WHERE refreshed_at > %s"
        times.append(wait_for(conn, later, times[-1]))

    # The first of the three may be the fill's.
    assert (times[3] - times[2]).total_seconds() >= 0.3


def test_captured_changes_pass_a_locked_materialized_view(db, conn):
    set_clock(db, conn, 2030)
    conn.execute(POLLED.format("1 min"))
    conn.execute("DROP STREAM polled; ALTER TABLE t SET (autovacuum_enabled = off)")
    conn.execute("INSERT INTO t VALUES (2, 20)")
    sync(conn)

    with db.connect(autocommit=False) as refresher:
        refresher.execute("REFRESH MATERIALIZED VIEW m")
        set_clock(db, conn, 2031)
        conn.execute("INSERT INTO t VALUES (3, 30)")
        sync(conn)
        assert rows(conn, "TABLE joined") == [(1, 10), (2, 10), (3, 10)]
    wait_for(conn, "SELECT bool_and(total = 30) FROM joined")


def test_foreign_server_that_is_down(cluster, db, conn):
    remote = cluster.create_database(f"{db.name}_remote", extension=False)
    remote.psql("CREATE TABLE t AS SELECT 1 AS v")
    set_clock(db, conn, 2030)
    conn.execute(f"""
        CREATE EXTENSION postgres_fdw;
        CREATE SERVER other FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '{remote.socket_dir}',
            port '{remote.port}', dbname '{remote.name}', keep_connections 'off');
        CREATE USER MAPPING FOR CURRENT_USER SERVER other OPTIONS (user '{conn.info.user}');
        CREATE FOREIGN TABLE t (v int) SERVER other""")
    conn.execute("""CREATE STREAM s AS (SELECT sum(v) FROM STREAMING t)
        WITH (refresh_interval = '1 h')""")

    remote.psql("INSERT INTO t VALUES (2)")
    conn.execute(f"ALTER DATABASE {remote.name} ALLOW_CONNECTIONS false")
    set_clock(db, conn, 2031)
    with pytest.raises(psycopg.OperationalError, match="could not connect to server"):
        sync(conn)
    assert (states(conn), value(conn, "TABLE s")) == ({"s": "failing"}, 1)

    conn.execute(f"ALTER DATABASE {remote.name} ALLOW_CONNECTIONS true")
    sync(conn)
    assert (states(conn), value(conn, "TABLE s")) == ({"s": "running"}, 3)
    cluster.drop_database(remote.name)


def test_dump_and_restore(cluster, db, conn):
    conn.execute(POLLED.format("1 day") + FUNCTIONS)
    conn.execute("ALTER STREAM joined SET (refresh_interval = 'off'); DELETE FROM t")
    sync(conn)
    copy = cluster.create_database(f"{db.name}_copy", extension=False)
    assert load(copy, db.run("pg_dump")) == ""

    with copy.connect() as restored:
        with pytest.raises(psycopg.errors.DependentObjectsStillExist):
            restored.execute("ALTER TABLE label DROP COLUMN mood")
        restored.execute("""
            INSERT INTO t VALUES (2, 5);
            UPDATE label SET mood = 'happy';
            REFRESH MATERIALIZED VIEW m""")
        set_clock(copy, restored, 2100)
        sync(restored)
        assert set(states(restored).values()) == {"running"}
        assert rows(restored, "TABLE polled") == [(5,)]
        assert rows(restored, "TABLE joined") == [(2, 10)]
        assert rows(restored, "TABLE events") == [("happy",) * 3, (None,) * 3]
    cluster.drop_database(copy.name)
