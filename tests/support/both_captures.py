"""A few streams on one table, for tests that put both kinds of capture through the same fault."""

from contextlib import contextmanager

from harness import decoding_settings, throwaway_cluster, value
from support.waiting import sync, wait_for

CAPTURES = ["trigger", "logical"]

TABLE = "CREATE TABLE t (v int); ALTER TABLE t REPLICA IDENTITY FULL;"

# A lost or repeated change shows in each of these, as long as t is only inserted into.
STREAMS = """
CREATE STREAM total AS SELECT count(*), sum(v) FROM STREAMING t;
CREATE STREAM events AS (SELECT v FROM STREAMING INSERT t) USING mars3;
CREATE STREAM chained AS SELECT v % 2 AS odd, count(*), max(v) FROM STREAMING events GROUP BY 1;
"""
CAUGHT_UP = """
SELECT (SELECT total::text FROM total) = (SELECT (count(*), sum(v))::text FROM t)
    AND ARRAY(SELECT v FROM events ORDER BY v) = ARRAY(SELECT v FROM t ORDER BY v)
    AND (SELECT coalesce(sum(count), 0) FROM chained) = (SELECT count(*) FROM t)
"""


@contextmanager
def decoding_cluster(installation, name, **settings):
    settings = {**decoding_settings(installation), **settings}
    with throwaway_cluster(installation, name, settings) as cluster:
        yield cluster


def create_database(cluster, name, kind, script=TABLE + STREAMS):
    db = cluster.create_database(name)
    db.psql(f"SET streamext.default_capture = '{kind}'; {script}")
    return db


def catches_up(db):
    """Wait for the streams to be right without being asked, and check that they stay so."""
    with db.connect() as connection:
        wait_for(connection, CAUGHT_UP)
        sync(connection)
        assert value(connection, CAUGHT_UP)
        assert value(connection, "SELECT every(state = 'running') FROM streamext.streams")
