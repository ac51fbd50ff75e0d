"""Streams on a streaming standby, and after it has taken over."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness import decoding_settings, standby_of, value
from support import shapes
from support.menagerie import Menagerie
from support.waiting import sync, wait_for


def wait_for_replay(primary, replica):
    primary.execute("CHECKPOINT")
    position = value(primary, "SELECT pg_current_wal_flush_lsn()")
    wait_for(replica, "SELECT pg_last_wal_replay_lsn() >= %s::pg_lsn", position)


def test_promotion_under_load(installation, private_cluster):
    settings = decoding_settings(installation)
    private_cluster.restart(settings=settings)
    db = private_cluster.create_database("busy")
    with db.connect() as conn:
        shapes.create_streams(conn)
        conn.execute("CREATE STREAM entries AS SELECT count(*) FROM STREAMING INSERT credit")
        conn.execute("CREATE TABLE decoded AS SELECT 1 AS v")
        conn.execute("""CREATE STREAM slotted AS (SELECT sum(v) FROM STREAMING INSERT decoded)
            WITH (capture = 'logical')""")
    writers = [shapes.Writer(n) for n in range(3)]
    with standby_of(private_cluster, "promoted", settings) as standby, ThreadPoolExecutor() as pool:
        promoted = standby.database("busy")
        with promoted.connect() as replica:
            runs = [pool.submit(writer.run, db, float("inf")) for writer in writers]
            try:
                wait_for(replica, "SELECT count > 100 FROM entries")
                assert value(replica, shapes.BOOKS_BALANCE)
                # The primary goes on, so the standby's history ends in the middle of things.
                replica.execute("SELECT pg_promote()")
            finally:
                private_cluster.stop("immediate")
            assert all(isinstance(run.exception(), psycopg.OperationalError) for run in runs)

            replica.execute("INSERT INTO decoded VALUES (10)")
            with pytest.raises(psycopg.Error, match="replication slot"):
                sync(replica, "slotted")
            replica.execute("REFRESH STREAM slotted FORCE")
            shapes.assert_streams_equal_queries(replica)
            shapes.Writer("after").run(promoted, 40)
            shapes.assert_streams_equal_queries(replica)
            assert value(replica, "TABLE entries") == value(replica, "SELECT count(*) FROM credit")
            assert value(replica, "TABLE slotted") == 11


def test_every_kind_of_stream_resumes(private_cluster):
    with standby_of(private_cluster, "promoted_whole") as standby:
        menagerie = Menagerie(private_cluster, "kept")
        with private_cluster.database().connect() as conn, standby.database().connect() as replica:
            wait_for_replay(conn, replica)
            assert "filled_part" in standby.database("kept").run("pg_dump", "-Uapp")
            private_cluster.stop("immediate")
            replica.execute("SELECT pg_promote()")
        menagerie.check(standby.database("kept"))
