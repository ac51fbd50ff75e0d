"""Fills as other sessions see them: their progress, OR REPLACE, and resuming after a gap."""

import pytest
from psycopg import errors

from harness import value
from support.waiting import blocked, server_setting, sync, wait_for, wait_until

PROGRESS = """SELECT stream, command, phase, stage, stages, rows_done
    FROM streamext.stat_progress_fill"""


@pytest.fixture(autouse=True)
def schema(conn):
    """stall(v) and the trigger function stall() wait while this session has advisory lock v."""
    conn.execute("""
        CREATE TABLE t (id int PRIMARY KEY, v int);
        INSERT INTO t SELECT i, i FROM generate_series(1, 100) i;
        CREATE FUNCTION stall(v int) RETURNS int IMMUTABLE LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(v); RETURN v; END';
        CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM public.stall(NEW.v); RETURN NEW; END'""")


def stalled_at(conn, v):
    wait_for(conn, "SELECT count(*) > 0 FROM pg_locks"
             " WHERE locktype = 'advisory' AND objid = %s AND NOT granted", v)


def rows(conn, query):
    return conn.execute(query).fetchall()


def test_progress_of_create(db, conn):
    conn.execute("SELECT pg_advisory_lock(31), pg_advisory_lock(71)")
    statement = 'CREATE STREAM "S" AS SELECT stall(v) % 2, count(*) FROM STREAMING t GROUP BY 1'
    with blocked(db, conn, statement) as (pid, future):
        assert rows(conn, PROGRESS) == [('public."S"', "CREATE STREAM", "computing", 1, 1, 30)]
        assert value(conn, "SELECT pid FROM streamext.stat_progress_fill") == pid
        conn.execute("SELECT pg_advisory_unlock(31)")
        stalled_at(conn, 71)
        assert value(conn, "SELECT rows_done FROM streamext.stat_progress_fill") == 70
        conn.execute("SELECT pg_advisory_unlock(71)")
        future.result()
        assert rows(conn, PROGRESS) == []


def test_progress_is_for_owner_and_monitors(cluster, db, conn):
    conn.execute("""
        CREATE ROLE fill_owner; CREATE ROLE fill_other; CREATE ROLE fill_monitor;
        GRANT pg_read_all_stats TO fill_monitor;
        GRANT SELECT, TRIGGER ON t TO fill_owner;
        CREATE STREAM s AS SELECT stall(v) FROM STREAMING t;
        ALTER STREAM s OWNER TO fill_owner;
        SELECT pg_advisory_lock(1)""")
    with blocked(db, conn, "REFRESH STREAM s"):
        for role, count in [("fill_owner", 1), ("fill_monitor", 1), ("fill_other", 0)]:
            conn.execute(f"SET ROLE {role}")
            assert len(rows(conn, PROGRESS)) == count
        conn.execute("RESET ROLE")
        elsewhere = cluster.create_database("fills_elsewhere")
        assert elsewhere.psql(PROGRESS) == ""
        cluster.drop_database(elsewhere.name)

    # The process was terminated.
    wait_until(lambda: rows(conn, PROGRESS) == [], "its report goes")
    conn.execute("DROP OWNED BY fill_owner; DROP ROLE fill_owner, fill_other, fill_monitor")


def test_failed_fill_leaves_no_report(conn):
    with pytest.raises(errors.DivisionByZero):
        conn.execute("CREATE STREAM s AS SELECT 1 / (v - 50) FROM STREAMING t")
    assert rows(conn, PROGRESS) == []


def test_stream_is_readable_while_replaced(db, conn):
    conn.execute("""
        CREATE STREAM s AS SELECT id, v FROM STREAMING t WHERE id <= 50;
        CREATE STREAM below AS SELECT count(*) FROM STREAMING s;
        CREATE TRIGGER stall BEFORE INSERT ON s FOR EACH ROW EXECUTE FUNCTION stall();
        SELECT pg_advisory_lock(61); SET lock_timeout = '30 s'""")
    counts = "SELECT (SELECT count(*) FROM s), (TABLE below)"
    statement = "CREATE OR REPLACE STREAM s AS SELECT id, v FROM STREAMING t"
    with blocked(db, conn, statement) as (_, future):
        assert rows(conn, PROGRESS) == [
            ("public.s", "CREATE OR REPLACE STREAM", "writing", None, None, 10)]
        assert rows(conn, counts) == [(50, 50)]
        assert value(conn, "SELECT count(*) FROM streamext.streams, streamext.stat_streams") == 4
        conn.execute("SELECT pg_advisory_unlock(61)")
        future.result()
    assert rows(conn, counts) == [(100, 100)]


