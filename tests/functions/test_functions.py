"""The streaming functions equal their models, however the same input falls into batches."""

import re

import pytest

from harness import value
from support.function_history import SCHEMA, SEED, History, run
from support.function_streams import STREAMS, alter_streams, check, create_streams, outlast_ttl
from support.waiting import sync, wait_for


def test_one_batch_per_transaction(conn):
    history = History(SEED, 2)
    create_streams(conn, history)
    outlast_ttl(conn)
    for statements in history.transactions:
        run(conn, statements)
        sync(conn)
    check(conn, history)


@pytest.mark.parametrize("kind", ["trigger", "logical"])
def test_one_batch(conn, kind):
    history = History(SEED, 2)
    create_streams(conn, history, kind)
    alter_streams(conn, "PAUSE")
    outlast_ttl(conn)
    for statements in history.transactions:
        run(conn, statements)
    alter_streams(conn, "RESUME")
    check(conn, history)


def test_batches_beyond_work_mem(db):
    history = History(SEED, 30)
    with db.connect() as conn:
        conn.execute(f"ALTER DATABASE {db.name} SET work_mem = '64kB'")
        create_streams(conn, history)
        outlast_ttl(conn)
        for half in history.transactions[:25], history.transactions[25:]:
            alter_streams(conn, "PAUSE")
            for statements in half:
                run(conn, statements)
            alter_streams(conn, "RESUME")
            sync(conn)
        check(conn, history)


def test_crash_in_between(private_cluster):
    history = History(SEED, 2)
    database = private_cluster.create_database("crashing")
    with database.connect() as conn:
        create_streams(conn, history)
        outlast_ttl(conn)
        for statements in history.transactions[:25]:
            run(conn, statements)
    private_cluster.restart("immediate")
    with database.connect() as conn:
        for statements in history.transactions[25:]:
            run(conn, statements)
        check(conn, history)


def test_definitions_deparse_to_the_same_views(conn):
    create_streams(conn, History(SEED, 1))
    views = conn.execute("SELECT definition FROM pg_views WHERE viewname LIKE 'definition%'")
    texts = [text for (text,) in views]
    assert len(texts) == len(STREAMS) + 1
    for number, text in enumerate(texts):
        conn.execute(f"CREATE VIEW copy_{number} AS {text}")
        copy = value(conn, "SELECT pg_get_viewdef(%s)", f"copy_{number}")
        assert re.sub("[()]", "", copy) == re.sub("[()]", "", text)  # nested ANDs are flattened


def test_arrival_is_in_commit_order(db, conn):
    conn.execute(SCHEMA)
    conn.execute("CREATE STREAM s AS SELECT id, lag(id) FROM STREAMING ev; ALTER STREAM s PAUSE")
    with db.connect(autocommit=False) as slow:
        slow.execute("INSERT INTO ev (id) SELECT generate_series(2, 30000)")  # several chunks
        conn.execute("INSERT INTO ev VALUES (1)")
    conn.execute("ALTER STREAM s RESUME")
    sync(conn)
    assert value(conn, "SELECT count(*) FROM s WHERE id - 1 = coalesce(lag, 0)") == 30000


def test_arrival_time_never_decreases(db, conn):
    """A prepared transaction takes its stamp before one that commits first."""
    conn.execute(SCHEMA)
    conn.execute("CREATE STREAM s AS SELECT id, _tp_time FROM STREAMING ev")
    conn.execute(f"BEGIN; INSERT INTO ev VALUES (2); PREPARE TRANSACTION '{db.name}'")
    conn.execute("INSERT INTO ev VALUES (1)")
    sync(conn)
    conn.execute(f"COMMIT PREPARED '{db.name}'")
    sync(conn)
    assert conn.execute("SELECT count(*), count(DISTINCT _tp_time) FROM s").fetchone() == (2, 1)


WAITING = """
SET streamext.join_quiesce = '{}';
CREATE STREAM s AS SELECT ev.id, r.id AS other FROM ev LEFT LATEST JOIN r ON ev.k = r.k AND {}
"""


def test_silence_releases_held_rows_without_a_change(private_cluster):
    database = private_cluster.create_database("silent")
    with database.connect() as conn:
        conn.execute(SCHEMA + WAITING.format("300ms", "lag_behind(10ms)"))
        conn.execute("CREATE STREAM below AS SELECT * FROM STREAMING s")
        conn.execute("INSERT INTO ev VALUES (1, 'a'); INSERT INTO r VALUES (2, 'a')")
        wait_for(conn, "SELECT (1, 2) IN (TABLE below)")
        conn.execute("INSERT INTO ev VALUES (3, 'b')")
        sync(conn)
    private_cluster.restart()
    with database.connect() as conn:
        wait_for(conn, "SELECT count(*) = 2 FROM below")
        assert conn.execute("TABLE below ORDER BY 1").fetchall() == [(1, 2), (3, None)]


def test_silence_in_a_backlog_counts(conn):
    conn.execute(SCHEMA + WAITING.format("0", "lag_behind(2us, ev.ts, r.ts)"))
    conn.execute("ALTER STREAM s PAUSE")
    conn.execute("INSERT INTO ev VALUES (1, 'a')")
    conn.execute("INSERT INTO r VALUES (2, 'a')")
    conn.execute("INSERT INTO ev VALUES (3, 'a'); INSERT INTO r VALUES (4, 'a')")
    conn.execute("ALTER STREAM s RESUME")
    sync(conn)
    assert conn.execute("TABLE s ORDER BY 1").fetchall() == [(1, None), (3, 4)]


@pytest.mark.parametrize("work_mem", ["64kB", "16MB"])
def test_nearby_times_in_one_batch(conn, work_mem):
    """Comparing each pair of these rows would outlast the time-out."""
    conn.execute(SCHEMA + f"SET work_mem = '{work_mem}'; SET statement_timeout = '1 min'")
    for table in "ev", "r":
        conn.execute(f"""INSERT INTO {table}
            SELECT i, i, i, to_timestamp(nullif(i * 7919 % 40001, 0))
            FROM generate_series(0, 40000) i""")
    conn.execute("""CREATE STREAM s AS SELECT count(*), count(*) FILTER (WHERE ev.k = r.k) AS same
        FROM STREAMING INSERT ev JOIN STREAMING INSERT r ON date_diff_within(1s, ev.ts, r.ts)""")
    assert conn.execute("TABLE s").fetchone() == (3 * 40000 - 2, 40000)
