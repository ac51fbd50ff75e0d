"""A batch that changes most of a source recomputes its stream, and writes only the difference."""

import random

import pytest

from harness import value
from support.subscriber import Subscriber
from support.waiting import sync

ROWS = 3000
SCHEMA = f"""
CREATE SEQUENCE calls;
CREATE FUNCTION counted(v int) RETURNS bool LANGUAGE plpgsql IMMUTABLE
    AS 'BEGIN RETURN nextval(''public.calls'') > 0; END';
CREATE TABLE t (id int PRIMARY KEY, k int, v int);
CREATE TABLE u (id int PRIMARY KEY, k int, v int) PARTITION BY HASH (id);
CREATE TABLE u0 PARTITION OF u FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE u1 PARTITION OF u FOR VALUES WITH (MODULUS 2, REMAINDER 1);
INSERT INTO t SELECT i, i % 10, i FROM generate_series(1, {ROWS}) i;
INSERT INTO u TABLE t;
"""
MEDIANS = """SELECT k, percentile_disc(0.5) WITHIN GROUP (ORDER BY v) AS median
    FROM STREAMING {} WHERE counted(v) GROUP BY k"""

QUERIES = [
    "SELECT k, min(v), count(DISTINCT v % 7) FROM STREAMING u GROUP BY k",
    "SELECT DISTINCT ON (k) k, id FROM STREAMING t ORDER BY k, v, id",
    "SELECT id, lag(v) OVER (PARTITION BY k ORDER BY id) FROM STREAMING t",
    "SELECT t.k, u.v % 3 AS rest FROM STREAMING t LEFT JOIN STREAMING u USING (id)",
    "SELECT max(v), (SELECT min(v) FROM STREAMING u) FROM STREAMING t",
    "SELECT v FROM STREAMING t EXCEPT ALL SELECT v FROM STREAMING u",
]


def calls_for(conn, statement):
    """How many source rows the streams evaluate for a statement."""
    before = value(conn, "SELECT last_value FROM calls")
    conn.execute(statement)
    sync(conn)
    return value(conn, "SELECT last_value FROM calls") - before


@pytest.mark.parametrize("table", ["t", "u"])
def test_only_a_change_to_most_rows_recomputes(conn, table):
    conn.execute(SCHEMA + "CREATE STREAM s AS " + MEDIANS.format(table))
    assert calls_for(conn, f"UPDATE {table} SET v = v + 1 WHERE id <= 100") == 200
    calls_for(conn, f"DELETE FROM {table} WHERE id > 100")
    assert calls_for(conn, f"""INSERT INTO {table}
        SELECT i, i % 10, i FROM generate_series(101, {ROWS}) i""") == ROWS - 100

    # A batch that finds a partition just vacuumed applies its changes after all.
    assert ROWS in (calls_for(conn, f"UPDATE {table} SET v = v + 1") for _ in range(5))
    assert value(conn, "SELECT streamext.verify('s')") == 0


def test_a_stream_with_history_is_not_recomputed(conn):
    conn.execute(SCHEMA + f"CREATE STREAM s AS ({MEDIANS.format('t')} WITH NO DATA)")
    conn.execute("UPDATE t SET v = v + 1 WHERE k > 0")
    sync(conn)
    assert value(conn, "SELECT count(*) FROM s WHERE k = 0") == 0


def test_everyone_sees_only_the_difference(db, conn):
    conn.execute(SCHEMA + "CREATE STREAM s AS " + MEDIANS.format("t"))
    conn.execute("""
        CREATE STREAM updates AS SELECT k FROM STREAMING UPDATE s;
        CREATE STREAM deletes AS SELECT k FROM STREAMING DELETE s;
        CREATE STREAM inserts AS (SELECT k FROM STREAMING INSERT s WITH NO DATA)""")
    versions = "SELECT array_agg(xmin::text ORDER BY k) FROM s WHERE k > 1"
    before = value(conn, versions)
    with Subscriber(db, "SUBSCRIBE s") as subscriber:
        subscriber.take(10)

        # Reversing the values of each group keeps its median.
        assert calls_for(conn, f"""
            UPDATE t SET v = CASE k WHEN 1 THEN 0 ELSE {ROWS} - 10 + 2 * k - v END WHERE k > 0;
            DELETE FROM t WHERE k = 0""") == ROWS - ROWS // 10
        assert sorted(subscriber.take(3)) == [
            ("1", "-1", "0", "1500"), ("1", "-1", "1", "1491"), ("1", "1", "1", "0")
        ]
    assert value(conn, versions) == before
    assert conn.execute("SELECT * FROM updates, deletes").fetchall() == [(1, 0)]
    assert value(conn, "SELECT count(*) FROM inserts") == 0