def test_verify_waits_for_the_new_definition(db, conn):
    conn.execute("CREATE TABLE u AS TABLE t; CREATE STREAM s AS SELECT v FROM STREAMING t")
    with db.connect(autocommit=False) as replacer:
        replacer.execute("CREATE OR REPLACE STREAM s AS SELECT -v AS v FROM STREAMING u")
        with blocked(db, conn, "SELECT streamext.verify('s')") as (_, future):
            replacer.commit()
            assert future.result().fetchall() == [(0,)]


def test_concurrent_replacement_blocks_nobody(db, conn):
    conn.execute("""
        CREATE STREAM s AS SELECT id FROM STREAMING t;
        CREATE STREAM below AS SELECT count(*) FROM STREAMING s;
        SELECT pg_advisory_lock(1); SET lock_timeout = '30 s'""")
    statement = "CREATE OR REPLACE STREAM CONCURRENTLY s AS SELECT id, stall(v) FROM STREAMING t"
    with db.connect(autocommit=False) as writer:
        writer.execute("UPDATE t SET v = 200 WHERE id = 2")
        with blocked(db, conn, statement) as (_, future):
            assert rows(conn, PROGRESS)[0][2] == "waiting for writers"
            conn.execute("INSERT INTO t VALUES (101, 101)")
            writer.commit()
            stalled_at(conn, 1)
            conn.execute("UPDATE t SET v = 300 WHERE id = 3; DELETE FROM t WHERE id IN (4, 5)")
            assert rows(conn, "SELECT count(*), count(stall) FROM s") == [(100, 0)]
            conn.execute("SELECT pg_advisory_unlock(1)")
            future.result()
    sync(conn, "below")
    assert rows(conn, "TABLE s ORDER BY id") == rows(conn, "TABLE t ORDER BY id")
    assert value(conn, "TABLE below") == 99


def test_overtaken_concurrent_build_gives_way(db, conn):
    """The first has waited for the writers of t only, so it must not fill a query over u."""
    conn.execute("CREATE TABLE u (v int); CREATE STREAM kept AS SELECT id FROM STREAMING t")
    statement = "CREATE OR REPLACE STREAM CONCURRENTLY s AS SELECT v FROM STREAMING {}"
    with db.connect(autocommit=False) as of_t, db.connect(autocommit=False) as of_u:
        of_t.execute("INSERT INTO t VALUES (101, 101)")
        of_u.execute("INSERT INTO u VALUES (7)")
        with blocked(db, conn, statement.format("t")) as (_, first):
            with blocked(db, conn, statement.format("u")) as (_, second):
                of_t.commit()
                with pytest.raises(errors.ObjectInUse, match="was replaced"):
                    first.result()
                of_u.commit()
                second.result()
    assert rows(conn, "TABLE s") == [(7,)]


def test_subscriber_keeps_its_columns(db, conn):
    conn.execute("CREATE STREAM s AS SELECT id FROM STREAMING t WHERE id = 1")
    subscriber = db.connect()
    with pytest.raises(errors.QueryCanceled), subscriber.cursor().copy("SUBSCRIBE s") as copy:
        assert copy.read_row()[1:] == ("1", "1")
        conn.execute("CREATE OR REPLACE STREAM s AS SELECT id, v FROM STREAMING t WHERE id <= 2")
        assert copy.read_row()[1:] == ("1", "2")
        subscriber.cancel()
        copy.read_row()
    subscriber.close()


def test_resume_force_after_too_much_backlog(cluster, conn):
    conn.execute("""
        CREATE TABLE ev (word text);
        INSERT INTO ev VALUES ('before');
        CREATE STREAM words AS SELECT count(word) FROM STREAMING INSERT ev;
        CREATE STREAM present AS SELECT count(word) FROM STREAMING ev;
        ALTER STREAM words PAUSE; ALTER STREAM present PAUSE""")
    with server_setting(conn, "streamext.max_backlog", "64kB"):
        conn.execute("INSERT INTO ev SELECT md5(i::text) FROM generate_series(1, 20000) i")
        wait_for(conn, "SELECT bool_and(state = 'broken') FROM streamext.streams")
    assert 'stream "words" is broken: its backlog exceeded' in cluster.log()

    for statement, remedy in [
        ("ALTER STREAM words RESUME", "ALTER STREAM words RESUME FORCE"),
        ("REFRESH STREAM words", "REFRESH STREAM words FORCE"),
        ("ALTER STREAM present RESUME FORCE", "REFRESH STREAM present;"),
    ]:
        with pytest.raises(errors.ObjectNotInPrerequisiteState) as refusal:
            conn.execute(statement)
        assert remedy in refusal.value.diag.message_hint

    conn.execute("ALTER STREAM words RESUME FORCE")
    conn.execute("INSERT INTO ev VALUES ('after')")
    sync(conn, "words")
    assert value(conn, "TABLE words") == 2
    conn.execute("REFRESH STREAM words FORCE")
    assert value(conn, "TABLE words") == 20002
