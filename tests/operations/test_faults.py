"""Errors and crashes at each wait point, lost processes, a full disk, and prepared transactions."""

import os
import subprocess
from contextlib import contextmanager

import psycopg
import pytest

from harness import value
from support.both_captures import CAPTURES, TABLE, catches_up, create_database, decoding_cluster
from support.waiting import sync, wait_for, wait_until

PROCESS = "SELECT min(pid) FROM pg_stat_activity WHERE backend_type = %s"
WRITE = "INSERT INTO t VALUES (1), (2), (2)"
MEGABYTE = 1024 * 1024


@pytest.fixture(scope="module")
def server(installation):
    with decoding_cluster(installation, "faults", max_worker_processes=16) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def shops(server):
    """A database for each kind of capture."""
    return {kind: create_database(server, f"by_{kind}", kind) for kind in CAPTURES}


@contextmanager
def wait_point_set(server, name):
    """Unlike server_setting() this outlasts a crash."""
    def set_to(setting):
        with server.database().connect() as connection:
            connection.execute(f"ALTER SYSTEM SET streamext.wait_point = '{setting}'")
            connection.execute("SELECT pg_reload_conf()")
            wait_for(connection, "SELECT current_setting('streamext.wait_point') = %s", setting)

    set_to(name)
    try:
        yield
    finally:
        set_to("")


def process_at(db, wait_point):
    """Write, and return the process that has got to the wait point with that."""
    with db.connect() as connection:
        connection.execute(WRITE)
        if wait_point == "no_confirm":
            sync(connection)
            return value(connection, f"{PROCESS} AND datname = %s", "streamext decoder", db.name)
        return wait_for(
            connection, "SELECT min(pid) FROM pg_stat_activity WHERE datname = %s AND query = %s",
            db.name, f"waiting at {wait_point}",
        )


@pytest.mark.parametrize("fault", ["pg_cancel_backend", "pg_terminate_backend", "crash"])
@pytest.mark.parametrize("wait_point, kinds", [
    ("after_snapshot", CAPTURES), ("before_commit", CAPTURES),
    ("before_decoding", ["logical"]), ("before_store", ["logical"]), ("no_confirm", ["logical"]),
])
def test_fault_at_a_wait_point_loses_and_repeats_nothing(server, shops, wait_point, kinds, fault):
    """A cancellation raises an error at the point."""
    databases = [shops[kind] for kind in kinds]
    with wait_point_set(server, wait_point):
        pids = [process_at(db, wait_point) for db in databases]
        for db in databases:
            db.psql(WRITE)  # This also flushes what the stopped process has written.
        if fault == "crash":
            server.kill_backend(pids[0])
        else:
            signalled = f"SELECT every({fault}(pid)) FROM unnest(ARRAY{pids}) pid"
            assert server.database().psql(signalled).split() == ["t"]
    for db in databases:
        catches_up(db)
    server.check_log()


@pytest.mark.parametrize("others", [[], ["streamext worker", "streamext decoder"]])
def test_terminated_launcher_comes_back(server, shops, others):
    with server.database().connect() as monitor:
        with wait_point_set(server, "before_commit"):
            for db in shops.values():
                process_at(db, "before_commit")
            launcher = value(monitor, PROCESS, "streamext launcher")
            monitor.execute(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
                " WHERE backend_type = ANY (%s)", [["streamext launcher", *others]],
            )
            for db in shops.values():
                db.psql(WRITE)
            wait_for(monitor, f"{PROCESS} AND pid <> %s", "streamext launcher", launcher)
        for db in shops.values():
            catches_up(db)
        decoders = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'streamext decoder'"
        wait_for(monitor, f"SELECT ({decoders}) = 1")


@pytest.mark.parametrize("mode", ["fast", "immediate"])
def test_prepared_transactions_outlast_a_restart(server, shops, mode):
    for db in shops.values():
        db.psql(f"""
            BEGIN; INSERT INTO t SELECT generate_series(1, 20000) % 7; SAVEPOINT s; {WRITE};
            ROLLBACK TO s; PREPARE TRANSACTION '{db.name} kept';
            BEGIN; {WRITE}; PREPARE TRANSACTION '{db.name} undone';
            {WRITE};
        """)
        catches_up(db)
    server.restart(mode)
    for db in shops.values():
        db.psql(WRITE)
        catches_up(db)
        db.psql(f"ROLLBACK PREPARED '{db.name} undone'; COMMIT PREPARED '{db.name} kept'")
        catches_up(db)


