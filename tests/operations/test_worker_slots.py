"""A server that has too few of max_worker_processes."""

import psycopg
import pytest

from harness import value
from support.both_captures import TABLE, create_database, decoding_cluster
from support.waiting import wait_for, wait_until

TOTAL = f"{TABLE} CREATE STREAM total AS SELECT sum(v) FROM STREAMING t;"


@pytest.fixture
def server(installation, request):
    """Without the launcher of logical replication, only streamext takes slots."""
    name = request.node.originalname
    with decoding_cluster(installation, name, max_logical_replication_workers=0) as cluster:
        yield cluster


def wait_for_sum(db, expected):
    with db.connect() as connection:
        wait_for(connection, "SELECT sum = %s FROM total", expected)


def test_streams_say_that_they_wait_for_a_slot(server):
    databases = [create_database(server, kind, kind, TOTAL) for kind in ("trigger", "logical")]
    for slots in 0, 1:  # None for the launcher; none for a worker.
        server.restart(settings={"max_worker_processes": slots})
        for db in databases:
            with db.connect() as connection:
                connection.execute("INSERT INTO t VALUES (1)")
                wait_for(connection, """SELECT state = 'waiting'
                    AND last_error ~ 'max_worker_processes' FROM streamext.streams""")
                with pytest.raises(psycopg.errors.QueryCanceled) as timeout:
                    connection.execute("SELECT streamext.sync('total', '10 ms')")
                assert "max_worker_processes" in timeout.value.diag.message_hint
                assert value(connection, "TABLE total") is None
    server.restart(settings={"max_worker_processes": 3})
    for db in databases:
        wait_for_sum(db, 2)


def test_decoders_leave_a_slot_for_a_worker(server):
    kinds = ["logical", "logical", "trigger"]
    databases = [create_database(server, f"shop_{n}", kind, TOTAL) for n, kind in enumerate(kinds)]
    server.restart(settings={"max_worker_processes": 3})
    for db in databases:
        db.psql("INSERT INTO t VALUES (1)")
    wait_for_sum(databases[-1], 1)
    server.restart(settings={"max_worker_processes": 4})
    for db in databases:
        wait_for_sum(db, 1)


def test_busy_workers_leave_a_slot_for_a_decoder(server):
    server.restart(settings={"max_worker_processes": 3})
    first, second = (create_database(server, name, "trigger", TOTAL) for name in "ab")
    with first.connect() as switched, second.connect() as other:
        for connection in switched, other:
            connection.execute("INSERT INTO t VALUES (0)")
            wait_for(connection, "SELECT sum = 0 FROM total")
        switched.execute("ALTER STREAM total SET (capture = 'logical')")
        switched.execute("INSERT INTO t VALUES (1)")

        def served_under_load():
            for connection in switched, other:
                connection.execute("INSERT INTO t VALUES (0)")
            return value(switched, "TABLE total") == 1

        wait_until(served_under_load, "the decoder has a slot")
