"""The shortcuts that batches of many rows take give the plain query's result, and save work."""

import pytest

from harness import value
from support.waiting import sync

STATE_SEARCHES = """
    SELECT coalesce(sum(idx_scan), 0) FROM pg_stat_xact_all_tables WHERE relname ~ '^state_'"""
STATE_BYTES = """
    SELECT sum(pg_table_size(oid)) FROM pg_class WHERE relname ~ '^state_' AND relkind = 'r'"""

WRITE_DAY = """
    INSERT INTO t SELECT n, 'host ' || n % 7, (enum_range(NULL::level))[1 + n % 3], n % 5 - 2,
        date '2026-01-01' + {day}
    FROM generate_series({first}, {last}) n"""


def create_readings(conn):
    """The enum's labels do not sort as their OIDs do."""
    conn.execute("CREATE TYPE level AS ENUM ('low', 'high')")
    conn.execute("ALTER TYPE level ADD VALUE 'middle' BEFORE 'high'")
    conn.execute("CREATE TABLE t (host int, name text, level level, load float8, day date)")


def check(conn):
    sync(conn)
    assert value(conn, "SELECT streamext.verify('s')") == 0


@pytest.mark.parametrize("keys", ["host, day", "name, host", "level, host, day", "load, host"])
def test_groups_on_both_sides_of_the_last(conn, keys):
    create_readings(conn)
    conn.execute(f"CREATE STREAM s AS SELECT {keys}, count(*) FROM STREAMING t GROUP BY {keys}")
    for change in [
        WRITE_DAY.format(day=1, first=1, last=60),
        WRITE_DAY.format(day=1, first=30, last=90),
        WRITE_DAY.format(day="n % 3", first=-20, last=120),
        "DELETE FROM t WHERE day > '2026-01-02' OR host > 80",
        WRITE_DAY.format(day=2, first=1, last=130),
        "INSERT INTO t SELECT nullif(host, 130), name, level, -load, day FROM t",
        "INSERT INTO t SELECT host, name, NULL, 'NaN', NULL FROM t",
        "INSERT INTO t TABLE t",
    ]:
        conn.execute(change)
        check(conn)


def test_groups_of_a_later_time_are_not_searched_for(conn):
    """A new stream has those above it catch up in its session, which sees its own counts."""
    create_readings(conn)
    conn.execute(WRITE_DAY.format(day=0, first=1, last=200))
    conn.execute("""
        CREATE STREAM s AS (SELECT name, host, day, count(*) FROM STREAMING t GROUP BY 1, 2, 3)
        WITH (batch_interval = '1 day')""")
    conn.execute(WRITE_DAY.format(day=0, first=1, last=1))
    sync(conn)
    conn.execute(WRITE_DAY.format(day=1, first=1, last=200))
    with conn.transaction():
        before = value(conn, STATE_SEARCHES)
        conn.execute("CREATE STREAM below AS SELECT 1 AS one FROM STREAMING s")
        assert 0 < value(conn, STATE_SEARCHES) - before < 50
    check(conn)


def test_window_whose_rows_all_change(conn):
    """The changes take several runs of a sort, and some have no partner."""
    conn.execute("""
        CREATE TABLE t (id int PRIMARY KEY, v int);
        INSERT INTO t SELECT 2 * n, n FROM generate_series(-6000, 6000) n;
        CREATE STREAM s AS SELECT id, row_number() OVER (ORDER BY id), lag(v) OVER (ORDER BY id)
        FROM STREAMING t""")
    conn.execute("""
        DELETE FROM t WHERE id % 100 = 0;
        INSERT INTO t SELECT id + 1, v FROM t WHERE id % 14 = 0""")
    check(conn)


def test_values_that_rows_repeat_are_stored_once(conn):
    conn.execute("""
        CREATE TABLE items (id int PRIMARY KEY, about text);
        CREATE TABLE bids (item int, price int);
        CREATE INDEX ON bids (item);
        INSERT INTO items SELECT n, CASE WHEN n % 9 > 0 THEN repeat(md5(n::text), 20) END
        FROM generate_series(1, 50) n;
        INSERT INTO bids SELECT 1 + n % 50, n FROM generate_series(1, 5000) n;
        CREATE STREAM s AS SELECT DISTINCT ON (id) id, about, price
        FROM STREAMING items JOIN STREAMING bids ON item = id ORDER BY id, price DESC""")
    assert value(conn, STATE_BYTES) < 5000 * 640 / 8
    for change in [
        "INSERT INTO bids SELECT item, -price FROM bids WHERE price % 3 = 0",
        "UPDATE items SET about = repeat(about, 30) WHERE id % 10 = 1",
        "DELETE FROM bids WHERE price > 4000",
    ]:
        conn.execute(change)
        check(conn)


def test_changes_are_hashed_on_expressions_that_a_filter_guards(conn):
    for table in "abcd":
        conn.execute(f"""
            CREATE TABLE {table} AS SELECT n AS k, n % 4 AS v FROM generate_series(1, 20000) n;
            CREATE INDEX ON {table} (k);
            ANALYZE {table}""")
    conn.execute("CREATE STREAM s AS SELECT a.k, d.v FROM STREAMING a " + " ".join(
        f"JOIN STREAMING {table} ON {table}.k = a.k AND 12 / {table}.v = a.v * 0 + 4"
        f" AND {table}.v <> 0" for table in "bcd"))
    conn.execute("".join(f"UPDATE {table} SET v = (v + 1) % 4 WHERE k <= 80;" for table in "abcd"))
    check(conn)
    assert value(conn, "SELECT count(*) FROM s WHERE k <= 80 AND k % 4 = 2") == 20


def test_many_new_keys_of_nested_subqueries(conn):
    """Their keys may be null.  Comparing each pair of the new ones would outlast sync()."""
    conn.execute("""
        CREATE TABLE t (k int, v int);
        CREATE INDEX ON t (k);
        CREATE STREAM s AS SELECT count(*) FROM STREAMING t WHERE EXISTS (
            SELECT FROM (
                SELECT v FROM (
                    SELECT v FROM STREAMING t a WHERE a.k = t.k
                    EXCEPT ALL SELECT -v FROM STREAMING t b WHERE b.k = t.k) unmatched
                ORDER BY v LIMIT 3) least_few)""")
    conn.execute("INSERT INTO t SELECT n, n % 10 FROM generate_series(1, 20000) n")
    sync(conn)
    assert value(conn, "TABLE s") == 18000
