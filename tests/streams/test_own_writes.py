"""Reading your own writes: commits that wait, and sync() on a standby.

sql_tests/commit_wait.sql and own_writes.sql have what one session can show.
"""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness import decoding_settings, standby_of, value
from support.both_captures import CAPTURES, create_database, decoding_cluster
from support.waiting import server_setting, sync, wait_for

WAITING = "-c streamext.synchronous_commit=on -c streamext.commit_timeout=2min"

SCHEMA = """
CREATE TABLE t (client int, v int);
ALTER TABLE t REPLICA IDENTITY FULL;
CREATE TABLE plain (v int);
CREATE STREAM sums AS SELECT client, sum(v) FROM STREAMING t GROUP BY client;
CREATE STREAM below AS SELECT client, sum FROM STREAMING sums;
"""
SHOWN = "SELECT coalesce(max(sum), 0) FROM below WHERE client = %s"


@pytest.fixture(scope="module")
def primary(installation):
    with decoding_cluster(installation, "own_writes", max_worker_processes=16) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def standby(installation, primary):
    settings = {
        **decoding_settings(installation), "max_worker_processes": 16, "cluster_name": "second",
        "hot_standby_feedback": "on",
    }
    with standby_of(primary, "own_writes_standby", settings) as cluster:
        yield cluster


@pytest.fixture(params=CAPTURES)
def source(request, primary):
    """A database with the SCHEMA, under each kind of capture."""
    database = create_database(primary, "source", request.param, SCHEMA)
    yield database
    primary.check_log()
    primary.drop_database("source")


def waiting_connection(database):
    """A connection whose commits wait, and the list that collects its warnings."""
    connection = database.connect(options=WAITING)
    warnings = []
    connection.add_notice_handler(lambda notice: warnings.append(notice.message_primary))
    return connection, warnings


def wait_for_event(connection, pid, event):
    query = "SELECT count(*) > 0 FROM pg_stat_activity WHERE pid = %s AND wait_event = %s"
    wait_for(connection, query, pid, event)


def wait_for_replay(connection, replica):
    """Waits for all that has committed synchronously."""
    position = value(connection, "SELECT pg_current_wal_flush_lsn()")
    wait_for(replica, "SELECT pg_last_wal_replay_lsn() >= %s::pg_lsn", position)


def connect_to_copy(source, standby):
    with source.connect() as conn, standby.database().connect() as replica:
        wait_for_replay(conn, replica)
    return standby.database(source.name).connect()


def test_no_client_reads_a_stale_stream(source):
    def write_and_read(client):
        writer, warnings = waiting_connection(source)
        with writer, source.connect() as reader:
            for count in range(1, 61):
                writer.execute("INSERT INTO t VALUES (%s, 1)", [client])
                assert value(reader, SHOWN, client) == count
        assert warnings == []

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(write_and_read, range(16)))


def test_concurrent_commits_share_a_batch(source):
    batches = "SELECT batches FROM streamext.stat_streams WHERE stream = 'sums'::regclass"
    writers = [waiting_connection(source)[0] for _ in range(8)]
    with source.connect() as conn, source.connect() as locker, ThreadPoolExecutor(8) as pool:
        sync(conn)
        before = value(conn, batches)
        with locker.transaction():
            locker.execute("LOCK TABLE sums IN SHARE MODE")
            commits = [pool.submit(w.execute, "INSERT INTO t VALUES (0, 1)") for w in writers]
            for writer in writers:
                wait_for_event(conn, writer.info.backend_pid, "Extension")
        for commit in commits:
            commit.result().connection.close()
        assert (value(conn, SHOWN, 0), value(conn, batches)) == (8, before + 1)


def test_terminating_a_session_that_waits(source):
    writer, warnings = waiting_connection(source)
    with source.connect() as conn, source.connect() as locker, ThreadPoolExecutor(1) as pool:
        pid = writer.info.backend_pid
        with locker.transaction():
            locker.execute("LOCK TABLE sums IN SHARE MODE")
            commit = pool.submit(writer.execute, "INSERT INTO t VALUES (0, 1)")
            wait_for_event(conn, pid, "Extension")
            assert value(conn, "SELECT count(*) FROM pg_locks WHERE pid = %s", pid) == 0
            assert value(conn, "SELECT pg_terminate_backend(%s, 60000)", pid)
        commit.exception()
        writer.close()
        assert "terminating connection" in warnings[0]
        sync(conn)
        assert value(conn, SHOWN, 0) == 1


