"""Streams through pg_upgrade: to the server of NEW_PG_CONFIG, or else to the same version."""

import os

import psycopg
import pytest

from harness import decoding_settings, private_installation, upgraded, value
from support.menagerie import Menagerie, begin_batch, end_batch, some_batches
from support.waiting import sync, wait_for

LOGICAL = """
CREATE STREAM {} AS (SELECT sum(v) FROM STREAMING INSERT t) WITH (capture = 'logical')
"""


@pytest.fixture(scope="module")
def newer(installation):
    if "NEW_PG_CONFIG" not in os.environ:
        yield installation
        return
    with private_installation("NEW_") as copy:
        yield copy


def test_every_kind_of_stream_resumes(private_cluster, newer):
    menagerie = Menagerie(private_cluster, "kept")
    begun = {}
    for number, batch in enumerate(some_batches()):
        with private_cluster.create_database(f"g{number}").connect(prepare_threshold=None) as conn:
            begun[f"g{number}"] = batch, begin_batch(conn, batch)
    with upgraded(private_cluster, newer, "upgraded") as new:
        menagerie.check(new.database("kept"))
        for name, (batch, queries) in begun.items():
            with new.database(name).connect(prepare_threshold=None) as conn:
                end_batch(conn, batch, queries)


def test_logical_capture_crosses_as_trigger_capture(installation, private_cluster, newer):
    private_cluster.restart(settings=decoding_settings(installation))
    with private_cluster.create_database("kept").connect() as conn:
        conn.execute("CREATE TABLE t AS SELECT 1 AS v")
        conn.execute(LOGICAL.format("switched"))
        may_forget = conn.info.server_version < 170000  # Later, pg_upgrade looks at the slot.
        if may_forget:
            conn.execute(LOGICAL.format("forgotten"))
        conn.execute("ALTER STREAM switched PAUSE; INSERT INTO t VALUES (10)")
        conn.execute("ALTER STREAM switched SET (capture = 'trigger')")
        wait_for(conn, "SELECT count(*) = %s FROM pg_replication_slots", int(may_forget))
    with upgraded(private_cluster, newer, "upgraded_logical", decoding_settings(newer)) as new:
        with new.database("kept").connect() as conn:
            conn.execute("INSERT INTO t VALUES (100)")
            conn.execute("ALTER STREAM switched SET (capture = 'logical')")
            conn.execute("ALTER STREAM switched RESUME; INSERT INTO t VALUES (1000)")
            sync(conn, "switched")
            assert value(conn, "TABLE switched") == 1111
            if may_forget:
                with pytest.raises(psycopg.Error, match="replication slot"):
                    sync(conn, "forgotten")


def test_upgrade_needs_the_preload(private_cluster, newer):
    private_cluster.create_database("kept")
    with pytest.raises(RuntimeError, match="loadable libraries"):
        with upgraded(private_cluster, newer, "upgraded_without", preload=""):
            pass
