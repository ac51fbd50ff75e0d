"""A batch that changes many rows of a table finds them by one scan, and writes them cheaply."""

import random

import pytest

from harness import value
from support.waiting import sync

ROWS = 6000
SCHEMA = f"""
CREATE TABLE t (id int PRIMARY KEY, k int, n numeric, word text);
INSERT INTO t SELECT i, i % 2000, i, 'w' || i % 1500 FROM generate_series(1, {ROWS}) i;
"""
QUERIES = {
    "keyed": "SELECT id, k, word FROM STREAMING t",
    "copies": "SELECT k, nullif(word, 'w1') FROM STREAMING t",
    "grouped": "SELECT trim_scale(n), count(*) FROM STREAMING t GROUP BY n",
    "volatile_": "SELECT id, k + floor(random())::int AS k FROM STREAMING t",
}
COUNTS = """
    SELECT coalesce(sum(idx_scan), 0), sum(n_tup_upd), sum(n_tup_del)
    FROM pg_stat_xact_all_tables WHERE relid = 's'::regclass OR relname ~ '^state_'"""


def work_for(conn, change):
    """Index searches, updates and deletes in the tables of stream s, for a change to t.

    A session sees its own counts at once, and a new stream has those above it catch up in its own.
    """
    conn.execute("ALTER STREAM s SET (batch_interval = '1 day')")
    conn.execute("UPDATE t SET k = k + 1, n = n + 0.25 WHERE id = 1")
    sync(conn)
    conn.execute(change)
    with conn.transaction():
        before = conn.execute(COUNTS).fetchone()
        conn.execute("CREATE STREAM below AS SELECT 1 AS one FROM STREAMING s")
        after = conn.execute(COUNTS).fetchone()
    conn.execute("DROP STREAM below")
    assert value(conn, "SELECT streamext.verify('s')") == 0
    return [int(late - early) for early, late in zip(before, after)]


@pytest.mark.parametrize("name", ["keyed", "copies", "grouped"])
def test_many_changes_search_the_index_for_few(conn, name):
    conn.execute(f"{SCHEMA} CREATE STREAM s AS {QUERIES[name]}; ANALYZE")
    searches, _, _ = work_for(conn, "UPDATE t SET k = k + 2000, n = -n WHERE id <= 100")
    assert searches >= 100
    searches, updates, deletes = work_for(conn, "UPDATE t SET k = k + 4000, n = n + 0.5")
    assert updates + deletes >= ROWS
    assert searches < ROWS / 3


def test_triggers_and_old_snapshots_see_updates(db, conn):
    conn.execute(f"{SCHEMA} CREATE STREAM s AS {QUERIES['keyed']}")
    with db.connect() as reader:
        reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        before = value(reader, "SELECT sum(k) FROM s")
        conn.execute("UPDATE t SET k = k + 1")
        sync(conn)
        assert value(reader, "SELECT sum(k) FROM s WHERE id > 0") == before
    assert value(conn, "SELECT sum(k) FROM s") == before + ROWS

    conn.execute("CREATE STREAM updates AS SELECT count(*) FROM STREAMING UPDATE s")
    conn.execute("UPDATE t SET k = k + 1")
    sync(conn)
    assert value(conn, "TABLE updates") == ROWS


def test_a_session_that_may_lock_rows_can_follow_them(db, conn):
    conn.execute(f"{SCHEMA} CREATE STREAM s AS {QUERIES['keyed']}")
    with db.connect() as locker:
        locker.execute("BEGIN; DECLARE locking CURSOR FOR SELECT k FROM s FOR SHARE")
        conn.execute("UPDATE t SET k = -1")
        sync(conn)
        assert locker.execute("FETCH ALL FROM locking").fetchall() == [(-1,)] * ROWS


def test_random_changes_to_many_rows(conn, seed):
    choose = random.Random(seed)
    conn.execute(SCHEMA)
    for name, query in QUERIES.items():
        conn.execute(f"CREATE STREAM {name} AS {query}")
    conn.execute(f"""CREATE STREAM parted AS ({QUERIES['keyed']})
        PARTITION BY RANGE (k) (START (0) END (2000) EVERY (1000))""")
    conn.execute("CREATE UNIQUE INDEX ON keyed (id)")
    for _ in range(4):
        conn.execute("; ".join(choose.choice([
            "UPDATE t SET k = (k + {step}) % 2000 WHERE id % {step} <> 1",
            "UPDATE t SET n = round(n, {step} % 3), word = 'w' || id % {step}",
            "UPDATE t SET id = -id WHERE abs(id) % {step} > 0",
            "DELETE FROM t WHERE id % 5 = {step} % 5",
            "INSERT INTO t SELECT i, i % 2000, i FROM generate_series(1, 6000) i"
            " WHERE i NOT IN (SELECT abs(id) FROM t)",
        ]).format(step=choose.randrange(2, 9)) for _ in range(choose.choice([1, 1, 3]))))
        sync(conn)
        for name in "keyed", "copies", "grouped", "parted":
            assert (name, value(conn, "SELECT streamext.verify(%s)", name)) == (name, 0)
        assert value(conn, """SELECT count(*) FROM t FULL JOIN volatile_ v USING (id)
            WHERE t.k IS DISTINCT FROM v.k""") == 0


@pytest.mark.parametrize("query, options, expected", [
    ("SELECT id, k FROM STREAMING t", "", None),
    ("SELECT k, count(*) FROM STREAMING t GROUP BY k", "", ["fillfactor=50"]),
    ("SELECT id, sum(n) OVER (PARTITION BY k ORDER BY id) FROM STREAMING t", "", ["fillfactor=85"]),
    ("SELECT id, lag(n) OVER (ORDER BY id) FROM STREAMING t", "WITH (fillfactor = 100)",
     ["fillfactor=100"]),
])
def test_a_target_has_room_for_its_updates(conn, query, options, expected):
    conn.execute(SCHEMA)
    conn.execute(f"CREATE STREAM s AS ({query}) {options}")
    assert value(conn, "SELECT reloptions FROM pg_class WHERE oid = 's'::regclass") == expected