def test_a_commit_warns_of_a_rebuild_and_of_a_broken_stream(db, conn):
    conn.execute("""
        CREATE TABLE t (v int);
        CREATE VIEW chosen AS SELECT v FROM t;
        CREATE STREAM s AS SELECT sum(v) FROM STREAMING chosen""")
    writer, warnings = waiting_connection(db)
    with writer:
        with writer.transaction():
            writer.execute("CREATE OR REPLACE VIEW chosen AS SELECT -v AS v FROM t")
            writer.execute("INSERT INTO t VALUES (1)")
        sync(conn)
        assert value(conn, "TABLE s") == -1
        conn.execute("CREATE OR REPLACE VIEW chosen AS SELECT 1 AS v")
        writer.execute("INSERT INTO t VALUES (1)")
    assert [text for text in warnings if text.startswith("commit")] == [
        'commit did not wait for stream "s", which is rebuilding',
        'commit did not wait for stream "s", which is broken',
    ]


def test_beside_synchronous_replication(source, standby):
    writer, warnings = waiting_connection(source)
    replica = connect_to_copy(source, standby)
    pid = writer.info.backend_pid
    with writer, replica, source.connect() as conn, ThreadPoolExecutor(1) as pool:
        writer.execute("SET synchronous_commit = remote_apply")
        with server_setting(conn, "synchronous_standby_names", "second"):
            wait_for(conn, "SELECT sync_state = 'sync' FROM pg_stat_replication")
            writer.execute("INSERT INTO t VALUES (0, 1)")
            assert value(conn, SHOWN, 0) == 1
            sync(replica, "below")
            assert value(replica, SHOWN, 0) == 1

            # A commit that waits for the standby holds up neither batches nor their waiters.
            replica.execute("SELECT pg_wal_replay_pause()")
            try:
                wait_for(replica, "SELECT pg_get_wal_replay_pause_state() = 'paused'")
                commit = pool.submit(writer.execute, "INSERT INTO t VALUES (0, 2)")
                wait_for_event(conn, pid, "SyncRep")
                with source.connect(options=f"{WAITING} -c synchronous_commit=local") as local:
                    local.execute("INSERT INTO t VALUES (1, 4)")
                    assert (value(conn, SHOWN, 0), value(conn, SHOWN, 1)) == (1, 4)
                    with local.transaction(force_rollback=True):
                        local.execute("INSERT INTO t VALUES (1, 8)")
                        local.execute("SELECT streamext.sync('below', own_writes => true)")
                        assert (value(local, SHOWN, 0), value(local, SHOWN, 1)) == (1, 12)
            finally:
                replica.execute("SELECT pg_wal_replay_resume()")
            commit.result()
            assert value(conn, SHOWN, 0) == 3
    assert warnings == []


def test_sync_on_a_standby_waits_for_what_has_been_replayed(source, standby):
    with connect_to_copy(source, standby) as replica, source.connect() as conn:
        for count in range(1, 4):
            conn.execute("INSERT INTO t VALUES (0, 1)")
            wait_for(replica, "SELECT count(*) = %s FROM t", count)
            sync(replica, "below" if count % 2 else None)
            assert value(replica, SHOWN, 0) == count

        # No batch follows a commit that no stream reads.
        conn.execute("INSERT INTO plain VALUES (1)")
        wait_for_replay(conn, replica)
        sync(replica)

        with source.connect() as locker, locker.transaction():
            locker.execute("LOCK TABLE sums IN SHARE MODE")
            conn.execute("INSERT INTO t VALUES (0, 1)")
            wait_for_replay(conn, replica)
            with pytest.raises(psycopg.errors.QueryCanceled, match="batches run on the primary"):
                replica.execute("SELECT streamext.sync('below', '200 ms')")
            replica.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="too old"):
            sync(replica, "below")
        replica.execute("ROLLBACK")
        assert value(replica, SHOWN, 0) == 4

        conn.execute("ALTER STREAM sums PAUSE")
        wait_for_replay(conn, replica)
        with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="paused"):
            sync(replica, "below")


@pytest.mark.parametrize("source", ["logical"], indirect=True)
def test_sync_on_a_standby_waits_for_the_decoder(source, standby):
    with connect_to_copy(source, standby) as replica, source.connect() as conn:
        with server_setting(conn, "streamext.wait_point", "before_decoding"):
            wait_for(conn, "SELECT count(*) > 0 FROM pg_stat_activity WHERE query = %s",
                     "waiting at before_decoding")
            conn.execute("INSERT INTO t VALUES (0, 1)")
            wait_for_replay(conn, replica)
            with pytest.raises(psycopg.errors.QueryCanceled):
                replica.execute("SELECT streamext.sync('sums', '200 ms')")
        sync(replica, "below")
        assert value(replica, SHOWN, 0) == 1