@pytest.mark.parametrize("kind", CAPTURES)
def test_prepared_ddl_outlasts_a_crash(server, kind):
    db = create_database(server, f"prepared_{kind}", kind, f"""{TABLE} {WRITE};
        CREATE STREAM total AS SELECT sum(v) FROM STREAMING t;
        CREATE TABLE u (v int); ALTER TABLE u REPLICA IDENTITY FULL;
        BEGIN; {WRITE}; TRUNCATE t; INSERT INTO t VALUES (7); PREPARE TRANSACTION 'emptied';
        BEGIN; INSERT INTO u VALUES (1); CREATE STREAM later AS SELECT sum(v) FROM STREAMING u;
        INSERT INTO u VALUES (2); PREPARE TRANSACTION 'created';
    """)
    server.restart("immediate")
    with db.connect() as connection:
        assert value(connection, "TABLE total") == 5
        connection.execute("COMMIT PREPARED 'emptied'")
        wait_for(connection, "SELECT sum = 7 FROM total")
        connection.execute("COMMIT PREPARED 'created'")
        wait_for(connection, "SELECT sum = 3 FROM later")
        connection.execute("INSERT INTO u VALUES (4)")
        wait_for(connection, "SELECT sum = 7 FROM later")
    server.drop_database(db.name)


@contextmanager
def full_disk(server):
    """No file can grow past the size of a WAL segment, so only the WAL has room."""
    def limit(size):
        owner = server.data_dir.stat()
        account = {"user": owner.st_uid, "group": owner.st_gid} if os.geteuid() == 0 else {}

        def apply(pid):
            command = ["prlimit", f"--pid={pid}", f"--fsize={size}:"]
            return subprocess.run(command, capture_output=True, **account).returncode == 0

        # New processes inherit it, and the others may exit meanwhile.
        assert apply((server.data_dir / "postmaster.pid").read_text().split()[0])
        for pid in server.database().psql("SELECT pid FROM pg_stat_activity").split():
            apply(pid)

    limit(16 * MEGABYTE)
    try:
        yield
    finally:
        limit("unlimited")


# 2,200 of these take 17 MB: compression finds no repeat within a value, or within a chunk.
NOISE = """
CREATE FUNCTION pool() RETURNS bytea IMMUTABLE LANGUAGE sql RETURN (
    SELECT string_agg(sha512(int4send(i)), '') FROM generate_series(1, 2000) i);
CREATE FUNCTION noise(v int) RETURNS bytea IMMUTABLE LANGUAGE sql
    RETURN int4send(v) || substr(pool(), v % 16 * 8000 + 1, 7996);
"""


@pytest.mark.parametrize("kind, query, clauses", [
    ("trigger", "SELECT v, noise(v) FROM STREAMING t", "USING mars3 WITH (compresstype = none)"),
    ("logical", "SELECT v, noise(v) FROM STREAMING t", ""),
    ("trigger", "SELECT v FROM STREAMING t GROUP BY v, noise(v)", ""),
], ids=["mars3", "heap", "state"])
def test_stream_fails_on_a_full_disk_and_heals(server, kind, query, clauses):
    db = create_database(server, "full", kind, f"""{TABLE} {NOISE} INSERT INTO t VALUES (0);
        CREATE STREAM wide AS ({query}) {clauses};
        CREATE STREAM below AS SELECT count(*), sum(v) FROM STREAMING wide;
    """)
    with db.connect() as connection:
        with full_disk(server):
            connection.execute("INSERT INTO t SELECT generate_series(1, 2200)")
            with pytest.raises(psycopg.Error, match="could not (extend|write)"):
                sync(connection, "wide")
            states = "SELECT state, last_error ~ 'file' FROM streamext.streams ORDER BY stream"
            assert connection.execute(states).fetchall() == [("failing", True), ("waiting", None)]
            assert value(connection, "SELECT count(*) FROM wide") == 1
            connection.execute("DELETE FROM t WHERE v = 0")
        wait_for(connection, "SELECT count = 2200 AND sum = 2201 * 1100 FROM below")
        assert value(connection, "SELECT count(DISTINCT v) FROM wide") == 2200
    server.drop_database(db.name)
    server.check_log()


@pytest.mark.parametrize("kind", CAPTURES)
def test_log_on_a_full_disk_loses_no_commit(server, kind):
    """With the trigger the writer gets the error. The decoder reports it, and tries again."""
    db = create_database(server, "full_log", kind, f"""{NOISE}
        CREATE TABLE t (v int, body bytea) PARTITION BY HASH (v);
        CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE t1 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1);
        CREATE STREAM total AS SELECT count(*), sum(length(body)) FROM STREAMING INSERT t;
    """)
    write = "INSERT INTO t SELECT v, noise(v) FROM generate_series(1, 2200) v"
    with db.connect() as connection:
        with full_disk(server):
            if kind == "trigger":
                with pytest.raises(psycopg.Error, match="could not extend"):
                    connection.execute(write)
            else:
                connection.execute(write)
                wait_for(connection, "SELECT last_error ~ 'decoding is failing: could not'"
                                     " FROM streamext.streams")
        connection.execute("INSERT INTO t VALUES (0, '')")
        due = (1, 0) if kind == "trigger" else (2201, 2200 * 8000)
        wait_until(lambda: connection.execute("TABLE total").fetchone() == due, "it has caught up")
    server.drop_database(db.name)
    server.check_log()
