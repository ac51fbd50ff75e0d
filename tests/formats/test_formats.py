"""Streams wait, with their backlog, while what they have stored does not suit the library.

A superuser's writes to the catalog and the log stand in for another version of streamext.
"""

import psycopg
import pytest

from harness import throwaway_cluster, value
from support.contents import rows, states
from support.waiting import sync, wait_for

STREAMS = """
CREATE TABLE t (id int PRIMARY KEY, v int, filler text);
CREATE TABLE label AS SELECT 'old' AS label;
CREATE TABLE other (filler text);
INSERT INTO t VALUES (1, 1);
CREATE STREAM total AS SELECT sum(v), max(filler) IS NULL AS is_empty FROM STREAMING t;
CREATE STREAM events AS SELECT sum(v) FROM STREAMING INSERT t;
CREATE STREAM labelled AS SELECT label, sum(v) FROM STREAMING t, label GROUP BY label;
CREATE STREAM below AS SELECT sum FROM STREAMING events;
CREATE STREAM given_up AS SELECT filler FROM STREAMING other;
ALTER STREAM given_up PAUSE;
UPDATE label SET label = 'new';
"""

ON_T = ["total", "events", "labelled", "below"]

# This compresses to about 320 kB.
FILLER = "(SELECT string_agg(md5(i::text), '') FROM generate_series(1, 20000) i)"


@pytest.fixture(scope="module")
def cluster(installation):
    with throwaway_cluster(installation, "formats", {"streamext.max_backlog": "64kB"}) as small:
        yield small


def change_record(conn, assignment, *names):
    conn.execute(
        f"UPDATE streamext_internal.stream SET {assignment} WHERE target::text = ANY (%s)",
        [list(names)],
    )

    # These make all processes read the catalog again, and compile those streams again.
    conn.execute(f"""
        ALTER TABLE streamext_internal.stream RESET (fillfactor);
        GRANT SELECT ON {", ".join(names)} TO pg_monitor""")


def log_of_t(conn):
    return value(conn, """
        SELECT DISTINCT 'streamext_internal.log_' || log_id FROM streamext_internal.source
        WHERE source = 't'::regclass""")


def assert_waiting(conn, name, message):
    with pytest.raises(psycopg.Error, match=message) as caught:
        sync(conn, name)
    assert caught.value.sqlstate == "55S01"
    assert states(conn)[name] == "waiting"


def exceed_max_backlog(conn):
    """Returns once a worker has looked at all backlogs, as its giving up a paused stream shows."""
    conn.execute(f"INSERT INTO t VALUES (3, 100, {FILLER}); INSERT INTO other VALUES ({FILLER})")
    wait_for(conn, "SELECT state = 'broken' FROM streamext.streams WHERE stream::text = 'given_up'")


def assert_caught_up(conn):
    for name in ON_T:
        sync(conn, name)
    assert states(conn) == dict.fromkeys(ON_T, "running") | {"given_up": "broken"}
    assert conn.execute("SELECT * FROM total, events, below").fetchall() == [(111, False, 111, 111)]
    assert rows(conn, "TABLE labelled") == [("new", 110), ("old", 1)]


def test_stream_of_a_later_format_waits(conn):
    conn.execute(STREAMS)
    change_record(conn, "format = format + 1", "total", "events")
    conn.execute("INSERT INTO t VALUES (2, 10)")
    exceed_max_backlog(conn)
    sync(conn, "labelled")
    for name in "total", "events", "below":
        assert_waiting(conn, name, "another version")
    for statement in "REFRESH STREAM total", "SELECT streamext.verify('total')":
        with pytest.raises(psycopg.Error, match="later version"):
            conn.execute(statement)
    assert value(conn, f"SELECT count(*) FROM {log_of_t(conn)}") == 2

    change_record(conn, "format = format - 1", "total", "events")
    assert_caught_up(conn)


def test_chunk_of_a_later_format_makes_streams_wait(conn):
    conn.execute(STREAMS)
    conn.execute("""
        CREATE CAST (bytea AS streamext_internal.chunk) WITHOUT FUNCTION AS ASSIGNMENT;
        CREATE CAST (streamext_internal.chunk AS bytea) WITHOUT FUNCTION""")
    log = log_of_t(conn)

    def set_format(number):
        conn.execute(f"""
            ALTER TABLE {log} DISABLE TRIGGER ALL;
            UPDATE {log} SET chunk = set_byte(chunk::bytea, 0, {number});
            ALTER TABLE {log} ENABLE TRIGGER ALL""")

    conn.execute("".join(f"ALTER STREAM {name} PAUSE;" for name in ON_T))
    conn.execute("INSERT INTO t VALUES (2, 10)")
    set_format(3)
    conn.execute("".join(f"ALTER STREAM {name} RESUME;" for name in ON_T))
    for name in ON_T:
        assert_waiting(conn, name, "later version")
    exceed_max_backlog(conn)
    for name in ON_T:
        assert_waiting(conn, name, "later version")
    assert value(conn, f"SELECT count(*) FROM {log}") == 2

    set_format(1)
    assert_caught_up(conn)


def test_other_signature_rebuilds_or_waits(conn):
    conn.execute(STREAMS)
    signature = "SELECT signature FROM streamext_internal.stream WHERE target = 'total'::regclass"
    recorded = value(conn, signature)
    change_record(conn, "signature = signature || '{other}'", "total", "events", "labelled")
    conn.execute("INSERT INTO t VALUES (2, 10)")
    sync(conn, "total")
    assert value(conn, "SELECT sum FROM total") == 11
    assert value(conn, signature) == recorded

    for name in "events", "labelled", "below":
        assert_waiting(conn, name, "another plan")
    exceed_max_backlog(conn)
    for name in "events", "labelled", "below":
        assert_waiting(conn, name, "another plan")

    change_record(conn, "signature = array_remove(signature, 'other')", "events", "labelled")
    assert_caught_up(conn)