def test_random_large_and_small_changes(conn, seed):
    choose = random.Random(seed)
    conn.execute(SCHEMA + "SET streamext.join_skip_index_check = on")
    for number, query in enumerate(QUERIES):
        conn.execute(f"CREATE STREAM s{number} AS {query}")
    for _ in range(4):
        table, step = choose.choice("tu"), choose.randrange(1, 100)
        conn.execute(choose.choice([
            f"UPDATE {table} SET v = v * {step} % 1009",
            f"UPDATE t SET v = v + {step}; UPDATE u SET v = v + {step} WHERE k > 2",
            f"""TRUNCATE {table};
                INSERT INTO {table} SELECT i, i % 9, i * {step} FROM generate_series(1, 1200) i""",
        ]))
        sync(conn)
        conn.execute(f"DELETE FROM {table} WHERE id % 100 = {step}")
        sync(conn)
        assert value(conn, "SELECT max(streamext.verify(stream)) FROM streamext.streams") == 0


def test_a_join_whose_sides_all_change_is_evaluated_before_and_after(conn):
    """The terms of the changes would evaluate eight pairs for each one."""
    conn.execute(SCHEMA + """
        CREATE TABLE a (v int) WITH (autovacuum_enabled = off, fillfactor = 10);
        INSERT INTO a SELECT generate_series(1, 100);
        ANALYZE a;
        CREATE STREAM s AS
        SELECT sum(a.v * b.v) FROM STREAMING a, STREAMING a b WHERE counted(a.v + b.v)""")
    assert calls_for(conn, "UPDATE a SET v = -v") == 2 * 100 * 100
    assert calls_for(conn, "UPDATE a SET v = 0 WHERE v = -1") < 500
    assert value(conn, "SELECT streamext.verify('s')") == 0


def test_random_changes_to_all_sides_of_joins(conn, seed):
    choose = random.Random(seed)
    joins = [
        "SELECT a.k, b.v FROM $a JOIN $b USING (k)",
        "SELECT a.v, b.v AS other FROM $a FULL JOIN $b ON a.k = b.k AND a.v + b.v > 9",
        "SELECT count(*), sum(100 / (a.v - b.v)) FROM $a JOIN $b ON a.v <> b.v"
        " JOIN $a c ON c.k = b.k",
        "SELECT v, (SELECT max(v) FROM $b WHERE k = a.k), k IN (SELECT v FROM $b) AS found FROM $a",
    ]
    conn.execute("""
        CREATE TABLE a (k int, v int); CREATE TABLE b (k int, v int);
        SET streamext.join_skip_index_check = on""")
    for number, query in enumerate(joins):
        conn.execute(f"CREATE STREAM s{number} AS {query.replace('$', 'STREAMING ')}")
    fill = "INSERT INTO {0} SELECT nullif(i * {1} % 97, 0), i % 11 FROM generate_series(1, 120) i"
    conn.execute(f"{fill.format('a', 3)}; {fill.format('b', 5)}")
    for _ in range(6):
        sync(conn)
        conn.execute("VACUUM FULL ANALYZE a, b")
        conn.execute("; ".join(choose.choice([
            "UPDATE {0} SET v = (v + {1}) % 13",
            "UPDATE {0} SET k = k + {1} WHERE v > 0",
            "DELETE FROM {0}; " + fill,
        ]).format(table, choose.randrange(1, 9)) for table in "ab"))
        assert value(conn, "SELECT max(streamext.verify(stream)) FROM streamext.streams") == 0
